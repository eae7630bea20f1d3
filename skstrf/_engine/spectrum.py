"""Diagonalise ridge regression, so that each alpha is one gain per direction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._utils import require_memory
from .backend import Array, Backend
from .solvers import SINGULAR, is_safe


@dataclass(frozen=True)
class Spectrum:
    """At any alpha the outputs are ``right @ (gains * (left.T @ y))``, free of units."""

    #: (n_directions,): the eigenvalues, in order. Directions that are not penalised have infinity.
    values: np.ndarray
    left: Array  #: (n_rows, n_directions), with columns of length 1 or 0
    right: Array  #: (n_outputs, n_directions)
    lowest: float  #: the alpha whose gains are 1

    def gains(self, alphas: np.ndarray) -> np.ndarray:
        """Return (n_alphas, n_directions) factors from 0 to 1."""
        return 1 / (1 + (alphas[:, None] - self.lowest) / (self.values + self.lowest))

    def with_unpenalised(self, backend: Backend, left: np.ndarray, right: np.ndarray) -> "Spectrum":
        """Add directions that every alpha passes whole."""
        if not left.size:
            return self
        left, right = (
            backend.xp.concat([own, backend.put(more, np.float64)], axis=1)
            for own, more in [(self.left, left), (self.right, right)]
        )
        values = np.r_[self.values, np.full(left.shape[1] - len(self.values), np.inf)]
        return Spectrum(values, left, right, self.lowest)


def spectra(
    backend: Backend,
    table: np.ndarray,
    scales: np.ndarray,
    lowest: Sequence[float],
    test: np.ndarray | None = None,
) -> Iterator[Spectrum]:
    """Diagonalise ``table`` in float64, once for each scaling of its columns.

    Parameters
    ----------
    backend : Backend
    table : ndarray of shape (n_rows, n_weights)
    scales : ndarray of shape (n_spectra, n_weights)
        The factors on the columns, from `Penalty.scale`.
    lowest : sequence of float
        The smallest alpha that each spectrum is to serve.
    test : ndarray of shape (n_test, n_weights), optional
        With this the outputs are predictions of these rows; without it they are the weights.
    """
    form = _Wide if table.shape[0] < table.shape[1] else _Tall
    factoriser = form(backend, table, scales, test)
    for index, alpha in enumerate(lowest):
        yield factoriser.spectrum(index, alpha)


class _Factoriser:
    """Its factorisations give (values, left, right), with ``right`` still to be divided."""

    def __init__(
        self, backend: Backend, table: np.ndarray, scales: np.ndarray, test: np.ndarray | None
    ) -> None:
        self.backend, self.scales = backend, scales
        self.squares = np.einsum("ij,ij->j", table, table)
        self.table = backend.put(table, np.float64)
        self.test = None if test is None else backend.put(test, np.float64)

    def spectrum(self, index: int, lowest: float) -> Spectrum:
        # Inner products square the ratio of the features' scales, and lose the small ones.
        safe = is_safe(self.scales[index] ** 2 @ self.squares, np.array(lowest))
        values, left, right = self._eigh(index) if safe else self._svd(index)
        right /= values + float(lowest)
        return Spectrum(self.backend.get(values), left, right, lowest)

    def _scale(self, index: int) -> Array:
        return self.backend.put(self.scales[index] * (self.squares > 0), np.float64)

    def _outputs(self, weights: Array) -> Array:
        return weights if self.test is None else self.test @ weights

    def _eigh(self, index: int) -> tuple[Array, Array, Array]:
        raise NotImplementedError

    def _svd(self, index: int) -> tuple[Array, Array, Array]:
        xp, scale = self.backend.xp, self._scale(index)
        left, roots, right = xp.linalg.svd(self.table * scale, full_matrices=False)
        rank = int(xp.sum(roots > SINGULAR * roots[0]))
        weights = right[:rank].T * roots[:rank] * scale[:, None]
        return roots[:rank] ** 2, left[:, :rank], self._outputs(weights)


class _Tall(_Factoriser):
    """Works from the inner products of the columns."""

    @cached_property
    def _gram(self) -> Array:
        return self.table.T @ self.table

    def _eigh(self, index: int) -> tuple[Array, Array, Array]:
        xp, scale = self.backend.xp, self._scale(index)
        values, weights = self.backend.eigh(self._gram * scale * scale[:, None])
        weights *= scale[:, None]
        left = self.table @ weights
        # These equal the roots of the values, but are accurate for the smallest too.
        norms = xp.linalg.vector_norm(left, axis=0)
        left /= xp.where(norms > 0, norms, xp.ones_like(norms))
        return values, left, self._outputs(weights * norms)


class _Wide(_Factoriser):
    """Works from the inner products of the rows, which it takes once for each band of columns."""

    def _products(self, columns: Array) -> list[Array]:
        """Multiply the rows by themselves, and the test rows by them."""
        own = self.table[:, columns]
        return [own @ own.T] + ([] if self.test is None else [self.test[:, columns] @ own.T])

    @cached_property
    def _bands(self) -> tuple[np.ndarray, list[Array]]:
        factors, band = np.unique(self.scales**2, axis=1, return_inverse=True)
        n_rows, n_bands = self.table.shape[0], factors.shape[1]
        require_memory(
            8 * (2 * n_bands + 4) * n_rows**2,
            what=f"The inner products of {n_rows:,} samples in {n_bands} bands",
            remedy="Use fewer bands.",
        )
        masks = (self.backend.put(band.ravel() == label, bool) for label in range(n_bands))
        by_band = zip(*map(self._products, masks), strict=True)
        return factors, [self.backend.xp.stack(parts) for parts in by_band]

    def _eigh(self, index: int) -> tuple[Array, Array, Array]:
        if (self.scales == 1).all():
            inner, *cross = self._products(slice(None))
        else:
            factors, stacks = self._bands
            own = self.backend.put(factors[index], np.float64)
            inner, *cross = (self.backend.xp.tensordot(own, stack, axes=1) for stack in stacks)
        values, left = self.backend.eigh(inner)
        if cross:
            return values, left, cross[0] @ left
        weights = self.table.T @ left
        weights *= self._scale(index)[:, None] ** 2
        return values, left, weights
