"""The auditory edge detector of Fishbach, Nelken and Yeshurun (2001)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._engine import frame_means, n_frames

# The model is defined on steps of one millisecond.
EDGE_SFREQ = 1000.0

_N_TAPS = 40
_TAUS = np.linspace(3, 5, 10)[:, None]
_AGES = np.arange(_N_TAPS)[::-1]
_KERNELS = _AGES * np.exp(-_AGES / _TAUS) / _TAUS**2
_WEIGHTS = np.diff(np.exp(-((np.arange(11) - 5) ** 2) / 8))
_CHUNK = 1024  # keeps the windows in the processor's cache


def detect_edges(band: np.ndarray, saturation: float | None, offsets: bool = False) -> np.ndarray:
    """Compute the onset (or offset) response to one band of shape (n_times,), from rest."""
    weights = -_WEIGHTS if offsets else _WEIGHTS
    kernels = _KERNELS if saturation is None else _KERNELS / saturation
    history = sliding_window_view(np.concatenate([np.zeros(_N_TAPS - 1), band]), len(band))
    edges = np.empty(len(band))
    for start in range(0, len(band), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        neurons = kernels @ np.ascontiguousarray(history[:, chunk])
        if saturation is None:
            np.maximum(neurons, 0, out=neurons)
        else:
            # This is tanh(u / 2), at half the cost of NumPy's. It is 1 to the last digit at 40.
            growth = np.exp(np.clip(neurons, 0, 40, out=neurons), out=neurons)
            neurons = (growth - 1) / (growth + 1)
        edges[chunk] = weights @ neurons
    return np.maximum(edges, 0, out=edges)


def edges_per_frame(
    band: np.ndarray,
    sfreq: float,
    sfreq_out: float,
    saturation: float | None,
    offsets: bool = False,
) -> np.ndarray:
    """Bring one band to the detector's rate, and average the response within each frame."""
    edges = detect_edges(frame_means(band, sfreq, EDGE_SFREQ), saturation, offsets)
    # The detector's last step may reach past the end of the band, and into one more frame.
    return frame_means(edges, EDGE_SFREQ, sfreq_out)[: n_frames(len(band), sfreq, sfreq_out)]
