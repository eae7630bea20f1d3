"""A comparison of models, as units of work that each hold one subject and one model."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..._inputs import Groups, Selection, Stimuli, TrialsLike
from ..._utils import RandomState, as_generator, check_choice
from ...exceptions import AlphaEdgeWarning
from .blocks import split_data
from .control import N_SHIFTS, Control, chance_level
from .held_out import Metric, Splits, SubjectData, fit_on, held_out_scores, read_metric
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


def with_warnings(function: Callable[..., Any], *args: Any) -> tuple[Any, list[Warning | str]]:
    """Return the result of a call and its warnings, which a worker could not show."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AlphaEdgeWarning)
        return function(*args), [warning.message for warning in caught]


def warn_once(caught: list[Warning | str]) -> None:
    """Give each distinct warning once, and one for all searches that ended on an edge."""
    edges = [warning for warning in caught if isinstance(warning, AlphaEdgeWarning)]
    for warning in {str(warning): warning for warning in caught}.values():
        if not isinstance(warning, AlphaEdgeWarning):
            warnings.warn(warning, stacklevel=4)
    if edges:
        low, high = (sum(end in edge.ends for edge in edges) for end in ("smallest", "largest"))
        warnings.warn(
            f"The best alpha is on the edge of the grid: the smallest in {low} fit(s), and the "
            f"largest in {high}. Extend alphas that way.",
            AlphaEdgeWarning,
            stacklevel=4,
        )


@dataclass(frozen=True)
class Unit:
    """One model for one subject."""

    where: str
    model: Model
    data: SubjectData
    splits: Splits
    metric: Metric
    control: Control | None = None

    def score(self) -> dict[str, np.ndarray]:
        """Return the ``channels``, and their ``scores``: the model's, then each control's."""
        with _noting(f"This happened for {self.where}."):
            estimator, data = restrict(*self.model, self.data)
            scores = [held_out_scores(estimator, data, self.splits, self.metric)]
            if self.control is not None:
                others = self.control.datasets(estimator, data, self.splits.stimuli)
                shifted = [held_out_scores(estimator, d, self.splits, self.metric) for d in others]
                scores += shifted or scores * N_SHIFTS
        return {"channels": np.array(data.channels), "scores": np.array(scores)}

    def fit(self) -> Any:
        """Fit the model on all of the subject's data."""
        with _noting(f"This happened for {self.where}."):
            estimator, data = restrict(*self.model, self.data)
            count = len(data.x[0] if data.layout == "single" else data.x)
            return fit_on(estimator, data, np.arange(count), self.splits.groups)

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
            "control": self.control and [self.control.added, self.control.positions],
            "stimuli": self.control and self.splits.stimuli,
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

    No unit's result depends on which other units are run, or in what order. With
    ``only_nested``, a model that does not extend its baseline gets no control, and no error.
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
        control: str | None = None,
        n_blocks: int | None = None,
        random_state: RandomState = 0,
        only_nested: bool = False,
    ) -> None:
        self.models, self._metric = _read_models(models), read_metric(scoring)
        names = list(self.models)
        if baseline is None:
            self.baselines = dict(zip(names[1:], names, strict=False))
        elif baseline in names:
            self.baselines = {name: baseline for name in names if name != baseline}
        else:
            raise ValueError(f"baseline={baseline!r} is not one of the models, {names}.")
        self.control = check_choice(control, "control", (None, "conditional"))
        self._only_nested = only_nested
        self._positions = Control.draw_positions(as_generator(random_state))
        self.data = Subjects(X, y, cv, groups, n_blocks, keep_repeats=callable(scoring))
        self.subjects = self.data.names

    def _control(self, name: str, data: SubjectData) -> Control | None:
        if self.control is None or name not in self.baselines:
            return None
        other = self.baselines[name]
        own, known = (columns_of(self.models[model][1], data) for model in (name, other))
        if not set(known) < set(own):
            if self._only_nested:
                return None
            raise ValueError(
                f'control="conditional" needs the columns of {name!r} to include those of its '
                f"baseline, {other!r}, and at least one more. Give each model as (estimator, "
                "columns of X), the smallest first, or compare them without a control."
            )
        if not data.at_rate_of_y(data.x):
            raise ValueError(
                'control="conditional" needs X and y to have the same samples. Extract the '
                "features first, and pass those as X."
            )
        return Control([i for i, column in enumerate(own) if column not in known], self._positions)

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
                control = self._control(name, data)
            units[name] = Unit(where, model, data, splits, self._metric, control)
        return units

    def _levels(
        self, results: Mapping[Any, Result], subjects: list[Any], name: str
    ) -> dict[Any, np.ndarray]:
        """Return the score that each subject's channels must beat under the model ``name``."""
        if name not in self.baselines:
            return dict.fromkeys(subjects, np.array([np.nan]))
        baseline = {s: results[s, self.baselines[name]]["scores"][0] for s in subjects}
        if any(len(results[s, name]["scores"]) == 1 for s in subjects):
            return baseline
        channels = [results[s, name]["channels"] for s in subjects]
        codes, distinct = pd.factorize(np.concatenate(channels))
        places = np.split(codes, np.cumsum([len(own) for own in channels])[:-1])
        scores = np.full((len(subjects), 1 + N_SHIFTS, len(distinct)), np.nan)
        for row, subject, own in zip(scores, subjects, places, strict=True):
            row[:, own] = np.vstack([baseline[subject], results[subject, name]["scores"][1:]])
        levels = chance_level(scores[:, 1:], scores[:, 0])
        return {s: row[own] for s, row, own in zip(subjects, levels, places, strict=True)}

    def table(self, results: Mapping[tuple[Any, str], Result]) -> pd.DataFrame:
        """Make the table from each unit's result, for the subjects that have all of theirs."""
        subjects = [s for s in self.subjects if all((s, name) in results for name in self.models)]
        levels = {name: self._levels(results, subjects, name) for name in self.models}
        blocks = []
        for subject in subjects:
            for name in self.models:
                result = results[subject, name]
                score = result["scores"][0]
                level = np.broadcast_to(levels[name][subject], score.shape)
                columns = {"model": name, "baseline": self.baselines.get(name), "score": score}
                columns["gain"] = score - level
                if self.control is not None:
                    columns["control"] = level if len(result["scores"]) > 1 else np.nan
                blocks.append((subject, result["channels"], columns))
        return tabulate(blocks)
