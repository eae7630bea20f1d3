"""Ridge TRFs beside ffTRF, MNE and mTRFpy, on the reference workload."""

import warnings
from functools import partial

import fftrf
import mne
import numpy as np
from _common import (
    SFREQ,
    TMAX,
    TMIN,
    TRIAL_LENGTHS,
    peak_megabytes,
    reference_workload,
    report,
    start,
    timed,
)
from mne.decoding import ReceptiveField
from mtrf.model import TRF
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.exceptions import AlphaEdgeWarning

WINDOW, ALPHAS, N_FOLDS = (TMIN, TMAX, SFREQ), np.logspace(2, 8, 13), 4
LIKE_PEERS = {"scoring": "corrcoef", "progress": False}


def search(X, y):
    return RidgeTRFCV(*WINDOW, alphas=ALPHAS, cv=N_FOLDS, **LIKE_PEERS).fit(X, y)


def as_epochs(trials):
    """Recut all samples into as many equal epochs, which is MNE's fastest input."""
    joined = np.concatenate(trials)
    return joined[: len(joined) // 12 * 12].reshape(12, -1, joined.shape[1])


def time_first(epochs):
    return np.ascontiguousarray(epochs.swapaxes(0, 1))


def fastest_fftrf(stimulus, response, tmin, tmax, direction):
    """Time ffTRF's search with the segments it suggests and with plain ones; keep the fastest."""
    window = {"fs": SFREQ, "tmin": tmin, "tmax": tmax}
    suggested = fftrf.suggest_segment_settings(**window, trial_duration=len(stimulus[0]) / SFREQ)
    suggested.pop("segment_duration")
    results = []
    for options in suggested, {"segment_length": 2 * SFREQ}, {"segment_length": 4 * SFREQ}:
        # Its spectra are means over segments, where skstrf's statistics are sums.
        lambdas = list(
            ALPHAS * (options["segment_length"] or len(stimulus[0])) / sum(map(len, stimulus))
        )
        arguments = stimulus, response, SFREQ, tmin, tmax + 1 / SFREQ, lambdas
        train = partial(fftrf.TRF(direction).train, *arguments, k=N_FOLDS, **options)
        seconds, scores = timed(train)
        print(f"  ffTRF with {options}: {seconds:.3g} s, best held-out r {scores.max():.4f}")
        results.append(seconds)
    return min(results)


def against_fftrf(X, y):
    ours, model = timed(lambda: search(X, y), repeats=3)
    report(
        "13 alphas x 4 folds", ours, "ffTRF", fastest_fftrf(X, y, TMIN, TMAX, 1), floor=1, aim=10
    )
    print(f"  skstrf's best held-out r: {model.best_score_:.4f}")
    envelope, eeg = reference_workload(list(map(len, X)), 1, y[0].shape[1] + 3)
    model = RidgeTRFCV(-0.26, 0, SFREQ, alphas=ALPHAS, cv=N_FOLDS, **LIKE_PEERS)
    ours, theirs = (
        timed(lambda: model.fit(eeg, envelope), 3)[0],
        fastest_fftrf(envelope, eeg, 0, 0.26, -1),
    )
    report(
        f"Decoder's search, {eeg[0].shape[1]} channels x 27 lags",
        ours,
        "ffTRF",
        theirs,
        floor=1,
        aim=3,
    )
    print(f"  skstrf's best held-out r: {model.best_score_:.4f}")


def leave_one_out(X, y):
    """Trials of 2 s, with 4 features x 21 lags and 8 channels."""
    model = RidgeTRFCV(0, 0.2, SFREQ, alphas=ALPHAS, cv=LeaveOneOut(), progress=False)
    for n_trials in (100, 1000, 3000) if len(X[0]) == TRIAL_LENGTHS[0] else (10, 40):
        seconds, _ = timed(partial(model.fit, *reference_workload([2 * SFREQ] * n_trials, 4, 8)))
        print(f"Leave one of {n_trials:,} trials out: {seconds:.3g} s")


def against_mtrf(X, y):
    ours, model = timed(lambda: search(X, y), repeats=3)
    peer, lambdas = TRF(), list(ALPHAS / SFREQ / len(X))
    theirs, scores = timed(lambda: peer.train(X, y, SFREQ, TMIN, TMAX, lambdas, k=4, verbose=False))
    report("13 alphas x 4 folds", ours, "mTRFpy", theirs, floor=15, aim=50)
    print(f"  best held-out r: {model.best_score_:.4f} and {np.max(scores):.4f}")


def against_mne(X, y):
    X, y = as_epochs(X), as_epochs(y)
    X_mne, y_mne = time_first(X), time_first(y)
    ours, model = timed(lambda: RidgeTRF(*WINDOW, alpha=1e5).fit(X, y), repeats=5)
    peer = ReceptiveField(*WINDOW, estimator=1e5, scoring="corrcoef")
    theirs, _ = timed(lambda: peer.fit(X_mne, y_mne), repeats=3)
    report("One fit", ours, "MNE", theirs, floor=2, aim=5)
    print(
        f"  kernels correlate at {np.corrcoef(model.coef_.ravel(), peer.coef_.ravel())[0, 1]:.6f}"
    )
    ours, theirs = timed(lambda: model.predict(X), 5)[0], timed(lambda: peer.predict(X_mne), 3)[0]
    report("Prediction", ours, "MNE", theirs, floor=5, aim=20)

    def mean_r(estimator, X, y):
        return float(np.mean(estimator.score(X, y)))

    grid = GridSearchCV(peer, {"estimator": ALPHAS}, cv=KFold(N_FOLDS), scoring=mean_r)
    ours, model = timed(lambda: search(X, y), repeats=3)
    theirs, _ = timed(lambda: grid.fit(X_mne, y_mne))
    report("13 alphas x 4 folds", ours, "GridSearchCV over MNE", theirs, floor=15, aim=50)
    print(f"  best held-out r: {model.best_score_:.4f} and {grid.best_score_:.4f}")


def backward(X, y):
    envelope, job = [x[:, :1] for x in X], f"Backward fit, {y[0].shape[1]} features x 26 lags"
    ours, _ = timed(lambda: RidgeTRF(-0.25, 0, SFREQ, alpha=1e5).fit(y, envelope), repeats=5)
    peer = TRF(direction=-1)
    report(job, ours, "mTRFpy", timed(lambda: peer.train(envelope, y, SFREQ, 0, 0.25, 83.3))[0])
    eeg, envelope = time_first(as_epochs(y)), time_first(as_epochs(envelope))
    peer = ReceptiveField(-0.25, 0, SFREQ, estimator=1e5)
    report(job, ours, "MNE", timed(lambda: peer.fit(eeg, envelope))[0])


def scaling(X, y):
    input_size = sum(trial.nbytes for trial in X + y) / 1e6
    seconds, memory = timed(lambda: search(X, y), 3)[0], peak_megabytes(lambda: search(X, y))
    print(f"Search: {memory:.0f} MB beyond the input of {input_size:.0f} MB (limit 400)")
    long = [[np.tile(trial, (10, 1)) for trial in trials] for trials in (X, y)]
    factor, more = timed(lambda: search(*long))[0] / seconds, peak_megabytes(lambda: search(*long))
    print(f"10x the samples: {factor:.1f}x the time, {more:.0f} MB beyond {10 * input_size:.0f} MB")
    rng, gappy = np.random.default_rng(0), [trial.copy() for trial in y]
    for channel in range(y[0].shape[1]):
        for trial in rng.choice(len(y), 4):
            first = rng.integers(len(y[trial]) - SFREQ)
            gappy[trial][first : first + SFREQ, channel] = np.nan
    factor = timed(lambda: search(X, gappy))[0] / seconds
    print(f"Four bad spans of 1 s in each channel: {factor:.1f}x the time of a clean search")


if __name__ == "__main__":
    parts = against_fftrf, against_mtrf, against_mne, backward, scaling, leave_one_out
    parts = {part.__name__: part for part in parts}
    args = start(__doc__, lambda p: p.add_argument("--only", nargs="+", choices=parts))
    mne.set_log_level("error")
    warnings.simplefilter("ignore", AlphaEdgeWarning)
    sizes = ([n // 10 for n in TRIAL_LENGTHS], 2, 3) if args.quick else ()
    workload = reference_workload(*sizes)
    for name in args.only or parts:
        parts[name](*workload)
