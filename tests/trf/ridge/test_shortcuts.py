"""What folds share, and prediction with few lags, change no number."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneOut

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf._engine import FeatureMoments, LaggedSignal, convolution, nearby, primal
from skstrf.metrics import corrcoef
from tests.trf import plain

pytestmark = pytest.mark.filterwarnings("ignore::skstrf.exceptions.AlphaEdgeWarning")


def logged(monkeypatch, owner, name):
    """Record the arguments and the result of each call."""
    calls, function = [], getattr(owner, name)

    def wrapper(*args):
        calls.append((args, function(*args)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, wrapper)
    return calls


@settings(max_examples=30)
@given(n_trials=st.sampled_from([1, 3, 50]), n_holes=st.integers(0, 6), seed=st.integers(0, 100))
def test_a_gram_matrix_by_subtraction_and_a_mean_equal_the_plain_ones(n_trials, n_holes, seed):
    rng, lags, pad = np.random.default_rng(seed), np.arange(-1, 4), np.array([0.7, -2.0])
    X, _ = plain.random_trials(rng.integers(12, 30, n_trials), seed=seed)
    signal = LaggedSignal(X, lags, np.zeros(2))
    rows = signal.all_rows()
    for start in rng.integers(2, signal.n_rows, n_holes):
        rows[start : start + rng.integers(1, 40)] = False
    Z = np.concatenate([plain.lag_matrix(x, lags, pad) for x in X])[rows].reshape(-1, 10)
    moments = FeatureMoments.measure(signal, signal.all_rows()).within(rows)
    assert_allclose(moments.gram(pad), Z.T @ Z, atol=1e-8)
    assert_allclose(signal.mean(rows), np.concatenate(X)[rows].mean(axis=0), atol=1e-12)


def test_leaving_out_one_of_many_trials_reads_each_a_fixed_number_of_times(monkeypatch):
    X, y = plain.random_trials([20] * 80)
    built, summed = (logged(monkeypatch, LaggedSignal, name) for name in ("lag_rows", "_sums"))
    filled = logged(monkeypatch, LaggedSignal, "_fill")
    model = RidgeTRFCV(0, 3, 1, alphas=[1, 100], cv=LeaveOneOut(), scoring="corrcoef").fit(X, y)
    assert sum(len(args[1]) for args, _ in built) <= 8 * 80
    assert len(summed) == 80 and len(filled) <= 4 * 80
    coef, intercept = plain.ridge(X[1:], y[1:], range(4), 100)
    Z = plain.lag_matrix(X[0], range(4), np.concatenate(X[1:]).mean(axis=0)).reshape(20, -1)
    expected = corrcoef(y[0], Z @ coef.reshape(3, -1).T + intercept)
    assert_allclose(model.cv_scores_[0, 1], expected, atol=1e-10)


def test_folds_that_tile_the_rows_take_one_pass(monkeypatch):
    filled = logged(monkeypatch, LaggedSignal, "_fill")
    RidgeTRFCV(0, 3, 1, cv=3).fit(*plain.random_trials([50] * 6))
    assert len(filled) == 2 * 6  # Once for the features, and once for the responses.


def decoding(unit=1.0):
    """A recording whose channels are correlated with each other and over time."""
    rng = np.random.default_rng(0)
    eeg = np.cumsum(rng.standard_normal((5, 404, 8)), axis=1) @ rng.standard_normal((8, 8))
    eeg = eeg[:, 4:] - eeg[:, :-4]
    return list(unit * eeg), list(unit * (eeg[..., 0] + 30 * rng.standard_normal((5, 400))))


@pytest.mark.parametrize(
    ("lowest", "unit", "dtype", "options"),
    [
        (2, 1e-15, np.float32, {}),
        (-1, 1, np.float64, {"scoring": "fve", "fit_intercept": False, "basis": 3}),
    ],
)
def test_a_decoders_folds_share_one_factorisation(monkeypatch, lowest, unit, dtype, options):
    X, y = decoding(unit)
    model = RidgeTRFCV(-14, 0, 1, alphas=unit**2 * np.logspace(lowest, 8, 9), **options)
    monkeypatch.setattr(primal, "affordable_steps", lambda *_: 40)
    solved = logged(monkeypatch, nearby.NearbySolver, "solve")
    found = model.fit(X, y).cv_scores_
    assert len(solved) == 5 and all(weights is not None for _, weights in solved)
    assert len({args[0] for args, _ in solved}) == 1 and solved[0][0][0]._basis.dtype == dtype
    monkeypatch.setattr(primal, "_NEARBY_SHARE", 1)
    assert_allclose(found, model.fit(X, y).cv_scores_, atol=1e-8)
    assert len(solved) == 5


def test_iterating_is_for_few_vectors_of_many_weights():
    gram, alphas = np.eye(1728), np.logspace(-3, 3, 13)
    assert nearby.affordable_steps(gram, alphas, 13) > 2 * nearby.TYPICAL_STEPS
    assert nearby.affordable_steps(gram, alphas, 13 * 61) < 2
    assert nearby.affordable_steps(gram[:200, :200], alphas, 13) < nearby.TYPICAL_STEPS


def test_a_fold_that_does_not_converge_is_factorised_and_so_are_the_rest(monkeypatch):
    X, y = decoding()
    expected = RidgeTRFCV(-14, 0, 1, alphas=np.logspace(2, 8, 9)).fit(X, y)
    monkeypatch.setattr(primal, "affordable_steps", lambda *_: 3)
    monkeypatch.setattr(primal, "TYPICAL_STEPS", 1)
    solved = logged(monkeypatch, nearby.NearbySolver, "solve")
    found = RidgeTRFCV(-14, 0, 1, alphas=np.logspace(2, 8, 9)).fit(X, y)
    assert [weights for _, weights in solved] == [None]
    assert_allclose(found.cv_scores_, expected.cv_scores_, atol=1e-8)


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_both_ways_to_predict_equal_a_lag_matrix(monkeypatch, direct, dtype, tolerance):
    monkeypatch.setattr(convolution, "_direct_is_cheaper", lambda *_: direct)
    X, y = plain.random_trials([9000, 7, 40], n_features=3, n_channels=520)
    X = [x.astype(dtype) for x in X]
    model = RidgeTRF(-1, 2, 1, nan_policy="omit").fit(X[1:], y[1:])
    X[2][10, 1] = np.nan
    Z = np.concatenate([plain.lag_matrix(x, range(-1, 3), model.pad_values_) for x in X])
    expected = Z.reshape(len(Z), -1) @ model.coef_.reshape(520, -1).T + model.intercept_
    found = np.concatenate(model.predict(X))
    assert found.dtype == dtype
    assert_array_equal(np.isnan(found), np.isnan(expected))
    assert np.nanmax(np.abs(found - expected)) < tolerance * np.nanmax(np.abs(expected))


def test_few_lags_are_multiplied_and_many_are_transformed():
    assert convolution._direct_is_cheaper(600, (20_000, 768, 4), np.float32)
    assert convolution._direct_is_cheaper(5000, (8000, 768, 1), np.float64)
    assert not convolution._direct_is_cheaper(73_000, (61, 16, 111), np.float64)
    assert not convolution._direct_is_cheaper(73_000, (1, 64, 27), np.float64)
