"""A data set: one table with a row for each trial, and the signal that its rows point to."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from .._utils import brief
from ._resampling import Resampler
from ._stimuli import Stimuli, locate
from ._subjects import Subjects, select_subjects
from ._templates import Row, fill, is_missing

if TYPE_CHECKING:
    import mne

    from ..fmri import Places

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Described:
    """A subject's rows of the table, the channels of ``y``, and the files behind both."""

    table: pd.DataFrame
    info: "mne.Info | Places"
    files: list[Path]


class Source(ABC):
    """Makes each subject's rows of the table, and reads the trials that rows point to."""

    def __init__(self, stimuli: Stimuli, resampler: Resampler, participants: pd.DataFrame) -> None:
        self.stimuli, self.resampler, self.participants = stimuli, resampler, participants
        self.features: dict[str, list[str]] = {}
        self.unused_marks: set[str] = set()
        self._people: dict[str, Row] = {subject: {} for subject in participants.index}
        self._people |= participants.to_dict("index")
        self._described: dict[str, Described] = {}
        self._latest: dict[str, tuple[Hashable, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": {}}

    def participant(self, subject: str) -> Row:
        """Return a subject's row of the participants."""
        return self._people.get(subject, {})

    def path(self, recording: str) -> Path:
        """Return the whole path of a recording in the table."""
        return locate(self.stimuli.root, recording) or self.stimuli.root / recording

    def latest(self, kind: str, key: Any, read: Callable[[Any], _Value]) -> _Value:
        """Return ``read(key)``. Only the latest of each kind is kept, to bound the memory."""
        if kind not in self._latest or self._latest[kind][0] != key:
            self._latest.pop(kind, None)
            self._latest[kind] = key, read(key)
        return self._latest[kind][1]

    def described(self, subject: str) -> Described:
        """Describe a subject, and keep that."""
        if subject not in self._described:
            self._described[subject] = self.describe(subject)
        return self._described[subject]

    @abstractmethod
    def describe(self, subject: str) -> Described:
        """Make a subject's rows of the table."""

    @abstractmethod
    def X(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        """Return the stimulus of each row."""

    @abstractmethod
    def y(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        """Return the signal of each row."""

    def stimulus(self, row: Row) -> object:
        """Return what ``{stimulus}`` stands for."""
        sound = row.get("sound")
        return row.get("stimulus") if is_missing(sound) else PurePosixPath(str(sound)).stem

    def labels(self, rows: pd.DataFrame) -> pd.Series | None:
        """Return the column ``stimulus`` of `Dataset.trials`."""
        return rows["sound"] if rows["sound"].notna().any() else rows.get("stimulus")

    def groups(self, rows: pd.DataFrame) -> np.ndarray | None:
        """Label the rows, so that those of one stimulus are alike."""
        labels = self.labels(rows)
        return None if labels is None or labels.isna().any() else labels.to_numpy(object)


class PerSubject(Mapping[str, _Value]):
    """A mapping whose values are read from disk when they are asked for."""

    def __init__(self, subjects: list[str], read: Callable[[str], _Value], part: str) -> None:
        self._subjects, self._read, self._part = subjects, read, part

    def __getitem__(self, subject: str) -> _Value:
        if subject not in self:
            raise KeyError(f"There is no subject {subject!r}. Choose one of {brief(list(self))}.")
        return self._read(subject)

    def __contains__(self, subject: object) -> bool:
        return subject in self._subjects

    def __iter__(self) -> Iterator[str]:
        return iter(self._subjects)

    def __len__(self) -> int:
        return len(self._subjects)

    def __repr__(self) -> str:
        return f"<{self._part} of {brief(list(self), 4)}, read on demand>"


class Dataset:
    """A table with a row for each trial, and the trials that its rows point to.

    :func:`read_bids` and the other readers make it. ``X``, ``y``, ``groups``,
    ``trials``, ``infos`` and ``files`` map each subject to their trials, in the order of the table.
    They read a subject's files when asked, so a fault in those is raised then, for that subject
    alone. ``data["X"]`` is ``data.X``. See :doc:`/topics/files`.

    Attributes
    ----------
    X : mapping
        A record for each trial: ``duration`` in seconds, ``audio`` (a path) and ``events``. Those
        are the TextGrid or table named like the sound. If no sound has one, they are the other
        events during the trial, timed from its start. For CND, a DataFrame (n_times, n_features).
    y : mapping
        A DataFrame (n_times, n_channels) for each trial, in MNE's units, such as volts, or in a CND
        file's own. Bad channels and spans are NaN.
    groups : mapping
        Each trial's sound, or else its ``stimulus``; for CND, its ``stimIdxs``. None without any.
    trials : mapping
        The subject's rows of `table`, with the recording's whole path as ``file``, and the sound
        as ``stimulus``.
    infos : mapping
        The ``mne.Info`` of the columns of ``y``; for fMRI, their :class:`~skstrf.fmri.Places`.
    files : mapping
        The paths on which the subject's data depend.
    subjects : list of str
        Such as ``"sub-01"``.
    participants : DataFrame
        The table of participants, indexed by subject.
    sfreq : float
        The rate of ``y`` in Hz.
    info : mne.Info
        That of the first subject who can be read.
    features : dict
        For CND, the columns of each feature set. Otherwise empty.
    root, stimuli : Path
        The folders of the data and of the sounds.
    unused_marks : set of str
        The marks that started no trial, in the recordings that have been read so far.
    """

    def __init__(
        self,
        source: Source,
        subjects: list[str],
        kept: Mapping[str, list[int] | Exception] | None = None,
    ) -> None:
        # For each subject, ``kept`` has the trials that a query chose, or why it could not.
        self._source, self._kept, self.subjects = source, kept or {}, list(subjects)
        self.root, self.stimuli = source.stimuli.root, source.stimuli.folder
        self.participants = source.participants.loc[self.subjects]
        self.features, self.unused_marks = source.features, source.unused_marks
        self.X = PerSubject(self.subjects, self._X, "X")
        self.y = PerSubject(self.subjects, self._y, "y")
        self.groups = PerSubject(self.subjects, self._groups, "groups")
        self.trials = PerSubject(self.subjects, self._trials, "trials")
        self.infos = PerSubject(self.subjects, self._info, "infos")
        self.files = PerSubject(self.subjects, self._files, "files")
        faults: list[Exception] = []
        for subject in self.subjects:
            try:
                self._first = source.described(subject)
                break
            except (ValueError, OSError) as error:
                faults = faults or [error]
        else:
            raise faults[0]
        self.info: mne.Info = self._first.info.copy()
        self.sfreq = float(self.info["sfreq"])

    def __getitem__(self, name: str) -> Any:
        if name not in dir(self):
            raise KeyError(name)
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"<Dataset of {brief(self.subjects, 4)} in {self.root}, at {self.sfreq:g} Hz>"

    def _check_sounds(self, table: pd.DataFrame, other: pd.DataFrame) -> None:
        if not self.features and table["sound"].isna().all() and other["sound"].notna().any():
            raise ValueError(
                f"No event of {self.root / table['recording'].iloc[0]} starts a sound, though "
                f"those of {other['subject'].iloc[0]} do. Name its sounds as theirs are, describe "
                "the trials with start and sound, or leave the subject out."
            )

    def _described(self, subject: str) -> Described:
        own = self._source.described(subject)
        if not np.isclose(own.info["sfreq"], self.sfreq, rtol=1e-7, atol=0):
            raise ValueError(
                f"{self.root / own.table['recording'].iloc[0]} is sampled at {own.info['sfreq']:g} "
                f"Hz, but the first recording at {self.sfreq:g} Hz. Give sfreq, to resample all to "
                "one rate."
            )
        self._check_sounds(own.table, self._first.table)
        return own

    def _rows(self, subject: str) -> pd.DataFrame:
        table, kept = self._described(subject).table, self._kept.get(subject)
        if isinstance(kept, Exception):
            raise kept
        rows = table if kept is None else table[table["trial"].isin(kept)]
        return rows.reset_index(drop=True)

    def _X(self, subject: str) -> np.ndarray:
        return self._source.X(subject, self._rows(subject))

    def _y(self, subject: str) -> np.ndarray:
        return self._source.y(subject, self._rows(subject))

    def _groups(self, subject: str) -> np.ndarray | None:
        return self._source.groups(self._rows(subject))

    def _trials(self, subject: str) -> pd.DataFrame:
        rows = self._rows(subject)
        if (labels := self._source.labels(rows)) is not None:
            rows["stimulus"] = labels
        paths = {name: str(self._source.path(name)) for name in set(rows["recording"])}
        return rows.assign(file=rows["recording"].map(paths))

    def _info(self, subject: str) -> "mne.Info":
        return self._described(subject).info.copy()

    def _files(self, subject: str) -> list[Path]:
        return list(self._described(subject).files)

    @property
    def table(self) -> pd.DataFrame:
        """The trials of all subjects, a row for each. It raises the first subject's fault.

        Its first columns are ``subject``, ``recording`` (from ``root``), ``onset`` and ``duration``
        in seconds, ``sound`` (within ``stimuli``) and ``trial``.
        """
        tables = [self._rows(subject) for subject in self.subjects]
        for other in tables:
            self._check_sounds(tables[0], other)
        return pd.concat(tables, ignore_index=True)

    def select(self, subjects: Subjects) -> "Dataset":
        """Keep some of the subjects.

        Parameters
        ----------
        subjects : str, int or sequence
            In any spelling, such as ``"sub-01"``, ``"01"`` or ``1``.

        Returns
        -------
        Dataset
        """
        chosen = select_subjects(subjects, self.subjects, str(self.root))
        return Dataset(self._source, chosen, self._kept)

    def query(self, expr: str) -> "Dataset":
        """Keep some of the trials. They keep their numbers, and a subject without any is left out.

        Parameters
        ----------
        expr : str
            A condition on the columns of `table` and of ``participants``, as for
            :meth:`pandas.DataFrame.query`: ``"session == '02' and duration > 10"``.

        Returns
        -------
        Dataset
        """
        tables = []
        kept: dict[str, list[int] | Exception] = {}
        for subject in self.subjects:
            try:
                tables.append(self._rows(subject))
            except (ValueError, OSError) as error:
                kept[subject] = error.with_traceback(None)
        table = pd.concat(tables, ignore_index=True)
        people = self.participants.drop(columns=table.columns, errors="ignore")
        table = table.join(people, on="subject")
        try:
            rows = table.query(expr, level=1)
        except NameError as error:
            raise ValueError(f"{expr!r}: {error}. The columns are {list(table)}.") from error
        if not len(rows):
            raise ValueError(
                f"No trial has {expr!r}. Entities such as run are text, and need quotes."
            )
        kept |= {subject: list(own) for subject, own in rows.groupby("subject")["trial"]}
        return Dataset(self._source, [name for name in self.subjects if name in kept], kept)

    def fill(self, template: str, row: Row) -> str:
        """Fill a template such as ``"words/{stimulus}_{run}.tsv"`` for one trial.

        Parameters
        ----------
        template : str
            Python's format syntax, over the names of columns. ``{stimulus}`` is the sound's name
            without its suffix, or CND's number.
        row : mapping or Series
            A row of `table`. The subject's row of ``participants`` adds to it.

        Returns
        -------
        str
        """
        cells = {**self._source.participant(row.get("subject", "")), **row}
        if not is_missing(stimulus := self._source.stimulus(cells)):
            cells["stimulus"] = stimulus
        return fill(template, cells)

    def find_sound(self, name: str) -> os.PathLike[str]:
        """Find a sound, an array or a table of words.

        Parameters
        ----------
        name : str
            Its path within ``stimuli``, or from ``root``.

        Returns
        -------
        path-like
            For an array, it carries ``sound_variable`` and ``sound_sfreq``.
        """
        return self._source.stimuli.find(name)
