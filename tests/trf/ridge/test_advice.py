"""A search speaks up where its choice is a poor one, and only there."""

import warnings

import numpy as np
import pytest

from skstrf import BandedRidgeTRFCV, PopulationTRF, RidgeTRFCV
from skstrf.exceptions import AlphaEdgeWarning, FitWarning

BANDS = {"a": [0], "b": [1, 2]}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def heard(model, X, y):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, y)
    assert all(warning.filename == __file__ for warning in caught)
    return [warning.message for warning in caught]


@pytest.mark.parametrize("scoring", ["corrcoef", "fve"])
@pytest.mark.parametrize("penalty", ["ridge", "smoothness"])
@pytest.mark.parametrize("each", [False, True])
def test_noise_on_the_default_grid_needs_no_advice(scoring, penalty, each):
    at_edge = 0
    for seed in range(6):
        model = RidgeTRFCV(0, 9, 1, scoring=scoring, penalty=penalty, alpha_per_target=each)
        assert not heard(model, noise(1000, 3, seed=seed), noise(1000, 4, seed=seed + 10))
        at_edge += np.isin(model.alpha_, model.alphas_[[0, -1]]).sum()
    assert at_edge


@pytest.mark.parametrize(
    "model",
    [
        RidgeTRFCV(0, 3, 1, scoring="fve"),
        BandedRidgeTRFCV(0, 3, 1, bands=BANDS, scoring="fve"),
        PopulationTRF(0, 3, 1, sensors="Cz", scoring="fve"),
    ],
)
def test_a_perfect_fit_needs_no_smaller_alpha(model):
    X = noise(500, 3)
    assert not heard(model, X, X @ noise(3, 2, seed=1))
    assert model.best_score_ > 0.9999


def test_the_default_grid_reaches_a_feature_in_small_units():
    X = noise(1000, 2) * [1, 1e-3]
    y = 1e3 * X[:, 1] + noise(1000, seed=1)
    model = RidgeTRFCV(0, 3, 1)
    assert not heard(model, X, y)
    assert model.coef_[0, 1, 0] == pytest.approx(1e3, rel=0.1)
    (warning,) = heard(model.set_params(alphas=np.logspace(-3, 9, 13)), X, y)
    assert isinstance(warning, AlphaEdgeWarning) and warning.ends == ("smallest",)


@pytest.mark.parametrize(("alphas", "end"), [([1e-9, 1e-8], "largest"), ([1e9, 1e10], "smallest")])
def test_a_grid_far_from_the_datas_scale_is_flat_but_needs_extending(alphas, end):
    X = noise(300, 60)
    y = X @ noise(60, 5, seed=1) / 10 + noise(300, 5, seed=2)
    (warning,) = heard(RidgeTRFCV(0, 0, 1, alphas=alphas, scoring="fve"), X, y)
    assert warning.ends == (end,)


@pytest.mark.parametrize("n_channels", [40, 300], ids=["few", "many"])
@pytest.mark.parametrize("banded", [False, True])
def test_r_that_ruins_a_channels_scale_points_to_fve(n_channels, banded):
    X = noise(300, 200)
    y = X @ noise(200, n_channels, seed=1) / 35 + noise(300, n_channels, seed=2)
    model = RidgeTRFCV(0, 0, 1, alpha_per_target=True)
    if banded:
        bands = {"a": slice(100), "b": slice(100, None)}
        model = BandedRidgeTRFCV(0, 0, 1, bands=bands, alpha_per_target=True, max_candidates=2)
    (warning,) = heard(model.set_params(scoring="corrcoef"), X, y)
    assert type(warning) is FitWarning and 'scoring="fve"' in str(warning)
    assert not heard(model.set_params(scoring=None), X, y)


def test_r_that_shrinks_a_good_channel_to_nothing_does_too():
    X = noise(500, 1) + noise(500, 40, seed=1)
    y = np.column_stack([X.mean(axis=1) + noise(500, seed=2), np.full(500, np.nan), np.ones(500)])
    model = RidgeTRFCV(0, 0, 1, alphas=[1, 1e9], alpha_per_target=True, scoring="corrcoef")
    (warning,) = heard(model, X, y)
    assert model.alpha_[0] == 1e9 and "1 of 3 channels" in str(warning)
