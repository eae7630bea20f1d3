"""The example study files find the response that is planted in stand-ins for public data sets."""

import runpy
import shutil
import sys
import tomllib

import mne
import pytest

from skstrf.studies.encoding._study_file import read_data_table
from tests.studies.encoding.conftest import command


@pytest.mark.parametrize("name", ["ds003688", "ds004015", "ds004408"])
def test_the_planted_response_is_found(test_data, tmp_path, pytestconfig, monkeypatch, name):
    packs = test_data.parent / "folders"
    monkeypatch.syspath_prepend(packs)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    runpy.run_path(str(packs / "standin.py"))["main"](packs / name, tmp_path / name)
    # The folder does not state which sound played when.
    assert command("init", tmp_path / name, "--output", tmp_path / "study.toml") == 1
    assert command("run", tmp_path / "study.toml") == 1

    path = shutil.copy(pytestconfig.rootpath / f"examples/studies/{name}.toml", tmp_path)
    with open(path, "a", encoding="utf-8") as file:
        file.write("\n[statistics]\nn_permutations = 20\n")
    assert command("run", path, "--no-report") == 0
    check = runpy.run_path(str(packs / "check.py"))["main"]
    with mne.use_log_level("error"):
        assert check(tmp_path / name, tmp_path / f"{name}_results", complete=True)


def test_every_example_has_valid_keys_of_data(pytestconfig):
    paths = list((pytestconfig.rootpath / "examples/studies").glob("*.toml"))
    assert len(paths) == 9
    for path in paths:
        assert read_data_table(tomllib.loads(path.read_text("utf-8"))["data"]).path == path.stem
