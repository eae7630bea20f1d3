import shutil

import numpy as np
import pandas as pd
import pytest

from skstrf._cli import main
from skstrf.datasets import fetch_alice
from skstrf.datasets._alice_files import ARCHIVE_OF, fetch_alice_files

from .standin import route, serve


def test_subjects_and_archives_are_the_real_ones(metadata):
    assert pd.read_csv(metadata / "subjects.csv", index_col=0)["archive"].to_dict() == ARCHIVE_OF


def test_only_the_archives_needed_are_downloaded(server, small, tmp_path):
    data = fetch_alice("S26", data_home=tmp_path)
    assert server.paths == [route("stimuli.zip"), route("eeg.1.zip")]
    local = fetch_alice("S26", data_home=small, download=False)
    np.testing.assert_array_equal(np.vstack(data.y), np.vstack(local.y))
    fetch_alice_files(["S26", "S01"], data_home=tmp_path)
    assert server.paths[2:] == [route("eeg.0.zip")]


def test_both_layouts_are_used_as_they_are(server, copy):
    (copy / "eeg.1/eeg").mkdir(parents=True)
    shutil.move(copy / "eeg/S26", copy / "eeg.1/eeg")
    before = sorted(copy.rglob("*"))
    assert fetch_alice([26, "s1"], data_home=copy).subjects == ["S26", "S01"]
    assert sorted(copy.rglob("*")) == before
    assert not server.requests


def test_the_second_address_is_tried(server, tmp_path):
    server.fail_always(route("eeg.0.zip"), 403)
    assert fetch_alice_files("S01", data_home=tmp_path).eeg["S01"].is_file()
    assert server.paths[-1] == "bitstream/handle/1903/27591/eeg.0.zip"


def test_an_archive_fetched_by_hand_is_used(server, tmp_path):
    content = server.files.pop(route("eeg.0.zip"))
    del server.files["bitstream/handle/1903/27591/eeg.0.zip"]
    with pytest.raises(OSError, match="HTTP 404") as caught:
        fetch_alice("S01", data_home=tmp_path)
    assert str(tmp_path / "eeg.0.zip") in str(caught.value)
    (tmp_path / "eeg.0.zip").write_bytes(content)
    assert len(fetch_alice("S01", data_home=tmp_path, download=False).y) == 12


def test_a_subject_in_an_unexpected_archive_is_found(server, small, tmp_path, monkeypatch):
    serve(server, small, monkeypatch, ARCHIVE_OF | {"S01": "eeg.2.zip"})
    assert fetch_alice_files("S01", data_home=tmp_path).eeg["S01"].is_file()
    with pytest.raises(FileNotFoundError, match=r"None of the EEG archives.*S03"):
        fetch_alice_files("S03", data_home=tmp_path)


def test_offline_mode_names_everything_that_is_missing(server, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"(?s)12\.wav.*S01.*eeg\.0\.zip.*S35.*eeg\.2\.zip"):
        fetch_alice(["S01", "S35"], data_home=tmp_path, download=False)
    assert not server.requests


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": "S02"}, "no subject 'S02'. It has S01, S03"),
        ({"subjects": [1, "S01"]}, "given twice"),
        ({"subjects": []}, "No subject"),
        ({"sfreq": 44100}, "up to 500"),
        ({"sfreq": 32}, "h_freq must be None, or lie between 0 and sfreq / 2 = 16"),
        ({"l_freq": 30}, "below the low-pass"),
        ({"segments": [0]}, "from 1 to 12"),
        ({"treat_subjects_as": "trials"}, "treat_subjects_as must be"),
        ({"bad_channels": True}, "bad_channels must be"),
    ],
)
def test_bad_arguments_are_refused_before_any_download(server, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        fetch_alice(data_home=tmp_path, **options)
    assert not server.requests


def test_the_command_prepares_a_folder_for_offline_use(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SKSTRF_DATA", str(tmp_path))
    assert main(["fetch", "alice", "--subjects", "S35"]) == 0
    assert str(tmp_path / "alice") in capsys.readouterr().out
    assert len(fetch_alice("S35", download=False).y) == 11
    assert main(["fetch", "alice", "--subjects", "S99"]) == 1
    assert "no subject 'S99'" in capsys.readouterr().err
