"""Sign-flip nulls of t maps: point by point, and over clusters through MNE."""

import inspect
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import permutation_pvalue, run_tasks, tie_threshold

_BATCH = 250
_TFCE = {"start": 0.0, "step": 0.2, "e_power": 0.5, "h_power": 2}
# TFCE visits every step up to the largest t, which is unbounded when subjects agree.
_TFCE_MAX_T = 100.0


class TMap:
    """One-sample t for each column of (n_subjects, n_points), skipping NaN.

    Counts and sums of squares do not change when signs flip, so only the sums are needed.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.n_subjects = len(values)
        self.counts = np.sum(~np.isnan(values), axis=0)
        self.tested = self.counts >= 2
        filled = np.nan_to_num(values) * self.tested
        norms = np.linalg.norm(filled, axis=0)
        self.data = filled / np.where(norms > 0, norms, 1)
        self._n = np.maximum(self.counts, 2)
        self._incomplete = np.flatnonzero(self._n < self.n_subjects)
        self.limit = np.inf

    def t(self, sums: np.ndarray) -> np.ndarray:
        """Return t from the column sums of ``data``, whose sums of squares are 1."""
        spread = np.maximum(self._n - sums**2, 1e-12)
        return sums * np.sqrt((self._n - 1) / spread)

    def comparable(self, sums: np.ndarray) -> np.ndarray:
        """Return t with every column on the degrees of freedom of the whole group.

        A column that few subjects have would otherwise own the maximum through its heavy
        tails. The conversion is Wallace's normal approximation of t, and its inverse.
        """
        t = self.t(sums)
        if self._incomplete.size:
            own, dof, full = t[..., self._incomplete], self._n[self._incomplete] - 1, len(self) - 1
            shrink = (8 * dof + 1) / (8 * dof + 3) * (8 * full + 3) / (8 * full + 1)
            squared = full * np.expm1(shrink**2 * dof / full * np.log1p(own**2 / dof))
            t[..., self._incomplete] = np.sign(own) * np.sqrt(squared)
        return np.clip(t, -self.limit, self.limit)

    def __len__(self) -> int:
        return self.n_subjects

    def __call__(self, flipped: np.ndarray) -> np.ndarray:
        return self.comparable(flipped.sum(axis=0))


def pointwise_test(
    tmap: TMap, *, two_sided: bool, n_permutations: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return p-values, uncorrected and corrected by the maximum t, and that maximum's null."""
    n_free = len(tmap) - two_sided
    if 2**n_free <= n_permutations + 1:
        flips = np.arange(2**n_free)[:, None] >> np.arange(len(tmap)) & 1
    else:
        flips = rng.integers(2, size=(n_permutations + 1, len(tmap)))
        flips[0] = 0
    fold = np.abs if two_sided else np.positive
    sums = tmap.data.sum(axis=0)
    as_large, maxima = np.zeros(len(sums)), []
    for start in range(0, len(flips), _BATCH):
        flipped = (1.0 - 2 * flips[start : start + _BATCH]) @ tmap.data
        as_large += np.sum(fold(flipped) >= tie_threshold(fold(sums)), axis=0)
        maxima.append(fold(tmap.comparable(flipped))[:, tmap.tested].max(axis=1))
    null, uncorrected = np.concatenate(maxima), as_large / len(flips)
    corrected = permutation_pvalue(null, fold(tmap.comparable(sums)))
    return uncorrected, np.maximum(corrected, uncorrected), null


def _run_mne(
    tmap: TMap, adjacency: Any, threshold: Any, tail: int, n_permutations: int, seed: int
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Return MNE's statistic, its clusters, and its null without the observed value."""
    from mne.stats import permutation_cluster_1samp_test as test

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No clusters found|threshold.*is more extreme")
        statistic, clusters, _, null = test(
            tmap.data.copy(),
            threshold=threshold,
            n_permutations=n_permutations + 1,
            tail=tail,
            stat_fun=tmap,
            adjacency=adjacency,
            n_jobs=1,
            out_type="indices",
            buffer_size=None,
            verbose="error",
            **{"rng" if "rng" in inspect.signature(test).parameters else "seed": seed},
        )
    return statistic, [np.ravel(cluster) for cluster in clusters], np.abs(null[1:])


def cluster_test(
    tmap: TMap,
    neighbours: sparse.coo_matrix,
    *,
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

    n_lags = tmap.data.shape[1] // neighbours.shape[0]
    adjacency = combine_adjacency(neighbours.astype(float), n_lags)
    if threshold is None:
        tmap.limit = _TFCE_MAX_T
    # Batches of a fixed size, each with its own seed, make the result independent of n_jobs.
    if 2 ** (len(tmap) - two_sided) <= n_permutations + 1:
        sizes = [n_permutations]
    else:
        sizes = np.diff([*range(0, n_permutations, _BATCH), n_permutations]).tolist()
    setting = (tmap, adjacency, threshold or dict(_TFCE), 0 if two_sided else 1)
    tasks = [(*setting, size, int(rng.integers(2**31))) for size in sizes]
    results = list(run_tasks(_run_mne, tasks, desc="Sign flips", n_jobs=n_jobs, progress=progress))
    statistic, clusters, _ = results[0]
    if threshold is None:
        observed, clusters = np.abs(statistic), []
    else:
        observed = np.zeros(len(statistic))
        for points in clusters:
            observed[points] = abs(statistic[points].sum())
    null = np.concatenate([[observed.max()], *(result[2] for result in results)])
    return permutation_pvalue(null, observed), clusters, null
