"""The methods paragraph, and the report. `page` imports Matplotlib, so it is loaded on use."""

from .methods import describe_methods

__all__ = ["describe_methods"]
