"""Whole studies, from the files to the report: your own, and three published ones."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, ["alice", "alignment", "encoding", "neuroprobe"]
)
