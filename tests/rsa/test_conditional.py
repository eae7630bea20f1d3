import numpy as np
import pytest
from numpy.testing import assert_allclose

from skstrf import rsa
from skstrf.rsa._conditional import _rotated


def test_a_noisy_copy_of_the_covariate_is_not_significant_and_a_real_addition_is():
    rng = np.random.default_rng(0)
    options, pvalues = {"n_permutations": 19, "random_state": rng}, []
    for _ in range(150):
        known, extra, noise = rng.normal(size=(3, 40, 6))
        rdm = rsa.compute_rdm(np.hstack([known, extra / 2]) @ rng.normal(size=(12, 40)))
        tests = [rsa.conditional_test(rdm, known + x, known, **options) for x in (noise, extra)]
        pvalues.append([test.pvalue for test in tests])
    false, found = np.mean(np.array(pvalues) <= 0.05, axis=0)
    assert 0.01 <= false <= 0.09 and found > 0.8


@pytest.mark.parametrize("metric", ["correlation", "cosine", "sqeuclidean"])
@pytest.mark.parametrize("n_features", [4, 30])
def test_the_statistic_is_the_plain_score(metric, n_features):
    rng = np.random.default_rng(0)
    rdms, features = rng.random((3, 66)), 1 + rng.normal(size=(12, n_features))
    result = rsa.conditional_test(rdms, features, np.arange(12), metric=metric, n_permutations=5)
    wanted = rsa.compare_rdms(rdms, rsa.compute_rdm(features, metric=metric)).mean()
    assert result.statistic == pytest.approx(wanted) and result.null_distribution.shape == (5,)


def test_what_the_covariates_explain_is_kept_whatever_their_units():
    rng = np.random.default_rng(0)
    known = rng.normal(size=(12, 2))
    features = known @ rng.normal(size=(2, 5))
    result = rsa.conditional_test(rng.random(66), features, known * [1e-14, 1e6], n_permutations=9)
    assert_allclose(result.null_distribution, result.statistic)
    assert result.pvalue == 1


@pytest.mark.parametrize("shape", [(6, 2), (3, 5)])
def test_rotations_keep_inner_products_and_favour_no_direction(shape):
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=shape)
    turned = _rotated(residuals, 4000, rng)
    assert_allclose(turned[0].T @ turned[0], residuals.T @ residuals)
    assert np.abs(turned.mean(axis=0)).max() < 0.08


def test_bad_input():
    rng = np.random.default_rng(0)
    rdm, features = rng.random(66), rng.normal(size=(12, 20))
    with pytest.raises(ValueError, match="explain any model"):
        rsa.conditional_test(rdm, features, features)
    with pytest.raises(ValueError, match="one row per item"):
        rsa.conditional_test(rdm, features, np.arange(11))
