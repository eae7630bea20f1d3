"""Read the RDMs of one call together, and bring those that name their items into one order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from .._utils import brief
from ._rdms import HOW_TO_SYMMETRISE, as_floats, as_stack, count_items, is_symmetric

_PANDAS = (pd.DataFrame, pd.Series)


@dataclass(frozen=True)
class _Part:
    """RDMs that were given as one array or table."""

    name: str
    stack: np.ndarray
    items: list[str] | None = None
    numbered: bool = False  # a square table with pandas' default 0, 1, 2, ...
    pairs: list[str] | None = None  # labels of the cells, which do not name the items


@dataclass(frozen=True)
class RdmArguments:
    """The RDM arguments of a call, in the order given, each with shape (n_rdms, n_pairs)."""

    stacks: list[np.ndarray]
    shapes: dict[str, tuple[int, ...]]  # the leading axes; () for one RDM
    items: list[str] | None
    reordered: bool

    def is_single(self, name: str) -> bool:
        """Say whether an argument was one RDM, not a stack."""
        return not self.shapes[name]

    def per_item(self, values: Any, name: str) -> Any:
        """Order one value per item, such as its run, as the RDMs are."""
        if values is None or self.items is None:
            return values
        labels = row_labels(values)
        if labels is None or (_is_counted(values) and sorted(labels) != sorted(self.items)):
            if self.reordered:
                raise ValueError(
                    f"The RDMs list their items in different orders, so the order of {name} is "
                    f"unknown. Pass {name} as a pandas Series indexed by item."
                )
            return values
        if labels != self.items and not values.index.has_duplicates:
            wanted = set(self.items)  # a table of all stimuli may hold more
            values = values[[label in wanted for label in labels]]
            labels = [label for label in labels if label in wanted]
        return values.iloc[_positions(labels, self.items, name, "the RDM")]


def read_rdms(
    arguments: Mapping[str, Any],
    *,
    items: Sequence[Any] | None = None,
    data: Any = None,
    aliases: Mapping[Any, Any] | None = None,
    any_axes: bool = False,
) -> RdmArguments:
    """Read RDM arguments by name. ``covariates`` may be absent, which gives a stack without rows.

    Labelled RDMs take the order of the data that they will meet: that of ``items``, or of the rows
    of the table ``data``. Otherwise the first of them sets the order. ``aliases`` gives the item
    that another name stands for.
    """
    parts, shapes = {}, {}
    for name, value in arguments.items():
        absent = value is None or (isinstance(value, list | tuple | dict) and not value)
        read = ([], (0,)) if name == "covariates" and absent else _read(value, name, any_axes)
        parts[name], shapes[name] = read
    everything = [part for group in parts.values() for part in group]
    _check_pair_labels(everything)
    order, reordered = None if items is None else _keys(items), False
    if labelled := [part for part in everything if part.items]:
        if order is None and isinstance(data, _PANDAS):
            rows = _keys(data.index)
            if not _is_counted(data) or sorted(rows) == sorted(labelled[0].items or ()):
                order = rows
        source = labelled[0].name if order is None else "the data"
        plain = ["the data"] if order is None and data is not None else []
        order = order or labelled[0].items
        known = dict(zip(_keys(aliases or {}), _keys((aliases or {}).values()), strict=True))
        moved = {id(part): _reorder(part, order, source, known) for part in everything}
        reordered = any(moved[id(part)].stack is not part.stack for part in everything)
        plain += [part.name for part in moved.values() if not part.items]
        if reordered and plain:
            raise ValueError(
                f"The items are labelled in different orders, so the order of {plain[0]}, which "
                "has no labels, is unknown. Label it too (as_frame=True gives a labelled RDM), or "
                "put the labelled RDMs in one order."
            )
        parts = {name: [moved[id(part)] for part in group] for name, group in parts.items()}
    n_pairs = everything[0].stack.shape[1]
    stacks = [_join(group) if group else np.empty((0, n_pairs)) for group in parts.values()]
    return RdmArguments(stacks, shapes, order, reordered)


def rdm_names(rdms: Any) -> list[str] | None:
    """Return the names of a stack's RDMs, if it is a dictionary or has them in its index."""
    return _keys(rdms) if isinstance(rdms, Mapping) else row_labels(rdms)


def row_labels(table: Any) -> list[str] | None:
    """Return the index of a DataFrame or Series as text, unless it is pandas' default."""
    return _axis_labels(table.index) if isinstance(table, _PANDAS) else None


def _is_counted(table: Any) -> bool:
    """Say whether the index holds whole numbers, which filtering or sorting may have left."""
    return pd.api.types.is_integer_dtype(table.index)


def match_rows(table: Any, name: str, reference: Any, source: str) -> Any:
    """Order the rows of ``table`` as those of ``reference``, if both name their items."""
    labels, order = row_labels(table), row_labels(reference)
    if labels is None or order is None:
        return table
    if sorted(labels) != sorted(order) and any(map(_is_counted, (table, reference))):
        return table
    return table.iloc[_positions(labels, order, name, source)]


def as_labelled_frame(rdm: np.ndarray, items: Any) -> pd.DataFrame:
    """Make the square, labelled form of one RDM."""
    return pd.DataFrame(squareform(rdm), index=items, columns=items)


def _keys(labels: Any) -> list[str]:
    # A CSV file gives a numbered RDM numbers for its rows and text for its columns.
    return [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in labels]


def _axis_labels(axis: pd.Index) -> list[str] | None:
    default = isinstance(axis, pd.RangeIndex) and axis.start == 0 and axis.step == 1
    return None if default else _keys(axis)


def _has_labels(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and not np.isscalar(value[0]) and any(map(_has_labels, value))
    return isinstance(value, (*_PANDAS, Mapping)) or hasattr(value, "coords")


def _read(value: Any, name: str, any_axes: bool) -> tuple[list[_Part], tuple[int, ...]]:
    """Split an argument into its arrays and tables, and find its leading axes."""
    if type(value) is np.ndarray or not _has_labels(value):
        stack, shape = as_stack(value, name, any_axes=any_axes)
        return [_Part(name, stack)], shape
    if hasattr(value, "coords"):  # xarray
        return _read(value.to_pandas() if value.ndim < 3 else list(value), name, any_axes)
    if isinstance(value, _PANDAS):
        return _read_table(value, name)
    members = value.items() if isinstance(value, Mapping) else enumerate(value)
    read = [_read(member, f"{name}[{key!r}]", any_axes) for key, member in members]
    shapes = {shape for _, shape in read}
    if len(shapes) != 1 or (shapes != {()} and not any_axes):
        raise ValueError(
            f"{name} must hold one RDM in each of its places, but they have the leading axes "
            f"{sorted(shapes)}. A square RDM must be symmetric with a zero diagonal."
        )
    return [part for parts, _ in read for part in parts], (len(read), *shapes.pop())


def _read_table(table: Any, name: str) -> tuple[list[_Part], tuple[int, ...]]:
    values = as_floats(table, name)
    if table.ndim == 2 and (part := _read_square(table, values, name)):
        return [part], ()
    cells = table.axes[-1]
    if part := _read_pairs(np.atleast_2d(values), cells, name):
        return [part], values.shape[:-1]
    stack, shape = as_stack(values, name)
    return [_Part(name, stack, pairs=_axis_labels(cells))], shape


def _read_square(table: pd.DataFrame, values: np.ndarray, name: str) -> _Part | None:
    rows, columns = map(_axis_labels, table.axes)
    same_items = sorted(rows or _keys(table.index)) == sorted(columns or _keys(table.columns))
    if same_items and (rows or columns):
        order = _positions(_keys(table.columns), _keys(table.index), f"{name}'s header", "its rows")
        values = values[:, order]
        if not all(is_symmetric(values)):
            raise ValueError(
                f"{name} has the same labels on its rows and columns, but is not symmetric with a "
                f"zero diagonal. {HOW_TO_SYMMETRISE}"
            )
        rows = _keys(table.index)
    elif not all(is_symmetric(values)):
        return None
    stack = as_stack(values, name)[0]
    return _Part(name, stack, rows or columns, numbered=not (rows or columns))


def _read_pairs(values: np.ndarray, cells: pd.Index, name: str) -> _Part | None:
    """Read cells that are indexed by their two items, as ``DataFrame.stack`` leaves them."""
    if cells.nlevels != 2:
        return None
    codes, items = pd.factorize(np.array([_keys(pair) for pair in cells], dtype=object).ravel())
    first, second = np.sort(codes.reshape(-1, 2), axis=1).T
    apart = first < second
    places = squareform(np.arange(math.comb(len(items), 2)))[first[apart], second[apart]]
    if len(items) < 3 or len(np.unique(places)) < math.comb(len(items), 2):
        return None
    stack = np.empty((len(values), math.comb(len(items), 2)))
    stack[:, places] = values[:, apart]
    if not np.allclose(stack[:, places], values[:, apart], atol=0, equal_nan=True):
        raise ValueError(f"{name} has two values for one pair, so it is not symmetric.")
    return _Part(name, as_stack(stack[:, None], name, any_axes=True)[0], list(items))


def _check_pair_labels(parts: list[_Part]) -> None:
    seen: dict[frozenset[str], _Part] = {}
    for part in parts:
        if (
            part.pairs
            and (other := seen.setdefault(frozenset(part.pairs), part)).pairs != part.pairs
        ):
            raise ValueError(
                f"{other.name} and {part.name} label the same pairs in different orders. Put both "
                "in the order of scipy.spatial.distance.pdist, or pass square DataFrames."
            )


def _positions(labels: list[str], order: list[str], name: str, source: str) -> np.ndarray:
    """Find where each item of ``order`` is among ``labels``."""
    if labels == order:
        return np.arange(len(order))
    if set(labels) != set(order):
        lacking, extra = sorted(set(order) - set(labels)), sorted(set(labels) - set(order))
        faults = [f"lacks {brief(lacking, 5)}"] * bool(lacking)
        faults += [f"also has {brief(extra, 5)}"] * bool(extra)
        raise ValueError(
            f"{name} must label the same items as {source}, but it {' and '.join(faults)}. Rename "
            "or select the items, or pass .to_numpy() to match them by position."
        )
    if max(len(labels), len(order)) > len(set(order)):
        raise ValueError(
            f"{name} and {source} list their labels in different orders, and some labels repeat, "
            "so they cannot be matched. Give each item a label of its own."
        )
    return pd.Index(labels).get_indexer(order)


def _reorder(part: _Part, order: Any, source: str, aliases: dict[str, str]) -> _Part:
    labels = part.items
    if part.numbered:
        numbers = _keys(range(count_items(part.stack.shape[1])))
        labels = numbers if sorted(numbers) == sorted(order) else None
    if labels is None:
        return part
    if aliases.keys() >= set(labels):
        labels = [aliases[label] for label in labels]
    if labels == order:
        return replace(part, items=order)
    places = _positions(labels, order, part.name, source)
    first, second = (places[index] for index in np.triu_indices(len(order), 1))
    cells = squareform(np.arange(part.stack.shape[1]))[first, second]
    return _Part(part.name, part.stack[:, cells], order)


def _join(parts: list[_Part]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0].stack
    for part in parts:
        if part.stack.shape[1] != parts[0].stack.shape[1]:
            sizes = [f"{p.name} has {count_items(p.stack.shape[1])}" for p in (parts[0], part)]
            raise ValueError(f"The RDMs must describe the same items, but {', '.join(sizes)}.")
    return np.vstack([part.stack for part in parts])
