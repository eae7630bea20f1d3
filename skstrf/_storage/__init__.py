"""Files without pickle: archives, the result store, and the digests that key it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
