"""The fast paths equal the plain computation, at the hyperparameters that the fit chose."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.signal import lfilter

from skstrf import BayesianTRF
from skstrf._trf.bayesian import estimator, prior, systems
from skstrf._trf.bayesian.prior import N_PARAMETERS

from .. import plain
from . import dense

FORMS = [systems.LaggedSystem, systems.TableSystem]


def recording(lengths, n_features=3, n_channels=3, seed=0):
    X, y = plain.random_trials(lengths, n_features, n_channels, seed)
    rng = np.random.default_rng(seed + 1)
    return X, [t + lfilter([3], [1, -0.9, 0.3], rng.normal(size=t.shape), axis=0) for t in y]


def fit(X, y, form=None, tmin=-2, tmax=5, **options):
    """Return the model, and the solver that it used."""
    solvers, make = [], estimator.Solver
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimator, "Solver", lambda *a: solvers.append(make(*a)) or solvers[0])
        if form:
            patch.setattr(estimator, "choose_system", lambda *_: form)
        return BayesianTRF(tmin, tmax, 1, **options).fit(X, y), solvers[0]


def prior_covariance(solver):
    root = solver.features.restore(solver.prior.expand(np.eye(solver.prior.n_weights)))
    return root.T @ root


def check(model, X, y, covariance):
    means, deviations, intercepts, evidence = dense.posterior(model, X, y, covariance)
    n, size = model.coef_.size, np.abs(means).max()
    assert_allclose(model.coef_.ravel(), means[:n], rtol=0, atol=1e-8 * size)
    assert_allclose(model.coef_std_.ravel(), deviations[:n], rtol=1e-8)
    assert_allclose(model.intercept_, intercepts, rtol=1e-8, atol=1e-8)
    assert model.log_evidence_ == pytest.approx(evidence, rel=1e-10)
    return means[n:], deviations[n:]


def check_separate(X, y, form=None, **options):
    model, solver = fit(X, y, form, **options)
    shape = prior_covariance(solver)
    assert_allclose(model.prior_std_.ravel() ** 2, np.diag(shape))
    check(model, X, y, np.kron(np.diag(model.noise_std_ * model.channel_scales_) ** 2, shape))
    return model, solver


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise_order": 0},
        {"noise_order": 7, "padding": "zero"},
        {"bands": {"a": [0, 2], "b": [1]}},
        {"tmin": [1, 1, -3], "tmax": [4, 4, -1]},
    ],
)
def test_posterior_and_evidence_equal_the_dense_model(form, options):
    check_separate(*recording([70, 45, 60]), form, **options)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(FORMS), st.integers(0, 6), st.integers(1, 12))
def test_gaps_in_x_and_y_are_ends_of_runs(seed, form, order, n_spans):
    X, y = recording([60, 9, 50], seed=seed)
    X[0][20, 1] = np.nan
    y = plain.punch_holes(y, n_spans, 4, seed)
    check_separate(X, y, form, noise_order=order, nan_policy="omit")


@pytest.mark.parametrize("device", [None, "cpu"])
def test_more_weights_than_rows_take_the_dual_form(device):
    if device:
        pytest.importorskip("torch")
    X, y = recording([35, 30], n_features=40)
    _, solver = check_separate(X, plain.punch_holes(y, 1, 5), tmin=0, tmax=3, device=device)
    assert solver.search.samples[0].dual and solver.prior.n_weights > 65


@pytest.mark.parametrize(("form", "n_features"), [(FORMS[0], 2), (FORMS[1], 2), (FORMS[1], 20)])
@pytest.mark.parametrize("n_spans", [0, 2])
def test_a_group_equals_the_dense_model(form, n_features, n_spans):
    X, y = recording([50, 40], n_features, n_channels=5)
    y, sensors = plain.punch_holes(y, n_spans, 9), np.array([0, 1, 0, 1, 0])
    model, solver = fit(X, y, form, sensors=sensors)
    # The sensors' kernels follow the channels', as if they were channels that nobody measured.
    owners = np.r_[sensors, 0, 1]
    noise = np.r_[model.noise_std_, [np.median(model.noise_std_[sensors == s]) for s in (0, 1)]]
    across = model.group_share_ * (owners[:, None] == owners)
    across += (1 - model.group_share_) * np.diag(np.arange(7) < 5)
    across *= np.outer(noise, noise) * model.channel_scales_[0] ** 2
    means, deviations = check(model, X, y, np.kron(across, prior_covariance(solver)))
    assert_allclose(model.group_coef_.ravel(), means, rtol=0, atol=1e-8 * np.abs(means).max())
    assert_allclose(model.group_coef_std_.ravel(), deviations, rtol=1e-8)


@pytest.mark.parametrize("n_features", [3, 30])
def test_the_gradient_is_that_of_the_evidence(n_features, monkeypatch):
    monkeypatch.setattr(prior, "NEGLIGIBLE", 1e-30)
    bands = {"a": [0], "b": slice(1, None)}
    found = fit(*recording([60, 50], n_features), bands=bands)[1].search
    assert found.samples[0].dual == (n_features == 30)
    found.scores = np.random.default_rng(0).normal(size=(2, N_PARAMETERS)) / 2
    steps = 1e-5 * np.eye(found.scores.size).reshape(-1, *found.scores.shape)
    values = np.array([[found._evaluate(found.scores + s * d)[0] for d in steps] for s in (1, -1)])
    gradient, doubt = found._newton(found._evaluate(found.scores)[1])
    assert_allclose(gradient, (values[0] - values[1]) / 2e-5, atol=1e-5)
    assert linalg.eigvalsh(doubt)[0] > 0 and linalg.eigvalsh(doubt)[-1] < 1 + 1e-9
