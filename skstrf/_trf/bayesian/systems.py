"""The regression on some rows, whitened and centred: from lagged statistics, or from a table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas
from scipy.signal import lfilter

from ..._engine import (
    Array,
    Backend,
    FeatureMoments,
    LaggedSignal,
    ResponseMoments,
    read_channels,
)
from .noise import Noise, run_positions
from .prior import Prior
from .search import Sample

#: The dual search factorises at most this many rows at each step.
_SEARCH_ROWS = 768
#: With this many rows for each channel, the channels' correlations are known well enough to undo.
_ROWS_PER_CHANNEL = 20
#: Components below this share of a channel's variance are mostly sensor noise, of another colour.
_WEAKEST_COMPONENT = 0.3
# Eigenvalues within this many units of the largest one's last place are rounding error.
_RESOLVED = 30
#: Below this sum of eigenvalues, float32 resolves them to 0.001, beside the 1 that the prior adds.
_MILD = 1e4


class Whitened:
    """The rotated features and the responses, with the noise that is to be whitened."""

    def __init__(
        self, signal: LaggedSignal, y: list[np.ndarray], usable: np.ndarray, noise: Noise
    ) -> None:
        self.signal, self.y, self.usable, self.noise = signal, y, usable, noise

    def settled(self, rows: np.ndarray) -> np.ndarray:
        """Mask, among the rows of ``moments``, those of ``rows`` that get the whole filter."""
        offsets, order = self.signal.offsets, self.noise.order
        result = rows.copy()
        result[rows] = run_positions(rows, offsets) >= order
        return np.insert(result, np.repeat(offsets[1:], order), False)

    @cached_property
    def moments(self) -> FeatureMoments:
        """The statistics of the filtered features, which ring on after each trial."""
        signal, tail = self.signal, ((0, self.noise.order), (0, 0))
        trials = [
            lfilter(self.noise.taps, [1.0, 0], np.pad(x, tail), axis=0) for x in signal.trials
        ]
        filtered = LaggedSignal(trials, signal.lags, signal.centre)
        return FeatureMoments.measure(filtered, self.settled(self.usable))


@dataclass(frozen=True)
class Responses:
    """Some channels, each whitened, centred and divided by its norm."""

    channels: np.ndarray
    data: np.ndarray  #: y'Z or y', with a row for each channel
    norms: np.ndarray
    means: np.ndarray  #: before whitening
    n_rows: int
    correlations: np.ndarray | None  #: between the channels, if asked for

    @property
    def independent_share(self) -> float:
        """The effective number of channels, over their number.

        The 64 channels of an EEG cap are worth about six. Counted as 64, their common noise would
        pass for a response.
        """
        assert self.correlations is not None
        n_channels = len(self.channels)
        overlap = (self.correlations**2).sum() / n_channels - (n_channels - 1) / self.n_rows
        return float(1 / max(overlap, 1))

    def independent(self) -> tuple[np.ndarray, float]:
        """Return ``data`` and its weight for the search, as principal components if possible."""
        data = self.data.astype(np.float64, copy=False)
        if self.n_rows < _ROWS_PER_CHANNEL * len(data) or not self.norms.any():
            return data, self.independent_share
        assert self.correlations is not None
        values, vectors = np.linalg.eigh(self.correlations)
        kept = values > _WEAKEST_COMPONENT
        return (vectors[:, kept] / np.sqrt(values[kept])).T @ data, 1.0


@dataclass(frozen=True)
class Eigen:
    """The directions in which the weights are independent, before and after seeing the data."""

    values: np.ndarray  #: (n_directions,), of R'Z'ZR
    vectors: np.ndarray  #: (n_weights, n_directions)
    projection: Array  #: from ``Responses.data`` to y'ZR in these directions


class System:
    """The regression on ``rows``.

    Attributes
    ----------
    dof : float
        The noise's degrees of freedom.
    log_gain : float
        What whitening and centring add to the log density of a channel.
    means : ndarray of shape (n_columns,)
        Of the lagged features, before whitening.
    """

    means: np.ndarray

    def __init__(self, whitened: Whitened, rows: np.ndarray, backend: Backend) -> None:
        self.whitened, self.rows, self.backend = whitened, rows, backend
        self.signal, noise = whitened.signal, whitened.noise
        self.positions = run_positions(rows, self.signal.offsets)
        self.whitener = noise.whitener(self.positions)
        constant = self.whitener.sum(axis=1)
        self.constant = constant / np.linalg.norm(constant)
        self.dof = (len(constant) - 1) * noise.bandwidth
        self.log_gain = np.log(self.whitener.diagonal()).sum() - np.log(np.linalg.norm(constant))
        self._latest: Responses | None = None

    def _whiten(self, values: np.ndarray) -> np.ndarray:
        """Whiten the columns of ``values``, and take out what an intercept can explain."""
        constant = self.constant.astype(values.dtype)
        values = self.whitener.astype(values.dtype, copy=False) @ values
        subtract = blas.get_blas_funcs("ger", [values])
        return subtract(-1, constant @ values, constant, a=values.T, overwrite_a=True).T

    def _summarize(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def read(self, channels: np.ndarray, *, correlate: bool = False) -> Responses:
        """Take some channels of ``y``."""
        latest = self._latest
        if correlate or latest is None or not np.array_equal(latest.channels, channels):
            values = read_channels(self.whitened.y, self.rows, channels, self.backend.dtype.type)
            means = values.mean(axis=0, dtype=np.float64)
            values -= means.astype(values.dtype)
            values = self._whiten(values)
            norms = np.sqrt(np.einsum("tc,tc->c", values, values, dtype=np.float64))
            values /= np.where(norms > 0, norms, 1).astype(values.dtype)
            correlations = (values.T @ values).astype(np.float64) if correlate else None
            data = self._summarize(values)
            latest = self._latest = Responses(
                channels, data, norms, means, len(values), correlations
            )
        return latest

    def sample(self, data: np.ndarray, weight: float) -> Sample:
        """Give the search what it needs, for ``data`` as in ``Responses``."""
        raise NotImplementedError

    def eigen(self, prior: Prior) -> Eigen:
        """Diagonalise the problem under ``prior``."""
        raise NotImplementedError


class LaggedSystem(System):
    """Never builds the lag matrix, but for the first rows of each run."""

    def __init__(self, whitened: Whitened, rows: np.ndarray, backend: Backend) -> None:
        super().__init__(whitened, rows, backend)
        plain = np.full(len(self.constant), 1 / len(self.constant))
        self.means, self._level = self._cross(np.c_[plain, self.whitener.T @ self.constant])

    def _cross(self, values: np.ndarray) -> np.ndarray:
        """Return values'Z for the lag matrix before whitening."""
        if not self.rows.all():
            values, given = np.zeros((len(self.rows), values.shape[1])), values
            values[self.rows] = given
        trials, centre = self.signal.split(values), np.zeros(values.shape[1])
        moments = ResponseMoments.measure(self.signal, self.rows, trials, centre)
        return moments.cross(self.signal.centre)

    def _summarize(self, values: np.ndarray) -> np.ndarray:
        return self._cross(self.whitener.T @ values)

    @cached_property
    def gram(self) -> np.ndarray:
        """Z'Z."""
        noise, zeros = self.whitened.noise, self.signal.centre
        gram = self.whitened.moments.within(self.whitened.settled(self.rows)).gram(zeros)
        early = self.positions < noise.order
        indices, positions = np.flatnonzero(self.rows)[early], self.positions[early]
        runs_at_once = max(1, 2**22 // (len(gram) * max(noise.order, 1)))
        cuts = np.flatnonzero(positions == 0)[runs_at_once::runs_at_once]
        for some, places in zip(np.split(indices, cuts), np.split(positions, cuts), strict=True):
            table = self.signal.lag_rows(some, zeros).reshape(len(some), len(gram))
            table = noise.whitener(places) @ table
            gram += table.T @ table
        gram -= np.outer(self._level, self._level)
        return gram

    def sample(self, data: np.ndarray, weight: float) -> Sample:
        """Give the search what it needs, for ``data`` as in ``Responses``."""
        return Sample(self.gram, data, self.dof, weight, dual=False)

    def eigen(self, prior: Prior) -> Eigen:
        """Diagonalise the problem under ``prior``."""
        backend = self.backend
        values, vectors = map(backend.get, backend.eigh(backend.put(prior.reduce_gram(self.gram))))
        return Eigen(values, vectors, backend.put(prior.expand(vectors.T).T))


class TableSystem(System):
    """Builds the lag matrix: for more weights than rows, or for very many channels."""

    def __init__(self, whitened: Whitened, rows: np.ndarray, backend: Backend) -> None:
        super().__init__(whitened, rows, backend)
        table = self.signal.lag_rows(np.flatnonzero(rows), self.signal.centre)
        table = table.reshape(len(table), -1)
        self.means, self.table = table.mean(axis=0), self._whiten(table)

    def _summarize(self, values: np.ndarray) -> np.ndarray:
        return values.T

    def sample(self, data: np.ndarray, weight: float) -> Sample:
        """Give the search what it needs, for ``data`` as in ``Responses``."""
        table, step = self.table, -(-len(self.table) // _SEARCH_ROWS)
        if table.shape[1] <= min(len(table), 2 * _SEARCH_ROWS):
            return Sample(table.T @ table, data @ table, self.dof, weight, dual=False)
        data = data[:, ::step]
        norms = np.linalg.norm(data, axis=1, keepdims=True)
        data, dof = data / np.where(norms > 0, norms, 1), self.dof * data.shape[1] / len(table)
        return Sample(table[::step].copy(), data, dof, weight, dual=True)

    def eigen(self, prior: Prior) -> Eigen:
        """Diagonalise the problem under ``prior``."""
        backend = self.backend
        table = prior.reduce(self.table)
        mild = np.vdot(table, table) < _MILD
        table = backend.put(table, backend.dtype if mild else np.float64)
        if table.shape[0] >= table.shape[1]:
            values, vectors = backend.eigh(table.T @ table)
            projection = backend.put(table) @ backend.put(vectors)
        else:
            values, left = backend.eigh(table @ table.T)
            kept = values > _RESOLVED * backend.xp.finfo(values.dtype).eps * values[-1]
            values, left = values[kept], left[:, kept]
            vectors, projection = table.T @ (left / values**0.5), backend.put(left * values**0.5)
        values, vectors = backend.get(values).astype(np.float64), backend.get(backend.put(vectors))
        return Eigen(values, vectors, projection)
