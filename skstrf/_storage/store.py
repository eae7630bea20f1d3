"""Keep each finished piece of a study on disk, so that a killed run resumes."""

import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import __version__
from ..exceptions import StorageWarning
from .archives import DAMAGE, decode, encode, read_file, write_file
from .code import code_digest
from .digests import fingerprint

FORMAT_VERSION = 1


class ResultStore:
    """Results of one study, as one pickle-free ``.npz`` file per name and settings.

    A result is found again only under the same study, name and settings, and by the same code.
    Other results stay where they are. Processes may share a store.

    Parameters
    ----------
    folder : path
        Where the files go. It is created by the first `save`.
    study : str
        The study's name.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     store = ResultStore(folder, "demo")
    ...     _ = store.save("S01", {"tmax": 0.5}, {"r": np.array([0.1, 0.2])})
    ...     store.load("S01", {"tmax": 0.5}), store.load("S01", {"tmax": 0.6})
    ({'r': array([0.1, 0.2])}, None)
    """

    def __init__(self, folder: str | os.PathLike[str], study: str) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.study = study

    def path(self, name: str, settings: Any) -> Path:
        """Return the file that holds, or would hold, a result."""
        return self._path(name, self._key(name, settings))

    def load(self, name: str, settings: Any) -> dict[str, Any] | None:
        """Return the result saved under this name and these settings, or None if there is none.

        A damaged file counts as none, with a warning.
        """
        key = self._key(name, settings)
        path = self._path(name, key)
        if not path.is_file():
            return None
        try:
            header, arrays = read_file(path)
            if (version := header["format_version"]) == FORMAT_VERSION:
                return decode(header["result"], arrays) if header["key"] == key else None
        except DAMAGE as error:
            warnings.warn(
                f"{path} is damaged ({error}) and will be recomputed.", StorageWarning, stacklevel=2
            )
            return None
        raise ValueError(
            f"{path} has format version {version}, but this skstrf reads version "
            f"{FORMAT_VERSION}. Upgrade skstrf, or choose another output folder."
        )

    def save(self, name: str, settings: Any, result: Mapping[str, Any]) -> Path:
        """Write a result, whole or not at all, and return its file.

        ``settings`` is anything that `fingerprint` takes. ``result`` may nest arrays, DataFrames,
        dicts, lists, tuples, strings, numbers and None.
        """
        key = self._key(name, settings)
        arrays: dict[str, Any] = {}
        header = {
            "format_version": FORMAT_VERSION,
            "skstrf_version": __version__,
            "study": self.study,
            "name": name,
            "key": key,
            "settings": _summarize(settings),
            "result": encode(result, arrays),
        }
        write_file(path := self._path(name, key), header, arrays)
        return path

    def _key(self, name: str, settings: Any) -> str:
        return fingerprint([code_digest(), self.study, name, settings])

    def _path(self, name: str, key: str) -> Path:
        stem = re.sub(r"[^A-Za-z0-9+-]+", "_", f"{self.study}-{name}")[:120]
        return self.folder / f"{stem}-{key[:16]}.npz"


def _summarize(settings: Any) -> Any:
    """Describe settings for a person who opens the file; only their fingerprint is compared."""
    if isinstance(settings, Mapping):
        return {str(name): _summarize(value) for name, value in settings.items()}
    return settings if isinstance(settings, str | int | float | None) else repr(settings)[:2000]
