"""Test scores, gains and kernels over subjects."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._inputs import is_info, is_tidy, read_adjacency, read_info, read_values, widen
from .._trf import holds_models, is_pooled, read_kernels
from .._utils import (
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_positive,
    mean_of_scored,
)
from ..exceptions import InferenceWarning
from ._clusters import TMap, cluster_test, pointwise_test


@dataclass(frozen=True, eq=False)
class GroupResult:
    """The result of :func:`group_test`. Arrays have the shape of one subject's values.

    Attributes
    ----------
    mean, statistic : float or ndarray
        The mean over subjects, and its t value.
    dof : int or ndarray
        The number of measured subjects, less 1.
    pvalue : float or ndarray
        Corrected as was asked. With cluster mass, a point has the p-value of its cluster, or 1.
        NaN where fewer than two subjects were measured.
    clusters : DataFrame
        One row for each cluster, the largest mass first: ``mass`` (the sum of t), ``pvalue``,
        ``n_channels``, ``channels``, and for kernels ``tmin`` and ``tmax`` (in samples along the
        lag axis if ``times`` is unknown). Empty for the other corrections.
    labels : ndarray of int
        The row of ``clusters`` that each point belongs to, or -1.
    null_distribution : ndarray
        The largest t, mass or enhanced value, as observed and then under each sign flip. Signs
        are not flipped if there is no cluster to test.
    ch_names : list of str or None
        The channels, if the input or the ``adjacency`` of its clusters named them.
    times : ndarray or None
        The lags in seconds, if known.
    """

    mean: Any = field(repr=False)
    statistic: Any
    dof: Any = field(repr=False)
    pvalue: Any
    clusters: pd.DataFrame = field(repr=False)
    labels: np.ndarray = field(repr=False)
    null_distribution: np.ndarray = field(repr=False)
    ch_names: list[str] | None = field(repr=False)
    times: np.ndarray | None = field(repr=False)

    @property
    def significant(self) -> Any:
        """Where ``pvalue`` is at most 0.05."""
        return self.pvalue <= 0.05


def _read(values: Any, feature: Any, times: Any, name: str) -> tuple[np.ndarray, Any, Any]:
    if is_pooled(values):
        raise ValueError(
            "The kernels of a PopulationTRF are shrunk toward each other, so they are not "
            "independent and cannot be tested over subjects. Pass a list with a model fitted to "
            "each subject alone."
        )
    if holds_models(values):
        kernels = read_kernels(values, times, subjects_first=True)
        return kernels.of_feature(feature), kernels.ch_names, kernels.times
    array, names = read_values(values, name)
    if not 1 <= array.ndim <= 4 or not array.size:
        raise ValueError(
            f"{name} has shape {array.shape}, not (n_subjects,), (n_subjects, n_channels) or "
            "(n_subjects, n_channels, n_lags)."
        )
    if feature is not None and array.ndim < 4:
        raise ValueError(f"{name} has shape {array.shape}, with no feature axis. Omit feature.")
    if array.ndim < 3:
        return array, names, None
    lags = np.arange(array.shape[-1]) if times is None else times
    kernels = read_kernels(array, lags, subjects_first=True)
    return kernels.of_feature(feature), None, None if times is None else kernels.times


def _subject_labels(values: Any) -> list[Any] | None:
    values = widen(values) if is_tidy(values) else values
    if isinstance(values, pd.DataFrame | pd.Series):
        return list(values.index)
    return list(values) if isinstance(values, dict) else None


def check_paired(values: Any, baseline: Any) -> None:
    """Raise if both label their subjects, and differently."""
    first, second = _subject_labels(values), _subject_labels(baseline)
    if not (first is None or second is None or first == second):
        raise ValueError(
            f"baseline has the subjects {second}, but they must be {first}, in that order."
        )


def _describe(
    clusters: list[np.ndarray], t: np.ndarray, pvalue: np.ndarray, names: Any, times: Any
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


def group_test(
    values: Any,
    baseline: Any = None,
    *,
    alternative: str,
    adjacency: Any = None,
    correction: str | None = "cluster",
    cluster_pvalue: float = 0.05,
    feature: Any = None,
    times: Any = None,
    n_permutations: int = 10_000,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    progress: bool = True,
) -> GroupResult:
    """Test scores, gains or kernels against zero over subjects, by flipping subjects' signs.

    The statistic is the one-sample t, or the paired t with a ``baseline``. Subjects must be
    independent: folds of one subject are not, nor are kernels shrunk toward a common one.
    A significant cluster shows that there is an effect, not where exactly it starts or ends.

    Parameters
    ----------
    values : array, DataFrame or list of fitted models
        Shape (n_subjects,), (n_subjects, n_channels), (n_subjects, n_channels, n_lags) or, with
        ``feature``, a stack of ``coef_``. NaN marks what a subject lacks. A table from
        :func:`compare_models` or :func:`partition_variance` stands for its gains or variances,
        and models for their kernels.
    baseline : like ``values``, optional
        The same subjects' values in another condition, to subtract.
    alternative : {"greater", "less", "two-sided"}
        Use ``"greater"`` for held-out scores and gains, because a useless predictor has a
        slightly negative gain, which is no finding. Use ``"two-sided"`` for kernels.
    adjacency : mne.Info, list of str, matrix of shape (n_channels, n_channels), or False
        Which channels are neighbours, for clusters and TFCE. MNE triangulates the positions in
        an ``Info``, or those of 10-05 names; named channels are matched by name. False forms
        clusters over lags only. Successive lags are always neighbours.
    correction : {"cluster", "tfce", "max", None}, default="cluster"
        Control of the family-wise error: cluster mass, threshold-free cluster enhancement
        (E = 0.5, H = 2, steps of 0.2 in t), the maximum t, or none. One value for each subject
        needs no correction and gets none.
    cluster_pvalue : float, default=0.05
        Points whose t passes this level form the clusters of ``correction="cluster"``.
    feature : int, str or list of them, optional
        Whose kernel to test, if there are several. A list is summed.
    times : array of shape (n_lags,), optional
        The lags of an array in seconds, to describe the clusters.
    n_permutations : int, default=10000
        Random sign flips. If there are no more possible ones than this, all are used.
    n_jobs : int, optional
        Parallel jobs. The result does not depend on it.
    random_state : int, Generator or RandomState, optional
        Seeds the sign flips.
    progress : bool, default=True
        Whether a long test shows a progress bar.

    Returns
    -------
    GroupResult
        With ``statistic``, ``pvalue``, ``significant`` and a table of ``clusters``.

    Examples
    --------
    >>> kernels = np.random.default_rng(0).standard_normal((10, 1, 30))
    >>> kernels[..., 10:15] += 3
    >>> times = np.arange(30) / 100
    >>> result = group_test(kernels, alternative="two-sided", times=times, random_state=0)
    >>> result.clusters[["tmin", "tmax"]].iloc[0].tolist()
    [0.1, 0.14]
    """
    check_choice(alternative, "alternative", ("greater", "less", "two-sided"))
    check_choice(correction, "correction", ("cluster", "tfce", "max", None))
    n_permutations = check_count(n_permutations, "n_permutations")
    if check_positive(cluster_pvalue, "cluster_pvalue") >= 0.5:
        raise ValueError(f"cluster_pvalue is a p-value below 0.5, not a t; got {cluster_pvalue}.")
    data, names, lags = _read(values, feature, times, "values")
    if baseline is not None:
        other, other_names, other_lags = _read(baseline, feature, times, "baseline")
        check_paired(values, baseline)
        renamed = not (names is None or other_names is None or names == other_names)
        moved = not (lags is None or other_lags is None or np.array_equal(lags, other_lags))
        if other.shape != data.shape or renamed or moved:
            raise ValueError(
                f"baseline (shape {other.shape}) must have the subjects, channels and lags of "
                f"values (shape {data.shape}), in the same order."
            )
        data = data - other
    shape, two_sided = data.shape[1:], alternative == "two-sided"
    sign = -1 if alternative == "less" else 1
    tmap = TMap(sign * data.reshape(len(data), -1))
    if not tmap.tested.any():
        raise ValueError(
            f"A group test needs two or more measured subjects along the first axis; got shape "
            f"{data.shape}. For a single subject, use permutation_test."
        )
    if len(data) < 6:
        warnings.warn(
            f"{len(data)} subjects allow only {2 ** len(data)} sign flips, so p-values are coarse "
            "and may be unable to reach 0.05. Test each subject with permutation_test.",
            InferenceWarning,
            stacklevel=2,
        )
    rng = as_generator(random_state)
    clusters: list[np.ndarray] = []
    if correction in ("max", None) or not shape:
        uncorrected, corrected, null = pointwise_test(
            tmap, two_sided=two_sided, n_permutations=n_permutations, rng=rng
        )
        pvalue = corrected if correction == "max" else uncorrected
    else:
        threshold = stats.t.isf(cluster_pvalue / (1 + two_sided), len(data) - 1)
        pvalue, clusters, null = cluster_test(
            tmap,
            read_adjacency(adjacency, shape[0], names),
            threshold=float(threshold) if correction == "cluster" else None,
            two_sided=two_sided,
            n_permutations=n_permutations,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
        )
        if names is None and adjacency is not None and is_info(adjacency):
            names = list(read_info(adjacency, shape[0], None).ch_names)
    t = np.where(tmap.tested, sign * tmap.t(tmap.data.sum(axis=0)), np.nan).reshape(shape)
    table, labels = _describe(clusters, t, pvalue, names, lags)
    return GroupResult(
        mean=mean_of_scored(data, axis=0),
        statistic=t[()],
        dof=np.maximum(tmap.counts - 1, 0).reshape(shape)[()],
        pvalue=np.where(tmap.tested, pvalue, np.nan).reshape(shape)[()],
        clusters=table,
        labels=labels,
        null_distribution=null,
        ch_names=names,
        times=lags,
    )
