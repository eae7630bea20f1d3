"""The colour of the noise: one autoregressive process for all channels."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg, sparse
from scipy.signal import freqz, lfilter

#: The highest order that is tried, unless one is asked for.
MAX_ORDER = 16
#: Whitening would raise the empty stop band of a filtered recording, and the fit would then rest on
#: it. So the spectrum is kept above this share of a blurred copy, which falls no faster than 1/f².
SPECTRAL_FLOOR = 0.5
#: Where the whitened recording stays below this share of its usual power, it counts as filtered.
STOP_BAND = 0.3
# That power is averaged over at least this many segments, so that chance leaves it above the share.
_N_SEGMENTS, _SHORTEST_SEGMENT = 8, 16
# White noise of this share of the variance keeps a pure tone's covariance invertible.
_JITTER = 1e-9
# The process is estimated from this many stretches of this many samples, which gives each
# coefficient to about 0.005.
_N_STRETCHES, _STRETCH = 512, 512
# The midpoints of 256 bins, in radians per sample.
_FREQUENCIES = (np.arange(256) + 0.5) * np.pi / 256


def run_positions(rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Count, for each of ``rows``, those before it in its run; trials start at ``offsets``."""
    starts = np.diff(rows, prepend=False) & rows
    starts[offsets[:-1]] = True
    starts = starts[rows]
    index = np.arange(len(starts))
    return index - np.maximum.accumulate(index * starts)


def _stretches(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Join evenly spread stretches of the channels, standardised, with NaN at each break."""
    n_blocks = -(-len(values) // _STRETCH)
    n_pairs = n_blocks * values.shape[1]
    picks = np.linspace(0, n_pairs - 1, min(n_pairs, _N_STRETCHES)).astype(int)
    channels, blocks = np.divmod(picks, n_blocks)
    times = blocks[:, None] * _STRETCH + np.arange(_STRETCH)
    inside = times < len(values)
    times, channels = times[inside], np.repeat(channels, inside.sum(axis=1))
    series = values[times, channels]
    for own in np.split(series, np.flatnonzero(np.diff(channels)) + 1):
        if (measured := own[~np.isnan(own)]).size:
            own[:] = (own - measured.mean()) / (measured.std() or np.inf)
    breaks = np.isin(times, offsets) | (times % _STRETCH == 0)
    return np.insert(series, np.flatnonzero(breaks), np.nan)


def _reflections(series: np.ndarray, order: int) -> np.ndarray:
    """Estimate partial autocorrelations by Burg's method, from the pairs that span no NaN."""
    valid = ~np.isnan(series)
    forward = backward = np.nan_to_num(series)
    result = np.zeros(order)
    for index in range(order):
        valid = valid[1:] & valid[:-1]
        forward, backward = forward[1:] * valid, backward[:-1] * valid
        if (power := forward @ forward + backward @ backward) <= 1e-20 * len(series):
            break
        result[index] = k = 2 * (forward @ backward) / power
        forward, backward = forward - k * backward, backward - k * forward
    return result


def _autocorrelation(reflections: np.ndarray) -> np.ndarray:
    """Run the Levinson recursion backwards."""
    result, weights, error = np.ones(1), np.zeros(0), 1.0
    for k in reflections:
        result = np.r_[result, k * error + weights @ result[:0:-1]]
        weights, error = np.r_[weights - k * weights[::-1], k], error * (1 - k**2)
    return result


def _filters(autocorrelation: np.ndarray) -> np.ndarray:
    """Return the lower triangle that whitens a run's first samples, at unit gain for the last."""
    filters = np.tril(np.linalg.inv(np.linalg.cholesky(linalg.toeplitz(autocorrelation))))
    return filters / filters[-1, -1]


def _spectrum(autocorrelation: np.ndarray) -> np.ndarray:
    """Return the power at ``_FREQUENCIES`` of the autoregressive process that starts like this."""
    taps = _filters(autocorrelation)[-1, ::-1]
    return taps @ autocorrelation / np.abs(freqz(taps, worN=_FREQUENCIES)[1]) ** 2


@cache
def _blur() -> np.ndarray:
    """Return the matrix that spreads each frequency's power like a first-order low-pass at it."""
    memory = np.exp(-_FREQUENCIES)
    spread = 1 / (1 + memory**2 - 2 * memory * np.cos(_FREQUENCIES)[:, None])
    return spread / spread.sum(axis=0)


def _passband(whitened: np.ndarray, n_segment: int, bandwidth: float) -> np.ndarray | None:
    """Find the stop bands in a periodogram, which resolves a high-pass as the process cannot."""
    segments = sliding_window_view(whitened, n_segment)[:: n_segment // 2] * np.hanning(n_segment)
    power = np.mean(np.abs(fft.rfft(segments, 2 * _STRETCH)) ** 2, axis=0)
    threshold = STOP_BAND * power.mean() / bandwidth
    if power.min() >= threshold:
        return None
    return fft.irfft(np.minimum(power / threshold, 1))[:_STRETCH]


@dataclass(frozen=True)
class Noise:
    """A stationary process, independent from one run of samples to the next.

    Attributes
    ----------
    autocorrelation : ndarray of shape (order + 1,)
    bandwidth : float
        The share of the spectrum that the whitened noise fills: below 1 after a low-pass filter.
    passband : ndarray or None
        One side of a zero-phase filter that passes what the recording's filters did, if it had any.
    """

    autocorrelation: np.ndarray
    bandwidth: float
    passband: np.ndarray | None

    @classmethod
    def measure(cls, values: np.ndarray, offsets: np.ndarray, order: int | None) -> Self:
        """Fit (n_rows, n_channels), whose NaN fill whole rows. The default order is AIC's."""
        n_rows = int(np.count_nonzero(~np.isnan(values[:, 0])))
        highest = min(MAX_ORDER, n_rows // 10) if order is None else order
        series = _stretches(values, offsets)
        reflections = _reflections(series, highest)
        if order is None:
            gains = -n_rows * np.log(np.maximum(1 - reflections**2, _JITTER)) - 2
            reflections = reflections[: np.cumsum(np.r_[0, gains]).argmax()]
        plain = _autocorrelation(reflections)
        plain[0] += _JITTER
        spectrum = _spectrum(plain)
        deficit = np.maximum(SPECTRAL_FLOOR * (_blur() @ spectrum) - spectrum, 0)
        floored = plain + np.cos(np.outer(np.arange(len(plain)), _FREQUENCIES)) @ deficit / len(
            deficit
        )
        whitened = spectrum / _spectrum(floored)
        bandwidth, passband = float(whitened.mean() ** 2 / np.mean(whitened**2)), None
        n_segment = min(_STRETCH, n_rows // _N_SEGMENTS)
        if len(reflections) and n_segment >= _SHORTEST_SEGMENT:
            series = lfilter(_filters(floored)[-1, ::-1], 1, series)
            passband = _passband(np.nan_to_num(series), n_segment, bandwidth)
        return cls(floored / floored[0], bandwidth, passband)

    @property
    def order(self) -> int:
        """The number of earlier samples that predict the next."""
        return len(self.autocorrelation) - 1

    @cached_property
    def _filters(self) -> np.ndarray:
        return _filters(self.autocorrelation)

    @property
    def taps(self) -> np.ndarray:
        """The filter that whitens the noise, starting with 1."""
        return self._filters[-1, ::-1].copy()

    def whitener(self, positions: np.ndarray) -> sparse.csr_array:
        """Return the matrix that whitens samples at these ``positions`` in their runs.

        The first samples of a run get the shorter filters of the same process, so none is lost.
        """
        depth = np.minimum(positions, self.order)
        used = np.arange(self.order + 1) <= depth[:, None]
        columns = (np.arange(len(depth)) - depth)[:, None] + np.arange(self.order + 1)
        parts = self._filters[depth][used], columns[used], np.r_[0, np.cumsum(depth + 1)]
        return sparse.csr_array(parts, shape=(len(depth), len(depth)))
