"""Digests that change whenever something that could change a result does."""

import functools
import hashlib
import inspect
import os
import sys
import types
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from .definitions import LIBRARIES, Definition, find_definitions

# Parameters of an estimator that decide how it runs, not what it computes.
_IGNORED_PARAMETERS = {"memory", "n_jobs", "progress", "verbose"}


def fingerprint(obj: object) -> str:
    """Return a hexadecimal digest of settings, which is the same in every process.

    Estimators count by class, parameters (except ``n_jobs``, ``progress``, ``verbose`` and
    ``memory``) and fitted attributes; arrays and DataFrames by content; functions by name, code,
    defaults and closure; the user's own classes and functions also by their definitions. A
    `pathlib.Path` counts by the bytes of its file, or of the files in its folder, wherever they
    lie, while a string is only a string. A list equals a tuple, and 1 equals 1.0 only outside an
    estimator, where the two may mean different things.

    Examples
    --------
    >>> fingerprint({"tmin": 0, "tmax": 0.5}) == fingerprint({"tmax": 0.5, "tmin": 0.0})
    True
    >>> fingerprint({"tmax": 0.5}) == fingerprint({"tmax": 0.6})
    False
    """
    return _digest(obj, ())


def _digest(obj: object, parents: tuple[object, ...]) -> str:
    if any(obj is parent for parent in parents):
        return "cycle"
    kind, parts = _describe(obj, parents)
    digest = hashlib.sha256(kind.encode("utf-8", "backslashreplace"))
    for part in parts:
        digest.update(b"\0" + _digest(part, (*parents, obj)).encode())
    return digest.hexdigest()


def _describe(obj: Any, parents: tuple[object, ...]) -> tuple[str, Any]:
    """Reduce an object to a label and the objects that it consists of."""
    if isinstance(obj, np.generic):
        obj = obj.item()
    if isinstance(obj, float) and obj.is_integer() and not any(map(_is_estimator, parents)):
        obj = int(obj)
    if obj is None or isinstance(obj, bool | int | float | complex | str | bytes | range | slice):
        return repr(obj), ()
    if isinstance(obj, Definition):
        return _describe_definition(obj, parents), ()
    if isinstance(obj, os.PathLike):
        # A path in the user's code may as well be that of the data or of the results.
        in_code = any(isinstance(parent, Definition) for parent in parents)
        return (repr(obj), ()) if in_code else _describe_path(Path(obj))
    if isinstance(obj, np.ndarray):
        if obj.dtype.kind in "OUT":
            return f"objects {obj.shape}", obj.ravel().tolist()
        content = hashlib.sha256(np.ascontiguousarray(obj).reshape(-1).view(np.uint8).data)
        return f"array {obj.dtype} {obj.shape} {content.hexdigest()}", ()
    if isinstance(obj, pd.DataFrame):
        if len(kinds := set(obj.dtypes)) == 1 and kinds.pop().kind == "f":
            return "matrix", [obj.index.to_numpy(), obj.columns.to_numpy(), obj.to_numpy()]
        return "table", [obj.index.to_numpy(), *(column for _, column in obj.items())]
    if isinstance(obj, pd.Series):
        return "column", [obj.name, obj.index.to_numpy(), obj.to_numpy()]
    if isinstance(obj, Mapping):
        items = list(obj.items())
        # Inside an estimator, the order of a mapping may be the order of features.
        if not any(map(_is_estimator, parents)):
            items.sort(key=lambda item: fingerprint(item[0]))
        return "mapping", items
    if isinstance(obj, Set):
        return "set", sorted(map(fingerprint, obj))
    if isinstance(obj, list | tuple):
        return "sequence", obj
    if isinstance(obj, functools.partial):
        return "partial", [obj.func, obj.args, obj.keywords]
    if isinstance(obj, types.CodeType):
        return "code", [obj.co_code, obj.co_consts, obj.co_names]
    if isinstance(obj, types.FunctionType):
        closure = [cell.cell_contents for cell in obj.__closure__ or ()]
        parts = [obj.__code__, obj.__defaults__, obj.__kwdefaults__, closure]
        return _name(obj), [*parts, *find_definitions(obj)]
    if isinstance(obj, types.MethodType):
        return "method", [obj.__func__, obj.__self__]
    if isinstance(obj, types.ModuleType):
        return f"module {obj.__name__}", ()
    if isinstance(obj, type):
        return _name(obj), find_definitions(obj)
    if _is_estimator(obj):
        state = obj.get_params(deep=False) | {
            name: value
            for name, value in vars(obj).items()
            if name.endswith("_") and not name.startswith("_")
        }
        settings = [(name, state[name]) for name in sorted(state.keys() - _IGNORED_PARAMETERS)]
        return _name(type(obj)), [*settings, *_methods(type(obj)), *find_definitions(type(obj))]
    if hasattr(obj, "get_n_splits"):
        return _name(type(obj)), [vars(obj), *find_definitions(type(obj))]
    try:
        state = joblib.hash(obj, hash_name="sha1")
    except Exception as error:
        raise TypeError(
            f"A {type(obj).__name__} cannot be part of a study's settings, because there is no "
            f"way to tell whether it has changed ({error})."
        ) from error
    return f"{_name(type(obj))} {state}", find_definitions(type(obj))


def _describe_definition(definition: Definition, parents: tuple[Any, ...]) -> str:
    try:
        return f"{definition.name} {_digest(definition.value, (*parents, definition))}"
    except TypeError:  # A lock or an open file, say, which is no setting.
        return definition.name


def _methods(kind: type) -> list[types.CodeType]:
    """Return the code of an estimator's methods, which counts even if it is installed."""
    return [
        inspect.unwrap(method).__code__
        for base in kind.__mro__
        if base.__module__.partition(".")[0] not in LIBRARIES
        for method in vars(base).values()
        if inspect.isfunction(method)
    ]


def _is_estimator(obj: object) -> bool:
    return hasattr(obj, "get_params") and not isinstance(obj, type)


def _name(obj: Any) -> str:
    """Name a class or function, with the version of the package that it comes from."""
    package = sys.modules.get(obj.__module__.partition(".")[0])
    return f"{obj.__module__}.{obj.__qualname__} {getattr(package, '__version__', '')}"


def _describe_path(path: Path) -> tuple[str, Any]:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return "folder", [(file.relative_to(path).as_posix(), file) for file in files]
    with path.open("rb") as file:
        return f"file {hashlib.file_digest(file, 'sha256').hexdigest()}", ()
