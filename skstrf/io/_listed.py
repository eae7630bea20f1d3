"""Read the user's own table of trials."""

import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .._formats import read_table
from ._keys import Keys
from ._links import check_fetched
from ._stimuli import Stimuli, locate
from ._table import Starts
from ._templates import NO_VALUE, comparable, spell

#: A table of trials, or its path.
Trials: TypeAlias = str | os.PathLike[str] | pd.DataFrame | None

_TEXT = ["recording", "subject", "sound", "stim_file", "stimulus", "session", "task", "run"]


def read_listed(trials: Trials, root: Path) -> tuple[dict[Path, pd.DataFrame], str]:
    """Return each recording's rows, indexed by their place from 0, and the table's name."""
    origin = "The table of trials"
    if isinstance(trials, str | os.PathLike):
        origin = str(trials := check_fetched(Path(trials).expanduser()))
    needed = ["recording", "onset"]
    options: dict[str, Any] = {"numeric": ["onset", "duration"], "text": _TEXT}
    table = read_table(trials, required=needed, complete=needed, **options).reset_index(drop=True)
    # R adds a column of row numbers without a name.
    table = table.drop(columns="Unnamed: 0", errors="ignore").rename(columns=str)
    for name in table.columns.intersection(_TEXT):
        cells = [spell(cell) for cell in table[name]]
        table[name] = [np.nan if cell in ("", *NO_VALUE) else cell for cell in cells]
    paths = {}
    for index, name in table["recording"].drop_duplicates().items():
        paths[name] = locate(root, spell(name))
        if paths[name] is None or paths[name] == root:
            raise FileNotFoundError(
                f"{origin}, row {index + 1}: there is no recording {name!r} in {root}. Write its "
                "path from that folder, with its suffix."
            )
    groups = table.groupby([str(paths[name]) for name in table["recording"]], sort=False)
    return {Path(path): rows.drop(columns="recording") for path, rows in groups}, origin


def check_sounds(table: pd.DataFrame, keys: Keys, stimuli: Stimuli, origin: str) -> None:
    """Refuse a table whose column of sounds has yet to be completed."""
    if keys.sound is not None or "sound" not in table:
        return
    is_empty = table["sound"].isna().sort_index()
    if is_empty.any() and (not is_empty.all() or stimuli.has_sounds()):
        raise ValueError(
            f"{origin}, row {is_empty.idxmax() + 1}: sound is empty ({is_empty.sum()} such rows "
            f"in all). Name the file in {stimuli.folder} that was played, or remove the row. For "
            "a study of events alone, write sound = false."
        )


def own_numbers(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Keep a subject's ``trial`` if it tells the rows apart. If not, it is only another column."""
    rows = pd.concat([table.drop_duplicates() for table in tables])
    if "trial" not in rows:
        return tables
    numbers = [comparable(cell) for cell in rows["trial"]]
    if all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers):
        return [table.assign(trial=table["trial"].map(comparable).astype(int)) for table in tables]
    tables = [table.drop(columns="events_trial", errors="ignore") for table in tables]
    return [table.rename(columns={"trial": "events_trial"}) for table in tables]


def listed_starts(rows: pd.DataFrame, keys: Keys, origin: str) -> Starts:
    """Take each row of the user's table for the start of a trial."""
    column = rows.get("sound", rows.get("stim_file")) if keys.sound is None else None
    sounds = [None] * len(rows) if column is None else [spell(cell) or None for cell in column]
    rows = rows.rename(columns={} if "events_file" in rows else {"file": "events_file"})
    return Starts(rows, pd.Series(sounds, rows.index, object), "listed", origin)


def restated(events: pd.DataFrame, trials: pd.DataFrame) -> np.ndarray:
    """Tell which events are rows of a table of trials: all their cells are there but duration."""
    columns = {
        name: f"events_{name}" if f"events_{name}" in trials else name
        for name in events
        if name not in ("onset", "duration")
    }
    is_row = np.zeros(len(events), bool)
    if not len(trials) or not columns or not set(columns.values()) <= set(trials):
        return is_row

    def keys(table: pd.DataFrame, names: list[str]) -> list[tuple[object, ...]]:
        cells = (map(comparable, table[name]) for name in names)
        # A spreadsheet keeps fewer digits.
        return list(zip(table["onset"].round(6), *cells, strict=True))

    near = events["onset"].round(6).isin(trials["onset"].round(6)).to_numpy()
    known = set(keys(trials, list(columns.values())))
    is_row[near] = [key in known for key in keys(events[near], list(columns))]
    return is_row
