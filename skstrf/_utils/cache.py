"""Keep results in memory under the content that they came from."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar, cast

import numpy as np

T = TypeVar("T")


def digest_arrays(arrays: Iterable[np.ndarray]) -> bytes:
    """Name the shapes, types and values of numeric arrays."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(f"{array.shape}{array.dtype.str}".encode())
        state.update(np.ascontiguousarray(array).data)
    return state.digest()


def _n_bytes(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, list | tuple):
        return sum(map(_n_bytes, value))
    return getattr(value, "nbytes", 0)


class BoundedCache:
    """Forgets what was used longest ago, once its arrays take more than ``capacity`` bytes.

    A value is an array, an object with ``nbytes``, or lists of those. Nobody may write to it.
    """

    # What an entry is charged for its key and for Python's objects.
    _OVERHEAD = 2**12

    def __init__(self, capacity: int) -> None:
        self.capacity, self.size, self._lock = capacity, 0, threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[object, int]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value under ``key``, computing it if it is not there."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return cast(T, self._entries[key][0])
        value = compute()
        size = _n_bytes(value) + self._OVERHEAD
        with self._lock:
            if size <= self.capacity and key not in self._entries:
                self._entries[key] = value, size
                self.size += size
                while self.size > self.capacity:
                    self.size -= self._entries.popitem(last=False)[1][1]
        return value

    def clear(self) -> None:
        """Forget everything."""
        with self._lock:
            self._entries.clear()
            self.size = 0
