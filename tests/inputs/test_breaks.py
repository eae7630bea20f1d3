import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from skstrf import RidgeTRF, as_trials

SAMPLES = np.arange(1000.0)


def marked(*marks):
    """Each value is its sample's number."""
    raw = mne.io.RawArray(SAMPLES[None], mne.create_info(1, 100, "eeg"), verbose="error")
    return raw.set_annotations(mne.Annotations(*zip(*marks, strict=True)))


def spans(trials):
    return [(trial[0, 0], trial[-1, 0] + 1) for trial in trials]


@pytest.mark.parametrize(
    "mark",
    [
        (4, 0, "EDGE boundary"),
        (3.995, 0, "BAD boundary"),
        (3.995, 3, "boundary"),
        (3.995, np.nan, "-99"),
        (4, 0.01, "New Segment/"),
        (4, 0.01, "DC Correction/"),
        (4, 0, "impedance"),
        (4, 0, "Amplifier disconnected"),
        (4, 0, "BAD_ACQ_SKIP"),
    ],
    ids=lambda mark: mark[2],
)
def test_no_trial_crosses_a_cut(mark):
    stimulus, trials = as_trials(SAMPLES[:, None], marked(mark))
    assert spans(trials) == spans(stimulus) == [(0, 400), (400, 1000)]
    raw = marked((1, 3, "story"), mark, (4, 2, "story"))
    assert spans(as_trials(raw)) == [(100, 400), (400, 600)]
    with pytest.raises(ValueError, match=f"at 4 s, where '{mark[2]}' marks a break"):
        as_trials(raw, durations=3.5)


def test_a_mark_is_no_trial_but_a_number_may_be_a_trigger():
    with pytest.raises(ValueError, match="a break or bad data, not a trial"):
        as_trials(marked((4, 3, "boundary")), annotations="boundary")
    assert spans(as_trials(marked((4, 3, "32766")), annotations="32766")) == [(400, 700)]
    assert spans(as_trials(marked((0, 2, "boundary"), (9.995, 0, "boundary")))) == [(0, 1000)]


def test_a_pause_parts_stretches_and_is_nan_inside_a_trial():
    assert spans(as_trials(marked((4, 1, "BAD_ACQ_SKIP")))) == [(0, 400), (500, 1000)]
    (trial,) = as_trials(marked((3, 3, "story"), (4, 1, "BAD_ACQ_SKIP")))
    assert_array_equal(np.flatnonzero(np.isnan(trial)), np.arange(100, 200))


def test_an_epoch_keeps_the_side_of_a_cut_that_its_event_is_on():
    raw, events = marked((3.995, 3, "boundary")), np.array([[390, 0, 1], [410, 0, 1], [600, 0, 1]])
    trials = as_trials(
        mne.Epochs(raw, events, tmin=-0.2, tmax=0.19, baseline=None, verbose="error")
    )
    assert spans([t[~np.isnan(t[:, 0])] for t in trials]) == [(370, 400), (400, 430), (580, 620)]


def test_pending_projectors_are_applied_in_a_copy():
    signal = np.random.default_rng(0).normal(size=(3, 200))
    raw = mne.io.RawArray(signal, mne.create_info(3, 100, "eeg"), verbose="error")
    raw.set_eeg_reference(projection=True, verbose="error")
    assert_allclose(as_trials(raw, picks=[0])[0][:, 0], signal[0] - signal.mean(axis=0))
    assert_array_equal(as_trials(raw, proj=False)[0], signal.T)


def test_recordings_of_two_rates_are_refused():
    other = mne.io.RawArray(SAMPLES[None], mne.create_info(1, 128, "eeg"), verbose="error")
    with pytest.raises(ValueError, match=r"\[100.0, 128.0\] Hz"):
        as_trials(marked((1, 0, "BAD")), other)


def test_source_estimates_are_trials():
    values = np.arange(30.0).reshape(3, 10)
    estimate = mne.SourceEstimate(values, [np.array([4, 7]), np.array([4])], 0, 0.01)
    first, second = as_trials((each for each in [estimate, estimate * 2]), as_frame=True)
    assert [*first] == ["lh_4", "lh_7", "rh_4"]
    assert_array_equal(second, 2 * values.T)
    assert len(as_trials(estimate, n_blocks=2)) == 2
    other = mne.SourceEstimate(values, [np.array([4, 8]), np.array([4])], 0, 0.01)
    with pytest.raises(ValueError, match="other vertices"):
        as_trials([estimate, other])
    with pytest.raises(TypeError, match=r"skstrf\.as_trials"):
        RidgeTRF(0, 0, 100).fit([np.ones((10, 1))], [estimate])


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_matlab_cells_are_trials(tmp_path, shape):
    trials = as_trials(np.random.default_rng(0).normal(size=(100, 2)), lengths=[30, 33, 37])
    savemat(tmp_path / "cells.mat", {"X": trials.reshape(shape)})
    cells = loadmat(tmp_path / "cells.mat")["X"]
    model = RidgeTRF(0, 0.02, 100)
    assert_allclose(model.fit(cells, cells).coef_, model.fit(trials, trials).coef_, atol=1e-12)
    with pytest.raises(ValueError, match="2 × 3 cell array"):
        model.fit(np.stack([trials, trials]), trials)


def test_short_and_wide_trials_are_told_from_channels_first():
    noise = np.random.default_rng(0).normal(size=(2, 40, 200))
    model = RidgeTRF(0, 0, 1)
    assert model.fit(noise, noise).coef_.shape == (200, 200, 1)
    smooth = noise.cumsum(axis=2)
    with pytest.raises(ValueError, match=r"Time must come first.*pass DataFrames"):
        model.fit(smooth, smooth)
    frames = [pd.DataFrame(trial).add_prefix("unit") for trial in smooth]
    assert model.fit(frames, smooth).coef_.shape == (200, 200, 1)


def test_a_name_that_only_starts_like_a_mark_is_a_trial_if_asked_for():
    raw = mne.io.RawArray(np.arange(50.0)[None], mne.create_info(1, 10, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([1], 2, "edge_tone"))
    (trial,) = as_trials(raw, annotations="edge_tone")
    assert trial[:, 0].tolist() == list(range(10, 30))
