"""P-values of a map of statistics: point by point, and over clusters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._utils import permutation_pvalue, run_tasks, tie_threshold
from .linear_model import DesignMap
from .sign_flips import TMap

# Draws in one parallel task, and points in one. The latter bounds the memory.
_BATCH, _POINTS = 500, 2048
# Values computed at a time: 1 MB, which stays in the processor's cache.
_AT_ONCE = 2**17
# TFCE visits every step up to the largest t, which is unbounded when subjects agree.
_TFCE_STEP, _TFCE_MAX_T = 0.2, 100.0

Map = TMap | DesignMap


def point_blocks(values: np.ndarray) -> list[np.ndarray]:
    """Cut the last axis, which is points, into views of a size that is cheap to copy."""
    return [values[..., start : start + _POINTS] for start in range(0, values.shape[-1], _POINTS)]


def _drawn(tmap: Map, draws: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the maps under ``draws``, a few at a time."""
    size = max(1, _AT_ONCE // (len(tmap.tested) * (4 if isinstance(tmap, DesignMap) else 1)))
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


@dataclass(frozen=True)
class _Clusters:
    """Finds the clusters of many maps in one graph, some ten times quicker than map by map.

    ``edges`` joins each point to its later neighbours. Without a ``threshold``, it is TFCE.
    """

    edges: sparse.csr_matrix
    threshold: float | None
    two_sided: bool

    def label(self, maps: np.ndarray, height: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat positions in (n_maps, n_points) beyond ``height``, and their clusters."""
        found = np.flatnonzero((np.abs(maps) if self.two_sided else maps) > height)
        points, flat = found % maps.shape[1], maps.ravel()
        node = np.full(maps.size, -1, dtype=np.int32)
        node[found] = np.arange(len(found))
        rows = self.edges[points].tocoo()
        first, second = rows.row, node[(found - points)[rows.row] + rows.col]
        positive = flat[found] > 0
        joined = (second >= 0) & (positive[first] == positive[second])
        pairs = (np.ones(joined.sum()), (first[joined], second[joined]))
        graph = sparse.csr_matrix(pairs, shape=(len(found), len(found)))
        return found, connected_components(graph, directed=False)[1]

    def strengths(self, maps: np.ndarray) -> np.ndarray:
        """Return the mass of each point's cluster, or its enhanced value."""
        strength = np.zeros(maps.size)
        if self.threshold is not None:
            found, labels = self.label(maps, self.threshold)
            strength[found] = np.abs(np.bincount(labels, maps.ravel()[found]))[labels]
            return strength.reshape(maps.shape)
        for height in np.arange(_TFCE_STEP, min(np.abs(maps).max(), _TFCE_MAX_T), _TFCE_STEP):
            found, labels = self.label(maps, height)
            strength[found] += np.sqrt(np.bincount(labels))[labels] * height**2 * _TFCE_STEP
        return strength.reshape(maps.shape)

    def largest(self, tmap: Map, draws: np.ndarray) -> np.ndarray:
        """Return the greatest strength under each draw."""
        maps = map(tmap.comparable, _drawn(tmap, draws))
        return np.concatenate([self.strengths(each).max(axis=1) for each in maps])


def cluster_test(
    tmap: Map,
    neighbours: sparse.coo_matrix,
    kinds: list[np.ndarray],
    *,
    threshold: float | None,
    two_sided: bool,
    n_jobs: int | None,
    progress: bool,
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Correct by cluster mass, or by TFCE if ``threshold`` is None.

    Points are (channel, lag) in C order. Returns their p-values, the points of each cluster
    (none for TFCE), and the null of the largest mass or enhanced value.
    """
    n_lags = len(tmap.tested) // neighbours.shape[0]
    later = sparse.triu((neighbours + neighbours.T) != 0, k=1).astype(float)
    edges = sparse.kronsum(sparse.eye(n_lags, k=1), later, format="csr")
    edges.eliminate_zeros()
    finder, heights = _Clusters(edges, threshold, two_sided), tmap.comparable(tmap.observed)[None]
    observed = finder.strengths(heights)[0]
    clusters: list[np.ndarray] = []
    if not observed.any():
        return np.ones(len(observed)), clusters, np.zeros(1)
    if threshold is not None:
        found, labels = finder.label(heights, threshold)
        ends = np.cumsum(np.bincount(labels))[:-1]
        clusters = np.split(found[np.argsort(labels, kind="stable")], ends)
    tasks = [(tmap, own[k : k + _BATCH]) for own in kinds for k in range(0, len(own), _BATCH)]
    drawn = run_tasks(finder.largest, tasks, desc="Permutations", n_jobs=n_jobs, progress=progress)
    null = np.r_[observed.max(), _widest(np.split(np.concatenate(list(drawn)), len(kinds)))]
    return permutation_pvalue(null, observed), clusters, null
