"""Test a model against copies of itself that keep only what other features explain."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from .._inputs import (
    as_floats,
    as_patterns,
    count_items,
    match_rows,
    read_rdms,
)
from .._utils import (
    RandomState,
    as_generator,
    check_choice,
    check_count,
    permutation_pvalue,
    progress_bar,
)
from ._distances import UNLABELLED_METRICS, ConditionDesign, compute_rdm
from ._permutation import PermutationResult
from ._similarity import centre, check_comparison, model_scorer

_MIN_FREE = 5  # dimensions of the items that the covariates must leave; fewer test next to nothing
_BATCH_VALUES = 2**17  # draws x items x items held at once


def conditional_test(
    rdm: ArrayLike,
    features: ArrayLike,
    covariate_features: ArrayLike,
    *,
    metric: str = "correlation",
    method: str = "spearman",
    n_permutations: int = 5000,
    nan_policy: str = "raise",
    random_state: RandomState = None,
    progress: bool = True,
) -> PermutationResult:
    """Test whether a model's features fit an RDM beyond what other features explain of them.

    Partialling out a covariate's RDM cannot do this: distances are not linear in features, so a
    model that is only the covariate's features plus noise keeps a partial correlation. Here the
    features are regressed on the covariate's. Each draw keeps the fitted part, turns the residuals
    by a random rotation of the items, and computes the RDM and its score anew. The test is exact
    if the residuals are Gaussian and independent from item to item.

    Parameters
    ----------
    rdm : array-like of shape (n_pairs,) or (n_subjects, n_pairs)
        The measured RDM. For a stack, the statistic is the mean of the subjects' scores. Labelled
        RDMs are matched to the index of ``features``.
    features : array-like of shape (n_items, n_features)
        The model's features.
    covariate_features : array-like of shape (n_items,) or (n_items, n_covariate_features)
        What the model must add to, with at least 6 columns fewer than there are items. Give a
        category, or the items' runs, as columns of 0 and 1. Two DataFrames are matched by index.
    metric : {"correlation", "cosine", "sqeuclidean"}, default="correlation"
        The distance between rows of ``features``.
    method : str, default="spearman"
        A method of :func:`compare_rdms`.
    n_permutations : int, default=5000
        The number of random rotations.
    nan_policy : {"raise", "omit"}, default="raise"
        If ``rdm`` lacks cells, ``"omit"`` uses the rest.
    random_state : int, Generator or RandomState, default=None
        Seeds the rotations.
    progress : bool, default=True
        Show a progress bar if the test takes long.

    Returns
    -------
    PermutationResult
        ``statistic`` is the model's plain score, and ``pvalue`` is one-sided. The mean of
        ``null_distribution`` is the score that the covariate's features account for.

    Examples
    --------
    >>> from skstrf.rsa import compute_rdm
    >>> rng = np.random.default_rng(0)
    >>> sound, meaning, noise = rng.normal(size=(3, 40, 6))
    >>> rdm = compute_rdm(np.hstack([sound, meaning]) @ rng.normal(size=(12, 50)))
    >>> for model in [sound + meaning, sound + noise]:
    ...     print(conditional_test(rdm, model, sound, random_state=0).pvalue < 0.05)
    True
    False
    """
    check_choice(metric, "metric", UNLABELLED_METRICS)
    check_count(n_permutations, "n_permutations")
    (data,) = read_rdms({"rdm": rdm}, data=features).stacks
    values = as_patterns(features, "features")
    matched = match_rows(covariate_features, "covariate_features", features, "features")
    known = as_floats(matched, "covariate_features")
    known = as_patterns(known[:, None] if known.ndim == 1 else known, "covariate_features")
    n_items = len(values)
    if not len(known) == n_items == count_items(data.shape[1]):
        raise ValueError(
            f"rdm has {count_items(data.shape[1])} items, features has {n_items} rows and "
            f"covariate_features has {len(known)}. Each needs one row per item."
        )
    observed = compute_rdm(values, metric=metric)[None]
    valid = check_comparison(method, nan_policy, rdm=data, features=observed, covariates=data[:0])

    known = centre(known.T)
    known /= np.maximum(np.abs(known).max(axis=1, keepdims=True), np.finfo(float).tiny)
    free = linalg.null_space(np.vstack([np.ones(n_items), known]), rcond=1e-10)
    if free.shape[1] < _MIN_FREE:
        raise ValueError(
            f"With {n_items} items, {len(known)} covariate features explain any model. Reduce "
            f"them to their first principal components, at most {max(n_items // 2 - 1, 1)} or so."
        )
    if metric == "correlation":
        values, metric = centre(values), "cosine"
    if values.shape[1] > n_items:  # distances need only the items' inner products
        values = np.linalg.qr(values.T, mode="r").T
    residuals = free.T @ values
    fitted = values - free @ residuals

    design = ConditionDesign.from_labels(n_items, metric, None, None)
    score, rng = model_scorer(data, data[:0], method, valid), as_generator(random_state)
    scores = [score(design.distances(values[None, None])).mean(axis=1)]
    step = max(_BATCH_VALUES // n_items**2, 1)
    with progress_bar(total=n_permutations, desc="Rotations", enabled=progress) as bar:
        for start in range(0, n_permutations, step):
            size = min(step, n_permutations - start)
            copies = fitted + free @ _rotated(residuals, size, rng)
            scores.append(score(design.distances(copies[:, None])).mean(axis=1))
            bar.update(size)
    null = np.concatenate(scores)
    return PermutationResult(float(null[0]), float(permutation_pvalue(null)), null[1:])


def _rotated(residuals: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Multiply by ``size`` uniformly random orthogonal matrices, of which few columns matter."""
    triangle = np.linalg.qr(residuals, mode="r")
    frames, scales = np.linalg.qr(rng.standard_normal((size, len(residuals), len(triangle))))
    return (frames * np.sign(scales.diagonal(axis1=1, axis2=2))[:, None]) @ triangle
