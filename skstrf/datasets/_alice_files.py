"""Where the files of the Alice EEG data set are, on the host and on users' disks."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ._download import MissingMemberError, RemoteFile, data_folder, fetch_archive

BASE_URL = "https://drum.lib.umd.edu/"

# Each archive's identifier in the repository, and the strongest checksum published for it.
ARCHIVES = {
    "stimuli.zip": (
        "df241468-26ee-42df-b27f-3f438cfc5a3f",
        "sha256:92317dbfc81d6aef14fc334abd75d1165cf57501f0c11f8db1a47c76c3d90ac6",
    ),
    "eeg.0.zip": ("264ca110-f7f4-4fd5-9b00-896102b841ad", "md5:d63d96a6e5080578dbf71320ddbec0a0"),
    "eeg.1.zip": (
        "bef532d8-cf74-4b9d-9b4c-5c1f81610ce9",
        "sha256:a645e4bf30ec8de10c92f82e9f842dd8172a4871f8eb23244e7e78b7dff157aa",
    ),
    "eeg.2.zip": ("25fc51ae-d1fa-4094-85af-65dd4cf30251", "md5:3fb33ca1c4640c863a71bddd45006815"),
}
_SUBJECT_NUMBERS = {
    "eeg.0.zip": (1, 3, 4, 5, 6, 8, 10, 11, 12, 13, 14),
    "eeg.1.zip": (15, 16, 17, 18, 19, 20, 21, 22, 25, 26, 34),
    "eeg.2.zip": (35, 36, 37, 38, 39, 40, 41, 42, 44, 45, 48),
}
ARCHIVE_OF = {f"S{n:02}": name for name, numbers in _SUBJECT_NUMBERS.items() for n in numbers}
SEGMENTS = tuple(range(1, 13))
# An EEG archive unpacks to about 1 GB.
_MAX_BYTES = 4 * 2**30

Subjects = str | int | Iterable[str | int] | None


@dataclass(frozen=True)
class AliceFiles:
    """Local paths: audio by segment number, and recordings by subject."""

    folder: Path
    words: Path
    audio: dict[int, Path]
    eeg: dict[str, Path]


def check_subjects(subjects: Subjects) -> list[str]:
    """Spell subjects as the data set does, in the order given.

    Examples
    --------
    >>> check_subjects([3, "s1", "S15"])
    ['S03', 'S01', 'S15']
    """
    if subjects is None:
        return list(ARCHIVE_OF)
    if isinstance(subjects, str) or not isinstance(subjects, Iterable):
        subjects = [subjects]
    names = []
    for subject in subjects:
        match = re.fullmatch(r"[Ss]?(\d+)", str(subject).strip())
        name = f"S{int(match[1]):02}" if match else None
        if name not in ARCHIVE_OF:
            raise ValueError(
                f"The Alice data set has no subject {subject!r}. It has {', '.join(ARCHIVE_OF)}."
            )
        if name in names:
            raise ValueError(f"Subject {name} is given twice.")
        names.append(name)
    if not names:
        raise ValueError("No subject is given. Pass subjects=None for all 33.")
    return names


def fetch_alice_files(
    subjects: Subjects = None,
    *,
    data_home: str | os.PathLike[str] | None = None,
    download: bool = True,
    progress: bool = True,
) -> AliceFiles:
    """Locate the stimuli and the subjects' recordings, downloading the archives that are needed."""
    subjects = check_subjects(subjects)
    folder = data_folder("alice", data_home)
    audio = {segment: f"stimuli/{segment}.wav" for segment in SEGMENTS}
    words = "stimuli/AliceChapterOne-EEG.csv"
    needed = {"stimuli.zip": [*audio.values(), words]}
    for subject in subjects:
        if _find_recording(folder, subject) is None:
            needed.setdefault(ARCHIVE_OF[subject], []).append(_member(subject))
    absent = []
    for name, members in needed.items():
        try:
            _fetch(name, members, folder, download, progress)
        except MissingMemberError:
            if name == "stimuli.zip":
                raise
            _search_other_archives(name, members, folder, download, progress)
        except FileNotFoundError as error:
            if download:
                raise
            absent.append(str(error).splitlines())
    if absent:
        lines = [line for message in absent for line in message[1:-1]]
        raise FileNotFoundError("\n".join([absent[0][0], *lines, absent[0][-1]]))
    return AliceFiles(
        folder=folder,
        words=folder / words,
        audio={segment: folder / path for segment, path in audio.items()},
        eeg={name: _find_recording(folder, name) or folder / _member(name) for name in subjects},
    )


def _member(subject: str) -> str:
    return f"eeg/{subject}/{subject}_alice-raw.fif"


def _find_recording(folder: Path, subject: str) -> Path | None:
    """Look in Eelbrain's layout, which is also ours, then in deepSTRF's."""
    paths = (folder / root / _member(subject) for root in ("", "eeg.0", "eeg.1", "eeg.2"))
    return next((path for path in paths if path.is_file() and path.stat().st_size), None)


def _fetch(name: str, members: list[str], folder: Path, download: bool, progress: bool) -> None:
    """Fetch an archive from the first of the repository's two addresses that delivers."""
    identifier, checksum = ARCHIVES[name]
    url = f"{BASE_URL}bitstreams/{identifier}/download"
    mirror = f"{BASE_URL}bitstream/handle/1903/27591/{name}"
    archive = RemoteFile(url, name, checksum, mirror=mirror)
    fetch_archive(
        archive, folder, members=members, download=download, progress=progress, max_bytes=_MAX_BYTES
    )


def _search_other_archives(
    tried: str, members: list[str], folder: Path, download: bool, progress: bool
) -> None:
    """Look further: which archive holds which subject is published for only one of the three."""
    for name in _SUBJECT_NUMBERS:
        if name == tried:
            continue
        try:
            return _fetch(name, members, folder, download, progress)
        except MissingMemberError:
            pass
    missing = [member for member in members if not (folder / member).exists()]
    raise FileNotFoundError(f"None of the EEG archives in {folder} holds {', '.join(missing)}.")
