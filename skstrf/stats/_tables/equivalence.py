"""Test that an effect is too small to matter."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..._utils import FloatOrArray


@dataclass(frozen=True, eq=False)
class EquivalenceResult:
    """The result of :func:`equivalence_test`, with one value per column of its input.

    Attributes
    ----------
    mean, standard_error : float or ndarray
        The mean of the values and its standard error.
    dof : int
        The degrees of freedom.
    pvalue : float or ndarray
        The larger of the two one-sided p-values. **Not corrected** for the number of columns.
    confidence_interval : tuple of float or of ndarray
        The 90 % interval of the mean. It lies inside the bounds exactly when ``pvalue < 0.05``.
    """

    mean: FloatOrArray
    standard_error: FloatOrArray
    dof: int
    pvalue: FloatOrArray
    confidence_interval: tuple[FloatOrArray, FloatOrArray]


def equivalence_test(
    values: ArrayLike, *, bound: float | tuple[float, float] = 0.05
) -> EquivalenceResult:
    """Test that a mean lies within bounds, by two one-sided t tests (TOST).

    A small p-value is evidence *for* a negligible effect. The values must be independent, such
    as one per subject; values that share subjects or stimuli give too small a p-value.

    Parameters
    ----------
    values : array-like of shape (n_observations,) or (n_observations, n_tests)
        At least two finite values per test. For paired data, pass the differences.
    bound : float or (float, float), default=0.05
        The largest effect that counts as negligible, in the values' units, or the lower and
        upper bound. Choose it before seeing the data.

    Returns
    -------
    EquivalenceResult
        With ``pvalue``, ``mean``, ``standard_error``, ``dof`` and ``confidence_interval``.
        Values that are all equal say nothing about their spread, and give a p-value of NaN.

    Examples
    --------
    >>> result = equivalence_test([0.01, -0.02, 0.0, 0.015, -0.005, 0.02], bound=0.05)
    >>> print(f"{result.pvalue:.4f}")
    0.0003
    """
    data, limits = np.asarray(values, dtype=float), np.asarray(bound, dtype=float)
    if data.ndim not in (1, 2) or len(data) < 2:
        raise ValueError(
            "values must have shape (n_observations,) or (n_observations, n_tests), with at "
            f"least 2 observations; got {data.shape}."
        )
    if not np.isfinite(data).all():
        raise ValueError(
            f"Observation {np.argwhere(~np.isfinite(data))[0, 0]} is NaN or infinite. Drop the "
            "observations that are missing."
        )
    if limits.ndim == 0:
        limits = np.array([-limits, limits])
    if limits.shape != (2,) or not np.isfinite(limits).all() or limits[0] >= limits[1]:
        raise ValueError(f"bound must be a positive number or (lower, upper); got {bound!r}.")
    mean, error, dof = data.mean(axis=0), stats.sem(data), len(data) - 1
    clearance = np.minimum(mean - limits[0], limits[1] - mean)
    pvalue = stats.t.sf(clearance / np.where(np.ptp(data, axis=0) > 0, error, np.nan), dof)
    margin = stats.t.ppf(0.95, dof) * error
    return EquivalenceResult(mean, error, dof, pvalue, (mean - margin, mean + margin))
