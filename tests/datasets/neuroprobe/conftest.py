import gzip
import json
import shutil
from contextlib import contextmanager

import pytest

from skstrf.datasets._neuroprobe import _files, _labels

from . import standin

PLANTED = ("speech", "word_index")


@contextmanager
def shrunken(n_windows, n_electrodes):
    """Make the Lite tier small enough to simulate."""
    # From here on, subjects 1 and 2 both have electrodes in one region of the stand-in anatomy.
    lists = {k: names[26 : 26 + n_electrodes] for k, names in _files.constants()["lite"].items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(_labels._CAPS, "lite", n_windows)
        patch.setitem(_files.constants(), "lite", lists)
        yield


@pytest.fixture(scope="session")
def expected(test_data):
    with gzip.open(test_data / "neuroprobe" / "expected.json.gz") as file:
        return json.load(file)


@pytest.fixture(scope="session")
def tables(test_data, tmp_path_factory):
    """A data folder with no recording. Do not change it."""
    return standin.copy_tables(test_data, tmp_path_factory.mktemp("tables"))


@pytest.fixture
def folder(tables, tmp_path):
    """A copy of the tables that a test may change."""
    return shutil.copytree(tables, tmp_path / "data")


@pytest.fixture(scope="session")
def _planted(test_data, tmp_path_factory):
    with shrunken(160, 12):
        return standin.build_standin(
            test_data, tmp_path_factory.mktemp("planted"), tier="lite", tasks=PLANTED, amplitude=80
        )


@pytest.fixture
def planted(_planted):
    """Three recordings with a response in two tasks, under a Lite tier of 160 windows."""
    with shrunken(160, 12):
        yield _planted
