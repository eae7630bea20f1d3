"""Checks of single arguments."""

import math
import reprlib
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

RandomState = int | np.random.Generator | np.random.RandomState | None
#: A statistic: a number for one test, an array for several.
FloatOrArray = float | np.ndarray


def check_choice(value: Any, name: str, choices: Collection[object], hint: str = "") -> Any:
    """Return ``value`` if it is one of ``choices``; otherwise list them and suggest the nearest."""
    if any((np.isscalar(value) and value == c) or value is c for c in choices):
        return value
    words = [choice for choice in choices if isinstance(choice, str)]
    close = [f"Did you mean {word!r}?" for word in get_close_matches(str(value).lower(), words, 1)]
    listed = ", ".join(map(repr, choices))
    advice = hint or "".join(close)
    raise ValueError(f"{name} must be one of {listed}; got {value!r}. {advice}".strip())


def check_flag(value: object, name: str) -> None:
    """Raise unless ``value`` is a boolean."""
    check_choice(value, name, (True, False))


def check_positive(value: object, name: str, *, allow_zero: bool = False) -> float:
    """Return ``value`` as a float, if it is finite and above zero."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (number > 0 or (allow_zero and number == 0)):
            return number
    bound = "0 or more" if allow_zero else "above 0"
    raise ValueError(f"{name} must be a finite number, {bound}; got {value!r}.")


def check_count(value: object, name: str, *, minimum: int = 1) -> int:
    """Return ``value`` as an int, if it is a whole number of at least ``minimum``."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum:
        return int(value)
    raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")


def as_generator(random_state: RandomState) -> np.random.Generator:
    """Accept a seed or either kind of NumPy generator."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    return np.random.default_rng(random_state)


def as_random_state(random_state: RandomState) -> np.random.RandomState:
    """Do the same for NumPy's legacy generator, whose streams never change."""
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return check_random_state(random_state)


def brief(values: object, most: int = 20) -> str:
    """Show a value in a message, cutting long lists and texts short."""
    shortener = reprlib.Repr()
    shortener.maxlist, shortener.maxstring, shortener.maxother = most, 60, 60
    return shortener.repr(values.tolist() if hasattr(values, "tolist") else values)
