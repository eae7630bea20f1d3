"""Z'y and Z'Z for sets of partitions, from one pass over the data.

A set's stretches are padded separately, so a row near a cut depends on whether the set also holds
the piece beyond the cut. All other rows are summed once per partition, and those few once per set.
"""

import copy
from collections.abc import Callable, Collection, Iterator
from typing import Self

import numpy as np

from ..._engine import FeatureMoments, LaggedSignal, ResponseMoments
from .partitions import Partitions
from .scaling import ScaledData

#: ``run_tasks``, with the workers chosen.
Runner = Callable[..., Iterator]


def _gather(rows: np.ndarray, stretches: list[slice]) -> np.ndarray:
    return np.concatenate([rows[stretch] for stretch in stretches])


class _Sums:
    def __init__(self, problem: ScaledData, partitions: Partitions) -> None:
        self.problem, self.partitions = problem, partitions
        self.trials = partitions.stretches(range(partitions.count))
        self.near_cut = np.zeros(partitions.borders[-1], dtype=bool)
        before, after = min(problem.lags[0], 0), max(problem.lags[-1], 0)
        for cut in partitions.cuts:
            self.near_cut[max(cut + before, 0) : cut + after] = True

    def _signal(self, stretches: list[slice]) -> LaggedSignal:
        pieces = [self.problem.x.values[:, stretch].T for stretch in stretches]
        return LaggedSignal(pieces, self.problem.lags, np.zeros_like(self.problem.pad))

    def _inner_rows(self) -> list[np.ndarray]:
        labels = self.partitions.of_rows
        return [(labels == label) & ~self.near_cut for label in range(self.partitions.count)]


class Crosses(_Sums):
    """Products of the columns with ``targets`` of shape (n_channels, n_rows), skipping NaN."""

    def __init__(
        self, problem: ScaledData, partitions: Partitions, targets: np.ndarray, parallel: Runner
    ) -> None:
        super().__init__(problem, partitions)
        self.targets = targets
        self.inner = list(parallel(self._measure, [(self.trials, r) for r in self._inner_rows()]))

    def _measure(self, stretches: list[slice], rows: np.ndarray) -> np.ndarray:
        targets = [self.targets[:, stretch].T for stretch in stretches]
        signal, centre = self._signal(stretches), np.zeros(len(self.targets))
        moments = ResponseMoments.measure(signal, _gather(rows, stretches), targets, centre)
        return moments.cross(self.problem.pad)

    def of(self, members: Collection[int]) -> np.ndarray:
        """Return y'Z over some partitions, of shape (n_channels, n_columns)."""
        parts = [self.inner[member] for member in members]
        if self.near_cut.any():
            parts.append(self._measure(self.partitions.stretches(members), self.near_cut))
        return sum(parts[1:], start=parts[0])


class Grams(_Sums):
    """Products of the columns with each other."""

    def __init__(self, problem: ScaledData, partitions: Partitions, parallel: Runner) -> None:
        super().__init__(problem, partitions)
        signal = self._signal(self.trials)
        self.rows = signal.all_rows()
        tasks = [(signal, rows) for rows in self._inner_rows()]
        self.inner = list(parallel(FeatureMoments.measure, tasks))

    def within(self, rows: np.ndarray) -> Self:
        """Keep only ``rows``."""
        result = copy.copy(self)
        result.rows, result.inner = rows, [moments.within(rows) for moments in self.inner]
        return result

    def of(self, members: Collection[int]) -> np.ndarray:
        """Return Z'Z over some partitions, of shape (n_columns, n_columns)."""
        stretches = self.partitions.stretches(members)
        signal, rows = self._signal(stretches), _gather(self.rows, stretches)
        products = np.sum([self.inner[member].products for member in members], axis=0)
        if (near_cut := rows & _gather(self.near_cut, stretches)).any():
            products += FeatureMoments.measure(signal, near_cut).products
        return FeatureMoments(signal, rows, products).gram(self.problem.pad)
