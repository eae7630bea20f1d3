import json
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skstrf.exceptions import DataWarning
from skstrf.io._raw import open_recording
from skstrf.io._sidecars import apply_channels, apply_electrodes, find_sidecar, parse_entities

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.DataWarning")
RECORDING = "sub-01/ses-a/eeg/sub-01_ses-a_task-x_run-01_eeg.edf"
CHANNELS = "name\ttype\tstatus\n01\tEEG\tgood\nCz\tEEG\tbad\nPz\tEOG\tn/a\n"


def write(root, name, text=""):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text, encoding="utf-8", newline="")
    return root / name


def described(folder, text, names=("01", "Cz", "Pz"), types="eeg", bads=()):
    info = mne.create_info(list(names), 100, types)
    info["bads"] = list(bads)
    apply_channels(info, write(folder, "channels.tsv", text), Path("a.edf"))
    return info


def test_entities_keep_their_spelling():
    expected = {"sub": "01", "task": "a+b", "run": "02"}
    assert parse_entities("sub-01_task-a+b_run-02_eeg.fif.gz") == expected


def test_the_nearest_and_most_specific_sidecar_applies(tmp_path):
    root, folder = tmp_path / "study [2024]", "sub-01/ses-a/eeg/"
    write(tmp_path, "events.tsv")
    for other in ("task-y", "task-x_run-2", "task-x_acq-b", "task-x_old", "._task-x"):
        write(root, f"{folder}{other}_events.tsv")
    assert find_sidecar(root / RECORDING, root, "events", ".tsv") is None
    for name in (
        "events.tsv",
        "task-x_events.tsv",
        "sub-01/sub-01_task-x_run-01_events.tsv",
        f"{folder}sub-01_task-x_events.tsv",
        f"{folder}sub-01_task-x_run-1_events.tsv",
    ):
        assert write(root, name) == find_sidecar(root / RECORDING, root, "events", ".tsv")
    write(root, f"{folder}sub-01_ses-a_task-x_events.tsv")
    with pytest.raises(ValueError, match=r"Both .* apply"):
        find_sidecar(root / RECORDING, root, "events", ".tsv")


def test_an_unfetched_sidecar_is_not_replaced_by_an_inherited_one(tmp_path):
    write(tmp_path, "channels.tsv")
    write(tmp_path, RECORDING).with_name("sub-01_channels.tsv").symlink_to("nowhere")
    with pytest.raises(FileNotFoundError, match=r"datalad get sub-01_channels\.tsv"):
        find_sidecar(tmp_path / RECORDING, tmp_path, "channels", ".tsv")


@pytest.mark.parametrize(
    "text",
    [
        CHANNELS,
        '"name"\t"type"\t"status"\n"01"\t"EEG"\t"good"\n"Cz"\t"EEG"\t"bad"\n"Pz"\t"EOG"\tNA\n',
        "\ufeffName;Type;Status\r\nPz;eog;\r\nCz;EEG;Bad \r\n01;EEG;Good\r\n;;\r\n",
    ],
)
def test_channels_as_people_save_them(tmp_path, text):
    info = described(tmp_path, text)
    assert (info["bads"], info.get_channel_types()) == (["Cz"], ["eeg", "eeg", "eog"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Cz", "EEG Cz", r"no row for \['Cz'\] of a\.edf, and lists \['EEG Cz'\]"),
        ("Cz\tEEG\tbad\n", "", r"no row for \['Cz'\]"),
        ("Pz", "Cz", "several rows for 'Cz'"),
        ("bad", "noisy", "status of 'Cz' is 'noisy'"),
    ],
)
def test_channels_that_do_not_match_are_refused(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=rf"channels\.tsv.*{message}"):
        described(tmp_path, CHANNELS.replace(old, new))


def test_disagreements_are_told(tmp_path):
    with pytest.warns(DataWarning, match=r"calls \['01'\] good"):
        assert described(tmp_path, CHANNELS, bads=["01"])["bads"] == ["01", "Cz"]
    with pytest.warns(DataWarning, match=r"lists \['Pz'\], which a\.edf lacks"):
        described(tmp_path, CHANNELS, ["01", "Cz"])
    with pytest.warns(DataWarning, match="a type that BIDS does not know, 'IEEG'"):
        described(tmp_path, CHANNELS.replace("EOG", "iEEG"))
    text, names = "name\ttype\nEXG1\tEEG\nErg1\tEEG\n", ["EXG1", "Erg1", "Status"]
    with pytest.warns(DataWarning, match=r"gives \['Erg1'\] the type EEG"):
        info = described(tmp_path, text, names, ["misc", "misc", "stim"])
    assert info.get_channel_types() == ["eeg", "misc", "stim"]


def test_meg_types_and_spellings(tmp_path):
    text = "name\ttype\tstatus\nMLC11\tMEGGRADAXIAL\tbad\nBG1\tMEGREFMAG\tgood\n"
    info = described(tmp_path, text, ["MLC11-4408", "BG1-4408"], "mag")
    assert (info["bads"], info.get_channel_types()) == (["MLC11-4408"], ["mag", "ref_meg"])


def placed(folder, kind, system, unit, rows):
    info, prefix = mne.create_info(["A", "B"], 100, kind), "EEG" if kind == "eeg" else "iEEG"
    fields = {f"{prefix}CoordinateSystem": system, f"{prefix}CoordinateUnits": unit}
    write(folder, "sub-1/sub-1_space-S_coordsystem.json", json.dumps(fields))
    write(folder, "sub-1/eeg/sub-1_space-S_electrodes.tsv", "name\tx\ty\tz\n" + rows)
    recording = folder / "sub-1/eeg/sub-1_task-x_eeg.edf"
    apply_electrodes(info, find_sidecar(recording, folder, "electrodes", ".tsv"))
    return np.array([channel["loc"][:3] for channel in info["chs"]])


def test_positions_are_in_metres_and_mnes_axes(tmp_path):
    rows = "B\t0\t1\t0\nA\t1\t0\t0\n"
    assert_allclose(placed(tmp_path, "ecog", "ACPC", "mm", rows), 0.001 * np.eye(2, 3))
    assert_allclose(placed(tmp_path, "eeg", "EEGLAB", "mm", rows), [[0, 0.095, 0], [-0.095, 0, 0]])
    assert np.isnan(placed(tmp_path, "seeg", "Other", "n/a", "A\tn/a\tn/a\tn/a\n")).all()
    with pytest.warns(DataWarning, match="does not state their axes"):
        assert np.isnan(placed(tmp_path, "eeg", "Other", "mm", rows)).all()
    with pytest.warns(DataWarning, match=r"no position for \['A'\]"):
        placed(tmp_path, "seeg", "Other", "mm", "B\t0\t1\t0\n")


def test_a_real_folder_agrees_with_mne_bids(test_data):
    mne_bids = pytest.importorskip("mne_bids")
    path = next((root := test_data / "formats/bids_tiny").rglob("*.vhdr"))
    sidecars = (find_sidecar(path, root, suffix, ".tsv") for suffix in ("channels", "electrodes"))
    ours = open_recording(path, *sidecars)
    theirs = mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(path), verbose="error")
    assert ours.get_channel_types() == theirs.get_channel_types()
    assert ours.info["bads"] == theirs.info["bads"] == ["PO10"]
    stated = pd.read_csv(next(root.rglob("*CapTrak_electrodes.tsv")), sep="\t", index_col="name")
    places = [own["loc"][:3] for own in ours.pick("eeg").info["chs"]]
    assert_allclose(places, stated.loc[ours.ch_names, ["x", "y", "z"]], atol=1e-6)
