"""The compiled loops of `FlatScaler`."""

import numpy as np

from ..._utils import compiled


@compiled()
def moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance, in float64."""
    # Measuring from the first row avoids cancellation, and gives a constant column exactly 0.
    origin = table[0]
    total, squares = np.zeros(len(origin)), np.zeros(len(origin))
    for row in range(len(table)):
        values = table[row]
        for column in range(len(values)):
            deviation = np.float64(values[column]) - np.float64(origin[column])
            total[column] += deviation
            squares[column] += deviation * deviation
    shift = total / len(table)
    return origin + shift, squares / len(table) - shift * shift


@compiled()
def standardize(table: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> None:
    """Subtract ``mean`` from each row and divide by ``scale``, in place."""
    for row in range(len(table)):
        values = table[row]
        for column in range(len(values)):
            values[column] = (values[column] - mean[column]) / scale[column]
