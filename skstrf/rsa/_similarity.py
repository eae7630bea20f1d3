"""The arithmetic of RDM comparisons, on stacks without NaN.

Every method but Kendall's is a dot product of transformed vectors. The transforms commute with
a relabelling of the items, which is what makes the permutation test cheap.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy import sparse

from .._utils import check_choice
from ._rdms import check_enough_pairs, count_items, measured_pairs

KENDALL = ("tau-a", "tau-b", "kendall")
RANKED = ("spearman", "rho-a")
COSINE = ("cosine", "cosine_cov")
WHITENED = ("cosine_cov", "corr_cov")
METHODS = ("spearman", "corr", "rho-a", *KENDALL, "cosine", *WHITENED)


def check_method(method: str, n_covariates: int = 0) -> None:
    """Refuse an unknown method, or one that has no partial form."""
    check_choice(method, "method", METHODS, "Pearson's correlation is 'corr'.")
    if n_covariates and method not in ("spearman", "corr"):
        raise ValueError(
            f"covariates need method='spearman' or 'corr'; {method!r} has no partial form."
        )


def check_comparison(method: str, nan_policy: str, **stacks: np.ndarray) -> np.ndarray:
    """Check RDMs, among them ``covariates``, against the method, and mark the pairs to use."""
    check_method(method, len(stacks["covariates"]))
    valid = measured_pairs(nan_policy, **stacks)
    check_enough_pairs(valid, len(stacks["covariates"]))
    return valid


def sort_cells(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each RDM's sort order, and where each cell's run of ties starts and stops in it."""
    order, below, above = np.empty((3, *stack.shape), np.uint32)
    for index, rdm in enumerate(stack):
        order[index] = ascending = np.argsort(rdm)
        ordered = rdm[ascending]
        edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        starts, stops = edges[:-1], edges[1:]
        if len(starts) < len(rdm):
            starts, stops = np.repeat(starts, stops - starts), np.repeat(stops, stops - starts)
        below[index][ascending], above[index][ascending] = starts, stops
    return order, below, above


def centred_ranks(stack: np.ndarray) -> np.ndarray:
    """Rank each RDM, giving ties their average rank, and subtract the mean rank."""
    n_cells = stack.shape[1]
    ranks, untied = np.empty(stack.shape), np.arange(n_cells) - 0.5 * (n_cells - 1)
    # Sorting is three times quicker than argsort, so each cell's index rides in the last bits of
    # its value. Where the other bits tie, the order is unknown and the row is done in full.
    bits = (1 << n_cells.bit_length()) - 1
    keys = np.add(stack, 0.0, dtype=np.float64, order="C").view(np.int64)  # -0.0 ties with 0.0
    if keys.min() < 0:
        keys ^= (keys >> 63) & np.iinfo(np.int64).max  # now the integers sort as the floats do
    keys &= ~bits
    keys |= np.arange(n_cells)
    keys.sort()
    order = keys & bits
    keys ^= order
    tied = (keys[:, 1:] == keys[:, :-1]).any(axis=1)
    for row in np.flatnonzero(~tied):
        ranks[row][order[row]] = untied
    if tied.any():
        _, below, above = sort_cells(stack[tied])
        ranks[tied] = 0.5 * (below + above) - 0.5 * n_cells
    return ranks


def row_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the length of each row, as a column."""
    return np.sqrt(np.vecdot(vectors, vectors))[..., None]


def unit_rows(vectors: np.ndarray, floor: np.ndarray | float = 0.0) -> np.ndarray:
    """Scale rows to length 1. Those no longer than ``floor`` are rounding error and become 0."""
    norms = row_norms(vectors)
    return vectors * (1 / np.where(norms > floor, norms, np.inf))


def centre(stack: np.ndarray) -> np.ndarray:
    """Subtract each row's mean, leaving a constant row exactly 0."""
    centred = stack - stack[..., :1]
    centred -= centred.sum(axis=-1, keepdims=True) / stack.shape[-1]
    return centred


@lru_cache(maxsize=1)
def _incidence(n_items: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Mark the two items of each pair, in shape (n_pairs, n_items) and transposed."""
    members = np.column_stack(np.triu_indices(n_items, 1)).ravel()
    matrix = sparse.csr_array((np.ones(len(members)), members, np.arange(0, len(members) + 1, 2)))
    return matrix, matrix.T.tocsr()


def _whiten(stack: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Multiply by the inverse square root of the covariance of distance estimates, up to scale.

    That covariance is 2I + BB', where B marks the two items of each valid pair. So only a matrix
    of the size of B'B is decomposed, whichever pairs are missing.
    """
    n_items, complete = count_items(len(valid)), stack.shape[1] == len(valid)
    incidence, transposed = _incidence(n_items)
    if not complete:
        incidence = incidence[np.flatnonzero(valid)]
        transposed = incidence.T
    sums = transposed @ stack.T

    def gain(eigenvalue: np.ndarray | int) -> np.ndarray:
        # (1 - sqrt(2 / (2 + e))) / e, in a form that holds at e = 0.
        return 1 / (2 + eigenvalue + np.sqrt(4 + 2 * eigenvalue))

    if complete:  # B'B = (n_items - 2) I + 11'
        mean = sums.mean(axis=0)
        effects = gain(n_items - 2) * (sums - mean) + gain(2 * n_items - 2) * mean
    else:
        eigenvalues, basis = np.linalg.eigh((transposed @ incidence).toarray())
        effects = (basis * gain(eigenvalues)) @ (basis.T @ sums)
    return stack - (incidence @ effects).T


def transform(stack: np.ndarray, method: str, valid: np.ndarray) -> np.ndarray:
    """Rank, centre and whiten as ``method`` asks. ``valid`` says which pairs the cells are."""
    if method in RANKED:
        return centred_ranks(stack)
    vectors = stack if method in COSINE else centre(stack)
    return _whiten(vectors, valid) if method in WHITENED else vectors


def row_space(covariates: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the given ones, which may be redundant or zero."""
    if not len(covariates):
        return covariates
    _, singular, basis = np.linalg.svd(unit_rows(covariates), full_matrices=False)
    return basis[singular > 1e-10]


def normalize(vectors: np.ndarray, method: str, basis: np.ndarray, n_cells: int) -> np.ndarray:
    """Remove the covariates' ``basis`` and scale, so that dot products are the scores."""
    if method == "rho-a":
        return vectors * np.sqrt(12 / (float(n_cells) ** 3 - n_cells))
    if not len(basis):
        return unit_rows(vectors)
    return unit_rows(vectors - (vectors @ basis.T) @ basis, 1e-10 * row_norms(vectors))


def embed(
    stacks: tuple[np.ndarray, ...], covariates: np.ndarray, method: str, valid: np.ndarray
) -> list[np.ndarray]:
    """Return vectors over the valid pairs for each stack, and last the covariates' basis."""
    cells = slice(None) if valid.all() else valid
    basis = covariates[:, cells]
    if len(basis):
        basis = row_space(transform(basis, method, valid))
    vectors = [transform(stack[:, cells], method, valid) for stack in stacks]
    return [*(normalize(v, method, basis, v.shape[1]) for v in vectors), basis]


def model_scorer(
    models: np.ndarray, covariates: np.ndarray, method: str, valid: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Do the models' share of ``similarity`` once, for comparing many stacks with them."""
    if method in KENDALL:
        return partial(similarity, b=models, covariates=covariates, method=method, valid=valid)
    vectors, basis = embed((models,), covariates, method, valid)
    return partial(_score_embedded, vectors, basis, method, valid)


def _score_embedded(
    models: np.ndarray, basis: np.ndarray, method: str, valid: np.ndarray, stack: np.ndarray
) -> np.ndarray:
    vectors = transform(stack if valid.all() else stack[:, valid], method, valid)
    return (normalize(vectors, method, basis, vectors.shape[1]) @ models.T).clip(-1, 1)


def _kendall(a: np.ndarray, b: np.ndarray, method: str) -> np.ndarray:
    from ._kernels import concordance

    order, below_a, above_a = sort_cells(a)
    _, below_b, _ = sort_cells(b)
    surplus = concordance(order, above_a, below_b)
    if method == "tau-a":
        return surplus / (a.shape[1] * (a.shape[1] - 1) / 2)
    untied = np.outer(below_a.sum(axis=1, dtype=float), below_b.sum(axis=1, dtype=float))
    return surplus / np.sqrt(np.where(untied > 0, untied, np.nan))


def similarity(
    a: np.ndarray, b: np.ndarray, covariates: np.ndarray, method: str, valid: np.ndarray
) -> np.ndarray:
    """Compare each RDM of ``a`` with each of ``b`` on the ``valid`` pairs."""
    if method in KENDALL:
        return _kendall(a[:, valid], b[:, valid], method)
    if len(covariates) or method == "rho-a":
        left, right, _ = embed((a, b), covariates, method, valid)
        return (left @ right.T).clip(-1, 1)
    if np.count_nonzero(valid) < len(valid):
        a, b = a[:, valid], b[:, valid]
    # Scaling the scores instead of the vectors saves a pass over them.
    left, right = transform(a, method, valid), transform(b, method, valid)
    scores, lengths = left @ right.T, row_norms(left) * row_norms(right).T
    return np.divide(scores, lengths, out=scores, where=lengths > 0).clip(-1, 1)
