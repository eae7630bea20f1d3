"""Cut continuous recordings into trials, each matched to its sound."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._engine import n_frames
from .._formats import audio_duration, read_table
from .._inputs import (
    blank_bad,
    channel_names,
    check_span,
    find_cuts,
    is_mark,
    object_array,
    projected,
    stretches,
    warn_of_words,
)
from .._utils import brief
from ._resampling import Resampler
from ._subjects import Reader, as_dataset

#: A recording's path or a function that opens it; its events, their path or None; and its name.
Run = tuple[Path | Callable[[], Any], Any, str | Path]

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff")
_EVENT_SUFFIXES = (".TextGrid", ".textgrid", ".tsv", ".csv")
# Seconds by which a logged duration may miss the sound's: rounding, and clocks that drift apart.
_DURATION_TOLERANCE = 0.1
# What belongs to a recording that is split over several files, beside the one that MNE opens.
_COMPANIONS = (".vmrk", ".eeg", ".dat", ".fdt")


class SidecarError(ValueError):
    """A recording is whole, but a file that describes it is at fault."""


@dataclass(frozen=True)
class _Opened:
    """A recording whose signal is still on disk, with its trials, their sounds and other events."""

    raw: Any
    names: list[str]
    trials: pd.DataFrame
    sounds: list[Path]
    others: pd.DataFrame


def _open(source: Any, name: str | Path) -> Any:
    import mne

    try:
        with warnings.catch_warnings(action="ignore"):
            raw = source() if callable(source) else mne.io.read_raw(source, verbose="error")
        raw.get_data(start=raw.n_times - 1, verbose="error")
    except SidecarError:
        raise
    except Exception as error:  # MNE's readers raise many kinds for a damaged file.
        raise ValueError(
            f"{name} cannot be read ({type(error).__name__}: {error}). If it is truncated or lacks "
            "one of its files, copy it again; otherwise leave the subject out."
        ) from error
    return raw


def _annotated_events(raw: Any) -> pd.DataFrame:
    marks = raw.annotations
    table = {"onset": marks.onset - raw.first_time, "duration": marks.duration}
    return pd.DataFrame(table | {"trial_type": [str(label) for label in marks.description]})


def _texts(events: pd.DataFrame, column: str) -> pd.Series:
    cells = events.reindex(columns=[column])[column]
    return pd.Series(["" if pd.isna(cell) else str(cell) for cell in cells], events.index, object)


def _labels(events: pd.DataFrame) -> pd.Series:
    """Say what each event is. Beside a ``trial_type``, a ``value`` such as "bad" may be a word."""
    kinds, values = _texts(events, "trial_type"), _texts(events, "value")
    # EEGLAB exports its own event types as the values.
    is_boundary = values.eq("boundary") & ~kinds.str.lower().str.contains("word")
    return kinds.mask(kinds.eq("") | is_boundary, values)


def _add_marks(raw: Any, marks: pd.DataFrame) -> None:
    """Annotate the breaks and bad spans that only the table of events has."""
    marks = marks.dropna(subset="onset")
    for (_, row), label in zip(marks.iterrows(), _labels(marks), strict=True):
        duration = np.nan_to_num(row.get("duration", 0))
        raw.annotations.append(row["onset"] + raw.first_time, duration, label)


def _event_file(sound: Path) -> Path | None:
    return next(filter(Path.is_file, map(sound.with_suffix, _EVENT_SUFFIXES)), None)


def _within(events: pd.DataFrame, onset: float, duration: float) -> pd.DataFrame:
    inside = events[(events["onset"] >= onset) & (events["onset"] < onset + duration)]
    return inside.assign(onset=inside["onset"] - onset).reset_index(drop=True)


class _Recordings(Reader):
    def __init__(
        self,
        runs: Mapping[str, Sequence[Run]],
        stimuli: Path,
        picks: Any,
        trial_types: Any,
        resampler: Resampler,
        sidecars: Mapping[str, Sequence[Path]],
    ) -> None:
        super().__init__(runs, resampler.sfreq)
        self.runs, self.stimuli, self.picks, self.resampler = runs, stimuli, picks, resampler
        self.trial_types = [trial_types] if isinstance(trial_types, str) else trial_types
        self.sidecars = sidecars

    def _named_sounds(self, events: pd.DataFrame, sfreq: float) -> pd.DataFrame:
        """Give a ``stim_file`` to each event that is named after a sound."""
        sounds = [p for p in sorted(self.stimuli.glob("*")) if p.suffix.lower() in SOUND_SUFFIXES]
        known = {name: path.name for path in sounds for name in (path.stem, path.name)}
        # BrainVision puts a marker's type before its description.
        last = [label.rpartition("/")[2] for label in _texts(events, "trial_type")]
        files = [known.get(n, n if n.lower().endswith(SOUND_SUFFIXES) else None) for n in last]
        if "duration" in events:
            # A marker of one sample is an instant.
            is_instant = events["duration"] < 1.5 / sfreq
            events = events.assign(duration=events["duration"].mask(is_instant, 0))
        return events.assign(stim_file=files) if any(files) else events

    def _sounds(self, names: pd.Series, origin: Any) -> dict[str, Path]:
        """Find each sound, whether or not its name starts with that of the folder."""
        found = {}
        for name in names:
            parts = PureWindowsPath(name).parts
            places = [folder.joinpath(*parts) for folder in (self.stimuli, self.stimuli.parent)]
            found[name] = next(filter(Path.is_file, places), places[0])
        if missing := [name for name, path in found.items() if not path.is_file()]:
            raise FileNotFoundError(
                f"{origin} names the sound(s) {brief(missing)}, which are not in {self.stimuli}. "
                "Put them there, correct stim_file, or give the folder of sounds as stimuli."
            )
        return found

    def _sound_trials(
        self, raw: Any, played: pd.DataFrame, origin: Any
    ) -> tuple[pd.DataFrame, list[Path]]:
        sfreq, cuts, durations, end = raw.info["sfreq"], find_cuts(raw), [], -np.inf
        found = self._sounds(played["stim_file"], origin)
        sounds = [found[name] for name in played["stim_file"]]
        for (_, row), sound in zip(played.iterrows(), sounds, strict=True):
            onset, seconds, logged = row["onset"], audio_duration(sound), row.get("duration", 0)
            where = f"{origin} starts {sound.name} ({seconds:.2f} s) at {onset:g} s"
            if logged > 0 and abs(logged - seconds) > _DURATION_TOLERANCE:
                raise ValueError(
                    f"{where}, but gives the trial {logged:g} s. Check that {sound} is the sound "
                    "that was played, and that durations are in seconds. With a duration of 0 or "
                    "n/a, the sound's own length is used."
                )
            if onset < end - _DURATION_TOLERANCE:
                raise ValueError(
                    f"{where}, before the previous sound has ended. Keep one row with a stim_file "
                    "for each trial, or choose among the rows with trial_types."
                )
            start, end = round(onset * sfreq), onset + seconds
            remedy = "Check the onset, which is in seconds, and that the recording is complete."
            check_span(raw, (start, start + round(seconds * sfreq)), cuts, where, remedy)
            durations.append(seconds)
        # One sound is one stimulus, however its path is spelled.
        inside = [s.relative_to(self.stimuli) if self.stimuli in s.parents else s for s in sounds]
        return played.assign(duration=durations, stimulus=[s.as_posix() for s in inside]), sounds

    def _open_run(self, source: Any, events: Any, name: str | Path) -> _Opened:
        raw = projected(_open(source, name))
        origin = events if isinstance(events, str | Path) else name
        if is_annotated := events is None:
            events = _annotated_events(raw)
        else:
            times = ["onset", "duration"]
            options: dict[str, Any] = {"text": ["stim_file", "trial_type"], "allow_empty": True}
            events = read_table(events, required=times[:1], numeric=times, **options)
        warn_of_words(labels := _labels(events), str(origin))
        is_marked = labels.map(is_mark).to_numpy(bool)
        if not is_annotated:
            _add_marks(raw, events[is_marked])
        if "stim_file" not in events:
            events = self._named_sounds(events, raw.info["sfreq"])
        files = _texts(events, "stim_file")
        is_sound = np.array([file.lower().endswith(SOUND_SUFFIXES) for file in files], dtype=bool)
        played = events.assign(stim_file=files)[is_sound].sort_values("onset", kind="stable")
        if played["onset"].isna().any():
            raise ValueError(f"{origin} has a sound with no onset. Fill it in, or remove the row.")
        if self.trial_types is not None:
            played = played[_texts(played, "trial_type").isin(self.trial_types)]
        if is_sound.any() or self.trial_types is not None:
            trials, sounds = self._sound_trials(raw, played, origin)
        else:
            spans = np.reshape(stretches(raw), (-1, 2)) / raw.info["sfreq"]
            trials = pd.DataFrame({"onset": spans[:, 0], "duration": spans[:, 1] - spans[:, 0]})
            sounds = []
        sfreq = self.resampler.rate(raw.info["sfreq"])
        if self.sfreq and not np.isclose(sfreq, self.sfreq, rtol=1e-7, atol=0):
            raise ValueError(
                f"{name} is sampled at {sfreq:g} Hz, but the first recording at {self.sfreq:g} Hz. "
                "Give sfreq, to resample all to one rate."
            )
        self.sfreq = self.sfreq or sfreq
        try:
            names = channel_names(raw, self.picks)
        except ValueError as error:
            raise ValueError(f"{name} lacks the channels of picks: {error}") from error
        others = events[~is_marked & ~events.index.isin(played.index)]
        return _Opened(raw, names, trials.assign(file=str(name)), sounds, others)

    def _open_subject(self, subject: str) -> list[_Opened]:
        opened = [self._open_run(*run) for run in self.runs[subject]]
        names = [name for *_, name in self.runs[subject]]
        for run, name in zip(opened, names, strict=True):
            if odd := sorted(set(run.names) ^ set(opened[0].names)):
                raise ValueError(
                    f"{name} and {names[0]} differ in the channels {brief(odd)}. Name those that "
                    "all have with picks."
                )
        # In an experiment with sounds, a run without any is not a trial.
        opened = [run for run in opened if "stimulus" in run.trials] or opened
        if not any(len(run.trials) for run in opened):
            raise ValueError(
                f"{names[0]} has no sound whose trial_type is among {self.trial_types}. Correct "
                "trial_types, name each trial's sound in a column stim_file, or leave the subject "
                "out."
            )
        return [run for run in opened if len(run.trials)]

    def _opened(self, subject: str) -> list[_Opened]:
        return self.remember("headers", subject, self._open_subject)

    def X(self, subject: str) -> np.ndarray:
        opened, records = self._opened(subject), []
        files = {sound: _event_file(sound) for run in opened for sound in run.sounds}
        # A sound that lacks its TextGrid must not get, say, button presses in place of words.
        from_table = not any(files.values()) and (not files or any(len(r.others) for r in opened))
        for run in opened:
            for index, (onset, duration) in enumerate(run.trials[["onset", "duration"]].to_numpy()):
                record = {"audio": run.sounds[index]} if run.sounds else {}
                if from_table:
                    record["events"] = _within(run.others, onset, duration)
                elif file := files[run.sounds[index]]:
                    record["events"] = file
                records.append(record | {"duration": float(duration)})
        return object_array(records)

    def y(self, subject: str) -> np.ndarray:
        opened = self._opened(subject)
        names, trials = opened[0].names, []
        for run in opened:
            for onset, duration in run.trials[["onset", "duration"]].to_numpy():
                signal = self._cut(run.raw, names, onset, duration)
                trials.append(pd.DataFrame(signal, columns=names, copy=False))
        return object_array(trials)

    def _cut(self, raw: Any, names: list[str], onset: float, duration: float) -> np.ndarray:
        native = raw.info["sfreq"]
        start, margin = round(onset * native), self.resampler.margin(native)
        borders = [0, *find_cuts(raw), raw.n_times]
        first = max(start - margin, *(border for border in borders if border <= start))
        stop = start + n_frames(duration, 1, native) + margin
        stop = min(stop, *(border for border in borders if border > start))
        signal = raw.get_data(names, first, stop, verbose="error").T.copy()
        blank_bad(raw, signal, names, first)
        n_times = n_frames(duration, 1, self.resampler.rate(native))
        return self.resampler(signal, native, start - first, n_times)

    def trials(self, subject: str) -> pd.DataFrame:
        return pd.concat([run.trials for run in self._opened(subject)], ignore_index=True)

    def groups(self, subject: str) -> np.ndarray | None:
        trials = self.trials(subject)
        return trials["stimulus"].to_numpy(dtype=object) if "stimulus" in trials else None

    def infos(self, subject: str) -> Any:
        import mne

        run = self._opened(subject)[0]
        picks = mne.pick_channels(run.raw.ch_names, run.names, ordered=True)
        return self.resampler.info(mne.pick_info(run.raw.info, picks, verbose="error"))

    def files(self, subject: str) -> list[Path]:
        found = list(self.sidecars.get(subject, ()))
        for _, events, name in self.runs[subject]:
            found += [Path(name), *map(Path(name).with_suffix, _COMPANIONS)]
            found += [Path(events)] if isinstance(events, str | Path) else []
        for run in self._opened(subject):
            found += [Path(file) for file in run.raw.filenames if file]
            found += [*run.sounds, *filter(None, map(_event_file, run.sounds))]
        return sorted({path for path in found if path.exists()})


def read_recordings(
    runs: Mapping[str, Sequence[Run]],
    *,
    stimuli: str | Path,
    picks: Any = "data",
    trial_types: Any = None,
    sfreq: float | None = None,
    band: Sequence[float | None] | None = None,
    participants: Path | None = None,
    sidecars: Mapping[str, Sequence[Path]] | None = None,
) -> Bunch:
    """Read each subject's runs as :func:`read_bids` does.

    A run's events have ``onset`` and ``stim_file``. Otherwise an annotation or ``trial_type`` that
    names a sound in ``stimuli``, with or without its suffix, starts that sound. ``sidecars`` are
    further files on which a subject depends.
    """
    folder, resampler = Path(stimuli).expanduser(), Resampler.of(sfreq, band)
    reader = _Recordings(runs, folder, picks, trial_types, resampler, sidecars or {})
    return as_dataset(reader, participants)
