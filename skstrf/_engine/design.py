"""Lag windows, a basis and a smoothness penalty, as one change of variables."""

import numpy as np
from scipy import fft

from .._utils import digest_arrays
from .windows import LagWindows


class Design:
    """A linear map from the weights that are solved for to kernels.

    In terms of the weights the penalty is plain ridge, except on those that it leaves free.

    Attributes
    ----------
    features : ndarray of shape (n_weights,)
        The feature that each weight belongs to.
    penalized : ndarray of shape (n_weights,)
        False for the level of each kernel under the smoothness penalty.
    factors : ndarray of shape (n_features,)
        The penalty is that of the features times these, as after a scaler.
    digest : bytes
        Equal for equal maps.
    """

    def __init__(
        self, windows: LagWindows, *, smooth: bool = False, factors: np.ndarray | None = None
    ) -> None:
        sizes = windows.last - windows.first + 1
        self.n_lags = len(windows.lags)
        self.n_weights, self.n_columns = int(sizes.sum()), len(sizes) * self.n_lags
        self.features = np.repeat(np.arange(len(sizes)), sizes)
        self._bounds = np.r_[0, np.cumsum(sizes)]
        self.penalized = np.ones(self.n_weights, dtype=bool)
        self.penalized[self._bounds[:-1]] = not smooth
        self._windows, self._smooth = windows, smooth
        self._identity = not smooth and self.n_weights == self.n_columns
        self.factors = np.ones(len(sizes)) if factors is None else factors
        self._diagonal = None if factors is None else factors[self.features]
        self.digest = digest_arrays([*vars(windows).values(), self.penalized, self.factors])
        self._cache: dict[tuple[int, int], np.ndarray] = {}

    def _block(self, feature: int) -> np.ndarray:
        """Return the kernel that each of a feature's weights adds, as (n_own_weights, n_lags)."""
        start = self._windows.first[feature] - self._windows.first.min()
        size = self._bounds[feature + 1] - self._bounds[feature]
        if (start, size) not in self._cache:
            block = sum(
                tap * np.eye(size, self.n_lags, start + index)
                for index, tap in enumerate(self._windows.basis)
            )
            if self._smooth:
                # Cosines diagonalise the sum of squared first differences; the first is flat.
                roughness = 2 * np.sin(np.pi * np.arange(size) / (2 * size))
                roughness[0] = 1
                block = fft.dct(block, axis=0, norm="ortho") / roughness[:, None]
            self._cache[start, size] = np.asarray(block)
        return self._cache[start, size] * self.factors[feature]

    def _map(self, values: np.ndarray, *, to_kernels: bool) -> np.ndarray:
        if self._identity:
            return values if self._diagonal is None else values * self._diagonal
        table = values.reshape(-1, values.shape[-1])
        result = np.empty((len(table), self.n_columns if to_kernels else self.n_weights))
        for feature in range(len(self._bounds) - 1):
            weights = slice(*self._bounds[feature : feature + 2])
            columns = slice(feature * self.n_lags, (feature + 1) * self.n_lags)
            if to_kernels:
                result[:, columns] = table[:, weights] @ self._block(feature)
            else:
                result[:, weights] = table[:, columns] @ self._block(feature).T
        return result.reshape(*values.shape[:-1], result.shape[-1])

    def reduce(self, values: np.ndarray) -> np.ndarray:
        """Map rows of the lag matrix, (..., n_columns), to (..., n_weights)."""
        return self._map(values, to_kernels=False)

    def reduce_gram(self, gram: np.ndarray) -> np.ndarray:
        """Map a symmetric (n_columns, n_columns) matrix to (n_weights, n_weights), spoiling it."""
        if not self._identity:
            return self.reduce(self.reduce(gram).T)
        if self._diagonal is not None:
            gram *= self._diagonal
            gram *= self._diagonal[:, None]
        return gram

    def expand(self, weights: np.ndarray) -> np.ndarray:
        """Map (..., n_weights) to flattened kernels, (..., n_columns)."""
        return self._map(weights, to_kernels=True)
