"""Noise ceilings from repeated responses."""

from collections.abc import Mapping
from itertools import combinations
from math import comb
from typing import overload

import numpy as np
import pandas as pd
from scipy import fft, ndimage, special

from .._engine import agreement, column_means
from .._inputs import Trials, TrialsLike, mean_over_repeats, read_responses, split_trials
from .._utils import RandomState, as_random_state, check_choice
from ._inputs import read_pair

_MAX_SPLITS = 126
# Of pure noise, this share of the channels gets a ceiling.
_LEVEL = 0.001


def _require_repeats(responses: Trials) -> list[np.ndarray]:
    trials = [trial if trial.ndim == 3 else trial[None] for trial in responses.arrays]
    if max(map(len, trials)) < 2:
        raise ValueError(
            "A noise ceiling needs at least 2 repeats: give each trial of the response the shape "
            f"(n_repeats, n_times, n_channels). Trial 0 has shape {responses.arrays[0].shape}."
        )
    return trials


def _read_repeats(y: TrialsLike) -> list[np.ndarray]:
    items, layout = split_trials(y, "y")
    if layout == "single" or (layout == "stacked" and np.ndim(items[0]) == 2):
        y = [np.asanyarray(y)]
    return _require_repeats(read_responses(y, in_trials=True, keep_repeats=True))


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


def _shares_signal(trials: list[np.ndarray], level: float) -> np.ndarray:
    """Tell in which channels the repeats agree more than noise does.

    This is an F test of the mean response against the deviations from it. Slow noise agrees more
    by chance, so the degrees of freedom come from the noise's spectrum (Satterthwaite, 1946).
    """
    if not 0 < level <= 1:
        raise ValueError(f"level must be a probability above 0, such as 0.001; got {level!r}.")
    between, within, size, spread, spread_within = np.zeros((5, trials[0].shape[2]))
    for trial in (trial for trial in trials if len(trial) > 1):
        total, squares, count = 0j, 0.0, 0
        for repeat in trial:
            centred = np.nan_to_num(_centred(repeat)).astype(float)
            spectrum = fft.rfft(centred, axis=0, norm="ortho")
            total, squares = total + spectrum, squares + np.abs(spectrum) ** 2
            count = count + centred.any(axis=0)
        dof, shared = np.maximum(count - 1, 1), np.abs(total) ** 2 / np.maximum(count, 1)
        noise = np.maximum(squares - shared, 0) / dof
        # Without a signal the mean is noise too, but a strong rhythm must not pass for it.
        most = 10 * ndimage.uniform_filter1d(noise, 5, axis=0)
        pooled = (dof * noise + np.minimum(shared, most)) / (dof + 1)
        # The square of an estimate exceeds that of the true spectrum by its own variance.
        variance = (pooled**2).sum(axis=0) * (dof + 1) / (dof + 2)
        size += pooled.sum(axis=0)
        between += shared.sum(axis=0) * (count > 1)
        within += noise.sum(axis=0)
        spread, spread_within = spread + variance, spread_within + variance / dof
    with np.errstate(divide="ignore", invalid="ignore"):
        dofs = 2 * size**2 / spread, 2 * size**2 / spread_within
        pvalues = special.fdtrc(*dofs, between / within)
    return np.where(within > 1e-12 * between, pvalues <= level, between > 0)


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
    return _weighted_mean([_trial_power(trial) for trial in _read_repeats(y)])


def _variance(series: list[np.ndarray]) -> np.ndarray:
    """Pool the variance within each of some (n_times, n_channels)."""
    squares = sum(np.nansum(_centred(own).astype(float) ** 2, axis=0) for own in series)
    counts = sum(np.maximum((~np.isnan(own)).sum(axis=0) - 1, 0) for own in series)
    return np.asarray(squares / counts)


def _ceiling(trials: list[np.ndarray], of: str, level: float) -> np.ndarray:
    if of == "mean":
        series = [mean_over_repeats(trial) for trial in trials]
    else:
        series = [repeat for trial in trials for repeat in trial]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = _weighted_mean([_trial_power(trial) for trial in trials]) / _variance(series)
        is_told = _shares_signal(trials, level) & (share > 0)
        return np.where(is_told, np.sqrt(np.minimum(share, 1)), np.nan)


def _from_others(y: Mapping[str, TrialsLike], level: float) -> pd.DataFrame:
    """Correlate each subject with the others' mean, and correct for the noise in that mean."""
    read = [read_responses(own, in_trials=split_trials(own)[1] != "single") for own in y.values()]
    if len(read) < 2:
        raise ValueError(f"A ceiling from other subjects needs at least 2; y has {list(y)}.")
    forms = [([t.shape for t in own.arrays], own.names is None or list(own.names)) for own in read]
    for subject in [name for name, form in zip(y, forms, strict=True) if form != forms[0]]:
        raise ValueError(
            f"{subject!r} and {next(iter(y))!r} differ in their trials' shapes or their channels. "
            "Give all the same stimuli and channels in the same order, with NaN for any gaps."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = [np.sqrt(_variance(own.arrays)) for own in read]
        scaled = [[_centred(t) / s for t in o.arrays] for o, s in zip(read, scales, strict=True)]
    trials, rows = [np.array(own) for own in zip(*scaled, strict=True)], []
    for index, own in enumerate(scaled):
        others = [np.delete(trial, index, axis=0) for trial in trials]
        means = [mean_over_repeats(trial) for trial in others]
        with np.errstate(divide="ignore", invalid="ignore"):
            unit = np.sqrt(_variance(means))
            pairs = [np.array([a, b / unit]) for a, b in zip(own, means, strict=True)]
        ceiling = _ceiling(pairs, "single", level)
        if len(read) > 2:
            ceiling = np.minimum(ceiling**2 / _ceiling(others, "mean", level), 1)
        rows.append(ceiling)
    return pd.DataFrame(rows, pd.Index(list(y), name="subject"), read[0].names)


@overload
def noise_ceiling(  # type: ignore[overload-overlap]
    y: Mapping[str, TrialsLike], *, of: str = ..., level: float = ...
) -> pd.DataFrame: ...
@overload
def noise_ceiling(y: TrialsLike, *, of: str = ..., level: float = ...) -> np.ndarray: ...
def noise_ceiling(
    y: TrialsLike | Mapping[str, TrialsLike], *, of: str = "mean", level: float = _LEVEL
) -> np.ndarray | pd.DataFrame:
    """Estimate the highest correlation with a response that its noise allows.

    This is the r that the true response to the stimulus would reach (Schoppe et al. 2016). Square
    it for R². Each trial is centred first.

    Parameters
    ----------
    y : array of shape (n_repeats, n_times, n_channels), trials of that shape, or dict
        Repeated responses to the same stimulus. Any part may be NaN. A dict has each subject's
        trials, for the same stimuli and channels. A subject's ceiling then comes from the others,
        and bounds only the part of the response that people share.
    of : {"mean", "single"}, default="mean"
        Whether the repeats' mean is scored, or each single repeat. A subject's own response is
        always what is scored.
    level : float, default=0.001
        The p-value at which repeats count as sharing a signal. The test allows for slow noise.

    Returns
    -------
    ndarray of shape (n_channels,), or for a dict a DataFrame of shape (n_subjects, n_channels)
        NaN where the ceiling cannot be told from zero, so that no score is divided by noise.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> signal = rng.standard_normal((2000, 1)) * [1, 0]
    >>> noise_ceiling(signal + rng.standard_normal((4, 2000, 2))).round(1)
    array([0.9, nan])
    """
    check_choice(of, "of", ("mean", "single"))
    if isinstance(y, Mapping):
        return _from_others(y, level)
    return _ceiling(_read_repeats(y), of, level)


def normalized_corrcoef(
    y_true: TrialsLike,
    y_pred: TrialsLike,
    *,
    method: str = "schoppe",
    level: float = _LEVEL,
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
    level : float, default=0.001
        As for :func:`noise_ceiling`.
    random_state : int, RandomState or None, default=0
        For ``"hsu"``: if there are more than 126 ways to halve the repeats, 126 are drawn.

    Returns
    -------
    ndarray of shape (n_channels,)
        Not clipped to 1. NaN where the ceiling cannot be told from zero.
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
        is_told = _shares_signal(trials, level) & (ceiling > 0)
        return np.where(is_told, sums.score("corrcoef") / ceiling, np.nan)
