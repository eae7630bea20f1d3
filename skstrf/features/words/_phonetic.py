"""Phonetic features from a tier of phonemes."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from ..._formats import is_unknown_word, is_unspoken
from ..._inputs import Record, Records
from ..._utils import brief, check_choice
from .._base import read_names
from .._records import naming_trial
from ._base import EventTransformer
from ._phoneme_chart import ALPHABETS, FEATURES, phoneme_features
from ._tables import find_column, origin
from ._tiers import TIER, Tier

_PHONEME_COLUMNS = ("phoneme", "phone", "label", "text")
#: What aligners write for noise, and for a word that their dictionary lacks.
_NOISES = {"ns", "lg", "br", "cg", "ls", "oov", "noise"}


def is_no_phoneme(label: str) -> bool:
    """Tell whether a label among phones is a pause, a noise or a whole unknown word."""
    stem = label if label.endswith(("]", ">", "}")) else label.lower().split("_")[0]
    return is_unspoken(stem) or is_unknown_word(stem) or stem in _NOISES


class PhonemeTransformer(EventTransformer):
    """A step whose events are phonemes."""

    phoneme_column: str | None
    _usual_tier = "phones"

    def _read_phonemes(
        self, record: Record, *, required: Sequence[str] = (), text: Sequence[str] = ()
    ) -> tuple[pd.DataFrame, list[str]]:
        candidates = _PHONEME_COLUMNS if self.phoneme_column is None else (self.phoneme_column,)
        table = self._read_events(record, required=required, text=[*candidates, *text])
        cells = table[find_column(table, candidates, origin(record), "phoneme_column=")]
        return table, ["" if pd.isna(cell) else str(cell).strip() for cell in cells]


class PhoneticFeatures(PhonemeTransformer):
    """Mark the manner, place and voicing of each phoneme, and the height and backness of vowels.

    Each trial is a record whose ``events`` hold phonemes in ARPAbet, IPA or SAMPA, such as a
    forced aligner's TextGrid. Marks of stress, length and tone change nothing, and pauses and
    noises have no features. :ref:`phonetic_features` lists what each phoneme gets.

    Parameters
    ----------
    sfreq_out : float, default=100
        Rate of the frames, in Hz.
    features : str or sequence of str, optional
        The features to give, each 0 or 1 for a phoneme. By default all 22: consonant, vowel,
        voiced, sonorant; plosive, affricate, fricative, nasal, liquid, glide; labial, coronal,
        dorsal, glottal; high, mid, low, front, central, back, rounded, diphthong.
    tier : str, int or sequence of them, optional
        The tier to read. By default the phones, or the only one.
    alphabet : {"auto", "arpabet", "ipa", "sampa"}, default="auto"
        "auto" takes the alphabet that has all the labels of the trials in ``fit``. If several
        have them and give a label different features, that is an error.
    phonemes : mapping of str to sequence of str, optional
        The features of further labels, or other features for known ones, such as
        ``{"PT": ["consonant", "plosive"], "cough": []}``. Any other unknown label is an error.
    shape : {"impulse", "step"}, default="impulse"
        An impulse at each phoneme's onset, or a step that lasts as long as the phoneme.
    position, interpolation, sample_at, onset_column, duration_column, offset_column
        As for :class:`EventImpulses`.
    phoneme_column : str, optional
        The column of phonemes. By default ``phoneme``, ``phone``, ``label`` or ``text``.

    Attributes
    ----------
    features_ : list of str
        Names of the output features.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrf.features import PhoneticFeatures
    >>> phones = pd.DataFrame({"onset": [0, 0.1, 0.2], "label": ["S", "IY1", "D"]})
    >>> phonetic = PhoneticFeatures(10, features=["vowel", "voiced", "fricative"])
    >>> phonetic.fit_transform([{"events": phones, "duration": 0.3}])[0]
    array([[0., 0., 1.],
           [1., 1., 0.],
           [0., 1., 0.]])
    """

    def __init__(
        self,
        sfreq_out: float = 100,
        *,
        features: str | Sequence[str] | None = None,
        tier: Tier = None,
        alphabet: str = "auto",
        phonemes: Mapping[str, Sequence[str]] | None = None,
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
        self.features = features
        self.tier = tier
        self.alphabet = alphabet
        self.phonemes = phonemes
        self.shape = shape
        self.position = position
        self.interpolation = interpolation
        self.sample_at = sample_at
        self.onset_column = onset_column
        self.duration_column = duration_column
        self.offset_column = offset_column
        self.phoneme_column = phoneme_column

    def fit(self, X: Records, y: object = None) -> Self:
        """Check the parameters, and find the alphabet of the trials.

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
        check_choice(self.alphabet, "alphabet", ("auto", *ALPHABETS))
        if not isinstance(self.phonemes, Mapping | None):
            raise ValueError(f"phonemes must map labels to features; got {brief(self.phonemes)}.")
        self._own = {
            label: set(read_names(names, f"phonemes[{label!r}]", FEATURES) if names else ())
            for label, names in (self.phonemes or {}).items()
        }
        records = self._check(X)
        wanted = FEATURES if self.features is None else self.features
        self.features_ = self._names = read_names(wanted, "features", FEATURES)
        self._alphabets = list(ALPHABETS) if self.alphabet == "auto" else [self.alphabet]
        shared = set(self._alphabets)
        for index, record in enumerate(records if self.alphabet == "auto" else []):
            with naming_trial(index):
                shared &= set(self._possible(*self._read_phonemes(record)))
        # Where the trials share none, each must show its own alphabet beyond doubt.
        self._alphabets = [name for name in self._alphabets if name in shared] or self._alphabets
        return self

    def _spoken(self, labels: list[str]) -> list[str]:
        return sorted(k for k in set(labels) - self._own.keys() if not is_no_phoneme(k))

    def _possible(self, table: pd.DataFrame, labels: list[str]) -> list[str]:
        """List the alphabets that a table may be written in."""
        spoken = self._spoken(labels)
        names = [
            name
            for name in self._alphabets
            if all(phoneme_features(label, name) is not None for label in spoken)
        ]
        tiers = {str(name).upper() for name in table[TIER].unique()} if TIER in table else set()
        if "sampa" in names and tiers == {"MAU"}:  # WebMAUS's tier, which may also be IPA
            return [name for name in names if name != "arpabet"]
        # The other alphabets never write whole words in capitals, or with vowels such as "iy".
        text = "".join(label.split("_")[0] for label in spoken)
        is_arpabet = text.isupper() or any(k.startswith(("iy", "uw")) for k in spoken)
        return ["arpabet"] if "arpabet" in names and is_arpabet else names

    def _heights(self, record: Record) -> tuple[pd.DataFrame, np.ndarray]:
        table, labels = self._read_phonemes(record)
        spoken, where = self._spoken(labels), origin(record)
        if not (names := self._possible(table, labels)):
            unknown = {
                name: [label for label in spoken if phoneme_features(label, name) is None]
                for name in self._alphabets
            }
            name = min(unknown, key=lambda name: len(unknown[name]))
            raise ValueError(
                f"{where} has labels that are not {name.upper()} phonemes: "
                f"{brief(unknown[name], 10)}. Check tier= and alphabet=, or give their "
                f"features, as in phonemes={{{unknown[name][0]!r}: ['consonant']}}."
            )
        chart = dict(self._own)
        for label in spoken:
            first, *others = (phoneme_features(label, name) or set() for name in names)
            if any(other != first for other in others):
                raise ValueError(
                    f"{where} could be written in {' or '.join(names)}, in which {label!r} is not "
                    f"the same phoneme. Say which, as in alphabet={names[-1]!r}."
                )
            chart[label] = first
        heights = [[name in chart.get(label, ()) for name in self._names] for label in labels]
        return table, np.array(heights, dtype=float).reshape(len(labels), len(self._names))
