"""One subject's scores: each segment's products of the added columns with the residual.

Both are whitened, and both have had the lagged baseline taken out. So has their mean in each
segment of each trial: two signals that drift would otherwise agree by chance in many segments at
once. Kernels are written in cosines of the lag, so that a preference for smooth ones is a weight on
each cosine.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, linalg

from ...._engine import SegmentSums

N_WIDTHS = 3
#: The subjects' mean kernel is tested on this many cosines, the slowest, to keep summaries small.
N_SHARED = 128
# What the flips lose to the baseline is made of traces, which this many vectors estimate.
_N_PROBES, _N_LEVERAGES = 6, 8
# This share of each column's squares keeps collinear ones solvable. A column that keeps less than
# _NOTHING_NEW of its squares lies within the baseline.
_JITTER, _NOTHING_NEW = 1e-11, 1e-8
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Contrast:
    """The columns of the lag matrix in one test, and the number of lags of each added feature."""

    baseline: np.ndarray
    added: np.ndarray
    sizes: np.ndarray

    @cached_property
    def columns(self) -> np.ndarray:
        """The baseline's columns, then the added ones."""
        return np.r_[self.baseline, self.added]

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(np.concatenate([np.arange(n) for n in self.sizes]), kind="stable")

    @cached_property
    def _transforms(self) -> list[np.ndarray]:
        return [fft.dct(np.eye(n), norm="ortho", axis=0) for n in self.sizes]

    @property
    def cosines(self) -> np.ndarray:
        """The orthogonal matrix from the added lags to their cosines, the slowest first."""
        return linalg.block_diag(*self._transforms)[self._order]

    def in_cosines(self, values: np.ndarray) -> np.ndarray:
        """Return ``values @ cosines.T``, a feature at a time, for (n_rows, n_added) values."""
        parts = zip(np.split(values, self.sizes.cumsum()[:-1], 1), self._transforms, strict=True)
        return np.take(np.hstack([part @ own.T for part, own in parts]), self._order, axis=1)

    @cached_property
    def priors(self) -> np.ndarray:
        """Each cosine's variance in rough, middling and smooth kernels: (N_WIDTHS, n_added)."""
        parts = []
        for n in self.sizes:
            widths = np.array([0, np.sqrt(n / 16), n / 8])
            parts.append(np.exp(-(np.outer(widths, np.pi * np.arange(n) / n) ** 2) / 2))
        return np.hstack(parts)[:, self._order]

    @cached_property
    def peaks(self) -> np.ndarray:
        """Kernels with one broad peak, at 9 latencies: (9, n_shared cosines, n_added features)."""
        result, cosines = [], self.cosines[:N_SHARED]
        for latency in np.linspace(0, 1, 9):
            places = ((np.arange(n) + 0.5) / n for n in self.sizes)
            peaks = (np.exp(-((8 * (own - latency)) ** 2) / 2)[:, None] for own in places)
            result.append(cosines @ linalg.block_diag(*peaks))
        return np.array(result)

    @cached_property
    def probes(self) -> np.ndarray:
        """Kernels whose outer products sum to about each prior: (n_added, N_WIDTHS * n_probes)."""
        count = len(self.added)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, 1))
        sums = signs * (np.arange(count)[:, None] % _N_PROBES == np.arange(min(count, _N_PROBES)))
        return self.cosines.T @ np.hstack([np.sqrt(own)[:, None] * sums for own in self.priors])


def _factor(gram: np.ndarray, sizes: np.ndarray, jitter: float = _JITTER) -> np.ndarray:
    """Return the Cholesky factor of ``gram``, after adding a share of ``sizes`` to its diagonal."""
    try:
        padded = gram.copy()
        padded[np.diag_indices(len(gram))] += np.where(sizes > 0, jitter * sizes, 1)
        return linalg.cholesky(padded.T, lower=True, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        if jitter > 1:
            raise
        return _factor(gram, sizes, 30 * jitter)


class Baseline:
    """The least-squares fit of some ``columns`` of a lag matrix whose Z'Z is ``gram``."""

    def __init__(self, gram: np.ndarray, columns: np.ndarray) -> None:
        self.gram, self.columns = gram, columns
        # A lag that no trial is long enough for has rounding error in place of squares.
        self.sizes = np.maximum(gram.diagonal(), 1e-3 * gram.diagonal().max())
        self._factor = _factor(gram[np.ix_(columns, columns)], self.sizes[columns])

    def coordinates(self, products: np.ndarray, trans: str = "N") -> np.ndarray:
        """Turn products with the columns into those with an orthonormal basis of them."""
        return linalg.solve_triangular(self._factor, products, trans, True, check_finite=False)

    def weights(self, products: np.ndarray) -> np.ndarray:
        """Return the weights that best predict whatever has these products with the columns."""
        return self.coordinates(self.coordinates(products), "T")

    def remove_from(self, added: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates of the columns ``added``, and Z'Z of what is left of them."""
        within = self.coordinates(self.gram[np.ix_(self.columns, added)])
        return within, self.gram[np.ix_(added, added)] - within.T @ within


class Loudness:
    """How the variance of the noise changes over the rows, from the ``residual`` of some channels.

    ``variances`` is laid out as a series. ``in_baseline`` is its mean, weighted by each row's
    leverage in the baseline, which the squares of random vectors in the baseline's span estimate.
    """

    def __init__(self, residual: np.ndarray, sums: SegmentSums, baseline: Baseline) -> None:
        totals = np.einsum("bts,bts->s", residual, residual)
        scales = 1 / np.where(totals > 0, totals, np.inf)
        self.variances = np.einsum("bts,bts,s->bt", residual, residual, scales)[..., None]
        count = len(baseline.columns)
        draws = np.random.default_rng(0).choice([-1.0, 1.0], (count, _N_LEVERAGES))
        spanned = sums.predict(baseline.coordinates(draws, "T"), baseline.columns)
        leverages = np.einsum("bts,bts->bt", spanned, spanned)
        self.in_baseline = np.vdot(leverages, self.variances) / max(leverages.sum(), _TINY)


class Added:
    """What is left of a contrast's added columns beyond its baseline, on one set of rows.

    ``raw`` is Z'Z per row of the same without whitening, which gives the size of an effect.
    """

    def __init__(
        self, contrast: Contrast, sums: SegmentSums, baseline: Baseline, raw: np.ndarray
    ) -> None:
        self._contrast, self._sums, self._baseline = contrast, sums, baseline
        within, gram = baseline.remove_from(contrast.added)
        sizes, starts = baseline.sizes[contrast.added], contrast.sizes.cumsum() - contrast.sizes
        left = np.add.reduceat(gram.diagonal(), starts)
        new = left > _NOTHING_NEW * np.add.reduceat(sizes, starts)
        self.is_new = bool(new.any())
        # Each added feature gets the same say, whatever its units and its likeness to the baseline.
        scales = new / np.sqrt(np.where(new, left / contrast.sizes, 1))
        self._scales = np.repeat(scales, contrast.sizes)[:, None]
        self._weights = baseline.coordinates(within, "T")
        self._factor, self._raw = _factor(gram, sizes, _NOTHING_NEW / 10), raw
        probes = self._scales * contrast.probes
        self._probes = sums.predict(np.vstack([-self._weights @ probes, probes]), contrast.columns)
        squares = sums.squares(self._probes[..., : probes.shape[1] // N_WIDTHS]).sum(axis=1)
        #: Each segment's share of the columns' squares.
        self.shares = squares / max(squares.sum(), _TINY)

    def _overlap(self, noise: Loudness) -> np.ndarray:
        """Say what the flips lose to the baseline, as (N_WIDTHS, n_segments, n_segments).

        The columns are orthogonal to the baseline, but no longer once some segments are flipped,
        and the residual holds nothing of that part. With the flipped columns z, the projection H on
        the baseline and the noise's variances V, the expected energy is z'Vz - 2 z'VHz + z'HVHz.
        That is ``1 - signs @ overlap @ signs`` times z'Vz.
        """
        sums, count = self._sums, self._sums.n_segments
        probes, weighted = self._probes, sums.times(self._probes, noise.variances)
        products = sums.products(np.concatenate([probes, weighted], axis=2), self._baseline.columns)
        size, width = products.shape[1:]
        parts = self._baseline.coordinates(products.transpose(1, 0, 2).reshape(size, count * width))
        parts = parts.reshape(size, count, 2, N_WIDTHS, width // (2 * N_WIDTHS))
        plain, loud = parts.transpose(2, 3, 1, 0, 4).reshape(2, N_WIDTHS, count, -1)
        lost = plain @ (2 * loud - noise.in_baseline * plain).transpose(0, 2, 1)
        totals = np.einsum("bts,bts->s", probes, weighted).reshape(N_WIDTHS, -1).sum(axis=1)
        return lost / np.maximum(totals, _TINY)[:, None, None]

    def _explained(self, scores: np.ndarray, kept: float) -> np.ndarray:
        """Estimate the variance that the columns explain, from products of different segments.

        ``scores`` has the shape (n_channels, n_segments, n_added).
        """
        flat = scores.reshape(-1, scores.shape[2])
        kernels = linalg.cho_solve((self._factor, True), flat.T, check_finite=False).T
        spread, kernels = (own.reshape(scores.shape) for own in (kernels @ self._raw, kernels))
        whole = np.einsum("ca,ca->c", kernels.sum(axis=1), spread.sum(axis=1))
        by_chance = np.einsum("cka,cka->c", kernels, spread) / kept
        return (whole - by_chance) / max(1 - self.shares @ self.shares / kept, 0.1)

    def summarize(self, products: np.ndarray, noise: Loudness) -> dict[str, np.ndarray]:
        """Reduce the residual's products with ``contrast.columns``, one channel to a row.

        ``products`` has the shape (n_segments, n_columns, n_channels). The result has

        * ``pairs`` (n_channels, N_WIDTHS, n_pairs): products of two segments' scores under each
          prior, for the upper triangle, in units of the sum of the diagonal;
        * ``scores`` (n_channels, n_segments, n_cosines): the scores of the slowest cosines;
        * ``explained`` (n_channels,): a variance, in the units of ``y`` squared;
        * ``overlap`` (1, N_WIDTHS, n_segments, n_segments): what the flips lose to the baseline.
        """
        contrast, count = self._contrast, len(self._contrast.baseline)
        scores = products[:, count:] - self._weights.T @ products[:, :count]
        scores, scales = np.ascontiguousarray(scores.transpose(2, 0, 1)), self._scales[:, 0]
        scores[..., scales == 0] = 0
        overlap = self._overlap(noise)
        explained = self._explained(scores, max(1 - np.trace(overlap[0]), 0.1))
        scores *= scales
        scores = contrast.in_cosines(scores.reshape(-1, len(scales))).reshape(scores.shape)
        pairs = np.stack(
            [(scores * own) @ scores.swapaxes(1, 2) for own in contrast.priors], axis=1
        )
        energies = np.maximum(np.trace(pairs, axis1=2, axis2=3), _TINY)
        first, second = np.triu_indices(len(products), 1)
        shared = scores[..., :N_SHARED] / np.sqrt(energies[:, 1, None, None])
        return {
            "pairs": (pairs[..., first, second] / energies[..., None]).astype(np.float32),
            "scores": shared.astype(np.float32),
            "explained": explained,
            "overlap": overlap[None],
        }
