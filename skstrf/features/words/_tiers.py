"""Choose the tier of a TextGrid or a table: its words, its phones, or another level."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._formats import TIER_NAMES, read_textgrid, textgrid_tiers
from ..._inputs import FilePath
from ..._utils import brief

Tier = str | int | Sequence[str | int] | None

TIER = "tier"
# Columns in which the Montreal Forced Aligner and BIDS put the tier, but others a kind of event.
_TYPE_COLUMNS = ["Type", "trial_type"]
_POSITION = re.compile(r" #\d+$")  # after a name that several tiers share


def _distinct_names(path: FilePath) -> list[str]:
    names = textgrid_tiers(path)
    return [f"{name} #{k}" if names.count(name) > 1 else name for k, name in enumerate(names)]


def name_positions(tier: Tier, path: FilePath) -> Tier:
    """Replace the positions of a TextGrid's tiers by their names."""
    wanted = [] if tier is None else np.atleast_1d(np.array(tier, dtype=object)).tolist()
    if all(isinstance(each, str) for each in wanted):
        return tier
    names = dict(enumerate(_distinct_names(path)))
    if absent := [each for each in wanted if not isinstance(each, str) and each not in names]:
        raise ValueError(f"{path} has no tier {absent[0]!r}. Choose among {names}.")
    return [names.get(each, each) for each in wanted]


def tier_kinds(table: pd.DataFrame) -> set[str]:
    """Tell what the rows that were chosen hold, such as "words", if their tier is known."""
    return {_kind(str(name)) for name in table[TIER].unique()} if TIER in table else set()


def from_textgrid(path: FilePath, tier: Tier, usual: str | None) -> pd.DataFrame:
    """Read the chosen tiers into one table."""
    names = _distinct_names(path)
    chosen = _choose_tiers(names, tier, usual, str(path))
    tiers = [read_textgrid(path, names.index(name)).assign(**{TIER: name}) for name in chosen]
    return pd.concat(tiers, ignore_index=True).astype({TIER: pd.CategoricalDtype(chosen)})


def _kind(name: str) -> str:
    name = _POSITION.sub("", name).strip(" .").lower()
    return next((kind for kind, form in TIER_NAMES.items() if form.fullmatch(name)), name)


def _matching(names: list[str], wanted: str) -> list[str]:
    """Find a tier by its exact name, or else by what it holds: "Word" serves for "words"."""
    if wanted in names:
        return [wanted]
    if " - " in wanted or _POSITION.search(wanted):
        return []
    return [name for name in names if _kind(name) == _kind(wanted)]


def _listed(tier: Tier) -> list[str]:
    wanted = [] if tier is None else np.atleast_1d(np.array(tier, dtype=object)).tolist()
    if not all(isinstance(name, str) for name in wanted):
        raise ValueError(
            f"tier must be a name, a position in a TextGrid, or a list of them; got {brief(tier)}."
        )
    return wanted


def wants_another(table: pd.DataFrame, tier: Tier) -> bool:
    """Tell whether a table that an earlier step made lacks a tier that is asked for."""
    if TIER not in getattr(table, "columns", ()):
        return False
    names = list(table[TIER].astype("category").cat.categories)  # an empty tier keeps its name
    return not all(_matching(names, wanted) for wanted in _listed(tier))


def _choose_tiers(names: list[str], tier: Tier, usual: str | None, where: str) -> list[str]:
    if not _listed(tier):
        chosen = (_matching(names, usual) if usual else []) or names
        if usual and chosen and set(map(_kind, chosen)) <= TIER_NAMES.keys() - {usual}:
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
    for name in [TIER, *_TYPE_COLUMNS]:
        column = spellings.get(name.casefold())
        if column is not None and table[column].dtype.kind == "O":
            kinds = {_kind(str(value)) for value in table[column].dropna().unique()}
            if name == TIER or is_asked or usual in kinds or len(kinds & TIER_NAMES.keys()) > 1:
                return column
    return None


def select_tier(table: pd.DataFrame, tier: Tier, usual: str | None, where: str) -> pd.DataFrame:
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
    return table.assign(**{TIER: tiers})[tiers.isin(chosen)]
