"""Let any scikit-learn transformer or regressor work on trials."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.utils import RegressorTags, Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._engine import SCORINGS, agreement, column_means
from .._inputs import (
    FILL_OR_OMIT,
    Names,
    Trials,
    TrialsLike,
    TrialsOut,
    check_features,
    forget_fit,
    match_lengths,
    pack,
    read_features,
    read_responses,
    remember_features,
)
from .._utils import check_choice, mean_of_scored, progress_bar
from ._base import TrialTransformer


def _has(method: str) -> Callable[[Any], bool]:
    return lambda adapter: hasattr(adapter.estimator, method)


def _regresses(adapter: BaseEstimator) -> bool:
    return hasattr(adapter.estimator, "__sklearn_tags__") and is_regressor(adapter.estimator)


def _is_supervised(estimator: BaseEstimator) -> bool:
    steps = [step for _, step in getattr(estimator, "steps", ()) if hasattr(step, "fit")]
    tags = get_tags(estimator)
    return tags.target_tags.required or is_regressor(estimator) or any(map(_is_supervised, steps))


class TrialAdapter(MetaEstimatorMixin, TrialTransformer):
    """Apply a scikit-learn transformer or regressor to trials, with time points as its rows.

    The training trials are joined for ``fit``, and results are cut into trials again. It has
    ``transform`` or ``predict`` if the estimator does. Put a
    :class:`~skstrf.features.TimeLagger` before a regressor to make it a TRF.

    Parameters
    ----------
    estimator : transformer or regressor
        Such as ``PCA(10)`` or ``PoissonRegressor()``. A regressor is fitted to each channel on
        its own if it takes only one, and on the samples that are not NaN in that channel. A
        supervised transformer is fitted on the samples that every measured channel has.
    nan_policy : {"raise", "omit"}, default="raise"
        For NaN in ``X``, unless the estimator handles it. With ``"omit"``, a feature that is NaN
        throughout training counts as 0, and other rows with NaN are not fitted and give NaN.
    scoring : {"corrcoef", "fve"}, default="corrcoef"
        What ``score`` averages over channels, as in the TRFs: Pearson r, or R².

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy, if one serves all channels.
    estimators_ : list of estimators
        Every fitted copy.
    outputs_ : list of ndarray
        The channels of ``y`` that each was fitted to. Flat and unmeasured channels have none, and
        are predicted as a constant.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> rng = np.random.default_rng(0)
    >>> trials = [rng.normal(size=(n_times, 20)) for n_times in (100, 150)]
    >>> adapter = TrialAdapter(PCA(3))
    >>> [trial.shape for trial in adapter.fit_transform(trials)]
    [(100, 3), (150, 3)]
    >>> adapter.get_feature_names_out().tolist()
    ['pca0', 'pca1', 'pca2']
    """

    # With metadata routing on, Pipeline.score offers sample_weight=None.
    __metadata_request__score: ClassVar[dict[str, None]] = {"sample_weight": None}

    def __init__(
        self, estimator: BaseEstimator, *, nan_policy: str = "raise", scoring: str = "corrcoef"
    ) -> None:
        self.estimator = estimator
        self.nan_policy = nan_policy
        self.scoring = scoring

    def _read(self, X: TrialsLike) -> Trials:
        return read_features(
            X, nan_remedy=None if get_tags(self).input_tags.allow_nan else FILL_OR_OMIT
        )

    def _table(self, trials: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Join trials, and mark the rows that the estimator can take."""
        table = np.concatenate(trials)
        if get_tags(self.estimator).input_tags.allow_nan:
            return table, np.ones(len(table), dtype=bool)
        table[:, self._absent] = 0
        return table, ~np.isnan(table).any(axis=1)

    def _named(self, rows: np.ndarray) -> Any:
        names = getattr(self, "feature_names_in_", None)
        return rows if names is None else pd.DataFrame(rows, columns=names, copy=False)

    def _share_fits(self, measured: np.ndarray, channels: np.ndarray) -> list[np.ndarray]:
        """Group the channels that one copy of the estimator can serve."""
        if hasattr(self.estimator, "transform"):
            return [channels]
        if not get_tags(self.estimator).target_tags.multi_output:
            return list(channels[:, None])
        patterns = np.unique(np.packbits(measured[:, channels].T, 1), axis=0, return_inverse=True)[
            1
        ]
        return [channels[patterns.ravel() == pattern] for pattern in np.unique(patterns)]

    def fit(self, X: TrialsLike, y: TrialsLike | None = None) -> Self:
        """Fit copies of the estimator on the time points of all trials.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input.
        y : array of shape (n_times,) or (n_times, n_outputs), or trials of those shapes
            The response, with NaN where it was not measured. Unsupervised steps ignore it.

        Returns
        -------
        self : object
            The fitted adapter.
        """
        check_choice(self.nan_policy, "nan_policy", ("raise", "omit"))
        check_choice(self.scoring, "scoring", SCORINGS)
        if not (_has("transform")(self) or _regresses(self)) or is_classifier(self.estimator):
            raise TypeError(
                f"TrialAdapter takes a transformer or regressor, not {self.estimator!r}."
            )
        forget_fit(self)
        features = self._read(X)
        # Feature selectors do not say whether their score needs y.
        selects = y is not None and hasattr(self.estimator, "score_func")
        if supervised := selects or _is_supervised(self.estimator):
            if y is None:
                raise ValueError("TrialAdapter requires y to be passed, but the target y is None.")
            responses = read_responses(y, in_trials=features.layout != "single")
            features, responses = match_lengths(features, responses)
        remember_features(self, features)
        self._absent = np.all([np.isnan(trial).all(axis=0) for trial in features.arrays], axis=0)
        table, usable = self._table(features.arrays)
        if not usable.any():
            raise ValueError("No sample is left to fit: each has a NaN in X. Fill in the gaps.")
        if supervised:
            self._fit_channels(table, usable, responses)
        else:
            self.estimators_ = [clone(self.estimator).fit(self._named(table[usable]))]
        if len(self.estimators_) == 1:
            self.estimator_ = self.estimators_[0]
        return self

    def _fit_channels(self, table: np.ndarray, usable: np.ndarray, responses: Trials) -> None:
        targets = np.concatenate(responses.arrays)
        targets[~usable] = np.nan
        measured = ~np.isnan(targets)
        if not measured.any():
            raise ValueError("Nothing was measured: every value of y is NaN.")
        varying = np.fmax.reduce(targets) > np.fmin.reduce(targets)
        channels = np.flatnonzero(varying if varying.any() else measured.any(axis=0))
        self.n_outputs_, self.y_ndim_ = responses.n_columns, 2 - responses.one_dimensional
        if responses.names is not None:
            self.output_names_ = responses.names
        self._constants, self.outputs_ = (
            column_means([targets]),
            self._share_fits(measured, channels),
        )
        fitted = []
        for own in progress_bar(self.outputs_, desc=type(self.estimator).__name__):
            rows = measured[:, own].all(axis=1)
            target = targets[rows, own[0]] if len(own) == 1 else targets[np.ix_(rows, own)]
            fitted.append(clone(self.estimator).fit(self._named(table[rows]), target))
        self.estimators_ = fitted

    def _apply(self, X: TrialsLike, function: Callable[[Any], Any]) -> tuple[list[Any], Trials]:
        """Map the usable rows of all trials, and cut the result into trials again."""
        check_is_fitted(self)
        features = self._read(X)
        check_features(self, features)
        table, usable = self._table(features.arrays)
        table[~usable] = np.nan_to_num(table[usable.argmax()])
        result = function(self._named(table))
        result = np.array(result.toarray() if issparse(result) else result, dtype=features.dtype)
        if len(result) != len(table):
            raise ValueError(f"{self.estimator!r} must give one row for each time point.")
        result = result.reshape(len(table), -1)
        result[~usable] = np.nan
        return np.split(result, np.cumsum(features.lengths)[:-1]), features

    @available_if(_has("transform"))
    def transform(self, X: TrialsLike) -> TrialsOut:
        """Transform the time points of each trial, and answer in the layout of ``X``."""
        results, features = self._apply(X, lambda table: self.estimator_.transform(table))
        return self._pack(results, features.layout, X)

    @available_if(_has("transform"))
    def fit_transform(self, X: TrialsLike, y: TrialsLike | None = None) -> TrialsOut:
        """Fit, and then transform ``X``."""
        return self.fit(X, y).transform(X)

    def _names_out(self, names_in: np.ndarray) -> Names:
        return self.estimator_.get_feature_names_out(names_in)

    def _predict_table(self, table: Any) -> np.ndarray:
        result = np.tile(self._constants, (len(table), 1))
        for estimator, own in zip(self.estimators_, self.outputs_, strict=True):
            result[:, own] = np.reshape(estimator.predict(table), (len(table), -1))
        return result

    @available_if(_regresses)
    def predict(self, X: TrialsLike) -> np.ndarray:
        """Predict (n_times, n_outputs) for each trial, or (n_times,) after 1-D targets."""
        results, features = self._apply(X, self._predict_table)
        return pack([r[:, 0] if self.y_ndim_ == 1 else r for r in results], features.layout)

    @available_if(_regresses)
    def score(self, X: TrialsLike, y: TrialsLike) -> float:
        """Score the prediction with trials pooled, and average over the channels that vary."""
        results, features = self._apply(X, self._predict_table)
        responses = read_responses(y, in_trials=features.layout != "single")
        names = getattr(self, "output_names_", None)
        renamed = not (names is None or responses.names is None or [*names] == [*responses.names])
        if renamed or responses.n_columns != self.n_outputs_:
            raise ValueError("y must have the channels that were fitted, in the same order.")
        predicted, responses = match_lengths(Trials(results, features.layout), responses)
        scores = agreement(responses.arrays, predicted.arrays).score(self.scoring)
        return float(mean_of_scored(scores))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if not hasattr(self.estimator, "__sklearn_tags__"):
            return tags
        tags.input_tags.allow_nan = (
            self.nan_policy == "omit" or get_tags(self.estimator).input_tags.allow_nan
        )
        tags.target_tags.required = _is_supervised(self.estimator)
        if _regresses(self):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        if not hasattr(self.estimator, "transform"):
            tags.transformer_tags = None
        return tags
