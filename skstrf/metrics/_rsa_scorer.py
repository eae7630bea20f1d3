"""Score an estimator by the geometry of its output."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._inputs import Stimuli, TrialsLike
from .._utils import check_choice
from ..rsa import UNLABELLED_METRICS, as_floats, check_method, compare_rdms, compute_rdm
from ._scorer import TrialScorer

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def make_rsa_scorer(
    *,
    metric: str = "correlation",
    y_metric: str | None = None,
    method: str = "spearman",
    response_method: str = "auto",
) -> TrialScorer:
    """Make a scorer that compares the RDM of an estimator's output with the RDM of ``y``.

    Stimuli are the samples. Both RDMs hold only pairs of held-out stimuli, so each test fold
    needs at least three, and many more for a stable score. The output and ``y`` may have
    different numbers of columns.

    Parameters
    ----------
    metric : {"correlation", "cosine", "sqeuclidean"}, default="correlation"
        The distance between the outputs for two stimuli. A constant output scores 0.
    y_metric : {"correlation", "cosine", "sqeuclidean"}, default=None
        The distance between two rows of ``y``; by default ``metric``.
    method : str, default="spearman"
        A method of :func:`skstrf.rsa.compare_rdms`.
    response_method : {"auto", "predict", "transform", "predict_proba", "decision_function"}
        How to get the output. The default, ``"auto"``, is ``predict`` if the estimator has it
        and ``transform`` otherwise.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, for the ``scoring`` argument in scikit-learn. ``y`` has
        shape (n_stimuli, n_channels), or (n_stimuli, n_subjects, n_channels) for the mean of
        the subjects' scores. Higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import cross_val_score
    >>> rng = np.random.default_rng(0)
    >>> features = rng.normal(size=(60, 5))
    >>> patterns = features @ rng.normal(size=(5, 40)) + rng.normal(size=(60, 40))
    >>> scores = cross_val_score(Ridge(), features, patterns, scoring=make_rsa_scorer(), cv=3)
    >>> bool(scores.min() > 0.9)
    True
    """
    y_metric = metric if y_metric is None else y_metric
    check_choice(metric, "metric", UNLABELLED_METRICS)
    check_choice(y_metric, "y_metric", UNLABELLED_METRICS)
    check_method(method)
    responses = ("auto", "predict", "transform", "predict_proba", "decision_function")
    check_choice(response_method, "response_method", responses)
    return _RSAScorer(metric, y_metric, method, response_method)


@dataclass(frozen=True)
class _RSAScorer:
    metric: str
    y_metric: str
    method: str
    response_method: str

    def __call__(self, estimator: "BaseEstimator", X: Stimuli, y: TrialsLike) -> float:
        targets = as_floats(y, "y")
        if targets.ndim not in (1, 2, 3) or len(targets) < 3:
            raise ValueError(
                "An RSA score needs y with one pattern for each of at least 3 held-out stimuli; "
                f"got shape {targets.shape}. Use fewer, larger folds."
            )
        name = self.response_method
        if name == "auto":
            name = "predict" if hasattr(estimator, "predict") else "transform"
        output = as_floats(getattr(estimator, name)(X), f"The output of {name}")
        if len(output) != len(targets):
            raise ValueError(f"{name} gave {len(output)} rows for the {len(targets)} rows of y.")
        subjects = targets.swapaxes(0, 1) if targets.ndim == 3 else [targets]
        measured = [_rdm(subject, self.y_metric, "y", "y_metric") for subject in subjects]
        if np.isfinite(output).all() and (output == output[0]).all():
            return 0.0
        predicted = _rdm(output, self.metric, "the output", "metric")
        return float(np.mean(compare_rdms(predicted, measured, method=self.method)))


def _rdm(patterns: np.ndarray, metric: str, name: str, argument: str) -> np.ndarray:
    table = patterns.reshape(len(patterns), -1)
    if table.shape[1] == 1 and metric != "sqeuclidean":
        raise ValueError(
            f"With one column, {name} has no {metric} distance. Pass {argument}='sqeuclidean'."
        )
    return compute_rdm(table, metric=metric)
