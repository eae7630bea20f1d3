"""Turn lag windows in seconds into lags in samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._engine import LagWindows
from .._utils import check_positive
from .names import match_prefixes
from .series import is_keyed

Seconds = float | Sequence[float] | np.ndarray | Mapping[str, float]

# A window past both limits was almost surely meant in milliseconds. Either alone is
# ordinary: fMRI has long windows of few lags, and brainstem responses the reverse.
_MAX_SECONDS = 10
_MAX_LAG = 2000


def _per_feature(value: Any, what: str, n_features: int, names: np.ndarray | None) -> np.ndarray:
    if is_keyed(value, what, names, "X"):
        value = value.to_dict()
    if isinstance(value, Mapping):
        keys = match_prefixes(list(value), names, what)
        if names is not None and None in keys:
            raise ValueError(
                f"{what} has no entry for the feature {names[keys.index(None)]!r}. Add one, or "
                'add the key "", which covers every other feature.'
            )
        value = [value[key] for key in keys]
    seconds = np.asarray(value)
    if seconds.dtype.kind not in "iuf" or not np.isfinite(seconds).all():
        raise ValueError(f"{what} must be given as finite numbers of seconds; got {value!r}.")
    if seconds.shape not in [(), (n_features,)]:
        raise ValueError(
            f"{what} has {seconds.size} values but X has {n_features} features. Give one number, "
            "or one for each feature."
        )
    return np.broadcast_to(seconds.astype(float), n_features)


def _to_samples(seconds: np.ndarray, sfreq: float, what: str) -> np.ndarray:
    extreme = seconds[np.abs(seconds).argmax()]
    if abs(extreme) >= _MAX_SECONDS and abs(extreme) * sfreq > _MAX_LAG:
        raise ValueError(
            f"{what}={extreme:g} is {abs(extreme) * sfreq:,.0f} samples at {sfreq:g} Hz. Times are "
            f"in seconds: if you meant milliseconds, pass {extreme / 1000:g}. A window that "
            f"reaches {_MAX_SECONDS} s may reach {_MAX_LAG} samples at most; downsample for more."
        )
    return np.round(seconds * sfreq).astype(int)


def lag_windows(
    tmin: Seconds,
    tmax: Seconds,
    sfreq: float,
    *,
    n_features: int,
    names: np.ndarray | None = None,
    basis: float | None = None,
) -> LagWindows:
    """Convert lag windows in seconds to whole samples.

    Both ends are rounded to the nearest sample and included. A positive lag means that the
    response follows the stimulus. ``basis`` is the length of a Hamming window in seconds.

    Examples
    --------
    >>> lag_windows(-0.01, 0.02, sfreq=100, n_features=1).lags
    array([-1,  0,  1,  2])
    """
    sfreq = check_positive(sfreq, "sfreq")
    start = _per_feature(tmin, "tmin", n_features, names)
    stop = _per_feature(tmax, "tmax", n_features, names)
    if (start > stop).any():
        feature = (start > stop).argmax()
        raise ValueError(
            f"tmin ({start[feature]:g} s) is above tmax ({stop[feature]:g} s) for feature "
            f"{feature}. Swap them: a decoder's window is, for example, tmin=-0.25, tmax=0."
        )
    last, first = _to_samples(stop, sfreq, "tmax"), _to_samples(start, sfreq, "tmin")
    if sfreq < 1 and (start < stop).any() and (first == last).all():
        raise ValueError(
            f"At sfreq={sfreq:g} Hz the window from {start.min():g} to {stop.max():g} s has only "
            "one lag. sfreq is in samples per second: if you gave the seconds between samples, "
            f"pass {1 / sfreq:g}. For one lag, make tmin equal to tmax."
        )
    taps = np.ones(1)
    if basis is not None and (width := check_positive(basis, "basis", allow_zero=True)):
        n_taps = max(2, _to_samples(np.array([width]), sfreq, "basis")[0])
        taps = np.hamming(n_taps)
    return LagWindows(first, last, taps / taps.sum())
