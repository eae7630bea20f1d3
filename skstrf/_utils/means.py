"""Average scores, of which some are missing."""

from typing import Any

import numpy as np


def mean_of_scored(scores: np.ndarray, axis: int | None = None) -> Any:
    """Average the scores that are not NaN; the mean of none is NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(scores, axis=axis) / np.sum(~np.isnan(scores), axis=axis)
