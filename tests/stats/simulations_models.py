"""Seeded experiments for the tests that fit models, in the form of simulations.py."""

from functools import partial

from scipy import stats

from skstrf import LaggedCCA
from skstrf.stats import match_mismatch, permutation_test

from .simulations import SFREQ, PlainTRF, coloured, eeg_noise, respond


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
    "mismatch, drift": (drifting, 60),
    "mismatch, drift, few blocks": (partial(drifting, n_blocks=10), 60),
    "mismatch, smooth drift": (partial(drifting, order=2), 60),
    "shift, drift": (partial(drifting, method="shift"), 60),
    "match-mismatch": (no_match, 100),
    "match-mismatch, CCA": (partial(no_match, cca=True), 60),
    "match-mismatch, real match": (partial(no_match, effect=0.12), 60),
}
