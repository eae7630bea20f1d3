"""What a release stored opens whole, and its studies resume with nothing computed again."""

import functools
import inspect
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

import skstrf
from skstrf.fmri import Patterns

from . import files, studies


def assert_holds(found, stored, tolerance=0, where=""):
    """Compare nested values. A later release may add to a dictionary, but not reorder it."""
    if isinstance(stored, dict):
        assert [key for key in found if key in stored] == list(stored), where
        for key, value in stored.items():
            assert_holds(found[key], value, tolerance, f"{where}/{key}")
    elif isinstance(stored, list):
        assert isinstance(found, list) and len(found) == len(stored), where
        for index, value in enumerate(stored):
            assert_holds(found[index], value, tolerance, f"{where}/{index}")
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, rel=tolerance, abs=tolerance**2, nan_ok=True), where
    else:
        assert found == stored, where


@contextmanager
def resumed(stored, output):
    """Copy a folder of results, and check afterwards that no piece was added or rewritten."""

    def times():
        return {path: path.stat().st_mtime for path in output.rglob("*.np[yz]")}

    shutil.copytree(stored, output)
    for path in times():
        os.utime(path, (1e9, 1e9))
    before = times()
    yield output
    assert before
    assert times() == before


@pytest.mark.parametrize("name", files.ESTIMATORS)
def test_a_saved_model_opens_whole(release, expected, name, tmp_path):
    stored = expected[f"models/{name}"]
    model = skstrf.load_trf(release / f"models/{name}.npz")
    assert type(model) is getattr(skstrf, name)
    state = files.model_state(model)
    for key, value in stored["state"].items():
        assert_holds(state[key], value, where=key)
    assert_holds(files.predict(model), stored["prediction"], 1e-6)

    skstrf.save_trf(model, tmp_path / "again.npz")
    assert_holds(files.model_state(skstrf.load_trf(tmp_path / "again.npz")), state)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("name", files.ESTIMATORS)
def test_a_saved_model_refits_alike(release, expected, name):
    model = clone(skstrf.load_trf(release / f"models/{name}.npz")).fit(*files.trials())
    stored = expected[f"models/{name}"]
    assert_holds(files.predict(model), stored["prediction"], 1e-5)
    assert files.model_state(model).keys() >= stored["state"].keys()


@pytest.mark.parametrize("name", files.PATTERNS)
def test_patterns_open_whole(release, expected, name):
    pytest.importorskip("nibabel")
    patterns = Patterns.load(release / f"patterns/{name}.npz")
    assert_holds(files.patterns_state(patterns), expected[f"patterns/{name}"])


def test_rdm_files_keep_their_form(release, tmp_path):
    pytest.importorskip("nibabel")
    path = files.write_rdms(release / "patterns/full.npz", tmp_path)
    with np.load(release / "rdms.npz") as stored, np.load(path) as written:
        assert set(stored) >= {"version", "rdms", "subjects", "stimuli"}
        for name in stored:
            assert_holds(files.plain(written[name]), files.plain(stored[name]), 1e-6, name)


def test_the_language_model_cache_answers_without_weights(release, expected, tmp_path):
    pytest.importorskip("huggingface_hub")
    with (
        files.hub_snapshot(tmp_path / "hub") as snapshot,
        resumed(release / "language_model", tmp_path / "cache") as cache,
    ):
        (snapshot / "config.json").write_text("{}")
        assert_holds(files.embed(cache), expected["language_model"])


@pytest.fixture(scope="module")
def alice(tmp_path_factory):
    return studies.write_alice(tmp_path_factory.mktemp("alice"))


@pytest.mark.parametrize("name", studies.ALICE)
def test_alice_resumes(release, expected, alice, name, tmp_path):
    if name == "statenet":
        pytest.importorskip("torch")
    with resumed(release / "alice", tmp_path / "results") as output:
        results = studies.run_alice(alice, output, name)
    assert (results.n_fitted, results.n_reused) == (0, len(results.coef))
    assert_holds(files.alice_state(results), expected[f"alice/{name}"], 1e-6)


def gain_a_parameter(kind, monkeypatch):
    original = kind.__init__

    @functools.wraps(original)
    def init(self, *args, added=None, **kwargs):
        original(self, *args, **kwargs)
        self.added = added

    signature = inspect.signature(original)
    added = inspect.Parameter("added", inspect.Parameter.KEYWORD_ONLY, default=None)
    init.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])
    monkeypatch.setattr(kind, "__init__", init)


def test_a_new_parameter_counts_only_once_it_is_set(release, alice, tmp_path, monkeypatch):
    gain_a_parameter(skstrf.RidgeTRF, monkeypatch)
    assert "added" in studies.own_estimator().get_params()

    output = shutil.copytree(release / "alice", tmp_path / "results")
    assert studies.run_alice(alice, output, studies.own_estimator(added=1)).n_fitted == 1
    assert studies.run_alice(alice, output, studies.own_estimator()).n_fitted == 0


@pytest.mark.parametrize("later", [False, True], ids=["installed", "later scikit-learn"])
@pytest.mark.parametrize("name", studies.NEUROPROBE)
def test_neuroprobe_resumes(release, expected, name, later, tmp_path, monkeypatch):
    # Defaults differ between versions of scikit-learn, and a changed default is a changed model.
    stored = dict(expected["LogisticRegression"])
    if later:
        gain_a_parameter(LogisticRegression, monkeypatch)
        gain_a_parameter(Pipeline, monkeypatch)
        del stored["penalty"]
    get_params = LogisticRegression.get_params

    def as_stored(self, deep=True):
        params = get_params(self, deep)
        defaults = get_params(LogisticRegression(), deep)
        params |= {k: v for k, v in stored.items() if params.get(k) == defaults.get(k)}
        return {k: v for k, v in params.items() if k in stored or k == "added"}

    monkeypatch.setattr(LogisticRegression, "get_params", as_stored)
    data = studies.write_neuroprobe(tmp_path / "data")
    with resumed(release / "neuroprobe", tmp_path / "results") as output:
        scores = studies.run_neuroprobe(data, output, name)
    assert_holds(files.plain(scores), expected[f"neuroprobe/{name}"])


@pytest.mark.parametrize("name", studies.DS002236)
def test_ds002236_resumes(release, expected, name, tmp_path):
    pytest.importorskip("nilearn")
    data = studies.write_ds002236(tmp_path / "data", release / "images")
    with resumed(release / "ds002236", tmp_path / "results") as output:
        prepared = studies.run_ds002236(data, output, name)
    assert_holds(files.ds002236_state(prepared, output), expected[f"ds002236/{name}"])
