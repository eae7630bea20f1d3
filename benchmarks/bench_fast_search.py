"""The held-out r that search="fast" keeps of the exact search's, on simulated and real data.

The real listeners need SKSTRF_TEST_DATA, and the language model's features the extra "language".
Each line also gives the share of fits in which the fast search did not give way to the exact one.
"""

import os
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from _common import start
from scipy.signal import fftconvolve, lfilter
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from skstrf import BandedRidgeTRFCV, RidgeTRFCV
from skstrf._engine import batched, blockwise, forms
from skstrf.datasets import load_alice_fmri
from skstrf.features import EventImpulses, LanguageModelAnnotator, TrialScaler

EEG_FLOOR, VOXEL_FLOOR = 0.995, 0.99


def compare(name, trf, subjects, floor, n_folds=5):
    """Hold out blocks of each subject's trials in turn, and print both searches' mean r."""
    scores, fast = {"fast": [], "exact": []}, []
    for X, y in subjects:
        for train, test in list(KFold(5).split(X))[:n_folds]:
            for search, own in scores.items():
                model = clone(trf).set_params(search=search, progress=False)
                model = make_pipeline(TrialScaler(), model)
                model.fit([X[i] for i in train], [y[i] for i in train])
                own.append(model.score([X[i] for i in test], [y[i] for i in test]))
                fast += [model[-1].search_ == "fast"] * (search == "fast")
    ours, exact = (np.mean(own) for own in scores.values())
    verdict = "met" if ours >= floor * exact else "MISSED"
    print(
        f"{name}: r {ours:.4f} and {exact:.4f}, {ours / exact:.4f} (floor {floor} {verdict}); "
        f"fast in {np.mean(fast):.0%} of {len(fast)} fits",
        flush=True,
    )


def smooth(rng, shape, memory=0.9):
    values = lfilter([1], [1, -memory], rng.standard_normal(shape), axis=1)
    return values / values.std()


def sparse(rng, shape, highest, lowest):
    """Return impulses of random heights, whose rate per sample falls from column to column."""
    return (rng.random(shape) < np.geomspace(highest, lowest, shape[2])) * rng.gamma(4, size=shape)


def respond(rng, X, shapes, r):
    """Mix kernels of these ``shapes`` into a channel for each r, in noise with a memory of 0.9."""
    scaled = (X - X.mean(axis=(0, 1))) / np.maximum(X.std(axis=(0, 1)), 1e-9)
    filtered = [fftconvolve(scaled, s[None, :, None], axes=1)[:, : X.shape[1]] for s in shapes]
    filtered = np.concatenate(filtered, axis=2)
    signal = filtered @ rng.standard_normal((filtered.shape[2], len(r)))
    return r * signal / signal.std(axis=(0, 1)) + np.sqrt(1 - r**2) * smooth(rng, signal.shape)


def simulated_eeg(args):
    """Subjects with 10 trials of 20 s at 100 Hz, 32 channels, and 10 bad spans of 1 s."""
    rng, shape = np.random.default_rng(1), (10, 2000, 6)
    peaks = np.exp(-0.5 * ((np.arange(41) - np.array([[5], [10], [18]])) / 2.5) ** 2)
    kinds = {
        "smooth features": smooth(rng, shape),
        "sparse predictors": sparse(rng, shape, 0.1, 1e-3),
    }
    trf = RidgeTRFCV(0, 0.4, 100, cv=4)
    for kind, X in kinds.items():
        for r in 0.05, 0.1, 0.3:
            subjects = []
            for _ in range(1 if args.quick else 6):
                y = respond(rng, X, peaks, np.full(32, r))
                for trial, first in zip(
                    rng.integers(10, size=10), rng.integers(1900, size=10), strict=True
                ):
                    y[trial, first : first + 100] = np.nan
                subjects.append((X, y))
            compare(f"EEG, {kind}, true r = {r}", trf, subjects, EEG_FLOOR)


def real_eeg(args):
    """50 s of speech in five blocks, with the envelope and its onsets as features."""
    folder = Path(os.environ["SKSTRF_TEST_DATA"]) / "trf"
    stored = np.load(folder / "dtu_speech_group_means.npz")
    envelope = stored["envelope"].astype(float)
    X = np.column_stack([envelope, np.diff(envelope, prepend=envelope[0]).clip(0)]).reshape(
        5, -1, 2
    )
    single = np.load(folder / "dtu_speech_trials.npz")["eeg"]
    sets = {"17 listeners' means": stored["eeg"], "30 single trials": single.reshape(-1, 3200, 64)}
    forward, backward = RidgeTRFCV(0, 0.5, 64, cv=4), RidgeTRFCV(-0.25, 0, 64, cv=4)
    banded = BandedRidgeTRFCV(0, 0.5, 64, cv=4, bands={"a": [0], "b": [1]}, max_candidates=9)
    for name, eeg in sets.items():
        eeg = eeg[: 2 if args.quick else None].astype(float).reshape(-1, 5, 640, 64)
        compare(f"Real EEG, {name}", forward, [(X, y) for y in eeg], EEG_FLOOR)
        compare("  the envelope alone", forward, [(X[..., :1], y) for y in eeg], EEG_FLOOR)
        compare("  two bands", banded, [(X, y[..., ::4]) for y in eeg], EEG_FLOOR)
        decoded = [(y[..., ::8], X[..., :1]) for y in eeg]
        compare("  a decoder from 8 channels", backward, decoded, EEG_FLOOR)


def simulated_voxels(args):
    """10 runs of 100 volumes and 3,000 voxels, of which most have little signal."""
    rng, trf = np.random.default_rng(2), RidgeTRFCV(1, 4, 1, cv=4, alpha_per_target=True)
    n_voxels, response = 600 if args.quick else 3000, [np.array([0, 0.4, 1, 0.7, 0.2])]
    strengths = {
        "": np.sqrt(0.5 * rng.random(n_voxels) ** 3),
        ", signal in 2 % of the voxels": 0.6 * (rng.random(n_voxels) < 0.02),
    }
    for n_features in [40] if args.quick else [40, 250]:
        shape = 10, 100, n_features
        kinds = {"smooth": smooth(rng, shape), "sparse": sparse(rng, shape, 0.3, 0.01)}
        for kind, X in kinds.items():
            for where, r in strengths.items():
                data = X.astype("f4"), respond(rng, X, response, r).astype("f4")
                compare(f"Voxels, {n_features} {kind} features{where}", trf, [data], VOXEL_FLOOR, 2)


def real_voxels(args):
    """The Alice fMRI's 162 series side by side, in five blocks.

    So few channels would get the exact search. Here only 40 of them are cross-validated, so that
    the others depend on the ranking.
    """
    data = load_alice_fmri()
    y = [np.hstack(subjects) for subjects in zip(*data.y.values(), strict=True)]
    records = LanguageModelAnnotator(outputs=["embedding", "static"], layer=[4]).fit_transform(
        data.X
    )
    place = {"position": "midpoint", "interpolation": "lanczos", "sample_at": 0.5}
    trf = RidgeTRFCV(2, 8, data.sfreq, cv=4, alpha_per_target=True)
    for predictor in "lm_layer4", "lm_static", "onset":
        X = EventImpulses(data.sfreq, predictors=predictor, **place).fit_transform(records)
        with (
            patch.object(batched, "N_SAMPLED", 40),
            patch.object(blockwise, "N_SAMPLED", 40),
            patch.object(forms, "_batches_pay", lambda *_: True),
        ):
            compare(f"Real fMRI, {predictor}", trf, [(X, y)], VOXEL_FLOOR)


if __name__ == "__main__":
    parts = {f.__name__: f for f in (simulated_eeg, real_eeg, simulated_voxels, real_voxels)}
    args = start(__doc__, lambda parser: parser.add_argument("--only", nargs="+", choices=parts))
    warnings.simplefilter("ignore")
    for name in args.only or parts:
        parts[name](args)
