"""Metrics as scorers for scikit-learn's model selection."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._inputs import Stimuli, TrialsLike, read_responses, split_trials
from .._utils import check_choice, mean_of_scored
from ._ceiling import normalized_corrcoef
from ._scores import corrcoef, fve, proportion_explained

#: What scikit-learn takes as ``scoring``.
TrialScorer = Callable[[BaseEstimator, Stimuli, TrialsLike], float]

_METRICS = {f.__name__: f for f in (corrcoef, fve, proportion_explained, normalized_corrcoef)}


@dataclass(frozen=True, eq=False)
class _Scorer:
    metric: Callable[..., np.ndarray]
    channels: Sequence[int] | np.ndarray | None
    options: dict[str, Any]

    def __call__(self, estimator: BaseEstimator, X: Stimuli, y: TrialsLike) -> float:
        predicted = estimator.predict(X)
        if split_trials(X)[1] != "single":
            # Only X can tell that the rows of a 2-D y are trials, not time points.
            y = read_responses(y, in_trials=True, keep_repeats=True).arrays
            predicted = read_responses(predicted, in_trials=True, name="The prediction").arrays
        scores = np.asarray(self.metric(y, predicted, **self.options))
        return float(mean_of_scored(scores if self.channels is None else scores[self.channels]))


def make_trf_scorer(
    metric: str | Callable[..., np.ndarray] = "corrcoef",
    *,
    channels: Sequence[int] | np.ndarray | None = None,
    **options: Any,
) -> TrialScorer:
    """Make a scorer for ``cross_val_score`` and ``GridSearchCV`` that understands trials.

    Parameters
    ----------
    metric : str or callable, default="corrcoef"
        ``"corrcoef"``, ``"fve"``, ``"proportion_explained"``, ``"normalized_corrcoef"``, or a
        function of ``(y_true, y_pred)`` that gives one score per channel, higher being better.
    channels : array of int or bool, optional
        The channels to average over; by default all. Those that score NaN are left out.
    **options
        Passed to the metric, such as ``error="l1"``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)`` returns the mean over channels.

    Examples
    --------
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> from sklearn.model_selection import cross_val_score
    >>> data = make_trf(random_state=0)
    >>> scorer = make_trf_scorer("proportion_explained", error="l1")
    >>> cross_val_score(RidgeTRF(0, 0.4, data.sfreq), data.X, data.y, scoring=scorer).shape
    (5,)
    """
    if not callable(metric):
        check_choice(metric, "metric", _METRICS)
        metric = _METRICS[metric]
    # A misspelled option should fail here, not turn every fold's score into NaN.
    inspect.signature(metric).bind(None, None, **options)
    return _Scorer(metric, None if channels is None else np.asarray(channels), options)
