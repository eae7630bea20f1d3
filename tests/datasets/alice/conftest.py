import shutil

import pytest

from tests.loopback import LoopbackServer

from . import standin


@pytest.fixture(scope="session")
def metadata(test_data):
    return test_data / "trf/alice"


@pytest.fixture(scope="session")
def small(metadata, tmp_path_factory):
    """A stand-in with one subject of each archive. S26 and S35 lack segment 1."""
    folder = tmp_path_factory.mktemp("alice")
    return standin.build(folder, metadata, ["S01", "S26", "S35"], seconds=1, noise=0.2)


@pytest.fixture
def copy(small, tmp_path):
    """A copy of the small stand-in that a test may change."""
    return shutil.copytree(small, tmp_path / "copy")


@pytest.fixture
def server(small, monkeypatch):
    with LoopbackServer() as running:
        standin.serve(running, small, monkeypatch)
        yield running
