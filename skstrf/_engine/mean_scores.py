"""The exact held-out R² of every alpha, averaged over channels, from matrices that subjects share.

In the directions of a fold's training matrix, the sum over channels can be taken before any alpha
is tried. So once those directions are known, a subject costs two rotations of y'Z for each fold.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .directions import Directions
from .primal_judge import Part, spread
from .problem import FoldMasks, Penalty
from .solvers import is_safe

if TYPE_CHECKING:
    from .primal import PrimalFit, PrimalProblem

# The rotations are in float32. Scores that differ by less than this share of their terms are left
# for the float64 search to order.
_TIE = 2e-6


def _matrices(
    fit: "PrimalFit", test: Part, scale: np.ndarray
) -> tuple[Directions, np.ndarray, np.ndarray, np.ndarray]:
    """Return the directions, the test rows' Z'Z in them, and both sides' means and masks."""
    problem = fit.problem
    gram, means, varies = fit.gram(fit.part.x)
    found = Directions.find(gram * scale * scale[:, None], problem.design.penalized, np.float64)
    gram, test_means, test_varies = problem.centred_gram(test.x, fit.pad)
    gram += test.x.count * np.outer(test_means - means, test_means - means)
    vectors = found.vectors * scale
    rotated = vectors @ problem.design.reduce_gram(gram) @ vectors.T / found.unit
    sides = np.array([means, test_means]), np.array([varies, test_varies])
    return found, rotated.astype(np.float32), *sides


def mean_scores(
    problem: "PrimalProblem", folds: FoldMasks, penalties: Sequence[Penalty]
) -> np.ndarray | None:
    """Return (n_folds, n_penalties, n_alphas, n_channels), with the channels' mean for each.

    Every channel must be measured at all rows or at none. None stands for a choice too close to
    call, or a penalty too small to be safe.
    """
    design, alphas = problem.design, penalties[0].alphas
    scores = np.full((len(folds), len(penalties), len(alphas), problem.n_channels), np.nan)
    curves, sizes = np.zeros((2, *scores.shape[1:3]))
    for score, (train, test) in zip(scores, folds, strict=True):
        fit, part = problem.fit(train), problem.measure(test)
        levels, squares = spread(problem, part.y, part.y.squares)
        if not (channels := np.flatnonzero(squares)).size:
            continue
        weights = (len(channels) * squares[channels, None]) ** -0.5
        offsets = (levels + problem.y_centre - fit.y_means)[channels, None] * weights
        for index, penalty in enumerate(penalties):
            scale = penalty.scale(design)
            compute = partial(_matrices, fit, part, scale)
            found, gram, means, varies = problem.keep(("fold", scale, train, test), compute)
            if not is_safe(found.unit * design.n_weights, alphas).all():
                return None
            cross = fit.cross(channels, means[0], varies[0]) * (
                fit.y_deviations[channels, None] > 0
            )
            u = found.rotate(cross * weights * scale)
            cross = part.y.cross(fit.pad, channels) - np.outer(part.y.sums[channels], means[1])
            cross = cross * varies[1] * weights + part.x.count * offsets * (means[1] - means[0])
            v, gains = found.rotate(design.reduce(cross) * scale), found.gains(alphas)
            product = gains @ np.einsum("cj,cj->j", u, v, dtype=float)
            predicted = np.einsum("aj,aj->a", np.float32(gains) @ (u.T @ u * gram), gains)
            curves[index] += 2 * product - predicted
            sizes[index] += 2 * np.abs(product) + predicted
            mean = 2 * product - predicted - part.x.count * np.sum(offsets**2)
            score[index][:, channels] = mean[:, None]
    top = np.argsort(curves, axis=None)[-2:]
    return None if np.ptp(curves.flat[top]) <= _TIE * sizes.flat[top].max() else scores
