"""Read a lab's own files: sounds, TextGrids, and folders in CND or BIDS."""

from .._utils import attach

_INTERNAL = [
    "Resampler",
    "SOUND_SUFFIXES",
    "read_participants",
    "read_recordings",
    "select_subjects",
]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
