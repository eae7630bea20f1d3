"""Rows of the lag matrix, made ready for plain ridge regression."""

import numpy as np
from scipy import linalg

from .problem import Problem

# Unpenalised columns that differ by less than this, at equal norms, count as collinear.
_COLLINEAR = 1e-7


class Table:
    """Training rows, with all that is not penalised taken out.

    The unpenalised weights are fitted afterwards, to what the others leave.

    Parameters
    ----------
    problem : Problem
    lagged : ndarray of shape (n_rows, n_columns)
        Rows from ``lag_rows``, which are overwritten.
    pad : ndarray of shape (n_features,)

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_weights)
        The penalised columns, orthogonal to the others and to the intercept. The others are 0.
    means : ndarray of shape (n_columns,)
        Of ``lagged``.
    free, basis : ndarray of shape (n_rows, n_free) and (n_rows, rank)
        The unpenalised columns, and an orthonormal basis of them.
    inverse, coupling : ndarray of shape (n_free, n_rows) and (n_free, n_weights)
        The unpenalised weights are ``inverse @ y - coupling @ the other weights``.
    """

    def __init__(self, problem: Problem, lagged: np.ndarray, pad: np.ndarray) -> None:
        self.problem, self.means = problem, lagged.mean(axis=0)
        if problem.fit_intercept:
            sums = np.einsum("ij,ij->j", lagged, lagged).reshape(len(pad), -1).mean(axis=1)
            lagged -= self.means
            flat = np.einsum("ij,ij->j", lagged, lagged) <= problem.noise_floor(pad, sums)
            lagged[:, flat] = 0
        else:
            lagged += problem.centre
        self.values = values = problem.design.reduce(lagged)
        self.basis = self.free = free = values[:, ~problem.design.penalized]
        norms = np.linalg.norm(free, axis=0)
        norms[norms == 0] = 1
        self.inverse = np.linalg.pinv(free / norms, rcond=_COLLINEAR) / norms[:, None]
        self.coupling = self.inverse @ values
        if free.size:
            self.basis = linalg.orth(free / norms, rcond=_COLLINEAR)
            values -= free @ self.coupling
            values[:, ~problem.design.penalized] = 0

    @property
    def full_rank(self) -> int:
        """The rank of ``values`` unless its rows or its varying columns are collinear."""
        n_rows = len(self.values) - self.basis.shape[1] - self.problem.fit_intercept
        return min(n_rows, int(np.count_nonzero(self.values.any(axis=0))))

    def transform(self, lagged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``values`` and ``free`` for other rows, which are overwritten."""
        design = self.problem.design
        lagged -= self.means if self.problem.fit_intercept else -self.problem.centre
        values = design.reduce(lagged)
        free = values[:, ~design.penalized]
        if free.size:
            values -= free @ self.coupling
            values[:, ~design.penalized] = 0
        return values, free
