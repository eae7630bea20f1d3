"""Ridge models that share their sums give what the plain loop gives."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline

from skstrf import BandedRidgeTRFCV, RidgeTRF, RidgeTRFCV
from skstrf._engine import ResponseMoments, shared
from skstrf._trf import final_step
from skstrf.features import TrialScaler
from skstrf.stats import Comparison, compare_models
from skstrf.stats._models import comparison
from skstrf.stats._models.held_out import fit_on, fold_scores
from skstrf.stats._models.subsets import restrict

from ..simulations import coloured

pytestmark = pytest.mark.filterwarnings("ignore::skstrf.exceptions.SkstrfWarning")

WINDOW = (-1, 3, 1)


class Weighted(TrialScaler):
    def __init__(self, weight=3.0):
        super().__init__()
        self.weight = weight

    def _fit(self, trials):
        self.mean_, self.scale_ = self._statistics(trials)
        self.scale_[0] *= self.weight


ESTIMATORS = {
    "fixed": RidgeTRF(*WINDOW, alpha=30),
    "fixed, each": make_pipeline(TrialScaler(), RidgeTRF(*WINDOW, alpha=[1, 50, 50, 900])),
    "search": RidgeTRFCV(*WINDOW, cv=3),
    "by r, zero padding": RidgeTRFCV(
        *WINDOW, cv=2, scoring="corrcoef", padding="zero", alphas=[9, 900]
    ),
    "scaled": make_pipeline(TrialScaler(), RidgeTRFCV(*WINDOW, cv=3)),
    "own scaler": make_pipeline(Weighted(), RidgeTRFCV(*WINDOW, cv=2, alphas=[1, 30, 900])),
    "each": make_pipeline(TrialScaler(), RidgeTRFCV(*WINDOW, cv=3, alpha_per_target=True)),
    "fast": make_pipeline(TrialScaler(), RidgeTRFCV(*WINDOW, cv=3, search="fast")),
    "windows": RidgeTRFCV([0, -1, 1], [2, 1, 6], 1, cv=KFold(2), basis=3),
    "smooth": make_pipeline(TrialScaler(), RidgeTRFCV(*WINDOW, cv=2, penalty="smoothness")),
    "shuffled": RidgeTRFCV(*WINDOW, cv=ShuffleSplit(2, test_size=1, train_size=2, random_state=0)),
    "banded": make_pipeline(
        TrialScaler(),
        BandedRidgeTRFCV(*WINDOW, bands={"a": [0], "b": [1, 2]}, cv=2, max_candidates=5),
    ),
}


def study(seed=0, gaps="none", n_trials=6, n_times=120, n_subjects=2):
    rng = np.random.default_rng(seed)
    X = [coloured(rng, n_times + 3 * t, 3) * [1, 20, 0.3] + [0, 100, 0] for t in range(n_trials)]
    y = {}
    for subject in range(n_subjects):
        own = [0.3 * np.roll(x[:, :1], 1) + rng.standard_normal((len(x), 4)) + 7 for x in X]
        if gaps in ("spans", "channels"):
            own[rng.integers(n_trials)][20:50] = own[0][: rng.integers(1, 9)] = np.nan
        if gaps == "channels":
            own[1][:, 0] = own[2][5:15, 1] = np.nan
        if gaps == "trials":
            own[0][:] = own[1][:] = np.nan
        for trial in own if gaps == "dead" else []:
            trial[:, 0], trial[:, 1] = np.nan, 3
        y[subject] = own
    return X, y


def assert_plain(plan, monkeypatch, tolerance=1e-9):
    """Compare every unit with the plain loop, which the unit itself must not take."""
    monkeypatch.setattr(comparison, "fold_scores", None)
    monkeypatch.setattr(comparison, "fit_on", None)
    for subject in plan.subjects:
        for unit in plan.units(subject).values():
            estimator, data = restrict(*unit.model, unit.data)
            expected = fold_scores(estimator, data, unit.splits, unit.metric)
            assert_allclose(unit.score()["folds"], expected, atol=tolerance)
    every = np.arange(len(data.x))
    ours, plain, X = unit.fit(), fit_on(estimator, data, every, unit.splits.groups), data.x[:1]
    assert_allclose(final_step(ours).coef_, final_step(plain).coef_, atol=tolerance)
    assert_allclose(ours.predict(X)[0], plain.predict(X)[0], atol=10 * tolerance)
    assert vars(final_step(ours)).keys() == vars(final_step(plain)).keys()


def nested(estimator):
    return {"some": (estimator, [0, 2]), "all": estimator}


@pytest.mark.parametrize("gaps", ["none", "channels"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_kind_equals_the_plain_loop(name, gaps, monkeypatch):
    X, y = study(gaps=gaps, n_subjects=1 + (gaps == "none"))
    assert_plain(Comparison(nested(ESTIMATORS[name]), X, y, cv=3), monkeypatch)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    gaps=st.sampled_from(["spans", "trials", "dead"]),
    name=st.sampled_from(["scaled", "fast"]),
    scoring=st.sampled_from(["corrcoef", "fve"]),
    n_blocks=st.sampled_from([None, 2]),
)
def test_any_gaps_equal_the_plain_loop(seed, gaps, name, scoring, n_blocks):
    X, y = study(seed, gaps, n_subjects=1)
    plan = Comparison({"all": ESTIMATORS[name]}, X, y, cv=3, scoring=scoring, n_blocks=n_blocks)
    with pytest.MonkeyPatch.context() as patch:
        assert_plain(plan, patch)


@pytest.mark.parametrize("kind", ["many", "repeats", "one stimulus", "pairs", "cropped", "float32"])
def test_other_trials_and_folds_equal_the_plain_loop(kind, monkeypatch):
    X, y = study(gaps="spans", n_trials=40 if kind == "many" else 6, n_subjects=1)
    y, cv = y[0], 3
    if kind in ("repeats", "one stimulus"):
        X = [X[-1 - t % (3 if kind == "repeats" else 1)][: len(X[t])] for t in range(6)]
        X, y = [x[:120] for x in X], [trial[:120] for trial in y]
        cv = 3 if kind == "repeats" else KFold(2)
    if kind == "pairs":
        cv = [([0, 1, 4], [2]), ([5, 2, 3], [0, 4])]
    if kind == "cropped":
        y = [y[0][:-2], *y[1:]]
    if kind == "float32":
        X, y = ([trial.astype("f4") for trial in side] for side in (X, y))
    plan = Comparison({"all": ESTIMATORS["scaled"]}, X, y, cv=cv)
    assert_plain(plan, monkeypatch, 1e-5 if kind == "float32" else 1e-9)


def test_names_reach_the_model_through_a_scaler_that_keeps_them(monkeypatch):
    X, y = study(n_subjects=1)
    X = [pd.DataFrame(x, columns=["env", "word_a", "word_b"]) for x in X]
    trf = RidgeTRF(0, {"env": 2, "word": 4}, 1)
    model = make_pipeline(TrialScaler().set_output(transform="pandas"), trf)
    assert_plain(Comparison({"words": (model, "word"), "all": model}, X, y, cv=2), monkeypatch)


@pytest.mark.parametrize("name", ["scaled", "fast"])
def test_no_result_depends_on_who_came_before(name):
    (X, y), models = study(n_subjects=3), nested(ESTIMATORS[name])
    y[0][2][30:90] = np.nan
    together = compare_models(models, X, y, cv=3)
    for subject, own in y.items():
        shared.STIMULI.clear()
        shared.MATRICES.clear()
        alone = compare_models(models, X, own, cv=3)
        assert_allclose(alone.score, together.score[together.subject == subject], atol=1e-12)


def test_stimuli_that_were_changed_in_place_are_measured_again(monkeypatch):
    X, y = study(n_subjects=1)
    compare_models({"all": ESTIMATORS["scaled"]}, X, y, cv=3)
    X[3][10:60] *= 2
    assert_plain(Comparison({"all": ESTIMATORS["scaled"]}, X, y, cv=3), monkeypatch)


def test_a_subjects_units_read_the_response_once_and_pickle_without_the_sums(monkeypatch):
    (X, y), measure, calls = study(n_subjects=1), ResponseMoments.measure, []
    monkeypatch.setattr(
        ResponseMoments, "measure", lambda *a: calls.append(a[1].sum()) or measure(*a)
    )
    units = Comparison(nested(ESTIMATORS["fast"]), X, y, cv=3).units(0)
    size, scores = len(pickle.dumps(units["all"])), units["all"].score()["scores"]
    units["some"].score()
    replace(units["all"], model=(make_pipeline(TrialScaler(), RidgeTRF(*WINDOW)), [1])).fit()
    assert sum(calls) == sum(map(len, X))
    stored = pickle.dumps(units["all"])
    assert len(stored) <= size + 100
    assert_allclose(pickle.loads(stored).score()["scores"], scores, atol=1e-12)


@pytest.mark.parametrize(
    "estimator",
    [
        RidgeTRF(*WINDOW, fit_intercept=False),
        make_pipeline(TrialScaler(per_trial=True), RidgeTRF(*WINDOW)),
        make_pipeline(TrialScaler(), RidgeTRF(*WINDOW, padding="zero")),
    ],
)
def test_other_models_take_the_plain_loop(estimator):
    unit = Comparison({"all": estimator}, *study(n_subjects=1), cv=2).units(0)["all"]
    expected = fold_scores(estimator, unit.data, unit.splits, unit.metric)
    assert_allclose(unit.score()["folds"], expected, atol=1e-12)
