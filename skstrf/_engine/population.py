"""Shrink each channel's ridge kernel toward the mean of the channels at the same sensor."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .agreement_sums import Agreement
from .problem import Fit, Models, Penalty, Problem, Solution

_MAX_KEPT_VALUES = 2**24


class _Group:
    """The group's kernels for every alpha, in units of each channel's standard deviation.

    That unit keeps a subject with large amplitudes or artefacts from ruling the mean. Channels
    are weighted by their number of samples.
    """

    def __init__(self, problem: Problem, fit: Fit, sensors: np.ndarray, alphas: np.ndarray) -> None:
        self.problem, self.fit, self.sensors = problem, fit, sensors
        self.penalties = [Penalty(alphas)]
        n_values = len(alphas) * problem.n_channels * problem.design.n_columns
        # Kernels that are too many to keep are solved for a second time instead.
        self.kept = list(fit.solve(self.penalties)) if n_values <= _MAX_KEPT_VALUES else None
        weights = fit.y_counts * (fit.y_deviations > 0)
        totals = np.bincount(sensors, weights)
        self.kernels = np.zeros((len(alphas), len(totals), problem.design.n_columns))
        for solution in self.solutions():
            for place, channel in enumerate(solution.channels):
                share = weights[channel] / totals[sensors[channel]] / fit.y_deviations[channel]
                self.kernels[:, sensors[channel]] += share * solution.kernels[:, place]

    def solutions(self) -> Iterable[Solution]:
        return self.fit.solve(self.penalties) if self.kept is None else self.kept

    def blend(self, own: Solution, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
        channels = own.channels
        target = self.kernels[:, self.sensors[channels]] * self.fit.y_deviations[channels, None]
        kernels = (1 - shrinkage) * own.kernels + shrinkage * target
        return kernels, self.problem.intercepts(kernels, own.means, self.fit.y_means[channels])


def _interpolate(at: list[Agreement], shrinkages: np.ndarray) -> Iterator[Agreement]:
    """Extend the sums at shrinkages 0, 1/2 and 1 to any other: they are at most quadratic in it."""
    own, half, group = at
    for s in shrinkages:
        squares = (1 - 2 * s) * ((1 - s) * own.pred - s * group.pred) + 4 * s * (1 - s) * half.pred
        product, bias = (
            (1 - s) * own.product + s * group.product,
            (1 - s) * own.bias + s * group.bias,
        )
        yield Agreement(own.count, own.true, squares, product, bias)


def score_shrinkage(
    problem: Problem,
    train: np.ndarray,
    test: np.ndarray,
    on_progress: Callable[[float], object],
    sensors: np.ndarray,
    grid: tuple[np.ndarray, np.ndarray],
    scoring: str,
) -> np.ndarray:
    """Score a ``grid`` of (shrinkages, alphas), as `Problem.score_fold` does penalties."""
    shrinkages, alphas = grid
    fit = problem.fit(train)
    judge = problem.judge(test, fit.pad)
    scores = problem.blank_scores(fit, judge, [scoring], (len(shrinkages), len(alphas)))
    group = _Group(problem, fit, sensors, alphas)
    for own in group.solutions():
        at = [judge.agreement(own.channels, *group.blend(own, s)) for s in (0, 0.5, 1)]
        scores[..., own.channels] = [sums.score(scoring) for sums in _interpolate(at, shrinkages)]
        on_progress(len(own.channels) / np.count_nonzero(fit.y_deviations))
    return scores


def fit_shrunk(
    problem: Problem, sensors: np.ndarray, alpha: float, shrinkage: float
) -> tuple[Models, np.ndarray]:
    """Return each channel's model, and each sensor's kernel in the data's units."""
    fit = problem.fit(problem.signal.all_rows())
    kernels, intercepts = problem.blank_models(fit)
    group = _Group(problem, fit, sensors, np.array([alpha]))
    for own in group.solutions():
        (kernels[own.channels],), (intercepts[own.channels],) = group.blend(own, shrinkage)
    varying = fit.y_deviations > 0
    typical = np.zeros(group.kernels.shape[1])
    for sensor in np.unique(sensors[varying]):
        typical[sensor] = np.median(fit.y_deviations[varying & (sensors == sensor)])
    return Models(kernels, intercepts, fit.singular), group.kernels[0] * typical[:, None]
