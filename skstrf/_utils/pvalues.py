"""Permutation p-values, with one rule for ties."""

from typing import Any

import numpy as np

# Draws that are equal in theory differ by rounding: about 1e-16, times the terms in their sums.
_TIE = 1e-9


def tie_threshold(observed: Any, scale: Any = 1.0) -> Any:
    """Return the least value that ties with ``observed``, in a null of typical size ``scale``."""
    return observed - _TIE * np.nan_to_num(np.fmax(np.abs(observed), scale), posinf=0)


def permutation_pvalue(null: Any, observed: Any = None) -> np.ndarray:
    """Return the share of the draws that are at least as large as the observed value.

    Parameters
    ----------
    null : array of shape (n_draws, ...)
        The statistic under each arrangement, the true one first. Ties count against the observed
        value, and so do draws that are NaN.
    observed : array, optional
        Values to rank in a 1-D ``null``, such as that of a maximum. By default ``null[0]``.

    Returns
    -------
    ndarray
        Shaped like the observed values, and NaN where they are.
    """
    null = np.asarray(null, dtype=float)
    observed = null[0] if observed is None else observed
    threshold = tie_threshold(observed, np.median(np.abs(np.nan_to_num(null)), axis=0))
    if null.ndim == 1:
        n_below = np.searchsorted(np.sort(null), threshold)
    else:
        n_below = np.sum(null < threshold, axis=0)
    return np.where(np.isnan(observed), np.nan, (len(null) - n_below) / len(null))
