"""Match the names of subjects, and read the table of participants."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from .._formats import read_table
from .._utils import brief
from ._links import check_fetched
from ._templates import NO_VALUE, as_values, spell

#: One subject or several, in any spelling: "sub-01", "01" or 1.
Subjects = str | int | Iterable[str | int] | None


def plain(subject: object) -> str:
    """Make "sub-01", "Sub1", "01" and 1 equal."""
    return re.sub(r"^(sub-?)?0*(?=.)", "", spell(subject).strip().lower())


def _matcher(found: Sequence[str]) -> Callable[[object], str | None]:
    """Return a function from a label to the one subject whom it can mean."""
    exact, alike = {spell(name): name for name in found}, defaultdict(list)
    for name in found:
        alike[plain(name)].append(name)

    def match(label: object) -> str | None:
        named = exact.get(label) or exact.get(f"sub-{label}") if isinstance(label, str) else None
        return named or (own[0] if len(own := alike[plain(label)]) == 1 else None)

    return match


def select_subjects(wanted: Subjects, found: list[str], where: str) -> list[str]:
    """Return the subjects asked for, as the files spell them."""
    if wanted is None:
        return found
    wanted = as_values(wanted)
    matches = list(map(_matcher(found), wanted))
    if None in matches or not matches:
        missing = [label for label, match in zip(wanted, matches, strict=True) if not match]
        raise ValueError(
            f"{where} has no recording of the subject(s) {missing}. Choose from {brief(found, 50)}."
        )
    return list(dict.fromkeys(map(str, matches)))


def find_participants(given: str | os.PathLike[str] | None, *folders: Path) -> Path | None:
    """Return the table that the user gave, or else the first in the folders."""
    if given is not None:
        return Path(given).expanduser().absolute()
    tables = (folder / f"participants.{suffix}" for folder in folders for suffix in ("tsv", "csv"))
    return next(filter(os.path.lexists, tables), None)


def read_participants(path: Path | None, subjects: list[str]) -> pd.DataFrame:
    """Return a row for each subject, which is empty if the table lacks the subject."""
    index, key = pd.Index(subjects, name="subject"), ["participant_id"]
    if path is None:
        return pd.DataFrame(index=index)
    table = read_table(check_fetched(path), required=key, text=key, complete=key)
    match, exact, alike = _matcher(subjects), defaultdict(list), defaultdict(list)
    for row, label in enumerate(table.pop(key[0])):
        exact[label].append(row)
        alike[match(label)].append(row)
    rows = [exact[subject] or alike[subject] for subject in subjects]
    for subject, own in zip(subjects, rows, strict=True):
        if len(own) > 1:
            raise ValueError(f"{path} has {len(own)} rows for {subject}. Keep one.")
    # R adds a column of row numbers without a name, and its NA must not become a group.
    table = table.drop(columns="Unnamed: 0", errors="ignore")
    table = table.mask(table.isin(NO_VALUE))
    return table.reindex([own[0] if own else -1 for own in rows]).set_axis(index)
