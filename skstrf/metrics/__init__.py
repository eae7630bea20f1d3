"""Scores per channel, and scorers for model selection."""

from .._utils import attach

_INTERNAL = ["read_pair"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
