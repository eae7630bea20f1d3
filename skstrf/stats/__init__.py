"""Model comparison, null distributions, group tests, latencies and attention decoding."""

from .._utils import attach

_INTERNAL = ["Comparison", "PredictorTests", "Unit", "read_design"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
