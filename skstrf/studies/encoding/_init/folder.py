"""Gather what a folder states: its recordings, its stimuli, and the events that name those."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pandas as pd

from ...._formats import ARRAY_SUFFIXES, EVENT_SUFFIXES, SOUND_SUFFIXES, audio_duration
from ...._utils import brief, progress_bar
from ....io import Survey, natural_order, survey
from .._words import counted, listed

if TYPE_CHECKING:
    import mne

_ENTITIES = {"subject": "sub", "session": "ses", "task": "task", "run": "run"}
# What a row's stim_file may name though nothing was played.
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".svg", ".txt")
# BIDS reserves these names for recordings without a stimulus.
_SILENT_TASKS = ("rest", "noise")
# A sound of up to this many seconds may be a cue, such as a beep before each story.
LONGEST_CUE = 2.0


@dataclass
class Folder:
    """A folder in BIDS or of plain files.

    Attributes
    ----------
    keys : dict
        Those of ``[data]`` that find the recordings.
    recordings : DataFrame
        ``recording``, ``subject``, and what else their names state.
    events : DataFrame
        Each recording's rows or marks, with ``recording``, ``mark`` (what the row is called),
        ``mark_column`` (where), and ``named`` (the stimulus that it names, or "").
    media : list of str
        The sounds within ``stimuli``. Without any, the arrays, or else the tables.
    notes : list of (label, text)
        What was pooled or left out.
    """

    root: Path
    stimuli: Path
    media: list[str]
    keys: dict[str, str | list[str]]
    recordings: pd.DataFrame
    events: pd.DataFrame = field(default_factory=pd.DataFrame)
    infos: list["mne.Info"] = field(default_factory=list)
    participants: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[tuple[str, str]] = field(default_factory=list)

    @cached_property
    def seconds(self) -> dict[str, float]:
        """The length of each sound file that can be read. A run reports those that cannot."""
        lengths = {}
        for name in _ending_in(self.media, SOUND_SUFFIXES):
            with suppress(ValueError, OSError):
                lengths[name] = audio_duration(self.stimuli / name)
        return lengths

    @property
    def played(self) -> list[str]:
        """The stimuli that the files name, unless all are cues or of unknown formats."""
        named = {*self.events["named"], *self.recordings.get("named", ())} - {""}
        own = [self.seconds.get(name, float("inf")) for name in named]
        rest = sum(seconds for name, seconds in self.seconds.items() if name not in named)
        are_cues = max(own, default=0) <= LONGEST_CUE and rest > 10 * sum(own)
        readable = _ending_in([*named], (*SOUND_SUFFIXES, *ARRAY_SUFFIXES, *EVENT_SUFFIXES))
        return sorted(named) if readable and not are_cues else []


def as_text(cell: object) -> str:
    """Spell a cell as a template does: 3.0 is "3", and a missing one is empty."""
    if pd.isna(cell):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def relative(path: Path, base: Path) -> str:
    """Write a path from the study file's folder."""
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        path = Path(os.path.relpath(path.resolve(), base.resolve()))
    return path.as_posix()


def _ending_in(names: list[str], suffixes: tuple[str, ...]) -> list[str]:
    return [name for name in names if name.lower().endswith(tuple(map(str.lower, suffixes)))]


def _find_stimuli(files: list[str], is_bids: bool) -> tuple[PurePosixPath, list[str]]:
    """Return the folder of the stimuli, and their names within it."""
    home, sounds = PurePosixPath("stimuli"), _ending_in(files, SOUND_SUFFIXES)
    if sounds and not (is_bids and any(name.startswith("stimuli/") for name in files)):
        home = Counter(PurePosixPath(name).parent for name in sounds).most_common(1)[0][0]
    inside = [path for path in map(PurePosixPath, files) if path.is_relative_to(home)]
    names = sorted((str(path.relative_to(home)) for path in inside), key=natural_order)
    kinds = SOUND_SUFFIXES, ARRAY_SUFFIXES, EVENT_SUFFIXES
    return home, next(filter(None, (_ending_in(names, suffixes) for suffixes in kinds)), [])


def find_pattern(names: list[str], stimuli: set[str]) -> str:
    """Generalise the files' paths: the first word that varies names the subject."""
    words = [re.split(r"([/_. ])", name) for name in names]
    if len(names) == 1 or len({len(own) for own in words}) > 1:
        *folders, last = names[0].split("/")
        if len({name.split("/")[0] for name in names}) > 1 and folders:
            return "{subject}" + "/*" * len(folders) + Path(last).suffix
        ending = re.findall(r"(?:[-_](?:raw|i?eeg|meg))?\.\w+$", last)[0]
        shared = all(name.endswith(ending) for name in names)
        return "/".join([*folders, "{subject}" + (ending if shared else Path(last).suffix)])
    parts, subjects = [], None
    for column in zip(*words, strict=True):
        if len(set(column)) == 1:
            parts.append(column[0])
        elif set(column) <= stimuli and "{stimulus}" not in parts and subjects is not None:
            parts.append("{stimulus}")
        else:
            subjects = subjects or column
            parts.append("{subject}" if column == subjects else "*")
    return "".join(parts)


def _bids_recordings(names: list[str]) -> pd.DataFrame:
    table = pd.DataFrame({"recording": sorted(names, key=natural_order)})
    files = table["recording"].str.rpartition("/")[2]
    for column, key in _ENTITIES.items():
        table[column] = files.str.extract(rf"(?:^|_){key}-([^_]+)")[0]
    table["subject"] = table["recording"].str.partition("/")[0]
    return table.assign(datatype=files.str.extract(r"_([a-z]+)\.")[0]).dropna(axis=1, how="all")


def _plain_recordings(names: list[str], pattern: str, sounds: dict[str, str]) -> pd.DataFrame:
    form = re.escape(pattern).replace(r"\*", "[^/]*")
    for key in ("subject", "stimulus"):
        form = form.replace(rf"\{{{key}\}}", f"(?P<{key}>[^/]+?)", 1)
        form = form.replace(rf"\{{{key}\}}", f"(?P={key})")
    table = pd.Series(names, names).str.extract(f"^{form}$").dropna()
    if "stimulus" in table:
        table["named"] = table.pop("stimulus").map(sounds)
    return table.rename_axis("recording").reset_index()


def _label(events: pd.DataFrame, sounds: dict[str, str]) -> pd.DataFrame:
    """Say what each row is called, and which stimulus it names."""
    cells = events.reindex(columns=["trial_type", "value", "stim_file"]).astype(object)
    kinds, values, files = ([as_text(cell) for cell in cells[name]] for name in cells)
    files = [name.replace("\\", "/").removeprefix("stimuli/") for name in files]
    return events.assign(
        mark=[kind or value for kind, value in zip(kinds, values, strict=True)],
        mark_column=["trial_type" if kind else "value" for kind in kinds],
        named=[
            # BrainVision puts a marker's type before its description.
            sounds.get(kind.rpartition("/")[2].strip(), "")
            if not name or name.lower().endswith(_PICTURES)
            else name
            for kind, name in zip(kinds, files, strict=True)
        ],
    ).astype(dict.fromkeys(["mark", "mark_column", "named"], object))


def _choose_tasks(folder: Folder, events_only: bool) -> None:
    """Keep the tasks that name sounds or, if none does, all that may have had a stimulus."""
    table, events = folder.recordings, folder.events
    tasks = list(dict.fromkeys(table["task"]))
    rows = events if events_only else events[events["named"].isin(folder.played)]
    chosen = set(table["task"][table["recording"].isin(rows["recording"])])
    reason = "no events" if events_only else "no row that names a sound"
    if not chosen:
        chosen = {task for task in tasks if not task.lower().startswith(_SILENT_TASKS)} or {*tasks}
        reason = "no stimulus, by the name"
    table = table[table["task"].isin(chosen)]
    kept, others = ([task for task in tasks if (task in chosen) == is_in] for is_in in (1, 0))
    folder.keys["task"] = kept if len(kept) > 1 else kept[0]
    if others:
        text = f"the task{'s' * (len(others) > 1)} {listed(others)}, with {reason}"
        folder.notes.append(("Left out", text))
    if len(types := list(table["datatype"].value_counts().index)) > 1:
        folder.keys["datatype"], table = types[0], table[table["datatype"] == types[0]]
        folder.notes.append(("Left out", f"the recordings of {listed(types[1:])}; see datatype"))
    for column, key in (("task", "task"), ("session", "sessions")):
        if column in table and table.groupby("subject")[column].nunique().max() > 1:
            names = listed(sorted(set(table[column].dropna()), key=natural_order))
            text = f"each subject's {column}s {names}, in one model; choose with {key}"
            folder.notes.append(("Pooled", text))
    folder.recordings, folder.events = table, events[events["recording"].isin(table["recording"])]


def read_folder(
    root: Path, base: Path, *, events_only: bool, found: Survey | None = None
) -> Folder:
    """Read the names, the events, and a header of each subject. Keys start from ``base``."""
    found = found or survey(root)
    home, media = _find_stimuli(found.others, found.is_bids)
    direct = [name for name in _ending_in(media, SOUND_SUFFIXES) if "/" not in name]
    sounds = {key: name for name in direct for key in (Path(name).stem, name)}
    keys: dict[str, str | list[str]] = {"format": "bids", "path": relative(root, base)}
    if found.is_bids:
        table = _bids_recordings(found.recordings)
    else:
        names = sorted(found.recordings, key=natural_order)
        pattern = find_pattern(names, set(sounds))
        keys |= {"format": "files", "recordings": pattern}
        table = _plain_recordings(names, pattern, sounds)
    if media and (home.name != "stimuli" or not found.is_bids or len(home.parts) > 1):
        keys["stimuli"] = relative(root / home, base)
    folder = Folder(root, root / home, media, keys, table)
    if unfit := sorted(set(found.recordings) - set(table["recording"])):
        folder.notes.append(("Left out", f"{brief(unfit)}, which do not fit recordings"))

    # A run names each file that cannot be read, and goes on with the other subjects.
    events, faults = [], []
    for name in progress_bar(list(table["recording"]), desc="Events"):
        try:
            events.append(_label(found.events(name), sounds).assign(recording=name))
        except (ValueError, OSError) as error:
            faults.append(error)
    if not events:
        raise faults[0]
    folder.events = pd.concat(events, ignore_index=True)
    if found.is_bids:
        _choose_tasks(folder, events_only)
    for name in folder.recordings.groupby("subject", sort=False)["recording"].first():
        try:
            folder.infos.append(found.info(name))
        except (ValueError, OSError) as error:
            faults.append(error)
    if not folder.infos:
        raise faults[-1]
    folder.participants = found.participants(list(folder.recordings["subject"].unique()))
    folder.notes += [("Unread", text) for text in dict.fromkeys(map(str, faults))]
    unused = sorted({*_ending_in(media, SOUND_SUFFIXES)} - {*folder.played}, key=natural_order)
    if unused and folder.played and not events_only:
        text = f"{counted(len(unused), 'sound')} that no event names: {brief(unused, 3)}"
        folder.notes.append(("Left out", text))
    return folder
