"""A downloader for pooch that continues a cut transfer. pooch retries and tests checksums."""

from __future__ import annotations

import os
import re
import shutil
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from .. import __version__
from .._utils import progress_bar, writing

if TYPE_CHECKING:
    from pooch import Pooch
    from requests import Response

# Some hosts answer 403 to the default User-Agent of Python's HTTP libraries.
USER_AGENT = f"skstrf/{__version__}"
# Seconds to wait for a connection, and for each further piece of the reply.
TIMEOUT = (15.0, 60.0)
# 202 is a host's answer while it prepares a file, or while it checks for robots.
_PASSING_STATUSES = {202, 408, 425, 429, 500, 502, 503, 504}
_LONGEST_PAUSE = 60  # seconds
# git-annex's pointer, its link as a system without links has it, and Git LFS's pointer.
_POINTER = re.compile(rb"((\.\./)*\.git)?/annex/objects/|version https://git-lfs\.github\.com/")
_LARGEST_POINTER = 1024  # bytes, by the Git LFS specification


class DownloadError(OSError):
    """A file could not be downloaded."""


@dataclass(frozen=True)
class RemoteFile:
    """A file on a host, and its place relative to the data set's folder.

    ``checksum`` is ``"sha256:..."`` or ``"md5:..."``; ``size`` is in bytes. ``mirror`` is a second
    address, for when the first does not deliver.
    """

    url: str
    path: str
    checksum: str | None = None
    size: int | None = None
    mirror: str | None = None

    def __post_init__(self) -> None:
        if leaves_folder(str(self.path)):
            raise ValueError(f"The path {self.path!r} must stay inside the data set's folder.")


def leaves_folder(name: str) -> bool:
    """Say whether a path could point outside the folder it is joined to, on any system."""
    path = PureWindowsPath(name)
    return bool(path.anchor) or ".." in path.parts


def require_space(folder: Path, n_bytes: int, purpose: str) -> None:
    """Raise an error if the disk that holds ``folder`` has less than ``n_bytes`` free."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if n_bytes > free:
        raise OSError(
            f"{purpose} needs {n_bytes / 1e6:,.1f} MB, but the disk of {folder} has "
            f"{free / 1e6:,.1f} MB free. Make room, or choose another folder with data_home or "
            "$SKSTRF_DATA."
        )


def is_pointer(path: Path) -> bool:
    """Tell whether a file is the few lines that stand for a large one in a Git clone."""
    if path.stat().st_size > _LARGEST_POINTER:
        return False
    return _POINTER.match(path.read_bytes()) is not None


def find_fault(file: RemoteFile, path: Path) -> str | None:
    """Say why the bytes at ``path`` cannot be ``file``, whatever their checksum."""
    size = path.stat().st_size
    suffix = Path(file.path).suffix.lower()
    if is_pointer(path):
        return "it is a git-annex or Git LFS pointer, without the content"
    with path.open("rb") as stream:
        start = stream.read(512).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if start.startswith((b"<!doctype html", b"<html", b"<head")) and "htm" not in suffix:
        return "it is an HTML page, such as an error or login page"
    if file.size is not None and size != file.size:
        return f"it has {size:,} bytes instead of {file.size:,}"
    if size == 0 and file.size is None:
        return "it is empty"
    if suffix == ".zip" and not zipfile.is_zipfile(path):
        return "it is not a complete zip archive"
    return None


class ResumingDownloader:
    """Collect one file in a hidden part, which a later attempt or process may continue.

    pooch tries again after a ``ValueError`` or an error of requests, but not a `DownloadError`.
    """

    def __init__(self, file: RemoteFile, target: Path, progress: bool) -> None:
        self.file, self.target, self.progress = file, target, progress
        self.part = target.with_name(f".{target.name}.part")
        self.etag = target.with_name(f".{target.name}.etag")
        # The most bytes that continuing has led to.
        self.furthest = 0

    def __call__(self, url: str, output_file: str, pooch: Pooch | None) -> None:
        # A killed process would leave pooch's empty file behind.
        os.unlink(output_file)
        try:
            self._complete(url)
            if fault := find_fault(self.file, self.part):
                self._discard()
                raise ValueError(f"the host's reply is not the expected file: {fault}")
            os.replace(self.part, output_file)
        finally:
            if not self._resumable_bytes():
                self._discard()

    def _discard(self) -> None:
        self.part.unlink(missing_ok=True)
        self.etag.unlink(missing_ok=True)

    def _resumable_bytes(self) -> int:
        # Without a checksum or an ETag, halves of two versions could be joined unnoticed.
        guarded = self.file.checksum is not None or self.etag.is_file()
        return self.part.stat().st_size if guarded and self.part.is_file() else 0

    def _complete(self, url: str) -> None:
        """Ask for the bytes that the part lacks."""
        import requests

        # Ranges and lengths count the bytes sent, so those must be the file's own.
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
        if offset := self._resumable_bytes():
            headers["Range"] = f"bytes={offset}-"
            if self.etag.is_file():
                headers["If-Range"] = self.etag.read_text("latin-1")
        with requests.get(url, headers=headers, timeout=TIMEOUT, stream=True) as reply:
            status, span = reply.status_code, reply.headers.get("Content-Range", "")
            if status == 200:
                # An error page must not cost the part that is here.
                page = "text/html" in reply.headers.get("Content-Type", "")
                if offset and page and "htm" not in self.target.suffix.lower():
                    raise ValueError("the host sent an HTML page, such as an error or login page")
                self._discard()
                if (etag := reply.headers.get("ETag", "")).startswith('"'):
                    self.etag.write_text(etag, "latin-1")
                self._append(reply, 0)
            elif status == 206 and span.startswith(f"bytes {offset}-"):
                self._append(reply, offset)
                size = span.rpartition("/")[2]
                if size.isdecimal() and self.part.stat().st_size < int(size):
                    raise ValueError("the host sent only a part of the file")
            elif status == 416 and offset and (span == f"bytes */{offset}" or self.file.checksum):
                return  # Nothing lies beyond the part: it is complete, or its checksum will fail.
            elif status in (206, 416):
                self._discard()
                raise ValueError("the host's file does not continue the part that was here")
            else:
                cause = f"the host answered HTTP {status} {reply.reason}"
                if status not in _PASSING_STATUSES:
                    raise DownloadError(cause)
                if (pause := reply.headers.get("Retry-After", "")).isdecimal():
                    time.sleep(min(int(pause), _LONGEST_PAUSE))
                raise ValueError(cause)

    def _append(self, reply: Response, offset: int) -> None:
        import requests

        name, length = self.target.name, reply.raw.length_remaining
        require_space(self.part.parent, length or 0, f"Downloading {name}")
        options = {"initial": offset, "total": length and offset + length, "unit": "B"}
        with (
            writing(self.target),
            self.part.open("ab") as stream,
            progress_bar(desc=name, enabled=self.progress, unit_scale=True, **options) as bar,
        ):
            try:
                for chunk in reply.iter_content(1 << 16):
                    bar.update(stream.write(chunk))
            except requests.RequestException as error:
                # It is an OSError, which would pass for a fault of the disk.
                raise ValueError(f"the connection failed ({error})") from error
            finally:
                self.furthest = max(self.furthest, stream.tell() if offset else 0)
            stream.flush()
            os.fsync(stream.fileno())
