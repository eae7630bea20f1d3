"""Write a file or folder so that it appears whole or not at all."""

import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
# Seconds without a change after which a writer that cannot be asked is taken to be gone.
# A folder may serve a long fit without changing.
_FILE_ABANDONED, _FOLDER_ABANDONED = 24 * 3600, 14 * 24 * 3600
# A folder with more entries, such as a cache, is searched for leftovers once per process.
_MANY_ENTRIES = 1000
# A name may have 255 bytes, and a character takes up to 4.
_KEPT_CHARACTERS = 50
_crowded: set[Path] = set()


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary sibling of ``path``, which takes its name if the block succeeds.

    The temporary name ends like ``path``, for writers that choose a format by suffix.
    """
    path = Path(path)
    suffix = path.name[-_KEPT_CHARACTERS:]
    with writing(path), temporary_path(path.parent, ".partial", suffix) as temporary:
        yield temporary
        if temporary.is_file():
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        os.replace(temporary, path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name ``path`` in any error of the system. Those for a full disk name no file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise OSError(f"Could not write {path}: {error}") from error
        # Another file is the cause, such as one where a folder should be.
        other = error.filename and ".partial-" not in str(error.filename)
        cause = f"{error.strerror} ({error.filename})" if other else error.strerror
        raise OSError(error.errno, f"Could not write {path}: {cause}") from error


@contextmanager
def temporary_path(folder: Path, prefix: str, suffix: str = "") -> Iterator[Path]:
    """Yield an unused path in ``folder``, and delete what is there afterwards.

    A killed process cannot do that. So the name says whose it is, and the next call for that
    folder and prefix deletes it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(folder, prefix)
    owner = f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:12]}"
    path = folder / f"{prefix}-{owner}-{suffix}"
    try:
        yield path
    finally:
        _remove(path)


def _remove_leftovers(folder: Path, prefix: str) -> None:
    if folder in _crowded or not os.access(folder, os.R_OK):
        return
    names = os.listdir(folder)
    if len(names) > _MANY_ENTRIES:
        _crowded.add(folder)
    # The names of skstrf 0.1.0 have no owner.
    pattern = re.compile(re.escape(prefix) + r"-(?:([0-9a-f]{8})-(\d{1,9})-)?[0-9a-f]{12}-")
    for match in filter(None, map(pattern.match, names)):
        with suppress(OSError):
            if _is_abandoned(path := folder / match.string, *match.groups()):
                _remove(path)


def _is_abandoned(path: Path, host: str | None, process: str | None) -> bool:
    # On Windows, signal 0 is Ctrl-C.
    if host != _HOST or process is None or os.name != "posix":
        age = time.time() - path.stat().st_mtime
        return age > (_FOLDER_ABANDONED if path.is_dir() else _FILE_ABANDONED)
    try:
        os.kill(int(process), 0)
    except ProcessLookupError:
        return True
    return False


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
