"""Read epochs that each measure one item, from arrays and MNE's objects."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from .._inputs import Adjacency, Selection, read_adjacency
from .._utils import brief, check_positive
from ._rdms import as_floats

if TYPE_CHECKING:
    from mne import Info

_HEAD_SIZE = 0.5  # metres; no two sensors on a head are further apart


@dataclass(frozen=True)
class ItemEpochs:
    """Epochs that can be gone through once, without their bad channels, and what they came with."""

    epochs: Iterator[np.ndarray]
    n_epochs: int | None  # None for a generator
    n_times: int
    good: np.ndarray  # marks the channels that the epochs keep
    sfreq: float | None = None
    info: "Info | None" = None
    codes: np.ndarray | None = None  # each epoch's event code
    event_id: Mapping[str, int] = field(default_factory=dict)
    metadata: Any = None

    def column(self, values: Any, name: str) -> Any:
        """Return ``values``, or the column of the metadata that it names."""
        if not isinstance(values, str):
            return values
        columns = [] if self.metadata is None else list(self.metadata.columns)
        if values not in columns:
            raise ValueError(
                f"{name}={values!r} must be a column of the epochs' metadata, which has "
                f"{brief(columns)}. Or pass one value for each epoch."
            )
        return self.metadata[values]


def read_item_epochs(data: Any, name: str = "epochs") -> ItemEpochs:
    """Read ``mne.Epochs``, or a sequence of arrays, evoked responses or source estimates."""
    facts: dict[str, Any] = {}
    info = getattr(data, "info", None)
    if hasattr(data, "event_id") and hasattr(data, "drop_bad"):
        # Loading drops bad epochs, so it comes before the events are read, and on a copy.
        data = data if data.preload else data.copy().load_data()
        facts = {"codes": data.events[:, 2], "event_id": data.event_id, "metadata": data.metadata}
        data = data.get_data(copy=False)
    elif hasattr(data, "times") or not isinstance(data, Iterable) or isinstance(data, str):
        raise TypeError(
            f"{name} must be mne.Epochs, an array of shape (n_epochs, n_channels, n_times), or a "
            f"list of evoked responses or source estimates; got {type(data).__name__}."
        )
    members = iter(data)
    if (first := next(members, None)) is None:
        raise ValueError(f"{name} is empty.")
    shape = np.shape(_values(first))
    if len(shape) != 2 or not all(shape):
        raise ValueError(
            f"Each of {name} must have shape (n_channels, n_times); got {shape}. Reshape further "
            "axes, such as frequencies or orientations, into channels."
        )
    info = getattr(first, "info", info)
    rows, good, sfreq = np.arange(shape[0]), np.ones(shape[0], bool), getattr(first, "sfreq", None)
    if info is not None:
        import mne

        try:
            by_type = mne.channel_indices_by_type(info, picks="data", exclude=())
            rows = np.sort(np.concatenate(list(by_type.values()))).astype(int)
            info = mne.pick_info(info, rows, verbose="error")
        except ValueError as error:
            raise ValueError(
                f"{name} has no data channels, such as EEG or MEG. Set the channels' types, or "
                "pass the array from get_data()."
            ) from error
        # An evoked response is bad where any of the others is.
        bads = {bad for one in data for bad in one.info["bads"]} if _are_evoked(data) else ()
        good, sfreq = ~np.isin(info.ch_names, [*info["bads"], *bads]), info["sfreq"]
        if not good.any():
            raise ValueError(f"All channels of {name} are marked as bad.")
    epochs = _checked(first, members, rows[good], name)
    n_epochs = len(data) if isinstance(data, Sized) else None
    return ItemEpochs(epochs, n_epochs, shape[1], good, sfreq, info, **facts)


def _are_evoked(data: object) -> bool:
    return isinstance(data, list | tuple) and all(hasattr(one, "nave") for one in data)


def _values(epoch: Any) -> Any:
    return epoch.data if hasattr(epoch, "times") else epoch


def _layout(epoch: Any) -> list[Any]:
    """List what must be the same in all epochs."""
    if not hasattr(epoch, "times"):
        return [np.shape(epoch)]
    vertices = [np.asarray(part).tolist() for part in getattr(epoch, "vertices", [])]
    times = np.round(epoch.times, 9).tolist()
    return [epoch.data.shape, times, vertices, getattr(epoch, "ch_names", None)]


def _checked(first: Any, rest: Iterator[Any], rows: np.ndarray, name: str) -> Iterator[np.ndarray]:
    layout = _layout(first)
    for index, epoch in enumerate(chain([first], rest)):
        if _layout(epoch) != layout:
            raise ValueError(
                f"{name}[{index}] must have the channels or vertices, and the times, of {name}[0]. "
                f"Their shapes are {np.shape(_values(epoch))} and {layout[0]}."
            )
        values = as_floats(_values(epoch), f"{name}[{index}]")
        values = values if len(rows) == len(values) else values[rows]
        if not np.isfinite(values).all():
            channel, sample = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"{name}[{index}] has {values[channel, sample]} in channel {rows[channel]}, sample "
                f"{sample}. Drop that epoch or channel."
            )
        yield values


def read_neighbourhoods(
    neighbours: Adjacency | float | Mapping[str, Selection] | None,
    max_distance: float | None,
    data: ItemEpochs,
) -> list[np.ndarray]:
    """List the channels of each neighbourhood, bad ones included. That of a bad one is empty."""
    n_channels, names = len(data.good), None if data.info is None else data.info.ch_names
    if isinstance(neighbours, Mapping) and not hasattr(neighbours, "ch_names"):
        return [_region(key, value, n_channels, names) for key, value in neighbours.items()]
    if np.isscalar(neighbours):
        if data.info is None:
            raise ValueError(
                f"neighbours={neighbours!r} needs the sensor positions of mne.Epochs. For arrays, "
                "pass an mne.Info or a matrix; for source estimates, their source space."
            )
        if not isinstance(neighbours, bool | np.bool_):
            radius = check_positive(neighbours, "neighbours")
            if max_distance is not None or radius > _HEAD_SIZE:
                raise ValueError(
                    f"neighbours={neighbours!r} is read as a radius in metres, such as 0.04, in "
                    "place of max_distance."
                )
            max_distance = radius
        neighbours = data.info
    try:
        matrix = read_adjacency(neighbours, n_channels, names, max_distance)[0].tocsr()
    except ValueError as error:
        raise ValueError(
            f"neighbours must describe each of the {n_channels} channels, bad ones included, as "
            f"group_test's adjacency does, or be a dictionary of regions. {error}"
        ) from error
    rows = np.split(matrix.indices, matrix.indptr[1:-1])
    return [np.union1d(row, [i]) if data.good[i] else row[:0] for i, row in enumerate(rows)]


def _region(key: Hashable, members: Any, n_channels: int, names: list[str] | None) -> np.ndarray:
    channels = np.atleast_1d(members)
    if channels.dtype == bool and channels.shape == (n_channels,):
        channels = np.flatnonzero(channels)
    elif channels.dtype.kind in "UO" and names is not None:
        channels = np.array([names.index(c) if c in names else -1 for c in channels])
    if channels.dtype.kind not in "iu" or not np.isin(channels, np.arange(n_channels)).all():
        raise ValueError(
            f"The region {key!r} must list channels of the epochs, by name or by index below "
            f"{n_channels}; got {brief(members)}."
        )
    return np.unique(channels)
