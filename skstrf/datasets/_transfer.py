"""Bring one file over HTTP: verified, retried, resumed, and never half written."""

import os
import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from .. import __version__
from .._utils import progress_bar

# Some hosts answer 403 to the default User-Agent of Python's HTTP libraries.
USER_AGENT = f"skstrf/{__version__}"
# Seconds to wait for a connection, and for each further piece of the reply.
TIMEOUT = (15.0, 60.0)
# Arguments of urllib3's Retry. The pauses last 0, 2, 4 and 8 s, unless the host names one.
RETRY: dict[str, Any] = {
    "total": 4,
    "backoff_factor": 1.0,
    "retry_after_max": 60,
    "status_forcelist": {408, 425, 429, 500, 502, 503, 504},
    "raise_on_status": False,
}


class DownloadError(OSError):
    """A file could not be downloaded. ``status`` is the last HTTP error status, or None."""

    status: int | None = None


@dataclass(frozen=True)
class RemoteFile:
    """A file on a host, and its place relative to the data set's folder.

    ``checksum`` is ``"sha256:..."`` or ``"md5:..."``; ``size`` is in bytes.
    """

    url: str
    path: str
    checksum: str | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if leaves_folder(str(self.path)):
            raise ValueError(f"The path {self.path!r} must stay inside the data set's folder.")
        pattern = r"sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}"
        if self.checksum is not None and not re.fullmatch(pattern, self.checksum.lower()):
            raise ValueError(f"Expected 'sha256:<hex>' or 'md5:<hex>', got {self.checksum!r}.")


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


def find_fault(file: RemoteFile, path: Path) -> str | None:
    """Say why the bytes at ``path`` are not ``file``, or return None if they seem to be."""
    import pooch

    size = path.stat().st_size
    suffix = Path(file.path).suffix.lower()
    with path.open("rb") as stream:
        start = stream.read(512).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if start.startswith((b"<!doctype html", b"<html", b"<head")) and "htm" not in suffix:
        return "it is an HTML page, such as an error or login page"
    if file.size is not None and size != file.size:
        return f"it has {size:,} bytes instead of {file.size:,}"
    if file.checksum is not None:
        algorithm, expected = file.checksum.lower().split(":")
        found = pooch.file_hash(str(path), alg=algorithm)
        if found != expected:
            return f"its {algorithm} checksum is {found} instead of {expected}"
    elif size == 0 and file.size is None:
        return "it is empty"
    if suffix == ".zip" and not zipfile.is_zipfile(path):
        return "it is not a complete zip archive"
    return None


def transfer(file: RemoteFile, target: Path, *, progress: bool) -> None:
    """Download ``file`` to ``target``. The caller holds the file's lock."""
    import requests
    from urllib3 import Retry

    target.parent.mkdir(parents=True, exist_ok=True)
    partial, retry, status = _Partial(file, target), Retry(**RETRY), None
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            # The adapter retries until a reply begins. A bad body is retried here, by its rules.
            while (cause := partial.download(session, progress)) and retry.total:
                retry = retry.increment()
                retry.sleep()
        except requests.HTTPError as error:
            reply: Any = error.response
            status = reply.status_code
            cause = f"the host answered HTTP {status} {reply.reason}"
        except requests.RequestException as error:
            cause = _connection_fault(error)
    if cause is None:
        os.replace(partial.path, target)
    if not partial.resumable_bytes():
        partial.discard()
    if cause is not None:
        failure = DownloadError(
            f"Could not download {file.url} because {cause}. Try again later, or fetch the file "
            f"by other means and save it as {target}"
        )
        failure.status = status
        raise failure


def _connection_fault(error: Exception) -> str:
    return f"the connection failed ({type(error).__name__}: {error})"


class _Partial:
    """A hidden, unfinished download, which a later attempt or process may continue."""

    def __init__(self, file: RemoteFile, target: Path) -> None:
        self.file = file
        self.name = target.name
        self.path = target.with_name(f".{target.name}.part")
        self.etag_path = target.with_name(f".{target.name}.etag")

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self.etag_path.unlink(missing_ok=True)

    def resumable_bytes(self) -> int:
        # Without a checksum or an ETag, halves of two versions could be joined unnoticed.
        guarded = self.file.checksum is not None or self.etag_path.is_file()
        return self.path.stat().st_size if guarded and self.path.is_file() else 0

    def download(self, session: Any, progress: bool) -> str | None:
        """Ask for the rest of the file, and say what is wrong with the result, if anything."""
        import requests

        # Ranges and lengths count the bytes sent, so those must be the file's own.
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
        if offset := self.resumable_bytes():
            headers["Range"] = f"bytes={offset}-"
            if self.etag_path.is_file():
                headers["If-Range"] = self.etag_path.read_text("latin-1")
        with session.get(self.file.url, headers=headers, timeout=TIMEOUT, stream=True) as reply:
            if offset and reply.status_code == 416:
                self.discard()
                return "the host's file is shorter than the part already here"
            reply.raise_for_status()
            try:
                self._receive(reply, offset, progress)
            except requests.RequestException as error:
                return _connection_fault(error)
        if fault := find_fault(self.file, self.path):
            self.discard()
        return fault and f"the host's reply is not the expected file: {fault}"

    def _receive(self, reply: Any, offset: int, progress: bool) -> None:
        if reply.status_code != 206:
            offset = 0
            self.discard()
            if (etag := reply.headers.get("ETag", "")).startswith('"'):
                self.etag_path.write_text(etag, "latin-1")
        length = reply.raw.length_remaining
        require_space(self.path.parent, length or 0, f"Downloading {self.name}")
        sizes = {"initial": offset, "total": length and offset + length}
        with (
            self.path.open("ab") as stream,
            progress_bar(
                desc=self.name, enabled=progress, unit="B", unit_scale=True, **sizes
            ) as bar,
        ):
            for chunk in reply.iter_content(1 << 16):
                bar.update(stream.write(chunk))
            os.fsync(stream.fileno())
