"""Read a Unicode text file."""

import json
import unicodedata
from pathlib import Path


def read_text(path: Path) -> str:
    """Return the text of a UTF-8, UTF-16 or UTF-32 file, with accents composed."""
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}, line {line}: this is not Unicode text. Save it as UTF-8 (a workbook or a "
            "table in Excel as 'CSV UTF-8')."
        ) from error
    return unicodedata.normalize("NFC", text).lstrip("\ufeff").rstrip("\x1a\0")
