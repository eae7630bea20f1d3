"""Ridge regression through the rows' inner products, for more weights than rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from .agreement_sums import Agreement
from .problem import FLAT, Penalty, Problem, Solution
from .solvers import SINGULAR, RidgeSolver, is_safe
from .table import Table


class DualProblem(Problem):
    """Builds the lag matrix, which is here smaller than its Gram matrix."""

    @cached_property
    def responses(self) -> np.ndarray:
        """All trials of ``y`` joined, relative to their centre."""
        return np.concatenate(self.y) - self.y_centre

    def fit(self, train: np.ndarray) -> "_DualFit":
        """Restrict the problem to the rows ``train``."""
        return _DualFit(self, train, self.pad(train))

    def judge(self, test: np.ndarray, pad: np.ndarray) -> "_DualJudge":
        """Restrict the problem to the rows ``test``, padded as in training."""
        return _DualJudge(self, test, pad)


class _Rows:
    """Some rows of the lag matrix and of the centred response, which is 0 where unmeasured."""

    def __init__(self, problem: DualProblem, rows: np.ndarray, pad: np.ndarray) -> None:
        self.problem, self.pad = problem, pad
        self.indices = np.flatnonzero(problem.rows & rows)
        self.lagged = problem.signal.lag_rows(self.indices, pad).reshape(-1, len(problem.centre))
        y = problem.responses[self.indices]
        self.measured = ~np.isnan(y)
        self.y_counts = self.measured.sum(axis=0)
        count, y = np.maximum(self.y_counts, 1), np.nan_to_num(y)
        means = y.sum(axis=0) / count
        self.y = (y - means) * self.measured
        self.y_means = (means + problem.y_centre) * (self.y_counts > 0)
        self.y_squares = (self.y**2).sum(axis=0)
        self.y_squares[self.y_squares <= problem.response_floor((y**2).sum(axis=0), count)] = 0
        self.y_deviations = np.sqrt(self.y_squares / count)


class _DualFit(_Rows):
    singular = False

    def solve(self, penalties: Sequence[Penalty]) -> Iterator[Solution]:
        """Yield models for every penalty and every channel that varies, in batches."""
        problem, design = self.problem, self.problem.design
        for group in problem.groups:
            channels = group.channels[self.y_squares[group.channels] > 0]
            if not channels.size:
                continue
            rows = group.measured[self.indices]
            table = Table(problem, self.lagged[rows], self.pad)
            y = self.y[rows] + self.y_means * (not problem.fit_intercept)
            for index, penalty in enumerate(penalties):
                if not (wanted := penalty.select(channels)).size:
                    continue
                scale = penalty.scale(design)
                solve = self._solver(table.values * scale, table.basis, penalty.alphas)
                for some in problem.batches(wanted, len(penalty.alphas)):
                    levels = y[:, some].T @ table.inverse.T
                    weights = solve(y[:, some].T - levels @ table.free.T) * scale
                    weights[..., ~design.penalized] = levels - weights @ table.coupling.T
                    kernels = design.expand(weights)
                    intercepts = problem.intercepts(kernels, table.means, self.y_means[some])
                    yield Solution(index, some, kernels, intercepts, table.means)

    def _solver(
        self, table: np.ndarray, filler: np.ndarray, alphas: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return a map from (n_channels, n_rows) to (n_alphas, n_channels, n_weights)."""
        inner = table @ table.T
        if self.problem.fit_intercept:
            filler = np.column_stack([filler, np.full(len(table), len(table) ** -0.5)])
        if not is_safe(np.trace(inner), alphas).all():
            # Inner products square the ratio of the features' scales, and lose the small ones.
            left, values, right = np.linalg.svd(table, full_matrices=False)
            kept = values > SINGULAR * values[0]
            self.singular |= bool(kept.sum() + filler.shape[1] < len(table) and alphas.min() == 0)
            gains = values * kept / np.where(kept, values**2 + alphas[:, None, None], 1)
            return lambda y: (y @ left * gains) @ right
        if filler.size:
            # Directions that were projected out carry no data. Filling them changes no weight,
            # and keeps the system regular as alpha goes to 0.
            inner += np.trace(inner) / len(inner) * filler @ filler.T
        solver = RidgeSolver(inner, alphas)
        self.singular |= solver.singular
        return lambda y: solver.solve(y) @ table


class _DualJudge(_Rows):
    def agreement(
        self, channels: np.ndarray, kernels: np.ndarray, intercepts: np.ndarray
    ) -> Agreement:
        """Compare models with the channels they predict."""
        measured, count = self.measured[:, channels].T, np.maximum(self.y_counts[channels], 1)
        predictions = kernels @ self.lagged.T * measured
        means = predictions.sum(axis=-1) / count
        centred = (predictions - means[..., None]) * measured
        squares = (centred**2).sum(axis=-1)
        squares[squares <= FLAT**2 * (predictions**2).sum(axis=-1)] = 0
        product = np.einsum("act,tc->ac", centred, self.y[:, channels])
        bias = means + intercepts + kernels @ self.problem.centre - self.y_means[channels]
        return Agreement(count, self.y_squares[channels], squares, product, bias)
