"""Peak latencies of kernels, with bootstrap intervals over subjects."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from .._inputs import find
from .._trf import Kernels, global_field_power, read_kernels
from .._utils import (
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_positive,
    mean_of_scored,
)
from ..exceptions import InferenceWarning
from ._group import check_paired

_BATCH = 100


@dataclass(frozen=True, eq=False)
class PeakResult:
    """The result of :func:`peak_latency`. With a baseline, all values are differences.

    Attributes
    ----------
    latency : float
        The lag of the grand average's peak, in seconds.
    amplitude : float
        The grand average, or its global field power, at the sample of the peak.
    confidence_interval : tuple of float
        The interval of ``latency``; NaN for a single subject.
    bootstrap_distribution : ndarray of shape (n_resamples,)
        The latency in each resample; empty for a single subject.
    """

    latency: float
    amplitude: float
    confidence_interval: tuple[float, float]
    bootstrap_distribution: np.ndarray = field(repr=False)


def _curves(kernels: Kernels, feature: Any, channels: Any, mode: str) -> np.ndarray:
    """Return (n_subjects, n_channels, n_lags), with one channel unless ``mode`` is GFP."""
    values = kernels.of_feature(feature)
    if channels is not None:
        values = values[:, find(channels, kernels.ch_names, values.shape[1], "channel")]
    elif mode != "gfp" and values.shape[1] > 1:
        raise ValueError(
            f"A {mode} peak needs channels=, the ones to average: over the whole scalp, opposite "
            'signs cancel. Or use mode="gfp".'
        )
    if mode != "gfp":
        return mean_of_scored(values, axis=1)[:, None]
    if values.shape[1] < 2:
        raise ValueError(
            'Global field power needs two or more channels. Use mode="positive" or "negative". '
            "An array's first axis is subjects: for one subject, pass the model."
        )
    return values


def _peaks(
    values: np.ndarray, weights: np.ndarray, times: np.ndarray, window: np.ndarray, mode: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Latency, amplitude and whether it is on an edge, for each row of subjects' weights."""
    with np.errstate(invalid="ignore"):
        totals = np.tensordot(weights, np.nan_to_num(values[..., window]), axes=1)
        means = totals / np.tensordot(weights, ~np.isnan(values[..., window]), axes=1)
    curves = global_field_power(means) if mode == "gfp" else means[:, 0]
    heights = np.nan_to_num(-curves if mode == "negative" else curves, nan=-np.inf)
    rows, top, last = np.arange(len(heights)), heights.argmax(axis=1), len(window) - 1
    edge = (top == 0) | (top == last)
    before, peak, after = (heights[rows, np.clip(top + k, 0, last)] for k in (-1, 0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        offset = np.nan_to_num(0.5 * (before - after) / (before - 2 * peak + after)) * ~edge
    latency = np.interp(top + offset, np.arange(len(window)), times[window])
    return np.where(peak > heights.min(axis=1), latency, np.nan), curves[rows, top], edge


def peak_latency(
    kernels: Any,
    baseline: Any = None,
    *,
    tmin: float | None = None,
    tmax: float | None = None,
    mode: str = "gfp",
    channels: Any = None,
    feature: Any = None,
    times: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 5000,
    random_state: RandomState = None,
) -> PeakResult:
    """Find the peak of the grand-average kernel, with a bootstrap interval over subjects.

    A parabola through the largest sample and its neighbours places the peak between samples.
    The interval is a percentile interval, widened as a t interval is for small groups. It
    assumes that there is a peak: test that with :func:`group_test`.

    Parameters
    ----------
    kernels : fitted model, list of them, or array
        One model for each subject. An array is (n_subjects, n_lags), (n_subjects, n_channels,
        n_lags) or a stack of ``coef_``, with NaN for what a subject lacks. A single model gives
        a latency with no interval.
    baseline : like ``kernels``, optional
        The same subjects in another condition. Its latency is subtracted in each resample.
    tmin, tmax : float, optional
        Where to look, in seconds, both ends included. A peak on either end gives a warning.
    mode : {"gfp", "positive", "negative"}, default="gfp"
        The peak of the global field power, or of the mean over ``channels``.
    channels : int, str or list of them, optional
        The channels to use. Choose them beforehand, not from the same kernels.
    feature : int, str or list of them, optional
        Whose kernel to use, if there are several. A list is summed.
    times : array of shape (n_lags,), optional
        The lags in seconds. Needed for arrays.
    confidence_level : float, default=0.95
        The coverage of the interval.
    n_resamples : int, default=5000
        Bootstrap resamples of subjects.
    random_state : int, Generator or RandomState, optional
        Seeds the resampling.

    Returns
    -------
    PeakResult
        With ``latency`` and ``confidence_interval`` in seconds.

    Examples
    --------
    >>> times = np.arange(30) / 100
    >>> noise = 0.01 * np.random.default_rng(0).standard_normal((12, 30))
    >>> kernels = noise - np.exp(-(((times - 0.104) / 0.03) ** 2))
    >>> round(peak_latency(kernels, times=times, mode="negative").latency, 3)
    0.104
    """
    check_choice(mode, "mode", ("gfp", "positive", "negative"))
    n_resamples = check_count(n_resamples, "n_resamples")
    if check_positive(confidence_level, "confidence_level") >= 1:
        raise ValueError(f"confidence_level must be below 1, as 0.95 is; got {confidence_level}.")
    check_paired(kernels, baseline)
    conditions = []
    for source in [kernels] if baseline is None else [kernels, baseline]:
        read = read_kernels(source, times, subjects_first=True)
        lags = read.times
        start, stop = lags[0] if tmin is None else tmin, lags[-1] if tmax is None else tmax
        for name, end in [("tmin", start), ("tmax", stop)]:
            if max(10, 10 * np.abs(lags).max()) <= abs(end) < np.inf:
                raise ValueError(
                    f"{name}={end:g}, but the kernels run from {lags[0]:g} to {lags[-1]:g} s. "
                    f"Times are in seconds: if you meant milliseconds, pass {end / 1000:g}."
                )
        window = np.flatnonzero((lags >= start - 1e-9) & (lags <= stop + 1e-9))
        if len(window) < 3:
            raise ValueError(
                f"The window from {start:g} to {stop:g} s holds {len(window)} lag(s), but a peak "
                f"needs 3. The kernels run from {lags[0]:g} to {lags[-1]:g} s."
            )
        conditions.append((_curves(read, feature, channels, mode), lags, window))
    if len({len(values) for values, _, _ in conditions}) > 1:
        raise ValueError("kernels and baseline must hold the same subjects, in the same order.")
    present = np.all([~np.isnan(values).all(axis=(1, 2)) for values, _, _ in conditions], axis=0)
    n_subjects = int(present.sum())

    def measure(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first, *other = (_peaks(v[present], weights, t, w, mode) for v, t, w in conditions)
        if not other:
            return first
        return first[0] - other[0][0], first[1] - other[0][1], first[2] | other[0][2]

    (latency,), (amplitude,), (on_edge,) = measure(np.ones((1, n_subjects)))
    if np.isnan(latency):
        raise ValueError("The average kernel is flat or NaN in the window, so it has no peak.")
    if on_edge:
        warnings.warn(
            "The largest value is on the edge of the window, so it may be a slope and not a peak. "
            "Widen tmin and tmax.",
            InferenceWarning,
            stacklevel=2,
        )
    if n_subjects == 1:
        return PeakResult(float(latency), float(amplitude), (np.nan, np.nan), np.empty(0))
    counts = as_generator(random_state).multinomial(
        n_subjects, np.full(n_subjects, 1 / n_subjects), size=n_resamples
    )
    draws = np.concatenate(
        [measure(counts[k : k + _BATCH].astype(float))[0] for k in range(0, n_resamples, _BATCH)]
    )
    # The bootstrap's spread is too small by sqrt((n - 1) / n), and is itself uncertain.
    t = stats.t.isf((1 - confidence_level) / 2, n_subjects - 1)
    tail = stats.norm.sf(t * np.sqrt(n_subjects / (n_subjects - 1)))
    low, high = np.nanquantile(draws, [tail, 1 - tail])
    return PeakResult(float(latency), float(amplitude), (float(low), float(high)), draws)
