"""The three kinds of column that give events their heights: numbers, vectors and categories."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._formats import read_table
from ..._utils import brief
from ...exceptions import DataWarning
from ._phoneme_chart import sampa_to_ipa

_LIKE_A_NUMBER = re.compile(r"\s*[-+−]?[.,]?\d")
_LIKE_A_VECTOR = re.compile(r"\s*\[\s*[-+]?\.?\d")


@dataclass(frozen=True)
class Numbers:
    """One height per event."""

    column: str

    def names(self, predictor: str) -> list[str]:
        """Name the output features."""
        return [predictor]

    def heights(self, cells: pd.Series) -> np.ndarray:
        """Return (n_events, n_features_out), with NaN for a missing value."""
        return cells.to_numpy(dtype=float, na_value=np.nan)[:, None]


@dataclass(frozen=True)
class Vectors:
    """A vector of heights per event."""

    column: str
    width: int
    dtype: type

    def names(self, predictor: str) -> list[str]:
        """Name the output features."""
        return [f"{predictor}_{index}" for index in range(self.width)]

    def heights(self, cells: pd.Series) -> np.ndarray:
        """Return (n_events, n_features_out), with NaN for a missing value."""
        result: np.ndarray = np.full((len(cells), self.width), np.nan, self.dtype)
        for row, (label, cell) in enumerate(cells.items()):
            if pd.isna(cell) is True:
                continue
            vector = np.asarray(cell)
            is_right = vector.shape == (self.width,) and vector.dtype.kind in "biuf"
            if not is_right or np.isinf(vector).any():
                raise ValueError(
                    f"Each value in {self.column!r} must be a vector of {self.width} finite "
                    f"numbers, as the first is. Row {label!r} has the shape {vector.shape}: "
                    f"{brief(cell, 3)}."
                )
            result[row] = vector
        return result


@dataclass(frozen=True)
class Categories:
    """One feature per level, of height 1 for the events at that level."""

    column: str
    levels: tuple[str, ...]
    is_learned: bool

    def names(self, predictor: str) -> list[str]:
        """Name the output features."""
        return [f"{predictor}_{level}" for level in self.levels]

    def heights(self, cells: pd.Series) -> np.ndarray:
        """Return (n_events, n_features_out), with NaN for a missing value."""
        found = np.array([None if pd.isna(cell) else _level(cell) for cell in cells], dtype=object)
        new = set(found) - {None, *self.levels}
        _refuse_other_case(self.column, new, set(self.levels))
        if self.is_learned and new:
            warnings.warn(
                f"{self.column!r} has levels that fit did not see, which get no predictor: "
                f"{brief(sorted(new))}. For the same predictors in every fold, list the levels: "
                f"categories={{{self.column!r}: [...]}}.",
                DataWarning,
                stacklevel=6,
            )
        is_level = found[:, None] == np.array(self.levels, dtype=object)
        return np.where(pd.isna(found)[:, None], np.nan, is_level)


Column = Numbers | Vectors | Categories


def _level(value: object) -> str:
    """Spell a level. Code 3 is 3.0 in a column with gaps, and "3" in a file."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value).strip())


def _in_order(levels: set[str]) -> list[str]:
    return sorted(levels, key=int if all(level.isdecimal() for level in levels) else None)


def _refuse_other_case(column: str, unlisted: set[str], levels: set[str]) -> None:
    """Raise if a level that nobody listed is another one in other letter case or spacing."""
    if not unlisted:
        return
    spellings = defaultdict(list)
    for level in sorted(unlisted | levels):
        spellings["".join(level.casefold().split())].append(level)
    for alike in spellings.values():
        if len(alike) > 1 and unlisted.intersection(alike):
            if all(map(sampa_to_ipa, unlisted | levels)):
                return  # in SAMPA, "t" and "T" are two phonemes
            raise ValueError(
                f"{column!r} has the levels {alike}, which differ only in letter case or spaces. "
                f"Spell them alike; or, if they differ, list them all: "
                f"categories={{{column!r}: [...]}}."
            )


def learn_categories(column: str, series: Sequence[pd.Series], levels: Any = None) -> Categories:
    """Take the levels given, or else those of a categorical type, or else those that occur."""
    seen = {_level(cell) for cells in series for cell in cells.dropna().unique()}
    if levels is None:
        declared = {tuple(map(_level, getattr(cells.dtype, "categories", ()))) for cells in series}
        everything = seen.union(*declared)
        if not everything:
            raise ValueError(f"{column!r} has no values. List its levels in categories=.")
        _refuse_other_case(column, seen, set())
        shared = declared.pop() if len(declared) == 1 else ()
        return Categories(column, shared or tuple(_in_order(everything)), is_learned=True)
    listed = tuple(map(_level, np.atleast_1d(np.array(levels, dtype=object))))
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"The levels of {column!r} must be distinct; got {brief(levels)}.")
    others = {level.casefold() for level in seen - set(listed)}
    absent = [level for level in listed if level not in seen]
    misspelt = [level for level in absent if level.casefold() in others]
    if misspelt or (seen and len(absent) == len(listed)):
        raise ValueError(
            f"No event has the level(s) {brief(misspelt or absent)} in {column!r}. Choose among "
            f"{brief(_in_order(seen))}."
        )
    return Categories(column, listed, is_learned=False)


def _are_numbers(words: list[str]) -> bool:
    """Tell whether text stands for numbers: "True" and "n/a" do, as they would in a file."""
    with suppress(ValueError):
        read_table(pd.DataFrame({"cell": list(set(words))}), numeric=["cell"])
        return True
    # A column of numbers with one slip of the keyboard must not pass for categories.
    return any(map(_LIKE_A_NUMBER.match, words))


def learn_column(column: str, series: Sequence[pd.Series]) -> Column:
    """Find what kind of values a column holds in the training trials."""
    values = [cell for cells in series if cells.dtype.kind == "O" for cell in cells.dropna()]
    if vectors := [cell for cell in values if isinstance(cell, np.ndarray | list | tuple)]:
        first = np.asarray(vectors[0])
        dtype = np.float32 if first.dtype == np.float32 else np.float64
        return Vectors(column, first.size, dtype)
    words = [cell for cell in values if isinstance(cell, str)]
    if any(map(_LIKE_A_VECTOR.match, words)):
        raise ValueError(
            f"{column!r} holds vectors written as text, which may have lost digits. Pass a "
            "DataFrame with an array in each cell, or give each number a column."
        )
    is_declared = any(isinstance(cells.dtype, pd.CategoricalDtype) for cells in series)
    is_text = len(words) == sum(cells.count() for cells in series)
    if (is_declared and not words) or (
        words and is_text and (is_declared or not _are_numbers(words))
    ):
        return learn_categories(column, series)
    return Numbers(column)
