"""The short-time Fourier transform's lowest bins."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft


def hann(n_fft: int) -> np.ndarray:
    """Return the periodic Hann window."""
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(n_fft) / n_fft)


def count_frames(n_times: int, n_fft: int, hop: int) -> int:
    """Return the number of frames that `stft` gives."""
    return 1 + (n_times - n_fft % 2) // hop


def stft(signals: np.ndarray, n_fft: int, hop: int, n_freqs: int) -> np.ndarray:
    """Transform (n_signals, n_times) into complex (n_signals, n_frames, n_freqs).

    Frame ``k`` is centred on sample ``k * hop``, with reflection beyond the ends. The window is
    a periodic Hann, and nothing is scaled.
    """
    half = n_fft // 2
    padded = np.hstack([signals[:, half:0:-1], signals, signals[:, -2 : -half - 2 : -1]])
    return stft_inside(padded, n_fft, hop, range(n_freqs))


def stft_inside(padded: np.ndarray, n_fft: int, hop: int, bins: range) -> np.ndarray:
    """Do the same for some bins, with frame ``k`` starting at sample ``k * hop`` if it fits."""
    n_frames = 1 + (padded.shape[1] - n_fft) // hop
    factors = _factors(n_fft, hop, bins, padded.dtype)
    if factors is None:
        frames = sliding_window_view(padded, n_fft, axis=1)[:, ::hop]
        return fft.rfft(frames * hann(n_fft).astype(padded.dtype))[..., bins.start : bins.stop]
    basis, mixing = factors
    blocks = padded[:, : (n_frames - 1) * hop + n_fft].reshape(-1, hop)
    reduced = (blocks @ basis).reshape(len(padded), -1)
    frames = sliding_window_view(reduced, len(mixing), axis=1)[:, :: basis.shape[1]]
    spectra = np.ascontiguousarray(frames).reshape(-1, len(mixing)) @ mixing
    return spectra.view(np.result_type(spectra, np.complex64)).reshape(-1, n_frames, len(bins))


@lru_cache(maxsize=8)
def _factors(
    n_fft: int, hop: int, bins: range, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray] | None:
    """Factor the windowed DFT into two thin matrices, or return None if the FFT is cheaper.

    Over one hop, the wanted sinusoids span few dimensions, to within rounding error. So each
    hop of signal is reduced to those once, and serves every frame that overlaps it.
    """
    if n_fft % hop or len(bins) > min(n_fft // 8, 128) or n_fft > 16 * hop:
        return None
    phase = np.outer(np.arange(n_fft), bins) * (2 * np.pi / n_fft)
    dft = (hann(n_fft)[:, None] * np.exp(-1j * phase)).view(np.float64)
    pieces = np.split(dft, n_fft // hop)
    basis, weights, _ = np.linalg.svd(np.hstack(pieces), full_matrices=False)
    basis = basis[:, weights > weights[0] * max(np.finfo(dtype).eps, 1e-14)]
    mixing = np.vstack([basis.T @ piece for piece in pieces])
    return np.ascontiguousarray(basis, dtype), mixing.astype(dtype)
