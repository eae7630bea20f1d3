import tracemalloc
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skstrf import rsa
from skstrf.rsa import _bootstrap, _permutation
from skstrf.stats._tables.equivalence import equivalence_test

from . import plain

BLOCKS = np.array([1, 0, 0, 1, 1, 0, 1, 0, 0])


def random_rdms(rng, n_rdms, n_items, n_channels=4):
    return np.array([rsa.compute_rdm(p) for p in rng.normal(size=(n_rdms, n_items, n_channels))])


@pytest.mark.parametrize("method", plain.METHODS)
@pytest.mark.parametrize("gaps", ["none", "within blocks", "scattered"])
def test_null_equals_permuting_the_square_rdms(method, gaps):
    rdms, models = np.split(random_rdms(np.random.default_rng(0), 5, 9).round(1), [3])
    if gaps != "none":
        rdms[:, rsa.categorical_rdm(BLOCKS) == 0 if gaps == "within blocks" else [2, 9]] = np.nan
    options = {"blocks": BLOCKS, "nan_policy": "omit", "n_permutations": 8, "random_state": 1}
    result = rsa.permutation_test(rdms, models, method=method, **options)
    orders = _permutation.draw_permutations(BLOCKS, 8, np.random.default_rng(1))
    null = [plain.scores(plain.take_items(rdms, o), models, method).mean(axis=0) for o in orders]
    assert_allclose(result.null_distribution, null, atol=1e-12)
    assert_allclose(result.statistic, plain.scores(rdms, models, method).mean(axis=0))
    assert_allclose(result.pvalue, (1 + (null >= result.statistic - 1e-9).sum(axis=0)) / 9)


def test_partial_null_permutes_the_models_residual():
    rdms, (model,), covariates = np.split(random_rdms(np.random.default_rng(0), 6, 9), [3, 4])
    options = {"covariates": covariates, "n_permutations": 8, "random_state": 1}
    result = rsa.permutation_test(rdms, model, method="corr", **options)
    design = np.c_[np.ones(36), covariates.T]
    residual = model - design @ np.linalg.lstsq(design, model)[0]
    orders = _permutation.draw_permutations(0 * BLOCKS, 8, np.random.default_rng(1))
    moved = [plain.take_items([residual], np.argsort(order))[0] for order in orders]
    assert_allclose(result.null_distribution, plain.scores(rdms, moved, "corr", covariates).mean(0))
    assert result.statistic == pytest.approx(plain.scores(rdms, [model], "corr", covariates).mean())


def test_permutations_are_uniform_within_blocks():
    codes = np.array([1, 0, 1, 0, 1])
    orders = _permutation.draw_permutations(codes, 6000, np.random.default_rng(0))
    assert (codes[orders] == codes).all()
    counts = Counter(map(tuple, orders))
    assert len(counts) == 12
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_an_unmeasured_item_is_dropped():
    rng = np.random.default_rng(0)
    values, patterns = rng.normal(size=9), rng.normal(size=(9, 5))
    values[-1] = np.nan
    results = [
        rsa.permutation_test(
            rsa.compute_rdm(patterns[:n]),
            rsa.scalar_rdm(values[:n]),
            blocks=BLOCKS[:n],
            nan_policy="omit",
            random_state=np.random.RandomState(0),
        )
        for n in (9, 8)
    ]
    assert_allclose(results[0].null_distribution, results[1].null_distribution)


def test_alternatives_and_ties():
    rdm = random_rdms(np.random.default_rng(0), 1, 9)[0]
    models = [rdm, -rdm, rsa.categorical_rdm(BLOCKS), np.ones(36)]
    wanted = {"greater": [0.01, 1, 1, 1], "less": [1, 0.01, 1, 1], "two-sided": [0.01, 0.01, 1, 1]}
    options = {"blocks": BLOCKS, "n_permutations": 99, "random_state": 0}
    for alternative, pvalues in wanted.items():
        result = rsa.permutation_test(rdm, models, alternative=alternative, **options)
        assert_allclose(result.pvalue, pvalues)
    free = rsa.permutation_test(rdm, models[2], alternative="two-sided", random_state=0)
    extreme = np.abs(free.null_distribution) >= abs(free.statistic) - 1e-12
    assert free.pvalue == (1 + extreme.sum()) / 5001
    assert np.isnan(rsa.permutation_test(rdm, models[3], method="tau-b", **options).pvalue)


def test_blocks_and_covariates_remove_a_confound():
    rng = np.random.default_rng(0)
    runs, pvalues = np.arange(20) % 2, []
    for _ in range(200):
        rdm, model = (
            rsa.compute_rdm(rng.normal(size=(20, 6)) + runs[:, None], metric="sqeuclidean")
            for _ in range(2)
        )
        pvalues.append(
            [
                rsa.permutation_test(rdm, model, n_permutations=99, random_state=rng, **k).pvalue
                for k in [{}, {"blocks": runs}, {"covariates": rsa.categorical_rdm(runs)}]
            ]
        )
    free, blocked, partial = np.mean(np.array(pvalues) <= 0.05, axis=0)
    assert free > 0.2
    assert 0.015 <= blocked <= 0.09
    assert 0.015 <= partial <= 0.09


def test_memory_does_not_grow_with_permutations_times_pairs():
    rdms = random_rdms(np.random.default_rng(0), 6, 96)
    peaks = []
    for n in [100, 100, 3000]:
        tracemalloc.start()
        rsa.permutation_test(rdms[0], rdms[1:], n_permutations=n, progress=False, random_state=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 4 * 3000 * 5 * 8  # a few copies of the null distribution


@pytest.mark.parametrize(
    ("method", "n_covariates"), [*((m, 0) for m in plain.METHODS), ("spearman", 2), ("corr", 2)]
)
def test_bootstrap_draws_equal_resampling_the_square_rdms(method, n_covariates, monkeypatch):
    rdms = random_rdms(np.random.default_rng(0), 5 + n_covariates, 9).round(1)
    rdms[:, 4] = np.nan
    drawn, sampler = [], _bootstrap._stimulus_sampler

    def recording(*args):
        draw = sampler(*args)
        return lambda: drawn.append(draw()) or drawn[-1]

    monkeypatch.setattr(_bootstrap, "_stimulus_sampler", recording)
    options = {"blocks": BLOCKS, "covariates": list(rdms[5:]), "n_resamples": 6, "random_state": 0}
    result = rsa.bootstrap_test(rdms[:3], rdms[3:5], method=method, resample="stimuli", **options)
    for (items, _), found in zip(drawn, result.bootstrap_distribution, strict=True):
        assert_array_equal(np.bincount(BLOCKS[items]), np.bincount(BLOCKS))
        taken = plain.take_items(rdms, items)
        wanted = plain.scores(taken[:3], taken[3:5], method, taken[5:]).mean(axis=0)
        assert_allclose(found, wanted, atol=1e-12)


def test_bootstrap_over_subjects_agrees_with_the_t_test():
    rdms, models = np.split(random_rdms(np.random.default_rng(0), 8, 10), [6])
    exact = rsa.subject_ttest(rdms, models)
    result = rsa.bootstrap_test(
        rdms, models, resample="subjects", n_resamples=40000, random_state=0
    )
    assert_allclose(result.standard_error, exact.standard_error, rtol=0.02)
    assert_allclose(result.pvalue, exact.pvalue, atol=0.01)
    paired = stats.ttest_rel(*exact.scores.T)
    assert exact.pairwise_pvalue[0, 1] == pytest.approx(paired.pvalue)
    interval = result.contrast([1, -1]).confidence_interval
    assert_allclose(interval, paired.confidence_interval(), atol=0.005)


def simulate_study(rng, n_subjects=8, n_items=24):
    features = rng.normal(size=(n_items, 4))
    latent = features + 0.7 * rng.normal(size=features.shape)
    patterns = latent @ rng.normal(size=(n_subjects, 4, 20))
    patterns += 2 * rng.normal(size=patterns.shape)
    return np.array([rsa.compute_rdm(p) for p in patterns]), rsa.compute_rdm(features)


def test_dual_correction_equals_rsatoolbox():
    peer = pytest.importorskip("rsatoolbox.util.inference_util")
    rng = np.random.default_rng(0)
    rdms, model = simulate_study(rng)
    models = np.vstack([model, random_rdms(rng, 5, 24)])
    results = [
        rsa.bootstrap_test(rdms, models, resample=what, n_resamples=200, random_state=0)
        for what in ["both", "subjects", "stimuli"]
    ]
    variances = np.array([r.bootstrap_distribution.var(axis=0, ddof=1) for r in results])
    assert_allclose(results[0].standard_error ** 2, peer._dual_bootstrap(variances, 8, 24))


def test_intervals_cover_new_subjects_and_stimuli_only_if_both_are_resampled():
    rng = np.random.default_rng(0)
    studies = [simulate_study(rng) for _ in range(100)]
    truth = np.mean([rsa.compare_rdms(*study) for study in studies])
    coverage = {}
    for what in ["both", "subjects"]:
        low, high = np.transpose(
            [
                rsa.bootstrap_test(
                    *study, resample=what, n_resamples=60, random_state=rng
                ).confidence_interval
                for study in studies
            ]
        )
        coverage[what] = np.mean((low < truth) & (truth < high))
        assert np.mean(low > 0) > 0.9
    assert coverage["both"] >= 0.92
    assert coverage["subjects"] < 0.75


@pytest.mark.parametrize(
    ("function", "n_subjects", "options", "message"),
    [
        (rsa.permutation_test, 1, {"blocks": range(5)}, "alone in its block"),
        (rsa.permutation_test, 1, {"blocks": [0, 1]}, r"blocks must have shape \(5,\)"),
        (rsa.permutation_test, 1, {"n_permutations": 0}, "at least 1"),
        (rsa.permutation_test, 1, {"alternative": "two"}, "alternative must be"),
        (rsa.bootstrap_test, 1, {}, "resample='stimuli'"),
        (rsa.bootstrap_test, 2, {"blocks": range(5)}, "resample='subjects'"),
        (rsa.bootstrap_test, 2, {"confidence_level": 95}, "between 0 and 1"),
        (rsa.subject_ttest, 1, {}, "at least 2 subjects"),
    ],
)
def test_bad_input(function, n_subjects, options, message):
    rdms = random_rdms(np.random.default_rng(0), n_subjects + 1, 5)
    with pytest.raises(ValueError, match=message):
        function(rdms[1:], rdms[0], **options)


def test_tost_gives_the_studys_published_value():
    values = 0.0229 + 0.0383 * stats.zscore(np.arange(6), ddof=1)
    assert equivalence_test(values).pvalue == pytest.approx(0.072, abs=5e-4)


def test_tost_is_two_one_sided_t_tests():
    values = np.random.default_rng(0).normal(0, 0.05, size=(8, 50))
    result = equivalence_test(values, bound=(-0.04, 0.06))
    above = stats.ttest_1samp(values, -0.04, alternative="greater").pvalue
    below = stats.ttest_1samp(values, 0.06, alternative="less").pvalue
    assert_allclose(result.pvalue, np.maximum(above, below))
    low, high = result.confidence_interval
    assert_array_equal(result.pvalue < 0.05, (low > -0.04) & (high < 0.06))
    assert np.isnan(equivalence_test([0.0, 0.0, 0.0]).pvalue)
    for bad, bound in [([0.1], 0.05), ([0.1, np.nan], 0.05), ([0.1, 0.2], -1), ([0, 1], (1, 0))]:
        with pytest.raises(ValueError, match=r"at least 2|is NaN|bound must be"):
            equivalence_test(bad, bound=bound)
