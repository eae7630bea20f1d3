"""Predictors that are computed from a waveform."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from .... import io
from ...._formats import EVENT_SUFFIXES, read_audio
from ...._utils import brief
from ..._work import Piece, Result
from .._data import Recordings, Trial
from .._study_file import Problems
from .base import LENGTH_TOLERANCE, Predictor, Record, Stored, is_as_long

# Seconds of silence around a sound's frames while they are filtered, as in Brodbeck et al. (2023).
_MARGINS = (0.1, 1.0)


def sound_record(predictor: Predictor, trial: Trial) -> Record:
    """Return the sound, its channel, and the seconds of silence that the trial has after it."""
    if (sound := predictor.sound(trial)) is None:
        raise ValueError(_no_sound(trial, predictor.sources.recordings))
    if Path(sound).suffix in EVENT_SUFFIXES:
        raise ValueError(f'{sound} is a table, and no waveform. Write kind = "events".')
    (n_samples, n_channels, rate), channel = (
        predictor.sources.shape(sound),
        predictor.channel(trial),
    )
    seconds = n_samples / rate
    # Only in CND is a trial's length not set by its sound or by the user.
    if trial.frames is not None and not is_as_long(seconds, trial.duration, predictor.sfreq):
        raise ValueError(
            f"{sound} lasts {seconds:.2f} s, but its trial lasts {trial.duration:.2f} s. Check "
            "that it is the sound that was played, and the rate of the recording."
        )
    # One number for all trials takes a mono sound as it is.
    is_chosen = n_channels > 1 or isinstance(predictor.spec.channel, str)
    if channel is not None and is_chosen and channel >= n_channels:
        raise ValueError(f"{sound} has the channels 0 to {n_channels - 1}, and no {channel}.")
    silence = trial.duration - seconds if trial.duration > seconds + LENGTH_TOLERANCE else 0
    return {"audio": sound, "channel": channel, "silence": silence}


def run_sound(step: Any, record: Record) -> np.ndarray:
    """Run a record's sound, and the silence after it, through a transformer."""
    waveform, rate = read_audio(record["audio"])
    silence = np.zeros((round(record["silence"] * rate), *waveform.shape[1:]))
    step = clone(step).set_params(channel=record["channel"], full_scale=1)
    return np.asarray(step.fit_transform([(np.concatenate([waveform, silence]), rate)])[0])


class FromSound(Stored):
    """One of the transformers of sounds."""

    def record(self, trial: Trial) -> Record:
        """Return the sound, its channel, and the silence after it."""
        return sound_record(self, trial)

    def check(self, problems: Problems) -> None:
        """Fit the step at each subject's rate."""
        io.Resampler.of(None, self.spec.band).rate(self.sfreq)
        self._filtered: dict[tuple[str, float], np.ndarray] = {}
        # At one rate, a band has the same frequencies in all of a subject's sounds.
        self._rates = self.lowest_rates()
        rate = self._rates[None]
        self.step = self.kind.transformer()(rate, self.sfreq, progress=False, **self.spec.options)
        sound = next(iter(self.records.values()))["audio"]
        rates = sorted(set(self._rates.values()))
        lowest, *others = (clone(self.step).set_params(sfreq=own).fit([sound]) for own in rates)
        self.name_columns(names := lowest.get_feature_names_out())
        for step in others:
            if len(step.get_feature_names_out()) != len(names):
                raise ValueError(
                    f"sounds at {rate:g} and {step.sfreq:g} Hz give different numbers of bands. "
                    f"Give it an fmax of {rate / 2:g} or less."
                )
            if len(names) > 1 and hasattr(step, "frequencies_"):
                self._is_comparable &= np.allclose(step.frequencies_, lowest.frequencies_)

    def step_for(self, record: Record) -> Any:
        """Return the step at the rate of the record's subject."""
        return clone(self.step).set_params(sfreq=self._rates[record.get("subject")])

    def pieces(self) -> Iterator[Piece]:
        """Yield a piece for each sound, at each rate that a subject needs."""
        needed = {
            (digest, self._rates[subject]): self.records[digest] | {"subject": subject}
            for subject, digests in self.heard.items()
            for digest in sorted(digests)
        }
        return map(self._piece, needed.values())

    @staticmethod
    def compute(step: Any, record: Record) -> Result:
        """Run a sound through the transformer."""
        return {"values": run_sound(step, record)}

    def frames(self, record: Record) -> np.ndarray:
        """Return the stored frames, within ``band``."""
        if not self.spec.band:
            return self.load(record)["values"]
        if (key := (self.digest(record), self._rates[record.get("subject")])) not in self._filtered:
            frames = self.load(record)["values"]
            self._filtered[key] = band_pass(frames, self.sfreq, self.spec.band)
        return self._filtered[key]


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
