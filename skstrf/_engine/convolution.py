"""Multiply the lag matrix by kernels, through block FFT or, for few lags, directly."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from .channels import channel_batches
from .signal import LaggedSignal, fft_length
from .solvers import ENTRY, FLOAT32

_OUTPUTS_AT_ONCE = 128


class Convolver:
    """Applies ``kernels`` of shape (n_outputs, n_features, n_lags) to rows of a signal."""

    def __init__(self, kernels: np.ndarray, *, short_stretches: bool = False) -> None:
        self.n_outputs, self.n_features, self.n_lags = kernels.shape
        self.n_fft = fft_length(self.n_lags, 2 if short_stretches else 4)
        self.spectra = fft.rfft(np.ascontiguousarray(kernels.T), self.n_fft, axis=0)

    def chunks(
        self, signal: LaggedSignal, rows: np.ndarray, pad: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield the output at ``rows`` in order, as arrays of shape (n_some_rows, n_outputs)."""
        for tape in signal.tapes(rows, self.n_fft, self.n_outputs + self.n_features):
            tape.samples[tape.samples[:, -1] == 1, :-1] = pad
            product = tape.spectra(self.n_fft, self.n_features) @ self.spectra
            blocks = fft.irfft(product.transpose(1, 0, 2), self.n_fft, axis=1)[:, self.n_lags - 1 :]
            yield blocks[tape.keep.reshape(blocks.shape[:2])]


def _direct_is_cheaper(n_rows: int, shape: tuple[int, ...], dtype: type) -> bool:
    """Compare the costs, in the unit of ``solvers``, for kernels of ``shape``."""
    n_outputs, n_features, n_lags = shape
    # Copying an entry is about six times as fast as transforming one.
    speed, copying = FLOAT32 if dtype == np.float32 else 1, ENTRY / 6
    direct = n_rows * n_features * n_lags * (copying + 2 * speed * n_outputs)
    # Overlapping blocks of complex numbers take about 8 operations for each real product.
    per_row = ENTRY * (n_features + n_outputs) + 8 * n_features * n_outputs
    return direct < n_rows * per_row + ENTRY * n_outputs * n_features * fft_length(n_lags)


def _multiply(
    signal: LaggedSignal, kernels: np.ndarray, offset: np.ndarray, out: np.ndarray
) -> None:
    """Build the lag matrix a piece at a time, in the precision of ``kernels``."""
    table, row = kernels.reshape(len(kernels), -1), 0
    for tape in signal.tapes(signal.all_rows(), signal.n_lags, table.shape[1] // 4 + 1):
        samples = tape.samples[:, :-1].astype(table.dtype)
        lagged = sliding_window_view(samples, signal.n_lags, axis=0)[..., ::-1][tape.keep]
        lagged = lagged.reshape(len(lagged), -1)
        for some in channel_batches(np.arange(len(table)), len(lagged)):
            own = slice(some[0], some[-1] + 1)
            np.add(lagged @ table[own].T, offset[own], out=out[row : row + len(lagged), own])
        row += len(lagged)


def _transform(
    signal: LaggedSignal, kernels: np.ndarray, offset: np.ndarray, out: np.ndarray
) -> None:
    for first in range(0, len(kernels), _OUTPUTS_AT_ONCE):
        some, row = slice(first, first + _OUTPUTS_AT_ONCE), 0
        convolver = Convolver(kernels[some].astype(np.float64, copy=False))
        for chunk in convolver.chunks(signal, signal.all_rows(), np.zeros(signal.n_features)):
            np.add(chunk, offset[some], out=out[row : row + len(chunk), some])
            row += len(chunk)


def convolve(
    trials: list[np.ndarray],
    lags: np.ndarray,
    kernels: np.ndarray,
    intercept: np.ndarray,
    pad_values: np.ndarray,
    support: np.ndarray,
) -> list[np.ndarray]:
    """Predict each trial, as float64 (n_times, n_outputs); NaN where ``support`` touches a NaN."""
    signal = LaggedSignal(trials, lags, pad_values)
    dtype = np.float32 if all(a.dtype == np.float32 for a in [kernels, *trials]) else np.float64
    pad = np.repeat(pad_values, len(lags)).astype(np.float64)
    offset = intercept + np.einsum("cj,j->c", kernels.reshape(len(kernels), -1), pad)
    result = np.empty((signal.n_rows, len(kernels)))
    if _direct_is_cheaper(signal.n_rows, kernels.shape, dtype):
        _multiply(signal, kernels.astype(dtype, copy=False), offset, result)
    else:
        _transform(signal, kernels, offset, result)
    result[signal.rows_touching_nan(support)] = np.nan
    return signal.split(result)
