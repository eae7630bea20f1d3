"""Remember what a pretrained model gave, in memory and in a folder."""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache

from ..._utils import atomic_path

_FORMAT = 1  # of the cache; raise it whenever the stored numbers change meaning
_LOCK = threading.Lock()
_MEMORY: LRUCache[str, np.ndarray] = LRUCache(256 * 2**20, getsizeof=lambda array: array.nbytes)


def digest(value: object) -> str:
    """Name anything that JSON can hold. Stored caches are filed under these names."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def key_of(settings: dict[str, Any]) -> str:
    """Name the folder of the results that these settings give."""
    return f"v{_FORMAT}-{digest(settings)}"


class ModelCache:
    """The float32 arrays that one model gave under one set of settings."""

    def __init__(self, settings: dict[str, Any], folder: str | os.PathLike[str] | None) -> None:
        self.settings, self.key = settings, key_of(settings)
        self.folder = None if folder is None else Path(folder).expanduser() / self.key

    def facts(self, names: Sequence[str], measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Read facts about the model, so that a full cache never has to load it."""
        if self.folder is None:
            return measure()
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            stored = json.loads((self.folder / "model.json").read_text())
            return {name: stored[name] for name in names}
        facts = measure()
        with atomic_path(self.folder / "model.json") as temporary:
            temporary.write_text(json.dumps(self.settings | facts))
        return facts

    def get(self, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return an array, if it is known. A damaged file counts as absent."""
        if self.folder:
            with suppress(OSError, ValueError, EOFError):
                array = np.load(self.folder / f"{digest(name)}.npy", allow_pickle=False)
                if array.shape == shape and array.dtype == np.float32:
                    self._remember(name, array)
                    return array
        with _LOCK:
            remembered = _MEMORY.get(self.key + name)
        if remembered is not None:
            self.put(name, remembered)  # the folder lacks it
        return remembered

    def put(self, name: str, array: np.ndarray) -> None:
        """Keep an array, which nobody may change afterwards."""
        self._remember(name, array)
        if self.folder:
            with atomic_path(self.folder / f"{digest(name)}.npy") as temporary:
                np.save(temporary, array)

    def _remember(self, name: str, array: np.ndarray) -> None:
        array.flags.writeable = False
        if array.nbytes <= _MEMORY.maxsize:
            with _LOCK:
                _MEMORY[self.key + name] = array
