"""Predictors that are made from tables of words, phones or other events."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...._formats import EVENT_SUFFIXES, read_table
from ...._utils import brief
from .._data import Trial
from .._study_file import Problems
from .base import Predictor, Record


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
        self._by_stimulus = cache(self._read_table)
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

    def _read_table(self, path: Path) -> dict[str, pd.DataFrame]:
        column, onset = str(self.spec.stimulus_column), self.spec.options.get("onset_column")
        table = read_table(path, required=[column], text=[column], numeric=[onset or "onset"])
        return self.split_table(table, path)

    def split_table(self, table: pd.DataFrame, path: Path) -> dict[str, pd.DataFrame]:
        """Give each stimulus its rows of the table that was read from ``path``."""
        column = str(self.spec.stimulus_column)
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

    def options(self) -> dict[str, Any]:
        """Return the step's arguments."""
        return self.spec.options

    def check(self, problems: Problems) -> None:
        """Learn the columns from all tables."""
        columns = {"predictors": self.spec.columns} if self.spec.columns else {}
        self.step = self.kind.transformer()(self.sfreq, **columns, **self.options())
        self.step.fit(list(self.records.values()))
        self.name_columns(self.step.get_feature_names_out())
        self._try(self.step, problems)

    def frames(self, record: Record) -> np.ndarray:
        """Place the impulses."""
        return self.step.transform([record])[0]


class FromCohort(FromEvents):
    """Impulses at phonemes, whose heights a lexicon gives."""

    def options(self) -> dict[str, Any]:
        """Find the lexicon, from the study file's folder."""
        if not isinstance(name := self.spec.options.get("lexicon"), str):
            raise ValueError(
                "it needs a table of each word's pronunciation and frequency, as in "
                'lexicon = "lexicon.csv".'
            )
        if not (path := self.sources.base / Path(name).expanduser()).is_file():
            raise FileNotFoundError(f"There is no file {path}. Put it there, or correct lexicon.")
        return self.spec.options | {"lexicon": path}
