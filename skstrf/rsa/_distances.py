"""From patterns to an RDM."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg.blas import dtrmm
from scipy.spatial.distance import pdist

from .._inputs import encode_labels
from .._utils import brief, check_choice, check_flag
from ..exceptions import DataWarning
from ._noise import NoisePrecision, check_independent, whitened_parts
from ._rdm_labels import as_labelled_frame
from ._rdms import as_floats, as_patterns
from ._similarity import centre, row_norms

UNLABELLED_METRICS = ("correlation", "cosine", "sqeuclidean")  # need nothing but the patterns
ANGLES = ("correlation", "cosine")
WEIGHTED = ("mahalanobis", "crossnobis")
METRICS = UNLABELLED_METRICS + WEIGHTED
_ROUNDER = 1.5 * 2.0**8  # adding it rounds a distance to a multiple of 2 ** -44

Precision = NoisePrecision | np.ndarray | None


def check_metric(metric: str) -> None:
    """Refuse an unknown metric."""
    check_choice(metric, "metric", METRICS, "rsatoolbox's 'euclidean' is 'sqeuclidean' here.")


def compute_rdm(
    patterns: ArrayLike,
    *,
    metric: str = "correlation",
    labels: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    precision: ArrayLike | NoisePrecision | None = None,
    allow_bias: bool = False,
    remove_mean: bool = False,
    as_frame: bool = False,
) -> np.ndarray | pd.DataFrame:
    """Compute the dissimilarity of every pair of items.

    Parameters
    ----------
    patterns : array-like of shape (n_observations, n_channels)
        One response or feature vector per row.
    metric : str, default="correlation"
        With ``d`` the difference of two patterns and ``W`` the precision:

        - ``"correlation"``: 1 - Pearson's r across channels.
        - ``"cosine"``: 1 - the cosine of the angle between the patterns.
        - ``"sqeuclidean"``: ``d @ d / n_channels``, which rsatoolbox calls ``"euclidean"``.
        - ``"mahalanobis"``: ``d @ W @ d / n_channels``.
        - ``"crossnobis"``: the mean over folds of ``d_fold @ W @ d_rest / n_channels``. Noise
          alone gives 0 on average, so values can be negative; keep them.
    labels : array-like of shape (n_observations,), default=None
        The item that each row measures. Rows are averaged per item, and **items come out
        sorted**, as in ``numpy.unique(labels)``. By default each row is an item, in row order.
    folds : array-like of shape (n_observations,), default=None
        For crossnobis: independent partitions, such as runs. By default the k-th row of each item
        goes to fold k, which depends on the row order. If a fold lacks an item, each pair uses the
        folds that hold both of its items, and is NaN, with a warning, if there are fewer than two.
    precision : NoisePrecision, or array-like of shape (n_channels,) or (n_channels, n_channels)
        For Mahalanobis and crossnobis: the *inverse* noise covariance, or its diagonal. See
        :func:`noise_precision`. The default is the identity. Crossnobis refuses one that was
        estimated from these same patterns.
    allow_bias : bool, default=False
        Take that precision all the same, as rsatoolbox does. Pure noise then has distances above
        zero, so compare them with a permutation null and never with 0.
    remove_mean : bool, default=False
        Subtract each pattern's mean over channels first.
    as_frame : bool, default=False
        Return a square DataFrame, labelled by ``labels`` or else by the index of ``patterns``.
        Functions that take several RDMs then match them by item.

    Returns
    -------
    ndarray of shape (n_items * (n_items - 1) // 2,), or DataFrame
        The upper triangle, row by row. It is always float64, because rounding would tie ranks.
        :func:`scipy.spatial.distance.squareform` makes it square.

    Examples
    --------
    >>> patterns = [[4, 4], [0, 1], [0, -1], [2, 0]]
    >>> compute_rdm(patterns, metric="sqeuclidean", labels=["c", "a", "a", "b"])  # ab, ac, bc
    array([ 2., 16., 10.])
    """
    check_metric(metric)
    check_flag(allow_bias, "allow_bias")
    data = as_patterns(patterns)
    if precision is not None and metric not in WEIGHTED:
        raise ValueError(f"metric={metric!r} uses no precision. Use 'mahalanobis' or 'crossnobis'.")
    design = ConditionDesign.from_labels(len(data), metric, labels, folds)
    weights = check_precision(precision, data.shape[1])
    if metric == "crossnobis" and weights is not None and not allow_bias:
        check_independent(weights, data, design.items, "To accept the bias, pass allow_bias=True.")
    means = design.average(centre(data) if remove_mean else data)
    rdm = design.distances(means, weights)
    if metric in ANGLES and np.isnan(rdm).any():
        flat = np.flatnonzero(np.isnan(_directions(means[0], metric)[:, 0]))
        which = [f"row {i}" if design.names is None else repr(design.names[i]) for i in flat[:5]]
        fault = "has no variance across channels" if metric == "correlation" else "is zero"
        raise ValueError(
            f"The pattern of {', '.join(which)}{', ...' * (flat.size > 5)} {fault}, so its "
            f"{metric} distance is undefined. Drop it, or use metric='sqeuclidean'."
        )
    if not as_frame:
        return rdm
    rows = patterns.index if isinstance(patterns, pd.DataFrame) else None
    return as_labelled_frame(rdm, design.names or rows)


@dataclass(frozen=True)
class ConditionDesign:
    """Which item, and for crossnobis which fold, each row of the patterns belongs to."""

    metric: str
    names: list[Hashable] | None  # the sorted labels
    cells: np.ndarray  # fold * n_items + item, for each row
    counts: np.ndarray  # rows per cell, (n_folds, n_items)

    @classmethod
    def from_labels(
        cls, n_rows: int, metric: str, labels: ArrayLike | None, folds: ArrayLike | None
    ) -> "ConditionDesign":
        """Check the labels and folds against the metric."""
        if folds is not None and metric != "crossnobis":
            raise ValueError(f"metric={metric!r} uses no folds. Use 'crossnobis', or drop them.")
        if labels is None:
            if metric == "crossnobis":
                raise ValueError("Crossnobis needs repeated measurements: pass labels and folds.")
            return cls(metric, None, np.arange(n_rows), np.ones((1, n_rows), int))
        names, items = encode_labels(labels, n_rows, "labels")
        if len(names) < 2:
            raise ValueError(f"An RDM needs at least 2 items, but every label is {names[0]!r}.")
        repeats = np.bincount(items)
        if metric != "crossnobis":
            return cls(metric, names, items, repeats[None])

        if folds is None:
            if repeats.min() != repeats.max():
                raise ValueError(
                    f"Items have {repeats.min()} to {repeats.max()} rows, so the folds cannot be "
                    "inferred. Pass folds, such as each row's run."
                )
            folds = np.argsort(np.argsort(items, kind="stable")) % repeats[0]
        fold_names, fold_codes = encode_labels(folds, n_rows, "folds")
        if len(fold_names) < 2:
            raise ValueError("Crossnobis needs each item in at least 2 folds; got 1 fold.")
        cells = fold_codes * len(names) + items
        counts = np.bincount(cells, minlength=len(fold_names) * len(names)).reshape(-1, len(names))
        design = cls(metric, names, cells, counts)
        if not (measured := design.measured).all():
            a, b = (index[measured.argmin()] for index in np.triu_indices(len(names), 1))
            item = min(a, b, key=lambda i: np.count_nonzero(counts[:, i]))
            absent = [fold_names[fold] for fold in np.flatnonzero(counts[:, item] == 0)]
            message = (
                "Crossnobis needs both items of a pair in at least 2 folds, but "
                f"{names[item]!r} is not in fold {brief(absent, 5)[1:-1]}."
            )
            if not measured.any():
                raise ValueError(f"{message} Merge folds, or use another metric.")
            warnings.warn(
                f"{message} {np.sum(~measured)} of {len(measured)} pairs are NaN, and comparing "
                "them with models takes nan_policy='omit'.",
                DataWarning,
                stacklevel=3,
            )
        return design

    @property
    def items(self) -> np.ndarray:
        """Each row's item."""
        return self.cells % self.counts.shape[1]

    @cached_property
    def measured(self) -> np.ndarray:
        """Mark the pairs that have a distance."""
        present = (self.counts > 0).astype(float)
        return _upper(present.T @ present) >= min(len(present), 2)

    def average(self, patterns: np.ndarray) -> np.ndarray:
        """Average the rows of each cell, giving shape (n_folds, n_items, n_channels)."""
        if self.names is None:
            return patterns[None]
        rows = np.arange(len(self.cells))
        shape = self.counts.size, len(rows)
        sums = sparse.csr_array((np.ones(len(rows)), (self.cells, rows)), shape=shape) @ patterns
        if self.counts.max() > 1:
            sums /= np.maximum(self.counts, 1).reshape(-1, 1)
        return sums.reshape(*self.counts.shape, -1)

    def distances(self, means: np.ndarray, precision: Precision = None) -> np.ndarray:
        """Turn means of shape (..., n_folds, n_items, n_columns) into RDMs, (..., n_pairs).

        The columns may be several samples of the precision's channels, one after another. The
        pairs of a pattern that has no direction are NaN.
        """
        if self.metric in ANGLES:
            vectors = _directions(means[..., 0, :, :], self.metric)
            # Equal distances differ in their last bits, which ranks would take for an order.
            distances = 1 - _upper(vectors @ vectors.mT)
            distances += _ROUNDER
            distances -= _ROUNDER
            return np.clip(distances, 0, 2, out=distances)
        n_columns = means.shape[-1]
        if self.metric != "crossnobis" and precision is None:
            # Taking the differences first keeps the ties of discrete features exact.
            rdms = [pdist(rows, "sqeuclidean") for rows in means.reshape(-1, *means.shape[-2:])]
            return np.reshape(rdms, (*means.shape[:-3], -1)) / n_columns
        # A pattern common to all items changes no difference, but would cost digits below. Each
        # fold's own can go only if it enters every item's mean with the same weight.
        balanced = bool((self.counts == self.counts[0, 0]).all())
        if balanced:
            centred = means - means.mean(axis=-2, keepdims=True)
        else:
            centred = means - means[..., self.counts > 0, :].mean(axis=-2)[..., None, None, :]
        rows = centred.reshape(-1, n_columns if precision is None else precision.shape[0])
        if isinstance(precision, NoisePrecision):
            terms = [(sign, part, part) for sign, part in whitened_parts(rows, precision)]
        else:
            terms = [(1, _weigh(rows, precision, balanced), rows)]
        shape = (*means.shape[:-1], -1)
        halves: Any = sum(
            sign * self._halves(left.reshape(shape), right.reshape(shape), balanced)
            for sign, left, right in terms
            if left.size
        )
        return _upper(halves + halves.mT) / n_columns

    def _halves(self, left: np.ndarray, right: np.ndarray, balanced: bool) -> np.ndarray:
        """Return the matrix that, added to its transpose, holds the distances.

        Its entry (a, b) is the mean over folds of ``(a - b in the fold) @ (a in the rest)``.
        """
        n_folds = len(self.counts)
        if not self.counts.all():
            return self._halves_with_gaps(left, right)
        if n_folds == 1:
            gram = (right @ left.mT)[..., 0, :, :]
        elif balanced:
            within = _summed_over_folds(right, left)
            gram = (right.sum(axis=-3) @ left.sum(axis=-3).mT - within) / (n_folds - 1)
        else:
            sums = right * self.counts[..., None]
            rest = sums.sum(axis=-3, keepdims=True) - sums
            rest /= (self.counts.sum(axis=0) - self.counts)[..., None]
            gram = _summed_over_folds(rest, left)
        return (gram.diagonal(axis1=-2, axis2=-1)[..., None] - gram) / n_folds

    def _halves_with_gaps(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Do the same where each pair has its own folds: those that hold both of its items."""
        present = self.counts > 0
        # The rows of item a in each fold, if item b is there too: (n_folds, a, b).
        weights = self.counts[:, :, None] * present[:, None, :].astype(float)
        total, shared = weights.sum(axis=0), np.count_nonzero(weights, axis=0)
        rows = right.reshape(*right.shape[:-3], -1, right.shape[-1])
        halves = np.zeros((*left.shape[:-3], *shared.shape))
        for fold, own in enumerate(weights):
            grams = (rows @ left[..., fold, :, :].mT).reshape(*right.shape[:-1], -1)
            products = grams.diagonal(axis1=-2, axis2=-1)[..., None] - grams
            products[..., fold, :, :] = 0
            scale = (own > 0) / np.maximum(total - own, 1)
            halves += scale * np.einsum("...kab,kab->...ab", products, weights)
        return halves / np.where(shared > 1, shared, np.nan)


def _upper(squares: np.ndarray) -> np.ndarray:
    """Take the upper triangles of the last two axes."""
    return squares.reshape(*squares.shape[:-2], -1).take(_upper_cells(squares.shape[-1]), axis=-1)


@lru_cache(maxsize=1)
def _upper_cells(n_items: int) -> np.ndarray:
    return np.flatnonzero(~np.tri(n_items, dtype=bool))


def _summed_over_folds(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Take the items' inner products within each fold, and add them up."""
    if a.shape[-1] >= a.shape[-2]:
        return (a @ b.mT).sum(axis=-3)
    # With fewer columns than items, joining the folds moves less memory than their products fill.
    a, b = (x.swapaxes(-3, -2).reshape(*x.shape[:-3], x.shape[-2], -1) for x in (a, b))
    return a @ b.mT


def _directions(patterns: np.ndarray, metric: str) -> np.ndarray:
    """Scale patterns to length 1, centred for correlations. One with no direction becomes NaN."""
    vectors = centre(patterns) if metric == "correlation" else patterns
    norms = row_norms(vectors)
    return vectors / np.where(norms > 1e-14 * row_norms(patterns), norms, np.nan)


def _weigh(rows: np.ndarray, precision: np.ndarray | None, symmetric_use: bool) -> np.ndarray:
    """Multiply by the precision, or by a cheaper matrix that has the same quadratic form."""
    if precision is None:
        return rows
    if precision.ndim == 1:
        return rows * precision
    if not symmetric_use:
        return rows @ precision
    # One triangle, counted twice, halves the work.
    fortran = precision if precision.flags.f_contiguous else precision.T
    return dtrmm(2.0, fortran, rows.T).T - rows * precision.diagonal()


def check_precision(precision: ArrayLike | NoisePrecision | None, n_channels: int) -> Precision:
    """Refuse a precision that does not fit the channels, or cannot be an inverse covariance."""
    if precision is None:
        return None
    if isinstance(precision, str):
        raise ValueError(f"Pass precision=noise_precision(residuals, method={precision!r}).")
    matrix = (
        precision if isinstance(precision, NoisePrecision) else as_floats(precision, "precision")
    )
    if matrix.shape not in ((n_channels,), (n_channels, n_channels)):
        raise ValueError(
            f"precision must have shape ({n_channels},) or ({n_channels}, {n_channels}) for "
            f"these patterns; got {matrix.shape}."
        )
    if isinstance(matrix, NoisePrecision):
        return matrix
    diagonal = matrix if matrix.ndim == 1 else matrix.diagonal()
    if not np.isfinite(matrix).all() or (diagonal < 0).any() or not diagonal.any():
        raise ValueError(
            "precision must be finite, with a non-negative diagonal that is not all 0."
        )
    if matrix.ndim == 2:
        # Two products with a vector are much cheaper than comparing with the transpose.
        probe = np.cos(np.arange(n_channels))
        product = matrix @ probe
        if np.linalg.norm(product - probe @ matrix) > 1e-4 * np.linalg.norm(product):
            raise ValueError(
                "precision is not symmetric. The inverse of a singular covariance often is not: "
                "use noise_precision, which shrinks the estimate."
            )
    return matrix
