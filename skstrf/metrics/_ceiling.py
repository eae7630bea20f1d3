"""Noise ceilings from repeated responses."""

from itertools import combinations
from math import comb

import numpy as np

from .._engine import agreement, column_means
from .._inputs import Trials, TrialsLike, mean_over_repeats, read_responses, split_trials
from .._utils import RandomState, as_random_state, check_choice
from ._inputs import read_pair

_MAX_SPLITS = 126


def _require_repeats(responses: Trials) -> list[np.ndarray]:
    trials = [trial if trial.ndim == 3 else trial[None] for trial in responses.arrays]
    if max(map(len, trials)) < 2:
        raise ValueError(
            "A noise ceiling needs at least 2 repeats: give each trial of the response the shape "
            f"(n_repeats, n_times, n_channels). Trial 0 has shape {responses.arrays[0].shape}."
        )
    return trials


def _centred(trial: np.ndarray) -> np.ndarray:
    """Centre each column of (n_times, n_columns), making a flat one exactly 0 and keeping NaN."""
    varies = np.fmax.reduce(trial) > np.fmin.reduce(trial)
    return (trial - column_means([trial])) * varies


def _trial_power(trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean covariance between repeats, and the samples that have two or more."""
    total, squares, count = np.zeros((3, *trial.shape[1:]))
    for repeat in trial:
        count += ~np.isnan(repeat)
        centred = np.nan_to_num(_centred(repeat))
        total += centred
        squares += centred**2
    n_times, n_pairs = (count > 1).sum(axis=0), (count * (count - 1)).sum(axis=0)
    power = (total**2 - squares).sum(axis=0) / np.maximum(n_pairs, 1)
    return power * n_times / np.maximum(n_times - 1, 1), n_times * (n_times > 1)


def _weighted_mean(pairs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    values, weights = np.array(pairs).transpose(1, 0, 2)
    with np.errstate(invalid="ignore"):
        return (values * weights).sum(axis=0) / weights.sum(axis=0)


def _halves(n_repeats: int, rng: np.random.RandomState) -> np.ndarray:
    """Return masks of shape (2, n_splits, n_repeats): all splits if few, else random ones."""
    half, everyone = n_repeats // 2, range(n_repeats)
    if comb(n_repeats, half) * comb(n_repeats - half, half) <= 2 * _MAX_SPLITS:
        subsets = list(combinations(everyone, half))
        splits = [a + b for a, b in combinations(subsets, 2) if not set(a) & set(b)]
    else:
        splits = [tuple(rng.permutation(n_repeats)[: 2 * half]) for _ in range(_MAX_SPLITS)]
    return np.eye(n_repeats)[np.reshape(splits, (-1, 2, half))].sum(axis=2).transpose(1, 0, 2)


def _split_half_r(repeats: np.ndarray, halves: np.ndarray) -> float:
    """Average r between the means of two halves of centred (n_repeats, n_times)."""
    measured = ~np.isnan(repeats)
    with np.errstate(divide="ignore", invalid="ignore"):
        if measured.all():
            products = np.einsum("asr,bsr->abs", halves @ (repeats @ repeats.T), halves)
            r = products[0, 1] / np.sqrt(products[0, 0] * products[1, 1])
        else:
            first, second = halves @ np.nan_to_num(repeats) / (halves @ measured)
            r = agreement([first.T], [second.T]).score("corrcoef")
    return float(np.nanmean(r)) if np.isfinite(r).any() else 0.0


def _trial_ceiling(trial: np.ndarray, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's highest reachable r, and its weight: 0 where there is none."""
    ceiling, weight = np.zeros((2, trial.shape[2]))
    halves: dict[int, np.ndarray] = {}
    for channel in range(trial.shape[2]):
        repeats = _centred(trial[:, :, channel].T).T
        measured = ~np.isnan(repeats)
        repeats = repeats[measured.any(axis=1)][:, measured.sum(axis=0) > 1]
        if repeats.shape[1] < 2:
            continue
        if len(repeats) not in halves:
            halves[len(repeats)] = _halves(len(repeats), rng)
        if (rho := _split_half_r(repeats, halves[len(repeats)])) > 0:
            # Spearman-Brown, from half of the repeats to all of them.
            factor = len(repeats) / (len(repeats) // 2)
            ceiling[channel] = np.sqrt(factor * rho / (1 + (factor - 1) * rho))
            weight[channel] = repeats.shape[1]
    return ceiling, weight


def signal_power(y: TrialsLike) -> np.ndarray:
    """Variance of the part of a response that repeats share (Sahani and Linden 2003).

    This is the mean covariance between different repeats, which for complete data equals
    ``(R var(mean response) - mean variance) / (R - 1)``. Trials are weighted by their length.

    Parameters
    ----------
    y : array of shape (n_repeats, n_times, n_channels), or trials of that shape
        Responses to the same stimulus; repeats may be subjects. Any part may be NaN.

    Returns
    -------
    ndarray of shape (n_channels,)
        In squared units of ``y``. Unbiased, so it can be negative. NaN where no trial has two
        repeats.
    """
    items, layout = split_trials(y, "y")
    if layout == "single" or (layout == "stacked" and np.ndim(items[0]) == 2):
        y = [np.asanyarray(y)]
    trials = _require_repeats(read_responses(y, in_trials=True, keep_repeats=True))
    return _weighted_mean([_trial_power(trial) for trial in trials])


def normalized_corrcoef(
    y_true: TrialsLike,
    y_pred: TrialsLike,
    *,
    method: str = "schoppe",
    random_state: RandomState = 0,
) -> np.ndarray:
    """Correlation as a share of the best that the noise allows.

    The ceiling is estimated within trials, so each trial is centred for the correlation too:
    offsets between trials would otherwise inflate the result.

    Parameters
    ----------
    y_true : array of shape (n_repeats, n_times, n_channels), or trials of that shape
        Responses to the same stimulus; repeats may be subjects. Any part may be NaN.
    y_pred : array of shape (n_times, n_channels), or trials of that shape
        The prediction.
    method : {"schoppe", "hsu"}, default="schoppe"
        Schoppe et al. (2016) divide the covariance by ``sqrt(var(y_pred) * signal_power)``.
        Hsu et al. (2004) divide r by a ceiling from split halves of the repeats.
    random_state : int, RandomState or None, default=0
        For ``"hsu"``: if there are more than 126 ways to halve the repeats, 126 are drawn.

    Returns
    -------
    ndarray of shape (n_channels,)
        Not clipped to 1. NaN where the repeats share no signal.
    """
    check_choice(method, "method", ("schoppe", "hsu"))
    true, pred = read_pair(y_true, y_pred, keep_repeats=True)
    trials, means, predictions = _require_repeats(true), [], []
    for index, prediction in enumerate(pred.arrays):
        if (unpredicted := np.isnan(prediction)).any():
            trials[index] = np.where(unpredicted, np.nan, trials[index])
        means.append(_centred(mean_over_repeats(trials[index])))
        predictions.append(_centred(np.where(np.isnan(means[-1]), np.nan, prediction)))
    sums = agreement(means, predictions)
    with np.errstate(divide="ignore", invalid="ignore"):
        if method == "hsu":
            rng = as_random_state(random_state)
            ceiling = _weighted_mean([_trial_ceiling(trial, rng) for trial in trials])
        else:
            power = _weighted_mean([_trial_power(trial) for trial in trials])
            freedom = sum(np.maximum((~np.isnan(mean)).sum(axis=0) - 1, 0) for mean in means)
            ceiling = np.sqrt(power * freedom / sums.true)
        return np.where(ceiling > 0, sums.score("corrcoef") / ceiling, np.nan)
