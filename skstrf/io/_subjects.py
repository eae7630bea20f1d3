"""Data sets that read one subject at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from .._formats import read_table
from .._utils import brief


class Reader:
    """Reads the parts of one subject: a subclass has a method for each of `PARTS`."""

    PARTS = ("X", "y", "groups", "trials", "infos", "files")

    def __init__(self, subjects: Iterable[str], sfreq: float | None) -> None:
        self.subjects, self.sfreq = list(subjects), sfreq
        self._last: dict[str, tuple[Any, Any]] = {}

    def remember(self, kind: str, key: Any, read: Callable[[Any], Any]) -> Any:
        """Return ``read(key)``, keeping only the latest result of each kind."""
        latest = self._last.pop(kind, None)
        if latest is None or latest[0] != key:
            del latest
            latest = key, read(key)
        self._last[kind] = latest
        return latest[1]

    def latest(self, kind: str) -> Any:
        """Return what `remember` read last."""
        return self._last[kind][1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": {}}


class PerSubject(Mapping[str, Any]):
    """A mapping whose values are read from disk when they are asked for."""

    def __init__(self, reader: Reader, part: str) -> None:
        self._reader, self._part = reader, part

    def __getitem__(self, subject: str) -> Any:
        if subject not in self:
            raise KeyError(f"There is no subject {subject!r}. Choose one of {brief(list(self))}.")
        return getattr(self._reader, self._part)(subject)

    def __contains__(self, subject: object) -> bool:
        return subject in self._reader.subjects

    def __iter__(self) -> Iterator[str]:
        return iter(self._reader.subjects)

    def __len__(self) -> int:
        return len(self._reader.subjects)

    def __repr__(self) -> str:
        return f"<{self._part} of {brief(list(self), 4)}, read on demand>"


def _plain(subject: Any) -> str:
    """Make "sub-01", "Sub1", "01" and 1 equal."""
    return re.sub(r"^(sub-?)?0*(?=.)", "", str(subject).strip().lower())


def _match(label: Any, found: list[str]) -> str | None:
    exact = [name for name in found if name in (label, f"sub-{label}")]
    alike = exact or [name for name in found if _plain(name) == _plain(label)]
    return alike[0] if len(alike) == 1 else None


def select_subjects(wanted: Any, found: list[str], where: str) -> list[str]:
    """Return the subjects asked for, as the files spell them."""
    if wanted is None:
        return found
    wanted = [wanted] if isinstance(wanted, str | int) else list(wanted)
    matches = [_match(label, found) for label in wanted]
    if None in matches or not matches:
        missing = [label for label, match in zip(wanted, matches, strict=True) if not match]
        raise ValueError(
            f"{where} has no recording of the subject(s) {missing}. Choose from {brief(found, 50)}."
        )
    return list(dict.fromkeys(map(str, matches)))


def read_participants(path: Path | None, subjects: list[str]) -> pd.DataFrame:
    """Return a row for each subject, which is empty if the table lacks the subject."""
    index, key = pd.Index(subjects, name="subject"), ["participant_id"]
    if path is None:
        return pd.DataFrame(index=index)
    table = read_table(path, required=key, text=key, complete=key)
    labels = table.pop(key[0]).tolist()
    rows = [
        [row for row, label in enumerate(labels) if label == subject]
        or [row for row, label in enumerate(labels) if _match(label, subjects) == subject]
        for subject in subjects
    ]
    for subject, own in zip(subjects, rows, strict=True):
        if len(own) > 1:
            raise ValueError(f"{path} has {len(own)} rows for {subject}. Keep one.")
    return table.reindex([own[0] if own else -1 for own in rows]).set_axis(index)


def as_dataset(reader: Reader, participants: Path | None) -> Bunch:
    """Bundle the parts. The first subject who can be read gives ``info`` and the rate."""
    parts = {part: PerSubject(reader, part) for part in reader.PARTS}
    first_error = None
    for subject in reader.subjects:
        try:
            info = parts["infos"][subject]
        except (ValueError, OSError) as error:
            first_error = first_error or error
            continue
        reader.sfreq = float(info["sfreq"])
        table = read_participants(participants, reader.subjects)
        return Bunch(**parts, sfreq=reader.sfreq, info=info, participants=table)
    raise first_error or ValueError("There are no subjects to read.")
