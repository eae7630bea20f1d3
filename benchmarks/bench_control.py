"""What passes for an effect when 17 real listeners share one stimulus (needs SKSTRF_TEST_DATA)."""

import os
from pathlib import Path

import numpy as np
from _common import start
from sklearn.model_selection import cross_val_score

from skstrf import RidgeTRF
from skstrf.model_selection import CrossSubjectSplit, SubjectStimulusSplit
from skstrf.stats import compare_models, group_test

SFREQ, N_BLOCKS = 64, 5
MODEL = RidgeTRF(0, 0.4, SFREQ, alpha=3000)


def z_score(values, axis=0):
    return (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)


def passes(envelope, added, eeg):
    """Tell whether a predictor gains at any channel, without the control and with it."""
    X = [np.column_stack([envelope, z_score(added)])]
    y = {subject: [own] for subject, own in enumerate(eeg)}
    models = {"envelope": (MODEL, [0]), "both": MODEL}
    table = compare_models(models, X, y, n_blocks=N_BLOCKS, control="conditional", progress=False)
    scores = table.pivot(index="subject", columns=["model", "channel"], values="score")
    options = {"alternative": "greater", "correction": "max", "n_permutations": 999}
    return [
        group_test(gains, random_state=0, **options).significant.any()
        for gains in (scores["both"] - scores["envelope"], table)
    ]


def control(envelope, eeg, n_studies, rng):
    # Every eighth channel keeps the run short.
    eeg, spectrum = eeg[..., 5::8], np.abs(np.fft.rfft(envelope))

    def noise():
        return np.fft.irfft(spectrum * np.exp(2j * np.pi * rng.random(len(spectrum))))

    kinds = {
        "Exact copy": [envelope],
        "Noisy copies": [envelope + 0.3 * noise() for _ in range(n_studies)],
        "Noise with the envelope's spectrum": [noise() for _ in range(n_studies)],
        "The envelope's onsets": [np.maximum(np.diff(envelope, prepend=envelope[0]), 0)],
    }
    for name, predictors in kinds.items():
        plain, controlled = np.sum([passes(envelope, added, eeg) for added in predictors], axis=0)
        print(f"{name}: of {len(predictors)}, {plain} pass, and {controlled} with the control")


def splitting(envelope, eeg, n_draws, rng):
    groups = np.indices((len(eeg), N_BLOCKS)).reshape(2, -1).T
    y = eeg.reshape(len(groups), -1, eeg.shape[2])
    noise = rng.standard_normal((n_draws, len(envelope), 16))
    for splitter in (CrossSubjectSplit(), SubjectStimulusSplit(all_pairs=True)):
        r = []
        for features in [envelope[:, None], *noise]:
            X = np.tile(features.reshape(N_BLOCKS, -1, features.shape[1]), (len(eeg), 1, 1))
            r.append(cross_val_score(MODEL, X, y, groups=groups, cv=splitter).mean())
        print(f"{splitter}: r = {r[0]:.3f} for the envelope, {np.mean(r[1:]):.3f} for noise")


if __name__ == "__main__":
    args, rng = start(__doc__), np.random.default_rng(0)
    stored = np.load(Path(os.environ["SKSTRF_TEST_DATA"]) / "trf/dtu_speech_group_means.npz")
    envelope, eeg = z_score(stored["envelope"].astype(float)), z_score(stored["eeg"], axis=1)
    eeg = eeg[:5, :, :16] if args.quick else eeg
    splitting(envelope, eeg, 1 if args.quick else 3, rng)
    control(envelope, eeg, 1 if args.quick else 10, rng)
