"""Solve (G + alpha I) w = b for many alphas and many b. Vectors are rows throughout."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

# Beside the trace of G, a smaller alpha may leave the system singular to rounding.
_SAFE_ALPHA = 1e-11
_RANK_TOLERANCE = 1e-13
#: Beside the largest, a singular value this small is rounding error.
SINGULAR = 1e-12
# Costs, in the time that a float64 matrix product takes per operation. Those of factorisations are
# per n³. On one core they took 0.5, 2.2 and 6 at n = 1,200; the last two rise past the cache.
_CHOLESKY, _TRIDIAGONAL, EIGH = 0.5, 2.7, 8
#: Filling one entry of a Gram matrix or of a convolution is bound by memory: about 15 ns.
ENTRY = 600
#: An operation of a float32 matrix product.
FLOAT32 = 0.45


def factorising_cost(n_alphas: int) -> float:
    """Return what `RidgeSolver` spends on a matrix of size n, per n³."""
    return min(_TRIDIAGONAL, n_alphas * _CHOLESKY)


def is_safe(trace: float, alphas: np.ndarray) -> np.ndarray:
    """Tell, for each alpha, whether it makes a Gram matrix with this trace well conditioned."""
    return alphas > _SAFE_ALPHA * trace


def inverse_root(gram: np.ndarray) -> np.ndarray:
    """Return R of shape (rank, n) with R G R' = I, so that R'R is a generalised inverse of G.

    The rank does not depend on the units of the columns.
    """
    diagonal = np.diag(gram)
    scale = (diagonal > 0) / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > _RANK_TOLERANCE * max(values.max(initial=0), len(values) / 10)
    return (vectors[:, kept] / np.sqrt(values[kept])).T * scale


def tridiagonalize(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Write ``gram`` as Q T Q'. Returns T's two diagonals, and Q as LAPACK's QR would store it."""
    sytrd, work = linalg.get_lapack_funcs(("sytrd", "sytrd_lwork"), (gram,))
    # An empty first column puts each reflector where a QR factorisation would have it.
    packed = np.zeros((len(gram), len(gram) + 1), gram.dtype, order="F")
    packed[:, 1:] = gram.T
    size = int(work(len(gram), lower=1)[0])
    _, diagonal, off, tau, _ = sytrd(packed[:, 1:], lower=1, lwork=size, overwrite_a=True)
    return diagonal, off, packed[:, :-1], np.insert(tau, 0, 0)


class _Reduced:
    """A system with its unpenalised weights eliminated."""

    def __init__(self, gram: np.ndarray, penalized: np.ndarray) -> None:
        self.penalized, self.free = penalized, ~penalized
        self.root = inverse_root(gram[np.ix_(self.free, self.free)])
        self.coupling = self.root @ gram[np.ix_(self.free, penalized)]
        self.gram = gram
        if self.free.any():
            self.gram = gram[np.ix_(penalized, penalized)] - self.coupling.T @ self.coupling

    def restore(self, weights: np.ndarray, levels: np.ndarray | float) -> np.ndarray:
        """Complete the penalised ``weights`` with the free weights that suit them best."""
        if not self.free.any():
            return weights
        result = np.empty((*weights.shape[:-1], len(self.free)))
        result[..., self.penalized] = weights
        result[..., self.free] = (levels - weights @ self.coupling.T) @ self.root
        return result


class RidgeSolver:
    """Factorises ``gram`` once, for all ``alphas``.

    Attributes
    ----------
    singular : bool
        Whether some alpha left the weights undetermined, so that a least-norm choice was made.
    """

    def __init__(
        self, gram: np.ndarray, alphas: np.ndarray, penalized: np.ndarray | None = None
    ) -> None:
        self.alphas, self.singular = alphas, False
        self._system = _Reduced(gram, np.ones(len(gram), bool) if penalized is None else penalized)
        gram, safe = self._system.gram, is_safe(np.trace(gram), alphas)
        self._shared = safe & (safe.sum() * _CHOLESKY > _TRIDIAGONAL) & (len(gram) > 2)
        if self._shared.any():
            self._diagonal, self._off, self._reflectors, self._tau = tridiagonalize(gram)
        self._single = {
            index: self._factorize(gram, alphas[index], safe[index])
            for index in np.flatnonzero(~self._shared)
        }
        #: The memory that the factorisations take. The matrix itself is let go.
        self.nbytes = gram.nbytes * (len(self._single) + bool(self._shared.any()))
        del self._system.gram

    def _factorize(
        self, gram: np.ndarray, alpha: float, safe: bool
    ) -> Callable[[np.ndarray], np.ndarray]:
        if not len(gram):
            return lambda b: b
        matrix = gram.copy()
        matrix.flat[:: len(gram) + 1] += alpha
        if safe:
            factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
            return lambda b: linalg.cho_solve(factor, b.T, check_finite=False).T
        root = inverse_root(matrix)
        self.singular |= len(root) < int(np.count_nonzero(np.diag(matrix) > 0))
        return lambda b: b @ root.T @ root

    def _rotate(self, vectors: np.ndarray, trans: str) -> np.ndarray:
        """Multiply by the reduction's orthogonal matrix, or its transpose; spoils ``vectors``."""
        size = 64 * len(vectors) + 65 * 64
        reflectors = self._reflectors, self._tau
        return lapack.dormqr("L", trans, *reflectors, vectors.T, size, overwrite_c=True)[0].T

    def solve(self, cross: np.ndarray) -> np.ndarray:
        """Map (n_channels, n_weights) to weights of shape (n_alphas, n_channels, n_weights)."""
        system = self._system
        levels = cross[:, system.free] @ system.root.T
        cross = cross[:, system.penalized] - levels @ system.coupling
        weights = np.empty((len(self.alphas), *cross.shape))
        for index, solve in self._single.items():
            weights[index] = solve(cross)
        if self._shared.any():
            cross = self._rotate(cross, "T")
            solved = np.empty((self._shared.sum(), *cross.shape))
            for place, alpha in zip(solved, self.alphas[self._shared], strict=True):
                *_, result, info = lapack.dptsv(self._diagonal + alpha, self._off, cross.T)
                if info:
                    raise linalg.LinAlgError(f"The system for alpha={alpha:g} is not positive.")
                place[:] = result.T
            solved = self._rotate(solved.reshape(-1, len(self._diagonal)), "N")
            weights[self._shared] = solved.reshape(-1, *cross.shape)
        return system.restore(weights, levels)


def diagonalize(
    gram: np.ndarray, penalized: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find directions (rows) in which both ``gram`` and the penalty are diagonal.

    Returns the directions and the two diagonals.
    """
    system = _Reduced(gram, penalized)
    values, vectors = np.linalg.eigh(system.gram)
    n_free = len(system.root)
    directions = system.restore(vectors.T, 0.0)
    if n_free:
        levels = system.restore(np.zeros((n_free, len(values))), np.eye(n_free))
        directions = np.concatenate([directions, levels])
    return (
        directions,
        np.r_[np.maximum(values, 0), np.ones(n_free)],
        np.r_[np.ones(len(values)), np.zeros(n_free)],
    )


def solve_downdated(
    diagonals: np.ndarray, removed: np.ndarray, cross: np.ndarray, max_iterations: int = 60
) -> np.ndarray | None:
    """Solve (diag(d) - V'V) w = b by conjugate gradients, for each d and b.

    ``diagonals`` is (n_alphas, n), the rows V are (n_removed, n), and ``cross`` is
    (n_channels, n). A few removed rows leave the system close to its diagonal, so this takes a
    few iterations. Returns (n_alphas, n_channels, n), or None if it does not converge.
    """
    scale = np.repeat(diagonals**-0.5, len(cross), axis=0)
    residual = np.tile(cross, (len(diagonals), 1)) * scale
    solution, direction = np.zeros_like(residual), residual.copy()
    size = np.einsum("ij,ij->i", residual, residual)
    goal = 1e-24 * size
    for _ in range(max_iterations):
        live = np.flatnonzero(size > goal)
        if not live.size:
            return (solution * scale).reshape(len(diagonals), len(cross), -1)
        d, s = direction[live], scale[live]
        image = d - (d * s) @ removed.T @ removed * s
        curvature = np.einsum("ij,ij->i", d, image)
        # Some direction was seen almost only in the removed rows: the result would be inexact.
        if (curvature <= 1e-4 * np.einsum("ij,ij->i", d, d)).any():
            return None
        length = (size[live] / curvature)[:, None]
        solution[live] += length * d
        residual[live] = r = residual[live] - length * image
        new_size = np.einsum("ij,ij->i", r, r)
        direction[live] = r + (new_size / size[live])[:, None] * d
        size[live] = new_size
    return None
