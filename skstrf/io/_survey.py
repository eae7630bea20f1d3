"""List what a folder holds, before anything is known of its trials."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from .._formats import read_table
from ._raw import RECORDING_SUFFIXES, brain_channels, is_later_part, open_recording
from ._sidecars import find_sidecar
from ._subjects import find_participants, read_participants
from ._triggers import read_marks

if TYPE_CHECKING:
    import mne

_BIDS_RECORDING = re.compile(r"sub-(?!emptyroom/)[^/]+/.*_task-[^/]+_(i?eeg|meg)\.\w+")
_MNE_PRODUCT = re.compile(r"[-_](epo|ave|ica|cov|fwd|inv|trans)\.fif$")


@dataclass(frozen=True)
class Survey:
    """The files of a folder, as paths from ``root`` that are written with ``/``."""

    root: Path
    is_bids: bool
    recordings: list[str]
    others: list[str]

    def events(self, recording: str) -> pd.DataFrame:
        """Return the rows of a recording's ``events.tsv`` or, outside BIDS, its marks."""
        path = self.root / recording
        if not self.is_bids:
            return read_marks(open_recording(path), triggers=True, wanted=lambda code: False)
        if table := find_sidecar(path, self.root, "events", ".tsv"):
            return read_table(table, required=["onset"], numeric=["onset"], allow_empty=True)
        return pd.DataFrame({"onset": []})

    def info(self, recording: str) -> "mne.Info":
        """Return the header of a recording's brain channels."""
        path = self.root / recording
        channels = find_sidecar(path, self.root, "channels", ".tsv") if self.is_bids else None
        raw = open_recording(path, channels)
        return raw.pick(brain_channels(raw, "data")).info

    def participants(self, subjects: list[str]) -> pd.DataFrame:
        """Return the subjects' rows of the table of participants, if there is one."""
        return read_participants(find_participants(None, self.root), subjects)


def survey(root: Path) -> Survey:
    """Find a folder's recordings: those named by BIDS, or else those of the commonest format."""
    recordings, others = [], []
    for parent, folders, files in os.walk(root, followlinks=True):
        # Some recordings are folders.
        whole = [name for name in folders if name.lower().endswith(tuple(RECORDING_SUFFIXES))]
        folders[:] = [name for name in folders if name not in whole and name[0] != "."]
        for path in (Path(parent, name) for name in [*files, *whole] if name[0] != "."):
            name = path.relative_to(root).as_posix()
            if not name.lower().endswith(tuple(RECORDING_SUFFIXES)):
                others.append(name)
            elif not _MNE_PRODUCT.search(name) and not is_later_part(path):
                recordings.append(name)
    if named := [name for name in recordings if _BIDS_RECORDING.fullmatch(name)]:
        return Survey(root, True, sorted(named), sorted(others))
    if not recordings:
        raise FileNotFoundError(
            f"{root} holds no recording: no dataSub1.mat (CND), no sub-*/ with EEG, MEG or iEEG "
            f"(BIDS), and no file that ends in {', '.join(RECORDING_SUFFIXES)}. Give the data's "
            "folder."
        )
    suffix = Counter(Path(name).suffix for name in sorted(recordings)).most_common(1)[0][0]
    chosen = sorted(name for name in recordings if name.endswith(suffix))
    return Survey(root, False, chosen, sorted(others))
