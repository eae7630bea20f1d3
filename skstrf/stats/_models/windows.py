"""Read the lag window and the sampling rate of any estimator or pipeline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import fft
from sklearn.base import BaseEstimator

from ..._trf import LaggedCCA, final_step
from ..._utils import check_choice, check_positive

# The columns and samples that suffice to see which signal leads.
_COLUMNS, _SAMPLES = 8, 2**16


def _steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    """List the model that an estimator ends in, and then a pipeline's steps from the last."""
    return [final_step(estimator), *(step for _, step in getattr(estimator, "steps", ())[::-1])]


def is_cca(model: BaseEstimator) -> bool:
    """Tell whether a model, pipeline or search ends in CCA."""
    return isinstance(final_step(model), LaggedCCA)


def lag_range(estimator: BaseEstimator) -> tuple[float, float] | None:
    """Return the first and last lag in seconds of whichever step has a lag window."""
    for step in _steps(estimator):
        ends: list[Any] = [getattr(step, name, None) for name in ("tmin", "tmax")]
        if all(end is not None for end in ends):
            tmin, tmax = (list(e.values()) if isinstance(e, Mapping) else e for e in ends)
            spill = (getattr(step, "basis", None) or 0) / 2
            # CCA lags its stimulus too, which widens the range of lags between the two.
            first = np.min(tmin) - spill - getattr(step, "stimulus_tmax", 0)
            return float(first), float(np.max(tmax) + spill - getattr(step, "stimulus_tmin", 0))
    return None


def read_sfreq(estimator: BaseEstimator, sfreq: float | None) -> float:
    """Return the rate of ``y``: as given, or that of the estimator's last step."""
    rates = (getattr(s, "sfreq_out", None) or getattr(s, "sfreq", None) for s in _steps(estimator))
    own = next((rate for rate in rates if rate is not None), None)
    if sfreq is None and own is None:
        raise ValueError("The estimator has no sfreq. Pass sfreq=, the rate of y in Hz.")
    if not (sfreq is None or own is None or np.isclose(sfreq, own)):
        raise ValueError(f"sfreq={sfreq} differs from the estimator's, {own}. Leave it out.")
    return check_positive(own if sfreq is None else sfreq, "sfreq")


def read_stimulus_side(estimator: BaseEstimator, stimulus_in: str | None) -> str:
    """Return "X" for a forward model and "y" for a decoder, and check a decoder's window."""
    check_choice(stimulus_in, "stimulus_in", ("X", "y", None))
    if is_cca(estimator):
        # It checks its own windows.
        return stimulus_in or "y"
    lags = lag_range(estimator)
    if stimulus_in == "y" and lags is not None and lags[1] > 2 * max(-lags[0], 0):
        raise ValueError(
            f"The decoder's lags, {lags[0]:g} to {lags[1]:g} s, read the recording before the "
            "stimulus, where there is no response to it. A decoder's lags are negative: for the "
            f"{lags[1]:g} s that follow, pass tmin={-lags[1]:g}, tmax={0 - lags[0]:g}."
        )
    return stimulus_in or ("y" if lags is not None and sum(lags) < 0 else "X")


def check_leads(
    estimator: BaseEstimator, x: list[np.ndarray], y: list[np.ndarray], sfreq: float
) -> None:
    """Raise if ``x`` plainly follows ``y`` though the lags have it lead, as a stimulus does."""
    if (lags := lag_range(estimator)) is None or lags[1] <= 2 * max(-lags[0], 0):
        return
    spectra = []
    for trials in (x, y):
        step = -(-trials[0].shape[1] // _COLUMNS)
        pairs = zip(trials, map(min, map(len, x), map(len, y)), strict=True)
        changes = np.nan_to_num(
            np.vstack([np.diff(t[:n, ::step].astype(float), axis=0) for t, n in pairs])
        )
        changes = changes[:_SAMPLES]
        spectra.append(
            fft.rfft(changes / np.maximum(np.linalg.norm(changes, axis=0), 1e-300), axis=0)
        )
    n = len(changes)
    energy = sum(
        np.sum(fft.irfft(a[:, None].conj() * spectra[1], n, axis=0) ** 2, axis=1)
        for a in spectra[0].T
    )
    excess, delay = np.array(energy) - np.median(energy), fft.fftfreq(n, sfreq / n)
    mirrored = (delay >= -lags[1]) & (delay < min(lags[0], 0))
    others = (delay >= lags[0]) | (delay < -2 * lags[1])
    if n > 10 * lags[1] * sfreq and excess[mirrored].max(initial=0) > 3 * excess[others].max():
        raise ValueError(
            f"X follows y, as a recording does, but the lags {lags[0]:g} to {lags[1]:g} s read X "
            f"before y. A decoder's lags are negative: pass tmin={-lags[1]:g}, "
            f"tmax={0 - lags[0]:g}. If X is the stimulus, state that with stimulus_in='X'."
        )
