"""The Neuroprobe iEEG benchmark: run any classifier, compare it, and submit it."""

from ..._utils import attach

_INTERNAL = ["check_submitter"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
