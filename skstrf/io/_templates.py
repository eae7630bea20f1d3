"""Spell and compare the cells of a table, and fill templates from a row."""

import re
import unicodedata
from collections.abc import Mapping
from difflib import get_close_matches
from string import Formatter
from typing import Any

import numpy as np
import pandas as pd

from .._utils import brief

#: A row of a table, by column.
Row = Mapping[str, Any]

#: How R and spreadsheets write n/a.
NO_VALUE = ("NA", "N/A", "#N/A", "NaN", "nan")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")


def is_missing(cell: object) -> bool:
    """Tell whether a cell is empty."""
    return pd.isna(cell) is True or (isinstance(cell, str) and not cell)  # type: ignore[call-overload]


def spell(cell: object) -> str:
    """Write a cell as its file did. One n/a turns a column's whole numbers into floats."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if is_missing(cell) else unicodedata.normalize("NFC", str(cell))


def comparable(cell: object) -> str:
    """Make 1, 1.0, "1" and "01" equal."""
    text = spell(cell).strip()
    if not _NUMBER.fullmatch(text):
        return text
    return str(int(text)) if text.isdecimal() else spell(float(text))


def as_values(value: Any) -> list[Any]:
    """Take one value for a list of it."""
    return list(value) if pd.api.types.is_list_like(value) else [value]


def natural_order(text: object) -> list[str | int]:
    """Give a key that sorts "S2" before "S10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(text))]


def _parts(template: str) -> list[tuple[str, str | None, str]]:
    """Split a template into (text, name, format)."""
    try:
        parts = list(Formatter().parse(template))
    except ValueError as error:
        raise ValueError(
            f"{template!r} is no template ({error}). Put each column's name in braces, and double "
            "a brace that is part of a file's name."
        ) from error
    if any(name == "" or conversion or "{" in (form or "") for _, name, form, conversion in parts):
        raise ValueError(
            f"{template!r} may hold only names of columns, as in {{run}} or {{run:02d}}."
        )
    return [(text, name, form or "") for text, name, form, _ in parts]


def names_in(template: str) -> list[str]:
    """List the columns that a template needs."""
    return [name for _, name, _ in _parts(template) if name]


def _formatted(cell: object, form: str) -> str:
    text = spell(cell)
    if not form or form.endswith("s") or not _NUMBER.fullmatch(text):
        return format(text, form)
    return format(int(float(text)) if float(text).is_integer() else float(text), form)


def fill(template: str, row: Row) -> str:
    """Put a row's cells in place of the ``{names}``. A name is never an attribute or an index."""
    filled = ""
    for text, name, form in _parts(template):
        filled += text
        if name is None:
            continue
        if name not in row:
            close = "".join(f"Did you mean {own!r}? " for own in get_close_matches(name, row, 1))
            raise ValueError(
                f"{template!r} needs the column {name!r}. {close}The columns are "
                f"{brief(list(row), 60)}."
            )
        if is_missing(row[name]):
            raise ValueError(f"{template!r} needs {name!r}, which has no value. Fill it in.")
        try:
            filled += _formatted(row[name], form)
        except ValueError as error:
            raise ValueError(
                f"{template!r} cannot write {row[name]!r}, from the column {name!r}, in the "
                f"format {form!r}. Correct the one or the other."
            ) from error
    return filled
