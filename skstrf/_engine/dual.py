"""Ridge regression through the rows' inner products, for more weights than rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import linalg

from .agreement_sums import Agreement
from .problem import FLAT, Penalty, Problem, Solution
from .solvers import RidgeSolver, is_safe

_RANK_TOLERANCE = 1e-12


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
            table, y = self.lagged[rows], self.y[rows]
            means = table.mean(axis=0)
            if problem.fit_intercept:
                sums = np.einsum("ij,ij->j", table, table).reshape(len(self.pad), -1).mean(axis=1)
                table -= means
                flat = np.einsum("ij,ij->j", table, table) <= problem.noise_floor(self.pad, sums)
                table[:, flat] = 0
            else:
                table += problem.centre
                y += self.y_means
            table = design.reduce(table)
            # The unpenalised columns are projected out, and fitted to what the others leave.
            free = table[:, ~design.penalized]
            norms = np.linalg.norm(free, axis=0)
            norms[norms == 0] = 1
            inverse = np.linalg.pinv(free / norms, rcond=1e-7) / norms[:, None]
            coupling = inverse @ table
            table -= free @ coupling
            table[:, ~design.penalized] = 0
            for index, penalty in enumerate(penalties):
                if not (wanted := penalty.select(channels)).size:
                    continue
                scale = penalty.scale(design)
                solve = self._solver(table * scale, free / norms, penalty.alphas)
                for some in problem.batches(wanted, len(penalty.alphas)):
                    levels = y[:, some].T @ inverse.T
                    weights = solve(y[:, some].T - levels @ free.T) * scale
                    weights[..., ~design.penalized] = levels - weights @ coupling.T
                    kernels = design.expand(weights)
                    intercepts = problem.intercepts(kernels, means, self.y_means[some])
                    yield Solution(index, some, kernels, intercepts, means)

    def _solver(
        self, table: np.ndarray, free: np.ndarray, alphas: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return a map from (n_channels, n_rows) to (n_alphas, n_channels, n_weights)."""
        inner = table @ table.T
        if self.problem.fit_intercept:
            free = np.column_stack([free, np.full(len(table), len(table) ** -0.5)])
        filler = linalg.orth(free, rcond=1e-7) if free.size else free
        if not is_safe(inner, alphas).all():
            # Inner products square the ratio of the features' scales, and lose the small ones.
            left, values, right = np.linalg.svd(table, full_matrices=False)
            kept = values > _RANK_TOLERANCE * values[0]
            self.singular |= bool(kept.sum() + filler.shape[1] < len(table) and alphas.min() == 0)
            gains = values * kept / np.where(kept, values**2 + alphas[:, None, None], 1)
            return lambda y: (y @ left * gains) @ right
        if free.size:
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
