"""Test scores, gains and kernels over subjects."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ..._inputs import Adjacency, Labels, Selection, check_rate, read_adjacency
from ..._trf import KernelsLike
from ..._utils import (
    FloatOrArray,
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_positive,
    mean_of_scored,
)
from ...exceptions import InferenceWarning
from .clusters import Map, cluster_test, point_blocks, pointwise_test
from .design import SubjectDesign, read_design
from .linear_model import DesignMap, draw_rearrangements
from .samples import Sample, align, check_paired, order_like, read_sample
from .sign_flips import TMap, draw_signs

# The fewest with which a two-sided test can reach 0.05: 2 in 64 sign flips, or 2 in 70 splits.
_FEWEST_SUBJECTS, _FEWEST_IN_A_GROUP = 6, 4


@dataclass(frozen=True, eq=False)
class GroupResult:
    """The result of :func:`group_test`. Arrays have the shape of one subject's values.

    Attributes
    ----------
    mean : float or ndarray
        The mean over all subjects, less the baseline if that is paired.
    statistic, dof : float or ndarray
        t, or F for three or more groups, and the degrees of freedom of its denominator.
    pvalue : float or ndarray
        **Already corrected** for all channels and lags, by the method in ``correction``. This
        differs from the results of the other tests, whose ``pvalue`` is not corrected. With
        cluster mass, a point has the p-value of its cluster, or 1. NaN where too few subjects
        were measured.
    clusters : DataFrame
        One row for each cluster, the largest mass first: ``mass`` (the sum of t, or with a design
        of the equivalent z), ``pvalue``, ``n_channels``, ``channels``, and for kernels ``tmin``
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

    @property
    def significant(self) -> bool | np.ndarray:
        """Where ``pvalue``, corrected by ``correction``, is at most 0.05."""
        return self.pvalue <= 0.05


def _describe(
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


def _make_map(values: np.ndarray, *, sign: int, model: SubjectDesign | None) -> Map:
    return TMap(sign * values) if model is None else DesignMap(sign * values, model)


def _warn_if_few(n_subjects: int, model: SubjectDesign | None) -> None:
    if model is not None and model.groups.any():
        if (size := np.bincount(model.groups).min()) >= _FEWEST_IN_A_GROUP:
            return
        message = f"A group of {size} subjects shows little of its variance, so p-values are rough."
    elif n_subjects < _FEWEST_SUBJECTS:
        message = (
            f"{n_subjects} subjects allow only {2**n_subjects} sign flips, so p-values are coarse "
            "and may be unable to reach 0.05. Test each subject with permutation_test."
        )
    else:
        return
    warnings.warn(message, InferenceWarning, stacklevel=3)


def _two_groups(first: Sample, second: Sample) -> tuple[Sample, pd.Categorical]:
    """Stack two samples of different subjects, and label their rows."""
    codes = np.repeat([1, 0], [len(first.values), len(second.values)])
    stacked = replace(first, values=np.concatenate([first.values, second.values]), subjects=None)
    return stacked, pd.Categorical.from_codes(codes, ["baseline", "values"])


def group_test(
    values: KernelsLike | pd.DataFrame,
    baseline: KernelsLike | pd.DataFrame | None = None,
    *,
    alternative: str,
    design: pd.DataFrame | Labels | None = None,
    effect: str | tuple[str, Hashable, Hashable] | None = None,
    paired: bool | None = None,
    adjacency: Adjacency | None = None,
    max_distance: float | None = None,
    correction: str | None = "cluster",
    cluster_pvalue: float = 0.05,
    feature: Selection | None = None,
    times: ArrayLike | None = None,
    n_permutations: int = 10_000,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    progress: bool = True,
) -> GroupResult:
    """Test scores, gains or kernels over subjects: against zero, by group, or on a covariate.

    Without a ``design``, the statistic is the one-sample or paired t, and subjects' signs are
    flipped. With one, it is Welch's t or F for groups, or the t of a slope. The residuals of the
    nuisance columns are then both permuted (Freedman and Lane, 1983) and flipped, and the larger
    p-value counts, so that neither unequal variances nor skew inflate it.

    Subjects must be independent: folds of one subject are not, nor are kernels shrunk toward a
    common one. A significant cluster shows that there is an effect, not where it starts or ends.

    Parameters
    ----------
    values : array, DataFrame, or list or dict of fitted models
        Shape (n_subjects,), (n_subjects, n_channels), (n_subjects, n_channels, n_lags) or, with
        ``feature``, a stack of ``coef_``. NaN marks what a subject lacks, and named channels may
        differ between subjects. A table from :func:`compare_models` or
        :func:`partition_variance` stands for its gains or variances, and models for their kernels.
    baseline : like ``values``, optional
        The same subjects' values in another condition, to subtract; but see ``paired``. Subjects
        that both name are matched by name.
    alternative : {"greater", "less", "two-sided"}
        Use ``"greater"`` for held-out scores and gains against zero, because a useless predictor
        has a slightly negative gain, which is no finding. Use ``"two-sided"`` for kernels.
    design : DataFrame or Series, optional
        A row for each subject. If ``values`` names its subjects, they are looked up in a
        ``subject`` or ``participant_id`` column, or in the index; otherwise rows go in order.
        Numbers are covariates and labels are groups. Every column but ``effect`` is a nuisance.
    effect : str or (str, label, label), optional
        The column to test, if there are several. Of two groups, the first in sorted order is
        subtracted. ``("group", "patient", "control")`` tests patients minus controls, and leaves
        other groups out; a one-sided test of labels needs this form, or a Categorical.
    paired : bool, optional
        False makes ``baseline`` a group of other subjects, of any size. By default it is paired,
        with a warning if neither names nor values show that its rows are the same subjects.
    adjacency : mne.Info, list of str, positions, mne.SourceSpaces, matrix or False, optional
        Which channels are neighbours, for clusters and TFCE. MNE triangulates the scalp positions
        of an ``Info`` or of 10-05 names. ECoG and sEEG contacts, and positions (a montage, a
        table with ``x``, ``y`` and ``z``, a dict or an array), are joined by distance. Named
        channels are matched by name. False forms clusters over lags only, which are always joined.
    max_distance : float, optional
        How far apart neighbours may be, in the positions' unit (metres in MNE). By default 1.5
        times the spacing of the contacts.
    correction : {"cluster", "tfce", "max", "fdr", None}, default="cluster"
        Control of the family-wise error by cluster mass, threshold-free cluster enhancement
        (E = 0.5, H = 2, steps of 0.2) or the maximum statistic; control of the false discovery
        rate (Benjamini and Hochberg); or none. One value for each subject gets no correction.
    cluster_pvalue : float, default=0.05
        Points whose t passes this level form the clusters of ``correction="cluster"``.
    feature : int, str or list of them, optional
        Whose kernel to test, if there are several. A list is summed.
    times : array of shape (n_lags,), optional
        The lags of an array in seconds, to describe the clusters. With it and no neighbours in
        ``adjacency``, a 2-D array is one time course for each subject.
    n_permutations : int, default=10000
        Random draws. Without a design, all sign flips are used if there are no more than this.
    n_jobs : int, optional
        Parallel jobs. The result does not depend on it.
    random_state : int, Generator or RandomState, optional
        Seeds the draws.
    progress : bool, default=True
        Whether a long test shows a progress bar.

    Returns
    -------
    GroupResult
        With ``estimate``, ``statistic``, ``pvalue``, ``significant`` and a table of ``clusters``.
        ``pvalue`` is already corrected, unless ``correction`` is None.

    Examples
    --------
    >>> kernels = np.random.default_rng(0).standard_normal((10, 1, 30))
    >>> kernels[..., 10:15] += 3
    >>> times = np.arange(30) / 100
    >>> result = group_test(kernels, alternative="two-sided", times=times, random_state=0)
    >>> result.clusters[["tmin", "tmax"]].iloc[0].tolist()
    [0.1, 0.14]

    >>> scores = [0.11, 0.09, 0.12, 0.10, 0.13, 0.05, 0.08, 0.04, 0.06]
    >>> design = pd.DataFrame({"group": ["control"] * 5 + ["patient"] * 4})
    >>> result = group_test(scores, design=design, alternative="two-sided", random_state=0)
    >>> print(result.contrast, f"{result.estimate:.4f}", result.significant)
    patient - control -0.0525 True
    """
    check_choice(alternative, "alternative", ("greater", "less", "two-sided"))
    check_choice(correction, "correction", ("cluster", "tfce", "max", "fdr", None))
    n_permutations = check_count(n_permutations, "n_permutations")
    if check_positive(cluster_pvalue, "cluster_pvalue") >= 0.5:
        raise ValueError(f"cluster_pvalue is a p-value below 0.5, not a t; got {cluster_pvalue}.")
    read = partial(read_sample, over_channels=adjacency is not None and adjacency is not False)
    sample, shape = read(values, feature, times, "values")
    if baseline is not None:
        sample, other = align(sample, read(baseline, feature, times, "baseline")[0])
        shape = shape if sample.ch_names is None else sample.values.shape[1:]
        other = other if paired is False else order_like(sample, other)
        if check_paired(sample, other, paired):
            subjects = sample.subjects or other.subjects
            sample = replace(sample, values=sample.values - other.values, subjects=subjects)
        elif design is None:
            sample, design = _two_groups(sample, other)
        else:
            raise ValueError("With a design, pass all subjects as values and omit paired=False.")
    elif paired is not None:
        raise ValueError("paired says how values go with a baseline. Pass one, or omit paired.")
    data, names, model = sample.values.reshape(len(sample.values), -1), sample.ch_names, None
    two_sided, sign = alternative == "two-sided", -1 if alternative == "less" else 1
    if design is not None:
        model = read_design(design, effect, sample.subjects, len(data), one_sided=not two_sided)
        data = data[model.rows] if len(model.rows) < len(data) else data
    elif effect is not None:
        raise ValueError(f"effect={effect!r} names a column of design, which was not given.")
    is_f = model is not None and model.effect.shape[1] > 1
    two_sided &= not is_f

    blocks = [
        _make_map(block, sign=1, model=model).describe() | {"mean": mean_of_scored(block, axis=0)}
        for block in point_blocks(data)
    ]
    found = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    tested = ~np.isnan(found["statistic"])
    if not tested.any():
        raise ValueError(
            "A group test needs two or more measured subjects along the first axis, and in each "
            f"group; got shape {sample.values.shape}. For a single subject, use permutation_test."
        )
    _warn_if_few(len(data), model)
    check_rate(adjacency, sample.times)

    make_map, rng = partial(_make_map, sign=sign, model=model), as_generator(random_state)
    options: dict[str, Any] = {"two_sided": two_sided, "n_jobs": n_jobs, "progress": progress}
    correction, heights = correction if shape else None, found["statistic"]
    clusters: list[np.ndarray] = []
    if correction in ("cluster", "tfce"):
        neighbours, names = read_adjacency(adjacency, sample.values.shape[1], names, max_distance)
        tmap, law = make_map(data), stats.t(len(data) - 1)
        if model is not None:
            heights, law = sign * tmap.observed, stats.norm
        threshold = float(law.isf(cluster_pvalue / (1 + two_sided)))
        pvalue, clusters, null = cluster_test(
            tmap,
            neighbours,
            n_subjects=len(data),
            threshold=threshold if correction == "cluster" else None,
            n_permutations=n_permutations,
            rng=rng,
            **options,
        )
    else:
        if model is None:
            kinds = [draw_signs(n_permutations, len(data), two_sided, rng)]
        else:
            kinds = draw_rearrangements(n_permutations, len(data), rng)
        pvalue, corrected, null = pointwise_test(make_map, data, kinds, **options)
        if correction == "max":
            pvalue = corrected
        elif correction == "fdr":
            pvalue[tested] = stats.false_discovery_control(pvalue[tested])
    heights = heights.reshape(sample.values.shape[1:])
    table, labels = _describe(clusters, heights, pvalue, names, sample.times)
    found["pvalue"] = np.where(tested, pvalue, np.nan)
    fields: dict[str, Any] = {key: flat.reshape(shape)[()] for key, flat in found.items()}
    if model is None or is_f:
        fields |= {"estimate": None if is_f else fields["mean"], "correlation": None}
    return GroupResult(
        clusters=table,
        labels=labels.reshape(shape),
        null_distribution=null,
        ch_names=names,
        times=sample.times,
        contrast="mean" if model is None else model.contrast,
        correction=correction,
        **fields,
    )
