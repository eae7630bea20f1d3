"""``skstrf init`` writes what a folder states, and asks for the rest."""

import re
import shutil
import tomllib

import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose

from skstrf.studies.encoding import read_plan
from skstrf.studies.encoding._init.folder import find_pattern
from skstrf.studies.encoding._init.guesses import likely_sound
from tests.studies.encoding import folders
from tests.studies.encoding.conftest import command, edit

SOUNDS, ONSETS = ["story0.wav", "story1.wav", "story2.wav"], [2, 12, 22]


@pytest.fixture
def bids(tmp_path):
    """A folder whose ``data`` is BIDS: two listeners, and three sounds that stim_file names."""
    folders.write_lab(tmp_path / "data", n_subjects=2, form="bids")
    return tmp_path


def init(folder, *options):
    return command("init", folder / "data", "--output", folder / "study.toml", *options)


def keys(folder):
    return tomllib.loads((folder / "study.toml").read_text("utf-8"))


def table(folder):
    return read_plan(folder / "study.toml").recordings.data.table


def change_events(folder, change, pattern="*"):
    for path in folder.glob(f"data/sub-*/**/{pattern}_events.tsv"):
        change(pd.read_csv(path, sep="\t")).to_csv(path, sep="\t", index=False, na_rep="n/a")


def coded(events):
    """Number the sounds in place of naming them, and add a scanner's pulses."""
    starts = events.drop(columns="stim_file").assign(part=[0, 1, 2], duration=0.01)
    pulses = pd.DataFrame({"onset": np.arange(0.5, 30), "duration": 0, "trial_type": "pulse"})
    return pd.concat([starts, pulses]).sort_values("onset")


def copy_runs(folder, old, new, into=""):
    for path in list(folder.glob(f"data/sub-*/eeg/*{old}*")):
        target = path.parents[1] / into / "eeg" / path.name.replace(old, new)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def accept(folder, *names):
    """Take the first guess of each key in place of the table."""
    text = re.sub(r"(?m)^trials =.*", "", (folder / "study.toml").read_text("utf-8"))
    for name in names:
        text = text.replace(f"\n# {name} =", f"\n{name} =", 1)
    (folder / "study.toml").write_text(text, encoding="utf-8")


def assert_right(folder, n_subjects=2):
    found = table(folder)
    assert list(found["sound"]) == SOUNDS * n_subjects
    assert_allclose(found[["onset", "duration"]], [(onset, 8) for onset in ONSETS] * n_subjects)


def test_named_sounds_need_no_edit(bids):
    assert init(bids) == 0 and not (bids / "trials.csv").exists()
    assert keys(bids)["models"]["with_words"] == ["envelope", "onsets", "words"]
    assert_right(bids)


def test_marks_named_after_sounds_need_no_edit(lab):
    assert init(lab) == 0 and keys(lab)["statistics"] == {"groups": ["group"]}
    assert_right(lab, 6)


def test_unnamed_sounds_are_asked_for(bids, capsys):
    change_events(bids, coded)
    assert init(bids) == 1 and "Cannot tell which sound played when" in capsys.readouterr().err
    assert set(keys(bids)["data"]) == {"format", "path", "task", "trials"}
    assert command("run", bids / "study.toml") == 1 and "trials.csv" in capsys.readouterr().err
    rows = pd.read_csv(bids / "trials.csv")
    assert list(rows["onset"]) == ONSETS * 2 and rows["sound"].isna().all()
    rows.assign(sound=SOUNDS * 2).to_csv(bids / "trials.csv", index=False)
    assert_right(bids)
    accept(bids, "start", "sound")
    assert keys(bids)["data"]["sound"] == "story{part}.wav"
    assert_right(bids)


@pytest.mark.parametrize(
    ("columns", "template"),
    [
        ({"value": [0, 1, 2]}, "story{value}.wav"),
        ({"played": SOUNDS}, "{played}"),
        ({"stim_file": ["story0", "story1", "story2"]}, "{stim_file}.wav"),
    ],
)
def test_the_guessed_keys_give_the_trials(bids, columns, template):
    change_events(bids, lambda events: events[["onset", "duration"]].assign(**columns))
    assert init(bids) == 1
    accept(bids, "start", "sound")
    assert keys(bids)["data"]["sound"] == template
    assert_right(bids)


def test_a_recording_without_events_gets_a_row(bids):
    for path in bids.glob("data/sub-*/eeg/*_events.tsv"):
        path.unlink()
    assert init(bids) == 1 and '# start = "recording"' in (bids / "study.toml").read_text("utf-8")
    rows = pd.read_csv(bids / "trials.csv")
    assert list(rows["subject"]) == ["sub-01", "sub-02"] and list(rows["onset"]) == [0, 0]


def test_an_event_without_a_time_is_not_lost(bids):
    change_events(bids, lambda rows: rows.drop(columns="stim_file").assign(onset=[2, None, 22]))
    assert init(bids) == 1
    assert_allclose(pd.read_csv(bids / "trials.csv")["onset"], [2, np.nan, 22] * 2)


def test_cues_are_not_taken_for_the_stimuli(bids, capsys):
    soundfile.write(bids / "data/stimuli/beep.wav", np.full(800, 0.1), 8000)
    change_events(bids, lambda events: events.assign(stim_file="beep.wav"))
    assert init(bids) == 1 and "only short cues" in capsys.readouterr().err


@pytest.mark.parametrize("kept", ["nothing", "words"])
def test_events_alone_must_be_asked_for(bids, kept):
    change_events(bids, coded)
    shutil.rmtree(bids / "data/stimuli")
    if kept == "words":
        (bids / "data/stimuli").mkdir()
        (bids / "data/stimuli/words.tsv").write_text("onset\tword\n1\tcat\n")
    assert init(bids) == 1 and command("run", bids / "study.toml") == 1
    assert init(bids, "--events-only", "--overwrite") == 0
    assert keys(bids)["data"]["sound"] is False and keys(bids)["models"] == {"events": ["events"]}


def test_a_named_sound_that_is_missing_is_not_ignored(bids, capsys):
    shutil.rmtree(bids / "data/stimuli")
    assert init(bids) == 1 and "story0.wav" in capsys.readouterr().err
    assert "envelope" in keys(bids)["models"]


def test_repeated_rows_get_their_key_as_a_comment(bids):
    change_events(bids, lambda rows: pd.concat([rows, rows.assign(onset=rows["onset"] + 1)]))
    assert init(bids) == 1
    accept(bids, "overlapping")
    assert_right(bids)


def test_tasks_and_sessions_are_named(bids, capsys):
    copy_runs(bids, "task-listen", "task-again")
    copy_runs(bids, "task-listen", "task-motor")
    change_events(bids, coded, "*task-motor")
    for session in "ab":
        copy_runs(bids, "_task-", f"_ses-{session}_task-", f"ses-{session}")
    for path in bids.glob("data/sub-*/eeg"):
        shutil.rmtree(path)
    assert init(bids) == 0 and keys(bids)["data"]["task"] == ["again", "listen"]
    printed = capsys.readouterr().out
    assert "Left out    the task motor" in printed and "sessions a and b" in printed
    assert len(table(bids)) == 2 * 2 * 2 * 3


def test_trigger_codes_are_offered_their_sounds(lab):
    for path in lab.glob("data/eeg/*"):
        raw = mne.io.read_raw(path, preload=True, verbose="error")
        codes = np.zeros((1, raw.n_times))
        codes[0, raw.time_as_index(raw.annotations.onset)] = [11, 12, 13]
        channel = mne.io.RawArray(codes, mne.create_info(["STI"], 64, "stim"), verbose="error")
        raw.set_annotations(None).add_channels([channel], force_update_info=True)
        raw.save(path, overwrite=True, verbose="error")
    assert init(lab) == 1
    pd.read_csv(lab / "trials.csv").assign(sound=SOUNDS * 6).to_csv(lab / "trials.csv", index=False)
    assert_right(lab, 6)
    accept(lab, "sounds")
    assert_right(lab, 6)


def test_a_file_for_each_trial(lab):
    shutil.rmtree(lab / "data/eeg")
    signal = 1e-6 * np.random.default_rng(0).normal(size=(3, 8 * 64, 8))
    for subject in ("anna", "bo"):
        for number, trial in enumerate(signal):
            path = lab / f"data/cut/{subject}/{subject}_story{number}_raw.fif"
            folders.write_fif(path, trial, [], [])
    assert init(lab) == 0 and list(table(lab)["sound"]) == SOUNDS * 2
    loaded = read_plan(lab / "study.toml").recordings.data.y["bo"]
    assert_allclose(np.stack(loaded), signal, rtol=1e-6)


def test_cnd_has_its_own_predictors(tmp_path, capsys):
    trials = [np.random.default_rng(0).normal(size=(1280, 2))]
    folders.write_cnd(tmp_path / "data", {"level": [trials[0][:, :1]]}, {1: trials}, ["a", "b"])
    assert init(tmp_path, "--events-only") == 1 and "no events" in capsys.readouterr().err
    assert init(tmp_path) == 0 and keys(tmp_path)["models"] == {"level": ["level"]}


def test_a_persons_files_are_kept(bids, capsys):
    change_events(bids, coded)
    assert init(bids) == 1
    edit(bids / "study.toml", "tmax = 0.5", "tmax = 0.4")
    (bids / "trials.csv").write_text("mine")
    assert init(bids) == 1 and "add --overwrite" in capsys.readouterr().err
    assert keys(bids)["estimator"]["tmax"] == 0.4 and not (bids / "trials_2.csv").exists()
    assert init(bids, "--overwrite") == 1 and keys(bids)["data"]["trials"] == "trials_2.csv"
    assert (bids / "trials.csv").read_text() == "mine"


def test_a_folder_without_recordings_is_refused(tmp_path, capsys):
    (tmp_path / "data").mkdir()
    assert init(tmp_path) == 1 and "holds no recording" in capsys.readouterr().err
    assert not (tmp_path / "study.toml").exists()


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["S1.edf"], "{subject}.edf"),
        (["eeg/S1_raw.fif"], "eeg/{subject}_raw.fif"),
        (["a/run1.set", "a/run2.set", "b/run1.set"], "{subject}/*.set"),
        (["x_01_r1.bdf", "x_01_r2.bdf", "x_02_r1.bdf"], "x_{subject}_*.bdf"),
        (["a/one.vhdr", "b/one_more.vhdr"], "{subject}/*.vhdr"),
    ],
)
def test_the_subject_is_found_in_the_paths(names, pattern):
    assert find_pattern(names, set()) == pattern


@pytest.mark.parametrize(
    ("rows", "media", "template"),
    [
        ({"run": ["01", "02"]}, ["a01.wav", "a02.wav"], "a{run}.wav"),
        ({"n": [0.0, 11.0]}, ["x2/a000.wav", "x2/a011.wav"], "x2/a{n:03d}.wav"),
        ({"s": ["fox", "owl"], "n": [1, 2]}, ["fox_1.wav", "owl_2.wav"], "{s}_{n}.wav"),
        ({"n": [1, 3]}, ["a1.wav", "a2.wav"], None),
    ],
)
def test_a_template_must_fit_every_row(rows, media, template):
    assert likely_sound(pd.DataFrame(rows), media) == template
