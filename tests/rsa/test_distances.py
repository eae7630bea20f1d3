import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.covariance import ledoit_wolf

from skstrf import rsa

seeds = st.integers(0, 2**32 - 1)


def plain_crossnobis(patterns, labels, folds, precision):
    def difference(rows, a, b):
        return patterns[rows & (labels == a)].mean(0) - patterns[rows & (labels == b)].mean(0)

    return [
        np.mean(
            [
                difference(folds == m, a, b) @ precision @ difference(folds != m, a, b)
                for m in np.unique(folds)
            ]
        )
        / patterns.shape[1]
        for a, b in combinations(np.unique(labels), 2)
    ]


@given(seeds, st.integers(0, 6), st.sampled_from([1, 4, 30]))
def test_weighted_distances_equal_their_definitions(seed, n_extra, n_channels):
    rng = np.random.default_rng(seed)
    cells = rng.permutation(np.r_[np.arange(12), rng.integers(12, size=n_extra)])
    labels, folds = cells % 4, cells // 4
    patterns = rng.normal(size=(len(cells), n_channels)) + 5 * folds[:, None]
    estimate = rsa.noise_precision(rng.normal(size=(15, n_channels)).cumsum(axis=1))
    dense, diagonal = estimate.toarray(), rng.random(n_channels)
    means = np.array([patterns[labels == k].mean(axis=0) for k in range(4)])
    before = patterns.copy()
    for given_as, matrix in [
        (None, np.eye(n_channels)),
        (diagonal, np.diag(diagonal)),
        (dense, dense),
        (np.asfortranarray(dense), dense),
        (estimate, dense),
    ]:
        options = {"labels": labels, "precision": given_as}
        found = rsa.compute_rdm(patterns, metric="crossnobis", folds=folds, **options)
        assert_allclose(found, plain_crossnobis(patterns, labels, folds, matrix), atol=1e-9)
        found = rsa.compute_rdm(patterns, metric="mahalanobis", **options)
        assert_allclose(found, pdist(means, "mahalanobis", VI=matrix) ** 2 / n_channels, atol=1e-9)
    assert_array_equal(patterns, before)


@given(seeds, st.sampled_from([1e-13, 1.0, 1e6]))
def test_plain_distances_equal_scipy_in_any_unit(seed, unit):
    patterns = np.random.default_rng(seed).normal(size=(7, 9))
    for metric in ["correlation", "cosine"]:
        found = rsa.compute_rdm(unit * patterns, metric=metric)
        assert_allclose(found, pdist(patterns, metric), atol=1e-12)
    found = rsa.compute_rdm(unit * patterns, metric="sqeuclidean")
    assert_allclose(found, pdist(patterns, "sqeuclidean") * unit**2 / 9)


def test_crossnobis_equals_rsatoolbox_with_inferred_folds():
    peer = pytest.importorskip("rsatoolbox")
    rng = np.random.default_rng(0)
    labels, patterns = rng.permutation(np.arange(20) % 5), rng.normal(size=(20, 6))
    dataset = peer.data.Dataset(patterns, obs_descriptors={"item": labels})
    wanted = peer.rdm.calc_rdm(dataset, "crossnobis", "item").dissimilarities[0]
    assert_allclose(rsa.compute_rdm(patterns, metric="crossnobis", labels=labels), wanted)


def test_crossnobis_of_noise_is_zero_only_with_an_independent_precision():
    rng = np.random.default_rng(0)
    labels, folds = np.tile(np.arange(20), 4), np.repeat(np.arange(4), 20)
    mixing = np.eye(30) + 0.3 * rng.normal(size=(30, 30))
    means = []
    for patterns, baseline in rng.normal(size=(40, 2, 80, 30)) @ mixing:
        estimates = rsa.noise_precision(baseline), rsa.noise_precision(patterns, labels=labels)
        options = {"metric": "crossnobis", "labels": labels, "folds": folds, "allow_bias": True}
        means.append([rsa.compute_rdm(patterns, precision=w, **options).mean() for w in estimates])
    independent, same = np.mean(means, axis=0) / np.std(means, axis=0) * np.sqrt(len(means))
    assert abs(independent) < 3
    assert same > 10


def test_a_large_offset_costs_no_digits():
    patterns = np.random.default_rng(0).normal(size=(12, 20))
    options = {"metric": "crossnobis", "labels": np.arange(12) % 4}
    found = rsa.compute_rdm(patterns + 1e7, **options)
    assert_allclose(found, rsa.compute_rdm(patterns, **options), atol=1e-7)


@pytest.mark.parametrize("metric", ["correlation", "cosine", "sqeuclidean"])
def test_equal_distances_stay_tied(metric):
    labels = np.arange(21) % 7
    rdm = rsa.compute_rdm(np.eye(7)[labels], metric=metric)
    assert_array_equal(rdm / rdm.max(), rsa.categorical_rdm(labels))


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_items_are_sorted_whatever_the_row_order(container):
    rng = np.random.default_rng(0)
    labels, patterns = np.array(list("BAABCD")), rng.normal(size=(6, 8))
    wanted = pdist([patterns[labels == label].mean(axis=0) for label in "ABCD"], "correlation")
    model = rng.random(6)
    for order in [np.arange(6), rng.permutation(6), rng.permutation(6)]:
        rdm = rsa.compute_rdm(patterns[order], labels=container(labels[order]))
        assert_allclose(rdm, wanted)
        assert rsa.compare_rdms(rdm, model) == rsa.compare_rdms(wanted, model)


def test_a_flat_pattern_is_named():
    patterns = np.random.default_rng(0).normal(size=(3, 7))
    patterns[1] = 0.1
    with pytest.raises(ValueError, match="'house' has no variance"):
        rsa.compute_rdm(patterns, labels=["shoe", "house", "cat"])
    with pytest.raises(ValueError, match="row 1 is zero"):
        rsa.compute_rdm(patterns - 0.1, metric="cosine")


@pytest.mark.parametrize(("method", "multiple"), [("diag", 4), ("shrinkage_diag", 6)])
def test_noise_of_7000_channels_needs_a_small_multiple_of_the_input(method, multiple):
    patterns, labels = np.random.default_rng(0).normal(size=(48, 7000)), np.arange(48) % 12
    residuals = np.random.default_rng(1).normal(size=patterns.shape)
    tracemalloc.start()
    precision = rsa.noise_precision(residuals, labels=labels, method=method)
    rsa.compute_rdm(patterns, metric="crossnobis", labels=labels, precision=precision)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < multiple * patterns.nbytes


@pytest.mark.parametrize("shape", [(40, 6), (10, 25)])
def test_noise_estimates_equal_their_references(shape):
    residuals = np.random.default_rng(0).normal(size=shape).cumsum(axis=1)
    wanted, shrinkage = ledoit_wolf(residuals)
    found = rsa.noise_precision(residuals, method="shrinkage_eye", dof=len(residuals))
    assert found.shrinkage == pytest.approx(shrinkage)
    assert_allclose(np.linalg.inv(found.toarray()), wanted, atol=1e-10)
    peer = pytest.importorskip("rsatoolbox.data.noise")
    for method in ["shrinkage_diag", "diag"] + ["full"] * (shape[0] > shape[1]):
        wanted = peer.prec_from_residuals(residuals, method=method)
        assert_allclose(rsa.noise_precision(residuals, method=method).toarray(), wanted, atol=1e-10)


@pytest.mark.parametrize("method", ["shrinkage_diag", "shrinkage_eye", "diag", "full"])
def test_a_flat_channel_gets_no_weight_and_changes_no_other(method):
    residuals = 1e-12 * np.random.default_rng(0).normal(size=(30, 5)).cumsum(axis=1)
    wanted = rsa.noise_precision(residuals, method=method).toarray()
    found = rsa.noise_precision(np.c_[residuals, np.full(30, 0.1)], method=method).toarray()
    assert_allclose(found, np.pad(wanted, (0, 1)))


CROSS = {"metric": "crossnobis"}
MAHAL = {"metric": "mahalanobis"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "euclidean"}, "is 'sqeuclidean' here"),
        ({"labels": list("aab")}, r"labels must have shape \(4,\)"),
        ({"labels": ["a", "b", np.nan, "c"]}, "missing at position 2"),
        ({"labels": ["a", "b", 1, "c"]}, "cannot be sorted"),
        ({"labels": list("aaaa")}, "at least 2 items"),
        ({"folds": [0, 0, 1, 1]}, "uses no folds"),
        ({"precision": np.eye(3)}, "uses no precision"),
        (CROSS, "pass labels and folds"),
        (CROSS | {"labels": list("aaab")}, "cannot be inferred"),
        (CROSS | {"labels": list("abcd")}, "at least 2 folds"),
        (CROSS | {"labels": list("aaab"), "folds": [1, 1, 2, 2]}, "'b' is not in fold 1"),
        (MAHAL | {"precision": np.eye(2)}, r"shape \(3,\) or \(3, 3\)"),
        (MAHAL | {"precision": np.tri(3)}, "not symmetric"),
        (MAHAL | {"precision": [1, np.inf, 1]}, "must be finite"),
        (MAHAL | {"precision": "diag"}, "noise_precision"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        rsa.compute_rdm(np.random.default_rng(0).normal(size=(4, 3)), **options)


def test_bad_patterns_and_residuals():
    patterns = np.random.default_rng(0).normal(size=(4, 9))
    with pytest.raises(ValueError, match="singular"):
        rsa.noise_precision(patterns, method="full")
    with pytest.raises(ValueError, match="must be repeated"):
        rsa.noise_precision(patterns, labels=range(4))
    with pytest.raises(ValueError, match="no variance"):
        rsa.noise_precision(np.ones((4, 3)))
    with pytest.raises(ValueError, match="real numbers"):
        rsa.compute_rdm(patterns * 1j)
    mask = np.arange(36).reshape(4, 9) == 21
    for gappy in [
        np.ma.array(patterns, mask=mask),
        pd.DataFrame(patterns, dtype="Float64").mask(mask),
    ]:
        with pytest.raises(ValueError, match="nan in row 2, channel 3"):
            rsa.compute_rdm(gappy)


def plain_edits(a, b):
    if not a or not b:
        return len(a) + len(b)
    swap = plain_edits(a[1:], b[1:]) + (a[0] != b[0])
    return min(swap, plain_edits(a[1:], b) + 1, plain_edits(a, b[1:]) + 1)


@given(st.lists(st.text("abc", max_size=5), min_size=2, max_size=5))
def test_text_rdm_equals_the_recursive_edit_distance(texts):
    wanted = [plain_edits(a, b) / max(len(a), len(b), 1) for a, b in combinations(texts, 2)]
    assert_allclose(rsa.text_rdm(texts), wanted)


def test_model_rdms_mark_missing_values():
    assert_array_equal(rsa.scalar_rdm(np.array([1, 4, 2], np.uint8)), [3, 1, 2])
    assert_array_equal(rsa.scalar_rdm([1, None, 3]), [np.nan, 2, np.nan])
    assert_array_equal(rsa.categorical_rdm(["a", np.nan, "null"]), [np.nan, 1, np.nan])
    assert_array_equal(rsa.text_rdm(["caf\u00e9", None, "cafe\u0301"]), [np.nan, 0, np.nan])
    assert_array_equal(rsa.text_rdm([["T", "OW", "N"], ["N", "OW", "N"]], normalize=False), [1])
    with pytest.raises(ValueError, match="log1p"):
        rsa.scalar_rdm([0, -np.inf, 1])
    with pytest.raises(ValueError, match="one text per item"):
        rsa.text_rdm("word")
    with pytest.raises(ValueError, match="use compute_rdm"):
        rsa.scalar_rdm(np.eye(3))


@given(seed=st.integers(0, 1000), weighted=st.booleans())
def test_crossnobis_uses_the_folds_that_hold_both_items(seed, weighted):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 3, size=(5, 4))
    counts[:3] *= rng.random((3, 4)) < 0.6
    counts[0, 0] = 0
    folds, labels = np.divmod(rng.permutation(np.repeat(np.arange(20), counts.ravel())), 4)
    patterns = rng.normal(size=(len(labels), 6)) + 5 * folds[:, None]
    precision = rsa.noise_precision(rng.normal(size=(4, 6))) if weighted else None
    options = {"metric": "crossnobis", "precision": precision}
    wanted = []
    for a, b in zip(*np.triu_indices(4, 1), strict=True):
        rows = np.isin(labels, [a, b]) & (counts[:, a] * counts[:, b] > 0)[folds]
        wanted += [
            *rsa.compute_rdm(patterns[rows], labels=labels[rows], folds=folds[rows], **options)
        ]
    found = rsa.compute_rdm(patterns, labels=labels, folds=folds, **options)
    assert_allclose(found, wanted, atol=1e-9)


def test_an_item_in_one_fold_has_no_crossnobis_distances():
    patterns = np.random.default_rng(0).normal(size=(7, 4))
    options = {"metric": "crossnobis", "labels": list("abcdabc"), "folds": [1, 1, 1, 1, 2, 2, 2]}
    with pytest.warns(UserWarning, match="'d' is not in fold 2. 3 of 6 pairs are NaN"):
        rdm = rsa.compute_rdm(patterns, **options)
        scores = rsa.time_resolved(patterns[..., None], range(6), nan_policy="omit", **options)
    assert np.isnan(rdm).tolist() == [False, False, True, False, True, True]
    assert scores == pytest.approx(rsa.compare_rdms(rdm, range(6), nan_policy="omit"))


@pytest.mark.parametrize("method", ["shrinkage_diag", "diag", "shrinkage_eye"])
@pytest.mark.parametrize("n_channels", [5, 60])
@pytest.mark.parametrize("dense", [False, True])
def test_crossnobis_refuses_a_precision_from_its_own_patterns(method, n_channels, dense):
    rng, labels = np.random.default_rng(0), np.arange(40) % 10
    own, other = 1e-6 * rng.normal(size=(2, 40, n_channels)) @ rng.normal(size=(n_channels,) * 2)

    def distances(noise, metric="crossnobis", **options):
        precision = rsa.noise_precision(noise, method=method, **options)
        precision = precision.toarray() if dense else precision
        return rsa.compute_rdm(own, metric=metric, labels=labels, precision=precision)

    for options in [{}, {"labels": labels[::-1]}]:
        with pytest.raises(ValueError, match="same patterns"):
            distances(own[::-1], **options)
    assert np.isfinite(distances(other, labels=labels)).all()
    assert (distances(own, "mahalanobis", labels=labels) > 0).all()
