"""Read values over subjects and channels from arrays and tables."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._utils import brief
from .subjects import index_labels, name_columns


def is_tidy(values: object) -> bool:
    """Whether ``values`` is a table with a row for each subject and channel."""
    return isinstance(values, pd.DataFrame) and {"subject", "channel"} <= set(values.columns)


def widen(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the gains or variances of a tidy table into subjects by channels."""
    column = next((name for name in ("gain", "variance") if name in table), None)
    if column is None:
        raise ValueError(
            "The table has no 'gain' or 'variance' column. Choose one with "
            'table.pivot(index="subject", columns="channel", values=...).'
        )
    rows = table[table["baseline"].notna()] if "baseline" in table else table
    if rows.empty:
        raise ValueError(
            "The table has no gains: its model has no baseline. For the scores, pass "
            'table.pivot(index="subject", columns="channel", values="score").'
        )
    if rows.duplicated(["subject", "channel"]).any():
        key = "part" if "part" in rows else "model"
        names = list(rows[key].unique()) if key in rows else ["..."]
        raise ValueError(
            "The table has several rows for one subject and channel. Select one of "
            f"{names}, as in table[table.{key} == {names[-1]!r}]."
        )
    wide = rows.pivot(index="subject", columns="channel", values=column)
    channels = rows["channel"]
    # A categorical remembers the order of the recording, however the rows were sorted since.
    if isinstance(channels.dtype, pd.CategoricalDtype):
        channels = channels.sort_values()
    return wide.loc[list(rows["subject"].unique()), list(channels.unique())]


def _by_subject(values: Any) -> Any:
    """Give a table one row for each subject, with their names in the index and not as a channel."""
    if is_tidy(values):
        return widen(values)
    columns = name_columns(values) if isinstance(values, pd.DataFrame) else []
    return values.set_index(columns[0]) if columns else values


def subject_labels(values: Any) -> list[Hashable] | None:
    """Return the keys of a dict or the rows of a table, which stand for subjects."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return index_labels(_by_subject(values))
    return list(values) if isinstance(values, Mapping) else None


def _merge_names(names: Sequence[Sequence[Any]]) -> list[Any]:
    """Join lists of channels in the order of the longest, each other channel beside its own."""
    longest = max(names, key=len)
    merged = list(longest)
    for own in names:
        if (known := set(merged)).issuperset(own):
            continue
        place = next((merged.index(name) for name in own if name in known), len(merged))
        for name in dict.fromkeys(own):
            if name in known:
                place = merged.index(name)
            else:
                merged.insert(place, name)
            place += 1
    return merged


def stack_by_name(
    arrays: Sequence[np.ndarray], names: Sequence[list[str] | None]
) -> tuple[np.ndarray, list[str] | None]:
    """Stack arrays whose first axis is channels, with NaN for the channels that one lacks.

    Channels keep the order of the first array that has the most. If any array has no names, all
    are taken to be in one order.
    """
    named = [own for own in names if own is not None]
    if len(named) < len(names) or all(own == named[0] for own in named):
        return np.stack(arrays), next(iter(named), None)
    place = {name: index for index, name in enumerate(dict.fromkeys(_merge_names(named)))}
    stacked = np.full((len(arrays), len(place), *arrays[0].shape[1:]), np.nan)
    for row, array, own in zip(stacked, arrays, named, strict=True):
        if len(set(own)) < len(own):
            raise ValueError(f"Channels are matched by name, but {brief(own)} repeats a name.")
        row[[place[name] for name in own]] = array
    return stacked, list(place)


def read_values(values: Any, name: str = "values") -> tuple[np.ndarray, list[str] | None]:
    """Return an array of floats, and the names of its channels if it is a table with names."""
    values = list(values.values()) if isinstance(values, Mapping) else _by_subject(values)
    parts = values if isinstance(values, list | tuple) else ()
    if parts and all(isinstance(own, pd.Series) for own in parts):
        values = pd.DataFrame(list(parts))
        if values.columns.is_unique:
            values = values[_merge_names([own.index.tolist() for own in parts])]
    if len({(*own.index, *own.columns) for own in parts if isinstance(own, pd.DataFrame)}) > 1:
        raise ValueError(
            f"The tables in {name} differ in their rows or columns. Give them the same, in one "
            "order, with DataFrame.reindex."
        )
    labels = list(values.columns) if isinstance(values, pd.DataFrame) else []
    names = labels if labels and all(isinstance(label, str) for label in labels) else None
    try:
        array: np.ndarray = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be numbers of one shape for every subject, with NaN for what a subject "
            f"lacks: {error}"
        ) from error
    if np.isinf(array).any():
        raise ValueError(f"{name} has an infinite value. Use NaN for what was not measured.")
    return array, names
