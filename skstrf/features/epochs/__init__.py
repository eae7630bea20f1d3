"""Features of neural epochs, for classifiers. :mod:`skstrf.features` exports them."""

__all__: list[str] = []
