"""P-values of a map of statistics: point by point, and over clusters through MNE."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from ..._inputs import Adjacency
from ..._utils import permutation_pvalue, run_tasks, tie_threshold
from .linear_model import DesignMap, draw_rearrangements
from .sign_flips import TMap, are_exhaustive

# Draws in one parallel task, and points in one. The latter bounds the memory.
_BATCH, _POINTS = 250, 2048
# Values computed at a time: 2 MB, which stay in the processor's cache.
_AT_ONCE = 2**18
_TFCE = {"start": 0.0, "step": 0.2, "e_power": 0.5, "h_power": 2}
# TFCE visits every step up to the largest t, which is unbounded when subjects agree.
_TFCE_MAX_T = 100.0

Map = TMap | DesignMap


def point_blocks(values: np.ndarray) -> list[np.ndarray]:
    """Cut (n_subjects, n_points) into views of a size that is cheap to copy."""
    return [values[:, start : start + _POINTS] for start in range(0, values.shape[1], _POINTS)]


def _drawn(tmap: Map, draws: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the maps under ``draws``, a few at a time."""
    per_draw = len(tmap.tested) * (draws.shape[-1] if isinstance(tmap, DesignMap) else 1)
    size = max(1, _AT_ONCE // per_draw)
    return (tmap.drawn(draws[start : start + size]) for start in range(0, len(draws), size))


def _widest(nulls: Any) -> np.ndarray:
    """Merge nulls of one size into that which gives the largest of their p-values."""
    return nulls[0] if len(nulls) == 1 else np.sort(nulls, axis=1).max(axis=0)


def _test_points(
    make_map: Callable[[np.ndarray], Map], values: np.ndarray, kinds: list[np.ndarray], fold: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's statistic and count of draws as large, and each draw's maximum."""
    tmap = make_map(values)
    threshold, untested = tie_threshold(fold(tmap.observed)), np.where(tmap.tested, 0, -np.inf)
    counts, maxima = np.zeros((len(kinds), len(threshold))), []
    for count, draws in zip(counts, kinds, strict=True):
        for maps in _drawn(tmap, draws):
            count += np.count_nonzero(fold(maps) >= threshold, axis=0)
            maxima.append((fold(tmap.comparable(maps)) + untested).max(axis=1))
    observed = fold(tmap.comparable(tmap.observed)) + untested
    return observed, counts.max(axis=0), np.concatenate(maxima).reshape(len(kinds), -1)


def pointwise_test(
    make_map: Callable[[np.ndarray], Map],
    values: np.ndarray,
    kinds: list[np.ndarray],
    *,
    two_sided: bool,
    n_jobs: int | None,
    progress: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return p-values, uncorrected and corrected by the maximum, and that maximum's null.

    ``kinds`` holds the draws of each kind of rearrangement. The largest p-value counts.
    """
    fold = np.abs if two_sided else np.positive
    tasks = [(make_map, block, kinds, fold) for block in point_blocks(values)]
    parts, counts, maxima = [], [], np.full((len(kinds), len(kinds[0])), -np.inf)
    for part, count, largest in run_tasks(
        _test_points, tasks, desc="Permutations", n_jobs=n_jobs, progress=progress
    ):
        parts.append(part)
        counts.append(count)
        np.maximum(maxima, largest, out=maxima)
    observed = np.concatenate(parts)
    null = np.r_[observed.max(), _widest(maxima)]
    uncorrected = (1 + np.concatenate(counts)) / len(null)
    return uncorrected, np.maximum(permutation_pvalue(null, observed), uncorrected), null


def _run_mne(
    tmap: Map,
    adjacency: Adjacency | None,
    threshold: float | None,
    tail: int,
    draws: Any,
    seed: int,
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Return MNE's statistic, its clusters, and its null without the observed value.

    For a ``TMap``, ``draws`` counts the sign flips that MNE is to make. MNE cannot permute a
    design, so there it flips a placeholder, with too many rows to exhaust, and is handed the
    observed map and then those of ``draws``.
    """
    from mne.stats import permutation_cluster_1samp_test as test

    if isinstance(tmap, TMap):
        data, count = tmap.data.copy(), draws
    else:
        data, count = np.zeros((_BATCH.bit_length() + 2, len(tmap.tested))), len(draws)
        maps = chain([tmap.observed], chain.from_iterable(_drawn(tmap, draws)))
    limit = _TFCE_MAX_T if threshold is None else np.inf

    def next_map(flipped: np.ndarray) -> np.ndarray:
        values = flipped.sum(axis=0) if isinstance(tmap, TMap) else next(maps)
        return np.clip(tmap.comparable(values), -limit, limit)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No clusters found|threshold.*is more extreme")
        statistic, clusters, _, null = test(
            data,
            threshold=threshold or dict(_TFCE),
            n_permutations=count + 1,
            tail=tail,
            stat_fun=next_map,
            adjacency=adjacency,
            n_jobs=1,
            out_type="indices",
            buffer_size=None,
            verbose="error",
            **{"rng" if "rng" in inspect.signature(test).parameters else "seed": seed},
        )
    return statistic, [np.ravel(cluster) for cluster in clusters], np.abs(null[1:])


def cluster_test(
    tmap: Map,
    neighbours: sparse.coo_matrix,
    *,
    n_subjects: int,
    threshold: float | None,
    two_sided: bool,
    n_permutations: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: bool,
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Correct by cluster mass, or by TFCE if ``threshold`` is None.

    Points are (channel, lag) in C order. Returns their p-values, the points of each cluster
    (none for TFCE), and the null of the largest mass or enhanced value.
    """
    from mne.stats import combine_adjacency

    n_lags = len(tmap.tested) // neighbours.shape[0]
    adjacency = combine_adjacency(neighbours.astype(float), n_lags)
    # Batches of a fixed size, each with its own seed, make the result independent of n_jobs.
    starts, n_kinds = range(0, n_permutations, _BATCH), 1
    batches: list[Any]
    if isinstance(tmap, DesignMap):
        kinds = draw_rearrangements(n_permutations, n_subjects, rng)
        batches, n_kinds = [draws[k : k + _BATCH] for draws in kinds for k in starts], len(kinds)
    elif are_exhaustive(n_permutations, n_subjects, two_sided):
        batches = [n_permutations]
    else:
        batches = np.diff([*starts, n_permutations]).tolist()
    setting = (tmap, adjacency, threshold, 0 if two_sided else 1)
    tasks = [(*setting, batch, int(rng.integers(2**31))) for batch in batches]
    results = run_tasks(_run_mne, tasks, desc="Permutations", n_jobs=n_jobs, progress=progress)
    statistic, clusters, first = next(results)
    drawn = np.concatenate([first, *(result[2] for result in results)])
    if threshold is None:
        observed, clusters = np.abs(statistic), []
    else:
        observed = np.zeros(len(statistic))
        for points in clusters:
            observed[points] = abs(statistic[points].sum())
    null = np.r_[observed.max(), _widest(np.split(drawn, n_kinds))]
    return permutation_pvalue(null, observed), clusters, null
