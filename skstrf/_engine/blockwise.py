"""Choose an alpha for each of many channels from one eigendecomposition and one rotation of ``y``.

A cheap criterion treats the folds as alike. It ranks the channels well by the penalty that they
need, but overstates that penalty. So a sample of channels, spread over the ranking, is
cross-validated exactly from the same decomposition, and each channel takes the scores of the
sampled ones that rank beside it. The rotated channels then give the kernels.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from .channels import channel_batches, read_channels
from .problem import Models
from .solvers import is_safe
from .table import Table

if TYPE_CHECKING:
    from .batched import BatchedProblem

#: The channels that are cross-validated exactly.
N_SAMPLED = 250
# The cheap criterion's alphas in each decade.
_STEPS = 16
# In float32, a system whose condition is worse than this would cost the kernels their third digit.
_MAX_CONDITION = 2e4
# The ranking has failed if the sampled channels' own choices explain this share more.
_MAX_LOSS = 0.02
# With more than one weight for two rows, it must also have this rank correlation with their own
# choices. Below it, very smooth features and noise lost up to 3 % of r at no cost in R².
_MIN_AGREEMENT = 0.91
# The R² that a channel may seem to lose for want of the alphas that the precision cannot resolve.
_MAX_UNRESOLVED = 0.01


def _passed_on(values: np.ndarray, n_rows: int, alphas: np.ndarray, share: float) -> np.ndarray:
    """Return the gain with which a fit to a ``share`` of the rows predicts the other rows.

    This is its mean over random choices of the rows, of shape (n_alphas, n_values + 1). The last
    column is for the directions that the features do not span.
    """
    few = values[np.linspace(0, len(values) - 1, 256).astype(int)]
    weight = np.full((len(alphas), 1), share)
    for _ in range(60):
        fitted = weight * few / (weight * few + alphas[:, None])
        leverage = fitted.mean(axis=1, keepdims=True) * len(values) / n_rows
        weight = share / (1 + leverage * (1 - weight) / weight)
    weighted = weight * np.append(values, 0)
    return (weighted / (weighted + alphas[:, None]) - leverage) / (1 - leverage) / share


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right, check_finite=False)


def _sample(ranks: np.ndarray) -> np.ndarray:
    """Spread half over the channels and half over the ranks, of which the rare may matter most."""
    order, half = np.argsort(ranks, kind="stable"), N_SAMPLED // 2
    _, inverse, counts = np.unique(ranks[order], return_inverse=True, return_counts=True)
    by_rank = np.cumsum(1 / counts[inverse]) / len(counts)
    places = np.searchsorted(by_rank, (np.arange(half) + 0.5) / half)
    return order[np.union1d(places, np.linspace(0, len(order) - 1, half).astype(int))]


def _ranking_fails(curves: np.ndarray, shared: np.ndarray) -> bool:
    """Tell whether channels do better with an alpha of their own, chosen on the other folds.

    ``curves`` is (n_folds, n_alphas, n_channels), and ``shared`` has the ranking's choices.
    """
    own = np.take_along_axis(curves, (curves.sum(axis=0) - curves).argmax(axis=1)[:, None], axis=1)
    ranked = curves[:, shared, np.arange(len(shared))].mean(axis=0)
    losses = own.mean(axis=(0, 1)) - ranked
    error = losses.std() / np.sqrt(len(losses))
    return bool(losses.mean() > max(_MAX_LOSS * np.maximum(ranked, 0).mean(), 2 * error))


def _ranking_agrees(ranks: np.ndarray, choices: np.ndarray) -> bool:
    from scipy.stats import spearmanr

    if not (np.ptp(ranks) and np.ptp(choices)):
        return not np.ptp(choices)
    return bool(spearmanr(ranks, choices).statistic >= _MIN_AGREEMENT)


class BlockSearch:
    """The search of a problem whose channels are measured at the rows that ``tests`` tile."""

    #: Whether the ranking has failed, which a higher precision would not mend.
    misranked = False

    def __init__(self, problem: "BatchedProblem", tests: Sequence[np.ndarray], dtype: type) -> None:
        self.problem, self.dtype, pad = problem, dtype, problem.pad(problem.signal.all_rows())
        self.folds = [np.flatnonzero(test[problem.rows]) for test in tests]
        table = Table(problem, problem.lagged(problem.rows, pad), pad)
        n_rows, n_weights = table.values.shape
        # Relative to the mean diagonal of Z'Z, so that float32 holds any units.
        self.unit = float(np.vdot(table.values, table.values)) / n_weights or 1.0
        table.values /= np.sqrt(self.unit)
        Z: np.ndarray = table.values.astype(dtype)
        self.means, self.wide = table.means, n_rows <= n_weights
        del table
        inner = Z @ Z.T if self.wide else Z.T @ Z
        values, vectors = linalg.eigh(inner.T, driver="evd", overwrite_a=True, check_finite=False)
        self.values = np.maximum(values.astype(float), np.finfo(dtype).eps * max(values[-1], 1))
        if self.wide:
            # The intercept takes the constant direction out, unpenalised.
            self.left = np.ascontiguousarray(vectors - vectors.mean(axis=0))
            self.right = self.left.T @ Z
        else:
            roots = np.sqrt(self.values).astype(dtype)
            self.left, self.right = Z @ (vectors / roots), (vectors * roots).T
        #: Each channel in the directions. The kernels will take its place.
        self.rotated: np.ndarray = np.zeros((problem.n_channels, problem.design.n_columns), dtype)
        self.norms, self.y_means = np.zeros((2, problem.n_channels))

    def _is_resolved(self, alphas: np.ndarray) -> np.ndarray:
        if self.dtype == np.float64:
            return is_safe(self.values.sum(), alphas)
        return (alphas + self.values[int(self.wide)]) * _MAX_CONDITION > self.values[-1]

    def _read(self, channels: np.ndarray) -> np.ndarray:
        """Return (n_rows, n_channels), centred and of norm 1, or 0 for a flat channel."""
        problem = self.problem
        y = read_channels(
            problem.y, problem.rows, channels, np.result_type(self.dtype, *problem.y).type
        )
        y -= (centre := problem.y_centre[channels].astype(y.dtype))
        means = y.mean(axis=0, dtype=float)
        y -= means.astype(y.dtype)
        squares = np.einsum("tc,tc->c", y, y, dtype=float)
        varies = squares > problem.response_floor(squares + len(y) * means**2, len(y), channels)
        self.norms[channels], self.y_means[channels] = np.sqrt(squares) * varies, means + centre
        y *= (varies / np.sqrt(np.where(varies, squares, 1))).astype(y.dtype)
        return y.astype(self.dtype, copy=False)

    def _rank(self, alphas: np.ndarray, unresolved: np.ndarray) -> np.ndarray | None:
        """Rotate every channel, and return the index of the alpha that the criterion prefers.

        None means that some channel would prefer an ``unresolved`` one.
        """
        (n_rows, rank), k = self.left.shape, len(self.folds)
        gains = _passed_on(self.values, n_rows, np.r_[alphas, unresolved], 1 - 1 / k)
        # The fall in the held-out error is linear in the squares of the rotated channel, and in
        # those of its folds. Each set of squares sums to 1 with those of the directions left out.
        weights = np.array([2 * gains - (1 - 2 / k) * gains**2, -2 * gains - gains**2 / k])
        constant = weights[..., -1].sum(axis=0)
        on_whole, on_folds = (weights[..., :-1] - weights[..., -1:]).astype(self.dtype)
        ranks, lefts = np.zeros(len(self.norms), dtype=int), [self.left[f] for f in self.folds]
        for some in channel_batches(self.problem.groups[0].channels, n_rows):
            y = self._read(some)
            buffers: np.ndarray = np.zeros((3, len(some), rank), self.dtype)
            whole, squares, own = buffers
            for rows, left in zip(self.folds, lefts, strict=True):
                whole += np.matmul(y[rows].T, left, out=own)
                squares += np.square(own, out=own)
            self.rotated[some, :rank] = whole
            criterion = np.square(whole, out=whole) @ on_whole.T + squares @ on_folds.T + constant
            criterion, top = criterion[:, : len(alphas)], criterion.max(axis=1)
            if ((top - criterion.max(axis=1)) * (self.norms[some] > 0) > _MAX_UNRESOLVED).any():
                return None
            ranks[some] = criterion.argmax(axis=1)
        return ranks

    def _cross_validate(self, channels: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """Return the exact R², (n_folds, n_alphas, n_channels), as a share of all rows' variance.

        With the hat matrix H of all rows, a fold's held-out errors are its residuals times the
        inverse of its block of I - H.
        """
        y, (n_rows, rank) = self._read(channels), self.left.shape
        rotated, curves = self.rotated[channels, :rank].T, []
        for rows in self.folds:
            left, errors = self.left[rows], []
            if not self.wide:
                left = np.column_stack([left, np.full(len(rows), n_rows**-0.5, self.dtype)])
            inner = left.T @ left if len(rows) > rank else None
            for alpha in alphas:
                kept = (alpha / (self.values + alpha)).astype(self.dtype)
                if self.wide:
                    # The directions span all rows, so I - H needs no subtraction.
                    half = left * np.sqrt(kept)
                    error = _solve(half @ half.T, half @ (np.sqrt(kept)[:, None] * rotated))
                else:
                    fitted = (self.values / (self.values + alpha)).astype(self.dtype)
                    error = y[rows] - left[:, :-1] @ (fitted[:, None] * rotated)
                    roots = np.sqrt(np.append(fitted, self.dtype(1)))
                    half = left * roots
                    if inner is None:
                        error = _solve(np.eye(len(rows), dtype=self.dtype) - half @ half.T, error)
                    else:
                        rest = np.eye(rank + 1, dtype=self.dtype) - inner * roots * roots[:, None]
                        error += half @ _solve(rest, half.T @ error)
                errors.append(np.einsum("tc,tc->c", error, error, dtype=float))
            spread = y[rows].var(axis=0, dtype=float) * len(rows)
            curves.append((spread - errors) * n_rows / len(rows))
        return np.array(curves)

    def scores(self, alphas: np.ndarray) -> np.ndarray | None:
        """Estimate R², (n_folds, n_alphas, n_channels), or return None if that is not trusted.

        Alphas too small for the precision get NaN, provided that no channel seems to want them.
        """
        resolved = self._is_resolved(alphas / self.unit)
        if not (resolved.any() and alphas.min() > 0):
            return None
        tried, others = alphas[resolved] / self.unit, alphas[~resolved] / self.unit
        n_steps = 1 + round(_STEPS * np.log10(tried.max() / tried.min()))
        ranks = self._rank(np.geomspace(tried.min(), tried.max(), n_steps), others)
        if ranks is None or not (varying := np.flatnonzero(self.norms)).size:
            return None
        sampled = np.sort(varying[_sample(ranks[varying])])
        try:
            curves = self._cross_validate(sampled, tried)
        except linalg.LinAlgError:
            return None
        distances = (np.arange(n_steps) - ranks[sampled, None]) ** 2
        weights = np.exp((distances.min(axis=0) - distances) / 2)
        by_rank = curves @ (weights / weights.sum(axis=0))
        chosen = by_rank.sum(axis=0).argmax(axis=0)
        if not resolved.all() and tried[chosen[ranks[varying]]].min() == tried.min():
            return None
        crowded = 2 * self.problem.design.n_weights > len(self.left)
        self.misranked = _ranking_fails(curves, chosen[ranks[sampled]]) or (
            crowded
            and not _ranking_agrees(ranks[sampled], tried[curves.sum(axis=0).argmax(axis=0)])
        )
        if self.misranked:
            return None
        scores: np.ndarray = np.full((len(self.folds), len(alphas), len(ranks)), np.nan, self.dtype)
        scores[:, resolved] = np.where(self.norms > 0, by_rank[..., ranks], np.nan)
        return scores

    def fit(self, alphas: np.ndarray) -> Models:
        """Turn the rotated channels, in place, into the kernels for each one's alpha."""
        problem, kernels, rank = self.problem, self.rotated, len(self.right)
        right: np.ndarray = problem.design.expand(self.right).astype(self.dtype, copy=False)
        distinct, index = np.unique(alphas / self.unit, return_inverse=True)
        gains = (1 / (self.values + distinct[:, None])).astype(self.dtype)
        units = (self.norms / np.sqrt(self.unit)).astype(self.dtype)
        intercepts = np.empty(len(kernels))
        for some in channel_batches(np.arange(len(kernels)), kernels.shape[1]):
            own = slice(some[0], some[-1] + 1)
            np.matmul(kernels[own, :rank] * gains[index[own]], right, out=kernels[own])
            kernels[own] *= units[own, None]
            intercepts[own] = problem.intercepts(kernels[own], self.means, self.y_means[own])
        return Models(kernels, intercepts, singular=False)
