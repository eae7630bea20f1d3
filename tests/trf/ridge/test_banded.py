import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from skstrf import BandedRidgeTRFCV, RidgeTRF, RidgeTRFCV
from skstrf._engine import primal
from skstrf._engine.moments import ResponseMoments
from skstrf.datasets import make_trf
from skstrf.metrics import corrcoef
from tests.trf import plain

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
BANDS = {"a": [0, 3], "b": [1, 2]}


@pytest.mark.parametrize("lengths", [[90, 70, 80], [9, 8, 9]], ids=["primal", "dual"])
@pytest.mark.parametrize("penalty", ["ridge", "smoothness"])
@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.filterwarnings("ignore::skstrf.exceptions.FitWarning")
def test_weights_equal_a_direct_solve_at_the_chosen_penalties(lengths, penalty, per_target):
    X, y = plain.random_trials(lengths, n_features=4)
    options = {"penalty": penalty, "alpha_per_target": per_target}
    model = BandedRidgeTRFCV(-1, 5, 1, bands=BANDS, cv=3, **options).fit(X, y)
    for channel in range(3):
        alphas = [np.broadcast_to(model.alpha_[band], 3)[channel] for band in "abba"]
        _, coef = plain.general_ridge(X, y, [-1] * 4, [5] * 4, alphas, smooth=penalty != "ridge")
        assert_allclose(model.coef_[channel], coef[channel], atol=1e-7)


@pytest.mark.parametrize("downdate", [False, True])
def test_each_candidates_score_equals_a_fit_to_rescaled_features(downdate, monkeypatch):
    X, y = plain.random_trials([90, 70, 80], n_features=4)
    y = plain.punch_holes(y, 2, 5)
    monkeypatch.setattr(primal.PrimalFit, "_worth_downdating", lambda _, g, p: g * downdate)
    model = BandedRidgeTRFCV(
        0, 4, 1, bands=BANDS, cv=KFold(3), alphas=[1, 50], scoring="corrcoef"
    ).fit(X, y)
    for candidate in range(17):
        scaled = [x / np.sqrt([model.ratios_[band][candidate] for band in "abba"]) for x in X]
        predicted = RidgeTRF(0, 4, 1, alpha=50).fit(scaled[1:], y[1:]).predict(scaled[0])
        assert_allclose(model.cv_scores_[0, candidate, 1], corrcoef(y[0], predicted), atol=1e-10)


@pytest.mark.parametrize("n_bands", [2, 5])
def test_the_order_of_the_bands_does_not_matter_and_their_shares_add_up(n_bands):
    X, y = plain.random_trials([90, 70, 80], n_features=n_bands)
    bands = {f"band{index}": [index] for index in range(n_bands)}
    model = BandedRidgeTRFCV(0, 4, 1, bands=bands, cv=3).fit(X, y)
    other = BandedRidgeTRFCV(0, 4, 1, bands=dict(reversed(bands.items())), cv=3).fit(X, y)
    assert_allclose(model.coef_, other.coef_, atol=1e-12)
    assert model.alpha_ == other.alpha_
    shares = model.predict_bands(X)
    assert_allclose(np.concatenate(sum(shares.values())), np.concatenate(model.predict(X)))
    X[0][:, 1] = 0
    assert_allclose(model.predict_bands(X).band0[0], shares.band0[0])


def test_a_useless_band_is_silenced_whatever_its_units():
    data, rng = make_trf(n_times=300, tmax=0.1, snr=0.2, random_state=0), np.random.default_rng(0)
    X = np.concatenate([np.stack(data.X), rng.standard_normal((10, 300, 12))], axis=2)
    model = BandedRidgeTRFCV(0, 0.1, 100, bands={"signal": 0, "noise": slice(1, None)})
    predicted = model.fit(X[:5], data.y[:5]).predict(X[5:])
    assert model.alpha_["noise"] > 30 * model.alpha_["signal"]
    shared = RidgeTRFCV(0, 0.1, 100).fit(X[:5], data.y[:5]).score(X[5:], data.y[5:])
    assert model.score(X[5:], data.y[5:]) > 1.1 * shared
    X[..., 1:] *= 1e-6
    assert_allclose(model.fit(X[:5], data.y[:5]).predict(X[5:]), predicted, atol=1e-8)


def test_all_candidates_share_one_pass_over_each_fold(monkeypatch):
    calls, measure = [], ResponseMoments.measure
    monkeypatch.setattr(ResponseMoments, "measure", lambda *a: calls.append(1) or measure(*a))
    BandedRidgeTRFCV(0, 4, 1, bands=BANDS, cv=3).fit(*plain.random_trials([90] * 3, n_features=4))
    assert len(calls) == 3


def test_bands_are_keyed_by_the_longest_matching_name():
    (x,), (y,) = plain.random_trials([200], n_features=4)
    X = pd.DataFrame(x, columns=["gram_0", "word", "gram_onset", "gram_1"])
    bands = {"level": "gram", "edges": ["gram_onset", 1]}
    found = BandedRidgeTRFCV(0, 2, 1, bands=bands).fit(X, y).bands_
    assert {k: v.tolist() for k, v in found.items()} == {"level": [0, 3], "edges": [1, 2]}


@pytest.mark.parametrize(
    ("bands", "message"),
    [
        ({"a": [0]}, "Feature 1 is in 0 bands"),
        ({"a": [0, 1], "b": [1]}, "Feature 1 is in 2 bands"),
        ({"a": [0, 1], "b": []}, "'b' has no features"),
        ({"a": [0, 2]}, "neither a name nor an index"),
        ({"a": [True, False]}, "neither a name nor an index"),
        ({"a": "word"}, "no column names"),
        ([[0], [1]], "must map names"),
    ],
)
def test_bad_bands(bands, message):
    with pytest.raises(ValueError, match=message):
        BandedRidgeTRFCV(0, 2, 1, bands=bands).fit(*plain.random_trials([50, 50]))
