"""What the tests that decide between stimuli share: windows, components and the table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..._inputs import Stimuli
from ..._trf import final_step
from ..._utils import check_positive, permutation_pvalue
from .windows import is_cca


def read_windows(
    windows: float | Sequence[float], overlap: float, sfreq: float
) -> list[tuple[int, int]]:
    """Return the size and the step in samples of each length of window."""
    if check_positive(overlap, "overlap", allow_zero=True) >= 1:
        raise ValueError(f"overlap is a fraction of the window, below 1; got {overlap}.")
    sizes = [round(check_positive(w, "windows") * sfreq) for w in np.ravel(windows).tolist()]
    if not sizes or min(sizes) < 3:
        raise ValueError(
            f"windows must be in seconds, from 3 samples ({3 / sfreq:.3g} s) up; got {windows!r}."
        )
    return [(size, max(1, round(size * (1 - overlap)))) for size in sizes]


def from_x(model: BaseEstimator, X: Stimuli) -> list[np.ndarray]:
    """Return each trial's prediction, or its components under CCA, as (n_times, n_columns)."""
    trials = model.transform(X) if is_cca(model) else model.predict(X)
    return [np.reshape(trial, (len(trial), -1)) for trial in trials]


def from_y(model: BaseEstimator, trials: Any) -> list[np.ndarray]:
    """Return what :func:`from_x` should correlate with, for trials (n_times, n_columns)."""
    if not is_cca(model):
        return list(trials)
    return list(final_step(model).transform_stimulus(list(trials)))


def column_weights(model: BaseEstimator) -> np.ndarray | None:
    """Weigh CCA's components by the variance they explain in training. None weighs all alike."""
    return final_step(model).correlations_ ** 2 if is_cca(model) else None


def accuracy_table(
    seconds: np.ndarray, n_windows: np.ndarray, accuracy: np.ndarray, chance: float, *nulls: Any
) -> pd.DataFrame:
    """Judge the accuracies by the strictest of the nulls, each (n_draws, n_lengths)."""
    threshold = pvalue = np.full(len(seconds), np.nan)
    for null in filter(len, nulls):
        rank = (len(null) + 1) // 20
        pvalue = np.fmax(pvalue, permutation_pvalue([accuracy, *null]))
        threshold = np.fmax(threshold, np.sort(null, axis=0)[-rank] if rank else 1)
    return pd.DataFrame(
        {
            "window": seconds,
            "n_windows": n_windows,
            "accuracy": accuracy,
            "chance": chance,
            "threshold": np.where(n_windows > 0, threshold, np.nan),
            "pvalue": pvalue,
        }
    )
