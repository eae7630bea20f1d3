"""Features of sounds. :mod:`skstrf.features` exports them."""

__all__: list[str] = []
