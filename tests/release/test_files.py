"""What a release stored opens whole. Each folder here is named after the commit that wrote it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skstrf
from skstrf.fmri import Patterns
from skstrf.studies.encoding import run_study_file

from . import files

EXPECTED = {
    path.parent: json.loads(path.read_text())
    for path in sorted(Path(__file__).parent.glob("*/expected.json"))
}


def each(prefix):
    """Run a test on every release's entries with this prefix, and what they held when written."""
    cases = [
        pytest.param(release, name, value, id=f"{release.name}/{name}")
        for release, entries in EXPECTED.items()
        for name, value in entries.items()
        if name.startswith(prefix)
    ]
    assert cases
    return pytest.mark.parametrize(("release", "name", "stored"), cases)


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


@each("models/")
def test_a_saved_model_opens_whole(release, name, stored, tmp_path):
    model = skstrf.load_trf(release / f"{name}.npz")
    assert type(model) is getattr(skstrf, Path(name).name)
    state = files.model_state(model)
    for key, value in stored["state"].items():
        assert_holds(state[key], value, where=key)
    assert_holds(files.predict(model), stored["prediction"], 1e-6)

    skstrf.save_trf(model, tmp_path / "again.npz")
    assert_holds(files.model_state(skstrf.load_trf(tmp_path / "again.npz")), state)


@each("patterns/")
def test_patterns_open_whole(release, name, stored):
    pytest.importorskip("nibabel")
    assert_holds(files.patterns_state(Patterns.load(release / f"{name}.npz")), stored)


@pytest.mark.parametrize("release", EXPECTED, ids=lambda folder: folder.name)
def test_rdm_files_keep_their_form(release, tmp_path):
    pytest.importorskip("nibabel")
    path = files.write_rdms(release / "patterns/full.npz", tmp_path)
    with np.load(release / "rdms.npz") as stored, np.load(path) as written:
        assert set(stored) >= {"version", "rdms", "subjects", "stimuli"}
        for name in stored:
            assert_holds(files.plain(written[name]), files.plain(stored[name]), 1e-6, name)


@each(("language_model", "annotator"))
def test_the_language_model_cache_answers_without_weights(release, name, stored, tmp_path):
    pytest.importorskip("huggingface_hub")
    cache = shutil.copytree(release / "language_model", tmp_path / "cache")
    with files.hub_snapshot(tmp_path / "hub") as snapshot:
        (snapshot / "config.json").write_text("{}")
        assert_holds((files.annotate if name == "annotator" else files.embed)(cache), stored)


@each("pieces/")
def test_a_stored_result_opens_whole(release, name, stored):
    assert files.piece_state(release / name.removeprefix("pieces/")) == stored


@each("run/")
def test_a_study_file_runs_again_in_its_output_folder(release, name, stored, tmp_path):
    folder = shutil.copytree(release / "run", tmp_path / "run")
    model = skstrf.load_trf(folder / "results/models/level/ann.trf.npz")
    assert_holds(files.plain(model.predict(files.IMPULSES)), stored, 1e-6)

    files.write_lab(folder)
    results = run_study_file(folder / "study.toml", report=False)
    assert (results.n_fitted, results.n_reused) == (2, 0)
    for path in (release / "run/results").glob("*.csv"):
        columns = set(pd.read_csv(path)) - {"control", "controlled"}
        assert columns <= set(pd.read_csv(folder / "results" / path.name)), path
    before = pd.read_csv(release / "run/results/scores.csv")
    np.testing.assert_allclose(results.scores["score"], before["score"], atol=0.01)
