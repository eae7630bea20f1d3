"""The fast walks equal the slow one, also where Eelbrain has no answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skstrf import BoostingTRF
from skstrf.metrics import corrcoef, proportion_explained

from . import plain
from .simulate import simulate

errors = pytest.mark.parametrize("error", ["l2", "l1"])


def assert_equals_plain(X, y, tmin=-0.02, tmax=0.05, **options):
    model = BoostingTRF(tmin, tmax, 100, **{"delta": 0.02, "partitions": 3, **options}).fit(X, y)
    expected = plain.boosting(model, X, y)
    assert_array_equal(model.failed_, expected.failed)
    assert_array_equal(model.n_steps_, expected.n_steps)
    assert_allclose(model.coef_, expected.coef, atol=1e-11)
    assert_allclose(model.intercept_, expected.intercept, atol=1e-9)
    if model.test:
        pair = expected.true, expected.predicted
        assert_allclose(model.test_corrcoef_, corrcoef(*pair), atol=1e-10)
        explained = proportion_explained(*pair, error=model.error)
        assert_allclose(model.test_proportion_explained_, explained, atol=1e-10)
    return model


@settings(max_examples=40)
@given(
    lengths=st.lists(st.integers(90, 160), min_size=1, max_size=5),
    kind=st.sampled_from(["smooth", "skewed", "impulses"]),
    seed=st.integers(0, 1000),
    gaps=st.sampled_from([0, 0.05]),
    starts=st.lists(st.integers(-4, 3), min_size=2, max_size=2),
    options=st.fixed_dictionaries(
        {
            "error": st.sampled_from(["l1", "l2"]),
            "basis": st.sampled_from([None, 0.03, 0.04]),
            "mindelta": st.sampled_from([None, 0.01]),
            "partitions": st.integers(3, 4),
            "partitioning": st.sampled_from(["interleaved", "contiguous"]),
            "test": st.booleans(),
            "selective_stopping": st.integers(0, 3),
            "padding": st.sampled_from(["mean", "zero"]),
        }
    ),
)
def test_any_settings(lengths, kind, seed, gaps, starts, options):
    X, y = simulate(lengths, n_features=2, kind=kind, seed=seed)
    rng = np.random.default_rng(seed)
    for trial in y:
        trial[rng.random(trial.shape) < gaps] = np.nan
    tmin = np.array(starts) / 100
    assert_equals_plain(X, y, tmin, tmin + 0.05, delta=0.05, **options)


@errors
@pytest.mark.parametrize("patience", [1, 2, 3])
def test_steps_are_taken_back_across_a_halving(error, patience):
    X, y = simulate([600], n_channels=10, noise=4)
    assert_equals_plain(X, y, error=error, delta=0.2, mindelta=0.004, selective_stopping=patience)


@errors
def test_a_channel_that_is_missing_for_a_whole_partition(error):
    X, y = simulate([150, 160, 170, 180], n_channels=3)
    y[1][:, 0], y[2][40:70, 1] = np.nan, np.nan
    model = assert_equals_plain(X, y, error=error, partitions=4, test=True)
    assert_array_equal(model.failed_[0], model.runs_[:, 1] == 1)


@errors
@pytest.mark.parametrize("basis", [None, 0.03])
def test_nan_in_x_is_omitted(error, basis):
    X, y = simulate([300, 260])
    X[0][95:104, 1], X[1][0, 0] = np.nan, np.nan
    assert_equals_plain(X, y, error=error, basis=basis, nan_policy="omit", test=True)


@errors
def test_a_pad_value_far_from_the_data(error):
    X, y = simulate([150, 160, 170])
    assert_equals_plain([x + 50 for x in X], y, error=error, padding="zero")


@errors
def test_pieces_shorter_than_the_lags(error):
    X, y = simulate([103, 95, 102])
    model = assert_equals_plain(X, y, error=error, partitioning="contiguous", test=True)
    assert (model.pieces_[:, 2] - model.pieces_[:, 1]).min() == 2


def test_binary_impulses_whose_l1_errors_tie():
    X, y = simulate([150, 160, 170], kind="impulses", noise=10, n_channels=4)
    X = [np.sign(x) for x in X]
    assert_equals_plain(X, y, error="l1", delta=0.005, padding="zero", selective_stopping=2)


@errors
def test_long_runs_on_clean_data(error):
    X, y = simulate([240], n_features=2, n_channels=1, noise=0.02)
    model = assert_equals_plain(X, y, 0, 0.05, error=error, delta=0.001, selective_stopping=3)
    assert model.n_steps_.max() > 1024
