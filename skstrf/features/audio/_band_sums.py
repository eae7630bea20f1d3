"""Sum neighbouring filters into wider bands."""

from typing import Any

import numpy as np

from ..._utils import check_count


def assign_bands(n_filters: int, n_bands: Any) -> np.ndarray:
    """Give each filter the index of its band; with ``n_bands`` None, each is its own.

    Examples
    --------
    >>> assign_bands(7, 3)
    array([0, 0, 0, 1, 1, 2, 2])
    """
    if n_bands is None:
        return np.arange(n_filters)
    if check_count(n_bands, "n_bands") > n_filters:
        raise ValueError(
            f"n_bands={n_bands} is more than the {n_filters} feature(s) there are to sum. Lower "
            "it, or pass n_bands=None to keep them apart."
        )
    return np.arange(n_filters) * n_bands // n_filters
