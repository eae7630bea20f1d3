"""What all predictors share: from a trial to a record, and from a record to frames."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from sklearn.base import clone

from ...._formats import EVENT_SUFFIXES, ArrayFile, MissingRate, audio_duration, audio_shape
from ...._storage import ResultStore, fingerprint
from ..._work import Piece, Result
from .._data import Recordings, Trial
from .._study_file import Kind, PredictorKeys, Problems

#: Seconds by which a file may miss its trial's length, as a logged duration may in skstrf.io.
LENGTH_TOLERANCE = 0.1
# A predictor with more columns than this is shown as an image only.
_MOST_CURVES = 4
# Of frames that are kept in memory for the next subject.
_KEPT_BYTES = 128 * 2**20

#: All that a trial's frames depend on: files, tables and numbers. Where frames are asked for,
#: ``subject`` says from whose stimuli components are learned.
Record = dict[str, Any]
File = os.PathLike[str]


class Sources:
    """Where a study's predictors come from, and what is known of their files."""

    def __init__(self, recordings: Recordings, base: Path, store: ResultStore) -> None:
        self.recordings, self.base, self.store = recordings, base, store
        self.frames = LRUCache[Hashable, np.ndarray](_KEPT_BYTES, lambda frames: frames.nbytes)
        self.digest: Callable[..., str] = cache(_digest_file)
        self.seconds: Callable[..., float | None] = cache(_seconds)
        self.shape: Callable[..., tuple[int, int, float]] = cache(audio_shape)


def _digest_file(file: File) -> str:
    part = [file.variable, file.sfreq] if isinstance(file, ArrayFile) else []
    return fingerprint([Path(file), *part])


def _seconds(file: File | None) -> float | None:
    """Return a stimulus's length, if its file states one."""
    if file is None or Path(file).suffix in EVENT_SUFFIXES:
        return None
    try:
        return audio_duration(file)
    except MissingRate:
        return None


class Predictor:
    """One entry of ``[predictors]``.

    It is shown every trial (`register`), checks its settings and names its ``columns`` (`check`),
    lists the work that is worth storing (`pieces`), and then gives any record's `frames`.
    ``other`` is the predictor that it is made from.
    """

    def __init__(
        self,
        name: str,
        spec: PredictorKeys,
        kind: Kind,
        sources: Sources,
        other: "Predictor | None",
    ) -> None:
        self.name, self.spec, self.kind, self.sources, self.other = name, spec, kind, sources, other
        self.data, self.sfreq = sources.recordings.data, sources.recordings.sfreq
        #: The distinct records, by their digests. Many trials may share one.
        self.records: dict[str, Record] = {}
        #: The digests of each subject's records.
        self.heard: dict[str, set[str]] = {}
        self.columns = [name]
        self._is_comparable = True
        #: The same predictor from each layer of a pretrained model, if several are compared.
        self.layers: dict[int, Predictor] = {}
        self.step: Any = None
        #: The revision of a pretrained model.
        self.version: str | None = None
        #: Which of several layers its own frames are.
        self.layer: int | None = None

    @property
    def n_curves(self) -> int:
        """How many time courses show its kernel. With none, an image does."""
        return 1 if self.kind.summed else len(self.columns) * (len(self.columns) <= _MOST_CURVES)

    @property
    def is_acoustic(self) -> bool:
        """Whether it is computed from a waveform."""
        return self.other.is_acoustic if self.other else self.kind.source in ("sound", "speech")

    @property
    def is_comparable(self) -> bool:
        """Whether each column means the same in all subjects, so that kernels can be averaged.

        Components that were learned from different stimuli may not.
        """
        return self._is_comparable and (self.other is None or self.other.is_comparable)

    def sound(self, trial: Trial) -> File | None:
        """Find the stimulus that this predictor describes: its own ``sound``, or the trial's."""
        if self.spec.sound:
            return self.data.find_sound(self.data.fill(self.spec.sound, trial.row))
        return self.data.find_sound(trial.sound) if trial.sound else None

    def fill(self, template: str, trial: Trial) -> str:
        """Fill in a template, in which ``{stimulus}`` names this predictor's sound."""
        row = dict(trial.row)
        if self.spec.sound:
            row["sound"] = row["stimulus"] = self.data.fill(self.spec.sound, trial.row)
        return self.data.fill(template, row)

    def file(self, trial: Trial) -> Path:
        """Find the trial's ``file``."""
        assert self.spec.file is not None
        path = self.sources.base / Path(self.fill(self.spec.file, trial)).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}. Put it there, or correct file.")
        return path

    def channel(self, trial: Trial) -> int | None:
        """Return the trial's ``channel``."""
        if not isinstance(self.spec.channel, str):
            return self.spec.channel
        if not (text := self.fill(self.spec.channel, trial)).isdecimal():
            raise ValueError(
                f"channel is {text!r} in trial {trial.row['trial']} of {trial.row['subject']}, "
                "but channels are counted from 0. Recode it with columns in [data]."
            )
        return int(text)

    def digest(self, record: Record) -> str:
        """Return a digest of a record, in which files count by their content."""
        of = self.sources.digest
        parts = {k: of(v) if isinstance(v, os.PathLike) else v for k, v in record.items()}
        parts.pop("subject", None)
        return fingerprint(parts)

    def name_columns(self, names: Sequence[object]) -> None:
        """Name the columns after the predictor."""
        self.columns = [self.name] if len(names) == 1 else [f"{self.name}[{n}]" for n in names]

    def register(self, trial: Trial) -> None:
        """Check that the trial has what this predictor needs."""
        record = self.record(trial)
        self.records.setdefault(digest := self.digest(record), record)
        self.heard.setdefault(trial.row["subject"], set()).add(digest)

    def lowest_rates(self) -> dict[str | None, float]:
        """Give the lowest rate among each subject's sounds, and under None among all."""
        sounds = {digest: own["audio"] for digest, own in self.records.items() if "audio" in own}
        rates = {digest: self.sources.shape(sound)[2] for digest, sound in sounds.items()}
        usual = min(rates.values(), default=self.sfreq)
        return {None: usual} | {
            subject: min((rates[digest] for digest in digests & set(rates)), default=usual)
            for subject, digests in self.heard.items()
        }

    def frames_of(self, trial: Trial) -> np.ndarray:
        """Return a trial's frames, which subjects who heard the same share."""
        record, subject = self.record(trial), trial.row["subject"]
        key = self.name, self.layer, self.digest(record), frozenset(self.heard[subject])
        if (frames := self.sources.frames.get(key)) is None:
            frames = np.asarray(self.frames(record | {"subject": subject}), float)
            if frames.nbytes <= _KEPT_BYTES:
                self.sources.frames[key] = frames
        return frames

    def record(self, trial: Trial) -> Record:
        """Return all that a trial's frames depend on."""
        assert self.other is not None
        return self.other.record(trial)

    def check(self, problems: Problems) -> None:
        """Check the settings and the files, and name the columns."""
        raise NotImplementedError

    def pieces(self) -> Iterator[Piece]:
        """Yield the slow work. The first of a piece's arguments is its function."""
        return iter(())

    def prepare(self) -> None:
        """Learn what must be the same for all of a subject's trials, once the pieces are stored."""

    def frames(self, record: Record) -> np.ndarray:
        """Return (n_times, n_columns) at the study's rate, for at least about the trial."""
        raise NotImplementedError


class Stored(Predictor):
    """A predictor whose ``step`` is too slow to run again."""

    @staticmethod
    def compute(step: Any, record: Record) -> Result:
        """Run a record through the step."""
        raise NotImplementedError

    def step_for(self, record: Record) -> Any:
        """Return the step that a record goes through."""
        return self.step

    def _piece(self, record: Record) -> Piece:
        step = self.step_for(record)
        settings = {"step": clone(step), "version": self.version, "input": self.digest(record)}
        key = self.spec.kind, fingerprint(settings)[:16]
        return Piece(key, settings, (self.compute, step, record))

    def pieces(self) -> Iterator[Piece]:
        """Yield a piece for each record."""
        return map(self._piece, self.records.values())

    def load(self, record: Record) -> Result:
        """Return a record's result, from the store if it is there."""
        piece = self._piece(record)
        return self.sources.store.load(piece.name, piece.settings) or self.compute(
            *piece.arguments[1:]
        )


class FromFrames(Predictor):
    """A predictor that is made from another's frames."""

    def check(self, problems: Problems) -> None:
        """Fit the step to the other's number of columns."""
        assert self.other is not None
        self.step = self.kind.transformer()(self.sfreq, **self.spec.options)
        self.step.fit(np.zeros((2, len(self.other.columns))))
        self.name_columns(self.step.get_feature_names_out())

    def frames(self, record: Record) -> np.ndarray:
        """Transform the other's frames."""
        assert self.other is not None
        return self.step.transform(np.asarray(self.other.frames(record)))


class FromSum(Predictor):
    """The weighted sum of another predictor's columns."""

    def check(self, problems: Problems) -> None:
        """Count the weights."""
        assert self.other is not None
        if self.spec.weights is not None and len(self.spec.weights) != len(self.other.columns):
            raise ValueError(f"weights needs a number for each of {self.other.columns}.")

    def frames(self, record: Record) -> np.ndarray:
        """Add the other's columns."""
        assert self.other is not None
        frames = np.asarray(self.other.frames(record), dtype=float)
        return (frames * (self.spec.weights or 1)).sum(axis=1, keepdims=True)


def is_as_long(seconds: float, other: float | None, sfreq: float) -> bool:
    """Tell whether two lengths agree but for rounding."""
    return other is not None and abs(seconds - other) <= max(LENGTH_TOLERANCE, 2 / sfreq)
