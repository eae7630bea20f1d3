"""Repeats of a stimulus: the test stimuli's mean response, and the noise ceiling."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...._engine import channel_batches
from ...._inputs import mean_over_repeats
from ....metrics import noise_ceiling
from ....stats import Unit
from ..._work import Result
from .cases import Trials


def find_repeats(trials: Trials) -> list[list[int]]:
    """Group the trials that have the same stimulus and predictors, with the longest first.

    Two talkers' sounds make one stimulus, but no repeat if the other one is attended.
    """
    sets: dict[str, list[list[int]]] = {}
    for index in sorted(range(len(trials.y)), key=lambda index: -len(trials.y[index])):
        x, own = trials.X[index].to_numpy(), sets.setdefault(trials.labels[index], [])
        same = (s for s in own if np.array_equal(trials.X[s[0]].to_numpy()[: len(x)], x))
        if (found := next(same, None)) is None:
            own.append([index])
        else:
            found.append(index)
    return sorted(repeats for own in sets.values() for repeats in own)


def stack(repeats: list[np.ndarray]) -> np.ndarray:
    """Return (n_repeats, n_times, n_channels), with NaN after a repeat that ends early."""
    shape = len(repeats), max(map(len, repeats)), repeats[0].shape[1]
    stacked = np.full(shape, np.nan, repeats[0].dtype)
    for row, repeat in zip(stacked, repeats, strict=True):
        row[: len(repeat)] = repeat
    return stacked


def with_test(training: Trials, test: Trials) -> Trials:
    """Append the mean response to each test stimulus."""
    if not test.y:
        raise ValueError("Its test trials are bad throughout. Exclude it, or name other stimuli.")
    sets = find_repeats(test)
    kept, columns = test.take([own[0] for own in sets]), test.y[0].columns
    means = (mean_over_repeats(stack([test.y[i].to_numpy() for i in own])) for own in sets)
    return Trials(
        training.X + kept.X,
        training.y + [pd.DataFrame(mean, columns=columns, copy=False) for mean in means],
        training.labels + kept.labels,
        np.r_[training.groups, kept.groups],
        np.r_[training.rows, kept.rows],
        len(sets),
    )


def repeated(trials: Trials, is_test: bool) -> list[list[np.ndarray]]:
    """Return the responses to each stimulus that a ceiling rests on, or none if none repeats."""
    sets = [[trials.y[i].to_numpy() for i in own] for own in find_repeats(trials)]
    several = [own for own in sets if len(own) > 1]
    # A test stimulus that was heard once adds its noise to the score.
    return sets if several and is_test else several


def estimate_ceiling(sets: list[list[np.ndarray]], of: str, scoring: str) -> Result:
    """Return each channel's ``ceiling``, on the scale of the score."""
    channels, n_rows = np.arange(sets[0][0].shape[1]), sum(len(r) for own in sets for r in own)
    ceiling = np.full(len(channels), np.nan)
    for some in channel_batches(channels, n_rows):
        ceiling[some] = noise_ceiling([stack([r[:, some] for r in own]) for own in sets], of=of)
    return {"ceiling": ceiling**2 if scoring == "fve" else ceiling}


def only(unit: Unit, train: np.ndarray) -> Unit:
    """Return a unit whose ``fit`` sees just some trials."""
    data, splits = unit.data, unit.splits
    data = replace(data, x=[data.x[i] for i in train]).with_y([data.y.arrays[i] for i in train])
    groups = None if splits.groups is None else splits.groups[train]
    stimuli = pd.factorize(splits.stimuli[train])[0]
    return replace(unit, data=data, splits=replace(splits, groups=groups, stimuli=stimuli))
