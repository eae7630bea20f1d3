"""From BOLD images to one activity pattern per stimulus."""

from .._utils import attach

_INTERNAL = ["effective_voxels", "framewise_displacement", "warn_if_alike"]
_INTERNAL += ["CONFOUNDS", "Run", "choose_space", "find_places", "find_runs", "label_table"]
_INTERNAL += ["lanczos_weights", "space_of"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
