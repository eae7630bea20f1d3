"""Find features and channels by name or index.

A key that is a feature's whole name means that feature alone. Any other key means the features
whose names it starts, though never in the middle of a number: "band1" does not start "band10".
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._utils import brief
from .aliases import FeatureBands, Names


def _starts(key: str, name: str) -> bool:
    return name.startswith(key) and not (key[-1:].isdigit() and name[len(key) :][:1].isdigit())


def match_prefixes(keys: Sequence[str], names: Names | None, what: str) -> list[str | None]:
    """Find, for each feature name, the longest of ``keys`` that means it."""
    if names is None:
        raise ValueError(
            f"{what} refers to features by name, but X has no column names. Pass DataFrames; in "
            'a Pipeline, call .set_output(transform="pandas").'
        )
    names = list(names)
    for key in keys:
        if not isinstance(key, str) or not any(_starts(key, name) for name in names):
            raise ValueError(
                f"{what} names no feature {key!r}: it starts none of the names {brief(names)}."
            )
    starts = [key for key in keys if key not in names]
    return [
        name
        if name in keys
        else max((k for k in starts if _starts(k, name)), key=len, default=None)
        for name in names
    ]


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
    matched = match_prefixes(keys, names, "The selection")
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
