"""The explicit lag matrix."""

import numpy as np

from .._engine import column_means
from .._inputs import Seconds, lag_windows
from .._utils import check_choice, require_memory
from ._base import TrialTransformer


class TimeLagger(TrialTransformer):
    """Replace each feature by its delayed copies, for use with any regressor.

    The TRF estimators do their own lagging, without this matrix and much faster.

    Parameters
    ----------
    tmin, tmax : float, sequence of float, or dict
        The lag window in seconds, as for :class:`~skstrf.RidgeTRF`. At a positive lag a column
        holds the feature's past.
    sfreq : float
        Sampling rate of the input in Hz.
    padding : {"mean", "zero"}, default="mean"
        The value of a feature outside its trial: its training mean, or 0.

    Attributes
    ----------
    lags_, times_ : ndarray of shape (n_lags,)
        The lags, in samples and in seconds.
    support_ : ndarray of shape (n_features, n_lags)
        The (feature, lag) pairs that are output, in this order: lags vary fastest.
    pad_values_ : ndarray of shape (n_features,)
        The value of each feature outside a trial.

    Examples
    --------
    >>> TimeLagger(0, 0.01, sfreq=100, padding="zero").fit_transform([[1], [2], [3]])
    array([[1., 0.],
           [2., 1.],
           [3., 2.]])
    """

    def __init__(
        self, tmin: Seconds, tmax: Seconds, sfreq: float, *, padding: str = "mean"
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.padding = padding

    def _fit(self, trials: list[np.ndarray]) -> None:
        check_choice(self.padding, "padding", ("mean", "zero"))
        names = getattr(self, "feature_names_in_", None)
        windows = lag_windows(
            self.tmin, self.tmax, self.sfreq, n_features=self.n_features_in_, names=names
        )
        self.lags_, self.support_ = windows.lags, windows.support
        self.times_ = self.lags_ / self.sfreq
        self.pad_values_ = column_means(trials) * (self.padding == "mean")
        self._check_size(sum(map(len, trials)), trials[0].itemsize)

    def _check_size(self, n_times: int, itemsize: int) -> None:
        require_memory(
            n_times * int(self.support_.sum()) * itemsize,
            what=f"A lag matrix of {n_times:,} samples x {self.support_.sum():,} columns",
            remedy="RidgeTRF and BoostingTRF fit the same model without building it.",
        )

    def _transform_trial(self, trial: np.ndarray) -> np.ndarray:
        self._check_size(len(trial), trial.itemsize)
        features, places = np.nonzero(self.support_)
        lagged = np.empty((len(trial), len(features)), trial.dtype, order="F")
        for column, feature, lag in zip(lagged.T, features, self.lags_[places], strict=True):
            start, stop = np.clip([lag, len(trial) + lag], 0, len(trial))
            column[:start] = column[stop:] = self.pad_values_[feature]
            column[start:stop] = trial[start - lag : stop - lag, feature]
        return lagged

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        return [f"{names_in[f]}_lag{self.lags_[k]}" for f, k in np.argwhere(self.support_)]
