"""Find a data set's folder and bring missing files into it. All fetchers go through here."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from .._utils import locked, progress_bar, writing
from ._archives import DEFAULT_MAX_BYTES, unzip
from ._transfer import (
    DownloadError,
    RemoteFile,
    ResumingDownloader,
    find_fault,
    is_pointer,
    require_space,
)

if TYPE_CHECKING:
    from pooch import Pooch

T = TypeVar("T")

RETRIES = 4
# How NFS and Lustre mounts without flock refuse it.


class MissingMemberError(FileNotFoundError):
    """An archive was unpacked, but does not hold a file that it should."""


def data_folder(name: str, data_home: str | os.PathLike[str] | None) -> Path:
    """Return the folder of one data set, without creating it.

    That is ``data_home`` itself if given, else ``name`` under ``$SKSTRF_DATA``, else ``name``
    under the user's cache.
    """
    if data_home is not None:
        folder = Path(data_home)
    elif root := os.environ.get("SKSTRF_DATA"):
        folder = Path(root) / name
    else:
        folder = _user_cache() / name
    folder = folder.expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"The data folder {folder} is a file. Give a folder instead.")
    return folder


def writable_folder(folder: Path, name: str) -> Path:
    """Return ``folder``, or if it is read-only, the data set's default folder or the cache."""
    choices = (folder, data_folder(name, None), _user_cache() / name)
    return next(filter(_is_writable, choices), folder) if folder.exists() else folder


def _is_writable(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not os.access(existing, os.W_OK):
        return False
    # os.access calls every folder writable on Windows, and on some network file systems.
    trial = existing / f".trial-{uuid.uuid4().hex}"
    try:
        trial.touch()
    except OSError:
        return False
    trial.unlink()
    return True


def _user_cache() -> Path:
    import pooch

    return Path(pooch.os_cache("skstrf"))


def fetch_files(
    files: Iterable[RemoteFile],
    folder: str | os.PathLike[str],
    *,
    download: bool = True,
    progress: bool = True,
) -> list[Path]:
    """Return the local path of each file, downloading those that are not in ``folder``.

    Files already there are used as they are, so a complete folder may be read-only. Raises
    ``FileNotFoundError`` if one is missing and ``download`` is false, and `DownloadError` if a
    host does not deliver.
    """
    files, folder = list(files), Path(folder)
    missing = [file for file in files if not is_present(folder / file.path, file.size)]
    if missing and not download:
        raise _offline_error([f"{file.path} (from {file.url})" for file in missing], folder)
    if missing:
        require_space(folder, sum(file.size or 0 for file in missing), "The download")
        registry, mirror_first = _registry(missing, folder), False
        for file in progress_bar(missing, desc="Files", enabled=progress and len(missing) > 1):
            with _locked(folder, file):
                if not is_present(folder / file.path, file.size):
                    # A host that is down must not cost its retries for each of many files.
                    mirror_first = _download(registry, file, progress, mirror_first) == file.mirror
    return [folder / file.path for file in files]


def fetch_archive(
    archive: RemoteFile,
    folder: str | os.PathLike[str],
    *,
    members: Iterable[str],
    download: bool = True,
    progress: bool = True,
    max_bytes: int = DEFAULT_MAX_BYTES,
) -> list[Path]:
    """Return the local paths of ``members``, unpacking a zip archive if any is missing.

    The whole archive is unpacked into ``folder``, except over files that exist. An archive found
    at ``folder / archive.path`` is verified, used even with ``download=False``, and kept; one that
    is downloaded is deleted once its members are out. Raises `MissingMemberError` if the archive
    lacks one of ``members``, and ``ValueError`` if it unpacks to more than ``max_bytes``.
    """
    members, folder = list(members), Path(folder)
    path = folder / archive.path

    def find_missing() -> list[str]:
        return [member for member in members if not is_present(folder / member)]

    if find_missing() and not download and not path.is_file():
        lines = [f"{name} (in {archive.path}, from {archive.url})" for name in find_missing()]
        raise _offline_error(lines, folder)
    if find_missing():
        with _locked(folder, archive):
            if find_missing():
                downloaded = _provide_archive(archive, folder, download, progress)
                unzip(path, folder, max_bytes=max_bytes, progress=progress)
                if missing := find_missing():
                    raise MissingMemberError(f"{path} does not hold {', '.join(missing)}.")
                if downloaded:
                    path.unlink()
    return [folder / member for member in members]


def read_json(path: Path, kind: Callable[..., T] = lambda value: value) -> T:
    """Read a fetched JSON file in any Unicode encoding, naming it if it is damaged."""
    try:
        return kind(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{path} is not valid JSON ({error}). Delete it to have it downloaded again."
        ) from error


def _registry(files: list[RemoteFile], folder: Path) -> Pooch:
    """Describe files to pooch, which must never replace one that is there."""
    import pooch

    checksums = {file.path: file.checksum for file in files}
    return pooch.Pooch(folder.resolve(), "", checksums, None, RETRIES, allow_updates=False)


def _download(registry: Pooch, file: RemoteFile, progress: bool, mirror_first: bool = False) -> str:
    """Have pooch fetch a missing file, and return the address that delivered. Needs its lock."""
    import requests

    target = registry.abspath / file.path
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # pooch would take an empty leftover for the file.
    downloader, failures = ResumingDownloader(file, target, progress), []
    urls = [file.mirror, file.url] if mirror_first else [file.url, file.mirror]
    for url in filter(None, urls):
        registry.urls[file.path] = url
        furthest = -1
        # A large file may be cut more often than pooch retries.
        while downloader.furthest > furthest:
            furthest = downloader.furthest
            try:
                with _quiet_pooch():
                    registry.fetch(file.path, downloader=downloader)
                return url
            except requests.RequestException as error:
                cause = f"the connection failed ({type(error).__name__}: {error})"
            except (ValueError, DownloadError) as error:
                cause = str(error).rstrip(".")
        failures.append(f"Could not download {url}: {cause}.\n")
    check = f" (its checksum is {file.checksum})" if file.checksum else ""
    raise DownloadError(
        f"{''.join(failures)}Try again later, or fetch the file by other means{check} and save it "
        f"as {target}"
    )


@contextmanager
def _quiet_pooch() -> Iterator[None]:
    """Hold back the line that pooch prints for each file, even with ``progress=False``."""
    import pooch

    pooch.get_logger().addFilter(drop := lambda record: False)
    try:
        yield
    finally:
        pooch.get_logger().removeFilter(drop)


def _provide_archive(archive: RemoteFile, folder: Path, download: bool, progress: bool) -> bool:
    """Make sure that a sound archive is in ``folder``, and say whether it had to be downloaded."""
    registry, path = _registry([archive], folder), folder / archive.path
    if not path.is_file():
        if not download:
            raise _offline_error([f"{archive.path} (from {archive.url})"], folder)
        _download(registry, archive, progress)
        return True
    try:
        registry.fetch(archive.path)
        fault = find_fault(archive, path)
    except ValueError:
        fault = f"its checksum is not {archive.checksum}"
    if fault:
        raise DownloadError(
            f"{path} is not the expected archive: {fault}. Delete it to have it downloaded "
            f"again, or replace it with a complete copy of {archive.url}"
        )
    return False


def is_present(path: Path, size: int | None = None) -> bool:
    """Tell whether a file or folder is there. ``size`` is the file's, if known."""
    found = path.stat().st_size if path.is_file() else None
    if path.is_dir() or (found is not None and found == size):
        return True
    annexed = path.is_symlink() and "annex/objects/" in path.readlink().as_posix()
    # A download in place of a pointer would count as an edit of the clone.
    if is_pointer(path) if found else annexed:
        raise OSError(
            f"{path} is a git-annex or Git LFS pointer, without the content. Get the content with "
            "`datalad get` or `git lfs pull`, or choose a data folder outside that clone."
        )
    # An empty file is what a failed `wget -O` or copy leaves behind.
    return bool(found)


def _offline_error(lines: list[str], folder: Path) -> FileNotFoundError:
    shown = lines[:20] + ([f"and {len(lines) - 20} more"] if len(lines) > 20 else [])
    return FileNotFoundError(
        f"Downloading is turned off, and {folder} lacks:\n  "
        + "\n  ".join(shown)
        + "\nAllow the download, run `skstrf fetch` on a machine with network access, or point "
        "data_home (or $SKSTRF_DATA) at a copy of the data."
    )


def _locked(folder: Path, file: RemoteFile) -> AbstractContextManager[None]:
    """Keep other processes off one file."""
    locks = folder / ".locks"
    with writing(folder / file.path):
        locks.mkdir(parents=True, exist_ok=True)
    return locked(locks / hashlib.sha256(str(file.path).encode()).hexdigest()[:16])
