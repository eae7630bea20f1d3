"""Fit and cross-validate ridge models, in whichever form is smaller."""

from collections.abc import Callable, Sequence

import numpy as np

from .._utils import require_memory
from .design import Design
from .dual import DualProblem
from .primal import PrimalProblem
from .problem import Fit, Judge, Penalty, Problem
from .signal import LaggedSignal


def choose_form(signal: LaggedSignal, design: Design, n_channels: int) -> type[Problem]:
    """Pick the primal or the dual form, and refuse a problem that fits in neither."""
    n_rows, n_columns = signal.n_rows, design.n_columns
    dual = design.n_weights > n_rows
    n_values = 4 * n_rows * (n_rows + n_columns) if dual else 5 * n_columns**2
    require_memory(
        8 * (n_values + 6 * n_columns * n_channels),
        what=f"Fitting {signal.n_features:,} features x {signal.n_lags:,} lags to {n_channels:,} "
        f"channels of {n_rows:,} samples",
        remedy="Use a shorter lag window, a lower sampling rate or fewer features.",
    )
    return DualProblem if dual else PrimalProblem


def blank_models(problem: Problem, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernels and intercepts that channels with nothing to fit keep."""
    kernels = np.zeros((problem.n_channels, problem.design.n_columns))
    return kernels, fit.y_means * problem.fit_intercept


def blank_scores(
    problem: Problem, fit: Fit, judge: Judge, scoring: str, shape: tuple[int, int]
) -> np.ndarray:
    """Start an array of (*shape, n_channels) with the scores of those blank models."""
    scores = np.full((*shape, problem.n_channels), np.nan)
    if (idle := np.flatnonzero(fit.y_deviations == 0)).size:
        kernels, intercepts = (values[None, idle] for values in blank_models(problem, fit))
        scores[..., idle] = judge.agreement(idle, kernels, intercepts).score(scoring)
    return scores


def fit_chosen(
    problem: Problem, fit: Fit, alphas: np.ndarray, ratios: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Fit each channel with its own alpha and, if given, its own row of ``ratios``.

    Returns kernels of shape (n_channels, n_columns) and intercepts of shape (n_channels,).
    """
    penalties = [Penalty(np.unique(alphas))]
    if ratios is not None:
        rows, owners = np.unique(ratios, axis=0, return_inverse=True)
        masks = owners.ravel() == np.arange(len(rows))[:, None]
        penalties = [Penalty(np.unique(alphas[m]), r, m) for r, m in zip(rows, masks, strict=True)]
    kernels, intercepts = blank_models(problem, fit)
    for solution in fit.solve(penalties):
        own = np.searchsorted(penalties[solution.penalty].alphas, alphas[solution.channels])
        kernels[solution.channels] = solution.kernels[own, np.arange(len(own))]
        intercepts[solution.channels] = solution.intercepts[own, np.arange(len(own))]
    return kernels, intercepts


def score_fold(
    problem: Problem,
    fit: Fit,
    judge: Judge,
    penalties: Sequence[Penalty],
    scoring: str,
    on_progress: Callable[[float], object],
) -> np.ndarray:
    """Score every penalty on held-out rows, giving (n_penalties, n_alphas, n_channels).

    ``on_progress`` is told of each further share of the work that is done.
    """
    scores = blank_scores(problem, fit, judge, scoring, (len(penalties), len(penalties[0].alphas)))
    for solution in fit.solve(penalties):
        sums = judge.agreement(solution.channels, solution.kernels, solution.intercepts)
        scores[solution.penalty][:, solution.channels] = sums.score(scoring)
        on_progress(len(solution.channels) / np.count_nonzero(fit.y_deviations) / len(penalties))
    return scores
