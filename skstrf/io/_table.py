"""Turn the rows that start trials into rows of the table: each with its sound and its length."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from .._utils import brief
from ..exceptions import DataWarning
from ._keys import RESERVED, Keys
from ._stimuli import Stimuli
from ._templates import Row, comparable, fill, is_missing, names_in

_FIRST = ["subject", "recording", "onset", "duration", "sound", "trial"]
# Seconds by which a logged duration may miss the sound's: rounding, and clocks that drift apart.
_TOLERANCE = 0.1
# A row that lasts no more than this many seconds is a trigger's pulse, and states no length.
_LONGEST_PULSE = 1.0


@dataclass(frozen=True)
class Starts:
    """The rows that start a recording's trials, indexed by their place in ``origin``, from 0.

    ``kind`` is "events" for what was logged, "listed" for the user's own table, and "whole"
    for whole parts of the recording. ``sounds`` has the sound that each row names, or None.
    """

    rows: pd.DataFrame
    sounds: pd.Series
    kind: str
    origin: str


class Recorded(Protocol):
    """A recording, as far as its table needs it."""

    sfreq: float

    def recorded(self, onset: float, duration: float, what: str) -> float:
        """Return how many seconds of a trial were recorded."""


def as_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Tabulate trials, with the columns that all tables have in front."""
    table = pd.DataFrame(rows)
    return table[[*_FIRST, *(name for name in table if name not in _FIRST)]]


def _duration(logged: float, sound: float | None, has_sound: bool, keys: Keys, kind: str) -> float:
    """Choose a trial's length in seconds from its row's, which may be NaN, and its sound's."""
    if keys.duration is not None and not isinstance(keys.duration, str):
        return float(keys.duration)
    if logged < 0:
        raise ValueError(f"Its duration is {logged:g} s. Correct that.")
    is_believed = keys.duration == "events" or kind == "listed" or not has_sound
    is_stated = logged > (0 if is_believed or kind == "whole" else _LONGEST_PULSE)
    if keys.duration == "sound" or (keys.duration is None and not is_stated):
        if sound is None:
            state = "sound's file does not state its length" if has_sound else "trial has no sound"
            raise ValueError(
                f"Its length is unknown: the {state}, and the row's duration is "
                f"{'n/a' if math.isnan(logged) else f'{logged:g} s'}. Give "
                f"{'sound_sfreq for an array' if has_sound else 'sound'}, or the seconds that each "
                "trial lasts as duration."
            )
        return sound
    if not is_stated:
        raise ValueError('duration is "events", but the row has none. Fill it in.')
    if is_believed or sound is None:
        return logged
    if kind == "events" and abs(logged - sound) > _TOLERANCE:
        raise ValueError(
            f"The sound lasts {sound:.2f} s, but the row gives the trial {logged:g} s. Check that "
            "it is the sound that was played, and that durations are in seconds. Then say which "
            'counts, with duration = "sound" or duration = "events".'
        )
    return sound


def _without_duplicates(starts: Starts) -> pd.DataFrame:
    rows = starts.rows
    if (is_absent := rows["onset"].isna()).any():
        raise ValueError(
            f"{starts.origin}, row {is_absent.idxmax() + 1} starts a trial, but has no onset. Fill "
            "it in, or remove the row."
        )
    if (is_repeat := rows.astype(str).duplicated()).any():
        warnings.warn(
            f"{starts.origin}: the row(s) {brief(rows.index[is_repeat] + 1)} repeat an earlier "
            "row in every cell, and start no further trial.",
            DataWarning,
            stacklevel=2,
        )
    return rows[~is_repeat].sort_values("onset", kind="stable")


class SubjectTable:
    """Collects one subject's trials, a recording at a time and in the order of time."""

    def __init__(self, keys: Keys, stimuli: Stimuli, participant: Row) -> None:
        self.keys, self.stimuli, self.participant = keys, stimuli, participant
        self.rows: list[dict[str, Any]] = []

    def _cells(self, own: Row, shared: Row, kind: str) -> dict[str, Any]:
        """Join a row's cells to its recording's. Those whose names are taken get a prefix."""
        row: dict[str, Any] = {**shared, "trial": len(self.rows) + 1}
        if kind == "listed":
            # A number that the path has too keeps the path's spelling.
            same = {
                n: v for n, v in shared.items() if comparable(own.get(n)) in ("", comparable(v))
            }
            return row | dict(own) | same
        taken = {*RESERVED, *shared} - {"onset", "duration"}
        return row | {f"events_{name}" if name in taken else name: own[name] for name in own}

    def _sound(self, row: Row, named: str | None) -> str | None:
        if not self.keys.sound:
            return named and self.stimuli.name(named)
        differs = comparable(row.get("events_trial", row["trial"])) != str(row["trial"])
        if differs and "trial" in names_in(self.keys.sound):
            raise ValueError(
                f"{{trial}} in sound is ambiguous: this is the subject's trial {row['trial']}, but "
                f"the row's own trial is {row['events_trial']}. For that, write {{events_trial}}."
            )
        prefixed = {name: f"events_{name}" for name in ("sound", "stimulus", "file")}
        own = {name: row[new] for name, new in prefixed.items() if new in row and name not in row}
        return self.stimuli.name(fill(self.keys.sound, {**self.participant, **own, **row}))

    def _trial(self, own: Row, named: str | None, shared: Row, starts: Starts) -> dict[str, Any]:
        row = self._cells(own, shared, starts.kind)
        row |= self.keys.columns({**self.participant, **own, **row})
        sound = self._sound(row, named)
        logged = math.nan if is_missing(row.get("duration")) else float(row["duration"])
        length = self.stimuli.length(sound) if sound else None
        seconds = _duration(logged, length, bool(sound), self.keys, starts.kind)
        return row | {"onset": float(row["onset"]), "duration": seconds, "sound": sound}

    def _unhindered(self, starts: Starts) -> Iterator[tuple[int, Row, str]]:
        """Yield the rows that do not fall within the trial that was added last."""
        rows, first, n_ignored = _without_duplicates(starts), len(self.rows), 0
        onsets = [*rows["onset"], math.inf]
        for place, (index, own) in enumerate(zip(rows.index, rows.to_dict("records"), strict=True)):
            onset = onsets[place]
            where = starts.origin + ("" if starts.kind == "whole" else f", row {index + 1}")
            where += f" (at {onset:g} s)"
            if len(self.rows) > first:
                last = self.rows[-1]
                end = last["onset"] + last["duration"]
                # A row that is repeated while a sound plays drifts, so that the last one may come
                # just after the end. A new trial would have been repeated too.
                step = onset - onsets[place - 1]
                is_straggler = n_ignored > 1 and onset - end < step <= 1.5 * _LONGEST_PULSE
                is_straggler &= onsets[place + 1] - onset > 2 * step
                if onset < end - min(_TOLERANCE, last["duration"] / 2) or is_straggler:
                    if self.keys.overlapping == "error":
                        raise ValueError(
                            f"{where} starts a trial before the previous one has ended, which "
                            f"runs from {last['onset']:g} to {end:g} s"
                            f"{' with ' + last['sound'] if last['sound'] else ''}. Choose the rows "
                            "that start a trial with start. If those within a trial start none, "
                            'write overlapping = "ignore". A second talker belongs in a column of '
                            "the same row."
                        )
                    n_ignored += 1
                    continue
            n_ignored = 0
            yield index, own, where  # type: ignore[misc]

    def add(self, starts: Starts, shared: Row, timeline: Recorded) -> None:
        """Add a recording's trials. ``shared`` are its own cells, such as its ``run``."""
        named = starts.sounds.dropna().to_dict()
        has_sounds = not self.keys.sound and bool(named)
        for index, own, where in self._unhindered(starts):
            try:
                if has_sounds and index not in named:
                    raise ValueError(
                        "It names no sound, though other rows that start a trial do. Name its "
                        "sound, or leave the row out with start."
                    )
                row = self._trial(own, named.get(index), shared, starts)
            except (ValueError, FileNotFoundError) as error:
                kind = ValueError if isinstance(error, ValueError) else FileNotFoundError
                raise kind(f"{where}: {error}") from error
            if not row["sound"] and row["duration"] * timeline.sfreq < 1.5:
                raise ValueError(
                    f"{where} marks an instant, and names no sound. Give sound, or the seconds "
                    "that each trial lasts as duration."
                )
            what = f"{where} starts {row['sound'] or 'a trial'} of {row['duration']:.2f} s"
            row["duration"] = timeline.recorded(row["onset"], row["duration"], what)
            self.rows.append(row)
