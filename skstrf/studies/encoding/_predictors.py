"""Make the predictors of a study file, each sound's only once."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch

from ... import features, io
from ..._engine import n_frames
from ..._formats import audio_duration, read_table
from ..._inputs import object_array
from ..._storage import ResultStore, fingerprint
from ..._utils import brief, import_optional
from .._work import Piece, Result
from ._file import Problems, suggest
from ._kinds import KINDS
from ._recordings import Recordings, Trial

# Seconds by which a file may miss its trial's length, as a logged duration may in skstrf.io.
_LENGTH_TOLERANCE = 0.1
_ANNOTATIONS = (".TextGrid", ".textgrid", ".tsv", ".csv")

Record = dict[str, Any]


class Predictor:
    """One entry of ``[predictors]``.

    It is shown every trial (`register`), checks its settings and names its ``columns`` (`check`),
    lists the work that is worth storing (`pieces`), and then gives any trial's `frames`.
    """

    def __init__(self, name: str, spec: Bunch, context: Bunch) -> None:
        self.name, self.spec, self.context, self.kind = name, spec, context, KINDS[spec.kind]
        self.sfreq: float = context.recordings.sfreq
        #: What the frames are made from, by its digest. Many trials may share one.
        self.records: dict[str, Record] = {}
        self.columns = [name]
        self.step: Any = None
        #: The revision of a language model.
        self.version: str | None = None

    def _record(self, trial: Trial) -> Record:
        """Return all that a trial's frames depend on."""
        return {}

    def _digest(self, record: Record) -> str:
        digest_of = self.context.digest_of
        return fingerprint(
            {k: digest_of(v) if isinstance(v, Path) else v for k, v in record.items()}
        )

    def _name_columns(self, names: Any) -> None:
        self.columns = [self.name] if len(names) == 1 else [f"{self.name}[{n}]" for n in names]

    def _file(self, trial: Trial) -> Path:
        """Fill in the pattern ``file`` for a trial."""
        fields = {"subject": trial.subject, "stimulus": trial.stimulus, "trial": trial.number}

        def fill(match: re.Match[str]) -> str:
            if match[1] not in fields:
                raise ValueError(f"file cannot hold {match[0]}. {suggest(match[1], fields)}")
            if fields[match[1]] is None:
                raise ValueError("the trials have no stimulus. Use {subject} and {trial} in file.")
            return str(fields[match[1]])

        path = self.context.base / Path(re.sub(r"\{(\w+)\}", fill, self.spec.file)).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}. Put it there, or correct file.")
        return path

    def register(self, trial: Trial) -> None:
        """Check that the trial has what this predictor needs."""
        record = self._record(trial)
        self.records.setdefault(self._digest(record), record)

    def check(self, problems: Problems) -> None:
        """Check the settings and the files, and name the columns."""

    def pieces(self) -> Iterator[Piece]:
        """Yield the slow work, for `compute`."""
        return iter(())

    def prepare(self) -> None:
        """Learn what must be the same for all trials, once the pieces are stored."""

    def frames(self, trial: Trial) -> np.ndarray:
        """Return an array of about (the trial's samples, columns)."""
        raise NotImplementedError


class _Stored(Predictor):
    """A predictor whose ``step`` is too slow to run again."""

    def _piece(self, digest: str) -> Piece:
        settings = {"step": clone(self.step), "version": self.version, "input": digest}
        arguments = self.step, self.records[digest]
        return Piece((self.spec.kind, fingerprint(settings)[:16]), settings, arguments)

    def pieces(self) -> Iterator[Piece]:
        return map(self._piece, self.records)

    def _load(self, digest: str) -> Result:
        piece, store = self._piece(digest), self.context.store
        return store.load(piece.name, piece.settings) or compute(*piece.arguments)


def compute(step: Any, record: Record) -> Result:
    """Run a sound through a transformer, or a table of words through a language model."""
    if "audio" in record:
        return {"values": np.asarray(clone(step).fit_transform([record["audio"]])[0])}
    table = step.transform([record])[0]["events"]
    values = np.array(table[step.get_feature_names_out()[0]].tolist(), dtype=np.float32)
    onsets = table[step.onset_column].to_numpy(float)
    return {"onsets": onsets, "values": values if values.ndim == 2 else values[:, None]}


def _check_length(path: Path, seconds: float, trial: Trial, sfreq: float, advice: str) -> None:
    if abs(seconds - trial.duration) > max(_LENGTH_TOLERANCE, 2 / sfreq):
        raise ValueError(
            f"{path} lasts {seconds:.2f} s, but its trial lasts {trial.duration:.2f} s. {advice}"
        )


class _FromSound(_Stored):
    def _record(self, trial: Trial) -> Record:
        if "audio" not in trial.record:
            raise ValueError(_no_sound(trial, self.context.recordings))
        path = trial.record["audio"]
        advice = "Check that it is the sound that was played, and the rate of the recording."
        _check_length(path, audio_duration(path), trial, self.sfreq, advice)
        return {"audio": path}

    def check(self, problems: Problems) -> None:
        import soundfile

        # At one rate, a band has the same frequencies in every sound.
        rate = min(soundfile.info(record["audio"]).samplerate for record in self.records.values())
        self.step = self.kind.transformer()(rate, self.sfreq, progress=False, **self.spec.options)
        sound = next(iter(self.records.values()))["audio"]
        self._name_columns(clone(self.step).fit([sound]).get_feature_names_out())

    def frames(self, trial: Trial) -> np.ndarray:
        return self._load(self._digest(self._record(trial)))["values"]


def _no_sound(trial: Trial, recordings: Recordings) -> str:
    folder, form = recordings.stimuli, recordings.spec.format
    if form == "bids":
        return f"no row of events.tsv has a sound as its stim_file. Name those of {folder} there."
    if trial.stimulus is not None:
        return (
            f"there is no sound {folder / trial.stimulus}.wav. Put it there, or name it in [data], "
            f'as in sounds = {{ "{trial.stimulus}" = "story.wav" }}.'
        )
    marks = sorted(recordings.unused_marks)
    return (
        f"no mark in a recording is named after a sound in {folder}; the marks are {brief(marks)}. "
        "Give the sounds' folder in [data] as stimuli, and say which mark starts which, as in "
        f'sounds = {{ "{marks[0] if marks else 1}" = "story.wav" }}.'
    )


class _FromEvents(Predictor):
    def _record(self, trial: Trial) -> Record:
        spec, events = self.spec, trial.record.get("events")
        if spec.file:
            events = self._file(trial)
            if spec.stimulus_column:
                events = self._rows(events, trial)
            elif "{" not in spec.file and self.context.n_stimuli > 1:
                raise ValueError(
                    f"{events} would serve every stimulus. Put {{stimulus}} in file, or name the "
                    "column that says which stimulus a row belongs to with stimulus_column."
                )
        elif events is None and "audio" in trial.record:
            beside = map(trial.record["audio"].with_suffix, _ANNOTATIONS)
            events = next(filter(Path.is_file, beside), None)
        if events is None:
            usual = self.context.recordings.stimuli / f"{trial.stimulus}.TextGrid"
            raise FileNotFoundError(
                f"There is no {usual}, nor a table of that name. Put one there, or say where it "
                'is, as in file = "aligned/{stimulus}.TextGrid".'
            )
        return {"events": events, "duration": trial.duration}

    def _rows(self, path: Path, trial: Trial) -> pd.DataFrame:
        table, column = (
            self.context.table_of(path, self.spec.stimulus_column),
            self.spec.stimulus_column,
        )
        labels = table[column].str.replace(r"\.[A-Za-z]\w*$", "", regex=True)
        # A spreadsheet saves "03" as 3.
        same = pd.to_numeric(labels, errors="coerce") == pd.to_numeric(trial.stimulus, "coerce")
        if not (rows := same | (labels == trial.stimulus)).any():
            raise ValueError(
                f"{path} has no row whose {column} is {trial.stimulus!r}; it has "
                f"{brief(labels.unique())}. Name the stimuli there as their sounds are named."
            )
        return table[rows].reset_index(drop=True)

    def _try(self, step: Any, problems: Problems) -> None:
        """Run each record through a fitted step, so that every faulty file is named."""
        for record in self.records.values():
            with problems.caught():
                step.transform([record])

    def check(self, problems: Problems) -> None:
        columns = {"predictors": self.spec.columns} if self.spec.get("columns") else {}
        step = self.kind.transformer()(self.sfreq, **columns, **self.spec.options)
        self.impulses = step.fit(list(self.records.values()))
        self._name_columns(step.get_feature_names_out())
        self._try(step, problems)

    def frames(self, trial: Trial) -> np.ndarray:
        return self.impulses.transform([self._record(trial)])[0]


class _FromWords(_FromEvents, _Stored):
    def check(self, problems: Problems) -> None:
        options, count = dict(self.spec.options), self.spec.get("n_components") or 1
        if (folder := self.context.base / str(options.get("model"))).is_dir():
            options["model"] = str(folder.resolve())
        self.step = self.kind.transformer()(outputs=self.spec.kind, progress=False, **options)
        self._name_columns(range(count))
        is_grid = str(self.records[next(iter(self.records))]["events"]).lower().endswith("textgrid")
        tier = self.step.tier or ("words" if is_grid else None)
        onsets = features.EventImpulses(self.sfreq, tier=tier, onset_column=self.step.onset_column)
        self._try(onsets.fit(list(self.records.values())), problems)
        if not find_spec("transformers"):
            import_optional("transformers", extra="lm")

    def pieces(self) -> Iterator[Piece]:
        self.version = self.step.fit().revision_
        return super().pieces()

    def prepare(self) -> None:
        self.words = {digest: self._load(digest) for digest in self.records}
        if count := self.spec.get("n_components"):
            from sklearn.decomposition import PCA

            # This reads no recording, so it cannot carry one into the training folds.
            vectors = [self.words[digest]["values"] for digest in sorted(self.words)]
            pca = PCA(count, svd_solver="full").fit(np.concatenate(vectors))
            for words in self.words.values():
                words["values"] = pca.transform(words["values"])

    def frames(self, trial: Trial) -> np.ndarray:
        words = self.words[self._digest(self._record(trial))]
        table = pd.DataFrame(
            {"onset": words["onsets"], "value": object_array(list(words["values"]))}
        )
        step = features.EventImpulses(self.sfreq, predictors="value")
        return step.fit_transform([{"events": table, "duration": trial.duration}])[0]


class _FromFrames(Predictor):
    def check(self, problems: Problems) -> None:
        self.other = self.context.predictors[self.spec.of]
        self.step = self.kind.transformer()(self.sfreq, **self.spec.options)
        self.step.fit(np.zeros((2, len(self.other.columns))))
        self._name_columns(self.step.get_feature_names_out())

    def frames(self, trial: Trial) -> np.ndarray:
        return self.step.transform(np.asarray(self.other.frames(trial)))


class _FromArray(Predictor):
    def _record(self, trial: Trial) -> Record:
        return {"file": self._file(trial), "duration": trial.duration}

    def _read(self, path: Path) -> pd.DataFrame:
        if path.suffix.lower() != ".npy":
            table = read_table(path)
            if pd.to_numeric(table.columns, errors="coerce").notna().all():
                raise ValueError(f"{path} starts with numbers. Add a first row of column names.")
        else:
            try:
                table = pd.DataFrame(np.load(path, allow_pickle=False))
            except (ValueError, EOFError) as error:
                raise ValueError(f"{path} is not an array of (time, columns): {error}") from error
        values = table.apply(pd.to_numeric, errors="coerce").astype(float)
        if not (finite := np.isfinite(values).all()).all():
            raise ValueError(
                f"{path}: column {finite.idxmin()!r} has a cell that is empty or is not a finite "
                "number. Fill it in, for example with 0 where nothing happens."
            )
        return values

    def check(self, problems: Problems) -> None:
        layouts, rate = {}, self.spec.sfreq
        for record in self.records.values():
            with problems.caught():
                path, seconds = record["file"], record["duration"]
                table = self._read(path)
                advice = (
                    f"Its {len(table)} rows were read at sfreq = {rate:g}, and would fit at "
                    f"{len(table) / seconds:.4g} Hz. Correct sfreq, and keep time down the rows."
                )
                _check_length(
                    path, len(table) / rate, Trial("", 0, None, seconds, {}), rate, advice
                )
                layouts[tuple(table.columns)] = path
        if len(layouts) > 1:
            first, second, *_ = layouts.values()
            raise ValueError(f"{first} and {second} differ in their columns. Give all the same.")
        self._name_columns(next(iter(layouts), [0]))

    def frames(self, trial: Trial) -> np.ndarray:
        values, rate = self._read(self._file(trial)).to_numpy(), self.spec.sfreq
        count = n_frames(len(values), rate, self.sfreq)
        return io.Resampler.of(self.sfreq, None)(values, rate, 0, count)


class _FromFolder(Predictor):
    def _names(self) -> list[str]:
        sets = self.context.recordings.data.get("features")
        if sets is None:
            raise ValueError('the kind "cnd" needs format = "cnd" in [data].')
        if self.spec.name not in sets:
            advice = suggest(self.spec.name, sets)
            raise ValueError(f"the folder has no feature set {self.spec.name!r}. {advice}")
        return sets[self.spec.name]

    def register(self, trial: Trial) -> None:
        names = self._names()
        if trial.frames is None or not set(names) <= set(trial.frames):
            raise ValueError(f"the stimuli of {trial.subject} lack this feature set. Add it.")
        if not np.isfinite(trial.frames[names].to_numpy()).all():
            raise ValueError(
                f"it is NaN or infinite in trial {trial.number} of stim.data. Fill it in, for "
                "example with 0 where nothing happens."
            )

    def check(self, problems: Problems) -> None:
        self._name_columns(range(len(self._names())))

    def frames(self, trial: Trial) -> np.ndarray:
        assert trial.frames is not None
        return trial.frames[self._names()].to_numpy()


_CLASSES = {
    "sound": _FromSound,
    "events": _FromEvents,
    "words": _FromWords,
    "frames": _FromFrames,
    "array": _FromArray,
    "cnd": _FromFolder,
}


def make_predictors(
    specs: Mapping[str, Bunch], recordings: Recordings, base: Path, store: ResultStore
) -> tuple[dict[str, Predictor], Bunch]:
    """Return the predictors, and what they share."""
    context = Bunch(recordings=recordings, base=base, store=store, n_stimuli=0)
    context.digest_of = cache(fingerprint)
    context.table_of = cache(lambda path, key: read_table(path, required=[key], text=[key]))
    context.predictors = {
        name: _CLASSES[KINDS[spec.kind].source](name, spec, context) for name, spec in specs.items()
    }
    return context.predictors, context


def join_frames(predictors: list[Predictor], trial: Trial, n_times: int) -> pd.DataFrame:
    """Put a trial's predictors side by side, cut or prolonged to ``n_times`` samples."""
    parts = [np.asarray(predictor.frames(trial), dtype=float)[:n_times] for predictor in predictors]
    parts = [np.pad(part, ((0, n_times - len(part)), (0, 0)), mode="edge") for part in parts]
    return pd.DataFrame(np.hstack(parts), columns=[c for p in predictors for c in p.columns])
