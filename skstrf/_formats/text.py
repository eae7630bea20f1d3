"""Read a text file in the encodings that people save."""

import math
import unicodedata
import warnings
from pathlib import Path

from charset_normalizer import from_bytes

from ..exceptions import DataWarning

# A table or a list of words has too little text to tell one legacy code page from another, or from
# UTF-16, which spells each separator and digit with a zero byte.
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def read_text(path: Path) -> str:
    """Return the text, with accents composed."""
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ValueError(f"{path} is a workbook or an archive. Save it as text, such as CSV.")
    # With no threshold, since IPA and other word lists look like garbled prose.
    match = from_bytes(
        data, cp_isolation=_WIDE if 0 in data else _NARROW, threshold=math.inf
    ).best()
    if match is None:
        raise ValueError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    if match.encoding == "cp1252" and not data.isascii():
        warnings.warn(
            f"{path} is not UTF-8 and was read as Windows-1252. If its text is in another "
            "encoding, save it as UTF-8.",
            DataWarning,
            stacklevel=2,
        )
    return unicodedata.normalize("NFC", str(match)).lstrip("\ufeff").rstrip("\x1a")
