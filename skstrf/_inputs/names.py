"""Find features and channels by name or index.

A feature is named by its name or the start of it. The two readings differ where one name starts
another, as "band1" starts "band10": a selection then takes that column alone, and a key of a
mapping, which must cover every feature, takes them all. Both say so.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._utils import brief
from ..exceptions import DataWarning
from .aliases import FeatureBands, Names


def match_prefixes(
    keys: Sequence[str], names: Names | None, what: str, *, whole_names: bool = False
) -> list[str | None]:
    """Find, for each feature name, the longest of ``keys`` that it starts with.

    With ``whole_names``, a key that is a feature's name matches no other feature.
    """
    if names is None:
        raise ValueError(
            f"{what} refers to features by name, but X has no column names. Pass DataFrames; in "
            'a Pipeline, call .set_output(transform="pandas").'
        )
    names = list(names)
    for key in keys:
        if not isinstance(key, str) or not any(name.startswith(key) for name in names):
            raise ValueError(
                f"{what} names no feature {key!r}: it starts none of the names {brief(names)}."
            )

    def longest(name: str, skipped: Any = ()) -> str | None:
        fitting = (k for k in keys if k == name or (name.startswith(k) and k not in skipped))
        return max(fitting, key=len, default=None)

    whole = set(keys) & set(names)
    wide, narrow = ([longest(name, skipped) for name in names] for skipped in ((), whole))
    differing = [n for n, a, b in zip(names, wide, narrow, strict=True) if a != b and not b]
    if doubtful := differing if whole_names else [n for n in names if longest(n) in whole - {n}]:
        reading, remedy = (
            ("that feature alone", "To be plain, list the others too, or select by index.")
            if whole_names
            else ("them all", "To be plain, give the others a key of their own.")
        )
        warnings.warn(
            f"{what} has {longest(doubtful[0])!r}, which is one feature's name and also starts "
            f"{brief(doubtful)}. It is taken to mean {reading}. {remedy}",
            DataWarning,
            stacklevel=2,
        )
    return narrow if whole_names else wide


def _is_index(item: Any, count: int) -> bool:
    return np.asarray(item).dtype.kind in "iu" and np.ndim(item) == 0 and -count <= item < count


def _split(wanted: Any, count: int) -> tuple[list[str], list[Any]]:
    """List the names in a selection, and its other entries with slices spelled out."""
    items = [wanted] if np.ndim(wanted) == 0 else list(wanted)
    others = [item for item in items if not isinstance(item, str)]
    spelled = [
        i for item in others for i in (range(count)[item] if type(item) is slice else [item])
    ]
    return [item for item in items if isinstance(item, str)], spelled


def find_features(wanted: Any, names: Names | None, count: int) -> list[int]:
    """Return the columns meant by indices, slices, a mask, names or starts of names, as listed."""
    keys, indices = _split(wanted, count)
    if not keys:
        return find(indices, None, count, "feature")
    matched = match_prefixes(keys, names, "The selection", whole_names=True)
    columns: list[int] = []
    for item in [wanted] if isinstance(wanted, str) else wanted:
        if isinstance(item, str):
            columns += [index for index, key in enumerate(matched) if key == item]
        else:
            columns += find_features(item, None, count)
    return columns


def read_bands(
    bands: FeatureBands, n_features: int, names: np.ndarray | None
) -> dict[Any, np.ndarray]:
    """Map each band to its features' indices, checking that each feature is in exactly one."""
    if not isinstance(bands, Mapping) or not bands:
        raise ValueError(
            'bands must map names to features, as in {"envelope": [0], "words": [1, 2]}; got '
            f"{bands!r}."
        )
    listed = {band: _split(value, n_features) for band, value in bands.items()}
    prefixes = [key for keys, _ in listed.values() for key in keys]
    matched = match_prefixes(prefixes, names, "bands") if prefixes else []
    result = {}
    for band, (keys, indices) in listed.items():
        named = [index for index, prefix in enumerate(matched) if prefix in keys]
        if not named + indices:
            raise ValueError(f"The band {band!r} has no features. Remove it.")
        if wrong := [index for index in indices if not _is_index(index, n_features)]:
            raise ValueError(
                f"The band {band!r} has {wrong[0]!r}, which is neither a name nor an index of one "
                f"of the {n_features} features."
            )
        result[band] = np.unique(named + [int(index) % n_features for index in indices])
    counts = np.bincount(np.concatenate(list(result.values())), minlength=n_features)
    if (counts != 1).any():
        feature = int((counts != 1).argmax())
        raise ValueError(
            f"Feature {feature if names is None else names[feature]!r} is in {counts[feature]} "
            "bands. Put every feature in exactly one."
        )
    return result


def find(wanted: Any, names: list[str] | None, count: int, what: str) -> list[int]:
    """Turn indices, names or a boolean mask into positions."""
    items = [wanted] if np.ndim(wanted) == 0 else list(wanted)
    if len(items) == count and np.asarray(items).dtype == bool:
        items = list(np.flatnonzero(items))
    if not items:
        raise ValueError(f"No {what} is selected.")
    positions = []
    for item in items:
        if _is_index(item, count):
            positions.append(int(item) % count)
        elif names is not None and item in names:
            positions.append(names.index(item))
        else:
            known = "there are no names" if names is None else f"the names are {brief(names, 70)}"
            advice = ""
            if names is None and isinstance(item, str):
                index = f"info.ch_names.index({item!r})" if what == "channel" else "0"
                advice = (
                    f" Pass an index, such as {index}, or fit on DataFrames with named columns."
                )
            raise ValueError(
                f"There is no {what} {item!r}: indices end at {count - 1}, and {known}.{advice}"
            )
    return positions
