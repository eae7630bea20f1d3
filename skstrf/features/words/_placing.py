"""Weights that take events at any times to frames."""

import math

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.sparse import csr_array

from ..._engine import TOLERANCE

#: Of the Lanczos kernel, on each side, as in Huth et al. (2016, Nature 532:453).
LOBES = 3
_GRID = 2**14 + 1  # points at which the kernel is integrated; the error is below 1e-7


def nearest_frames(times: np.ndarray, start: float, sfreq: float, sample_at: float) -> np.ndarray:
    """Find each time's nearest frame. Frame ``i`` is at ``start + (i + sample_at) / sfreq``."""
    # Ties are broken before the whole frames are taken off, so that excerpts tile their story.
    whole = math.floor(start * sfreq + TOLERANCE)
    part = start * sfreq - whole
    positions = times * sfreq - (part if part > TOLERANCE else 0)
    frames = np.floor(positions + 0.5 - sample_at + TOLERANCE) if sample_at else np.rint(positions)
    return frames.astype(np.intp) - whole


def step_frames(times: np.ndarray, start: float, sfreq: float, sample_at: float) -> np.ndarray:
    """Find the first frame whose moment follows each time: its middle, or else ``sample_at``."""
    return nearest_frames(times, start, sfreq, sample_at - 0.5 if sample_at else 0)


def nearest_weights(first: np.ndarray, stop: np.ndarray, n_frames: int) -> csr_array:
    """Give each event weight 1 from its ``first`` frame up to ``stop``: (n_frames, n_events)."""
    frames, events = _spread(first, stop, n_frames)
    return csr_array((np.ones(len(frames)), (frames, events)), shape=(n_frames, len(first)))


def lanczos_weights(begins: np.ndarray, ends: np.ndarray | None, n_frames: int) -> csr_array:
    """Low-pass impulses, or steps that have ``ends``, and sample them: (n_frames, n_events).

    Times are in frames. The cut-off is half the frame rate.
    """
    last = begins if ends is None else ends
    frames, events = _spread(np.ceil(begins - LOBES), np.floor(last + LOBES) + 1, n_frames)
    if ends is None:
        weights = _kernel(frames - begins[events])
    else:
        grid = np.linspace(-LOBES, LOBES, _GRID)
        area = cumulative_trapezoid(_kernel(grid), grid, initial=0)
        risen, fallen = (np.interp(frames - edge[events], grid, area) for edge in (begins, ends))
        weights = (risen - fallen) / area[-1]
    return csr_array((weights, (frames, events)), shape=(n_frames, len(begins)))


def _kernel(distances: np.ndarray) -> np.ndarray:
    return np.sinc(distances) * np.sinc(distances / LOBES)


def _spread(first: np.ndarray, stop: np.ndarray, n_frames: int) -> tuple[np.ndarray, np.ndarray]:
    """List each pair of a frame and an event that reaches it."""
    first, stop = (np.clip(edge, 0, n_frames).astype(np.intp) for edge in (first, stop))
    counts = stop - first
    events = np.repeat(np.arange(len(first)), counts)
    return np.arange(counts.sum()) - (np.cumsum(counts) - counts - first)[events], events
