"""Smooth, centre and scale the data, so that one step size suits every feature and channel."""

from dataclasses import dataclass

import numpy as np

from ..linear import Training


@dataclass(frozen=True)
class Scaled:
    """Series in normalised units, with all trials end to end.

    Attributes
    ----------
    values : ndarray of shape (n_series, n_rows)
    mean, scale : ndarray of shape (n_series,)
        What was subtracted, and then divided by. The scale of a flat series is 1.
    varies : ndarray of shape (n_series,)
        False for a series that is flat or was never measured.
    """

    values: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    varies: np.ndarray


@dataclass(frozen=True)
class ScaledData:
    """What is boosted. A column is one feature at one lag, and lags vary fastest.

    Attributes
    ----------
    x : Scaled
        The features, smoothed by the basis; 0 where that touched a NaN.
    y : Scaled
        The channels; NaN at every sample that is to be left out.
    pad : ndarray of shape (n_features,)
        The value of ``x`` outside a stretch.
    lags : ndarray of shape (n_lags,)
        The lags that carry weights, without the spill of the basis.
    spans : ndarray of shape (n_features, 2)
        The start and stop of each feature's own window, as indices into ``lags``.
    """

    x: Scaled
    y: Scaled
    pad: np.ndarray
    lags: np.ndarray
    spans: np.ndarray

    @property
    def n_columns(self) -> int:
        """Number of weights of one channel."""
        return len(self.pad) * len(self.lags)


def _join(trials: list[np.ndarray]) -> np.ndarray:
    """Copy trials into one array of shape (n_series, n_rows)."""
    joined = np.empty((trials[0].shape[1], sum(map(len, trials))))
    # Short blocks keep the transposition in the cache.
    blocks = [trial[i : i + 512].T for trial in trials for i in range(0, len(trial), 512)]
    return np.concatenate(blocks, axis=1, out=joined)


def _varies(values: np.ndarray) -> np.ndarray:
    """Find the series that vary by more than rounding error."""
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return high - low > 16 * np.finfo(float).eps * np.maximum(np.abs(low), np.abs(high))


def _normalise(values: np.ndarray, varies: np.ndarray, error: str) -> Scaled:
    """Centre and scale ``values`` in place."""
    mean, scale = np.zeros(len(values)), np.ones(len(values))
    for index, series in enumerate(values):
        measured = ~np.isnan(series) if np.isnan(series.sum()) else slice(None)
        if series[measured].size:
            mean[index] = series[measured].mean()
            series -= mean[index]
        if varies[index]:
            scale[index] = np.abs(series[measured]).mean()
            if error == "l2":
                # Squares of the data's own units could overflow or vanish.
                scale[index] *= np.sqrt(np.square(series[measured] / scale[index]).mean())
        series *= varies[index] / scale[index]
    return Scaled(values, mean, scale, varies)


def _smooth(x: np.ndarray, training: Training, outside: np.ndarray) -> None:
    """Convolve each trial with the basis in place, continuing it with the value ``outside``."""
    basis, (before, _) = training.windows.basis, training.windows.spill
    for series, value in zip(x, outside, strict=True):
        for trial in training.signal.split(series):
            trial[:] = np.convolve(trial - value, basis)[before : before + len(trial)] + value


def scale_data(training: Training, *, error: str, padding: str) -> ScaledData:
    """Bring validated data into the units and the layout that the runs use."""
    windows, outside = training.windows, training.signal.centre * (padding == "mean")
    features, channels = _join(training.x.arrays), _join(training.y.arrays)
    varies = _varies(features)
    if len(windows.basis) > 1:
        _smooth(features, training, outside)
        varies &= _varies(features)
    x = _normalise(features, varies, error)
    if training.signal.has_nan:
        features[np.isnan(features)] = 0
        channels[:, ~training.usable] = np.nan
    lags = np.arange(windows.first.min(), windows.last.max() + 1)
    return ScaledData(
        x=x,
        y=_normalise(channels, _varies(channels), error),
        pad=(outside - x.mean) / x.scale * varies,
        lags=lags,
        spans=np.column_stack([windows.first, windows.last + 1]) - lags[0],
    )
