"""Seeded experiments for the tests that fit models, in the form of simulations.py."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.signal import lfilter

from skstrf import LaggedCCA, RidgeTRFCV
from skstrf.stats import compare_models, group_test, match_mismatch, permutation_test

from .simulations import SFREQ, PlainTRF, chain, coloured, eeg_noise, respond


class ShrunkTRF(PlainTRF):
    """A penalty so strong that a second copy of a feature helps, by halving it."""

    def fit(self, X, y):
        super().fit(X / 7, y)
        return self

    def predict(self, X):
        return super().predict(X / 7)


def added_predictor(
    rng, *, noise=0.2, effect=0.0, repeats=1, shared=0.0, tuned=False, n_subjects=10
):
    """The second feature is a copy of the first plus ``noise``, which has the ``effect``.

    All subjects hear the same stimuli, and have a ``shared`` response that neither explains.
    """
    first, own = coloured(rng, 2, 4, 200, 1)
    X = np.concatenate([first, first + noise * own], axis=2)
    # A sharp kernel is what a strong penalty blurs.
    signal = 0.5 * lfilter([0, 1, -1], 1, first, axis=1) + effect * respond(own)
    signal = signal + shared * coloured(rng, 4, 200, 4, memory=0.9)
    X, signal = (np.tile(part, (repeats, 1, 1)) for part in (X, signal))
    y = {s: signal + eeg_noise(rng, 4 * repeats, 200, 4) for s in range(n_subjects)}
    model = RidgeTRFCV(0, 0.1, SFREQ, alphas=[1e3, 1e4, 1e5], cv=2) if tuned else ShrunkTRF()
    models, groups = {"first": (model, [0]), "both": model}, [0, 1, 2, 3] * repeats
    table = compare_models(
        models, X, y, cv=2, groups=groups, control="conditional", random_state=rng
    )
    scores = table.pivot(index="subject", columns=["model", "channel"], values="score")
    test = partial(
        group_test, alternative="greater", adjacency=chain(4), n_permutations=99, random_state=rng
    )
    found = test(table).significant.any()
    plain = test((scores["both"] - scores["first"]).to_numpy()).significant.any()
    if effect:
        return {"power": found, "power, no control": plain}
    return {"conditional control": found, "(no control)": plain}


def drifting(rng, *, method="mismatch", n_blocks=60, order=1, n_channels=10):
    """Two unrelated recordings with a 1/f² spectrum, or a steeper one, in blocks of 1 s."""
    X, y = (rng.standard_normal((n_blocks * SFREQ, n)) for n in (1, n_channels))
    for _ in range(order):
        X, y = X.cumsum(axis=0), y.cumsum(axis=0)
    X, y = (a.reshape(n_blocks, SFREQ, -1) for a in (X, y))
    result = permutation_test(
        PlainTRF(), X, y, method=method, cv=2, n_permutations=19, random_state=rng
    )
    return {
        "each channel": result.pvalue <= 0.05,
        "any channel, corrected": result.significant.any(),
    }


def no_match(rng, *, cca=False, effect=0.0):
    """A recording in autocorrelated noise, and a stimulus that has this ``effect`` on it."""
    speech = coloured(rng, 4, 300, 1)
    eeg = effect * respond(speech) + eeg_noise(rng, 4, 300, 3)
    model = LaggedCCA(-0.1, 0, SFREQ, stimulus_tmin=-0.04, stimulus_tmax=0.04)
    (row,) = match_mismatch(
        model if cca else PlainTRF(-0.1, 0),
        eeg,
        speech,
        windows=[1],
        overlap=0.8,
        cv=2,
        n_permutations=19,
        random_state=rng,
    ).itertuples()
    if effect:
        return {"power": row.pvalue <= 0.05}
    correct = round(row.accuracy * row.n_windows)
    return {
        "shifts": row.pvalue <= 0.05,
        "(binomial)": stats.binom.sf(correct - 1, row.n_windows, 0.5) <= 0.05,
    }


# Name: (experiment, repetitions in the benchmark).
EXPERIMENTS = {
    "exact copy": (partial(added_predictor, noise=0), 60),
    "noisy copy": (added_predictor, 60),
    "noisy copy, tuned": (partial(added_predictor, tuned=True, n_subjects=7), 30),
    "noisy copy, repeats": (partial(added_predictor, repeats=2, shared=0.5), 60),
    "noisy copy, shared response": (partial(added_predictor, noise=0.5, shared=2), 60),
    "real predictor": (partial(added_predictor, noise=1, effect=0.1), 60),
    "real predictor, stronger": (partial(added_predictor, noise=1, effect=0.16), 40),
    "mismatch, drift": (drifting, 60),
    "mismatch, drift, few blocks": (partial(drifting, n_blocks=10), 60),
    "mismatch, smooth drift": (partial(drifting, order=2), 60),
    "shift, drift": (partial(drifting, method="shift"), 60),
    "match-mismatch": (no_match, 100),
    "match-mismatch, CCA": (partial(no_match, cca=True), 60),
    "match-mismatch, real match": (partial(no_match, effect=0.12), 60),
}
