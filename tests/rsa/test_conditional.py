import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.spatial.distance import squareform

from skstrf import rsa
from skstrf.rsa._permutation import draw_permutations


@pytest.mark.parametrize("dof", [3, 1000])
def test_a_noisy_copy_of_the_covariate_is_not_significant_and_a_real_addition_is(dof):
    rng = np.random.default_rng(0)
    options, pvalues = {"n_permutations": 19, "random_state": rng}, []
    for _ in range(400):
        known, extra, noise = rng.standard_t(dof, size=(3, 40, 6))
        rdm = rsa.compute_rdm(np.hstack([known, extra / 2]) @ rng.normal(size=(12, 40)))
        tests = [rsa.conditional_test(rdm, known + x, known, **options) for x in (noise, extra)]
        pvalues.append([test.pvalue for test in tests])
    false, found = np.mean(np.array(pvalues) <= 0.05, axis=0)
    assert 0.02 <= false <= 0.085 and found > 0.8


@pytest.mark.parametrize("n_features", [1, 30])
def test_the_scores_equal_their_definition(n_features):
    rng, runs = np.random.default_rng(0), np.arange(14) % 2
    rdms, features = rng.random((3, 91)), 1 + rng.normal(size=(14, n_features))
    known = rng.normal(size=(14, 2))
    free = null_space(np.c_[known, runs, 1 - runs].T)

    def reduced(products):
        products = free.T @ products @ free
        products -= np.eye(10) * products.diagonal().mean()
        return products / np.linalg.norm(products)

    residuals, data = free @ free.T @ features, np.mean([reduced(-squareform(r)) for r in rdms], 0)
    orders = [np.arange(14), *draw_permutations(runs, 5, np.random.default_rng(1))]
    wanted = [np.vdot(data, reduced(residuals[o] @ residuals[o].T)) for o in orders]
    options = {"blocks": runs, "n_permutations": 5, "random_state": 1}
    result = rsa.conditional_test(rdms, features, known, **options)
    assert_allclose([result.statistic, *result.null_distribution], wanted)


def test_a_model_that_the_covariates_explain_scores_zero_whatever_their_units():
    rng = np.random.default_rng(0)
    known = rng.normal(size=(12, 2))
    features = known @ rng.normal(size=(2, 5))
    result = rsa.conditional_test(rng.random(66), features, known * [1e-14, 1e6], n_permutations=9)
    assert (result.statistic, result.pvalue) == (0, 1)


def test_bad_input():
    rng = np.random.default_rng(0)
    rdm, features = rng.random(66), rng.normal(size=(12, 20))
    with pytest.raises(ValueError, match="explain any model"):
        rsa.conditional_test(rdm, features, features)
    with pytest.raises(ValueError, match="one row per item"):
        rsa.conditional_test(rdm, features, np.arange(11))


@pytest.mark.parametrize("test", [rsa.permutation_test, rsa.subject_ttest, rsa.bootstrap_test])
def test_partial_tests_refuse_a_model_that_resembles_a_covariate(test):
    known, other, *brains = np.random.default_rng(0).normal(size=(5, 16, 6))
    rdms, covariate = [rsa.compute_rdm(x) for x in brains], rsa.compute_rdm(known)
    nested = rsa.compute_rdm(known + 0.5 * other)
    with pytest.raises(ValueError, match="conditional_test"):
        test(rdms, nested, covariates=covariate)
    for model, options in [(nested, {"assume_linear": True}), (rsa.compute_rdm(other), {})]:
        expected = rsa.compare_rdms(rdms, model, covariates=covariate).mean()
        assert test(rdms, model, covariates=covariate, **options).statistic == pytest.approx(
            expected
        )


def test_a_categorical_covariate_keeps_items_in_their_categories():
    rng, kinds = np.random.default_rng(0), np.arange(20) % 4
    shared = 2 * rng.normal(size=(4, 8))[kinds]
    brain, model = (rsa.compute_rdm(shared + rng.normal(size=(20, 8))) for _ in range(2))
    options = {"covariates": rsa.categorical_rdm(kinds), "n_permutations": 99, "random_state": 0}
    free, blocked = (rsa.permutation_test(brain, model, blocks=b, **options) for b in (None, kinds))
    assert free.null_distribution == pytest.approx(blocked.null_distribution)
    assert free.statistic > 0.2 and free.pvalue > 0.05
