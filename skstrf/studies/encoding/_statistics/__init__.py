"""From the subjects' scores and kernels to the group's tests and peaks."""

from .group import RMS, analyze, summarize, tabulate_kernels

__all__ = ["RMS", "analyze", "summarize", "tabulate_kernels"]
