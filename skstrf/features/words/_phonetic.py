"""Phonetic features from a tier of phonemes."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from ..._formats import PAUSES
from ..._inputs import Record, Records
from ..._utils import brief, check_choice
from .._base import read_names
from ._base import EventTransformer
from ._phoneme_chart import FEATURES, arpabet_to_ipa, ipa_features
from ._tables import Tier, find_column, origin

_PHONEME_COLUMNS = ("phoneme", "phone", "label", "text")
#: What aligners write for noise, and for a word that their dictionary lacks.
_NOISES = {"spn", "nsn", "ns", "lg", "br", "cg", "ls", "oov", "<unk>", "<usb>", "noise"}


class PhoneticFeatures(EventTransformer):
    """Mark the manner, place and voicing of each phoneme, and the height and backness of vowels.

    Each trial is a record whose ``events`` hold phonemes in ARPAbet or IPA, such as a forced
    aligner's TextGrid. Marks of stress, length and tone change nothing, and pauses and noises have
    no features. :ref:`phonetic_features` lists what each phoneme gets.

    Parameters
    ----------
    sfreq_out : float, default=100
        Rate of the frames, in Hz.
    features : str or sequence of str, optional
        The features to give, each 0 or 1 for a phoneme. By default all 22: consonant, vowel,
        voiced, sonorant; plosive, affricate, fricative, nasal, liquid, glide; labial, coronal,
        dorsal, glottal; high, mid, low, front, central, back, rounded, diphthong.
    tier : str or sequence of str, optional
        The tier to read. By default the phones, or the only one.
    alphabet : {"auto", "arpabet", "ipa"}, default="auto"
        "auto" reads a table as ARPAbet if all its labels are that, in either letter case.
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

    _usual_tier = "phones"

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
        """Check the parameters. Nothing is learned from the data.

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
        check_choice(self.alphabet, "alphabet", ("auto", "arpabet", "ipa"))
        if not isinstance(self.phonemes, Mapping | None):
            raise ValueError(f"phonemes must map labels to features; got {brief(self.phonemes)}.")
        self._own = {
            label: set(read_names(names, f"phonemes[{label!r}]", FEATURES) if names else ())
            for label, names in (self.phonemes or {}).items()
        }
        self._check(X)
        wanted = FEATURES if self.features is None else self.features
        self.features_ = self._names = read_names(wanted, "features", FEATURES)
        return self

    def _heights(self, record: Record) -> tuple[pd.DataFrame, np.ndarray]:
        candidates = _PHONEME_COLUMNS if self.phoneme_column is None else (self.phoneme_column,)
        table, where = self._read_events(record, text=candidates), origin(record)
        cells = table[find_column(table, candidates, where, "phoneme_column=")]
        labels = ["" if pd.isna(cell) else str(cell).strip() for cell in cells]
        chart = self._chart(set(labels), where)
        heights = [[name in chart[label] for name in self._names] for label in labels]
        return table, np.array(heights, dtype=float).reshape(len(labels), len(self._names))

    def _chart(self, labels: set[str], where: str) -> dict[str, set[str]]:
        """Look up the features of a table's labels."""
        silent = {label for label in labels if label.lower().split("_")[0] in PAUSES | _NOISES}
        spoken = sorted(labels - silent - self._own.keys())
        as_ipa = {label: ipa_features(label) for label in spoken}
        as_arpabet = {
            label: None if (ipa := arpabet_to_ipa(label)) is None else ipa_features(ipa) or set()
            for label in spoken
        }
        readings = {"arpabet": as_arpabet, "ipa": as_ipa}
        unknown = {name: [k for k in spoken if each[k] is None] for name, each in readings.items()}
        alphabet = self.alphabet
        if alphabet == "auto":
            alphabet = min(unknown, key=lambda name: len(unknown[name]))
        if unknown[alphabet]:
            raise ValueError(
                f"{where} has labels that are not {alphabet.upper()} phonemes: "
                f"{brief(unknown[alphabet], 10)}. Check tier= and alphabet=, or give their "
                f"features, as in phonemes={{{unknown[alphabet][0]!r}: ['consonant']}}."
            )
        known = {label: found or set() for label, found in readings[alphabet].items()}
        return {label: set() for label in silent} | known | self._own
