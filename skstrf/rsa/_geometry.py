"""Summaries of a representation's geometry."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform

from ._rdm_labels import match_rows, read_rdms
from ._rdms import as_patterns, drop_single
from ._similarity import centre


def effective_rank(rdms: ArrayLike, *, threshold: float = 0.9) -> Any:
    """Count the dimensions that hold most of an RDM.

    This is the fewest singular values of the double-centred RDM whose sum reaches ``threshold``
    of the total. Pure noise has a high effective rank, so that is no evidence of structure.

    Parameters
    ----------
    rdms : array-like of shape (n_pairs,) or (n_rdms, n_pairs)
        RDMs without NaN. They are not squared: correlation and squared Euclidean distances
        give the spectrum of the patterns' covariance.
    threshold : float, default=0.9
        The share to reach, above 0 and at most 1.

    Returns
    -------
    int or ndarray of shape (n_rdms,)
        At most ``n_items - 1``; 0 for an RDM of zeros.

    Examples
    --------
    >>> from skstrf.rsa import categorical_rdm
    >>> effective_rank(categorical_rdm(list("aabbcc")))
    2
    """
    given = read_rdms({"rdms": rdms})
    (stack,), single = given.stacks, given.is_single("rdms")
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold must be above 0 and at most 1; got {threshold!r}.")
    if np.isnan(stack).any():
        raise ValueError("The effective rank needs every pair. Drop the items that have NaN.")
    ranks = np.zeros(len(stack), int)
    for index in np.flatnonzero(stack.any(axis=1)):
        spectrum = np.abs(np.linalg.eigvalsh(centre(centre(squareform(stack[index])).T)))
        shares = np.cumsum(np.sort(spectrum)[::-1]) / spectrum.sum()
        ranks[index] = 1 + np.searchsorted(shares, threshold - 1e-12)
    return drop_single(ranks, single)


def linear_cka(a: ArrayLike, b: ArrayLike) -> float:
    """Compute the linear centred kernel alignment of two representations.

    It equals ``compare_rdms(..., method="cosine_cov")`` of their squared Euclidean RDMs. With
    many more features than items it is high even for unrelated data, so test it with
    :func:`permutation_test` on those RDMs.

    Parameters
    ----------
    a : array-like of shape (n_items, n_features_a)
        One representation.
    b : array-like of shape (n_items, n_features_b)
        Another, of the same items in the same order. Two DataFrames are matched by their index.

    Returns
    -------
    float
        Between 0 and 1; 0 if either is the same for all items.

    Examples
    --------
    >>> a = np.random.default_rng(0).normal(size=(10, 3))
    >>> round(linear_cka(a, 5 * a[:, ::-1] + 1), 6)
    1.0
    """
    b = match_rows(b, "b", a, "a")
    left, right = centre(as_patterns(a, "a").T), centre(as_patterns(b, "b").T)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"a and b must have one row per item, but have {left.shape[1]} and {right.shape[1]}."
        )
    if left.shape[1] < max(len(left), len(right)):
        gram_a, gram_b = left.T @ left, right.T @ right
        shared = np.vdot(gram_a, gram_b)
    else:
        gram_a, gram_b = left @ left.T, right @ right.T
        shared = np.sum((left @ right.T) ** 2)
    scale = np.linalg.norm(gram_a) * np.linalg.norm(gram_b)
    return float(np.clip(shared / scale, 0, 1)) if scale else 0.0
