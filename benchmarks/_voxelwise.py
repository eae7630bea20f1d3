"""The voxelwise workload: simulated fMRI, as from listening to stories."""

import numpy as np
from scipy.signal import lfilter

WINDOW, LAGS = (2, 8, 0.5), np.arange(1, 5)
ALPHAS, N_FOLDS, N_RUNS, N_TEST_RUNS = np.logspace(1, 7, 13), 5, 9, 2


def voxelwise_workload(n_voxels=20_000, n_features=768, n_volumes=300, *, n_bands=1, seed=0):
    """Return X, y, X_test and y_test, as float32 arrays of shape (n_runs, n_volumes, n_columns).

    The features are correlated with each other (their variances fall as 1 / rank, like a language
    model's) and over time. A voxel's signal is from 0 to 50 % of its variance, and mostly little.
    With several bands of features, each voxel draws on them in its own proportions.
    """
    rng, n_runs = np.random.default_rng(seed), N_RUNS + N_TEST_RUNS
    size, bands = n_features // n_bands, []
    for _ in range(n_bands):
        sources = lfilter([1], [1, -0.4], rng.standard_normal((n_runs, n_volumes, size)), axis=1)
        rotation = np.linalg.qr(rng.standard_normal((size, size)))[0]
        bands.append(sources / np.sqrt(np.arange(1, size + 1)) @ rotation)
    X = np.concatenate(bands, axis=2)
    X = ((X - X.mean(axis=(0, 1))) / X.std(axis=(0, 1))).astype(np.float32)
    smoothed = lfilter([0, 0.4, 1, 0.7, 0.2], [1], X, axis=1).astype(np.float32)
    y = np.empty((n_runs, n_volumes, n_voxels), np.float32)
    for first in range(0, n_voxels, 1000):
        n = min(1000, n_voxels - first)
        shares = np.repeat(rng.dirichlet([0.5] * n_bands, n).T, size, axis=0)
        weights = (rng.standard_normal(shares.shape) * np.sqrt(shares)).astype(np.float32)
        signal = smoothed @ weights
        noise = rng.standard_normal(signal.shape, np.float32)
        for t in range(1, n_volumes):
            noise[:, t] += 0.3 * noise[:, t - 1]
        strength = 0.5 * rng.random(n, np.float32) ** 3
        y[..., first : first + n] = signal * np.sqrt(strength / signal.var(axis=(0, 1)))
        y[..., first : first + n] += noise * np.sqrt((1 - strength) / noise.var(axis=(0, 1)))
    return X[:N_RUNS], y[:N_RUNS], X[N_RUNS:], y[N_RUNS:]
