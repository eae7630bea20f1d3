"""Check trials against their partners, and against the features that an estimator was fitted on."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..exceptions import DataWarning
from .trials import LENGTH_TOLERANCE, TIME_FIRST, Trials

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# Fewer rows than this, beside many more columns, are channels rather than time points.
_FEW_ROWS = 33


def _is_smooth_across(array: np.ndarray) -> bool:
    """Tell whether neighbouring columns are much more alike than neighbouring rows."""
    part = array.reshape(-1, array.shape[-1])[:256, :4096]
    along_rows, along_columns = (np.nansum(np.diff(part, axis=axis) ** 2) for axis in (0, 1))
    return bool(along_columns < 0.5 * along_rows)


def _are_channels_first(a: np.ndarray, b: np.ndarray) -> bool:
    """Tell two channels-first arrays, which share their width, from a short and wide trial."""
    n_rows = max(a.shape[-2], b.shape[-2])
    if not a.shape[-1] == b.shape[-1] > 4 * n_rows:
        return False
    return n_rows < _FEW_ROWS or (_is_smooth_across(a) and _is_smooth_across(b))


def match_lengths(
    first: Trials, second: Trials, *, names: tuple[str, str] = ("X", "y"), n_lags: int = 1
) -> tuple[Trials, Trials]:
    """Crop paired trials to one length, or say why they cannot be paired."""
    if len(first.arrays) != len(second.arrays):
        raise ValueError(
            f"{names[0]} has {len(first.arrays)} trials but {names[1]} has {len(second.arrays)}. "
            f"With trial input, a 2-D {names[1]} is read as (n_trials, n_times)."
        )
    lengths = np.minimum(first.lengths, second.lengths)
    for index, (a, b) in enumerate(zip(first.arrays, second.arrays, strict=True)):
        (n_a, width_a), (n_b, width_b) = a.shape[-2:], b.shape[-2:]
        named = first.names is not None or second.names is not None
        transposed = not named and _are_channels_first(a, b)
        may_crop = first.layout != "single" and lengths[index] > n_lags
        if transposed or abs(n_a - n_b) > (LENGTH_TOLERANCE if may_crop else 0):
            near = [abs(i - j) for i, j in [(width_a, n_b), (n_a, width_b), (width_a, width_b)]]
            swapped = min(near) <= LENGTH_TOLERANCE and max(width_a, width_b) > lengths[index]
            remedy = "Resample both to the same rate, then crop them to the same length."
            raise ValueError(
                f"Trial {index} has {n_a} samples in {names[0]} and {n_b} in {names[1]} (shapes "
                f"{a.shape} and {b.shape}). {TIME_FIRST if swapped else remedy}"
                + " If time does come first, pass DataFrames with named columns."
                * transposed
            )

    def crop(trials: Trials) -> Trials:
        pairs = zip(trials.arrays, lengths, strict=True)
        return replace(trials, arrays=[array[..., :n, :] for array, n in pairs])

    return crop(first), crop(second)


def forget_fit(estimator: "BaseEstimator") -> None:
    """Remove every fitted attribute, so that a fit that fails leaves no earlier one in use."""
    for name in [name for name in vars(estimator) if name.endswith("_") and name[0] != "_"]:
        delattr(estimator, name)


def forget_features(estimator: "BaseEstimator") -> None:
    """Remove what `remember_features` set."""
    for name in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(name, None)


def remember_features(estimator: "BaseEstimator", trials: Trials) -> None:
    """Set ``n_features_in_`` and ``feature_names_in_``."""
    forget_features(estimator)
    estimator.n_features_in_ = trials.n_columns
    if trials.names is not None:
        estimator.feature_names_in_ = trials.names


def check_features(estimator: "BaseEstimator", trials: Trials) -> None:
    """Raise unless ``trials`` has the features that ``estimator`` was fitted on."""
    owner, fitted = type(estimator).__name__, getattr(estimator, "feature_names_in_", None)
    if fitted is not None and trials.names is not None and list(fitted) != list(trials.names):
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same "
            f"order. {owner} was fitted on {list(fitted)} but X has {list(trials.names)}."
        )
    if trials.n_columns != estimator.n_features_in_:
        hint = f" {TIME_FIRST}" if trials.lengths[0] == estimator.n_features_in_ else ""
        raise ValueError(
            f"X has {trials.n_columns} features, but {owner} is expecting "
            f"{estimator.n_features_in_} features as input.{hint}"
        )
    if fitted is not None and trials.names is None:
        warnings.warn(
            f"X does not have valid feature names, but {owner} was fitted with feature names",
            DataWarning,
            stacklevel=4,
        )
