"""Features in the form in which the prior is simplest: standardised, and rotated to cosines."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..._engine import LaggedSignal, column_statistics


@dataclass(frozen=True)
class Block:
    """Features of one band that have one lag window, and so share a prior.

    Attributes
    ----------
    features : ndarray of shape (n_features,)
        Their indices in ``X``.
    columns : slice
        Their place among the rotated features.
    window : slice
        Their lags, among all lags.
    lags : ndarray
        Those lags in samples.
    rotation : ndarray of shape (n_features, n_features)
        Maps the features to the rotated ones, and the latter's weights back.
    """

    features: np.ndarray
    columns: slice
    window: slice
    lags: np.ndarray
    rotation: np.ndarray


class Features:
    """The features that vary, block by block, as cosines along each block's features.

    Smoothing along the features only scales those cosines, so their kernels are independent under
    any prior that is tried.

    Attributes
    ----------
    blocks : list of Block
    signal : LaggedSignal
        The rotated features, relative to ``pad`` and so 0 outside their trials, as at NaN.
    """

    def __init__(
        self, signal: LaggedSignal, support: np.ndarray, bands: list[np.ndarray], pad: np.ndarray
    ) -> None:
        self.pad, self.shape = pad, support.shape
        self.padding = np.repeat(pad, signal.n_lags)
        deviations = column_statistics(signal.trials)[1]
        members: dict[tuple[int, int, int], list[int]] = {}
        for band in bands:
            for feature in band[deviations[band] > 0]:
                first, last = np.flatnonzero(support[feature])[[0, -1]]
                members.setdefault((band.min(), first, last), []).append(feature)
        self.blocks: list[Block] = []
        n_columns = 0
        for (_, first, last), listed in sorted(members.items(), key=lambda item: item[1]):
            own, window = np.array(listed), slice(first, last + 1)
            rotation = fft.dct(np.diag(1 / deviations[own]), norm="ortho")
            columns = slice(n_columns, n_columns := n_columns + len(own))
            self.blocks.append(Block(own, columns, window, signal.lags[window], rotation))
        trials = [np.empty((len(trial), n_columns)) for trial in signal.trials]
        for rotated, trial in zip(trials, signal.trials, strict=True):
            values = np.nan_to_num(trial - pad) if signal.has_nan else trial - pad
            for block in self.blocks:
                rotated[:, block.columns] = values[:, block.features] @ block.rotation
        self.signal = LaggedSignal(trials, signal.lags, np.zeros(n_columns))

    def restore(self, rotated: np.ndarray) -> np.ndarray:
        """Map flat kernels of the rotated features to flat kernels in the units of ``X``."""
        kernels = rotated.reshape(len(rotated), self.signal.n_features, self.signal.n_lags)
        result = np.zeros((len(rotated), *self.shape), rotated.dtype)
        for block in self.blocks:
            rotation = block.rotation.astype(rotated.dtype)
            mixed = np.tensordot(kernels[:, block.columns], rotation, axes=(1, 1))
            result[:, block.features] = mixed.transpose(0, 2, 1)
        return result.reshape(len(rotated), self.shape[0] * self.shape[1])
