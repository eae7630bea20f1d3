"""Choose the rows of a recording's events that start a trial, and the sounds that they name."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._formats import ARRAY_SUFFIXES, SOUND_SUFFIXES
from .._inputs import is_mark
from .._utils import brief
from ._keys import Keys
from ._stimuli import OTHER_SOUND_SUFFIXES, Stimuli, suffix_of
from ._templates import NO_VALUE, Row, as_values, comparable, names_in, natural_order, spell

# What stim_file may name beside the sounds, without being one.
_SILENT = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".svg", ".webp", ".txt")


def texts(events: pd.DataFrame, column: str) -> list[str]:
    """Spell a column's cells. Those of a column that is absent are empty."""
    return [spell(cell) for cell in events[column]] if column in events else [""] * len(events)


def labels(events: pd.DataFrame) -> list[str]:
    """Say what each event is. Beside a ``trial_type``, a ``value`` such as "bad" may be a word."""
    return [
        # EEGLAB exports its own event types as the values.
        value if not kind or (value == "boundary" and "word" not in kind.lower()) else kind
        for kind, value in zip(texts(events, "trial_type"), texts(events, "value"), strict=True)
    ]


def marked(events: pd.DataFrame) -> np.ndarray:
    """Tell which events describe the signal: breaks and bad spans."""
    return np.array([is_mark(label) for label in labels(events)], bool)


def _column(events: pd.DataFrame, name: str, shared: Row) -> list[str] | None:
    """Spell a column of the events, or one that all of a recording's rows share."""
    for own in (name, name.removeprefix("events_")):
        if own in events:
            return texts(events, own)
    return [spell(shared[name])] * len(events) if name in shared else None


def matching(events: pd.DataFrame, selection: Mapping[str, list[Any]], shared: Row) -> np.ndarray:
    """Tell which rows have one of the wanted values in each column."""
    is_match = np.ones(len(events), bool)
    for name, values in selection.items():
        wanted, cells = set(map(comparable, values)), _column(events, name, shared) or []
        # BrainVision puts a marker's type before its description.
        forms = {cell: {cell, re.sub("^(Stimulus|Response|Comment)/", "", cell)} for cell in cells}
        fits = {cell for cell, own in forms.items() if wanted & set(map(comparable, own))}
        is_match &= np.array([cell in fits for cell in cells], bool) if cells else False
    return is_match


def describe_values(events: pd.DataFrame, selection: Mapping[str, list[Any]], shared: Row) -> str:
    """Say what the columns of a selection hold, the commonest values first."""
    said = []
    for name in selection:
        if (cells := _column(events, name, shared)) is None:
            return f"It has no column {name!r}, only {brief(list(events), 40)}."
        present = [cell for cell, _ in Counter(cells).most_common() if cell]
        said.append(f"Its {name} has the values {brief(present, 40)}.")
    return " ".join(said)


def _stim_files(events: pd.DataFrame, stimuli: Stimuli, origin: str) -> list[str | None]:
    names = ["" if name in NO_VALUE else name for name in texts(events, "stim_file")]
    readable = (*SOUND_SUFFIXES, *OTHER_SOUND_SUFFIXES, *ARRAY_SUFFIXES)
    sounds = {n: n if suffix_of(n) in readable else stimuli.named_by(n) for n in names if n}
    unknown = [name for name in sounds if not sounds[name] and suffix_of(name) not in _SILENT]
    if unknown and any(sounds.values()):
        row = events.index[names.index(unknown[0])] + 1
        raise ValueError(
            f"{origin}, row {row}: stim_file names {brief(unknown)} among sounds, in a format "
            "that cannot be read. Convert sounds to WAV or FLAC, and name those. If these are no "
            "sounds, choose the rows that start a trial with start."
        )
    return [sounds.get(name) for name in names]


def named_sounds(events: pd.DataFrame, stimuli: Stimuli, origin: str) -> list[str | None]:
    """Return each row's sound: its ``stim_file`` or, if no row has one, what it is named after."""
    if any(sounds := _stim_files(events, stimuli, origin)):
        return sounds
    return [stimuli.named_by(kind) if kind else None for kind in texts(events, "trial_type")]


def find_starts(
    events: pd.DataFrame, keys: Keys, stimuli: Stimuli, shared: Row, origin: str
) -> pd.Series:
    """Return the sound that each starting row names, or None, under that row's index.

    ``shared`` are the cells of the recording and its subject.
    """
    chosen = events[matching(events, keys.selection, shared)]
    sounds: list[str | None] = [None] * len(chosen)
    is_start = np.full(len(chosen), isinstance(keys.start, Mapping))
    if keys.sound is None:
        sounds = named_sounds(chosen, stimuli, origin)
        is_start |= np.array([sound is not None for sound in sounds], bool)
    elif keys.start is None and (keys.sound or keys.selection):
        is_start = ~marked(chosen)
        for name in map(keys.columns.sources, names_in(keys.sound or "")):
            # A column that nothing has is refused when the template is filled.
            if name != "trial" and name not in shared and (cells := _column(chosen, name, {})):
                is_start &= np.array([cell not in ("", *NO_VALUE) for cell in cells], bool)
    return pd.Series(sounds, chosen.index, object)[is_start]


def check_orphans(events: pd.DataFrame, keys: Keys, stimuli: Stimuli, origin: str) -> None:
    """Refuse marks that are like those which are named after sounds, but have none."""
    if keys.selection or keys.sound is not None or any(_stim_files(events, stimuli, origin)):
        return
    counts = Counter(kind for kind in texts(events, "trial_type") if kind and not is_mark(kind))
    most: dict[str, int] = {}
    for mark, count in counts.items():
        if mark not in stimuli.marks and stimuli.named_by(mark):
            form = re.sub(r"\d+", "0", mark)
            most[form] = max(count, most.get(form, 0))
    ignored = set(map(spell, as_values(keys.ignore_marks)))
    orphans = [
        mark
        for mark, count in counts.items()
        if most and mark not in ignored and not stimuli.named_by(mark)
        if count <= most.get(re.sub(r"\d+", "0", mark), 0) or mark in stimuli.unplayable
    ]
    if orphans := sorted(orphans, key=natural_order):
        quoted = ", ".join(f'"{mark}"' for mark in orphans[:20])
        remedy = f"write ignore_marks = [{quoted}]"
        if keys.ignore_marks is None:
            remedy = "name those that do with trial_types"
        raise FileNotFoundError(
            f"{origin} has the marks {brief(orphans)}, but {stimuli.folder} has no WAV or FLAC "
            f"files of those names. Put them there or, if the marks start no trial, {remedy}."
        )
