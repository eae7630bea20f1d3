"""Prepare trials for a network: scale them, align them, and set some samples aside."""

import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from .._engine import column_statistics
from ..exceptions import FitWarning


@dataclass(frozen=True)
class Scaling:
    """Each column's mean and standard deviation. The deviation of a flat column is exactly 0."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def measure(cls, trials: list[np.ndarray]) -> Self:
        """Pool trials of shape (n_times, n_columns), skipping NaN."""
        return cls(*column_statistics(trials))

    @property
    def gain(self) -> np.ndarray:
        """The inverse deviation, and 0 for a flat column."""
        return (self.deviation > 0) / np.where(self.deviation > 0, self.deviation, 1)

    def standardize(self, trial: np.ndarray) -> np.ndarray:
        """Give z-scores in float32. A flat column becomes NaN, as if it was never measured."""
        gain = np.where(self.deviation > 0, self.gain, np.nan)
        return ((trial - self.mean) * gain).astype(np.float32)


def network_input(trial: np.ndarray, scaling: Scaling, first_lag: int) -> np.ndarray:
    """Standardise a trial, and shift it so that a causal network's newest input is ``first_lag``.

    A negative lag makes the trial that much longer, and the network's first outputs surplus.
    """
    x = np.nan_to_num(scaling.standardize(trial), copy=False)
    padded = np.pad(x, ((max(first_lag, 0), max(-first_lag, 0)), (0, 0)))
    return padded[: len(x) + max(-first_lag, 0)]


def _held_out_samples(validation: Any, usable: list[np.ndarray]) -> list[np.ndarray]:
    n_trials = len(usable)
    if isinstance(validation, Real) and not isinstance(validation, Integral):
        if not 0 < float(validation) < 1:
            raise ValueError(f"A validation fraction must be between 0 and 1; got {validation}.")
        kept = 1 - float(validation)
        return [own & (own.cumsum() > round(kept * own.sum())) for own in usable]
    chosen = np.asarray(validation)
    if chosen.dtype.kind not in "iu" or chosen.ndim > 1 or not chosen.size:
        raise ValueError(
            "validation must be a fraction, a number of trials, a list of trial indices or None; "
            f"got {validation!r}."
        )
    if chosen.ndim == 0:
        chosen = np.arange(n_trials - int(chosen), n_trials)
    in_range = ((chosen >= -n_trials) & (chosen < n_trials)).all()
    if not in_range or not 0 < len(set(chosen % n_trials)) < n_trials:
        raise ValueError(
            f"validation={validation!r} must pick some of the {n_trials} trial(s), and leave some "
            "to train on. A fraction, such as 0.2, holds out the end of each trial."
        )
    return [own & (index in chosen % n_trials) for index, own in enumerate(usable)]


def split_samples(
    validation: Any, usable: list[np.ndarray], y: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
    """Divide each trial's usable samples into those that train and those that stop training.

    ``y`` holds the responses of all trials, end to end.
    """
    if validation is None:
        return usable, None
    held_out = _held_out_samples(validation, usable)
    training = [own & ~held for own, held in zip(usable, held_out, strict=True)]
    held_y, measured = y[np.concatenate(held_out)], ~np.isnan(y)
    can_score = len(held_y) and (held_y > np.fmin.reduce(held_y)).any()
    if not (can_score and any(map(np.any, training))):
        warnings.warn(
            f"validation={validation!r} leaves nothing to score or nothing to train on, so all "
            "samples train for max_epochs, without early stopping.",
            FitWarning,
            stacklevel=3,
        )
        return usable, None
    untrained = measured.any(axis=0) & ~measured[np.concatenate(training)].any(axis=0)
    if untrained.any():
        raise ValueError(
            f"The output(s) {np.flatnonzero(untrained).tolist()} were measured only in the "
            "samples held out for early stopping, so they cannot be trained. Change validation."
        )
    return training, held_out
