"""The fast paths give the numbers of a plain lag matrix."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf._engine import primal
from skstrf._engine.signal import LaggedSignal
from skstrf.metrics import corrcoef
from tests.trf import plain

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha is on the edge")
ALPHAS = np.logspace(-1, 5, 7)


def assert_exact(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-9 * max(1, np.nanmax(np.abs(expected))))


@pytest.fixture
def downdates(monkeypatch):
    """Send every group of channels through the shared eigendecomposition, and log the results."""
    results, solve = [], primal.solve_downdated
    monkeypatch.setattr(primal.PrimalFit, "_worth_downdating", lambda self, groups, _: groups)
    monkeypatch.setattr(
        primal, "solve_downdated", lambda *args: results.append(solve(*args)) or results[-1]
    )
    return results


@settings(max_examples=150)
@given(
    lengths=st.lists(st.integers(14, 150), min_size=1, max_size=4),
    first=st.integers(-12, 8),
    n_lags=st.sampled_from([1, 2, 5, 13]),
    n_features=st.sampled_from([1, 2, 3, 20]),
    padding=st.sampled_from(["mean", "zero"]),
    fit_intercept=st.booleans(),
    n_spans=st.sampled_from([0, 1, 4]),
    nan_in_x=st.booleans(),
    seed=st.integers(0, 100),
)
def test_weights_and_predictions_equal_a_lag_matrix_with_ridge(
    lengths, first, n_lags, n_features, padding, fit_intercept, n_spans, nan_in_x, seed
):
    lags = np.arange(first, first + n_lags)
    assume(max(lengths) > np.abs(lags).max())
    X, y = plain.random_trials(lengths, n_features, seed=seed)
    y = plain.punch_holes(y, n_spans, 6, seed)
    if nan_in_x:
        X[0][seed % lengths[0], 0] = np.nan
    Z = plain.stacked_lags(X, lags, padding)
    assume((~np.isnan(np.concatenate(y)[~np.isnan(Z).any(axis=1)])).sum(axis=0).min() > 2)
    options = {"padding": padding, "fit_intercept": fit_intercept}
    model = RidgeTRF(lags[0], lags[-1], 1, alpha=0.7, nan_policy="omit", **options).fit(X, y)
    coef, intercept = plain.ridge(X, y, lags, 0.7, **options)
    assert_exact(model.coef_, coef)
    assert_exact(model.intercept_, intercept)
    assert_exact(np.concatenate(model.predict(X)), Z @ coef.reshape(3, -1).T + intercept)


def test_long_trials_many_channels_and_scattered_nan():
    X, y = plain.random_trials([9000, 20, 8300], n_channels=130)
    for trial in y:
        trial[::3, 1] = np.nan
    model = RidgeTRF(-2, 4, 1, alpha=5).fit(X, y)
    some, lags = [0, 1, 129], np.arange(-2, 5)
    coef, intercept = plain.ridge(X, [trial[:, some] for trial in y], lags, 5)
    assert_exact(model.coef_[some], coef)
    expected = plain.stacked_lags(X, lags) @ coef.reshape(3, -1).T + intercept
    assert_exact(np.concatenate(model.predict(X))[:, some], expected)


@pytest.mark.parametrize("lengths", [[90, 70], [15, 14]], ids=["primal", "dual"])
@pytest.mark.parametrize("penalty", ["ridge", "smoothness"])
@pytest.mark.parametrize("n_taps", [0, 4, 5])
def test_windows_per_feature_basis_and_smoothness(lengths, penalty, n_taps):
    X, y = plain.random_trials(lengths, n_features=4)
    y = plain.punch_holes(y, 1, 3)
    first, last = [-3, 0, 2, -6], [9, 11, 2, 5]
    model = RidgeTRF(first, last, 1, alpha=3, penalty=penalty, basis=n_taps).fit(X, y)
    taps = np.hamming(n_taps or 1) / np.hamming(n_taps or 1).sum()
    lags, coef = plain.general_ridge(X, y, first, last, 3, taps, penalty == "smoothness")
    assert_exact(model.times_, lags)
    assert_exact(model.coef_, coef)


def assert_equals_grid_search(X, y, cv, groups=None, **options):
    model = RidgeTRFCV(-2, 6, 1, alphas=ALPHAS, cv=cv, **options).fit(X, y, groups=groups)
    search = GridSearchCV(
        RidgeTRF(-2, 6, 1, **{"scoring": "fve"} | options), {"alpha": ALPHAS}, cv=cv
    )
    search.fit(X, y, groups=groups)
    for fold, scores in enumerate(model.cv_scores_):
        assert_exact(np.nanmean(scores, axis=1), search.cv_results_[f"split{fold}_test_score"])
    assert model.alpha_ == search.best_params_["alpha"]
    assert_exact(model.best_score_, search.best_score_)
    assert_exact(model.coef_, search.best_estimator_.coef_)
    return model


OPTIONS = [
    {},
    {"padding": "zero", "scoring": "corrcoef"},
    {"fit_intercept": False, "scoring": "fve"},
    {"penalty": "smoothness", "basis": 3, "scoring": "fve"},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("n_features", [2, 40], ids=["primal", "dual"])
def test_search_equals_grid_search(options, n_features):
    X, y = plain.random_trials([60, 45, 80, 30, 52], n_features, n_channels=5)
    y = plain.punch_holes(y, 2, 9)
    for index, trial in enumerate(y):
        X[index] += index
        trial[:, 3] = 7.1 if index else trial[:, 3]  # flat in all but one fold
    y[2][:, 4] = np.nan
    assert_equals_grid_search(X, y, 3, **options)


@pytest.mark.parametrize("cv", [GroupKFold(2), ShuffleSplit(3, train_size=2, random_state=0)])
def test_search_takes_any_splitter(cv):
    X, y = plain.random_trials([60, 45, 80, 30, 52])
    assert_equals_grid_search(X, y, cv, [0, 1, 0, 2, 1] if isinstance(cv, GroupKFold) else None)


@pytest.mark.parametrize("options", OPTIONS)
def test_channels_with_their_own_gaps_share_one_factorisation(options, downdates, monkeypatch):
    X, y = plain.random_trials([200, 150, 170], n_channels=4)
    y = plain.punch_holes(y, 3, 12)
    shared = RidgeTRFCV(-2, 6, 1, alphas=ALPHAS, cv=3, **options).fit(X, y)
    assert len(downdates) == 4 * 4 and all(result is not None for result in downdates)
    monkeypatch.undo()
    direct = assert_equals_grid_search(X, y, 3, **options)
    assert_exact(shared.cv_scores_, direct.cv_scores_)
    assert_exact(shared.coef_, direct.coef_)
    assert_exact(shared.intercept_, direct.intercept_)


def test_a_feature_seen_only_in_a_gap_falls_back_to_a_direct_solve(downdates):
    X, y = plain.random_trials([300])
    X[0][:, 1] = 0
    X[0][105, 1] = 1e3
    y[0][100:120, 1] = np.nan
    model = RidgeTRF(0, 4, 1, alpha=0.1, padding="zero").fit(X, y)
    assert any(result is None for result in downdates)
    assert_allclose(model.coef_, plain.ridge(X, y, range(5), 0.1, "zero")[0], atol=1e-8)


def test_a_few_bad_spans_per_channel_need_no_factorisation_of_their_own(monkeypatch):
    X, y = plain.random_trials([1500] * 2, n_features=6, n_channels=12)
    y, factorised, solver = plain.punch_holes(y, 3, 30), [], primal.RidgeSolver
    monkeypatch.setattr(primal, "RidgeSolver", lambda *args: factorised.append(1) or solver(*args))
    model = RidgeTRFCV(0, 79, 1, cv=2, alphas=ALPHAS).fit(X, y)
    assert not factorised
    expected, _ = plain.ridge(X, [trial[:, :2] for trial in y], range(80), model.alpha_)
    assert_exact(model.coef_[:2], expected)


@pytest.mark.parametrize("cv", [4, KFold(3)])
def test_search_on_one_recording_lags_first_and_then_splits_rows(cv):
    (x,), (y,) = plain.random_trials([200])
    model = RidgeTRFCV(0, 5, 1, alphas=ALPHAS, cv=cv, padding="zero", scoring="corrcoef").fit(x, y)
    for scores, (_, test) in zip(
        model.cv_scores_, (KFold(4) if cv == 4 else cv).split(x), strict=True
    ):
        hidden = y.copy()
        hidden[test] = np.nan
        coef, intercept = plain.ridge([x], [hidden], range(6), ALPHAS[2], "zero")
        predicted = plain.stacked_lags([x], range(6), "zero") @ coef.reshape(3, -1).T + intercept
        assert_exact(scores[2], corrcoef(y[test], predicted[test]))


def test_a_fold_with_a_silent_stimulus_scores_zero():
    X, y = plain.random_trials([80, 80, 80], n_features=1)
    X[1][:] = 0
    model = assert_equals_grid_search(X, y, 3, padding="zero", scoring="corrcoef")
    assert not model.cv_scores_[1].any()


def test_tall_problems_build_only_the_rows_at_the_ends_of_runs(monkeypatch):
    counts, build = [], LaggedSignal.lag_rows
    monkeypatch.setattr(
        LaggedSignal, "lag_rows", lambda *args: counts.append(len(args[1])) or build(*args)
    )
    X, y = plain.random_trials([400, 500, 300])
    RidgeTRFCV(0, 20, 1, cv=3).fit(X, y).predict(X)
    assert max(counts) == 3


def test_no_penalty_is_exact_whatever_the_units_of_the_features():
    X, y = plain.random_trials([300])
    units = np.array([1e-7, 1e4])
    scaled = RidgeTRF(0, 5, 1, alpha=0).fit([X[0] * units], y)
    assert_exact(scaled.coef_ * units[:, None], plain.ridge(X, y, range(6), 0)[0])


def test_haufe_patterns_equal_their_formula():
    X, y = plain.random_trials([120, 90], n_features=4, n_channels=2)
    model = RidgeTRF(-5, 1, 1).fit(X, y)
    Z, w = plain.stacked_lags(X, range(-5, 2)), model.coef_.reshape(2, -1).T
    expected = np.cov(Z.T) @ w @ np.linalg.inv(np.cov((Z @ w).T))
    patterns = model.haufe_patterns(X)
    assert_exact(patterns.coef_, expected.reshape(4, 7, 2).transpose(0, 2, 1)[..., ::-1])
    assert_exact(patterns.times_, np.arange(-1, 6))
