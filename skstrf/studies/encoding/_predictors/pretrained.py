"""Predictors from a pretrained model of language or of speech."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .... import features
from ...._engine import n_frames
from ...._inputs import object_array
from ...._utils import import_optional
from ..._work import Piece, Result
from .._data import Trial
from .._study_file import Problems
from .base import Record, Stored
from .events import FromEvents
from .learning import Values, learn_by_subject
from .sounds import run_sound, sound_record

# In Hz. Each frame of a speech model costs a pass, so the rate of EEG would take days.
_SPEECH_RATE = 10


def _by_layer(values: list[np.ndarray], layers: list[int]) -> Result:
    """Name the arrays of one pass, for the store."""
    if len(values) == 1:
        return {"values": values[0]}
    return {f"layer{layer}": own for layer, own in zip(layers, values, strict=True)}


class Pretrained(Stored):
    """The vectors of a model, reduced to ``n_components`` in each layer."""

    def options(self) -> dict[str, Any]:
        """Name the columns, and return the step's arguments, without loading the model."""
        self.name_columns(range(self.spec.n_components or 1))
        options = self.spec.options | {"progress": False}
        if (folder := self.sources.base / str(options.get("model"))).is_dir():
            options["model"] = str(folder.resolve())
        return options

    def check(self, problems: Problems) -> None:
        """Check that models can be loaded."""
        if not find_spec("transformers"):
            import_optional("transformers", extra="lm")

    def _components(
        self, vectors: dict[str, np.ndarray], digests: list[str], subject: str | None
    ) -> Values:
        from sklearn.decomposition import PCA

        if not (count := self.spec.n_components):
            return {digest: vectors[digest] for digest in digests}
        rows = np.concatenate([vectors[digest] for digest in digests])
        if count > min(rows.shape):
            raise ValueError(
                f"the stimuli{f' of {subject}' if subject else ''} give {len(rows)} vectors of "
                f"{rows.shape[1]} units. Lower n_components to {min(rows.shape)} or less."
            )
        # This reads no recording, so it cannot carry one into the training folds.
        pca = PCA(count, svd_solver="full").fit(rows)
        return {digest: pca.transform(vectors[digest]) for digest in digests}

    def prepare(self) -> None:
        """Reduce the vectors of each subject's stimuli together, layer by layer."""
        results = {digest: self.load(record) for digest, record in self.records.items()}
        self._onsets = {digest: own.get("onsets") for digest, own in results.items()}
        names = [name for name in next(iter(results.values())) if name.startswith("layer")]
        numbers: list[int | None] = [*sorted(int(name.removeprefix("layer")) for name in names)]
        self.layers, layers = {}, {}
        for layer in numbers or [None]:
            name = "values" if layer is None else f"layer{layer}"
            learn = partial(self._components, {d: own[name] for d, own in results.items()})
            self._values, self._is_comparable = learn_by_subject(self.heard, learn)
            self.layer = layer
            if layer is not None:
                layers[layer] = copy(self)
        self.layers = dict(layers)

    def values(self, record: Record) -> np.ndarray:
        """Return a record's reduced vectors."""
        return self._values[record.get("subject")][self.digest(record)]


class FromWords(Pretrained, FromEvents):
    """Impulses whose heights a language model gives."""

    def split_table(self, table: pd.DataFrame, path: Path) -> dict[str, pd.DataFrame]:
        """Keep the leading spaces that tell words from their later pieces."""
        stated = self.spec.options.get("word_column")
        names = [str(stated).casefold()] if stated else features.WORD_COLUMNS
        for column in [name for name in table if name.casefold() in names]:
            table[column] = features.with_leading_spaces(path, table[column])
        return super().split_table(table, path)

    def check(self, problems: Problems) -> None:
        """Check the tables."""
        self.step = self.kind.transformer()(outputs=self.spec.kind, **self.options())
        is_grid = str(next(iter(self.records.values()))["events"]).lower().endswith("textgrid")
        tier = self.step.tier or ("words" if is_grid else None)
        onsets = features.EventImpulses(self.sfreq, tier=tier, onset_column=self.step.onset_column)
        self._try(onsets.fit(list(self.records.values())), problems)
        super().check(problems)

    @staticmethod
    def compute(step: Any, record: Record) -> Result:
        """Run a table of words through the language model."""
        table = step.transform([record])[0]["events"]
        whole, *layers = step.get_feature_names_out()
        values = [np.array(table[name].tolist(), dtype=np.float32) for name in layers or [whole]]
        values = [own if own.ndim == 2 else own[:, None] for own in values]
        onsets = table[step.onset_column].to_numpy(float)
        return {"onsets": onsets} | _by_layer(values, step.layers_)

    def pieces(self) -> Iterator[Piece]:
        """Load the model, and yield a piece for each table."""
        self.version = self.step.fit().revision_
        return super().pieces()

    def frames(self, record: Record) -> np.ndarray:
        """Place the impulses."""
        onsets, values = self._onsets[self.digest(record)], object_array(list(self.values(record)))
        table = pd.DataFrame({"onset": onsets, "value": values})
        step = features.EventImpulses(self.sfreq, predictors="value")
        return step.fit_transform([{"events": table, "duration": record["duration"]}])[0]


class FromSpeech(Pretrained):
    """A speech model's frames, each held from its end until the next one's."""

    def record(self, trial: Trial) -> Record:
        """Return the sound, its channel, and the silence after it."""
        return sound_record(self, trial)

    def check(self, problems: Problems) -> None:
        """Choose the rate at which the model is run."""
        rate = min(self.spec.sfreq or _SPEECH_RATE, self.sfreq)
        self.step = self.kind.transformer()(None, sfreq_out=rate, **self.options())
        super().check(problems)

    @staticmethod
    def compute(step: Any, record: Record) -> Result:
        """Run a sound through the speech model."""
        frames = run_sound(step, record)
        return _by_layer(np.hsplit(frames, len(step.layers_)), step.layers_)

    def pieces(self) -> Iterator[Piece]:
        """Load the model, and yield a piece for each sound."""
        self.version = self.step.fit([next(iter(self.records.values()))["audio"]]).revision_
        return super().pieces()

    def frames(self, record: Record) -> np.ndarray:
        """Give each sample the latest frame that ends no later than it does."""
        values, rate = self.values(record), self.step.sfreq_out
        ends = np.arange(1, n_frames(len(values), rate, self.sfreq) + 1) * rate / self.sfreq
        n_ended = np.floor(ends.round(6)).astype(int)
        # Until the first frame has ended, the components stay at their mean.
        return np.pad(values, ((1, 0), (0, 0)))[n_ended]
