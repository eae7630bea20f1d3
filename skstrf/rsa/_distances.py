"""From patterns to an RDM."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg.blas import dtrmm
from scipy.spatial.distance import pdist, squareform

from .._inputs import as_floats, as_patterns, encode_labels
from .._utils import check_choice
from ._noise import NoisePrecision, whitened_parts
from ._similarity import centre, row_norms

UNLABELLED_METRICS = ("correlation", "cosine", "sqeuclidean")  # need nothing but the patterns
WEIGHTED = ("mahalanobis", "crossnobis")
METRICS = UNLABELLED_METRICS + WEIGHTED

Precision = NoisePrecision | np.ndarray | None


class FlatPatternError(ValueError):
    """A pattern has no direction, so its correlation or cosine distances are undefined."""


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
    remove_mean: bool = False,
) -> np.ndarray:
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
        For crossnobis: independent partitions, such as runs, each holding every item. By
        default the k-th row of each item goes to fold k, which depends on the row order.
    precision : NoisePrecision, or array-like of shape (n_channels,) or (n_channels, n_channels)
        For Mahalanobis and crossnobis: the *inverse* noise covariance, or its diagonal. See
        :func:`noise_precision`. The default is the identity.
    remove_mean : bool, default=False
        Subtract each pattern's mean over channels first.

    Returns
    -------
    ndarray of shape (n_items * (n_items - 1) // 2,)
        The upper triangle, row by row. It is always float64, because rounding would tie ranks.
        :func:`scipy.spatial.distance.squareform` makes it square.

    Examples
    --------
    >>> patterns = [[4, 4], [0, 1], [0, -1], [2, 0]]
    >>> compute_rdm(patterns, metric="sqeuclidean", labels=["c", "a", "a", "b"])  # ab, ac, bc
    array([ 2., 16., 10.])
    """
    check_metric(metric)
    data = as_patterns(patterns)
    if precision is not None and metric not in WEIGHTED:
        raise ValueError(f"metric={metric!r} uses no precision. Use 'mahalanobis' or 'crossnobis'.")
    design = ConditionDesign.from_labels(len(data), metric, labels, folds)
    weights = _check_precision(precision, data.shape[1])
    return design.distances(design.average(centre(data) if remove_mean else data), weights)


@dataclass(frozen=True)
class ConditionDesign:
    """Which item, and for crossnobis which fold, each row of the patterns belongs to."""

    metric: str
    names: list[Any] | None  # the sorted labels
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
        if not counts.all():
            fold, item = np.argwhere(counts == 0)[0]
            raise ValueError(
                f"Crossnobis needs every item in every fold, but {names[item]!r} is not in fold "
                f"{fold_names[fold]!r}. Merge folds, or drop the item or the fold."
            )
        return cls(metric, names, cells, counts)

    def average(self, patterns: np.ndarray) -> np.ndarray:
        """Average the rows of each cell, giving shape (n_folds, n_items, n_channels)."""
        if self.names is None:
            return patterns[None]
        rows = np.arange(len(self.cells))
        sums = sparse.csr_array((np.ones(len(rows)), (self.cells, rows))) @ patterns
        if self.counts.max() > 1:
            sums /= self.counts.reshape(-1, 1)
        return sums.reshape(*self.counts.shape, -1)

    def distances(self, means: np.ndarray, precision: Precision = None) -> np.ndarray:
        """Compute the RDM from the output of ``average``."""
        if self.metric in ("correlation", "cosine"):
            return self._angles(means[0])
        if self.metric != "crossnobis" and precision is None:
            # Taking the differences first keeps the ties of discrete features exact.
            return pdist(means[0], "sqeuclidean") / means.shape[2]
        # A pattern common to all items changes no difference, but would cost digits below. Each
        # fold's own can go only if it enters every item's mean with the same weight.
        balanced = bool((self.counts == self.counts[0, 0]).all())
        centred = means - means.mean(axis=1 if balanced else (0, 1), keepdims=True)
        rows = centred.reshape(-1, means.shape[2])
        if isinstance(precision, NoisePrecision):
            parts = whitened_parts(rows, precision)
            gram: Any = sum(sign * self._gram(part, part, balanced) for sign, part in parts)
        else:
            gram = self._gram(_weigh(rows, precision, balanced), rows, balanced)
        own = gram.diagonal()
        return squareform(own[:, None] + own - gram - gram.T, checks=False) / means.shape[2]

    def _gram(self, weighted: np.ndarray, rows: np.ndarray, balanced: bool) -> Any:
        """Take the items' inner products; with folds, those of each fold with the rest."""
        n_folds = len(self.counts)
        if n_folds == 1:
            return weighted @ rows.T
        left, right = (a.reshape(*self.counts.shape, a.shape[1]) for a in (weighted, rows))
        if balanced:
            within = sum(a @ b.T for a, b in zip(left, right, strict=True))
            return (left.sum(axis=0) @ right.sum(axis=0).T - within) / (n_folds * (n_folds - 1))
        sums = right * self.counts[..., None]
        rest = (sums.sum(axis=0) - sums) / (self.counts.sum(axis=0) - self.counts)[..., None]
        return sum(a @ b.T for a, b in zip(left, rest, strict=True)) / n_folds

    def _angles(self, patterns: np.ndarray) -> np.ndarray:
        vectors = centre(patterns) if self.metric == "correlation" else patterns
        norms = row_norms(vectors)
        flat = np.flatnonzero(norms <= 1e-14 * row_norms(patterns))
        if flat.size:
            which = [f"row {i}" if self.names is None else repr(self.names[i]) for i in flat[:5]]
            fault = "has no variance across channels" if self.metric == "correlation" else "is zero"
            raise FlatPatternError(
                f"The pattern of {', '.join(which)}{', ...' * (flat.size > 5)} {fault}, so its "
                f"{self.metric} distance is undefined. Drop it, or use metric='sqeuclidean'."
            )
        vectors = vectors / norms
        distances = 1 - squareform(vectors @ vectors.T, checks=False)
        # Equal distances differ in their last bits, which ranks would take for an order.
        return np.clip(np.rint(distances * 2.0**44) / 2.0**44, 0, 2) + 0.0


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


def _check_precision(precision: ArrayLike | NoisePrecision | None, n_channels: int) -> Precision:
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
