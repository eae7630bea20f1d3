"""Find the code and constants that a user may edit between two runs of a study."""

import dis
import functools
import inspect
import os
import sys
import types
from collections.abc import Iterator
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

LIBRARIES = ("sklearn", "skstrf")
_IMMUTABLE = (Number, str, bytes, tuple, frozenset, os.PathLike)
_MUTABLE = (list, dict, set, np.ndarray, pd.DataFrame, pd.Series, BaseEstimator)
# What Python and scikit-learn add to a class by themselves.
_BOOKKEEPING = ("__", "_abc_", "_sklearn_")


class Definition(NamedTuple):
    """A piece of code or a constant, under its name."""

    name: str
    value: Any


def find_definitions(root: object) -> list[Definition]:
    """List what a class or function of the user's consists of, and what of theirs it uses."""
    found, seen, queue = [], set(), [("", root)]
    for name, value in queue:
        if (parts := _parts(value)) is None:
            found.append(Definition(name, value))
        elif id(value) not in seen:
            seen.add(id(value))
            queue += [(f"{name}.{label}", part) for label, part in parts]
    return found


def _parts(value: Any) -> list[tuple[str, Any]] | None:
    """Return the named parts of a class, function or method, and None for any other value."""
    if isinstance(value, type):
        return [member for base in value.__mro__ for member in _members(base)]
    if isinstance(value, property):
        return [(name, part) for name in ("fget", "fset") if (part := getattr(value, name))]
    if isinstance(value, functools.cached_property):
        return [("func", value.func)]
    if isinstance(value, functools.partialmethod):
        return [("func", value.func), ("arguments", (value.args, value.keywords))]
    if isinstance(value, staticmethod | classmethod):
        return [("func", value.__func__)]
    wrapped = inspect.getattr_static(value, "__wrapped__", None)
    inner = [] if wrapped is None else [("wrapped", wrapped)]
    if inspect.isfunction(value):
        own = _is_editable(value.__globals__.get("__name__", ""))
        return [*_function_parts(value), *inner] if own else inner
    return inner if inner or hasattr(type(value), "__get__") else None


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    if _is_editable(kind.__module__):
        for name, member in vars(kind).items():
            if inspect.isfunction(member) or not name.startswith(_BOOKKEEPING):
                yield name, member


def _function_parts(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    yield "<code>", code
    named = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1])  # noqa: B905
    defaults = dict(named) | (function.__kwdefaults__ or {})
    yield from defaults.items()
    outer = {name: function.__globals__.get(name) for name in _global_names(code)}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            outer[name] = cell.cell_contents
        except ValueError:  # Not assigned yet.
            continue
    for name, value in outer.items():
        # Other objects are more often caches, logs or loaded networks, with no steady digest.
        constant = isinstance(value, _MUTABLE) and name.isupper() and name[0] != "_"
        if constant or isinstance(value, _IMMUTABLE) or _is_code(value):
            yield name, value


def _is_code(value: Any) -> bool:
    wraps = inspect.getattr_static(value, "__wrapped__", None) is not None
    return wraps or isinstance(value, type | types.FunctionType)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_editable(module: str) -> bool:
    """Tell the user's own modules from Python's and from installed packages."""
    if module.partition(".")[0] in {*LIBRARIES, *sys.stdlib_module_names}:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not {"site-packages", "dist-packages"} & set(Path(file).parts)
