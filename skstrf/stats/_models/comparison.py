"""A comparison of models, as units of work that each hold one subject and one model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..._inputs import Groups, Selection, Stimuli, TrialsLike
from ..._utils import mean_of_scored
from ...metrics import corrcoef, fve
from .blocks import split_data
from .held_out import (
    Metric,
    Splits,
    SubjectData,
    check_scored,
    fit_on,
    fold_scores,
    inner_groups,
    read_metric,
    silent_copy,
)
from .subsets import columns_of, restrict

Model = tuple[Any, Any]
Result = Mapping[str, np.ndarray]


@contextmanager
def _noting(note: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(note)
        raise


@dataclass(frozen=True)
class Unit:
    """One model for one subject.

    Ridge models work from sums that the units with the same ``data`` share. Any other model is
    fitted and scored fold by fold.
    """

    where: str
    model: Model
    data: SubjectData
    splits: Splits
    metric: Metric

    def _shared_columns(self, estimator: BaseEstimator) -> np.ndarray | None:
        """Return the model's columns, if the subject's shared sums may serve it."""
        if self.data.layout == "single" or not self.data.shared.serves(estimator):
            return None
        return np.array(columns_of(self.model[1], self.data))

    def score(self) -> dict[str, np.ndarray]:
        """Return the ``channels``, their scores in all ``folds``, and the means as ``scores``."""
        with _noting(f"This happened for {self.where}."):
            (estimator, data), splits, folds = restrict(*self.model, self.data), self.splits, None
            if (
                self.metric in (corrcoef, fve)
                and (columns := self._shared_columns(estimator)) is not None
            ):
                folds = self.data.shared.scores(
                    silent_copy(estimator),
                    columns,
                    data.x,
                    splits.pairs,
                    [inner_groups(estimator, splits.groups, train) for train, _ in splits.pairs],
                    self.metric.__name__,
                    repeats=splits.has_repeats,
                )
            if folds is None:
                folds = fold_scores(estimator, data, splits, self.metric)
            check_scored(folds)
        scores = mean_of_scored(folds, axis=0)
        return {"channels": np.array(self.data.channels), "scores": scores, "folds": folds}

    def fit(self) -> BaseEstimator:
        """Fit the model on all of the subject's data."""
        with _noting(f"This happened for {self.where}."):
            estimator, data = restrict(*self.model, self.data)
            every = np.arange(len(data.x[0] if data.layout == "single" else data.x))
            splits, model = self.splits, None
            if (columns := self._shared_columns(estimator)) is not None:
                groups = inner_groups(estimator, splits.groups, every)
                model = self.data.shared.fit(
                    silent_copy(estimator), columns, data.x, groups, repeats=splits.has_repeats
                )
            return fit_on(estimator, data, every, splits.groups) if model is None else model

    def inputs(self) -> dict[str, Any]:
        """Return everything that the scores depend on."""
        estimator, data = restrict(*self.model, self.data)
        return {
            "estimator": estimator,
            "X": data.x,
            "y": data.y.arrays,
            "channels": data.channels,
            "folds": self.splits.pairs,
            "groups": self.splits.groups,
            "scoring": self.metric,
        }


def _read_models(models: Any) -> dict[str, Model]:
    if not isinstance(models, Mapping) or not models:
        raise TypeError('models must be a dict, such as {"reduced": (trf, [0]), "full": trf}.')
    pairs = {name: m if isinstance(m, tuple) else (m, None) for name, m in models.items()}
    for name, pair in pairs.items():
        if not isinstance(name, str) or len(pair) != 2 or not hasattr(pair[0], "fit"):
            raise TypeError(
                f"The model {name!r} must be an estimator or a tuple (estimator, features), under "
                f"a name that is a string; got {models[name]!r}."
            )
    return pairs


def tabulate(blocks: list[tuple[Any, np.ndarray, dict[str, Any]]]) -> pd.DataFrame:
    """Make a tidy table from each block's subject, channels and other columns."""
    frames = [
        pd.DataFrame({"subject": [subject] * len(channels), "channel": channels.tolist()} | columns)
        for subject, channels, columns in blocks
    ]
    table = pd.concat(frames, ignore_index=True)
    # These labels sort and pivot in the order of the recording.
    return table.assign(channel=pd.Categorical(table["channel"], table["channel"].unique()))


class Subjects:
    """The subjects' data, read one subject at a time, so that a mapping may load them lazily."""

    def __init__(
        self,
        X: Stimuli | Mapping[str, Stimuli],
        y: TrialsLike | Mapping[str, TrialsLike],
        cv: Any,
        groups: Groups | Mapping[str, Groups] | None,
        n_blocks: int | None,
        *,
        keep_repeats: bool,
    ) -> None:
        self._several = isinstance(y, Mapping)
        self.names = list(y) if self._several else [0]
        if not self.names:
            raise ValueError("y is an empty dict: it needs at least one subject.")
        for name, value in [("X", X), ("groups", groups)]:
            if isinstance(value, Mapping) and not (self._several and set(value) == set(y)):
                raise ValueError(
                    f"{name} is a dict with the keys {list(value)}, so y must be a dict with the "
                    "same subjects. A record is one trial: pass a list of records."
                )
        self._sources = X, y, groups
        self.in_memory = all(isinstance(s, dict) or not isinstance(s, Mapping) for s in (X, y))
        # A generator of folds would be used up by the first subject.
        self._cv = list(cv) if hasattr(cv, "__next__") else cv
        self._n_blocks, self._keep_repeats = n_blocks, keep_repeats
        self._first: dict[str, int | None] = {}

    def load(self, subject: Any) -> tuple[SubjectData, Splits]:
        """Return a subject's data and folds."""
        with _noting(
            f"This happened for subject {subject!r}."
            if self._several
            else 'y was read as one subject. For several, pass a dict: {"S01": y_1, ...}.'
        ):
            X, y, groups = (s[subject] if isinstance(s, Mapping) else s for s in self._sources)
            data = SubjectData.read(X, y, keep_repeats=self._keep_repeats)
            data, splits = split_data(data, self._cv, groups, self._n_blocks)
        width = data.y.n_columns if data.y.names is None else None
        if self._first.setdefault("width", width) != width:
            raise ValueError(
                "The subjects' channels cannot be matched. Give all the same columns, with NaN for "
                "those a subject lacks, or give all DataFrames with channel names."
            )
        return data, splits


class Comparison:
    """The work of :func:`compare_models`, which has the same arguments.

    No unit's result depends on which other units are run, or in what order.
    """

    def __init__(
        self,
        models: Mapping[str, BaseEstimator | tuple[BaseEstimator, Selection]],
        X: Stimuli | Mapping[str, Stimuli],
        y: TrialsLike | Mapping[str, TrialsLike],
        *,
        baseline: str | None = None,
        cv: Any = 5,
        groups: Groups | Mapping[str, Groups] | None = None,
        scoring: str | Metric = "corrcoef",
        n_blocks: int | None = None,
    ) -> None:
        self.models, self._metric = _read_models(models), read_metric(scoring)
        names = list(self.models)
        if baseline is None:
            self.baselines = dict(zip(names[1:], names, strict=False))
        elif baseline in names:
            self.baselines = {name: baseline for name in names if name != baseline}
        else:
            raise ValueError(f"baseline={baseline!r} is not one of the models, {names}.")
        self._baseline = baseline
        self.data = Subjects(X, y, cv, groups, n_blocks, keep_repeats=callable(scoring))
        self.subjects = self.data.names

    def _check_baseline(self, data: SubjectData) -> None:
        """Refuse models that are the baseline less some columns."""
        for name, (_, wanted) in self.models.items():
            if self._baseline is None or wanted is None:
                continue
            if set(columns_of(wanted, data)) < set(
                columns_of(self.models[self._baseline][1], data)
            ):
                raise ValueError(
                    f"The baseline {self._baseline!r} has all the columns of {name!r} and more, so "
                    "a predictor that matters would show as a loss, which a test of gains misses. "
                    "Make the smallest model the baseline. To ask what a predictor adds to all "
                    "the others, use skstrf.stats.predictor_test."
                )

    def units(self, subject: Any) -> dict[str, Unit]:
        """Load one subject, and return a unit for each model. All have the same folds."""
        data, splits = self.data.load(subject)
        units = {}
        for name, model in self.models.items():
            where = f"subject {subject!r} and model {name!r}"
            with _noting(f"This happened for {where}."):
                # A selection that names no column is refused before the first fit.
                if model[1] is not None:
                    columns_of(model[1], data)
            units[name] = Unit(where, model, data, splits, self._metric)
        self._check_baseline(data)
        return units

    def table(self, results: Mapping[tuple[Any, str], Result]) -> pd.DataFrame:
        """Make the table from each unit's result, for the subjects that have all of theirs."""
        subjects = [s for s in self.subjects if all((s, name) in results for name in self.models)]
        blocks = []
        for subject in subjects:
            for name in self.models:
                result, other = results[subject, name], self.baselines.get(name)
                level = np.nan if other is None else results[subject, other]["scores"]
                columns = {"model": name, "baseline": other, "score": result["scores"]}
                columns["gain"] = result["scores"] - level
                blocks.append((subject, result["channels"], columns))
        return tabulate(blocks)
