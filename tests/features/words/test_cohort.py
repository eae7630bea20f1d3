import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skstrf.features import Cohort

from .aligned import write_textgrid

LEXICON = pd.DataFrame(
    {
        "word": ["cat", "cap", "cats", "key", "dog"],
        "pronunciation": ["K AE1 T", "K AE1 P", "K AE1 T S", "K IY1", "D AO1 G"],
        "frequency": [1, 2, 1, 4, 8],
    }
)
# Of 16 tokens, K leaves 8 (1, 2, 1, 4), AE leaves 4 (1, 2, 1), and T leaves 2 (1, 1).
CAT, DOG = [[1, 1.75], [1, 1.5], [1, 1]], [[1, 0], [0, 0], [0, 0]]


def cohort(events, lexicon=LEXICON, **options):
    if isinstance(events, dict):
        events = pd.DataFrame(events).assign(onset=lambda table: np.arange(len(table)))
    duration = len(events) if isinstance(events, pd.DataFrame) else 8
    step = Cohort(1, lexicon=lexicon, **options)
    return step.fit_transform([{"events": events, "duration": duration}])[0]


def test_a_lexicon_worked_out_on_paper(tmp_path):
    labels = ["K", "AE2", "T", "sp", "D", "AO1", "G", "spn"]
    phones = [(k, k + 1, label) for k, label in enumerate(labels)]
    words = [(0, 3, "CAT"), (3, 4, ""), (4, 7, "DOG"), (7, 8, "<unk>")]
    grid = write_textgrid(tmp_path / "a.TextGrid", phones=phones, words=words)
    LEXICON.to_csv(tmp_path / "lexicon.csv", index=False)
    wanted = np.array([*CAT, [0, 0], *DOG, [0, 0]])
    assert_allclose(cohort(grid, tmp_path / "lexicon.csv"), wanted)
    wanted[[0, 4]] = 0
    assert_allclose(cohort(grid, predictors="entropy", first_phoneme=False), wanted[:, 1:])


def test_the_ways_to_say_where_words_start():
    phones = list(map(str.lower, ["K", "AE", "T"])) * 2
    marked = [f"{phone}_{place}" for phone, place in zip(phones, "BIEBIE", strict=True)]
    for table in ({"phone": marked}, {"phone": phones, "word": "cat"}):
        assert_allclose(cohort(table), CAT * 2)
    assert_allclose(cohort({"phone": phones, "n": [1, 1, 1, 2, 2, 2]}, word_column="n"), CAT * 2)
    with pytest.raises(ValueError, match="does not say where words start"):
        cohort({"phone": phones})


def test_two_pronunciations_are_one_word():
    lexicon = {"word": ["the", "the(1)", "that"], "phonemes": ["ð ə", "ð ˈi", "ð æ t"], "count": 4}
    found = cohort({"phone": ["ð", "i"], "word": "the"}, pd.DataFrame(lexicon))
    assert_allclose(found, [[0, 1], [2, 0]])


@given(st.dictionaries(st.text("pta", min_size=1, max_size=4), st.integers(1, 9), min_size=1))
def test_a_plain_search_of_the_lexicon_agrees(counts):
    def left(start):
        return np.array([count for word, count in counts.items() if word.startswith(start)])

    wanted, word = [], max(counts, key=len)
    for n in range(len(word)):
        before, after = left(word[:n]), left(word[: n + 1])
        p = after / after.sum()
        wanted.append([-np.log2(after.sum() / before.sum()), -p @ np.log2(p)])
    lexicon = pd.DataFrame({"phones": map(" ".join, counts), "count": counts.values()})
    assert_allclose(cohort({"phone": list(word), "word": word}, lexicon), wanted, atol=1e-12)


def test_unknown_words_and_bad_lexicons_are_named():
    table = {"phone": ["K", "AE", "T", "K", "UW"], "word": [*["cat"] * 3, "coo", "coo"]}
    with pytest.raises(ValueError, match=r"1 of 2 words.*'K UW' at 3 s.*unknown='omit'"):
        cohort(table)
    assert_allclose(cohort(table, unknown="omit"), [*CAT, [0, 0], [0, 0]])
    for lexicon, message in [
        (None, "Pass lexicon="),
        (LEXICON.assign(frequency=-1.5), "not logarithms"),
        (LEXICON.assign(frequency=[1, 2, None, 4, 8]), "row 2.*no value"),
        (LEXICON.drop(columns="frequency"), "one column named 'frequency'"),
        (LEXICON.assign(pronunciation="kæt"), "2 of 2 words.*spaces between"),
    ]:
        with pytest.raises(ValueError, match=message):
            cohort(table, lexicon, unknown="omit")
