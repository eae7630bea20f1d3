"""Read kernels from fitted models or arrays."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from .._inputs import (
    Labels,
    Selection,
    Sensors,
    check_rate,
    find,
    find_features,
    read_values,
    stack_by_name,
    subject_labels,
)
from .._utils import brief, mean_of_scored
from ..exceptions import InferenceWarning
from .pipelines import final_step, kernel_of

#: A fitted model, what ``get_kernel`` returns, or an array of weights.
KernelLike: TypeAlias = BaseEstimator | Bunch | ArrayLike
#: One of those, or one for each subject.
KernelsLike: TypeAlias = KernelLike | Sequence[KernelLike] | Mapping[str, KernelLike]

# Of 17 real listeners to speech, 16 stay below 3 at any penalty, and one with artefacts passes 20.
_OUTLYING_RATIO = 10


def is_model(source: object) -> bool:
    """Tell a model, or anything else that holds kernels, from an array."""
    return hasattr(source, "coef_") or hasattr(source, "fit")


def holds_models(source: object) -> bool:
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
    """Kernels of shape (n_subjects, n_channels, n_features, n_lags), with their labels.

    ``std`` is the posterior deviation of each weight, for a single model that has one.
    """

    values: np.ndarray
    times: np.ndarray
    ch_names: list[str] | None = None
    feature_names: list[str] | None = None
    subjects: list[Hashable] | None = None
    std: np.ndarray | None = None

    def of_feature(self, feature: Selection | None) -> np.ndarray:
        """Return (n_subjects, n_channels, n_lags) for one feature, or the sum of several."""
        count = self.values.shape[2]
        if feature is None and count > 1:
            raise ValueError(
                f"The kernels have {self.values.shape[1]} channels and {count} features. Choose "
                "with feature=: an index or a name, or a list of them to sum."
            )
        chosen = find_features(0 if feature is None else feature, self.feature_names, count)
        if len(chosen) == 1:
            return self.values[:, :, chosen[0]]
        return self.values[:, :, chosen].sum(axis=2)

    def std_of_feature(self, feature: Selection | None) -> np.ndarray | None:
        """Do the same for ``std``. For several features, the sum is an upper bound."""
        return None if self.std is None else replace(self, values=self.std).of_feature(feature)

    def find_channels(self, channels: Selection | None) -> list[int]:
        """Return the positions of ``channels``, or of all if that is None."""
        count = self.values.shape[1]
        return find(range(count) if channels is None else channels, self.ch_names, count, "channel")

    def named(self, ch_names: Sensors | None) -> "Kernels":
        """Name the channels by a list or an ``mne.Info``, unless it holds their own names."""
        if ch_names is None:
            return self
        check_rate(ch_names, self.times)
        names = [str(name) for name in getattr(ch_names, "ch_names", ch_names)]
        if self.ch_names is not None and set(self.ch_names) <= set(names):
            return self
        if len(names) != self.values.shape[1]:
            raise ValueError(
                f"ch_names has {len(names)} names for {self.values.shape[1]} channels."
            )
        own = self.ch_names or names
        if moved := [
            old for old, new in zip(own, names, strict=True) if old != new and old in names
        ]:
            raise ValueError(
                f"ch_names lacks the kernels' channels {brief([n for n in own if n not in names])} "
                f"and has {brief(moved)} in other places, so it can neither find nor rename them."
            )
        return replace(self, ch_names=names)


def _names(names: Labels | None) -> list[str] | None:
    return None if names is None else [str(name) for name in names]


def is_pooled(source: object) -> bool:
    """Whether ``source`` is one model of many subjects."""
    return hasattr(final_step(source), "group_coef_")


def _from_model(source: BaseEstimator | Bunch) -> Kernels:
    kernel, pooled = kernel_of(source)[0], is_pooled(source)
    name = "group_coef_" if pooled else "coef_"
    values, std = kernel[name].astype(float), kernel.get(f"{name}std_")
    # Only a flat or unmeasured channel has no weight at all, except in boosting, where that is an
    # estimate like any other. As a zero it would pull the average over subjects down.
    if "failed_" not in kernel and values.any():
        values[~values.any(axis=(1, 2))] = np.nan
    return Kernels(
        values[None],
        kernel.times_,
        _names(kernel.get("sensors_" if pooled else "output_names_")),
        _names(kernel.feature_names_in_),
        std=None if std is None else std[None].astype(float),
    )


def _from_models(source: Any) -> Kernels:
    if is_model(source):
        return _from_model(source)
    models = dict(source if isinstance(source, Mapping) else enumerate(source))
    each = {label: _from_model(model) for label, model in models.items()}
    (leader, first), *others = each.items()
    named = all(kernels.ch_names is not None for kernels in each.values())
    for label, other in others:
        layouts = [
            (k.values.shape[2:], k.feature_names, None if named else (k.values.shape, k.ch_names))
            for k in (first, other)
        ]
        if layouts[0] != layouts[1] or not np.allclose(first.times, other.times):
            raise ValueError(
                f"Model {label!r} differs from model {leader!r} in its channels, features or lags "
                f"(shapes {other.values.shape[1:]} and {first.values.shape[1:]}). Fit all with "
                "the same features and lags. For channels that differ, fit on DataFrames with "
                "their names, or put NaN in y for those that a subject lacks."
            )
    values, names = stack_by_name(
        [kernels.values[0] for kernels in each.values()], [k.ch_names for k in each.values()]
    )
    return Kernels(values, first.times, names, first.feature_names, subject_labels(source))


def _from_array(source: Any, times: Any, subjects_first: bool) -> Kernels:
    values = read_values(source, "The array of kernels")[0]
    if not (1 <= values.ndim <= 4 and values.size):
        raise ValueError(
            "Kernels must be a fitted model, a list of them, or an array of 1 to 4 axes; got shape "
            f"{values.shape}."
        )
    if times is None:
        raise ValueError("An array of kernels needs times=, the lags in seconds (model.times_).")
    times = np.asarray(times, dtype=float)
    if times.shape != values.shape[-1:] or not (np.diff(times) > 0).all():
        raise ValueError(
            f"times must ascend, with one value for each of the {values.shape[-1]} lags on the "
            f"last axis of the kernels (shape {values.shape}); got shape {times.shape}."
        )
    if values.ndim == 1 or not (values.ndim == 4 or subjects_first or isinstance(source, Mapping)):
        values, source = values[None], None
    values = np.expand_dims(values, tuple(range(values.ndim - 1, 3)))
    return Kernels(values, times, subjects=subject_labels(source))


def _sizes(values: np.ndarray) -> np.ndarray:
    """Return the root mean square of each subject's kernel at each channel."""
    return np.sqrt([mean_of_scored(own.reshape(len(own), -1) ** 2, axis=1) for own in values])


def find_outliers(kernels: Kernels) -> pd.DataFrame:
    """List the subjects whose kernels dwarf the others', each with its largest channel.

    ``ratio`` is that channel's size over the size of the median subject's largest.
    """
    sizes = np.nan_to_num(_sizes(kernels.values))
    largest, rows = sizes.max(axis=1), []
    if np.count_nonzero(largest) >= 3:
        ratios = largest / np.median(largest[largest > 0])
        subjects = kernels.subjects or range(len(sizes))
        channels = kernels.ch_names or range(sizes.shape[1])
        rows = [
            (subjects[row], channels[sizes[row].argmax()], ratios[row])
            for row in np.flatnonzero(ratios > _OUTLYING_RATIO)
        ]
    return pd.DataFrame(rows, columns=["subject", "channel", "ratio"])


def _less_shrunk(source: Any, kernels: Kernels) -> str | None:
    """Say which kernels outweigh the others because their searches chose far lower alphas."""
    models = source.values() if isinstance(source, Mapping) else source
    chosen: list[Any] = [getattr(final_step(model), "alpha_", None) for model in models]
    if len(chosen) < 3 or not all(isinstance(alpha, Real) for alpha in chosen):
        return None
    alphas, usual = np.array(chosen), np.median(chosen)
    sizes = np.sqrt(mean_of_scored(_sizes(kernels.values) ** 2, axis=1))
    outsized = (alphas * 100 < usual) & (sizes > 3 * np.nanmedian(sizes))
    labels = [(kernels.subjects or range(len(alphas)))[row] for row in np.flatnonzero(outsized)]
    if not labels:
        return None
    return (
        f"The models {brief(labels)} chose an alpha over 100 times below the median, "
        f"alpha={usual:.3g}, so their kernels are much larger than the others and can dominate a "
        "mean or test over subjects. Refit every subject with one penalty, chosen on the group's "
        "data as the manual's page on statistics shows."
    )


def _outlying(kernels: Kernels) -> str | None:
    """Say which subjects' kernels dwarf the others'."""
    found = [
        f"subject {row['subject']!r} at channel {row['channel']!r} ({row['ratio']:.0f} times)"
        for row in find_outliers(kernels).head().to_dict("records")
    ]
    if not found:
        return None
    return (
        f"A kernel dwarfs the median subject's largest: {', '.join(found)}. It can rule a mean "
        "over subjects and hide effects from a test. Check that recording's artefacts and units; "
        "set a bad channel to NaN, or standardise each subject's channels before fitting."
    )


def read_kernels(
    source: KernelsLike,
    times: ArrayLike | None,
    *,
    subjects_first: bool,
    ch_names: Sensors | None = None,
    subjects: Any = None,
) -> Kernels:
    """Read a model, several models, or an array whose last axis is lags.

    Four axes are (subjects, channels, features, lags). Of fewer, the first is subjects if
    ``subjects_first`` or if a dict lists them, and channels otherwise. Subjects who would rule
    the group's mean are named in a warning.
    """
    if not holds_models(source):
        kernels = _from_array(source, times, subjects_first)
    elif times is None:
        kernels = _from_models(source)
    else:
        raise ValueError("times is for arrays: a model has its own times_. Leave it out.")
    kernels = replace(kernels.named(ch_names), subjects=subjects or kernels.subjects)
    if len(kernels.values) > 1:
        message = _less_shrunk(source, kernels) if holds_models(source) else None
        if message := message or _outlying(kernels):
            warnings.warn(message, InferenceWarning, stacklevel=3)
    return kernels
