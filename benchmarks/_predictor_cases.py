"""Studies in which the added predictor is useless, or has a planted response."""

import os
from pathlib import Path

import numpy as np
from scipy.signal import butter, lfilter, sosfiltfilt

SFREQ, TMAX = 64, 0.5
TIMES = np.arange(round(TMAX * SFREQ) + 1) / SFREQ
#: Positions in the file. The method was settled on these listeners, and is reported on the others.
SETTLED = [2, 4, 7, 8, 11, 12, 13, 14, 16]


def z_score(values, axis=0):
    return (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)


def listeners(settled):
    """Return 50 s of a speech envelope, and real EEG of shape (n_listeners, n_times, 12)."""
    stored = np.load(Path(os.environ["SKSTRF_TEST_DATA"]) / "trf/dtu_speech_group_means.npz")
    chosen = np.isin(np.arange(17), SETTLED) == settled
    eeg = stored["eeg"][chosen, :, 36:48].astype(float)
    return z_score(stored["envelope"].astype(float)), z_score(eeg, axis=1)


def bump(latency, width):
    return np.exp(-(((TIMES - latency) / width) ** 2) / 2)


KERNELS = {
    "slow": -bump(0.35, 0.07),
    "sharp": bump(0.05, 0.015) - 1.5 * bump(0.1, 0.02) + bump(0.18, 0.03),
    "single lag": (np.arange(len(TIMES)) == 8).astype(float),
}


def respond(x, kernel):
    return lfilter(kernel, 1, x - x.mean())


def coloured(rng, shape, memory=0.9):
    return z_score(lfilter([1], [1, -memory], rng.standard_normal(shape), axis=0))


def like(envelope, rng):
    """Draw noise with the envelope's spectrum."""
    spectrum = np.abs(np.fft.rfft(envelope - envelope.mean()))
    phases = np.exp(2j * np.pi * rng.random(len(spectrum)))
    return z_score(np.fft.irfft(spectrum * phases, len(envelope)))


def words(envelope, rng):
    """Draw impulses, about three a second."""
    onsets = np.cumsum(rng.gamma(4, SFREQ / 12, len(envelope)) + 1).astype(int)
    return np.isin(np.arange(len(envelope)), onsets).astype(float)


def rare(envelope, rng):
    return np.isin(np.arange(len(envelope)), rng.choice(len(envelope), 15)).astype(float)


def drift(envelope, rng):
    return np.cumsum(rng.standard_normal(len(envelope)))


#: Each draws a predictor that says nothing about the response beyond what the envelope does.
USELESS = {
    "Noisy copy of the envelope": lambda e, rng: e + 0.3 * like(e, rng),
    "Variance follows the envelope": lambda e, rng: (e - e.min()) * like(e, rng),
    "Impulses, 3 a second": words,
    "Sparse events, 15 in all": rare,
    "Slow drift": drift,
}


def plant(eeg, predictor, kernel, r):
    """Add one response to every listener and channel, so that it correlates with them at ``r``."""
    return np.sqrt(1 - r**2) * eeg + r * z_score(respond(predictor, kernel))[:, None]


def simulate(rng, flaws, n_subjects, n_channels, n_times=3200):
    """Return an envelope, and for each subject a list of responses to it.

    All subjects share a response to the envelope, and one that no column of X explains.
    """
    envelope = z_score(np.exp(0.7 * coloured(rng, n_times, 0.8)))
    common = z_score(respond(envelope, KERNELS["sharp"])) + coloured(rng, n_times)
    loudness = lfilter(bump(0.1, 0.05), 1, envelope - envelope.min())[:, None]

    def trial():
        noise = coloured(rng, (n_times, n_channels)) + coloured(rng, (n_times, 1))
        if "variance" in flaws:
            noise *= loudness / loudness.mean()
        if "drifts" in flaws:
            noise += 3 * z_score(np.cumsum(rng.standard_normal(noise.shape), axis=0))
        if "artefacts" in flaws:
            for start in rng.integers(n_times - 32, size=4):
                noise[start : start + 32] += 30 * np.outer(np.hanning(32), rng.random(n_channels))
        y = 0.4 * common[:, None] + noise
        if "filtered" in flaws:
            y = sosfiltfilt(butter(4, [1, 8], "band", fs=SFREQ, output="sos"), y, axis=0)
        if "gaps" in flaws:
            for start in rng.integers(n_times - 100, size=5):
                y[start : start + 100] = np.nan
        return y

    n_repeats = 3 if "repeats" in flaws else 1
    return envelope, [[trial() for _ in range(n_repeats)] for _ in range(n_subjects)]
