"""One subject's model of every voxel: held-out scores, their test, and the main components."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import fft, special

from ...._engine import channel_batches
from ...._inputs import mean_over_repeats
from ...._utils import mean_of_scored
from ....stats import Unit
from ..._work import Result
from .repeats import only, stack

#: The one channel that stands for the mean over voxels in tables and tests.
WHOLE = "all voxels"
#: The tests of predictors see so many principal components.
N_COMPONENTS = 20
_N_ITERATIONS = 4


def agreement_evidence(y: list[np.ndarray], predicted: list[np.ndarray]) -> np.ndarray:
    """Sum what `pvalues_of` needs over the different stimuli of one fold, as (3, n_channels).

    These are the product of response and prediction, its variance by chance, and the sum of that
    variance's squared terms. Two slow series agree more by chance, so the variance is the product
    of the prediction's spectrum and the residual's (Bartlett, 1935).
    """
    spectra = []
    for pair in zip(y, predicted, strict=True):
        is_missing = np.isnan(pair[0])
        both = np.where(is_missing, 0, np.array(pair, float))
        both -= both.sum(axis=1, keepdims=True) / np.maximum((~is_missing).sum(axis=0), 1)
        spectra.append(fft.rfft(both * ~is_missing, axis=1, norm="ortho")[:, 1:])
    true, pred = np.concatenate(spectra, axis=1)
    # Folds count by their length, however much each one's model was shrunk.
    power = (np.abs(pred) ** 2).mean(axis=0)
    pred /= np.sqrt(np.where(power > 0, power, np.inf))
    product = (true * pred.conj()).real.sum(axis=0)
    terms = np.abs((true - product / len(pred) * pred) * pred) ** 2 / 2
    return np.array([product, terms.sum(axis=0), (terms**2).sum(axis=0)])


def pvalues_of(evidence: np.ndarray, n_folds: int) -> np.ndarray:
    """Test, one-sided, that each channel's held-out response follows its prediction."""
    product, variance, squares = evidence
    # Where folds train on each other, each pair of them is counted twice.
    factor = 1 if n_folds == 1 else 2
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalues = special.stdtr(2 * variance**2 / squares, -product / np.sqrt(factor * variance))
    return np.where(variance > 0, pvalues, 1)


def fit_voxels(unit: Unit) -> Result:
    """Return the scores of `WHOLE`, and as ``map`` and ``pvalues`` those of each voxel."""
    pairs, count, stimuli = unit.splits.pairs, unit.data.y.n_columns, unit.inputs()["X"]
    folds, evidence = np.full((len(pairs), count), np.nan), np.zeros((3, count))
    for row, (train, test) in zip(folds, pairs, strict=True):
        X, y = [stimuli[i] for i in test], [unit.data.y.arrays[i] for i in test]
        predicted = [np.asarray(own) for own in only(unit, train).fit().predict(X)]
        row[:] = unit.metric(y, predicted)
        # Repeats share their chance fit to the response, so they count once.
        sets = pd.Series(test).groupby(unit.splits.stimuli[test]).indices.values()
        longest = [max(own, key=lambda index: len(y[index])) for own in sets]
        for some in channel_batches(np.arange(count), 8 * sum(map(len, y))):
            means = [mean_over_repeats(stack([y[i][:, some] for i in own])) for own in sets]
            evidence[:, some] += agreement_evidence(means, [predicted[i][:, some] for i in longest])
        del predicted
    scores, means = mean_of_scored(folds, axis=0), mean_of_scored(folds, axis=1)[:, None]
    return {
        "channels": np.array([WHOLE]),
        "scores": mean_of_scored(means, axis=0),
        "folds": means,
        "map": scores,
        "pvalues": np.where(np.isnan(scores), np.nan, pvalues_of(evidence, len(pairs))),
    }


def principal_components(y: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Reduce trials to their largest components, by subspace iteration. No predictor has a say."""
    trials, ends = [trial.to_numpy() for trial in y], np.cumsum([len(trial) for trial in y])
    count = min(N_COMPONENTS, trials[0].shape[1], ends[-1])
    weights: Any = np.random.default_rng(0).standard_normal((trials[0].shape[1], count), np.float32)
    for _ in range(_N_ITERATIONS):
        courses = np.linalg.qr(np.concatenate([np.nan_to_num(t) @ weights for t in trials]))[0]
        parts = zip(trials, np.split(courses, ends[:-1]), strict=True)
        weights = sum(np.nan_to_num(trial).T @ part for trial, part in parts)
    weights, names = np.linalg.svd(weights, False)[0], [f"component {n}" for n in range(count)]
    return [
        pd.DataFrame(np.nan_to_num(t) @ weights, columns=names).mask(
            pd.Series(np.isnan(t).all(axis=1)), axis=0
        )
        for t in trials
    ]
