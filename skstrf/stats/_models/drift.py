"""Take out the drift that wrong pairings would mistake for an effect.

Any two signals that drift correlate by chance. A mismatch scrambles the order of the trials, and
a circular shift breaks a drift where the trial's ends meet. Both lose that correlation, which
makes the true pairing look special.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import ndtri

from ..._inputs import TrialsOut, as_signal
from ..._utils import mean_of_scored
from ...exceptions import InferenceWarning
from .held_out import SubjectData

_TERMS = ("mean", "mean and slope", "mean, slope and curvature")
# The chance that independent trials pass for drifting ones, on one side. It takes both sides.
_FALSE_ALARM = 0.01
# Between independent trials, the squared step from one's end to the next one's start is twice
# the variance of those ends. Below this share of it, they are pieces of one recording.
_JOINED = 0.2
# Over this share of a trial, a random walk's mean squared change is 0.6 of its variance, and that
# of a signal which has forgotten its past is 2.
_SLOW = 0.1


def _trend(trial: TrialsOut, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit a polynomial to each column: the basis, and weights (degree + 1, n_columns)."""
    signal = as_signal(trial).astype(float)
    basis = legvander(np.linspace(-1, 1, len(signal)), degree)
    weights, missing = np.linalg.lstsq(basis, np.nan_to_num(signal))[0], np.isnan(signal)
    for column in np.flatnonzero(missing.any(axis=0)):
        kept = ~missing[:, column]
        weights[:, column] = np.nan
        if kept.any():
            weights[:, column] = np.linalg.lstsq(basis[kept], signal[kept, column])[0]
    return basis, weights


def _drifts(trials: list[TrialsOut], degree: int) -> bool:
    """Tell whether, in any column, a trial's trend of this degree resembles its predecessor's."""
    signals = [as_signal(trial) for trial in trials]
    terms = np.array([_trend(signal, degree)[1][-1] for signal in signals])
    terms = np.nan_to_num(terms - mean_of_scored(terms, axis=0))
    centred = [signal - mean_of_scored(signal, axis=0) for signal in signals]
    within = mean_of_scored(np.array([mean_of_scored(c**2, axis=0) for c in centred]), axis=0)
    between = np.mean(terms**2, axis=0)
    serial = np.sum(terms[1:] * terms[:-1], axis=0) / np.sqrt(len(terms))
    found = serial > -ndtri(_FALSE_ALARM / terms.shape[1]) * between
    if degree == 0:
        # Too few trials show no serial correlation, but their ends still meet.
        starts, ends = (np.array([signal[k] for signal in signals]) for k in (0, -1))
        steps = mean_of_scored((starts[1:] - ends[:-1]) ** 2, axis=0)
        found |= (steps < _JOINED * between) & (between > within / 2)
    # What is left of means that were removed already is rounding error.
    return bool(np.any(found & (between > 1e-8 * within)))


def _wanders(trials: list[TrialsOut]) -> np.ndarray:
    """Tell whether each column changes less than its variance over a tenth of a trial."""
    changes = variances = 0.0
    for signal in map(as_signal, trials):
        lag = max(1, round(_SLOW * len(signal)))
        steps = signal[lag:].astype(float) - signal[:-lag]
        changes += np.nan_to_num(mean_of_scored(steps**2, axis=0))
        centred = signal - mean_of_scored(signal.astype(float), axis=0)
        variances += np.nan_to_num(mean_of_scored(centred**2, axis=0))
    return np.greater(changes, 0) & np.less(changes, variances)


def _chord(trial: TrialsOut) -> np.ndarray:
    """Return, for each column, a line of mean 0 that rises as from its first value to its last."""
    signal = pd.DataFrame(as_signal(trial), dtype=float)
    rise = (signal.ffill().iloc[-1] - signal.bfill().iloc[0]).to_numpy()
    return np.outer(np.linspace(-0.5, 0.5, len(signal)), rise)


def _subtract(
    data: SubjectData, trend_of: Callable[[Any], np.ndarray], what: str, in_x: Any = True
) -> SubjectData:
    """Subtract a trend from ``y``, and from the columns of ``X`` that ``in_x`` marks."""
    warnings.warn(
        "Both X and y drift, which wrong pairings would mistake for an effect. Each trial's "
        f"{what} was removed, for the observed score too. To avoid this, high-pass the data.",
        InferenceWarning,
        stacklevel=4,
    )

    def without(trial: TrialsOut, columns: Any = True) -> TrialsOut:
        trend = np.nan_to_num(trend_of(trial)) * columns
        trial = trial if isinstance(trial, pd.DataFrame) else np.asarray(trial)
        return trial - (trend[:, 0] if trial.ndim == 1 else trend)

    # Sound ahead of feature extraction stays as it is: one side without drift is enough.
    if data.at_rate_of_y(data.x):
        data = replace(data, x=[without(trial, in_x) for trial in data.x])
    return data.with_y([without(trial) for trial in data.y.arrays])


def join_ends(data: SubjectData, features: list[TrialsOut]) -> SubjectData:
    """Level each trial's ends for shifts, if both the ``features`` and the response drift."""
    slow = _wanders(features)
    if slow.any() and _wanders(data.y.arrays).any():
        # An impulse at the first sample is no slope, so the other features stay as they are.
        return _subtract(data, _chord, "slope from end to end", slow)
    return data


def remove_drift(data: SubjectData, features: list[TrialsOut], stimuli: np.ndarray) -> SubjectData:
    """Detrend each trial for mismatches, if both the ``features`` and the response drift."""
    # Repeats of a stimulus that follow each other are alike for another reason.
    firsts = np.sort(np.unique(stimuli, return_index=True)[1])
    sides = [[trials[i] for i in firsts] for trials in (features, data.y.arrays)]
    degree = -1
    while degree + 1 < len(_TERMS) and all(_drifts(side, degree + 1) for side in sides):
        degree += 1
    if degree < 0:
        return data
    return _subtract(data, lambda trial: np.matmul(*_trend(trial, degree)), _TERMS[degree])
