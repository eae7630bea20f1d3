"""Turn what estimators are passed into arrays: trials, MNE objects, lags, folds and names."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
