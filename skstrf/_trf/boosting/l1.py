"""Moves under the absolute error, which need only the few residuals that are near zero.

With ``g = Z'sign(r)``, a step ``s`` on column ``j`` changes the error by::

    -s g[j] + 2 sum over t of max(0, sign(r[t]) s Z[t, j] - |r[t]|)

The first term is a lower bound, which rules out most columns. Only residuals that change sign
enter the second, and only those change ``g``. They are few, and are found in two short lists: the
residuals near zero, and the outliers of the feature.

Zero counts as positive. A residual of NaN stands for a position that is left out.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..._utils import helper
from .layout import ROW_BLOCK, RowLayout

_NEAR_AT_ONCE = 128
_NEAR = np.dtype([("position", np.uint64), ("sign", float), ("size", float)])
_EXTENT = np.dtype([("count", np.int64), ("radius", float)])


class Outliers(NamedTuple):
    """The samples of a layout whose magnitude is above ``limit``."""

    limit: float
    indices: np.ndarray  #: within their feature's samples, feature by feature
    bounds: np.ndarray  #: (n_features + 1,), where each feature's indices start


def find_outliers(layout: RowLayout, delta: float) -> Outliers:
    """Choose the limit that makes both lists short. It changes the speed, and no result."""
    sizes = np.abs(layout.samples)
    ranked = np.sort(sizes[:, :: sizes.shape[1] // 4096 + 1], axis=1).max(axis=0)[::-1]
    # In normalised units, a share of about delta * limit of the residuals is near zero.
    limit = ranked[np.argmin(delta * ranked + np.linspace(0, 1, len(ranked)))]
    indices = [np.flatnonzero(feature > limit) for feature in sizes]
    return Outliers(float(limit), np.concatenate(indices), np.cumsum([0, *map(len, indices)]))


class AbsoluteFit(NamedTuple):
    """One run's view of its training and validation sets."""

    spans: np.ndarray  #: (n_features, 2), each feature's lags
    n_lags: int
    samples: np.ndarray  #: of the training set's layout
    outliers: Outliers
    residuals: np.ndarray
    gradient: np.ndarray  #: Z'sign(r), as (n_features, layout.width)
    validation_samples: np.ndarray
    validation_residuals: np.ndarray
    near: np.ndarray  #: starts with the residuals near zero
    extent: np.ndarray  #: one record: how many those are, and the radius that they fill
    flags: np.ndarray  #: work space, one bit per position
    highest: np.ndarray  #: work space, one value per feature


def start(
    spans: np.ndarray,
    training: RowLayout,
    outliers: Outliers,
    cross: np.ndarray,
    validation: RowLayout,
    channel: np.ndarray,
) -> AbsoluteFit:
    """Begin a run at the empty kernel; ``cross`` is Z'sign(y) of the training set."""
    n_lags = len(cross) // len(spans)
    gradient = np.zeros((len(spans), training.width))
    gradient[:, :n_lags] = cross.reshape(len(spans), n_lags)
    return AbsoluteFit(
        spans=spans,
        n_lags=n_lags,
        samples=training.samples,
        outliers=outliers,
        residuals=training.place(channel),
        gradient=gradient,
        validation_samples=validation.samples,
        validation_residuals=validation.place(channel),
        near=np.empty(training.n_positions + 4, _NEAR),
        extent=np.array([(0, -1.0)], _EXTENT),
        flags=np.empty(training.n_positions // ROW_BLOCK, np.uint64),
        highest=np.empty(len(spans)),
    )


@intrinsic
def _lowest_bit(_: Any, word: Any) -> Any:
    """Count the trailing zeros of a 64-bit word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.uint64(types.uint64), generate


@helper("contract")
def _subtract(
    residuals: np.ndarray, column: np.ndarray, step: float, radius: float, flags: np.ndarray
) -> None:
    """Subtract ``step * column``, and flag the residuals that end within ``radius`` of zero."""
    for block in range(len(flags)):
        first, word = np.uint64(block * ROW_BLOCK), np.uint64(0)
        for bit in range(np.uint64(ROW_BLOCK)):
            value = residuals[first + bit] - step * column[first + bit]
            residuals[first + bit] = value
            word |= np.uint64(abs(value) <= radius) << bit
        flags[block] = word


@helper()
def _collect(residuals: np.ndarray, flags: np.ndarray, near: np.ndarray) -> int:
    """List the flagged residuals, and return their number."""
    count = 0
    for block in range(len(flags)):
        word = flags[block]
        while word:
            near[np.uint64(count)].position = np.uint64(block * ROW_BLOCK) + _lowest_bit(word)
            word &= word - np.uint64(1)
            count += 1
    for index in range(count):
        value = residuals[near[index].position]
        near[index].sign, near[index].size = 1.0 if value >= 0 else -1.0, abs(value)
    return count


@helper("contract")
def _follow_signs(fit: AbsoluteFit, active: np.ndarray) -> None:
    """Update the gradient for the listed residuals that have changed sign. Spoils the list."""
    near, residuals, gradient, samples = fit.near, fit.residuals, fit.gradient, fit.samples
    count = np.uint64(0)
    for index in range(fit.extent[0].count):
        position, sign = near[index].position, near[index].sign
        near[count].position, near[count].sign = position, sign
        count += np.uint64((residuals[position] >= 0) != (sign > 0))
    for extra in range(np.uint64(4)):
        near[count + extra].position, near[count + extra].sign = 0, 0.0
    for f in range(len(active)):
        if active[f]:
            for i in range(0, np.int64(count), 4):
                a, b, c, d = near[i], near[i + 1], near[i + 2], near[i + 3]
                pa, pb, pc, pd = a.position, b.position, c.position, d.position
                sa, sb, sc, sd = -2 * a.sign, -2 * b.sign, -2 * c.sign, -2 * d.sign
                for k in range(np.uint64(gradient.shape[1])):
                    gradient[f, k] = (
                        gradient[f, k]
                        + sa * samples[f, pa + k]
                        + sb * samples[f, pb + k]
                        + sc * samples[f, pc + k]
                        + sd * samples[f, pd + k]
                    )


@helper()
def _cover(fit: AbsoluteFit, radius: float) -> None:
    """Make sure that all residuals within ``radius`` are listed."""
    extent = fit.extent[0]
    if radius > extent.radius:
        _subtract(fit.residuals, fit.samples[0], 0.0, radius, fit.flags)
        extent.count, extent.radius = _collect(fit.residuals, fit.flags, fit.near), radius


@helper()
def _add_outliers(fit: AbsoluteFit, f: int, k: int) -> None:
    """Also list the residuals that only an outlier of this column could carry past zero."""
    near, residuals, extent, outliers = fit.near, fit.residuals, fit.extent[0], fit.outliers
    count = extent.count
    for index in outliers.indices[outliers.bounds[f] : outliers.bounds[f + 1]]:
        position = np.uint64(index - k)
        if position < np.uint64(len(residuals)) and abs(residuals[position]) > extent.radius:
            near[count].position, near[count].sign = position, math.copysign(1, residuals[position])
            count += 1
    extent.count = count


@helper("contract", "reassoc", "nsz")
def _gain(fit: AbsoluteFit, f: int, k: int, step: float, bar: float) -> float:
    """Find a move's fall in error, divided by its size; below ``bar``, only an upper bound."""
    near, residuals, column, outliers = fit.near, fit.residuals, fit.samples[f, k:], fit.outliers
    count, radius = fit.extent[0].count, fit.extent[0].radius
    slope, weight = fit.gradient[f, k] * np.sign(step), 2 / abs(step)
    overshoot = 0.0
    for first in range(0, count, _NEAR_AT_ONCE):
        for row in near[first : min(first + _NEAR_AT_ONCE, count)]:
            past = step * row.sign * column[row.position] - row.size
            overshoot += past if past > 0 else 0.0
        if slope - weight * overshoot < bar:
            return slope - weight * overshoot
    for index in outliers.indices[outliers.bounds[f] : outliers.bounds[f + 1]]:
        position = np.uint64(index - k)
        if position < np.uint64(len(residuals)):
            value = residuals[position]
            past = math.copysign(1.0, value) * step * column[position] - abs(value)
            overshoot += past if (past > 0) & (abs(value) > radius) else 0.0
    return slope - weight * overshoot


@helper("nnan", "nsz", "reassoc")
def best_move(
    fit: AbsoluteFit, active: np.ndarray, delta: float, tie: float
) -> tuple[int, float, float]:
    """Find the column and step that give the lowest training error, and the change in it."""
    spans, gradient, highest = fit.spans, fit.gradient, fit.highest
    _cover(fit, delta * fit.outliers.limit)
    top = 0
    for f in range(len(active)):
        high = -1.0
        if active[f]:
            for k in range(np.uint64(spans[f, 0]), np.uint64(spans[f, 1])):
                high = abs(gradient[f, k]) if abs(gradient[f, k]) > high else high
        highest[f] = high
        if high > highest[top]:
            top = f
    lag = spans[top, 0]
    while abs(gradient[top, lag]) < highest[top]:
        lag += 1

    # Gains are falls in the error, divided by delta. The steepest column sets a bar that few
    # other moves can reach.
    steepest = 1.0 if gradient[top, lag] >= 0 else -1.0
    bar = _gain(fit, top, lag, steepest * delta, -np.inf)
    best, best_column, best_step = -np.inf, 0, 0.0
    for f in range(len(active)):
        if not active[f] or highest[f] < bar - tie:
            continue
        for k in range(spans[f, 0], spans[f, 1]):
            for sign in (1.0, -1.0):
                gain = sign * gradient[f, k]
                if gain >= bar - tie and gain > best + tie:
                    if f == top and k == lag and sign == steepest:
                        gain = bar
                    else:
                        gain = _gain(fit, f, k, sign * delta, max(bar, best) - tie)
                    if gain >= bar - tie and gain > best + tie:
                        best, best_column, best_step = gain, f * fit.n_lags + k, sign * delta
    return best_column, best_step, -delta * best


@helper()
def train(fit: AbsoluteFit, active: np.ndarray, delta: float, column: int, step: float) -> None:
    """Make a move in the training set."""
    f, k = column // fit.n_lags, column % fit.n_lags
    # A step that is taken back may be larger than those still to come.
    _cover(fit, abs(step) * fit.outliers.limit)
    _add_outliers(fit, f, k)
    extent, radius = fit.extent[0], delta * fit.outliers.limit
    _subtract(fit.residuals, fit.samples[f, k:], step, radius, fit.flags)
    _follow_signs(fit, active)
    extent.count, extent.radius = _collect(fit.residuals, fit.flags, fit.near), radius


@helper("contract", "reassoc")
def validate(fit: AbsoluteFit, column: int, step: float) -> float:
    """Make a move in the validation set, and return the change in its error."""
    residuals = fit.validation_residuals
    values = fit.validation_samples[column // fit.n_lags, column % fit.n_lags :]
    total = 0.0
    for position in range(len(residuals)):
        before = residuals[position]
        after = before - step * values[position]
        residuals[position] = after
        change = abs(after) - abs(before)
        total += change if before == before else 0.0
    return total
