"""The readers of single files. They live in a lower layer, since records may hold paths."""

from .._formats import read_audio, read_textgrid

__all__ = ["read_audio", "read_textgrid"]
