"""The compiled loops of `FlatScaler` and `RidgeReadout`."""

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


@compiled("reassoc", "contract")
def scatter_product(table: np.ndarray, mean: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return ``table.T @ ((table - mean) @ vector)``, in the time of one of the two products.

    Both wait for memory. So while two rows are read, the two before them are added up.
    """
    last, zero, shift = len(table) - 1, table.dtype.type(0), -np.sum(mean * vector)
    product, earlier_a, earlier_b = np.zeros_like(vector), zero, zero
    for row in range(0, len(table) + 2, 2):
        a, b = table[min(row, last)], table[min(row + 1, last)]
        before_a, before_b = table[max(row - 2, 0)], table[min(max(row - 1, 0), last)]
        dot_a = dot_b = shift
        for column in range(len(vector)):
            dot_a += a[column] * vector[column]
            dot_b += b[column] * vector[column]
            product[column] += earlier_a * before_a[column] + earlier_b * before_b[column]
        earlier_a, earlier_b = dot_a, dot_b if row < last else zero
    return product
