import re

import pytest

from skstrf.features.words._transcript import are_phones, spaced, without_capitals


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("The|ferry |did|n't|go|,|Tom|'s|here|.", " The ferry didn't go, Tom's here."),
        (" The| ferry|man| slept", " The ferryman slept"),
        ("▁The|▁ferry|m|a|n", " The ferryman"),
        ("The|Ġferry|man|Ġslept", " The ferryman slept"),
        ("the|ferry|##man|sle@@|pt", " the ferryman slept"),
        ("a|stray| space|is|none", " a stray space is none"),
        ("l'|eau|est|là", " l'eau est là"),
        ("我们|去|学校|。", "我们去学校。"),
        ("私|は|パン|を", "私はパンを"),
        ("ฉัน|กิน", "ฉันกิน"),
        ("나는|학교에", " 나는 학교에"),
    ],
)
def test_rows_are_joined_as_in_running_text(rows, text):
    assert "".join(spaced(rows.split("|"), None, "")) == text


def test_doubtful_spaces_are_refused_until_attach_settles_them():
    rows = [" un", "believ", "able", " is", "it"]
    with pytest.raises(ValueError, match=r"pieces of words.*attach="):
        spaced(rows, None, "")
    assert "".join(spaced(rows, re.compile("believ|able"), "")) == " unbelievable is it"


def test_only_a_transcript_in_capitals_loses_them():
    assert without_capitals(["I", "SAW", "IT"]) == ["i", "saw", "it"]
    for words in (["I"], ["I", "saw", "the", "BBC"], ["the", "BBC"]):
        assert without_capitals(words) == words


def test_phones_are_told_from_short_words():
    for phones in ("DH AH0 K AE1 T", "dh ah k ae t", "ð ə k æ t", "D @ k { t", "k_B ae_I t_E"):
        assert are_phones(phones.split())
    for words in ("ah oh uh er", "a b c d e", "I am a boy", "il y a eu", "oh no", "我 们"):
        assert not are_phones(words.split())
