"""The paper's measures of one subject: kernels by feature, their scales, and the word ERP."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ..encoding import Plan
from ._ladder import PREDICTORS, features_of
from ._study import CONTRAST

#: The data set's channels. Its files have "29" last.
CHANNELS = [str(number) for number in range(1, 62)]


class Fit(NamedTuple):
    """One model of one subject.

    ``scores`` has a row for each channel. ``coef`` (n_channels, n_features, n_lags) is in the
    data's units. The scales are mean absolute deviations, by which the paper normalises kernels.
    """

    scores: pd.DataFrame
    coef: np.ndarray
    times: np.ndarray
    x_scale: np.ndarray
    y_scale: np.ndarray
    word_erp: np.ndarray | None


def measure_subject(plan: Plan, results: Bunch, subject: str) -> dict[str, Fit]:
    """Take a subject's fits from the runner's results, in the paper's terms."""
    X, y = plan.load(subject, list(plan.predictors.values()))
    eeg, features = [trial[CHANNELS].to_numpy() for trial in y], dict[str, str]()
    for name, predictor in plan.predictors.items():
        own = ["content", "function"] if name == "classes" else PREDICTORS.get(name, [name])
        features |= dict(zip(predictor.columns, own, strict=True))
    X = [x.rename(columns=features) for x in X]
    x_scale, y_scale = pd.Series(_deviation(X), X[0].columns), _deviation(eeg)
    scores = results.scores.rename(columns={"pooled_r": "r", "score": "r_by_fold"})
    scores = scores.astype({"channel": str}).set_index(["subject", "model", "channel"]).sort_index()
    fits, erp = {}, None
    for model in plan.study.models:
        kernel, wanted = results.kernels[model][subject], features_of(model)
        coef = kernel.coef_[pd.Index(kernel.output_names_).get_indexer(CHANNELS)]
        names = [features[column] for column in kernel.feature_names_in_]
        rows = dict(zip(names, coef.swapaxes(0, 1), strict=True))
        if CONTRAST in rows:
            weights = plan.study.predictors[CONTRAST].weights
            rows["content"], rows["function"] = np.multiply.outer(weights or [], rows[CONTRAST])
        if "word" in wanted and erp is None:
            lags = np.rint(kernel.times_ * plan.recordings.sfreq).astype(int)
            erp = event_related_average([x["word"].to_numpy() for x in X], eeg, lags)
        coef = np.stack([rows[name] for name in wanted], axis=1, dtype=np.float32)
        own_scores = scores.loc[subject, model].loc[CHANNELS]
        fits[model] = Fit(own_scores, coef, kernel.times_, x_scale[wanted].to_numpy(), y_scale, erp)
    return fits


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


def _deviation(trials: list[np.ndarray] | list[pd.DataFrame]) -> np.ndarray:
    values = np.concatenate(trials, dtype=float)
    values -= np.nanmean(values, axis=0)
    return np.nanmean(np.abs(values, out=values), axis=0)
