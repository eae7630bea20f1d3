"""Standardise trials."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._engine import column_statistics
from .._inputs import TrialsLike, TrialsOut
from .._utils import check_flag
from ._base import TrialTransformer


class TrialScaler(TrialTransformer):
    """Give each feature mean 0 and standard deviation 1, skipping NaN.

    NaN stays NaN, so this also suits responses. A constant feature is centred but not scaled.

    Parameters
    ----------
    per_trial : bool, default=False
        By default the statistics are pooled over the training trials. If True, every trial is
        standardised by its own, at training and test time alike.
    with_mean, with_std : bool, default=True
        Whether to subtract the mean, and whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted and what is divided by. Not set with ``per_trial``.

    Examples
    --------
    >>> trials = [np.array([1.0, 1.0]), np.array([3.0, np.nan, 3.0])]
    >>> TrialScaler().fit_transform(trials)[1].ravel()
    array([ 1., nan,  1.])
    """

    _allow_nan = True

    def __init__(
        self, *, per_trial: bool = False, with_mean: bool = True, with_std: bool = True
    ) -> None:
        self.per_trial = per_trial
        self.with_mean = with_mean
        self.with_std = with_std

    def _statistics(self, trials: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = column_statistics(trials)
        return mean * self.with_mean, np.where((deviation > 0) & bool(self.with_std), deviation, 1)

    def _fit(self, trials: list[np.ndarray]) -> None:
        for name, value in self.get_params().items():
            check_flag(value, name)
        if not self.per_trial:
            self.mean_, self.scale_ = self._statistics(trials)

    def _transform_trial(self, trial: np.ndarray) -> np.ndarray:
        mean, scale = self._statistics([trial]) if self.per_trial else (self.mean_, self.scale_)
        return (trial - mean) / scale

    def inverse_transform(self, X: TrialsLike) -> TrialsOut:
        """Return standardised trials to their original units.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            Standardised values.

        Returns
        -------
        array or trials
            In the layout of ``X``.
        """
        check_is_fitted(self)
        if self.per_trial:
            raise ValueError("With per_trial=True no statistics are kept, so there is no inverse.")
        trials = self._read(X)
        if trials.n_columns != self.n_features_in_:
            raise ValueError(f"X has {trials.n_columns} features, not {self.n_features_in_}.")
        restored = [(x * self.scale_ + self.mean_).astype(x.dtype) for x in trials.arrays]
        return self._pack(restored, trials.layout, X)
