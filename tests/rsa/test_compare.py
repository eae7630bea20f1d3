import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import squareform

from skstrf import rsa
from skstrf.rsa._similarity import centred_ranks

from . import plain

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("method", plain.METHODS)
@given(seed=seeds, gaps=st.sampled_from([0, 0.15]), unit=st.sampled_from([1e-24, 1.0]))
def test_comparisons_equal_their_definitions(method, seed, gaps, unit):
    rng = np.random.default_rng(seed)
    rdms = rng.normal(size=(5, 28))
    rdms[::2] = rdms[::2].round()  # ties
    rdms[rng.random(rdms.shape) < gaps] = np.nan
    found = rsa.compare_rdms(unit * rdms[:2], rdms[2:], method=method, nan_policy="omit")
    assert_allclose(found, plain.scores(rdms[:2], rdms[2:], method), atol=1e-12)


@pytest.mark.parametrize("method", ["spearman", "corr"])
@given(seed=seeds)
def test_partial_correlation(method, seed):
    a, b, c, d = np.random.default_rng(seed).normal(size=(4, 21)).cumsum(axis=0)
    r = np.corrcoef(stats.rankdata([a, b, c, d], axis=1) if method == "spearman" else [a, b, c, d])
    inverse = np.linalg.inv(r)
    wanted = -inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1])
    redundant = [c, d, 2 * c, np.full(21, 0.1)]
    assert rsa.compare_rdms(a, b, method=method, covariates=redundant) == pytest.approx(wanted)
    assert rsa.compare_rdms(a, c, method=method, covariates=c) == 0


def test_nan_in_different_cells_needs_an_opt_in():
    a, b = np.random.default_rng(0).random((2, 15))
    a[0] = b[7] = np.nan
    for call in [rsa.compare_rdms, rsa.permutation_test, lambda *x: rsa.noise_ceiling(x)]:
        with pytest.raises(ValueError, match=r"different cells.*items 1 and 4.*nan_policy='omit'"):
            call(a, b)
    wanted = stats.spearmanr(np.delete(a, [0, 7]), np.delete(b, [0, 7])).statistic
    assert rsa.compare_rdms(a, b, nan_policy="omit") == pytest.approx(wanted)
    a[7] = b[0] = np.nan
    assert rsa.compare_rdms(a, b) == pytest.approx(wanted)


@pytest.mark.parametrize("method", ["spearman", "rho-a", "tau-a", "tau-b", "corr", "corr_cov"])
def test_a_constant_rdm_correlates_with_nothing(method):
    found = rsa.compare_rdms(np.full(21, 0.1), np.arange(21), method=method)
    assert_array_equal(found, np.nan if method == "tau-b" else 0)


def test_square_rdms_and_stacks():
    rng = np.random.default_rng(0)
    patterns, stack = rng.normal(size=(6, 9)), rng.random((4, 15))
    rdm = rsa.compute_rdm(patterns)
    wanted = rsa.compare_rdms(rdm, stack)
    assert wanted.shape == rsa.compare_rdms(stack, rdm).shape == (4,)
    assert rsa.compare_rdms([rdm], stack).shape == (1, 4)
    assert isinstance(rsa.compare_rdms(rdm, rdm), float)
    rounded = 1 - np.corrcoef(patterns, dtype=np.float32)
    for square in [rounded, squareform(rdm) + np.diag([np.nan] * 6)]:
        assert_allclose(rsa.compare_rdms(square, [squareform(s) for s in stack]), wanted)
    assert rsa.compare_rdms(rng.random((6, 6)), rng.random(6)).shape == (6,)
    with pytest.raises(ValueError, match="diagonal is not zero"):
        rsa.compare_rdms(np.corrcoef(patterns), np.corrcoef(patterns))


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (np.arange(10), {}, "a has 5, b has 4"),
        (np.arange(7), {}, "no number of items gives 7 pairs"),
        (np.ones((2, 4, 4)), {}, "not symmetric with a zero diagonal"),
        ([1, 2, 3, 4, 5, np.inf], {}, "infinite"),
        ([1, 2] + [np.nan] * 4, {"nan_policy": "omit"}, "share 2 measured"),
        (list("123456"), {}, "real numbers"),
        (np.arange(6), {"method": "pearson"}, "is 'corr'"),
        (np.arange(6), {"nan_policy": "ignore"}, "nan_policy must be"),
        (np.arange(6), {"method": "tau-a", "covariates": np.ones(6)}, "no partial form"),
    ],
)
def test_bad_input(a, options, message):
    with pytest.raises(ValueError, match=message):
        rsa.compare_rdms(a, np.arange(6), **options)


@pytest.mark.parametrize("n_subjects", [2, 5])
@pytest.mark.parametrize("pooling", ["raw", "normalized"])
def test_ceiling_with_ties_gaps_and_a_covariate(n_subjects, pooling):
    rng = np.random.default_rng(0)
    rdms, covariate = rng.integers(4, size=(n_subjects, 28)) / 4, rng.random(28)
    rdms[0, 3] = np.nan
    terms = rdms + 0 * rdms[0]
    if pooling == "normalized":
        terms = stats.rankdata(terms, axis=1, nan_policy="omit")
    wanted = [
        [plain.compare(rdm, pool.sum(axis=0), "spearman", [covariate]) for pool in [rest, terms]]
        for index, rdm in enumerate(rdms)
        for rest in [np.delete(terms, index, axis=0)]
    ]
    options = {"pooling": pooling, "covariates": covariate, "nan_policy": "omit"}
    assert_allclose(np.transpose(rsa.noise_ceiling(rdms, per_subject=True, **options)), wanted)
    assert_allclose(rsa.noise_ceiling(rdms, **options), np.mean(wanted, axis=0))


def test_ceiling_of_unrelated_subjects():
    rdms = np.random.default_rng(0).random((25, 1225))
    assert_allclose(rsa.noise_ceiling(rdms), [0, 1 / 5], atol=0.02)
    with pytest.raises(ValueError, match="at least 2 subjects"):
        rsa.noise_ceiling(rdms[0])


@given(seeds, st.integers(1, 20))
def test_cka_is_the_whitened_cosine_of_euclidean_rdms(seed, width):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(8, width)), rng.normal(size=(8, 3))
    rdms = [rsa.compute_rdm(x, metric="sqeuclidean") for x in (a, b)]
    assert rsa.linear_cka(a, b) == pytest.approx(rsa.compare_rdms(*rdms, method="cosine_cov"))


def test_effective_rank_follows_a_planted_spectrum():
    noise = np.random.default_rng(0).normal(size=(12, 4))
    patterns = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt([60, 25, 10, 5])
    rdm = rsa.compute_rdm(patterns, metric="sqeuclidean")
    found = [rsa.effective_rank(rdm, threshold=share) for share in [0.5, 0.85, 0.9, 1]]
    assert found == [1, 2, 3, 4]
    assert_array_equal(rsa.effective_rank([rdm, 0 * rdm]), [3, 0])
    with pytest.raises(ValueError, match="every pair"):
        rsa.effective_rank([1, np.nan, 2])


@given(
    st.lists(
        st.sampled_from([-2.0, -5e-324, -0.0, 0.0, 1.0, 1 + 2**-52, 3.0]) | st.floats(-9, 9),
        min_size=1,
    )
)
def test_ranks_tell_apart_values_that_differ_in_the_last_bit(values):
    wanted = stats.rankdata(values) - (len(values) + 1) / 2
    assert (centred_ranks(np.array([values])) == wanted).all()
