"""Predictors that the user has computed: arrays in files, and the features of a CND folder."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from .... import io
from ...._engine import n_frames
from ...._formats import ARRAY_SUFFIXES, ArrayFile, read_array, read_table
from .._data import Trial
from .._study_file import Problems, suggest
from .base import Predictor, Record, is_as_long

_CLOCK = re.compile(r"(?i)(t|times?|seconds?|sec|ms|frame|sample|index)([ _(\[].*)?")


def _without_clock(table: pd.DataFrame, file: ArrayFile, is_chosen: bool) -> pd.DataFrame:
    """Drop the row numbers that pandas and R add, and refuse a column of times as a predictor."""
    if table.columns[0] == "Unnamed: 0" and (table.iloc[:, 0].diff()[1:] == 1).all():
        table = table.iloc[:, 1:]
    for name in table if table.shape[1] > 1 and not is_chosen else ():
        if _CLOCK.fullmatch(name) and (table[name].diff()[1:] > 0).all():
            raise ValueError(
                f"{file}: the column {name!r} only counts time, but every column is a predictor. "
                "Remove it, since sfreq gives the times, or rename it if it is meant as one."
            )
    return table


class FromArray(Predictor):
    """The values in ``file``, or in a sound that is an array."""

    def record(self, trial: Trial) -> Record:
        """Return the file, its column, and the lengths that it may have."""
        sound = self.sound(trial)
        if (file := self.file(trial) if self.spec.file else sound) is None:
            raise ValueError(
                'the trials have no sound. Name the arrays, as in file = "{trial}.npy".'
            )
        own = file if isinstance(file, ArrayFile) else ArrayFile(Path(file))
        file = ArrayFile(own.path, self.spec.variable or own.variable, self.spec.sfreq or own.sfreq)
        # A trial may end before its sound does.
        played = max(trial.duration, self.sources.seconds(sound) or 0)
        return {"file": file, "channel": self.channel(trial), "lengths": [trial.duration, played]}

    def _read(self, record: Record) -> tuple[pd.DataFrame, float]:
        file: ArrayFile = record["file"]
        if file.path.suffix.lower() in ARRAY_SUFFIXES:
            array, rate = read_array(file)
            table = pd.DataFrame(array)
        else:
            # Skipping an empty line would bring all later values forward.
            table, rate = read_table(file.path, numeric=True, complete=True), file.sfreq
            if pd.to_numeric(table.columns, errors="coerce").notna().all():
                raise ValueError(f"{file} starts with numbers. Add a first row of column names.")
            table = _without_clock(table, file, is_chosen=record["channel"] is not None)
        if rate is None:
            raise ValueError(f"{file} does not state its rate, so this needs the key sfreq.")
        if (channel := record["channel"]) is not None:
            if channel >= table.shape[1]:
                raise ValueError(
                    f"{file} has the columns 0 to {table.shape[1] - 1}, and no {channel}."
                )
            table = table.iloc[:, [channel]].set_axis([0], axis=1)
        values = table.astype(float)
        for row, column in np.argwhere(~np.isfinite(values.to_numpy())):
            raise ValueError(
                f"{file}: column {values.columns[column]!r} is not a finite number in row {row}, "
                "counted from 0. Fill it in, for example with 0 where nothing happens."
            )
        return values, rate

    def check(self, problems: Problems) -> None:
        """Check each file's length and columns."""
        layouts = {}
        for record in self.records.values():
            with problems.caught():
                (table, rate), seconds = self._read(record), record["lengths"][0]
                if not any(is_as_long(len(table) / rate, s, rate) for s in record["lengths"]):
                    raise ValueError(
                        f"{record['file']} lasts {len(table) / rate:.2f} s, but its trial lasts "
                        f"{seconds:.2f} s. Its {len(table)} rows were read at sfreq = {rate:g}, "
                        f"and would fit at {len(table) / seconds:.4g} Hz. Correct sfreq, and keep "
                        "time down the rows."
                    )
                layouts[tuple(table.columns)] = record["file"]
        if len(layouts) > 1:
            first, second, *_ = layouts.values()
            raise ValueError(f"{first} and {second} differ in their columns. Give all the same.")
        self.name_columns(next(iter(layouts), [0]))

    def frames(self, record: Record) -> np.ndarray:
        """Resample the values."""
        table, rate = self._read(record)
        count = n_frames(len(table), rate, self.sfreq)
        return io.Resampler.of(self.sfreq, None)(table.to_numpy(), rate, 0, count)


class FromFolder(Predictor):
    """A feature set of a CND folder."""

    def _names(self) -> list[str]:
        if self.sources.recordings.spec.format != "cnd":
            raise ValueError('the kind "cnd" needs format = "cnd" in [data].')
        if self.spec.name not in self.data.features:
            advice = suggest(self.spec.name, self.data.features)
            raise ValueError(f"the folder has no feature set {self.spec.name!r}. {advice}")
        return self.data.features[self.spec.name]

    def record(self, trial: Trial) -> Record:
        """Return the feature set's columns."""
        names = self._names()
        if trial.frames is None or not set(names) <= set(trial.frames):
            raise ValueError(
                f"the stimuli of {trial.row['subject']} lack this feature set. Add it."
            )
        if not np.isfinite(values := trial.frames[names].to_numpy()).all():
            raise ValueError(
                f"it is NaN or infinite in trial {trial.row['trial']} of stim.data. Fill it in, "
                "for example with 0 where nothing happens."
            )
        return {"values": values}

    def check(self, problems: Problems) -> None:
        """Name the columns."""
        self.name_columns(range(len(self._names())))

    def frames(self, record: Record) -> np.ndarray:
        """Return the columns as they are."""
        return record["values"]
