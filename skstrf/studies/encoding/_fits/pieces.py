"""One subject's fit of one model, as a piece that can be stored."""

import tempfile
import warnings
from collections.abc import Callable, Iterable
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .... import exceptions
from ...._trf import LinearTRF, final_step, get_kernel, save_trf
from ...._utils import warn_once, with_warnings
from ....features import TrialScaler
from ....stats import Unit
from ..._work import Result
from .._scaling import BalancedScaler
from .repeats import only


def compute_piece(function: Callable[..., Result], *arguments: object) -> Result:
    """Return a function's result, and its ``warnings``."""
    result, caught = with_warnings(function, *arguments)
    # They are stored, so that a resumed run gives them too.
    described = [(type(w).__name__, str(w), getattr(w, "ends", None)) for w in caught]
    return result | {"warnings": described}


def repeat_warnings(results: Iterable[Result]) -> None:
    """Give each distinct warning of these pieces once."""
    caught = []
    for kind, text, ends in (described for result in results for described in result["warnings"]):
        category = getattr(exceptions, kind, UserWarning)
        caught.append(category(text) if ends is None else category(text, ends))
    warn_once(caught)


def fit_unit(unit: Unit, scored: bool, backward: bool, has_test: bool = False) -> Result:
    """Return a unit's ``kernel`` and, if it is ``scored``, its scores and its saved ``model``."""
    result: Result = unit.score() if scored else {}
    if has_test:
        unit = only(unit, unit.splits.pairs[0][0])
    fitted = unit.fit()
    if not all(hasattr(final_step(fitted), name) for name in ("coef_", "times_")):
        return result
    names = unit.data.y.names
    kernel, model = get_kernel(fitted), _without_scaler(fitted)
    kernel.output_names_ = names
    if backward:
        patterns = model.haufe_patterns(unit.data.x)
        kernel.update(patterns, output_names_=kernel.feature_names_in_, feature_names_in_=names)
        kernel.coef_std_ = None
        kernel.pop("failed_", None)
    if scored and model is not None:
        if names is not None:
            model.output_names_ = names
        result["model"] = _as_bytes(model)
    return result | {"kernel": dict(kernel)}


def _without_scaler(fitted: Any) -> Any:
    """Return a linear TRF that predicts from the unscaled input, or None if there is none."""
    *before, last = [step for _, step in fitted.steps] if isinstance(fitted, Pipeline) else [fitted]
    if not isinstance(last, LinearTRF) or type(last).__module__.partition(".")[0] != "skstrf":
        return None
    if not before:
        return last
    is_scaler = [type(step) for step in before] in ([TrialScaler], [BalancedScaler])
    if not is_scaler or before[0].per_trial:
        return None
    model, kernel = copy(last), get_kernel(fitted)
    mean, scale = np.nan_to_num(before[0].mean_), np.nan_to_num(before[0].scale_, nan=1)
    model.coef_ = kernel.coef_
    model.intercept_ = (last.intercept_ - kernel.coef_.sum(axis=2) @ mean).astype(last.coef_.dtype)
    model.pad_values_ = mean + scale * last.pad_values_
    for name in ("coef_std_", "feature_names_in_"):
        if kernel[name] is not None:
            setattr(model, name, kernel[name])
    return model


def _as_bytes(model: Any) -> np.ndarray:
    """Return the file that :func:`~skstrf.save_trf` writes. A worker may not share our disk."""
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=exceptions.StorageWarning),
    ):
        save_trf(model, path := Path(folder) / "model.npz")
        return np.fromfile(path, dtype=np.uint8)
