"""Test RDM similarity by permuting stimulus identity."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform

from .._inputs import encode_labels
from .._utils import (
    FloatOrArray,
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_flag,
    permutation_pvalue,
    progress_bar,
)
from ._rdm_labels import read_rdms
from ._rdms import RDMs, count_items, drop_single
from ._similarity import COSINE, KENDALL, check_comparison, embed, similarity

_BATCH_CELLS = 2**16  # permutations x pairs held at once; small enough to stay in cache

# Maps permutations (n, n_items) to scores (n, n_models).
Scorer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class RDMPermutationResult:
    """The result of :func:`permutation_test` or :func:`conditional_test`.

    One model, not in a stack, has no model axis.

    Attributes
    ----------
    statistic : float or ndarray of shape (n_models,)
        The observed similarity, averaged over subjects.
    pvalue : float or ndarray of shape (n_models,)
        ``(1 + n_as_extreme) / (1 + n_permutations)``. **Not corrected** for the number of models.
    null_distribution : ndarray of shape (n_permutations, n_models)
        The statistic under each permutation. All models share the permutations.
    """

    statistic: FloatOrArray
    pvalue: FloatOrArray
    null_distribution: np.ndarray = field(repr=False)


def permutation_test(
    rdm: ArrayLike,
    models: RDMs,
    *,
    method: str = "spearman",
    n_permutations: int = 5000,
    blocks: ArrayLike | None = None,
    alternative: str = "greater",
    covariates: ArrayLike | None = None,
    assume_linear: bool = False,
    nan_policy: str = "raise",
    random_state: RandomState = None,
    progress: bool = True,
) -> RDMPermutationResult:
    """Test whether model RDMs fit an RDM better than they do with the items relabelled.

    Each permutation reorders rows and columns together, so the null keeps the dependence
    between cells that share an item. Memory does not grow with permutations times pairs.

    Parameters
    ----------
    rdm : array-like of shape (n_pairs,) or (n_subjects, n_pairs)
        The measured RDM. For a stack, the statistic is the mean of the subjects' scores, and
        all subjects get the same permutation.
    models : array-like of shape (n_pairs,) or (n_models, n_pairs)
        The model RDMs, or a dictionary of them. Labelled RDMs are matched by item, as in
        :func:`compare_rdms`.
    method : str, default="spearman"
        A method of :func:`compare_rdms`. Kendall's taus are by far the slowest.
    n_permutations : int, default=5000
        The number of random permutations.
    blocks : array-like of shape (n_items,), default=None
        One label per item, in the RDM's order, such as its run. Items are exchanged only within
        a block. By default they are exchanged freely. A Series is matched to labelled RDMs by
        its index.
    alternative : {"greater", "less", "two-sided"}, default="greater"
        ``"two-sided"`` compares absolute values. With ``blocks``, or a cosine, the null is not
        centred on zero, so distances from its mean are compared instead.
    covariates : array-like of shape (n_pairs,) or (n_covariates, n_pairs), default=None
        RDMs to partial out, for ``"spearman"`` or ``"corr"``. Each model's residual is permuted
        and the partial correlation is computed anew (double semi-partialling). Items are exchanged
        only within the categories of a covariate from :func:`categorical_rdm`.
    assume_linear : bool, default=False
        States that a model which resembles a covariate shares nothing with it but a linear part
        of that RDM. Without this such a model is refused: use :func:`conditional_test`.
    nan_policy : {"raise", "omit"}, default="raise"
        If RDMs lack different cells, ``"omit"`` uses the cells that all of them have. Items
        with no measured cell are dropped. If permuting moves the remaining gaps, the models
        themselves are permuted and each comparison is made from scratch, which is slower.
    random_state : int, Generator or RandomState, default=None
        Seeds the permutations.
    progress : bool, default=True
        Show a progress bar if the test takes long.

    Returns
    -------
    RDMPermutationResult
        With ``statistic``, ``pvalue`` (not corrected) and ``null_distribution``.

    Examples
    --------
    >>> from skstrf.rsa import compute_rdm, scalar_rdm
    >>> rng = np.random.default_rng(0)
    >>> size = rng.normal(size=20)
    >>> patterns = np.outer(size, rng.normal(size=50)) + rng.normal(size=(20, 50))
    >>> rdm = compute_rdm(patterns, metric="sqeuclidean")
    >>> permutation_test(rdm, scalar_rdm(size), n_permutations=999, random_state=0).pvalue
    0.001
    """
    given = read_rdms({"rdm": rdm, "models": models, "covariates": covariates})
    (data, predicted, nuisance), single = given.stacks, given.is_single("models")
    check_count(n_permutations, "n_permutations")
    check_choice(alternative, "alternative", ("greater", "less", "two-sided"))
    valid = check_comparison(method, nan_policy, rdm=data, models=predicted, covariates=nuisance)
    codes = read_blocks(given.per_item(blocks, "blocks"), count_items(len(valid)))

    present = squareform(valid).any(axis=0)
    if not present.all():
        cells = squareform(np.outer(present, present), checks=False)
        data, predicted, nuisance = data[:, cells], predicted[:, cells], nuisance[:, cells]
        valid, codes = valid[cells], codes[present]
    if np.bincount(codes).max() < 2:
        raise ValueError(
            "Every item is alone in its block, so nothing can be permuted. blocks must name "
            "groups of exchangeable items, such as runs."
        )

    codes, others = _within_categories(codes, nuisance)
    check_covariates(predicted, others, assume_linear)

    linear = method not in KENDALL and _gaps_stay_in_place(valid, codes)
    score = (_dot_scorer if linear else _plain_scorer)(data, predicted, nuisance, method, valid)
    statistic = score(np.arange(len(codes))[None])[0]
    null = sample_null(score, codes, n_permutations, random_state, progress)

    centred = method not in COSINE and codes.min() == codes.max()
    pvalue = _pvalues(statistic, null, alternative, centred)
    return RDMPermutationResult(
        *(drop_single(values, single) for values in (statistic, pvalue, null))
    )


def _categories(rdm: np.ndarray) -> np.ndarray | None:
    """Return each item's category, if the RDM says no more than whether two items share one."""
    if len(np.unique(rdm)) > 2 or np.isnan(rdm).any():
        return None
    apart = squareform(rdm > rdm.min())
    codes = apart.argmin(axis=1)
    return codes if np.array_equal(apart, codes[:, None] != codes) else None


def _within_categories(codes: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the blocks by categorical covariates, which is exact, and return the others."""
    absorbed = np.zeros(len(covariates), bool)
    for index, rdm in enumerate(covariates):
        if (categories := _categories(rdm)) is not None:
            split = np.unique(codes * len(codes) + categories, return_inverse=True)[1]
            # Blocks of fewer than two items on average leave too little to permute.
            absorbed[index] = 2 * (split.max() + 1) <= len(split)
            codes = split if absorbed[index] else codes
    return codes, covariates[~absorbed]


def check_covariates(models: np.ndarray, covariates: np.ndarray, assume_linear: bool) -> None:
    """Raise if a model resembles a covariate, so that a test of its partial score is too liberal.

    What model and brain share through the covariate's features is not linear in its RDM, and
    need not be in it at all. Categories are the exception: their RDM has only two values.
    """
    check_flag(assume_linear, "assume_linear")
    for covariate in () if assume_linear else covariates:
        if _categories(covariate) is not None:
            continue
        stack = np.vstack([covariate, models])
        stack = np.where(np.isnan(stack), np.nanmedian(stack, axis=1, keepdims=True), stack)
        test = permutation_test(
            stack[0], list(stack[1:]), n_permutations=199, random_state=0, progress=False
        )
        if np.min(test.pvalue) < 0.01:
            raise ValueError(
                f"Model {np.argmin(test.pvalue)} resembles a covariate. Partialling out that RDM "
                "leaves some of what they share, so a model that adds nothing would often be "
                "significant. Pass their features to conditional_test. If they share only a linear "
                "part of the RDM, state that with assume_linear=True."
            )


def read_blocks(blocks: ArrayLike | None, n_items: int) -> np.ndarray:
    """Return each item's block as a code. Without blocks, all items are in one."""
    return np.zeros(n_items, int) if blocks is None else encode_labels(blocks, n_items, "blocks")[1]


def sample_null(
    score: Scorer, codes: np.ndarray, n_permutations: int, random_state: RandomState, progress: bool
) -> np.ndarray:
    """Score random permutations within blocks, a batch at a time."""
    rng, batches = as_generator(random_state), []
    step = max(_BATCH_CELLS // math.comb(len(codes), 2), 1)
    with progress_bar(total=n_permutations, desc="Permutations", enabled=progress) as bar:
        for start in range(0, n_permutations, step):
            batches.append(score(draw_permutations(codes, min(step, n_permutations - start), rng)))
            bar.update(len(batches[-1]))
    return np.concatenate(batches)


def draw_permutations(codes: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draw permutations, one a row, that keep each item within its block."""
    permutations = np.empty((n_draws, len(codes)), np.intp)
    shuffled = np.argsort(2 * codes + rng.random(permutations.shape), axis=1)
    permutations[:, np.argsort(codes, kind="stable")] = shuffled
    return permutations


def _gaps_stay_in_place(valid: np.ndarray, codes: np.ndarray) -> bool:
    """Say whether a pair's two blocks alone decide if it was measured."""
    if valid.all():
        return True
    first, second = (codes[index] for index in np.triu_indices(len(codes), 1))
    kinds = np.minimum(first, second) * (codes.max() + 1) + np.maximum(first, second)
    return not np.intersect1d(kinds[valid], kinds[~valid]).size


def _dot_scorer(
    data: np.ndarray, models: np.ndarray, covariates: np.ndarray, method: str, valid: np.ndarray
) -> Scorer:
    """Rank and normalise once; a permutation then costs one gather and one product."""
    subjects, targets, basis = embed((data, models), covariates, method, valid)
    # The mean of the subjects' dot products is the dot product of their mean.
    moving, fixed = np.zeros((1 + len(basis), len(valid))), np.zeros((len(models), len(valid)))
    moving[:, valid], fixed[:, valid] = np.vstack([subjects.mean(axis=0), basis]), targets
    squares = [squareform(vector).ravel() for vector in moving]
    n_items = count_items(len(valid))
    row_lengths, second = np.arange(n_items)[::-1], np.triu_indices(n_items, 1)[1]

    def score(permutations: np.ndarray) -> np.ndarray:
        cells = np.repeat(permutations * n_items, row_lengths, axis=1)
        cells += permutations.take(second, axis=1)
        product, *overlaps = (square.take(cells) @ fixed.T for square in squares)
        # A permuted residual overlaps the covariates again; only the rest of it counts.
        remainder = 1 - sum(overlap**2 for overlap in overlaps)
        return np.clip(product / np.sqrt(np.where(remainder > 1e-12, remainder, np.inf)), -1, 1)

    return score


def _plain_scorer(
    data: np.ndarray, models: np.ndarray, covariates: np.ndarray, method: str, valid: np.ndarray
) -> Scorer:
    """Compare from scratch, on the cells that the data and the permuted models share."""
    n_items = count_items(len(valid))
    first, second = np.triu_indices(n_items, 1)
    cell_of = squareform(np.arange(len(valid)))
    measured = ~(np.isnan(data).any(axis=0) | np.isnan(covariates).any(axis=0))
    modelled = ~np.isnan(models).any(axis=0)

    def score(permutations: np.ndarray) -> np.ndarray:
        scores = np.empty((len(permutations), len(models)))
        # Moving the models by the inverse equals moving the data and covariates.
        for row, inverse in zip(scores, np.argsort(permutations, axis=1), strict=True):
            cells = cell_of[inverse[first], inverse[second]]
            shared = measured & modelled[cells]
            if shared.sum() < 3 + len(covariates):
                raise ValueError(
                    "A permutation leaves too few pairs that are measured in both the RDM and the "
                    "models. Give the models a value for every pair and pass nan_policy='omit', "
                    "or choose blocks that keep the gaps in place."
                )
            row[:] = similarity(data, models[:, cells], covariates, method, shared).mean(axis=0)
        return scores

    return score


def _pvalues(
    statistic: np.ndarray, null: np.ndarray, alternative: str, centred: bool
) -> np.ndarray:
    values = np.vstack([statistic, null])
    if alternative == "two-sided":
        values = np.abs(values if centred else values - values.mean(axis=0))
    elif alternative == "less":
        values = -values
    return permutation_pvalue(values)
