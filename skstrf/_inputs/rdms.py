"""Turn user input into stacks of RDMs, patterns and label codes."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._utils import check_choice
from ..exceptions import DataWarning


def as_floats(values: Any, name: str) -> np.ndarray:
    """Convert to float64. Masked and missing entries become NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        if isinstance(values, pd.DataFrame | pd.Series):
            values = values.to_numpy(na_value=np.nan) if values.isna().any(axis=None) else values
        elif isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.result_type(values.dtype, float)), np.nan)
        elif hasattr(values, "toarray"):
            values = values.toarray()
        array = np.asarray(values)
        if array.dtype.kind in "cUSMm":
            raise TypeError(f"its dtype is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from error


def as_patterns(patterns: ArrayLike, name: str = "patterns") -> np.ndarray:
    """Check a finite table of shape (n_observations, n_channels)."""
    array = as_floats(patterns, name)
    if array.ndim != 2 or array.shape[0] < 2 or array.shape[1] < 1:
        raise ValueError(
            f"{name} must have shape (n_observations, n_channels), with at least 2 rows; got "
            f"{array.shape}. Flatten further axes with .reshape(len({name}), -1)."
        )
    if not np.isfinite(array).all():
        row, channel = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(
            f"{name} has {array[row, channel]} in row {row}, channel {channel}. Drop the rows or "
            "channels that were not measured."
        )
    return array


def count_items(n_pairs: int) -> int:
    """Count the items of an RDM with ``n_pairs`` entries, rounding down."""
    return (1 + math.isqrt(1 + 8 * n_pairs)) // 2


def _is_symmetric(matrix: np.ndarray) -> tuple[bool, bool]:
    """Say whether a matrix is symmetric, and whether its diagonal is 0, up to float32 rounding."""
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < 2:
        return False, False
    tolerance = 1e-5 * np.abs(matrix[np.isfinite(matrix)]).max(initial=0)
    symmetric = np.allclose(matrix, matrix.T, rtol=0, atol=tolerance, equal_nan=True)
    return symmetric, not (np.abs(matrix.diagonal()) > tolerance).any()


def _surely_finite(array: np.ndarray) -> bool:
    """Rule out NaN and infinity in one quick pass. Huge finite values fail it too."""
    return math.isfinite(np.vdot(array, array))


def as_stack(rdms: Any, name: str) -> tuple[np.ndarray, bool]:
    """Return RDMs with shape (n_rdms, n_pairs), and whether one RDM was given, not a stack."""
    array = as_floats(rdms, name)
    shape, single, symmetric = array.shape, array.ndim == 1, False
    if array.ndim not in (1, 2, 3) or array.size == 0:
        raise ValueError(f"{name} must be an RDM or a stack of RDMs; got shape {shape}.")
    if array.ndim == 2:
        symmetric, hollow = _is_symmetric(array)
        if symmetric and hollow:
            array, single = array[np.triu_indices(len(array), 1)], True
    elif array.ndim == 3:
        for index, matrix in enumerate(array):
            if not all(_is_symmetric(matrix)):
                raise ValueError(
                    f"{name} has shape {shape}, so it is read as a stack of square RDMs, but "
                    f"{name}[{index}] is not symmetric with a zero diagonal."
                )
        array = array[:, *np.triu_indices(shape[1], 1)]
    stack = array[None] if single else array
    square_hint = (
        "A square RDM must be symmetric with a zero diagonal; turn similarities into "
        "dissimilarities first."
    )
    if math.comb(count_items(stack.shape[1]), 2) != stack.shape[1]:
        raise ValueError(
            f"{name} has shape {shape}, but no number of items gives {stack.shape[1]} pairs. "
            f"{square_hint} Patterns go through compute_rdm. To leave pairs out, set them to NaN."
        )
    if symmetric and not single:
        warnings.warn(
            f"{name} is symmetric, but its diagonal is not zero, so it is read as a stack of "
            f"{len(stack)} RDMs. {square_hint}",
            DataWarning,
            stacklevel=3,
        )
    if not _surely_finite(stack) and np.isinf(stack).any():
        raise ValueError(f"{name} has infinite values. Mark pairs that were not measured as NaN.")
    return stack, single


def as_covariates(covariates: ArrayLike | None, n_pairs: int) -> np.ndarray:
    """Return a stack of covariate RDMs, which has no rows if there are none."""
    if covariates is None or (isinstance(covariates, list | tuple) and not covariates):
        return np.empty((0, n_pairs))
    return as_stack(covariates, "covariates")[0]


def measured_pairs(nan_policy: str, **stacks: np.ndarray) -> np.ndarray:
    """Check that the stacks describe the same pairs, and mark those that every RDM has."""
    check_choice(nan_policy, "nan_policy", ("raise", "omit"))
    sizes = {name: count_items(stack.shape[1]) for name, stack in stacks.items() if len(stack)}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"The RDMs must describe the same items in the same order, but {counts}.")
    if all(_surely_finite(stacks[name]) for name in sizes):
        return np.ones(next(iter(stacks.values())).shape[1], bool)
    gaps = {name: np.isnan(stacks[name]) for name in sizes}
    missing = np.any([gap.any(axis=0) for gap in gaps.values()], axis=0)
    if nan_policy == "raise" and missing.any():
        for name, gap in gaps.items():
            if (gap != missing).any():
                row, pair = np.argwhere(gap != missing)[0]
                first, second = (int(index[pair]) for index in np.triu_indices(sizes[name], 1))
                raise ValueError(
                    f"The RDMs have NaN in different cells: RDM {row} of {name} has a value for "
                    f"items {first} and {second}, which another RDM lacks. Pass "
                    "nan_policy='omit' to use only the cells that they share."
                )
    return ~missing


def check_enough_pairs(valid: np.ndarray, n_covariates: int = 0) -> None:
    """Refuse a comparison whose result would be fixed by the number of cells alone."""
    if np.count_nonzero(valid) < 3 + n_covariates:
        raise ValueError(
            f"The RDMs share {valid.sum()} measured pair(s), but a comparison needs at least "
            f"{3 + n_covariates}. Use more items, or leave out the RDMs that are mostly NaN."
        )


def drop_single(values: np.ndarray, single: bool) -> Any:
    """Remove the last axis if it stands for one RDM that was not given as a stack."""
    if not single:
        return values
    return values[..., 0] if values.ndim > 1 else values[0].item()
