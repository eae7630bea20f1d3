import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from skstrf._inputs import object_array
from skstrf.exceptions import DataWarning
from skstrf.io._cnd_files import (
    find_subjects,
    pair_trials,
    read_stimuli,
    read_subject,
    stimulus_file,
)


def write(folder, recorded, heard=(10, 12, 30), name="dataSub1.mat", variable="eeg", **fields):
    """Write trials of so many seconds at 10 Hz. Each channel holds its own number."""
    features = object_array([np.ones((10 * seconds, 1)) for seconds in heard])
    savemat(folder / "dataStim.mat", {"stim": {"data": features, "names": "envelope", "fs": 10}})
    trials = object_array([np.tile([0.0, 1, 2], (10 * seconds, 1)) for seconds in recorded])
    savemat(folder / name, {variable: {"data": trials, "fs": 10, **fields}})
    return folder / name


def paired(path):
    return pair_trials(read_subject(path), read_stimuli(stimulus_file(path)))


@pytest.mark.parametrize("recorded", [(11, 200, 31), (60, 200, 30), (20, 22, 40)])
def test_a_recorder_may_run_on(tmp_path, recorded):
    assert paired(write(tmp_path, recorded)).duration.tolist() == [10, 12, 30]


@pytest.mark.parametrize("recorded", [(20, 24, 60), (30, 12, 10)])
def test_a_wrong_rate_or_order_is_still_refused(tmp_path, recorded):
    with pytest.raises(ValueError, match=r"Trial \d lasts .*each fs.*same order"):
        paired(write(tmp_path, recorded))


def test_padding_is_removed_once(tmp_path):
    def padding(name, *steps):
        log = np.array(steps, object)
        path = write(
            tmp_path, (11, 13, 31), name=name, paddingStartSample=10, processingPipeline=log
        )
        return read_subject(path).padding.tolist()

    assert padding("dataSub1.mat") == padding("dataSub1.mat", "LPF") == [10] * 3
    assert padding("dataSub1.mat", "PaddingRemoval") == [0] * 3
    assert padding("pre_dataSub1.mat", "LPF", "PaddingRemoval") == [0] * 3
    with pytest.raises(ValueError, match="whether the padding was cut"):
        padding("pre_dataSub1.mat", "LPF")


def test_the_order_of_presentation_is_kept_and_moves_nothing(tmp_path):
    table = paired(write(tmp_path, (10, 12, 30), variable="neural", origTrialPosition=[3, 1, 2]))
    assert table.to_dict("list") == {"duration": [10, 12, 30], "origTrialPosition": [3, 1, 2]}


def test_auxiliary_channels_are_external(tmp_path):
    path = write(tmp_path, (10, 12, 30), chanlocs=np.array(["Erg1", "Cz", "Pz"], object))
    for external, names in ((False, ["Cz", "Pz"]), (True, ["Cz", "Pz", "Erg1"])):
        subject = read_subject(path, external)
        assert subject.info.ch_names == names
        assert_array_equal(subject.trials[0][0], [1, 2, 0][: len(names)])


def test_preprocessed_files_are_never_mixed_with_others(tmp_path):
    (folder := tmp_path / "dataCND").mkdir()
    for name in ("pre_dataSub10", "pre_dataSub2", "dataStim", "dataStim2"):
        (folder / f"{name}.mat").touch()
    found = find_subjects(tmp_path)
    assert list(found) == ["Sub2", "Sub10"]
    assert [stimulus_file(path).stem for path in found.values()] == ["dataStim2", "dataStim"]
    (folder / "dataSub2.mat").touch()
    with pytest.warns(DataWarning, match=r"\['pre_dataSub10\.mat'\] are left out"):
        assert find_subjects(tmp_path) == {"Sub2": folder / "dataSub2.mat"}


def test_unfetched_stimuli_are_not_replaced_by_the_shared_ones(tmp_path):
    path = write(tmp_path, (10, 12, 30))
    (tmp_path / "dataStim1.mat").symlink_to("nowhere")
    with pytest.raises(FileNotFoundError, match=r"datalad get dataStim1\.mat"):
        paired(path)
