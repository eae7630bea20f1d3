"""Resample and filter a trial without shifting it in time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from .._utils import check_positive

# MNE's FIR filters last 3.3 s for each 1/Hz of their transition, which is at least this many Hz
# unless the edge itself is lower.
_FILTER_CYCLES, _TRANSITION = 3.3, 2.0
# Output samples that SciPy's polyphase filter reaches to either side.
_POLYPHASE_REACH = 10
# Any ratio of rates is within 1e-8 of such a fraction: under 0.1 ms in an hour.
_MAX_DENOMINATOR = 10_000
# The most samples to filter at once, so that the copies of a long, fast recording stay small.
_BLOCK = 2**23


@dataclass(frozen=True)
class Resampler:
    """A new rate and a pass band in Hz. Each of the three may be None."""

    sfreq: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, sfreq: float | None, band: Sequence[float | None] | None) -> Self:
        """Check a reader's arguments."""
        if band is not None and np.asarray(band).shape != (2,):
            raise ValueError(f"band must be (low, high) in Hz, such as (0.5, 20); got {band!r}.")
        edges = (None, None) if band is None else band
        low, high = (check_positive(edge, "Each edge of band") if edge else None for edge in edges)
        if low and high and low >= high:
            raise ValueError(f"band must be (low, high), with low below high; got {band!r}.")
        return cls(None if sfreq is None else check_positive(sfreq, "sfreq"), low, high)

    def rate(self, native: float) -> float:
        """Return the rate that a signal at ``native`` Hz ends with."""
        sfreq = self.sfreq or native
        if (edge := self.high or self.low) and edge >= min(sfreq, native) / 2:
            raise ValueError(
                f"band reaches {edge:g} Hz, but a signal at {min(sfreq, native):g} Hz holds "
                "nothing above half of that. Lower the band, or raise sfreq."
            )
        return sfreq

    def margin(self, native: float) -> int:
        """Count the samples on either side of a trial that affect it."""
        edges = [edge for edge in (self.low, self.high) if edge]
        seconds = _FILTER_CYCLES / min(_TRANSITION, *edges) if edges else 0
        if self.rate(native) != native:
            seconds += _POLYPHASE_REACH / min(self.rate(native), native)
        return math.ceil(seconds * native)

    def __call__(self, signal: np.ndarray, native: float, start: int, n_times: int) -> np.ndarray:
        """Return ``n_times`` samples of (n_samples, n_columns), from its sample ``start`` on.

        Missing samples are bridged by straight lines for the filters, and are NaN again after.
        """
        if not (margin := self.margin(native)):
            return signal[start : start + n_times]
        from mne.filter import filter_data
        from scipy.signal import resample_poly

        sfreq = self.rate(native)
        up, down = Fraction(sfreq / native).limit_denominator(_MAX_DENOMINATOR).as_integer_ratio()
        # A lead of whole periods puts the trial's first sample on the new grid.
        lead, length = math.ceil(margin / down) * down, math.ceil(n_times * down / up)
        first, stop = start - lead, start + length + margin
        padding = (0, 0), (max(-first, 0), max(stop - len(signal), 0))
        result = np.empty((n_times, signal.shape[1]), dtype=signal.dtype)
        kept = slice(lead * up // down, lead * up // down + n_times)
        width = max(_BLOCK // (stop - first), 1)
        for block in (slice(k, k + width) for k in range(0, signal.shape[1], width)):
            padded = np.pad(_bridged(signal[max(first, 0) : stop, block].T), padding, "reflect")
            # The polyphase branches differ a little in gain, which makes an offset a ripple.
            mean = padded.mean(axis=1, keepdims=True)
            padded -= mean
            filtered = resample_poly(padded, up, down, axis=1) + mean
            if self.low or self.high:
                filtered = filter_data(filtered, sfreq, self.low, self.high, verbose="error")
            result[:, block] = filtered[:, kept].T
        own = signal[start : start + length]
        # A filter would turn a flat channel into rounding noise, which then looks measured.
        flat = np.fmax.reduce(own) == np.fmin.reduce(own)
        result[:, flat] = 0 if self.low else np.fmax.reduce(own[:, flat])
        # A new sample is missing if its nearest old one is, or if it is the nearest to such a one.
        missing = np.isnan(own)
        result[missing[_nearest(np.arange(n_times), down / up, len(own))]] = np.nan
        rows, channels = np.nonzero(missing)
        result[_nearest(rows, up / down, n_times), channels] = np.nan
        return result

    def info(self, info: Any) -> Any:
        """Describe the channels of an ``mne.Info`` after resampling and filtering."""
        import mne

        sfreq = self.rate(info["sfreq"])
        fields = {"sfreq": sfreq, "lowpass": min(info["lowpass"], self.high or sfreq, sfreq / 2)}
        return mne.Info({**info, **fields, "highpass": max(info["highpass"], self.low or 0)})


def _nearest(samples: np.ndarray, ratio: float, length: int) -> np.ndarray:
    return np.floor(samples * ratio + 0.5).astype(int).clip(0, length - 1)


def _bridged(channels: np.ndarray) -> np.ndarray:
    """Join the measured samples of each row of (n_channels, n_samples), in a float64 copy."""
    channels = np.array(channels, np.float64, order="C")
    for index in np.flatnonzero(np.isnan(channels).any(axis=1)):
        row = channels[index]
        measured = np.flatnonzero(~np.isnan(row))
        row[:] = np.interp(np.arange(len(row)), measured, row[measured]) if len(measured) else 0
    return channels
