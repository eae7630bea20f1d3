import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skstrf.exceptions import DataWarning
from skstrf.io._triggers import read_marks


def recording(sfreq=100, first_samp=0, **channels):
    info = mne.create_info(list(channels), sfreq, "stim")
    return mne.io.RawArray(np.array([*channels.values()], float), info, first_samp, verbose="error")


def found(raw, wanted=None):
    test = None if wanted is None else set(map(str, wanted)).__contains__
    marks = read_marks(raw, triggers=True, wanted=test)
    return list(zip((marks.onset * raw.info["sfreq"]).round(), marks.trial_type, strict=True))


def codes(levels, wanted=None, length=5):
    """Decode levels of 5 samples each, and give each code with the number of its level."""
    raw = recording(STI=np.repeat(levels, length))
    return [(sample / length, int(code)) for sample, code in found(raw, wanted)]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 255), st.integers(1, 6), st.integers(1, 6)), min_size=1))
def test_separate_pulses_are_mnes_events(pulses):
    signal = [0, 0] + [x for code, up, down in pulses for x in [code] * up + [0] * down]
    raw = recording(first_samp=70, STI=signal)
    events = mne.find_events(raw, shortest_event=1, verbose="error")
    assert found(raw) == [(sample - 70, str(code)) for sample, _, code in events]


@pytest.mark.parametrize(
    ("levels", "wanted", "expected"),
    [
        ([0, 64, 2, 0], None, [(1, 64), (2, 2)]),
        ([0, 6, 2, 0], [2], [(1, 6), (2, 2)]),
        ([0, 1, 3, 0], [1, 2, 3], [(1, 1), (2, 3)]),
        ([0, 256, 258, 256, 260, 256, 0], None, [(1, 256), (2, 2), (4, 4)]),
        ([0, 256, 258, 2, 0], [2], [(1, 256), (2, 2)]),
        ([0, 2, 258, 2, 0], [2], [(1, 2), (2, 256)]),
        ([0, 2, 258, 256, 0], [2], [(1, 2), (2, 256)]),
        ([0, 1, 3, 2, 4], [1, 2, 3, 4], [(1, 1), (2, 3), (3, 2), (4, 4)]),
        ([0, 255, 1, 255, 1], [1], [(1, 255), (2, 1), (3, 255), (4, 1)]),
        ([65280, 65281, 65280, 65282, 65280], None, [(1, 65281), (3, 65282)]),
        ([0, -32767, 0], None, [(1, 32769)]),
        ([0, 64, 66, 0, 1, 0], [1], [(1, 64), (2, 66), (4, 1)]),
    ],
)
def test_codes_that_follow_one_another_or_overlap(levels, wanted, expected):
    assert codes(levels, wanted) == expected


@pytest.mark.parametrize(
    ("levels", "wanted"),
    [
        ([0, 64, 66, 0], [2]),
        ([0, 64, 66, 0], None),
        ([0, 1, 3, 2, 0], [1, 2, 3]),
        ([0, 66, 2, 0, 64, 0], [2]),
        ([0, 66, 64, 0], [2]),
    ],
)
def test_two_readings_are_refused(levels, wanted):
    with pytest.raises(ValueError, match=r"at 0\.1 s, the trigger channel 'STI'.*overlap.*trials"):
        codes(levels, wanted)


@pytest.mark.parametrize(("sfreq", "instant"), [(100, 1), (5000, 3)])
def test_values_on_the_way_are_no_codes(sfreq, instant):
    signal = np.repeat([0, 1, 3, 11, 8, 0, 1, 0], [9, instant, instant, 20, instant, 9, 20, 9])
    assert found(recording(sfreq, STI=signal), [1]) == [(9, "11"), (38 + 3 * instant, "1")]


def test_an_instant_may_be_a_code_where_all_are_as_brief():
    signal = [0, 2, 0, 4, 0, 0, 1, 9, 9, 9, 0]
    with pytest.raises(ValueError, match=r"shows 1 for 1 sample"):
        found(recording(STI=signal), [1, 2, 4])
    assert found(recording(STI=[0, 1, 2, 0, 4, 0])) == [(1, "1"), (2, "2"), (4, "4")]


def test_an_instant_may_be_a_code_that_a_wanted_one_joins():
    with pytest.raises(ValueError, match=r"shows 64 for 1 sample.*overlap with 2"):
        found(recording(STI=[0, 64, 64, 64, 0, 64, 66, 66, 66, 0]), [2])


def test_a_code_at_the_first_sample():
    assert codes([1, 0, 2, 0]) == [(0, 1), (2, 2)]
    with pytest.warns(DataWarning, match="starts with the code 1 already"):
        assert codes([1, 1, 0, 2, 0]) == [(3, 2)]


def test_several_channels():
    one, other = [0, 5, 5, 0, 0, 0, 0], [0, 0, 0, 0, 5, 5, 0]
    assert found(recording(STI001=one, STI101=other)) == [(4, "5")]
    assert found(recording(A=one, B=other), ["B:5"]) == [(1, "A:5"), (4, "B:5")]
    with pytest.raises(ValueError, match="code 5 on several"):
        found(recording(A=one, B=other), [5])


def test_annotations_alone_and_an_analogue_channel():
    raw = recording(first_samp=300, STI=np.linspace(0, 1, 100))
    assert read_marks(raw, triggers=False).empty
    raw.set_annotations(mne.Annotations(0.5, 0.25, "owl"))
    assert read_marks(raw, triggers=False).to_numpy().tolist() == [[0.5, 0.25, "owl"]]
    with pytest.raises(ValueError, match="whole numbers"):
        read_marks(raw, triggers=True)
