import shutil

import pytest

from skstrf._cli import main
from tests.studies.encoding import folders

STUDY = """
[data]
format = "files"
path = "data"
recordings = "eeg/{subject}_raw.fif"
{data}
[predictors]
envelope = { kind = "envelope", compression = "power" }
words = { kind = "events", tier = "words" }
{predictors}
[models]
{models}
[estimator]
tmin = 0
tmax = 0.35
{estimator}
[statistics]
n_permutations = 200
{statistics}
"""


@pytest.fixture(scope="session")
def lab_data(tmp_path_factory):
    return folders.write_lab(tmp_path_factory.mktemp("lab") / "data")


@pytest.fixture
def lab(lab_data, tmp_path):
    """A folder whose ``data`` has six listeners' FIF files, three sounds and their TextGrids."""
    shutil.copytree(lab_data, tmp_path / "data")
    return tmp_path


def write_study(folder, **parts):
    """Write a study file for ``lab``, with further lines in some of its tables."""
    text = STUDY
    defaults = dict.fromkeys(["data", "predictors", "estimator", "statistics"], "")
    for name, lines in (defaults | {"models": 'acoustic = ["envelope"]'} | parts).items():
        text = text.replace(f"{{{name}}}", lines)
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return folder / "study.toml"


def command(*words):
    return main([str(word) for word in words])


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
