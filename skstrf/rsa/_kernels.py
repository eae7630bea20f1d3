"""Compiled loops over ranks. Import this module on first use: Numba is slow to load."""

import numpy as np

from .._utils import compiled


@compiled()
def concordance(order: np.ndarray, above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Count concordant less discordant pairs of cells, for each RDM of one stack and another.

    ``order`` and ``above`` describe the first stack and ``below`` the second; see ``sort_cells``.
    """
    n_cells = order.shape[1]
    result = np.zeros((len(order), len(below)))
    tree = np.empty(n_cells + 1, np.int32)  # Fenwick tree of the ranks seen so far
    equal = np.empty(n_cells, np.int32)
    for i in range(len(order)):
        for j in range(len(below)):
            tree[:] = 0
            equal[:] = 0
            total = start = 0
            while start < n_cells:
                # Cells tied in the first RDM are all counted before any of them is entered.
                stop = above[i, order[i, start]]
                for position in range(start, stop):
                    node = below[j, order[i, position]]
                    total += equal[node] - start
                    while node > 0:
                        total += 2 * tree[node]
                        node &= node - 1
                for position in range(start, stop):
                    node = below[j, order[i, position]]
                    equal[node] += 1
                    node += 1
                    while node <= n_cells:
                        tree[node] += 1
                        node += node & -node
                start = stop
            result[i, j] = total
    return result


@compiled()
def resampled_ranks(
    order: np.ndarray, below: np.ndarray, above: np.ndarray, copies: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    """Rank cells as if each occurred ``copies`` times, without sorting again.

    Returns the centred ranks of the cells ``kept``, times the square root of their copies, so
    that plain dot products equal those of the repeated cells.
    """
    result = np.empty((len(order), len(kept)))
    cumulative = np.zeros(order.shape[1] + 1, np.int64)
    scale = 0.5 * np.sqrt(copies[kept])
    for i in range(len(order)):
        total = 0
        for position in range(order.shape[1]):
            total += copies[order[i, position]]
            cumulative[position + 1] = total
        for k in range(len(kept)):
            cell = kept[k]
            doubled = cumulative[below[i, cell]] + cumulative[above[i, cell]] - total
            result[i, k] = scale[k] * doubled
    return result
