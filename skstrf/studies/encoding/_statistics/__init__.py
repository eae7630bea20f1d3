"""From the subjects' fits to the group's tests and tables."""

from .group import Group, analyze
from .kernels import Curve, Response, choose_channels
from .layout import RESPONSIVE, Layout
from .scores import Scores
from .tables import make_tables
from .tests import Labels

__all__ = [
    "RESPONSIVE",
    "Curve",
    "Group",
    "Labels",
    "Layout",
    "Response",
    "Scores",
    "analyze",
    "choose_channels",
    "make_tables",
]
