"""Fit many models and folds of a subject from one pass over the data.

The lagged sums are kept for each *cell*: a set of trials that no fold parts. A fold is then a sum
of cells, a model a block of columns, and a scaler a factor on each column. What depends on the
stimuli alone is also kept for other subjects, under a digest of all that it was computed from.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, reduce
from operator import add
from typing import TypeVar

import numpy as np

from .._utils import BoundedCache, digest_arrays
from .backend import Backend
from .channels import ChannelGroup, group_channels
from .design import Design
from .mean_scores import mean_scores
from .moments import FeatureMoments, ResponseMoments
from .primal import PrimalProblem
from .primal_judge import Part
from .problem import FoldMasks, Penalty
from .signal import LaggedSignal, column_means, typical_values

T = TypeVar("T")

#: Sums and eigenvectors. Matrices that are quicker to make again must not push these out.
STIMULI = BoundedCache(224 * 2**20)
#: Factorisations for one alpha, and the matrices of test rows.
MATRICES = BoundedCache(240 * 2**20)
_QUICK = ("solver", "judge")


class Recording:
    """One subject's features, free of NaN, and responses, as trials of equal lengths."""

    def __init__(self, x: list[np.ndarray], y: list[np.ndarray]) -> None:
        self.x, self.y, self.digest = x, y, digest_arrays(x)
        self.lengths = np.array([len(trial) for trial in x])
        self.centre, self.means, self.variances = STIMULI.get(self.digest, self._describe)
        self.y_centre = typical_values(y, lambda: column_means(y))
        self.groups = group_channels(y)
        self.rows = np.zeros(self.lengths.sum(), dtype=bool)
        for group in self.groups:
            self.rows |= group.measured

    def _describe(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features' centre, and each trial's means around it and its variances."""
        centre = typical_values(self.x, lambda: column_means(self.x))
        pairs = [((x - centre).mean(axis=0), (x - centre).var(axis=0)) for x in self.x]
        means, variances = np.transpose(pairs, (1, 0, 2))
        return centre, means, variances

    def rows_of(self, trials: np.ndarray) -> np.ndarray:
        """Return the mask of these trials' rows."""
        rows, stops = np.zeros_like(self.rows), self.lengths.cumsum()
        for start, stop in zip((stops - self.lengths)[trials], stops[trials], strict=True):
            rows[start:stop] = True
        return rows

    def groups_in(self, trials: np.ndarray) -> list[ChannelGroup]:
        """Group the channels by their pattern of NaN in these trials."""
        rows, found = self.rows_of(trials), dict[bytes, ChannelGroup]()
        for group in self.groups:
            if (measured := group.measured[rows]).any():
                known = found.get(key := np.packbits(measured).tobytes())
                channels = np.union1d(group.channels, known.channels) if known else group.channels
                found[key] = ChannelGroup(channels, measured)
        return list(found.values())


class CellSums:
    """A recording's sums at some lags, for the cell that ``cells`` gives each trial."""

    def __init__(self, recording: Recording, lags: np.ndarray, cells: np.ndarray) -> None:
        self.recording, self.lags, self.cells = recording, lags, cells
        signal = LaggedSignal(recording.x, lags, recording.centre)
        masks = [np.repeat(cells == cell, recording.lengths) for cell in range(cells.max() + 1)]

        def measure() -> list[tuple[np.ndarray, np.ndarray | float]]:
            return [
                (x.products, x.squares) for x in (FeatureMoments.measure(signal, m) for m in masks)
            ]

        known = STIMULI.get((recording.digest, digest_arrays([lags, cells])), measure)
        #: The features' sums over all rows, and both sides' over the measured ones.
        self.stimulus = [
            FeatureMoments(signal, rows, products, squares, squares)
            for rows, (products, squares) in zip(masks, known, strict=True)
        ]
        self.parts = [
            Part(own, ResponseMoments.measure(signal, own.rows, recording.y, recording.y_centre))
            for own in (x.within(recording.rows) for x in self.stimulus)
        ]


class ModelSums:
    """The part of those sums that concerns some ``columns`` of the features."""

    def __init__(self, sums: CellSums, columns: np.ndarray) -> None:
        self.recording, self.cells, self.columns = sums.recording, sums.cells, columns
        self.stimulus, self.parts, n_features = (
            sums.stimulus,
            sums.parts,
            len(sums.recording.centre),
        )
        self.signal = signal = sums.stimulus[0].signal
        if len(columns) < n_features:
            trials = [np.take(trial, columns, axis=1) for trial in signal.trials]
            self.signal = LaggedSignal(trials, signal.lags, signal.centre[columns])
            self.stimulus = [x.of_features(self.signal, columns) for x in sums.stimulus]
            self.parts = [
                Part(part.x.of_features(self.signal, columns), part.y.of_features(columns))
                for part in sums.parts
            ]


class SharedProblem(PrimalProblem):
    """The problem of some ``trials``, which are whole cells, with its sums taken from ``sums``.

    With ``mean_only``, a search may give every channel the channels' mean score.
    """

    def __init__(
        self,
        sums: ModelSums,
        trials: np.ndarray,
        design: Design,
        *,
        pad_with_mean: bool,
        mean_only: bool = False,
    ) -> None:
        self.sums, self.trials, self.mean_only, recording = sums, trials, mean_only, sums.recording
        means = recording.means[np.ix_(trials, sums.columns)]
        signal = sums.signal.of_trials(trials, means)
        super().__init__(
            signal,
            [recording.y[trial] for trial in trials],
            design,
            signal.all_rows(),
            groups=recording.groups_in(trials),
            backend=Backend(),
            pad_with_mean=pad_with_mean,
            fit_intercept=True,
            y_centre=recording.y_centre,
        )
        self._key = recording.digest, pad_with_mean, design.digest
        self._subset = digest_arrays([trials, sums.columns])

    @cached_property
    def variances(self) -> np.ndarray:
        """Variance of each feature over all samples."""
        recording, own = self.sums.recording, np.ix_(self.trials, self.sums.columns)
        shares = recording.lengths[self.trials] / self.signal.n_rows
        means = recording.means[own]
        return shares @ (recording.variances[own] + (means - shares @ means) ** 2)

    def keep(self, key: Sequence[Hashable | np.ndarray], compute: Callable[[], T]) -> T:
        """Return what another subject with the same stimuli has computed, if it is still kept."""
        own = tuple(digest_arrays([k]) if isinstance(k, np.ndarray) else k for k in key)
        cache = MATRICES if key[0] in _QUICK else STIMULI
        return cache.get((self._key, self._subset, own), compute)

    def _joined(self, moments: list[FeatureMoments], rows: np.ndarray) -> FeatureMoments:
        products, squares, scale = (
            reduce(add, [getattr(x, name) for x in moments])
            for name in ("products", "squares", "scale")
        )
        return FeatureMoments(self.signal, rows, products, squares, scale)

    def _take_sums(self, rows: np.ndarray) -> Part:
        counts = np.array([np.count_nonzero(own) for own in self.signal.split(rows)])
        cells = self.sums.cells[self.trials]
        used = np.unique(cells[counts > 0])
        parts = [self.sums.parts[cell] for cell in used]
        if not parts or sum(part.x.count for part in parts) != counts.sum():
            return super()._take_sums(rows)
        return Part(self._joined([p.x for p in parts], rows), reduce(add, [p.y for p in parts]))

    @cached_property
    def stimulus(self) -> FeatureMoments:
        """The features' statistics, at the unmeasured rows too."""
        used = np.unique(self.sums.cells[self.trials])
        return self._joined([self.sums.stimulus[cell] for cell in used], self.usable)

    def mean_scores(self, folds: FoldMasks, penalties: Sequence[Penalty]) -> np.ndarray | None:
        """Search with matrices that are kept for the next subject, where that pays."""
        n_weights, n_vectors = self.design.n_weights, self.n_channels * len(penalties[0].alphas)
        # There are about as many outer folds as inner ones, and all must stay in the cache.
        n_bytes = 8 * n_weights**2 * len(penalties) * len(folds) * (len(folds) + 1)
        complete = all(group.measured.all() for group in self.groups)
        if (
            self.mean_only
            and complete
            and n_weights <= 2 * n_vectors
            and n_bytes < STIMULI.capacity
        ):
            return mean_scores(self, folds, penalties)
        return None
