"""BoostingTRF beside Eelbrain, with the Alice paper's settings, on simulated data.

Eelbrain fits each channel alone, so it is timed on a few channels and scaled to all. Two samples
at each end of a trial are silenced, since only Eelbrain's basis smooths across trial borders.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import eelbrain
import numpy as np
from _common import SFREQ, TMAX, TMIN, peak_megabytes, reference_workload, report, start, timed

from skstrf import BoostingTRF

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.trf.boosting.peer import eelbrain_boosting

SETTINGS = {"partitions": 5, "test": True, "basis": 0.05, "selective_stopping": 1}
TARGETS = {"l2": {"floor": 300, "aim": 3000}, "l1": {"floor": 50, "aim": 300}}
FIRST_CALL = """
import time, numpy as np
from skstrf import BoostingTRF
x = np.random.default_rng(0).standard_normal((300, 2))
begin = time.perf_counter()
BoostingTRF(0, 0.05, 100, error={!r}, test=True, progress=False).fit(x, x)
print(time.perf_counter() - begin)
"""


def word_workload(noise):
    """Simulate word onsets, surprisal and a word class, and add an N400 to the channels."""
    rng = np.random.default_rng(1)
    n400 = -np.exp(-0.5 * ((np.arange(70) - 40) / 8) ** 2)
    X, y = [], []
    for trial in noise:
        n = len(trial)
        values = np.column_stack([np.ones(n), rng.gamma(2, 2, n), rng.random(n) < 0.5])
        X.append(values * (rng.random((n, 1)) < 2.9 / SFREQ))
        response = np.convolve(X[-1][:, 1], n400)[:n, None]
        y.append(trial + 0.09 * response / response.std())
    return X, y


def fit(X, y, error, n_jobs):
    options = {"error": error, "padding": "zero", "n_jobs": n_jobs, "progress": False}
    return BoostingTRF(TMIN, TMAX, SFREQ, **SETTINGS, **options).fit(X, y)


def compare(job, X, y, error, n_peer, args, **targets):
    X = [np.pad(x[2:-2], ((2, 2), (0, 0))) for x in X]
    n_channels, few = y[0].shape[1], [trial[:, :n_peer] for trial in y]
    fit(X, few, error, args.threads)
    ours, model = timed(lambda: fit(X, y, error, args.threads), 1 if args.quick else 3)
    theirs, peer = timed(
        lambda: eelbrain_boosting(X, few, TMIN, TMAX, SFREQ, error=error, **SETTINGS)
    )
    name = f"Eelbrain ({n_peer} of {n_channels} channels timed, scaled)"
    report(f"{job}, {error}", ours, name, theirs * n_channels / n_peer, **targets)
    kernels = np.abs(model.coef_[:n_peer] - peer.coef).max() / np.abs(peer.coef).max()
    scores = np.abs(model.test_corrcoef_[:n_peer] - peer.corrcoef).max()
    print(
        f"  kernels differ by {kernels:.1e} of their peak, held-out r by {scores:.1e}; steps kept "
        f"per run: {model.n_steps_[:n_peer].mean():.1f} in those channels, "
        f"{model.n_steps_.mean():.1f} in all"
    )
    return kernels


def first_calls(error):
    """Time a tiny fit in two new processes, which share a cache that starts empty."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_CALL.format(error)]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return [float(subprocess.check_output(command, env=environment)) for _ in range(2)]


def resources(X, y, error):
    one, _ = timed(lambda: fit(X, y, error, 1))
    two, _ = timed(lambda: fit(X, y, error, 2))
    peak = peak_megabytes(lambda: fit(X, y, error, 2))
    print(
        f"{error}: n_jobs=1 {one:.3g} s, n_jobs=2 {two:.3g} s, {one / two:.2f}x; peak memory of "
        f"the fit with 2 jobs {peak:.0f} MB (limit 1,000 MB {'met' if peak < 1000 else 'MISSED'})"
    )


def main():
    args = start(__doc__)
    eelbrain.configure(n_workers=args.threads)
    X, y = reference_workload([400] * 6, 2, 4, r=0.3) if args.quick else reference_workload()
    for error, targets in TARGETS.items():
        if not compare("Reference workload", X, y, error, 2, args, **targets) < 1e-8:
            sys.exit("The kernels differ from Eelbrain's.")
    for error in TARGETS:
        if compare("Word impulses", *word_workload(y), error, 4, args) > 1e-8 and error == "l1":
            print("  Binary impulses can tie l1 errors, and rounding then picks Eelbrain's step.")
    for error in TARGETS:
        resources(X, y, error)
    for error in ["l2"] if args.quick else TARGETS:
        compiling, cached = first_calls(error)
        print(f"{error}: first call {compiling:.1f} s compiling, {cached:.1f} s from the cache")


if __name__ == "__main__":
    main()
