"""Turn the subjects' summaries of one contrast into p-values, by flipping signs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from ...._engine import channel_batches
from ...._utils import mean_of_scored, permutation_pvalue
from ..._tables.sign_flips import draw_signs
from .scores import N_WIDTHS, Contrast
from .segments import join

# Fewer subjects have too few patterns of signs, and get a t-test.
_FEW_SUBJECTS = 6
# A statistic that the flips move by less than this share of its size is constant.
_CONSTANT = 1e-9


@dataclass(frozen=True)
class PredictorResult:
    """The result of :func:`predictor_test`.

    Attributes
    ----------
    pvalue : float
        For all channels together: the larger of the next two, so that a small value holds for
        other stimuli and for other subjects. With one subject it is ``pvalue_stimuli``.
    pvalue_stimuli : float
        Would these subjects show it with other stimuli?
    pvalue_subjects : float
        Would other subjects show it with these stimuli? NaN for one subject.
    effect_size : float
        The share of a channel's variance that the added columns explain beyond the baseline, as a
        mean over channels and then subjects. A response that correlates with the recording at
        r = 0.05 has 0.0025. The estimate does not grow with the number of weights or shrink with
        the amount of data, so for a useless predictor it is negative half of the time.
    confidence_interval : tuple of float or None
        95 %, of ``effect_size``, over subjects for these stimuli. None for one subject.
    n_subjects : int
        The subjects in the test.
    channels : DataFrame
        Each channel's ``effect_size``, ``pvalue``, ``pvalue_stimuli`` and ``pvalue_subjects``. The
        p-values are **already corrected** for the number of channels. NaN where a channel is flat,
        or has too few samples or subjects. The index is the channel; or the subject and the
        channel, if several subjects do not share their channels.
    subjects : DataFrame
        Each subject's ``effect_size``.
    left_out : dict
        The reason for each subject who is not in the test.
    """

    pvalue: float
    pvalue_stimuli: float
    pvalue_subjects: float
    effect_size: float
    confidence_interval: tuple[float, float] | None
    n_subjects: int
    channels: pd.DataFrame = field(repr=False)
    subjects: pd.DataFrame = field(repr=False)
    left_out: dict[Hashable, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """One subject's summary of a contrast. ``places`` are its channels' rows in the table."""

    places: np.ndarray
    spans: np.ndarray
    pairs: np.ndarray
    scores: np.ndarray
    effect: np.ndarray
    group: np.ndarray
    overlap: np.ndarray


def _signs(count: int, n_units: int, mirrored: bool, rng: np.random.Generator) -> np.ndarray:
    return np.vstack([np.ones(n_units), draw_signs(count, n_units, mirrored, rng)])


def _z(values: np.ndarray) -> np.ndarray:
    """Standardise over the flips, which are the first axis."""
    centred = values - values.mean(axis=0)
    sd = np.sqrt(np.einsum("f...,f...->...", centred, centred) / len(values))
    return centred / np.where(sd > _CONSTANT * np.abs(values[0]), sd, np.inf)


def _energies(parts: np.ndarray, contrast: Contrast, signs: np.ndarray) -> np.ndarray:
    """Square the signed sums of ``parts``, of shape (n_channels, n_units, n_cosines).

    The result is (n_flips, N_WIDTHS + n_peaks, n_channels): under each prior, then for each peak.
    """
    first, second = np.triu_indices(signs.shape[1], 1)
    priors = contrast.priors[:, : parts.shape[2]]
    result = np.empty((len(signs), len(priors) + len(contrast.peaks), len(parts)))
    for some in channel_batches(np.arange(len(parts)), result.shape[1] * parts.shape[1] ** 2):
        own = parts[some]
        views = [own * np.sqrt(p) for p in priors] + [own @ peak for peak in contrast.peaks]
        grams = np.array([view @ view.transpose(0, 2, 1) for view in views])
        pairs = 2 * grams[..., first, second].reshape(len(views) * len(own), -1).T
        for flips in channel_batches(np.arange(len(signs)), len(first)):
            crossed = (signs[flips][:, first] * signs[flips][:, second]) @ pairs
            result[flips[0] : flips[-1] + 1, :, some[0] : some[-1] + 1] = np.trace(
                grams, axis1=2, axis2=3
            ) + crossed.reshape(-1, *grams.shape[:2])
    return result


def _families(own: np.ndarray, mean: np.ndarray | None) -> list[np.ndarray]:
    """Return each flip's largest z among the priors, and among the peaks: (n_flips, n_channels).

    The two are ranked apart, because the peaks' longer tails would otherwise drown the priors.
    """
    best = _z(own).max(axis=1)
    if mean is None:
        return [best]
    z = _z(mean)
    return [np.maximum(best, z[:, :N_WIDTHS].max(axis=1)), z[:, N_WIDTHS:].max(axis=1)]


def _rank(families: list[np.ndarray], tested: np.ndarray | None = None) -> np.ndarray:
    """Return each channel's p-value, corrected for the families and the ``tested`` channels."""
    tested = np.ones(1, dtype=bool) if tested is None else tested
    nulls, observed = [], []
    for z in families:
        largest = z.max(axis=1, where=tested, initial=-np.finfo(float).max / 2)
        nulls.append(permutation_pvalue(largest, largest))
        observed.append(permutation_pvalue(largest, z[0]))
    pvalues = permutation_pvalue(-np.min(nulls, axis=0), -np.min(observed, axis=0))
    return np.where(tested, pvalues, np.nan)


def _whole(energies: np.ndarray | None) -> np.ndarray | None:
    return None if energies is None else energies.sum(axis=2, keepdims=True)


def _t_test(values: np.ndarray) -> np.ndarray:
    """Test each column's mean, skipping NaN, for being above 0."""
    counts = np.maximum(np.sum(~np.isnan(values), axis=0), 2)
    mean = mean_of_scored(values, axis=0)
    error = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (counts - 1) / counts)
    return stats.t.sf(mean / np.maximum(error, 1e-12), counts - 1)


def _over_subjects(
    whole: np.ndarray, each: np.ndarray, mean: np.ndarray | None, signs: np.ndarray
) -> tuple[float, np.ndarray]:
    """Test the subjects' z, for the ``whole`` and for ``each`` channel, and their mean's energy."""
    tested = np.sum(~np.isnan(each), axis=0) > 1
    if len(whole) < _FEW_SUBJECTS:
        corrected = np.minimum(_t_test(each) * tested.sum(), 1)
        return float(_t_test(whole)), np.where(tested, corrected, np.nan)
    overall = _rank(_families((signs @ whole)[:, None, None], _whole(mean)))
    return overall.item(), _rank(_families((signs @ np.nan_to_num(each))[:, None], mean), tested)


def _interval(values: np.ndarray) -> tuple[float, float] | None:
    if len(values) == 1:
        return None
    half = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def flip(
    evidence: Mapping[Hashable, Evidence],
    index: pd.Index,
    contrast: Contrast,
    n_permutations: int,
    rng: np.random.Generator,
) -> PredictorResult:
    """Test a contrast. ``index`` names the channels."""
    subjects, n_channels = list(evidence.values()), len(index)
    numbers, n_segments = join([own.spans for own in subjects])
    flips = _signs(n_permutations, n_segments, True, rng)
    counts = np.bincount(np.concatenate([own.places for own in subjects]), minlength=n_channels)
    shared, n_cosines = counts.max() > 1, subjects[0].scores.shape[2]
    averaged = shared or len(subjects) == 1
    summed, expected = np.zeros((2, len(flips), N_WIDTHS, n_channels))
    mean = np.zeros((n_channels * averaged, n_segments, n_cosines))
    totals = np.zeros((n_channels * shared, len(subjects), n_cosines))
    each, effects = np.full((2, len(subjects), n_channels), np.nan)
    whole = np.zeros(len(subjects))
    for row, (own, segments) in enumerate(zip(subjects, numbers, strict=True)):
        signs, (first, second) = flips[:, segments], np.triu_indices(len(segments), 1)
        kept = 1 - np.einsum("gwfk,fk->fwg", signs @ own.overlap, signs)
        kept = np.maximum(kept, 0.01)[..., own.group]
        pairs = own.pairs.transpose(2, 1, 0).reshape(len(first), -1).astype(float)
        energies = 1 + 2 * ((signs[:, first] * signs[:, second]) @ pairs).reshape(kept.shape)
        # A channel that the baseline fits exactly has no energy under any flip.
        energies *= own.pairs.any(axis=(1, 2)) / kept
        summed[..., own.places] += energies
        expected[..., own.places] += kept
        whole[row] = _z(energies.sum(axis=2))[0].mean()
        each[row, own.places], effects[row, own.places] = _z(energies)[0].mean(axis=0), own.effect
        if averaged:
            joined, merge = np.unique(segments, return_inverse=True)
            mean[np.ix_(own.places, joined)] += np.eye(len(joined))[merge].T @ own.scores
        if shared:
            totals[own.places, row] = own.scores.sum(axis=1, dtype=float)
    pooled = None
    if averaged:
        widths = np.minimum(np.arange(N_WIDTHS + len(contrast.peaks)), N_WIDTHS - 1)
        pooled = _energies(mean, contrast, flips) * (counts / np.maximum(expected, 0.01))[:, widths]
    p_stimuli = _rank(_families(summed.sum(axis=2, keepdims=True), _whole(pooled))).item()
    by_stimuli = _rank(_families(summed, pooled), counts > 0)
    p_subjects, by_subjects = np.nan, np.full(n_channels, np.nan)
    if len(subjects) > 1:
        signs = _signs(n_permutations, len(subjects), False, rng)
        pooled = _energies(totals, contrast, signs) if shared else None
        p_subjects, by_subjects = _over_subjects(whole, each, pooled, signs)
    sizes = mean_of_scored(effects, axis=1)
    table = {
        "effect_size": mean_of_scored(effects, axis=0),
        "pvalue": np.maximum(by_stimuli, by_subjects) if shared else by_stimuli,
        "pvalue_stimuli": by_stimuli,
        "pvalue_subjects": by_subjects,
    }
    return PredictorResult(
        float(np.fmax(p_stimuli, p_subjects)),
        p_stimuli,
        p_subjects,
        float(sizes.mean()),
        _interval(sizes),
        len(subjects),
        pd.DataFrame(table, index),
        pd.DataFrame({"effect_size": sizes}, name_subjects(list(evidence))),
    )


def name_subjects(names: list[Hashable]) -> pd.Index:
    """Return the index of a table of subjects."""
    return pd.Index(names, name="subject", tupleize_cols=False)
