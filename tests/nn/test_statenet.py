import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.features import AdapTrans
from skstrf.metrics import corrcoef
from skstrf.nn import StateNetRegressor
from skstrf.viz import plot_kernel

pytestmark = [
    pytest.mark.usefixtures("torch"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
SFREQ = 20
KERNEL = np.array([[[0, 1, 2, -1, 0], [0, 0, -1, 0, 0.5]], [[1, 0, 0, 0, -2], [0, 0, 0, 1, 0]]])
each_network = pytest.mark.parametrize(
    "options",
    [{}, {"core": "linear"}, {"adaptrans": True}, {"core": "linear", "adaptrans": True}],
    ids=["gru", "linear", "adaptrans-gru", "adaptrans-linear"],
)


def statenet(**options):
    small = {"tmax": 0.2, "window": 0.5, "max_epochs": 4, "random_state": 0}
    return StateNetRegressor(SFREQ, **small | options)


def simulate(lengths=(150, 93, 120), noise=0.1, kernel=KERNEL):
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(n, 2)) for n in lengths]
    y = [np.array([lfilter(a, 1, x[:, 0]) + lfilter(b, 1, x[:, 1]) for a, b in kernel]) for x in X]
    return X, [trial.T + noise * rng.normal(size=trial.T.shape) for trial in y]


def test_the_linear_core_recovers_a_kernel_and_its_gradient_map_is_its_weights():
    X, y = simulate((700, 450, 600))
    X, y = [100 + x * [1, 1e3] for x in X], [1e-6 * trial for trial in y]
    model = statenet(core="linear", max_epochs=60, patience=5, scoring="fve").fit(X, y)
    assert_allclose(model.times_, np.arange(5) / SFREQ)
    assert_allclose(model.coef_ * 1e6 * [[1], [1e3]], KERNEL, atol=0.04)
    units = np.vstack(y).std(axis=0)[:, None, None] / np.vstack(X).std(axis=0)[:, None]
    assert_allclose(model.coef_, model.weights_["readout.weight"].reshape(2, 2, 5) * units, 1e-6)
    ridge = RidgeTRF(0, 0.2, SFREQ, alpha=1e-3).fit(X, y)
    assert_allclose(model.predict(X)[1], ridge.predict(X)[1], atol=3e-7)


@pytest.mark.parametrize("core", ["linear", "gru"])
@pytest.mark.parametrize(("tmin", "lag"), [(0, 3), (0.1, 3), (-0.15, -2)])
def test_the_map_peaks_at_the_true_lag(core, tmin, lag):
    x = np.random.default_rng(0).normal(size=(1000, 1))
    model = statenet(core=core, tmin=tmin, learning_rate=0.03, max_epochs=12, batch_size=8)
    model.fit(x, -np.roll(x[:, 0], lag))
    assert model.times_[np.abs(model.coef_).argmax()] == pytest.approx(lag / SFREQ)
    assert model.coef_.min() < -0.5
    assert model.score(x, -np.roll(x[:, 0], lag)) > 0.8


@each_network
def test_the_map_equals_finite_differences_of_predict(options):
    X, y = simulate()
    model = statenet(warmup=0.5, **options).fit(X, y)
    wide = model.gradient_map(-0.1, 0.4)
    rest = np.tile(np.vstack(X).mean(axis=0), (10 + 9, 1))
    expected = np.zeros((2, 2, 11))
    for feature, lag in np.ndindex(2, 9):
        nudge = np.zeros_like(rest)
        nudge[-1 - lag, feature] = 0.005
        up, down = model.predict([rest + nudge, rest - nudge])
        expected[:, feature, 2 + lag] = (up[-1] - down[-1]) / 0.01
    assert_allclose(wide.times_, np.arange(-2, 9) / SFREQ)
    assert_allclose(wide.coef_, expected, atol=5e-3 * np.abs(expected).max())
    assert np.abs(expected).max() > 0.01
    assert_allclose(model.gradient_map().coef_, model.coef_, rtol=1e-5, atol=1e-6)


def test_the_map_plots_like_a_kernel():
    model = statenet().fit(*simulate())
    for kernel in (model, model.gradient_map(tmax=1)):
        ax = Figure().subplots()
        plot_kernel(kernel, feature=1, ax=ax)
        assert any(np.array_equal(line.get_ydata(), kernel.coef_[0, 1]) for line in ax.lines)


def test_statenet_clearly_beats_ridge_on_an_adapting_response():
    rng, X, y = np.random.default_rng(0), [], []
    for n in (900, 700, 800, 600, 750):
        level = np.exp(lfilter([0.6], [1, -0.8], rng.normal(size=n)))
        adapted = level / (0.05 + lfilter([0, 0.5], [1, -0.5], level - level[0]) + level[0])
        response = lfilter([0, 1, 0.6, -0.4], 1, adapted)
        X.append(level)
        y.append(response + 0.2 * response.std() * rng.normal(size=n))
    ridge = RidgeTRFCV(0, 0.5, SFREQ, cv=3).fit(X[:3], y[:3]).score(X[3:], y[3:])
    model = statenet(tmax=0.5, max_epochs=60, validation=1, learning_rate=0.02).fit(X[:3], y[:3])
    assert model.score(X[3:], y[3:]) > ridge + 0.15 > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_a_response_35_samples_late_is_learned_from_any_start(seed):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12000, 1))
    response = lfilter(np.diff(np.exp(-0.5 * ((np.arange(61) - 35) / 6) ** 2)), 1, x[:, 0])
    y = response / response.std() + rng.normal(size=len(x))  # r is 0.71 at best
    model = StateNetRegressor(100, tmax=0.6, max_epochs=30, random_state=seed)
    assert model.fit(x[:10000], y[:10000]).score(x[10000:], y[10000:]) > 0.45


@each_network
def test_a_future_sample_or_another_trial_changes_no_prediction(options):
    X, y = simulate()
    model, changed = statenet(**options).fit(X, y), X[0].copy()
    changed[70] += 5
    before, after = model.predict([X[0], X[1]]), model.predict([changed, X[1]])
    assert_allclose(before[0][:70], after[0][:70], rtol=1e-5, atol=1e-6)
    assert (before[0][70] != after[0][70]).all()
    assert_allclose(before[1], after[1], rtol=1e-5, atol=1e-6)


def test_adaptrans_learns_its_parameters():
    X, _ = simulate((600, 600))
    truth = AdapTrans(SFREQ, tau=0.1, adaptation=0.3).fit_transform(X)
    model = statenet(core="linear", adaptrans=True, tmax=0, warmup=0.5, learning_rate=0.05)
    model.set_params(max_epochs=25).fit(X, [trial[:, 0] for trial in truth])
    assert 1 / (1 + model.weights_["front.roots"][2, 0] ** 2) == pytest.approx(0.3, abs=0.1)


def test_units_and_offsets_change_nothing():
    X, y = simulate()
    plain = statenet().fit(X, y)
    X2, y2 = [100 + 1e4 * x for x in X], [1e-6 * trial + 3e-5 for trial in y]
    scaled = statenet().fit(X2, y2)
    assert_allclose((scaled.predict(X2)[0] - 3e-5) * 1e6, plain.predict(X)[0], atol=1e-4)
    assert_allclose(scaled.coef_ * 1e10, plain.coef_, atol=1e-4)


def test_unmeasured_samples_do_not_pull_the_kernel():
    X, y = simulate((700, 450, 600))
    y[0][:, 1] = y[1][100:400, 1] = y[2][:50] = np.nan
    model = statenet(core="linear", max_epochs=80, patience=5, scoring="fve").fit(X, y)
    assert_allclose(model.coef_, KERNEL, atol=0.05)
    assert model.score(X, y) > 0.99


def test_flat_and_unmeasured_channels_get_zeros_and_change_no_other():
    X, y = simulate()
    wide = [np.column_stack([t, np.full(len(t), 0.1), np.full(len(t), np.nan)]) for t in y]
    alone, model = statenet().fit(X, y), statenet().fit(X, wide)
    assert not model.coef_[2:].any()
    assert_allclose(model.coef_[:2], alone.coef_, atol=1e-5)
    assert np.isnan(corrcoef(wide, model.predict(X))[2:]).all()
    assert model.score(X, wide) == pytest.approx(alone.score(X, y), abs=1e-5)


def test_a_feature_that_was_constant_in_training_has_no_effect():
    X, y = simulate()
    model = statenet().fit([x * [1, 0] + 0.1 for x in X], y)
    assert not model.coef_[:, 1].any()
    assert_allclose(model.predict(X[0]), model.predict(X[0] * [1, 9]), rtol=1e-5, atol=1e-6)


def test_nan_in_the_stimulus_raises_or_is_omitted_as_in_ridge():
    X, y = simulate()
    X = [np.column_stack([x, np.full(len(x), np.nan)]) for x in X]
    X[1][40, 0] = np.nan
    with pytest.raises(ValueError, match="Trial 0 of X has NaN in feature 2"):
        statenet().fit(X, y)
    model = statenet(tmin=-0.1, nan_policy="omit").fit(X, y)
    ridge = RidgeTRF(-0.1, 0.2, SFREQ, nan_policy="omit").fit(X, y)
    assert_array_equal(np.isnan(model.predict(X)[1]), np.isnan(ridge.predict(X)[1]))
    assert not model.coef_[:, 2].any()


@pytest.mark.parametrize("validation", [1, [-1], [2]])
def test_early_stopping_restores_the_best_weights(validation):
    X, y = simulate(noise=6)
    options = {"tmax": 1, "learning_rate": 0.05, "patience": 3, "max_epochs": 100}
    model = statenet(core="linear", validation=validation, **options).fit(X, y)
    scores = model.validation_scores_
    assert len(scores) == model.best_epoch_ + 4 < 100
    assert model.score(X[2:], y[2:]) == pytest.approx(scores.max(), abs=1e-6)
    assert scores.max() > scores[-1] + 1e-4


@pytest.mark.parametrize(("validation", "held"), [(0.2, np.s_[96:]), (1, np.s_[:])])
def test_held_out_samples_do_not_train(validation, held):
    X, y = simulate()
    first = statenet(validation=validation).fit(X, y)
    y[2][held] = y[2][held][::-1].copy()
    second = statenet(validation=validation).fit(X, y)
    assert_allclose(first.loss_curve_, second.loss_curve_, rtol=1e-6)
    assert abs(first.validation_scores_[-1] - second.validation_scores_[-1]) > 0.01


def test_doubtful_training_is_reported():
    X, y = simulate()
    with pytest.warns(ConvergenceWarning, match="Raise max_epochs"):
        statenet().fit(X, y)
    y[0][:, 1] = y[1][:, 1] = np.nan
    with pytest.raises(ValueError, match=r"output\(s\) \[1\] were measured only"):
        statenet(validation=1).fit(X, y)
    y[2][:] = np.nan
    with pytest.warns(UserWarning, match="without early stopping"):
        assert len(statenet(validation=1).fit(X, y).loss_curve_) == 4


def test_a_shared_backbone_tells_subjects_apart():
    gains = {"b": 1, "a": -1, "c": 1}
    X, y = simulate((500, 400), kernel=np.vstack([gain * KERNEL for gain in gains.values()]))
    labels = {"subjects": np.repeat(list(gains), 2), "sensors": ["Cz", "Oz"] * 3}
    model = statenet(core="linear", max_epochs=50, **labels).fit(X, y)
    assert corrcoef(y, model.predict(X)).min() > 0.98
    assert list(model.subjects_) == ["b", "a", "c"]
    b, a, c = model.subject_embeddings_
    assert np.linalg.norm(b - c) < 0.6 * np.linalg.norm(b - a)


def test_a_sensor_measured_in_one_subject_is_learned_from_the_others():
    X, y = simulate((500, 400), kernel=np.vstack([KERNEL] * 3))
    sparse = [trial.copy() for trial in y]
    sparse[0][6:, 5] = sparse[1][:, 5] = np.nan
    labels = {"subjects": [0, 0, 1, 1, 2, 2], "sensors": ["Cz", "Oz"] * 3}
    shared = statenet(max_epochs=30, learning_rate=0.03, **labels).fit(X, sparse)
    apart = clone(shared).set_params(subjects=None, sensors=None).fit(X, sparse)
    left_shared, left_apart = (1 - corrcoef(y, m.predict(X))[5] ** 2 for m in (shared, apart))
    assert left_shared < left_apart / 2


def test_random_state_repeats_a_fit_and_leaves_the_global_streams_alone(torch):
    X, y = simulate()
    state = torch.get_rng_state()
    first, second, other = (statenet(random_state=seed).fit(X, y) for seed in (0, 0, 1))
    assert_allclose(first.coef_, second.coef_, rtol=1e-5, atol=1e-6)
    assert np.abs(first.coef_ - other.coef_).max() > 1e-3
    assert torch.equal(state, torch.get_rng_state())


def test_grid_search_clone_and_pickle():
    X, y = simulate((150, 93, 120, 101))
    pipeline = make_pipeline(AdapTrans(SFREQ), statenet(core="linear", max_epochs=10))
    search = GridSearchCV(pipeline, {"statenetregressor__tmax": [0, 0.2]}, cv=2).fit(X, y)
    assert search.best_params_ == {"statenetregressor__tmax": 0.2}
    stored = pickle.dumps(search.best_estimator_)
    assert b"torch" not in stored
    for copy in (pickle.loads(stored), clone(search.best_estimator_).fit(X, y)):
        assert_allclose(copy.predict(X)[1], search.predict(X)[1], rtol=1e-5, atol=1e-6)


def test_layouts_and_repeats():
    X, y = simulate((60, 60, 60))
    X, y = np.array(X, dtype=np.float32), np.array(y)
    model = statenet().fit(X, y)
    assert (model.predict(X).shape, model.predict(X).dtype) == ((3, 60, 2), np.float32)
    repeats = [np.stack([trial - 1, trial + 1]) for trial in y]
    assert_allclose(statenet().fit(X, repeats).coef_, model.coef_, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"core": "lstm"}, "core must be one of"),
        ({"device": "abacus"}, "device='abacus' cannot be used"),
        ({"tmax": [0.1, 0.2]}, "one lag window"),
        ({"tmax": 9}, "in seconds"),
        ({"sensors": ["Cz"]}, "one label for each of the 2 outputs"),
        ({"subjects": ["a", None]}, "no label for output 1"),
        ({"subjects": ["a", "a"], "sensors": "Cz"}, "same subject and the same sensor"),
        ({"validation": 3}, "leave some to train on"),
        ({"validation": [7]}, "must pick some of the 3"),
        ({"validation": 1.5}, "between 0 and 1"),
        ({"validation": "last"}, "a fraction, a number of trials"),
        ({"window": 0}, "window"),
        ({"learning_rate": 1e30, "core": "linear"}, "diverged"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        statenet(**options).fit(*simulate())
