from tests.datasets.alice.conftest import copy, metadata, small  # noqa: F401
