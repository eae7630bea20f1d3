import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.signal import lfilter
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skstrf import LaggedCCA, RidgeTRF, load_trf, save_trf, viz
from skstrf.features import TrialScaler

SFREQ = 100
PLAIN = {"n_spatial": None, "shrinkage": 0, "stimulus_tmin": -0.02, "stimulus_tmax": 0.03}


def simulate(seed=0, lengths=(300, 250, 280), n_channels=5, n_features=2):
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((n_features, n_channels))
    y = [lfilter([1], [1, -0.5], rng.standard_normal((n, n_features)), axis=0) for n in lengths]
    X = [lfilter([0, 1, 2, -1], 1, t, axis=0) @ mixing for t in y]
    return [x + 3 * rng.standard_normal(x.shape) + 10 for x in X], [t - 4 for t in y]


def lag_matrix(trials, lags):
    mean, pad = np.nanmean(np.vstack(trials), axis=0), np.abs(lags).max()
    padded = [np.pad(t - mean, [(pad, pad), (0, 0)]) for t in trials]
    rows = [np.stack([p[pad - k : len(p) - pad - k] for k in lags], axis=2) for p in padded]
    return np.vstack([r.reshape(len(r), -1) for r in rows])


def plain_cca(X, y, model):
    """Return the rows that were used, and both sides' components there."""
    A, B = lag_matrix(X, model.lags_), lag_matrix(y, model.stimulus_lags_)
    rows = ~np.isnan(np.hstack([A, B])).any(axis=1)
    (P, _), (Q, _) = (linalg.qr(M[rows] - M[rows].mean(axis=0), mode="economic") for M in (A, B))
    left, _, right = linalg.svd(P.T @ Q, full_matrices=False)
    count, scale = len(model.coef_), np.sqrt(rows.sum())
    return rows, scale * P @ left[:, :count], scale * Q @ right[:count].T


def assert_same_components(model, X, y, rows, *expected):
    found = [np.vstack(side)[rows] for side in model.transform(X, y)]
    signs = np.sign(np.sum(found[0] * expected[0], axis=0))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours * signs, theirs, atol=1e-8)
    r = np.mean(expected[0] * expected[1], axis=0)
    assert_allclose([model.correlations_, model.score_components(X, y)], [r, r], atol=1e-10)


@settings(max_examples=15)
@given(
    st.integers(-9, -3), st.integers(-3, 2), st.integers(-4, 0), st.integers(0, 6), st.booleans()
)
def test_equals_plain_cca_on_lag_matrices(first, last, y_first, y_last, gaps):
    X, y = simulate(y_last)
    if gaps:
        X[0][40:45, 1] = X[2][-1, 0] = y[1][0, 1] = y[1][100, 0] = np.nan
    options = PLAIN | {"stimulus_tmin": y_first / SFREQ, "stimulus_tmax": y_last / SFREQ}
    model = LaggedCCA(first / SFREQ, last / SFREQ, SFREQ, nan_policy="omit", **options).fit(X, y)
    assert len(model.coef_) == min(5, 2 * (y_last - y_first + 1))
    assert_same_components(model, X, y, *plain_cca(X, y, model))


def test_the_reduction_is_principal_components():
    X, y = simulate(n_channels=8)
    axes = np.linalg.svd(np.vstack(X) - np.vstack(X).mean(axis=0), full_matrices=False)[2][:3].T
    model = LaggedCCA(-0.05, 0, SFREQ, **PLAIN | {"n_spatial": 3}).fit(X, y)
    assert_same_components(model, X, y, *plain_cca([x @ axes for x in X], y, model))


def test_shrinkage_solves_the_generalised_eigenproblem():
    X, y = simulate()
    model = LaggedCCA(-0.05, 0, SFREQ, **PLAIN | {"shrinkage": (0.3, 0.1)}).fit(X, y)
    C = np.cov(np.hstack([lag_matrix(X, model.lags_), lag_matrix(y, model.stimulus_lags_)]).T)
    Cx, Cy = (
        (1 - s) * M + s * np.diag(np.diag(M)) for s, M in [(0.3, C[:30, :30]), (0.1, C[30:, 30:])]
    )
    vectors = linalg.eigh(C[:30, 30:] @ np.linalg.solve(Cy, C[30:, :30]), Cx)[1][:, :-6:-1]
    for ours, theirs in zip(model.coef_.reshape(5, -1), vectors.T, strict=True):
        assert_allclose(ours, theirs * (ours @ theirs) / (theirs @ theirs), atol=1e-9)
    assert_allclose(np.vstack(model.transform(X)).std(axis=0), 1)


def test_equals_meegkit():
    nt_cca = pytest.importorskip("meegkit.cca").nt_cca
    X, y = simulate()
    model = LaggedCCA(-0.05, 0, SFREQ, **PLAIN).fit(X, y)
    A, B = lag_matrix(X, model.lags_), lag_matrix(y, model.stimulus_lags_)
    assert_allclose(model.correlations_, nt_cca(A - A.mean(axis=0), B - B.mean(axis=0))[2][:5])


def test_one_lag_of_one_feature_is_a_least_squares_decoder():
    X, y = simulate(n_features=1)
    y = [trial[:, 0] for trial in y]
    model = LaggedCCA(-0.05, 0, SFREQ, **PLAIN | {"stimulus_tmin": 0, "stimulus_tmax": 0})
    decoder = RidgeTRF(-0.05, 0, SFREQ, alpha=0).fit(X, y)
    assert_allclose(model.fit(X, y).predict(X)[1], decoder.predict(X)[1])
    assert model.score(X, y) == pytest.approx(decoder.score(X, y))


@pytest.mark.parametrize("options", [PLAIN, {}, {"n_spatial": 4}])
def test_units_and_useless_columns_change_nothing(options):
    X, y = simulate()
    expected = LaggedCCA(-0.05, 0, SFREQ, **options).fit(X, y)
    X, y = (
        [np.c_[scale * t, np.full((len(t), 2), [np.nan, 0.1])] for t in trials]
        for scale, trials in [(1e-6, X), (1e3, y)]
    )
    copies = [trial.copy() for trial in X + y]
    model = LaggedCCA(-0.05, 0, SFREQ, nan_policy="omit", **options).fit(X, y)
    assert_allclose(model.score_components(X, y), expected.correlations_, atol=1e-8)
    assert not model.coef_[:, -2:].any() and not model.stimulus_coef_[:, -2:].any()
    assert_allclose(model.patterns_[:, :-2], expected.patterns_, atol=1e-6)
    assert_array_equal(np.vstack(X), np.vstack(copies[:3]))


@pytest.mark.parametrize("shrinkage", [0, 0.001])
def test_an_average_reference_loses_nothing(shrinkage):
    X, y = simulate()
    X = [x - x.mean(axis=1, keepdims=True) for x in X]
    model = LaggedCCA(-0.05, 0, SFREQ, **PLAIN | {"shrinkage": shrinkage})
    expected = model.fit([x[:, 1:] for x in X], y).correlations_
    assert_allclose(model.fit(X, y).correlations_, expected, atol=1e-4 if shrinkage else 1e-9)


def test_components_beyond_the_rank_are_left_out_of_the_score():
    X, y = simulate(n_features=1)
    y = [np.hstack([trial, 2 * trial]) for trial in y]
    model = LaggedCCA(-0.05, 0, SFREQ, stimulus_tmin=0, stimulus_tmax=0).fit(X, y)
    assert np.isnan(model.score_components(X, y)[1]) and not model.patterns_[1].any()
    assert model.score(X, y) == pytest.approx(model.correlations_[0])


def test_a_response_has_its_latency_and_its_pattern():
    from matplotlib.figure import Figure

    rng = np.random.default_rng(0)
    y, pattern = rng.standard_normal(20_000), np.array([0.2, -0.5, 1, 0])
    X = -2 * np.roll(y, 9)[:, None] * pattern + rng.standard_normal((20_000, 4))
    model = LaggedCCA(-0.2, 0, SFREQ, n_components=25, stimulus_tmin=-0.12).fit(X, y)
    assert_allclose(model.patterns_[0], pattern, atol=0.03)
    assert model.response_times_[model.responses_[0, 0].argmin()] == 0.09
    assert model.responses_[:21, 0, 21].sum() == pytest.approx(-2, abs=0.1)
    lines = viz.plot_kernel(
        model.responses_[:3], times=model.response_times_, gfp=False, ax=Figure().subplots()
    )
    assert len(lines) == 3


def test_held_out_correlations_expose_noise():
    X, y = simulate(0)[0], simulate(1)[1]
    model = LaggedCCA(-0.1, 0, SFREQ).fit(X[:2], y[:2])
    assert model.correlations_.min() > 0.4 and model.score_components(X[2:], y[2:]).max() < 0.2


def test_works_in_a_search_over_a_pipeline():
    X, y = simulate()
    pipeline = make_pipeline(TrialScaler(), LaggedCCA(-0.05, 0, SFREQ, n_components=2))
    pipeline.set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"laggedcca__n_spatial": [1, 5]}, cv=3).fit(X, y)
    assert search.best_params_ == {"laggedcca__n_spatial": 5}
    assert search.transform(X)[1].shape == (250, 2)


def test_layouts_and_types_are_kept_through_saving(tmp_path):
    X, y = (np.array(side, dtype="f4") for side in simulate(lengths=[200] * 3))
    model = LaggedCCA(-0.05, 0, SFREQ, shrinkage=(0.1, 0.2)).fit(X, y)
    save_trf(model, tmp_path / "cca.npz")
    loaded = load_trf(tmp_path / "cca.npz")
    u, v = loaded.transform(X, y)
    assert u.shape == v.shape == (3, 200, 5) and u.dtype == v.dtype == np.float32
    assert_allclose(u[0], model.transform(X[0]), atol=1e-12)
    assert_allclose(v[0], model.transform_stimulus(y[0]), atol=1e-12)
    assert_allclose(loaded.predict(X), model.predict(X), atol=1e-12)


def test_bad_input_is_named():
    X, y = simulate()
    for options, message in [
        ({"stimulus_tmin": 0.05}, "must include 0"),
        ({"stimulus_tmin": -250, "stimulus_tmax": 250}, "milliseconds"),
        ({"stimulus_tmax": 5}, "stimulus's window"),
        ({"stimulus_tmax": [0.1, 0.2]}, "single numbers"),
        ({"shrinkage": 100}, "from 0 to 1"),
        ({"n_spatial": 0}, "n_spatial"),
    ]:
        with pytest.raises(ValueError, match=message):
            LaggedCCA(-0.05, 0, SFREQ, **options).fit(X, y)
    with pytest.raises(ValueError, match="nothing to correlate"):
        LaggedCCA(-0.05, 0, SFREQ).fit([0 * x for x in X], y)
    with pytest.raises(ValueError, match=r"tmin=-0.05, tmax=0"):
        LaggedCCA(0, 0.05, SFREQ).fit(X, y)
    model = LaggedCCA(-0.05, 0, SFREQ).fit(X[0], pd.DataFrame(y[0], columns=["a", "b"]))
    with pytest.raises(ValueError, match=r"same order; it has \['b', 'a'\]"):
        model.score(X[0], pd.DataFrame(y[0], columns=["b", "a"]))
