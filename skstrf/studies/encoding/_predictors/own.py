"""Predictors from the user's own transformer, as in ``kind = "mylab:Prosody"``.

Their frames are never stored: the class may read any module or file, and an edit to one of those
must change the result.
"""

import importlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ...._formats import EVENT_SUFFIXES
from .._data import Trial
from .._study_file import Problems, suggest
from .base import Predictor, Record, is_as_long
from .events import find_events
from .learning import Values, learn_by_subject


def _take_modules(folder: Path) -> dict[str, ModuleType]:
    """Remove the modules that were imported from a folder from Python's memory."""

    def is_beside(name: str) -> bool:
        file, top = vars(sys.modules[name]).get("__file__") or "", folder / name.partition(".")[0]
        return Path(file) == top.with_suffix(".py") or top in Path(file).parents

    modules = [name for name, module in sys.modules.items() if isinstance(module, ModuleType)]
    names = [name for name in modules if name.partition(".")[0] != "skstrf" and is_beside(name)]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _running_code_in(folder: Path) -> Iterator[None]:
    """Import the folder's modules as they are now, and say where in them an error arose."""
    earlier, wrote_none = _take_modules(folder), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    # Compiled files are dated to the second, so they can hide an edit.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    except Exception as error:  # The user's code may raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == folder]
        if not own and isinstance(error, ValueError):
            raise
        where = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
        raise ValueError(f"{where}{type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = wrote_none
        sys.path.remove(str(folder))
        _take_modules(folder)
        sys.modules.update(earlier)


class FromOwnClass(Predictor):
    """A transformer of records or, with ``of``, of another predictor's frames."""

    def record(self, trial: Trial) -> Record:
        """Return what the trial has of ``audio``, ``channel``, ``events`` and ``file``."""
        if self.other:
            return self.other.record(trial)
        sound = self.sound(trial)
        record = {
            "audio": None if sound is None or Path(sound).suffix in EVENT_SUFFIXES else sound,
            "channel": self.channel(trial),
            "events": find_events(self, trial),
            "file": self.file(trial) if self.spec.file else None,
            "duration": max(trial.duration, self.sources.seconds(sound) or 0),
        }
        return {name: value for name, value in record.items() if value is not None}

    def _build(self, folder: Path, subject: str | None) -> Any:
        module_name, _, name = self.spec.kind.replace(".py:", ":").partition(":")
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if error.name != module_name.partition(".")[0]:
                raise
            raise ValueError(f"there is no {folder / module_name}.py. Put it there.") from error
        classes = {n: own for n, own in vars(module).items() if hasattr(own, "transform")}
        if name not in classes:
            advice = suggest(name, classes) if classes else "It needs fit and transform."
            raise ValueError(f"{module.__file__} has no transformer {name!r}. {advice}")
        known, rates = inspect.signature(classes[name]).parameters, {"sfreq": self.sfreq}
        if "sfreq_out" in known and not self.other:
            rates["sfreq"] = self.lowest_rates()[subject]
        rates["sfreq_out"] = self.sfreq
        return classes[name](**{n: rates[n] for n in rates if n in known} | self.spec.options)

    def check(self, problems: Problems) -> None:
        """Run the transformer on every record."""
        if self.other:
            list(self.other.pieces())
            self.other.prepare()
            self._frames, self._is_comparable = learn_by_subject(self.heard, self._run)
            return
        # What it learns from records, such as a vocabulary, fixes the columns for everyone.
        rates, everything = self.lowest_rates(), list(self.records)
        at_rate = {rates[None]: (pooled := self._run(everything, None))}
        for subject, rate in rates.items():
            if rate not in at_rate:
                own = at_rate[rate] = self._run(everything, subject)
                if own[everything[0]].shape[1] != len(self.columns):
                    raise ValueError(
                        f"sounds at {rates[None]:g} and {rate:g} Hz give different numbers of "
                        "columns. Fix their number, or save all sounds at one rate."
                    )
                self._is_comparable &= len(self.columns) == 1 or all(
                    np.array_equal(own[digest], pooled[digest]) for digest in everything
                )
        self._frames = {subject: at_rate[rate] for subject, rate in rates.items()}

    def _run(self, digests: list[str], subject: str | None) -> Values:
        """Fit the transformer to some records, and transform them."""
        records, folder = [self.records[digest] for digest in digests], self.sources.base.resolve()
        if self.other:
            inputs = [np.asarray(self.other.frames(r | {"subject": subject})) for r in records]
            lengths = [len(frames) / self.sfreq for frames in inputs]
        else:
            lengths = [record["duration"] for record in records]
        with _running_code_in(folder):
            step = self._build(folder, subject)
            if self.other:
                step.fit(np.concatenate(inputs))
                outputs = [step.transform(frames) for frames in inputs]
            else:
                step.fit([dict(record) for record in records])
                outputs = list(step.transform([dict(record) for record in records]))
            names = step.get_feature_names_out() if hasattr(step, "get_feature_names_out") else []
        if len(outputs) != len(records):
            raise ValueError(
                f"transform gave {len(outputs)} results for {len(records)} records. Return a list "
                "with an array of (time, columns) for each."
            )
        arrays = [self._checked(*pair) for pair in zip(outputs, lengths, strict=True)]
        if len(widths := {array.shape[1] for array in arrays}) > 1:
            raise ValueError(f"transform gave {sorted(widths)} columns. Give each trial the same.")
        if subject is None:
            self.name_columns(names if len(names) in widths else range(widths.pop()))
        return dict(zip(digests, arrays, strict=True))

    def _checked(self, output: Any, seconds: float) -> np.ndarray:
        array = np.atleast_1d(np.asarray(output, dtype=float))
        if array.ndim > 2 or not is_as_long(len(array) / self.sfreq, seconds, self.sfreq):
            raise ValueError(
                f"transform gave the shape {array.shape} for {seconds:.2f} s, which are "
                f"{round(seconds * self.sfreq)} rows at {self.sfreq:g} Hz. Give the class an "
                "argument sfreq_out, which the study sets, and return (time, columns) at that rate."
            )
        if not np.isfinite(array).all():
            raise ValueError("transform gave NaN or infinity. Give 0 where nothing happens.")
        return array.reshape(len(array), -1)

    def frames(self, record: Record) -> np.ndarray:
        """Return what `check` computed."""
        return self._frames[record.get("subject")][self.digest(record)]
