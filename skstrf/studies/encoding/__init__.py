"""Compare encoding or decoding models on your own recordings. See :doc:`/tutorials/own_study`."""

from ..._utils import attach

_INTERNAL = ["Plan", "band_pass", "read_plan", "run_plan", "toml", "toml_key", "write_study_file"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
