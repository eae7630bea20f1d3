"""Make the table of fMRIPrep's runs, and read their trials."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import fmri
from .._engine import n_frames
from .._formats import read_table
from .._inputs import object_array
from .._utils import check_positive
from ..exceptions import DataWarning
from ._bids import _choose, _listed, _order, _warn_of_absent, bids_cells
from ._continuous import Recording, as_records, number_listed
from ._dataset import Dataset, Described, Source
from ._keys import Columns, Duration, Keys, NewColumns, Sound, Start
from ._links import check_fetched
from ._listed import Trials, listed_starts, restated
from ._resampling import Resampler
from ._sidecars import find_sidecar
from ._starts import check_orphans, describe_values, find_starts, matching
from ._stimuli import Stimuli, name_within
from ._subjects import Subjects, find_participants, read_participants, select_subjects
from ._table import Starts, SubjectTable, as_table
from ._templates import Row, as_values, comparable, fill

# Entities that say how a run was preprocessed, and not which run it is.
_OF_OUTPUT = ("space", "cohort", "res", "den", "hemi", "description")


@dataclass(frozen=True)
class _Options:
    derivatives: Path
    confounds: list[str]
    tail: float
    mask: str | None
    atlas: str | None


class Preprocessed(Source):
    """Runs whose events in the raw folder, or the user's table, say where the trials are."""

    def __init__(
        self, recordings: list[Recording], keys: Keys, options: _Options, *common: Any
    ) -> None:
        super().__init__(*common)
        self.recordings, self.keys, self.options = recordings, keys, options
        #: By their names in the table: the runs, and their events that start no trial.
        self._runs: dict[str, fmri.Run] = {}
        self._others: dict[str, pd.DataFrame] = {}

    def _starts(
        self, recording: Recording, events: pd.DataFrame, cells: Row, origin: str
    ) -> Starts:
        keys = self.keys
        if (rows := recording.listed) is not None:
            return listed_starts(
                rows[matching(rows, keys.selection, cells)], keys, recording.origin
            )
        if keys.start == "recording" and keys.sound:
            rows = pd.DataFrame({"onset": [0.0]})
            return Starts(rows, pd.Series(None, rows.index, object), "whole", str(recording.path))
        if not origin and keys.start != "recording":
            raise FileNotFoundError(
                f"{self.stimuli.root} has no events.tsv for {recording.path.name}. Give the raw "
                'BIDS folder as the path, list the trials in a table, or write start = "recording" '
                "if each sound starts with its run's first volume."
            )
        sounds = find_starts(events, keys, self.stimuli, cells, origin)
        check_orphans(events, keys, self.stimuli, origin)
        return Starts(events.loc[sounds.index], sounds, "events", origin)

    def _add(self, recording: Recording, table: SubjectTable) -> list[Path]:
        """Add a run's trials, and return the files behind them."""
        root, path, keys = self.stimuli.root, check_fetched(recording.path), self.keys
        run, name = fmri.Run(path, self.options.confounds), name_within(path, [root])
        raw = root / path.relative_to(self.options.derivatives)
        events, times = pd.DataFrame({"onset": []}), ["onset", "duration"]
        if sidecar := find_sidecar(raw, root, "events", ".tsv"):
            text = ["stim_file", "trial_type"]
            events = read_table(
                sidecar, required=times[:1], numeric=times, text=text, allow_empty=True
            )
        shared, first = {**recording.cells, "recording": name}, len(table.rows)
        cells = {**table.participant, **shared}
        starts = self._starts(recording, events, cells, str(sidecar or ""))
        if not len(starts.rows) and not keys.selection and keys.sound is False:
            rows = pd.DataFrame({"onset": [0.0], "duration": [run.seconds]})
            starts = Starts(rows, pd.Series(None, rows.index, object), "whole", str(path))
        if not len(starts.rows):
            rows = events if recording.listed is None else recording.listed
            raise ValueError(
                f"No row of {starts.origin or path} starts a trial. "
                f"{describe_values(rows, keys.selection or {'trial_type': []}, cells)} Say which "
                "rows do with start and sound, leave the run out with task or entities, or write "
                "sound = false for a study of events alone."
            )
        table.add(starts, shared, run)
        added = table.rows[first:]
        for row, stop in zip(added, [*(r["onset"] for r in added[1:]), run.seconds], strict=True):
            room = min(stop, run.seconds) - row["onset"] - row["duration"]
            row["tail"] = float(np.clip(room, 0, self.options.tail))
        others = events[~restated(events, pd.DataFrame(added))]
        self._runs[name], self._others[name] = run, others.sort_values("onset", kind="stable")
        return [*run.files, *filter(None, [sidecar])]

    def _per_hemisphere(self, template: str | None, subject: str) -> list[Path]:
        cells = {**self.participant(subject), "subject": subject}
        names = [fill(template, cells | {"hemi": side}) for side in "LR"] if template else []
        return [check_fetched(Path(name)) for name in names]

    def describe(self, subject: str) -> Described:
        collected = SubjectTable(self.keys, self.stimuli, self.participant(subject))
        own = [r for r in self.recordings if r.cells["subject"] == subject]
        for fault in filter(None, (recording.fault for recording in own)):
            raise FileNotFoundError(fault)
        files = {file for recording in own for file in self._add(recording, collected)}
        table = as_table(collected.rows)
        runs = [self._runs[name] for name in table["recording"].unique()]
        if len(steps := {run.t_r for run in runs}) > 1 and not self.resampler.sfreq:
            raise ValueError(
                f"The runs of {subject} have the repetition times {sorted(steps)} s. Give sfreq, "
                "to resample all to one rate."
            )
        mask = self._per_hemisphere(self.options.mask, subject)
        atlas = self._per_hemisphere(self.options.atlas, subject)
        places = fmri.find_places(runs, self.resampler.rate(runs[0].sfreq), mask, atlas)
        files.update(mask, atlas, filter(Path.is_file, map(fmri.label_table, atlas)))
        for sound in set(table["sound"].dropna()):
            files.update(filter(None, [self.stimuli.path(sound), self.stimuli.events(sound)]))
        return Described(table, places, sorted(files))

    def X(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        table = self.described(subject).table
        others = {name: self._others[name] for name in table["recording"]}
        records = as_records(rows, set(table["sound"].dropna()), others, self.stimuli)
        for record, tail in zip(records, rows["tail"], strict=True):
            record["duration"] += tail
        return records

    def y(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        places, trials = self.described(subject).info, {}
        names, step = pd.Index(places.ch_names), 1 / places.sfreq
        for name, own in rows.groupby("recording", sort=False):
            run = self._runs[str(name)]
            steady = run.clean(places.read(run))
            for index, onset, duration, tail in own[["onset", "duration", "tail"]].itertuples():
                times = onset + (np.arange(n_frames(duration + tail, 1, places.sfreq)) + 0.5) * step
                values = run.sample(steady, times, step)
                trials[index] = pd.DataFrame(values, columns=names, copy=False)
        return object_array([trials[index] for index in rows.index])


def _as_recording(path: Path) -> Recording:
    cells = bids_cells(path)
    return Recording(path, {name: cell for name, cell in cells.items() if name not in _OF_OUTPUT})


def _which(recording: Recording) -> frozenset[tuple[str, str]]:
    cells = _as_recording(recording.path).cells
    return frozenset((n, comparable(c) if n == "run" else c) for n, c in cells.items())


def _in_space(found: list[Recording], space: str | None, folder: Path) -> list[Recording]:
    """Keep each run once. One that is only in other spaces gets that as its fault."""
    space = fmri.choose_space([fmri.space_of(own.path) for own in found], space, folder)
    runs: dict[object, list[Recording]] = {}
    for recording in found:
        runs.setdefault(_which(recording), []).append(recording)
    kept = []
    for versions in runs.values():
        own = [version for version in versions if fmri.space_of(version.path) == space]
        if len(own) > 1:
            raise ValueError(f"{own[0].path} and {own[1].path.name} are one run. Remove one.")
        spaces = sorted(fmri.space_of(version.path) for version in versions)
        fault = (
            f"{versions[0].path} is not there in the space {space!r}, only in {spaces}. Choose one "
            "of those, or leave the run out with entities or subjects."
        )
        kept.append(own[0] if own else replace(versions[0], fault=fault))
    return kept


def _with_rows(found: list[Recording], root: Path, trials: Trials) -> list[Recording]:
    """Keep the runs of the user's table, which may name them in any space, or raw."""
    listed = {_which(own): own for own in _listed(root, trials)}
    for key in listed.keys() - set(map(_which, found)):
        raise FileNotFoundError(
            f"{listed[key].origin} lists {listed[key].path.name}, of which fMRIPrep made no run. "
            "Preprocess it, or remove its rows."
        )
    pairs = ((own, listed.get(_which(own))) for own in found)
    return [replace(own, listed=rows.listed, origin=rows.origin) for own, rows in pairs if rows]


def _warn_of_unprocessed(root: Path, found: list[Recording], chosen: list[Recording]) -> None:
    done, wanted = set(map(_which, found)), {(r.cells["subject"], r.cells["task"]) for r in chosen}
    paths = [
        *root.glob("sub-*/func/sub-*_bold.nii*"),
        *root.glob("sub-*/ses-*/func/sub-*_bold.nii*"),
    ]
    raw = [
        r for r in map(_as_recording, paths) if (r.cells["subject"], r.cells.get("task")) in wanted
    ]
    # fMRIPrep joins echoes, and uses no phase.
    lost = [r for r in raw if not any(own <= _which(r) for own in done)]
    if lost:
        message = f"{sorted(r.path.name for r in lost)} are left out: fMRIPrep made no run of them."
        warnings.warn(message, DataWarning, stacklevel=3)


def read_fmriprep(
    root: str | os.PathLike[str],
    *,
    task: str | Sequence[str] | None = None,
    derivatives: str | os.PathLike[str] = "derivatives/fmriprep",
    space: str | None = None,
    mask: str | os.PathLike[str] | None = None,
    atlas: str | os.PathLike[str] | None = None,
    confounds: Sequence[str] | None = None,
    tail: float = 10,
    sfreq: float | None = None,
    subjects: Subjects = None,
    sessions: str | int | Sequence[str | int] | None = None,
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
    stimuli: str | os.PathLike[str] | None = None,
    participants: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Read fMRIPrep's runs as trials, one subject at a time.

    nilearn removes each run's confounds and linear trend, and z-scores it. The run is then
    interpolated in time, so that row ``i`` of a trial stands for the middle of the stimulus's frame
    ``i``, at ``(i + 0.5) / sfreq`` seconds, whatever the onset and the slice-time reference. Rows
    before the scanner's steady state are NaN. See :ref:`read-fmriprep`.

    Parameters
    ----------
    root : str or Path
        The raw BIDS folder, which has the events and the stimuli. Its images are not needed.
    task : str or sequence of str, optional
        As for :func:`read_bids`.
    derivatives : str or Path, default="derivatives/fmriprep"
        fMRIPrep's output, from ``root``.
    space : str, optional
        Such as ``"MNI152NLin2009cAsym"``, ``"T1w"`` or ``"fsaverage5"``. Needed if there are
        several. A surface is read from GIFTI files.
    mask : str or Path, optional
        A binary image in that space, which narrows the runs' brain masks. Its path may hold
        ``{subject}``, and on the surface ``{hemi}`` for L and R.
    atlas : str or Path, optional
        Likewise, with a whole number for each region, whose mean becomes one column. The names
        come from GIFTI's labels, or from the columns ``index`` and ``name`` of a ``.tsv`` file that
        is named like the image.
    confounds : sequence of str, optional
        Columns of fMRIPrep's table, in which ``*`` stands for any text. By default the six motion
        parameters and ``"cosine*"``.
    tail : float, default=10
        The seconds after each stimulus that are kept for its response, up to the next trial or the
        run's end.
    sfreq : float, optional
        Resample to this rate in Hz. By default, one over the repetition time.
    subjects, sessions, entities, trial_types, start, sound, trials, duration : optional
        As for :func:`read_bids`. Onsets count from the start of a run's first volume.
    overlapping, columns, sound_variable, sound_sfreq, stimuli, participants : optional
        Likewise.

    Returns
    -------
    Dataset
        Its table has the column ``tail``, which ``y`` and each record's ``duration`` include. Its
        ``infos`` are :class:`~skstrf.fmri.Places`, which turn scores into images.
    """
    root = Path(root).expanduser().absolute()
    folder = Path(os.path.normpath(root / Path(derivatives).expanduser()))
    keys = Keys(start, sound, duration, overlapping, NewColumns(columns), trial_types)
    if not (every := [_as_recording(path) for path in fmri.find_runs(folder)]):
        raise FileNotFoundError(
            f"{folder} has no sub-*/func/*_space-*_desc-preproc_bold.nii.gz, and no "
            "*_hemi-L_*bold.func.gii. Give fMRIPrep's output folder as derivatives."
        )
    found = every if trials is None else _with_rows(every, root, trials)
    tasks = sorted({own.cells.get("task", "") for own in found})
    if task is None and trials is None and len(tasks) > 1:
        raise ValueError(f"{folder} has the tasks {tasks}. Choose one or several with task.")
    wanted = {"task": task, "session": sessions, **(entities or {})}
    found = _choose(found, {n: own for n, own in wanted.items() if own is not None}, str(folder))
    found.sort(key=_order)
    names = list(dict.fromkeys(recording.cells["subject"] for recording in found))
    names = select_subjects(subjects, names, str(folder))
    found = _in_space([own for own in found if own.cells["subject"] in names], space, folder)
    sounds = Stimuli(root, stimuli, None, sound_variable, sound_sfreq)
    if trials is None:
        everyone = {own.cells["subject"] for own in every} if subjects is None else set(names)
        _warn_of_absent(folder, everyone, found)
        _warn_of_unprocessed(root, every, found)
    else:
        by_subject = {name: [r for r in found if r.cells["subject"] == name] for name in names}
        found = [r for own in number_listed(by_subject, keys, sounds).values() for r in own]
    images = [None if p is None else str(Path(p).expanduser().absolute()) for p in (mask, atlas)]
    chosen = list(fmri.CONFOUNDS) if confounds is None else as_values(confounds)
    options = _Options(folder, chosen, check_positive(tail, "tail", allow_zero=True), *images)
    people = read_participants(find_participants(participants, root), names)
    source = Preprocessed(found, keys, options, sounds, Resampler.of(sfreq, None), people)
    return Dataset(source, names)
