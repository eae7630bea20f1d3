"""Fit a Bayesian TRF: learn the noise and the prior from some channels, then solve for all."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..._engine import (
    Backend,
    ChannelGroup,
    channel_batches,
    convolve,
    group_channels,
    read_channels,
)
from ..._utils import require_memory
from .features import Features
from .group import Members, learn_sharing, solve_group
from .noise import Noise
from .posterior import Estimates, Posterior, learn_scales
from .prior import Prior
from .search import Search
from .systems import LaggedSystem, System, TableSystem, Whitened

#: The prior is learned from at most this many channels, and fewer if they are long.
_FEWEST_CHANNELS, _MOST_CHANNELS, _MOST_VALUES = 64, 512, 2**23
#: Channels with different gaps are pooled for that, while each keeps this share of its rows.
_POOLED_SHARE, _MOST_POOLS = 0.6, 3
#: From this many channels on, products with the lag matrix are faster than FFTs, if it is small.
_MANY_CHANNELS, _SMALL_TABLE = 512, 2**25
#: Batches are sized as if channels had at most this many rows, since each reads all features.
_LONGEST_COUNTED = 2**15


def _spread(items: np.ndarray, count: int) -> np.ndarray:
    """Pick at most ``count`` evenly spaced items."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def _varies(values: np.ndarray) -> np.ndarray:
    """Tell which columns differ by more than their last bits."""
    return np.ptp(values, axis=0) > 16 * np.finfo(float).eps * np.abs(values[0])


def find_varying(y: list[np.ndarray], usable: np.ndarray) -> tuple[list[ChannelGroup], np.ndarray]:
    """Group the channels that vary by their usable rows, and find the level of the others."""
    groups, levels = [], np.zeros(y[0].shape[1])
    for group in group_channels(y):
        rows, varying = group.measured & usable, []
        few = np.zeros_like(rows)
        few[_spread(np.flatnonzero(rows), 16)] = True
        for some in channel_batches(group.channels, len(rows)) if rows.any() else []:
            # A few rows show of most channels that they vary.
            doubtful = some[~_varies(read_channels(y, few, some))]
            if doubtful.size:
                values = read_channels(y, rows, doubtful)
                levels[doubtful], doubtful = values[0], doubtful[~_varies(values)]
            varying += list(np.setdiff1d(some, doubtful))
        if varying:
            groups.append(ChannelGroup(np.array(varying), rows))
    return groups, levels


def _pools(groups: list[ChannelGroup]) -> list[ChannelGroup]:
    """Choose the channels to learn from, in a few sets that have most of their rows in common."""
    pools: list[tuple[ChannelGroup, int]] = []
    for group in sorted(groups, key=lambda group: -np.count_nonzero(group.measured)):
        for index, (pool, most) in enumerate(pools):
            if np.count_nonzero(rows := pool.measured & group.measured) >= _POOLED_SHARE * most:
                pools[index] = ChannelGroup(np.union1d(pool.channels, group.channels), rows), most
                break
        else:
            pools.append((group, int(group.measured.sum())))
    largest = sorted((p for p, _ in pools), key=lambda p: -len(p.channels) * p.measured.sum())
    count = int(np.clip(_MOST_VALUES // len(groups[0].measured), _FEWEST_CHANNELS, _MOST_CHANNELS))
    return [ChannelGroup(_spread(p.channels, count), p.measured) for p in largest[:_MOST_POOLS]]


def choose_system(shape: tuple[int, int], n_rows: int, n_channels: int) -> type[System]:
    """Pick the form for kernels of ``shape``, and refuse a problem that fits in neither."""
    n_columns = shape[0] * shape[1]
    small = n_rows * n_columns <= _SMALL_TABLE
    table = n_columns > n_rows or (n_channels >= _MANY_CHANNELS and small)
    n_values = 6 * n_columns * (n_rows if table else n_columns) + 12 * shape[1] ** 2
    require_memory(
        8 * (n_values + 2 * n_columns * n_channels),
        what=f"Fitting {shape[0]:,} features x {shape[1]:,} lags to {n_channels:,} channels of "
        f"{n_rows:,} samples",
        remedy="Use a shorter lag window, a lower sampling rate or fewer features.",
    )
    return TableSystem if table else LaggedSystem


class Solver:
    """The noise and the prior that were learned, and the posteriors that follow from them.

    Parameters
    ----------
    features : Features
    y : list of ndarray of shape (n_times, n_channels)
    groups : list of ChannelGroup
        The channels that vary, with their usable rows.
    form : type
        From `choose_system`.
    backend : Backend
    on_progress : callable
        Told the number of channels just solved, which is 0 at each step of the search.
    """

    noise: Noise
    search: Search
    prior: Prior

    def __init__(
        self,
        features: Features,
        y: list[np.ndarray],
        groups: list[ChannelGroup],
        form: type[System],
        backend: Backend,
        on_progress: Callable[[int], object],
    ) -> None:
        self.features, self.y, self.groups, self.pools = features, y, groups, _pools(groups)
        self.form, self.backend, self.on_progress = form, backend, on_progress
        self._rows = np.logical_or.reduce([group.measured for group in groups])

    def _learn_prior(self, noise: Noise) -> None:
        signal, self.noise = self.features.signal, noise
        self._whitened = Whitened(signal, self.y, self._rows, self.noise)
        systems = [self.form(self._whitened, p.measured, self.backend) for p in self.pools]
        pairs = zip(systems, self.pools, strict=True)
        self._read = [
            (system, system.read(pool.channels, correlate=True)) for system, pool in pairs
        ]
        samples = [system.sample(*responses.independent()) for system, responses in self._read]
        self.search = Search(self.features.blocks, samples, signal.n_lags, noise.passband)
        self.prior = self.search.run(lambda: self.on_progress(0))

    def learn(self, order: int | None) -> None:
        """Learn the noise's colour, and then the prior."""
        signal, pool = self.features.signal, self.pools[0]
        some = _spread(np.arange(len(pool.channels)), _FEWEST_CHANNELS)
        values = read_channels(self.y, signal.all_rows(), pool.channels[some])
        values[~pool.measured] = np.nan
        self._learn_prior(Noise.measure(values, signal.offsets, order))
        system, responses = self._read[0]
        kernels = self.search.strong_kernels(system.sample(responses.data[some], 1))
        if order != 0 and kernels is not None:
            kernels = kernels * responses.norms[some, None]
            kernels = kernels.reshape(len(some), signal.n_features, signal.n_lags)
            levels, support = np.zeros(len(some)), np.ones(kernels.shape[1:], dtype=bool)
            fitted = convolve(signal.trials, signal.lags, kernels, levels, signal.centre, support)
            noise = Noise.measure(values - np.concatenate(fitted), signal.offsets, order)
            # The recording has no stop band where only its noise has one.
            self._learn_prior(replace(noise, passband=self.noise.passband))

    def _posteriors(self, known: list[Posterior]) -> Iterator[tuple[Posterior, np.ndarray]]:
        """Yield each group's posterior and channels, reusing those that are ``known``."""
        for group in self.groups:
            same = [p for p in known if np.array_equal(p.system.rows, group.measured)]
            if not same:
                systems = (s for s, _ in self._read if np.array_equal(s.rows, group.measured))
                system = next(systems, None)
                system = system or self.form(self._whitened, group.measured, self.backend)
                same = [Posterior(system, self.features, self.prior)]
            yield same[0], group.channels

    def solve(self, into: Estimates) -> None:
        """Learn how the channels' scales are distributed, and solve each channel alone."""
        known, likelihoods, weights = [], [], []
        for system, responses in self._read:
            known.append(posterior := Posterior(system, self.features, self.prior))
            residuals = posterior.residuals(posterior.project(responses))
            likelihoods.append(posterior.likelihoods(residuals))
            weights.append(np.full(len(residuals), responses.independent_share))
        log_prior = learn_scales(np.concatenate(likelihoods), np.concatenate(weights))
        for posterior, channels in self._posteriors(known):
            width = min(len(posterior.system.positions), _LONGEST_COUNTED)
            for some in channel_batches(channels, max(width, into.kernels.shape[1])):
                posterior.solve(posterior.system.read(some), log_prior, into)
                self.on_progress(len(some))

    def solve_together(self, into: Estimates, sensors: np.ndarray) -> None:
        """Learn how alike the channels of a sensor are, and solve them together."""
        n_weights, n_columns = self.prior.n_weights, into.kernels.shape[1]
        require_memory(
            8 * n_weights * (2 * len(self.groups) * n_weights + 6 * n_columns),
            what=f"Sharing {n_weights:,} weights among {len(self.groups):,} patterns of NaN",
            remedy="Give each subject's channels the same bad spans, or use fewer features.",
        )
        members = [Members.measure(*pair) for pair in self._posteriors([])]
        scales = learn_sharing(members, sensors)
        solve_group(members, sensors, self.features, self.prior, scales, into, self.on_progress)
