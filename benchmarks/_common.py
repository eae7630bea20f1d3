"""What the benchmarks share: the reference workload, timing, memory and reporting."""

import argparse
import os
import platform
import time
import tracemalloc
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve, lfilter
from threadpoolctl import threadpool_limits

SFREQ, TMIN, TMAX = 100, -0.1, 1.0
# The lengths of the twelve Alice segments, each with 1.1 s of margin.
TRIAL_LENGTHS = [5864, 6195, 6436, 7109, 6738, 6488, 6400, 5842, 5833, 6237, 5727, 4809]


def start(description, add_arguments=None):
    """Parse --quick and --threads, limit every thread pool alike, and name the machine."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small run, to check the script")
    parser.add_argument("--threads", type=int, default=1, help="for skstrf and its peers alike")
    if add_arguments:
        add_arguments(parser)
    args = parser.parse_args()
    threadpool_limits(args.threads)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next((s.split(":")[1].strip() for s in lines if "model name" in s), platform.machine())
    print(f"{cpu}, {os.cpu_count()} cores, {args.threads} thread(s), NumPy {np.__version__}")
    if args.quick:
        print("Quick run: the sizes are reduced, so the figures mean nothing.")
    return args


def reference_workload(lengths=TRIAL_LENGTHS, n_features=16, n_channels=61, r=0.09, seed=0):
    """Simulate one Alice subject: smooth correlated features, and channels in coloured noise."""
    rng = np.random.default_rng(seed)
    times = np.arange(round(TMIN * SFREQ), round(TMAX * SFREQ) + 1) / SFREQ
    peaks = np.exp(-0.5 * ((times - np.array([[0.05], [0.1], [0.18]])) / 0.025) ** 2)
    kernel = rng.standard_normal((n_channels, n_features, 3)) @ peaks
    spread = np.arange(n_features)
    mixing = np.linalg.cholesky(0.7 ** np.abs(spread[:, None] - spread))
    X, y, skip = [], [], -round(TMIN * SFREQ)
    for n in lengths:
        x = lfilter([0.6], [1, -0.8], rng.standard_normal((n, n_features)), axis=0) @ mixing.T
        full = sum(fftconvolve(x[:, [f]], kernel[:, f].T, axes=0) for f in range(n_features))
        signal = full[skip : skip + n]
        noise = lfilter([1], [1, -0.9], rng.standard_normal((n, n_channels)), axis=0)
        X.append(x)
        y.append(r * signal / signal.std(axis=0) + np.sqrt(1 - r**2) * noise / noise.std(axis=0))
    return X, y


def timed(function, repeats=1, clock=time.perf_counter):
    """Return the median seconds of the calls, by default on the wall clock, and the last result."""
    seconds = []
    for _ in range(repeats):
        begin = clock()
        result = function()
        seconds.append(clock() - begin)
    return float(np.median(seconds)), result


def peak_megabytes(function):
    """Return the most memory that Python and NumPy held during a call, beyond what they had."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def report(job, ours, peer, theirs, *, floor=None, aim=None):
    """Print one comparison of seconds as a ratio, against its floor and aim."""
    ratio = theirs / ours
    targets = [
        f"{name} {value:g}x {'met' if ratio >= value else 'MISSED'}"
        for name, value in [("floor", floor), ("aim", aim)]
        if value
    ]
    line = f"{job}: skstrf {ours:.3g} s, {peer} {theirs:.3g} s, {ratio:,.1f}x"
    print(line + (f" ({', '.join(targets)})" if targets else ""), flush=True)
