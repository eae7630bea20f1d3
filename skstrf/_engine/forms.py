"""Set up a ridge problem in whichever form is cheapest."""

import numpy as np

from .._utils import require_memory
from .backend import Backend
from .batched import BatchedProblem
from .channels import group_channels
from .design import Design
from .dual import DualProblem
from .primal import PrimalProblem
from .problem import Problem
from .signal import LaggedSignal
from .solvers import EIGH, ENTRY, FLOAT32, factorising_cost

# With fewer channels than this, the factorisations outweigh all that batches could save.
_MANY_CHANNELS = 100
# A tall lag matrix of more values than this (1 GB) is not built unless a device is asked for.
_LARGEST_TABLE = 2**27
# The dual form copies y, which it may do up to this many values (128 MB).
_LARGEST_COPY = 2**24
# The curves that stand for all alphas, on the voxelwise workload.
_N_CURVES = {"float32": 4, "float64": 9}


def _batches_pay(
    n: int, p: int, n_channels: int, n_groups: int, n_alphas: int, dtype: np.dtype
) -> bool:
    """Compare the costs, in the unit of ``solvers``, of a fold of ``n`` rows and ``p`` weights."""
    if n_channels < _MANY_CHANNELS or (n >= p and n * p > _LARGEST_TABLE):
        return False
    if n < p and n * n_channels > _LARGEST_COPY:
        return True
    rank, n_test = min(n, p), n / 4
    # The other forms take, for each alpha and channel, two products and a pass over the weights.
    factorising = factorising_cost(n_alphas) * rank**3 + (n**2 * p if n < p else 0)
    other = n_groups * factorising + n_channels * n_alphas * p * (4 * rank + ENTRY)
    # This one builds the table and multiplies it twice. Each fold reads, rotates and predicts y.
    factorising = EIGH * rank**3 + n * p * (3 * rank + ENTRY)
    predicted = min(n_alphas, _N_CURVES[dtype.name]) * min(n_test, 2 * rank)
    products = 2 * rank * (n + n_test + predicted) * (FLOAT32 if dtype == np.float32 else 1)
    return n_groups * factorising + n_channels * (products + n * ENTRY / 3) < other


def choose_form(
    n_rows: int,
    n_weights: int,
    n_channels: int,
    n_groups: int,
    n_alphas: int,
    backend: Backend | None,
) -> type[Problem]:
    """Pick the cheapest form: always the batched one with a device, and never without a backend."""
    sizes = n_rows, n_weights, n_channels, n_groups, n_alphas
    if backend is not None and (backend.device is not None or _batches_pay(*sizes, backend.dtype)):
        return BatchedProblem
    return DualProblem if n_weights > n_rows else PrimalProblem


def make_problem(
    signal: LaggedSignal,
    y: list[np.ndarray],
    design: Design,
    usable: np.ndarray,
    *,
    n_alphas: int,
    backend: Backend | None,
    pad_with_mean: bool,
    fit_intercept: bool,
) -> Problem:
    """Set up the problem in the form that `choose_form` picks, unless it does not fit."""
    n_rows, n_columns, n_channels = signal.n_rows, design.n_columns, y[0].shape[1]
    groups, wide = group_channels(y), design.n_weights > n_rows
    form = choose_form(n_rows, design.n_weights, n_channels, len(groups), n_alphas, backend)
    n_values = 4 * n_rows * (n_rows + n_columns) if wide else 5 * n_columns**2
    n_bytes = 8 * (n_values + 6 * n_columns * n_channels)
    if form is BatchedProblem and backend is not None:
        n_values = 3 * n_rows * n_columns + 4 * min(n_rows, n_columns) ** 2
        n_bytes = 8 * n_values + backend.dtype.itemsize * n_columns * n_channels
    require_memory(
        n_bytes,
        what=f"Fitting {signal.n_features:,} features x {signal.n_lags:,} lags to {n_channels:,} "
        f"channels of {n_rows:,} samples",
        remedy="Use a shorter lag window, a lower sampling rate or fewer features.",
    )
    return form(
        signal,
        y,
        design,
        usable,
        groups=groups,
        backend=backend or Backend(),
        pad_with_mean=pad_with_mean,
        fit_intercept=fit_intercept,
    )
