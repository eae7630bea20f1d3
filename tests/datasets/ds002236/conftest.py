import pytest

from skstrf.datasets import fetch_ds002236

from . import standin


@pytest.fixture(scope="session")
def metadata(test_data, tmp_path_factory):
    """The folder of ds002236's real tables, and the subjects that it has."""
    folder = tmp_path_factory.mktemp("ds002236")
    return folder, standin.unpack_metadata(test_data, folder)


@pytest.fixture(scope="session")
def one_child(metadata):
    return fetch_ds002236(1, images=False, data_home=metadata[0], download=False)
