import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from skstrf.fmri import Patterns


def random_patterns(seed, sizes):
    rng = np.random.default_rng(seed)
    roots = [rng.normal(size=(size, 3 * size)) for size in sizes]
    return Patterns(
        rng.normal(size=(sum(sizes), 5)),
        np.arange(sum(sizes)),
        runs=np.repeat(np.arange(len(sizes)), sizes),
        covariance=linalg.block_diag(*(root @ root.T for root in roots)),
        n_effective_voxels=4.5,
    )


@given(st.integers(0, 1000), st.lists(st.integers(2, 9), min_size=1, max_size=3))
def test_whitening_equals_the_formula(seed, sizes):
    patterns = random_patterns(seed, sizes)
    centring = linalg.block_diag(*(np.eye(size) - 1 / size for size in sizes))
    variances, axes = np.linalg.eigh(centring @ patterns.covariance @ centring)
    kept = variances > 1e-9
    expected = (axes[:, kept] / np.sqrt(variances[kept])) @ axes[:, kept].T @ patterns.values
    white = patterns.whiten()
    np.testing.assert_allclose(white.values, expected, atol=1e-9)
    np.testing.assert_allclose(white.covariance, centring, atol=1e-9)
    np.testing.assert_allclose(white.whiten().values, white.values, atol=1e-9)


def test_row_order_does_not_matter():
    patterns, order = random_patterns(0, [5, 6]), np.random.default_rng(0).permutation(11)
    shuffled = Patterns(
        patterns.values[order],
        patterns.stimuli[order],
        runs=patterns.runs[order],
        covariance=patterns.covariance[np.ix_(order, order)],
    )
    expected = patterns.select(range(1, 11)).whiten().zscore().values
    result = shuffled.select(range(1, 11)).whiten().zscore()
    np.testing.assert_allclose(result.values, expected[result.stimuli.astype(int) - 1])


def test_a_constant_voxel_becomes_zero_and_float32_stays():
    values = np.float32([[0.1, 1], [0.1, 2], [0.1, 6]])
    scored = Patterns(values, list("abc")).zscore().values
    assert scored.dtype == np.float32 and not scored[:, 0].any()
    assert scored[:, 1].std() == pytest.approx(1)


def test_files_round_trip(tmp_path):
    patterns = random_patterns(0, [3, 4])
    patterns.save(tmp_path / "a.npz")
    loaded = Patterns.load(tmp_path / "a.npz")
    for name in ("values", "stimuli", "runs", "covariance", "n_effective_voxels"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(patterns, name))


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"values": np.eye(2), "stimuli": [1, 2], "version": 2}, "newer"),
        ({"values": np.eye(2), "stimuli": [1, 2], "run": [1, 2]}, "'runs'"),
        ({"values": np.eye(2), "stimuli": np.array(["a", None])}, "plain arrays"),
    ],
)
def test_bad_files(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        Patterns.load(tmp_path / "a.npz")
    (tmp_path / "a.npz").write_text("stimulus,voxel\n")
    with pytest.raises(ValueError, match=r"not a \.npz"):
        Patterns.load(tmp_path / "a.npz")


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Patterns(np.ones((3, 2)), "ab"), "one label per row"),
        (lambda: Patterns([[1, 2], [np.nan, 1]], ["a", "b"]), "'b' is nan"),
        (lambda: Patterns(np.eye(2), [1, 2], covariance=np.eye(3)), "not voxels"),
        (lambda: Patterns(np.eye(2), [1, 2], covariance=[[1, 2], [2, 1]]), "semi-definite"),
        (lambda: Patterns(np.eye(2), [1, 2]).whiten(), "design_covariance"),
        (lambda: Patterns(np.eye(2), [1, 2], covariance=np.ones((2, 2))).whiten(), "singular"),
        (lambda: Patterns(np.eye(2), [1, 2], runs=[1, 2]).zscore(), "one estimate"),
        (lambda: Patterns(np.eye(2), [1, 2]).select([3]), "no pattern"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
