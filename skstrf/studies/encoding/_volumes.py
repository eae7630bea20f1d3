"""Predictors for fMRI: made at a fine rate, followed by silence, and filtered down to volumes."""

from collections.abc import Mapping
from copy import copy
from typing import Any, cast

import numpy as np

from ..._engine import n_frames
from ...fmri import lanczos_weights
from ._data import Recordings, Trial
from ._predictors import Predictor

# In Hz. An event is then within 25 ms of its place.
_RATE = 20.0
# Volumes of silence on either side, which is further than the filter reaches.
_MARGIN = 5


def at_fine_rate(recordings: Recordings) -> Recordings:
    """Return the recordings as their predictors see them."""
    fine = copy(recordings)
    fine.sfreq = max(_RATE, recordings.sfreq)
    return fine


class _AtVolumes:
    """A predictor whose frame ``i`` stands for the middle of that volume, as the signal does."""

    def __init__(self, fine: Predictor, sfreq: float, tail: float) -> None:
        self._fine, self.sfreq, self._tail, root = fine, sfreq, tail, fine
        while root.other:
            root = root.other
        self._source = root.kind.source
        self._are_impulses = self._source in ("events", "words")
        self._are_impulses &= root.spec.options.get("shape") != "step"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fine, name)

    @property
    def layers(self) -> dict[int, "_AtVolumes"]:
        return {n: _AtVolumes(p, self.sfreq, self._tail) for n, p in self._fine.layers.items()}

    def _with_tail(self, trial: Trial) -> Trial:
        # An array has the length of its story. All trials get the whole tail, however much of it
        # was recorded, so that a story's frames are made once.
        tail = 0 if self._source == "array" else self._tail
        return trial._replace(row={**trial.row, "duration": trial.duration + tail})

    def register(self, trial: Trial) -> None:
        self._fine.register(self._with_tail(trial))

    def frames_of(self, trial: Trial) -> np.ndarray:
        frames, width = self._fine.frames_of(self._with_tail(trial)), self._fine.sfreq / self.sfreq
        count = n_frames(trial.duration + self._tail, 1, self.sfreq)
        # A sound's frames end with those of silence, which need not be 0.
        silence = 0 if self._source in ("array", "events", "words") else frames[-1]
        first = round(_MARGIN * width)
        padded = np.empty((first + round((count + _MARGIN) * width), frames.shape[1]))
        frames, padded[:] = frames[: len(padded) - first], silence
        padded[first : first + len(frames)] = frames
        weights = lanczos_weights(first + (np.arange(count) + 0.5) * width, len(padded), width)
        return weights @ padded * (width if self._are_impulses else 1)


def at_volumes(fine: Mapping[str, Predictor], recordings: Recordings) -> dict[str, Predictor]:
    """Bring predictors that were made `at_fine_rate` to the rate of the recordings."""
    sfreq, tail = recordings.sfreq, recordings.spec.tail
    return {name: cast(Predictor, _AtVolumes(own, sfreq, tail)) for name, own in fine.items()}
