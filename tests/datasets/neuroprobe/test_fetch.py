import hashlib
import json
import os
import pickle

import h5py
import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skstrf.datasets import (
    NEUROPROBE_SESSIONS,
    NEUROPROBE_TASKS,
    fetch_neuroprobe,
    fetch_neuroprobe_raw,
    neuroprobe_windows,
)
from skstrf.datasets._neuroprobe import _files, _labels
from skstrf.datasets._neuroprobe._fetch import prefetch_neuroprobe
from skstrf.studies.neuroprobe import make_baseline
from tests.loopback import LoopbackServer, zip_bytes

from . import standin

ALIGNMENT = "braintreebank_features_time_alignment"
FIRST = 415356  # The first word of subject 1, session 1.


def fetch(folder, task="speech", **options):
    defaults = {"subject": 1, "session": 1, "regime": "within-session", "download": False}
    return fetch_neuroprobe(task, data_home=folder, **(defaults | options))


def windows(folder, task):
    return neuroprobe_windows(task, subject=1, session=1, data_home=folder, download=False)


@pytest.fixture
def recording(folder):
    return standin.write_formula(folder, 1, 1, [FIRST])


def test_public_lists():
    assert len(NEUROPROBE_TASKS) == 15
    assert {tier: len(pairs) for tier, pairs in NEUROPROBE_SESSIONS.items()} == {
        "full": 26,
        "lite": 12,
        "nano": 6,
    }
    movies = _files.constants()["movies"]
    assert list(movies) == [f"{a}_{b}" for a, b in NEUROPROBE_SESSIONS["full"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "speach"}, "face_num.*Did you mean 'speech'"),
        ({"tier": "light"}, "'full', 'lite', 'nano'"),
        ({"label_mode": "multi"}, "'binary', 'multiclass'"),
        ({"regime": "across"}, "'within-session', 'cross-session', 'cross-subject'"),
        ({"session": 0}, r"no subject 1, session 0.*\(1, 1\), \(1, 2\)"),
        ({"subject": "1"}, "no subject '1'"),
        ({"regime": "SS-DM", "tier": "nano"}, "Use the within-session or cross-subject"),
        ({"regime": "DS-DM", "subject": 2, "session": 0}, r"training subject.*\(1, 2\), \(3, 0\)"),
    ],
)
def test_undefined_requests_are_refused_before_any_download(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        fetch(tmp_path, **options)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=40), st.booleans())
def test_rank_classes_equal_their_definition(values, binary):
    values = np.array(values, float)
    rank = np.array([np.mean(values < value) for value in values])
    middle = [] if binary else [(rank >= 0.375) & (rank < 0.625)]
    wanted = [rank < 0.25, *middle, rank > 0.75 if binary else rank >= 0.75]
    assert_array_equal(_labels.class_masks("volume", values, binary), wanted)


def test_truncated_recording(folder, recording):
    data = fetch(folder)
    os.truncate(recording, recording.stat().st_size // 2)
    for action in (lambda: fetch(folder), lambda: data.X[0]):
        with pytest.raises(OSError, match=r"sub_1_trial001\.h5 cannot be read.*truncated"):
            action()
    assert len(windows(folder, "speech")) == 3500


def test_a_recording_that_the_user_has_open(folder, recording):
    with h5py.File(recording) as file:
        assert_array_equal(fetch(folder).X[0, 0], file["data/electrode_0"][FIRST : FIRST + 2048])


def test_electrode_missing_from_the_recording(folder, recording):
    with h5py.File(recording, "r+") as file:
        del file["data/electrode_2"]
    with pytest.raises(ValueError, match=r"lacks 1 of the electrodes.*T1bIc3 \(electrode_2\)"):
        fetch(folder)


def test_electrode_missing_from_the_labels(folder, recording):
    path = folder / "electrode_labels/sub_1/electrode_labels.json"
    labels = json.loads(path.read_text())
    path.write_text(json.dumps([label.replace("T1bIc3", "other3") for label in labels]))
    with pytest.raises(ValueError, match=r"lacks the electrode\(s\) \['T1bIc3'\]"):
        fetch(folder)
    path.write_text(json.dumps([label for label in labels if label != "TRIG4"]))
    with pytest.raises(ValueError, match=r"has 157 channels but .* names 156"):
        fetch(folder)


def test_a_corrupted_lite_electrode_is_left_out_with_a_warning(folder, recording):
    (folder / "corrupted_elec.json").write_text('{"sub_1": ["T1bIc6*"]}', encoding="utf-16")
    with pytest.warns(UserWarning, match="T1bIc6.*corrupted"):
        assert fetch(folder).X.shape == (3500, 119, 2048)


def test_window_past_the_end(folder, recording):
    last = int(windows(folder, "speech")["start"].max())
    for extra in (2048, 2047):
        with h5py.File(recording, "r+") as file:
            del file["data/electrode_2"]
            file.create_dataset("data/electrode_2", (last + extra,), "int16", chunks=(2048,))
        if extra == 2048:
            assert len(fetch(folder).X) == 3500
    with pytest.raises(ValueError, match=r"1 of 3500 windows lie past the end.*electrode T1bIc3"):
        fetch(folder)


def test_a_cut_table_is_refused_but_other_line_ends_are_not(folder):
    wanted, path = windows(folder, "speech"), folder / ALIGNMENT / "subject1_trial1_words_df.csv"
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\r\n".join([*lines, b""]))
    pd.testing.assert_frame_equal(windows(folder, "speech"), wanted)
    path.write_bytes(b"\n".join([*lines[:-10], b""]))
    with pytest.raises(ValueError, match="cut short or edited"):
        windows(folder, "speech")


def test_transcripts_resaved_or_cut(folder):
    wanted, path = windows(folder, "volume"), folder / "transcripts/the-martian/features.csv"
    table = pd.read_csv(path, index_col=0)[["rms"]]
    table[::-1].to_csv(path, sep=";", decimal=",", encoding="utf-8-sig")
    pd.testing.assert_frame_equal(windows(folder, "volume"), wanted)
    with pytest.raises(ValueError, match="no column 'face_num'"):
        windows(folder, "face_num")
    table[:-500].to_csv(path)
    with pytest.raises(ValueError, match=r"no 'rms' for .* cut short"):
        windows(folder, "volume")
    table.assign(text="word").to_csv(path, index=False)
    with pytest.raises(ValueError, match="must number the words"):
        windows(folder, "volume")
    table.assign(rms=1.0).to_csv(path)
    with pytest.raises(ValueError, match="no window of class 1"):
        windows(folder, "volume")


def test_regions_are_needed_only_across_subjects(folder, recording):
    standin.write_formula(folder, 2, 4, [0], n_times=40_000_000)
    path = folder / "localization/sub_1/depth-wm.csv"
    pd.read_csv(path).query("Electrode != 'T1bIc1'").to_csv(path, index=False)
    with pytest.raises(ValueError, match=r"none for subject 1's \['T1bIc1'\]"):
        fetch(folder, regime="cross-subject")
    path.unlink()
    assert fetch(folder).channels["region"].isna().all()


def test_an_existing_root_is_found_and_may_be_read_only(folder, recording, tmp_path, monkeypatch):
    (folder / "all_subject_data").mkdir()
    recording.rename(folder / "all_subject_data" / recording.name)
    with monkeypatch.context() as patch:
        patch.delenv("SKSTRF_DATA")
        patch.setenv("ROOT_DIR_BRAINTREEBANK", str(folder))
        assert fetch(None).X[0].any()
    own = tmp_path / "own" / "neuroprobe"
    own.mkdir(parents=True)
    (folder / ALIGNMENT).rename(own / ALIGNMENT)
    monkeypatch.setenv("SKSTRF_DATA", str(own.parent))
    monkeypatch.setattr(os, "access", lambda path, mode: path != folder)
    assert fetch(folder).X[0].any()


@pytest.fixture
def server(folder, monkeypatch):
    def archive(name):
        paths = [path for path in (folder / name).rglob("*") if path.is_file()]
        return zip_bytes({path.relative_to(folder).as_posix(): path for path in paths})

    files = {f"data/{name}.zip": archive(name) for name in ("electrode_labels", "localization")}
    files["data/transcripts.zip"] = archive("transcripts")
    files["data/corrupted_elec.json"] = folder / "corrupted_elec.json"
    files |= {f"tables/{name}": folder / name for name in _files.constants()["tables"]}
    for session in (1, 2):
        path = standin.write_formula(folder, 1, session, [FIRST])
        url = f"data/subject_data/sub_1/trial00{session}/{path.name}.zip"
        files[url] = zip_bytes({path.name: path})
    with LoopbackServer(files) as server:
        monkeypatch.setattr(_files, "BRAINTREEBANK_URL", server.url + "data/")
        monkeypatch.setattr(_files, "TABLES_URL", server.url + "tables/")
        yield server


def test_only_what_is_needed_is_downloaded(server, folder, tmp_path):
    home = tmp_path / "home"
    with pytest.raises(FileNotFoundError, match="Downloading is turned off"):
        windows(home, "speech")
    words = f"tables/{ALIGNMENT}/subject1_trial1_words_df.csv"
    server.fail(words, "cut")
    neuroprobe_windows("speech", subject=1, session=1, data_home=home)
    assert set(server.paths) == {words, words.replace("words", "nonverbal")}
    assert_array_equal(fetch(home, download=True).X[0], fetch(folder).X[0])
    assert [path for path in server.paths if "h5" in path] == [
        "data/subject_data/sub_1/trial001/sub_1_trial001.h5.zip"
    ]
    assert not any("transcripts" in path or "pitch" in path for path in server.paths)
    assert prefetch_neuroprobe(subjects=[1], data_home=home) == home
    server.requests.clear()
    for task in ("pitch", "onset"):
        assert fetch(home, task, regime="cross-session", download=True).X.shape[1] == 120
    assert not server.requests
    with pytest.raises(ValueError, match=r"lite subject .* got '5'"):
        prefetch_neuroprobe(subjects=[5], data_home=home)


def test_subject_9_keeps_the_benchmarks_samples_and_its_own_rate(tmp_path, monkeypatch):
    words = "original_index,est_idx,start,end\n" + "".join(f"{k},{k * 99},0,0\n" for k in range(8))
    texts = {
        f"{ALIGNMENT}/subject9_trial0_words_df.csv": words,
        f"{ALIGNMENT}/subject9_trial0_nonverbal_df.csv": words,
        "electrode_labels/sub_9/electrode_labels.json": '["A1", "A2", "P2a6", "dc1"]',
        "corrupted_elec.json": '{"sub_9": []}',
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        entry = {"bytes": len(text), "sha256": hashlib.sha256(text.encode()).hexdigest()}
        monkeypatch.setitem(_files.constants()["tables"], name, entry)
    standin.write_formula(tmp_path, 9, 0, [0, 2048], n_times=4096)
    with pytest.warns(UserWarning, match="1024 Hz.*last 2 s"):
        data = fetch(tmp_path, subject=9, session=0, tier="full")
    assert (data.X.shape, data.sfreq) == ((16, 2, 2048), 1024)
    assert make_baseline("spectrogram", data)["spectrogram"].sfreq == 2048
    assert make_baseline("band-power", data)["power"].sfreq == 1024
    raw = fetch_neuroprobe_raw(subject=9, session=0, tier=None, data_home=tmp_path, download=False)
    assert (raw.info["sfreq"], raw.duration, raw.info["bads"]) == (1024, 4, ["P2a6"])
    assert raw.get_channel_types() == ["seeg", "seeg", "seeg", "misc"]


def test_raw_is_unloaded_in_volts_and_lines_up_with_the_windows(folder, recording):
    data = fetch(folder)
    raw = fetch_neuroprobe_raw(subject=1, session=1, tier="lite", data_home=folder)
    assert isinstance(raw, mne.io.BaseRaw)
    assert (raw.preload, raw.n_times) == (False, 25_000_000)
    assert raw.ch_names == data.channels["name"].tolist()
    volts, span = data.X[0].astype(float) * 1e-6, {"start": FIRST, "stop": FIRST + 2048}
    assert_allclose(pickle.loads(pickle.dumps(raw)).get_data(**span), volts)
    assert_allclose(raw.copy().pick([30, 9]).get_data(**span), volts[[30, 9]])
    raw.set_eeg_reference(projection=True, ch_type="seeg", verbose=False).apply_proj(verbose=False)
    assert_allclose(raw.get_data([5], **span), (volts - volts.mean(axis=0))[[5]], atol=1e-12)
