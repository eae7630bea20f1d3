"""What the ridge estimators share: setting up the problem, and searching over penalties."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._engine import (
    Backend,
    Design,
    Device,
    FoldMasks,
    LagWindows,
    Models,
    Penalty,
    Problem,
    column_statistics,
    make_problem,
)
from ..._inputs import CV, Folds, Groups, TrialsLike, search_folds
from ..._utils import check_choice, check_flag, progress_bar
from ...exceptions import FitWarning
from ..linear import LinearTRF, Training
from .choice import choose, warn_at_edge, warn_if_badly_scaled

#: Scores the masks (train, test) as `Problem.score_fold` does, and reports its progress.
FoldScorer = Callable[[np.ndarray, np.ndarray, Callable[[float], object]], np.ndarray]

# The default grid's ends, as powers of ten times the diagonal of Z'Z. Smooth kernels have small
# differences, which need a larger penalty to feel it.
_GRID = {"ridge": (-6, 5), "smoothness": (-6, 9)}
# A fit changes most between these, in the same terms.
_SPAN = {"ridge": (-2, 2), "smoothness": (-2, 6)}
# The grid also reaches this many decades below the diagonal of the feature in the smallest units,
# but no further than float64 can follow.
_BELOW_SMALLEST, _LOWEST = 3, -16
# The masks of this many folds are made once, and kept.
_FEW_FOLDS = 10
# scikit-learn requires that this many samples be fitted, even if every fold of them is flat.
_TOY_ROWS = 10


@dataclass(frozen=True)
class Task:
    """What a ridge estimator solves."""

    problem: Problem
    names: np.ndarray | None  #: of the features
    folds: Folds | None  #: for a search


def expect_folds(task: Task) -> FoldMasks:
    """Return a search's folds, having told the problem of them."""
    assert task.folds is not None
    folds = list(task.folds) if len(task.folds) <= _FEW_FOLDS else task.folds
    task.problem.expect((test for _, test in folds), len(folds))
    return folds


def _varies(y: list[np.ndarray]) -> bool:
    return bool(column_statistics(y)[1].any())


def read_alphas(value: ArrayLike | None, name: str) -> np.ndarray:
    """Return one or more penalties as a 1-D array."""
    alphas = np.atleast_1d(np.asarray(value))
    valid = alphas.dtype.kind in "iuf" and alphas.ndim == 1 and alphas.size
    if not (valid and np.isfinite(alphas).all() and (alphas >= 0).all()):
        raise ValueError(f"{name} must hold finite numbers, 0 or more; got {value!r}.")
    return alphas.astype(float)


class BaseRidgeTRF(LinearTRF):
    """A linear TRF with a quadratic penalty.

    A subclass's ``_solve`` sees only a `Task`, which may come from sums that other fits share.
    """

    penalty: str
    fit_intercept: bool
    # Models stored before this was a parameter have none of their own.
    device: Device | None = None

    def _backend(self, dtype: type) -> Backend | None:
        return Backend(self.device, dtype)

    def _design(self, windows: LagWindows, factors: np.ndarray | None = None) -> Design:
        check_choice(self.penalty, "penalty", _GRID)
        check_flag(self.fit_intercept, "fit_intercept")
        return Design(windows, smooth=self.penalty == "smoothness", factors=factors)

    def _count_alphas(self) -> int:
        """Tell how many alphas each factorisation is to serve."""
        raise NotImplementedError

    def _solve(self, task: Task) -> Models:
        """Find the models, and set the attributes that describe how."""
        raise NotImplementedError

    def _problem(self, training: Training) -> Problem:
        return make_problem(
            training.signal,
            training.y.arrays,
            self._design(training.windows),
            training.usable,
            n_alphas=self._count_alphas(),
            backend=self._backend(training.x.dtype),
            pad_with_mean=self.padding == "mean",
            fit_intercept=bool(self.fit_intercept),
        )

    def _set_ridge_model(self, training: Training, models: Models) -> None:
        self._warn_if_singular(models)
        self._set_model(training, models.kernels, models.intercepts)

    def _warn_if_singular(self, models: Models) -> None:
        if models.singular:
            warnings.warn(
                "The lagged features are collinear, and alpha is too small to determine the "
                "weights, so a least-norm solution is used. Raise alpha, or drop duplicated "
                "features.",
                FitWarning,
                stacklevel=4 + isinstance(self, BaseRidgeSearch),
            )


class BaseRidgeSearch(BaseRidgeTRF):
    """A ridge TRF that chooses its penalty by inner cross-validation."""

    alphas: ArrayLike | None
    cv: CV
    progress: bool
    alphas_: np.ndarray
    # Models stored before this was a parameter have none of their own.
    search = "exact"

    # With metadata routing on, groups reach the inner folds without being asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def _read_scoring(self) -> str:
        return "corrcoef" if self.scoring is None else super()._read_scoring()

    @property
    def _criterion(self) -> str:
        """What the search maximises. Pearson r cannot see a kernel that is far too large."""
        return self.scoring or "fve"

    def _grid(self, diagonal: float = 1.0, smallest: float = 1.0) -> np.ndarray:
        """Return ``alphas``, or half decades around the mean ``diagonal`` of Z'Z.

        ``smallest`` is the share of that which the feature in the smallest units has.
        """
        if self.alphas is not None:
            return read_alphas(self.alphas, "alphas")
        check_choice(self.penalty, "penalty", _GRID)
        low, high = _GRID[self.penalty]
        low = np.clip(round(np.log10(smallest)) - _BELOW_SMALLEST, _LOWEST, low)
        return diagonal * np.logspace(low, high, 2 * (high - low) + 1)

    def _count_alphas(self) -> int:
        return len(self._grid())

    def _set_grid(self, problem: Problem, variances: np.ndarray) -> tuple[float, float]:
        """Set ``alphas_`` for features of these variances, and return the span that matters.

        Constant features do not count, so that an empty column changes nothing.
        """
        variances = variances[variances > 0] if variances.any() else np.ones(1)
        diagonal, shares = problem.signal.n_rows * variances.mean(), variances / variances.mean()
        self.alphas_ = self._grid(diagonal, shares[shares > 10.0**_LOWEST].min())
        low, high = _SPAN[self.penalty]
        return diagonal * 10.0**low, diagonal * 10.0**high

    def _fit_search(self, X: TrialsLike, y: TrialsLike, groups: Groups | None) -> Self:
        training = self._prepare(X, y)
        problem, folds = (
            self._problem(training),
            search_folds(self.cv, training.x, training.y, groups),
        )
        self._set_ridge_model(training, self._solve(Task(problem, training.x.names, folds)))
        return self

    def _score_folds(
        self, folds: FoldMasks, problem: Problem, score: FoldScorer
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each fold's scores by the first scoring, and the mean by the second if any."""
        scores, total, count = np.empty(0), 0, 0
        with progress_bar(
            desc=type(self).__name__,
            enabled=self.progress,
            total=len(folds) + 1e-6,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        ) as bar:
            for index, (train, test) in enumerate(folds):
                if not (train & problem.rows).any():
                    raise ValueError(
                        f"Fold {index} of cv has nothing to train on: all of its training samples "
                        "are lost to NaN. Drop the unmeasured trials, or choose other folds."
                    )
                first, *others = score(train, test, bar.update)
                if not index:
                    scores = np.empty((len(folds), *first.shape), first.dtype)
                scores[index] = first
                for other in others:
                    total, count = total + np.nan_to_num(other), count + ~np.isnan(other)
        return scores, total / np.where(count, count, np.nan) if others else None

    def _score_ridge(
        self, task: Task, ratios: Sequence[np.ndarray | None] | np.ndarray, *, per_channel: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Score each row of ``ratios`` at every alpha; by R² too, where r chooses per channel."""
        check_choice(self.search, "search", ("exact", "fast"))
        problem, folds, scores = task.problem, expect_folds(task), None
        penalties = [Penalty(self.alphas_, row) for row in ratios]
        if self._criterion == "fve" and self.search == "fast":
            scores = problem.estimate_scores(folds, penalties, per_channel=per_channel)
        self.search_ = "exact" if scores is None else "fast"
        if self._criterion == "fve" and scores is None and not per_channel:
            scores = problem.mean_scores(folds, penalties)
        if scores is not None:
            return scores, None
        scorings = [self._criterion] + ["fve"] * (per_channel and self._criterion != "fve")
        score = partial(problem.score_fold, penalties=penalties, scorings=scorings)
        return self._score_folds(folds, problem, score)

    def _choose(
        self,
        problem: Problem,
        scores: np.ndarray,
        fve: np.ndarray | None,
        span: tuple[float, float],
        *,
        per_channel: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Set ``cv_scores_`` and ``best_score_``, and return each channel's candidate and alpha."""
        best, self.best_score_ = choose(
            scores.reshape(len(scores), -1, problem.n_channels), per_channel=per_channel
        )
        matters = scores[0, ..., 0].size > 1 and problem.signal.n_rows > _TOY_ROWS
        if np.isnan(self.best_score_) and matters and _varies(problem.y):
            raise ValueError(
                "No fold of cv can be scored, so no penalty can be chosen: in each fold, every "
                "channel of y is flat or NaN, or has only 1 sample. Use longer folds, or give "
                "RidgeTRF an alpha."
            )
        rows, columns = np.divmod(best, len(self.alphas_))
        own = np.take_along_axis(scores, rows[None, None, None], axis=1)[:, 0]
        warn_at_edge(own, self.alphas_, self.alphas_[columns], span, per_channel=per_channel)
        if fve is not None:
            warn_if_badly_scaled(fve.reshape(-1, problem.n_channels), best)
        self.cv_scores_ = scores
        return rows, self.alphas_[columns]
