"""Make the table of continuous recordings, in BIDS or as plain files, and read their trials."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._formats import read_table
from .._inputs import object_array, warn_of_words
from .._utils import brief
from ..exceptions import DataWarning
from ._cutting import Timeline, add_marks, clock_time
from ._dataset import Dataset, Described, Source
from ._keys import Keys
from ._listed import check_sounds, listed_starts, own_numbers, restated
from ._raw import brain_channels, open_recording, recording_files, stimulus_onset
from ._resampling import Resampler
from ._sidecars import find_sidecar
from ._starts import check_orphans, describe_values, find_starts, labels, marked, matching
from ._stimuli import Stimuli, name_within
from ._subjects import find_participants, read_participants
from ._table import Starts, SubjectTable, as_table
from ._templates import Row
from ._triggers import read_marks

if TYPE_CHECKING:
    import mne

#: Channels, as for ``raw.pick``.
Picks = Any


@dataclass(frozen=True)
class Recording:
    """A recording, and the ``cells`` that its path gives each of its trials.

    ``listed`` are its rows of the user's table of trials, which ``origin`` names. A ``fault`` is
    raised when the subject is read.
    """

    path: Path
    cells: dict[str, str]
    listed: pd.DataFrame | None = None
    origin: str = ""
    fault: str = ""


@dataclass(frozen=True)
class _Run:
    """An open recording, whose signal is on disk, and the events that start no trial."""

    timeline: Timeline
    names: list[str]
    others: pd.DataFrame
    files: list[Path]


def _within(events: pd.DataFrame, onset: float, duration: float) -> pd.DataFrame:
    """Return the events during a trial, timed from its start. They are sorted by onset."""
    inside = events.iloc[slice(*events["onset"].searchsorted([onset, onset + duration]))]
    return inside.assign(onset=inside["onset"] - onset).reset_index(drop=True)


def as_records(
    rows: pd.DataFrame, sounds: set[str], others: Mapping[str, pd.DataFrame], stimuli: Stimuli
) -> np.ndarray:
    """Make ``X``, given all of the subject's sounds and each recording's other events."""
    files = {sound: stimuli.events(sound) for sound in sounds}
    # A sound that lacks its TextGrid must not get, say, button presses in place of words.
    has_others = any(map(len, others.values()))
    from_table = not any(files.values()) and (has_others or not files)
    records = []
    for name, onset, duration, sound in rows[["recording", "onset", "duration", "sound"]].values:
        record: dict[str, Any] = {}
        if sounds and files[sound] != stimuli.path(sound):
            record["audio"] = stimuli.find(sound)
        if from_table:
            record["events"] = _within(others[name], onset, duration)
        elif files[sound]:
            record["events"] = files[sound]
        records.append(record | {"duration": float(duration)})
    return object_array(records)


class Continuous(Source):
    """Recordings whose events, or the user's table, say where the trials are."""

    def __init__(
        self,
        recordings: Mapping[str, list[Recording]],
        keys: Keys,
        picks: Picks,
        is_bids: bool,
        stimuli: Stimuli,
        resampler: Resampler,
        participants: pd.DataFrame,
    ) -> None:
        super().__init__(stimuli, resampler, participants)
        self.recordings, self.keys, self.picks, self.is_bids = recordings, keys, picks, is_bids

    def _sidecar(self, path: Path, suffix: str) -> Path | None:
        return find_sidecar(path, self.stimuli.root, suffix, ".tsv") if self.is_bids else None

    def _marks(self, raw: "mne.io.BaseRaw", recording: Recording, cells: Row) -> pd.DataFrame:
        """Return the annotations and, if none of those starts a trial, the triggers too."""

        def read(**options: Any) -> pd.DataFrame:
            marks = read_marks(raw, **options)
            return marks.assign(onset=clock_time(raw, marks["onset"]))

        def starts(marks: pd.DataFrame) -> bool:
            if recording.listed is not None:
                return bool(restated(marks, recording.listed).any())
            return len(find_starts(marks, self.keys, self.stimuli, cells, str(recording.path))) > 0

        marks = read(triggers=False)
        if starts(marks) or (self.is_bids and not isinstance(self.keys.start, Mapping)):
            return marks
        if recording.listed is not None or self.keys.start == "recording" or "stimulus" in cells:
            # No trial depends on these codes, so doubts about them must not stop the study.
            return read(triggers=True, wanted=lambda code: False)
        if not self.stimuli.has_names() and not self.keys.selection:
            return read(triggers=True)
        known: dict[str, bool] = {}

        def is_wanted(code: str) -> bool:
            if code not in known:
                known[code] = starts(pd.DataFrame({"onset": [0.0], "trial_type": [code]}))
            return known[code]

        return read(triggers=True, wanted=is_wanted)

    def _starts(
        self,
        recording: Recording,
        raw: "mne.io.BaseRaw",
        events: pd.DataFrame,
        cells: Row,
        origin: str,
    ) -> Starts:
        """Find the rows that start trials. Only the recording can tell its stretches."""
        if recording.listed is not None:
            rows = recording.listed
            if self.keys.selection:
                rows = rows[matching(rows, self.keys.selection, cells)]
            return listed_starts(rows, self.keys, recording.origin)
        if self.keys.start == "recording" or ("stimulus" in cells and not self.keys.selection):
            sound = None
            if self.keys.sound is None and "stimulus" in cells:
                sound = self.stimuli.named_by(cells["stimulus"])
            onsets = [stimulus_onset(raw, recording.path)] if sound or self.keys.sound else []
            rows = pd.DataFrame({"onset": onsets})
            return Starts(rows, pd.Series(sound, rows.index, object), "whole", str(recording.path))
        sounds = find_starts(events, self.keys, self.stimuli, cells, origin)
        if self.keys.sound is None and "stimulus" in cells and sounds.isna().all():
            sounds[:] = self.stimuli.named_by(cells["stimulus"])
        return Starts(events.loc[sounds.index], sounds, "events", origin)

    def _check_events_file(self, recording: Recording) -> None:
        """Refuse a run that lacks the events.tsv which other runs of its task have."""
        for other in (other for own in self.recordings.values() for other in own):
            is_alike = other.cells.get("task") == recording.cells.get("task")
            try:
                has_events = is_alike and self._sidecar(other.path, "events") is not None
            except (ValueError, OSError):
                has_events = True
            if has_events:
                raise FileNotFoundError(
                    f"{recording.path} has no events.tsv, though {other.path.name} has. Restore "
                    "it, list the trials in a table, or leave the run out with entities."
                )

    def _run(self, recording: Recording, table: SubjectTable, silent: list[str]) -> _Run:
        """Open a recording, and add its trials. If it has none, add the reason to ``silent``."""
        path = recording.path
        if recording.fault:
            raise FileNotFoundError(recording.fault)
        sidecars = [self._sidecar(path, suffix) for suffix in ("events", "channels", "electrodes")]
        raw = open_recording(path, *sidecars[1:])
        try:
            names = brain_channels(raw, self.picks)
        except ValueError as error:
            raise ValueError(f"{path} lacks the channels of picks: {error}") from error
        shared = {**recording.cells, "recording": name_within(path, [self.stimuli.root])}
        cells, origin = {**table.participant, **shared}, str(sidecars[0] or path)
        if sidecars[0]:
            options: dict[str, Any] = {"text": ["stim_file", "trial_type"], "allow_empty": True}
            times = ["onset", "duration"]
            events = read_table(sidecars[0], required=times[:1], numeric=times, **options)
        else:
            events = self._marks(raw, recording, shared)
        warn_of_words(labels(events), origin)
        starts = self._starts(recording, raw, events, cells, origin)
        is_mark = marked(events)
        if starts.kind == "events":
            is_told = len(starts.rows) and (self.keys.selection or not self.keys.sound)
            if self.is_bids and not sidecars[0] and not is_told:
                self._check_events_file(recording)
            is_start = events.index.isin(starts.rows.index)
            if not sidecars[0]:
                self.unused_marks.update(events["trial_type"][~is_start & ~is_mark])
            check_orphans(events, self.keys, self.stimuli, origin)
        if sidecars[0]:
            marks = events.reindex(columns=times).assign(label=labels(events))
            add_marks(raw, marks[is_mark])
        # A sound may be called "badger".
        spans = enumerate(raw.annotations.description)
        raw.annotations.delete(
            [k for k, name in spans if name.lower()[:3] == "bad" and self.stimuli.named_by(name)]
        )
        timeline, first = Timeline(raw), len(table.rows)
        is_described = self.keys.selection or self.keys.sound or starts.kind == "listed"
        if len(starts.rows):
            table.add(starts, shared, timeline)
        elif starts.kind == "whole" or not is_described:
            rows = timeline.stretches()
            starts = Starts(rows, pd.Series(None, rows.index, object), "whole", str(path))
            table.add(starts, shared, timeline)
        elif self.keys.selection:
            rows = events if recording.listed is None else recording.listed
            silent.append(
                f"{starts.origin} has no row with {self.keys.selection} that starts a trial"
                f"{'' if self.keys.start or self.keys.sound is not None else ' with a sound'}. "
                + describe_values(rows, self.keys.selection, cells)
            )
        else:
            raise ValueError(
                f"{origin} has no row that fills sound = {self.keys.sound!r}. Its columns are "
                f"{brief(list(events), 40)}. If each sound starts with its recording, write start "
                '= "recording". If this one has no trial, say which rows start one with start.'
            )
        is_used = restated(events, pd.DataFrame(table.rows[first:]))
        others = events[~is_mark & ~is_used].sort_values("onset", kind="stable")
        if sidecars[2]:
            sidecars.append(find_sidecar(sidecars[2], self.stimuli.root, "coordsystem", ".json"))
        files = [*recording_files(raw, path), *filter(None, sidecars)]
        return _Run(timeline, names, others, files)

    def _open(self, subject: str) -> tuple[pd.DataFrame, dict[str, _Run]]:
        """Return a subject's table, and the runs that it has trials of."""
        collected = SubjectTable(self.keys, self.stimuli, self.participant(subject))
        silent: list[str] = []
        runs, root = {}, self.stimuli.root
        for recording in self.recordings[subject]:
            n_trials, run = len(collected.rows), self._run(recording, collected, silent)
            if len(collected.rows) > n_trials:
                runs[collected.rows[-1]["recording"]] = run
        if not runs:
            raise ValueError(f"{silent[0]} Correct start or trial_types, or leave {subject} out.")
        for reason in silent:
            warnings.warn(f"{reason} The recording is left out.", DataWarning, stacklevel=2)
        table = as_table(collected.rows)
        if 0 < (is_silent := table["sound"].isna()).sum() < len(table):
            raise ValueError(
                f"Nothing in {root / table['recording'][is_silent.idxmax()]} or its events starts "
                f"a sound of {self.stimuli.folder}, unlike in other recordings of {subject}. Name "
                "its sounds, say which rows start a trial with start, or leave it out with "
                f"{'entities' if self.is_bids else 'a narrower pattern of recordings'}."
            )
        (first, model), rate = next(iter(runs.items())), self.resampler.rate
        for name, run in runs.items():
            if odd := sorted(set(run.names) ^ set(model.names)):
                raise ValueError(
                    f"{root / name} and {first} differ in the channels {brief(odd)}. Name those "
                    "that all have with picks."
                )
            own, usual = rate(run.timeline.sfreq), rate(model.timeline.sfreq)
            if not np.isclose(own, usual, rtol=1e-7, atol=0):
                raise ValueError(
                    f"{root / name} is sampled at {own:g} Hz, but {first} at {usual:g} Hz. Give "
                    "sfreq, to resample all to one rate."
                )
        return table, runs

    def describe(self, subject: str) -> Described:
        import mne

        table, runs = self.latest("runs", subject, self._open)
        first = next(iter(runs.values()))
        raw = first.timeline.raw
        picks = pd.Index(raw.ch_names).get_indexer(first.names)
        info = self.resampler.info(mne.pick_info(raw.info, picks, verbose="error"))
        files = {file for run in runs.values() for file in run.files}
        for sound in set(table["sound"].dropna()):
            files.update(filter(None, [self.stimuli.path(sound), self.stimuli.events(sound)]))
        return Described(table, info, sorted(files))

    def _runs(self, subject: str) -> dict[str, _Run]:
        # The warnings were given when the subject was described.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return self.latest("runs", subject, self._open)[1]

    def X(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        runs, sounds = self._runs(subject), set(self.described(subject).table["sound"].dropna())
        others = {name: run.others for name, run in runs.items()}
        return as_records(rows, sounds, others, self.stimuli)

    def y(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        runs, names = self._runs(subject), self.described(subject).info.ch_names
        signals = (
            runs[name].timeline.cut(names, onset, duration, self.resampler)
            for name, onset, duration in rows[["recording", "onset", "duration"]].values
        )
        return object_array([pd.DataFrame(signal, columns=names, copy=False) for signal in signals])


def number_listed(
    recordings: dict[str, list[Recording]], keys: Keys, stimuli: Stimuli
) -> dict[str, list[Recording]]:
    """Check the user's table, and settle the numbers of each subject's trials."""
    every, numbered = list(chain(*recordings.values())), {}
    check_sounds(pd.concat(own.listed for own in every), keys, stimuli, every[0].origin)
    for subject, own in recordings.items():
        pairs = zip(own, own_numbers([recording.listed for recording in own]), strict=True)
        numbered[subject] = [replace(recording, listed=rows) for recording, rows in pairs]
    return numbered


def as_dataset(
    found: list[Recording],
    subjects: list[str],
    keys: Keys,
    picks: Picks,
    stimuli: Stimuli,
    resampler: Resampler,
    participants: str | os.PathLike[str] | None,
    *,
    is_bids: bool,
) -> Dataset:
    """Make the data set of some subjects' recordings, which are in the order of time."""
    recordings: dict[str, list[Recording]] = {subject: [] for subject in subjects}
    for recording in found:
        recordings.get(recording.cells["subject"], []).append(recording)
    if found[0].origin:
        recordings = number_listed(recordings, keys, stimuli)
    people = read_participants(find_participants(participants, stimuli.root), subjects)
    return Dataset(
        Continuous(recordings, keys, picks, is_bids, stimuli, resampler, people), subjects
    )
