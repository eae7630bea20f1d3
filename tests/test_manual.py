"""The ``>>>`` examples in the manual give the output they show, and no warning."""

import doctest
import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from skstrf.exceptions import SkstrfWarning

MANUAL = Path(__file__).parents[1] / "doc"
PARTS = ("tutorials", "topics", "datasets", "reference")
PAGES = sorted(page for part in PARTS for page in (MANUAL / part).glob("*.rst"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda page: page.stem
)
def test_examples(page, tmp_path, monkeypatch):
    for line in re.findall(r"(?m)^\.\. requires: (.*)", page.read_text("utf-8")):
        for package in line.split():
            pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    with warnings.catch_warnings(action="error", category=SkstrfWarning):
        result = doctest.testfile(
            str(page), module_relative=False, optionflags=flags, encoding="utf-8"
        )
    plt.close("all")
    assert result.attempted and not result.failed
