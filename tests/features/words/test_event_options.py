"""Tiers, vectors, categories, steps, excerpts and Lanczos resampling."""

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.io import wavfile
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF
from skstrf.exceptions import DataWarning
from skstrf.features import EventImpulses
from skstrf.features.words import _tables

from .aligned import ALIGNER_CSV, PHONES, WORDS, write_textgrid

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")


def frames(events, sfreq=10, record=(("duration", 1),), **options):
    if isinstance(events, dict):
        events = pd.DataFrame(events)
    model = EventImpulses(sfreq, **options).set_output(transform="pandas")
    return model.fit_transform([{"events": events, **dict(record)}])[0]


def where(table):
    return {name: np.flatnonzero(table[name]).tolist() for name in table}


def lanczos(distance):
    return np.sinc(distance) * np.sinc(distance / 3) * (abs(distance) < 3)


@pytest.mark.parametrize("name", ["surprisal", "frequency", "content", "function"])
def test_a_column_of_the_predictors_own_name_is_used_as_it_is(name):
    assert frames({"onset": [0.5], name.title(): [440]}, predictors=name)[name][5] == 440


@pytest.mark.parametrize("other", ["surprisal", "lm_surprisal"])
def test_the_users_own_column_wins_over_alices(other):
    table = {"onset": [0.5], "NGRAM": [3], other: [9]}
    assert frames(table, predictors="surprisal").max().item() == 9
    for column, height in [(other, 9), ("NGRAM", 3)]:
        assert frames(table, predictors="surprisal", surprisal_column=column).max().item() == height
    with pytest.raises(ValueError, match="no column 'RNN'"):
        frames(table, predictors="surprisal", surprisal_column="RNN")


@pytest.mark.parametrize("column", ["Type", "tier", "trial_type", None])
def test_tiers_are_chosen_and_never_added_up(tmp_path, column):
    if column:
        path, options = tmp_path / "aligned.csv", {"onset_column": "Begin"}
        path.write_text(ALIGNER_CSV.replace("Type", column))
    else:
        path, options = write_textgrid(tmp_path / "a.TextGrid", words=WORDS, phones=PHONES), {}
    with pytest.raises(ValueError, match=f"{path.name} holds the tiers.*tier='words'"):
        frames(path, **options)
    with pytest.raises(ValueError, match=f"{path.name} has no tier 'notes'.*phones"):
        frames(path, tier="notes", **options)
    assert where(frames(path, tier="Word", **options)) == {"onset": [2, 6]}
    assert where(frames(path, tier="phones", **options)) == {"onset": [2, 3, 4, 6]}
    assert frames(path, tier=["words", "phones"], **options).sum().item() == 6


def test_a_kind_of_event_is_no_tier_and_a_tier_is_never_assumed():
    table = {"onset": [0.1, 0.2], "Type": ["word", "tone"]}
    assert frames(table).sum().item() == 2
    with pytest.raises(ValueError, match="no column of tiers"):
        frames({"onset": [0.1]}, tier="phones")


def test_no_row_falls_out_of_its_tier():
    table = {"onset": [0.1, 0.2, 0.3, 0.1], "Type": ["phones.", "PHONES", "phones", "words"]}
    assert where(frames(table, tier="phones")) == {"onset": [1, 2, 3]}
    with pytest.raises(ValueError, match="rows with no tier"):
        frames(table | {"Type": ["phones", None, "phones", "words"]}, tier="phones")


def test_another_tier_may_lack_the_values():
    table = {"onset": [0.1, 0.1], "tier": ["words", "phones"], "size": [2, np.nan]}
    assert frames(table, tier="words", predictors="size").sum().item() == 2


def test_the_length_comes_from_the_sound(tmp_path):
    wavfile.write(tmp_path / "a.wav", 8000, np.zeros(4400, np.int16))
    for audio in (tmp_path / "a.wav", (np.zeros(4400), 8000)):
        assert len(frames({"onset": [0.1]}, record={"audio": audio})) == 6
    with pytest.raises(ValueError, match="does not say when its trial ends"):
        frames({"onset": [0.1]}, record={"audio": np.zeros(4400)})


def test_vectors_give_a_feature_for_each_element():
    vectors = list(np.arange(6, dtype=np.float32).reshape(3, 2))
    result = frames({"onset": [0.1, 0.5, 0.52], "v": vectors}, predictors="v")
    assert list(result) == ["v_0", "v_1"]
    assert set(result.dtypes) == {np.dtype(np.float32)}
    assert result.iloc[[1, 5]].to_numpy().tolist() == [[0, 1], [6, 8]]
    gap = {"onset": [0.1, 0.5], "v": [[1, 2], None]}
    assert frames(gap, predictors="v", nan_policy="omit").sum().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.ones(767), r"vector of 768 finite numbers.*Row 1 has the shape \(767,\)"),
        (np.full(768, np.inf), "finite numbers"),
        (np.full(768, np.nan), "no value for the event at 0.5 s"),
        (None, "no value for the event at 0.5 s"),
        ("x" * 999, "must be a vector"),
    ],
    ids=["short", "infinite", "nan", "missing", "text"],
)
def test_a_bad_vector_gets_a_short_message(second, message):
    with pytest.raises(ValueError, match=message) as error:
        frames({"onset": [0.1, 0.5], "v": [np.ones(768), second]}, predictors="v")
    assert len(str(error.value)) < 300


def test_vectors_saved_as_text_are_not_categories(tmp_path):
    pd.DataFrame({"onset": [0.1], "v": [np.ones(3)]}).to_csv(tmp_path / "v.csv")
    with pytest.raises(ValueError, match="vectors written as text"):
        frames(tmp_path / "v.csv", predictors="v")


def test_a_missing_column_is_named_once():
    with pytest.raises(ValueError, match=r"\['onset'\]"):
        frames({"start": [0.1]})


def test_levels_are_the_same_in_every_fold():
    tables = [{"onset": [0.1, 0.2], "kind": kinds} for kinds in (["b", "a"], ["c", "b"])]
    X = [{"events": pd.DataFrame(table), "duration": 1} for table in tables]
    names = ["kind_c", "kind_a", "kind_b"]
    declared = pd.CategoricalDtype(["c", "a", "b"])
    typed = [r | {"events": r["events"].astype({"kind": declared})} for r in X]
    for records, categories in [(X, {"kind": ["c", "a", "b"]}), (typed, None)]:
        for train in records:
            model = EventImpulses(10, predictors="kind", categories=categories).fit([train])
            assert model.get_feature_names_out().tolist() == names
            assert model.transform(records)[1][1:3].tolist() == [[1, 0, 0], [0, 0, 1]]
    learned = EventImpulses(10, predictors="kind").fit(X[:1])
    with pytest.warns(DataWarning, match=r"did not see.*'c'.*categories="):
        assert learned.transform(X[1:])[0].sum(axis=0).tolist() == [0, 1]


def test_numbers_are_categories_only_when_asked(tmp_path):
    (path := tmp_path / "codes.csv").write_text("onset,code\n0.1,10\n0.2,2.0\n0.3,10\n")
    assert frames(path, predictors="code").sum().item() == 22
    for events in (path, pd.read_csv(path)):
        result = frames(events, predictors="code", categories={"code": None})
        assert list(where(result).items()) == [("code_2", [2]), ("code_10", [1, 3])]
        assert where(frames(events, predictors="code", categories={"code": [2]})) == {"code_2": [2]}
    path.write_text("onset,code\n0.1,10\n0.2,two\n")
    with pytest.raises(ValueError, match="'two' in column 'code' is not a number"):
        frames(path, predictors="code")


def test_annotations_are_events_on_the_clock_of_their_recording():
    raw = mne.io.RawArray(np.zeros((1, 300)), mne.create_info(1, 100), verbose="error")
    marks = ["1", "2", "BAD_blink", "EDGE boundary"]
    raw.set_annotations(mne.Annotations([1.2, 1.5, 1.6, 1.7], [0.2, 0.1, 0.1, 0], marks))
    result = frames(raw.annotations, record={"duration": 3}, predictors="label", shape="step")
    assert where(result) == {"label_1": [12, 13], "label_2": [15]}
    cropped = frames(raw.copy().crop(1), record={}, predictors="label", shape="step")
    assert_array_equal(cropped, result[10:])


@pytest.mark.parametrize("ends", [{"duration": [0.3, 0.2, 0.01]}, {"Offset": [0.4, 0.5, 0.81]}])
def test_steps_and_positions_follow_the_durations(ends):
    table = {"onset": [0.1, 0.3, 0.8], "size": [1, 2, 4]} | ends
    steps = frames(table, predictors="size", shape="step")["size"]
    assert steps.tolist() == [0, 1, 1, 3, 2, 0, 0, 0, 4, 0]
    assert where(frames(table, 20, position="midpoint")) == {"onset": [5, 8, 16]}
    assert where(frames(table, position="offset")) == {"onset": [4, 5, 8]}


def test_a_frame_sampled_at_its_middle_takes_the_events_within_it():
    result = frames({"onset": [0, 1.99, 2, 4, 6]}, 0.5, {"duration": 6}, sample_at=0.5)
    assert result["onset"].tolist() == [2, 1, 2]


@given(st.lists(st.floats(0, 20), max_size=30), st.sampled_from([0, 0.5]))
def test_lanczos_equals_the_dense_formula(onsets, sample_at):
    table = pd.DataFrame({"onset": onsets, "size": np.cos(onsets)}, dtype=float)
    options = {"interpolation": "lanczos", "sample_at": sample_at, "predictors": "size"}
    distances = np.arange(10)[:, None] + sample_at - np.array(onsets) / 2
    result = frames(table, 0.5, {"duration": 20}, **options)
    assert_allclose(result["size"], lanczos(distances) @ np.cos(onsets), atol=1e-12)


def test_a_lanczos_step_is_the_integral_of_its_impulses():
    table, options = {"onset": [3.3], "duration": [19]}, {"interpolation": "lanczos"}
    result = frames(table, 0.5, {"duration": 30}, shape="step", **options)["onset"]
    areas = [quad(lanczos, *np.clip([i - 11.15, i - 1.65], -3, 3))[0] for i in range(15)]
    assert_allclose(result, np.array(areas) / quad(lanczos, -3, 3)[0], atol=1e-6)
    assert result[6] == pytest.approx(1)


@given(
    st.lists(st.integers(0, 170), min_size=1, max_size=30),
    st.sampled_from(["nearest", "lanczos"]),
    st.sampled_from(["impulse", "step"]),
    st.sampled_from([0, 0.5]),
)
def test_excerpts_tile_their_story(ticks, interpolation, shape, sample_at):
    table = {"onset": np.array(ticks) / 20, "duration": 0.35}  # half of them are ties
    options = {"interpolation": interpolation, "shape": shape, "sample_at": sample_at}
    whole = frames(table, record={"duration": 9}, **options)
    spans = [(0, 2.3), (2.3, 5.1), (5.1, 9)]
    blocks = [frames(table, record={"excerpt": span}, **options) for span in spans]
    assert_allclose(np.vstack(blocks), whole, atol=1e-9)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({}, {"shape": "step"}, "no column 'duration' or 'offset'"),
        ({"duration": [300]}, {"shape": "step"}, "durations and offsets in seconds"),
        ({"offset": [0.05]}, {"position": "midpoint"}, "before it starts"),
        ({"duration": [0]}, {"shape": "step"}, "no event has a duration"),
        ({"duration": [np.nan]}, {"shape": "step"}, "'duration' has no value"),
        ({}, {"shape": "step", "position": "midpoint"}, "Leave position= out"),
        ({}, {"interpolation": "sinc"}, "interpolation must be"),
        ({}, {"sample_at": 2}, "share of a frame"),
        ({}, {"tier": 1}, "tier must be"),
        ({}, {"record": {"excerpt": (2, 1)}}, "length of excerpt"),
        ({}, {"record": {"excerpt": (1, 2, 3)}}, r"\(start, stop\)"),
        ({"k": ["a"]}, {"categories": {"k": ["a"]}}, "among the predictors"),
        ({"k": ["a"]}, {"predictors": "k", "categories": {"k": ["b"]}}, "No event has"),
        ({"k": ["a"]}, {"predictors": "k", "categories": {"k": ["a", "a"]}}, "distinct"),
    ],
)
def test_bad_options_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        frames({"onset": [0.1]} | table, **options)


def test_overlapping_responses_in_real_eeg_equal_mnes_regression(test_data):
    path = test_data / "formats" / "eeglab" / "eeglab_data.set"
    raw = mne.io.read_raw_eeglab(path, preload=True, verbose="error")
    sfreq, eeg = raw.info["sfreq"], raw.get_data().T
    events, codes = mne.events_from_annotations(raw, verbose="error")
    evoked = mne.stats.linear_regression_raw(raw, events, codes, tmin=-0.25, tmax=0.75)
    model = make_pipeline(
        EventImpulses(sfreq, predictors="label"),
        RidgeTRF(-0.25, 0.75, sfreq, alpha=0, padding="zero", fit_intercept=False),
    ).fit([{"events": raw.annotations, "duration": len(eeg) / sfreq}], [eeg])
    assert model[0].predictors_ == ["label_rt", "label_square"]
    expected = np.stack([evoked["rt"].data, evoked["square"].data], axis=1)
    assert_allclose(model[-1].times_, evoked["rt"].times)
    assert_allclose(model[-1].coef_, expected, atol=1e-9 * abs(expected).max())


def test_words_that_pass_for_marks_are_reported():
    words = [*"abcdefghijklmnopqrstuvwxyz", "badly", "edge"]
    with pytest.raises(ValueError, match=r"\['badly', 'edge'\] count as marks"):
        frames(mne.Annotations(np.arange(28) / 28, 0, words))
    assert frames({"onset": np.arange(28) / 28, "label": words})["onset"].sum() == 28
    assert frames(mne.Annotations([0.1, 0.5], 0, ["bad", "tone"]))["onset"].sum() == 1


def test_a_categorical_of_numbers_holds_categories():
    events = {"onset": [0.1, 0.3], "code": pd.Categorical([3, 7])}
    assert where(frames(events, predictors="code")) == {"code_3": [1], "code_7": [3]}


def test_an_own_column_of_classes_is_not_inverted():
    events = {"onset": [0.1, 0.3], "IsLexical": [1, 1], "function": [0, 1]}
    assert where(frames(events, predictors="function")) == {"function": [3]}
    assert where(frames(events, predictors="function", class_column="function")) == {
        "function": [1]
    }


def test_levels_in_two_cases_are_refused_unless_both_are_listed():
    events = {"onset": [0.1, 0.2, 0.3], "kind": ["verb", "noun", "VERB"]}
    for categories in (None, {"kind": ["verb", "noun"]}):
        with pytest.raises(ValueError, match=r"'VERB', 'verb'.*letter case"):
            frames(events, predictors="kind", categories=categories)
    both = frames(events, predictors="kind", categories={"kind": ["verb", "VERB"]})
    assert where(both) == {"kind_verb": [1], "kind_VERB": [3]}
    assert frames(events | {"kind": ["t", "@", "T"]}, predictors="kind").shape[1] == 3  # SAMPA


@pytest.mark.parametrize("mark", ["{BR}", "{LG}", "[bracketed]", "<noise>", "++UM++", "spn", "sp"])
def test_a_noise_among_words_is_no_event(tmp_path, mark):
    labels = ["once", mark, "<unk>"]
    intervals = [(k / 10, (k + 1) / 10, label) for k, label in enumerate(labels)]
    table = {"onset": [0, 0.1, 0.2]}
    for events in (
        write_textgrid(tmp_path / "a.TextGrid", words=intervals),
        table | {"Word": labels},
        table | {"label": labels, "tier": "words"},
    ):
        assert where(frames(events)) == {"onset": [0, 2]}


def test_a_tier_of_noises_keeps_them(tmp_path):
    path = write_textgrid(tmp_path / "a.TextGrid", sounds=[(0.1, 0.2, "[door]")])
    assert where(frames(path)) == {"onset": [1]}


def test_tiers_of_one_name_are_chosen_by_position(tmp_path):
    path = write_textgrid(tmp_path / "a.TextGrid", word=WORDS, twin=[(0.4, 0.5, "yes")])
    path.write_text(path.read_text().replace("twin", "word"))
    with pytest.raises(ValueError, match=r"several tiers.*'word #0', 'word #1'"):
        frames(path, tier="word")
    for tier, wanted in [(0, [2, 6]), (1, [4]), ("word #1", [4]), ([0, 1], [2, 4, 6])]:
        assert where(frames(path, tier=tier)) == {"onset": wanted}
    with pytest.raises(ValueError, match="no tier 2"):
        frames(path, tier=2)


@pytest.mark.parametrize("text", ["Once upon a time", "Well, she said.\nNo, no, never.\n", "a\nb"])
def test_a_plain_transcript_is_sent_to_an_aligner(tmp_path, text):
    (path := tmp_path / "story.txt").write_text(text)
    for events in (path, {"word": text.split()}, text.split(), "Once upon a time."):
        with pytest.raises(ValueError, match="Montreal Forced Aligner"):
            frames(events)


def test_one_table_is_read_once_for_all_its_segments(tmp_path, monkeypatch):
    rows = [f"{segment:02d},0.{segment},cat,{segment + 1}" for segment in range(8)]
    (path := tmp_path / "all.csv").write_text("\n".join(["segment,onset,word,size", *rows]))
    X = [{"events": path, "segment": segment, "duration": 1} for segment in range(8)]
    reads, read = [], _tables.read_table
    monkeypatch.setattr(_tables, "read_table", lambda *a, **k: reads.append(a) or read(*a, **k))
    model = EventImpulses(10, predictors="size")
    assert_array_equal(np.hstack(model.fit_transform(X)), np.eye(10, 8) * np.arange(1, 9))
    assert len(reads) == 2
    text = path.read_text()
    for old, new in [("0.5", "0.5s?"), ("cat,6", "cat,six"), ("cat,6", "cat,")]:
        path.write_text(text.replace(old, new))
        with pytest.raises(ValueError, match=r"all\.csv, line 7"):
            model.fit_transform(X)


def test_text_that_stands_for_numbers_is_no_category():
    events = {"onset": [0.1, 0.3], "flag": ["False", "True"], "gap": ["n/a", "n/a"]}
    result = frames(events, predictors=["flag", "gap"], nan_policy="omit")
    assert result.sum().to_dict() == {"flag": 1, "gap": 0} and result["flag"][3] == 1


@pytest.mark.parametrize("label", [3, "Chapter one"])
def test_an_excerpt_that_is_a_label_changes_nothing(label):
    result = frames({"onset": [0.3]}, record={"duration": 1, "excerpt": label})
    assert_array_equal(result, frames({"onset": [0.3]}))


@pytest.mark.parametrize("sample_at", [0.25, 0.5, 0.9])
def test_a_step_fills_the_frames_whose_moment_it_covers(sample_at):
    moments = 2 * (np.arange(10) + sample_at)
    options = {"record": {"duration": 20}, "shape": "step", "sample_at": sample_at}
    for onset in (0.3, 0.7, 1.2, 1.9):
        step = frames({"onset": [onset], "duration": [10]}, 0.5, **options)["onset"]
        assert_array_equal(step, (moments > onset) & (moments < onset + 10))
    short = frames({"onset": [3.9], "duration": [0.05]}, 0.5, **options)["onset"]
    assert np.flatnonzero(short).tolist() == [np.abs(moments - 3.9).argmin()]
