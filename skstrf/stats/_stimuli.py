"""Find trials that share a stimulus, and stimuli that repeat themselves."""

from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import fft
from scipy.sparse.csgraph import connected_components

from .._inputs import mean_over_repeats
from .._utils import mean_of_scored

# Correlations between the sample-to-sample changes of two signals. Changes are used because
# slow signals correlate by chance, and correlations because scaling must not hide a copy.
_SAME = 0.9
_RECURS = 0.7
_MAX_VALUES = 2**22


def _as_signal(trial: Any) -> np.ndarray:
    array = np.asarray(trial)
    return mean_over_repeats(array if array.ndim > 1 else array[:, None])


def _standardize(changes: np.ndarray) -> np.ndarray:
    """Give each column mean 0 and norm 1, or make it 0 if it is flat."""
    centred = np.nan_to_num(changes - mean_of_scored(changes, axis=0))
    norms = np.linalg.norm(centred, axis=0)
    return centred / np.where(norms > 0, norms, 1)


def _record_key(value: Any) -> str:
    if isinstance(value, Mapping):
        return joblib.hash({name: _record_key(item) for name, item in value.items()})
    if isinstance(value, np.ndarray):
        return joblib.hash(np.ascontiguousarray(value))
    return joblib.hash(value.to_dict("list") if isinstance(value, pd.DataFrame) else value)


def same_stimulus(trials: list[Any], *, max_delay: int = 0) -> np.ndarray:
    """Label the trials so that copies, whatever their scale or length, share a number.

    A copy may start up to ``max_delay`` samples later.
    """
    if any(isinstance(t, Mapping) or np.asarray(t).dtype.kind not in "biuf" for t in trials):
        return pd.factorize(np.array([_record_key(trial) for trial in trials]))[0]
    signals = [_as_signal(trial) for trial in trials]
    n_times, width = min(map(len, signals)), signals[0].shape[1]
    step = max(1, n_times * width * len(signals) // _MAX_VALUES)
    max_delay = min(max_delay, n_times // 2)

    def changes(delay: int) -> np.ndarray:
        parts = (s[delay : n_times - max_delay + delay : step].astype(float) for s in signals)
        rows = np.array([_standardize(np.diff(part, axis=0)).ravel() for part in parts])
        # Each feature that varies adds 1 to the squared norm.
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)

    first = changes(0)
    same = np.abs(first @ first.T) > _SAME
    for delay in range(1, max_delay + 1):
        same |= np.abs(first @ changes(delay).T) > _SAME
    return connected_components(same, directed=False)[1]


def recurrences(trial: Any) -> np.ndarray:
    """Return the lags, 0 among them, at which any feature repeats itself or its negative."""
    changes = _standardize(np.diff(_as_signal(trial).astype(float), axis=0))
    n_times = len(changes)
    lags, size = np.arange(2 * n_times // 3 + 1), fft.next_fast_len(2 * n_times, real=True)
    products = fft.irfft(np.abs(fft.rfft(changes, size, axis=0)) ** 2, size, axis=0)[lags]
    head, tail = (np.cumsum(c**2, axis=0)[n_times - 1 - lags] for c in (changes, changes[::-1]))
    # The second condition keeps a single event from passing for a repetition of the whole.
    found = np.abs(products) > np.maximum(_RECURS * np.sqrt(head * tail), 0.2)
    return lags[found.any(axis=1) | (lags == 0)]
