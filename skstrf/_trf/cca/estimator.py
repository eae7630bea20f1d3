"""The estimator for canonical correlation between a recording and a stimulus."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from ..._engine import LaggedSignal, agreement, column_statistics, convolve
from ..._inputs import (
    Trials,
    TrialsLike,
    TrialsOut,
    lag_windows,
    match_lengths,
    pack,
    read_responses,
    split_trials,
)
from ..._utils import brief, check_count, mean_of_scored, require_memory
from ..linear import LinearTRF
from .solver import canonical_pairs, forward_models, reduce_channels


class LaggedCCA(LinearTRF):
    """Canonical correlation between a lagged recording and a lagged stimulus.

    A decoder filters the recording to reconstruct the stimulus as it is. CCA filters both, so it
    can leave out what the brain does not follow, and finds several uncorrelated pairs of filters.
    Each pair's outputs are a *component*. See :doc:`/topics/decoding`.

    Parameters
    ----------
    tmin, tmax : float
        The lag window of the recording ``X`` in seconds. As for any decoder the lags are
        negative: ``tmin=-0.25, tmax=0`` reads the 0.25 s that follow each sample.
    sfreq : float
        Sampling rate of ``X`` and ``y`` in Hz.
    n_components : int, default=5
        The pairs of filters, or fewer if either side has fewer lagged columns.
    stimulus_tmin, stimulus_tmax : float, default=-0.125 and 0.125
        The lag window of the stimulus ``y`` in seconds, which must include 0. A positive lag
        reads the stimulus's past.
    n_spatial : int or None, default=32
        The principal components of the recording that are kept before lagging; None keeps all
        channels. Fewer regularise more. Give channels of different kinds a common scale first.
    shrinkage : float or pair of float, default=0.001
        How far the covariances of the lagged recording and of the lagged stimulus are moved
        towards their diagonals, from 0 (plain CCA) to 1.
    nan_policy : {"raise", "omit"}, default="raise"
        For NaN in ``X``, as for :class:`RidgeTRF`. Samples whose stimulus window touches a NaN in
        ``y`` are always left out. A flat or all-NaN column of either gets weight 0.

    Attributes
    ----------
    patterns_ : ndarray of shape (n_components, n_channels)
        Each component's scalp pattern, whose largest value is 1.
    responses_ : ndarray of shape (n_components, n_features, n_latencies)
        Each component's temporal response where its pattern is 1, in the recording's units per
        unit of the stimulus. It tapers towards both ends.
    response_times_ : ndarray of shape (n_latencies,)
        The latencies of ``responses_`` in seconds: positive after the stimulus.
    correlations_ : ndarray of shape (n_components,)
        On the training data, and so too high. Report :meth:`score_components` on other data.
    coef_ : ndarray of shape (n_components, n_channels, n_lags)
        The filters of the recording, at the lags ``times_``, with the offsets ``intercept_``.
    stimulus_coef_ : ndarray of shape (n_components, n_features, n_stimulus_lags)
        The filters of the stimulus, at the lags ``stimulus_times_``, with the offsets
        ``stimulus_intercept_``.

    Examples
    --------
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_trials=4, n_features=1, n_outputs=8, random_state=0)
    >>> model = LaggedCCA(-0.3, 0, data.sfreq).fit(data.y[:3], data.X[:3])
    >>> model.score_components(data.y[3:], data.X[3:]).shape
    (5,)
    """

    basis = None
    padding = "mean"
    scoring = "corrcoef"

    def __init__(
        self,
        tmin: float,
        tmax: float,
        sfreq: float,
        *,
        n_components: int = 5,
        stimulus_tmin: float = -0.125,
        stimulus_tmax: float = 0.125,
        n_spatial: int | None = 32,
        shrinkage: float | tuple[float, float] = 0.001,
        nan_policy: str = "raise",
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.n_components = n_components
        self.stimulus_tmin = stimulus_tmin
        self.stimulus_tmax = stimulus_tmax
        self.n_spatial = n_spatial
        self.shrinkage = shrinkage
        self.nan_policy = nan_policy

    def _stimulus_lags(self) -> np.ndarray:
        """Check both windows, and return the lags of the stimulus."""
        ends: list[Any] = [self.tmin, self.tmax, self.stimulus_tmin, self.stimulus_tmax]
        if not all(np.ndim(end) == 0 and np.asarray(end).dtype.kind in "iuf" for end in ends):
            raise ValueError(f"The ends of both lag windows must be single numbers; got {ends}.")
        tmin, tmax, first, last = np.array(ends, dtype=float)
        if not first <= 0 <= last:
            raise ValueError(
                f"The stimulus's window, {first:g} to {last:g} s, must include 0. Only the "
                "difference between the two windows matters, so move both alike."
            )
        if tmin + tmax > first + last and tmax > 2 * max(-tmin, 0):
            raise ValueError(
                f"The lags {tmin:g} to {tmax:g} s read the recording before the stimulus, where "
                "there is no response to it. X is the recording, and its lags are negative: pass "
                f"tmin={-tmax:g}, tmax={0 - tmin:g}."
            )
        return lag_windows(first, last, self.sfreq, n_features=1).lags

    def _read_shrinkage(self) -> np.ndarray:
        values = np.asarray(self.shrinkage)
        is_numeric = values.dtype.kind in "iuf" and values.shape in [(), (2,)]
        if not (is_numeric and ((values >= 0) & (values <= 1)).all()):
            raise ValueError(
                "shrinkage must be a number from 0 to 1, or one for the recording and one for the "
                f"stimulus; got {self.shrinkage!r}."
            )
        return np.broadcast_to(values, 2)

    def fit(self, X: TrialsLike, y: TrialsLike) -> Self:
        """Find the pairs of filters.

        Parameters
        ----------
        X : array of shape (n_times, n_channels), or trials of that shape
            The recording.
        y : array of shape (n_times,) or (n_times, n_features), or trials of those shapes
            The stimulus.

        Returns
        -------
        self : object
            The fitted model.
        """
        count, shrinkage = check_count(self.n_components, "n_components"), self._read_shrinkage()
        n_spatial = None if self.n_spatial is None else check_count(self.n_spatial, "n_spatial")
        lags, training = self._stimulus_lags(), self._prepare(X, y)
        if np.abs(lags).max() >= training.y.lengths.max():
            raise ValueError(
                f"The stimulus's window reaches {np.abs(lags).max()} samples, beyond the longest "
                "trial. Shorten it: stimulus_tmin and stimulus_tmax are in seconds."
            )
        means, deviations = column_statistics(training.y.arrays)
        stimulus = LaggedSignal(training.y.arrays, lags, means)
        support = np.repeat(deviations[:, None] > 0, len(lags), axis=1)
        rows = training.usable & ~stimulus.rows_touching_nan(support)
        reduced, axes = reduce_channels(training.signal, n_spatial)
        if not (rows.sum() > 1 and axes.size and support.any()):
            raise ValueError(
                "There is nothing to correlate: X or y is flat, or the lag windows of every sample "
                "touch a NaN."
            )
        sizes = np.array([reduced.n_features * reduced.n_lags, support.size])
        require_memory(
            32.0 * np.sum(sizes**2.0),
            what=f"The covariances of {sizes[0]:,} and {sizes[1]:,} lagged columns",
            remedy="Lower n_spatial, shorten the windows, or downsample.",
        )
        count = min(count, training.x.n_columns * reduced.n_lags, support.size)
        of_x, of_y = canonical_pairs(reduced, stimulus, rows, shrinkage, count)
        dtype, kernels = training.x.dtype, axes @ of_x.kernels
        patterns, responses = forward_models(axes @ of_x.loadings, of_y.kernels)
        self.patterns_: np.ndarray = patterns.astype(dtype)
        self.responses_: np.ndarray = responses.astype(dtype)
        latencies = np.arange(lags[0] - reduced.lags[-1], lags[-1] - reduced.lags[0] + 1)
        self.response_times_ = latencies / self.sfreq
        self.correlations_ = np.sum(of_x.loadings * of_x.kernels, axis=(1, 2))
        self.stimulus_lags_, self.stimulus_times_ = lags, lags / self.sfreq
        self.stimulus_means_, self.stimulus_support_ = means, support
        self.stimulus_coef_ = of_y.kernels * support
        self.stimulus_intercept_ = of_y.offsets - self.stimulus_coef_.sum(axis=2) @ means
        self.readout_ = np.linalg.lstsq(of_x.covariance, of_y.loadings[..., -lags[0]])[0]
        offsets = of_x.offsets - kernels.sum(axis=2) @ training.signal.centre
        self._set_model(training, kernels, offsets)
        return self

    def _read_stimulus(self, y: TrialsLike, *, in_trials: bool) -> Trials:
        stimulus = read_responses(y, in_trials=in_trials)
        names = getattr(self, "output_names_", None)
        renamed = not (names is None or stimulus.names is None or [*names] == [*stimulus.names])
        if renamed or stimulus.n_columns != self.n_outputs_:
            raise ValueError(
                f"y must have the {self.n_outputs_} column(s) that LaggedCCA was fitted on, in the "
                f"same order; it has {brief(stimulus.names) if renamed else stimulus.n_columns}."
            )
        return stimulus

    def _filter_stimulus(self, trials: list[np.ndarray]) -> list[np.ndarray]:
        filters = self.stimulus_lags_, self.stimulus_coef_, self.stimulus_intercept_
        return convolve(trials, *filters, self.stimulus_means_, self.stimulus_support_)

    def _components(
        self, X: TrialsLike, y: TrialsLike
    ) -> tuple[Trials, list[np.ndarray], list[np.ndarray]]:
        x = self._read_new(X)
        x, stimulus = match_lengths(x, self._read_stimulus(y, in_trials=x.layout != "single"))
        return x, self._predict_trials(x.arrays), self._filter_stimulus(stimulus.arrays)

    def transform(
        self, X: TrialsLike, y: TrialsLike | None = None
    ) -> TrialsOut | tuple[TrialsOut, TrialsOut]:
        """Filter the recording, and the stimulus too if it is given.

        Parameters
        ----------
        X, y : array or trials
            As for :meth:`fit`.

        Returns
        -------
        ndarray, or a pair of them with ``y``
            (n_times, n_components) for each trial, in the layout of ``X``. On the training data,
            each component has mean 0 and variance 1.
        """
        if y is None:
            x = self._read_new(X)
            return _pack(self._predict_trials(x.arrays), x)
        x, *sides = self._components(X, y)
        return tuple(_pack(side, x) for side in sides)

    def fit_transform(
        self, X: TrialsLike, y: TrialsLike
    ) -> TrialsOut | tuple[TrialsOut, TrialsOut]:
        """Fit, and return the recording's components, as a pipeline needs."""
        return self.fit(X, y).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Let a pipeline pass DataFrames between its steps. The components stay arrays."""
        return self

    def transform_stimulus(self, y: TrialsLike) -> TrialsOut:
        """Filter a stimulus alone, such as a candidate for the one that was heard.

        Parameters
        ----------
        y : array of shape (n_times,) or (n_times, n_features), or a list of those
            The stimulus.

        Returns
        -------
        ndarray
            (n_times, n_components) for each trial.
        """
        check_is_fitted(self)
        stimulus = self._read_stimulus(y, in_trials=split_trials(y, "y")[1] != "single")
        return _pack(self._filter_stimulus(stimulus.arrays), stimulus)

    def predict(self, X: TrialsLike) -> np.ndarray:
        """Reconstruct the stimulus from the recording's components, by least squares.

        Parameters
        ----------
        X : array of shape (n_times, n_channels), or trials of that shape
            The recording.

        Returns
        -------
        ndarray
            Shaped like ``y``.
        """
        x = self._read_new(X)
        decoded = [u @ self.readout_ + self.stimulus_means_ for u in self._predict_trials(x.arrays)]
        return self._pack_predictions(decoded, x)

    def score_components(self, X: TrialsLike, y: TrialsLike) -> np.ndarray:
        """Correlate the two sides of each component, with trials pooled.

        Parameters
        ----------
        X, y : array or trials
            As for :meth:`fit`, but held out.

        Returns
        -------
        ndarray of shape (n_components,)
            Pearson r; NaN for a component beyond the rank of the training data.
        """
        _, of_x, of_y = self._components(X, y)
        return agreement(of_y, of_x).score("corrcoef")

    def score(self, X: TrialsLike, y: TrialsLike) -> float:
        """Return the mean of :meth:`score_components`."""
        return float(mean_of_scored(self.score_components(X, y)))

    def __sklearn_tags__(self) -> Tags:
        preserved = TransformerTags(preserves_dtype=["float64", "float32"])
        return replace(super().__sklearn_tags__(), transformer_tags=preserved)


def _pack(components: list[np.ndarray], like: Trials) -> TrialsOut:
    return pack([trial.astype(like.dtype, copy=False) for trial in components], like.layout)
