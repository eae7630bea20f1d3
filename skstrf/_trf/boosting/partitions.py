"""Divide the samples into partitions, and the partitions into runs."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

PARTITIONINGS = ("interleaved", "contiguous")


@dataclass(frozen=True)
class Partitions:
    """Pieces of trials, each in one partition. Samples are counted through all trials.

    Attributes
    ----------
    borders : ndarray of shape (n_trials + 1,)
        Where each trial starts, and the last one ends.
    bounds : ndarray of shape (n_pieces + 1,)
        The same for the pieces.
    labels : ndarray of shape (n_pieces,)
        The partition of each piece.
    count : int
        Number of partitions.
    """

    borders: np.ndarray
    bounds: np.ndarray
    labels: np.ndarray
    count: int

    @cached_property
    def of_rows(self) -> np.ndarray:
        """The partition of each sample."""
        return np.repeat(self.labels, np.diff(self.bounds))

    @property
    def cuts(self) -> np.ndarray:
        """The bounds that lie inside a trial."""
        return np.setdiff1d(self.bounds, self.borders)

    def stretches(self, members: Collection[int]) -> list[slice]:
        """List the pieces of some partitions, with neighbours in one trial fused."""
        inside = np.isin(self.labels, list(members))
        fused = np.r_[False, inside[:-1] & inside[1:], False] & ~np.isin(self.bounds, self.borders)
        starts, stops = self.bounds[:-1][inside & ~fused[:-1]], self.bounds[1:][inside & ~fused[1:]]
        return [slice(*pair) for pair in zip(starts.tolist(), stops.tolist(), strict=True)]

    def table(self) -> np.ndarray:
        """Give the trial, start, stop and partition of each piece, counting within trials."""
        trials = np.searchsorted(self.borders, self.bounds[:-1], side="right") - 1
        starts, stops = np.array([self.bounds[:-1], self.bounds[1:]]) - self.borders[trials]
        return np.column_stack([trials, starts, stops, self.labels])


def _cut(start: int, stop: int, n_pieces: int) -> np.ndarray:
    return np.round(np.linspace(start, stop, n_pieces + 1)).astype(np.int64)


def make_partitions(lengths: np.ndarray, count: int, partitioning: str, n_lags: int) -> Partitions:
    """Divide trials into ``count`` partitions that can each hold a window of ``n_lags``."""
    borders = np.r_[0, np.cumsum(lengths)]
    if count * n_lags <= borders[-1]:
        if partitioning == "contiguous":
            blocks = _cut(0, borders[-1], count)
            bounds = np.union1d(blocks, borders)
            labels = np.searchsorted(blocks, bounds[:-1], side="right") - 1
        else:
            per_trial = 1 if len(lengths) >= count else count // math.gcd(count, len(lengths))
            cuts = [_cut(a, b, per_trial) for a, b in pairwise(borders)]
            bounds = np.unique(cuts)
            labels = np.arange(len(bounds) - 1) % count
        if len(np.unique(labels[np.diff(bounds) >= n_lags])) == count:
            return Partitions(borders, bounds, labels, count)
    raise ValueError(
        f"{borders[-1]} samples in {len(lengths)} trial(s) are too few for partitions={count}: "
        f"each partition needs a stretch as long as the lags reach, {n_lags} sample(s). Use fewer "
        "partitions, a shorter window or more data."
    )


def list_runs(count: int, test: bool) -> np.ndarray:
    """Give each run's test and validation partition, as (n_runs, 2); -1 stands for no test."""
    tests = range(count) if test else [-1]
    return np.array([(t, v) for t in tests for v in range(count) if v != t])
