"""The fields of a record that sounds and events share: its sound, length and excerpt."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

import numpy as np

from .._formats import audio_duration
from .._inputs import Layout, Record, split_trials
from .._utils import brief, check_positive


@contextmanager
def naming_trial(index: int) -> Iterator[None]:
    """Say in any ``ValueError`` which trial it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Trial {index} of X: {error}") from error


def is_path(value: object) -> bool:
    """Tell whether a value names a file."""
    return isinstance(value, str | os.PathLike)


def has_rate(audio: Any) -> bool:
    """Tell whether a sound is a pair (waveform, sfreq), as ``read_audio`` gives."""
    is_pair = isinstance(audio, tuple | list) and len(audio) == 2
    return is_pair and sorted(np.ndim(part) > 0 for part in audio) == [False, True]


def list_sounds(X: Any) -> tuple[list[Any], Layout]:
    """Find the layout of ``X`` and list its sounds, without reading them."""
    if is_path(X) or (isinstance(X, tuple) and has_rate(X)):
        raise ValueError("X is one sound. Pass a list with a sound for each trial: [X].")
    is_column = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if is_column and len(X) and (is_path(first := next(iter(X))) or has_rate(first)):
        return list(X), "list"
    return split_trials(X)


def split_pair(audio: Any) -> tuple[Any, float]:
    """Return the waveform and its rate. SciPy's reader gives them in the other order."""
    waveform, sfreq = audio if np.ndim(audio[0]) else audio[::-1]
    return waveform, check_positive(sfreq, "The sound's rate")


def read_excerpt(record: Record) -> tuple[float, float] | None:
    """Return the start and the length in seconds of the record's ``excerpt``, if it has one."""
    if isinstance(excerpt := record.get("excerpt"), str | Number | None):
        return None  # a name or a number is the user's own label
    if np.shape(excerpt) != (2,):
        raise ValueError(f"excerpt must be (start, stop) in seconds; got {brief(excerpt)}.")
    start = check_positive(excerpt[0], "The start of excerpt", allow_zero=True)
    return start, check_positive(excerpt[1] - start, "The length of excerpt (start, stop)")


def sound_duration(record: Record) -> float | None:
    """Return the seconds that the record's ``audio`` lasts, if it says its own rate."""
    audio: Any = record.get("audio")
    if has_rate(audio):
        waveform, sfreq = split_pair(audio)
        return len(waveform) / sfreq
    return audio_duration(audio) if is_path(audio) else None
