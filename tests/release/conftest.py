import json

import pytest

from . import interface


@pytest.fixture(scope="session", params=interface.releases(), ids=lambda folder: folder.name)
def release(request):
    """The folder of one pinned release. Do not change it."""
    return request.param


@pytest.fixture(scope="session")
def expected(release):
    """What that release had in memory as it wrote each file."""
    return json.loads((release / "expected.json").read_text())
