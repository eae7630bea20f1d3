"""From the subjects' fits to the group's tests and tables."""

from .group import Group, analyze
from .kernels import Curve, Response, choose_channels
from .layout import RESPONSIVE, Layout
from .maps import GROUP, Map, make_maps, write_maps, write_sources
from .scores import Scores
from .tables import make_tables
from .tests import Labels

__all__ = [
    "GROUP",
    "RESPONSIVE",
    "Curve",
    "Group",
    "Labels",
    "Layout",
    "Map",
    "Response",
    "Scores",
    "analyze",
    "choose_channels",
    "make_maps",
    "make_tables",
    "write_maps",
    "write_sources",
]
