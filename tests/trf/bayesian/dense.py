"""The Bayesian model as one large normal distribution."""

import numpy as np
from scipy import linalg
from scipy.signal import lfilter

from .. import plain


def noise_covariance(taps, measured, lengths):
    """That of the process that ``taps`` whitens to variance 1, independent between runs."""
    response = lfilter([1], taps, np.eye(1, 20_000)[0])
    column = [response[k:] @ response[: len(response) - k] for k in range(max(lengths))]
    runs = [
        run.sum()
        for trial in np.split(measured, np.cumsum(lengths)[:-1])
        for run in np.split(trial, np.flatnonzero(np.diff(trial)) + 1)
    ]
    return linalg.block_diag(*(linalg.toeplitz(column[:n]) for n in runs if n))


def posterior(model, X, y, covariance):
    """Return the means, standard deviations, intercepts and log evidence of all kernels.

    ``covariance`` is the prior's, over all channels' kernels. Each intercept has a flat prior.
    """
    lagged = plain.stacked_lags(X, model.lags_, model.padding)
    usable = ~np.isnan(lagged[:, model.support_.ravel()]).any(axis=1)
    lagged, y = np.nan_to_num(lagged), np.concatenate(y)
    rows, lengths = (~np.isnan(y) & usable[:, None]).T, [len(x) for x in X]
    Z = linalg.block_diag(*(lagged[own] for own in rows))
    # The prior may also cover kernels that no channel measures.
    Z = np.pad(Z, ((0, 0), (0, len(covariance) - Z.shape[1])))
    ones = linalg.block_diag(*(np.ones((own.sum(), 1)) for own in rows))
    target = np.concatenate([channel[own] for channel, own in zip(y.T, rows, strict=True)])
    noises = [noise_covariance(model.noise_filter_, own, lengths) for own in rows]
    total = linalg.block_diag(*(s**2 * n for s, n in zip(model.noise_std_, noises, strict=True)))
    total += Z @ covariance @ Z.T
    inverse = np.linalg.inv(total)
    levels = ones.T @ inverse @ ones
    inverse -= inverse @ ones @ np.linalg.solve(levels, ones.T @ inverse)
    gain = covariance @ Z.T @ inverse
    means, variances = gain @ target, np.diag(covariance - gain @ Z @ covariance)
    volume = np.linalg.slogdet(total)[1] + np.linalg.slogdet(levels)[1]
    volume += (len(target) - len(rows)) * np.log(2 * np.pi)
    intercepts = (target - Z @ means) @ ones / ones.sum(axis=0)
    return means, np.sqrt(variances), intercepts, -(volume + target @ inverse @ target) / 2
