"""The pieces beside a subject's models: sums for the tests, electrodes, layers and decoding."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from .... import stats
from ....exceptions import InferenceWarning
from ..._work import Result
from .cases import Trials

if TYPE_CHECKING:
    from ....stats import PredictorTests, Unit

# Within the training data, to choose a layer.
_INNER_FOLDS = 3


def summarize(
    tests: "PredictorTests", X: list[np.ndarray], y: list[pd.DataFrame], labels: list[str]
) -> Result:
    """Reduce a subject to what the tests of predictors need."""
    return {"summary": tests.summarize(X, y, labels)}


def choose_electrodes(unit: "Unit", columns: list[int], options: dict[str, Any]) -> Result:
    """Find, for each fold, the electrodes that respond in its training data."""
    chosen = np.ones((len(unit.splits.pairs), len(unit.data.channels)), bool)
    for row, (train, _) in zip(chosen, unit.splits.pairs, strict=True):
        X, y = unit.data.take(train)
        try:
            result = stats.predictor_test(
                [np.asarray(x)[:, columns] for x in X], y, added=range(len(columns)), **options
            )
        except ValueError as error:
            message = f"Responsive electrodes cannot be chosen, so all count in the score: {error}"
            warnings.warn(message, InferenceWarning, stacklevel=1)
        else:
            row[:] = result.channels["pvalue"] <= 0.05
    return {"chosen": chosen}


def score_layer(unit: "Unit") -> Result:
    """Return a unit's scores, and as ``inner`` those within each fold's training data."""
    splits, inner = unit.splits, []
    for train, _ in splits.pairs:
        codes = pd.factorize((splits.stimuli if splits.groups is None else splits.groups)[train])[0]
        if not codes.any():
            raise ValueError('Choosing a layer needs more stimuli, or hold_out = "time".')
        parts = codes % _INNER_FOLDS
        pairs = [(train[parts != part], train[parts == part]) for part in np.unique(parts)]
        inner.append(replace(unit, splits=replace(splits, pairs=pairs)).score()["scores"])
    return unit.score() | {"inner": np.array(inner)}


def decode(
    decoder: Pipeline,
    trials: Trials,
    streams: list[list[str]],
    n_blocks: int,
    options: dict[str, Any],
) -> Result:
    """Decide in held-out windows which of the ``streams`` is attended. The first one is."""
    parts = [
        (trial, rows, group * n_blocks + block)
        for trial, group in enumerate(trials.groups)
        for block, rows in enumerate(np.array_split(np.arange(len(trials.y[trial])), n_blocks))
    ]
    eeg = [trials.y[trial].to_numpy()[rows] for trial, rows, _ in parts]
    sounds = [
        [trials.X[trial][own].to_numpy()[rows] for trial, rows, _ in parts] for own in streams
    ]
    groups = np.array([group for *_, group in parts])
    return {"table": stats.decode_attention(decoder, eeg, *sounds, groups=groups, **options)}
