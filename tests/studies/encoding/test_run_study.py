"""compare_models, made to resume."""

import gc
import weakref
from collections.abc import Mapping

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, RidgeTRFCV, get_kernel, load_trf
from skstrf.datasets import make_trf
from skstrf.exceptions import AlphaEdgeWarning, DataWarning
from skstrf.features import TrialScaler
from skstrf.stats import compare_models
from skstrf.studies.encoding import run_study
from skstrf.studies.encoding._fits import subjects

TRF = make_pipeline(TrialScaler(), RidgeTRF(0, 0.1, 100, alpha=50.0))
MODELS = {"first": (TRF, [0]), "both": TRF}


@pytest.fixture
def data():
    """Three subjects who differ in stimuli, trials and channels."""
    X, y = {}, {}
    for seed, (subject, channels) in enumerate({"a": "xy", "=b/..": "yz", "c": "xyz"}.items()):
        made = make_trf(
            n_trials=5 + seed, n_times=120, n_features=2, n_outputs=len(channels), random_state=seed
        )
        X[subject] = [5 + [3, 0.1] * x for x in made.X]
        y[subject] = [pd.DataFrame(trial, columns=list(channels)) for trial in made.y]
    return X, y


@pytest.mark.parametrize("options", [{"scoring": "fve", "cv": 3}, {"n_blocks": 2}])
def test_scores_are_those_of_compare_models(data, tmp_path, options):
    expected = compare_models(MODELS, *data, **options)
    for counts in [(6, 0), (0, 6)]:
        results = run_study(MODELS, *data, output_dir=tmp_path, **options)
        assert (results.n_fitted, results.n_reused) == counts
        assert_frame_equal(results.scores, expected)
    written = pd.read_csv(tmp_path / "scores.csv")
    assert_allclose(written["score"], expected["score"])
    assert "'=b/.." in set(written["subject"])


@pytest.mark.parametrize("padding", ["mean", "zero"])
def test_a_saved_model_predicts_from_unscaled_input(data, tmp_path, padding):
    X, y = data
    pipeline = make_pipeline(TrialScaler(), RidgeTRF(0, 0.1, 100, alpha=50.0, padding=padding))
    results = run_study({"m": pipeline}, X, y, output_dir=tmp_path)
    pipeline.fit(X["a"], y["a"])
    saved = load_trf(tmp_path / "models/m/a.trf.npz")
    assert_allclose(np.vstack(saved.predict(X["c"])), np.vstack(pipeline.predict(X["c"])))
    assert_allclose(results.kernels["m"]["a"].coef_, get_kernel(pipeline).coef_)
    assert list(saved.output_names_) == list(results.kernels["m"]["a"].output_names_) == ["x", "y"]
    assert len(list(tmp_path.glob("models/m/*"))) == 3
    run_study({"other": pipeline}, X, y, output_dir=tmp_path)
    assert not list(tmp_path.glob("models/m/*"))


def test_a_changed_input_refits_only_what_it_touches(data, tmp_path):
    X, y = data
    run_study(MODELS, X, y, output_dir=tmp_path)
    X["a"][0][3, 1] += 1
    assert run_study(MODELS, X, y, output_dir=tmp_path).n_fitted == 1
    y["c"][0].iloc[0, 0] += 1
    assert run_study(MODELS, X, y, output_dir=tmp_path).n_fitted == 2
    assert run_study(MODELS, X, y, output_dir=tmp_path, cv=4).n_fitted == 6


def test_a_killed_run_resumes(data, tmp_path, monkeypatch):
    fit, calls = subjects.fit_unit, []

    def die_at_the_fourth(*args):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fit(*args)

    monkeypatch.setattr(subjects, "fit_unit", die_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        run_study(MODELS, *data, output_dir=tmp_path)
    results = run_study(MODELS, *data, output_dir=tmp_path)
    assert (results.n_reused, results.n_fitted) == (3, 3)
    assert_frame_equal(results.scores, compare_models(MODELS, *data))


class FromDisk(Mapping):
    """Makes each subject anew, and counts how many are alive."""

    def __init__(self, subjects, broken=()):
        self.subjects, self.broken, self.alive, self.most = subjects, broken, [], 0

    def __getitem__(self, subject):
        if subject in self.broken:
            raise EOFError("cut short")
        self.most = max(self.most, sum(reference() is not None for reference in self.alive))
        trials = [np.random.default_rng([subject, n]).normal(size=(120, 2)) for n in range(5)]
        self.alive.append(weakref.ref(trials[0]))
        return trials

    def __iter__(self):
        return iter(self.subjects)

    def __len__(self):
        return len(self.subjects)


def test_subjects_leave_memory_as_they_finish(data, tmp_path):
    y = FromDisk(range(8))
    gc.disable()
    try:
        run_study(MODELS, data[0]["a"], y, output_dir=tmp_path)
    finally:
        gc.enable()
    assert len(y.alive) == 8 and y.most <= 1


def test_one_subjects_failure_costs_the_others_nothing(data, tmp_path):
    X, options = data[0]["a"], {"output_dir": tmp_path}
    with pytest.warns(DataWarning, match="Subject 1 is left out: EOFError: cut short"):
        results = run_study(MODELS, X, FromDisk(range(3), broken=[1]), **options)
    assert list(results.failed) == [1] and set(results.scores["subject"]) == {0, 2}
    assert run_study(MODELS, X, FromDisk(range(3)), **options).n_fitted == 2
    with pytest.raises(EOFError):
        run_study(MODELS, X, FromDisk([1], broken=[1]), **options)


def test_a_subject_with_one_failed_model_is_in_no_result(data, tmp_path):
    X, y = data
    X["c"][0][3, 1] = np.nan
    with pytest.warns(DataWarning, match="Subject 'c' is left out: .*NaN"):
        results = run_study(MODELS, X, y, output_dir=tmp_path)
    assert "c" not in {*results.scores["subject"], *results.kernels["first"]}
    assert not list(tmp_path.glob("models/*/c.*"))


def test_a_resumed_run_repeats_the_fits_warnings(data, tmp_path):
    models = {"m": RidgeTRFCV(0, 0.1, 100, alphas=[1e8, 1e9], scoring="fve")}
    for _ in range(2):
        with pytest.warns(AlphaEdgeWarning) as caught:
            run_study(models, *data, output_dir=tmp_path)
        assert len(caught) == 1


def test_parallel_jobs_give_the_same_results(data, tmp_path):
    results = run_study(MODELS, *data, output_dir=tmp_path, n_jobs=2)
    assert_frame_equal(results.scores, compare_models(MODELS, *data))


def test_a_dask_cluster_gives_the_same_results(data, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        results = run_study(MODELS, *data, output_dir=tmp_path, n_jobs=-1)
    assert_frame_equal(results.scores, compare_models(MODELS, *data))
