"""Cross-validate one model on one subject."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ..._trf import BayesianTRF, BoostingTRF, RidgeTRFCV
from ..._utils import check_choice, import_optional, mean_of_scored
from ...features import TrialScaler
from ...metrics import corrcoef, proportion_explained
from ...model_selection import ContiguousBlockSplit
from ._ladder import MODELS, PREDICTORS, features_of

ESTIMATORS = ("boosting", "ridge", "statenet", "bayesian")


def make_estimator(
    name: str, window: tuple[float, float, float], cv: int, random_state: int, progress: bool
) -> Any:
    """Build the estimator that is fitted within each outer fold, from (tmin, tmax, sfreq)."""
    check_choice(name, "estimator", ESTIMATORS)
    if name == "boosting":
        # With the outer folds, these are the paper's K(K-1) runs.
        paper: dict[str, Any] = {"error": "l1", "basis": 0.05, "selective_stopping": 1}
        return BoostingTRF(*window, partitions=cv - 1, progress=progress, **paper)
    if name == "ridge":
        # Pearson r would leave the prediction's size, and so "% explained", to chance.
        return RidgeTRFCV(*window, cv=cv - 1, scoring="fve", progress=progress)
    if name == "bayesian":
        return BayesianTRF(*window, progress=progress)
    import_optional("torch", extra="torch")
    from ...nn import StateNetRegressor

    tmin, tmax, sfreq = window
    return StateNetRegressor(
        sfreq, tmin=tmin, tmax=tmax, scoring="fve", progress=progress, random_state=random_state
    )


def cross_validate_model(
    estimator: Any, model: str, X: list[np.ndarray], y: list[np.ndarray], cv: int
) -> dict[str, Any]:
    """Hold out blocks of whole segments in turn, and score the pooled predictions.

    Returns ``r``, ``percent_explained_l1`` and ``r_by_fold``, the mean of the folds' own r, per
    channel; the folds' mean kernel ``coef`` of shape (n_channels, n_features, n_lags), in the
    data's units, with its ``times``; and the mean absolute deviations ``x_scale`` and
    ``y_scale``, by which the paper normalises kernels.
    """
    predictions: list[np.ndarray] = []
    kernels, r_by_fold = [], []
    for train, test in ContiguousBlockSplit(cv).split(np.arange(len(y))):
        coding = _coding(estimator, model, [X[i] for i in train])
        fitted = clone(estimator)
        if isinstance(estimator, BayesianTRF) and estimator.bands is None:
            fitted.set_params(bands=_bands(model, coding))
        fitted.fit([X[i] @ coding for i in train], [y[i] for i in train])
        if not (hasattr(fitted, "coef_") and hasattr(fitted, "times_")):
            raise ValueError(
                f"The study needs kernels, but {type(fitted).__name__} has no coef_ and times_. "
                "Pass a TRF estimator by itself: the study scales the predictors."
            )
        held_out = fitted.predict([X[i] @ coding for i in test])
        predictions += [prediction.astype(np.float32) for prediction in held_out]
        if not all(np.isnan(y[i]).all() for i in test):
            r_by_fold.append(corrcoef([y[i] for i in test], held_out))
        kernels.append(coding @ fitted.coef_)
    return {
        "r": corrcoef(y, predictions),
        "percent_explained_l1": 100 * proportion_explained(y, predictions, error="l1"),
        "r_by_fold": mean_of_scored(np.array(r_by_fold), axis=0),
        "coef": np.mean(kernels, axis=0).astype(np.float32),
        "times": fitted.times_,
        "x_scale": _mean_absolute_deviation(X),
        "y_scale": _mean_absolute_deviation(y),
    }


def _coding(estimator: Any, model: str, X: list[np.ndarray]) -> np.ndarray:
    """Return the matrix that maps a model's features to the estimator's input.

    Under one shared penalty, a predictor is shrunk less the more columns carry it. So each
    predictor gets a total variance of 1, however many bands it has. And since content plus
    function words are all words again, adding them would improve the fit with no difference
    between the classes at all: they enter as one contrast, orthogonal to all words. Boosting has
    no shared penalty, and keeps the paper's coding.
    """
    features = features_of(model)
    coding = np.eye(len(features))
    n_bands = np.array([len(PREDICTORS[name]) for name in MODELS[model]])
    n_bands = np.repeat(n_bands, n_bands)
    if "function" in features and not isinstance(estimator, BoostingTRF):
        classes = [features.index("content"), features.index("function")]
        n_content, n_function = np.concatenate(X)[:, classes].sum(axis=0)
        coding[classes, classes[0]] = n_function, -n_content
        coding, n_bands = np.delete(coding, classes[1], axis=1), np.delete(n_bands, classes[1])
    return coding / (TrialScaler().fit([x @ coding for x in X]).scale_ * np.sqrt(n_bands))


def _bands(model: str, coding: np.ndarray) -> dict[str, list[int]]:
    """Give each predictor its columns of the estimator's input. The word classes share one."""
    owners = np.array([name for name in MODELS[model] for _ in PREDICTORS[name]])
    of_column = owners[(coding != 0).argmax(axis=0)].tolist()
    return {name: [i for i, own in enumerate(of_column) if own == name] for name in of_column}


def event_related_average(
    impulses: list[np.ndarray], y: list[np.ndarray], lags: np.ndarray
) -> np.ndarray:
    """Average the response at each lag after an impulse, giving shape (n_channels, n_lags).

    Samples that are NaN, or outside the impulse's trial, are left out.

    Examples
    --------
    >>> event_related_average([np.array([1, 0, 1])], [np.array([[2.0], [5], [4]])], np.arange(2))
    array([[3., 5.]])
    """
    sums, counts = np.zeros((2, len(lags), y[0].shape[1]))
    for train, response in zip(impulses, y, strict=True):
        for frame in np.flatnonzero(train):
            inside = (frame + lags >= 0) & (frame + lags < len(response))
            epoch = response[frame + lags[inside]]
            sums[inside] += train[frame] * np.nan_to_num(epoch)
            counts[inside] += train[frame] * ~np.isnan(epoch)
    return (sums / np.where(counts > 0, counts, np.nan)).T


def _mean_absolute_deviation(trials: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(trials, dtype=float)
    values -= np.nanmean(values, axis=0)
    return np.nanmean(np.abs(values, out=values), axis=0)
