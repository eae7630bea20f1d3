"""Read kernels from fitted models or arrays."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .._inputs import find_features
from .._utils import mean_of_scored
from ..exceptions import InferenceWarning


def final_step(estimator: Any) -> Any:
    """Look through pipelines and searches for the model that they end in."""
    while True:
        if hasattr(estimator, "steps"):
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "estimator") and hasattr(estimator, "refit"):
            estimator = estimator.estimator
        else:
            return estimator


def is_model(source: Any) -> bool:
    """Tell a model, or anything else that holds kernels, from an array."""
    return hasattr(source, "coef_") or hasattr(source, "fit")


def holds_models(source: Any) -> bool:
    """Whether ``source`` is a model, or a list or dict of them."""
    if isinstance(source, Mapping) and not is_model(source):
        source = list(source.values())
    if isinstance(source, list | tuple):
        return bool(source) and is_model(source[0])
    return is_model(source)


def global_field_power(kernels: np.ndarray) -> np.ndarray:
    """Return the standard deviation over the measured channels of (..., n_channels, n_lags)."""
    deviations = kernels - mean_of_scored(kernels, axis=-2)[..., None, :]
    return np.sqrt(mean_of_scored(deviations**2, axis=-2))


@dataclass(frozen=True)
class Kernels:
    """Kernels of shape (n_subjects, n_channels, n_features, n_lags), with their labels."""

    values: np.ndarray
    times: np.ndarray
    ch_names: list[str] | None = None
    feature_names: list[str] | None = None

    def of_feature(self, feature: Any) -> np.ndarray:
        """Return (n_subjects, n_channels, n_lags) for one feature, or the sum of several."""
        count = self.values.shape[2]
        if feature is None and count > 1:
            raise ValueError(
                f"The kernels have {self.values.shape[1]} channels and {count} features. Choose "
                "with feature=: an index or a name, or a list of them to sum."
            )
        chosen = find_features(0 if feature is None else feature, self.feature_names, count)
        return self.values[:, :, chosen].sum(axis=2)


def _names(names: Any) -> list[str] | None:
    return None if names is None else [str(name) for name in names]


def _from_model(source: Any) -> Kernels:
    model = final_step(source)
    pooled = is_pooled(model)
    if not (hasattr(model, "coef_") and hasattr(model, "times_")):
        raise NotFittedError(
            f"This {type(model).__name__} has no coef_ and times_. Fit it first, or pass kernels "
            "as an array with times=."
        )
    values = np.array(model.group_coef_ if pooled else model.coef_, dtype=float)
    # Only a flat or unmeasured channel has no weight at all, except in boosting, where that is an
    # estimate like any other. As a zero it would pull the average over subjects down.
    if not hasattr(model, "failed_") and values.any():
        values[~values.any(axis=(1, 2))] = np.nan
    return Kernels(
        values[None],
        np.asarray(model.times_, dtype=float),
        _names(getattr(model, "sensors_" if pooled else "output_names_", None)),
        _names(getattr(model, "feature_names_in_", None)),
    )


def is_pooled(source: Any) -> bool:
    """Whether ``source`` is one model of many subjects."""
    return hasattr(final_step(source), "group_coef_")


def _check_shrinkage(models: dict[Any, Any], values: np.ndarray) -> None:
    """Warn if a few kernels outweigh the others because their searches chose far lower alphas."""
    chosen: list[Any] = [getattr(final_step(model), "alpha_", None) for model in models.values()]
    if len(chosen) < 3 or not all(isinstance(alpha, Real) for alpha in chosen):
        return
    alphas, usual = np.array(chosen), np.median(chosen)
    sizes = np.sqrt(mean_of_scored(values.reshape(len(values), -1) ** 2, axis=1))
    outsized = (alphas * 100 < usual) & (sizes > 3 * np.nanmedian(sizes))
    if outsized.any():
        labels = [label for label, large in zip(models, outsized, strict=True) if large]
        warnings.warn(
            f"The models {labels} chose an alpha over 100 times below the median, so their kernels "
            "are much larger than the others and can dominate a mean or test over subjects. Refit "
            f"every subject with one penalty, such as RidgeTRF(..., alpha={usual:.3g}).",
            InferenceWarning,
            stacklevel=5,
        )


def _from_models(source: Any) -> Kernels:
    if is_model(source):
        return _from_model(source)
    models = dict(source if isinstance(source, Mapping) else enumerate(source))
    first, *others = each = [_from_model(model) for model in models.values()]
    for index, other in enumerate(others, start=1):
        labels = [(k.values.shape, k.ch_names, k.feature_names) for k in (first, other)]
        if labels[0] != labels[1] or not np.allclose(first.times, other.times):
            raise ValueError(
                f"Model {index} differs from model 0 in its channels, features or lags (shapes "
                f"{other.values.shape[1:]} and {first.values.shape[1:]}). Fit all with the same "
                "columns in the same order, with NaN in y for a channel that a subject lacks."
            )
    values = np.concatenate([kernels.values for kernels in each])
    _check_shrinkage(models, values)
    return Kernels(values, first.times, first.ch_names, first.feature_names)


def read_kernels(source: Any, times: Any, *, subjects_first: bool) -> Kernels:
    """Read a model, several models, or an array whose last axis is lags.

    Four axes are (subjects, channels, features, lags). Of fewer, the first is subjects if
    ``subjects_first`` and channels otherwise.
    """
    if holds_models(source):
        if times is not None:
            raise ValueError("times is for arrays: a model has its own times_. Leave it out.")
        return _from_models(source)
    values = np.asarray(source, dtype=float)
    if not (1 <= values.ndim <= 4 and values.size) or np.isinf(values).any():
        raise ValueError(
            "Kernels must be a fitted model, a list of them, or an array of 1 to 4 axes without "
            f"infinite values; got shape {values.shape}."
        )
    if times is None:
        raise ValueError("An array of kernels needs times=, the lags in seconds (model.times_).")
    times = np.asarray(times, dtype=float)
    if times.shape != values.shape[-1:] or not (np.diff(times) > 0).all():
        raise ValueError(
            f"times must ascend, with one value for each of the {values.shape[-1]} lags on the "
            f"last axis of the kernels (shape {values.shape}); got shape {times.shape}."
        )
    if values.ndim < 4 and not subjects_first:
        values = values[None]
    return Kernels(np.expand_dims(values, tuple(range(values.ndim - 1, 3))), times)
