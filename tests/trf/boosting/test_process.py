"""Compiling, caching, progress and Ctrl-C."""

import _thread
import itertools
import os
import signal
import subprocess
import sys
import threading
from functools import partial

import pytest
from sklearn.exceptions import NotFittedError

from skstrf import BoostingTRF
from skstrf._trf.boosting import runs, walk

from .simulate import simulate


def python(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_numba_waits_for_the_first_fit_and_a_new_process_compiles_nothing():
    BoostingTRF(0, 0.05, 100).fit(*simulate([200]))
    code = """
import sys, numpy as np
from skstrf import BoostingTRF
model = BoostingTRF(0, 0.05, 100)
print("numba" in sys.modules)
x = np.random.default_rng(0).standard_normal((200, 1))
model.fit(x, x)
from skstrf._trf.boosting.walk import _advance
print(len(_advance.stats.cache_hits), len(_advance.stats.cache_misses))
"""
    assert python(code) == ["False", "1", "0"]


def test_loops_compile_where_nothing_can_be_written(tmp_path):
    # A file in the way of each cache folder stops even a user who may write anywhere.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    (tmp_path / "loop.py").write_text("def twice(x):\n    return 2 * x\n")
    code = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
import loop
from skstrf._utils.jit import compiled
twice = compiled()(loop.twice)
print(twice(21), twice.stats.cache_path)
"""
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python(code, **folders) == ["42", "None"]


@pytest.fixture
def heeding_sigint():
    """A shell starts background jobs with SIGINT ignored, and then no interrupt would arrive."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("heeding_sigint")
@pytest.mark.filterwarnings("ignore:.*tasks")
@pytest.mark.parametrize("error", ["l2", "l1"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_run_midway(monkeypatch, error, n_jobs):
    X, y = simulate([200])
    model = BoostingTRF(0, 0.05, 100, error=error).fit(X, y)
    advance, calls, workers = walk._advance, itertools.count(), set()
    overrun = threading.Event()

    def interrupted(*args):
        workers.add(threading.current_thread())
        if (call := next(calls)) == 5:
            _thread.interrupt_main()
        # The history grows with every call, so a run that nothing stops would take all memory.
        if call > 20_000:
            overrun.set()
            return True
        return advance(*args)

    monkeypatch.setattr(walk, "_advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        # A run with this step would take days.
        model.set_params(delta=1e-12, n_jobs=n_jobs).fit(X, y)
    for worker in workers - {threading.main_thread()}:
        worker.join(timeout=30)
        assert not worker.is_alive()
    assert not overrun.is_set()
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("progress", [True, False])
def test_the_progress_bar_counts_runs(monkeypatch, capsys, progress):
    monkeypatch.setattr(runs, "progress_bar", partial(runs.progress_bar, delay=0, leave=True))
    X, y = simulate([200] * 5)
    y[0][:, 0] = float("nan")
    BoostingTRF(0, 0.05, 100, test=True, progress=progress).fit(X, y)
    assert ("40/40" in capsys.readouterr().err) == progress
