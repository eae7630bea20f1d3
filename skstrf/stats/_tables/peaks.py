"""Find the peaks of kernels, and measure them in each subject."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._inputs import Selection, Sensors
from ..._trf import Kernels, KernelsLike, global_field_power, read_kernels
from ..._utils import check_choice, mean_of_scored

MODES = ("gfp", "positive", "negative")


def select_channels(
    kernels: Kernels, feature: Selection | None, channels: Selection | None, mode: str, info: Any
) -> np.ndarray:
    """Return (n_subjects, n_channels, n_lags), with one channel unless ``mode`` is GFP."""
    picks = kernels.find_channels(channels)
    values = kernels.of_feature(feature)[:, picks]
    if hasattr(info, "get_channel_types") and kernels.ch_names:
        types = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
        kinds = {types[kernels.ch_names[pick]] for pick in picks}
        if len(kinds) > 1 and kinds & {"mag", "grad"}:
            raise ValueError(
                f"The channels mix the types {sorted(kinds)}, whose units differ, so the largest "
                "numbers would make the peak. Pass those of one type as channels=."
            )
    if channels is None and mode != "gfp" and values.shape[1] > 1:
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


def as_curves(values: np.ndarray, mode: str) -> np.ndarray:
    """Reduce what :func:`select_channels` gives, or means of it, to (n_rows, n_lags)."""
    return global_field_power(values) if mode == "gfp" else values[:, 0]


def find_window(lags: np.ndarray, tmin: float | None, tmax: float | None) -> np.ndarray:
    """Return the positions of the lags from ``tmin`` to ``tmax``."""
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
    return window


def interpolate(heights: np.ndarray, top: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Time each row's peak by a parabola through sample ``top`` and its neighbours, if any."""
    rows, last = np.arange(len(heights)), len(times) - 1
    before, peak, after = (heights[rows, np.clip(top + k, 0, last)] for k in (-1, 0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        offset = np.nan_to_num(0.5 * (before - after) / (before - 2 * peak + after))
    return np.interp(top + offset * ((top > 0) & (top < last)), np.arange(len(times)), times)


def _read_window(name: str, window: Any, mode: str) -> tuple[float, float, str]:
    parts: list[Any] = [*window, mode] if isinstance(window, tuple | list | np.ndarray) else []
    if len(parts) not in (3, 4) or not all(isinstance(end, Real) for end in parts[:2]):
        raise ValueError(
            f"The window {name!r} must be (tmin, tmax) or (tmin, tmax, mode), such as "
            f'(0.08, 0.15, "negative"); got {window!r}.'
        )
    return parts[0], parts[1], check_choice(parts[2], f"The mode of {name!r}", MODES)


def measure_peaks(
    kernels: KernelsLike,
    windows: Mapping[str, tuple[float, float] | tuple[float, float, str]],
    *,
    mode: str = "gfp",
    channels: Selection | None = None,
    feature: Selection | None = None,
    times: ArrayLike | None = None,
    ch_names: Sensors | None = None,
) -> pd.DataFrame:
    """Measure the latency and amplitude of named peaks in each subject's kernel.

    A peak is the largest local extremum of the right sign in its window. A slope that is merely
    largest at the window's end is none, nor is a dip that stays above zero. Noise enlarges a
    peak, so compare groups that differ in noise by ``mean_amplitude`` of a signed window.

    Parameters
    ----------
    kernels : fitted model, list or dict of them, or array
        As for :func:`peak_latency`. The keys of a dict name the subjects.
    windows : dict
        From each peak's name to ``(tmin, tmax)`` in seconds, both included, or to
        ``(tmin, tmax, mode)``.
    mode : {"gfp", "positive", "negative"}, default="gfp"
        For windows without their own: the peak of the global field power, or of the mean over
        ``channels``.
    channels, feature, times, ch_names
        As for :func:`peak_latency`.

    Returns
    -------
    DataFrame
        A row for each ``subject`` and ``peak``, with its ``mode``. ``latency`` is in seconds,
        interpolated up to half a sample from the peak's but never past the window, and
        ``amplitude`` is the value at that sample; both are NaN if there is no such peak.
        ``mean_amplitude`` is the window's mean.

    Examples
    --------
    >>> times = np.arange(30) / 100
    >>> kernels = {"S1": np.sin(times * 45), "S2": 2 * np.sin(times * 40)}
    >>> table = measure_peaks(kernels, {"N1": (0.08, 0.15, "negative")}, times=times)
    >>> table[["subject", "peak", "latency", "amplitude"]].round(3)
      subject peak  latency  amplitude
    0      S1   N1    0.105     -0.978
    1      S2   N1    0.118     -1.992
    """
    check_choice(mode, "mode", MODES)
    if not isinstance(windows, Mapping) or not windows:
        raise TypeError('windows must be a dict, such as {"N1": (0.08, 0.15, "negative")}.')
    read = read_kernels(kernels, times, subjects_first=True, ch_names=ch_names)
    rows, tables = np.arange(len(read.values)), []
    for name, given in windows.items():
        tmin, tmax, kind = _read_window(name, given, mode)
        window = find_window(read.times, tmin, tmax)
        curves = as_curves(select_channels(read, feature, channels, kind, ch_names), kind)
        heights = -curves if kind == "negative" else curves
        padded = np.pad(heights, ((0, 0), (1, 1)), constant_values=np.nan)
        is_peak = (heights > padded[:, :-2]) & (heights >= padded[:, 2:]) & (heights > 0)
        top = window[np.where(is_peak, heights, 0)[:, window].argmax(axis=1)]
        found = is_peak[rows, top]
        columns = {
            "subject": read.subjects or rows,
            "peak": [name] * len(rows),
            "mode": kind,
            "latency": np.where(
                found, np.clip(interpolate(heights, top, read.times), tmin, tmax), np.nan
            ),
            "amplitude": np.where(found, curves[rows, top], np.nan),
            "mean_amplitude": mean_of_scored(curves[:, window], axis=1),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
