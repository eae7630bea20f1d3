"""A study's output folder, in which it replaces and deletes only what it wrote itself."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd

from .._formats import write_table
from .._inputs import FilePath
from .._utils import atomic_path, locked, writing
from ._report import Report
from ._unrecorded import find_study_file, recognize

FORMAT_VERSION = 1
_RECORDS, _REPORT = ".skstrf", "report.html"
_LISTED = 8


class OutputFolder:
    """Writes a study's files, and keeps a record of them with their checksums.

    A file is the study's own while its bytes are those in the record. Entering waits for any other
    run in the folder, makes the checks of `check`, and takes the report away: while there is one,
    the files beside it are its own. An entry precedes its file, so a run may be killed.

    Parameters
    ----------
    path : path
        The folder.
    study : str
        The kind of study. Each kind has its own record, so several may share a folder.
    identity : path, optional
        The study file, if there is one.
    names : list of str
        Glob patterns of all that the run may write. Any file of the user's that matches one stops
        the run, so make them narrow.
    inputs : list of path
        What the run reads.
    """

    def __init__(
        self,
        path: FilePath,
        *,
        study: str,
        identity: FilePath | None = None,
        names: Iterable[str],
        inputs: Iterable[FilePath] = (),
    ) -> None:
        self.path, self.study = Path(path).expanduser().absolute(), study
        self.identity = None if identity is None else Path(identity).expanduser().resolve()
        self.names = list(names)
        self.inputs = {Path(each).expanduser().resolve() for each in inputs}
        self._record = self.path / _RECORDS / f"{study}.jsonl"
        self._own: dict[str, str] = {}
        self._written: set[str] = set()

    def check(self) -> None:
        """Raise ``FileExistsError`` if the run could replace what is not its own."""
        self._find_own()

    def __enter__(self) -> Self:
        if not self._record.parent.is_dir():
            self.check()  # A folder that is refused gets no lock file.
        with ExitStack() as stack:
            with writing(self.path):
                self._record.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(self._record.with_name("lock")))
            self._own, self._written = self._find_own(), set()
            self._delete(_REPORT)
            self._write_record()
            self._release = stack.pop_all().close
        return self

    def __exit__(self, *error: object) -> None:
        self._release()

    def write(self, name: str, content: bytes | pd.DataFrame) -> Path:
        """Write bytes, or a table, whole or not at all. ``name`` starts from the folder."""
        if isinstance(content, pd.DataFrame):
            return self.write_with(name, partial(write_table, content))
        return self.write_with(name, lambda path: path.write_bytes(content))

    def write_with(self, name: str, function: Callable[[Path], object]) -> Path:
        """Have ``function`` write one file, at a temporary path that ends like ``name``."""
        path = self.path / name
        # The user may have saved a file since the run began.
        self._refuse_inputs([name])
        if os.path.lexists(path) and not self._is_own(name):
            self._refuse_foreign([name])
        with atomic_path(path) as temporary:
            function(temporary)
            checksum = _checksum(temporary)
            with self._record.open("a", encoding="ascii") as record:
                record.write(_entry(name, checksum))
        self._own[name] = checksum
        self._written.add(name)
        return path

    def withdraw(self, name: str) -> None:
        """Delete a file that this run wrote."""
        self._delete(name)

    def finish(self, report: Report | None = None) -> None:
        """Delete what the study wrote earlier but not now, and write the report and its figures."""
        for name, content in (report.files if report else {}).items():
            self.write(name, content)
        for name in set(self._own) - self._written:
            self._delete(name)
        if report is not None:
            self.write(_REPORT, report.render())
        self._write_record()

    def _find_own(self) -> dict[str, str]:
        """Make the checks, and return the checksum of each file that is still the study's."""
        found = {path for pattern in self.names for path in self.path.glob(pattern)}
        names = sorted(path.relative_to(self.path).as_posix() for path in found)
        self._refuse_inputs(names)
        if self._record.is_file():
            header, entries = self._read_record()
            now = {name: _checksum(self.path / name) for name in {name for name, _ in entries}}
            own = {name: checksum for name, checksum in entries if checksum == now[name] != ""}
            other = self._other_study(header)
        else:
            known = recognize(self.path, self.study, names)
            own = {name: _checksum(self.path / name) for name in known}
            other = find_study_file(self.path, self.identity)
        if own and other:
            raise FileExistsError(
                f"The output folder {self.path} holds the results of {other}, which this run "
                "would replace. Choose another output folder, or move or delete this one."
            )
        self._refuse_foreign([name for name in names if name not in own])
        return {name: own[name] for name in own if (self.path / name).resolve() not in self.inputs}

    def _other_study(self, header: dict[str, str]) -> Path | str | None:
        """Name the study that the record is of, unless it is this one, perhaps edited or moved."""
        if not header.get("study_file"):
            return None if self.identity is None else "a study without a study file"
        first = (self.path.resolve() / header["study_file"]).resolve()
        if self.identity is None:
            return first
        if first.is_file():
            return None if first.samefile(self.identity) else first
        if _checksum(self.identity) == header.get("sha256"):
            return None
        # This file is the first one, moved and edited, unless that is found under another name.
        near = [*first.parent.glob("*.toml"), *self.identity.parent.glob("*.toml")]
        return next((path for path in near if _checksum(path) == header.get("sha256")), None)

    def _refuse_inputs(self, names: list[str]) -> None:
        if read := [name for name in names if (self.path / name).resolve() in self.inputs]:
            raise FileExistsError(
                f"This run would replace its own input in the output folder {self.path}: "
                f"{_listed(read)}. Move the input elsewhere, or choose another output folder."
            )

    def _refuse_foreign(self, names: list[str]) -> None:
        if names:
            raise FileExistsError(
                f"The output folder {self.path} holds files that this run could replace, but that "
                f"this study did not write or that were changed since: {_listed(names)}. "
                "Move or delete them, or choose another output folder."
            )

    def _is_own(self, name: str) -> bool:
        return name in self._own and _checksum(self.path / name) == self._own[name]

    def _delete(self, name: str) -> None:
        if self._is_own(name):
            (self.path / name).unlink()
            with suppress(OSError):  # A folder goes only if it is empty.
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()
        self._own.pop(name, None)

    def _read_record(self) -> tuple[dict[str, str], list[tuple[str, str]]]:
        header, entries = {}, []
        for line in self._record.read_bytes().splitlines():
            # A line that was cut short vouches for nothing.
            with suppress(ValueError, LookupError, TypeError):
                if "format_version" in (row := json.loads(line)):
                    header = row
                elif not (name := Path(row["name"])).anchor and ".." not in name.parts:
                    entries.append((row["name"], row["sha256"]))
        if (version := header.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise ValueError(
                f"{self._record} has format version {version}, but this skstrf reads version "
                f"{FORMAT_VERSION}. Upgrade skstrf, or choose another output folder."
            )
        return header, entries

    def _write_record(self) -> None:
        header: dict[str, int | str] = {"format_version": FORMAT_VERSION}
        if (source := self.identity) is not None:
            header["sha256"] = _checksum(source)
            # A relative path lets the two move together. There is none to another drive.
            with suppress(ValueError):
                source = Path(os.path.relpath(source, self.path.resolve()))
            header["study_file"] = source.as_posix()
        lines = [json.dumps(header) + "\n", *(_entry(*item) for item in sorted(self._own.items()))]
        with atomic_path(self._record) as temporary:
            temporary.write_text("".join(lines), encoding="ascii")


def _checksum(path: Path) -> str:
    """Return the SHA-256 of a plain file. A link or a folder has none, as no study writes one."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _entry(name: str, checksum: str) -> str:
    return json.dumps({"name": name, "sha256": checksum}) + "\n"


def _listed(names: list[str]) -> str:
    more = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more} more" if more > 0 else "")
