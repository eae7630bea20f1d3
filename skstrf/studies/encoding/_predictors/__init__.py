"""Make the predictors of a study file, each sound's only once."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._data import Trial
from .._study_file import Kind, PredictorKeys
from .arrays import FromArray, FromFolder
from .base import FromFrames, FromSum, Predictor, Sources
from .events import FromCohort, FromEvents
from .own import FromOwnClass
from .pretrained import FromSpeech, FromWords
from .sounds import FromSound, band_pass

__all__ = ["Predictor", "Sources", "band_pass", "join_frames", "make_predictors"]

_CLASSES: dict[str, type[Predictor]] = {
    "sound": FromSound,
    "events": FromEvents,
    "cohort": FromCohort,
    "words": FromWords,
    "speech": FromSpeech,
    "frames": FromFrames,
    "sum": FromSum,
    "array": FromArray,
    "cnd": FromFolder,
    "own": FromOwnClass,
}


def make_predictors(specs: Mapping[str, PredictorKeys], sources: Sources) -> dict[str, Predictor]:
    """Return the predictors. One that is made from another must follow it in ``specs``."""
    made: dict[str, Predictor] = {}
    for name, spec in specs.items():
        kind = Kind.named(spec.kind)
        assert kind is not None
        made[name] = _CLASSES[kind.source](name, spec, kind, sources, made.get(spec.of or ""))
    return made


def join_frames(predictors: list[Predictor], trial: Trial, n_times: int) -> pd.DataFrame:
    """Put a trial's predictors side by side, cut or prolonged to ``n_times`` samples."""
    parts = [p.frames_of(trial)[:n_times] for p in predictors]
    parts = [np.pad(part, ((0, n_times - len(part)), (0, 0)), mode="edge") for part in parts]
    return pd.DataFrame(np.hstack(parts), columns=[c for p in predictors for c in p.columns])
