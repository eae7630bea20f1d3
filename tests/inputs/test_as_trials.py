import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skstrf import RidgeTRF, as_trials

SAMPLES = np.arange(1000.0)


@pytest.fixture(params=[None, 1e9], ids=["undated", "dated"])
def raw(request):
    """Each value is its sample's number; the first second is cropped off."""
    info = mne.create_info(["Fz", "Cz", "Pz", "STI"], 100, ["eeg"] * 3 + ["stim"])
    raw = mne.io.RawArray(np.tile(SAMPLES, (4, 1)), info, verbose="error")
    raw.set_meas_date(request.param).info["bads"] = ["Pz"]
    marks = mne.Annotations(
        [2, 2.5, 6, 6.2],
        [3, 0.1, 2, 0.2],
        ["story1", "BAD_blink", "story2", "bad pop"],
        ch_names=[(), (), (), ("Cz",)],
    )
    return raw.set_annotations(marks).crop(1)


def expected(start, stop):
    values = np.tile(SAMPLES[:, None], 3)
    values[250:260] = values[620:640, 1] = values[:, 2] = np.nan
    return values[start:stop]


def test_an_annotated_raw_gives_trials_with_bad_data_as_nan(raw):
    first, second = as_trials(raw)
    assert_array_equal(first, expected(200, 500))
    assert_array_equal(second, expected(600, 800))
    assert not np.isnan(raw.get_data()).any()
    assert_array_equal(as_trials(raw, durations={"story2": 1}, picks="Cz")[0], second[:100, [1]])
    assert_array_equal(as_trials(raw, annotations=[])[0], expected(100, 1000))


def test_epochs_are_turned_time_first(raw):
    events = np.array([[255, 0, 1], [600, 0, 1]])
    options = {"baseline": None, "reject_by_annotation": False, "verbose": "error"}
    first, second = as_trials(mne.Epochs(raw, events, tmin=-0.02, tmax=0.99, **options))
    assert_array_equal(first, expected(253, 355))
    assert_array_equal(second, expected(598, 700))


def test_like_spans_in_epochs_keep_their_own_channels(raw):
    marks = mne.Annotations([1.2, 5.2], 0.1, "BAD_pop", ch_names=[("Fz",), ("Cz",)])
    events = np.array([[200, 0, 1], [600, 0, 1]])
    options = {"baseline": None, "reject_by_annotation": False, "verbose": "error"}
    epochs = mne.Epochs(raw.set_annotations(marks), events, tmin=0, tmax=0.99, **options)
    first, second = np.isnan(np.stack(as_trials(epochs, picks=["Fz", "Cz"])))
    assert np.argwhere(first).tolist() == [[sample, 0] for sample in range(20, 30)]
    assert np.argwhere(second).tolist() == [[sample, 1] for sample in range(20, 30)]
    assert list(epochs.annotations.description) == ["BAD_pop"] * 2


def test_joined_recordings_stay_apart(raw):
    joined = mne.concatenate_raws([raw.copy(), raw.copy()], verbose="error")
    assert [len(trial) for trial in as_trials(joined, annotations=[])] == [900, 900]
    with pytest.raises(ValueError, match="past the end"):
        as_trials(joined, durations=5)


def test_bad_raw_arguments(raw):
    with pytest.raises(ValueError, match=r"no annotation named \['story'\]"):
        as_trials(raw, annotations="story")
    with pytest.raises(ValueError, match=r"'story2' at 5 s .* past the end"):
        as_trials(raw, durations=4.5)
    with pytest.raises(TypeError, match=r"skstrf\.as_trials"):
        RidgeTRF(0, 0.1, 100).fit(np.zeros((900, 1)), raw)
    raw.annotations.append(3, 0, "button")
    with pytest.raises(ValueError, match="marks an instant"):
        as_trials(raw)


def test_arrays_are_cut_at_the_same_samples():
    frame, repeats = pd.DataFrame({"env": SAMPLES[:999]}), np.tile(SAMPLES[:, None], (2, 1, 1))
    X, y = as_trials([frame], [repeats], n_blocks=4)
    assert [len(x) for x in X] == [249, 249, 249, 252]
    for x, trial in zip(X, y, strict=True):
        assert_array_equal(x[["env"]], trial[1])
    assert [t[0] for t in as_trials(SAMPLES, lengths=[100, 900])] == [0, 100]
    assert [t[0] for t in as_trials([SAMPLES, SAMPLES + 0.5], n_blocks=2)] == [0, 500, 0.5, 500.5]
    with pytest.raises(ValueError, match="add up to 900"):
        as_trials(SAMPLES, lengths=[100, 800])
    with pytest.raises(ValueError, match=r"\[1000, 500\] samples"):
        as_trials(SAMPLES, SAMPLES[::2], n_blocks=2)


def test_frames_keep_the_names_of_the_picked_channels(raw):
    stimulus = [SAMPLES[:300], SAMPLES[:200]]
    X, y = as_trials(stimulus, raw, picks=["Cz", "Fz"], n_blocks=2, as_frame=True)
    assert_array_equal(y[2][["Fz", "Cz"]], expected(600, 700)[:, :2])
    assert list(RidgeTRF(0, 0.1, 100).fit(X, y).output_names_) == ["Cz", "Fz"]
