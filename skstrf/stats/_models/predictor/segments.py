"""Cut a study's stimuli into the segments whose signs are flipped.

The stimuli lie end to end on one line, which is cut into about 20 equal segments. A subject who
heard only part of the line halves them, level by level, until it has enough. The levels nest, so
the segments of all subjects can be joined to the coarsest that holds them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

N_SEGMENTS = 20
_ENOUGH = 14
# Neighbouring segments of a stimulus are nearly independent if each is this many lag windows long,
# and has this many samples. Separate stimuli are independent at any length.
_WINDOWS, _SAMPLES = 2, 12


class Segments:
    """The segments of ``stimuli``, a mapping from each label to its number of samples."""

    def __init__(self, stimuli: Mapping[str, int], n_lags: int) -> None:
        labels = sorted(stimuli)
        lengths = np.array([stimuli[label] for label in labels])
        self._borders = np.r_[0, lengths.cumsum()]
        self._places = dict(zip(labels, zip(self._borders, lengths, strict=False), strict=True))
        self.shortest = max(_WINDOWS * n_lags, _SAMPLES)
        self._most = int(np.maximum(lengths // self.shortest, 1).sum())

    def _edges(self, count: int) -> np.ndarray:
        """Cut the line into ``count`` parts, moving a cut to a stimulus's border if one is near."""
        borders = self._borders
        edges = np.arange(count + 1) * borders[-1] // count
        after = np.clip(np.searchsorted(borders, edges), 1, len(borders) - 1)
        nearest = borders[after - (edges - borders[after - 1] < borders[after] - edges)]
        reach = np.where(np.diff(borders)[after - 1] < 2 * self.shortest, 1, 0.5) * self.shortest
        return np.unique(np.where(np.abs(nearest - edges) < reach, nearest, edges))

    def positions(self, labels: Sequence[str], lengths: Sequence[int]) -> list[np.ndarray]:
        """Place each trial's samples on the line. Past its end, a stimulus starts again."""
        if unknown := [label for label in labels if label not in self._places]:
            raise ValueError(f"The stimulus {unknown[0]!r} is not among the study's stimuli.")
        places = (self._places[label] for label in labels)
        return [
            start + np.arange(n) % size for (start, size), n in zip(places, lengths, strict=True)
        ]

    def spans(self, heard: np.ndarray) -> np.ndarray:
        """Return the start and stop of each segment for one who ``heard`` these positions."""
        count = min(N_SEGMENTS, self._most)
        while True:
            edges = self._edges(count)
            sizes = np.diff(np.searchsorted(heard, edges)).astype(float)
            count *= 2
            if sizes.sum() ** 2 >= _ENOUGH * (sizes @ sizes) or count > self._most:
                return np.column_stack([edges[:-1], edges[1:]])[sizes > 0]


def join(spans: list[np.ndarray]) -> tuple[list[np.ndarray], int]:
    """Give each subject's segments numbers, alike where they overlap, and count the numbers."""
    starts, stops = np.unique(np.concatenate(spans), axis=0).T
    firsts = starts[np.r_[True, starts[1:] >= np.maximum.accumulate(stops)[:-1]]]
    return [np.searchsorted(firsts, own[:, 0], side="right") - 1 for own in spans], len(firsts)
