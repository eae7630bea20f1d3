from ._estimate import design_covariance as design_covariance
from ._estimate import estimate_patterns as estimate_patterns
from ._fmriprep import load_fmriprep as load_fmriprep
from ._glm import effective_voxels as effective_voxels
from ._labels import warn_if_alike as warn_if_alike
from ._patterns import Patterns as Patterns
from ._realign import framewise_displacement as framewise_displacement
from ._realign import realign as realign
