"""The fast searches choose nearly as well as the exact one, and give way to it where they must."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

from skstrf import BandedRidgeTRFCV, RidgeTRF, RidgeTRFCV
from skstrf._engine import blockwise, forms

pytestmark = pytest.mark.filterwarnings("ignore::skstrf.exceptions.AlphaEdgeWarning")


def simulate(shape, n_channels, strength=0.2, memory=0.7, seed=0):
    """Return smooth features, and channels of which they explain from nothing to ``strength``."""
    rng = np.random.default_rng(seed)
    X = lfilter([1], [1, -memory], rng.standard_normal(shape), axis=1)
    signal = np.roll(X, 1, axis=1) @ rng.standard_normal((shape[2], n_channels))
    noise = lfilter([1], [1, -0.5], rng.standard_normal(signal.shape), axis=1)
    shares = strength * np.linspace(0, 1, n_channels) ** 2
    return X, signal * np.sqrt(shares) / signal.std() + noise * np.sqrt(1 - shares) / noise.std()


def both(model, X, y):
    return (clone(model).set_params(search=search).fit(X, y) for search in ("fast", "exact"))


@pytest.mark.parametrize(
    "model",
    [
        RidgeTRFCV(0, 7, 1, cv=4),
        RidgeTRFCV(0, 7, 1, cv=4, penalty="smoothness", basis=3, padding="zero"),
        RidgeTRFCV([0, -2, 1], [3, 4, 9], 1, cv=4, alpha_per_target=True),
        BandedRidgeTRFCV(0, 7, 1, cv=4, bands={"a": [0], "b": [1, 2]}, max_candidates=5),
    ],
)
@pytest.mark.parametrize("gaps", [False, True])
def test_the_stationary_scores_are_close_to_the_exact_ones(model, gaps):
    X, y = simulate((8, 600, 3), 6)
    y = 1e-6 * (y + np.linspace(0, 0.3, 8)[:, None, None] + 50)
    if gaps:
        y[2, 100:300] = y[5, :200, 3] = y[..., 0] = np.nan
        y[..., 1] = 2
    fast, exact = both(model, X * 1e-12, y)
    assert (fast.search_, exact.search_) == ("fast", "exact")
    assert_allclose(*(m.cv_scores_.mean(axis=0) for m in (fast, exact)), atol=0.01)
    assert fast.best_score_ == pytest.approx(exact.best_score_, abs=0.003)


def test_the_fast_search_only_chooses_alpha():
    X, y = simulate((8, 600, 3), 6)
    y[2, 100:300] = np.nan
    fast = RidgeTRFCV(0, 7, 1, search="fast").fit(X, y)
    assert fast.search_ == "fast"
    assert_allclose(fast.coef_, RidgeTRF(0, 7, 1, alpha=fast.alpha_).fit(X, y).coef_, atol=1e-12)


@pytest.mark.parametrize("why", ["artefact", "short", "noiseless", "folds", "r", "no intercept"])
def test_the_exact_search_is_done_where_the_assumption_fails(why):
    X, y = simulate((8, 20 if why == "short" else 300, 3), 4, 0.99 if why == "noiseless" else 0.2)
    if why == "artefact":
        X[3, 50:70] *= 30
    options = {"folds": {"cv": TimeSeriesSplit(3)}, "r": {"scoring": "corrcoef"}}
    options["no intercept"] = {"fit_intercept": False}
    fast, exact = both(RidgeTRFCV(0, 7, 1, **options.get(why, {})), X, y)
    assert fast.search_ == "exact"
    assert_allclose(fast.cv_scores_, exact.cv_scores_, atol=1e-12)


def test_an_unknown_search_is_refused():
    with pytest.raises(ValueError, match="search"):
        RidgeTRFCV(0, 1, 1, search="quick").fit(*simulate((3, 50, 1), 2))


VOXELS = RidgeTRFCV(0, 2, 1, cv=3, alpha_per_target=True, alphas=np.logspace(0, 6, 7))
SHAPES = pytest.mark.parametrize("n_features", [8, 40, 80], ids=["tall", "square", "wide"])


@pytest.fixture
def batched(monkeypatch):
    monkeypatch.setattr(forms, "_batches_pay", lambda *_: True)


@SHAPES
def test_the_sampled_channels_are_cross_validated_exactly(n_features, batched, monkeypatch):
    X, y = simulate((3, 60, n_features), 500)
    calls, original = [], blockwise.BlockSearch._cross_validate
    monkeypatch.setattr(
        blockwise.BlockSearch,
        "_cross_validate",
        lambda self, *args: calls.append((args[0], original(self, *args))) or calls[-1][1],
    )
    _, exact = both(clone(VOXELS).set_params(padding="zero"), X, y)
    channels, curves = calls[0]
    as_share = exact.cv_scores_ * y.var(axis=1)[:, None] / y.var(axis=(0, 1))
    assert_allclose(curves, as_share[..., channels], atol=1e-8)


@SHAPES
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_channels_get_good_alphas_and_exact_kernels(n_features, dtype, batched):
    X, y = (side.astype(dtype) for side in simulate((6, 60, n_features), 600, 0.7, 0.3))
    y = 1e-5 * (y + 9)
    y[1, 10:14] = y[..., 0] = np.nan
    y[..., 1] *= 0
    fast, exact = both(VOXELS, X[:3], y[:3])
    assert fast.search_ == "fast" and np.isnan(fast.cv_scores_[..., :2]).all()
    assert fast.score(X[3:], y[3:]) > 0.98 * exact.score(X[3:], y[3:])
    refit = RidgeTRF(0, 2, 1, alpha=fast.alpha_).fit(X[:3].astype(float), y[:3])
    tolerance = 1e-4 if dtype == "f4" else 1e-9
    assert fast.coef_.dtype == dtype
    assert_allclose(fast.coef_, refit.coef_, atol=tolerance * np.abs(refit.coef_).max())
    assert_allclose(fast.intercept_, refit.intercept_, rtol=tolerance)


@pytest.mark.parametrize("n_channels", [4, 500])
@pytest.mark.parametrize("kind", ["units", "difference"])
def test_a_signal_that_float32_cannot_resolve_is_still_found(kind, n_channels):
    X, _ = simulate((3, 400, 8), 1)
    y = X[..., -1:] + 3 * np.random.default_rng(1).standard_normal((3, 400, n_channels))
    X[..., -1] = 1e-4 * X[..., -1] if kind == "units" else X[..., 0] + 5e-3 * X[..., -1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forms, "_batches_pay", lambda *_: n_channels > 100)
        fast, exact = both(clone(VOXELS).set_params(alphas=None), X.astype("f4"), y)
    assert fast.score(X, y) > 0.99 * exact.score(X, y) > 0.3


def test_a_ranking_that_tells_nothing_gives_way_to_the_exact_search(batched, monkeypatch):
    original = blockwise.BlockSearch._rank
    monkeypatch.setattr(blockwise.BlockSearch, "_rank", lambda *args: 0 * original(*args))
    X, y = simulate((3, 100, 20), 600, 0.95)
    y[..., :400] = np.random.default_rng(1).standard_normal((3, 100, 400))
    assert clone(VOXELS).set_params(search="fast").fit(X, y).search_ == "exact"
