"""Model comparison, null distributions, group tests, latencies and attention decoding."""

from .._utils import attach

_INTERNAL = ["Comparison", "Unit", "read_design", "warn_once", "with_warnings"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
