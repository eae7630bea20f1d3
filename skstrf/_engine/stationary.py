"""Estimate every fold's held-out R² from one eigendecomposition.

If the features are stationary, a fold's Z'Z is close to its share of the whole's. Then all folds
are diagonal in the same directions, and only y'Z differs between them. A channel's gaps enter
through its own y'Z and its own count of rows, so subjects with different gaps share the directions.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._utils import mean_of_scored
from .directions import Directions
from .moments import FeatureMoments
from .primal_judge import Part, spread
from .problem import FoldMasks, Penalty

if TYPE_CHECKING:
    from .primal import PrimalProblem

# With fewer training rows for each weight, the folds' matrices differ too much by chance.
_ROWS_PER_WEIGHT = 8
# The mean squared relative difference between a fold's covariance of the features and the whole's.
_MAX_MISMATCH = 0.25
# Combinations of standardised features with less variance than this hardly count in that.
_FAINT = 0.01
# What differs between the folds' matrices acts as noise in proportion to the signal, and so
# overstates alpha where there is little other noise. These bound the mean and the largest R².
_MAX_MEAN_SCORE, _MAX_SCORE = 0.2, 0.5
# Rotations in float32 resolve eigenvalues down to about this share of the largest.
_RESOLUTION = 1e-6
_MAX_VALUES = 2**25


def _mismatch(whole: FeatureMoments, parts: Sequence[FeatureMoments], varies: np.ndarray) -> float:
    """Measure how far the features' covariance in the ``parts`` is from that in the ``whole``."""
    kept = np.flatnonzero(varies)
    centre = whole.products[-1, kept, 0] / whole.count

    def covariance(x: FeatureMoments) -> np.ndarray:
        shift = np.outer(x.products[-1, kept, 0] / x.count - centre / 2, centre)
        return x.products[..., 0][np.ix_(kept, kept)] / x.count - shift - shift.T

    typical = covariance(whole)
    if not (kept.size and (np.diag(typical) > 0).all()):
        return np.inf
    scale = np.diag(typical) ** -0.5
    values, vectors = np.linalg.eigh(typical * scale * scale[:, None])
    white = vectors * scale[:, None] / np.sqrt(values + _FAINT)
    errors = [np.sum((white.T @ (covariance(x) - typical) @ white) ** 2) for x in parts]
    size = np.sum((values / (values + _FAINT)) ** 2)
    return float(np.average(errors, weights=[x.count for x in parts]) / size)


def _directions(problem: "PrimalProblem", pad: np.ndarray, scale: np.ndarray) -> Directions:
    gram = problem.design.reduce_gram(problem.centred_gram(problem.stimulus, pad)[0])
    gram *= scale
    gram *= scale[:, None]
    dtype = np.float64 if problem.has_mixed_units else np.float32
    return Directions.find(gram, problem.design.penalized, dtype)


def _is_trusted(scores: np.ndarray, resolved: np.ndarray, per_channel: bool) -> bool:
    """Check the best of ``scores``, (n_candidates, n_channels), against the method's limits."""
    scores = scores[:, ~np.isnan(scores).any(axis=0)]
    if not scores.size:
        return False
    best = scores.argmax(axis=0) if per_channel else scores.mean(axis=1).argmax()
    top = scores.max(axis=0)
    return bool(resolved[best].all() and top.mean() < _MAX_MEAN_SCORE and top.max() < _MAX_SCORE)


class _Fold:
    """What the estimate needs of one fold. Channels are scaled to unit norm."""

    def __init__(
        self, problem: "PrimalProblem", test: Part, pad: np.ndarray, norms: np.ndarray
    ) -> None:
        means, y = problem.stimulus.sums(pad) / problem.stimulus.count, test.y
        columns = test.x.sums(pad) - test.x.count * means
        cross = (y.cross(pad) - np.outer(y.sums, means)) / norms[:, None]
        #: y'Z around the whole's mean, and as its last row Z's own mean.
        self.sums = problem.design.reduce(np.vstack([cross, columns / max(test.x.count, 1)]))
        self.count, self.y_sums = y.count, y.sums / norms
        self.squares = spread(problem, y, y.squares)[1] / norms**2


def _score(
    directions: Directions, alphas: np.ndarray, folds: list[_Fold], scale: np.ndarray, n_rows: int
) -> np.ndarray:
    """Return (n_folds, n_alphas, n_channels) for folds that tile the rows."""
    rotated = [directions.rotate(fold.sums * scale) for fold in folds]
    counts, sums = (np.array([getattr(f, name) for f in folds]) for name in ("count", "y_sums"))
    sizes = counts.max(axis=1).astype(np.float32)
    total, columns = sum(own[:-1] for own in rotated), sizes @ [own[-1] for own in rotated]
    scores = np.empty((len(folds), len(alphas), counts.shape[1]))
    for score, fold, own, size in zip(scores, folds, rotated, sizes, strict=True):
        n_train, train_sums = counts.sum(axis=0) - fold.count, sums.sum(axis=0) - fold.y_sums
        level = train_sums / np.maximum(n_train, 1)
        means = np.array([(columns - size * own[-1]) / (sizes.sum() - size), own[-1]])
        excess = fold.y_sums - fold.count * level
        # Both sides are centred on the training means, as a model with an intercept has them.
        u = total - own[:-1] - np.outer(train_sums.astype(np.float32), means[0])
        v = own[:-1] - np.column_stack([excess, fold.count * level]).astype(np.float32) @ means
        products, squares = u * v, u * u
        for count in np.unique(n_train):
            same = n_train == count
            gains = directions.gains(alphas, max(count, 1) / n_rows)
            linear, quadratic = gains.astype(np.float32), np.float32(gains**2 * directions.values)
            predicted = quadratic @ squares[same].T * (fold.count[same] / n_rows)
            score[:, same] = 2 * linear @ products[same].T - predicted
        score -= excess**2 / np.maximum(fold.count, 1)
        score /= np.where(fold.squares > 0, fold.squares, np.nan)
    return scores


def stationary_scores(
    problem: "PrimalProblem", folds: FoldMasks, penalties: Sequence[Penalty], per_channel: bool
) -> np.ndarray | None:
    """Return R² as (n_folds, n_penalties, n_alphas, n_channels), or None if it is not trusted."""
    design, alphas = problem.design, penalties[0].alphas
    too_many = len(folds) * problem.n_channels * design.n_columns > _MAX_VALUES
    if too_many or not (problem.fit_intercept and alphas.min() > 0 and problem.is_tiled_by(folds)):
        return None
    whole, parts = problem.stimulus, [problem.measure(problem.rows & test) for _, test in folds]
    sizes = [part.x.count for part in parts]
    if sum(sizes) - max(sizes) < _ROWS_PER_WEIGHT * design.n_weights:
        return None
    measured = [part.x for part in parts if part.x.count]
    if _mismatch(whole, measured, problem.weighed_variances > 0) > _MAX_MISMATCH:
        return None
    pad, y = problem.pad(problem.signal.all_rows()), problem.total.y
    squares = spread(problem, y, y.squares)[1]
    norms = np.sqrt(np.where(squares > 0, squares, 1))
    sums = [_Fold(problem, part, pad, norms) for part in parts]
    scores = np.empty((len(folds), len(penalties), len(alphas), problem.n_channels))
    resolved = np.empty(scores.shape[1:3], dtype=bool)
    for index, penalty in enumerate(penalties):
        scale = penalty.scale(design)
        found = problem.keep(("stationary", scale), partial(_directions, problem, pad, scale))
        scores[:, index] = _score(found, alphas, sums, scale, whole.count)
        resolved[index] = (
            alphas / found.unit + found.values.min() > _RESOLUTION * found.values.max()
        )
    means = mean_of_scored(scores, axis=0).reshape(resolved.size, -1)
    return scores if _is_trusted(means, resolved.ravel(), per_channel) else None
