"""Test what a model's features add to other features."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.spatial.distance import squareform

from .._utils import RandomState, check_count, permutation_pvalue
from ._permutation import RDMPermutationResult, Scorer, read_blocks, sample_null
from ._rdm_labels import match_rows, read_rdms
from ._rdms import as_floats, as_patterns, count_items
from ._similarity import centre, unit_rows

_MIN_FREE = 5  # dimensions of the items that the covariates must leave; fewer test next to nothing
_ROUNDING = 1e-10  # a remainder below this share of the whole is rounding error


def conditional_test(
    rdm: ArrayLike,
    features: ArrayLike,
    covariate_features: ArrayLike,
    *,
    n_permutations: int = 5000,
    blocks: ArrayLike | None = None,
    random_state: RandomState = None,
    progress: bool = True,
) -> RDMPermutationResult:
    """Test whether a model's features fit an RDM beyond what other features explain.

    Partialling out a covariate's RDM cannot do this: distances are not linear in features, so a
    model that is only the covariate's features plus noise keeps a partial correlation. Here the
    covariate's *features* are regressed out of the model's features, and out of the inner products
    of patterns that the RDM implies. The statistic is the cosine between the two remaining
    matrices of inner products, each less the part that independent noise gives. The null permutes
    the rows of the model's residuals and regresses anew.

    Parameters
    ----------
    rdm : array-like of shape (n_pairs,) or (n_subjects, n_pairs)
        The measured RDM, by any metric of :func:`compute_rdm`, without NaN. For a stack, the
        statistic is the mean over subjects. Labelled RDMs are matched to the index of ``features``.
    features : array-like of shape (n_items,) or (n_items, n_features)
        The model's features. Each counts by its variance, so standardise them if units differ.
    covariate_features : array-like of shape (n_items,) or (n_items, n_covariate_features)
        What the model must add to, with at least 6 columns fewer than there are items. Give a
        category as columns of 0 and 1. Only linear effects of these columns are removed. Two
        DataFrames are matched by their index.
    n_permutations : int, default=5000
        The number of random permutations.
    blocks : array-like of shape (n_items,), default=None
        One label per item, such as its run. Blocks join the covariates, and items are exchanged
        only within a block.
    random_state : int, Generator or RandomState, default=None
        Seeds the permutations.
    progress : bool, default=True
        Show a progress bar if the test takes long.

    Returns
    -------
    RDMPermutationResult
        ``statistic`` lies between -1 and 1, and near 0 if the model adds nothing. ``pvalue`` is
        one-sided.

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
    check_count(n_permutations, "n_permutations")
    given = read_rdms({"rdm": rdm}, data=features)
    (data,), values = given.stacks, _columns(features, "features")
    matched = match_rows(covariate_features, "covariate_features", features, "features")
    known = _columns(matched, "covariate_features")
    n_items = count_items(data.shape[1])
    if not len(known) == len(values) == n_items:
        raise ValueError(
            f"rdm has {n_items} items, features has {len(values)} rows and covariate_features has "
            f"{len(known)}. Each needs one row per item."
        )
    if np.isnan(data).any():
        raise ValueError("A conditional test needs every pair. Drop the items that have NaN.")
    codes = read_blocks(
        match_rows(given.per_item(blocks, "blocks"), "blocks", features, "features"), n_items
    )
    columns = np.vstack([known.T, codes == np.unique(codes)[:, None]])
    basis = linalg.orth(np.vstack([unit_rows(centre(columns)), np.ones(n_items)]).T, _ROUNDING)
    if n_items - basis.shape[1] < _MIN_FREE:
        raise ValueError(
            f"With {n_items} items, {basis.shape[1] - 1} covariate features and blocks explain any "
            "model. Reduce the features to their first few principal components."
        )
    score = _residual_scorer(data, centre(values.T).T, basis)
    statistic = score(np.arange(n_items)[None])
    null = sample_null(score, codes, n_permutations, random_state, progress)
    pvalue = permutation_pvalue(np.vstack([statistic, null]))
    return RDMPermutationResult(statistic.item(), pvalue.item(), null[:, 0])


def _columns(values: ArrayLike, name: str) -> np.ndarray:
    array = as_floats(values, name)
    return as_patterns(array[:, None] if array.ndim == 1 else array, name)


def _residual_scorer(data: np.ndarray, features: np.ndarray, basis: np.ndarray) -> Scorer:
    """Score permutations of the features' residuals, outside the orthonormal columns ``basis``."""
    n_free, outside = len(basis) - basis.shape[1], np.eye(len(basis)) - basis @ basis.T
    target = np.zeros_like(outside)
    for rdm in data:
        products = -outside @ squareform(rdm) @ outside
        # Independent noise adds a multiple of `outside`, to the model and the data alike.
        products -= np.trace(products) / n_free * outside
        target += unit_rows(products.reshape(1, -1), _ROUNDING * np.linalg.norm(rdm)).reshape(
            target.shape
        )
    residuals = outside @ features
    residuals *= np.linalg.norm(residuals) > _ROUNDING * np.linalg.norm(features)
    gram = residuals @ residuals.T
    trace, energy = np.trace(gram), np.vdot(gram, gram)

    def score(permutations: np.ndarray) -> np.ndarray:
        moved = gram[permutations[:, :, None], permutations[:, None, :]]
        half = moved @ basis
        inside = basis.T @ half
        # The squared length of `moved`, once it is reduced as the data's products were.
        length = energy - 2 * np.sum(half**2, axis=(1, 2)) + np.sum(inside**2, axis=(1, 2))
        length -= (trace - np.trace(inside, axis1=1, axis2=2)) ** 2 / n_free
        shared = moved.reshape(len(moved), -1) @ target.ravel() / len(data)
        return (shared / np.sqrt(np.where(length > _ROUNDING * energy, length, np.inf)))[:, None]

    return score
