"""Match channels to sensor positions, and find their neighbours."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._utils import brief, check_positive
from .aliases import Names, Sensors

if TYPE_CHECKING:
    from mne import Info, SourceSpaces
    from scipy.sparse import sparray

# In spacings. This joins the diagonals of a square grid (1.41), but not every second contact.
_REACH = 1.5
_AXES = ["x", "y", "z"]
_HEAD_SIZE = 0.5  # metres; no two sensors on a head are further apart
_FEW_CHANNELS = 16  # no more than these may all be meant as each other's neighbours


def is_info(value: Any) -> bool:
    """Whether ``value`` is an ``mne.Info`` or a list of channel names."""
    if sparse.issparse(value) or hasattr(value, "ch_names"):
        return hasattr(value, "ch_names")
    return np.ndim(value) == 1 and all(isinstance(name, str) for name in value)


def _standard_info(names: list[str]) -> "Info":
    import mne

    # The template was renamed in later versions of MNE.
    known = mne.channels.get_builtin_montages()
    kind = "colin27_1005" if "colin27_1005" in known else "standard_1005"
    montage = mne.channels.make_standard_montage(kind)
    standard = {name.lower() for name in montage.ch_names}
    if unknown := [name for name in names if name.lower() not in standard]:
        raise ValueError(
            f"{unknown} are not names of the 10-05 system. Pass an mne.Info with positions."
        )
    return mne.create_info(names, 1.0, "eeg").set_montage(montage, match_case=False)


def check_rate(info: Any, times: np.ndarray | None) -> None:
    """Raise if ``info`` has a sampling rate from which the lags are unlikely to have come.

    A recording at twice their rate or more is taken to have been downsampled, and a rate of 1 Hz
    to be a placeholder.
    """
    info = info if isinstance(info, Mapping) else getattr(info, "info", None)
    if not hasattr(info, "ch_names") or times is None or len(times) < 2:
        return
    recorded, fitted = info["sfreq"], (len(times) - 1) / np.ptp(times)
    if recorded != 1 and recorded < 1.999 * fitted and not np.isclose(recorded, fitted, rtol=1e-3):
        raise ValueError(
            f"The lags are sampled at {fitted:.6g} Hz, but the Info says {recorded:.6g} Hz. If "
            f"the data were not resampled, every latency is wrong: fit with sfreq={recorded:.6g}. "
            "If they were, pass the Info of the resampled data."
        )


def _find_names(names: list[str] | None, n_channels: int, known: list[str], what: str) -> list[int]:
    """Return where each of the data's channels is among ``known``."""
    if names is None:
        if len(known) == n_channels:
            return list(range(n_channels))
        raise ValueError(
            f"The data have {n_channels} channels but {what} has {len(known)}. Give it the "
            "same channels in the same order, for example with mne.pick_info."
        )
    place = {name: index for index, name in enumerate(known)}
    if missing := [name for name in names if name not in place]:
        raise ValueError(
            f"The channels {brief(missing)} are not in {what}, which has {brief(known, 70)}. "
            f"Rename them, or pass a plain array in the order of {what}."
        )
    if len(place) < len(known):
        raise ValueError(f"Channels are matched by name, but {what} repeats a name.")
    return [place[name] for name in names]


def read_info(info: Sensors, n_channels: int, names: list[str] | None) -> "Info":
    """Return a new ``mne.Info`` for these channels, matched by name if they have names."""
    import mne

    if not is_info(info):
        raise TypeError(f"info must be an mne.Info or a list of 10-05 channel names; got {info!r}.")
    if hasattr(info, "ch_names"):
        info = getattr(info, "info", info)
    else:
        info = _standard_info([str(name) for name in info])
    picks = _find_names(names, n_channels, info.ch_names, "info")
    return mne.pick_info(info, picks, verbose="error")


def _check_placed(places: np.ndarray, names: Names, remedy: str) -> np.ndarray:
    if (lost := ~np.isfinite(places).all(axis=1)).any():
        raise ValueError(f"The channels {brief(np.array(names)[lost])} have no position. {remedy}")
    return places


def sensor_positions(info: "Info") -> np.ndarray:
    """Return (n_channels, 3) in metres, for an ``info`` that places every channel."""
    places = np.array([channel["loc"][:3] for channel in info["chs"]])
    places[~places.any(axis=1)] = np.nan
    return _check_placed(places, info.ch_names, "Set them with info.set_montage(...).")


def check_positions(info: "Info") -> str:
    """Return the one type of channel in ``info``, all of whose channels need a position."""
    kinds = sorted(set(info.get_channel_types()))
    if len(kinds) > 1:
        raise ValueError(f"info mixes the channel types {kinds}. Pass one type at a time.")
    sensor_positions(info)
    return kinds[0]


def _check_unit(places: np.ndarray, max_distance: float, in_metres: bool) -> None:
    """Raise if ``max_distance`` is out of all proportion to the positions."""
    from scipy.spatial import KDTree

    if len(places := np.unique(places, axis=0)) < 2:
        return
    extent = np.linalg.norm(np.ptp(places, axis=0))
    spacing = KDTree(places).query(places, k=2)[0][:, 1].min()
    most = extent if len(places) > _FEW_CHANNELS else _HEAD_SIZE if in_metres else 5 * extent
    if not spacing / 10 < max_distance <= max(most, extent):
        which = "all" if max_distance > extent else "no"
        raise ValueError(
            f"A distance of {max_distance:g} makes neighbours of {which} channels, which lie "
            f"{spacing:.2g} to about {extent:.2g} apart. Give it in the unit of their positions, "
            "which is metres in MNE: 4 cm is 0.04."
        )


def _neighbours_by_distance(
    places: np.ndarray, max_distance: float | None, *, in_metres: bool = True
) -> "sparray":
    """Join points within ``max_distance``, or else within reach of their own spacing."""
    from scipy.spatial import KDTree

    tree = KDTree(places)
    if max_distance is not None:
        _check_unit(places, max_distance, in_metres)
        reach = np.full(len(places), max_distance)
    elif len(distinct := np.unique(places, axis=0)) > 1:
        # Grids are coarser than depth electrodes, and one patient may have both.
        spacing = KDTree(distinct).query(places, k=2)[0][:, 1]
        reach = _REACH * np.maximum(spacing, np.median(spacing))
    else:
        reach = np.zeros(len(places))
    near = tree.query_ball_point(places, reach * (1 + 1e-9))
    rows = np.repeat(np.arange(len(near)), [len(own) for own in near])
    within = sparse.csr_matrix((np.ones(len(rows)), (rows, np.concatenate(near))))
    return within.multiply(within.T)


def _neighbours_from_info(info: "Info", max_distance: float | None) -> "sparray | np.ndarray":
    import mne

    if max_distance is not None or not {"eeg", "mag", "grad"} & set(info.get_channel_types()):
        return _neighbours_by_distance(sensor_positions(info), max_distance)
    kind = check_positions(info)
    info["bads"] = []
    with mne.use_log_level("error"):
        matrix, names = mne.channels.find_ch_adjacency(info, kind)
    # MEG templates spell names without spaces, and in an order of their own.
    listed = [str(name).replace(" ", "") for name in names]
    order = [listed.index(name.replace(" ", "")) for name in info.ch_names]
    return matrix.toarray()[np.ix_(order, order)]


def _neighbours_from_sources(spaces: "SourceSpaces", max_distance: float | None) -> "sparray":
    import mne

    if max_distance is None and spaces.kind in ("surface", "volume"):
        return mne.spatial_src_adjacency(spaces, verbose="error")
    places = np.concatenate([space["rr"][space["vertno"]] for space in spaces])
    return _neighbours_by_distance(places, max_distance)


def _as_positions(source: Any, n_channels: int, names: Any) -> pd.DataFrame | None:
    """Return a table of coordinates by channel, if that is what ``source`` holds."""
    if hasattr(source, "get_positions"):
        source = source.get_positions()["ch_pos"]
    if isinstance(source, pd.DataFrame):
        table = source.rename(columns=lambda column: str(column).lower())
        if not set(_AXES[:2]) <= set(table.columns):
            return None
        naming = [c for c in table if c == "name" or (names and set(names) <= set(table[c]))]
        table = table.set_index(naming[0]) if naming else table
        return table[[axis for axis in _AXES if axis in table]]
    if hasattr(source, "ch_names") or sparse.issparse(source):
        return None
    if isinstance(source, Mapping):
        return pd.DataFrame.from_dict(dict(source), orient="index")
    shape = np.shape(source)
    is_points = len(shape) == 2 and shape[1] in (2, 3) and shape[0] == n_channels != shape[1]
    return pd.DataFrame(np.asarray(source)) if is_points else None


def _named_rows(table: pd.DataFrame, n_channels: int, names: Any) -> tuple[list[int], Any]:
    """Return the row of each of the data's channels, and their names if either has any."""
    if not all(isinstance(label, str) for label in table.index):
        return _find_names(None, n_channels, list(table.index), "adjacency"), names
    rows = _find_names(names, n_channels, list(table.index), "adjacency")
    return rows, list(table.index[rows])


def read_adjacency(
    adjacency: Any, n_channels: int, names: list[str] | None, max_distance: float | None = None
) -> tuple[sparse.coo_matrix, list[str] | None]:
    """Return a symmetric matrix of the channels that are neighbours, and the channels' names."""
    import mne

    if max_distance is not None:
        max_distance = check_positive(max_distance, "max_distance")
    if adjacency is False or (adjacency is None and n_channels == 1):
        return sparse.coo_matrix((n_channels, n_channels), dtype=bool), names
    if adjacency is None:
        raise ValueError(
            f"Clusters over {n_channels} channels need adjacency=: an mne.Info, positions, a "
            "matrix of neighbours, or False for none. If that axis is lags, pass times=."
        )
    if isinstance(adjacency, mne.SourceSpaces):
        adjacency = _neighbours_from_sources(adjacency, max_distance)
    elif (table := _as_positions(adjacency, n_channels, names)) is not None:
        rows, names = _named_rows(table, n_channels, names)
        places = table.iloc[rows].apply(pd.to_numeric, errors="coerce").to_numpy(float)
        _check_placed(places, table.index[rows], "Give their coordinates, or leave them out.")
        adjacency = _neighbours_by_distance(places, max_distance, in_metres=False)
    elif is_info(adjacency):
        info = read_info(adjacency, n_channels, names)
        adjacency, names = _neighbours_from_info(info, max_distance), list(info.ch_names)
    elif max_distance is not None:
        raise ValueError("max_distance needs positions as adjacency, not a matrix of neighbours.")
    elif isinstance(adjacency, pd.DataFrame) and set(adjacency.index) == set(adjacency.columns):
        rows, names = _named_rows(adjacency, n_channels, names)
        adjacency = adjacency[adjacency.index].to_numpy()[np.ix_(rows, rows)]
    shape = adjacency.shape if sparse.issparse(adjacency) else np.shape(adjacency)
    if shape != (n_channels, n_channels):
        raise ValueError(
            f"adjacency has shape {shape}, but the data have {n_channels} channels. Their axes "
            "must be (n_subjects, n_channels) or (n_subjects, n_channels, n_lags)."
        )
    matrix = sparse.csr_matrix(adjacency)
    if not np.isin(matrix.data, (0, 1)).all():
        raise ValueError("adjacency must hold 0 and 1. Threshold distances first: distance < d.")
    matrix = matrix.astype(bool)
    matrix.eliminate_zeros()
    return (matrix + matrix.T).tocoo(), names
