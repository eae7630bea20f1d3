"""Read samples from BrainTreebank's HDF5 files, and from those that brainsets prepares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..._inputs import ContinuousSource, Spans

if TYPE_CHECKING:
    import h5py


@contextmanager
def open_recording(path: Path) -> Iterator[h5py.File]:
    """Open a recording for reading, and explain any failure to read it."""
    try:
        with _open(path) as file:
            if "data" not in file and "seeg_data/data" not in file:
                raise ValueError(
                    f"{path} is not a BrainTreebank recording: it has neither 'data' nor "
                    f"'seeg_data', but {list(file)}."
                )
            yield file
    except (FileNotFoundError, PermissionError, BlockingIOError):
        raise
    except (OSError, KeyError, RuntimeError) as error:
        raise OSError(
            f"{path} cannot be read ({error}). It is probably truncated or damaged: delete it to "
            "have it downloaded again, or copy it anew."
        ) from error


def _open(path: Path) -> h5py.File:
    import h5py

    # The cache keeps each channel's current chunk from being unpacked again for the next window.
    try:
        # Locks fail on many cluster file systems.
        return h5py.File(path, "r", locking=False, rdcc_nbytes=2**21)
    except OSError:
        # HDF5 refuses a file that this process already has open with locks.
        return h5py.File(path, "r", rdcc_nbytes=2**21)


def is_prepared(file: h5py.File) -> bool:
    """Tell whether an open file was written by ``brainsets prepare``."""
    return "seeg_data" in file


class ChannelReader:
    """Some channels of an open recording. ``columns`` are places in the subject's label list."""

    def __init__(self, file: h5py.File, columns: Sequence[int], names: Sequence[str]) -> None:
        self.columns = list(columns)
        self.matrix = file["seeg_data/data"] if is_prepared(file) else None
        if self.matrix is None:
            group = file["data"]
            stored = set(group)
            found = [f"electrode_{column}" in stored for column in columns]
        else:
            found = [column < self.matrix.shape[1] for column in columns]
        if not all(found):
            pairs = zip(names, columns, found, strict=True)
            missing = [f"{name} (electrode_{column})" for name, column, ok in pairs if not ok]
            raise ValueError(
                f"{file.filename} lacks {len(missing)} of the electrodes needed: "
                f"{', '.join(missing[:10])}. Delete it to have it downloaded again."
            )
        if self.matrix is None:
            self.datasets = [group[f"electrode_{column}"] for column in columns]
            lengths = [len(dataset) for dataset in self.datasets]
        else:
            lengths = [len(self.matrix)]
        self.n_times = min(lengths)
        shortest = f" of electrode {names[int(np.argmin(lengths))]}"
        self._where = f"{file.filename}{shortest if max(lengths) > self.n_times else ''}"

    def check_windows(self, starts: np.ndarray, n_samples: int) -> None:
        """Raise an error if a window reaches outside the recording."""
        outside = starts[(starts < 0) | (starts + n_samples > self.n_times)]
        if len(outside):
            raise ValueError(
                f"{len(outside)} of {len(starts)} windows lie past the end of the recording "
                f"{self._where}, which has {self.n_times} samples: the first covers samples "
                f"{outside[0]} to {outside[0] + n_samples}. The file is "
                "incomplete or from another session. Delete it to have it downloaded again."
            )

    def read(self, start: int, stop: int, out: np.ndarray) -> None:
        """Fill ``out``, of shape (n_channels, stop - start), with microvolts."""
        if self.matrix is None:
            for row, dataset in zip(out, self.datasets, strict=True):
                row[:] = dataset[start:stop]
            return
        # Transposing in pieces that fit the cache is several times faster.
        for first in range(start, stop, 1024):
            last = min(first + 1024, stop)
            out[:, first - start : last - start] = self.matrix[first:last].T[self.columns]


@dataclass(frozen=True)
class RecordingWindows(ContinuousSource):
    """A source of lazy epochs.

    Its channels take the places from ``offset`` on among ``n_channels``; the others are NaN.
    """

    path: Path
    columns: tuple[int, ...]
    names: tuple[str, ...]
    offset: int
    n_channels: int
    n_samples: int

    @property
    def n_times(self) -> int:
        """The number of samples that every electrode has."""
        with open_recording(self.path) as file:
            return ChannelReader(file, self.columns, self.names).n_times

    @property
    def present(self) -> np.ndarray:
        """A mask of this recording's channels."""
        return np.isin(np.arange(self.n_channels) - self.offset, range(len(self.columns)))

    def check_windows(self, starts: np.ndarray, n_samples: int) -> int:
        """Raise an error unless every electrode has all of these windows; return ``n_times``."""
        with open_recording(self.path) as file:
            reader = ChannelReader(file, self.columns, self.names)
            reader.check_windows(starts, n_samples)
            return reader.n_times

    def spans(self, spans: Spans, channels: np.ndarray) -> Iterator[np.ndarray]:
        """Yield microvolts, keeping the file open."""
        own = (channels - self.offset).tolist()
        buffer = np.empty(0, np.float32)
        with open_recording(self.path) as file:
            reader = ChannelReader(
                file, [self.columns[i] for i in own], [self.names[i] for i in own]
            )
            for start, stop in spans:
                reader.check_windows(np.array([start]), stop - start)
                if len(buffer) < (size := len(own) * (stop - start)):
                    buffer = np.empty(size, np.float32)
                reader.read(start, stop, signal := buffer[:size].reshape(len(own), -1))
                yield signal
