"""Predictors that are computed from a waveform."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from .... import io
from ...._formats import EVENT_SUFFIXES, read_audio
from ...._utils import brief
from ..._work import Result
from .._data import Recordings, Trial
from .._study_file import Problems
from .base import LENGTH_TOLERANCE, Record, Stored, is_as_long

# Seconds of silence around a sound's frames while they are filtered, as in Brodbeck et al. (2023).
_MARGINS = (0.1, 1.0)


class FromSound(Stored):
    """One of the transformers of sounds."""

    def record(self, trial: Trial) -> Record:
        """Return the sound, its channel, and the seconds of silence that the trial has after it."""
        if (sound := self.sound(trial)) is None:
            raise ValueError(_no_sound(trial, self.sources.recordings))
        if Path(sound).suffix in EVENT_SUFFIXES:
            raise ValueError(f'{sound} is a table, and no waveform. Write kind = "events".')
        (n_samples, n_channels, rate), channel = self.sources.shape(sound), self.channel(trial)
        seconds = n_samples / rate
        # Only in CND is a trial's length not set by its sound or by the user.
        if trial.frames is not None and not is_as_long(seconds, trial.duration, self.sfreq):
            raise ValueError(
                f"{sound} lasts {seconds:.2f} s, but its trial lasts {trial.duration:.2f} s. Check "
                "that it is the sound that was played, and the rate of the recording."
            )
        # One number for all trials takes a mono sound as it is.
        is_chosen = n_channels > 1 or isinstance(self.spec.channel, str)
        if channel is not None and is_chosen and channel >= n_channels:
            raise ValueError(f"{sound} has the channels 0 to {n_channels - 1}, and no {channel}.")
        silence = trial.duration - seconds if trial.duration > seconds + LENGTH_TOLERANCE else 0
        return {"audio": sound, "channel": channel, "silence": silence}

    def check(self, problems: Problems) -> None:
        """Fit the step to one sound."""
        io.Resampler.of(None, self.spec.band).rate(self.sfreq)
        self._filtered: dict[str, np.ndarray] = {}
        # At one rate, a band has the same frequencies in every sound.
        rate = min(self.sources.shape(record["audio"])[2] for record in self.records.values())
        self.step = self.kind.transformer()(rate, self.sfreq, progress=False, **self.spec.options)
        sound = next(iter(self.records.values()))["audio"]
        self.name_columns(clone(self.step).fit([sound]).get_feature_names_out())

    @staticmethod
    def compute(step: Any, record: Record) -> Result:
        """Run a sound through the transformer."""
        waveform, rate = read_audio(record["audio"])
        silence = np.zeros((round(record["silence"] * rate), *waveform.shape[1:]))
        step = clone(step).set_params(channel=record["channel"], full_scale=1)
        frames = step.fit_transform([(np.concatenate([waveform, silence]), rate)])[0]
        return {"values": np.asarray(frames)}

    def frames(self, record: Record) -> np.ndarray:
        """Return the stored frames, within ``band``."""
        if not self.spec.band:
            return self.load(record)["values"]
        if (digest := self.digest(record)) not in self._filtered:
            frames = self.load(record)["values"]
            self._filtered[digest] = band_pass(frames, self.sfreq, self.spec.band)
        return self._filtered[digest]


def band_pass(frames: np.ndarray, sfreq: float, band: Sequence[float]) -> np.ndarray:
    """Filter (n_times, n_columns) with MNE's zero-phase FIR. An edge of 0 Hz is left open."""
    import mne

    before, after = (round(margin * sfreq) for margin in _MARGINS)
    padded = np.pad(np.asarray(frames, dtype=float).T, ((0, 0), (before, after)))
    filtered = mne.filter.filter_data(padded, sfreq, *(e or None for e in band), verbose="error")
    return filtered[:, before : before + len(frames)].T


def _no_sound(trial: Trial, recordings: Recordings) -> str:
    folder, spec = recordings.stimuli, recordings.spec
    if spec.format == "cnd":
        number = recordings.data.fill("{stimulus}", trial.row)
        return (
            f"there is no sound {folder / number}.wav. Put it there, or name it in [data], as in "
            f'sounds = {{ "{number}" = "story.wav" }}.'
        )
    if spec.format == "files" and (marks := sorted(recordings.data.unused_marks)):
        return (
            f"no mark in a recording is named after a sound in {folder}; the marks are "
            f"{brief(marks)}. Give the sounds' folder in [data] as stimuli, and say which mark "
            f'starts which, as in sounds = {{ "{marks[0]}" = "story.wav" }}.'
        )
    return (
        f"the trials have no sound. Say in [data] which of {folder} each one has, with start and "
        'sound, as in sound = "story_{run}.wav", or with a table of trials.'
    )
