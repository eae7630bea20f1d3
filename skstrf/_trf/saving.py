"""Save and load fitted linear TRFs without pickle."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import skstrf

from .._inputs import FilePath
from .._storage import DAMAGE, decode, encode, read_file, write_file
from ..exceptions import StorageWarning
from .linear import LinearTRF

FORMAT = "skstrf-trf"
FORMAT_VERSION = 1

# Loading builds objects of these kinds only, whatever a file says.
_ESTIMATORS = (
    "BandedRidgeTRFCV",
    "BayesianTRF",
    "BoostingTRF",
    "LaggedCCA",
    "PopulationTRF",
    "RidgeTRF",
    "RidgeTRFCV",
)
_SPLITTER_MODULES = ("sklearn.model_selection", "skstrf.model_selection")


@dataclass(frozen=True)
class NotSaved:
    """Stands for a parameter that needed pickle. Set that parameter anew before refitting."""

    description: str


def _splitter_class(module: str, name: str) -> Any:
    found = getattr(import_module(module), name, None) if module in _SPLITTER_MODULES else None
    return found if hasattr(found, "get_n_splits") else None


def _encode_parameter(value: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Encode what `encode` takes, and also the slices and splitters that parameters may be."""
    if isinstance(value, Mapping):
        pairs = [[encode(key, arrays), _encode_parameter(v, arrays)] for key, v in value.items()]
        return {"mapping": pairs}
    if isinstance(value, slice):
        return {"slice": encode([value.start, value.stop, value.step], arrays)}
    if isinstance(value, range | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        value = list(value)
    kind = type(value)
    for module in _SPLITTER_MODULES:
        if _splitter_class(module, kind.__name__) is kind:
            arguments = {name: getattr(value, name) for name in inspect.signature(kind).parameters}
            return {"splitter": [module, kind.__name__, encode(arguments, arrays)]}
    return {"value": encode(value, arrays)}


def _decode_parameter(stored: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    ((kind, content),) = stored.items()
    if kind == "mapping":
        return {decode(key, arrays): _decode_parameter(value, arrays) for key, value in content}
    if kind == "slice":
        return slice(*content)
    if kind == "splitter":
        return _splitter_class(*content[:2])(**decode(content[2], arrays))
    return NotSaved(content) if kind == "not_saved" else decode(content, arrays)


def save_trf(model: LinearTRF, path: FilePath) -> None:
    """Save a fitted linear TRF in a form that every later skstrf can load.

    The file is written whole or not at all, and holds no pickle. See :ref:`formats`.

    Parameters
    ----------
    model : any linear TRF, or LaggedCCA
        The fitted model. A parameter that cannot be stored, such as a splitter of your own, is
        left out with a warning; the loaded model still predicts.
    path : str or Path
        The file, used as given. ``.npz`` is the fitting suffix.

    Examples
    --------
    >>> import tempfile
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(random_state=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_trf(RidgeTRF(0, 0.4, 100).fit(data.X, data.y), f"{folder}/model.npz")
    ...     load_trf(f"{folder}/model.npz")
    RidgeTRF(sfreq=100, tmax=0.4, tmin=0)
    """
    kind = type(model).__name__
    if kind not in _ESTIMATORS or type(model) is not getattr(skstrf, kind):
        raise TypeError(
            f"save_trf(model, path) saves one of {', '.join(_ESTIMATORS)}, not a {kind}. From a "
            "Pipeline pass pipeline[-1], and from a search pass search.best_estimator_. Save "
            "anything else, such as a StateNetRegressor or a whole Pipeline, with pickle."
        )
    check_is_fitted(model)
    arrays: dict[str, Any] = {}
    parameters, labels = {}, {}
    for name, value in model.get_params(deep=False).items():
        try:
            parameters[name] = _encode_parameter(value, arrays)
            if isinstance(value, pd.Series):
                labels[name] = encode(list(value.index), arrays)
        except (TypeError, AttributeError):
            parameters[name] = {"not_saved": f"{name}={value!r}"[:200]}
            warnings.warn(
                f"The parameter {name} cannot be saved without pickle. The loaded model will "
                f"predict, but needs set_params({name}=...) to be fitted again.",
                StorageWarning,
                stacklevel=2,
            )
    fitted = {k: v for k, v in vars(model).items() if k.endswith("_") and not k.startswith("_")}
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "skstrf_version": skstrf.__version__,
        "estimator": kind,
        "parameters": parameters,
        "labels": labels,
        "fitted": {name: encode(value, arrays) for name, value in fitted.items()},
    }
    write_file(Path(path).expanduser(), header, arrays)


def _rebuild(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    if header["estimator"] not in _ESTIMATORS:
        raise ValueError(f"unknown estimator {header['estimator']!r}")
    parameters = {k: _decode_parameter(v, arrays) for k, v in header["parameters"].items()}
    # A stored file need not have labels.
    for name, labels in header.get("labels", {}).items():
        parameters[name] = pd.Series(parameters[name], decode(labels, arrays))
    model = getattr(skstrf, header["estimator"])(**parameters)
    vars(model).update({name: decode(value, arrays) for name, value in header["fitted"].items()})
    expected = (len(model.intercept_), len(model.pad_values_), len(model.lags_))
    if np.shape(model.coef_) != expected:
        raise ValueError(f"coef_ has shape {np.shape(model.coef_)}, not {expected}")
    return model


def load_trf(path: FilePath) -> BaseEstimator:
    """Load a model written by :func:`save_trf`. No code from the file is run.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    estimator
        The fitted model, with its parameters.

    Raises
    ------
    ValueError
        If the file is damaged, is of another kind, or needs a newer skstrf.
    """
    path = Path(path).expanduser()
    # A missing or unreadable file should say so, rather than be called damaged.
    path.open("rb").close()
    try:
        header, arrays = read_file(path)
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        if (version := header["format_version"]) <= FORMAT_VERSION:
            return _rebuild(header, arrays)
    except DAMAGE as error:
        raise ValueError(
            f"{path} is damaged, or was not written by save_trf ({type(error).__name__}: {error}). "
            "Copy the file again, or refit the model."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, from a newer skstrf than this one, which reads up "
        f"to version {FORMAT_VERSION}. Upgrade skstrf."
    )
