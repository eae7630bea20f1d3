"""What the language and speech models share: finding, loading and caching."""

__all__: list[str] = []
