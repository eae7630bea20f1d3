"""Draw wrong pairings of stimulus and response: circular shifts and derangements."""

import math
from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..._inputs import TrialsOut, recurrences

# Wrong pairings reuse each other's (stimulus, response) pairs but never the true ones, so they
# are more alike than the observed score is to them, and their spread is too small. That shows
# when there are few pairs: with 30, the family-wise error doubles.
FEW_PAIRS = 300


def distinct_draws(
    draw: Callable[[], Any], count: int, accept: Callable[[Any], Any] = len, every: Any = None
) -> np.ndarray:
    """Draw ``count`` different rows that pass ``accept``, or take those of ``every`` if given."""
    rows = dict.fromkeys(tuple(row) for row in every or () if accept(np.array(row)))
    while every is None and len(rows) < count:
        if accept(row := draw()):
            rows[tuple(row)] = None
    return np.array(list(rows), dtype=int)


def draw_derangements(n_stimuli: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to ``count`` different orders in which no stimulus keeps its place."""
    if n_stimuli < 2:
        raise ValueError(
            "There is only one stimulus, so no trial can be paired with another. Use "
            'method="shift", or cut the trials in time with n_blocks=.'
        )
    places = np.arange(n_stimuli)
    few = n_stimuli <= 12 and round(math.factorial(n_stimuli) / math.e) <= count
    every = permutations(places) if few else None
    return distinct_draws(lambda: rng.permutation(places), count, lambda o: all(o != places), every)


def draw_orders(n_stimuli: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to ``count`` different orders, of all but the original one."""
    places = np.arange(n_stimuli)
    every = permutations(places) if math.factorial(n_stimuli) - 1 <= count else None
    return distinct_draws(lambda: rng.permutation(places), count, lambda o: any(o != places), every)


def allowed_shifts(trials: list[TrialsOut], lengths: np.ndarray, margin: int) -> np.ndarray:
    """List the shifts that stay ``margin`` away from every alignment of one stimulus."""
    blocked = np.zeros(lengths.min(), dtype=bool)
    for trial, length in zip(trials, lengths, strict=True):
        # A circular shift delays one part of the response and advances the other.
        lags, aligned = recurrences(trial), np.zeros(length, dtype=bool)
        aligned[lags % length] = aligned[-lags % length] = True
        blocked |= maximum_filter1d(aligned, 2 * margin - 1, mode="wrap")[: len(blocked)]
    return np.flatnonzero(~blocked)


def _spread(allowed: np.ndarray, trial: TrialsOut, margin: int) -> np.ndarray:
    """Thin out shifts until no two give nearly the same pairing."""
    lags = recurrences(trial)
    taken, kept = np.zeros(allowed[-1] + 1, dtype=bool), []
    for shift in allowed:
        if not taken[shift]:
            kept.append(shift)
            for lag in shift + lags:
                taken[max(lag - margin + 1, 0) : lag + margin] = True
    return np.array(kept)


def draw_shifts(
    trials: list[TrialsOut],
    lengths: np.ndarray,
    stimuli: np.ndarray,
    *,
    margin: int,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Return up to ``count`` rows with a shift for each trial, and the number of wrong pairs.

    Trials that share a stimulus move together, which keeps whatever their responses share.
    Shifts closer than ``margin`` are near copies, so they count once toward the rows there are.
    """
    choices, spreads = [], []
    for stimulus in range(stimuli.max() + 1):
        members = np.flatnonzero(stimuli == stimulus)
        allowed = allowed_shifts([trials[i] for i in members], lengths[members], margin)
        if not allowed.size:
            raise ValueError(
                f"No shift of trial {members[0]} ({lengths[members].min()} samples) stays {margin} "
                "samples away from the true alignment and from repetitions of the stimulus. Use "
                "a smaller min_shift if that still exceeds the lag window, or permutation_test's "
                'method="mismatch".'
            )
        choices.append(allowed)
        spreads.append(_spread(allowed, trials[members[0]], margin))
    count = min(count, math.prod(map(len, spreads)))
    choices = spreads if len(choices) == 1 else choices
    rows = distinct_draws(lambda: np.array([c[rng.integers(len(c))] for c in choices]), count)
    return rows[:, stimuli], sum(map(len, spreads))
