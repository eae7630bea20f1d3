"""A lexicon of pronunciations and frequencies, and the words that begin with some phonemes."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from ..._formats import read_table
from ..._utils import brief
from ._phoneme_chart import WORD_POSITION, arpabet_to_ipa

_PRONUNCIATIONS = ("pronunciation", "phonemes", "phones")
_FREQUENCIES = ("frequency", "count", "freq")
_VARIANT = re.compile(r"\(\d+\)$")  # the CMU dictionary's "READ(1)"


def _spell(label: str, is_arpabet: bool) -> str:
    """Spell a phoneme without its stress and its place in the word."""
    label = unicodedata.normalize("NFC", re.sub("[ˈˌ]", "", WORD_POSITION.sub("", label)))
    return label.upper().rstrip("012") if is_arpabet else label


class Lexicon:
    """Pronunciations in sorted order, so that those with one beginning are neighbours."""

    def __init__(self, source: str | os.PathLike[str] | pd.DataFrame) -> None:
        self.name = "The lexicon" if isinstance(source, pd.DataFrame) else str(source)
        table = read_table(
            source,
            numeric=_FREQUENCIES,
            text=["word", *_PRONUNCIATIONS],
            complete=[*_PRONUNCIATIONS, *_FREQUENCIES],
        )
        sounds, counts = (self._column(table, names) for names in (_PRONUNCIATIONS, _FREQUENCIES))
        if (counts < 0).any() or not counts.any():
            raise ValueError(
                f"{self.name} has the frequency {counts.min():g} for "
                f"{brief(sounds.iloc[counts.argmin()])}. Give counts or rates, not logarithms."
            )
        split = [cell.split() if isinstance(cell, str) else list(cell) for cell in sounds]
        labels = {label for phonemes in split for label in phonemes}
        in_one_case = "".join(labels).isupper() or "".join(labels).islower()
        self._is_arpabet = all(map(arpabet_to_ipa, labels)) and (
            in_one_case or any(len(label) > 1 for label in labels)
        )
        spell = cache(lambda label: _spell(label, self._is_arpabet))
        words = table["word"] if "word" in table else pd.Series(np.nan, table.index)
        entries = pd.DataFrame(
            {
                "word": [
                    row if pd.isna(word) else _VARIANT.sub("", str(word))
                    for row, word in enumerate(words)
                ],
                # Each phoneme ends in a space, so that "S " is no beginning of "SH ".
                "key": ["".join(f"{spell(label)} " for label in each) for each in split],
                "count": counts.to_numpy(float),
            }
        )
        entries["word"] = pd.factorize(entries["word"])[0]
        of_word = entries.groupby("word")["count"]
        is_shared = of_word.transform("min") == of_word.transform("max")
        entries["count"] /= np.where(is_shared, of_word.transform("size"), 1)
        entries = entries[entries["count"] > 0].sort_values("key")
        self._keys: list[str] = entries["key"].tolist()
        self._words, self._counts = entries["word"].to_numpy(), entries["count"].to_numpy()
        self._cohorts: dict[str, tuple[float, float]] = {}
        self.n_words = int(entries["word"].nunique())

    def _column(self, table: pd.DataFrame, names: Sequence[str]) -> pd.Series:
        if len(found := [name for name in names if name in table]) != 1:
            raise ValueError(
                f"{self.name} needs exactly one column named {' or '.join(map(repr, names))}. Its "
                f"columns are {brief(list(table))}."
            )
        return table[found[0]]

    def example(self) -> str:
        """Show how the lexicon spells its most frequent word."""
        return self._keys[int(self._counts.argmax())].strip()

    def _cohort(self, start: str) -> tuple[float, float]:
        """Give the summed frequency and the entropy of the words that begin so."""
        if start not in self._cohorts:
            rows = slice(*(bisect_left(self._keys, k) for k in (start, start + "\U0010ffff")))
            _, words = np.unique(self._words[rows], return_inverse=True)
            counts = np.bincount(words, self._counts[rows])
            total = counts.sum()
            self._cohorts[start] = total, (counts / total) @ np.log2(total / counts)
        return self._cohorts[start]

    def measure(self, phonemes: Sequence[str]) -> np.ndarray | None:
        """Give (n_phonemes, 2) surprisals and entropies in bits; None if no word begins so."""
        start, before, rows = "", self._cohort("")[0], []
        for label in phonemes:
            start += f"{_spell(label, self._is_arpabet)} "
            total, entropy = self._cohort(start)
            if not total:
                return None
            rows.append((np.log2(before / total), entropy))
            before = total
        return np.array(rows)
