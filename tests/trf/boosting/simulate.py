import numpy as np
from scipy.signal import lfilter


def simulate(lengths, *, n_features=3, n_channels=2, noise=2.0, kind="smooth", seed=0):
    """Return trials of features with offsets, and of channels that follow them within 5 lags."""
    rng = np.random.default_rng(seed)
    kernels = rng.standard_normal((n_channels, n_features, 6))
    kernels *= rng.random(kernels.shape) < 0.5
    X, y = [], []
    for n in lengths:
        x = lfilter([1], [1, -0.5], rng.standard_normal((n, n_features)), axis=0) + 0.5
        if kind == "skewed":
            x = np.exp(x - 1)
        elif kind == "impulses":
            x = rng.gamma(2, 2, x.shape) * (rng.random(x.shape) < 0.08)
        driven = [sum(lfilter(k, 1, x[:, f]) for f, k in enumerate(own)) for own in kernels]
        X.append(x)
        y.append(np.transpose(driven) + noise * rng.standard_normal((n, n_channels)) + 3)
    return X, y
