"""Shipped, simulated and downloadable data sets."""

from .._utils import attach

_INTERNAL = [
    "AGE_BINS",
    "AliceFiles",
    "AliceRecording",
    "NeuroprobeFiles",
    "Subjects",
    "check_preprocessing",
    "check_segments",
    "fetch_alice_files",
    "fetch_mtrf_speech_file",
    "prefetch_neuroprobe",
    "read_stimuli",
    "select_runs",
]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
