"""Read a Series that has a value for each column, by its labels."""

from typing import Any

import numpy as np
import pandas as pd

from .._utils import brief


def is_keyed(value: object, what: str, names: np.ndarray | None, data: str) -> bool:
    """Tell whether ``value`` is a Series whose labels are to be matched with ``names``.

    Only text can label a column. If ``data`` has no names, labels are an error.
    """
    if not isinstance(value, pd.Series) or not all(isinstance(key, str) for key in value.index):
        return False
    if names is None and len(value) > 1 and value.index.is_unique:
        raise ValueError(
            f"{what} is labelled {brief(list(value.index))}, but {data} has no column names, so "
            f"the labels cannot be matched. Pass {data} as DataFrames (in a Pipeline, call "
            f'.set_output(transform="pandas")), or pass {what}.to_numpy() if the order is right.'
        )
    if names is None or list(value.index) == list(names):
        return False
    if not value.index.is_unique:
        raise ValueError(
            f"{what} has the label {value.index[value.index.duplicated()][0]!r} more than once, so "
            f"it cannot be matched with the columns of {data}. Label it with their names, or pass "
            f"{what}.to_numpy() if the order is right."
        )
    return True


def per_output(value: Any, what: str, names: np.ndarray | None) -> Any:
    """Put a labelled Series in the order of the columns of ``y``; leave anything else as it is."""
    if not is_keyed(value, what, names, "y"):
        return value
    assert names is not None
    if missing := [name for name in names if name not in value.index]:
        raise ValueError(
            f"{what} has no entry for the columns {brief(missing)} of y: its labels are "
            f"{brief(list(value.index))}. Label it with the columns' names, or pass "
            f"{what}.to_numpy() if the order is right."
        )
    return value.loc[list(names)]
