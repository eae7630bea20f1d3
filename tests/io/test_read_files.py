import mne
import numpy as np
import pandas as pd
import pytest
import soundfile

from skstrf._formats import write_table
from skstrf.io import read_files


def write(path, marks=(), codes=()):
    """Write 30 s at 50 Hz. The channel Cz holds the time."""
    signal = np.array([np.arange(1500) / 50, np.zeros(1500)])
    for onset, code in codes:
        signal[1, 50 * onset :][:3] = code
    info = mne.create_info(["Cz", "STI 014"], 50, ["eeg", "stim"])
    raw = mne.io.RawArray(signal, info, first_samp=35, verbose="error")
    raw.set_annotations(mne.Annotations([t for t, _ in marks], 0.1, [name for _, name in marks]))
    raw.save(path, verbose="error")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "stimuli").mkdir()
    for number in (1, 2):
        soundfile.write(
            tmp_path / f"stimuli/story{number}.wav", np.zeros(4000 + 2000 * number), 2000
        )
    return tmp_path


def test_names_in_the_pattern_become_columns(root):
    for name in ("S10_pre_1", "S2_pre_10", "S2_pre_02"):
        write(root / f"{name}.fif", [(1, "story2"), (2, "press"), (9, "Stimulus/story1")])
    data = read_files(root, recordings="{subject}_{session}_{run}.fif")
    assert data.subjects == ["S2", "S10"] and data.unused_marks == {"press"}
    assert data.trials["S2"].run.tolist() == ["02", "02", "10", "10"]
    assert data.trials["S2"].duration.tolist() == [4, 3, 4, 3]
    assert [trial.Cz[0] for trial in data.y["S10"]] == [1, 9]
    assert data.X["S10"][0]["events"].trial_type.tolist() == ["press"]


@pytest.mark.parametrize(
    "keys",
    [
        {"sounds": {11: "story1.wav", 12: "story2.wav"}},
        {"start": {"trial_type": [11, 12]}, "sound": "story{trial}.wav"},
    ],
)
def test_triggers_start_sounds_and_the_table_gives_the_same_again(root, keys):
    write(root / "01.fif", codes=[(1, 11), (2, 64), (9, 12)])
    data = read_files(root, recordings="{subject}.fif", **keys)
    assert data.groups["01"].tolist() == ["story1.wav", "story2.wav"]
    again = read_files(root, trials=write_table(data.table, root / "trials.csv"))
    assert [trial.Cz[0] for trial in again.y["01"]] == [1, 9]
    pd.testing.assert_frame_equal(again.X["01"][0]["events"], data.X["01"][0]["events"])
    assert again.X["01"][0]["events"].trial_type.tolist() == ["64"]


def test_a_file_may_name_its_sound(root):
    for name in ("ann_story1", "ann_story2", "bob_story1", "bob_story3"):
        write(root / f"{name}.fif")
    data = read_files(root, recordings="{subject}_{stimulus}.fif")
    assert [len(trial) for trial in data.y["ann"]] == [150, 200]
    with pytest.raises(ValueError, match=r"Nothing in .*bob_story3\.fif"):
        data.y["bob"]
    silent = read_files(root, recordings="{subject}_{stimulus}.fif", sound=False)
    assert silent.groups["bob"].tolist() == ["story1", "story3"]
    assert silent.table.duration.tolist() == [30] * 4


def test_a_mark_that_lacks_its_sound_is_refused_until_ignored(root):
    write(root / "ann.fif", [(1, "story1"), (9, "story3")])
    with pytest.raises(FileNotFoundError, match=r'ignore_marks = \["story3"\]'):
        read_files(root, recordings="{subject}.fif")
    assert len(read_files(root, recordings="{subject}.fif", ignore_marks="story3").table) == 1


def test_each_listed_recording_needs_one_subject(root):
    write(root / "01.fif")
    trials = pd.DataFrame({"recording": "01.fif", "onset": [1, 9], "sound": "story1.wav"})
    with pytest.raises(ValueError, match=r"row 1: 01\.fif has no subject"):
        read_files(root, trials=trials)
    with pytest.raises(ValueError, match=r"row 2: 01\.fif has the subjects"):
        read_files(root, trials=trials.assign(subject=["ann", "bob"]))
    data = read_files(root, trials=trials.assign(subject=1), recordings="{subject}.fif")
    assert data.subjects == ["01"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("*.fif", "subject's name"),
        ("{subject}_{trial}.fif", "own trial"),
        ("{subject}.x", "No file"),
    ],
)
def test_a_wrong_pattern_is_explained(root, pattern, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_files(root, recordings=pattern)
