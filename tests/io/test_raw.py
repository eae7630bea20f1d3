import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skstrf import as_trials
from skstrf._inputs import find_cuts
from skstrf.exceptions import DataWarning
from skstrf.io._raw import (
    brain_channels,
    is_later_part,
    open_recording,
    read_samples,
    recorded_time,
    recording_files,
)
from skstrf.io._triggers import read_marks

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.DataWarning")
RATE = 50


def write_edf(path, signals, n_records=10, starts=None, notes=(), n_stated=None):
    """Write records of 1 s. With their ``starts`` on the clock, the file is EDF+D."""
    width = 3 if path.suffix == ".bdf" else 2
    blocks = {}
    for name, signal in signals.items():
        samples = np.asarray(signal, "<i4").view("u1").reshape(n_records, -1, 4)[..., :width]
        blocks[name] = [record.tobytes() for record in samples]
    if starts is not None:
        lists = [f"+{start}\x14\x14\0" for start in starts]
        lists[0] += "".join(f"+{at}\x15{length}\x14{text}\x14\0" for at, length, text in notes)
        blocks["EDF Annotations"] = [own.encode().ljust(60 * width, b"\0") for own in lists]
    n, top = len(blocks), 2 ** (8 * width - 1)
    fields = [(8, [0]), (80, ["X X X X", "Startdate X X X X"]), (8, ["01.01.20", "10.00.00"])]
    fields += [(8, [256 * (n + 1)]), (44, ["" if starts is None else "EDF+D"])]
    fields += [(8, [n_stated or n_records, 1]), (4, [n]), (16, blocks), (88, [""] * n)]
    fields += [(8, ([-top] * n + [top - 1] * n) * 2), (80, [""] * n)]
    fields += [(8, [len(own[0]) // width for own in blocks.values()]), (32, [""] * n)]
    head = "".join(str(value).ljust(size) for size, values in fields for value in values)
    records = (b"".join(record) for record in zip(*blocks.values(), strict=True))
    path.write_bytes(head.encode() + b"".join(records))
    return path


def make_raw(types=("eeg", "eeg"), names=None, n_times=500):
    info = mne.create_info(names or [f"C{k}" for k in range(len(types))], RATE, list(types))
    signal = np.random.default_rng(0).normal(size=(len(types), n_times))
    return mne.io.RawArray(1e-6 * signal, info, verbose="error")


def save(raw, path, **options):
    raw.save(path, verbose="error", **options)
    return path


def test_marks_after_gaps_keep_their_samples(tmp_path):
    starts = np.array([0, 1, 2, 6, 7, 8, 20.5, 21.5, 22.5, 23.5])
    clock = (RATE * starts[:, None] + np.arange(RATE)).ravel()
    notes = [(1.25, 0, "a"), (6.25, 2, "b"), (22.75, 0, "c"), (2.25, 5, "BAD_x")]
    path = write_edf(tmp_path / "a.edf", {"Fz": clock}, starts=starts + 0.25, notes=notes)
    raw = open_recording(path)
    marks = read_marks(raw, triggers=False).set_index("trial_type")
    samples = np.rint(marks.onset[["a", "b", "c"]].to_numpy() * RATE).astype(int)
    assert_allclose(raw.get_data()[0, samples] / RATE, [1, 6, 22.5])
    assert marks.duration[["b", "BAD_x"]].tolist() == [2, 2]
    assert list(find_cuts(raw)) == [150, 300]
    assert_allclose(recorded_time(raw, clock / RATE), raw.times)
    assert_allclose(recorded_time(raw, [4, np.nan]), [2.98, np.nan])


def test_edf_d_without_a_gap_and_out_of_order(tmp_path):
    signals = {"Fz": np.zeros(500)}
    raw = open_recording(write_edf(tmp_path / "a.edf", signals, starts=range(10)))
    assert not find_cuts(raw) and recorded_time(raw, [7.5]) == 7.5
    with pytest.raises(ValueError, match=r"a\.edf may have gaps.*out of order"):
        open_recording(write_edf(tmp_path / "a.edf", signals, starts=[0] * 10))


def test_biosemis_pauses_and_auxiliary_inputs(tmp_path):
    status = np.full(500, 1 << 20)
    status[:50] |= 1 << 16
    status[300:350] |= 1 << 16
    status[[*range(100, 105), *range(320, 325)]] |= 7
    others = ["EXG1", "GSR1", "Erg1", "Resp", "Plet", "Temp"]
    signals = dict.fromkeys(["A1", *others, "Fz"], np.zeros(500)) | {"Status": status}
    raw = open_recording(write_edf(tmp_path / "a.bdf", signals))
    assert not raw.preload and list(find_cuts(raw)) == [300]
    assert read_marks(raw, triggers=True).query("trial_type == '7'").onset.tolist() == [2, 6.4]
    assert brain_channels(raw) == brain_channels(raw, "eeg") == ["A1", "Fz"]
    assert brain_channels(raw, ["Fz", "EXG1"]) == ["Fz", "EXG1"]
    assert brain_channels(raw, ["data", "EXG1", "Fz"]) == ["A1", "Fz", "EXG1"]
    with pytest.raises(ValueError, match="EXG9"):
        brain_channels(raw, ["data", "EXG1", "EXG9"])


def test_typed_labels(tmp_path):
    brain = ["EEG Fpz-Cz", "EEG Temp left", "TEMP1", "ECoG12", "EC1", "AF7", "M1", "SEEG A1"]
    others = [
        "EOG left",
        "ECG",
        "EKG2",
        "VEOG",
        "EMG chin",
        "Resp nasal",
        "SaO2",
        "Sound",
        "POL EKG",
    ]
    raw = open_recording(write_edf(tmp_path / "a.edf", dict.fromkeys(others + brain, [0] * 500)))
    assert brain_channels(raw) == brain and brain_channels(raw, "seeg") == ["SEEG A1"]


def test_a_file_without_brain_signal_lists_its_channels(tmp_path):
    raw = open_recording(write_edf(tmp_path / "a.bdf", {"EXG1": [0] * 500, "Status": [0] * 500}))
    with pytest.raises(ValueError, match=r"It has \['EXG1 \(misc\)', 'Status \(stim\)'\]"):
        brain_channels(raw)


def test_a_slower_channel_is_read_as_a_whole(tmp_path):
    signals = {"Fz": 999 * np.sin(np.arange(250) / 4), "Sound": np.zeros(500)}
    raw = open_recording(path := write_edf(tmp_path / "a.edf", signals))
    whole = mne.io.read_raw(path, preload=True, verbose="error").get_data("Fz")
    assert_allclose(raw.get_data(brain_channels(raw), 130, 210), whole[:, 130:210])


def test_truncated_files_are_refused_and_doubts_name_the_file(tmp_path):
    with pytest.raises(ValueError, match=r"a\.edf is truncated: it holds 10 of the 12"):
        open_recording(write_edf(tmp_path / "a.edf", {"Fz": [0] * 500}, n_stated=12))
    with pytest.warns(DataWarning, match=r"a\.edf: MNE warns: Number of records"):
        open_recording(write_edf(tmp_path / "a.edf", {"Fz": [0] * 500}, n_stated=-1))
    content = save(make_raw(), path := tmp_path / "ann.fif").read_bytes()
    assert open_recording(path).n_times == 500
    # Whole buffers of 416 bytes are cut, and parts of one.
    for size in (56 + 416, 56 + 832, 700):
        path.write_bytes(content[:-size])
        with pytest.raises(ValueError, match=r"ann\.fif .*truncated"):
            open_recording(path)


def test_a_block_that_mne_fills_with_zeros_is_an_error(tmp_path, monkeypatch):
    raw = open_recording(save(make_raw(), tmp_path / "a.fif"))
    assert_allclose(read_samples(raw, ["C1"], 5, 9), raw.get_data()[1:, 5:9])
    doubt = RuntimeWarning("FIF raw buffer could not be read, acquisition error likely")
    monkeypatch.setattr(raw, "get_data", lambda *_, **__: warnings.warn(doubt, stacklevel=1))
    with pytest.raises(ValueError, match=r"a\.fif is truncated or damaged"):
        read_samples(raw, ["C1"], 5, 9)


def test_maxshield_and_reference_sensors(tmp_path):
    raw = make_raw(["mag", "ref_meg", "mag"])
    opened = open_recording(save(raw, tmp_path / "a.fif"))
    assert brain_channels(opened) == brain_channels(opened, "meg") == ["C0", "C2"]
    assert brain_channels(opened, "ref_meg") == brain_channels(opened, ["C1"]) == ["C1"]
    assert np.shape(as_trials(raw)[0]) == (500, 2)
    with raw.info._unlock():
        raw.info["maxshield"] = True
    with pytest.raises(ValueError, match=r"b\.fif was recorded with active shielding.*MaxFilter"):
        open_recording(save(raw, tmp_path / "b.fif"))


def test_a_pending_average_omits_bad_channels_and_may_not_hold_the_sound(tmp_path):
    raw = make_raw(["eeg"] * 3).set_eeg_reference(projection=True, verbose="error")
    (table := tmp_path / "channels.tsv").write_text("name\tstatus\nC0\tgood\nC1\tgood\nC2\tbad\n")
    signal = open_recording(save(raw, tmp_path / "a.fif"), table).get_data()
    assert_allclose(signal[0], -signal[1], atol=1e-12)
    raw = make_raw(["eeg"] * 3, ["Fz", "Cz", "Erg1"])
    raw.set_eeg_reference(projection=True, verbose="error")
    with pytest.raises(ValueError, match=r"would mix \['Erg1'\] into"):
        open_recording(save(raw, tmp_path / "b.fif"))


@pytest.mark.parametrize(("name", "naming"), [("ann.fif", "neuromag"), ("sub-1_eeg.fif", "bids")])
def test_split_files_are_one_recording(tmp_path, name, naming):
    raw = make_raw(n_times=30_000)
    save(raw, tmp_path / name, split_size=2**20 + 120_000, split_naming=naming, buffer_size_sec=50)
    first, *later = parts = sorted(tmp_path.iterdir(), key=lambda path: (len(path.name), path))
    assert later and all(map(is_later_part, later)) and not is_later_part(first)
    opened = open_recording(first)
    assert opened.n_times == 30_000 and recording_files(opened, first) == sorted(parts)
    later[-1].unlink()
    with pytest.raises(ValueError, match="cannot be read"):
        open_recording(first)


def test_files_that_only_look_split(tmp_path):
    names = ["s.fif", "s-1.fif", "sub-1_split-01_eeg.fif", "sub-1_split-02_eeg.fif"]
    paths = [save(make_raw(), tmp_path / name) for name in names]
    assert not is_later_part(paths[1])
    with pytest.raises(ValueError, match=r"does not lead on to .*split-02"):
        open_recording(paths[2])
    paths[2].unlink()
    assert not is_later_part(paths[3])
    with pytest.raises(ValueError, match="later part"):
        open_recording(paths[3])


@pytest.mark.parametrize("suffix", [".vhdr", ".vmrk", ".eeg"])
def test_links_of_a_datalad_clone(tmp_path, suffix):
    pybv = pytest.importorskip("pybv")
    options = {"sfreq": RATE, "ch_names": ["Fz"], "fname_base": "a", "folder_out": tmp_path}
    pybv.write_brainvision(data=np.zeros((1, 500)), **options)
    link = tmp_path / f"a{suffix}"
    (tmp_path / "annex").mkdir()
    link.symlink_to(content := link.rename(tmp_path / "annex" / f"MD5E{suffix}"))
    path = tmp_path / "a.vhdr"
    assert len(recording_files(open_recording(path), path)) == 3
    content.unlink()
    with pytest.raises(FileNotFoundError, match=rf"datalad get a\{suffix}"):
        open_recording(path)
    link.unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=rf"a\{suffix}"):
        open_recording(path)
    link.write_text("/annex/objects/MD5E-s1--0\n")
    with pytest.raises(FileNotFoundError, match="only points to its content"):
        open_recording(path)


def test_a_real_eeglab_file(test_data):
    raw = open_recording(test_data / "formats/eeglab/eeglab_data.set")
    assert set(raw.ch_names) - set(brain_channels(raw)) == {"EOG1", "EOG2"}
