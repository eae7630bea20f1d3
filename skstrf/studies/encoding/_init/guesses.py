"""Guess which events start trials and which sounds they play. A guess is only ever offered."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from ...._formats import EVENT_SUFFIXES
from ....io import natural_order
from .._words import counted
from .folder import LONGEST_CUE, Folder, as_text
from .lines import data_line

# Seconds between the starts of trials, if no sound says how long those last.
_USUAL_SPACING = 5.0
# The share of a mark's gaps that must have room for a trial. A code logged twice has half.
_ROOMY_SHARE = 0.4
_MOST_OFFERED = 3
_OWN = ["mark", "mark_column", "named"]
# Columns of events.tsv that the table of trials would take for its own.
_TAKEN = ("duration", "sound", "subject", "session", "task", "run", "trial")


def candidate_starts(folder: Folder) -> pd.DataFrame:
    """Return the events whose like are far enough apart to start trials."""
    events = folder.events.sort_values("onset", kind="stable")
    lengths = [seconds for seconds in folder.seconds.values() if seconds > LONGEST_CUE]
    spacing = 0.9 * min(lengths or folder.seconds.values() or [_USUAL_SPACING])
    gaps = events.groupby(["recording", "mark"])["onset"].diff()
    share = (gaps >= spacing).where(gaps.notna()).astype(float).groupby(events["mark"]).mean()
    is_break = events["mark"].str.match(r"(?i)bad|edge|boundary|new segment")
    return events[~events["mark"].isin(share.index[share < _ROOMY_SHARE]) & ~is_break].sort_index()


def table_to_complete(folder: Folder, starts: pd.DataFrame) -> pd.DataFrame:
    """List the candidate starts, or a recording's own if it has none, with no sound filled in."""
    cells = starts.drop(columns=[*_OWN, "sample"], errors="ignore").dropna(axis=1, how="all")
    cells = cells.rename(columns={name: f"events_{name}" for name in _TAKEN})
    table = folder.recordings[["subject", "recording"]]
    if len(cells):
        table = table.merge(cells.drop_duplicates(), on="recording", how="left")
    # An event without a time stays so, for the user to complete.
    onsets = table.pop("onset") if "onset" in table else pd.Series(np.nan, table.index)
    onsets = onsets.where(table["recording"].isin(starts["recording"]), 0.0)
    first = table[["subject", "recording"]].assign(onset=onsets, sound="")
    rest = table.drop(columns=["subject", "recording"]).astype(object).map(as_text)
    return pd.concat([first, rest], axis=1)


def _fields(name: str, column: str, cell: str) -> Iterator[tuple[int, int, str]]:
    """Yield where a name spells a cell, and the template's field that would spell it so."""
    number = cell.isdecimal()
    form = rf"(?<!\d)0*{int(cell)}(?!\d)" if number else re.escape(cell)
    for match in re.finditer(form, name) if cell else ():
        if match[0] == cell:
            yield *match.span(), f"{{{column}}}"
        if number and len(match[0]) > 1:
            yield *match.span(), f"{{{column}:0{len(match[0])}d}}"


def _templates(name: str, row: dict[str, str]) -> Iterator[str]:
    """Yield each way to write a name with one or two of a row's cells."""
    fields = sorted(field for item in row.items() for field in _fields(name, *item))
    for start, end, field in fields:
        yield name[:start] + field + name[end:]
    for (start, end, first), (begin, stop, second) in combinations(fields, 2):
        if end <= begin:
            yield name[:start] + first + name[end:begin] + second + name[stop:]


def _spell(template: str, row: dict[str, str]) -> str:
    return re.sub(
        r"\{(\w+)(?::0(\d+)d)?\}",
        lambda field: row.get(field[1], "").zfill(int(field[2] or 0)),
        template,
    )


def likely_sound(rows: pd.DataFrame, media: list[str]) -> str | None:
    """Find the template that gives every row a file, and reaches the most files."""
    known = {*media, *(f"stimuli/{name}" for name in media)}
    rows = rows.drop(columns=[*_OWN, "onset", "duration", "sample"], errors="ignore")
    varied = [name for name in rows if name.isidentifier() and rows[name].nunique() > 1]
    texts = rows[varied].astype(object).map(as_text).drop_duplicates().to_dict("records")
    tried = {t for name in known for row in texts[:1] for t in _templates(name, row)}
    reached = {
        template: len({_spell(template, row) for row in texts})
        for template in tried
        if all(_spell(template, row) in known for row in texts)
    }
    # The order of trials says less than a cell: by chance it fits a few of many numbered files.
    reached = {t: n for t, n in reached.items() if "{trial" not in t or 5 * n >= len(media)}
    ranked = sorted(reached, key=lambda t: (-reached[t], "{trial" in t, t.count("{"), len(t), t))
    return ranked[0] if ranked else media[0] if len(media) == 1 else None


def _start(rows: pd.DataFrame) -> dict[str, str | list[str]]:
    marks = sorted(set(rows["mark"]), key=natural_order)
    return {rows["mark_column"].iloc[0]: marks if len(marks) > 1 else marks[0]}


def _sound_of(folder: Folder, rows: pd.DataFrame) -> str | None:
    names = folder.recordings.drop(columns=["datatype", "named"], errors="ignore")
    rows = names.merge(rows, on="recording", suffixes=("", "_cell"))
    if "trial" not in rows:
        rows["trial"] = rows.groupby("subject").cumcount() + 1
    return likely_sound(rows.drop(columns="recording"), folder.media)


def likely_keys(folder: Folder, starts: pd.DataFrame) -> list[str]:
    """Offer, as comments, the keys that might take the place of a table of trials."""
    groups = [rows for _, rows in starts.groupby("mark")]
    groups.sort(key=lambda rows: (-rows["recording"].nunique(), -len(rows)))
    offers = [(rows, _sound_of(folder, rows)) for rows in groups[: 2 * _MOST_OFFERED]]
    # Marks that differ only in a number may each start the sound of that number.
    for _, rows in starts.groupby(starts["mark"].map(lambda mark: re.sub(r"\d+", "0", mark))):
        if rows["mark"].nunique() > 1 and "{" in (shared := _sound_of(folder, rows) or ""):
            offers.insert(0, (rows, shared))
    offers.sort(key=lambda offer: offer[1] is None)
    lines = []
    for rows in (rows for rows, _ in offers[:_MOST_OFFERED] if rows["mark"].iloc[0]):
        sizes = rows.groupby("recording").size()
        comment = f"{counted(sizes, 'row')} each in {counted(len(sizes), 'recording')}"
        lines.append(data_line("start", _start(rows), comment, active=False))
    sound = offers[0][1] if offers else None
    if not offers:
        lines.append(data_line("start", "recording", active=False))
        sound = _sound_of(folder, folder.recordings[["recording"]])
    if sound:
        lines.append(data_line("sound", sound, active=False))
    elif folder.media:
        example = next((name for name in folder.media if "word" in name), folder.media[0])
        comment = f"one of {len(folder.media)} files; or a template, with {{columns}}"
        lines.append(data_line("sound", example, comment, active=False))
    if folder.media and folder.media[0].endswith(EVENT_SUFFIXES):
        comment = "the seconds of each trial, which a table of words does not state"
        lines.append(data_line("duration", 60, comment, active=False))
    if folder.keys["format"] == "files" and folder.seconds and groups:
        marks = sorted(set(starts["mark"]), key=natural_order)
        pairs = dict(zip(marks, folder.seconds, strict=False))
        lines.append("# Or, if each mark has a sound of its own, pair them:")
        lines.append(data_line("sounds", pairs, active=False))
    return lines


def likely_remedies(folder: Folder) -> list[str]:
    """Offer keys for rows that name a sound while another is playing, or that name cues."""
    rows = folder.events[folder.events["named"] != ""].sort_values("onset", kind="stable")
    seconds = rows["named"].map(folder.seconds).astype(float)
    gaps = -rows.groupby("recording")["onset"].diff(-1)
    is_long, lines = seconds > LONGEST_CUE, []
    long = rows[is_long & (rows["mark"] != "")]
    if len(long) and not np.all(is_long | seconds.isna()):
        lines.append(data_line("start", _start(long), "leaves out the short sounds", active=False))
    if (gaps < seconds / 2).any():
        lines.append(data_line("overlapping", "ignore", active=False))
    return lines
