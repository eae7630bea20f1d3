"""Take the channels of ``y`` a few at a time, so that ``y`` may stay on disk."""

import itertools
from dataclasses import dataclass

import numpy as np

#: 32 MB of float64: wide enough for matrix products to run at full speed.
_BATCH_VALUES = 2**22


@dataclass(frozen=True)
class ChannelGroup:
    """Channels that were measured at the same rows."""

    channels: np.ndarray
    measured: np.ndarray


def channel_batches(channels: np.ndarray, n_values: int) -> list[np.ndarray]:
    """Split the indices ``channels`` into batches, given the values that each channel takes."""
    size = max(1, _BATCH_VALUES // max(n_values, 1))
    return [channels[first : first + size] for first in range(0, len(channels), size)]


def _as_slice(channels: np.ndarray) -> np.ndarray | slice:
    consecutive = len(channels) and (np.diff(channels) == 1).all()
    return slice(channels[0], channels[-1] + 1) if consecutive else channels


def read_channels(
    y: list[np.ndarray], rows: np.ndarray, channels: np.ndarray, dtype: type = np.float64
) -> np.ndarray:
    """Copy the mask ``rows`` of the trials ``y`` into an array of shape (n_rows, n_channels)."""
    columns = _as_slice(channels)
    result: np.ndarray = np.empty((np.count_nonzero(rows), len(channels)), dtype)
    start = filled = 0
    for trial in y:
        own = rows[start : start + len(trial)]
        if count := int(np.count_nonzero(own)):
            values = trial[:, columns]
            result[filled : filled + count] = values if count == len(trial) else values[own]
        start, filled = start + len(trial), filled + count
    return result


def group_channels(y: list[np.ndarray]) -> list[ChannelGroup]:
    """Group channels by their pattern of NaN, leaving out those that are NaN throughout."""
    gappy = np.isnan(sum(trial.sum(axis=0) for trial in y))
    rows = np.ones(sum(map(len, y)), dtype=bool)
    members = {np.packbits(rows).tobytes(): list(np.flatnonzero(~gappy))}
    for some in channel_batches(np.flatnonzero(gappy), len(rows)):
        columns = _as_slice(some)
        missing = np.concatenate([np.isnan(trial[:, columns]) for trial in y])
        # Most often the channels lack the same rows, and one of them can stand for all.
        alike = (missing == missing[:, :1]).all()
        patterns = np.packbits(~np.ascontiguousarray(missing[:, : 1 if alike else None].T), axis=1)
        for channel, pattern in zip(some, itertools.cycle(patterns)):
            if pattern.any():
                members.setdefault(pattern.tobytes(), []).append(channel)
    return [
        ChannelGroup(np.array(channels), np.unpackbits(np.frombuffer(key, "u1"))[: len(rows)] > 0)
        for key, channels in members.items()
        if channels
    ]
