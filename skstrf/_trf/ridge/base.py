"""What the ridge estimators share: setting up the problem, and searching over penalties."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..._engine import Backend, Design, Device, Models, Penalty, Problem, make_problem
from ..._inputs import CV, Folds, Groups, read_folds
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


def read_alphas(value: ArrayLike | None, name: str) -> np.ndarray:
    """Return one or more penalties as a 1-D array."""
    alphas = np.atleast_1d(np.asarray(value))
    valid = alphas.dtype.kind in "iuf" and alphas.ndim == 1 and alphas.size
    if not (valid and np.isfinite(alphas).all() and (alphas >= 0).all()):
        raise ValueError(f"{name} must hold finite numbers, 0 or more; got {value!r}.")
    return alphas.astype(float)


class BaseRidgeTRF(LinearTRF):
    """A linear TRF with a quadratic penalty."""

    penalty: str
    fit_intercept: bool
    # Models stored before this was a parameter have none of their own.
    device: Device | None = None

    def _backend(self, training: Training) -> Backend | None:
        return Backend(self.device, training.x.dtype)

    def _problem(self, training: Training, n_alphas: int) -> Problem:
        check_choice(self.penalty, "penalty", _GRID)
        check_flag(self.fit_intercept, "fit_intercept")
        return make_problem(
            training.signal,
            training.y.arrays,
            Design(training.windows, smooth=self.penalty == "smoothness"),
            training.usable,
            n_alphas=n_alphas,
            backend=self._backend(training),
            pad_with_mean=self.padding == "mean",
            fit_intercept=bool(self.fit_intercept),
        )

    def _set_ridge_model(self, training: Training, models: Models) -> None:
        if models.singular:
            warnings.warn(
                "The lagged features are collinear, and alpha is too small to determine the "
                "weights, so a least-norm solution is used. Raise alpha, or drop duplicated "
                "features.",
                FitWarning,
                stacklevel=3,
            )
        self._set_model(training, models.kernels, models.intercepts)


class BaseRidgeSearch(BaseRidgeTRF):
    """A ridge TRF that chooses its penalty by inner cross-validation."""

    alphas: ArrayLike | None
    cv: CV
    progress: bool
    alphas_: np.ndarray

    # With metadata routing on, groups reach the inner folds without being asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def _grid(self, diagonal: float = 1.0) -> np.ndarray:
        """Return ``alphas``, or half decades around the ``diagonal`` of Z'Z."""
        if self.alphas is not None:
            return read_alphas(self.alphas, "alphas")
        check_choice(self.penalty, "penalty", _GRID)
        low, high = _GRID[self.penalty]
        return diagonal * np.logspace(low, high, 2 * (high - low) + 1)

    def _set_grid(self, problem: Problem, variance: float) -> tuple[float, float]:
        """Set ``alphas_`` for features of this mean variance, and return the span that matters."""
        diagonal = problem.signal.n_rows * variance or 1.0
        self.alphas_ = self._grid(diagonal)
        low, high = _SPAN[self.penalty]
        return diagonal * 10.0**low, diagonal * 10.0**high

    def _ridge_scorer(
        self,
        problem: Problem,
        ratios: Sequence[np.ndarray | None] | np.ndarray,
        *,
        per_channel: bool,
    ) -> FoldScorer:
        """Score each row of ``ratios`` at every alpha; by R² too, where r chooses per channel."""
        scorings = [self.scoring] + ["fve"] * (per_channel and self.scoring != "fve")
        penalties = [Penalty(self.alphas_, row) for row in ratios]
        return partial(problem.score_fold, penalties=penalties, scorings=scorings)

    def _score_folds(
        self, folds: Folds, problem: Problem, score: FoldScorer
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each fold's scores by the first scoring, and the mean by the second if any."""
        scores, total, count = np.empty(0), 0, 0
        problem.expect((test for _, test in folds), len(folds))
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

    def _search(
        self,
        training: Training,
        groups: Groups | None,
        problem: Problem,
        score: FoldScorer,
        span: tuple[float, float],
        *,
        per_channel: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Set ``cv_scores_`` and ``best_score_``, and return each channel's candidate and alpha."""
        scores, fve = self._score_folds(read_folds(self.cv, training.x, groups), problem, score)
        best, self.best_score_ = choose(
            scores.reshape(len(scores), -1, self.n_outputs_), per_channel=per_channel
        )
        if np.isnan(self.best_score_):
            warnings.warn(
                "No fold of cv could be scored, so the first candidate is used: in each fold, "
                "every channel of y is flat or NaN, or has only 1 sample. Use longer folds.",
                FitWarning,
                stacklevel=3,
            )
        rows, columns = np.divmod(best, len(self.alphas_))
        own = np.take_along_axis(scores, rows[None, None, None], axis=1)[:, 0]
        warn_at_edge(own, self.alphas_, self.alphas_[columns], span, per_channel=per_channel)
        if fve is not None:
            warn_if_badly_scaled(fve.reshape(-1, self.n_outputs_), best)
        self.cv_scores_ = scores
        return rows, self.alphas_[columns]
