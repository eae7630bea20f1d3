"""Choosing alpha, and faults that users of other tools have met."""

import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, cross_validate

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf._engine.dual import DualProblem
from skstrf.datasets import make_trf
from tests.trf import plain


@pytest.fixture
def data():
    return make_trf(n_trials=6, n_times=300, tmax=0.2, snr=0.3, random_state=0)


def test_heavy_smoothing_flattens_each_kernel_but_does_not_mix_features():
    X, y = plain.random_trials([400])
    coef = RidgeTRF(0, 5, 1, alpha=1e13, penalty="smoothness").fit(X, y).coef_
    assert np.ptp(coef, axis=2).max() < 1e-8
    sums = plain.stacked_lags(X, range(6)).reshape(-1, 2, 6).sum(axis=2)
    assert_allclose(coef[..., 0], np.linalg.lstsq(sums - sums.mean(0), y[0])[0].T, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The best alpha")
def test_alpha_per_channel_equals_fitting_each_alone(data):
    rng = np.random.default_rng(0)
    y = [np.column_stack([t[:, 0], rng.standard_normal(300), np.ones(300)]) for t in data.y]
    model = RidgeTRFCV(0, 0.2, 100, alpha_per_target=True).fit(data.X, y)
    assert model.alpha_[0] != model.alpha_[1]
    for channel in range(2):
        alone = RidgeTRFCV(0, 0.2, 100).fit(data.X, [trial[:, channel] for trial in y])
        assert model.alpha_[channel] == alone.alpha_
        assert_allclose(model.coef_[channel], alone.coef_[0], atol=1e-12)
    given = RidgeTRF(0, 0.2, 100, alpha=model.alpha_).fit(data.X, y)
    assert_allclose(given.coef_, model.coef_, atol=1e-12)


@pytest.mark.parametrize("penalty", ["ridge", "smoothness"])
def test_the_default_grid_follows_the_units(data, penalty):
    with warnings.catch_warnings(action="error"):
        model = RidgeTRFCV(0, 0.2, 100, penalty=penalty).fit(data.X, data.y)
        small = RidgeTRFCV(0, 0.2, 100, penalty=penalty).fit(data.X * 1e-6, data.y)
    assert small.alpha_ * 1e12 == pytest.approx(model.alpha_)
    assert_allclose(small.cv_scores_, model.cv_scores_, atol=1e-9)
    assert np.corrcoef(model.coef_.ravel(), data.coef.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("alphas", "end"), [([1e-3, 1, 1e-2], "largest"), ([1e5, 1e6], "smallest")]
)
def test_an_optimum_on_the_edge_warns(data, alphas, end):
    with pytest.warns(UserWarning, match=f"edge of the grid: the {end}"):
        RidgeTRFCV(0, 0.2, 100, alphas=alphas).fit(data.X, data.y)


@pytest.mark.parametrize("alpha", [0, 1e-14, 1e-9])
@pytest.mark.parametrize("n_times", [200, 6], ids=["primal", "dual"])
def test_one_hot_features_with_almost_no_penalty_give_finite_weights(alpha, n_times):
    rng = np.random.default_rng(0)
    X = np.eye(4, dtype=int)[rng.integers(3, size=(3, n_times))][..., [0, 1, 2, 3, 0]]
    X[2, 3] = [0, 0, 0, 1, 0]
    y = X[..., :2] + 0.1 * rng.standard_normal((3, n_times, 2))
    for model in RidgeTRF(0, 3, 1, alpha=alpha), RidgeTRFCV(0, 3, 1, alphas=[alpha], cv=3):
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(X, y)
        assert len(caught) <= 1 and all("collinear" in str(w.message) for w in caught)
        assert np.abs(model.coef_).max() < 10 and model.score(X, y) > 0.95
        assert_allclose(model.coef_[:, 0], model.coef_[:, 4], atol=1e-3)


def test_a_wide_problem_goes_dual(monkeypatch):
    calls, fit = [], DualProblem.fit
    monkeypatch.setattr(DualProblem, "fit", lambda *args: calls.append(1) or fit(*args))
    X, y = plain.random_trials([60], n_features=200)
    model = RidgeTRF(0, 3, 1).fit(X[0], y[0])
    assert calls
    assert_allclose(model.coef_, plain.ridge(X, y, range(4), 1)[0], atol=1e-10)


def test_a_count_holds_out_whole_groups_or_each_of_few_trials(data):
    groups = ["b", "a", "c", "a", "b", "c"]
    by_count = RidgeTRFCV(0, 0.2, 100).fit(data.X, data.y, groups=groups)
    by_group = RidgeTRFCV(0, 0.2, 100, cv=LeaveOneGroupOut()).fit(data.X, data.y, groups=groups)
    assert_allclose(np.sort(by_count.cv_scores_, 0), np.sort(by_group.cv_scores_, 0))
    assert len(RidgeTRFCV(0, 0.2, 100).fit(data.X[:4], data.y[:4]).cv_scores_) == 4


def test_one_trial_in_a_list_is_searched_over_blocks(data):
    x, y = np.concatenate(data.X), np.concatenate(data.y)
    pairs = list(KFold(5).split(x))
    listed = RidgeTRFCV(0, 0.2, 100).fit([x], [y])
    assert_allclose(
        listed.cv_scores_, RidgeTRFCV(0, 0.2, 100, cv=pairs).fit(x, y).cv_scores_, atol=1e-12
    )


def test_inner_folds_get_groups_or_the_error_shows_how(data):
    groups, model = np.array([0, 1, 2, 0, 1, 2]), RidgeTRFCV(0, 0.2, 100, cv=LeaveOneGroupOut())
    options = {"cv": GroupKFold(3), "return_estimator": True, "error_score": "raise"}
    with pytest.raises(ValueError, match=r'params=\{"groups": groups\}'):
        cross_validate(model, data.X, data.y, groups=groups, **options)
    off = cross_validate(model, data.X, data.y, groups=groups, params={"groups": groups}, **options)
    with sklearn.config_context(enable_metadata_routing=True):
        on = cross_validate(model, data.X, data.y, params={"groups": groups}, **options)
    assert [len(fitted.cv_scores_) for fitted in on["estimator"]] == [2, 2, 2]
    assert_allclose(on["test_score"], off["test_score"], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": [([0, 1], [1, 2])]}, "both trains and tests on trial 1"),
        ({"cv": [([0, 0], [1])]}, "trial 0 twice"),
        ({"cv": [([0], [9])]}, "X has 6 trials"),
        ({"cv": [([0], [])]}, "non-empty"),
        ({"cv": []}, "no folds"),
        ({"cv": 1}, "at least 2"),
        ({"alphas": [-1, 1]}, "0 or more"),
        ({"penalty": "lasso"}, "penalty must be one of"),
    ],
)
def test_bad_search_parameters(data, options, message):
    with pytest.raises(ValueError, match=message):
        RidgeTRFCV(0, 0.2, 100, **options).fit(data.X, data.y)


def test_a_grid_given_as_alpha_points_to_the_search(data):
    with pytest.raises(ValueError, match="use RidgeTRFCV"):
        RidgeTRF(0, 0.2, 100, alpha=[1, 10]).fit(data.X, data.y)


def test_a_decoders_pattern_peaks_at_the_true_latency():
    rng = np.random.default_rng(0)
    stimulus, shared_noise = rng.standard_normal((2, 5000))
    eeg = np.outer(np.roll(stimulus, 7), [2, 0]) + shared_noise[:, None]
    decoder = RidgeTRF(-0.2, 0, 100).fit(eeg + 0.1 * rng.standard_normal(eeg.shape), stimulus)
    patterns = decoder.haufe_patterns(eeg)
    assert patterns.coef_.shape == (2, 1, 21)
    assert patterns.times_[patterns.coef_[0, 0].argmax()] == 0.07
    assert abs(decoder.coef_[0, 1]).max() > 0.4  # The decoder uses the noise channel...
    assert_allclose(patterns.coef_[:, 0, 7], [2, 0], atol=0.05)  # ...but its pattern does not.
