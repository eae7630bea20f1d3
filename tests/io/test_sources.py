"""Source estimates as recordings, and the way back."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

from skstrf import as_trials
from skstrf.io import as_source_estimate, read_files

KINDS = {
    "surface": (mne.SourceEstimate, [[2, 10, 123], [2, 7]]),
    "one side": (mne.SourceEstimate, [[], [1, 2, 7, 8, 11]]),
    "volume": (mne.VolSourceEstimate, [[1, 2, 7, 8, 11]]),
    "mixed": (mne.MixedSourceEstimate, [[2], [7], [3, 10], [3]]),
}


def estimate(kind="surface", tmin=0.0, sfreq=300, seed=0):
    make, vertices = KINDS[kind]
    values = np.random.default_rng(seed).normal(size=(5, 3 * sfreq)).astype("f4")
    return make(values, [np.array(own, int) for own in vertices], tmin, 1 / sfreq)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "stimuli").mkdir()
    for name in ("hen", "owl"):
        wavfile.write(tmp_path / f"stimuli/{name}.wav", 4000, np.ones(8000, "int16"))
    return tmp_path


@pytest.mark.parametrize(
    ("kind", "form", "end"),
    [
        *(("surface", "stc", end) for end in ("-lh.stc", "-rh.stc", ".stc", "-*.stc")),
        ("one side", "stc", ".stc"),
        ("volume", "stc", "-vl.stc"),
        *((kind, "h5", "-stc.h5") for kind in ("surface", "volume", "mixed")),
    ],
)
def test_a_file_for_each_trial(root, kind, form, end):
    made = [estimate(kind, seed=seed) for seed in range(2)]
    for name, each in zip(("hen", "owl"), made, strict=True):
        each.save(root / f"ann_{name}", ftype=form)
    data = read_files(root, recordings="{subject}_{stimulus}" + end)
    assert data.sfreq == 300
    assert set(data.info.get_channel_types()) == {"dipole"}
    assert list(data.groups["ann"]) == ["hen.wav", "owl.wav"]
    assert set(data.files["ann"]) >= set(root.glob("ann_*"))
    for trial, due in zip(data.y["ann"], as_trials(made, as_frame=True), strict=True):
        assert list(trial) == list(due)
        assert_allclose(trial, due[:600], rtol=1e-6)


def test_a_trial_starts_at_the_estimates_time_zero(root):
    (made := estimate(tmin=-0.5)).save(root / "ann_hen")
    data = read_files(root, recordings="{subject}_{stimulus}.stc")
    assert_allclose(data.y["ann"][0], made.data.T[150:750])
    estimate(tmin=0.5).save(root / "ann_hen", overwrite=True)
    with pytest.raises(ValueError, match=r"start at 0\.5 s.*table of trials"):
        read_files(root, recordings="{subject}_{stimulus}.stc")


def test_a_table_of_trials(root):
    (made := estimate(tmin=12)).save(root / "ann")
    table = pd.DataFrame({"recording": "ann-lh.stc", "onset": [0, 2], "duration": 1})
    table = table.assign(subject="ann", sound=["hen.wav", "owl.wav"])
    y = read_files(root, trials=table, picks=["rh_7", "lh_10"]).y["ann"]
    assert_allclose(y[1][["rh_7", "lh_10"]], made.data[[4, 1], 600:900].T)
    assert read_files(root, trials=table, sfreq=50, band=(1, 8)).y["ann"][0].shape == (50, 5)
    with pytest.raises(ValueError, match=r"row 2: ann-rh\.stc is read with its left"):
        read_files(root, trials=table.assign(recording=["ann-lh.stc", "ann-rh.stc"]))


def test_faulty_files_are_named(root):
    def refused(pattern, message):
        with pytest.raises((ValueError, OSError), match=message):
            read_files(root, recordings=pattern)

    estimate().save(root / "ann")
    (right := root / "ann-rh.stc").write_bytes(right.read_bytes()[:-8])
    refused("{subject}.stc", r"ann-lh\.stc cannot be read as a source estimate")
    right.unlink()
    refused("{subject}.stc", r"other hemisphere, ann-rh\.stc")
    mne.VectorSourceEstimate(np.ones((2, 3, 9)), [[1], [1]], 0, 0.1).save(root / "ann")
    refused("{subject}-stc.h5", r"ann-stc\.h5 holds vectors")
    np.save(root / "ann.npy", np.ones((9, 2)))
    mne.EpochsArray(np.ones((2, 2, 9)), mne.create_info(2, 9, "eeg")).save(root / "ann-epo.fif")
    for pattern in ("{subject}.npy", "{subject}-epo.fif"):
        refused(pattern, "neither a continuous recording nor a source estimate")


@pytest.mark.parametrize("kind", KINDS)
def test_values_go_back_to_their_vertices(kind):
    made = estimate(kind, tmin=-0.1)
    table = as_trials([made], as_frame=True)[0].T.set_axis(made.times, axis=1).iloc[[3, 0, 4, 2, 1]]
    for back in (
        as_source_estimate(table),
        as_source_estimate(table, sorted(table.index)),
        as_source_estimate(table.to_numpy(), table.index, times=made.times),
    ):
        assert type(back) is type(made)
        assert [own.tolist() for own in back.vertices] == KINDS[kind][1]
        assert_array_equal(back.data, made.data)
        assert_allclose(back.times, made.times, atol=1e-9)
    assert_array_equal(as_source_estimate(table.iloc[:, 0]).data, made.data[:, :1])


@pytest.mark.parametrize(
    ("arguments", "times", "message"),
    [
        (([1, 2], ["lh_1"]), None, "a name for each source"),
        (([1], ["Cz"]), None, "not names of sources"),
        (([1, 2], ["lh_1", "lh_1"]), None, "several rows"),
        (([[1, 2]], ["lh_1"]), None, "seconds of the 2 columns"),
        ((pd.DataFrame([[1, 2]], ["lh_1"]),), None, "seconds of the 2 columns"),
        (([[1, 2, 3]], ["lh_1"]), [0, 1, 3], "even steps"),
    ],
)
def test_values_that_do_not_fit(arguments, times, message):
    with pytest.raises(ValueError, match=message):
        as_source_estimate(*arguments, times=times)
