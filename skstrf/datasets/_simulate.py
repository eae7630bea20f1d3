"""Simulated data with a known kernel."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter
from sklearn.utils import Bunch

from .._engine import convolve
from .._inputs import lag_windows, object_array
from .._utils import RandomState, as_random_state, check_count, check_positive


def _coloured(rng: np.random.RandomState, shape: tuple[int, ...], memory: float) -> np.ndarray:
    """Draw a stationary first-order autoregressive series of variance 1 along axis -2."""
    white = rng.standard_normal(shape)
    white[..., 1:, :] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], white, axis=-2)


class SimulatedTRF(Bunch):
    """The fields that `make_trf` returns."""

    X: np.ndarray
    y: np.ndarray
    coef: np.ndarray
    times: np.ndarray
    sfreq: float


def make_trf(
    *,
    n_trials: int = 10,
    n_times: int | Sequence[int] = 1000,
    n_features: int = 1,
    n_outputs: int = 4,
    sfreq: float = 100.0,
    tmin: float = 0.0,
    tmax: float = 0.4,
    snr: float = 1.0,
    n_repeats: int | None = None,
    random_state: RandomState = None,
) -> SimulatedTRF:
    """Simulate responses to smooth random stimuli, with the kernel that made them.

    Each kernel has three peaks of alternating sign at 20, 40 and 65 % of the lag window, the
    second being the largest, and a random gain for each channel and feature.

    Parameters
    ----------
    n_trials : int, default=10
        Number of trials.
    n_times : int or sequence of int, default=1000
        Samples in every trial, or in each; a sequence overrides ``n_trials``.
    n_features, n_outputs : int, default=1 and 4
        Numbers of stimulus features and of channels.
    sfreq : float, default=100
        Sampling rate in Hz.
    tmin, tmax : float, default=0 and 0.4
        The kernel's lag window in seconds.
    snr : float, default=1
        Variance of the signal over that of the autocorrelated noise, in each channel. 0 gives
        pure noise and a zero kernel; ``np.inf`` gives no noise.
    n_repeats : int, optional
        If given, each trial of ``y`` is (n_repeats, n_times, n_outputs), with fresh noise.
    random_state : int, RandomState or None
        Seed.

    Returns
    -------
    data : Bunch
        ``X`` and ``y`` (object arrays of trials), ``coef`` of shape (n_outputs, n_features,
        n_lags), ``times`` in seconds, and ``sfreq``. The stimulus is 0 outside its trial.

    Examples
    --------
    >>> data = make_trf(n_times=[300, 500], random_state=0)
    >>> data.y[1].shape, data.coef.shape
    ((500, 4), (4, 1, 41))
    """
    rng = as_random_state(random_state)
    lengths = np.asarray(n_times).tolist()
    if not isinstance(lengths, list):
        lengths = [lengths] * check_count(n_trials, "n_trials")
    n_features, n_outputs = (
        check_count(n_features, "n_features"),
        check_count(n_outputs, "n_outputs"),
    )
    repeats = () if n_repeats is None else (check_count(n_repeats, "n_repeats"),)
    noise = 0.0 if snr == np.inf else (check_positive(snr, "snr", allow_zero=True) or 1) ** -0.5
    windows = lag_windows(tmin, tmax, sfreq, n_features=n_features)
    lags = windows.lags
    places = np.round(np.array([[0.2], [0.4], [0.65]]) * (len(lags) - 1))
    widths = np.array([[0.045], [0.055], [0.08]]) * len(lags)
    shape = np.array([0.5, -1, 0.6]) @ np.exp(-0.5 * ((lags - lags[0] - places) / widths) ** 2)
    gains = rng.uniform(0.5, 1.5, (n_outputs, n_features)) * rng.choice([-1, 1], n_features)
    coef = gains[..., None] * shape
    X = [_coloured(rng, (check_count(n, "n_times", minimum=2), n_features), 0.6) for n in lengths]
    clean = convolve(X, lags, coef, np.zeros(n_outputs), np.zeros(n_features), windows.support)
    scale, present = np.concatenate(clean).std(axis=0), snr > 0
    y = [present * s + noise * scale * _coloured(rng, (*repeats, *s.shape), 0.8) for s in clean]
    return SimulatedTRF(
        X=object_array(X), y=object_array(y), coef=present * coef, times=lags / sfreq, sfreq=sfreq
    )
