"""Simulated studies with conditions, regions and two talkers, whose predictors are arrays."""

import mne
import numpy as np
import pandas as pd
from scipy.signal import fftconvolve, lfilter

from skstrf.studies.encoding._words import toml

SFREQ = 50
SCALP = ["Fz", "FC1", "FC2", "Cz", "P3", "Pz", "P4", "Oz"]
FRONT, BACK = np.array([1, 1, 1, 1, 0.2, 0.2, 0.2, 0]), np.array([0, 0, 0, 0.2, 0.9, 1, 0.9, 0.3])
LAGS = np.arange(26) / SFREQ


def peak(latency, height=-1.0):
    return height * np.exp(-0.5 * ((LAGS - latency) / 0.025) ** 2)


def stream(name, seconds, seed=0):
    """The values of a stimulus, which its name decides."""
    rng = np.random.default_rng([seed, *name.encode()])
    return lfilter([1], [1, -0.5], rng.normal(size=round(seconds * SFREQ)))


def evoke(name, seconds, kernel, weights, seed=0):
    x = stream(name, seconds, seed)
    return np.outer(fftconvolve(x, kernel)[: len(x)], weights)


def write(folder, trials, respond, *, info=None, noise=3.0, seed=0, scale=1e-6, **tables):
    """Write recordings, stimuli and a study file.

    ``trials`` has a dict for each, with ``subject``, ``duration`` and names of streams, the first
    being ``story``. ``respond`` gives a trial's response. ``tables`` add to the study file.
    """
    info, table = info or mne.create_info(SCALP, SFREQ, "eeg"), pd.DataFrame(trials)
    rng = np.random.default_rng(seed)
    (folder / "stimuli").mkdir(parents=True, exist_ok=True)
    for column in table.columns.intersection(["story", "other"]):
        for name, seconds in table.groupby(column)["duration"].max().items():
            np.save(folder / f"stimuli/{name}.npy", stream(name, seconds, seed))
    for subject, rows in table.groupby("subject"):
        y = np.concatenate([respond(row) for row in rows.itertuples()])
        y += noise * lfilter([1], [1, -0.5], rng.normal(size=y.shape), axis=0)
        raw = mne.io.RawArray((scale * y).T, info, verbose="error")
        raw.save(folder / f"{subject}_raw.fif", overwrite=True, verbose="error")
    table["onset"] = table.groupby("subject")["duration"].cumsum() - table["duration"]
    table["recording"], table["sound"] = table["subject"] + "_raw.fif", table["story"] + ".npy"
    table.to_csv(folder / "trials.csv", index=False)
    study = {
        "data": {"format": "files", "trials": "trials.csv", "sound_sfreq": SFREQ},
        "predictors": {"story": {"kind": "array"}},
        "models": {"story": ["story"]},
        "estimator": {"tmin": 0, "tmax": 0.5},
        "statistics": {"n_permutations": 499},
    }
    for name, keys in tables.items():
        study[name] = (study.get(name, {}) if name != "models" else {}) | keys
    path = folder / "study.toml"
    path.write_text("".join(f"{name} = {toml(keys)}\n" for name, keys in study.items()))
    return path


def subjects(count):
    return [f"S{number:02}" for number in range(count)]
