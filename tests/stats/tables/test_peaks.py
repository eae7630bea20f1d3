"""Peaks of each subject and of the group, on simulated kernels and on real listeners."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.exceptions import InferenceWarning
from skstrf.features import TrialScaler
from skstrf.stats import measure_peaks, peak_latency

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")
TIMES = np.arange(40) / 100


def bump(latency, width=0.02):
    return np.exp(-(((TIMES - np.reshape(latency, (-1, 1))) / width) ** 2))


def test_each_subject_has_their_own_peaks():
    n1, size = np.array([0.1, 0.113, 0.13]), np.array([[1], [2], [3]])
    curves = size * (bump(0.25) - bump(n1))
    kernels = dict(zip("bca", np.stack([curves, -curves, 0 * curves], axis=1), strict=True))
    windows = {"N1": (0.08, 0.15, "negative"), "P2": (0.2, 0.3)}
    options = {"times": TIMES, "ch_names": ["Fz", "Oz", "T7"]}
    table = measure_peaks(kernels, windows, mode="positive", channels="Fz", **options)
    assert table.subject.tolist() == list("bbccaa") and table.peak.tolist() == ["N1", "P2"] * 3
    assert_allclose(table.latency, np.c_[n1, [0.25] * 3].ravel(), atol=5e-4)
    assert_allclose(table.amplitude, (size * [-1, 1]).ravel(), rtol=0.03)
    assert_allclose(table.mean_amplitude[::2], curves[:, 8:16].mean(axis=1))
    power = measure_peaks(kernels, {"P2": (0.2, 0.3)}, **options)
    assert_allclose(power.amplitude, size.ravel() * np.std([1, -1, 0]))


def test_a_slope_or_a_dip_above_zero_is_no_peak():
    beside_a_larger_slope = -0.3 * bump(0.09, 0.01) - bump(0.17)
    kernels = np.vstack([-bump(0.2, 0.05), 2 - bump(0.1), np.nan * TIMES, beside_a_larger_slope])
    table = measure_peaks(kernels, {"N1": (0.08, 0.16, "negative")}, times=TIMES)
    assert_allclose(table.latency, [np.nan, np.nan, np.nan, 0.09], atol=1e-4)
    assert table.amplitude.isna().tolist() == [True, True, True, False]
    assert table.mean_amplitude.isna().tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    "windows, message",
    [
        ([(0.1, 0.2)], "must be a dict"),
        ({"N1": 0.1}, r"'N1' must be \(tmin, tmax\)"),
        ({"N1": (0.1, 0.2, "neg")}, "The mode of 'N1'"),
        ({"N1": (80, 150, "negative")}, "milliseconds"),
        ({"N1": (0.2, 0.1, "negative")}, "holds 0 lag"),
    ],
)
def test_a_bad_window_is_named(windows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        measure_peaks(bump([0.1, 0.2]), windows, times=TIMES)


@pytest.mark.parametrize("mode, sign", [("positive", 1), ("negative", -1)])
def test_a_peak_of_the_wrong_sign_is_refused_in_either_condition(mode, sign):
    right, wrong = sign * bump(0.2), sign * (bump(0.2) - 2)
    for conditions in [(wrong,), (right, wrong), (wrong, right)]:
        with pytest.raises(ValueError, match=f"nowhere {mode}"):
            peak_latency(*conditions, times=TIMES, mode=mode)


@pytest.mark.parametrize("level, needed", [(0.8, 4), (0.95, 6), (0.99, 8)])
def test_too_few_subjects_for_an_interval_warn(level, needed):
    kernels = bump(np.linspace(0.19, 0.21, needed))
    options = {"times": TIMES, "mode": "positive", "confidence_level": level, "n_resamples": 20}
    peak_latency(kernels, random_state=0, **options)
    kernels[0] = np.nan
    with pytest.warns(InferenceWarning, match=f"Resampling {needed - 1} subjects"):
        assert np.isnan(peak_latency(kernels, random_state=0, **options).confidence_interval).all()


def test_the_amplitude_of_a_fixed_peak_has_the_t_interval():
    sizes = np.random.default_rng(0).normal(5, 1, 12)
    result = peak_latency(sizes[:, None] * bump(0.2), times=TIMES, mode="positive", random_state=0)
    interval = stats.ttest_1samp(sizes, 0).confidence_interval()
    assert_allclose(result.amplitude_interval, interval, atol=0.02)


def test_two_groups_are_resampled_apart():
    rng = np.random.default_rng(0)
    latencies = rng.normal(0.22, 0.01, 14), rng.normal(0.2, 0.01, 14)
    late, early = (bump(each, 0.08) for each in latencies)
    options = {"times": TIMES, "mode": "positive", "random_state": 0}
    with pytest.raises(ValueError, match="paired=False"):
        peak_latency(late, early, **options)
    result = peak_latency(late, early[:12], paired=False, **options)
    welch = stats.ttest_ind(latencies[0], latencies[1][:12], equal_var=False)
    assert_allclose(result.confidence_interval, welch.confidence_interval(), atol=0.001)


def test_the_manuals_recipe_shows_the_n1_of_real_listeners(test_data):
    data = np.load(test_data / "trf" / "dtu_speech_group_means.npz")
    envelope, names = data["envelope"], data["ch_names"].tolist()
    onsets = np.diff(envelope, prepend=envelope[0]).clip(0)
    X = pd.DataFrame({"envelope": envelope, "onsets": onsets})
    y = {
        subject: pd.DataFrame(eeg, columns=names)
        for subject, eeg in zip(data["subjects"].tolist(), data["eeg"], strict=True)
    }
    search = make_pipeline(TrialScaler(), RidgeTRFCV(-0.1, 0.5, 64))
    alpha = search.fit(X, pd.concat(y.values()).groupby(level=0).mean())[-1].alpha_

    def fit(subject, alpha):
        return make_pipeline(TrialScaler(), RidgeTRF(-0.1, 0.5, 64, alpha=alpha)).fit(X, y[subject])

    options = {"feature": "envelope", "channels": ["Fz", "FCz", "Cz"], "mode": "negative"}
    options |= {"tmin": 0.07, "tmax": 0.16, "n_resamples": 200, "random_state": 0}
    models = {subject: fit(subject, alpha) for subject in y}
    with pytest.warns(InferenceWarning, match="subject 'S11' at channel 'T8'") as caught:
        n1 = peak_latency(models, **options)
    assert len(caught) == 1
    assert n1.latency == pytest.approx(0.115, abs=0.01) and n1.amplitude < 0
    del models["S11"]
    # The median of the listeners' own alphas is thirty times larger.
    with pytest.raises(ValueError, match="nowhere negative"):
        peak_latency([fit(subject, 1e4) for subject in models], **options)


def test_a_peak_is_never_reported_outside_its_window():
    times = np.arange(30) / 100
    kernels = np.exp(-(((times - np.array([[0.097], [0.153]])) / 0.03) ** 2))
    table = measure_peaks(kernels, {"P": (0.1, 0.15, "positive")}, times=times)
    assert table.latency.tolist() == [0.1, 0.15]


def test_a_peak_is_not_taken_over_sensors_of_different_units():
    info = mne.create_info(4, 100, ["mag", "mag", "grad", "grad"])
    kernels, options = np.ones((2, 4, 30)), {"times": np.arange(30) / 100, "ch_names": info}
    with pytest.raises(ValueError, match="mix the types"):
        measure_peaks(kernels, {"M100": (0.05, 0.15)}, **options)
    assert len(measure_peaks(kernels, {"M100": (0.05, 0.15)}, channels=[0, 1], **options)) == 2
