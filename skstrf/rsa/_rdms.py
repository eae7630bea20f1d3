"""Turn user input into stacks of RDMs, patterns and label codes."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._utils import check_choice

#: One RDM, a stack of them, or a dictionary of them by name.
RDMs: TypeAlias = ArrayLike | Mapping[str, ArrayLike]

HOW_TO_SYMMETRISE = (
    "Average an asymmetric one with its transpose, mirror a single triangle, and turn similarities "
    "into dissimilarities."
)
_SQUARE_HINT = f"A square RDM must be symmetric with a zero diagonal. {HOW_TO_SYMMETRISE}"
# The two triangles of a stack that only happens to be square correlate around 0, and reach 0.5 if
# its RDMs all rise from first cell to last. Under 10 rows, chance alone can exceed this.
_MIRRORED_R, _MIRRORED_ROWS = 0.8, 10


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


def is_symmetric(matrix: np.ndarray) -> tuple[bool, bool]:
    """Say whether a matrix is symmetric, and whether its diagonal is 0, up to float32 rounding."""
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < 2:
        return False, False
    tolerance = 1e-5 * np.abs(matrix[np.isfinite(matrix)]).max(initial=0)
    symmetric = np.allclose(matrix, matrix.T, rtol=0, atol=tolerance, equal_nan=True)
    return symmetric, not (np.abs(matrix.diagonal()) > tolerance).any()


def _surely_finite(array: np.ndarray) -> bool:
    """Rule out NaN and infinity in one quick pass. Huge finite values fail it too."""
    return math.isfinite(np.vdot(array, array))


def _looks_square(matrix: np.ndarray) -> bool:
    """Say whether a matrix that is no valid square RDM was probably meant as one."""
    symmetric, hollow = is_symmetric(matrix)
    if symmetric or (hollow and len(matrix) > 3):
        return True
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < _MIRRORED_ROWS:
        return False
    cells = np.triu_indices(len(matrix), 1)
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(matrix[cells], matrix.T[cells])[0, 1] > _MIRRORED_R)


def as_stack(
    rdms: ArrayLike, name: str, *, any_axes: bool = False
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return unlabelled RDMs with shape (n_rdms, n_pairs), and the leading axes that they had."""
    array = as_floats(rdms, name)
    shape = array.shape
    if not array.ndim or not array.size or (array.ndim > 3 and not any_axes):
        raise ValueError(f"{name} must be an RDM or a stack of RDMs; got shape {shape}.")
    if array.ndim > 1 and (shape[-1] == shape[-2] or (array.ndim == 3 and not any_axes)):
        array = _unsquare(array, name, any_axes)
    if not _is_pair_count(array.shape[-1]):
        raise ValueError(
            f"{name} has shape {shape}, but no number of items gives {shape[-1]} pairs. "
            f"{_SQUARE_HINT} Patterns go through compute_rdm. To leave pairs out, set them to NaN."
        )
    if not _surely_finite(array) and np.isinf(array).any():
        raise ValueError(f"{name} has infinite values. Mark pairs that were not measured as NaN.")
    return array.reshape(-1, array.shape[-1]), array.shape[:-1]


def _is_pair_count(n_pairs: int) -> bool:
    return math.comb(count_items(n_pairs), 2) == n_pairs


def _unsquare(array: np.ndarray, name: str, any_axes: bool) -> np.ndarray:
    """Take the upper triangles if the last two axes are square RDMs, and not a stack of vectors."""
    size = array.shape[-1]
    valid = np.array([all(is_symmetric(array[at])) for at in np.ndindex(array.shape[:-2])])
    if valid.all():
        return array[..., *np.triu_indices(size, 1)]
    place = np.unravel_index(valid.argmin(), array.shape[:-2])
    suspect = valid.any() or _looks_square(array[place])
    if array.ndim > 2 and (suspect or not any_axes or not _is_pair_count(size)):
        raise ValueError(
            f"{name} has shape {array.shape}, so it is read as a stack of square RDMs, but "
            f"{name}{list(map(int, place))} is not symmetric with a zero diagonal. "
            f"{HOW_TO_SYMMETRISE}"
        )
    if suspect and _is_pair_count(size):
        symmetric = is_symmetric(array)[0]
        fault = "is symmetric, but its diagonal is not zero" if symmetric else "is not symmetric"
        raise ValueError(
            f"{name} looks like one square RDM, but {fault}. {_SQUARE_HINT} If it is a stack of "
            f"{size} RDMs, pass each of them square."
        )
    return array


def square_note(**stacks: np.ndarray) -> str:
    """Explain, at the end of an error, that a square array was read as a stack."""
    for name, stack in stacks.items():
        if len(stack) == stack.shape[1]:
            return f" {name} was read as a stack of {len(stack)} RDMs. {_SQUARE_HINT}"
    return ""


def measured_pairs(nan_policy: str, **stacks: np.ndarray) -> np.ndarray:
    """Check that the stacks describe the same pairs, and mark those that every RDM has."""
    check_choice(nan_policy, "nan_policy", ("raise", "omit"))
    sizes = {name: count_items(stack.shape[1]) for name, stack in stacks.items() if len(stack)}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(
            f"The RDMs must describe the same items in the same order, but {counts}."
            + square_note(**stacks)
        )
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
