import pickle

import hdf5storage
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from skstrf import RidgeTRF
from skstrf.io import read_cnd
from skstrf.stats import compare_models

PADDING = 20


def cells(rows):
    result = np.empty((len(rows), len(rows[0])), dtype=object)
    for index in np.ndindex(result.shape):
        result[index] = rows[index[0]][index[1]]
    return result


def save(path, version, **content):
    path.unlink(missing_ok=True)
    if version == "7":
        savemat(path, content)
    else:
        hdf5storage.savemat(str(path), content, store_python_metadata=False)


def simulate(n_trials=4, n_sets=2, seed=0):
    """Both channels follow the first feature by 5 samples."""
    rng = np.random.default_rng(seed)
    sets = [[rng.normal(size=(400 + t, w)) for t in range(n_trials)] for w in (1, 3)[:n_sets]]
    signals = [np.pad(np.roll(x, 5, axis=0) * [1, -2], [(PADDING, 30), (0, 0)]) for x in sets[0]]
    places = [("Fpz", 85.0, 0.0, 0.0), ("T7", 0.0, 85.0, 0.0)]
    stim = {
        "data": cells(sets),
        "names": cells([["envelope", "bands"][:n_sets]]),
        "fs": 100.0,
        "stimIdxs": np.arange(n_trials, 0, -1.0),
        "condIdxs": np.arange(n_trials) % 2 + 1.0,
        "condNames": cells([["quiet", "noise"]]),
    }
    eeg = {
        "data": cells([signals]),
        "fs": 100.0,
        "paddingStartSample": float(PADDING),
        "chanlocs": np.array(places, [(key, "O") for key in ("labels", "X", "Y", "Z")])[None],
        "extChan": cells([[{"data": cells([[-s for s in signals]]), "description": "Mastoids"}]]),
    }
    return stim, eeg


def write(folder, stim, eeg, version="7", number=1, shared=True):
    save(folder / f"dataStim{'' if shared else number}.mat", version, stim=stim)
    save(folder / f"dataSub{number}.mat", version, eeg=eeg)
    return folder


@pytest.mark.parametrize("version", ["7", "7.3"])
@pytest.mark.parametrize(("n_trials", "n_sets"), [(4, 2), (2, 2), (1, 2), (3, 1), (1, 1)])
def test_both_versions_give_aligned_trials(tmp_path, version, n_trials, n_sets):
    stim, eeg = simulate(n_trials, n_sets)
    data = read_cnd(write(tmp_path, stim, eeg, version), external=True)
    for index, (x, y) in enumerate(zip(data.X["Sub1"], data.y["Sub1"], strict=True)):
        assert_array_equal(x, np.hstack(stim["data"][:, index]))
        assert_array_equal(y, np.roll(x[["envelope"]], 5, axis=0) * [1, -2, -1, 2])
    assert index == n_trials - 1
    assert [*y] == data.info.ch_names == ["Fpz", "T7", "Mastoids_0", "Mastoids_1"]
    assert [*data.features] == ["envelope", "bands"][:n_sets]
    assert_array_equal(data.groups["Sub1"], stim["stimIdxs"])
    assert data.trials["Sub1"].condition.tolist() == ["quiet", "noise", "quiet", "noise"][:n_trials]
    nose, left = (channel["loc"][:3] for channel in data.info["chs"][:2])
    assert_allclose([nose, left], [[0, 0.095, 0], [-0.095, 0, 0]], atol=1e-9)


def test_subjects_with_their_own_stimuli_go_into_compare_models(tmp_path):
    for number in (10, 2):
        stim, eeg = simulate(seed=number)
        eeg["data"][0, 1] = np.zeros((0, 0))
        write(tmp_path, stim, eeg, number=number, shared=False)
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-10\t31\n")
    data = pickle.loads(pickle.dumps(read_cnd(tmp_path)))
    assert list(data.y) == ["Sub2", "Sub10"]
    assert_array_equal(data.participants.age, [np.nan, 31])
    assert data.trials["Sub2"].trial.tolist() == [1, 3, 4]
    scores = compare_models({"m": RidgeTRF(0, 0.1, 100)}, data.X, data.y, groups=data.groups)
    assert scores.score.min() > 0.97
    assert list(read_cnd(tmp_path, subjects=10).y) == ["Sub10"]
    with pytest.raises(ValueError, match=r"subject\(s\) \[3\].*\['Sub2', 'Sub10'\]"):
        read_cnd(tmp_path, subjects=[2, 3])


def test_resampling_keeps_the_latency(tmp_path):
    data = read_cnd(write(tmp_path, *simulate()), sfreq=40, band=(1, None))
    model = RidgeTRF(-0.1, 0.2, data.sfreq).fit(data.X["Sub1"], data.y["Sub1"])
    kernel = model.coef_[0, 0]
    assert model.times_[kernel.argmax()] == 0.05
    assert kernel[kernel.argmax() - 1] == pytest.approx(kernel[kernel.argmax() + 1], abs=0.02)


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_a_truncated_subject_fails_alone(tmp_path, version):
    for number in (1, 2):
        write(tmp_path, *simulate(), version, number)
    path = tmp_path / "dataSub1.mat"
    path.write_bytes(path.read_bytes()[:9000])
    data = read_cnd(tmp_path)
    assert len(data.y["Sub2"]) == 4
    with pytest.raises(ValueError, match=r"dataSub1\.mat is truncated.*Copy"):
        data.y["Sub1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda eeg: {"fs": 128.0}, r"dataSub1\.mat is sampled at 128 Hz.*give sfreq"),
        (lambda eeg: {"data": eeg["data"][:, :3]}, r"has 3 trials, but .*dataStim\.mat has 4"),
        (lambda eeg: {"paddingStartSample": 200.0}, r"Trial 1 lasts 2\.50 s .* but 4\.00 s"),
        (lambda eeg: {"data": cells([[np.ones((2000, 2))] * 4])}, r"Trial 1 lasts 19\.80 s"),
        (lambda eeg: {"data": cells([[np.ones((2, 450))] * 4])}, "time down the rows"),
    ],
)
def test_files_that_disagree_are_named(tmp_path, change, message):
    stim, eeg = simulate()
    with pytest.raises(ValueError, match=message):
        read_cnd(write(tmp_path, stim, eeg | change(eeg)))


def test_missing_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file such as dataSub1\.mat"):
        read_cnd(tmp_path)
    (write(tmp_path, *simulate()) / "dataStim.mat").unlink()
    with pytest.raises(FileNotFoundError, match=r"put dataStim\.mat or dataStim1\.mat"):
        read_cnd(tmp_path)


def test_the_real_pair(test_data):
    folder = test_data / "formats/cnd_textgrid_naplib"
    data = read_cnd(folder)
    stim = loadmat(folder / "dataStim.mat")["stim"]["data"].item()
    eeg = loadmat(folder / "dataSub1.mat")["eeg"]["data"].item()
    for index in range(20):
        assert_array_equal(data.X["Sub1"][index], np.hstack(stim[:, index]))
        assert_array_equal(data.y["Sub1"][index], eeg[0, index])
    assert (data.sfreq, data.info.ch_names) == (128, ["A1", "A2", "A3", "A4"])


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_transposed_stimuli_are_refused_even_if_all_cells_are_alike(tmp_path, version):
    stim, eeg = simulate()
    stim["data"] = cells([[np.full((400, 1), trial + k) for k in (0, 0.5)] for trial in range(4)])
    with pytest.raises(ValueError, match="a row for each of the 2 entries"):
        read_cnd(write(tmp_path, stim, eeg, version))


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_text_labels_and_a_trial_that_was_not_played(tmp_path, version):
    stim, eeg = simulate()
    stim["data"][0, 0] = stim["data"][1, 0] = np.zeros((0, 0))
    stim["stimIdxs"], eeg["chanlocs"] = cells([[*"abab"]]), cells([["Cz", "Pz"]])
    with pytest.raises(ValueError, match=r"Trial 1 lasts 4\.30 s .* but 0\.00 s"):
        read_cnd(write(tmp_path, stim, eeg, version))
    eeg["data"][0, 0] = np.zeros((0, 0))
    data = read_cnd(write(tmp_path, stim, eeg, version))
    assert data.groups["Sub1"].tolist() == [*"bab"] and data.info.ch_names == ["Cz", "Pz"]
    assert_array_equal(data.X["Sub1"][0], np.hstack(stim["data"][:, 1]))
    with pytest.raises(ValueError, match="stimIdxs must be whole numbers"):
        read_cnd(write(tmp_path, stim | {"stimIdxs": np.array([1, 2, 2.5, np.nan])}, eeg, version))


def test_the_table_names_sounds_and_a_query_keeps_trials_aligned(tmp_path):
    stim, eeg = simulate()
    columns = {"level": {"from": "condition", "values": {"quiet": 0, "noise": 1}}}
    sounds = {4: "fox.wav", 3: "fox.wav"}
    data = read_cnd(write(tmp_path, stim, eeg), sounds=sounds, columns=columns)
    assert data.groups["Sub1"].tolist() == ["fox.wav", "fox.wav", "2", "1"]
    noisy = data.query("level == 1")
    assert noisy.table[["trial", "onset"]].to_numpy().tolist() == [[2, 0.2], [4, 0.2]]
    assert_array_equal(noisy.X["Sub1"][1], np.hstack(stim["data"][:, 3]))
    assert_array_equal(noisy.y["Sub1"][1], data.y["Sub1"][3])
    assert data.fill("{stimulus}_{trial}", noisy.table.iloc[0]) == "3_2"
