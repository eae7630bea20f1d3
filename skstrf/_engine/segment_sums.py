"""Lagged sums for each segment of the rows, with an intercept for each piece of one."""

from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.linalg.blas import dgemm

from .moments import FeatureMoments
from .signal import LaggedSignal

_CHUNK = 2**17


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
        self._skipped = np.nonzero(~self._keep)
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
        """Turn axis 1 of a series' spectra, times the features' conjugates, into lags."""
        places = np.arange(1 - self._signal.n_lags, 1)
        return np.take(fft.irfft(spectra, self._n_fft, axis=1), places, axis=1)

    def _features(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the spectra that ``columns`` need, and each one's feature among them and lag."""
        features, lags = np.divmod(columns, self._signal.n_lags)
        features, places = np.unique(features, return_inverse=True)
        return np.take(self._spectra, features, axis=2), places, lags

    def _centred(self, series: np.ndarray) -> np.ndarray:
        series[self._skipped] = 0
        series -= self._means(series.sum(axis=1))[self._piece, None]
        series[self._skipped] = 0
        return series

    def _chunks(self, n_series: int) -> Iterator[tuple[range, slice]]:
        """Yield a few segments at a time, with their blocks, so that spectra stay in cache."""
        size = len(self._keep) * self._n_fft * n_series
        step = max(1, self.n_segments * _CHUNK // max(size, 1))
        for first in range(0, self.n_segments, step):
            segments = range(first, min(first + step, self.n_segments))
            yield segments, slice(self._bounds[first], self._bounds[segments.stop])

    def gram(self) -> np.ndarray:
        """Return Z'Z, of shape (n_columns, n_columns)."""
        gram = FeatureMoments.measure(self._signal, self._rows).gram(self._signal.centre)
        ones = fft.rfft(self._keep.astype(float), self._n_fft)[..., None]
        sums = self._lagged(self._spectra.transpose(1, 0, 2).conj() * ones).transpose(0, 2, 1)
        means = self._means(sums.reshape(len(sums), -1)) * np.sqrt(self._counts)[:, None]
        return dgemm(-1.0, means.T, means.T, 1.0, gram.T, trans_b=True, overwrite_c=True).T

    def series(self, values: np.ndarray) -> np.ndarray:
        """Lay out (n_rows, n_series)."""
        return self._centred(np.take(values, self._places, axis=0))

    def times(self, series: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Multiply each row of a series by a factor, and centre the result."""
        return self._centred(series * factors)

    def predict(self, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the series ``Z[:, columns] @ weights``."""
        spectra, features, lags = self._features(columns)
        kernels = np.zeros((self._signal.n_lags, spectra.shape[2], weights.shape[1]))
        kernels[lags, features] = weights
        kernels = fft.rfft(kernels, self._n_fft, axis=0)
        result = np.empty((*self._keep.shape, weights.shape[1]))
        for _, blocks in self._chunks(weights.shape[1]):
            product = (spectra[:, blocks] @ kernels).transpose(1, 0, 2)
            result[blocks] = fft.irfft(product, self._n_fft, axis=1)[:, self._signal.n_lags - 1 :]
        return self._centred(result)

    def total(self, series: np.ndarray) -> np.ndarray:
        """Return ``Z.T @ series``, of shape (n_columns, n_series)."""
        spectra = fft.rfft(series, self._n_fft, axis=1).transpose(1, 0, 2)
        lagged = self._lagged((self._spectra.conj().transpose(0, 2, 1) @ spectra)[None])[0]
        return lagged.transpose(1, 0, 2).reshape(-1, series.shape[2])

    def products(self, series: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return each segment's part of ``Z[:, columns].T @ series``, along a first axis."""
        spectra, features, lags = self._features(columns)
        spectra = spectra.conj().transpose(0, 2, 1)
        result = np.empty((self.n_segments, len(columns), series.shape[2]))
        for segments, blocks in self._chunks(series.shape[2]):
            transformed = fft.rfft(series[blocks], self._n_fft, axis=1).transpose(1, 0, 2)
            crossed = np.empty((len(segments), *spectra.shape[:2], series.shape[2]), dtype=complex)
            for out, segment in zip(crossed, segments, strict=True):
                start, stop = self._bounds[segment : segment + 2]
                own = transformed[:, start - blocks.start : stop - blocks.start]
                np.matmul(spectra[..., start:stop], own, out=out)
            result[segments.start : segments.stop] = self._lagged(crossed)[:, lags, features]
        return result

    def squares(self, series: np.ndarray) -> np.ndarray:
        """Return each segment's sum of squares, as (n_segments, n_series)."""
        result = np.zeros((self.n_segments, series.shape[2]))
        np.add.at(result, self._segment, np.einsum("bts,bts->bs", series, series))
        return result
