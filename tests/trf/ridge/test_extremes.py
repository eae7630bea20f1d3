"""Artefacts, unequal scales and rounding must not change what the plain method gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.metrics import corrcoef
from tests.trf import plain

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
LAGS, ALPHAS = np.arange(5), np.logspace(-3, 3, 7)


def assert_plain_scores(X, y, folds=slice(None)):
    expected = []
    for index, (x, target) in list(enumerate(zip(X, y, strict=True)))[folds]:
        train = [trials[:index] + trials[index + 1 :] for trials in (X, y)]
        Z = plain.lag_matrix(x, LAGS, np.concatenate(train[0]).mean(axis=0)).reshape(len(x), -1)
        models = [plain.ridge(*train, LAGS, alpha) for alpha in ALPHAS]
        expected.append([corrcoef(target, Z @ w.reshape(len(w), -1).T + b) for w, b in models])
    found = RidgeTRFCV(0, 4, 1, alphas=ALPHAS, cv=len(X), scoring="corrcoef").fit(X, y).cv_scores_
    assert_allclose(found[folds], expected, atol=1e-6)


@pytest.mark.parametrize("size", [1e7, 1e9])
@pytest.mark.parametrize("side", [0, 1], ids=["X", "y"])
def test_an_artefact_in_one_fold(side, size):
    data = plain.random_trials([150] * 3, 3, 2)
    data[side][0][50:53, 0] += size
    assert_plain_scores(*data)


@pytest.mark.parametrize("channels", [0, slice(None)])
def test_an_artefact_in_x_where_y_is_not_measured(channels):
    X, y = plain.random_trials([150] * 3, 3, 2)
    X[0][50:52, 0] += [1e8, -1e8]
    y[0][45:65, channels] = np.nan
    assert_allclose(RidgeTRF(0, 4, 1).fit(X, y).coef_, plain.ridge(X, y, LAGS, 1.0)[0], atol=1e-8)
    assert_plain_scores(X, y, folds=slice(1))


def test_a_wide_problem_with_one_feature_in_other_units():
    X, y = plain.random_trials([20] * 3, 20, 2)
    assert_plain_scores([x * np.r_[1e7, np.ones(19)] for x in X], y)


@pytest.mark.parametrize("n_features", [2, 40], ids=["primal", "dual"])
def test_a_flat_channel_stays_flat_in_the_mean_of_unequal_repeats(n_features):
    X, y = plain.random_trials([50] * 3, n_features, 2)
    y = [np.stack([trial] * 3) for trial in y]
    for trial in y:
        trial[..., 1] = 0.1
        trial[0, 10:30] = np.nan
    model = RidgeTRFCV(0, 4, 1, scoring="corrcoef").fit(X, y)
    assert np.isnan(model.cv_scores_[..., 1]).all() and not model.coef_[1].any()
