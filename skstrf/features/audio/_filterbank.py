"""Gammatone filters (Slaney 1993) and the RMS amplitude of their output."""

from collections.abc import Iterator

import numpy as np

from ..._engine import TOLERANCE

_EAR_Q = 9.26449
_MIN_BANDWIDTH = 24.7


def gammatone_centres(fmin: float, fmax: float, n_filters: int) -> np.ndarray:
    """Space centre frequencies evenly on the ERB scale, from ``fmin`` to one step below ``fmax``.

    Examples
    --------
    >>> gammatone_centres(80, 8000, 4).round(1)
    array([  80. ,  472.8, 1365.3, 3393.1])
    """
    corner = _EAR_Q * _MIN_BANDWIDTH
    return np.geomspace(fmin + corner, fmax + corner, n_filters, endpoint=False) - corner


def gammatone_sections(centres: np.ndarray, sfreq: float) -> tuple[np.ndarray, np.ndarray]:
    """Design each filter as four sections ``(1 - zero / z) / (1 - a1 / z + a2 / z**2)``.

    Returns the rows ``a1``, ``a2`` and the four zeros, of shape (6, n_filters), and the gain of
    each cascade at its centre.
    """
    radius = np.exp(-2 * np.pi * 1.019 * (_MIN_BANDWIDTH + centres / _EAR_Q) / sfreq)
    angle = 2 * np.pi * centres / sfreq
    slopes = np.array([[1 + 2**0.5], [-1 - 2**0.5], [2**0.5 - 1], [1 - 2**0.5]])
    zeros = radius * (np.cos(angle) + slopes * np.sin(angle))
    a1, a2 = 2 * radius * np.cos(angle), radius**2
    delay = np.exp(-1j * angle)
    gains = np.abs((1 - zeros * delay) / (1 - a1 * delay + a2 * delay**2)).prod(axis=0)
    return np.vstack([a1, a2, zeros]), gains


def frame_starts(n_frames: int, sfreq: float, sfreq_out: float) -> np.ndarray:
    """Find the sample nearest the start of each frame, to within one sample.

    Eelbrain computes these in single precision, so some windows of the published predictors begin
    one sample off. That rounding is kept for as long as it stays below one sample.
    """
    step = float(sfreq) / sfreq_out
    exact = np.arange(n_frames) * step
    single = np.arange(n_frames, dtype=np.float32) * np.float32(step)
    positions = np.where(exact < 2**22, single, exact)
    return np.maximum.accumulate(np.floor(positions + 0.5).astype(np.int64))


def filter_amplitudes(
    audio: np.ndarray, sfreq: float, centres: np.ndarray, starts: np.ndarray, windows: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield each filter's RMS amplitude, of shape (n_frames,), in the order of ``centres``.

    Frames begin at the samples ``starts`` and last ``windows`` seconds, one value per filter,
    rounded up to whole samples. The filters' output is taken as 0 past the end of ``audio``.
    """
    from ._gammatone_loop import LANES, window_energy

    sections, gains = gammatone_sections(centres, sfreq)
    widths = np.maximum(np.ceil(windows * sfreq - TOLERANCE), 1).astype(np.int64)
    for first in range(0, len(centres), LANES):
        group = slice(first, first + LANES)
        energy = window_energy(audio, sections[:, group].copy(), starts, widths[group])
        for row, width, gain in zip(energy, widths[group], gains[group], strict=True):
            yield np.sqrt(row / width) / gain
        del energy, row  # or two groups would be in memory during the next call
