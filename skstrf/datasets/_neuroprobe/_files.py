"""Find the benchmark's files in any known layout, and download those that are missing."""

import hashlib
import json
import os
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import TypedDict

from ...model_selection import neuroprobe_protocol as protocol
from .._download import (
    RemoteFile,
    data_folder,
    fetch_archive,
    fetch_files,
    is_present,
    writable_folder,
)

BRAINTREEBANK_URL = "https://braintreebank.dev/data/"
TABLES_URL = (
    "https://raw.githubusercontent.com/insight-neuro/neuroprobe/"
    "2d25f3d7b9defc247718a4b327267d918d3a8704/neuroprobe/"
)
_ALIGNMENT = "braintreebank_features_time_alignment/subject{}_trial{}_{}_df.csv"

DataHome = str | os.PathLike[str] | None


class _Table(TypedDict):
    sha256: str
    bytes: int


class _Constants(TypedDict):
    movies: dict[str, str]
    lite: dict[str, list[str]]
    nano: dict[str, list[str]]
    missing_coordinates: dict[str, list[str]]
    tables: dict[str, _Table]


@cache
def constants() -> _Constants:
    """Return the films, electrode lists and checksums that ship with the package."""
    return json.loads((files("skstrf.datasets") / "data" / "neuroprobe.json").read_text("utf-8"))


def _movie(recording: protocol.Session) -> str:
    return constants()["movies"]["{}_{}".format(*recording)]


class NeuroprobeFiles:
    """The data folder. Each method returns a local path, downloading the file if need be."""

    def __init__(self, data_home: DataHome, *, download: bool, progress: bool) -> None:
        if data_home is None and not os.environ.get("SKSTRF_DATA"):
            data_home = os.environ.get("ROOT_DIR_BRAINTREEBANK") or None
        root = data_folder("neuroprobe", data_home)
        nested = root / "neuroprobe_2025"
        self.folders = [root, nested] if nested.is_dir() else [root]
        self.download = download
        self.progress = progress

    @cached_property
    def target(self) -> Path:
        """Where downloads go. A lab's shared copy is often read-only, and lacks the tables."""
        return writable_folder(self.folders[0], "neuroprobe")

    def find(self, *names: str) -> Path | None:
        """Return the first of these files that is on disk."""

        def first(folders: list[Path]) -> Path | None:
            return next(filter(is_present, (f / name for f in folders for name in names)), None)

        return first(self.folders) or first([self.target])

    def find_recording(self, recording: protocol.Session) -> Path | None:
        """Return a recording's file if it is on disk."""
        name = f"{protocol.recording_name(recording)}.h5"
        return self.find(name, f"all_subject_data/{name}")

    def recording(self, recording: protocol.Session) -> Path:
        """Return the HDF5 file of one session."""
        name = f"{protocol.recording_name(recording)}.h5"
        folder = "subject_data/sub_{}/trial{:03}/".format(*recording)
        return self.find_recording(recording) or self._unpack(f"{name}.zip", name, folder)

    def electrode_labels(self, subject: int) -> Path:
        """Return the list of a subject's channels, in the recordings' order."""
        name = f"electrode_labels/sub_{subject}/electrode_labels.json"
        return self.find(name) or self._unpack("electrode_labels.zip", name)

    def corrupted(self) -> Path:
        """Return the lists of electrodes that BrainTreebank found corrupted."""
        name = "corrupted_elec.json"
        return self.find(name) or self._fetch(RemoteFile(BRAINTREEBANK_URL + name, name))

    def transcript(self, recording: protocol.Session) -> Path:
        """Return the features of each word of a session's film."""
        name = f"transcripts/{_movie(recording)}/features.csv"
        return self.find(name) or self._unpack("transcripts.zip", name)

    def anatomy(self, subject: int, *, required: bool) -> Path | None:
        """Return a subject's positions and regions. Unless required, they may be lacking."""
        name = f"localization/sub_{subject}/depth-wm.csv"
        if required or self.download:
            return self.find(name) or self._unpack("localization.zip", name)
        return self.find(name)

    def words(self, recording: protocol.Session) -> Path:
        """Return the table of the words heard in a session."""
        return self._table(_ALIGNMENT.format(*recording, "words"))

    def nonverbal(self, recording: protocol.Session) -> Path:
        """Return the table of a session's windows without speech."""
        return self._table(_ALIGNMENT.format(*recording, "nonverbal"))

    def pitch(self, recording: protocol.Session) -> Path:
        """Return the pitch of each word of a session's film."""
        return self._table(f"pitch_volume_features/{_movie(recording)}_pitch_volume_features.json")

    def _table(self, name: str) -> Path:
        entry = constants()["tables"][name]
        remote = RemoteFile(TABLES_URL + name, name, f"sha256:{entry['sha256']}", entry["bytes"])
        path = self.find(name) or self._fetch(remote)
        # The neuroprobe package and Git on Windows hold the same tables with other line ends.
        content = path.read_bytes()
        unix = content.replace(b"\r\n", b"\n")
        forms = (content, unix, unix.replace(b"\n", b"\r\n"))
        if not any(hashlib.sha256(form).hexdigest() == entry["sha256"] for form in forms):
            raise ValueError(
                f"{path} is not the benchmark's table: it was cut short or edited, which would "
                "change the windows. Delete it to have it downloaded again, or replace it with "
                f"{remote.url}"
            )
        return path

    def _fetch(self, remote: RemoteFile) -> Path:
        return fetch_files([remote], self.target, download=self.download, progress=self.progress)[0]

    def _unpack(self, archive: str, member: str, remote_folder: str = "") -> Path:
        return fetch_archive(
            RemoteFile(BRAINTREEBANK_URL + remote_folder + archive, archive),
            self.target,
            members=[member],
            download=self.download,
            progress=self.progress,
        )[0]
