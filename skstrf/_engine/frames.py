"""The frame grid that all stimulus features share: frame ``i`` starts at ``i / sfreq_out``."""

import math

import numpy as np

# A position this close to a whole number is that number: 0.07 * 100 exceeds 7 in floating point.
TOLERANCE = 1e-7


def n_frames(n_samples: float, sfreq: float, sfreq_out: float) -> int:
    """Count the frames at ``sfreq_out`` Hz that cover ``n_samples`` samples at ``sfreq`` Hz.

    A last partial frame counts. For a duration in seconds, pass it with ``sfreq=1``.

    Examples
    --------
    >>> n_frames(2_071_953, 44100, 100), n_frames(0.07, 1, 100)
    (4699, 7)
    """
    return math.ceil(float(n_samples) * float(sfreq_out) / float(sfreq) - TOLERANCE)


def frame_means(x: np.ndarray, sfreq: float, sfreq_out: float) -> np.ndarray:
    """Average ``x`` of shape (n_times, ...) within each frame, in float64.

    A sample lasts until the next one, and counts for a frame by the time they share. So any two
    rates work, and a higher ``sfreq_out`` repeats values. A last partial frame is the mean of
    what it holds.

    Examples
    --------
    >>> frame_means(np.array([1, 3, 5, 7, 9]), 100, 50)
    array([2., 6., 9.])
    """
    if sfreq == sfreq_out:
        return np.asarray(x, dtype=np.float64)
    edges = np.arange(n_frames(len(x), sfreq, sfreq_out) + 1) * float(sfreq) / sfreq_out
    edges = np.minimum(edges, len(x))
    whole = np.floor(edges + TOLERANCE).astype(np.intp)
    fraction = np.where(edges - whole > TOLERANCE, edges - whole, 0)
    inside = np.minimum(whole, len(x) - 1)
    sums = np.add.reduceat(x, inside[:-1], axis=0, dtype=np.float64)
    sums[whole[1:] == whole[:-1]] = 0  # reduceat gives an empty range its first element
    column = (-1,) + (1,) * (x.ndim - 1)
    sums += np.diff(fraction.reshape(column) * x[inside], axis=0)
    sums /= np.diff(whole + fraction).reshape(column)
    return sums
