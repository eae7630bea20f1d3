"""Eigenvectors of a Gram matrix, stored small, for searches that keep them for other subjects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from .solvers import diagonalize


@dataclass(frozen=True)
class Directions:
    """A basis in which a Gram matrix and its penalty are both diagonal.

    Everything is relative to ``unit``, the matrix's mean diagonal, so that float32 can hold it
    whatever the data's units.
    """

    vectors: np.ndarray  #: (n_directions, n_weights), in float32
    values: np.ndarray
    penalized: np.ndarray  #: 1 or 0 for each direction
    unit: float

    @classmethod
    def find(cls, gram: np.ndarray, penalized: np.ndarray, dtype: type) -> Self:
        """Diagonalise ``gram``, which is spoilt, working in ``dtype`` if all is penalised."""
        unit = float(np.trace(gram)) / len(gram) or 1.0
        gram /= unit
        if penalized.all():
            matrix: np.ndarray = gram.astype(dtype, copy=False).T
            values, vectors = linalg.eigh(
                matrix, driver="evd", overwrite_a=True, check_finite=False
            )
            vectors, weights = vectors.T, np.ones(len(values))
        else:
            vectors, values, weights = diagonalize(gram, penalized)
        return cls(vectors.astype(np.float32), np.maximum(values.astype(float), 0), weights, unit)

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return self.vectors.nbytes

    def rotate(self, cross: np.ndarray) -> np.ndarray:
        """Map y'Z of channels of about unit norm, (n, n_weights), to (n, n_directions)."""
        return (cross * self.unit**-0.5).astype(np.float32) @ self.vectors.T

    def gains(self, alphas: np.ndarray, share: float = 1.0) -> np.ndarray:
        """Invert this ``share`` of the matrix plus each penalty: (n_alphas, n_directions)."""
        return 1 / (share * self.values + np.outer(alphas / self.unit, self.penalized))
