"""Turn the rows of a table of words into the text that a language model reads."""

import csv
import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ..._formats import read_text
from ..._utils import brief
from ._phoneme_chart import phoneme_features

# Thai, Lao, Tibetan, Myanmar, Khmer, and Chinese and Japanese with their punctuation.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u312f\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f"
    "\U00020000-\U0003ffff]"
)
_ENDING = re.compile(r"(['’](s|t|d|m|ll|re|ve)|n['’]t)[.,;:!?]*|[.,;:!?…%)\]”]+", re.IGNORECASE)
_OPENING = re.compile(r"([cdjlmnst]|qu)['’]|[(\[“¿¡]", re.IGNORECASE)
# Where a word starts, recognisers write a space, SentencePiece "▁" and GPT-2's tokenizer "Ġ".
_WORD_START = (" ", "▁", "Ġ")
_STRAY_SPACES = 0.1  # of the rows; so many may have a leading space by a slip
_MOSTLY_CAPITALS = 2 / 3  # of the words; ordinary text has a few, such as "BBC"
_MOSTLY_PHONES = 0.9
_PHONETIC_SIGN = {"ipa": "[\u0250-\u02ffæðθŋ]", "sampa": r"[@{]|[A-Z]:|^[a-z][A-Z]$"}


def with_leading_spaces(path: Path, cells: pd.Series) -> pd.Series:
    """Give a file's cells the leading spaces back that reading it as a table took off."""
    lines = read_text(path).splitlines()
    with suppress(csv.Error, IndexError, ValueError):
        separator = max(",\t;|", key=lines[0].count)
        header, *rows = filter(None, csv.reader(lines, delimiter=separator))
        column = [name.strip().casefold() for name in header].index(str(cells.name).casefold())
        written = [rows[row][column] for row in cells.index]
        if [cell.strip() for cell in written] == cells.tolist():
            return pd.Series(written, cells.index)
    return cells


def are_phones(words: list[str]) -> bool:
    """Tell whether labels are phonemes, and not words that happen to be short."""
    labels = [word.strip() for word in words]
    for alphabet in ("arpabet", "ipa", "sampa"):
        found = {label: phoneme_features(label, alphabet) for label in set(labels)}
        known = [label for label in labels if found[label] is not None]
        if len(known) < max(_MOSTLY_PHONES * len(labels), 2):
            continue
        if alphabet == "arpabet":
            classes = set().union(*(found[label] or () for label in known))
            if {"vowel", "consonant"} <= classes or any(k[-1].isdigit() for k in known):
                return True
        elif any(re.search(_PHONETIC_SIGN[alphabet], label) for label in known):
            return True
    return False


def without_capitals(words: list[str]) -> list[str]:
    """Put a transcript that is written in capitals in lower case, and keep any other as it is."""
    cased = [word for word in words if sum(c.isupper() or c.islower() for c in word) > 1]
    if sum(word.isupper() for word in cased) > _MOSTLY_CAPITALS * len(cased):
        return [word.lower() if word.isupper() else word for word in words]
    return words


def spaced(words: list[str], attach: re.Pattern[str] | None, where: str) -> list[str]:
    """Give each word, in the order heard, the space that stands before it in running text."""
    plain = [" ".join(word.split()) for word in words]
    if attach is not None:
        return [word if attach.fullmatch(word) else f" {word}" for word in plain]
    starts = [word.startswith(_WORD_START) for word in words]
    if 2 * sum(starts) >= len(words) or any(word.startswith("▁") for word in words):
        pieces = [w[1:].strip() if s else p for w, p, s in zip(words, plain, starts, strict=True)]
        starts[:1] = [not _UNSPACED.match(piece) for piece in pieces[:1]]
        return [" " * start + piece for piece, start in zip(pieces, starts, strict=True)]
    indented = [word for word in words if word.startswith(" ")]
    if len(indented) > max(_STRAY_SPACES * len(words), 1):
        raise ValueError(
            f"{where}: {len(indented)} of {len(words)} rows start with a space, such as "
            f"{brief(indented, 3)}, so the others may be pieces of words. Join the pieces, or "
            "match them with attach=; if each row is a whole word, pass attach=''."
        )
    result = []
    for before, word in zip(["", *plain], plain, strict=False):
        piece = re.sub(r"^##(?=\w)|(?<=\w)@@$", "", word)  # WordPiece's and subword-nmt's marks
        is_joined = (
            word.startswith("##")
            or before.endswith("@@")
            or _UNSPACED.search(before[-1:] + word[:1])
            or _ENDING.fullmatch(word)
            or _OPENING.fullmatch(before)
        )
        result.append(piece if is_joined else f" {piece}")
    return result
