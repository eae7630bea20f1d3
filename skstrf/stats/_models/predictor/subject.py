"""Summarise one subject for many contrasts, from one set of lagged sums."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from ...._engine import (
    SegmentSums,
    channel_batches,
    column_statistics,
    group_channels,
    read_channels,
)
from ...._trf import Noise
from ...._utils import digest_arrays
from .scores import Added, Baseline, Contrast, Loudness
from .segments import Segments

Summary = dict[str, np.ndarray]

#: Two to the power of 5 is the fewest distinct flips that can give p below 0.05.
MIN_SEGMENTS = 6
NOTHING_NEW = "the added columns are constant, or a linear function of the lagged baseline"
# The whitening filter has at most this order, and is estimated on at most this many channels.
_ORDER, _NOISE_CHANNELS = 8, 8
# Z'Z then takes 1.2 GB.
_MAX_WEIGHTS = 12_000
# A segment with less than this share of the added columns' squares hardly moves the energy.
_NEGLIGIBLE = 0.002
# A baseline that leaves less than this share of a channel's squares has left only rounding error.
_EXACT_FIT = 1e-12


def whitening_filter(y: list[np.ndarray], channels: np.ndarray) -> np.ndarray:
    """Return the taps that whiten the ``channels``, few enough to spare short runs of samples."""
    channels = channels[:: -(-len(channels) // _NOISE_CHANNELS)]
    offsets = np.cumsum([0, *map(len, y)])
    values = read_channels(y, np.ones(offsets[-1], dtype=bool), channels)
    measured = ~np.isnan(values)
    counts = np.maximum(np.add.reduceat(measured, offsets[:-1], dtype=int), 1)
    means = np.add.reduceat(np.where(measured, values, 0), offsets[:-1]) / counts
    values -= np.repeat(means, np.diff(offsets), axis=0)
    continued = measured & np.roll(measured, 1, axis=0)
    continued[offsets[:-1]] = False
    order = min(_ORDER, measured.sum() // (measured & ~continued).sum() // 8)
    return Noise.measure(values, offsets, int(order)).taps


def _varying(y: list[np.ndarray]) -> np.ndarray:
    """Tell the channels that vary within some trial."""
    found = np.zeros(y[0].shape[1], dtype=bool)
    for trial in y:
        if not found.all():
            found[~found] = column_statistics([trial[:, ~found]])[1] > 0
    return found


def _too_little(contrast: Contrast, n_samples: int, n_trials: int, n_rows: int) -> str:
    count = len(contrast.columns)
    remedy = "Use fewer columns (such as principal components), a shorter window or a lower rate"
    if count > _MAX_WEIGHTS:
        return f"the test has {count:,} weights (columns x lags); the limit is 12,000. {remedy}"
    if 2 * count > min(n_samples, n_rows - n_trials):
        return (
            f"the test has {count:,} weights (columns x lags) for "
            f"{min(n_samples, n_rows - n_trials):,} measured samples of distinct stimuli, and "
            f"needs two samples for each. {remedy}, or add stimuli"
        )
    return ""


class Summarizer:
    """Make summaries. Subjects with equal stimuli and gaps share the sums without whitening."""

    def __init__(self, contrasts: list[Contrast], lags: np.ndarray, segments: Segments) -> None:
        self._contrasts, self._lags, self._segments = contrasts, lags, segments
        self._last_raw: tuple[bytes, dict[int, np.ndarray]] = (b"", {})

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_last_raw": (b"", {})}

    def _by_baseline(self, indices: list[int]) -> Iterator[tuple[np.ndarray, list[int]]]:
        def key(index: int) -> bytes:
            return self._contrasts[index].baseline.tobytes()

        for _, same in groupby(sorted(indices, key=key), key):
            own = list(same)
            yield self._contrasts[own[0]].baseline, own

    def _narrow(self, indices: list[int]) -> tuple[np.ndarray, dict[int, Contrast]]:
        """Return the features that some contrasts use, and those contrasts among just these."""
        contrasts, n_lags = {i: self._contrasts[i] for i in indices}, len(self._lags)
        features = np.unique(np.concatenate([c.columns for c in contrasts.values()]) // n_lags)
        if features[-1] < len(features):
            return features, contrasts

        def moved(columns: np.ndarray) -> np.ndarray:
            return np.searchsorted(features, columns // n_lags) * n_lags + columns % n_lags

        return features, {
            i: Contrast(moved(c.baseline), moved(c.added), c.sizes) for i, c in contrasts.items()
        }

    def _raw(
        self, x: list[np.ndarray], rows: np.ndarray, contrasts: dict[int, Contrast]
    ) -> dict[int, np.ndarray]:
        """Return the covariance of each contrast's added columns beyond its baseline, in trials."""
        key = digest_arrays([*x, rows, np.array(list(contrasts))])
        known, result = self._last_raw
        if key != known:
            gram = SegmentSums(x, self._lags, np.zeros(len(rows), dtype=int), rows, 1).gram()
            result = {}
            for _, indices in self._by_baseline(list(contrasts)):
                baseline = Baseline(gram, contrasts[indices[0]].baseline)
                for i in indices:
                    result[i] = baseline.remove_from(contrasts[i].added)[1] / rows.sum()
            self._last_raw = key, result
        return result

    def summarize(self, x: list[np.ndarray], y: list[np.ndarray], labels: list[str]) -> Summary:
        """Return ``spans``, and for contrast ``i`` either ``reason_i`` or its arrays.

        Those are the tested ``channels_i``, their ``pairs_i``, ``scores_i`` and ``effect_i``, and
        the ``overlap_i`` of each set of channels with the same gaps, which ``group_i`` points to.
        """
        live = _varying(y)
        groups = [(g.channels[live[g.channels]], g.measured) for g in group_channels(y)]
        groups = [group for group in groups if len(group[0])]
        reasons = dict.fromkeys(range(len(self._contrasts)), "no channel of y varies")
        parts: dict[int, list[Summary]] = {index: [] for index in reasons}
        summary: Summary = {}
        if groups:
            positions = np.concatenate(self._segments.positions(labels, [*map(len, y)]))
            heard = np.flatnonzero(np.bincount(positions[np.any([r for _, r in groups], axis=0)]))
            summary["spans"] = self._segments.spans(heard)
            recording = _Recording(x, y, whitening_filter(y, np.flatnonzero(live)))
            # The largest set comes last, so that its reason is the one given.
            for channels, measured in sorted(groups, key=lambda group: group[1].sum()):
                where = positions, summary["spans"]
                for index, found in self._group(recording, channels, measured, *where):
                    if isinstance(found, str):
                        reasons[index] = found
                    else:
                        parts[index].append(found)
        for index, own in parts.items():
            if not own:
                summary[f"reason_{index}"] = np.array(reasons[index])
                continue
            sizes = [len(part["channels"]) for part in own]
            summary[f"group_{index}"] = np.repeat(np.arange(len(own)), sizes)
            for name in own[0]:
                summary[f"{name}_{index}"] = np.concatenate([part[name] for part in own])
        return summary

    def _group(
        self,
        recording: "_Recording",
        channels: np.ndarray,
        measured: np.ndarray,
        positions: np.ndarray,
        spans: np.ndarray,
    ) -> Iterator[tuple[int, Summary | str]]:
        """Yield each contrast's arrays for batches of ``channels``, or the reason for none."""
        rows, supported = recording.usable(measured), []
        distinct = int(np.count_nonzero(np.bincount(positions[rows[recording.inside]])))
        for index, contrast in enumerate(self._contrasts):
            if reason := _too_little(contrast, distinct, len(recording.y), int(rows.sum())):
                yield index, reason
            else:
                supported.append(index)
        if not supported:
            return
        features, contrasts = self._narrow(supported)
        segments = np.maximum(np.searchsorted(spans[:, 0], positions, side="right") - 1, 0)
        raw = self._raw([x[:, features] for x in recording.x], measured, contrasts)
        segments = segments[np.cumsum(recording.inside) - 1]
        white = [x[:, features] for x in recording.white_x]
        sums = SegmentSums(white, self._lags, segments, rows, len(spans))
        gram = sums.gram()
        batches = channel_batches(channels, max(len(rows), len(spans) * len(gram)) // 2)
        # Usually all channels fit in one batch, which then serves every baseline.
        kept = [recording.whiten(batches[0], measured, sums)] if len(batches) == 1 else None
        for _, indices in self._by_baseline(supported):
            baseline, tests = Baseline(gram, contrasts[indices[0]].baseline), {}
            for index in indices:
                added = Added(contrasts[index], sums, baseline, raw[index])
                if reason := self._untestable(added):
                    yield index, reason
                else:
                    tests[index] = added
            if not tests:
                continue
            columns = np.unique(np.concatenate([contrasts[index].columns for index in tests]))
            for some in batches:
                series, total, variances = (
                    kept[0] if kept else recording.whiten(some, measured, sums)
                )
                weights = baseline.weights(total[baseline.columns])
                residual = sums.predict(-weights, baseline.columns)
                residual += series
                left, before = sums.squares(residual).sum(axis=0), sums.squares(series).sum(axis=0)
                residual *= left > _EXACT_FIT * before
                products, noise = (
                    sums.products(residual, columns),
                    Loudness(residual, sums, baseline),
                )
                for index, added in tests.items():
                    own = products[:, np.searchsorted(columns, contrasts[index].columns)]
                    found = added.summarize(own, noise)
                    found["effect"] = found.pop("explained") / np.where(variances, variances, 1)
                    yield index, found | {"channels": some}

    def _untestable(self, added: Added) -> str:
        if not added.is_new:
            return NOTHING_NEW
        shares = added.shares
        if len(shares) < MIN_SEGMENTS:
            return (
                f"the stimuli make only {len(shares)} segment(s) of {self._segments.shortest} "
                f"samples, and the test needs {MIN_SEGMENTS}. Add stimuli (repeats of one do not "
                "count), or shorten the lag window"
            )
        if (count := np.count_nonzero(shares > _NEGLIGIBLE)) < MIN_SEGMENTS:
            return (
                f"the added columns differ from the baseline in only {count} of {len(shares)} "
                f"segments of the stimuli, and the test needs {MIN_SEGMENTS}. Add stimuli in which "
                "they vary"
            )
        return ""


class _Recording:
    """One subject's trials, and their whitened form, which is longer by the filter's tail."""

    def __init__(self, x: list[np.ndarray], y: list[np.ndarray], taps: np.ndarray) -> None:
        self.y, self._taps, self._order = y, taps, len(taps) - 1
        mean, sd = column_statistics(x)
        self.x = [(trial - mean) / np.where(sd > 0, sd, np.inf) for trial in x]
        self._offsets = np.cumsum([0, *map(len, y)])
        #: Which rows of the whitened trials are samples of the recording.
        self.inside = np.concatenate([np.arange(len(t) + self._order) < len(t) for t in y])
        white = np.zeros((len(self.inside), len(mean)))
        white[self.inside] = np.concatenate(self.x)
        ends = self._offsets[1:-1] + self._order * np.arange(1, len(y))
        self.white_x = np.split(lfilter(taps, 1, white, axis=0), ends)

    def usable(self, measured: np.ndarray) -> np.ndarray:
        """Find the whitened rows that rest on ``measured`` samples alone."""
        rows = np.zeros(len(self.inside))
        rows[self.inside] = measured
        return np.convolve(rows, np.ones(self._order + 1))[: len(rows)] > self._order

    def whiten(
        self, channels: np.ndarray, measured: np.ndarray, sums: SegmentSums
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the whitened channels as a series, Z'y, and their raw variance within trials."""
        white, squares = np.zeros((len(self.inside), len(channels))), np.zeros(len(channels))
        for index, (trial, start) in enumerate(zip(self.y, self._offsets, strict=False)):
            own = measured[start : start + len(trial)]
            if not own.any():
                continue
            part = np.take(trial, channels, axis=1).astype(float, copy=False)
            part[~own] = 0
            part -= part.sum(axis=0) / own.sum()
            part[~own] = 0
            squares += np.einsum("tc,tc->c", part, part)
            if len(part) > self._order:
                first = start + index * self._order
                past = sliding_window_view(part, len(self._taps), axis=0)
                white[first + self._order : first + len(part)] = past @ self._taps[::-1].copy()
        series = sums.series(white)
        return series, sums.total(series), squares / measured.sum()
