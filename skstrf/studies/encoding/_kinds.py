"""The kinds of predictor that a study file can name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ... import features


@dataclass(frozen=True)
class Kind:
    """How one kind of predictor is made.

    Attributes
    ----------
    source : {"sound", "events", "words", "frames", "array", "cnd"}
        What it is made from. ``"words"`` are events that a language model reads first, and
        ``"frames"`` is another predictor.
    class_name : str or None
        Its transformer in :mod:`skstrf.features`, whose arguments the file may give.
    words : str
        What the methods paragraph calls it.
    keys : dict
        The study file's own keys for it, and whether each is required.
    defaults : dict
        Arguments that differ from the transformer's defaults.
    summed : bool
        Whether its columns are bands of one quantity, so that their kernels can be added.
    """

    source: str
    class_name: str | None
    words: str
    keys: Mapping[str, bool] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    summed: bool = False

    def transformer(self) -> Any:
        """Return the class, if there is one."""
        return self.class_name and getattr(features, self.class_name)


_TABLE = {"file": False, "stimulus_column": False}
_ONSETS = {"output": "onsets", "n_bands": 1}
_LM = "LanguageModelAnnotator"

KINDS = {
    "envelope": Kind("sound", "Envelope", "the broadband amplitude envelope"),
    "spectrogram": Kind("sound", "GammatoneSpectrogram", "a gammatone spectrogram", summed=True),
    "onsets": Kind("sound", "GammatoneSpectrogram", "acoustic onsets", {}, _ONSETS, summed=True),
    "erb": Kind("sound", "ERBSpectrogram", "an ERB-scaled spectrogram", summed=True),
    "pitch": Kind("sound", "Pitch", "pitch"),
    "events": Kind("events", "EventImpulses", "annotated events", _TABLE | {"columns": False}),
    "phonetic": Kind("events", "PhoneticFeatures", "phonetic features", _TABLE),
    "surprisal": Kind("words", _LM, "each word's surprisal in bits", _TABLE),
    "entropy": Kind("words", _LM, "the entropy of the prediction at each word", _TABLE),
    "embedding": Kind(
        "words", _LM, "principal components of word embeddings", _TABLE | {"n_components": True}
    ),
    "edges": Kind("frames", "OnsetDetector", "auditory edges", {"of": True}, summed=True),
    "adaptrans": Kind("frames", "AdapTrans", "adapting ON and OFF responses", {"of": True}),
    "array": Kind("array", None, "values read from files", {"file": True, "sfreq": True}),
    "cnd": Kind("cnd", None, "a feature set of the CND folder", {"name": True}),
}
