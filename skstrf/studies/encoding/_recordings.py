"""Open the recordings that a study file names, and prepare one subject's at a time."""

import glob
import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ... import features, io
from ..._inputs import is_mark
from ..._utils import brief, mean_of_scored
from ._file import suggest
from ._words import toml

# A mark shorter than this many seconds is a trigger's pulse, and does not state its sound's length.
_LONGEST_PULSE = 1.0
_PLACEHOLDER = re.compile(r"(\{subject\}|\{stimulus\}|\*)")


class Trial(NamedTuple):
    """What is known of a trial without its signal.

    ``record`` may have ``audio`` and ``events``. ``frames`` are a CND folder's features.
    """

    subject: str
    number: int
    stimulus: str | None
    duration: float
    record: Mapping[str, Any]
    frames: pd.DataFrame | None = None


def list_sounds(folder: Path) -> dict[str, str]:
    """Map each sound in a folder, by its name with and without the suffix, to its name."""
    sounds = [p for p in sorted(folder.glob("*")) if p.suffix.lower() in io.SOUND_SUFFIXES]
    return {name: path.name for path in sounds for name in (path.stem, path.name)}


def natural_order(text: Any) -> list[Any]:
    """Give a key that sorts "S2" before "S10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(text))]


def find_recordings(folder: Path, pattern: str) -> dict[str, list[tuple[Path, str | None]]]:
    """Return each subject's files that fit a pattern, each with the stimulus that it names."""
    if "{subject}" not in pattern or Path(pattern).is_absolute():
        raise ValueError(
            "recordings must lie within path, and say where the subject's name is, as in "
            f'"eeg/{{subject}}.fif"; got {pattern!r}.'
        )
    wildcards, form = "", ""
    for part in _PLACEHOLDER.split(Path(pattern).as_posix()):
        if not _PLACEHOLDER.fullmatch(part):
            wildcards, form = wildcards + glob.escape(part), form + re.escape(part)
            continue
        name, wildcards = part.strip("{}"), wildcards.removesuffix("*") + "*"
        group = f"(?P={name})" if f"<{name}>" in form else f"(?P<{name}>[^/]+?)"
        form += "[^/]*" if part == "*" else group
    found: dict[str, list[tuple[Path, str | None]]] = {}
    for name in sorted(glob.glob(wildcards, root_dir=folder), key=natural_order):
        if match := re.fullmatch(form, Path(name).as_posix()):
            entry = folder / name, match.groupdict().get("stimulus")
            found.setdefault(match["subject"], []).append(entry)
    if not found:
        raise FileNotFoundError(
            f"No file in {folder} fits recordings = {pattern!r}. Write one file's path from there, "
            "with {subject} in place of the subject's name."
        )
    return found


class Recordings:
    """The recordings of the table ``[data]``, whose paths are relative to ``base``."""

    def __init__(self, spec: Bunch, base: Path) -> None:
        self.spec, self.root = spec, base / Path(spec.path).expanduser()
        if not self.root.is_dir():
            raise FileNotFoundError(f"There is no folder {self.root}. Correct path.")
        self.stimuli = self.root / "stimuli"
        if spec.stimuli:
            self.stimuli = base / Path(spec.stimuli).expanduser()
        self.sounds = list_sounds(self.stimuli) | spec.get("sounds", {})
        if spec.get("amplitude") and (spec.band or not spec.sfreq):
            raise ValueError("amplitude takes the place of band, and needs sfreq for its output.")
        self._named: dict[str, str | None] = {}
        #: The marks in plain files that start no sound.
        self.unused_marks: set[str] = set()
        self._orphans: dict[str, list[str]] = {}
        self.excluded: list[str] = []
        self.data = self._open(spec.subjects)
        if spec.exclude:
            self.excluded = io.select_subjects(
                spec.exclude, list(self.data.y), "exclude: the study"
            )
            if not (rest := [subject for subject in self.data.y if subject not in self.excluded]):
                raise ValueError("exclude leaves no subject. Shorten it.")
            self.data = self._open(rest)
        self.subjects = list(self.data.y)
        self.sfreq = float(spec.sfreq or self.data.sfreq)
        self.participants = self.data.participants
        if spec.participants:
            path = base / Path(spec.participants).expanduser()
            self.participants = io.read_participants(path, self.subjects)
        self.bad = {s: np.atleast_1d(v).tolist() for s, v in self._own("bad_channels", []).items()}
        self.delays = self._own("trigger_delay", 0.0)

    def _own(self, key: str, default: Any) -> dict[str, Any]:
        """Return each subject's value of a key, which is one for all or a table by subject."""
        given, known = self.spec[key], [*self.subjects, *self.excluded]
        if not isinstance(given, dict):
            return dict.fromkeys(self.subjects, given)
        named = {io.select_subjects(k, known, f"{key}: the study")[0]: v for k, v in given.items()}
        return dict.fromkeys(self.subjects, default) | named

    def _open(self, subjects: Any) -> Bunch:
        spec = self.spec
        options = {} if spec.get("amplitude") else {"sfreq": spec.sfreq, "band": spec.band}
        if spec.format == "cnd":
            external = spec.reference not in (None, ["average"])
            return io.read_cnd(self.root, subjects=subjects, external=external, **options)
        options |= {"picks": spec.channels or "data", "stimuli": self.stimuli}
        if spec.format == "bids":
            keys = "task", "sessions", "datatype", "entities", "trial_types"
            return io.read_bids(
                self.root, subjects=subjects, **options, **{k: spec[k] for k in keys}
            )
        found, runs = find_recordings(self.root, spec.recordings), {}
        for subject in io.select_subjects(subjects, list(found), str(self.root)):
            runs[subject] = [self._run(path, stimulus) for path, stimulus in found[subject]]
        tables = filter(Path.is_file, (self.root / f"participants.{s}" for s in ("tsv", "csv")))
        return io.read_recordings(runs, participants=next(tables, None), **options)

    def _run(self, path: Path, stimulus: str | None) -> tuple[Any, Any, Path]:
        """Describe a file for `read_recordings`. One that names its stimulus starts with it."""
        self._named[str(path)] = stimulus
        if stimulus is None:
            return partial(self._open_with_marks, path), None, path
        sounds = [self.sounds[stimulus]] if stimulus in self.sounds else []
        return path, pd.DataFrame({"onset": [0.0] * len(sounds), "stim_file": sounds}), path

    def _open_with_marks(self, path: Path) -> Any:
        """Open a recording, and name each annotation or trigger that starts a sound after it."""
        import mne

        def sound_of(label: str) -> str | None:
            # BrainVision puts a marker's type before its description.
            return self.sounds.get(label) or self.sounds.get(label.rpartition("/")[2].strip())

        raw = mne.io.read_raw(path, verbose="error")
        marks = raw.annotations
        if not any(map(sound_of, marks.description)) and "stim" in raw:
            # BioSemi keeps its status in the bits above the sixteenth.
            mask = {"mask": 0xFFFF} if path.suffix.lower() == ".bdf" else {}
            events = mne.find_events(raw, shortest_event=1, verbose="error", **mask)
            marks.append(events[:, 0] / raw.info["sfreq"], 0, events[:, 2].astype(str))
        counts = Counter(str(label) for label in marks.description if not is_mark(label))
        starts = {label: sound for label in counts if (sound := sound_of(label))}
        unused = counts.keys() - starts.keys()
        self.unused_marks |= unused
        self._orphans[str(path)] = [
            label
            for label in sorted(unused - set(map(str, self.spec.ignore_marks)), key=natural_order)
            if self._lacks_its_sound(label, counts, starts)
        ]
        is_start = np.array([label in starts for label in marks.description], dtype=bool)
        marks.duration[is_start & (marks.duration < _LONGEST_PULSE)] = 0
        marks.rename(starts, verbose="error")
        return raw

    def _lacks_its_sound(self, label: str, counts: Counter[str], starts: dict[str, str]) -> bool:
        """Tell whether a mark is like those that are named after sounds, or has a TextGrid."""
        named = [start for start in starts if start not in self.spec.sounds]
        alike = [own for own in named if re.sub(r"\d+", "0", own) == re.sub(r"\d+", "0", label)]
        is_rare = any(counts[label] <= counts[own] for own in alike)
        return is_rare or (bool(named) and f"{label}.TextGrid" in os.listdir(self.stimuli))

    def trials(self, subject: str, *, strict: bool = True) -> list[Trial]:
        """Read a subject's headers. If ``strict``, no mark may lack its sound."""
        trials, rows = [], self.data.trials[subject].to_dict("records")
        for row in rows if strict else ():
            if orphans := self._orphans.get(row["file"]):
                raise FileNotFoundError(
                    f"{row['file']} has the marks {brief(orphans)}, but {self.stimuli} has no "
                    "sounds of those names. Put them there or, if the marks start no trial, write "
                    f"in [data]: ignore_marks = {toml(orphans[:20])}."
                )
        for number, (row, x) in enumerate(zip(rows, self.data.X[subject], strict=True), start=1):
            if self.spec.format == "cnd":
                number, stimulus = row["trial"], str(row.get("stimulus", row["trial"]))
                record = {}
                if stimulus in self.sounds:
                    record["audio"] = self.stimuli / self.sounds[stimulus]
                trials.append(Trial(subject, number, stimulus, row["duration"], record, x))
            else:
                name = x["audio"].stem if "audio" in x else self._named.get(row["file"])
                trials.append(Trial(subject, number, name, row["duration"], x))
        return trials

    def info(self, subject: str) -> Any:
        """Return the ``mne.Info`` of the channels that are analysed."""
        import mne

        info, spec = self.data.infos[subject].copy(), self.spec
        where = f"The recording of {subject}"
        named = [] if spec.reference in (None, ["average"]) else spec.reference
        chosen = spec.channels if spec.format == "cnd" else None
        named = [*named, *(chosen or []), *self.bad[subject]]
        for name in [name for name in named if name not in info.ch_names]:
            raise ValueError(f"{where} has no channel {name!r}. {suggest(name, info.ch_names)}")
        kinds = info.get_channel_types()
        if spec.format == "cnd":
            # External channels come last, and serve only as a reference.
            chosen = chosen or [
                n for n, k in zip(info.ch_names, kinds, strict=True) if k == kinds[0]
            ]
            info = mne.pick_info(info, mne.pick_channels(info.ch_names, chosen), verbose="error")
        elif len(set(kinds)) > 1 and not set(kinds) <= {"ecog", "seeg", "dbs"}:
            raise ValueError(
                f"{where} has channels of the types {sorted(set(kinds))}, whose units differ. "
                f'Choose one in [data], as in channels = "{kinds[0]}".'
            )
        if spec.montage:
            try:
                info.set_montage(spec.montage, match_case=False, verbose="error")
            except ValueError as error:
                raise ValueError(f"{where} does not fit montage: {brief(str(error))}") from error
        return info

    def load(self, subject: str) -> list[pd.DataFrame]:
        """Read a subject's trials: referenced, at the study's rate, and aligned with the sound."""
        spec, names, trials = self.spec, self.info(subject).ch_names, []
        delay = round(self.delays[subject] * self.sfreq)
        for trial in self.data.y[subject]:
            trial.loc[:, self.bad[subject]] = np.nan
            signal = trial[names].to_numpy(copy=True)
            if spec.reference == ["average"]:
                signal -= mean_of_scored(signal, axis=1)[:, None]
            elif spec.reference:
                signal -= trial[spec.reference].to_numpy().mean(axis=1, keepdims=True)
            if spec.get("amplitude"):
                step = features.BandEnvelope(self.data.sfreq, self.sfreq, band=spec.amplitude)
                signal = step.fit_transform(signal)
            frame = pd.DataFrame(signal, columns=names, copy=False)
            trials.append(frame.shift(delay) if delay else frame)
        return trials
