"""How well the true model could fit, given the agreement between subjects."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils import check_choice
from . import _similarity
from ._rdm_labels import read_rdms


def noise_ceiling(
    rdms: ArrayLike,
    *,
    method: str = "spearman",
    pooling: str = "normalized",
    covariates: ArrayLike | None = None,
    per_subject: bool = False,
    nan_policy: str = "raise",
) -> tuple[Any, Any]:
    """Bound the mean score over subjects that the true model would reach.

    The lower bound compares each subject with the pool of the others, the upper bound with the
    pool of all. Anything that subjects share raises both, a common trial order included, and
    unrelated subjects still give an upper bound near ``1 / sqrt(n_subjects)``.

    Parameters
    ----------
    rdms : array-like of shape (n_subjects, n_pairs)
        One RDM per subject, at least two. Labelled RDMs are matched by item, as in
        :func:`compare_rdms`.
    method : str, default="spearman"
        A method of :func:`compare_rdms`.
    pooling : {"normalized", "raw"}, default="normalized"
        ``"normalized"`` averages ranks for the rank methods, z-scores for the correlations and
        unit vectors for the cosines, as rsatoolbox does. ``"raw"`` averages the distances
        themselves, as the BrainAlign study does.
    covariates : array-like of shape (n_pairs,) or (n_covariates, n_pairs), default=None
        RDMs to partial out of each comparison.
    per_subject : bool, default=False
        Return each subject's two scores instead of their means.
    nan_policy : {"raise", "omit"}, default="raise"
        If RDMs lack different cells, ``"omit"`` uses the cells that all of them have.

    Returns
    -------
    lower, upper : float, or ndarray of shape (n_subjects,)
        The bounds.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> rdms = rng.normal(size=190) + rng.normal(size=(10, 190))
    >>> lower, upper = noise_ceiling(rdms)
    >>> 0.6 < lower < upper < 0.8
    True
    """
    stack, nuisance = read_rdms({"rdms": rdms, "covariates": covariates}).stacks
    check_choice(pooling, "pooling", ("normalized", "raw"))
    if len(stack) < 2:
        raise ValueError("A noise ceiling needs the RDMs of at least 2 subjects; got 1.")
    valid = _similarity.check_comparison(method, nan_policy, rdms=stack, covariates=nuisance)
    lower, upper = ceiling_by_subject(stack, nuisance, method, valid, pooling)
    return (lower, upper) if per_subject else (float(lower.mean()), float(upper.mean()))


def ceiling_by_subject(
    stack: np.ndarray,
    nuisance: np.ndarray,
    method: str,
    valid: np.ndarray,
    pooling: str = "normalized",
) -> tuple[np.ndarray, np.ndarray]:
    """Compare each subject with the pool of the others, and with the pool of all."""
    terms = stack[:, valid]
    if pooling == "normalized":
        if method in _similarity.RANKED + _similarity.KENDALL:
            terms = _similarity.centred_ranks(terms)
        else:
            centred = terms if method in _similarity.COSINE else _similarity.centre(terms)
            terms = _similarity.unit_rows(centred)
    # Rows: the pool without each subject, then the pool of all. Subtracting a subject from the
    # total instead would leave its trace in the rounding, and so in the ranks of tied cells.
    pools = np.zeros((len(stack) + 1, len(valid)))
    pools[1:, valid] = np.cumsum(terms, axis=0)
    pools[:-2, valid] += np.cumsum(terms[:0:-1], axis=0)[::-1]

    if method in _similarity.KENDALL:
        lower, upper = np.concatenate(
            [
                _similarity.similarity(rdm[None], pools[[index, -1]], nuisance, method, valid)
                for index, rdm in enumerate(stack)
            ]
        ).T
    else:
        subjects, pooled, _ = _similarity.embed((stack, pools), nuisance, method, valid)
        lower, upper = np.einsum("ij,ij->i", subjects, pooled[:-1]), subjects @ pooled[-1]
    return lower, upper
