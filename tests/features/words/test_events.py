import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skstrf.features import EventImpulses

ALL = ["onset", "surprisal", "frequency", "content", "function"]
CSV = """\
Word,Segment,onset,LogFreq,IsLexical,NGRAM,RNN
Alice,1,0.046,8.5,1,3.25,3
was,1,0.5627,14.5,0,0.75,1
ll,1,0.784,10,NaN,4.5,4
to,2,0.25,16,0,2.5,2
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "words.csv").write_text(CSV)
    return tmp_path / "words.csv"


@pytest.fixture
def words(path):
    return pd.read_csv(path).iloc[:3]


def impulses(events, predictors=ALL, *, record=(), **options):
    trial = {"events": events, "duration": 1.0, **dict(record)}
    return EventImpulses(100, predictors=predictors, **options).fit_transform([trial])[0]


def test_each_predictor_has_its_height_at_the_nearest_frame(words):
    expected = np.zeros((100, 6))
    expected[5] = [1, 3.25, 8.5, 1, 0, 3]
    expected[56] = [1, 0.75, 2.5, 0, 1, 1]
    expected[78] = [1, 4.5, 7, 0, 0, 4]
    assert_array_equal(impulses(words, [*ALL, "RNN"]), expected)
    assert_array_equal(impulses(words, "surprisal", surprisal_column="rnn"), expected[:, 5:])


@given(st.lists(st.floats(0, 1), max_size=40))
def test_no_event_is_lost(onsets):
    result = impulses(pd.DataFrame({"onset": onsets}, dtype=float), "onset")
    assert result.shape == (100, 1)
    assert result.sum() == len(onsets)


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode(),
        CSV.replace("\n", "\r\n").encode("utf-16"),
        CSV.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        ("Chapter one\n\n" + CSV.upper().replace(",", "\t")).encode(),
        CSV.replace("Alice,1,", "Alice,01,").replace("was,1,", "was,1.0,").encode(),
    ],
)
@pytest.mark.parametrize("segment", [1, "1"])
def test_a_file_as_people_save_it_equals_the_frame(words, path, content, segment):
    path.write_bytes(content)
    assert_array_equal(impulses(str(path), record={"segment": segment}), impulses(words))


def test_nullable_columns_work(words):
    assert_array_equal(impulses(words.convert_dtypes()), impulses(words))


def test_segments_are_never_laid_over_one_another(path, words):
    with pytest.raises(ValueError, match=r'2 segments whose onsets overlap.*"segment"'):
        impulses(path)
    with pytest.raises(ValueError, match="No row has the segment 3"):
        impulses(path, record={"segment": 3})
    assert_array_equal(impulses(words.assign(Segment=[1, 1, 2])), impulses(words))


def test_a_missing_value_is_an_error_unless_omitted(words):
    words = words.assign(NGRAM=[1, np.nan, 2])
    with pytest.raises(ValueError, match=r"Trial 0 of X.*'NGRAM' has no value"):
        impulses(words)
    assert_array_equal(impulses(words, nan_policy="omit").sum(axis=0)[:2], [3, 3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"onset": [46, 563, 784]}, "onsets in seconds"),
        ({"onset": [-0.1, 0.2, 0.3]}, "from the start of their own trial"),
        ({"onset": [0.1, np.nan, 0.3]}, "'onset' has no value"),
        ({"IsLexical": [1, 2, 1]}, "must be 1 for content words"),
        ({"IsLexical": ["noun", "verb", "verb"]}, "is not a number"),
        ({"LogFreq": [5000, 20, 1]}, "not counts"),
    ],
)
def test_bad_tables_are_named(words, change, message):
    with pytest.raises(ValueError, match=message):
        impulses(words.assign(**change))


def test_bad_input_and_settings_are_named(words):
    with pytest.raises(ValueError, match=r"lacks the column.*pitch"):
        impulses(words, "pitch")
    with pytest.raises(ValueError, match="distinct names"):
        impulses(words, ["onset", "onset"])
    for X in (words, [words], ["words.csv"], [{"events": words}]):
        with pytest.raises(ValueError, match="needs a list of records"):
            EventImpulses().fit(X)


def test_names_survive_cloning_and_pickling(words):
    X = [{"events": words, "duration": 1}]
    model = clone(EventImpulses(predictors=ALL).set_output(transform="pandas")).fit(X)
    assert list(pickle.loads(pickle.dumps(model)).transform(X)[0]) == ALL


def test_the_real_word_table(test_data):
    path = test_data / "trf" / "alice" / "AliceChapterOne-EEG.csv"
    durations = {1: 57.541, 4: 69.989, 12: 2_071_953 / 44100}
    X = [{"events": path, "segment": n, "duration": seconds} for n, seconds in durations.items()]
    trials = EventImpulses(predictors=ALL).fit_transform(X)
    assert [len(trial) for trial in trials] == [5755, 6999, 4699]
    assert [trial[:, 0].sum() for trial in trials] == [174, 214, 137]
    assert [trial[:, 3].sum() for trial in trials] == [71, 84, 60]
    assert_allclose(trials[0][5], [1, 3.226499067, 17 - 8.65, 1, 0])
