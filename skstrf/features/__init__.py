"""Transformers for trials, epochs and text."""

from .._utils import attach

_INTERNAL = [
    "DEFAULT_ADAPTATION",
    "EpochTransformer",
    "RecordingTransformer",
    "WORD_COLUMNS",
    "default_time_constants",
    "multiband_pieces",
    "with_leading_spaces",
]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
