import itertools
import operator
import re
from pathlib import Path

import joblib
import pytest

import skstrf
from skstrf._utils import run_tasks


@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing"])
def test_results_come_in_order_and_tasks_are_drawn_as_needed(backend):
    drawn = itertools.count()
    tasks = ((next(drawn), 2) for _ in range(100))
    with joblib.parallel_config(backend=backend):
        results = run_tasks(operator.mul, tasks, n_jobs=2, desc="Test", total=100)
        if backend == "multiprocessing":
            assert next(results) == 0 and repr(drawn) == "count(8)"
            results = itertools.chain([0], results)
        assert list(results) == list(range(0, 200, 2))


def test_nothing_bypasses_the_helper():
    files = Path(skstrf.__file__).parent.rglob("*.py")
    users = [file.name for file in files if re.search(r"\bParallel\(", file.read_text("utf-8"))]
    assert users == ["parallel.py"]
