"""Read a record's events from a table, a TextGrid or MNE's annotations."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._formats import TIER_NAMES, find_rows, is_unspoken, read_table, read_text
from ..._inputs import Record, Records, is_mark, split_trials, warn_of_words
from ..._utils import brief
from .._records import is_path
from ._tiers import Tier, from_textgrid, name_positions, select_tier, tier_kinds, wants_another

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

#: The field in which a step that rewrites ``events`` keeps the source, with its other tiers.
ALL_TIERS = "all_tiers"
_SEGMENT = "Segment"
_SPEECH_COLUMNS = ("word", "phoneme", "phone")
# TIMIT's pauses are words in some languages, and a table may leave a word's cell empty.
_MAYBE_WORDS = {"", "pau", "epi"}
_TIME = re.compile(r"\d[.,]\d|(?i:onset)")
_ALIGN = (
    " If this is a plain transcript, a forced aligner must first find each word's onset in the "
    "sound: the Montreal Forced Aligner and WebMAUS write TextGrids, which are read as they are."
)

#: A table, and the positions of the rows of each of its segments.
_Reading = tuple[pd.DataFrame, dict[Hashable, np.ndarray]]


class _SharingRecord(dict[str, Any]):
    """A record whose table serves others too, and is read once for all in a fit or transform."""

    readings: dict[Hashable, _Reading]


def _identity(source: object) -> Hashable:
    return str(source) if is_path(source) else id(source)


def read_records(X: Records, step: "BaseEstimator") -> list[Record]:
    """List the trials of ``X``, each of which must be a record with ``events``."""
    records = list(split_trials(X)[0])
    for index, record in enumerate(records):
        is_record = isinstance(record, Mapping)
        if not (is_record and "events" in record):
            found = f"has the fields {list(record)}" if is_record else "is not a record"
            raise ValueError(
                f"Trial {index} of X {found}. {type(step).__name__} needs a list of records "
                '{"events": table or path, "duration": seconds}. In a TrialUnion, give it the '
                "field None."
            )
    sources = [_identity(first_source(record)) for record in records]
    uses = Counter(sources)
    readings: dict[Hashable, _Reading] = {}
    for index, source in enumerate(sources):
        if uses[source] > 1:
            records[index] = sharing = _SharingRecord(records[index])
            sharing.readings = readings
    return records


def first_source(record: Record) -> Any:
    """Return the events as the user gave them, before any step rewrote them."""
    return record.get(ALL_TIERS, record["events"])


def origin(record: Record) -> str:
    """Name a record's events at the start of a message."""
    return str(source) if is_path(source := first_source(record)) else "The table"


def read_events(
    record: Record,
    onset: str,
    tier: Tier,
    *,
    usual_tier: str | None = None,
    needs_onset: bool = True,
    required: Sequence[str] = (),
    numeric: Sequence[str] = (),
    text: Sequence[str] = (),
) -> pd.DataFrame:
    """Return the rows of the record's tier and segment. The lists of columns are `read_table`'s.

    Of several tiers, the one of the kind ``usual_tier`` is taken unless ``tier`` names others.
    """
    source, segment = record["events"], record.get("segment")
    if _is_textgrid(first_source(record)):
        tier = name_positions(tier, first_source(record))
    if ALL_TIERS in record and wants_another(source, tier or usual_tier):
        source = record[ALL_TIERS]
    keys = [] if segment is None else [_SEGMENT]
    columns = {
        "required": [*[onset] * needs_onset, *required, *keys],
        "numeric": [onset, *numeric],
        "text": [_SEGMENT, *text],
        "complete": [onset, *keys],
    }
    readings = getattr(record, "readings", {})
    if (key := (_identity(source), repr((tier, usual_tier, columns)))) not in readings:
        table = _read_tier(source, tier, usual_tier, columns, origin(record))
        segments = _find_segments(table, onset, are_chosen=segment is not None)
        is_kept = _is_spoken(table)
        # A segment of nothing but pauses stays known, with no rows.
        places = np.cumsum(is_kept) - 1
        segments = {name: places[rows[is_kept[rows]]] for name, rows in segments.items()}
        readings[key] = table[is_kept], segments
    table, segments = readings[key]
    if segment is None:
        return table
    if (rows := segments.get(_segment_key(segment))) is None:
        raise ValueError(
            f"No row has the segment {segment!r}. The table has "
            f"{brief(table[_SEGMENT].unique().tolist())}."
        )
    return table.iloc[rows]


def _is_textgrid(source: Any) -> bool:
    return is_path(source) and Path(source).suffix.lower() == ".textgrid"


def is_table_file(source: object) -> bool:
    """Tell whether events come as a delimited text file."""
    return is_path(source) and not _is_textgrid(source)


def _read_tier(
    source: Any, tier: Tier, usual: str | None, columns: Mapping[str, list[str]], where: str
) -> pd.DataFrame:
    if _is_textgrid(source):
        return read_table(from_textgrid(source, tier, usual), allow_empty=True, **columns)
    if is_raw(source) or hasattr(source, "orig_time"):
        source = _from_annotations(source)
    elif not (is_path(source) or isinstance(source, pd.DataFrame)):
        raise ValueError(
            "events must be a DataFrame, the path of a table or TextGrid, mne.Annotations or a "
            f"Raw; got {brief(source)}." + _ALIGN * isinstance(source, list | tuple)
        )
    elif isinstance(source, str) and " " in source and not re.search(r"[/\\]|\.\w+$", source):
        raise ValueError(f"events is the text {brief(source)}, and no table.{_ALIGN}")
    try:
        table = read_table(source, allow_empty=True, **columns)
    except ValueError as error:
        is_timed = not is_path(source) or _TIME.search(read_text(Path(source).expanduser()))
        if not is_timed or f"lacks the column(s) [{columns['numeric'][0]!r}" in str(error):
            raise ValueError(f"{error}{_ALIGN}") from None
        raise
    if (
        is_path(source)
        and not len(table)
        and not {*columns["numeric"], *columns["text"]} & {*table}
    ):
        raise ValueError(f"{source} has no rows of events.{_ALIGN}")
    return select_tier(table, tier, usual, where)


def _is_spoken(table: pd.DataFrame) -> np.ndarray:
    """Find the rows that are no pause or noise, in a table that says it holds words or phones."""
    spellings = {str(name).casefold(): name for name in table}
    is_speech = bool(tier_kinds(table)) and tier_kinds(table) <= TIER_NAMES.keys()
    names = ("label", "text", *_SPEECH_COLUMNS) if is_speech else _SPEECH_COLUMNS
    is_spoken = np.ones(len(table), dtype=bool)
    for cells in [table[spellings[name]] for name in names if name in spellings][:1]:
        labels = {cell for cell in cells if isinstance(cell, str)}
        marks = [k for k in labels if is_unspoken(k) and k.strip().lower() not in _MAYBE_WORDS]
        is_spoken = ~cells.isin(marks).to_numpy() if marks else is_spoken
    return is_spoken


def find_column(table: pd.DataFrame, candidates: Sequence[str], where: str, argument: str) -> str:
    """Return the first of some columns that the table has."""
    for name in candidates:
        if name in table:
            return name
    raise ValueError(
        f"{where} has no column {' or '.join(map(repr, candidates))}. Name one of "
        f"{brief(list(table))} with {argument}."
    )


def refuse_missing(
    table: pd.DataFrame, column: str, onset: str, record: Record, advice: str
) -> None:
    """Raise if an event has no value in a column."""
    if (absent := table[column].isna().to_numpy()).any():
        row, where = int(absent.argmax()), origin(record)
        event = f"the event at {table[onset].iloc[row]:g} s" if onset in table else f"row {row}"
        if is_table_file(source := first_source(record)):
            known = list(map(str, table))
            lines = find_rows(Path(source).expanduser(), known, known, keep_empty=False).lines
            where += f", line {lines[table.index[row]]}"
        elif record.get("segment") is not None:
            where += f", row {table.index.tolist()[row]!r}"
        raise ValueError(
            f"{where}: {column!r} has no value for {event} ({absent.sum()} such rows in all). "
            + advice
        )


def is_raw(source: object) -> bool:
    """Tell whether events come as an MNE recording."""
    return hasattr(source, "first_time") and hasattr(source, "annotations")


def _from_annotations(source: Any) -> pd.DataFrame:
    annotations, zero = (source.annotations, source.first_time) if is_raw(source) else (source, 0)
    warn_of_words([str(label) for label in annotations.description], "The annotations")
    marks = [mark for mark in annotations if not is_mark(mark["description"])]
    return pd.DataFrame([mark.get("extras") or {} for mark in marks]).assign(
        onset=np.array([mark["onset"] - zero for mark in marks], dtype=float),
        duration=np.array([mark["duration"] for mark in marks], dtype=float),
        # Trigger codes such as "12" name kinds of events, and are no heights.
        label=pd.Categorical([str(mark["description"]) for mark in marks]),
    )


def _segment_key(name: object) -> Hashable:
    """Make segment 3 equal to the "03" or "3.0" that a spreadsheet may have saved."""
    is_number = re.fullmatch(r"\s*[+-]?\d+(\.\d*)?\s*", str(name))
    return Decimal(str(name)) if is_number else str(name)


def _find_segments(
    table: pd.DataFrame, onset: str, *, are_chosen: bool
) -> dict[Hashable, np.ndarray]:
    """Find each sound's rows, and never lay the events of several sounds over one another."""
    if are_chosen:
        keys = table[_SEGMENT].astype(object).map(cache(_segment_key)).to_numpy()
        return dict(table.groupby(keys, sort=False).indices) if len(table) else {}
    if _SEGMENT in table and onset in table:
        spans = table.groupby(_SEGMENT, observed=True)[onset].agg(["min", "max"]).sort_values("min")
        if (spans["min"].to_numpy()[1:] < spans["max"].to_numpy()[:-1]).any():
            raise ValueError(
                f"The table holds {len(spans)} segments whose onsets overlap. Pass the rows of "
                f'one, or add "segment": {spans.index.tolist()[0]!r} to the record.'
            )
    return {}
