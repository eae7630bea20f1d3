"""The peak of a grand-average kernel, with bootstrap intervals over subjects."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..._inputs import Selection, Sensors
from ..._trf import KernelsLike, read_kernels
from ..._utils import (
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_positive,
)
from ...exceptions import InferenceWarning
from .peaks import MODES, as_curves, find_window, interpolate, select_channels
from .samples import Sample, check_paired, order_like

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
        The interval of ``latency``; NaN for too few subjects.
    bootstrap_distribution : ndarray of shape (n_resamples,)
        The latency in each resample; empty for a single subject.
    amplitude_interval : tuple of float
        The interval of the true amplitude; NaN for too few subjects. Noise enlarges a peak, that
        of the global field power most of all, so the interval is centred below ``amplitude``.
    """

    latency: float
    amplitude: float
    confidence_interval: tuple[float, float]
    bootstrap_distribution: np.ndarray = field(repr=False)
    amplitude_interval: tuple[float, float] = (np.nan, np.nan)


@dataclass(frozen=True)
class _Condition:
    """Kernels of shape (n_subjects, n_channels, n_lags), cut to the window."""

    values: np.ndarray
    times: np.ndarray
    mode: str

    def peaks(self, weights: np.ndarray) -> np.ndarray:
        """Return the latency and the amplitude of the mean under each row of subjects' weights."""
        with np.errstate(invalid="ignore"):
            totals = np.tensordot(weights, np.nan_to_num(self.values), axes=1)
            means = totals / np.tensordot(weights, ~np.isnan(self.values), axes=1)
        curves = as_curves(means, self.mode)
        heights = np.nan_to_num(-curves if self.mode == "negative" else curves, nan=-np.inf)
        top, varies = heights.argmax(axis=1), heights.max(axis=1) > heights.min(axis=1)
        latency = np.where(varies, interpolate(heights, top, self.times), np.nan)
        return np.array([latency, curves[np.arange(len(top)), top]])

    def observed(self) -> np.ndarray:
        """Return the same for the grand average, and raise if that is no peak."""
        latency, amplitude = found = self.peaks(np.ones((1, len(self.values))))[:, 0]
        if np.isnan(latency):
            raise ValueError("The average kernel is flat or NaN in the window, so it has no peak.")
        if amplitude * (-1 if self.mode == "negative" else 1) <= 0:
            raise ValueError(
                f"The average kernel is nowhere {self.mode} in the window, so it has no such peak: "
                f"its amplitude is {amplitude:.3g}. Check the window, the channels and their "
                "reference. A strong penalty can also merge a peak with its neighbours."
            )
        if latency in self.times[[0, -1]]:
            raise ValueError(
                "The largest value is on the edge of the window, so the peak may lie "
                "beyond it. Move tmin or tmax. measure_peaks finds local peaks."
            )
        return found

    def resampled(self, counts: np.ndarray) -> np.ndarray:
        """Return the same for each row of ``counts``, in bounded memory."""
        starts = range(0, len(counts), _BATCH)
        return np.hstack([self.peaks(counts[k : k + _BATCH].astype(float)) for k in starts])


def _intervals(
    amplitude: float, draws: np.ndarray, n_subjects: int, level: float
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return those of the latency and of the amplitude, from their values in the resamples."""
    # No resample reaches past the extreme subjects, who all lie on one side of the truth in
    # 2 of 2**n studies.
    if n_subjects < (needed := int(np.ceil(1 - np.log2(1 - level)))):
        warnings.warn(
            f"Resampling {n_subjects} subjects would give too narrow an interval, so it is NaN: "
            f"{level:.0%} needs {needed} or more. Report each subject's peak, from measure_peaks.",
            InferenceWarning,
            stacklevel=3,
        )
        return (np.nan, np.nan), (np.nan, np.nan)
    # The bootstrap's spread is too small by sqrt((n - 1) / n), and is itself uncertain.
    reach = stats.t.isf((1 - level) / 2, n_subjects - 1) * np.sqrt(n_subjects / (n_subjects - 1))
    low, high = np.nanquantile(draws[0], stats.norm.cdf([-reach, reach]))
    centre, margin = 2 * amplitude - np.nanmean(draws[1]), reach * np.nanstd(draws[1])
    return (float(low), float(high)), (float(centre - margin), float(centre + margin))


def peak_latency(
    kernels: KernelsLike,
    baseline: KernelsLike | None = None,
    *,
    tmin: float | None = None,
    tmax: float | None = None,
    mode: str = "gfp",
    channels: Selection | None = None,
    feature: Selection | None = None,
    times: ArrayLike | None = None,
    ch_names: Sensors | None = None,
    paired: bool | None = None,
    confidence_level: float = 0.95,
    n_resamples: int = 5000,
    random_state: RandomState = None,
) -> PeakResult:
    """Find the peak of the grand-average kernel, with a bootstrap interval over subjects.

    A parabola through the largest sample and its neighbours places the peak between samples.
    The interval is a percentile interval, widened as a t interval is for small groups. It
    assumes that there is a peak: test that with :func:`group_test`. A peak of the wrong sign is
    an error. A group too small for the interval (under 6 subjects at 95 %) gets NaN for it.

    Parameters
    ----------
    kernels : fitted model, list or dict of them, or array
        One model for each subject. An array is (n_subjects, n_lags), (n_subjects, n_channels,
        n_lags) or a stack of ``coef_``, with NaN for what a subject lacks. A single model gives
        a latency with no interval.
    baseline : like ``kernels``, optional
        The same subjects in another condition. Its latency is subtracted in each resample.
    tmin, tmax : float, optional
        Where to look, in seconds, both ends included. A peak on either end is an error.
    mode : {"gfp", "positive", "negative"}, default="gfp"
        The peak of the global field power, or of the mean over ``channels``.
    channels : int, str or list of them, optional
        The channels to use. Choose them beforehand, not from the same kernels.
    feature : int, str or list of them, optional
        Whose kernel to use, if there are several. A list is summed.
    times : array of shape (n_lags,), optional
        The lags in seconds. Needed for arrays.
    ch_names : list of str or mne.Info, optional
        The names of the channels, if the kernels have none.
    paired : bool, optional
        As for :func:`group_test`. With False, each group is resampled on its own.
    confidence_level : float, default=0.95
        The coverage of the interval.
    n_resamples : int, default=5000
        Bootstrap resamples of subjects.
    random_state : int, Generator or RandomState, optional
        Seeds the resampling.

    Returns
    -------
    PeakResult
        With ``latency`` and ``confidence_interval`` in seconds, and ``amplitude`` and
        ``amplitude_interval``.

    Examples
    --------
    >>> times = np.arange(30) / 100
    >>> noise = 0.01 * np.random.default_rng(0).standard_normal((12, 30))
    >>> kernels = noise - np.exp(-(((times - 0.104) / 0.03) ** 2))
    >>> round(peak_latency(kernels, times=times, mode="negative").latency, 3)
    0.104
    """
    check_choice(mode, "mode", MODES)
    n_resamples = check_count(n_resamples, "n_resamples")
    if check_positive(confidence_level, "confidence_level") >= 1:
        raise ValueError(f"confidence_level must be below 1, as 0.95 is; got {confidence_level}.")
    samples: list[tuple[Sample, np.ndarray, np.ndarray]] = []
    for source in [kernels] if baseline is None else [kernels, baseline]:
        read = read_kernels(source, times, subjects_first=True, ch_names=ch_names)
        window = find_window(read.times, tmin, tmax)
        values = select_channels(read, feature, channels, mode, ch_names)
        sample = Sample(values, read.subjects)
        if samples and paired is not False:
            sample = order_like(samples[0][0], sample)
        samples.append((sample, window, read.times[window]))
    present = [~np.isnan(sample.values).all(axis=(1, 2)) for sample, _, _ in samples]
    together = baseline is None or check_paired(samples[0][0], samples[1][0], paired)
    if together:
        present = [np.all(present, axis=0)] * len(samples)
    rng, n_subjects = as_generator(random_state), int(min(map(np.sum, present)))
    found, draws, counts = np.zeros(2), np.zeros((2, n_resamples)), None
    for sign, (sample, window, lags), kept in zip((1, -1), samples, present, strict=False):
        condition, size = _Condition(sample.values[kept][..., window], lags, mode), int(kept.sum())
        found += sign * condition.observed()
        if n_subjects > 1:
            if counts is None or not together:
                counts = rng.multinomial(size, np.full(size, 1 / size), size=n_resamples)
            draws += sign * condition.resampled(counts)
    latency, amplitude = found.tolist()
    if n_subjects == 1:
        return PeakResult(latency, amplitude, (np.nan, np.nan), np.empty(0))
    of_latency, of_amplitude = _intervals(amplitude, draws, n_subjects, confidence_level)
    return PeakResult(latency, amplitude, of_latency, draws[0], of_amplitude)
