import pickle

import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.io import savemat

from skstrf._formats import read_array, write_table
from skstrf.exceptions import DataWarning
from skstrf.io import Resampler, read_bids
from skstrf.io._cutting import clock_time
from skstrf.io._edf import _GAP
from skstrf.io._raw import recorded_time
from skstrf.io._templates import fill

EVENTS = """onset duration value part side sound trial
1 0 1 2 left part2.0 0
2 0 4 n/a n/a n/a 0
9 0 1 1 right part1.0 1
"""
KEYS = {"start": {"value": 1}, "sound": "part{part:02d}.wav"}
FIRST = "sub-01/eeg/sub-01_task-a_run-01_eeg.fif"


def clock():
    """Make 30 s at 50 Hz, in which each sample holds its time."""
    return mne.io.RawArray([np.arange(1500) / 50], mne.create_info(1, 50, "eeg"), verbose="error")


def set_events(root, text, subject="01"):
    path = root / f"sub-{subject}/eeg/sub-{subject}_task-a_run-01_events.tsv"
    path.write_text(text.replace(" ", "\t"))


@pytest.fixture
def root(tmp_path):
    (tmp_path / "stimuli").mkdir()
    for part in (1, 2):
        soundfile.write(tmp_path / f"stimuli/part0{part}.wav", np.zeros(4000 + 2000 * part), 2000)
    for subject in ("01", "02"):
        (tmp_path / f"sub-{subject}/eeg").mkdir(parents=True)
        clock().save(tmp_path / FIRST.replace("sub-01", f"sub-{subject}"), verbose="error")
        set_events(tmp_path, EVENTS, subject)
    (tmp_path / "participants.tsv").write_text("participant_id\tset\nsub-01\tA\nsub-02\tB\n")
    return tmp_path


def trials(root, **keys):
    data = read_bids(root, subjects="01", **keys)
    assert_allclose([trial.iloc[0, 0] for trial in data.y["sub-01"]], data.table.onset, rtol=1e-6)
    return data.table[["onset", "duration", "sound"]].fillna("").to_numpy().tolist()


BOTH = [[1, 4, "part02.wav"], [9, 3, "part01.wav"]]
BY_SET = {"n": {"from": "set", "values": {"A": "02"}}}
BY_SIDE = {"n": {"from": "side", "values": {"left": 2, "right": 1}}}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (KEYS, BOTH),
        ({"sound": "part0{part}.wav"}, BOTH),
        ({"sound": "part0{n}.wav", "columns": BY_SIDE}, BOTH),
        (KEYS | {"start": {"value": ["1", 7], "side": "right"}}, BOTH[1:]),
        (KEYS | {"sound": "part{n}.wav", "columns": BY_SET}, [BOTH[0], [9, 4, "part02.wav"]]),
        ({"start": "recording", "sound": "stimuli/part{run}.wav"}, [[0, 3, "part01.wav"]]),
        ({"start": "recording"}, [[0, 30, ""]]),
        ({"start": {"value": 1.0}, "duration": 2}, [[1, 2, ""], [9, 2, ""]]),
    ],
)
def test_keys_make_the_table(root, keys, expected):
    assert trials(root, **keys) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"start": {"value": 2}}, r"value has the values \['1', '4'\]"),
        ({"start": {"code": 1}}, "no column 'code'"),
        ({"start": {"value": 1}}, r"row 1 .* length is unknown.* as duration"),
        ({"start": "Beg"}, "start must give columns"),
        (KEYS | {"sound": "part{trial:02d}.wav"}, r"write \{events_trial\}"),
        (KEYS | {"sound": "{sound}.wav"}, r"no sound 'part2\.0\.wav'"),
        (KEYS | {"sound": "{parts}.wav"}, "Did you mean 'part'"),
        (KEYS | {"sound": "{part.real}.wav"}, r"needs the column 'part\.real'"),
        (KEYS | {"start": {"value": 4}}, r"row 2 .* 'part', which has no value"),
        (KEYS | {"columns": {"n": {"from": "side", "values": {"left": 1}}}}, "value 'right'"),
        (KEYS | {"duration": "events"}, "the row has none"),
    ],
)
def test_keys_that_do_not_fit_are_explained(root, keys, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_bids(root, **keys)


def test_the_user_says_whose_duration_counts(root):
    set_events(root, "onset duration stim_file\n1 2 part02.wav")
    assert trials(root, duration="sound")[0][1] == 4
    assert trials(root, duration="events")[0][1] == 2
    assert trials(root, sound=False) == [[0, 30, ""]]


def test_repeated_rows_never_double_a_trial(root):
    set_events(root, "onset duration stim_file\n1 0 part02.wav\n9 0 part01.wav\n1 0 part02.wav")
    with pytest.warns(DataWarning, match=r"row\(s\) \[3\] repeat"):
        assert trials(root) == BOTH
    rows = [f"{onset} 1 part02.wav" for onset in (1, 2.01, 3.02, 4.03, 5.04)]
    set_events(root, "\n".join(["onset duration stim_file", *rows, "9 1 part01.wav"]))
    assert trials(root, overlapping="ignore") == BOTH
    rows = [f"{onset} 1 part02.wav" for onset in range(1, 9)]
    set_events(root, "\n".join(["onset duration stim_file", *rows]))
    assert trials(root, overlapping="ignore") == [BOTH[0], [5, 4, "part02.wav"]]


def test_a_stimulus_may_be_an_array_or_a_table_of_words(root):
    savemat(root / "stimuli/e.mat", {"level": np.ones((60, 1)), "other": np.zeros((9, 1))})
    (root / "stimuli/w.tsv").write_text("onset\n0.5\n")
    keys = KEYS | {"sound": "e.mat", "sound_variable": "level"}
    with pytest.raises(ValueError, match="Give sound_sfreq"):
        read_bids(root, **keys)
    record = read_bids(root, **keys, sound_sfreq=20).X["sub-01"][0]
    assert record["duration"] == 3 and read_array(record["audio"])[0].sum() == 60
    record = read_bids(root, **KEYS | {"sound": "w.tsv"}, duration=2).X["sub-01"][0]
    assert record == {"events": root / "stimuli/w.tsv", "duration": 2}


def test_the_users_table_is_believed_in_any_order(root):
    table = pd.DataFrame({"recording": FIRST.replace("/", "\\"), "onset": [9, 1], "subject": 1})
    named = table.assign(sound=["part01.wav", "part02.wav"])
    assert trials(root, trials=named) == BOTH
    assert trials(root, trials=table.assign(n=[1, 2]), sound="part0{n}.wav") == BOTH
    assert trials(root, trials=named.assign(duration=[0.5, None]))[1] == [9, 0.5, "part01.wav"]
    for change, message in [
        ({"sound": ["part01.wav", None]}, "row 2: sound is empty"),
        ({"sound": None}, "row 1: sound is empty"),
        ({"subject": [1, 2]}, "row 2: subject is '2'"),
        ({"recording": [FIRST, "x.fif"]}, "row 2: there is no recording 'x.fif'"),
        ({"onset": [2, 1]}, "row 1 .* before the previous one has ended"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            read_bids(root, trials=named.assign(**change))


@pytest.mark.parametrize("kept", [{}, KEYS])
def test_the_written_table_gives_the_same_trials(root, kept):
    data = read_bids(root, **KEYS).query("trial == 2 or set == 'B'")
    again = read_bids(root, trials=write_table(data.table, root / "trials.csv"), **kept)
    pd.testing.assert_frame_equal(again.table, data.table, check_like=True, check_dtype=False)
    assert again.table.trial.tolist() == [2, 1, 2]
    assert again.X["sub-02"][0]["events"].value.tolist() == [4]


def test_a_query_and_a_selection_survive_a_faulty_subject(root):
    set_events(root, EVENTS.replace("\n9", "\n90"))
    data, wanted = read_bids(root, **KEYS), "right"  # noqa: F841
    chosen = pickle.loads(pickle.dumps(data.query("side == @wanted")))
    assert [trial.iloc[0, 0] for trial in chosen["y"]["sub-02"]] == [9]
    with pytest.raises(ValueError, match="the recording ends"):
        chosen.table  # noqa: B018
    (row,) = chosen.select(2).trials["sub-02"].to_dict("records")
    assert data.fill("{set}/{stimulus}_{run}_{trial}_{part}", row) == "B/part01_01_2_1"
    assert data.find_sound("stimuli\\part01.wav") == root / "stimuli/part01.wav"
    with pytest.raises(ValueError, match="need quotes"):
        data.query("run == 1")


@given(number=st.integers(0, 999), kind=st.sampled_from([int, float, str, "{:04d}".format]))
def test_a_number_is_formatted_however_its_table_stores_it(number, kind):
    assert fill("{n:03d}", {"n": kind(number)}) == f"{number:03d}"


def test_times_after_gaps_go_to_the_clock_and_back():
    raw = clock().set_annotations(mne.Annotations([5, 20], [3, 0.5], _GAP))
    stored = [0, 4.98, 5, 12.34, 20, 29]
    assert_allclose(clock_time(raw, stored), [0, 4.98, 8, 15.34, 23.5, 32.5], atol=1e-7)
    assert_allclose(recorded_time(raw, clock_time(raw, stored)), stored, atol=1e-7)


def test_channels_are_resampled_together_as_each_is_alone(monkeypatch):
    signal = np.random.default_rng(0).normal(5, 1, (900, 5))
    signal[300:340, 1], signal[:, 3] = np.nan, np.nan
    monkeypatch.setattr("skstrf.io._resampling._BLOCK", 4000)
    how = Resampler.of(64, (2, 20))
    alone = np.hstack([how(column[:, None], 200, 100, 150) for column in signal.T])
    assert_allclose(how(signal, 200, 100, 150), alone, atol=1e-12)
