"""The many-channel solver gives the numbers of the other forms, and of a plain lag matrix."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from skstrf import BandedRidgeTRFCV, RidgeTRF, RidgeTRFCV
from skstrf._engine import channels, forms, gains, predictor
from skstrf._engine.batched import BatchedProblem
from skstrf.exceptions import FitWarning
from skstrf.metrics import corrcoef, fve
from tests.trf import plain

pytestmark = pytest.mark.filterwarnings("ignore::skstrf.exceptions.FitWarning")
ALPHAS = np.logspace(-1, 5, 13)


def fit(model, X, y, *, batched):
    """Fit a copy of ``model`` in the batched form, or in one of the others."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forms, "_batches_pay", lambda *_: batched)
        return clone(model).fit(X, y)


def assert_same_models(actual, expected, tolerance=1e-8):
    if hasattr(expected, "cv_scores_"):
        assert_allclose(actual.cv_scores_, expected.cv_scores_, rtol=tolerance, atol=tolerance)
    for name in "coef_", "intercept_":
        values = getattr(expected, name)
        assert_allclose(getattr(actual, name), values, atol=tolerance * np.abs(values).max())


def awkward_trials(n_features, seed=0):
    """Channels with gaps, flat in most folds or in all, and measured seldom or never."""
    X, y = plain.random_trials([60, 45, 80, 30, 52], n_features, n_channels=9, seed=seed)
    for index, (trial, gappy) in enumerate(zip(y, plain.punch_holes(y, 2, 9, seed), strict=True)):
        X[index] += index
        trial[:, :2] = gappy[:, :2]
        trial[:, 2] = 7.1 if index else trial[:, 2]
        trial[:, 3], trial[:, 4] = 0.1, np.nan
        trial[:, 5] = np.nan if index else trial[:, 5]
    return X, y


@settings(max_examples=25)
@given(
    n_features=st.sampled_from([1, 6, 40]),
    options=st.fixed_dictionaries(
        {
            "padding": st.sampled_from(["mean", "zero"]),
            "scoring": st.sampled_from(["corrcoef", "fve"]),
            "penalty": st.sampled_from(["ridge", "smoothness"]),
            "basis": st.sampled_from([None, 3]),
            "fit_intercept": st.booleans(),
        }
    ),
    nan_in_x=st.booleans(),
    seed=st.integers(0, 100),
)
def test_every_option_and_nan_rule_is_kept(n_features, options, nan_in_x, seed):
    X, y = awkward_trials(n_features, seed)
    if nan_in_x:
        X[1][20, 0] = np.nan
    model = RidgeTRFCV(-2, 4, 1, alphas=ALPHAS, cv=3, nan_policy="omit", **options)
    found = fit(model, X, y, batched=True)
    assert_same_models(found, fit(model, X, y, batched=False), 1e-6)
    assert not found.coef_[3:5].any() and np.isnan(found.cv_scores_[..., 3:5]).all()


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("n_features", [4, 60], ids=["tall", "wide"])
@pytest.mark.parametrize("penalty", ["ridge", "smoothness"])
def test_bands_and_devices(device, n_features, penalty):
    if device:
        pytest.importorskip("torch")
    X, y = awkward_trials(n_features)
    bands = {"a": [0, 2], "b": [1], "c": slice(3, None)}
    options = {"alphas": ALPHAS[::3], "max_candidates": 4, "scoring": "fve", "penalty": penalty}
    model = BandedRidgeTRFCV(0, 4, 1, bands=bands, cv=2, alpha_per_target=True, **options)
    X, y = X, [np.delete(trial, 2, axis=1) for trial in y]
    expected = fit(model, X, y, batched=False)
    found = fit(model.set_params(device=device), X, y, batched=not device)
    assert_same_models(found, expected, 1e-6)
    assert type(found.coef_) is type(found.cv_scores_) is np.ndarray


@pytest.fixture(scope="module")
def voxels():
    """Wide float32 features whose spectrum spans decades, and raw BOLD with a large offset."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5, 120, 200)) / np.sqrt(np.arange(1, 201))
    y = X @ rng.standard_normal((200, 300)) * rng.random(300) + rng.standard_normal((5, 120, 300))
    return X.astype(np.float32), (y + 1e4).astype(np.float32)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("cv", [2, 5])
def test_float32_equals_a_plain_search_in_float64(voxels, device, cv, monkeypatch):
    if device:
        pytest.importorskip("torch")
    monkeypatch.setattr(channels, "_BATCH_VALUES", 2**16)
    options = {"alphas": ALPHAS, "scoring": "fve", "alpha_per_target": True, "device": device}
    model = RidgeTRFCV(0, 3, 1, cv=cv, **options).fit(*voxels)
    assert model.coef_.dtype == model.cv_scores_.dtype == np.float32
    X, y = (list(values.astype(float)) for values in (voxels[0], voxels[1][..., -2:]))
    n_test, lags = -(-5 // cv), range(4)
    pad = np.concatenate(X[n_test:]).mean(axis=0)
    Z = np.concatenate([plain.lag_matrix(x, lags, pad).reshape(120, -1) for x in X[:n_test]])
    for index in 0, 5, 12:
        w, b = plain.ridge(X[n_test:], y[n_test:], lags, ALPHAS[index])
        expected = fve(np.concatenate(y[:n_test]), Z @ w.reshape(2, -1).T + b)
        assert_allclose(model.cv_scores_[0, index, -2:], expected, atol=1e-5)
    coef, intercept = plain.ridge(X, y, lags, model.alpha_[-2:])
    assert_allclose(model.coef_[-2:], coef, atol=1e-5 * np.abs(coef).max())
    assert_allclose(model.intercept_[-2:], intercept, rtol=1e-6)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-13, 1e-25), (1e12, 1e20)])
def test_float32_scores_do_not_depend_on_units_or_vanish_at_huge_alphas(voxels, x_unit, y_unit):
    X, y = voxels[0], voxels[1] - np.float32(1e4)
    alphas = np.array([1, 1e3, 1e10, 1e30])
    expected = RidgeTRFCV(0, 3, 1, alphas=alphas, cv=2).fit(X.astype(float), y)
    found = RidgeTRFCV(0, 3, 1, alphas=alphas * x_unit**2, cv=2)
    found = fit(found, X * np.float32(x_unit), y * np.float32(y_unit), batched=True)
    assert_allclose(found.cv_scores_, expected.cv_scores_, atol=1e-5)
    coef = found.coef_.astype(float) * x_unit / y_unit
    assert_allclose(coef, expected.coef_, atol=1e-5 * np.abs(expected.coef_).max())


@settings(max_examples=20)
@given(
    decades=st.floats(0.1, 12),
    lowest=st.floats(-8, 8),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_mixed_curves_give_every_gain_to_within_rounding(decades, lowest, dtype):
    values, alphas = np.logspace(0, decades, 700), 10**lowest * np.logspace(0, 11, 23)
    exact, eps = (values + alphas[0]) / (values + alphas[:, None]), np.finfo(dtype).eps
    pieces = gains.cheapest_pieces(exact, slice(0, 700), eps)
    mixed = np.hstack([piece.mixing.astype(dtype) @ piece.curves.astype(dtype) for piece in pieces])
    assert_allclose(mixed, exact, rtol=1100 * eps)


def test_few_curves_serve_many_alphas():
    values, alphas = np.logspace(2, 5, 2000), np.logspace(-1, 10, 23)
    exact = (values + alphas[0]) / (values + alphas[:, None])
    pieces = gains.cheapest_pieces(exact, slice(0, 2000), np.finfo(np.float32).eps)
    assert max(len(piece.curves) for piece in pieces) <= 5


@pytest.mark.parametrize(("cv", "rotates"), [(2, True), (10, False)])
def test_both_orders_of_multiplying_are_used_and_exact(cv, rotates, monkeypatch):
    made, init = [], predictor.Predictor.__init__
    monkeypatch.setattr(predictor.Predictor, "__init__", lambda *a: made.append(a[0]) or init(*a))
    X, y = plain.random_trials([16] * 10, 50, n_channels=200)
    model = RidgeTRFCV(0, 3, 1, alphas=ALPHAS[:: 1 if rotates else 4], cv=cv)
    assert_same_models(fit(model, X, y, batched=True), fit(model, X, y, batched=False))
    assert {made._rotation is not None for made in made} == {rotates}


@pytest.mark.parametrize("n_features", [3, 60], ids=["tall", "wide"])
def test_one_alpha_for_all_and_one_for_each(n_features):
    X, y = plain.random_trials([50, 40], n_features, n_channels=500)
    for alpha in 3.0, np.linspace(1, 100, 500):
        model = fit(RidgeTRF(0, 2, 1, alpha=alpha), X, y, batched=True)
        few = [trial[:, -3:] for trial in y]
        coef, intercept = plain.ridge(X, few, range(3), np.broadcast_to(alpha, 500)[-3:])
        assert_allclose(model.coef_[-3:], coef, atol=1e-10)
        assert_allclose(model.intercept_[-3:], intercept, atol=1e-10)


@pytest.mark.parametrize("n_features", [3, 20], ids=["tall", "wide"])
@pytest.mark.parametrize("fault", ["units", "artefact in X", "artefact in y", "silence"])
def test_extreme_data(n_features, fault):
    X, y = plain.random_trials([20] * 3, n_features, 2)
    if fault == "units":
        X = [x * np.r_[1e7, np.ones(n_features - 1)] for x in X]
    elif fault == "silence":
        X[1][:] = X[2][:] = 0
    else:
        (X if fault[-1] == "X" else y)[0][10:12, 0] += 1e7
    model = RidgeTRFCV(
        0, 4, 1, alphas=np.logspace(-3, 3, 7), cv=3, padding="zero", scoring="corrcoef"
    )
    found = fit(model, X, y, batched=True)
    for fold in range(3):
        train = [trials[:fold] + trials[fold + 1 :] for trials in (X, y)]
        Z = plain.lag_matrix(X[fold], range(5), 0).reshape(20, -1)
        for alpha, scores in zip(found.alphas_, found.cv_scores_[fold], strict=True):
            w, b = plain.ridge(*train, range(5), alpha, "zero")
            assert_allclose(scores, corrcoef(y[fold], Z @ w.reshape(2, -1).T + b), atol=1e-5)


def test_no_penalty_warns_only_for_collinear_features(recwarn):
    X, y = plain.random_trials([80], 3)
    model = fit(RidgeTRF(0, 2, 1, alpha=0), X, y, batched=True)
    assert not recwarn.list
    assert_allclose(model.coef_, plain.ridge(X, y, range(3), 0)[0], atol=1e-10)
    with pytest.warns(FitWarning, match="collinear"):
        twins = fit(model, [X[0][:, [0, 1, 2, 0]]], y, batched=True)
    assert_allclose(2 * twins.coef_[:, 3], model.coef_[:, 0], atol=1e-10)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_lags", "n_channels", "own_gaps", "batched"),
    [
        (2700, 768, 4, 20_000, False, True),  # voxelwise
        (2700, 100, 4, 20_000, False, True),  # with few features
        (5000, 768, 1, 8000, False, True),  # word-locked ECoG
        (2700, 768, 4, 20_000, True, True),  # too large to copy, whatever the gaps
        (2700, 768, 4, 20, False, False),  # regions
        (73_000, 16, 111, 306, False, False),  # MEG
        (6000, 8, 50, 306, True, False),  # each channel with its own bad spans
    ],
)
def test_the_form_suits_the_problem(n_rows, n_features, n_lags, n_channels, own_gaps, batched):
    sizes = n_rows, n_features * n_lags, n_channels, n_channels if own_gaps else 1, 13
    assert forms._batches_pay(*sizes, np.dtype(np.float32)) == batched


@pytest.mark.parametrize(("n_features", "batched"), [(20, True), (2, False)])
def test_a_memory_mapped_response_is_never_copied_whole(tmp_path, monkeypatch, n_features, batched):
    rng, used, score = np.random.default_rng(0), [], BatchedProblem.score_fold
    monkeypatch.setattr(channels, "_BATCH_VALUES", 2**16)
    monkeypatch.setattr(
        BatchedProblem, "score_fold", lambda *a, **k: used.append(1) or score(*a, **k)
    )
    X = rng.standard_normal((2000, n_features), np.float32)
    y = rng.standard_normal((2000, 3000), np.float32)
    y[100:110] = np.nan
    np.save(tmp_path / "y.npy", y)
    mapped, model = np.load(tmp_path / "y.npy", mmap_mode="r"), RidgeTRFCV(1, 2, 1, cv=2)
    model.set_params(alphas=None if batched else [1, 1e4])
    expected = clone(model).fit(X, y)
    tracemalloc.start()
    model.fit(X, mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert bool(used) == batched and peak < y.nbytes / 3
    assert_allclose(model.coef_, expected.coef_, atol=1e-12)


@pytest.mark.parametrize("n_features", [4, 60], ids=["tall", "wide"])
@pytest.mark.parametrize("lowest", [0, 1])
def test_tensors_never_meet_numpy_arrays_as_they_could_not_on_a_gpu(n_features, lowest):
    torch, seen = pytest.importorskip("torch"), set()

    class Apart(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.add(function.__name__)
            if function.__name__ in ("asarray", "empty", "zeros"):
                assert kwargs["device"] == "cpu"
            else:
                assert not any(isinstance(arg, np.ndarray) for arg in args), function
            return function(*args, **kwargs or {})

    X, y = awkward_trials(n_features)
    options = {"alphas": [lowest, 10], "cv": 2, "max_candidates": 2, "penalty": "smoothness"}
    model = BandedRidgeTRFCV(
        0, 4, 1, bands={"a": [0], "b": slice(1, None)}, device="cpu", **options
    )
    with Apart():
        model.fit([x.astype(np.float32) for x in X], y)
    assert "matmul" in seen and "__array__" not in seen


def test_a_device_that_cannot_be_used_is_named():
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match="device='gpu' cannot be used"):
        RidgeTRF(0, 1, 1, device="gpu").fit(*plain.random_trials([20]))
