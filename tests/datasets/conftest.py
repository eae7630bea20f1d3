import pytest

from tests.loopback import LoopbackServer


@pytest.fixture
def server():
    with LoopbackServer() as running:
        yield running
