"""Place trials in a continuous recording, and cut them out of it."""

import warnings
from bisect import bisect_right
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._engine import n_frames
from .._inputs import LENGTH_TOLERANCE, blank_bad, check_span, find_cuts, stretches
from ..exceptions import DataWarning
from ._raw import read_samples, recorded_time
from ._resampling import Resampler

if TYPE_CHECKING:
    import mne

# Longer than any recording, in seconds.
_FOREVER = 2.0**23


def clock_time(raw: "mne.io.BaseRaw", seconds: ArrayLike) -> np.ndarray:
    """Undo `recorded_time`: add the gaps that precede each time in the stored samples."""
    stored = np.array(seconds, dtype=float)
    if not (skipped := _FOREVER - float(recorded_time(raw, _FOREVER))):
        return stored
    # The map never falls, so bisection finds the latest time on the clock that is not past each.
    low, high = stored, stored + skipped + 1
    for _ in range(50):
        middle = (low + high) / 2
        is_past = recorded_time(raw, middle) > stored
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    # A sample before a gap is also the image of the whole gap.
    return np.where(recorded_time(raw, stored) == stored, stored, low.round(8))


def add_marks(raw: "mne.io.BaseRaw", marks: pd.DataFrame) -> None:
    """Annotate breaks and bad spans: ``onset`` and ``duration`` on the clock, and ``label``."""
    if len(marks := marks.dropna(subset="onset")):
        onsets = marks["onset"].to_numpy(float)
        starts, stops = recorded_time(raw, [onsets, onsets + marks["duration"].fillna(0)])
        raw.annotations.append(starts + raw.first_time, stops - starts, list(marks["label"]))


class Timeline:
    """A recording and its breaks. Times are seconds on the clock, from the first sample."""

    def __init__(self, raw: "mne.io.BaseRaw") -> None:
        self.raw, self.sfreq, self.cuts = raw, float(raw.info["sfreq"]), find_cuts(raw)
        n_times = int(raw.n_times)
        self.borders = sorted({0, n_times, *(cut for cut in self.cuts if 0 < cut < n_times)})
        self._has_gaps = recorded_time(raw, _FOREVER) != _FOREVER

    def _sample(self, onset: float) -> int:
        stored = float(recorded_time(self.raw, onset)) if self._has_gaps else onset
        return round(stored * self.sfreq)

    def _stretch(self, sample: int) -> tuple[int, int]:
        """Return the borders on either side of a sample of the recording."""
        after = bisect_right(self.borders, sample)
        return self.borders[after - 1], self.borders[after]

    def stretches(self) -> pd.DataFrame:
        """Tabulate the parts that were recorded in one go."""
        starts, stops = np.reshape(stretches(self.raw), (-1, 2)).T / self.sfreq
        return pd.DataFrame({"onset": clock_time(self.raw, starts), "duration": stops - starts})

    def recorded(self, onset: float, duration: float, what: str) -> float:
        """Return how much of a trial was recorded. Only the recording's end may cut it short."""
        start, n_times = self._sample(onset), self.borders[-1]
        if start >= n_times - LENGTH_TOLERANCE:
            raise ValueError(
                f"{what}, but the recording ends at {n_times / self.sfreq:g} s. Check the onset, "
                "which is in seconds, and that the recording is complete."
            )
        stop, end = start + round(duration * self.sfreq), self._stretch(max(start, 0))[1]
        if start >= 0 and end == n_times and stop > end + LENGTH_TOLERANCE:
            duration = (end - start) / self.sfreq
            warnings.warn(
                f"{what}, but the recording ends {duration:.2f} s into it. The trial is cropped "
                "to that. Check that the recording is complete.",
                DataWarning,
                stacklevel=2,
            )
            return duration
        remedy = "Check the onset, or give the trial's duration in a table of trials."
        cuts = {end: self.cuts[end]} if end in self.cuts else {}
        check_span(self.raw, (start, stop), cuts, what, remedy)
        return duration

    def cut(self, names: list[str], onset: float, duration: float, how: Resampler) -> np.ndarray:
        """Read a trial as (n_times, n_channels), with the signal around it for the filters."""
        start, margin = self._sample(onset), how.margin(self.sfreq)
        first, stop = self._stretch(start)
        first = max(first, start - margin)
        stop = min(stop, start + n_frames(duration, 1, self.sfreq) + margin)
        signal = read_samples(self.raw, names, first, stop)
        signal = (signal.copy() if self.raw.preload else signal).T
        blank_bad(self.raw, signal, names, first)
        return how(signal, self.sfreq, start - first, n_frames(duration, 1, how.rate(self.sfreq)))
