"""Matplotlib figures. Each takes ``ax`` and returns what it drew."""

from .._utils import attach

_INTERNAL = ["get_axes", "plain"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
