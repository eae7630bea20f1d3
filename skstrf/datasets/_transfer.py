"""Bring one file over HTTP: verified, retried, resumed, and never half written."""

import os
import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from .. import __version__
from .._utils import progress_bar, writing

# Some hosts answer 403 to the default User-Agent of Python's HTTP libraries.
USER_AGENT = f"skstrf/{__version__}"
# Seconds to wait for a connection, and for each further piece of the reply.
TIMEOUT = (15.0, 60.0)
# Arguments of urllib3's Retry. The pauses last 0, 2, 4 and 8 s, unless the host names one.
RETRY: dict[str, Any] = {
    "total": 4,
    "backoff_factor": 1.0,
    "retry_after_max": 60,
    # 202 is a host's answer while it prepares a file, or while it checks for robots.
    "status_forcelist": {202, 408, 425, 429, 500, 502, 503, 504},
    "raise_on_status": False,
}
# git-annex's pointer, its link as a system without links has it, and Git LFS's pointer.
_POINTER = re.compile(rb"((\.\./)*\.git)?/annex/objects/|version https://git-lfs\.github\.com/")
_LARGEST_POINTER = 1024  # bytes, by the Git LFS specification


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


def is_pointer(path: Path) -> bool:
    """Tell whether a file is the few lines that stand for a large one in a Git clone."""
    if path.stat().st_size > _LARGEST_POINTER:
        return False
    return _POINTER.match(path.read_bytes()) is not None


def find_fault(file: RemoteFile, path: Path) -> str | None:
    """Say why the bytes at ``path`` are not ``file``, or return None if they seem to be."""
    import pooch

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
            furthest = partial.resumable_bytes()
            while cause := partial.download(session, progress):
                if (reached := partial.resumable_bytes()) > furthest:
                    furthest, retry = reached, Retry(**RETRY)
                if not retry.total:
                    break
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
        check = f" (its checksum is {file.checksum})" if file.checksum else ""
        failure = DownloadError(
            f"Could not download {file.url} because {cause}. Try again later, or fetch the file "
            f"by other means{check} and save it as {target}"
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
                # Nothing lies beyond the part, so it is complete or it is wrong.
                whole = reply.headers.get("Content-Range") == f"bytes */{offset}"
                if not (whole or self.file.checksum):
                    self.discard()
                    return "the host's file is not as long as the part already here"
            elif reply.status_code not in (200, 206):
                raise requests.HTTPError(response=reply)
            elif cut := self._receive(reply, offset, progress):
                return cut
        if fault := find_fault(self.file, self.path):
            self.discard()
        return fault and f"the host's reply is not the expected file: {fault}"

    def _receive(self, reply: Any, offset: int, progress: bool) -> str | None:
        """Write the body of a reply, and say why if it ends early."""
        import requests

        if reply.status_code == 200:
            # An error page must not cost the part that is here.
            page = "text/html" in reply.headers.get("Content-Type", "")
            if offset and page and "htm" not in Path(self.name).suffix.lower():
                return "the host's reply is an HTML page, such as an error or login page"
            offset = 0
            self.discard()
            if (etag := reply.headers.get("ETag", "")).startswith('"'):
                self.etag_path.write_text(etag, "latin-1")
        elif not reply.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
            self.discard()
            return "the host sent another part of the file than was asked for"
        length = reply.raw.length_remaining
        require_space(self.path.parent, length or 0, f"Downloading {self.name}")
        options = {"initial": offset, "total": length and offset + length, "unit": "B"}
        with (
            writing(self.path.with_name(self.name)),
            self.path.open("ab") as stream,
            progress_bar(desc=self.name, enabled=progress, unit_scale=True, **options) as bar,
        ):
            try:
                for chunk in reply.iter_content(1 << 16):
                    bar.update(stream.write(chunk))
            except requests.RequestException as error:
                return _connection_fault(error)
            stream.flush()
            os.fsync(stream.fileno())
        # A host may send less of the rest than was asked for.
        size = reply.headers.get("Content-Range", "").rpartition("/")[2]
        if size.isdecimal() and self.path.stat().st_size < int(size):
            return "the host sent only a part of the file"
        return None
