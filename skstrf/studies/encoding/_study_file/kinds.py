"""The kinds of predictor and of estimator that a study file can name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

ESTIMATORS = {
    "ridge": "RidgeTRFCV",
    "banded": "BandedRidgeTRFCV",
    "boosting": "BoostingTRF",
    "bayesian": "BayesianTRF",
}
Source = Literal[
    "sound", "speech", "events", "cohort", "words", "frames", "sum", "array", "cnd", "own"
]


@dataclass(frozen=True)
class Kind:
    """How one kind of predictor is made.

    Attributes
    ----------
    source : str
        What it is made from. ``"speech"`` is a sound that a speech model hears first, ``"words"``
        are events that a language model reads first, ``"cohort"`` is events and a lexicon,
        ``"frames"`` and ``"sum"`` are another predictor, and ``"own"`` is whatever the user's
        class reads.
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

    source: Source
    class_name: str | None
    words: str
    keys: Mapping[str, bool]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    summed: bool = False

    @property
    def is_pretrained(self) -> bool:
        """Whether a model of language or of speech gives it."""
        return self.source in ("speech", "words")

    def transformer(self) -> Any:
        """Return the class, if there is one."""
        from .... import features

        return self.class_name and getattr(features, self.class_name)

    @staticmethod
    def named(name: object) -> "Kind | None":
        """Look a kind up. ``"module:Class"`` is the user's own."""
        if isinstance(name, str) and ":" in name:
            return Kind(
                "own", None, f"the transformer {name}", _SOUND | {"file": False, "of": False}
            )
        return KINDS.get(name) if isinstance(name, str) else None


_SOUND = {"sound": False, "channel": False}
_WAVE = _SOUND | {"band": False}
_TABLE = {"sound": False, "file": False, "stimulus_column": False}
_ARRAY = _SOUND | {"file": False, "variable": False, "sfreq": False}
_VECTORS = _TABLE | {"n_components": True}
_SPEECH = _SOUND | {"n_components": True, "sfreq": False}
_ONSETS = {"output": "onsets", "n_bands": 1}
_LM, _GAMMATONE = "LanguageModelAnnotator", "GammatoneSpectrogram"

KINDS = {
    "envelope": Kind("sound", "Envelope", "the broadband amplitude envelope", _WAVE),
    "spectrogram": Kind("sound", _GAMMATONE, "a gammatone spectrogram", _WAVE, summed=True),
    "onsets": Kind("sound", _GAMMATONE, "acoustic onsets", _WAVE, _ONSETS, summed=True),
    "erb": Kind("sound", "ERBSpectrogram", "an ERB-scaled spectrogram", _WAVE, summed=True),
    "pitch": Kind("sound", "Pitch", "pitch", _SOUND),
    "speech_model": Kind(
        "speech",
        "SpeechModelEmbedder",
        "principal components of a speech model's states, from windows that end with each frame",
        _SPEECH,
    ),
    "events": Kind("events", "EventImpulses", "annotated events", _TABLE | {"columns": False}),
    "phonetic": Kind("events", "PhoneticFeatures", "phonetic features", _TABLE),
    "cohort": Kind(
        "cohort", "Cohort", "phonemes' surprisal or cohort entropy", _TABLE | {"columns": False}
    ),
    "surprisal": Kind("words", _LM, "each word's surprisal in bits", _TABLE),
    "entropy": Kind("words", _LM, "the entropy of the prediction at each word", _TABLE),
    "embedding": Kind("words", _LM, "principal components of word embeddings", _VECTORS),
    "static": Kind("words", _LM, "principal components of word vectors without context", _VECTORS),
    "position": Kind("words", _LM, "the number of words before each word", _TABLE),
    "edges": Kind("frames", "OnsetDetector", "auditory edges", {"of": True}, summed=True),
    "adaptrans": Kind("frames", "AdapTrans", "adapting ON and OFF responses", {"of": True}),
    "sum": Kind("sum", None, "a sum of columns", {"of": True, "weights": False}),
    "array": Kind("array", None, "values read from files", _ARRAY),
    "cnd": Kind("cnd", None, "a feature set of the CND folder", {"name": True}),
}
