"""Test scores, gains and kernels over subjects."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ..._inputs import Adjacency, Labels, Selection, check_rate, read_adjacency
from ..._trf import KernelsLike
from ..._utils import (
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_positive,
    mean_of_scored,
)
from ...exceptions import InferenceWarning
from .clusters import Map, cluster_test, point_blocks, pointwise_test
from .design import Effect, SubjectDesign, read_design, read_mean
from .linear_model import DesignMap, draw_rearrangements
from .result import GroupResult, describe_clusters
from .samples import Sample, align, check_paired, order_like, read_sample
from .sign_flips import TMap, draw_signs
from .within import make_contrasts, read_cells

# The fewest with which a two-sided test can reach 0.05: 2 in 64 sign flips, or 2 in 70 splits.
_FEWEST_SUBJECTS, _FEWEST_IN_A_GROUP = 6, 4


def _make_map(values: np.ndarray, *, sign: int, model: SubjectDesign | None) -> Map:
    return TMap(sign * values[:, 0]) if model is None else DesignMap(sign * values, model)


def _draw(
    count: int,
    n_subjects: int,
    model: SubjectDesign | None,
    mirrored: bool,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Return the draws of each kind of rearrangement that the model needs."""
    if model is not None and not model.tests_mean:
        return draw_rearrangements(count, n_subjects, rng)
    signs = draw_signs(count, n_subjects, mirrored, rng)
    if model is None:
        return [signs]
    return [np.stack(np.broadcast_arrays(np.arange(n_subjects), signs.astype(int)), axis=1)]


def _estimates(
    data: np.ndarray, model: SubjectDesign | None, mean: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the statistic and the effect's size at each point."""
    blocks = [_make_map(block, sign=1, model=model).describe() for block in point_blocks(data)]
    found = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    found["mean"] = mean_of_scored(mean, axis=0)
    estimate = found.setdefault("estimate", found["mean"])
    margin = stats.t.ppf(0.975, found["dof"]) * found.pop("error")
    return found | {"low": estimate - margin, "high": estimate + margin}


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
    within: pd.DataFrame | str | Sequence[str] | None = None,
    effect: Effect | None = None,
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
    """Test scores, gains or kernels over subjects: against zero, or by condition, group or age.

    Without a ``design``, the statistic is the one-sample or paired t, and subjects' signs are
    flipped. With one, it is Welch's t or F for groups, or the t of a slope. The residuals of the
    nuisance columns are then both permuted (Freedman and Lane, 1983) and flipped, and the larger
    p-value counts, so that neither unequal variances nor skew inflate it.

    With ``within``, that is done to each subject's differences between conditions. Three or more
    levels give the F of a repeated-measures ANOVA, and a p-value that needs no sphericity.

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
    within : DataFrame, str or list of str, optional
        Factors that vary within subjects. ``values`` then has a row for each subject and cell
        (a combination of levels), and this table describes those rows: ``subject``, and a column
        for each factor. If ``values`` is a table with these columns, name the factors instead.
        A subject who lacks a cell is left out. ``design`` must name its subjects.
    effect : str or (str, label, label), optional
        The column to test, if there are several. Of two groups, the first in sorted order is
        subtracted. ``("group", "patient", "control")`` tests patients minus controls, and leaves
        other groups out; a one-sided test of labels needs this form, or a Categorical.
        With ``within``, it may be a factor, or an interaction: ``"a:b"``, ``"a:group"`` or
        ``"a:b:group"``. Other factors are averaged over, and groups count alike (type III).
    paired : bool, optional
        False makes ``baseline`` a group of other subjects, of any size. By default it is paired,
        which is an error if neither names nor values show that its rows are the same subjects.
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
        Random draws. Unless a column of ``design`` is tested, all sign flips are used if there
        are no more than this.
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
    if within is not None:
        if baseline is not None:
            raise ValueError("With within, subtract the baseline first, or make it a level.")
        values, cells = read_cells(values, within)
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
    mean, names, model = sample.values.reshape(len(sample.values), -1), sample.ch_names, None
    two_sided, sign = alternative == "two-sided", -1 if alternative == "less" else 1
    data, subjects, own = mean[:, None], sample.subjects, None
    if within is not None:
        own = make_contrasts(mean, cells, effect, design, one_sided=not two_sided)
        data, subjects, effect = own.values, own.subjects, own.between
        mean = data[:, 0] if data.shape[1] == 1 else own.mean
    if own is not None and effect is None:
        if design is not None or data.shape[1] > 1:
            model = read_mean(design, subjects, len(data))
    elif design is not None:
        model = read_design(design, effect, subjects, len(data), one_sided=not two_sided)
        if len(model.rows) < len(data):
            data, mean = data[model.rows], mean[model.rows]
    elif effect is not None:
        raise ValueError(f"effect={effect!r} names a column of design, which was not given.")
    n_tested = 1 if model is None else model.effect.shape[1] * data.shape[1]
    has_column = model is not None and not model.tests_mean
    terms = ([] if own is None else own.names) + ([model.contrast] if model and has_column else [])

    found = _estimates(data, model, mean)
    tested = ~np.isnan(found["statistic"])
    if not tested.any():
        raise ValueError(
            "A group test needs two or more measured subjects along the first axis, and in each "
            f"group; got shape {sample.values.shape}. For a single subject, use permutation_test."
        )
    _warn_if_few(len(data), model)
    check_rate(adjacency, sample.times)

    make_map = partial(_make_map, sign=sign, model=model)
    kinds = _draw(n_permutations, len(data), model, two_sided, as_generator(random_state))
    two_sided &= n_tested == 1
    options: dict[str, Any] = {"two_sided": two_sided, "n_jobs": n_jobs, "progress": progress}
    correction, heights = correction if shape else None, found["statistic"]
    clusters: list[np.ndarray] = []
    if correction in ("cluster", "tfce"):
        neighbours, names = read_adjacency(adjacency, sample.values.shape[1], names, max_distance)
        tmap, law = make_map(data), stats.t(len(data) - 1)
        if model is not None:
            heights, law = sign * tmap.observed, stats.norm
        height = float(law.isf(cluster_pvalue / (1 + two_sided)))
        threshold = height if correction == "cluster" else None
        pvalue, clusters, null = cluster_test(
            tmap, neighbours, kinds, threshold=threshold, **options
        )
    else:
        pvalue, corrected, null = pointwise_test(make_map, data, kinds, **options)
        if correction == "max":
            pvalue = corrected
        elif correction == "fdr":
            pvalue[tested] = stats.false_discovery_control(pvalue[tested])
    heights = heights.reshape(sample.values.shape[1:])
    table, labels = describe_clusters(clusters, heights, pvalue, names, sample.times)
    found["pvalue"] = np.where(tested, pvalue, np.nan)
    fields: dict[str, Any] = {key: flat.reshape(shape)[()] for key, flat in found.items()}
    fields["confidence_interval"] = fields.pop("low"), fields.pop("high")
    if n_tested > 1:
        fields |= {"estimate": None, "confidence_interval": None}
    if n_tested > 1 or not has_column:
        fields["correlation"] = None
    return GroupResult(
        clusters=table,
        labels=labels.reshape(shape),
        null_distribution=null,
        ch_names=names,
        times=sample.times,
        contrast=" x ".join(f"({t})" for t in terms) if terms[1:] else next(iter(terms), "mean"),
        dof_numerator=n_tested,
        left_out=[] if own is None else own.left_out,
        correction=correction,
        **fields,
    )
