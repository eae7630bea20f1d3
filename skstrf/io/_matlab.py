"""Make sense of MATLAB's structures, whose axes of length 1 are gone after reading."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from .._utils import check_positive
from ._channels import ELECTRODES, HEAD_RADIUS, type_by_name
from ._links import check_fetched

if TYPE_CHECKING:
    import mne

_CHANNEL_TYPES = {"eeg": "eeg", "ecog": "ecog", "ieeg": "ecog", "seeg": "seeg"}


def read_struct(path: Path, variables: list[str], fields: list[str]) -> dict[str, Any]:
    """Return the first of ``variables`` that a file has, with ``fields`` and a rate ``fs``."""
    from pymatreader import read_mat

    check_fetched(path)
    try:
        content = read_mat(path, variable_names=variables)
    except Exception as error:  # SciPy, zlib and HDF5 raise many kinds for a damaged file.
        raise ValueError(
            f"{path} is truncated, or is not a MATLAB file ({type(error).__name__}: {error}). Copy "
            "it again, or save it with -v7 or -v7.3."
        ) from error
    name = next((name for name in variables if isinstance(content.get(name), dict)), None)
    if name is None:
        raise ValueError(f"{path} has no structure named {' or '.join(variables)}. Rename yours.")
    if missing := [field for field in fields if content[name].get(field) is None]:
        raise ValueError(
            f"{path}: {name} lacks the field(s) {missing}. Add them, with any text as characters "
            "in single quotes."
        )
    return content[name] | {"fs": check_positive(content[name]["fs"], f"{name}.fs in {path}")}


def cell_rows(path: Path, field: str) -> int | None:
    """Count the rows of a version 7.3 cell array, if it has several rows and several columns."""
    import h5py

    if not h5py.is_hdf5(path):
        return None
    with h5py.File(path, "r") as file:
        cells = file[field]
        is_table = getattr(cells, "dtype", None) == h5py.ref_dtype and min(cells.shape) > 1
        return cells.shape[-1] if is_table else None  # HDF5 has MATLAB's axes in reverse


def as_list(cells: Any) -> list[Any]:
    """Return the cells of a cell array, even of one with a single cell."""
    is_text = isinstance(cells, np.ndarray) and (cells.dtype.kind == "U" or not cells.size)
    return list(cells) if isinstance(cells, list) or is_text else [cells]


def struct_list(value: Any, text_field: str) -> list[dict[str, Any]]:
    """List the structures in a structure array or a cell array. ``text_field`` tells how many."""
    if not isinstance(value, dict):
        return [item for item in as_list(value) if isinstance(item, dict)]
    if not isinstance(texts := value.get(text_field), list):
        return [value]
    columns = {key: own for key, own in value.items() if len(as_list(own)) == len(texts)}
    return [{key: own[index] for key, own in columns.items()} for index in range(len(texts))]


def as_signal(cell: Any, where: str) -> np.ndarray:
    """Return a cell as (n_times, n_columns) floats."""
    array = cell.toarray() if issparse(cell) else cell
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf" or array.ndim > 2:
        raise ValueError(f"{where} is not a matrix of real numbers. Make it (time, columns).")
    array = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)
    return array.reshape(len(array), -1 if array.size else 0)


def _position(location: dict[str, Any]) -> np.ndarray:
    """Convert EEGLAB's x to the nose and y to the left into MNE's x to the right, y to the nose."""
    x, y, z, theta, radius = (
        np.append(location.get(key, []), np.nan)[0] for key in ("X", "Y", "Z", "theta", "radius")
    )
    if not np.isnan([x, y, z]).any():
        return np.array([-y, x, z])
    # Polar: degrees clockwise from the nose, and 0.5 at the ears.
    azimuth, tilt = np.radians(theta), np.pi * radius
    return np.array([np.sin(azimuth) * np.sin(tilt), np.cos(azimuth) * np.sin(tilt), np.cos(tilt)])


def eeglab_info(
    struct: dict[str, Any], n_channels: int, extra: list[str], path: Path
) -> "mne.Info":
    """Make an ``mne.Info`` from EEGLAB's ``chanlocs``, with ``extra`` channels after them."""
    import mne

    locations = struct_list(struct.get("chanlocs"), "labels")
    texts = [own for own in as_list(struct.get("chanlocs")) if isinstance(own, str)]
    names = [str(own.get("labels", "")).strip() for own in locations] or texts
    if names and (len(names) != n_channels or len(set(names)) < len(names)):
        raise ValueError(
            f"{path} has {n_channels} columns of data, but chanlocs names {len(set(names))} "
            "channels. Give each channel one entry, and keep time down the rows."
        )
    names = names or [f"ch{number}" for number in range(1, n_channels + 1)]
    kind = _CHANNEL_TYPES.get(str(struct.get("dataType", "eeg")).lower(), "misc")
    stated = [str(own.get("type", "")) for own in locations] or [""] * n_channels
    is_other = [
        kind == "eeg" and any(type_by_name(text) not in ELECTRODES for text in pair)
        for pair in zip(names, stated, strict=True)
    ]
    kinds = ["misc" if other else kind for other in is_other] + ["misc"] * len(extra)
    if len(set(names + extra)) < len(kinds):
        raise ValueError(f"{path}: two groups of extChan have one description. Rename one.")
    info = mne.create_info(names + extra, struct["fs"], kinds)
    placed = {
        name: place
        for name, place, own in zip(names, map(_position, locations), kinds, strict=False)
        if own != "misc" and np.linalg.norm(place) > 0
    }
    if placed:
        radius = np.median(np.linalg.norm(list(placed.values()), axis=1))
        scaled = {name: place * HEAD_RADIUS / radius for name, place in placed.items()}
        montage = mne.channels.make_dig_montage(scaled, coord_frame="head")
        info.set_montage(montage, on_missing="ignore", verbose="warning")
    return info
