"""BayesianTRF beside ridge, boosting and ffTRF, on real recordings (needs SKSTRF_TEST_DATA).

The listeners in ASIDE were chosen before any model was fitted, and were not looked at until the
method and its hyperprior were settled. Their results are the ones to trust.
"""

import os
import warnings
from functools import cache
from pathlib import Path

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
from fftrf import TRF
from scipy.signal import fftconvolve, firwin

from skstrf import BayesianTRF, BoostingTRF, PopulationTRF, RidgeTRFCV
from skstrf.exceptions import AlphaEdgeWarning
from skstrf.features import GammatoneSpectrogram, TimeLagger
from skstrf.io import read_audio
from skstrf.metrics import corrcoef

ASIDE = ["S1", "S4", "S5", "S8", "S9", "S14", "S15", "S16", "S17"]
DEVELOPMENT = ["S2", "S3", "S6", "S7", "S11", "S12", "S13", "S18"]
SPEECH = (-6 / 64, 38 / 64, 64)
TIMES = np.arange(-6, 39) / 64
BLOCKS = np.arange(3200).reshape(5, -1)


class Fourier:
    """ffTRF, choosing among 13 penalties in 4 folds; ``segment`` is in lag windows."""

    def __init__(self, tmin, tmax, sfreq, segment, taper):
        self.window = sfreq, tmin, tmax + 1 / sfreq
        length = round(segment * ((tmax - tmin) * sfreq + 1))
        self.options = {"segment_length": length, "overlap": 0.5, "window": taper}

    def fit(self, X, y):
        self.mean, self.std = np.concatenate(X).mean(axis=0), np.concatenate(X).std(axis=0)
        X = [(x - self.mean) / self.std for x in X]
        penalties = list(self.options["segment_length"] * np.logspace(-2, 4, 13))
        self.model = TRF()
        self.model.train(X, list(y), *self.window, penalties, k=min(4, len(X)), **self.options)
        self.coef_ = self.model.weights.transpose(2, 0, 1) / self.std[:, None]
        return self

    def predict(self, X):
        return self.model.predict([(x - self.mean) / self.std for x in X])


MODELS = {
    "BayesianTRF": lambda *window: BayesianTRF(*window, progress=False),
    "RidgeTRFCV": lambda *window: RidgeTRFCV(*window, cv=4, scoring="corrcoef", progress=False),
    "BoostingTRF": lambda *window: BoostingTRF(
        *window, partitions=4, basis=0.05 * (window[2] < 200), progress=False
    ),
    # Of five ways to cut segments, these did best on the development listeners and the reference.
    "ffTRF 1 Hann": lambda *window: Fourier(*window, 1.05, "hann"),
    "ffTRF 2 Hann": lambda *window: Fourier(*window, 2, "hann"),
    "ffTRF 2 plain": lambda *window: Fourier(*window, 2, None),
}


@cache
def load(name):
    return dict(np.load(Path(os.environ["SKSTRF_TEST_DATA"]) / f"trf/{name}.npz"))


def listeners():
    """Return the envelope, each listener's mean of 10 trials, and the single trials there are."""
    group, some = load("dtu_speech_group_means"), load("dtu_speech_trials")
    trials = dict(zip(some["subjects"], some["eeg"].astype(float), strict=True))
    trials |= {f"S{n}": load(f"dtu_speech_s{n:02}")["eeg"].astype(float) for n in (7, 13)}
    means = dict(zip(group["subjects"], group["eeg"].astype(float), strict=True))
    return group["envelope"].astype(float)[:, None], means, trials


def show(job, results, base="RidgeTRFCV"):
    """Print each model's mean, and how BayesianTRF compares with ``base``, case by case."""
    ours, theirs = np.array(results["BayesianTRF"]), np.array(results[base])
    means = ", ".join(f"{name} {np.mean(values):.4f}" for name, values in results.items())
    gain = ours.mean() / theirs.mean() - 1
    print(
        f"{job}: {means}; {gain:+.1%} on {base}, better in {np.sum(ours > theirs)} of {ours.size}",
        flush=True,
    )


def held_out(model, X, y, target, folds):
    """Return each channel's r, as the mean over ``folds``, which hold the test trials' indices."""
    scores = []
    for test in folds:
        train = np.setdiff1d(np.arange(len(X)), test)
        predicted = model.fit(list(X[train]), list(y[train])).predict(list(X[test]))
        scores.append(corrcoef(list(target[test]), list(predicted)))
    return np.mean(scores, axis=0)


def speech_r(model, envelope, eeg, target):
    return held_out(model, envelope[BLOCKS], eeg[BLOCKS], target[BLOCKS], np.arange(5)[:, None])


@cache
def spectrogram():
    waveform, sfreq = read_audio(Path(os.environ["SKSTRF_TEST_DATA"]) / "trf/alice/12.wav")
    bands = GammatoneSpectrogram(sfreq, 64, progress=False).fit_transform([waveform])[0]
    return (bands - bands.mean(axis=0, dtype=float)) / bands.std(axis=0, dtype=float)


def plant(trials, kind, rng):
    """Add a response of r = 0.07 to a listener's trials less their mean; return X, y and kernel."""
    bands, places = spectrogram(), load("dtu_speech_trials")["ch_pos"]
    places = places / np.linalg.norm(places, axis=1, keepdims=True)
    noise = (trials - trials.mean(axis=0))[:, : len(bands)]
    X = np.array([np.roll(bands, rng.integers(len(bands)), axis=0) for _ in noise])
    kernel = np.zeros((64, 8, len(TIMES)))
    for latency, width, size in [(0.05, 0.015, 0.6), (0.1, 0.02, -1), (0.18, 0.03, 0.8)]:
        scalp = np.exp(-((places - places[rng.integers(64)]) ** 2).sum(axis=1) / (2 * 0.7**2))
        across = ((np.arange(8) - rng.uniform(0, 7)) / 2) ** 2
        peak = np.exp(-(across[:, None] + ((TIMES - latency) / width) ** 2) / 2)
        kernel += size * np.multiply.outer(
            scalp - scalp.mean(), peak == peak.max() if kind == "sparse" else peak
        )
    response = TimeLagger(*SPEECH).fit_transform(X) @ kernel.reshape(64, -1).T
    gain = 0.07 / np.mean(response.std(axis=(0, 1)) / noise.std(axis=(0, 1))) * (kind != "no")
    return X, noise + gain * response, gain * kernel


def planted(names, models):
    trials, early = listeners()[2], (TIMES >= 0) & (TIMES <= 0.3)
    for kind, n_draws in [("smooth", 3), ("sparse", 1), ("no", 1)]:
        results, errors, deviations = {name: [] for name in models}, [], []
        for name in [name for name in names if name in trials]:
            rng = np.random.default_rng(int(name[1:]))
            for X, y, kernel in (plant(trials[name], kind, rng) for _ in range(n_draws)):
                for label in models if kernel.any() else ["BayesianTRF"]:
                    model = MODELS[label](*SPEECH).fit(list(X), list(y))
                    # Boosting's basis reaches past the window.
                    first = np.abs(getattr(model, "times_", TIMES) - TIMES[0]).argmin()
                    coef = model.coef_[..., first : first + len(TIMES)]
                    if kernel.any():
                        results[label].append(np.corrcoef(coef.ravel(), kernel.ravel())[0, 1])
                    if label == "BayesianTRF":
                        errors.append((coef - kernel)[..., early | (kind == "no")])
                        deviations.append(model.coef_std_[..., early | (kind == "no")])
        if kind != "no":
            show(f"Correlation with a planted {kind} kernel", results)
        z = np.abs(np.divide(errors, deviations))
        inside = (z < 1.96).mean(axis=(1, 2, 3))
        ratio = np.mean(
            [np.linalg.norm(d) / np.linalg.norm(e) for d, e in zip(deviations, errors, strict=True)]
        )
        covered = f"cover {inside.mean():.1%} (lowest {inside.min():.1%})"
        print(f"  {kind} response: 95 % intervals {covered}; coef_std_ is {ratio:.2f} x the error")


def speech(names, models):
    envelope, means, trials = listeners()
    some = [name for name in names if name in trials]
    taps = firwin(213, [1, 8], fs=64, pass_zero=False)[:, None]
    filtered = {name: fftconvolve(means[name], taps, "same", axes=0) for name in names}
    jobs = {
        "single trials": [[(trials[n][i], means[n]) for i in range(3)] for n in some],
        "means of 3 trials": [
            [(trials[n][i : i + 3].mean(axis=0), means[n]) for i in (0, 2)] for n in some
        ],
        "means of 10 trials": [[(means[n], means[n])] for n in names],
        "means of 10 trials, 1 to 8 Hz": [[(filtered[n], filtered[n])] for n in names],
    }
    for job, cases in jobs.items():
        results = {
            label: [
                np.mean([speech_r(MODELS[label](*SPEECH), envelope, *pair) for pair in own])
                for own in cases
            ]
            for label in models
        }
        show(f"Held-out r, trained on {job}", results)


def group(names, models):
    """Share a kernel among all listeners but those kept aside, unless these are being reported."""
    envelope, means, trials = listeners()
    everyone = DEVELOPMENT + ASIDE * bool(set(names) & set(ASIDE))
    jobs = {
        f"means of {n}": {k: trials[k][:n].mean(axis=0) for k in everyone if k in trials}
        for n in (1, 3)
    } | {"means of 10": {name: means[name] for name in everyone}}
    for job, eeg in jobs.items():
        y, target = np.hstack(list(eeg.values())), np.hstack([means[name] for name in eeg])
        sensors, reported = np.tile(np.arange(64), len(eeg)), np.isin(list(eeg), names)
        both = {
            "BayesianTRF": BayesianTRF(*SPEECH, sensors=sensors, progress=False),
            "PopulationTRF": PopulationTRF(*SPEECH, sensors=sensors, cv=4, progress=False),
        }
        results = {
            label: speech_r(model, envelope, y, target).reshape(-1, 64).mean(axis=1)[reported]
            for label, model in both.items()
        }
        show(f"With sensors, {len(eeg)} listeners' {job}", results, "PopulationTRF")


def others(models):
    flicker, receptor = load("cvep_flicker_s01"), load("grasshopper_receptor")
    X, y = flicker["stimulus"][..., None].astype(float), flicker["eeg"].astype(float)
    folds = [np.flatnonzero(flicker["code"] % 5 == fold) for fold in range(5)]
    show("Flicker", {m: held_out(MODELS[m](0, 0.3, 240), X, y, y, folds) for m in models})
    X, y = (receptor[key].reshape(2, 5, -1, 1).astype(float) for key in ("stimulus", "spikes"))
    folds = np.arange(5)[:, None]
    results = {
        m: [held_out(MODELS[m](0, 0.02, 1000), a, b, b, folds) for a, b in zip(X, y, strict=True)]
        for m in models
    }
    show("Grasshopper receptor", results)
    envelope, means, _ = listeners()
    decoders = {
        m: [
            speech_r(MODELS[m](-0.25, 0, 64), means[name], envelope, envelope)
            for name in ("S7", "S13")
        ]
        for m in models[:2]
    }
    show("Decoding the envelope from two listeners' means", decoders)


def reference(quick):
    X, y = reference_workload(*(([n // 10 for n in TRIAL_LENGTHS], 2, 3) if quick else ()))
    window = (TMIN, TMAX, SFREQ)
    models = {name: make(*window) for name, make in MODELS.items() if name != "BoostingTRF"}
    models["RidgeTRFCV"].set_params(alphas=np.logspace(2, 8, 13))
    seconds, scores = {}, {}
    for name, model in models.items():
        seconds[name] = timed(lambda m=model: m.fit(X[:9], y[:9]), 1 if "ff" in name else 3)[0]
        scores[name] = corrcoef(y[9:], list(model.predict(X[9:])))
    show("Reference workload, fitted to 9 trials, r on the other 3", scores)
    for name in list(models)[1:]:
        targets = {"floor": 1, "aim": 3} if name == "RidgeTRFCV" else {}
        report("  Fit", seconds["BayesianTRF"], name, seconds[name], **targets)
    memory = peak_megabytes(lambda: models["BayesianTRF"].fit(X, y))
    print(f"  {memory:.0f} MB beyond the input, on all 12 trials (limit 400)")


def add_arguments(parser):
    parser.add_argument(
        "--only", nargs="+", choices=["planted", "speech", "group", "others", "reference"]
    )
    parser.add_argument("--listeners", nargs="+", choices=["development", "aside"])
    parser.add_argument("--no-peers", action="store_true", help="compare with ridge alone")


if __name__ == "__main__":
    args = start(__doc__, add_arguments)
    warnings.simplefilter("ignore", AlphaEdgeWarning)
    parts = args.only or ["planted", "speech", "group", "others", "reference"]
    models = list(MODELS)[: 2 if args.no_peers or args.quick else None]
    sets = {"development": ["S2"] if args.quick else DEVELOPMENT, "aside": ASIDE}
    for label in args.listeners or list(sets)[: 1 if args.quick else None]:
        for part in (planted, speech, group):
            if part.__name__ in parts:
                print(f"\n{part.__name__.capitalize()}, listeners {label}")
                part(sets[label], models)
    if "others" in parts:
        others(models)
    if "reference" in parts:
        reference(args.quick)
