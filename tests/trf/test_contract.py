"""What every linear TRF promises: layouts, trial borders, scikit-learn, NaN and bad input."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import skstrf
from skstrf._utils import memory as _memory
from skstrf.datasets import make_trf
from skstrf.features import TrialScaler
from skstrf.metrics import corrcoef

from . import plain

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha", "ignore:No label in sensors")
OPTIONS = {
    "RidgeTRF": {},
    "RidgeTRFCV": {"cv": 3},
    "BandedRidgeTRFCV": {"cv": 3, "bands": {"all": slice(None)}},
    "PopulationTRF": {"cv": 3, "sensors": "Cz", "shrinkages": [0]},
    "BoostingTRF": {"partitions": 3, "delta": 0.02},
    "BayesianTRF": {},
}


@pytest.fixture(params=OPTIONS)
def make(request):
    kind = getattr(skstrf, request.param)
    return partial(kind, tmin=-0.02, tmax=0.07, sfreq=100, **OPTIONS[request.param])


@pytest.fixture
def data():
    lengths = [210, 180, 250, 200, 190, 230]
    data = make_trf(n_times=lengths, n_features=2, n_outputs=3, tmax=0.07, random_state=0)
    return list(data.X), list(data.y)


def with_basis(model, basis):
    return model.set_params(basis=basis) if "basis" in model.get_params() else model


def test_a_delay_of_three_samples_peaks_at_30_ms_and_the_last_lag_is_7(make):
    x = np.random.default_rng(0).standard_normal((900, 1))
    model = make().fit(x, np.r_[np.zeros(3), x[:-3, 0]])
    assert model.coef_.shape == (1, 1, 10)
    assert_allclose(model.times_, np.arange(-2, 8) / 100)
    assert model.times_[model.coef_[0, 0].argmax()] == 0.03


@pytest.mark.parametrize("padding", ["mean", "zero"])
@pytest.mark.parametrize("basis", [None, 0.04])
def test_predictions_follow_the_model_and_stop_at_trial_borders(make, data, padding, basis):
    X, y = [x + 0.5 for x in data[0]], data[1]
    model = with_basis(make(padding=padding), basis).fit(X, y)
    lagged = plain.stacked_lags(X, np.round(model.times_ * 100).astype(int), padding)
    expected = lagged @ model.coef_.reshape(3, -1).T + model.intercept_
    assert_allclose(np.concatenate(model.predict(X)), expected, atol=1e-10)
    assert_allclose(model.predict([X[0] * 1e3, X[1]])[1], model.predict(X[1]), atol=1e-9)


def test_nothing_is_learned_across_a_trial_border(make):
    X, y = np.zeros((2, 6, 100, 1))
    X[:, -1], y[1:, 2] = 1, 1
    assert np.abs(make(tmin=0.01, padding="zero").fit(X, y).coef_).max() < 1e-10


def test_an_offset_in_x_changes_no_prediction(make, data):
    X, y = data
    shifted = [x + 100 for x in X]
    expected = np.concatenate(make().fit(X, y).predict(X))
    assert_allclose(np.concatenate(make().fit(shifted, y).predict(shifted)), expected, atol=1e-8)


def test_volts_and_microvolts_give_the_same_model(make, data):
    X, y = data
    model, small = make().fit(X, y), make().fit(X, volts := [trial * 1e-9 for trial in y])
    assert_allclose(small.coef_ * 1e9, model.coef_, atol=1e-9)
    assert small.score(X, volts) == pytest.approx(model.score(X, y))


def test_each_layout_is_answered_in_kind(make, data):
    X, y = (np.stack([trial[:180] for trial in trials]) for trials in data)
    stacked = make().fit(X, y).predict(X)
    assert stacked.shape == y.shape
    for given in (list(X), tuple(X), skstrf.as_trials(X)):
        listed = make().fit(given, list(y)).predict(given)
        assert listed.shape == (6,) and listed.dtype == object
        assert_allclose(np.stack(listed), stacked)
    assert make().fit(X, y[..., 0]).predict(X).shape == (6, 180)
    assert make().fit(list(X[..., 0]), list(y[..., 0])).predict(list(X[..., 0]))[0].shape == (180,)
    assert make().fit(X[0].tolist(), y[0, :, 0].tolist()).predict(X[0].tolist()).shape == (180,)


def test_float32_stays_and_inputs_are_untouched(make, data):
    X, y = ([trial.astype(np.float32) for trial in trials] for trials in data)
    y[0][5:9, 0] = np.nan
    for trial in X + y:
        trial.flags.writeable = False
    model = make().fit(X, y)
    assert model.predict(X)[0].dtype == model.coef_.dtype == np.float32
    wide = make().fit(*([trial.astype(float) for trial in trials] for trials in (X, y)))
    assert_allclose(model.coef_, wide.coef_, atol=1e-6)


def test_repeats_stand_for_their_mean(make, data):
    X, y = data
    repeats = [np.stack([trial + 1, trial - 1, trial * np.nan]) for trial in y]
    model = make().fit(X, repeats)
    assert_allclose(model.coef_, make().fit(X, y).coef_, atol=1e-10)
    assert model.score(X, repeats) == pytest.approx(corrcoef(y, model.predict(X)).mean())


def test_trials_two_samples_apart_are_cropped(make, data):
    X, y = data
    longer = [np.r_[trial, trial[:2]] for trial in y]
    assert_allclose(make().fit(X, longer).coef_, make().fit(X, y).coef_, atol=1e-12)


@pytest.mark.parametrize("value", [0.0, 0.1, np.nan])
def test_a_flat_or_unmeasured_channel_changes_no_other(make, data, value):
    X, y = data
    wider = [np.column_stack([np.full(len(trial), value), trial]) for trial in y]
    model, without = make().fit(X, wider), make().fit(X, y)
    assert not model.coef_[0].any()
    assert_allclose(model.coef_[1:], without.coef_, atol=1e-10)
    assert np.isnan(corrcoef(wider, model.predict(X))[0])
    assert model.score(X, wider) == pytest.approx(without.score(X, y))


def test_nan_in_x_is_left_out_on_request(make, data):
    X, y = [np.column_stack([x, x[:, 0] * np.nan]) for x in data[0]], data[1]
    X[1][50, 0] = np.nan
    with pytest.raises(ValueError, match=r"Trial 0 of X has NaN in feature 2 .*omit"):
        make().fit(X, y)
    model = make(nan_policy="omit").fit(X, y)
    assert not model.coef_[:, 2].any() and np.isfinite(model.coef_).all()
    assert_array_equal(np.flatnonzero(np.isnan(model.predict(X)[1][:, 0])), np.arange(48, 58))
    assert model.score(X, y) > 0.6


def test_names_carry_through_and_key_the_windows(make, data):
    X = [pd.DataFrame(x, columns=["envelope", "word_onset"]) for x in data[0]]
    y = [pd.DataFrame(trial, columns=["Fz", "Cz", "Pz"]) for trial in data[1]]
    trf = make(tmin={"": -0.02, "word": 0.02})
    pipeline = make_pipeline(TrialScaler(), trf).set_output(transform="pandas")
    model = clone(pipeline).fit(X, y)[-1]
    assert list(model.feature_names_in_) == ["envelope", "word_onset"]
    assert list(model.output_names_) == ["Fz", "Cz", "Pz"]
    assert model.coef_[:, 1, 4:].any() and not model.coef_[:, 1, :4].any()
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict([x.iloc[:, ::-1] for x in X])
    with pytest.raises(ValueError, match="same columns in the same order"):
        model.score(X, [trial.iloc[:, ::-1] for trial in y])


def test_model_selection_works_on_unequal_trials(make, data):
    X, y = data
    pipeline = make_pipeline(TrialScaler(), make())
    grid = {f"{pipeline.steps[-1][0]}__tmax": [-0.01, 0.07]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert isinstance(search.best_score_, float) and list(search.best_params_.values()) == [0.07]
    assert cross_val_score(pipeline, X, y, cv=2).mean() == pytest.approx(search.best_score_)
    predicted = cross_val_predict(pipeline, X, y, cv=2)
    assert [p.shape for p in predicted] == [trial.shape for trial in y]
    assert_allclose(predicted[0], clone(pipeline).fit(X[3:], y[3:]).predict(X[:1])[0])
    assert_allclose(
        pickle.loads(pickle.dumps(search)).predict(X)[0], search.predict(X)[0], atol=1e-12
    )


def edited(trials, index, change):
    return [change(trial.copy()) if i == index else trial for i, trial in enumerate(trials)]


def with_inf(trial):
    trial[7, 1] = np.inf
    return trial


def epochs(trials, n_channels=None):
    return np.stack([trial[:180, :n_channels].T for trial in trials])


BAD_DATA = {
    "Trial 2 of X has an infinite value in feature 1": lambda X, y: (edited(X, 2, with_inf), y),
    "Trial 3 of y has an infinite value in channel 1": lambda X, y: (X, edited(y, 3, with_inf)),
    "Trial 1 of X is empty": lambda X, y: (edited(X, 1, lambda t: t[:0]), y),
    "Trial 4 is too short": lambda X, y: [edited(d, 4, lambda t: t[:5]) for d in (X, y)],
    "Trial 1 has 180 samples in X and 177": lambda X, y: (X, edited(y, 1, lambda t: t[:-3])),
    "Trial 0 has 210 samples in X and 209": lambda X, y: (X[0], y[0][:-1]),
    "Trial 2 of X has 1 columns": lambda X, y: (edited(X, 2, lambda t: t[:, :1]), y),
    "6 trials but y has 5": lambda X, y: (X, y[:-1]),
    "y holds 6 trials but X is one": lambda X, y: (X[0], y),
    "X is empty": lambda X, y: ([], []),
    "Nothing was measured": lambda X, y: (X, [trial * np.nan for trial in y]),
    "Trial 0 .*channels-first": lambda X, y: (epochs(X), epochs(y)),
    r"Trial 0 has 2 .* 2 in y.*channels-first": lambda X, y: (epochs(X), epochs(y, 2)),
    r"Trial 0 has 210 .*channels-first": lambda X, y: (X[0], y[0].T),
    "Trial 1 .*channels-first": lambda X, y: (X, [trial.T for trial in y]),
    "not one value.*n_epochs, n_channels, n_times": lambda X, y: (epochs(X), np.arange(6)),
}


@pytest.mark.parametrize("message", BAD_DATA)
def test_bad_data_gets_an_error_that_names_the_cause(make, data, message):
    with pytest.raises(ValueError, match=message):
        make().fit(*BAD_DATA[message](*data))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tmin": 0.2}, r"tmin \(0.2 s\) is above tmax"),
        ({"tmin": -100, "tmax": 400}, "milliseconds, pass 0.4"),
        ({"tmax": 5}, "Trial 1 is too short.*not milliseconds"),
        ({"tmax": [0.1] * 3}, "3 values but X has 2 features"),
        ({"tmax": {"word": 0.1}}, "no column names"),
        ({"tmax": np.nan}, "finite"),
        ({"sfreq": 0}, "sfreq must be"),
        ({"sfreq": 1 / 64}, "seconds between samples, pass 64"),
        ({"padding": "edge"}, "padding must be one of"),
        ({"scoring": "r2"}, "scoring must be one of"),
        ({"nan_policy": "drop"}, "nan_policy must be one of"),
    ],
)
def test_bad_parameters_get_an_error_that_names_the_cause(make, data, options, message):
    with pytest.raises(ValueError, match=message):
        make(**options).fit(*data)


@pytest.mark.parametrize("kind", [kind for kind in OPTIONS if kind != "BayesianTRF"])
def test_a_basis_in_milliseconds_is_refused(kind, data):
    with pytest.raises(ValueError, match=r"milliseconds, pass 0\.05"):
        getattr(skstrf, kind)(0, 0.07, 100, basis=50, **OPTIONS[kind]).fit(*data)


def test_a_problem_too_large_is_refused_with_its_size(make, monkeypatch):
    monkeypatch.setattr(_memory, "memory_limit", lambda: 8e9)
    X = np.random.default_rng(0).standard_normal((60_000, 100))
    with pytest.raises(MemoryError, match=r"would need about [\d,.]+ GB"):
        make(tmax=9).fit(X, X[:, 0])


def test_a_failed_refit_leaves_no_stale_model(make, data):
    X, y = data
    model = make().fit(X, y)
    with pytest.raises(ValueError, match="too short"):
        model.fit([x[:5, :1] for x in X], [trial[:5, 0] for trial in y])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_saved_model_comes_back_whole(make, data, tmp_path):
    X, y = [pd.DataFrame(x, columns=["a", "b"]) for x in data[0]], data[1]
    model = with_basis(make(tmin={"a": -0.02, "b": 0}), 0.03).fit(X, y)
    skstrf.save_trf(model, tmp_path / "model")
    loaded = skstrf.load_trf(tmp_path / "model")
    assert type(loaded) is type(model)
    np.testing.assert_equal(vars(loaded), vars(model))
    assert_allclose(loaded.predict(X)[0], model.predict(X)[0], atol=1e-12)
    assert_allclose(clone(loaded).fit(X, y).coef_, model.coef_, atol=1e-12)
