"""The analyses of Brodbeck et al. (2023, eLife 12:e85012) on the Alice EEG data set."""

from ..._utils import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
