import pytest

from skstrf.features.pretrained import _cache
from skstrf.features.words import _networks


@pytest.fixture
def passes(monkeypatch):
    """Start with an empty memory cache, and list the batches that reach a model."""
    batches, forward = [], _networks.forward

    def counted(network, tokens, **options):
        if any(tokens[0][:-1] or tokens[0]):  # not a probe made on loading
            batches.append(tokens)
        return forward(network, tokens, **options)

    _cache._MEMORY.clear()
    monkeypatch.setattr(_networks, "forward", counted)
    return batches
