from tests.datasets.neuroprobe.conftest import _planted, planted, tables  # noqa: F401
