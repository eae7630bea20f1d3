"""The ``>>>`` examples in the manual give the output they show."""

import doctest
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

MANUAL = Path(__file__).parents[1] / "doc"
PARTS = ("tutorials", "topics", "reference")
PAGES = sorted(page for part in PARTS for page in (MANUAL / part).glob("*.rst"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda page: page.stem
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    result = doctest.testfile(str(page), module_relative=False, optionflags=flags, encoding="utf-8")
    plt.close("all")
    assert result.attempted and not result.failed
