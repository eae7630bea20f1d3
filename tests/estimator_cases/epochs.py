"""Most of these take 3-D input, so scikit-learn only clones them.

tests/features/epochs/ runs its other checks of the interface.
"""

from skstrf.features import (
    BandPower,
    BipolarReference,
    LaplacianReference,
    LineNoiseFilter,
    MultibandSpectrogram,
    RecordingScaler,
    RegionPooler,
    ShaftMeanReference,
    STFTSpectrogram,
)
from skstrf.studies.neuroprobe import RidgeReadout

from . import Case

ON_ARRAYS = [
    Case(ShaftMeanReference(["A1", "A2", "A3"])),
    Case(BipolarReference(["A1", "A2", "A3"])),
    Case(LaplacianReference(["A1", "A2", "A3"])),
    Case(STFTSpectrogram(64, window=0.25, hop=0.125, fmax=20)),
    Case(BandPower(64, bands=[(4, 12), (12, 30)], n_bins=2)),
    Case(RegionPooler(["a", "b", "a"])),
]
ON_RECORDINGS = [
    Case(LineNoiseFilter(512)),
    Case(RecordingScaler()),
    Case(MultibandSpectrogram(512)),
]
CASES = [*ON_ARRAYS, *ON_RECORDINGS, Case(RidgeReadout())]
