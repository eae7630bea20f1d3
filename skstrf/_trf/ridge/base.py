"""What the ridge estimators share: setting up the problem, and searching over penalties."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..._engine import Design, Fit, Judge, Problem, choose_form
from ..._inputs import read_folds
from ..._utils import check_choice, check_flag, mean_of_scored, progress_bar
from ...exceptions import AlphaEdgeWarning, FitWarning
from ..linear import LinearTRF, Training

FoldScorer = Callable[[Fit, Judge, Callable[[float], object]], np.ndarray]


def read_alphas(value: Any, name: str) -> np.ndarray:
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

    def _problem(self, training: Training) -> Problem:
        check_choice(self.penalty, "penalty", ("ridge", "smoothness"))
        check_flag(self.fit_intercept, "fit_intercept")
        design = Design(training.windows, smooth=self.penalty == "smoothness")
        problem = choose_form(training.signal, design, training.y.n_columns)(
            training.signal,
            training.y.arrays,
            design,
            training.usable,
            pad_with_mean=self.padding == "mean",
            fit_intercept=bool(self.fit_intercept),
        )
        if not problem.rows.any():
            raise ValueError(
                "No sample is left to fit: y is NaN wherever the lag window is free of NaN in X."
            )
        return problem

    def _set_ridge_model(
        self, training: Training, fit: Fit, kernels: np.ndarray, intercepts: np.ndarray
    ) -> None:
        if fit.singular:
            warnings.warn(
                "The lagged features are collinear, and alpha is too small to determine the "
                "weights, so a least-norm solution is used. Raise alpha, or drop duplicated "
                "features.",
                FitWarning,
                stacklevel=3,
            )
        self._set_model(training, kernels, intercepts)


class BaseRidgeSearch(BaseRidgeTRF):
    """A ridge TRF that chooses its penalty by inner cross-validation."""

    alphas: Any
    cv: Any
    progress: bool
    alphas_: np.ndarray

    # With metadata routing on, groups reach the inner folds without being asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def _grid(self, problem: Problem, variance: float) -> np.ndarray:
        """Return ``alphas``, or half decades around the diagonal of Z'Z."""
        if self.alphas is not None:
            return read_alphas(self.alphas, "alphas")
        # Smooth kernels have small differences, which need a larger penalty to feel it.
        top = 9 if self.penalty == "smoothness" else 5
        scale = problem.signal.n_rows * variance or 1.0
        return scale * np.logspace(-6, top, 2 * (top + 6) + 1)

    def _cross_validate(
        self, training: Training, problem: Problem, groups: Any, score: FoldScorer
    ) -> np.ndarray:
        """Stack the result of ``score`` for each fold."""
        folds, scores = read_folds(self.cv, training.x, groups), []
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
                fit = problem.fit(train)
                scores.append(score(fit, problem.judge(test, fit.pad), bar.update))
        if np.isnan(scores).all():
            warnings.warn(
                "No fold of cv could be scored, so the first candidate is used: in each fold, "
                "every channel of y is flat or NaN, or has only 1 sample. Use longer folds.",
                FitWarning,
                stacklevel=3,
            )
        return np.array(scores)

    def _choose(
        self, scores: np.ndarray, *, per_channel: bool
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Pick from scores of shape (n_folds, n_candidates, n_alphas, n_outputs).

        Returns each channel's candidate and alpha, and their mean score.
        """
        scores = scores.reshape(len(scores), -1, self.n_outputs_)
        best, score = _best(scores, per_channel=per_channel)
        rows, columns = np.divmod(best, len(self.alphas_))
        scored = self.alphas_[columns][~np.isnan(scores).all(axis=(0, 1))]
        _warn_at_edge(self.alphas_, scored if per_channel else scored[:1])
        return rows, self.alphas_[columns], score


def _best(scores: np.ndarray, *, per_channel: bool) -> tuple[np.ndarray, float]:
    """Pick a candidate for each channel from scores of shape (n_folds, n_candidates, n_channels).

    Returns the indices and their mean score. A channel that was never scored takes the choice
    that is best overall.
    """
    overall = mean_of_scored(mean_of_scored(scores, axis=2), axis=0)
    best = np.full(scores.shape[2], np.nan_to_num(overall, nan=-np.inf).argmax())
    if per_channel:
        own = mean_of_scored(scores, axis=0)
        scored = ~np.isnan(own).all(axis=0)
        best[scored] = np.nanargmax(own[:, scored], axis=0)
    chosen = scores[:, best, np.arange(len(best))]
    return best, float(mean_of_scored(mean_of_scored(chosen, axis=1)))


def _warn_at_edge(alphas: np.ndarray, chosen: np.ndarray) -> None:
    """Warn once if any of the ``chosen`` alphas is the first or last of its grid."""
    lowest, highest = alphas.min(), alphas.max()
    ends = [
        (np.sum((chosen == lowest) & (chosen > 0)), "smallest", lowest),
        (np.sum(chosen == highest), "largest", highest),
    ]
    found = [
        f"the {end} ({value:.3g})" + (f" for {n} of {len(chosen)} channels" * (len(chosen) > 1))
        for n, end, value in ends
        if n
    ]
    if found and lowest < highest:
        message = (
            f"The best alpha is on the edge of the grid: {' and '.join(found)}. Extend alphas "
            "that way. The largest also wins where there is little or nothing to predict."
        )
        warnings.warn(
            AlphaEdgeWarning(message, tuple(end for n, end, _ in ends if n)), stacklevel=4
        )
