"""Pickle-free files: an ``.npz`` of plain arrays, with a JSON header that describes the rest."""

import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._utils import atomic_path

#: What reading or decoding a damaged file can raise.
DAMAGE = (
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Write the arrays that are not None as an ``.npz`` file, whole or not at all."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


def read_arrays(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the arrays of an ``.npz`` file, having checked the checksum of each."""
    with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
        assert stored.zip is not None
        if (name := stored.zip.testzip()) is not None:
            raise zipfile.BadZipFile(f"the checksum of {name} is wrong")
        return dict(stored)


def write_file(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write a header and the arrays that `encode` moved out of it."""
    write_arrays(path, {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays})


def read_file(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays."""
    arrays = read_arrays(path)
    return json.loads(arrays.pop("header").tobytes()), arrays


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """Turn a value into JSON, moving its numeric arrays into ``arrays``."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA:
        return None
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "O":
            return {"objects": encode(list(value.ravel()), arrays), "shape": value.shape}
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, pd.DataFrame):
        index = value.index.to_frame(index=False)
        plain = value.index.equals(pd.RangeIndex(len(value))) and value.index.names == [None]
        return {
            "table": [_encode_column(column, arrays) for _, column in value.items()],
            "columns": encode(list(value.columns), arrays),
            "n_rows": len(value),
            "index": None if plain else encode(index, arrays),
            "index_names": encode(list(value.index.names), arrays),
        }
    if isinstance(value, Mapping):
        return {"dict": [[encode(k, arrays), encode(v, arrays)] for k, v in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    raise TypeError(
        f"A {type(value).__name__} cannot be stored. Use arrays, DataFrames and JSON values."
    )


def _encode_column(column: pd.Series, arrays: dict[str, Any]) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return {
            "values": encode(column.cat.codes.to_numpy(), arrays),
            "categories": encode(column.cat.categories.tolist(), arrays),
            "ordered": bool(column.cat.ordered),
        }
    values = column.to_numpy(dtype=None if isinstance(column.dtype, np.dtype) else object)
    return {"values": encode(values, arrays), "dtype": str(column.dtype)}


def decode(value: Any, arrays: Any) -> Any:
    """Invert `encode`."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "objects" in value:
        items = decode(value["objects"], arrays)
        return np.fromiter(items, dtype=object, count=len(items)).reshape(value["shape"])
    if "tuple" in value:
        return tuple(decode(value["tuple"], arrays))
    if "dict" in value:
        return dict(decode(value["dict"], arrays))
    columns = dict(enumerate(_decode_column(column, arrays) for column in value["table"]))
    table = pd.DataFrame(columns, index=pd.RangeIndex(value["n_rows"]))
    table.columns = pd.Index(decode(value["columns"], arrays))
    if value["index"] is not None:
        levels = decode(value["index"], arrays)
        index = levels.set_index(list(levels.columns)).index
        table.index = index.set_names(decode(value["index_names"], arrays))
    return table


def _decode_column(column: dict[str, Any], arrays: Any) -> pd.Series:
    values = decode(column["values"], arrays)
    if "categories" in column:
        categories = decode(column["categories"], arrays)
        return pd.Series(pd.Categorical.from_codes(values, categories, column["ordered"]))
    return pd.Series(values, dtype=column["dtype"])
