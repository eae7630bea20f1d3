"""What passes for an effect when 17 real listeners share one stimulus (needs SKSTRF_TEST_DATA)."""

import os
from pathlib import Path

import numpy as np
from _common import start
from sklearn.model_selection import cross_val_score

from skstrf import RidgeTRF
from skstrf.model_selection import CrossSubjectSplit, SubjectStimulusSplit

SFREQ, N_BLOCKS = 64, 5
MODEL = RidgeTRF(0, 0.4, SFREQ, alpha=3000)


def z_score(values, axis=0):
    return (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)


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
