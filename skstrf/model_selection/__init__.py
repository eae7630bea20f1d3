"""Splitters that keep neighbouring samples, sessions and subjects apart."""

from .._utils import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__, ["neuroprobe_protocol"])
