import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_predict

from skstrf import PopulationTRF, RidgeTRFCV, as_trials
from skstrf._engine import population
from skstrf.datasets import make_trf
from skstrf.features import TrialScaler
from skstrf.metrics import corrcoef
from tests.trf import plain

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
SENSORS = ["Pz", "Cz"] * 3


@pytest.fixture(params=[2, 50], ids=["primal", "dual"])
def gappy(request):
    X, y = plain.random_trials([60, 45, 70, 50], request.param, n_channels=6)
    y[1][:, :2] = np.nan  # The first subject lacks a trial,
    for trial in y:
        trial[:, 3] = np.nan  # the second a channel,
        trial[:, 4:] *= 50  # and the third has another gain.
    return X, y


def test_kernels_are_the_documented_blend(gappy):
    X, y = gappy
    model = PopulationTRF(0, 4, 1, sensors=SENSORS, alphas=[9], shrinkages=[0.3], cv=2).fit(X, y)
    assert list(model.sensors_) == ["Pz", "Cz"] and not model.coef_[3].any()
    for sensor, columns in enumerate([[0, 2, 4], [1, 5]]):
        own_y = np.concatenate(y)[:, columns]
        own, _ = plain.ridge(X, [own_y], range(5), 9)
        scale = np.nanstd(own_y, axis=0)[:, None, None]
        group = np.average(own / scale, axis=0, weights=np.isfinite(own_y).sum(axis=0))
        assert_allclose(model.coef_[columns], 0.7 * own + 0.3 * scale * group, atol=1e-9)
        assert_allclose(model.group_coef_[sensor], group * np.median(scale), atol=1e-9)
        residuals = own_y - np.concatenate(model.predict(X))[:, columns]
        assert_allclose(np.nanmean(residuals, axis=0), 0, atol=1e-9)


@pytest.mark.parametrize(("scoring", "kept"), [("corrcoef", 2**24), ("fve", 0)])
def test_the_search_equals_refitting_every_candidate(gappy, scoring, kept, monkeypatch):
    monkeypatch.setattr(population, "_MAX_KEPT_VALUES", kept)
    model = PopulationTRF(0, 4, 1, sensors=SENSORS, cv=2, scoring=scoring)
    grid = {"alphas": [[3], [300]], "shrinkages": [[0], [0.3], [0.8], [1]]}
    search = GridSearchCV(model, grid, cv=4).fit(*gappy)
    model.set_params(cv=4, **{name: np.ravel(values) for name, values in grid.items()}).fit(*gappy)
    scores = np.nanmean(model.cv_scores_, axis=3).mean(axis=0)
    assert_allclose(scores.T.ravel(), search.cv_results_["mean_test_score"], atol=1e-9)
    assert_allclose(model.coef_, search.best_estimator_.coef_, atol=1e-9)


def test_shrinkage_follows_how_alike_the_subjects_are():
    data = make_trf(n_outputs=2, n_repeats=8, n_times=400, tmax=0.2, snr=0.03, random_state=0)
    y, model = [np.hstack(t) for t in data.y], PopulationTRF(0, 0.2, 100, sensors=[0, 1] * 8)
    assert model.fit(data.X, y).shrinkage_ >= 0.8
    assert np.corrcoef(model.group_coef_.ravel(), data.coef.ravel())[0, 1] > 0.95
    delayed = [np.hstack([np.roll(t[s], 2 * s - 4, axis=0) for s in range(8)]) for t in data.y]
    assert model.fit(data.X, delayed).shrinkage_ <= 0.3


def test_bad_parameters(gappy):
    with pytest.raises(ValueError, match="each of the 6 outputs"):
        PopulationTRF(0, 4, 1, sensors=["Pz", "Cz"]).fit(*gappy)
    with pytest.raises(ValueError, match="between 0 and 1"):
        PopulationTRF(0, 4, 1, sensors=SENSORS, shrinkages=[2]).fit(*gappy)
    with pytest.warns(UserWarning, match="no group to shrink toward"):
        PopulationTRF(0, 4, 1, sensors=range(6)).fit(*gappy)


def test_it_beats_separate_fits_on_17_real_listeners(test_data):
    stored = np.load(test_data / "trf/dtu_speech_group_means.npz")
    X, y = as_trials(
        stored["envelope"], TrialScaler().fit_transform(np.hstack(stored["eeg"])), n_blocks=5
    )

    def held_out_r(model, y):
        return corrcoef(y, cross_val_predict(model, X, y, cv=5))

    model = PopulationTRF(0, 0.5, 64, sensors=np.tile(stored["ch_names"], 17), cv=4)
    together = held_out_r(model, y).reshape(17, 64).mean(axis=1)
    listeners = np.split(np.stack(y), 17, axis=2)
    alone = np.array([held_out_r(RidgeTRFCV(0, 0.5, 64, cv=4), own).mean() for own in listeners])
    assert together.mean() >= 1.05 * alone.mean()
    assert sum(together > alone) >= 13
