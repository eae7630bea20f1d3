import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skstrf import RidgeTRF
from skstrf.stats import group_test, peak_latency

from ..simulations import chain, coloured, eeg_noise

NAMES = ["Fp1", "Fp2", "F3", "Fz", "F4", "C3", "Cz", "C4", "P3", "Pz", "P4", "O1", "Oz", "O2"]
BACK = ["O1", "Oz", "O2"]


@pytest.fixture(scope="module")
def models():
    """Twelve subjects with a dip at 0.08 to 0.12 s at the back of the head. One lacks Oz."""
    rng, kernel = np.random.default_rng(0), np.r_[np.zeros(4), -0.6, -1, -0.6]
    x = coloured(rng, 1500, 1, memory=0.2)
    y = eeg_noise(rng, 12, 1500, 14)
    y[..., -3:] += 0.15 * np.convolve(x[:, 0], kernel)[:1500, None]
    y[0, :, NAMES.index("Oz")] = np.nan
    return [RidgeTRF(0, 0.24, 50).fit(x, pd.DataFrame(each, columns=NAMES)) for each in y]


@pytest.mark.parametrize("correction", ["cluster", "tfce", "max"])
def test_planted_effect_is_found_at_its_sensors_and_lags(models, correction):
    result = group_test(
        models,
        alternative="two-sided",
        adjacency=NAMES[::-1],
        correction=correction,
        n_permutations=59,
        random_state=0,
    )
    assert result.significant[-3:, 4:7].all()
    assert not result.significant[:8].any()
    assert result.significant.sum() <= 11
    assert result.dof[NAMES.index("Oz"), 0] == 10
    if correction == "cluster":
        best = result.clusters.iloc[0]
        assert (best.channels, best.tmin, best.tmax) == (BACK, 0.08, 0.12)
        assert best.mass == pytest.approx(result.statistic[result.labels == 0].sum())


@pytest.mark.parametrize("correction", ["cluster", "tfce"])
@pytest.mark.parametrize("shape", [(7, 5), (7, 3, 4)])
def test_exact_test_equals_mne(correction, shape):
    values = np.random.default_rng(1).standard_normal(shape) + 0.8
    adjacency = chain(shape[1])
    ours = group_test(
        values, alternative="two-sided", adjacency=adjacency, correction=correction, random_state=0
    )
    t, clusters, pvalues, _ = mne.stats.permutation_cluster_1samp_test(
        np.atleast_3d(values).transpose(0, 2, 1),
        threshold={"start": 0, "step": 0.2} if correction == "tfce" else None,
        adjacency=sparse.coo_matrix(adjacency),
        verbose="error",
    )
    expected = np.ones(t.shape)
    for cluster, pvalue in zip(clusters, pvalues, strict=True):
        expected[cluster] = pvalue
    assert expected.min() < 0.1
    assert_allclose(ours.pvalue, expected.T.reshape(shape[1:]))


@pytest.mark.parametrize("correction", ["cluster", "tfce", "max"])
@pytest.mark.parametrize("sign, alternative", [(1, "greater"), (-1, "less")])
def test_an_exact_one_sided_test_counts_the_data_once(correction, sign, alternative):
    values = sign * np.random.default_rng(0).normal(5, 0.1, (6, 1, 6))
    result = group_test(values, alternative=alternative, correction=correction)
    assert result.pvalue.min() == 1 / 64


@given(st.integers(0, 10**6), st.sampled_from(["greater", "less", "two-sided"]))
def test_pointwise_test_equals_scipy_in_any_unit(seed, alternative):
    a, b = np.random.default_rng(seed).standard_normal((2, 7, 3))
    ours = group_test(a * 1e-12, b * 1e-12, paired=True, alternative=alternative, correction=None)
    theirs = stats.permutation_test(
        (a - b,), np.mean, permutation_type="samples", alternative=alternative
    )
    assert_allclose(ours.pvalue, theirs.pvalue)
    assert_allclose(ours.statistic, stats.ttest_rel(a, b).statistic)


def test_max_correction_equals_a_plain_loop():
    values = np.random.default_rng(2).standard_normal((6, 4)) + 0.7
    signs = 1 - 2 * (np.arange(64)[:, None] >> np.arange(6) & 1)
    t = stats.ttest_1samp(signs[..., None] * values, 0, axis=1).statistic
    result = group_test(values, alternative="greater", correction="max")
    assert_allclose(result.pvalue, (t.max(axis=1)[:, None] >= t[0]).mean(axis=0))


def test_missing_and_constant_channels():
    values = np.random.default_rng(3).standard_normal((9, 5)) + 3
    values[:, 0], values[1:, 1], values[:3, 2], values[:, 3] = 0, np.nan, np.nan, 1
    before = values.copy()
    for correction in ["cluster", "tfce", "max", None]:
        result = group_test(
            values,
            alternative="greater",
            adjacency=False,
            correction=correction,
            n_permutations=5,
            random_state=0,
        )
        assert result.pvalue[0] == 1 and np.isnan(result.pvalue[1])
        assert result.statistic[2] == pytest.approx(stats.ttest_1samp(values[3:, 2], 0).statistic)
    assert_array_equal(values, before)


def test_a_channel_that_few_subjects_have_does_not_mask_the_others():
    values = np.random.default_rng(0).standard_normal((12, 2)) + 1.3
    values[:, 1] = [1, -1.01] + [np.nan] * 10
    assert group_test(values, alternative="greater", correction="max").significant[0]


def test_negative_gains_are_no_finding():
    gains = np.random.default_rng(4).standard_normal((10, 4)) - 5
    result = group_test(gains, alternative="greater", adjacency=chain(4), random_state=0)
    assert result.clusters.empty and (result.pvalue == 1).all()
    result = group_test(
        gains, alternative="less", adjacency=chain(4), n_permutations=99, random_state=0
    )
    assert result.significant.all() and result.clusters.mass[0] < 0


def test_result_does_not_depend_on_n_jobs():
    values = np.random.default_rng(5).standard_normal((14, 4)) + 0.5
    options = {"alternative": "greater", "adjacency": chain(4), "n_permutations": 300}
    serial = group_test(values, random_state=0, **options)
    with parallel_config(backend="threading"):
        parallel = group_test(values, random_state=0, n_jobs=2, **options)
    assert len(serial.null_distribution) == 301
    assert_allclose(serial.null_distribution, parallel.null_distribution, atol=1e-12)


ONES = np.ones((8, 3))


@pytest.mark.parametrize(
    "values, options, message",
    [
        (ONES, {}, "need adjacency="),
        (ONES, {"adjacency": np.eye(4)}, "data have 3 channels"),
        (ONES, {"adjacency": np.full((3, 3), 0.3)}, "must hold 0 and 1"),
        (ONES, {"adjacency": NAMES}, "info has 14"),
        (ONES, {"adjacency": mne.create_info(3, 1, "eeg")}, "no position"),
        (ONES, {"cluster_pvalue": 2.1}, "not a t"),
        (ONES, {"baseline": ONES[:7]}, "must have the subjects"),
        (ONES[:1], {}, "two or more measured subjects"),
        (ONES * np.inf, {}, "infinite"),
        (np.ones((8, 3, 2, 5)), {}, "feature="),
        (pd.DataFrame(ONES), {"baseline": pd.DataFrame(ONES)[::-1]}, "in that order"),
    ],
)
def test_bad_input_is_named(values, options, message):
    with pytest.raises(ValueError, match=message):
        group_test(values, alternative="greater", **options)


def test_too_few_subjects_warn():
    with pytest.warns(UserWarning, match="only 16 sign flips"):
        assert group_test([1, 2, 3, 4], alternative="greater").pvalue == 1 / 16


def test_latency_of_fitted_models(models):
    for options in [{}, {"mode": "negative", "channels": BACK}]:
        result = peak_latency(models, random_state=0, n_resamples=500, **options)
        low, high = result.confidence_interval
        assert 0.095 < low < result.latency < high < 0.105
    assert result.amplitude == pytest.approx(-0.15, abs=0.02)
    single = peak_latency(models[1], mode="negative", channels="Oz")
    assert single.latency == pytest.approx(0.1, abs=0.01)
    assert np.isnan(single.confidence_interval).all()


@given(st.floats(0.05, 0.25))
def test_peak_between_samples(latency):
    times = np.arange(31) / 100
    result = peak_latency([1 - (times - latency) ** 2], times=times, mode="positive")
    assert result.latency == pytest.approx(latency)


def test_paired_latency_difference_removes_what_subjects_share():
    times, own = np.arange(60) / 100, np.random.default_rng(0).normal(0.25, 0.02, (10, 1))
    early, late = (np.exp(-(((times - own - delay) / 0.06) ** 2)) for delay in (0, 0.01))
    result = peak_latency(late, early, times=times, mode="positive", random_state=0)
    assert_allclose(result.confidence_interval, 0.01)


def test_latency_refuses_what_has_no_peak(models):
    with pytest.raises(ValueError, match="edge of the window"):
        peak_latency(models, tmax=0.08, n_resamples=10, random_state=0)
    with pytest.raises(ValueError, match="holds 0 lag"):
        peak_latency(models, tmin=0.8, tmax=1.2)
    with pytest.raises(ValueError, match="needs channels="):
        peak_latency(models, mode="negative")
    with pytest.raises(ValueError, match="flat or NaN"):
        peak_latency(np.zeros((5, 4)), times=np.arange(4), mode="positive")
