"""Banded ridge beside himalaya: an envelope, a spectrogram and word impulses (simulated).

Both train on 100 s of 61 channels and are scored on another 240 s. himalaya's time and memory grow
with the square of the training samples, so a longer recording would only raise the ratio.
"""

import warnings

import numpy as np
from _common import SFREQ, reference_workload, report, start, timed
from himalaya.ridge import GroupRidgeCV
from himalaya.scoring import correlation_score
from sklearn.model_selection import KFold

from skstrf import BandedRidgeTRFCV, RidgeTRFCV
from skstrf.exceptions import AlphaEdgeWarning
from skstrf.features import TimeLagger, TrialScaler
from skstrf.metrics import corrcoef

WINDOW, ALPHAS, N_TRAIN = (0, 0.5, SFREQ), np.logspace(2, 8, 13), 10
BANDS = {"envelope": [0], "spectrogram": [1, 2, 3, 4], "words": [5, 6]}


def workload(lengths, n_channels):
    """The envelope and the words drive the response; the spectrogram adds nothing."""
    envelopes, y = reference_workload(lengths, 1, n_channels, r=0.15)
    others, _ = reference_workload(lengths, 4, 1, seed=1)
    rng, X = np.random.default_rng(2), []
    kernel, gains = np.hanning(41) * 0.3, rng.standard_normal(n_channels)
    for envelope, other, trial in zip(envelopes, others, y, strict=True):
        onsets = rng.random(len(trial)) < 0.03
        words = np.column_stack([onsets, onsets * rng.gamma(2, size=len(trial))])
        trial += np.outer(np.convolve(words[:, 1], kernel)[: len(trial)], gains) * 0.25
        X.append(np.hstack([envelope, other + 0.5 * envelope, words]))
    return TrialScaler().fit_transform(X), y


def himalaya(X, y, n_iter):
    """Use its fastest precision, on the same folds, alphas and score."""
    lagger = TimeLagger(*WINDOW).fit(X[:N_TRAIN])
    lagged = lagger.transform([x.astype(np.float32) for x in X])
    trial_of_row = np.repeat(range(N_TRAIN), [len(x) for x in X[:N_TRAIN]])
    folds = [
        [np.flatnonzero(np.isin(trial_of_row, s)) for s in f] for f in KFold(5).split(X[:N_TRAIN])
    ]
    groups = np.repeat(range(3), [len(band) * len(lagger.lags_) for band in BANDS.values()])
    options = {"alphas": ALPHAS, "n_iter": n_iter, "score_func": correlation_score}
    model = GroupRidgeCV(
        groups, solver_params=options | {"progress_bar": False}, cv=folds, random_state=0
    )
    model.fit(np.vstack(lagged[:N_TRAIN]), np.vstack(y[:N_TRAIN]).astype(np.float32))
    return model.predict(np.vstack(lagged[N_TRAIN:]))


def ours(X, y, kind=BandedRidgeTRFCV, **options):
    model = kind(
        *WINDOW, alphas=ALPHAS, alpha_per_target=True, scoring="corrcoef", progress=False, **options
    )
    return np.vstack(model.fit(X[:N_TRAIN], y[:N_TRAIN]).predict(X[N_TRAIN:]))


if __name__ == "__main__":
    args = start(__doc__, lambda p: p.add_argument("--n-iter", type=int, default=20))
    warnings.simplefilter("ignore", AlphaEdgeWarning)
    X, y = workload([400] * 12, 3) if args.quick else workload([1000] * N_TRAIN + [6000] * 4, 61)
    n_iter, held_out = 2 if args.quick else args.n_iter, np.vstack(y[N_TRAIN:])
    seconds, predicted = timed(lambda: ours(X, y, bands=BANDS), repeats=3)
    theirs, by_peer = timed(lambda: himalaya(X, y, n_iter))
    report("61 candidates", seconds, f"himalaya ({n_iter} candidates)", theirs, floor=5)
    r, peer_r, plain_r = (
        corrcoef(held_out, p).mean() for p in (predicted, by_peer, ours(X, y, RidgeTRFCV))
    )
    print(f"Held-out r: skstrf {r:.4f}, himalaya {peer_r:.4f}, ratio {r / peer_r:.3f} (floor 0.99)")
    print(f"With one penalty for all bands: {plain_r:.4f}")
