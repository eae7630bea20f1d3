"""Carry out every run for every channel, and average the kernels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from joblib import effective_n_jobs

from ..._utils import progress_bar, require_memory, run_tasks
from . import l1, l2
from .layout import RowLayout
from .partitions import Partitions
from .scaling import ScaledData
from .statistics import Crosses, Grams, Runner
from .walk import Descent, Rule, walk

_CHANNELS_PER_JOB = 64

Members = tuple[int, ...]
#: Begins a run, given the channel and the validation partition.
Starter = Callable[[int, int], Descent]
#: Channels that can share their runs' preparation, and what prepares a training set for them.
Group = tuple[np.ndarray, Callable[[Members], Starter]]


@dataclass(frozen=True)
class Result:
    """What the runs found.

    Attributes
    ----------
    weights : ndarray of shape (n_tests, n_channels, n_columns)
        The mean over the successful runs of each test partition; ``n_tests`` is 1 without any.
    n_steps, failed : ndarray of shape (n_channels, n_runs)
    """

    weights: np.ndarray
    n_steps: np.ndarray
    failed: np.ndarray


def _prepare_l1(
    problem: ScaledData,
    partitions: Partitions,
    crosses: dict[Members, np.ndarray],
    validation: list[RowLayout],
    delta: float,
    members: Members,
) -> Starter:
    layout = RowLayout(problem, partitions.stretches(members))
    outliers = l1.find_outliers(layout, delta)
    return lambda channel, v: l1.start(
        problem.spans,
        layout,
        outliers,
        crosses[members][channel],
        validation[v],
        problem.y.values[channel],
    )


def _prepare_l2(
    spans: np.ndarray,
    grams: Grams,
    crosses: dict[Members, np.ndarray],
    validation: list[np.ndarray],
    members: Members,
) -> Starter:
    gram = grams.of(members)
    diagonal = gram.diagonal().copy()
    return lambda channel, v: l2.start(
        spans, gram, diagonal, crosses[members][channel], validation[v], crosses[v,][channel]
    )


def _cross_sets(crosses: Crosses, sets: list[Members], parallel: Runner) -> dict:
    return dict(zip(sets, parallel(crosses.of, zip(sets)), strict=True))


def _groups_l1(
    problem: ScaledData,
    partitions: Partitions,
    sets: list[Members],
    parallel: Runner,
    delta: float,
) -> Iterator[Group]:
    y = problem.y.values
    signs = (y >= 0).view(np.int8) - (y < 0).view(np.int8)
    crosses = _cross_sets(Crosses(problem, partitions, signs, parallel), sets, parallel)
    validation = [RowLayout(problem, partitions.stretches([v])) for v in range(partitions.count)]
    prepare = partial(_prepare_l1, problem, partitions, crosses, validation, delta)
    yield np.flatnonzero(problem.y.varies), prepare


def _groups_l2(
    problem: ScaledData, partitions: Partitions, sets: list[Members], parallel: Runner
) -> Iterator[Group]:
    y, singles = problem.y.values, [(v,) for v in range(partitions.count)]
    crosses = _cross_sets(Crosses(problem, partitions, y, parallel), sets + singles, parallel)
    by_gaps: dict[bytes, list[int]] = {}
    for channel in np.flatnonzero(problem.y.varies).tolist():
        by_gaps.setdefault(np.packbits(np.isnan(y[channel])).tobytes(), []).append(channel)
    all_grams = Grams(problem, partitions, parallel)
    for channels in by_gaps.values():
        grams = all_grams.within(~np.isnan(y[channels[0]]))
        validation = list(parallel(grams.of, zip(singles)))
        yield np.array(channels), partial(_prepare_l2, problem.spans, grams, crosses, validation)
        validation.clear()


def _work(
    prepare: Callable[[Members], Starter],
    members: Members,
    todo: list[tuple[int, int, int]],
    counts: np.ndarray,
    active: np.ndarray,
    rule: Rule,
) -> list[tuple[int, int, np.ndarray | None]]:
    """Walk each (channel, run, validation partition) of one training set.

    ``counts`` has the measured samples, as (n_partitions, n_channels).
    """
    start, n_rows, done = prepare(members), counts[list(members)].sum(axis=0), []
    for channel, run, v in todo:
        possible = n_rows[channel] and counts[v, channel] and not rule.cancelled
        moves = walk(start(channel, v), active, n_rows[channel], rule) if possible else None
        done.append((channel, run, moves))
    return done


def _check_memory(
    problem: ScaledData, n_partitions: int, n_sets: int, error: str, jobs: int
) -> None:
    n_columns, at_once = problem.n_columns, min(jobs, n_sets * len(problem.y.values))
    n_values = (n_sets + 4 * n_partitions) * len(problem.y.values) * n_columns
    remedy = "Use fewer features, lags, partitions or jobs, or fit fewer channels at a time."
    if error == "l2":
        n_values += (n_partitions + at_once) * n_columns**2
        remedy += ' error="l1" needs far less memory for many weights.'
    else:
        n_values += (1 + at_once) * problem.x.values.size
    require_memory(8 * n_values, what=f"Boosting {n_columns:,} weights per channel", remedy=remedy)


def boost(
    problem: ScaledData,
    partitions: Partitions,
    runs: np.ndarray,
    rule: Rule,
    *,
    error: str,
    n_jobs: int | None,
    progress: bool,
) -> Result:
    """Do the ``runs``, which are rows of (test, validation) partitions, for every channel."""
    # Swapping the test and the validation partition leaves the same training set.
    sets: dict[Members, list[int]] = {}
    for run, held_out in enumerate(runs.tolist()):
        sets.setdefault(tuple(sorted({*range(partitions.count)} - {*held_out})), []).append(run)
    n_channels, n_workers = len(problem.y.values), effective_n_jobs(n_jobs)
    _check_memory(problem, partitions.count, len(sets), error, n_workers)
    tests = np.maximum(runs[:, 0], 0)
    weights = np.zeros((tests[-1] + 1, n_channels, problem.n_columns))
    n_steps = np.zeros((n_channels, len(runs)), dtype=np.int64)
    failed = np.ones((n_channels, len(runs)), dtype=bool)
    if not (problem.x.varies.any() and problem.y.varies.any()):
        return Result(weights, n_steps, failed)

    measured = ~np.isnan(problem.y.values)
    counts = np.array(
        [
            sum(np.count_nonzero(measured[:, s], axis=1) for s in partitions.stretches([label]))
            for label in range(partitions.count)
        ]
    )

    def jobs(channels: np.ndarray, prepare: Callable[[Members], Starter]) -> Iterator[tuple]:
        n_parts = max(
            n_workers // math.gcd(n_workers, len(sets)), -(-len(channels) // _CHANNELS_PER_JOB)
        )
        for members, own in sets.items():
            for part in np.array_split(channels, min(n_parts, len(channels))):
                todo = [(c, run, runs[run, 1]) for run in own for c in part]
                yield prepare, members, todo, counts, problem.x.varies, rule

    groups = partial(_groups_l1, delta=rule.delta) if error == "l1" else _groups_l2
    total = len(runs) * np.count_nonzero(problem.y.varies)
    parallel = partial(run_tasks, n_jobs=n_jobs, prefer="threads", batch_size=1)
    with progress_bar(desc="Boosting", enabled=progress, total=total, unit="run") as bar:
        try:
            for group in groups(problem, partitions, list(sets), parallel):
                for done in parallel(_work, jobs(*group)):
                    for channel, run, moves in done:
                        if moves is not None:
                            np.add.at(weights[tests[run], channel], moves["column"], moves["step"])
                            n_steps[channel, run] = np.count_nonzero(moves["step"])
                            failed[channel, run] = False
                    bar.update(len(done))
        finally:
            # Threads cannot be interrupted, so after Ctrl-C they have to be told.
            rule.cancelled = True
    successes = (~failed).reshape(n_channels, len(weights), -1).sum(axis=2)
    weights /= np.maximum(successes, 1).T[:, :, None]
    return Result(weights, n_steps, failed)
