"""Brain-model alignment by RSA, behind a gate of positive controls."""

from ..._utils import attach

_INTERNAL = ["check_settings", "check_trust", "output_folder", "read_models"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
