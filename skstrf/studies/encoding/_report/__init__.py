"""The findings, the methods, and the report. `page` imports Matplotlib, so it is loaded on use."""

from .findings import state_findings
from .fmri import voxel_findings
from .methods import describe_methods

__all__ = ["describe_methods", "state_findings", "voxel_findings"]
