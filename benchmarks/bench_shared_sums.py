"""A study's models through compare_models, beside an earlier release and beside peers in a loop.

Twelve simulated subjects hear the twelve trials of the reference workload, and each has bad spans
of their own. Three nested models of 1, 4 and 8 features x 71 lags are scored in 5 folds, each with
a search over 13 alphas in 4 inner folds. Times are CPU seconds, and start with empty caches.

The peers cannot skip NaN, so they get zeros there. They share nothing between subjects, so they
are timed on --peer-subjects of them, and that time is multiplied up.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from _common import SFREQ, TRIAL_LENGTHS, reference_workload, report, start
from scipy.signal import lfilter

TMIN, TMAX, ALPHAS, N_OUTER, N_INNER = -0.1, 0.6, np.logspace(2, 8, 13), 5, 4


def study(args):
    """Return X, and each subject's y with 30 bad spans of 0.5 to 2 s, or none."""
    lengths = [n // 8 for n in TRIAL_LENGTHS] if args.quick else TRIAL_LENGTHS
    X, signal = reference_workload(lengths, args.features, 4 if args.quick else 61, r=1)
    y = {}
    for subject in range(args.subjects):
        rng, r = np.random.default_rng(subject + 1), 0.03 + 0.06 * (subject % 4) / 3
        noise = [lfilter([1], [1, -0.9], rng.standard_normal(s.shape), axis=0) for s in signal]
        y[subject] = [r * s + n / n.std(axis=0) for s, n in zip(signal, noise, strict=True)]
        for trial in rng.integers(len(X), size=0 if args.no_gaps else 3 if args.quick else 30):
            first = rng.integers(len(X[trial]))
            y[subject][trial][first : first + rng.integers(SFREQ // 2, 2 * SFREQ)] = np.nan
    return X, y


def sizes(args):
    return 1, args.features // 2, args.features


def run_skstrf(args, X, y, **options):
    from sklearn.pipeline import make_pipeline

    import skstrf
    from skstrf.features import TrialScaler
    from skstrf.stats import compare_models

    options |= {"alphas": ALPHAS, "cv": N_INNER, "scoring": "fve"}
    trf = skstrf.RidgeTRFCV(TMIN, TMAX, SFREQ, **options)
    if args.banded:
        bands = {"a": slice(args.features // 2), "b": slice(args.features // 2, None)}
        trf = skstrf.BandedRidgeTRFCV(TMIN, TMAX, SFREQ, bands=bands, **options)
    models = {str(n): (make_pipeline(TrialScaler(), trf), list(range(n))) for n in sizes(args)}
    begin = time.process_time()
    table = compare_models(models, X, y, cv=N_OUTER, progress=False)
    return time.process_time() - begin, table.score.tolist()


def fit_fftrf(X, y, segment):
    import fftrf

    # Its spectra are means over segments, where skstrf's statistics are sums.
    model, lambdas = fftrf.TRF(1), list(ALPHAS * segment / sum(map(len, X)))
    model.train(X, y, SFREQ, TMIN, TMAX + 1 / SFREQ, lambdas, k=N_INNER, segment_length=segment)
    return model.predict


def fit_mtrf(X, y):
    from mtrf.model import TRF

    model = TRF()
    model.train(X, y, SFREQ, TMIN, TMAX, list(ALPHAS / SFREQ / len(X)), k=N_INNER, verbose=False)
    return model.predict


def run_peer(fit, args, X, y):
    """Return the seconds that all subjects would take, and the mean r of those that were run."""
    from skstrf.metrics import corrcoef

    seconds, scores = 0, []
    for subject in range(args.peer_subjects):
        filled = [np.nan_to_num(trial) for trial in y[subject]]
        for n in sizes(args):
            for test in np.array_split(np.arange(len(X)), N_OUTER):
                train, begin = np.setdiff1d(np.arange(len(X)), test), time.process_time()
                predict = fit([X[t][:, :n] for t in train], [filled[t] for t in train])
                predicted = predict([X[t][:, :n] for t in test])
                seconds += time.process_time() - begin
                scores.append(corrcoef([y[subject][t] for t in test], list(predicted)).mean())
    return seconds * args.subjects / args.peer_subjects, np.mean(scores)


def in_process(search, checkout=None):
    """Run this script again for one search, with the package in ``checkout`` if that is given."""
    env = os.environ | ({"PYTHONPATH": str(Path(checkout).resolve())} if checkout else {})
    command = [sys.executable, __file__, *sys.argv[1:], "--child", search]
    output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, scores = json.loads(output.splitlines()[-1])
    return seconds, np.array(scores)


def add_arguments(parser):
    parser.add_argument("--release", help="the folder of a checkout of 25cf49f")
    parser.add_argument("--peers", nargs="*", default=["ffTRF"], choices=["ffTRF", "mTRFpy"])
    parser.add_argument("--subjects", type=int, default=12)
    parser.add_argument("--peer-subjects", type=int, default=1)
    parser.add_argument("--features", type=int, default=8)
    parser.add_argument("--no-gaps", action="store_true", help="give no subject a bad span")
    parser.add_argument("--banded", action="store_true", help="two bands, in place of ridge")
    parser.add_argument("--child", help="for the script's own use")


def main():
    args = start(__doc__, add_arguments)
    warnings.simplefilter("ignore")
    if args.quick:
        args.subjects, args.features = 2, 4
    if args.child:
        options = {"search": "fast"} if args.child == "fast" else {}
        print(json.dumps(run_skstrf(args, *study(args), **options)))
        return
    (fast, fast_r), (exact, exact_r) = in_process("fast"), in_process("exact")
    report("Fast search", fast, "the exact one", exact)
    print(f"  mean r: {fast_r.mean():.5f} and {exact_r.mean():.5f}")
    if args.release:
        seconds, scores = in_process("exact", args.release)
        report("Fast search", fast, "the release", seconds, floor=10, aim=30)
        report("Exact search", exact, "the release", seconds)
        print(f"  the exact search's r differs by at most {np.abs(scores - exact_r).max():.1g}")
    peers = {f"ffTRF, segments of {n} s": partial(fit_fftrf, segment=n * SFREQ) for n in (2, 4)}
    for name, fit in (peers | {"mTRFpy": fit_mtrf}).items():
        if name.split(",")[0] in args.peers:
            seconds, r = run_peer(fit, args, *study(args))
            report("Fast search", fast, name, seconds, floor=25, aim=100)
            own = fast_r.reshape(args.subjects, -1)[: args.peer_subjects].mean()
            print(f"  mean r of its subjects: {own:.5f} and {r:.5f}")


if __name__ == "__main__":
    main()
