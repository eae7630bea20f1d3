import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skstrf.features import PhoneticFeatures

from .aligned import ALIGNER_CSV, PHONES, WORDS, write_textgrid

# The CMU dictionary's own classes (cmudict.phones); it calls HH an aspirate, W and Y semivowels.
CLASSES = {
    "vowel": "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW",
    "plosive": "B D G K P T",
    "affricate": "CH JH",
    "fricative": "DH F HH S SH TH V Z ZH",
    "nasal": "M N NG",
    "liquid": "L R",
    "glide": "W Y",
}
ARPABET = " ".join(CLASSES.values()).split()
IPA = "ɑ æ ʌ ɔ aw aj ɛ ɚ ej ɪ iː ow ɔj ʊ uː b d g kʰ p tʲ t͡ʃ ʤ ð f h s ʃ θ v z ʒ m n̩ ŋ ɫ r w j"


def features(labels, **options):
    table = pd.DataFrame({"onset": np.arange(len(labels)), "label": labels})
    model = PhoneticFeatures(1, **options).set_output(transform="pandas")
    result = model.fit_transform([{"events": table, "duration": len(labels)}])[0]
    return [set(row.index[row > 0]) for _, row in result.iterrows()]


def test_every_arpabet_phoneme_has_its_class_and_voicing():
    for label, found in zip(ARPABET, features(ARPABET), strict=True):
        assert found & CLASSES.keys() == {c for c in CLASSES if label in CLASSES[c].split()}
        assert ("voiced" not in found) == (
            label in ["K", "P", "T", "CH", "F", "HH", "S", "SH", "TH"]
        )
        assert ("consonant" in found) != ("vowel" in found)
        assert found & {"labial", "coronal", "dorsal", "glottal", "front", "central", "back"}


@pytest.mark.parametrize(
    "labels",
    [
        IPA.split(),
        [f"ˈ{label}" for label in IPA.split()],
        [label + str(index % 3) * (index < 15) for index, label in enumerate(ARPABET)],
        [f"{label.lower()}_B" for label in ARPABET],
    ],
    ids=["ipa", "ipa-stress", "stress", "gentle"],
)
def test_spelling_changes_nothing(labels):
    assert features(labels) == features(ARPABET)


@pytest.mark.parametrize(
    ("label", "wanted"),
    [
        ("y", "vowel voiced sonorant high front rounded"),
        ("ç", "consonant fricative dorsal"),
        ("ɔ̃", "vowel voiced sonorant mid back rounded nasal"),
        ("pf", "consonant affricate labial"),
        ("tt", "consonant plosive coronal"),
        ("n̥", "consonant sonorant nasal coronal"),
        ("aɪ̯˥˩", "vowel voiced sonorant low central diphthong"),
        ("spn", ""),
        (None, ""),
    ],
)
def test_ipa_beyond_english(label, wanted):
    assert features([label, "ə"])[0] == set(wanted.split())


def test_an_ambiguous_letter_follows_its_table_or_the_alphabet():
    assert "glide" in features(["y", "uw"])[0]
    assert "vowel" in features(["y"], alphabet="ipa")[0]


def test_the_alphabet_is_that_of_all_trials_and_never_a_guess(tmp_path):
    def vowels(*trials, **options):
        tables = [pd.DataFrame({"onset": range(len(k)), "label": k}) for k in trials]
        X = [{"events": table, "duration": len(table)} for table in tables]
        found = PhoneticFeatures(1, features="vowel", **options).fit_transform(X)
        return found[0].ravel().tolist()

    assert vowels(["t", "y"], ["ʃ", "a"]) == [0, 1]
    assert vowels(["t", "y"], ["dh", "ah"]) == [0, 0]
    assert vowels(["T", "V", "m"], ["D", "@"]) == vowels(["T", "V", "m"], alphabet="sampa")
    for labels in (["t", "y"], ["T", "V", "m"]):
        with pytest.raises(ValueError, match=r"not the same phoneme.*alphabet="):
            vowels(labels)
    path = write_textgrid(tmp_path / "a.TextGrid", MAU=[(0, 0.5, "T"), (0.5, 1, "V")])
    found = PhoneticFeatures(2, features="vowel").fit_transform([{"events": path, "duration": 1}])
    assert found[0].ravel().tolist() == [0, 1]


def test_sampa_equals_ipa():
    sampa = r"A: { V O: aU aI E 3` eI I i: @U OI U u: tS dZ D S T Z N r\ 2: 9 C R ? a~ n="
    ipa = "ɑː æ ʌ ɔː aʊ aɪ ɛ ɝ eɪ ɪ iː əʊ ɔɪ ʊ uː tʃ dʒ ð ʃ θ ʒ ŋ ɹ øː œ ç ʁ ʔ ã n̩"
    assert features(sampa.split()) == features(ipa.split())


def test_unknown_labels_are_errors_until_they_are_given():
    for labels in (["AH0", "PT"], ["ə", "sh", "ʃ"], ["the", "cat"], ["AH0", "@"]):
        with pytest.raises(ValueError, match=r"labels that are not.*phonemes="):
            features(labels)
    own = {"PT": ["consonant", "plosive"], "cough": []}
    assert features(["PT", "cough", "AH0"], phonemes=own)[:2] == [{"consonant", "plosive"}, set()]
    with pytest.raises(ValueError, match="Did you mean 'plosive'"):
        features(["P"], features=["plosives"])


def test_the_phones_are_found_among_the_tiers(tmp_path):
    grid = write_textgrid(tmp_path / "a.TextGrid", words=WORDS, phones=PHONES)
    (table := tmp_path / "a.csv").write_text(ALIGNER_CSV)
    for path, columns in [(grid, {}), (table, {"onset_column": "Begin", "offset_column": "End"})]:
        model = PhoneticFeatures(10, features=["vowel", "plosive"], shape="step", **columns)
        (result,) = model.fit_transform([{"events": path, "duration": 1}])
        assert_array_equal(result.T, [[0, 0, 0, 1, 0, 0, 1, 1, 1, 0], np.arange(10) == 4])
    with pytest.raises(ValueError, match="only the tier 'words'"):
        model.fit_transform([{"events": write_textgrid(grid, words=WORDS), "duration": 1}])


@pytest.mark.parametrize(
    ("name", "n_vowels", "n_consonants"),
    [
        ("textgrid_mfa/mfa_michael.TextGrid", 7, 11),
        ("textgrid_praatio/mary.TextGrid", 5, 9),
        ("cnd_textgrid_naplib/test1.TextGrid", 6, 12),
    ],
)
def test_real_alignments(test_data, name, n_vowels, n_consonants):
    record = {"events": test_data / "formats" / name, "duration": 20}
    (result,) = PhoneticFeatures(features=["vowel", "consonant"]).fit_transform([record])
    assert result.sum(axis=0).tolist() == [n_vowels, n_consonants]
