"""Phoneme surprisal and cohort entropy."""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from ..._inputs import Record, Records
from ..._utils import check_choice, check_flag
from .._base import read_names
from ._lexicon import Lexicon
from ._phoneme_chart import WORD_POSITION
from ._phonetic import PhonemeTransformer, is_no_phoneme
from ._tables import origin, read_events, refuse_missing
from ._tiers import TIER, Tier

_MEASURES = ("surprisal", "entropy")  # in the order of the lexicon's columns
_WORD_COLUMNS = ("word_index", "word_onset", "word")
_SAME_TIME = 1e-3  # seconds by which a word and its first phoneme may be rounded apart


class Cohort(PhonemeTransformer):
    """Impulses at phonemes, as high as their surprisal and the entropy of their cohort.

    The *cohort* is the words of a lexicon that begin with the phonemes heard so far in the
    current word, each as likely as it is frequent. Each trial is a record whose ``events`` hold
    phonemes and say where words start, such as a forced aligner's TextGrid. See :ref:`cohort`.

    Parameters
    ----------
    sfreq_out : float, default=100
        Rate of the frames, in Hz.
    lexicon : str, path-like or DataFrame
        A table with a row for each pronunciation, and the columns ``pronunciation`` (phonemes
        with spaces between, in the events' alphabet; stress is ignored), ``frequency`` (a count
        or rate, not a logarithm) and optionally ``word``. If all rows of a word have the same
        frequency, that is the word's and they share it equally; otherwise each has its own.
    predictors : str or sequence of str, default=("surprisal", "entropy")
        The output features, in bits:

        - "surprisal": -log2 of the share of the cohort's frequency that the phoneme leaves.
        - "entropy": the entropy over the words that are left after the phoneme.
    first_phoneme : bool, default=True
        Whether a word's first phoneme gets an impulse. It meets the whole lexicon.
    unknown : {"raise", "omit"}, default="raise"
        Whether phonemes that begin no word of the lexicon are an error, or their word gets no
        impulses.
    tier, word_tier : str or int, optional
        The tiers of the phonemes and of the words, by default those named so.
    word_column : str, optional
        In a table of phonemes alone, a column that changes from each word to the next. By default
        ``word_index``, ``word_onset`` or ``word``. Kaldi's marks, as in ``K_B``, also serve.
    shape, position, interpolation, sample_at, onset_column, duration_column, offset_column
        As for :class:`EventImpulses`.
    phoneme_column : str, optional
        The column of phonemes. By default ``phoneme``, ``phone``, ``label`` or ``text``.

    Attributes
    ----------
    n_words_ : int
        The number of words in the lexicon whose frequency is above 0.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrf.features import Cohort
    >>> lexicon = pd.DataFrame(
    ...     {"pronunciation": ["K AE T", "K AE P", "D AO G"], "frequency": [1, 1, 2]}
    ... )
    >>> phones = pd.DataFrame({"onset": [0, 0.1, 0.2], "phone": ["K", "AE1", "T"], "word": "cat"})
    >>> Cohort(10, lexicon=lexicon).fit_transform([{"events": phones, "duration": 0.3}])[0]
    array([[1., 1.],
           [0., 1.],
           [1., 0.]])
    """

    def __init__(
        self,
        sfreq_out: float = 100,
        *,
        lexicon: str | os.PathLike[str] | pd.DataFrame | None = None,
        predictors: str | Sequence[str] = _MEASURES,
        first_phoneme: bool = True,
        unknown: str = "raise",
        tier: Tier = None,
        word_tier: Tier = None,
        word_column: str | None = None,
        shape: str = "impulse",
        position: str = "onset",
        interpolation: str = "nearest",
        sample_at: float = 0,
        onset_column: str = "onset",
        duration_column: str = "duration",
        offset_column: str = "offset",
        phoneme_column: str | None = None,
    ) -> None:
        self.sfreq_out = sfreq_out
        self.lexicon = lexicon
        self.predictors = predictors
        self.first_phoneme = first_phoneme
        self.unknown = unknown
        self.tier = tier
        self.word_tier = word_tier
        self.word_column = word_column
        self.shape = shape
        self.position = position
        self.interpolation = interpolation
        self.sample_at = sample_at
        self.onset_column = onset_column
        self.duration_column = duration_column
        self.offset_column = offset_column
        self.phoneme_column = phoneme_column

    def fit(self, X: Records, y: object = None) -> Self:
        """Check the parameters and read the lexicon. Nothing is learned from the trials.

        Parameters
        ----------
        X : list of mappings
            One record per trial.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        check_choice(self.unknown, "unknown", ("raise", "omit"))
        check_flag(self.first_phoneme, "first_phoneme")
        names = read_names(self.predictors, "predictors", _MEASURES)
        self._check(X)
        if self.lexicon is None:
            raise ValueError("Pass lexicon=, a table of each word's pronunciation and frequency.")
        self._lexicon, self._names = Lexicon(self.lexicon), names
        self.n_words_ = self._lexicon.n_words
        return self

    def _word_starts(self, record: Record, table: pd.DataFrame, labels: list[str]) -> np.ndarray:
        """Tell for each phoneme, in the order heard, whether it starts a word."""
        column, onset = self.word_column, self.onset_column
        if column is None and self.word_tier is None:
            if all(map(WORD_POSITION.search, labels)):
                return np.array([label.endswith(("_B", "_S")) for label in labels])
            filled = [name for name in _WORD_COLUMNS if name in table and table[name].notna().any()]
            column = next(iter(filled), None)
        if column is not None:
            refuse_missing(
                table, column, onset, record, "Say for each phoneme which word it is in."
            )
            return np.diff(pd.factorize(table[column])[0], prepend=-1) != 0
        if TIER not in table:
            raise ValueError(
                f"{origin(record)} does not say where words start. Give it a tier of words, or "
                "name a column that changes from each word to the next with word_column=."
            )
        try:
            tier = "words" if self.word_tier is None else self.word_tier
            words = read_events(record, onset, tier)
        except ValueError as error:
            raise ValueError(f"{error} Name the words' tier with word_tier=.") from error
        borders = np.sort(words[onset].to_numpy(float))
        return np.diff(np.searchsorted(borders, table[onset] + _SAME_TIME), prepend=-1) != 0

    def _measure(self, phonemes: list[str]) -> tuple[np.ndarray | None, int]:
        """Measure a word, and give its length. A column of words shows "that that" as one."""
        for size in [len(phonemes), *range(1, len(phonemes) // 2 + 1)]:
            repeats = len(phonemes) // size
            is_repeated = phonemes[:size] * repeats == phonemes
            if is_repeated and (values := self._lexicon.measure(phonemes[:size])) is not None:
                return np.tile(values, (repeats, 1)), size
        return None, len(phonemes)

    def _heights(self, record: Record) -> tuple[pd.DataFrame, np.ndarray]:
        named = [] if self.word_column is None else [self.word_column]
        table, labels = self._read_phonemes(record, required=named, text=_WORD_COLUMNS)
        order = np.argsort(table[self.onset_column].to_numpy(float), kind="stable")
        rows = [row for row in order if not is_no_phoneme(labels[row])]
        table, labels = table.iloc[rows], [labels[row] for row in rows]
        heights, unknown = np.zeros((len(table), len(_MEASURES))), []
        starts = np.flatnonzero(self._word_starts(record, table, labels)[1:]) + 1
        words = list(pairwise([0, *starts, len(labels)])) if rows else []
        for start, stop in words:
            values, size = self._measure(labels[start:stop])
            if values is None:
                unknown.append((table[self.onset_column].iloc[start], labels[start:stop]))
                continue
            heights[start:stop] = values
            heights[start:stop:size] *= self.first_phoneme
        if unknown and (self.unknown == "raise" or len(unknown) == len(words) > 1):
            time, phonemes = unknown[0]
            raise ValueError(
                f"{origin(record)}: {len(unknown)} of {len(words)} words are not in the lexicon, "
                f"such as {' '.join(phonemes)!r} at {time:g} s. {self._lexicon.name} spells words "
                f"like {self._lexicon.example()!r}. Use one alphabet in both, with spaces between "
                "phonemes; add the missing words, or pass unknown='omit' to give them no impulses."
            )
        return table, heights[:, [_MEASURES.index(name) for name in self._names]]
