"""False positives and power of predictor_test, beside paired tests of held-out gains.

Needs SKSTRF_TEST_DATA. The runs are seeded, and a test passes at p <= 0.05.
"""

from functools import partial

import numpy as np
import pandas as pd
from _common import start
from _predictor_cases import (
    KERNELS,
    SFREQ,
    TMAX,
    USELESS,
    like,
    listeners,
    plant,
    simulate,
    words,
    z_score,
)

from skstrf import BoostingTRF, RidgeTRF, RidgeTRFCV
from skstrf.metrics import corrcoef
from skstrf.stats import PredictorTests, group_test

# This many useless predictors are tested on one reading of the subjects, each on its own.
BATCH = 10
#: The flaws of the recordings, the useless predictor that is most likely to exploit them, and the
#: numbers of channels and of further columns in the baseline.
SIMULATED = {
    "Noisy copy, filtered to 1-8 Hz": (["filtered"], USELESS["Noisy copy of the envelope"], 4, 0),
    "Slow drifts in predictor and noise": (["drifts"], USELESS["Slow drift"], 4, 0),
    "Artefacts, and sparse events": (["artefacts"], USELESS["Sparse events, 15 in all"], 4, 0),
    "One stimulus heard 3 times, with bad spans": (["repeats", "gaps"], like, 4, 0),
    "Variances of predictor and noise follow the envelope": (
        ["variance"],
        USELESS["Variance follows the envelope"],
        32,
        7,
    ),
}


def run_tests(baseline, predictors, subjects, rng, alone=False, n_flips=199):
    """Return a row for each predictor: the group's p-values, and those of one subject alone."""
    X, known = np.column_stack([baseline, *predictors]), baseline[0].size
    columns = np.arange(known, X.shape[1]).reshape(len(predictors), -1)
    contrasts = {key: (range(known), own) for key, own in enumerate(columns)}
    tests = PredictorTests(contrasts, 0, TMAX, SFREQ, {"story": len(X)})
    summaries = {
        name: tests.summarize([X] * len(y), y, ["story"] * len(y))
        for name, y in enumerate(subjects)
    }
    options, rows = {"n_permutations": n_flips, "random_state": rng}, []
    for key in contrasts:
        result = tests.combine(summaries, key, **options)
        row = {"group": result.pvalue, "any channel": result.channels.pvalue.min()}
        row |= {"stimuli only": result.pvalue_stimuli, "subjects only": result.pvalue_subjects}
        if alone:
            one = tests.combine({0: summaries[key % len(summaries)]}, key, **options)
            row |= {"one subject": one.pvalue, "its channels": one.channels.pvalue.min()}
        rows.append(row | {"effect": result.effect_size})
    return rows


def ridge_scores(model, X, y):
    """Return the held-out r of each channel, as a mean over five blocks of time."""
    X, y, scores = np.split(z_score(X), 5), np.split(y, 5), []
    for k in range(5):
        model.fit(X[:k] + X[k + 1 :], y[:k] + y[k + 1 :])
        scores.append(corrcoef(y[k], model.predict(X[k])))
    return np.mean(scores, axis=0)


def boosting_scores(X, y):
    """Score as eelbrain.boosting does with a test partition, whose numbers BoostingTRF gives."""
    model = BoostingTRF(0, TMAX, SFREQ, basis=0.05, partitions=4, test=True, selective_stopping=1)
    return model.set_params(padding="zero", progress=False).fit(X, y).test_proportion_explained_


PEERS = {
    "fixed": partial(ridge_scores, RidgeTRF(0, TMAX, SFREQ, alpha=1000)),
    "heavy": partial(ridge_scores, RidgeTRF(0, TMAX, SFREQ, alpha=100_000)),
    "tuned": partial(ridge_scores, RidgeTRFCV(0, TMAX, SFREQ, cv=4, progress=False)),
    "boosting": boosting_scores,
}


def run_peers(envelope, predictor, eeg, reduced=None):
    """Test each listener's mean gain. All are fitted at once, so they share a tuned penalty."""
    y, row = np.hstack(list(eeg)), {}
    for name, score in PEERS.items():
        before = score(envelope[:, None], y) if reduced is None else reduced[name]
        gains = score(np.column_stack([envelope, predictor]), y) - before
        gains = np.nanmean(gains.reshape(len(eeg), -1), axis=1)
        row[name] = group_test(gains, alternative="greater").pvalue
    return row


def show(title, rows):
    table = pd.DataFrame(rows)
    effect = f", mean effect {table.pop('effect').mean():.5f}" if "effect" in table else ""
    rates = ", ".join(f"{name} {100 * (p <= 0.05).mean():.1f} %" for name, p in table.items())
    print(f"{title} ({len(table)} runs): {rates}{effect}", flush=True)


def real(args, rng):
    envelope, eeg = listeners(args.settled)
    for name, draw in USELESS.items():
        rows = []
        while len(rows) < args.runs:
            predictors = [draw(envelope, rng) for _ in range(BATCH)]
            rows += run_tests(envelope, predictors, eeg[:, None], rng, alone=True)
        show(name, rows)


def simulated(args, rng):
    for name, (flaws, draw, n_channels, n_others) in SIMULATED.items():
        rows = []
        while len(rows) < args.runs:
            envelope, subjects = simulate(rng, flaws, 3, n_channels)
            baseline = np.column_stack([envelope, *(like(envelope, rng) for _ in range(n_others))])
            predictors = [draw(envelope, rng) for _ in range(BATCH)]
            rows += run_tests(baseline, predictors, subjects, rng, alone=True)
        show(name, rows)


def planted(args, rng, test):
    envelope, eeg = listeners(args.settled)
    for r in (0.05, 0.03):
        for name, kernel in KERNELS.items():
            rows = []
            for run in range(args.runs):
                # Every test gets the same studies.
                predictor = words(envelope, np.random.default_rng([args.settled, run]))
                rows.append(test(envelope, predictor, plant(eeg, predictor, kernel, r)))
            show(f"r = {r}, {name}", rows)


def power(args, rng):
    planted(args, rng, lambda e, x, eeg: run_tests(e, [x], eeg[:, None], rng, n_flips=999)[0])


def peer_power(args, rng):
    planted(args, rng, run_peers)


def peer_real(args, rng):
    envelope, eeg = listeners(args.settled)
    reduced = {
        name: score(envelope[:, None], np.hstack(list(eeg))) for name, score in PEERS.items()
    }
    kinds = list(USELESS.values())
    predictors = (kinds[run % len(kinds)](envelope, rng) for run in range(args.runs))
    show("All kinds in turn", [run_peers(envelope, x, eeg, reduced) for x in predictors])


PARTS = {real: 500, simulated: 500, peer_real: 500, power: 60, peer_power: 30}


def add_arguments(parser):
    parser.add_argument("--only", choices=[part.__name__ for part in PARTS])
    parser.add_argument("--peer", choices=list(PEERS), help="by default all")
    parser.add_argument("--runs", type=int, help="for each rate")
    parser.add_argument("--settled", action="store_true", help="use the other nine listeners")


if __name__ == "__main__":
    args = start(__doc__, add_arguments)
    PEERS = {name: score for name, score in PEERS.items() if args.peer in (None, name)}
    runs = 2 if args.quick else args.runs
    for part, usual in PARTS.items():
        if args.only in (None, part.__name__):
            print(part.__name__)
            args.runs = runs or usual
            part(args, np.random.default_rng(0))
