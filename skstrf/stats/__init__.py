"""Model comparison, null distributions, group tests, latencies and attention decoding."""

from .._utils import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
