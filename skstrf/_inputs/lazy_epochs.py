"""An array of epochs that stays on disk until its values are needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, Union

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    import pandas as pd
    from mne import BaseEpochs

Batches = Iterator[tuple[np.ndarray, np.ndarray]]
Spans = Iterable[tuple[int, int]]

# Small enough for a batch and its intermediate results to stay in the processor's cache.
BATCH_BYTES = 2**20

_LOADING_METHODS = frozenset(
    "astype copy max mean min ravel reshape std sum swapaxes transpose var".split()  # noqa: SIM905
)


class EpochSource(Protocol):
    """One recording. It must be small when pickled, and hold no open file."""

    def read(self, starts: np.ndarray) -> Batches:
        """Yield positions in ``starts`` and their float32 epochs, in any order."""


class ContinuousSource:
    """A source whose epochs are windows of ``n_samples`` on a signal that can be read anywhere."""

    n_samples: int
    # One read costs about as much as this many more samples in the previous one.
    largest_skip = 8192
    longest_span = 98304

    @property
    def n_times(self) -> int:
        """The length of the whole signal."""
        raise NotImplementedError

    @property
    def present(self) -> np.ndarray:
        """A mask of the epochs' channels that this source has. The others are NaN."""
        raise NotImplementedError

    def spans(self, spans: Spans, channels: np.ndarray) -> Iterator[np.ndarray]:
        """Yield some present channels from each start to each stop, as float32.

        An array may be overwritten by the next, and the caller may overwrite it.
        """
        raise NotImplementedError

    def read(self, starts: np.ndarray) -> Batches:
        """Yield positions in ``starts`` and their windows, reading the signal once, in order."""
        present, length = self.present, self.n_samples
        channels, size = np.flatnonzero(present), epochs_per_batch(4 * len(present) * length)
        groups = list(self._neighbours(starts))
        spans = [(int(starts[group[0]]), int(starts[group[-1]]) + length) for group in groups]
        for group, signal in zip(groups, self.spans(spans, channels), strict=True):
            for rows in np.split(group, range(size, len(group), size)):
                batch = np.empty((len(rows), len(present), length), np.float32)
                batch[:, ~present] = np.nan
                for epoch, start in zip(batch, starts[rows] - starts[group[0]], strict=True):
                    epoch[channels] = signal[:, start : start + length]
                yield rows, batch

    def _neighbours(self, starts: np.ndarray) -> Iterator[np.ndarray]:
        """Group the positions of windows that lie close enough to be read together."""
        order = np.argsort(starts, kind="stable")
        times, begin = starts[order].tolist(), 0
        for index in range(1, len(times) + 1):
            if (
                index == len(times)
                or times[index] - times[index - 1] > self.n_samples + self.largest_skip
                or times[index] + self.n_samples - times[begin] > self.longest_span
            ):
                yield order[begin:index]
                begin = index


@dataclass(frozen=True, eq=False, repr=False)
class LazyEpochs(NDArrayOperatorsMixin):
    """Read-only epochs of shape (n_epochs, n_channels, n_times), read on demand.

    Selecting epochs gives another lazy array. Anything else that needs values, such as
    ``np.asarray``, arithmetic or ``reshape``, reads them.

    Attributes
    ----------
    metadata : DataFrame or None
        One row per epoch, selected along with the epochs.
    """

    sources: Sequence[EpochSource]
    source_index: np.ndarray
    starts: np.ndarray
    epoch_shape: tuple[int, int]
    metadata: "pd.DataFrame | None" = None
    steps: tuple[Callable[[np.ndarray], np.ndarray], ...] = ()

    ndim = 3
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(n_epochs, n_channels, n_times)."""
        return (len(self), *self.epoch_shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return len(self) * self.epoch_shape[0] * self.epoch_shape[1]

    @property
    def nbytes(self) -> int:
        """The memory that ``np.asarray`` would take."""
        return self.size * self.dtype.itemsize

    def batches(self) -> Batches:
        """Yield positions and their epochs, a few at a time, in the order fastest to read."""
        for index, source in enumerate(self.sources):
            rows = np.flatnonzero(self.source_index == index)
            if len(rows):
                for positions, batch in source.read(self.starts[rows]):
                    for step in self.steps:
                        batch = step(batch)
                    yield rows[positions], batch

    def map(self, step: Callable[[np.ndarray], np.ndarray]) -> "LazyEpochs":
        """Defer a picklable function of batches that changes at most the number of channels."""
        shape = step(np.zeros((1, *self.epoch_shape), self.dtype)).shape
        return replace(self, steps=(*self.steps, step), epoch_shape=(shape[1], shape[2]))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        if not key or key[0] is Ellipsis or key[0] is None:
            return np.asarray(self)[key]
        first, rest = key[0], key[1:]
        rows = np.arange(len(self))[first]
        if rows.ndim == 1 and _selects_all(rest):
            return self._take(rows)
        if isinstance(first, slice) and len(rows) and _is_basic(rest):
            selection = (slice(None), *rest)
            return map_batches(self._take(rows).batches(), lambda x: x[selection], len(rows))
        # Reading the rows and indexing again keeps NumPy's rules for mixed indices.
        loaded = np.asarray(self._take(rows.ravel()))
        if isinstance(first, slice):
            return loaded[:, *rest]
        return loaded[np.arange(rows.size).reshape(rows.shape), *rest]

    def _take(self, rows: np.ndarray) -> "LazyEpochs":
        metadata = None if self.metadata is None else self.metadata.take(rows)
        return replace(
            self, source_index=self.source_index[rows], starts=self.starts[rows], metadata=metadata
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Lazy epochs are on disk, so they cannot be had without a copy.")
        array = np.empty(self.shape, self.dtype if dtype is None else dtype)
        for rows, batch in self.batches():
            array[rows] = batch
        return array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, LazyEpochs) for out in options.get("out", ())):
            raise TypeError("Lazy epochs are read-only. Load them first, with np.asarray(X).")
        arrays = [np.asarray(x) if isinstance(x, LazyEpochs) else x for x in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _LOADING_METHODS:
            return lambda *args, **options: getattr(np.asarray(self), name)(*args, **options)
        raise AttributeError(
            f"Lazy epochs have no attribute {name!r}. np.asarray(X) loads them as an array."
        )

    def __repr__(self) -> str:
        return f"<LazyEpochs {self.shape} float32, {self.nbytes / 1e9:.2f} GB if loaded>"


def _selects_all(key: tuple[object, ...]) -> bool:
    whole = [part is Ellipsis or (isinstance(part, slice) and part == slice(None)) for part in key]
    return len(key) <= 2 and all(whole)


def _is_basic(key: tuple[object, ...]) -> bool:
    return all(part is Ellipsis or isinstance(part, slice | int) for part in key)


def epochs_per_batch(epoch_bytes: int) -> int:
    """Return how many epochs of that size make a batch."""
    return max(1, BATCH_BYTES // max(1, epoch_bytes))


def map_batches(
    batches: Batches, function: Callable[[np.ndarray], np.ndarray], n_epochs: int
) -> np.ndarray:
    """Apply a function to at least one batch, and gather the results in epoch order."""
    result = None
    for rows, batch in batches:
        values = function(batch)
        if result is None:
            result = np.empty((n_epochs, *values.shape[1:]), values.dtype)
        result[rows] = values
    assert result is not None
    return result


#: Epochs of shape (n_epochs, n_channels, n_times), in memory or read on demand.
EpochsLike: TypeAlias = Union[np.ndarray, LazyEpochs, "BaseEpochs"]
