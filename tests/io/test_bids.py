import shutil
import unicodedata

import mne
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from skstrf.exceptions import DataWarning
from skstrf.io import read_bids

SFREQ = 500
EVENTS = """onset	duration	trial_type	stim_file
20.002	3	story	b.flac
10	n/a	story	a.wav
11.5	0.2	word	n/a
21	0.5	BAD_blink	n/a
"""


def wave(times):
    return 1e-5 * np.sin(2 * np.pi * 3 * times)


def write_subject(root, subject, kind="eeg", sfreq=SFREQ, run=None, task="listen"):
    """Each channel is a 3 Hz wave on an offset. The last is bad."""
    signal = wave(np.arange(40 * sfreq) / sfreq) + np.array([[0], [1e-4], [0]])
    datatype = {"eeg": "eeg", "mag": "meg", "seeg": "ieeg"}[kind]
    (folder := root / f"sub-{subject}" / datatype).mkdir(parents=True, exist_ok=True)
    stem = f"sub-{subject}_task-{task}" + (f"_run-{run}" if run else "")
    info = mne.create_info(["A", "B", "C"], sfreq, kind)
    raw = mne.io.RawArray(signal, info, first_samp=70 * (kind == "mag"), verbose="error")
    raw.save(folder / f"{stem}_{datatype}.fif", verbose="error")
    word = {"eeg": "EEG", "mag": "MEGMAG", "seeg": "SEEG"}[kind]
    rows = [f"{name}\t{word}\t{'bad' if name == 'C' else 'good'}\n" for name in "ABC"]
    (folder / f"{stem}_channels.tsv").write_text("name\ttype\tstatus\n" + "".join(rows))
    (folder / f"{stem}_events.tsv").write_text(EVENTS)
    (root / "stimuli").mkdir(exist_ok=True)
    soundfile.write(root / "stimuli/a.wav", np.zeros(32000), 8000)
    soundfile.write(root / "stimuli/b.flac", np.zeros(48000), 16000)
    return root


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return write_subject(write_subject(tmp_path_factory.mktemp("bids"), "01"), "02")


@pytest.fixture
def root(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "study")


@pytest.mark.parametrize("kind", ["eeg", "mag", "seeg"])
def test_each_trial_is_matched_to_its_sound(tmp_path, kind):
    data = read_bids(write_subject(tmp_path, "01", kind), task="listen")
    (a, b), (first, second) = data.X["sub-01"], data.y["sub-01"]
    assert (a["audio"].name, a["duration"], len(b["events"])) == ("a.wav", 4, 0)
    assert a["events"][["onset", "trial_type"]].to_numpy().tolist() == [[1.5, "word"]]
    assert data.groups["sub-01"].tolist() == ["a.wav", "b.flac"]
    assert_allclose(first["A"], wave(10 + np.arange(2000) / SFREQ), atol=1e-10)
    assert_allclose(second["A"][:400], wave(20.002 + np.arange(400) / SFREQ), atol=1e-10)
    assert_array_equal(np.flatnonzero(second["B"].isna()), np.arange(499, 749))
    assert first["C"].isna().all() and list(data.participants.index) == ["sub-01"]


def test_resampling_and_filtering_shift_nothing(root):
    write_subject(root, "03", sfreq=512, run="1"), write_subject(root, "03", sfreq=256, run="2")
    with pytest.raises(ValueError, match=r"sub-03.* at 512 Hz.*Give sfreq"):
        read_bids(root, task="listen").y["sub-03"]
    data = read_bids(root, task="listen", sfreq=64, band=(1, 20))
    assert data.sfreq == data.info["sfreq"] == 64 and len(data.y["sub-03"]) == 4
    for subject in data.y:
        first, second = data.y[subject][-2:]
        assert_allclose(first["B"], wave(10 + np.arange(256) / 64), atol=1e-7)
        assert second["B"][65:95].isna().all() and second["B"].isna().sum() <= 34


def test_a_break_in_the_file_survives_the_table_of_events(root):
    path = root / "sub-02/eeg/sub-02_task-listen_eeg.fif"
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw.set_annotations(mne.Annotations(12, 0, "New Segment/"))
    raw.save(path, overwrite=True, verbose="error")
    with pytest.raises(ValueError, match=r"starts a\.wav .* at 12 s, where 'New Segment/' marks"):
        read_bids(root, task="listen").X["sub-02"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a.wav", "c.wav", r"events\.tsv, row 2 .* no sound 'c\.wav'.*Put it there"),
        ("a.wav", "a.mp4", r"row 2: stim_file names \['a\.mp4'\] among sounds"),
        ("20.002\t3", "20.002\t2.5", r"row 1 .* lasts 3\.00 s.* 2\.5 s.*duration = "),
        ("20.002", "41", r"starts b\.flac .* the recording ends at 40 s"),
        ("20.002", "12", "before the previous one has ended.*overlapping"),
        ("20.002", "n/a", "row 1 starts a trial, but has no onset"),
        ("20.002", "-1", "begins before its recording"),
    ],
)
def test_a_fault_in_the_events_is_raised_for_that_subject(root, old, new, message):
    (root / "sub-01/eeg/sub-01_task-listen_events.tsv").write_text(EVENTS.replace(old, new))
    data = read_bids(root, task="listen")
    assert len(data.y["sub-02"]) == 2
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        data.y["sub-01"]


def test_what_is_absent_is_named_beside_what_is_there(root):
    with pytest.raises(ValueError, match=r"no task 'rest'. Choose from \['listen'\]"):
        read_bids(root, task="rest")
    with pytest.raises(ValueError, match=r"subject\(s\) \['07'\].*\['sub-01', 'sub-02'\]"):
        read_bids(root, task="listen", subjects=["02", "07"])
    with pytest.raises(FileNotFoundError, match="holds the sub-"):
        read_bids(root / "stimuli", task="listen")
    with pytest.raises(ValueError, match="band reaches 40 Hz"):
        read_bids(root, task="listen", sfreq=64, band=(1, 40))


def test_the_real_folder_has_no_sounds_and_is_one_trial(test_data):
    root = test_data / "formats/bids_tiny"
    data = read_bids(root, task="rest")
    raw = mne.io.read_raw(next(root.rglob("*.vhdr")), verbose="error")
    (record,), (trial,) = data.X["sub-01"], data.y["sub-01"]
    assert_array_equal(trial["Cz"], raw.get_data("Cz")[0])
    assert record["events"].trial_type.tolist() == ["start_experiment", "show_stimulus"]
    assert data.participants.loc["sub-01", "age"] == 29 and data.groups["sub-01"] is None


def read_with(root, events, **options):
    (root / "sub-01/eeg/sub-01_task-listen_events.tsv").write_text(events.replace(" ", "\t"))
    return read_bids(root, task="listen", subjects="01", **options)


def test_words_that_look_like_marks_stay_words(root):
    rows = ["10 4 story 1 a.wav", "11 0.3 word badly n/a", "12 0.3 word edge n/a"]
    rows += ["12.5 0.3 word boundary n/a", "13 0.5 n/a BAD_jump n/a"]
    events = "\n".join(["onset duration trial_type value stim_file", *rows])
    data = read_with(root, events)
    assert data.X["sub-01"][0]["events"]["value"].tolist() == ["badly", "edge", "boundary"]
    assert_array_equal(np.flatnonzero(data.y["sub-01"][0]["A"].isna()), np.arange(1500, 1750))
    with pytest.raises(ValueError, match="'boundary' marks a break"):
        read_with(root, events.replace("word boundary", "STATUS boundary"))


def test_a_sound_is_one_stimulus_however_it_is_spelled(root):
    data = read_with(root, "onset duration stim_file\n1 4 a.wav\n9 4 stimuli/a.wav\n19 4 .\\a.wav")
    assert data.groups["sub-01"].tolist() == ["a.wav"] * 3


def test_words_that_name_their_sound_are_its_events(root):
    events = "onset duration trial_type stim_file\n1 4 story a.wav\n2 0.2 word a.wav"
    (record,) = read_with(root, events, trial_types="story").X["sub-01"]
    assert record["events"]["onset"].tolist() == [1]


def test_a_trial_type_may_name_the_sound(root):
    data = read_with(root, "onset duration trial_type\n10 0.002 a\n20 3 b.flac\n21 0 press")
    assert data.groups["sub-01"].tolist() == ["a.wav", "b.flac"]
    assert_allclose(data.y["sub-01"][0]["A"], wave(10 + np.arange(2000) / SFREQ), atol=1e-10)


def test_a_sound_without_its_textgrid_gets_no_other_events(root):
    (root / "stimuli/b.TextGrid").touch()
    a, b = read_bids(root, task="listen").X["sub-01"]
    assert "events" not in a and b["events"].name == "b.TextGrid"


@pytest.mark.parametrize("sfreq", [64, 600, 1000, 1500, 2000])
def test_what_is_bad_has_no_holes_at_any_rate(root, sfreq):
    second = read_bids(root, task="listen", subjects="01", sfreq=sfreq).y["sub-01"][1]
    assert second["C"].isna().all()
    blank = np.flatnonzero(second["A"].isna())
    assert (np.diff(blank) == 1).all()
    assert_allclose(blank[[0, -1]] / sfreq, [0.998, 1.496], atol=1 / min(sfreq, SFREQ))


def onsets(data, subject="sub-01"):
    return data.trials[subject]["onset"].tolist()


def test_a_recording_that_ends_within_its_last_trial_crops_it(root):
    with pytest.warns(DataWarning, match=r"row 1 .* b\.flac .* ends 1\.00 s into it"):
        data = read_with(root, "onset duration stim_file\n39 3 b.flac")
    assert data.X["sub-01"][0]["duration"] == 1 and len(data.y["sub-01"][0]) == SFREQ


@pytest.mark.parametrize(
    "events",
    [
        "onset duration trial_type stim_file\n1 0 a n/a\n9 0 b NA",
        "onset duration stim_file\n1 0.002 a.wav\n9 1 b.flac",
        "Onset Duration stim_file\n9 n/a b\n1 4 a\n2 1 cross.png",
    ],
)
def test_events_as_exporters_write_them(root, events):
    table = read_with(root, events).table[["onset", "duration", "sound"]]
    assert table.to_numpy().tolist() == [[1, 4, "a.wav"], [9, 3, "b.flac"]]


def test_no_sound_is_passed_over(root):
    (root / "stimuli/c.m4a").write_text("sound")
    with pytest.raises(ValueError, match=r"c\.m4a is in a format.*Convert"):
        read_with(root, "onset duration stim_file\n1 0 c.m4a")
    shutil.copy(root / "stimuli/a.wav", root / "stimuli/story1.wav")
    events = "onset duration trial_type\n1 0 story1\n9 0 story2"
    with pytest.raises(FileNotFoundError, match=r"marks \['story2'\].*trial_types"):
        read_with(root, events)
    assert onsets(read_with(root, events, trial_types="story1")) == [1]


def test_names_with_accents_brackets_and_bad(root):
    root = root.rename(root.with_name("study [2024]"))
    for name in (unicodedata.normalize("NFD", "f\xe9e.wav"), "badger.wav"):
        shutil.copy(root / "stimuli/a.wav", root / "stimuli" / name)
    (root / "sub-01/eeg/sub-01_task-listen_events.tsv").unlink()
    events = "onset\tduration\ttrial_type\n1\t4\tf\xe9e\n9\t4\tbadger\n"
    (root / "task-listen_events.tsv").write_text(events, encoding="utf-8")
    data = read_bids(root, task="listen")
    assert data.groups["sub-01"].tolist() == ["f\xe9e.wav", "badger.wav"]
    assert data.X["sub-01"][0]["audio"].is_file() and data.y["sub-01"][1]["A"].notna().all()


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("events.tsv", None, r"run-2_eeg\.fif has no events\.tsv"),
        ("events.tsv", "onset\tduration\n1\t0\n", r"Nothing in .*run-2_eeg\.fif"),
        ("eeg.fif", None, r"run-2_events\.tsv belongs to a recording that is missing"),
    ],
)
def test_no_run_vanishes(root, suffix, content, message):
    for run in "12":
        write_subject(root, "03", run=run)
    path = root / f"sub-03/eeg/sub-03_task-listen_run-2_{suffix}"
    path.write_text(content) if content else path.unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_bids(root, task="listen").trials["sub-03"]
    assert onsets(read_bids(root, subjects=3, entities={"run": 1}), "sub-03") == [10, 20.002]


def test_a_subject_whose_events_name_no_sound_is_not_one_long_trial(root):
    (root / "sub-02/eeg/sub-02_task-listen_events.tsv").write_text("onset\tduration\n1\t0\n")
    with pytest.raises(ValueError, match=r"No event of .*sub-02.* those of sub-01 do"):
        read_bids(root).X["sub-02"]


def test_tasks_follow_each_other_and_whoever_lacks_one_is_named(root):
    write_subject(root, "01", task="again")
    with pytest.raises(ValueError, match=r"tasks \['again', 'listen'\]"):
        read_bids(root)
    with pytest.warns(DataWarning, match=r"\['sub-02'\] have no .* 'again'"):
        trials = read_bids(root, task=["listen", "again"]).trials["sub-01"]
    assert trials.task.tolist() == ["again"] * 2 + ["listen"] * 2
    assert trials.trial.tolist() == [1, 2, 3, 4]


def test_a_pipelines_derivatives_are_chosen_by_entities(root):
    for run in "12":
        write_subject(root, "03", run=run)
    path = root / "sub-03/eeg/sub-03_task-listen_run-1_eeg.fif"
    shutil.copy(path, path.with_name("sub-03_task-listen_run-1_proc-clean_raw.fif"))
    with pytest.raises(ValueError, match="two versions of one recording"):
        read_bids(root)
    with pytest.warns(DataWarning, match=r"run-2_eeg\.fif'\] are left out"):
        data = read_bids(root, subjects="03", entities={"processing": "clean"})
    assert data.table.processing.tolist() == ["clean"] * 2


@pytest.mark.parametrize(
    "text",
    [
        '"","participant_id","group"\n"1","sub-01","old"\n"2","sub-02",NA\n',
        "\ufeffParticipant ID;group\r\n1;old\r\n2;#N/A\r\n;\r\n",
    ],
)
def test_participants_as_r_and_spreadsheets_save_them(root, text):
    (root / "participants.tsv").write_bytes(text.encode())
    assert read_bids(root).participants.fillna("").to_dict("list") == {"group": ["old", ""]}
