"""Match a table of subjects to their values."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._utils import brief
from .aliases import Labels

_NAME_COLUMNS = ("subject", "participant_id")


class RowNumbers(list[Any]):
    """Integers of an unnamed index: perhaps subjects, perhaps what sorting or filtering left."""


def name_columns(table: pd.DataFrame) -> list[Hashable]:
    """Return the columns whose heading says that they name the subjects."""
    return [column for column in table if str(column).lower() in _NAME_COLUMNS]


def index_labels(table: pd.DataFrame | pd.Series) -> list[Hashable]:
    """Return a table's index, as `RowNumbers` if it need not name subjects."""
    counted = table.index.name is None and pd.api.types.is_integer_dtype(table.index)
    return RowNumbers(table.index.tolist()) if counted else table.index.tolist()


def are_names(labels: list[Hashable] | None) -> bool:
    """Whether ``labels`` say more than the positions 0, 1, 2 and so on."""
    return labels is not None and labels != list(range(len(labels)))


def _keys(labels: Iterable[Hashable]) -> list[str]:
    """Spell names so that 7, "7", "07" and BIDS's "sub-07" are equal."""
    names = [str(label).removeprefix("sub-") for label in labels]
    return [str(int(name)) if name.isdecimal() else name for name in names]


def _as_table(table: Any, name: str) -> pd.DataFrame:
    if isinstance(table, Mapping):
        by_subject = all(np.ndim(value) == 0 for value in table.values())
        table = pd.Series(table) if by_subject else pd.DataFrame(dict(table))
    if isinstance(table, pd.DataFrame):
        return table
    if np.ndim(table) != 1:
        raise TypeError(
            f"{name} must be a DataFrame with a row for each subject, or one value for each; got "
            f"{brief(table)}."
        )
    column = pd.Series(table)
    return column.to_frame(name if column.name is None else column.name)


def _shares_rows(table: Any, subjects: list[Hashable] | None, name: str) -> bool:
    """Whether the values have the row numbers of ``table``; raise if they could mean two things."""
    if not (isinstance(subjects, RowNumbers) and isinstance(table, pd.DataFrame | pd.Series)):
        return False
    rows = index_labels(table)
    if not (isinstance(rows, RowNumbers) and are_names(subjects) and set(subjects) <= set(rows)):
        return False
    if rows != subjects and (not are_names(rows) or name_columns(pd.DataFrame(table))):
        raise ValueError(
            f"The values' rows are numbered {brief(subjects)}, so it is unclear whether they go "
            f"with {name} by row number, by subject or in order. Name the subjects in both, as "
            "with .set_index('subject'), or pass values.to_numpy() to mean the order."
        )
    return rows == subjects


def _index_by_subject(
    table: pd.DataFrame, subjects: list[Hashable] | None, name: str
) -> pd.DataFrame:
    """Move the column that names the subjects, if there is one, into the index."""
    if columns := name_columns(table):
        return table.set_index(columns[0])
    wanted = set(_keys(subjects or ()))
    columns = [c for c in table if are_names(subjects) and wanted <= set(_keys(table[c]))]
    if columns and all(isinstance(subject, str) for subject in subjects or ()):
        return table.set_index(columns[0])
    indexed = wanted <= set(_keys(table.index))
    if columns and table.shape[1] > 1 and not (indexed or isinstance(subjects, RowNumbers)):
        raise ValueError(
            f"The column {columns[0]!r} of {name} holds the subjects' numbers. If it names them, "
            "rename it to 'subject'. If it is a covariate, add a 'subject' column."
        )
    return table


def match_subjects(
    table: Any, subjects: list[Hashable] | None, count: int, name: str
) -> pd.DataFrame:
    """Return the row of ``table`` for each of ``count`` subjects: by name, or else in order."""
    subjects = None if _shares_rows(table, subjects, name) else subjects
    table = _index_by_subject(_as_table(table, name), subjects, name)
    wanted, labels = _keys(subjects or range(count)), table.index.tolist()
    listed = _keys(labels)
    # Numbers in an unnamed index may be no more than what filtering or sorting left of row numbers.
    is_named = table.index.name is not None or any(isinstance(v, str) for v in labels)
    found = subjects is not None and set(wanted) <= set(listed) and (is_named or are_names(labels))
    if found and not (is_named or are_names(subjects)) and listed != wanted:
        raise ValueError(
            f"The rows of {name} are numbered {brief(labels)}, so it is unclear whether they go "
            "with the subjects by number or in order. Give it a 'subject' column, or call "
            ".reset_index(drop=True) to mean the order."
        )
    if found or (is_named and are_names(subjects)):
        if missing := [s for s, k in zip(subjects or (), wanted, strict=True) if k not in listed]:
            raise ValueError(
                f"The subjects {brief(missing)} are not in {name}, which has {brief(labels)}. "
                "Name them alike, or leave them out of the values."
            )
        if repeated := [key for key in wanted if listed.count(key) > 1 or wanted.count(key) > 1]:
            raise ValueError(
                f"Subject {repeated[0]!r} occurs twice. The values and {name} need one row for "
                "each subject: average sessions, or test their difference with baseline=."
            )
        table = table.iloc[[listed.index(key) for key in wanted]]
    elif len(table) != count:
        raise ValueError(
            f"{name} has {len(table)} rows for {count} subjects. Give it one for each, in order; "
            "or name the subjects in both, by a dict of values and a 'subject' column."
        )
    return table.set_axis(subjects if are_names(subjects) else table.index)


def check_complete(table: pd.DataFrame, name: str) -> None:
    """Raise if a subject lacks a value."""
    for column, values in table.items():
        if (missing := values.isna() | values.isin([np.inf, -np.inf])).any():
            raise ValueError(
                f"{name} has no {column!r} for the subjects {brief(table.index[missing])}. Fill "
                "it in, leave those subjects out of the values, or drop the column."
            )


def list_levels(column: pd.Series) -> tuple[list[Hashable], np.ndarray]:
    """Return the labels that occur, sorted or in a Categorical's order, and each row's code."""
    codes, levels = pd.factorize(column, sort=True)
    return list(levels.tolist()), codes


def split_subjects(
    groups: Labels | Mapping[Any, Hashable], subjects: list[Hashable] | None, count: int
) -> dict[Hashable, np.ndarray]:
    """Map each label of ``groups`` to the positions of its subjects."""
    table = match_subjects(groups, subjects, count, "groups")
    if table.shape[1] != 1:
        raise ValueError(f"groups must be one label for each subject; got {brief(table.columns)}.")
    check_complete(table, "groups")
    levels, codes = list_levels(table.iloc[:, 0])
    return {level: np.flatnonzero(codes == code) for code, level in enumerate(levels)}
