"""Moves under the squared error, which need only Z'Z and Z'r: no step reads the recording.

A step ``s`` on column ``j`` changes the error by ``s² Z'Z[j, j] - 2 s Z'r[j]``.
"""

from typing import NamedTuple

import numpy as np

from ..._utils import helper


class SquaredFit(NamedTuple):
    """One run's view of its training and validation sets."""

    spans: np.ndarray  #: (n_features, 2), each feature's lags
    n_lags: int
    gram: np.ndarray  #: Z'Z of the training set
    diagonal: np.ndarray  #: its diagonal, as (n_features, n_lags)
    gradient: np.ndarray  #: Z'r of the training set, as (n_features, n_lags)
    validation_gram: np.ndarray
    validation_cross: np.ndarray  #: Z'y of the validation set
    used: np.ndarray  #: the columns that have had a step, followed by -1
    weights: np.ndarray  #: the weights of those columns
    lowest: np.ndarray  #: work space, one value per feature


def start(
    spans: np.ndarray,
    gram: np.ndarray,
    diagonal: np.ndarray,
    cross: np.ndarray,
    validation_gram: np.ndarray,
    validation_cross: np.ndarray,
) -> SquaredFit:
    """Begin a run at the empty kernel."""
    return SquaredFit(
        spans=spans,
        n_lags=len(gram) // len(spans),
        gram=gram,
        diagonal=diagonal.reshape(len(spans), -1),
        gradient=cross.reshape(len(spans), -1).copy(),
        validation_gram=validation_gram,
        validation_cross=validation_cross,
        used=np.full(len(gram), -1),
        weights=np.zeros(len(gram)),
        lowest=np.empty(len(spans)),
    )


@helper("nnan", "nsz", "reassoc")
def best_move(
    fit: SquaredFit, active: np.ndarray, delta: float, tie: float
) -> tuple[int, float, float]:
    """Find the column and step that give the lowest training error, and the change in it."""
    spans, diagonal, gradient, lowest = fit.spans, fit.diagonal, fit.gradient, fit.lowest
    # Changes are divided by 2 * delta.
    half, best = delta / 2, np.inf
    for f in range(len(active)):
        low = np.inf
        if active[f]:
            for k in range(np.uint64(spans[f, 0]), np.uint64(spans[f, 1])):
                change = half * diagonal[f, k] - abs(gradient[f, k])
                low = change if change < low else low
        lowest[f] = low
        best = low if low < best else best
    for f in range(len(active)):
        if lowest[f] <= best + tie:
            for k in range(spans[f, 0], spans[f, 1]):
                if half * diagonal[f, k] - abs(gradient[f, k]) <= best + tie:
                    step = delta if gradient[f, k] >= 0 else -delta
                    return f * fit.n_lags + k, step, 2 * delta * best
    return 0, 0.0, np.inf


@helper()
def train(fit: SquaredFit, active: np.ndarray, delta: float, column: int, step: float) -> None:
    """Make a move in the training set."""
    gradient, gram = fit.gradient, fit.gram
    n_lags = np.uint64(fit.n_lags)
    for f in range(len(active)):
        if active[f]:
            first = np.uint64(f) * n_lags
            for k in range(n_lags):
                gradient[f, k] -= step * gram[column, first + k]


@helper()
def validate(fit: SquaredFit, column: int, step: float) -> float:
    """Make a move in the validation set, and return the change in its error."""
    used, weights, row = fit.used, fit.weights, fit.validation_gram[column]
    gradient, n_used, place = fit.validation_cross[column], 0, -1
    while n_used < len(used) and used[n_used] >= 0:
        gradient -= weights[n_used] * row[used[n_used]]
        if used[n_used] == column:
            place = n_used
        n_used += 1
    if place < 0:
        place, used[n_used] = n_used, column
    weights[place] += step
    return step * (step * row[column] - 2 * gradient)
