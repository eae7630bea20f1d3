"""Permutation p-values, with one rule for ties."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .checks import FloatOrArray

# Draws that are equal in theory differ by rounding: about 1e-16, times the terms in their sums.
_RELATIVE, _ABSOLUTE = 1e-9, 1e-12


def tie_threshold(observed: FloatOrArray, scale: FloatOrArray = 1.0) -> Any:
    """Return the least value that ties with ``observed``, a statistic in units of ``scale``."""
    return observed - _RELATIVE * np.nan_to_num(np.abs(observed), posinf=0) - _ABSOLUTE * scale


def permutation_pvalue(
    null: ArrayLike, observed: FloatOrArray | None = None, *, scale: FloatOrArray = 1.0
) -> np.ndarray:
    """Return the share of the draws that are at least as large as the observed value.

    Parameters
    ----------
    null : array of shape (n_draws, ...)
        The statistic under each arrangement, the true one first. Ties count against the observed
        value, and so do draws that are NaN.
    observed : array, optional
        Values to rank in a 1-D ``null``, such as that of a maximum. By default ``null[0]``.
    scale : float or array, default=1.0
        The size of the statistic, if it has a unit. r, t and accuracy have none.

    Returns
    -------
    ndarray
        Shaped like the observed values, and NaN where they are.
    """
    null = np.asarray(null, dtype=float)
    observed = null[0] if observed is None else observed
    threshold = tie_threshold(observed, scale)
    if null.ndim == 1:
        n_below = np.searchsorted(np.sort(null), threshold)
    else:
        n_below = np.sum(null < threshold, axis=0)
    return np.where(np.isnan(observed), np.nan, (len(null) - n_below) / len(null))
