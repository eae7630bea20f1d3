"""Seeded experiments with autocorrelated noise and no effect.

Each takes a generator and returns, for each test that it runs, whether that test rejected at
5 %, or an array of that for independent channels. The tests use a few repetitions and
benchmarks/calibration.py many. A test whose name starts with "power" has a real effect to find.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import BaseEstimator
from sklearn.model_selection import cross_val_predict

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.exceptions import AlphaEdgeWarning, InferenceWarning
from skstrf.stats import (
    compare_models,
    decode_attention,
    group_test,
    partition_variance,
    peak_latency,
    permutation_test,
)

SFREQ = 50
ENCODER = RidgeTRF(0, 0.1, SFREQ, alpha=100)
DECODER = RidgeTRF(-0.1, 0, SFREQ, alpha=100)


class PlainTRF(BaseEstimator):
    """Ridge on the lag matrix of centred signals: quicker than RidgeTRF on data this small."""

    def __init__(self, tmin=0, tmax=0.1, sfreq=SFREQ):
        self.tmin, self.tmax, self.sfreq = tmin, tmax, sfreq

    def _lag(self, X):
        lags = range(round(self.tmin * self.sfreq), round(self.tmax * self.sfreq) + 1)
        rows = np.arange(X.shape[-2])[:, None] - lags
        inside = (rows >= 0) & (rows < len(rows))
        lagged = (X - self.mean_)[..., rows * inside, :] * inside[..., None]
        return lagged.reshape(*X.shape[:-1], -1)

    def fit(self, X, y):
        self.mean_ = X.reshape(-1, X.shape[-1]).mean(axis=0)
        Z, y = (a.reshape(-1, a.shape[-1]) for a in (self._lag(X), np.asarray(y)))
        self.weights_ = np.linalg.solve(Z.T @ Z + 100 * np.eye(Z.shape[1]), Z.T @ y)
        return self

    def predict(self, X):
        return self._lag(X) @ self.weights_


def coloured(rng, *shape, memory=0.8, axis=-2):
    """Stationary AR(1) noise of variance 1."""
    white = np.moveaxis(rng.standard_normal(shape), axis, 0)
    white[1:] *= np.sqrt(1 - memory**2)
    return np.moveaxis(lfilter([1], [1, -memory], white, axis=0), 0, axis)


def eeg_noise(rng, *shape):
    """Noise that is correlated over time (the last axis but one) and over neighbouring channels."""
    return lfilter([0.8, 0.6], 1, coloured(rng, *shape, memory=0.9), axis=-1)


def respond(x):
    return lfilter([0, 0.5, 1, 0.5], 1, x, axis=-2)


def chain(n_channels):
    return np.eye(n_channels, k=1)


def group_scores(rng):
    """Twelve subjects of unequal variance, who each lack a tenth of 16 channels."""
    values = coloured(rng, 12, 16, axis=-1) * rng.uniform(0.5, 2, (12, 1))
    values[rng.random(values.shape) < 0.1] = np.nan
    test = partial(group_test, alternative="greater", n_permutations=39, random_state=rng)
    return {
        "one value": test(np.nanmean(values, axis=1)).significant,
        **{
            kind: test(values, adjacency=chain(16), correction=kind).significant.any()
            for kind in ("max", "cluster", "tfce")
        },
        "fdr": test(values, correction="fdr", n_permutations=999).significant.any(),
    }


def group_kernels(rng):
    """Kernels fitted to the noise of ten subjects who heard one stimulus."""
    model = RidgeTRF(0, 0.2, SFREQ, alpha=100)
    model.fit(coloured(rng, 400, 1), np.hstack(eeg_noise(rng, 10, 400, 6)))
    kernels = model.coef_.reshape(10, 6, -1)
    test = partial(group_test, alternative="two-sided", n_permutations=19, random_state=rng)
    return {
        kind: test(kernels, adjacency=chain(6), correction=kind).significant.any()
        for kind in ("max", "cluster", "tfce")
    }


def _subjects_as_channels(table, column, n_subjects):
    # With a fixed alpha, one fit of all subjects' channels equals one fit for each subject.
    return table[column].to_numpy().reshape(n_subjects, -1)


def useless_predictor(rng, *, strength, n_subjects=12):
    """The second feature correlates with the first, but only the first drives the response."""
    X = coloured(rng, 4, 200, 2) @ [[1, 0.6], [0, 0.8]]
    y = strength * respond(X[..., :1]) + np.concatenate(eeg_noise(rng, n_subjects, 4, 200, 4), 2)
    gains = compare_models({"first": (ENCODER, [0]), "both": ENCODER}, X, y, cv=4)
    parts = partition_variance(ENCODER, X, y, bands={"a": [0], "b": [1]}, cv=4)
    found = {
        "gain in r": _subjects_as_channels(gains[gains.model == "both"], "gain", n_subjects),
        "unique variance": _subjects_as_channels(parts[parts.part == "b"], "variance", n_subjects),
    }
    if not strength:
        found["r"] = _subjects_as_channels(gains[gains.model == "both"], "score", n_subjects)
    test = partial(group_test, alternative="greater", n_permutations=39, random_state=rng)
    return {name: test(v, adjacency=chain(4)).significant.any() for name, v in found.items()}


def useless_predictor_tuned(rng):
    """The same, with each subject and model choosing its own penalty."""
    X = coloured(rng, 4, 150, 2) @ [[1, 0.6], [0, 0.8]]
    y = {s: 0.15 * respond(X[..., :1]) + eeg_noise(rng, 4, 150, 2) for s in range(7)}
    model = RidgeTRFCV(0, 0.1, SFREQ, alphas=[1e1, 1e3, 1e5], cv=2)
    table = compare_models({"first": (model, [0]), "both": model}, X, y, cv=2)
    result = group_test(table, alternative="greater", correction="max")
    return {"gain in r": result.significant.any()}


def unrelated(rng, *, method, design, n_channels=10):
    """One subject whose response does not depend on the feature."""
    X, y = coloured(rng, 6, 200, 1), eeg_noise(rng, 6, 200, n_channels)
    if design == "many trials":
        X, y = coloured(rng, 18, 100, 1), eeg_noise(rng, 18, 100, n_channels)
    elif design == "long trials":
        X, y = coloured(rng, 6, 520, 1), eeg_noise(rng, 6, 520, n_channels)
    elif design == "one recording":
        X, y = coloured(rng, 1200, 1), eeg_noise(rng, 1200, n_channels)
    elif design == "periodic":
        X = np.tile(rng.integers(2, size=(6, 50, 1)), (1, 4, 1)).astype(float)
    elif design == "repeats":
        # Repeats share a response to some other property of their stimulus.
        X, y = np.tile(X, (2, 1, 1)), np.tile(y, (2, 1, 1)) + eeg_noise(rng, 12, 200, n_channels)
    result = permutation_test(
        PlainTRF(), X, y, method=method, cv=2, n_permutations=19, random_state=rng
    )
    return {
        # Every second channel has noise of its own.
        "each channel": result.pvalue[::2] <= 0.05,
        "any channel, corrected": result.significant.any(),
        "mean of channels": result.mean_pvalue <= 0.05,
    }


def shifted_predictions(rng, n_channels=40):
    """A shortcut: cross-validate once, then shift the response against the predictions."""
    X, y = coloured(rng, 6, 200, 1), coloured(rng, 6, 200, n_channels, memory=0.9)
    predicted = cross_val_predict(ENCODER, X, y, cv=6)

    def score(shifts):
        trials = zip(y, predicted, shifts, strict=True)
        return np.mean(
            [stats.zscore(np.roll(a, k, 0)) * stats.zscore(b) for a, b, k in trials], (0, 1)
        )

    null = [score(shifts) for shifts in rng.integers(10, 191, (19, 6))]
    return {"(each channel)": score([0] * 6) > np.max(null, axis=0)}


def no_attention(rng, *, overlap):
    """The recording follows both streams, each with a random gain in each trial."""
    streams = coloured(rng, 2, 8, 200, 1)
    X = (rng.uniform(0, 0.4, (2, 8, 1, 1)) * respond(streams)).sum(axis=0)
    X = X + eeg_noise(rng, 8, 200, 3)
    (row,) = decode_attention(
        PlainTRF(-0.1, 0),
        X,
        *streams,
        windows=[1],
        overlap=overlap,
        cv=2,
        n_permutations=19,
        random_state=rng,
    ).itertuples()
    correct = round(row.accuracy * row.n_windows)
    return {
        "relabelling": row.pvalue <= 0.05,
        "(binomial)": stats.binom.sf(correct - 1, row.n_windows, 0.5) <= 0.05,
    }


def missed_latency(rng, n_subjects=15):
    """Whether the 95 % intervals miss the true latency and amplitude."""
    times, topography = np.arange(40) / 100, np.array([[1], [0.5], [-0.5], [-1]])
    peaks = np.exp(-0.5 * ((times - rng.normal(0.183, 0.01, (n_subjects, 1, 1))) / 0.03) ** 2)
    kernels = peaks * topography + 0.4 * coloured(rng, n_subjects, 4, 40, axis=-1)
    # The population's mean is a wider, lower Gaussian, whose largest sample is at 0.18 s.
    width = np.hypot(0.03, 0.01)
    height = 0.03 / width * np.exp(-0.5 * (0.003 / width) ** 2)
    find = partial(peak_latency, kernels, times=times, n_resamples=1000, random_state=rng)
    missed = {}
    for name, result, amplitude in [
        ("global field power", find(), height * topography.std()),
        ("one channel", find(mode="positive", channels=0), height),
    ]:
        missed[name] = not result.confidence_interval[0] <= 0.183 <= result.confidence_interval[1]
        low, high = result.amplitude_interval
        missed[f"amplitude, {name}"] = not low <= amplitude <= high
    return missed


# Draws for each correction. TFCE is slow, and the false discovery rate needs p-values as small as
# 0.05 over the number of points.
DRAWS = {None: 399, "max": 399, "cluster": 99, "tfce": 19, "fdr": 1199}


def design_study(rng, *, sizes, spreads, effect="group", confounded=False, noise="normal"):
    """Kernels of 3 channels by 10 lags in groups of unequal size and spread.

    With ``confounded``, the groups differ in age, and whichever of the two is not tested has a
    strong effect. For power, a quarter of the points of the smallest group are raised by 1.5 times
    the largest spread, or rise by 0.8 of it for each standard deviation of age.
    """
    # With the planted effect, a subject of the noisy group now and then counts as an outlier.
    warnings.simplefilter("ignore", InferenceWarning)
    group = np.repeat(range(len(sizes)), sizes)
    age = rng.standard_normal(len(group)) + confounded * (group == 0)
    values = eeg_noise(rng, len(group), 10, 3).transpose(0, 2, 1)
    values = np.exp(0.7 * values) if noise == "skewed" else values
    values *= np.array(spreads)[group, None, None]
    if noise == "missing":
        values[rng.random(values.shape[:2]) < 0.15] = np.nan
    design = pd.DataFrame({"group": np.array(list("abc"))[group], "age": age})
    if confounded:
        values += 3 * (age if effect == "group" else group == 0)[:, None, None]
    else:
        design = design[[effect]]
    planted = values.copy()
    size = max(spreads) * (1.5 * (group == 0) if effect == "group" else 0.8 * age)
    planted[:, :2, 3:7] += size[:, None, None]

    def test(data, correction):
        options = {"adjacency": chain(3), "n_permutations": DRAWS[correction], "random_state": rng}
        return group_test(
            data,
            design=design,
            effect=effect,
            alternative="two-sided",
            correction=correction,
            **options,
        ).significant

    kinds = ["max", "cluster", "fdr"] + ["tfce"] * confounded
    found = {"one point": test(values, None)[0, 0], "power, one point": test(planted, None)[0, 4]}
    found |= {kind: test(values, kind).any() for kind in kinds}
    return found | {f"power, {kind}": test(planted, kind)[:2, 3:7].any() for kind in kinds}


def _design(sizes, spreads, **options):
    return partial(design_study, sizes=sizes, spreads=spreads, **options), 200


def within_study(rng, *, effect, sizes=(12,), spreads=(1,), skewed=False):
    """Kernels of 3 channels by 10 lags in 3 by 2 cells, far from spherical. One cell is lost.

    The levels of a have spreads of 0.3, 1 and 4, and the last two correlate by 0.8. Whatever is not
    tested has a strong effect. For power, the tested effect is planted in a quarter of the points.
    """
    warnings.simplefilter("ignore", InferenceWarning)  # the noisiest cells count as outliers
    group = np.repeat(range(len(sizes)), sizes)
    values = eeg_noise(rng, len(group), 3, 2, 10, 3).swapaxes(-1, -2)
    values[:, 2] = 0.8 * values[:, 1] + 0.6 * values[:, 2]
    if skewed:
        values = np.exp(0.7 * values)
    else:
        values *= np.array([0.3, 1, 4])[:, None, None, None]
    values = values.reshape(-1, 3, 10)
    subject, a, b = np.indices((len(group), 3, 2)).reshape(3, -1)
    values *= np.array(spreads)[group[subject], None, None]
    codes = {"a": a - 1, "b": 2 * b - 1, "group": (group[subject] == 0) - 1 / len(sizes)}
    terms = {
        name: np.prod([codes[part] for part in name.split(":")], axis=0)[:, None, None]
        for name in ("a", "b", "group", "a:b", "a:group", "b:group", "a:b:group")
    }
    values += 3 * sum(term for name, term in terms.items() if name != effect)
    planted = values.copy()
    planted[:, :2, 3:7] += 2 * max(spreads) * terms[effect]
    cells = pd.DataFrame({"subject": subject, "a": a, "b": b})[:-1]
    design = pd.DataFrame({"subject": range(len(group)), "group": np.array(list("cpq"))[group]})

    def test(data, correction):
        return group_test(
            data[:-1],
            within=cells,
            design=design if len(sizes) > 1 else None,
            effect=effect,
            alternative="two-sided",
            correction=correction,
            adjacency=chain(3),
            n_permutations=DRAWS[correction],
            random_state=rng,
        ).significant

    found = {kind: test(values, kind).any() for kind in ("max", "cluster")}
    power = test(planted, "cluster")[:2, 3:7].any()
    return {"one point": test(values, None)[0, 0], **found, "power, cluster": power}


def _within(effect, **options):
    return partial(within_study, effect=effect, **options), 400


# Name: (experiment, repetitions in the benchmark).
EXPERIMENTS = {
    "group scores": (group_scores, 200),
    "group kernels": (group_kernels, 200),
    "useless predictor": (partial(useless_predictor, strength=0.3), 200),
    "useless predictor, no response": (partial(useless_predictor, strength=0), 200),
    "useless predictor, tuned": (useless_predictor_tuned, 100),
    "shift": (partial(unrelated, method="shift", design="trials"), 200),
    "shift, one recording": (partial(unrelated, method="shift", design="one recording"), 200),
    "shift, long trials": (partial(unrelated, method="shift", design="long trials"), 200),
    "shift, periodic": (partial(unrelated, method="shift", design="periodic"), 200),
    "shift, repeats": (partial(unrelated, method="shift", design="repeats"), 100),
    "mismatch": (partial(unrelated, method="mismatch", design="trials"), 200),
    "mismatch, many trials": (partial(unrelated, method="mismatch", design="many trials"), 200),
    "mismatch, repeats": (partial(unrelated, method="mismatch", design="repeats"), 100),
    "shift, without refitting": (shifted_predictions, 50),
    "attention": (partial(no_attention, overlap=0), 100),
    "attention, overlap": (partial(no_attention, overlap=0.8), 200),
    "latency interval": (missed_latency, 1000),
    "latency interval, 6 subjects": (partial(missed_latency, n_subjects=6), 1000),
    "two groups, small one noisy": _design((8, 24), (3, 1)),
    "two groups, large one noisy": _design((8, 24), (1, 3)),
    "two groups, skewed": _design((8, 24), (1, 1), noise="skewed"),
    "two groups, missing channels": _design((10, 20), (2, 1), noise="missing"),
    "two groups, confounded": _design((8, 24), (3, 1), confounded=True),
    "three groups, confounded": _design((7, 12, 18), (3, 2, 1), confounded=True),
    "covariate, confounded": _design((8, 24), (3, 1), effect="age", confounded=True),
    "within, two levels": _within("b"),
    "within, three levels": _within("a"),
    "within, three levels, skewed": _within("a", skewed=True),
    "within, two factors": _within("a:b"),
    "within, unequal groups": _within("a", sizes=(8, 24), spreads=(3, 1)),
    "within by group, small noisy": _within("a:group", sizes=(8, 24), spreads=(3, 1)),
    "within by group, large noisy": _within("a:group", sizes=(8, 24), spreads=(1, 3)),
    "two factors by three groups": _within("a:b:group", sizes=(7, 12, 18), spreads=(3, 2, 1)),
}


def run_once(name, seed, experiments=EXPERIMENTS, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AlphaEdgeWarning)
        return experiments[name][0](np.random.default_rng([seed, *name.encode()]), **options)


def tally(runs):
    """Map each test to its numbers of rejections and of trials."""
    outcomes = {test: np.array([run[test] for run in runs]) for test in runs[0]}
    return {test: (int(each.sum()), each.size) for test, each in outcomes.items()}


def most_allowed(n_runs):
    """The count of rejections that a true rate of 5 % exceeds once in 200 times at most."""
    return int(stats.binom.isf(0.005, n_runs, 0.05))
