"""Compare RDMs with each other."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._rdm_labels import read_rdms
from ._rdms import check_enough_pairs, measured_pairs
from ._similarity import check_method, similarity


def compare_rdms(
    a: ArrayLike,
    b: ArrayLike,
    *,
    method: str = "spearman",
    covariates: ArrayLike | None = None,
    nan_policy: str = "raise",
) -> Any:
    """Measure how similar each RDM in ``a`` is to each RDM in ``b``.

    Parameters
    ----------
    a, b : array-like of shape (..., n_pairs) or (..., n_items, n_items)
        One RDM, or a stack with any leading axes, such as subjects and times. Arrays must list
        the same items in the same order. *Labelled* RDMs, which are square DataFrames or Series
        indexed by pairs of items, are matched by item.
    method : str, default="spearman"
        - ``"spearman"``: Pearson's r of the ranks; ties get their average rank.
        - ``"corr"``: Pearson's r.
        - ``"rho-a"``: Spearman's rho with ties broken at random, in expectation. Unlike
          ``"spearman"`` it does not favour models with many ties.
        - ``"tau-a"``: concordant less discordant pairs of cells, over all pairs of cells.
        - ``"tau-b"`` or ``"kendall"``: as :func:`scipy.stats.kendalltau`.
        - ``"cosine"``: for distances with a meaningful zero, such as crossnobis.
        - ``"cosine_cov"``, ``"corr_cov"``: whitened for the correlation between cells that
          share an item, assuming independent items with equal noise.
    covariates : array-like of shape (n_pairs,) or (n_covariates, n_pairs), default=None
        RDMs to partial out of both sides, for ``"spearman"`` (which ranks them too) or ``"corr"``.
        This removes their linear part only: see :func:`conditional_test`.
    nan_policy : {"raise", "omit"}, default="raise"
        Cells that are NaN in every RDM are always left out. If RDMs lack different cells,
        ``"omit"`` makes each comparison on the cells that its two RDMs and the covariates have.

    Returns
    -------
    float or ndarray
        With the leading axes of ``a``, then those of ``b``; one RDM has none. A constant RDM, or
        one that the covariates explain fully, correlates 0 with everything (NaN for ``"tau-b"``).

    Examples
    --------
    >>> round(compare_rdms([1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 6, 5]), 3)
    0.943
    >>> compare_rdms([[1, 2, 3], [3, 2, 1]], [1, 4, 9], method="tau-a")
    array([ 1., -1.])
    """
    given = read_rdms({"a": a, "b": b, "covariates": covariates}, any_axes=True)
    left, right, nuisance = given.stacks
    check_method(method, len(nuisance))
    valid = measured_pairs(nan_policy, a=left, b=right, covariates=nuisance)
    if nan_policy == "raise" or valid.all():
        check_enough_pairs(valid, len(nuisance))
        scores = similarity(left, right, nuisance, method, valid)
    else:
        scores = np.empty((len(left), len(right)))
        usable, right_groups = ~np.isnan(nuisance).any(axis=0), _group_by_gaps(right)
        for rows in _group_by_gaps(left):
            for columns in right_groups:
                valid = usable & ~np.isnan(left[rows[0]]) & ~np.isnan(right[columns[0]])
                check_enough_pairs(valid, len(nuisance))
                block = similarity(left[rows], right[columns], nuisance, method, valid)
                scores[np.ix_(rows, columns)] = block
    shape = given.shapes["a"] + given.shapes["b"]
    return scores.reshape(shape) if shape else scores.item()


def _group_by_gaps(stack: np.ndarray) -> list[list[int]]:
    """List the rows that lack the same cells."""
    groups: dict[bytes, list[int]] = {}
    for row, gaps in enumerate(np.isnan(stack)):
        groups.setdefault(gaps.tobytes(), []).append(row)
    return list(groups.values())
