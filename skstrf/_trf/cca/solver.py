"""Canonical correlation from lagged statistics. Neither lag matrix is built."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from ..._engine import (
    FLAT,
    FeatureMoments,
    LaggedSignal,
    ResponseMoments,
    column_means,
    inverse_root,
)

# From this shrinkage on, the matrix is safely positive, and Cholesky is several times quicker.
_SAFE_SHRINKAGE = 1e-8
# Beside the first canonical correlation, a smaller one is rounding error.
_NO_CORRELATION = 1e-8


def reduce_channels(signal: LaggedSignal, count: int | None) -> tuple[LaggedSignal, np.ndarray]:
    """Keep ``count`` principal components: their signal, and axes (n_channels, n_kept).

    Without ``count``, or with no more channels than that, each channel that varies is kept.
    """
    trials = [trial - signal.centre for trial in signal.trials]
    if signal.has_nan:
        trials = [np.nan_to_num(trial, copy=False) for trial in trials]
    covariance = np.asarray(sum(trial.T @ trial for trial in trials)) / signal.n_rows
    # The centre of a flat channel is off by rounding error, which leaves it a constant.
    squares, offsets = np.diag(covariance), column_means(trials)
    floor = FLAT * squares + (16 * np.finfo(float).eps * signal.centre) ** 2
    varies = squares - offsets**2 > floor
    axes = np.eye(len(varies))[:, varies]
    if count is not None and count < varies.sum():
        values, vectors = np.linalg.eigh(covariance[np.ix_(varies, varies)])
        axes = axes @ vectors[:, values > FLAT * values[-1]][:, ::-1][:, :count]
    reduced = [trial @ axes for trial in trials]
    return LaggedSignal(reduced, signal.lags, np.zeros(axes.shape[1])), axes


def _covariance(signal: LaggedSignal, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariance of the columns, 0 for a flat one, and their means less the centre."""
    moments, pad = FeatureMoments.measure(signal, rows), np.zeros(signal.n_features)
    means = moments.sums(pad) / moments.count
    covariance = moments.gram(pad) / moments.count - np.outer(means, means)
    flat = np.diag(covariance) <= FLAT * np.repeat(moments.squares, signal.n_lags) / moments.count
    covariance[flat] = covariance[:, flat] = 0
    return covariance, means


def _products(x: LaggedSignal, y: LaggedSignal, rows: np.ndarray) -> np.ndarray:
    """Sum each column of ``x`` times each column of ``y``, whose lags include 0."""
    blocks = []
    for feature, centre in enumerate(y.centre):
        # The lags of one feature are views of one padded copy, and pass for channels.
        ends = (y.lags[-1], -y.lags[0])
        padded = (np.pad(np.nan_to_num(t[:, feature] - centre), ends) for t in y.trials)
        lagged = [sliding_window_view(trial, y.n_lags)[:, ::-1] for trial in padded]
        moments = ResponseMoments.measure(x, rows, lagged, np.zeros(y.n_lags))
        blocks.append(moments.cross(np.zeros(x.n_features)))
    return np.vstack(blocks).T


class _Whitener:
    """A matrix R with R C R' = I, for the covariance C shrunk towards its diagonal."""

    def __init__(self, covariance: np.ndarray, shrinkage: float) -> None:
        variances = np.diag(covariance)
        shrunk = (1 - shrinkage) * covariance
        np.fill_diagonal(shrunk, np.where(variances > 0, variances, 1))
        self._triangular = shrinkage >= _SAFE_SHRINKAGE
        self._varies = (variances > 0)[:, None]
        if self._triangular:
            self._matrix = linalg.cholesky(shrunk, lower=True, check_finite=False)
        else:
            self._matrix = inverse_root(shrunk)

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """Multiply by R."""
        if self._triangular:
            return linalg.solve_triangular(self._matrix, columns * self._varies, lower=True)
        return self._matrix @ (columns * self._varies)

    def restore(self, columns: np.ndarray) -> np.ndarray:
        """Multiply by R', which turns whitened directions into weights."""
        if self._triangular:
            columns = linalg.solve_triangular(self._matrix, columns, lower=True, trans="T")
        else:
            columns = self._matrix.T @ columns
        return columns * self._varies


@dataclass(frozen=True)
class Side:
    """The filters for one signal, which give components of mean 0 and variance 1."""

    kernels: np.ndarray  #: (n_components, n_features, n_lags)
    offsets: np.ndarray  #: (n_components,), for the signal less its centre
    #: Shaped like the kernels: the covariance of each column with the other side's component.
    loadings: np.ndarray
    #: (n_components, n_components): the identity, but for the shrinkage.
    covariance: np.ndarray


def canonical_pairs(
    x: LaggedSignal, y: LaggedSignal, rows: np.ndarray, shrinkage: np.ndarray, count: int
) -> tuple[Side, Side]:
    """Find the ``count`` pairs of filters whose outputs correlate best over ``rows``.

    Components beyond the rank of either signal are 0.
    """
    covariances, means = zip(_covariance(x, rows), _covariance(y, rows), strict=True)
    cross = _products(x, y, rows) / np.count_nonzero(rows) - np.outer(*means)
    of_x, of_y = map(_Whitener, covariances, shrinkage)
    left, values, right = np.linalg.svd(of_y.whiten(of_x.whiten(cross).T).T, full_matrices=False)
    rank = min(count, int(np.sum(values > _NO_CORRELATION * values.max(initial=0))))
    weights = [of_x.restore(left[:, :rank]), of_y.restore(right[:rank].T)]
    signs = np.sign(weights[1][np.abs(weights[1]).argmax(axis=0), np.arange(rank)])
    for index, (own, covariance) in enumerate(zip(weights, covariances, strict=True)):
        own = own * signs / np.sqrt(np.sum(own * (covariance @ own), axis=0))
        weights[index] = np.pad(own, [(0, 0), (0, count - rank)]).T
    loadings = [weights[1] @ cross.T, weights[0] @ cross]
    first, second = (
        Side(w.reshape(count, -1, s.n_lags), -w @ m, load.reshape(count, -1, s.n_lags), w @ c @ w.T)
        for s, w, m, load, c in zip((x, y), weights, means, loadings, covariances, strict=True)
    )
    return first, second


def forward_models(loadings: np.ndarray, kernels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Describe each component as a scalp pattern times a temporal response.

    The stimulus's ``kernels`` give a component, and its ``loadings`` (n_components, n_channels,
    n_lags) predict the recording at each of a decoder's lags. Each of those lags so has a forward
    model. Their mean is reduced to the one pattern that explains most of it.
    """
    count, n_channels, n_lags = loadings.shape
    models = np.zeros((count, n_channels, kernels.shape[1], n_lags + kernels.shape[2] - 1))
    for index, loading in enumerate(loadings.transpose(2, 0, 1)[::-1]):
        models[..., index : index + kernels.shape[2]] += loading[..., None, None] * kernels[:, None]
    models = models.reshape(count, n_channels, -1) / n_lags
    patterns = np.linalg.svd(models, full_matrices=False)[0][..., 0]
    peaks = np.take_along_axis(patterns, np.abs(patterns).argmax(axis=1)[:, None], axis=1)
    responses = np.einsum("kc,kcl->kl", patterns * peaks, models)
    patterns *= models.any(axis=(1, 2))[:, None] / peaks
    return patterns, responses.reshape(count, kernels.shape[1], -1)
