"""What a test over subjects returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..._utils import FloatOrArray


@dataclass(frozen=True, eq=False)
class GroupResult:
    """The result of :func:`group_test`. Arrays have the shape of one subject's values.

    Attributes
    ----------
    mean : float or ndarray
        The mean over all subjects, less the baseline if that is paired. With ``within``, it is
        the tested difference, or the mean over cells if no single difference is tested.
    statistic, dof : float or ndarray
        t, or F for three or more groups or levels, and the degrees of freedom of its denominator.
    pvalue : float or ndarray
        **Already corrected** for all channels and lags, by the method in ``correction``. This
        differs from the results of the other tests, whose ``pvalue`` is not corrected. With
        cluster mass, a point has the p-value of its cluster, or 1. NaN where too few subjects
        were measured.
    clusters : DataFrame
        One row for each cluster, the largest mass first: ``mass`` (the sum of t, or with a design
        or F of z), ``pvalue``, ``n_channels``, ``channels``, and for kernels ``tmin``
        and ``tmax`` (in samples along the lag axis if ``times`` is unknown). Empty for the other
        corrections.
    labels : ndarray of int
        The row of ``clusters`` that each point belongs to, or -1.
    null_distribution : ndarray
        The largest t (z with a design), mass or enhanced value: first as observed, then under
        the null. Nothing is drawn if there is no cluster to test.
    ch_names : list of str or None
        The channels in the arrays' order, if the input or the ``adjacency`` of its clusters named
        them.
    times : ndarray or None
        The lags in seconds, if known.
    contrast : str
        What was tested, such as ``"mean"``, ``"patient - control"`` or ``"slope of age"``.
    estimate : float, ndarray or None
        Its size in the values' units, with the nuisance columns held fixed. None for F.
    correlation : float, ndarray or None
        Pearson's r of the values and the tested column, once the nuisance columns are removed
        from both. None without a design, and for F.
    correction : str or None
        The correction that ``pvalue`` has; None if it has none.
    confidence_interval : tuple of float or of ndarray, or None
        The two-sided 95 % interval of ``estimate`` from t, at each point alone. None for F.
    effect_size : float or ndarray
        Cohen's d: ``estimate`` over the standard deviation of the subjects' values, or of their
        differences, about the model. A slope's is for one standard deviation of the covariate.
        For F it is partial eta squared.
    dof_numerator : int
        1 for t. Neither this nor ``dof`` is corrected for sphericity, which ``pvalue`` does not
        assume.
    left_out : list
        The subjects who lack a cell of ``within``, and so took no part.
    """

    mean: FloatOrArray = field(repr=False)
    statistic: FloatOrArray
    dof: FloatOrArray = field(repr=False)
    pvalue: FloatOrArray
    clusters: pd.DataFrame = field(repr=False)
    labels: np.ndarray = field(repr=False)
    null_distribution: np.ndarray = field(repr=False)
    ch_names: list[str] | None = field(repr=False)
    times: np.ndarray | None = field(repr=False)
    contrast: str = field(default="mean", repr=False)
    estimate: FloatOrArray | None = field(default=None, repr=False)
    correlation: FloatOrArray | None = field(default=None, repr=False)
    correction: str | None = None
    confidence_interval: tuple[FloatOrArray, FloatOrArray] | None = field(default=None, repr=False)
    effect_size: FloatOrArray = field(default=np.nan, repr=False)
    dof_numerator: int = field(default=1, repr=False)
    left_out: list[Hashable] = field(default_factory=list, repr=False)

    @property
    def significant(self) -> bool | np.ndarray:
        """Where ``pvalue``, corrected by ``correction``, is at most 0.05."""
        return self.pvalue <= 0.05


def describe_clusters(
    clusters: list[np.ndarray],
    t: np.ndarray,
    pvalue: np.ndarray,
    names: list[str] | None,
    times: np.ndarray | None,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Tabulate clusters, given as flat indices into ``t``, and label their points."""
    labels, rows = np.full(t.shape, -1), []
    for row, points in enumerate(
        sorted(clusters, key=lambda c: (pvalue[c[0]], -abs(t.flat[c].sum())))
    ):
        labels.flat[points] = row
        channels, lags = np.divmod(points, t.shape[1] if t.ndim == 2 else 1)
        members = [c if names is None else names[c] for c in np.unique(channels).tolist()]
        span = lags if times is None else times[lags]
        mass = t.flat[points].sum()
        rows.append((mass, pvalue[points[0]], len(members), members, span.min(), span.max()))
    table = pd.DataFrame(rows, columns=["mass", "pvalue", "n_channels", "channels", "tmin", "tmax"])
    return table if t.ndim == 2 else table.drop(columns=["tmin", "tmax"]), labels
