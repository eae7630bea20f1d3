"""Score each test partition's prediction by the kernels that never saw it."""

import numpy as np

from ..._engine import Agreement
from ..._utils import compiled, run_tasks
from .layout import RowLayout
from .partitions import Partitions
from .scaling import ScaledData

_BLOCK = 1024


@compiled("contract", "reassoc")
def _sums(
    samples: np.ndarray, y: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> tuple[float, ...]:
    """Predict ``y`` from the columns at ``starts`` in the flat ``samples``, and take its sums."""
    count = true = pred = true2 = pred2 = product = true1 = residual1 = 0.0
    block = np.empty(_BLOCK)
    for first in range(0, len(y), _BLOCK):
        size = min(_BLOCK, len(y) - first)
        for t in range(size):
            block[t] = 0.0
        for i in range(0, len(starts), 4):
            a, b = samples[starts[i] + first :], samples[starts[i + 1] + first :]
            c, d = samples[starts[i + 2] + first :], samples[starts[i + 3] + first :]
            wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
            for t in range(size):
                block[t] += wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]
        own = y[first:]
        for t in range(size):
            measured = own[t] == own[t]
            u, v = own[t] if measured else 0.0, block[t] if measured else 0.0
            count += 1.0 if measured else 0.0
            true += u
            pred += v
            true2 += u * u
            pred2 += v * v
            product += u * v
            true1 += abs(u)
            residual1 += abs(u - v)
    return count, true, pred, true2, pred2, product, true1, residual1


def _partition_sums(problem: ScaledData, stretches: list[slice], weights: np.ndarray) -> np.ndarray:
    layout, sums = RowLayout(problem, stretches), []
    for channel, own in zip(problem.y.values, weights, strict=True):
        # Boosted kernels are sparse, so adding up their columns is faster than an FFT.
        columns = np.flatnonzero(own)
        features, lags = np.divmod(columns, len(problem.lags))
        spare = np.zeros(-len(columns) % 4, dtype=np.int64)
        starts = np.concatenate([features * layout.samples.shape[1] + lags, spare])
        values = np.concatenate([own[columns], spare])
        sums.append(_sums(layout.samples.ravel(), layout.place(channel), starts, values))
    return np.array(sums)


def held_out_scores(
    problem: ScaledData, partitions: Partitions, weights: np.ndarray, error: str, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Pool all test partitions, and return each channel's r and proportion explained.

    ``weights`` has shape (n_partitions, n_channels, n_columns).
    """
    tasks = [(problem, partitions.stretches([label]), own) for label, own in enumerate(weights)]
    parts = list(run_tasks(_partition_sums, tasks, n_jobs=n_jobs, prefer="threads"))
    count, true, pred, true2, pred2, product, true1, residual1 = np.sum(parts, axis=0).T
    count = np.maximum(count, 1)
    spread = pred2 - pred**2 / count
    sums = Agreement(
        count=count,
        true=true2 - true**2 / count,
        pred=np.where(spread > 1e-12 * pred2, spread, 0),
        product=product - true * pred / count,
        bias=(pred - true) / count,
    )
    if error == "l2":
        return sums.score("corrcoef"), sums.score("fve")
    return sums.score("corrcoef"), 1 - residual1 / np.where(problem.y.varies, true1, np.nan)
