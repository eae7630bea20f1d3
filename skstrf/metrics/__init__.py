"""Scores per channel, and scorers for model selection."""

from .._utils import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
