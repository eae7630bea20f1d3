"""Find the EEG, MEG or iEEG recordings in a BIDS folder."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._utils import brief, check_choice
from ..exceptions import DataWarning
from ._continuous import Picks, Recording, as_dataset
from ._dataset import Dataset
from ._keys import RESERVED, Columns, Duration, Keys, NewColumns, Sound, Start
from ._listed import Trials, read_listed
from ._raw import RECORDING_SUFFIXES, is_later_part
from ._resampling import Resampler
from ._sidecars import parse_entities
from ._stimuli import Stimuli, suffix_of
from ._subjects import Subjects, plain, select_subjects
from ._templates import as_values, comparable, natural_order

_DATATYPES = ("eeg", "meg", "ieeg")
# The columns for the parts of a name. Those of MNE-BIDS, but for names that the table has.
_COLUMNS = {"sub": "subject", "ses": "session", "acq": "acquisition", "proc": "processing"}
_COLUMNS |= {"desc": "description", "rec": "reconstruction"}
_COLUMNS |= {name: f"{name}_label" for name in RESERVED}
# Files that agree in these hold the same stretch of time.
_IDENTITY = ("subject", "session", "task", "acquisition", "run")


def bids_cells(path: Path) -> dict[str, str]:
    """Return the entities in a file's name, by column."""
    entities = parse_entities(path.name)
    cells = {_COLUMNS.get(key, key): value for key, value in entities.items() if key != "split"}
    return cells | ({"subject": f"sub-{entities['sub']}"} if "sub" in entities else {})


def _order(recording: Recording) -> list[Any]:
    cells = (recording.cells.get(name, "") for name in ("session", "task", "run"))
    return [recording.cells["subject"], *map(natural_order, cells), recording.path.name]


def _scan(root: Path, kinds: Sequence[str]) -> list[Recording]:
    """List the recordings. One of which only sidecars are there is listed with that fault."""
    found = []
    for folder in (*root.glob("sub-*/*/"), *root.glob("sub-*/ses-*/*/")):
        if folder.name not in kinds or "sub-emptyroom" in folder.relative_to(root).parts:
            continue
        own, traces = [], []
        for path in sorted(folder.glob("sub-*_task-*")):
            kind, cells = path.name.partition(".")[0].rpartition("_")[2], bids_cells(path)
            # MNE-BIDS-Pipeline calls its continuous derivatives raw.
            if kind in (folder.name, "raw") and suffix_of(path) in (*RECORDING_SUFFIXES, ".cdt"):
                own += [] if is_later_part(path) else [Recording(path, cells)]
            elif kind in (folder.name, "events"):
                traces.append((path, cells))
        for path, cells in traces:
            named = {(name, comparable(cells[name])) for name in _IDENTITY if name in cells}
            if not any(all(comparable(r.cells.get(n)) == v for n, v in named) for r in own):
                fault = (
                    f"{path} belongs to a recording that is missing, or is in none of the formats "
                    f"{', '.join(RECORDING_SUFFIXES)}. Fetch or convert it, or leave it out with "
                    "entities or subjects."
                )
                own.append(Recording(path, cells, fault=fault))
        found += own
    if all(recording.fault for recording in found):
        raise FileNotFoundError(
            found[0].fault
            if found
            else f"{root} has no {' or '.join(kinds)} recording such as sub-01/eeg/sub-01_task-"
            "listen_eeg.vhdr. Give the folder that holds the sub-* folders."
        )
    return found


def _listed(root: Path, trials: Trials) -> list[Recording]:
    """List the recordings of the user's table."""
    tables, origin = read_listed(trials, root)
    found = []
    for path, rows in tables.items():
        if "subject" not in (cells := bids_cells(path)):
            raise ValueError(
                f"{origin}, row {rows.index[0] + 1}: {path.name} has no BIDS name, which starts "
                'with sub-. Read such recordings as plain files, with format = "files".'
            )
        for name in rows.columns.intersection(list(cells)):
            same = plain if name == "subject" else comparable
            for index, cell in rows[name].dropna().drop_duplicates().items():
                if same(cell) != same(cells[name]):
                    raise ValueError(
                        f"{origin}, row {index + 1}: {name} is {cell!r}, but the recording is "
                        f"{path.name}. Correct one of the two, or rename the column."
                    )
        found.append(
            Recording(path, cells, rows.drop(columns=list(cells), errors="ignore"), origin)
        )
    return found


def _choose(found: list[Recording], wanted: Mapping[str, Any], where: str) -> list[Recording]:
    """Keep the recordings that have one of the wanted values of each entity."""
    for entity, values in wanted.items():
        known = {*_IDENTITY, *(name for recording in found for name in recording.cells)}
        check_choice(entity, "Each key of entities", sorted(known))
        present, chosen = sorted({str(r.cells.get(entity)) for r in found}), set()
        for value in map(str, as_values(values)):
            same = plain if entity == "subject" else comparable
            alike = [value] if value in present else [p for p in present if same(p) == same(value)]
            if not alike:
                raise ValueError(f"{where} has no {entity} {value!r}. Choose from {present}.")
            chosen.update(alike)
        found = [recording for recording in found if str(recording.cells.get(entity)) in chosen]
    if not found:
        raise ValueError(f"{dict(wanted)} chooses no recording in {where}. Give a value for each.")
    return found


def _identity(recording: Recording) -> tuple[str, ...]:
    cells = recording.cells | {"run": comparable(recording.cells.get("run"))}
    return tuple(cells.get(name, "") for name in _IDENTITY)


def _warn_of_versions(found: list[Recording], chosen: list[Recording]) -> None:
    """Name the runs that lack the version which was chosen, such as the cleaned one."""
    present = set(map(_identity, chosen))
    if lost := [own.path.name for own in found if _identity(own) not in present]:
        warnings.warn(
            f"{brief(lost)} are left out, since no version of them has the chosen entities.",
            DataWarning,
            stacklevel=3,
        )


def _check_unique(found: list[Recording], root: Path) -> None:
    if len(present := sorted({recording.path.parent.name for recording in found})) > 1:
        raise ValueError(f"{root} has the task in {present}. Choose one with datatype.")
    seen: dict[tuple[str, ...], Path] = {}
    for recording in found:
        other = seen.setdefault(_identity(recording), recording.path)
        if other != recording.path:
            raise ValueError(
                f"{other} and {recording.path.name} are two versions of one recording. Remove "
                'one, or choose with entities, as in {"processing": "clean"}.'
            )


def _warn_of_absent(root: Path, everyone: set[str], found: list[Recording]) -> None:
    """Name the subjects who lack a task that was chosen."""
    for task in sorted({recording.cells["task"] for recording in found}):
        present = {own.cells["subject"] for own in found if own.cells["task"] == task}
        if absent := sorted(everyone - present):
            warnings.warn(
                f"{root}: {brief(absent)} have no chosen recording of the task {task!r}. If that "
                "is not as it should be, check their files' names.",
                DataWarning,
                stacklevel=3,
            )


def read_bids(
    root: str | os.PathLike[str],
    *,
    task: str | Sequence[str] | None = None,
    subjects: Subjects = None,
    sessions: str | int | Sequence[str | int] | None = None,
    datatype: str | None = None,
    entities: Mapping[str, Any] | None = None,
    trial_types: str | Sequence[str] | None = None,
    start: Start = None,
    sound: Sound = None,
    trials: Trials = None,
    duration: Duration = None,
    overlapping: str = "error",
    columns: Columns = None,
    sound_variable: str | None = None,
    sound_sfreq: float | None = None,
    picks: Picks = "data",
    sfreq: float | None = None,
    band: Sequence[float | None] | None = None,
    stimuli: str | os.PathLike[str] | None = None,
    participants: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Read a BIDS folder of EEG, MEG or iEEG, one subject at a time.

    Each row of ``events.tsv`` whose ``stim_file`` is a sound starts a trial that lasts as long as
    the sound. If none is, so does a ``trial_type`` that is the name of a sound. If no row has one,
    each continuous stretch is a trial. For other folders, give ``start`` and ``sound``, or
    ``trials``. See :doc:`/topics/files` and :doc:`/topics/trials`.

    Parameters
    ----------
    root : str or Path
        The folder that holds ``sub-*``.
    task : str or sequence of str, optional
        One task or several, without ``task-``. Needed if the folder has several, unless ``trials``
        is given.
    subjects : str or sequence of str, optional
        Such as ``"sub-01"`` or ``"01"``. By default all who have the task.
    sessions : str or sequence of str, optional
        Without ``ses-``. By default all; a subject's sessions, tasks and runs follow each other.
    datatype : {"eeg", "meg", "ieeg"}, optional
        Needed only if the task has several.
    entities : dict, optional
        Further parts of the files' names to select by, such as ``{"run": ["01", "02"]}``.
    trial_types : str or sequence of str, optional
        Keep only the sounds of these values of ``trial_type``.
    start : dict or "recording", optional
        The rows that start a trial, by the value or values of each column, as in
        ``{"trial_type": "Beg"}``. With ``"recording"``, a trial starts with its recording.
    sound : str or False, optional
        A template for the sound's path within ``stimuli``, such as ``"story_{run}.wav"``. It may
        name an array, or only a table of words. Without ``start``, each row that fills it starts
        a trial. False ignores all sounds, for a study of events alone.
    trials : str, Path or DataFrame, optional
        Your own table, with ``recording`` (from ``root``) and ``onset`` in seconds. It may have
        ``subject``, ``duration``, ``sound`` and any other column.
    duration : float, "sound" or "events", optional
        The seconds that each trial lasts, or whether the sound or the row says so. By default they
        must agree to 0.1 s, unless the row lasts at most 1 s, as a trigger does.
    overlapping : {"error", "ignore"}, default="error"
        What to do with a starting row that falls within the previous trial.
    columns : dict, optional
        Further columns, made from the row's or the participant's, as in
        ``{"stream": {"from": "side", "values": {"left": 1, "right": 2}}}``.
    sound_variable : str, optional
        For sounds in .mat or HDF5 files that hold several arrays, the name of the one to read.
    sound_sfreq : float, optional
        For sounds that are arrays, their rate in Hz if the files do not state it.
    picks : str or sequence, default="data"
        Channels, as for ``raw.pick``. ``"data"`` is all brain signal.
    sfreq : float, optional
        Resample to this rate in Hz.
    band : (low, high), optional
        Filter to this band in Hz, with MNE's zero-phase FIR filter. Either edge may be None.
    stimuli : str or Path, optional
        The folder of sounds, by default ``stimuli`` in ``root``.
    participants : str or Path, optional
        A table with the column ``participant_id``, by default ``participants.tsv`` in ``root``.

    Returns
    -------
    Dataset
        Its table has a column for each entity and for each column of ``events.tsv``.
    """
    root = Path(root).expanduser().absolute()
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {root}. Give the one that holds sub-*.")
    keys = Keys(start, sound, duration, overlapping, NewColumns(columns), trial_types)
    kinds = _DATATYPES if datatype is None else [check_choice(datatype, "datatype", _DATATYPES)]
    found = _scan(root, kinds) if trials is None else _listed(root, trials)
    everyone, where = {own.cells["subject"] for own in found}, found[0].origin or str(root)
    tasks = sorted({own.cells.get("task", "") for own in found})
    if task is None and trials is None and len(tasks) > 1:
        raise ValueError(f"{root} has the tasks {tasks}. Choose one or several with task.")
    wanted = {
        "task": task,
        **(entities or {}),
        **({} if sessions is None else {"session": sessions}),
    }
    wanted = {name: own for name, own in wanted.items() if own is not None}
    runs = _choose(found, {name: own for name, own in wanted.items() if name in _IDENTITY}, where)
    found = sorted(_choose(runs, wanted, where), key=_order)
    names = list(dict.fromkeys(recording.cells["subject"] for recording in found))
    names = select_subjects(subjects, names, where if task is None else f"{task!r} in {where}")
    found = [recording for recording in found if recording.cells["subject"] in names]
    if trials is None:
        _check_unique(found, root)
        _warn_of_versions([own for own in runs if own.cells["subject"] in names], found)
        _warn_of_absent(root, everyone if subjects is None else set(names), found)
    folder = Stimuli(root, stimuli, None, sound_variable, sound_sfreq)
    resampler = Resampler.of(sfreq, band)
    return as_dataset(found, names, keys, picks, folder, resampler, participants, is_bids=True)
