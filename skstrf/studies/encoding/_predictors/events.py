"""Predictors that are made from tables of words, phones or other events."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .... import features
from ...._formats import EVENT_SUFFIXES, read_table
from ...._inputs import object_array
from ...._utils import brief, import_optional
from ..._work import Piece, Result
from .._data import Trial
from .._study_file import Problems
from .base import Predictor, Record, Stored
from .learning import Values, learn_by_subject


def _stimulus_key(name: str) -> str:
    """Make "story.wav" equal to "story", and "03" to the 3 that a spreadsheet saves."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", re.sub(r"\.[A-Za-z]\w*$", "", name))


def find_events(predictor: Predictor, trial: Trial) -> Path | pd.DataFrame | None:
    """Find the table beside a predictor's sound, or else the events of its trial."""
    if not predictor.spec.sound and "events" in trial.record:
        return trial.record["events"]
    if (sound := predictor.sound(trial)) is None:
        return None
    if (sound := Path(sound)).suffix in EVENT_SUFFIXES:
        return sound
    return next(filter(Path.is_file, map(sound.with_suffix, EVENT_SUFFIXES)), None)


class FromEvents(Predictor):
    """Impulses at events."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._by_stimulus = cache(self._split_table)
        self._stimuli: dict[str, set[str | None]] = {}

    def record(self, trial: Trial) -> Record:
        """Return the events, and the seconds that they may span."""
        spec, events = self.spec, find_events(self, trial)
        if spec.file:
            events = self.file(trial)
            if spec.stimulus_column:
                events = self._rows(events, self.fill("{stimulus}", trial))
            elif "{" not in spec.file:
                heard = self._stimuli.setdefault(trial.row["subject"], set())
                heard.add(trial.sound or trial.row.get("stimulus"))
                if len(heard) > 1:
                    raise ValueError(
                        f"{events} would serve every stimulus. Put {{stimulus}} in file, or name "
                        "the column that says which stimulus a row belongs to with stimulus_column."
                    )
        sound = self.sound(trial)
        if events is None:
            usual = Path(sound or self.data.stimuli / "story").with_suffix(".TextGrid")
            raise FileNotFoundError(
                f"There is no {usual}, nor a table of that name. Put one there, or say where it "
                'is, as in file = "aligned/{stimulus}.TextGrid".'
            )
        # A trial may end before its sound does.
        return {"events": events, "duration": max(trial.duration, self.sources.seconds(sound) or 0)}

    def _split_table(self, path: Path) -> dict[str, pd.DataFrame]:
        column, onset = str(self.spec.stimulus_column), self.spec.options.get("onset_column")
        table = read_table(path, required=[column], text=[column], numeric=[onset or "onset"])
        keys = table[column].map(
            {name: _stimulus_key(name) for name in table[column].dropna().unique()}
        )
        return {str(key): rows.reset_index(drop=True) for key, rows in table.groupby(keys)}

    def _rows(self, path: Path, stimulus: str) -> pd.DataFrame:
        tables = self._by_stimulus(path)
        for key in (stimulus, _stimulus_key(stimulus)):
            if key in tables:
                return tables[key]
        raise ValueError(
            f"{path} has no row whose {self.spec.stimulus_column} is {stimulus!r}; it has "
            f"{brief(list(tables))}. Name the stimuli there as their sounds are named."
        )

    def _try(self, step: Any, problems: Problems) -> None:
        """Run each record through a fitted step, so that every faulty file is named."""
        for record in self.records.values():
            with problems.caught():
                step.transform([record])

    def check(self, problems: Problems) -> None:
        """Learn the columns from all tables."""
        columns = {"predictors": self.spec.columns} if self.spec.columns else {}
        self.step = self.kind.transformer()(self.sfreq, **columns, **self.spec.options)
        self.step.fit(list(self.records.values()))
        self.name_columns(self.step.get_feature_names_out())
        self._try(self.step, problems)

    def frames(self, record: Record) -> np.ndarray:
        """Place the impulses."""
        return self.step.transform([record])[0]


class FromWords(FromEvents, Stored):
    """Impulses whose heights a language model gives."""

    def check(self, problems: Problems) -> None:
        """Check the tables, without loading the model."""
        options = dict(self.spec.options)
        if (folder := self.sources.base / str(options.get("model"))).is_dir():
            options["model"] = str(folder.resolve())
        self.step = self.kind.transformer()(outputs=self.spec.kind, progress=False, **options)
        self.name_columns(range(self.spec.n_components or 1))
        is_grid = str(next(iter(self.records.values()))["events"]).lower().endswith("textgrid")
        tier = self.step.tier or ("words" if is_grid else None)
        onsets = features.EventImpulses(self.sfreq, tier=tier, onset_column=self.step.onset_column)
        self._try(onsets.fit(list(self.records.values())), problems)
        if not find_spec("transformers"):
            import_optional("transformers", extra="lm")

    @staticmethod
    def compute(step: Any, record: Record) -> Result:
        """Run a table of words through the language model."""
        table = step.transform([record])[0]["events"]
        values = np.array(table[step.get_feature_names_out()[0]].tolist(), dtype=np.float32)
        onsets = table[step.onset_column].to_numpy(float)
        return {"onsets": onsets, "values": values if values.ndim == 2 else values[:, None]}

    def pieces(self) -> Iterator[Piece]:
        """Load the model, and yield a piece for each table."""
        self.version = self.step.fit().revision_
        return super().pieces()

    def prepare(self) -> None:
        """Reduce the embeddings of each subject's words together."""
        from sklearn.decomposition import PCA

        words = {digest: self.load(record) for digest, record in self.records.items()}
        self._onsets = {digest: own["onsets"] for digest, own in words.items()}

        def learn(digests: list[str], subject: str | None) -> Values:
            vectors = {digest: words[digest]["values"] for digest in digests}
            if not (count := self.spec.n_components):
                return vectors
            # This reads no recording, so it cannot carry one into the training folds.
            pca = PCA(count, svd_solver="full").fit(np.concatenate(list(vectors.values())))
            return {digest: pca.transform(own) for digest, own in vectors.items()}

        self._values, self._is_comparable = learn_by_subject(self.heard, learn)

    def frames(self, record: Record) -> np.ndarray:
        """Place the impulses."""
        values = self._values[record.get("subject")][digest := self.digest(record)]
        table = pd.DataFrame({"onset": self._onsets[digest], "value": object_array(list(values))})
        step = features.EventImpulses(self.sfreq, predictors="value")
        return step.fit_transform([{"events": table, "duration": record["duration"]}])[0]
