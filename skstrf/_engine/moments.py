"""Lagged statistics: Z'Z and Z'y for any set of rows of the lag matrix Z, without building Z.

Shifting both lags of an entry of Z'Z by one shifts its sum over time by one sample, which only
changes the terms at the two ends of each run of rows. So Z'Z follows from its first block row,
which is a cross-correlation, and from the first and last row of each run. Trial borders, NaN
spans and folds are all just ends of runs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import fft
from scipy.linalg.blas import dgemm

from .signal import LaggedSignal, Tape, fft_length

_CHANNELS_AT_ONCE = 128
#: A difference below this share of its terms has lost too many digits, and is summed afresh.
CANCELLED = 1e-2
# With more runs than this, subtracting a few of their ends is faster than multiplying them all.
_MANY_RUNS = 32


def _correlate(
    signal: LaggedSignal, rows: np.ndarray, targets: Callable[[Tape], np.ndarray], width: int
) -> np.ndarray:
    """Sum ``targets`` times each column over ``rows``, giving (width, n_features + 1, n_lags).

    ``targets`` gives 0 at the tape's other positions.
    """
    n_fft = fft_length(signal.n_lags)
    step, n_features = n_fft - signal.n_lags + 1, signal.n_features
    total = np.zeros((n_fft // 2 + 1, width, n_features + 1), dtype=complex)
    for tape in signal.tapes(rows, n_fft, width + n_features):
        values = targets(tape).reshape(-1, step, width)
        # SciPy takes five times as long if it has to pad the blocks itself.
        padded = np.empty((len(values), n_fft, width))
        padded[:, :step], padded[:, step:] = values, 0
        total += fft.rfft(padded, axis=1).transpose(1, 2, 0) @ tape.spectra(n_fft).conj()
    lagged = fft.irfft(np.conj(total, out=total), axis=0)[signal.n_lags - 1 :: -1]
    return np.ascontiguousarray(lagged.transpose(1, 2, 0))


def _padded(values: np.ndarray, pad: np.ndarray) -> np.ndarray:
    """Fold the extra feature of (..., n_features + 1, n_lags) into the others."""
    result = pad[:, None] * values[..., -1:, :]
    result += values[..., :-1, :]
    return result


def _add_ends(
    gram: np.ndarray,
    signal: LaggedSignal,
    ends: tuple[np.ndarray, ...],
    pad: np.ndarray | None,
    sign: float = 1.0,
) -> None:
    """Add the products that a shift by one lag brings in at the first rows, less those it drops."""
    step = max(1, 2**20 // len(gram))
    for first in range(0, max(map(len, ends)) * (signal.n_lags > 1), step):
        entering, leaving = (signal.lag_rows(own[first : first + step], pad) for own in ends)
        both = np.concatenate([entering, np.roll(leaving, 1, axis=2)]).reshape(-1, len(gram))
        signed = both * np.repeat([sign, -sign], [len(entering), len(leaving)])[:, None]
        dgemm(1.0, both.T, signed.T, 1.0, gram.T, trans_b=True, overwrite_c=True)


@dataclass(frozen=True)
class FeatureMoments:
    """Sums of the lagged features over ``rows``, from which Z'Z follows for any pad value."""

    signal: LaggedSignal
    rows: np.ndarray
    #: (n_features + 2, n_features + 1, n_lags): each feature at the first lag, then the
    #: constant 1, times every column.
    products: np.ndarray
    #: (n_features,): each feature's sum of squares, averaged over lags.
    squares: np.ndarray | float = 0.0
    #: The same before any rows were subtracted, which sets the size of the rounding error.
    scale: np.ndarray | float = 0.0
    #: The moments that these were subtracted from, if any.
    whole: "FeatureMoments | None" = None

    @classmethod
    def measure(cls, signal: LaggedSignal, rows: np.ndarray) -> Self:
        """Take the sums in one pass over ``rows``."""
        squares, n_lags = np.zeros(signal.n_features), signal.n_lags

        def targets(tape: Tape) -> np.ndarray:
            before = np.cumsum(np.pad(tape.keep, (n_lags, n_lags - 1)))
            uses = before[n_lags:] - before[:-n_lags]
            squares[:] += ((uses / n_lags) @ tape.samples**2)[:-1]
            values = np.column_stack([tape.samples[signal.n_lags - 1 :], tape.keep])
            values[~tape.keep] = 0
            return values

        products = _correlate(signal, rows, targets, signal.n_features + 2)
        return cls(signal, rows, products, squares, squares)

    def __sub__(self, part: Self) -> Self:
        rows, squares = self.rows & ~part.rows, self.squares - part.squares
        if np.any(squares < CANCELLED * self.scale):
            return self.measure(self.signal, rows)
        products = self.products - part.products
        return type(self)(self.signal, rows, products, squares, self.scale, self.whole or self)

    def __add__(self, part: Self) -> Self:
        """Join sums over rows that do not overlap."""
        rows, products = self.rows | part.rows, self.products + part.products
        squares, scale = self.squares + part.squares, self.scale + part.scale
        return type(self)(self.signal, rows, products, squares, scale)

    def of_features(self, signal: LaggedSignal, features: np.ndarray) -> Self:
        """Keep some ``features``, which are those of ``signal``."""
        products = self.products[np.ix_([*features, -2, -1], [*features, -1])]
        squares, scale = np.take([self.squares, self.scale], features, axis=1)
        return type(self)(signal, self.rows, products, squares, scale)

    def within(self, rows: np.ndarray) -> Self:
        """Keep only ``rows``, reading whichever is fewer: those kept or those left out."""
        kept, dropped = self.rows & rows, self.rows & ~rows
        if not dropped.any():
            return self
        if np.count_nonzero(kept) <= np.count_nonzero(dropped):
            return self.measure(self.signal, kept)
        return self - self.measure(self.signal, dropped)

    @cached_property
    def count(self) -> int:
        """Number of rows."""
        return int(np.count_nonzero(self.rows))

    def sums(self, pad: np.ndarray) -> np.ndarray:
        """Return the sum of each column, of shape (n_columns,)."""
        return _padded(self.products[-1], pad).ravel()

    def gram(self, pad: np.ndarray) -> np.ndarray:
        """Return Z'Z, uncentred, of shape (n_columns, n_columns)."""
        n_features, n_lags = self.signal.n_features, self.signal.n_lags
        gram = self._end_products(pad)
        top = _padded(self.products[:-1], pad)
        top = top[:-1] + pad[:, None, None] * top[-1]
        blocks = gram.reshape(n_features, n_lags, n_features, n_lags)
        blocks[:, 0] = top
        blocks[:, :, :, 0] = top.transpose(1, 2, 0)
        for lag in range(1, n_lags):
            blocks[:, lag, :, 1:] += blocks[:, lag - 1, :, :-1]
        return gram

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.signal.runs(self.rows)

    @cached_property
    def _unpadded_end_products(self) -> np.ndarray:
        products = np.zeros((self.products[0].size,) * 2)
        _add_ends(products, self.signal, self._runs, None)
        return products

    def _end_products(self, pad: np.ndarray) -> np.ndarray:
        """Sum over the ends of runs: afresh, or as the whole's sum with a few ends changed."""
        signal, whole, n_columns = self.signal, self.whole, self.products[0, :-1].size
        if whole is not None and len(self._runs[0]) > _MANY_RUNS:
            gained, lost = (
                tuple(map(partial(np.setdiff1d, assume_unique=True), a._runs, b._runs))
                for a, b in [(self, whole), (whole, self)]
            )
            if sum(map(len, gained + lost)) < len(self._runs[0]):
                products = whole._unpadded_end_products
                for _ in range(2):
                    products = _padded(products.reshape(-1, *self.products.shape[1:]), pad)
                    products = np.ascontiguousarray(products.reshape(-1, n_columns).T)
                _add_ends(products, signal, gained, pad)
                _add_ends(products, signal, lost, pad, sign=-1.0)
                return products
        products = np.zeros((n_columns, n_columns))
        _add_ends(products, signal, self._runs, pad)
        return products


@dataclass(frozen=True)
class ResponseMoments:
    """Sums of each channel, relative to its centre, over the rows at which it was measured."""

    products: np.ndarray  #: (n_channels, n_features + 1, n_lags)
    count: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def measure(
        cls, signal: LaggedSignal, rows: np.ndarray, y: list[np.ndarray], centre: np.ndarray
    ) -> Self:
        """Take the sums in one pass over ``rows`` of the trials ``y``."""
        products = np.empty((len(centre), signal.n_features + 1, signal.n_lags))
        count, sums, squares = np.zeros((3, len(centre)))
        for first in range(0, len(centre), _CHANNELS_AT_ONCE):
            some = slice(first, first + _CHANNELS_AT_ONCE)

            def targets(tape: Tape, some: slice = some) -> np.ndarray:
                values = np.empty((len(tape.keep), len(centre[some])))
                for position, trial, start, stop in tape.pieces:
                    place = values[position : position + stop - start]
                    np.subtract(y[trial][start:stop, some], centre[some], out=place)
                values[~tape.keep] = 0
                count[some] += np.count_nonzero(tape.keep)
                total = np.ones(len(values)) @ values
                if np.isnan(total).any():
                    missing = np.isnan(values)
                    values[missing] = 0
                    count[some] -= missing.sum(axis=0)
                    total = values.sum(axis=0)
                sums[some] += total
                squares[some] += np.einsum("tc,tc->c", values, values)
                return values

            products[some] = _correlate(signal, rows, targets, len(centre[some]))
        return cls(products, count, sums, squares)

    def __sub__(self, part: Self) -> Self:
        return type(self)(*map(np.subtract, vars(self).values(), vars(part).values()))

    def __add__(self, part: Self) -> Self:
        return type(self)(*map(np.add, vars(self).values(), vars(part).values()))

    def of_features(self, features: np.ndarray) -> Self:
        """Keep the products with some ``features``."""
        return replace(self, products=np.take(self.products, [*features, -1], axis=1))

    def cross(self, pad: np.ndarray, channels: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return y'Z, uncentred, of shape (n_channels, n_columns)."""
        cross = _padded(self.products[channels], pad)
        return cross.reshape(len(cross), -1)
