"""Read a record's events from a table, a TextGrid or MNE's annotations."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._formats import read_table, read_textgrid, textgrid_tiers
from ..._inputs import FilePath, Record, Records, is_mark, split_trials, warn_of_words
from ..._utils import brief
from .._records import is_path

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Tier = str | Sequence[str] | None

#: The field in which a step that rewrites ``events`` keeps the source, with its other tiers.
ALL_TIERS = "all_tiers"
_SEGMENT, _TIER = "Segment", "tier"
# Columns in which the Montreal Forced Aligner and BIDS put the tier, but others a kind of event.
_TYPE_COLUMNS = ["Type", "trial_type"]
#: What aligners call the tiers, perhaps after a speaker's name. ORT-MAU and MAU are WebMAUS's.
_TIER_NAMES = {
    "words": re.compile(r"(.* - )?(words?|ort-mau)", re.I),
    "phones": re.compile(r"(.* - )?(phones?|phonemes?|mau)", re.I),
    "syllables": re.compile(r"(.* - )?syllables?", re.I),
    "sentences": re.compile(r"(.* - )?(sentences?|utterances?|phrases?)", re.I),
}


def read_records(X: Records, step: "BaseEstimator") -> list[Record]:
    """List the trials of ``X``, each of which must be a record with ``events``."""
    records, _ = split_trials(X)
    for index, record in enumerate(records):
        is_record = isinstance(record, Mapping)
        if not (is_record and "events" in record):
            found = f"has the fields {list(record)}" if is_record else "is not a record"
            raise ValueError(
                f"Trial {index} of X {found}. {type(step).__name__} needs a list of records "
                '{"events": table or path, "duration": seconds}. In a TrialUnion, give it the '
                "field None."
            )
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
    if ALL_TIERS in record and _wants_another(source, tier or usual_tier):
        source = record[ALL_TIERS]
    if is_textgrid := is_path(source) and Path(source).suffix.lower() == ".textgrid":
        source = _from_textgrid(source, tier, usual_tier)
    elif is_raw(source) or hasattr(source, "orig_time"):
        source = _from_annotations(source)
    elif not (is_path(source) or isinstance(source, pd.DataFrame)):
        raise ValueError(
            "events must be a DataFrame, the path of a table or TextGrid, mne.Annotations or a "
            f"Raw; got {brief(source)}."
        )
    keys = [] if segment is None else [_SEGMENT]
    table = read_table(
        source,
        required=[*[onset] * needs_onset, *required, *keys],
        numeric=[onset, *numeric],
        text=[_SEGMENT, *text],
        complete=[onset, *keys],
        allow_empty=True,
    )
    if not is_textgrid:
        table = _select_tier(table, tier, usual_tier, origin(record))
    return _select_segment(table, onset, segment)


def find_column(table: pd.DataFrame, candidates: Sequence[str], where: str, argument: str) -> str:
    """Return the first of some columns that the table has."""
    for name in candidates:
        if name in table:
            return name
    raise ValueError(
        f"{where} has no column {' or '.join(map(repr, candidates))}. Name one of "
        f"{brief(list(table))} with {argument}."
    )


def refuse_missing(table: pd.DataFrame, column: str, onset: str, where: str, advice: str) -> None:
    """Raise if an event has no value in a column."""
    if (absent := table[column].isna().to_numpy()).any():
        row = int(absent.argmax())
        event = f"the event at {table[onset].iloc[row]:g} s" if onset in table else f"row {row}"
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


def _from_textgrid(path: FilePath, tier: Tier, usual: str | None) -> pd.DataFrame:
    chosen = _choose_tiers(textgrid_tiers(path), tier, usual, str(path))
    tiers = [read_textgrid(path, name).assign(**{_TIER: name}) for name in chosen]
    return pd.concat(tiers, ignore_index=True).astype({_TIER: pd.CategoricalDtype(chosen)})


def _kind(name: str) -> str:
    name = name.strip(" .").lower()
    return next((kind for kind, form in _TIER_NAMES.items() if form.fullmatch(name)), name)


def _matching(names: list[str], wanted: str) -> list[str]:
    """Find a tier by its exact name, or else by what it holds: "Word" serves for "words"."""
    if wanted in names:
        return [wanted]
    return [] if " - " in wanted else [name for name in names if _kind(name) == _kind(wanted)]


def _listed(tier: Tier) -> list[str]:
    wanted = [] if tier is None else np.atleast_1d(np.array(tier, dtype=object)).tolist()
    if not all(isinstance(name, str) for name in wanted):
        raise ValueError(f"tier must be a tier's name or a list of names; got {brief(tier)}.")
    return wanted


def _wants_another(table: pd.DataFrame, tier: Tier) -> bool:
    if _TIER not in getattr(table, "columns", ()):
        return False
    names = list(table[_TIER].astype("category").cat.categories)  # an empty tier keeps its name
    return not all(_matching(names, wanted) for wanted in _listed(tier))


def _choose_tiers(names: list[str], tier: Tier, usual: str | None, where: str) -> list[str]:
    if not _listed(tier):
        chosen = (_matching(names, usual) if usual else []) or names
        if usual and chosen and set(map(_kind, chosen)) <= _TIER_NAMES.keys() - {usual}:
            raise ValueError(
                f"{where} has only the tier {' and '.join(map(repr, chosen))}, and no {usual}. "
                "Give a file that has them, or name the tier that holds them with tier=."
            )
        if len(chosen) > 1:
            raise ValueError(
                f"{where} holds the tiers {brief(names)}, whose events would add up. Choose with "
                f"tier={chosen[0]!r}, or list those that belong together."
            )
        return chosen
    chosen = []
    for wanted in _listed(tier):
        if len(found := _matching(names, wanted)) != 1:
            problem = "several tiers that could be" if found else "no tier"
            raise ValueError(f"{where} has {problem} {wanted!r}. Choose among {brief(names)}.")
        chosen += found
    return list(dict.fromkeys(chosen))


def _tier_column(table: pd.DataFrame, is_asked: bool, usual: str | None) -> Any:
    """Find the column that says which tier a row is from; a mere kind of event is no tier."""
    spellings = {str(name).casefold(): name for name in table}
    for name in [_TIER, *_TYPE_COLUMNS]:
        column = spellings.get(name.casefold())
        if column is not None and table[column].dtype.kind == "O":
            kinds = {_kind(str(value)) for value in table[column].dropna().unique()}
            if name == _TIER or is_asked or usual in kinds or len(kinds & _TIER_NAMES.keys()) > 1:
                return column
    return None


def _select_tier(table: pd.DataFrame, tier: Tier, usual: str | None, where: str) -> pd.DataFrame:
    """Keep one tier's rows, and never lay words and their phones over one another."""
    if not len(table):
        return table
    if (column := _tier_column(table, bool(_listed(tier)), usual)) is None:
        if _listed(tier):
            raise ValueError(
                f"{where} has no column of tiers, such as 'tier' or 'Type', in which to find "
                f"{tier!r}. Leave tier= out if all its rows are meant."
            )
        return table
    if table[column].isna().any():
        raise ValueError(f"{where} has rows with no tier in {column!r}. Fill them in or drop them.")
    # A row typed as "Phones" or "phones." must not fall out of its tier.
    spellings = table[column].astype(object).map(str)
    keys = spellings.str.strip(" .").str.casefold()
    tiers = spellings.groupby(keys.to_numpy()).transform("first")
    chosen = _choose_tiers(tiers.unique().tolist(), tier, usual, where)
    return table.assign(**{_TIER: tiers})[tiers.isin(chosen)]


def _select_segment(table: pd.DataFrame, onset: str, segment: Any) -> pd.DataFrame:
    """Keep one sound's rows, and never lay the events of several sounds over one another."""
    if segment is not None:
        # A spreadsheet may have saved segment 3 as "03" or "3.0".
        numbers = pd.to_numeric(table[_SEGMENT].astype(object), errors="coerce")
        chosen = table[_SEGMENT].astype(str).eq(str(segment))
        chosen |= numbers.eq(pd.to_numeric(segment, errors="coerce"))
        if not chosen.any():
            raise ValueError(
                f"No row has the segment {segment!r}. The table has "
                f"{brief(table[_SEGMENT].unique().tolist())}."
            )
        return table[chosen]
    if _SEGMENT in table and onset in table:
        spans = table.groupby(_SEGMENT, observed=True)[onset].agg(["min", "max"]).sort_values("min")
        if (spans["min"].to_numpy()[1:] < spans["max"].to_numpy()[:-1]).any():
            raise ValueError(
                f"The table holds {len(spans)} segments whose onsets overlap. Pass the rows of "
                f'one, or add "segment": {spans.index.tolist()[0]!r} to the record.'
            )
    return table
