"""A lag matrix that is described but not built."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from .channels import channel_batches


def fft_length(n_lags: int, factor: int = 4) -> int:
    """Choose a block length in which the overlap between blocks is a small share."""
    return max(16, 2 ** round(np.log2(factor * n_lags)))


def column_means(trials: list[np.ndarray]) -> np.ndarray:
    """Average each column over all trials, skipping NaN; 0 where nothing was measured."""
    total, count = np.zeros((2, trials[0].shape[1]))
    for trial in trials:
        sums = trial.sum(axis=0, dtype=np.float64)
        count += len(trial)
        for some in channel_batches(np.flatnonzero(np.isnan(sums)), len(trial)):
            missing = np.isnan(values := trial[:, some])
            sums[some] = values.sum(axis=0, dtype=np.float64, where=~missing)
            count[some] -= missing.sum(axis=0)
        total += sums
    return total / np.maximum(count, 1)


def typical_values(trials: list[np.ndarray], means: np.ndarray) -> np.ndarray:
    """Find a value in the bulk of each column, which artefacts do not move as they do ``means``.

    This is the median of about 100 evenly spaced rows, or the mean where those are all NaN.
    """
    step = max(1, sum(map(len, trials)) // 100)
    starts = np.cumsum([0, *map(len, trials[:-1])])
    rows = [trial[-start % step :: step] for trial, start in zip(trials, starts, strict=True)]
    ordered = np.sort(np.concatenate(rows), axis=0)
    medians = ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(len(means))]
    return np.where(np.isnan(medians), means, medians)


def column_statistics(trials: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, which is exactly 0 for a flat one."""
    mean = column_means(trials)
    count = np.maximum(sum((~np.isnan(trial)).sum(axis=0) for trial in trials), 1)
    squares = sum(np.nansum((trial - mean) ** 2, axis=0) for trial in trials)
    lowest = np.fmin.reduce([np.fmin.reduce(trial) for trial in trials]).astype(float)
    highest = np.fmax.reduce([np.fmax.reduce(trial) for trial in trials])
    varies = highest - lowest > 16 * np.finfo(float).eps * np.abs(mean)
    return np.where(highest == lowest, lowest, mean), np.sqrt(squares / count) * varies


@dataclass(frozen=True)
class Tape:
    """Stretches of a signal laid end to end, so that one batch of FFT blocks covers them.

    Attributes
    ----------
    samples : ndarray of shape (n_positions + n_lags - 1, n_features + 1)
        The row at position ``p`` is ``samples[p : p + n_lags]``, largest lag first.
    keep : ndarray of shape (n_positions,)
        Which positions hold rows that were asked for.
    pieces : list of (position, trial, start, stop)
        Where each stretch lies on the tape and in its trial.
    """

    samples: np.ndarray
    keep: np.ndarray
    pieces: list[tuple[int, int, int, int]]

    def spectra(self, n_fft: int, n_columns: int | None = None) -> np.ndarray:
        """Transform overlapping blocks, giving (n_frequencies, n_blocks, n_columns)."""
        step = n_fft - (len(self.samples) - len(self.keep))
        blocks = sliding_window_view(self.samples[:, :n_columns], n_fft, axis=0)[::step]
        return fft.rfft(blocks.transpose(0, 2, 1), axis=1).transpose(1, 0, 2)


class LaggedSignal:
    """Trials of features, seen through consecutive lags.

    Values are relative to ``centre``, and 0 outside their trial and at NaN. One extra feature is
    1 outside the trial and 0 inside, so that any other pad value is a linear combination, to be
    chosen after the sums are taken: ``pad`` arguments are relative to ``centre`` too.

    Parameters
    ----------
    trials : list of ndarray of shape (n_times, n_features)
    lags : ndarray of shape (n_lags,)
        Consecutive, in samples.
    centre : ndarray of shape (n_features,)
    """

    def __init__(self, trials: list[np.ndarray], lags: np.ndarray, centre: np.ndarray) -> None:
        self.trials, self.lags, self.centre = trials, lags, centre
        self.n_features, self.n_lags = len(centre), len(lags)
        self.offsets = np.cumsum([0, *map(len, trials)])
        self.n_rows = int(self.offsets[-1])

    @cached_property
    def has_nan(self) -> bool:
        """Whether any sample is NaN."""
        return any(np.isnan(trial.sum()) for trial in self.trials)

    def all_rows(self) -> np.ndarray:
        """Return the mask of every row."""
        return np.ones(self.n_rows, dtype=bool)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array with one entry per row into trials."""
        return np.split(values, self.offsets[1:-1])

    def mean(self, rows: np.ndarray) -> np.ndarray:
        """Average each feature, unlagged, over ``rows``; relative to ``centre``."""
        total, count = np.zeros((2, self.n_features))
        for trial, own in zip(self.trials, self.split(rows), strict=True):
            for start in range(0, len(trial) * own.any(), 2**14):
                values = trial[start : start + 2**14] - self.centre
                weights = own[start : start + 2**14].astype(float)
                count += weights @ ~np.isnan(values) if self.has_nan else weights.sum()
                total += weights @ (np.nan_to_num(values) if self.has_nan else values)
        return total / np.maximum(count, 1)

    def rows_touching_nan(self, support: np.ndarray) -> np.ndarray:
        """Find the rows that have a NaN within ``support``, of shape (n_features, n_lags)."""
        touched = ~self.all_rows()
        if not self.has_nan:
            return touched
        for trial, own in zip(self.trials, self.split(touched), strict=True):
            missing, times = np.isnan(trial), np.arange(len(trial))
            for feature in np.flatnonzero(missing.any(axis=0) & support.any(axis=1)):
                first, last = self.lags[support[feature]][[0, -1]]
                before = np.r_[0, np.cumsum(missing[:, feature])]
                newest, oldest = np.clip([times - first + 1, times - last], 0, len(trial))
                own |= before[newest] > before[oldest]
        return touched

    def _fill(self, out: np.ndarray, trial: int, start: int) -> None:
        """Write the samples that the rows from ``start`` on need into the zeros ``out``."""
        x, first = self.trials[trial], start - self.lags[-1]
        begin = min(max(-first, 0), len(out))
        end = max(min(len(x) - first, len(out)), begin)
        inside = out[begin:end, :-1]
        np.subtract(x[first + begin : first + end], self.centre, out=inside)
        if self.has_nan:
            inside[np.isnan(inside)] = 0
        out[:begin, -1] = out[end:, -1] = 1

    def _stretches(self, rows: np.ndarray, longest: int) -> Iterator[tuple[int, int, int]]:
        """Cover ``rows`` with (trial, start, stop), bridging gaps that are not worth skipping."""
        for trial, own in enumerate(self.split(rows)):
            edges = np.flatnonzero(np.diff(own, prepend=False, append=False))
            if edges.size:
                starts, stops = edges[::2], edges[1::2]
                apart = starts[1:] - stops[:-1] > self.n_lags + 64
                for a, b in zip(starts[np.r_[True, apart]], stops[np.r_[apart, True]], strict=True):
                    yield from ((trial, s, min(s + longest, b)) for s in range(a, b, longest))

    def tapes(self, rows: np.ndarray, n_fft: int, width: int) -> Iterator[Tape]:
        """Lay ``rows`` on tapes, in order, each short enough for ``width`` values per row."""
        step = n_fft - self.n_lags + 1
        capacity = step * max(4, min(2**20 // width, 2**13) // step)
        pieces: list[tuple[int, int, int, int]] = []
        position = 0
        for trial, start, stop in self._stretches(rows, capacity):
            if pieces and position + stop - start > capacity:
                yield self._tape(pieces, rows, step)
                pieces, position = [], 0
            pieces.append((position, trial, start, stop))
            position += stop - start + self.n_lags - 1
        if pieces:
            yield self._tape(pieces, rows, step)

    def _tape(self, pieces: list[tuple[int, int, int, int]], rows: np.ndarray, step: int) -> Tape:
        position, _, start, stop = pieces[-1]
        keep = np.zeros(-(-(position + stop - start) // step) * step, dtype=bool)
        samples = np.zeros((len(keep) + self.n_lags - 1, self.n_features + 1))
        for position, trial, start, stop in pieces:
            end = position + stop - start
            self._fill(samples[position : end + self.n_lags - 1], trial, start)
            keep[position:end] = rows[self.offsets[trial] + start : self.offsets[trial] + stop]
        return Tape(samples, keep, pieces)

    def lag_rows(self, indices: np.ndarray, pad: np.ndarray) -> np.ndarray:
        """Build some rows, at sorted ``indices``, with shape (n_indices, n_features, n_lags)."""
        result = np.empty((len(indices), self.n_features, self.n_lags))
        bounds = np.searchsorted(indices, self.offsets)
        for trial in np.flatnonzero(np.diff(bounds)):
            x, own = self.trials[trial], slice(bounds[trial], bounds[trial + 1])
            times = indices[own, None] - self.offsets[trial] - self.lags
            values = x[np.clip(times, 0, len(x) - 1)] - self.centre
            if self.has_nan:
                values[np.isnan(values)] = 0
            values[(times < 0) | (times >= len(x))] = pad
            result[own] = values.transpose(0, 2, 1)
        return result
