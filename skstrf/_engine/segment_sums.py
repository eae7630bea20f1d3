"""Lagged sums for each segment of the rows, with an intercept for each piece of one."""

import numpy as np
from scipy import fft

from .moments import FeatureMoments
from .signal import LaggedSignal


class SegmentSums:
    """The lag matrix Z, centred within each piece, as FFT blocks that each lie in one piece.

    A *piece* is a stretch of one segment in one trial. A *series* has a value for each row, laid
    out as (n_blocks, block length, n_series). It is centred within each piece too, and 0 wherever a
    block has no row.

    Parameters
    ----------
    trials : list of ndarray of shape (n_times, n_features)
        They are 0 outside their trial.
    lags : ndarray of shape (n_lags,)
        Consecutive, in samples.
    segments : ndarray of shape (n_rows,)
        Each row's segment, from 0 to ``n_segments - 1``.
    rows : ndarray of shape (n_rows,)
        The mask of the rows that count.
    """

    def __init__(
        self,
        trials: list[np.ndarray],
        lags: np.ndarray,
        segments: np.ndarray,
        rows: np.ndarray,
        n_segments: int,
    ) -> None:
        self._signal = signal = LaggedSignal(trials, lags, np.zeros(trials[0].shape[1]))
        self._rows, self.n_segments, n_lags = rows, n_segments, len(lags)
        edges = np.union1d(np.flatnonzero(np.diff(segments)) + 1, signal.offsets)
        # Blocks of about three windows waste little on overlap, and divide a usual piece evenly.
        usual = np.repeat(np.diff(edges), np.diff(edges))[:: max(1, len(rows) // 64)]
        length = int(np.median(usual)) + 1
        step = -(-length // -(-length // (3 * n_lags + 16)))
        self._n_fft = fft.next_fast_len(step + n_lags - 1, real=True)
        step = self._n_fft - n_lags + 1
        counts = -(-np.diff(edges) // step)
        piece = np.repeat(np.arange(len(counts)), counts)
        starts = edges[piece] + step * (np.arange(len(piece)) - (counts.cumsum() - counts)[piece])
        order = np.argsort(segments[starts], kind="stable")
        starts, stops = starts[order], edges[1:][piece[order]]

        places = starts[:, None] + np.arange(step)
        self._places = np.minimum(places, len(rows) - 1)
        self._keep = (places < stops[:, None]) & rows[self._places]
        is_first = np.diff(piece[order], prepend=-1) != 0
        self._firsts, self._piece = np.flatnonzero(is_first), is_first.cumsum() - 1
        self._segment = segments[starts]
        self._bounds = np.searchsorted(self._segment, np.arange(n_segments + 1))
        self._counts = np.maximum(np.add.reduceat(self._keep.sum(axis=1), self._firsts), 1)

        times = starts[:, None] - lags[-1] + np.arange(self._n_fft)
        trial = np.searchsorted(signal.offsets, starts, side="right") - 1
        first, last = signal.offsets[[trial, trial + 1], None]
        samples = np.concatenate(trials)[np.clip(times, 0, len(rows) - 1)]
        samples[(times < first) | (times >= last)] = 0
        self._spectra = np.ascontiguousarray(fft.rfft(samples, axis=1).transpose(1, 0, 2))

    def _means(self, sums: np.ndarray) -> np.ndarray:
        """Turn each block's sums into each piece's means."""
        return np.add.reduceat(sums, self._firsts) / self._counts[:, None]

    def _lagged(self, spectra: np.ndarray) -> np.ndarray:
        return fft.irfft(spectra, self._n_fft, axis=0)[self._signal.n_lags - 1 :: -1]

    def _features(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the spectra that ``columns`` need, and each one's feature among them and lag."""
        features, lags = np.divmod(columns, self._signal.n_lags)
        features, places = np.unique(features, return_inverse=True)
        return np.take(self._spectra, features, axis=2), places, lags

    def _centred(self, series: np.ndarray) -> np.ndarray:
        series[~self._keep] = 0
        series -= self._means(series.sum(axis=1))[self._piece, None]
        series[~self._keep] = 0
        return series

    def gram(self) -> np.ndarray:
        """Return Z'Z, of shape (n_columns, n_columns)."""
        gram = FeatureMoments.measure(self._signal, self._rows).gram(self._signal.centre)
        sums = self._lagged(self._spectra * self._transform(self._keep[..., None] * 1.0))
        means = self._means(sums.transpose(1, 2, 0).reshape(len(self._keep), -1))
        gram -= (means.T * self._counts) @ means
        return gram

    def series(self, values: np.ndarray) -> np.ndarray:
        """Lay out (n_rows, n_series)."""
        return self._centred(values[self._places])

    def times(self, series: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Multiply each row of a series by a factor, and centre the result."""
        return self._centred(series * factors)

    def predict(self, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the series ``Z[:, columns] @ weights``."""
        spectra, features, lags = self._features(columns)
        kernels = np.zeros((self._signal.n_lags, spectra.shape[2], weights.shape[1]))
        kernels[lags, features] = weights
        product = spectra @ fft.rfft(kernels, self._n_fft, axis=0)
        blocks = fft.irfft(product.transpose(1, 0, 2), self._n_fft, axis=1)
        return self._centred(blocks[:, self._signal.n_lags - 1 :])

    def _transform(self, series: np.ndarray) -> np.ndarray:
        spectra = fft.rfft(series.transpose(1, 0, 2), self._n_fft, axis=0)
        return np.conjugate(spectra, out=spectra)

    def total(self, series: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return ``Z[:, columns].T @ series``, of shape (n_columns, n_series)."""
        spectra, features, lags = self._features(columns)
        return self._lagged(spectra.transpose(0, 2, 1) @ self._transform(series))[lags, features]

    def products(self, series: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return each segment's part of :meth:`total`, as (n_segments, n_columns, n_series)."""
        spectra, features, lags = self._features(columns)
        spectra, transformed = spectra.transpose(0, 2, 1), self._transform(series)
        shape = len(spectra), self.n_segments, spectra.shape[1], series.shape[2]
        crossed = np.empty(shape, dtype=complex)
        for segment, own in enumerate(map(slice, self._bounds, self._bounds[1:])):
            np.matmul(spectra[..., own], transformed[:, own], out=crossed[:, segment])
        return self._lagged(crossed).transpose(1, 0, 2, 3)[:, lags, features]

    def squares(self, series: np.ndarray) -> np.ndarray:
        """Return each segment's sum of squares, as (n_segments, n_series)."""
        result = np.zeros((self.n_segments, series.shape[2]))
        np.add.at(result, self._segment, np.einsum("bts,bts->bs", series, series))
        return result
