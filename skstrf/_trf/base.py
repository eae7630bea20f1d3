"""What every model of time series shares: reading input, predicting and scoring."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._engine import SCORINGS, LaggedSignal, agreement
from .._inputs import (
    FILL_OR_OMIT,
    Trials,
    TrialsLike,
    check_consecutive,
    check_features,
    forget_fit,
    match_lengths,
    pack,
    per_output,
    read_features,
    read_responses,
    remember_features,
)
from .._utils import check_choice, mean_of_scored
from ..exceptions import DataWarning

#: Leaving out more than this share of the samples for NaN in X is reported.
_MOST_SAMPLES = 0.5


def usable_rows(
    signal: LaggedSignal, support: np.ndarray, x: Trials, y: Trials
) -> tuple[np.ndarray, np.ndarray]:
    """Apply ``nan_policy="omit"`` to training data, and say so if that leaves little or nothing.

    Returns ``support`` without the features that are NaN throughout, and the mask of the rows
    whose windows touch no other NaN.
    """
    if not signal.has_nan:
        return support, signal.all_rows()
    counts = np.sum([np.isnan(trial).sum(axis=0) for trial in x.arrays], axis=0)
    support = support & (counts < signal.n_rows)[:, None]
    usable = ~signal.rows_touching_nan(support)
    if not (usable.any() and support.any()):
        raise ValueError(
            "No sample is left to fit: the lag window of each one touches a NaN in X. Fill in "
            "short gaps, or drop the features that have many."
        )
    measured = np.concatenate([~np.isnan(np.fmax.reduce(trial, axis=1)) for trial in y.arrays])
    n_left, n_measured = np.count_nonzero(usable & measured), np.count_nonzero(measured)
    if not n_left:
        raise ValueError(
            "No sample is left to fit: y is NaN wherever the lag window is free of NaN in X."
        )
    if n_left < (1 - _MOST_SAMPLES) * n_measured:
        worst = int((counts * support.any(axis=1)).argmax())
        warnings.warn(
            f"Only {100 * n_left / n_measured:.2g} % of the samples are fitted ({n_left:,} of "
            f"{n_measured:,}): the lag window of each other one touches a NaN in X, and feature "
            f"{x.label(worst)} is NaN at {100 * counts[worst] / signal.n_rows:.2g} % of the "
            "samples. Where NaN means absent, as for the pitch of unvoiced speech, fill in the "
            "feature's mean and add a feature that marks those samples.",
            DataWarning,
            stacklevel=4,
        )
    return support, usable


class TrialRegressor(RegressorMixin, BaseEstimator):
    """A regressor from time series to time series.

    A subclass has the parameters ``nan_policy`` and ``scoring``. Its ``fit`` starts with
    ``_read_features`` and ``_read_training`` and sets ``coef_``; it predicts in
    ``_predict_trials``.
    """

    nan_policy: str
    scoring: str | None

    # With metadata routing on, Pipeline.score offers sample_weight=None, and fails if no step
    # knows that name.
    __metadata_request__score: ClassVar[dict[str, None]] = {"sample_weight": None}

    def _predict_trials(self, trials: list[np.ndarray]) -> list[np.ndarray]:
        """Map trials of shape (n_times, n_features) to (n_times, n_outputs)."""
        raise NotImplementedError

    def _read_scoring(self) -> str:
        """Return what :meth:`score` reports."""
        check_choice(self.scoring, "scoring", SCORINGS)
        return str(self.scoring)

    def _read_features(self, X: TrialsLike) -> Trials:
        check_choice(self.nan_policy, "nan_policy", ("raise", "omit"))
        if not all(np.array_equal(getattr(self, end, np.nan), 0) for end in ("tmin", "tmax")):
            check_consecutive(X)
        return read_features(X, nan_remedy=None if self.nan_policy == "omit" else FILL_OR_OMIT)

    def _read_training(
        self, features: Trials, y: TrialsLike, *, n_lags: int = 1
    ) -> tuple[Trials, Trials]:
        """Pair ``features`` with ``y``, and remember the names and shapes of both."""
        self._read_scoring()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        responses = read_responses(y, in_trials=features.layout != "single")
        features, responses = match_lengths(features, responses, n_lags=n_lags)
        if features.lengths.sum() < 2:
            raise ValueError("X has 1 sample, which is too few to fit.")
        lowest = np.fmin.reduce([np.fmin.reduce(trial) for trial in responses.arrays])
        if np.isnan(lowest).all():
            raise ValueError("Nothing was measured: every value of y is NaN.")
        if not any((np.fmax.reduce(trial) > lowest).any() for trial in responses.arrays):
            warnings.warn(
                "Every channel of y is flat, so there is nothing to fit.", DataWarning, stacklevel=4
            )
        # A fit that fails from here on must not leave an earlier fit's weights in use.
        forget_fit(self)
        remember_features(self, features)
        self.n_outputs_ = responses.n_columns
        self.y_ndim_ = 1 if responses.one_dimensional else 2
        if responses.names is not None:
            self.output_names_ = responses.names
        return features, responses

    def _per_output(self, parameter: str) -> Any:
        """Return a parameter, in the order of the columns of ``y`` if it is a labelled Series."""
        return per_output(getattr(self, parameter), parameter, getattr(self, "output_names_", None))

    def _read_new(self, X: TrialsLike) -> Trials:
        check_is_fitted(self)
        features = self._read_features(X)
        check_features(self, features)
        return features

    def _pack_predictions(self, predictions: list[np.ndarray], features: Trials) -> np.ndarray:
        columns, dtype = 0 if self.y_ndim_ == 1 else slice(None), features.dtype
        return pack([p[:, columns].astype(dtype, copy=False) for p in predictions], features.layout)

    def predict(self, X: TrialsLike) -> np.ndarray:
        """Predict the response.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input.

        Returns
        -------
        ndarray
            (n_times, n_outputs) for each trial, or (n_times,) if the model was fitted on 1-D
            targets. A list of trials gives a 1-D object array; a 3-D array gives one array.
        """
        features = self._read_new(X)
        return self._pack_predictions(self._predict_trials(features.arrays), features)

    def score(self, X: TrialsLike, y: TrialsLike) -> float:
        """Score the prediction with trials pooled, and average over channels.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input.
        y : array of shape (n_times,) or (n_times, n_outputs), or trials of those shapes
            The response. NaN marks samples that were not measured.

        Returns
        -------
        float
            Mean Pearson r, or mean R² with ``scoring="fve"``. Flat and unmeasured channels are
            left out. :mod:`skstrf.metrics` gives one score per channel.
        """
        scoring = self._read_scoring()
        features = self._read_new(X)
        responses = read_responses(y, in_trials=features.layout != "single")
        features, responses = match_lengths(features, responses)
        if responses.n_columns != self.n_outputs_:
            raise ValueError(
                f"y has {responses.n_columns} channels, but {type(self).__name__} was fitted on "
                f"{self.n_outputs_}. Pass the same channels, with NaN for those not measured."
            )
        fitted = getattr(self, "output_names_", None)
        if not (fitted is None or responses.names is None or list(fitted) == list(responses.names)):
            raise ValueError(
                f"y has the columns {list(responses.names)}, but the model was fitted on "
                f"{list(fitted)}. Pass the same columns in the same order."
            )
        sums = agreement(responses.arrays, self._predict_trials(features.arrays))
        return float(mean_of_scored(sums.score(scoring)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        return tags
