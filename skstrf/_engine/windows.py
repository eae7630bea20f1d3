"""The lags of each feature, in samples."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LagWindows:
    """The lags of each feature.

    Attributes
    ----------
    first, last : ndarray of shape (n_features,)
        Each feature's window in samples, both ends included.
    basis : ndarray of shape (n_taps,)
        The window that each weight is spread over, summing to 1; ``[1.0]`` for no basis.
    """

    first: np.ndarray
    last: np.ndarray
    basis: np.ndarray

    @property
    def spill(self) -> tuple[int, int]:
        """Lags by which the basis reaches before and after a window."""
        before = (len(self.basis) - 1) // 2
        return before, len(self.basis) - 1 - before

    @property
    def lags(self) -> np.ndarray:
        """All lags of the kernel, the basis's spill included."""
        before, after = self.spill
        return np.arange(self.first.min() - before, self.last.max() + after + 1)

    @property
    def support(self) -> np.ndarray:
        """Mask of shape (n_features, n_lags): where each kernel may differ from zero."""
        before, after = self.spill
        lags = self.lags
        return (lags >= self.first[:, None] - before) & (lags <= self.last[:, None] + after)
