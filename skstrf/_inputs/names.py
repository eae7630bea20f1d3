"""Find features and channels by name or index."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np


def _indices(band: Any, entries: list[Any], n_features: int) -> list[int]:
    indices: list[int] = []
    for entry in entries:
        if isinstance(entry, slice):
            indices += range(n_features)[entry]
        elif np.asarray(entry).dtype.kind in "iu" and -n_features <= entry < n_features:
            indices.append(int(entry) % n_features)
        elif not isinstance(entry, str):
            raise ValueError(
                f"The band {band!r} has {entry!r}, which is neither a name nor an index of one of "
                f"the {n_features} features."
            )
    return indices


def read_bands(bands: Any, n_features: int, names: np.ndarray | None) -> dict[Any, np.ndarray]:
    """Map each band to its features' indices, checking that each feature is in exactly one."""
    if not isinstance(bands, Mapping) or not bands:
        raise ValueError(
            'bands must map names to features, as in {"envelope": [0], "words": [1, 2]}; got '
            f"{bands!r}."
        )
    listed = {band: list(value) if np.ndim(value) else [value] for band, value in bands.items()}
    prefixes = [entry for entries in listed.values() for entry in entries if isinstance(entry, str)]
    matched = match_prefixes(prefixes, names, "bands") if prefixes else []
    result = {}
    for band, entries in listed.items():
        named = [index for index, prefix in enumerate(matched) if prefix in entries]
        result[band] = np.unique(np.array(_indices(band, entries, n_features) + named, dtype=int))
        if not result[band].size:
            raise ValueError(f"The band {band!r} has no features. Remove it.")
    counts = np.bincount(np.concatenate(list(result.values())), minlength=n_features)
    if (counts != 1).any():
        feature = int((counts != 1).argmax())
        raise ValueError(
            f"Feature {feature if names is None else names[feature]!r} is in {counts[feature]} "
            "bands. Put every feature in exactly one."
        )
    return result


def match_prefixes(keys: Sequence[str], names: np.ndarray | None, what: str) -> list[str | None]:
    """Find, for each feature name, the longest of ``keys`` that it starts with."""
    if names is None:
        raise ValueError(
            f"{what} refers to features by name, but X has no column names. Pass DataFrames; in "
            'a Pipeline, call .set_output(transform="pandas").'
        )
    for key in keys:
        if not isinstance(key, str) or not any(name.startswith(key) for name in names):
            raise ValueError(f"{what} has {key!r}, which starts none of the names {list(names)}.")
    return [max((k for k in keys if name.startswith(k)), key=len, default=None) for name in names]


def find(wanted: Any, names: list[str] | None, count: int, what: str) -> list[int]:
    """Turn indices, names or a boolean mask into positions."""
    items = [wanted] if np.ndim(wanted) == 0 else list(wanted)
    if len(items) == count and np.asarray(items).dtype == bool:
        items = list(np.flatnonzero(items))
    if not items:
        raise ValueError(f"No {what} is selected.")
    positions = []
    for item in items:
        if (
            isinstance(item, Integral)
            and not isinstance(item, bool)
            and -count <= int(item) < count
        ):
            positions.append(int(item) % count)
        elif names is not None and item in names:
            positions.append(names.index(item))
        else:
            known = "there are no names" if names is None else f"the names are {names}"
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
