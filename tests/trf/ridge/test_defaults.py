"""What a search does when it is told nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

from skstrf import BandedRidgeTRFCV, PopulationTRF, RidgeTRF, RidgeTRFCV
from skstrf.metrics import corrcoef
from skstrf.stats import compare_models

SEARCHES = pytest.mark.parametrize(
    "model",
    [
        RidgeTRFCV(0, 7, 1, cv=3),
        BandedRidgeTRFCV(0, 7, 1, cv=3, bands={"a": [0], "b": slice(1, None)}, max_candidates=5),
        PopulationTRF(0, 7, 1, cv=3, sensors="Cz", shrinkages=[0, 0.1]),
    ],
    ids=["ridge", "banded", "population"],
)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@SEARCHES
def test_the_search_maximises_r_squared_and_the_score_is_r(model):
    X = noise(3, 100, 4)
    y = 0.3 * X[..., :2] + noise(3, 100, 2, seed=1)
    default, named = clone(model).fit(X, y), clone(model).set_params(scoring="fve").fit(X, y)
    assert_allclose(default.cv_scores_, named.cv_scores_)
    assert default.score(X, y) == pytest.approx(corrcoef(y, default.predict(X)).mean())
    assert named.score(X, y) < default.score(X, y)


@SEARCHES
@pytest.mark.parametrize("order", [[0, 1, 2] * 3, [0] * 6, [0, 1, 1, 2, 0, 1, 2]])
def test_a_repeated_stimulus_is_not_memorised(model, order):
    X = [x[: 100 - t] * (1 + t / 9) for t, x in enumerate(noise(3, 100, 8)[order])]
    y = noise(3, 100, 4, seed=1)[order] + 0.3 * noise(len(order), 100, 4, seed=2)
    model = clone(model).fit(X, [own[: len(x)] for x, own in zip(X, y, strict=True)])
    assert model.predict(noise(500, 8, seed=3)).std() < 0.2


@pytest.mark.parametrize("n_stimuli", [1, 3])
def test_nor_is_it_by_a_decoder(n_stimuli):
    order = np.arange(9) % n_stimuli
    X, y = noise(3, 100, 8)[order] + noise(9, 100, 8, seed=1), noise(3, 100, 1, seed=2)[order]
    assert RidgeTRFCV(-7, 0, 1, cv=3).fit(X, y).predict(noise(500, 8, seed=3)).std() < 0.2


@pytest.mark.parametrize("events", [[10], [5, 12, 30, 41, 47, 66, 70, 83, 101, 120, 128, 150]])
def test_conditions_with_columns_of_their_own_keep_their_kernels(events):
    X = np.zeros((20, 160, 2))
    X[::2, events, 0] = X[1::2, np.array(events) + 3, 1] = 1
    y = np.roll(X.sum(axis=2), 2, axis=1) + 0.2 * noise(20, 160)
    assert_allclose(RidgeTRFCV(0, 4, 1).fit(X, y).coef_[0, :, 2], 1, atol=0.2)


def test_a_comparison_cuts_the_only_stimulus_in_time():
    X, y = np.tile(noise(1, 200, 8), (4, 1, 1)), noise(200, 2, seed=1) + noise(4, 200, 2, seed=2)
    models = {"noise": RidgeTRF(0, 7, 1)}
    table = compare_models(models, X, y, cv=4)
    assert_allclose(table.score, compare_models(models, X, y, cv=4, n_blocks=4).score)
    assert table.score.abs().max() < 0.2


@SEARCHES
@pytest.mark.parametrize("cv", [KFold(3, shuffle=True), ShuffleSplit(2)])
def test_scattered_time_points_are_refused(model, cv):
    with pytest.raises(ValueError, match="scattered time points"):
        clone(model).set_params(cv=cv).fit(noise(900, 2), noise(900, seed=1))


def test_folds_that_cannot_be_scored_choose_nothing():
    with pytest.raises(ValueError, match="No fold of cv can be scored"):
        RidgeTRFCV(0, 1, 1, cv=LeaveOneOut()).fit(noise(12, 2), noise(12, seed=1))


@SEARCHES
@pytest.mark.parametrize("level", [0, 0.1])
def test_an_empty_column_changes_nothing(model, level):
    X = noise(3, 100, 3) * [1, 5, 2]
    y = 0.2 * X[..., :2] + noise(3, 100, 2, seed=1)
    wider = np.concatenate([X, np.full((3, 100, 2), level)], axis=2)
    expected, other = clone(model).fit(X, y), clone(model)
    if isinstance(model, BandedRidgeTRFCV):
        other.set_params(bands={"a": [0], "b": [1, 2, 3], "empty": [4]})
    assert_allclose(other.fit(wider, y).predict(wider), expected.predict(X), atol=1e-9)
