"""Lay stretches out so that every column of the lag matrix is one slice of memory."""

import numpy as np

from .scaling import ScaledData

#: The compiled loops take rows, and lags, in whole blocks of these sizes.
ROW_BLOCK, LAG_BLOCK = 64, 16


class RowLayout:
    """Stretches in reverse time, with enough padding between them for every lag.

    Reversed, a row's samples are in the order of their lags.

    Attributes
    ----------
    samples : ndarray of shape (n_features, n_samples)
        At position ``p``, feature ``f`` has the value ``samples[f, p + k]`` at its ``k``-th lag.
    n_positions, width : int
        The numbers of positions and of lags, rounded up to whole blocks.
    """

    def __init__(self, problem: ScaledData, stretches: list[slice]) -> None:
        lags = problem.lags
        gap = int(np.abs(lags).max())
        ends = np.cumsum([gap + stretch.stop - stretch.start for stretch in stretches]).tolist()
        self._places = [
            (slice(end - stretch.stop + stretch.start, end), stretch)
            for end, stretch in zip(ends, stretches, strict=True)
        ]
        self.n_positions = -(-ends[-1] // ROW_BLOCK) * ROW_BLOCK
        self.width = -(-len(lags) // LAG_BLOCK) * LAG_BLOCK
        self.samples = np.empty((len(problem.pad), self.n_positions + self.width + gap))
        self.samples[:] = problem.pad[:, None]
        for place, stretch in self._places:
            shifted = slice(place.start - lags[0], place.stop - lags[0])
            self.samples[:, shifted] = problem.x.values[:, stretch][:, ::-1]

    def place(self, channel: np.ndarray) -> np.ndarray:
        """Copy a channel to its positions; those between stretches are NaN, as if not measured."""
        placed = np.full(self.n_positions, np.nan)
        for place, stretch in self._places:
            placed[place] = channel[stretch][::-1]
        return placed
