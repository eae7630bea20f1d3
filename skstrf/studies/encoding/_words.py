"""Numbers and lists as they stand in a sentence, and values as they stand in a study file."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np


def counted(values: Any, noun: str, plural: str = "") -> str:
    """Give a number, or the range of several, with its noun.

    Examples
    --------
    >>> counted(1, "trial"), counted([2, 2], "stimulus", "stimuli"), counted([0.8333, 12], "minute")
    ('1 trial', '2 stimuli', '0.833 to 12 minutes')
    """
    low, high = (f"{v:.3g}" if v % 1 else f"{v:,.0f}" for v in (np.min(values), np.max(values)))
    number = low if low == high else f"{low} to {high}"
    return f"{number} {noun if number == '1' else plural or noun + 's'}"


def listed(words: Iterable[Any]) -> str:
    """Join words with commas and a last "and"."""
    *first, last = map(str, words)
    return f"{', '.join(first)} and {last}" if first else last


def toml(value: Any) -> str:
    """Write text, a number, a list or a table on one line of TOML."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml_key(k)} = {toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def toml_key(name: str) -> str:
    """Quote a key if TOML needs that."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def describe_error(error: BaseException) -> str:
    """Give an error's message, with its kind unless it is one that speaks for itself."""
    plain = isinstance(error, ValueError | OSError | MemoryError | ImportError)
    return str(error) if plain else f"{type(error).__name__}: {error}"
