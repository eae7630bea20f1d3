"""A lag matrix that is described but not built."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap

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


def typical_values(trials: list[np.ndarray], means: Callable[[], np.ndarray]) -> np.ndarray:
    """Find a value in the bulk of each column, which artefacts do not move as they do ``means``.

    This is the median of about 100 evenly spaced rows, or the mean where those are all NaN.
    """
    step = max(1, sum(map(len, trials)) // 100)
    starts = np.cumsum([0, *map(len, trials[:-1])])
    rows = [trial[-start % step :: step] for trial, start in zip(trials, starts, strict=True)]
    ordered = np.sort(np.concatenate(rows), axis=0)
    medians = ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(ordered.shape[1])]
    missing = np.isnan(medians)
    return np.where(missing, means(), medians) if missing.any() else medians.astype(float)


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

    def of_trials(self, trials: np.ndarray, means: np.ndarray) -> "LaggedSignal":
        """Keep some trials of a signal without NaN, whose ``means`` around the centre are known."""
        part = LaggedSignal([self.trials[trial] for trial in trials], self.lags, self.centre)
        counts = np.broadcast_to(np.diff(part.offsets)[:, None], means.shape)
        part.has_nan, part._trial_sums = False, np.stack([means * counts, counts], axis=1)
        return part

    def all_rows(self) -> np.ndarray:
        """Return the mask of every row."""
        return np.ones(self.n_rows, dtype=bool)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array with one entry per row into trials."""
        return np.split(values, self.offsets[1:-1])

    def _sums(self, trial: int, rows: np.ndarray) -> np.ndarray:
        """Return the sum of each feature over a trial's ``rows``, and how many are not NaN."""
        sums = np.zeros((2, self.n_features))
        for start in range(0, len(rows), 2**14):
            values = self.trials[trial][start : start + 2**14] - self.centre
            weights = rows[start : start + 2**14].astype(float)
            sums[0] += weights @ (np.nan_to_num(values) if self.has_nan else values)
            sums[1] += weights @ ~np.isnan(values) if self.has_nan else weights.sum()
        return sums

    @cached_property
    def _trial_sums(self) -> np.ndarray:
        return np.array([self._sums(*pair) for pair in enumerate(self.split(self.all_rows()))])

    def mean(self, rows: np.ndarray) -> np.ndarray:
        """Average each feature, unlagged, over ``rows``; relative to ``centre``."""
        edges = np.flatnonzero(rows[1:] != rows[:-1]) + 1
        owners = np.searchsorted(self.offsets, edges, side="right") - 1
        parted, whole = np.unique(owners[edges > self.offsets[owners]]), rows[self.offsets[:-1]]
        whole[parted] = False
        sums = np.tensordot(whole, self._trial_sums, axes=1)
        for trial in parted:
            sums += self._sums(trial, rows[self.offsets[trial] : self.offsets[trial + 1]])
        return sums[0] / np.maximum(sums[1], 1)

    def runs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the first and the last row of each run; no run crosses a trial border."""
        changes = np.flatnonzero(rows[1:] != rows[:-1]) + 1
        bounds = np.sort(np.concatenate([changes, self.offsets]), kind="stable")
        kept = rows[bounds[:-1]] & (np.diff(bounds) > 0)
        return bounds[:-1][kept], bounds[1:][kept] - 1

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
        first, last = self.runs(rows)
        trials = np.searchsorted(self.offsets, first, side="right") - 1
        starts, stops = first - self.offsets[trials], last + 1 - self.offsets[trials]
        apart = np.ones(len(first) + 1, dtype=bool)
        apart[1:-1] = (starts[1:] - stops[:-1] > self.n_lags + 64) | (trials[1:] > trials[:-1])
        for trial, a, b in zip(
            trials[apart[:-1]], starts[apart[:-1]], stops[apart[1:]], strict=True
        ):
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

    def lag_rows(self, indices: np.ndarray, pad: np.ndarray | None) -> np.ndarray:
        """Build some rows, at sorted ``indices``, with shape (n_indices, n_features, n_lags).

        Without a ``pad`` they have the extra feature too.
        """
        result = np.empty((len(indices), self.n_features + (pad is None), self.n_lags))
        owners = np.searchsorted(self.offsets, indices, side="right") - 1
        trials, firsts = np.unique(owners, return_index=True)
        for trial, own in zip(trials, starmap(slice, pairwise([*firsts, None])), strict=True):
            x, times = self.trials[trial], indices[own, None] - self.offsets[trial] - self.lags
            values = x[np.clip(times, 0, len(x) - 1)] - self.centre
            if self.has_nan:
                values[np.isnan(values)] = 0
            outside = (times < 0) | (times >= len(x))
            values[outside] = 0 if pad is None else pad
            result[own, : self.n_features] = values.transpose(0, 2, 1)
            result[own, self.n_features :] = outside[:, None]
        return result
