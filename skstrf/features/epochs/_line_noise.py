"""Remove the mains' hum from a recording as it is read."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from ..._inputs import ContinuousSource, EpochsLike, LazyEpochs, Spans
from ..._utils import check_positive
from ._continuous import (
    BLOCK_SAMPLES,
    Derived,
    RecordingTransformer,
    recordings_of,
    reflected_spans,
    require_finite,
)

# The defaults of mne.filter.notch_filter: a notch's width as a share of its frequency, and the
# transition on each side of it in Hz.
_NOTCH_WIDTH, _TRANSITION = 1 / 200, 0.5
# Complex signals that SciPy transforms together, one in each lane of a 128-bit register.
_LANES = 4


class LineNoiseFilter(RecordingTransformer):
    """Notch out the line frequency and its harmonics, and optionally slow drift.

    The windows equal those of the whole recording after :func:`mne.filter.notch_filter` and a
    high-pass by :func:`mne.filter.filter_data`, with their default zero-phase FIR filters. Each
    filter reaches 3.3 s to either side, so ``X`` must come from :func:`cut_windows` or
    :func:`~skstrf.datasets.fetch_neuroprobe`. It stays lazy.

    Parameters
    ----------
    sfreq : float
        Sampling rate in Hz.
    line_freq : float, default=60.0
        The frequency of the mains in Hz: 60 in the Americas, 50 in most other places.
    fmax : float, default=300.0
        The highest harmonic to remove, in Hz. Those near or above ``sfreq / 2`` are left out.
    l_freq : float, optional
        The edge of a high-pass filter, in Hz. By default there is none.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import LineNoiseFilter, cut_windows
    >>> hum = np.sin(2 * np.pi * 50 * np.arange(30_000) / 1000)
    >>> X = cut_windows(hum[None], onsets=[10, 12], duration=1, sfreq=1000)
    >>> bool(np.abs(LineNoiseFilter(1000, line_freq=50).fit_transform(X)).max() < 0.01)
    True
    """

    def __init__(
        self,
        sfreq: float,
        *,
        line_freq: float = 60.0,
        fmax: float = 300.0,
        l_freq: float | None = None,
    ) -> None:
        self.sfreq = sfreq
        self.line_freq = line_freq
        self.fmax = fmax
        self.l_freq = l_freq

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Any:
        numbers = (check_positive(getattr(self, n), n) for n in ("sfreq", "line_freq", "fmax"))
        return _taps(
            *numbers, None if self.l_freq is None else check_positive(self.l_freq, "l_freq")
        )

    def transform(self, X: EpochsLike) -> LazyEpochs:
        """Filter the recordings, as their windows are read.

        Parameters
        ----------
        X : lazy array of shape (n_epochs, n_channels, n_times)
            Windows on continuous recordings.

        Returns
        -------
        filtered : lazy array of shape (n_epochs, n_channels, n_times)
            The same windows on the filtered recordings.
        """
        X = self._check_channels(X)
        taps = self._kernel(X.shape[1:])
        sources = [_Filtered(recording, taps) for recording in recordings_of(X)]
        if (shortest := min(source.n_times for source in sources)) < len(taps):
            raise ValueError(
                f"The filter lasts {len(taps) / self.sfreq:.1f} s, but the recording only "
                f"{shortest / self.sfreq:.1f} s at sfreq={self.sfreq}. Give a longer recording."
            )
        return replace(X, sources=sources, steps=())


@lru_cache(maxsize=4)
def _taps(sfreq: float, line_freq: float, fmax: float, l_freq: float | None) -> np.ndarray:
    """Return the notches and the high-pass as one symmetric filter."""
    from mne.filter import create_filter

    freqs = line_freq * np.arange(1, int(min(fmax, sfreq) / line_freq + 1e-9) + 1)
    reach = freqs * _NOTCH_WIDTH / 2 + _TRANSITION
    below = freqs + reach < sfreq / 2
    if not below.any():
        raise ValueError(
            f"line_freq={line_freq:g} Hz must be at most fmax={fmax:g} Hz, and below half of "
            f"sfreq={sfreq:g} Hz."
        )
    edges = {"l_freq": (freqs + reach)[below], "h_freq": (freqs - reach)[below]}
    widths = {"l_trans_bandwidth": _TRANSITION, "h_trans_bandwidth": _TRANSITION}
    taps = create_filter(None, sfreq, **edges, **widths, verbose="error")
    if l_freq is None:
        return taps
    return np.convolve(taps, create_filter(None, sfreq, l_freq, None, verbose="error"))


class _Filtered(Derived):
    """A symmetric filter keeps an odd reflection odd, so one padding serves for MNE's two."""

    def __init__(self, source: ContinuousSource, taps: np.ndarray) -> None:
        super().__init__(source)
        self.taps = taps
        self.largest_skip += len(taps)
        self.longest_span = BLOCK_SAMPLES

    def spans(self, spans: Spans, channels: np.ndarray) -> Iterator[np.ndarray]:
        margin = len(self.taps) // 2
        wider = [(start - margin, stop + margin) for start, stop in spans]
        gains = np.empty(0)
        for signal in reflected_spans(self.source, wider, channels, "odd"):
            n_half = -(-(signal.shape[1] - 2 * margin) // 2)
            if len(gains) != (n_fft := fft.next_fast_len(n_half + 2 * margin, real=True)):
                gains = fft.fft(self.taps, n_fft).astype(np.complex64)
            yield _convolve(signal, self.taps, gains)


def _convolve(signal: np.ndarray, taps: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the samples that all taps cover, in ``signal``'s place. ``gains`` is their FFT.

    A row's two halves share one complex transform, which takes less time than two real ones.
    """
    overlap = len(taps) - 1
    filtered = signal[:, : signal.shape[1] - overlap]
    n_half = -(-filtered.shape[1] // 2)
    length = n_half + overlap
    # Rows a power of two apart would compete for the same places in the processor's cache.
    work = np.empty((_LANES, len(gains) + 24), np.complex64)[:, : len(gains)]
    for first in range(0, len(signal), _LANES):
        rows, out = signal[first : first + _LANES], filtered[first : first + _LANES]
        halves = work[: len(rows)]
        halves[:, length:] = 0
        # The offset goes round the transform, where it would cost precision.
        offsets = np.median(rows[:, :: len(taps)], axis=1, keepdims=True)
        np.subtract(rows[:, :length], offsets, out=halves.real[:, :length])
        np.subtract(rows[:, -length:], offsets, out=halves.imag[:, :length])
        halves = fft.fft(halves, overwrite_x=True)
        require_finite(halves[:, 0])
        halves *= gains
        halves = fft.ifft(halves, overwrite_x=True)[:, overlap:length]
        offsets = offsets * np.float32(taps.sum())
        np.add(halves.real, offsets, out=out[:, :n_half])
        np.add(halves.imag, offsets, out=out[:, -n_half:])
    return filtered
