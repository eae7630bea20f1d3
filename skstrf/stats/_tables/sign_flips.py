"""The one-sample t at many points, and its null under flips of the subjects' signs."""

import numpy as np

from .linear_model import t_to_z


def are_exhaustive(n_permutations: int, n_subjects: int, two_sided: bool) -> bool:
    """Whether that many flips cover all there are. In a two-sided test, mirror images are one."""
    return 2 ** (n_subjects - two_sided) <= n_permutations + 1


def draw_signs(
    count: int, n_subjects: int, two_sided: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return up to ``count`` rows of signs: at random, or all but the observed ones."""
    if are_exhaustive(count, n_subjects, two_sided):
        flips = np.arange(2 ** (n_subjects - two_sided))[:, None] >> np.arange(n_subjects) & 1
    else:
        flips = rng.integers(2, size=(count + 1, n_subjects))
    return 1.0 - 2 * flips[1:]


class TMap:
    """One-sample t for each column of (n_subjects, n_points), skipping NaN.

    Counts and sums of squares do not change when signs flip, so only the sums are needed.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.counts = np.sum(~np.isnan(values), axis=0)
        self.tested = self.counts >= 2
        filled = np.nan_to_num(values) * self.tested
        norms = np.linalg.norm(filled, axis=0)
        self.data = filled / np.where(norms > 0, norms, 1)
        self._norms, self.observed = norms, self.data.sum(axis=0)
        self._n = np.maximum(self.counts, 2)
        self._incomplete = np.flatnonzero(self._n < len(values))

    def _t(self, sums: np.ndarray) -> np.ndarray:
        """Return t from the column sums of ``data``, whose sums of squares are 1."""
        spread = np.maximum(self._n - sums**2, 1e-12)
        return sums * np.sqrt((self._n - 1) / spread)

    def describe(self) -> dict[str, np.ndarray]:
        """Return t, its degrees of freedom and the effect's size at each point."""
        statistic = np.where(self.tested, self._t(self.observed), np.nan)
        spread = np.sqrt(np.maximum(self._n - self.observed**2, 0) / (self._n - 1))
        return {
            "statistic": statistic,
            "dof": np.maximum(self.counts - 1, 0),
            "error": np.where(self.tested, self._norms * spread / self._n, np.nan),
            "effect_size": statistic / np.sqrt(self._n),
        }

    def drawn(self, signs: np.ndarray) -> np.ndarray:
        """Return the sums under each row of signs, as (n_draws, n_points)."""
        return signs @ self.data

    def comparable(self, sums: np.ndarray) -> np.ndarray:
        """Return t with every column on the degrees of freedom of the whole group.

        A column that few subjects have would otherwise own the maximum through its heavy tails.
        """
        t = self._t(sums)
        if self._incomplete.size:
            z = t_to_z(t[..., self._incomplete], self._n[self._incomplete] - 1)
            full = len(self.data) - 1
            squared = full * np.expm1((z * (8 * full + 3) / (8 * full + 1)) ** 2 / full)
            t[..., self._incomplete] = np.sign(z) * np.sqrt(squared)
        return t
