from . import neuroprobe_protocol as neuroprobe_protocol
from ._blocks import ContiguousBlockSplit as ContiguousBlockSplit
from ._grouped import CrossSessionSplit as CrossSessionSplit
from ._grouped import CrossSubjectSplit as CrossSubjectSplit
from ._grouped import SubjectStimulusSplit as SubjectStimulusSplit
from ._neuroprobe import NeuroprobeSplit as NeuroprobeSplit
