"""Fit, tune and score one fold."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ..._inputs import EpochsLike


def score_fold(
    estimator: BaseEstimator,
    candidates: Sequence[dict[str, object]],
    X: Any,
    y: np.ndarray,
    parts: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> dict[str, Any]:
    """Fit each candidate on ``train``, and score on ``test`` the one that does best on ``val``."""
    train, val, test = parts
    best, best_params, best_score = None, {}, np.nan
    for params in candidates:
        model = configured(estimator, params)
        if asks_for_val(model):
            last, X_val = _fit_with_val(model, X[train], y[train], X[val], y[val])
            score = _scores(last, X_val, y[val])[0]
            params = params | ({"alpha_": last.alpha_} if hasattr(last, "alpha_") else {})
        else:
            model.fit(X[train], y[train])
            score = _scores(model, X[val], y[val])[0] if len(candidates) > 1 else np.nan
        if best is None or score > best_score:
            best, best_params, best_score = model, params, score
    roc_auc, accuracy = _scores(best, X[test], y[test])
    return {
        "n_train": len(train),
        "n_test": len(test),
        "test_roc_auc": roc_auc,
        "test_accuracy": accuracy,
        "val_roc_auc": best_score,
        "params": json.dumps(best_params, default=_plain),
    }


def configured(estimator: BaseEstimator, params: dict[str, object]) -> BaseEstimator:
    """Return an unfitted copy with one candidate's settings."""
    return clone(estimator).set_params(**clone(params, safe=False))


def asks_for_val(estimator: BaseEstimator) -> bool:
    """Tell whether an estimator, or a pipeline's last step, wants ``X_val`` and ``y_val``."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    if not all(has_fit_parameter(estimator, name) for name in ("X_val", "y_val")):
        return False
    # scikit-learn's boosting has these arguments whether or not it stops early.
    if estimator.fit.__module__.startswith("sklearn."):
        return bool(estimator.get_metadata_routing().consumes("fit", ["X_val"]))
    return True


def _fit_with_val(
    model: BaseEstimator, X: EpochsLike, y: ArrayLike, X_val: EpochsLike, y_val: ArrayLike
) -> tuple[Any, Any]:
    """Fit a model, and return its last step with ``X_val`` as that step takes it."""
    while isinstance(model, Pipeline):
        if len(model) > 1:
            head = model[:-1]
            X, X_val = head.fit_transform(X, y), head.transform(X_val)
            # With memory=, a pipeline fits copies of its steps.
            model.steps = [*head.steps, model.steps[-1]]
        model = model[-1]
    model.fit(X, y, X_val=X_val, y_val=y_val)
    return model, X_val


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else repr(value)


def _scores(model: BaseEstimator, X: EpochsLike, y: np.ndarray) -> tuple[float, float]:
    """Return the mean of each class's AUROC against the rest, and the accuracy."""
    if hasattr(model, "predict_proba"):
        evidence = np.asarray(model.predict_proba(X))
    else:
        evidence = np.asarray(model.decision_function(X))
        if evidence.ndim == 1:
            evidence = np.column_stack([-evidence, evidence])
    classes = np.asarray(getattr(model, "classes_", np.unique(y)))
    if evidence.shape != (len(y), len(classes)):
        raise ValueError(
            f"The estimator must score each of the {len(classes)} classes in each of the "
            f"{len(y)} windows, but gave an array of shape {evidence.shape}."
        )
    roc_auc = roc_auc_score(y[:, None] == classes, evidence, average="macro")
    return float(roc_auc), float(np.mean(classes[evidence.argmax(axis=1)] == y))
