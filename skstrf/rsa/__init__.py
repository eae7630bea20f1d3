"""Representational similarity analysis.

An RDM (representational dissimilarity matrix) is held as its upper triangle, in the order of
:func:`scipy.spatial.distance.pdist`. A 2-D array is a stack of RDMs, one a row, unless it is
symmetric with a zero diagonal: then it is one square RDM. A 3-D array is a stack of square RDMs.
NaN marks a pair that was not measured. Square DataFrames are matched by their labels.
"""

from .._utils import attach

_INTERNAL = ["UNLABELLED_METRICS", "as_floats", "check_method", "read_rdms", "square_note"]

__getattr__, __dir__, __all__ = attach(__name__, __file__, _INTERNAL)
