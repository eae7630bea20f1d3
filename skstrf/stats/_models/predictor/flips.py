"""Turn the subjects' summaries of one contrast into p-values, by flipping signs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from ...._utils import mean_of_scored, permutation_pvalue
from ..._tables.sign_flips import draw_signs
from .scores import N_WIDTHS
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
        Each subject's ``effect_size``, and the ``pvalue`` of that subject alone, not corrected.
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


def _energies(parts: np.ndarray, priors: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Square signed sums of (channels, units, cosines), giving (flips, widths, channels)."""
    grams = (parts * priors[:, None, None]) @ parts.transpose(0, 2, 1)
    first, second = np.triu_indices(signs.shape[1], 1)
    result = np.empty((len(signs), *grams.shape[:2]))
    pairs = grams[..., first, second].reshape(result[0].size, -1).T
    step = max(1, 2**22 // max(len(first), 1))
    for some in (slice(start, start + step) for start in range(0, len(signs), step)):
        products = signs[some, first] * signs[some, second]
        result[some] = (products @ pairs).reshape(-1, *grams.shape[:2])
    return 2 * result + np.trace(grams, axis1=2, axis2=3)


def _pvalues(statistics: list[np.ndarray], tested: np.ndarray) -> tuple[float, np.ndarray]:
    """Rank the best of several (n_flips, n, n_channels), summed over channels and for each."""
    whole = np.max([_z(own.sum(axis=2)).max(axis=1) for own in statistics], axis=0)
    each = np.max([_z(own).max(axis=1) for own in statistics], axis=0)
    return float(permutation_pvalue(whole)), _corrected(each, tested)


def _corrected(each: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Rank each channel of (n_flips, n_channels) among the largest values over channels."""
    null = each.max(axis=1, where=tested, initial=-np.inf)
    return np.where(tested, permutation_pvalue(null, each[0]), np.nan)


def _t_test(values: np.ndarray) -> np.ndarray:
    """Test each column's mean, skipping NaN, for being above 0."""
    counts = np.maximum(np.sum(~np.isnan(values), axis=0), 2)
    mean = mean_of_scored(values, axis=0)
    error = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (counts - 1) / counts)
    return stats.t.sf(mean / np.maximum(error, 1e-12), counts - 1)


def _over_subjects(
    whole: np.ndarray,
    each: np.ndarray,
    totals: np.ndarray | None,
    priors: np.ndarray,
    signs: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Test the subjects' z for all channels and for ``each``, and the agreement of ``totals``."""
    tested = np.sum(~np.isnan(each), axis=0) > 1
    if len(whole) < _FEW_SUBJECTS:
        corrected = np.minimum(_t_test(each) * tested.sum(), 1)
        return float(_t_test(whole)), np.where(tested, corrected, np.nan)
    best, best_each = _z(signs @ whole), _z(signs @ np.nan_to_num(each))
    if totals is not None:
        energies = _energies(totals, priors, signs)
        best = np.maximum(best, _z(energies.sum(axis=2)).max(axis=1))
        best_each = np.maximum(best_each, _z(energies).max(axis=1))
    return float(permutation_pvalue(best)), _corrected(best_each, tested)


def _interval(values: np.ndarray) -> tuple[float, float] | None:
    if len(values) == 1:
        return None
    half = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def flip(
    evidence: Mapping[Hashable, Evidence],
    index: pd.Index,
    priors: np.ndarray,
    n_permutations: int,
    rng: np.random.Generator,
) -> PredictorResult:
    """Test a contrast. ``index`` names the channels, and ``priors`` weigh the scores' cosines."""
    subjects, n_channels = list(evidence.values()), len(index)
    numbers, n_segments = join([own.spans for own in subjects])
    flips = _signs(n_permutations, n_segments, True, rng)
    counts = np.bincount(np.concatenate([own.places for own in subjects]), minlength=n_channels)
    shared = counts.max() > 1
    summed, expected = np.zeros((2, len(flips), N_WIDTHS, n_channels))
    mean = np.zeros((n_channels * shared, n_segments, priors.shape[1]))
    totals = np.zeros((n_channels * shared, len(subjects), priors.shape[1]))
    each, effects = np.full((2, len(subjects), n_channels), np.nan)
    whole, alone = np.zeros((2, len(subjects)))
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
        z = _z(energies.sum(axis=2))
        whole[row], alone[row] = z[0].mean(), permutation_pvalue(z.max(axis=1))
        each[row, own.places], effects[row, own.places] = _z(energies)[0].mean(axis=0), own.effect
        if shared:
            joined, merge = np.unique(segments, return_inverse=True)
            mean[np.ix_(own.places, joined)] += np.eye(len(joined))[merge].T @ own.scores
            totals[own.places, row] = own.scores.sum(axis=1, dtype=float)
    statistics = [summed]
    if shared:
        statistics.append(_energies(mean, priors, flips) * counts / np.maximum(expected, 0.01))
    p_stimuli, by_stimuli = _pvalues(statistics, counts > 0)
    p_subjects, by_subjects = np.nan, np.full(n_channels, np.nan)
    if len(subjects) > 1:
        signs = _signs(n_permutations, len(subjects), False, rng)
        p_subjects, by_subjects = _over_subjects(
            whole, each, totals if shared else None, priors, signs
        )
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
        pd.DataFrame({"effect_size": sizes, "pvalue": alone}, name_subjects(list(evidence))),
    )


def name_subjects(names: list[Hashable]) -> pd.Index:
    """Return the index of a table of subjects."""
    return pd.Index(names, name="subject", tupleize_cols=False)
