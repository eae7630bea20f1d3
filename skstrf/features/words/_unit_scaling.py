"""Keep a few large units, and the number of tokens, from ruling the distances between texts."""

import numpy as np

from .._scaler import TrialScaler


class UnitScaling:
    """What one layer's (n_texts, n_units) states teach about their scale and their trend."""

    def __init__(self, states: np.ndarray, counts: np.ndarray | None, *, standardize: bool) -> None:
        scaler = TrialScaler().fit(states)
        self._mean: np.ndarray | float = scaler.mean_ if standardize else 0.0
        self._scale: np.ndarray | float = scaler.scale_ if standardize else 1.0
        self.is_damping = False
        if counts is None or len(counts) < 3 or not np.ptp(counts):
            return
        centred, x = (states - scaler.mean_) / self._scale, counts - counts.mean()
        slope = x @ centred / (x @ x)
        trend = (x @ x) * (slope @ slope)
        typical = np.square(centred - np.outer(x, slope), dtype=float).sum() / (len(x) - 2)
        # Taking out the whole trend would push texts of one length apart, and so mark the count
        # in an RDM just as strongly, with the other sign.
        if 0 < typical < trend:
            self.is_damping, self._excess = True, slope * (1 - np.sqrt(typical / trend))
            self._range, self._centre = (counts.min(), counts.max()), counts.mean()

    def apply(self, states: np.ndarray, counts: np.ndarray | None) -> None:
        """Change states in place. The trend is not extended past the counts that it came from."""
        states -= self._mean
        states /= self._scale
        if self.is_damping and counts is not None:
            states -= np.outer(np.clip(counts, *self._range) - self._centre, self._excess)
