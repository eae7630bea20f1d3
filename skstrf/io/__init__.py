"""Read a lab's own files: sounds, TextGrids, and studies in BIDS, in CND or as plain files."""

from .._utils import attach

_INTERNAL = ["Resampler", "are_sources", "natural_order", "select_subjects", "survey", "Survey"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
