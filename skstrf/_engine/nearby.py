"""Solve a fold's systems iteratively, helped by one factorisation of all rows.

A fold that holds out a quarter of the rows has nearly three quarters of the whole's Gram matrix.
With the whole as their preconditioner, conjugate gradients gain about a digit with each step. For
a few vectors, as a decoder has, that is cheaper than factorising every fold.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from .solvers import factorising_cost, tridiagonalize

#: The steps that a solution takes with ten rows or more for each weight. With 2.5 rows it took 20.
TYPICAL_STEPS, ROWS_PER_WEIGHT = 12, 10
# A step has three products with few vectors, which are bound by memory. This is its measured cost
# per entry and vector, in the unit of ``solvers``, by the precision of the preconditioner.
_STEP: dict[type, int] = {np.float32: 10, np.float64: 15}
# The relative error, in the norm of the system, at which a solution is accepted.
_TOLERANCE = 1e-10
# A preconditioner may be coarse. float32 will do while alpha is this share of the matrix's norm.
_FLOAT32_ALPHA = 1e-6


def _precision(gram: np.ndarray, alphas: np.ndarray) -> type:
    return np.float32 if alphas.min() > _FLOAT32_ALPHA * np.linalg.norm(gram) else np.float64


def affordable_steps(gram: np.ndarray, alphas: np.ndarray, n_vectors: int) -> int:
    """Count the steps that take as long as factorising ``gram``."""
    step = _STEP[_precision(gram, alphas)] * n_vectors
    return int(factorising_cost(len(alphas)) * len(gram) / step)


class NearbySolver:
    """Solves (G + alpha I) w = b for matrices G that are close to a multiple of ``whole``."""

    def __init__(self, whole: np.ndarray, alphas: np.ndarray) -> None:
        self.alphas, self._norm = alphas, np.linalg.norm(whole)
        dtype = _precision(whole, alphas)
        diagonal, off, reflectors, tau = tridiagonalize((whole / self._norm).astype(dtype))
        self._diagonal, self._off = diagonal.astype(float), off.astype(float)
        orgqr = get_lapack_funcs("orgqr", (reflectors,))
        self._basis = orgqr(reflectors, tau, lwork=64 * len(whole), overwrite_a=True)[0]

    def _precondition(self, residuals: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Apply the inverse of ``whole / norm + shift`` to each row, which has length about 1."""
        ptsv = get_lapack_funcs("ptsv")
        rotated = residuals.astype(self._basis.dtype) @ self._basis
        for row, shift in zip(rotated, shifts, strict=True):
            row[:] = ptsv(self._diagonal + shift, self._off, row.astype(float))[2]
        return rotated @ self._basis.T

    def solve(
        self, gram: np.ndarray, cross: np.ndarray, share: float, max_steps: int
    ) -> np.ndarray | None:
        """Return (n_alphas, n_channels, n_weights), or None if that takes over ``max_steps``.

        ``gram`` is about ``share`` of the whole, and ``cross`` is (n_channels, n_weights).
        """
        alphas = np.repeat(self.alphas, len(cross))[:, None]
        residual = np.tile(cross, (len(self.alphas), 1))
        solution, direction = np.zeros_like(residual), np.zeros_like(residual)
        size, goal = np.ones(len(residual)), np.zeros(len(residual))
        live = np.flatnonzero(residual.any(axis=1))
        for step in range(max_steps):
            r = residual[live]
            norms = np.abs(r).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
            z = self._precondition(r / norms, alphas[live, 0] / share / self._norm) * norms
            new_size = np.einsum("ij,ij->i", r, z)
            direction[live] = z + (new_size / size[live])[:, None] * direction[live]
            size[live] = new_size
            if not step:
                goal[live] = _TOLERANCE**2 * new_size
            if not (live := live[~(np.abs(new_size) <= goal[live])]).size:
                return solution.reshape(len(self.alphas), *cross.shape)
            d = direction[live]
            image = d @ gram + alphas[live] * d
            length = (size[live] / np.einsum("ij,ij->i", d, image))[:, None]
            solution[live] += length * d
            residual[live] -= length * image
        return None
