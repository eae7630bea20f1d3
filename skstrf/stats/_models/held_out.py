"""Fit any estimator on fixed folds, and score each channel on the held-out data."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from ..._engine import SCORINGS
from ..._inputs import (
    LENGTH_TOLERANCE,
    Groups,
    Layout,
    Stimuli,
    Trials,
    TrialsLike,
    encode_groups,
    find_repeats,
    pack,
    read_folds,
    read_responses,
    split_trials,
)
from ..._trf import SharedFits
from ..._utils import brief, check_choice, mean_of_scored
from ...exceptions import LeakageWarning
from ...metrics import corrcoef, fve

Pair = tuple[np.ndarray, np.ndarray]
Metric = Callable[[TrialsLike, TrialsLike], np.ndarray]


@dataclass(frozen=True)
class SubjectData:
    """One subject's trials. ``x`` is as the user gave it, which may be records or audio."""

    x: list[Any]
    layout: Layout
    y: Trials

    @classmethod
    def read(cls, X: Stimuli, y: TrialsLike, *, keep_repeats: bool = False) -> Self:
        """Pair ``X`` and ``y``."""
        items, layout = split_trials(X)
        if layout == "single" and isinstance(items[0], list | tuple):
            items = [np.asarray(items[0])]
        responses = read_responses(y, in_trials=layout != "single", keep_repeats=keep_repeats)
        unit, counts = "trials", (len(items), len(responses.arrays))
        if layout == "single":
            unit, counts = "samples", (np.shape(items[0])[0], responses.lengths[0])
        if counts[0] != counts[1]:
            raise ValueError(
                f"X has {counts[0]} {unit} but y has {counts[1]}. They must be paired."
            )
        return cls(items, layout, responses)

    @cached_property
    def shared(self) -> SharedFits:
        """The sums that this subject's ridge models share."""
        return SharedFits(self.x, self.y)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "shared"}

    @property
    def channels(self) -> list[Hashable]:
        """The names of the channels, or their numbers."""
        return list(range(self.y.n_columns) if self.y.names is None else self.y.names)

    def at_rate_of_y(self, trials: list[Any]) -> bool:
        """Tell whether each of ``trials`` has the samples of its response."""
        return all(
            not isinstance(x, Mapping) and abs(np.shape(x)[0] - n) <= LENGTH_TOLERANCE
            for x, n in zip(trials, self.y.lengths, strict=True)
        )

    def with_y(self, arrays: list[np.ndarray]) -> Self:
        """Replace the responses."""
        return replace(self, y=replace(self.y, arrays=arrays))

    def shifted(self, shifts: np.ndarray) -> Self:
        """Delay each trial of the response by some samples, in a circle."""
        return self.with_y([np.roll(y, k, -2) for y, k in zip(self.y.arrays, shifts, strict=True)])

    def take(self, samples: np.ndarray) -> tuple[Any, Any]:
        """Return ``X`` and ``y`` for these trials, or time points of a single recording."""
        y = [array[:, 0] if self.y.one_dimensional else array for array in self.y.arrays]
        if self.layout == "single":
            return getattr(self.x[0], "iloc", self.x[0])[samples], y[0][samples]
        return pack([self.x[i] for i in samples], self.layout), [y[i] for i in samples]


@dataclass(frozen=True)
class Splits:
    """Folds, the groups for inner searches, and the number of each trial's stimulus."""

    pairs: list[Pair]
    groups: np.ndarray | None
    stimuli: np.ndarray

    @property
    def has_repeats(self) -> bool:
        """Whether any trials share a stimulus."""
        return bool(self.stimuli.max() + 1 < len(self.stimuli))


def find_stimuli(data: SubjectData) -> np.ndarray:
    """Label the trials by stimulus: an encoder has it in ``X``, and a decoder in ``y``."""
    return find_repeats(data.x, data.y.arrays)[0]


def _index_pairs(data: SubjectData, cv: Any, groups: Groups | None) -> list[Pair]:
    folds = read_folds(cv, replace(data.y, layout=data.layout), groups)
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in folds.pairs]


def make_splits(
    data: SubjectData,
    cv: Any,
    groups: Groups | None,
    stimuli: np.ndarray | None = None,
    *,
    told: bool = False,
) -> Splits:
    """Make folds. By default, trials that share a stimulus are held out together.

    That is announced if it changes the folds, unless the user has ``told`` us to.
    """
    if data.layout != "single" and len(data.x) == 1:
        raise ValueError(
            "X holds one trial, so none can be held out. Cut it with skstrf.as_trials(..., "
            "n_blocks=5), or pass it as a 2-D array."
        )
    stimuli = find_stimuli(data) if stimuli is None else stimuli
    pairs, shared = _index_pairs(data, cv, groups), stimuli.max() + 1 < len(stimuli)
    if groups is None and isinstance(cv, Integral) and shared and stimuli.any():
        groups, plain = stimuli, pairs
        pairs = _index_pairs(data, cv, groups)
        if not told and {tuple(test) for _, test in pairs} != {tuple(test) for _, test in plain}:
            copies = np.flatnonzero(stimuli == np.bincount(stimuli).argmax())
            warnings.warn(
                f"The {len(stimuli)} trials hold only {stimuli.max() + 1} different stimuli; for "
                f"one, trials {brief(copies)} are copies. The folds were changed to hold copies "
                "out together. To choose the folds, pass each trial's stimulus as groups=.",
                LeakageWarning,
                stacklevel=3,
            )
    if shared and any(np.isin(stimuli[test], stimuli[train]).any() for train, test in pairs):
        warnings.warn(
            "Some test trials have the same stimulus as a training trial, so a model can gain by "
            "memorising the response to it. Hold out whole stimuli with groups=. If there is only "
            "one, cut the trials in time: pass n_blocks=5, or use skstrf.as_trials.",
            LeakageWarning,
            stacklevel=3,
        )
    return Splits(pairs, None if groups is None else np.asarray(groups), stimuli)


def _groups_key(estimator: BaseEstimator) -> str | None:
    """Name the fit parameter that takes groups to an inner search, if there is one."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        key = _groups_key(last)
        return key if key is None or get_config()["enable_metadata_routing"] else f"{name}__{key}"
    inner = getattr(estimator, "cv", None)
    if inner is not None and not isinstance(inner, Integral):
        wanted = getattr(inner, "get_metadata_routing", None)
        return "groups" if wanted and wanted().consumes("split", ["groups"]) else None
    return "groups" if has_fit_parameter(estimator, "groups") else None


def silent_copy(estimator: BaseEstimator) -> BaseEstimator:
    """Clone ``estimator``, with its progress bars off."""
    model = clone(estimator)
    bars = [name for name in model.get_params() if name.split("__")[-1] == "progress"]
    return model.set_params(**dict.fromkeys(bars, False))


def inner_groups(
    estimator: BaseEstimator, groups: np.ndarray | None, train: np.ndarray
) -> np.ndarray | None:
    """Return the training samples' groups, if the estimator has a search that can use them."""
    if groups is not None and _groups_key(estimator) and encode_groups(groups[train]).any():
        return groups[train]
    return None


def fit_on(
    estimator: BaseEstimator, data: SubjectData, train: np.ndarray, groups: np.ndarray | None
) -> BaseEstimator:
    """Fit a silent copy of ``estimator`` on the training samples."""
    own = inner_groups(estimator, groups, train)
    params = {} if own is None else {str(_groups_key(estimator)): own}
    return silent_copy(estimator).fit(*data.take(train), **params)


def read_metric(scoring: str | Metric) -> Metric:
    """Return a function from response and prediction to one score for each channel."""
    if callable(scoring):
        return scoring
    check_choice(scoring, "scoring", SCORINGS)
    return corrcoef if scoring == "corrcoef" else fve


def fold_scores(
    estimator: BaseEstimator, data: SubjectData, splits: Splits, metric: Metric
) -> np.ndarray:
    """Return the scores, (n_folds, n_channels), with NaN where nothing was measured."""
    scores = np.full((len(splits.pairs), data.y.n_columns), np.nan)
    for row, (train, test) in zip(scores, splits.pairs, strict=True):
        X, y = data.take(test)
        if all(np.isnan(trial).all() for trial in (y if isinstance(y, list) else [y])):
            continue
        score = metric(y, fit_on(estimator, data, train, splits.groups).predict(X))
        if np.size(score) != len(row):
            raise ValueError(
                f"scoring returned shape {np.shape(score)}, not one value for each of the "
                f"{len(row)} channels. Use a function like those of skstrf.metrics."
            )
        row[:] = score
    return check_scored(scores)


def check_scored(scores: np.ndarray) -> np.ndarray:
    """Return the folds' scores, unless there are none."""
    if np.isnan(scores).all():
        raise ValueError("No fold could be scored: every channel of y is flat or NaN.")
    return scores


def held_out_scores(
    estimator: BaseEstimator, data: SubjectData, splits: Splits, metric: Metric
) -> np.ndarray:
    """Return each channel's score, averaged over the folds in which it was measured.

    Predictions are not pooled over folds. Pooled r is biased below zero, most for the smallest
    model, so a useless predictor would seem to gain.
    """
    return mean_of_scored(fold_scores(estimator, data, splits, metric), axis=0)
