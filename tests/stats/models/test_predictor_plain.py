"""predictor_test against a version that builds the lag matrix and tries every pattern of signs."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import fft, linalg, stats
from scipy.signal import lfilter

from skstrf._engine import SegmentSums
from skstrf.stats import PredictorTests
from skstrf.stats._models.predictor.segments import Segments, join
from skstrf.stats._models.predictor.subject import whitening_filter


def lagged(x, lags):
    reach = np.abs(lags).max()
    return np.pad(x, reach)[reach + np.arange(len(x))[:, None] - lags]


def beyond(values, known):
    return values - known @ np.linalg.lstsq(known, values, rcond=1e-9)[0]


def pieces(lengths, segments):
    """Return an intercept for each stretch of one segment in one trial."""
    trials = np.repeat(np.arange(len(lengths)), lengths)
    numbers = np.r_[0, np.cumsum((np.diff(trials) != 0) | (np.diff(segments) != 0))]
    return np.eye(numbers[-1] + 1)[numbers]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 90), min_size=1, max_size=4), st.integers(-9, 5), st.integers(1, 12))
def test_segment_sums_are_those_of_the_lag_matrix(lengths, first, n_lags):
    rng, lags = np.random.default_rng(0), first + np.arange(n_lags)
    trials, n = [rng.normal(size=(length, 2)) for length in lengths], sum(lengths)
    segments, rows = np.arange(n) // 17 % 3, (rng.random(n) < 0.9) | (np.arange(n) == 0)
    intercepts = pieces(lengths, segments)[rows]
    Z = np.vstack([np.hstack([lagged(x, lags) for x in trial.T]) for trial in trials])
    Z, columns = beyond(Z[rows], intercepts), rng.permutation(2 * n_lags)[:n_lags]
    values, weights = rng.normal(size=(n, 2)), rng.normal(size=(n_lags, 2))
    residual = beyond(values[rows], intercepts) - Z[:, columns] @ weights

    sums = SegmentSums(trials, lags, segments, rows, 3)
    series = sums.series(values) - sums.predict(weights, columns)
    parts = [Z[own][:, columns].T @ residual[own] for own in segments[rows] == np.c_[:3]]
    assert_allclose(sums.gram(), Z.T @ Z, atol=1e-9)
    assert_allclose(sums.products(series, columns), parts, atol=1e-9)
    assert_allclose(sums.total(series)[columns], sum(parts), atol=1e-9)


def plain_channel(X, y, taps, windows, baseline, added, segments):
    """Return one channel's scores in cosines, their overlap with the baseline, and the effect."""
    mean, lengths = np.vstack(X).mean(axis=0), [len(x) for x in X]

    def parts(taps, segments):
        def white(values):
            result = lfilter(taps, 1, values, axis=0)
            result[: len(taps) - 1] = np.nan
            return result

        def design(features):
            columns = [
                np.vstack([white(lagged(x[:, f] - mean[f], windows[f])) for x in X])
                for f in features
            ]
            return np.hstack([np.zeros((sum(lengths), 0)), *columns])

        response = np.concatenate([white(trial) for trial in y])
        rows = ~np.isnan(response)
        known = np.hstack([design(baseline), pieces(lengths, segments)])[rows]
        centred = beyond(response[rows], pieces(lengths, 0 * segments)[rows])
        return rows, known, beyond(design(added)[rows], known), beyond(centred, known), centred

    rows, known, R, residual, _ = parts(taps, segments)
    *_, raw, _, centred = parts([1.0], 0 * segments)
    n_known = sum(len(windows[f]) for f in baseline)
    members = segments[rows] == np.c_[: segments.max() + 1]
    blocks = np.split(R, np.cumsum([len(windows[f]) for f in added])[:-1], axis=1)
    Z = np.hstack([fft.dct(own, norm="ortho") / np.sqrt((own**2).sum(0).mean()) for own in blocks])
    intercepts, variances, overlap = known[:, n_known:], residual[:, None] ** 2, []
    B = beyond(known[:, :n_known], intercepts)
    U = B @ np.linalg.inv(np.linalg.cholesky(B.T @ B)).T
    # The library's estimate of the leverages, which is random.
    leverages = (U @ np.random.default_rng(0).choice([-1.0, 1.0], (n_known, 8))) ** 2
    in_baseline = np.sum(leverages * variances) / (leverages.sum() or 1)
    for prior in priors(windows, added):
        plain, loud = (
            np.array([(U[own].T @ z[own] * np.sqrt(prior)).ravel() for own in members])
            for z in (Z, Z * variances)
        )
        overlap.append(
            plain @ (2 * loud - in_baseline * plain).T / np.sum(Z**2 * prior * variances)
        )
    kernels = np.linalg.solve(R.T @ R, np.transpose([R[own].T @ residual[own] for own in members]))
    products, kept = np.cov((raw @ kernels).T, bias=True), 1 - np.trace(overlap[0])
    shares = members @ (Z**2).sum(axis=1) / np.sum(Z**2)
    effect = (products.sum() - np.trace(products) / kept) / (1 - shares @ shares / kept)
    return (members * residual) @ Z, np.array(overlap), effect / centred.var()


def priors(windows, added):
    sizes = [len(windows[f]) for f in added]
    return [
        np.concatenate([np.exp(-((width(n) * np.pi * np.arange(n) / n) ** 2) / 2) for n in sizes])
        for width in (lambda n: 0, lambda n: np.sqrt(n) / 4, lambda n: n / 8)
    ]


def peaks(windows, added):
    def bump(n, latency):
        shape = np.exp(-(((np.arange(n) + 0.5 - latency * n) / (n / 8)) ** 2) / 2)
        return fft.dct(shape, norm="ortho")[:, None]

    return [linalg.block_diag(*(bump(len(windows[f]), k / 8) for f in added)) for k in range(9)]


def plain_pvalues(own, mean):
    """Rank statistics of shape (n_patterns, n_statistics, n_channels), the observed ones first."""
    own, mean = stats.zscore(own), stats.zscore(mean)
    families = [np.concatenate([own, mean[:, :3]], axis=1).max(axis=1), mean[:, 3:].max(axis=1)]
    each = [(z.max(axis=1)[:, None, None] >= z - 1e-9).mean(axis=0) for z in families]
    best = np.min(each, axis=0)
    return (best.min(axis=1)[:, None] <= best[0]).mean(axis=0)


@pytest.mark.parametrize(("baseline", "added"), [([0, 1], [2]), ([], [1, 2]), ([0], [1, 2])])
def test_everything_is_as_in_the_plain_version(baseline, added):
    rng = np.random.default_rng(1)
    # Six added weights at most, for which the library's estimate of the overlap is exact.
    windows = [np.arange(-3, 22), np.arange(-1, 1), np.arange(2, 6)]
    stimuli = {"a": 190, "b": 160, "c": 110}
    sounds = {label: rng.gamma(2, size=(n, 3)) @ np.tri(3) for label, n in stimuli.items()}
    labels, lengths = ["b", "a", "c", "a"], [160, 190, 110, 150]
    X = [sounds[label][:n] for label, n in zip(labels, lengths, strict=True)]
    ends = np.array([own[[0, -1]] for own in windows]).T / 10
    tests = PredictorTests({"other": ([2], [0]), "key": (baseline, added)}, *ends, 10, stimuli)
    positions = np.concatenate(Segments(stimuli, 25).positions(labels, lengths))
    summaries, found = {}, []
    for subject in range(6):
        y = [
            lfilter([1], [1, -0.7], rng.normal(size=(len(x), 2)), axis=0)
            + 0.1 * np.roll(x[:, 1:], 3, axis=0)
            + rng.normal()
            for x in X
        ]
        y[1][20 * subject : 20 * subject + 9] = y[0][70:85, 1] = np.nan
        summaries[subject] = tests.summarize(X, y, labels)
        segments = np.searchsorted(summaries[subject]["spans"][:, 1], positions, side="right")
        model = whitening_filter(y, np.arange(2)), windows, baseline, added, segments
        found.append([plain_channel(X, [trial[:, c] for trial in y], *model) for c in range(2)])
    scores, overlap, effects = (np.array([[c[i] for c in s] for s in found]) for i in range(3))

    def energies(signs, parts):
        sums = np.einsum("fk,...kj->f...j", signs, parts)
        by_prior = [sums**2 @ prior for prior in priors(windows, added)]
        by_peak = [((sums @ peak) ** 2).sum(axis=-1) for peak in peaks(windows, added)]
        return np.stack(by_prior + by_peak, axis=1)

    flips = np.array([[1, *rest] for rest in product([1, -1], repeat=segments.max())])
    signs = np.array(list(product([1, -1], repeat=6)))
    kept = 1 - np.einsum("fk,scwkl,fl->fwsc", flips, overlap, flips)
    sizes = np.array([(scores**2 @ prior).sum(axis=2) for prior in priors(windows, added)])
    own = energies(flips, scores)[:, :3] / sizes / kept
    scores /= np.sqrt(sizes[1])[..., None, None]
    mean = energies(flips, scores.sum(axis=0)) / kept.mean(axis=2)[:, [0, 1] + [2] * 10]
    agreement = energies(signs, scores.sum(axis=2).transpose(1, 0, 2))

    def both(reduce):
        z = stats.zscore(reduce(own))[0].mean(axis=0)
        by_stimuli = plain_pvalues(reduce(own.sum(axis=2)), reduce(mean))
        return by_stimuli, plain_pvalues((signs @ z)[:, None], reduce(agreement))

    result, names = tests.combine(summaries, "key"), ["pvalue_stimuli", "pvalue_subjects"]
    whole = both(lambda values: values.sum(axis=-1, keepdims=True))
    assert_allclose([[getattr(result, name)] for name in names], whole)
    assert_allclose(result.channels[names].T, both(lambda values: values))
    assert_allclose(result.channels.effect_size, effects.mean(axis=0), rtol=1e-5)
    interval = stats.ttest_1samp(effects.mean(axis=1), 0).confidence_interval()
    assert_allclose(result.confidence_interval, interval, rtol=1e-4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 3000), min_size=2, max_size=30), st.integers(1, 40))
def test_subjects_flip_every_shared_sample_alike(lengths, n_lags):
    stimuli = {f"{index:02}": n for index, n in enumerate(lengths)}
    segments = Segments(stimuli, n_lags)
    choices = [list(stimuli), list(stimuli)[:1], list(stimuli)[::2]]
    heard = [np.concatenate(segments.positions(c, [stimuli[k] for k in c])) for c in choices]
    spans = [segments.spans(own) for own in heard]
    numbers, count = join(spans)
    of_sample = [
        number[np.searchsorted(span[:, 1], own, side="right")]
        for number, span, own in zip(numbers, spans, heard, strict=True)
    ]
    for own, found in zip(heard, of_sample, strict=True):
        assert np.array_equal(found, of_sample[0][own])
    # The finer segments of those who heard less lie within the coarse ones, and join none.
    assert count == len(spans[0]) <= 40
