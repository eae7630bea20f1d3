"""Features of words and other events. :mod:`skstrf.features` exports them."""

__all__: list[str] = []
