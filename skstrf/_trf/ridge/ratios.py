"""List the ratios between the bands' penalties to try."""

from itertools import product

import numpy as np

from ..._utils import RandomState, as_random_state

_DECADES = 4


def candidate_ratios(n_bands: int, max_candidates: int, random_state: RandomState) -> np.ndarray:
    """Return (n_candidates, n_bands) ratios, each row's smallest being 1, and the first all 1.

    This is the finest full grid that has few enough candidates, or else a random sample.
    """
    for n_levels in (9, 5, 3):
        if n_levels**n_bands - (n_levels - 1) ** n_bands <= max_candidates:
            levels = np.logspace(0, _DECADES, n_levels)
            return np.array([row for row in product(levels, repeat=n_bands) if min(row) == 1])
    rng = as_random_state(random_state)
    exponents = rng.uniform(0, _DECADES, (max_candidates, n_bands))
    exponents[0] = 0
    return 10 ** (exponents - exponents.min(axis=1, keepdims=True))
