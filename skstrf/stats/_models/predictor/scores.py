"""One subject's scores: each segment's products of the added columns with the residual.

Both are whitened, and both have had the lagged baseline and each trial's mean taken out. Kernels
are written in cosines of the lag, so that a preference for smooth ones is a weight on each cosine.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, linalg

from ...._engine import SegmentSums

N_WIDTHS = 3
#: The subjects' mean kernel is tested on this many cosines, the slowest, to keep summaries small.
N_SHARED = 128
# What the flips lose to the baseline is a trace, which this many sums of cosines estimate.
_N_PROBES = 6
# This share of each column's squares keeps collinear ones solvable. A column that keeps less than
# _NOTHING_NEW of its squares lies within the baseline.
_JITTER, _NOTHING_NEW = 1e-11, 1e-8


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
    def cosines(self) -> np.ndarray:
        """The orthogonal matrix from the added lags to their cosines, the slowest first."""
        blocks = (fft.dct(np.eye(n), norm="ortho", axis=0) for n in self.sizes)
        return linalg.block_diag(*blocks)[self._order]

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
        result = []
        for latency in np.linspace(0, 1, 9):
            places = ((np.arange(n) + 0.5) / n for n in self.sizes)
            peaks = (np.exp(-((8 * (own - latency)) ** 2) / 2)[:, None] for own in places)
            result.append(self.cosines[:N_SHARED] @ linalg.block_diag(*peaks))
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
        padded = gram + np.diag(np.where(sizes > 0, jitter * sizes, 1))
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

    @cached_property
    def losses(self) -> tuple[np.ndarray, np.ndarray]:
        """Say what the flips lose to the baseline, and what each segment holds of the columns.

        The columns are orthogonal to the baseline, but no longer once some segments are flipped,
        and the residual holds nothing of that part. Signs ``f`` keep ``1 - f @ overlap @ f`` of the
        expected energy. Returns ``overlap``, of shape (N_WIDTHS, n_segments, n_segments), and the
        segments' shares, of shape (N_WIDTHS, n_segments).
        """
        contrast, sums, count = self._contrast, self._sums, self._sums.n_segments
        probes = self._scales * contrast.probes
        series = sums.predict(np.vstack([-self._weights @ probes, probes]), contrast.columns)
        products = sums.products(series, contrast.baseline).transpose(1, 0, 2)
        parts = self._baseline.coordinates(products.reshape(-1, count * probes.shape[1]))
        parts = np.concatenate(
            [parts.reshape(products.shape), sums.intercept_products(series).transpose(1, 0, 2)]
        )
        parts = parts.reshape(len(parts), count, N_WIDTHS, -1).transpose(2, 1, 0, 3)
        parts = parts.reshape(N_WIDTHS, count, -1)
        squares = sums.squares(series).reshape(count, N_WIDTHS, -1).sum(axis=2).T
        totals = np.maximum(squares.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return parts @ parts.transpose(0, 2, 1) / totals[..., None], squares / totals

    def _explained(self, scores: np.ndarray) -> np.ndarray:
        """Estimate the variance that the columns explain, from products of different segments."""
        overlap, shares = (own[0] for own in self.losses)
        flat = scores.reshape(len(scores), -1)
        kernels = linalg.cho_solve((self._factor, True), flat, check_finite=False)
        spread, kernels = (own.reshape(scores.shape) for own in (self._raw @ kernels, kernels))
        whole = np.einsum("ac,ac->c", kernels.sum(axis=1), spread.sum(axis=1))
        kept = 1 - np.trace(overlap)
        by_chance = np.einsum("akc,akc->c", kernels, spread) / kept
        return (whole - by_chance) / max(1 - shares @ shares / kept, 0.1)

    def summarize(self, products: np.ndarray) -> dict[str, np.ndarray]:
        """Reduce the residual's products with ``contrast.columns``, one channel to a row.

        ``products`` has the shape (n_segments, n_columns, n_channels). The result has

        * ``pairs`` (n_channels, N_WIDTHS, n_pairs): products of two segments' scores under each
          prior, for the upper triangle, in units of the sum of the diagonal;
        * ``scores`` (n_channels, n_segments, n_cosines): the scores of the slowest cosines;
        * ``explained`` (n_channels,): a variance, in the units of ``y`` squared.
        """
        contrast, count = self._contrast, len(self._contrast.baseline)
        scores = products[:, count:] - self._weights.T @ products[:, :count]
        explained = self._explained(scores.transpose(1, 0, 2) * (self._scales > 0)[..., None])
        scores = np.ascontiguousarray(
            (contrast.cosines @ (self._scales * scores)).transpose(2, 0, 1)
        )
        pairs = (scores[:, None] * contrast.priors[:, None]) @ scores.transpose(0, 2, 1)[:, None]
        energies = np.maximum(np.trace(pairs, axis1=2, axis2=3), np.finfo(float).tiny)
        first, second = np.triu_indices(len(products), 1)
        shared = scores[..., :N_SHARED] / np.sqrt(energies[:, 1, None, None])
        return {
            "pairs": (pairs[..., first, second] / energies[..., None]).astype(np.float32),
            "scores": shared.astype(np.float32),
            "explained": explained,
        }
