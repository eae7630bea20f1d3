"""What BayesianTRF learns, from simulated data whose truth is known."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import butter, lfilter, sosfiltfilt

from skstrf import BayesianTRF, RidgeTRF, RidgeTRFCV, load_trf, save_trf
from skstrf._engine import channels
from skstrf._trf.bayesian import noise as colour
from skstrf.datasets import make_trf
from skstrf.exceptions import FitWarning

from .. import plain

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::skstrf.exceptions.AlphaEdgeWarning", "ignore::DeprecationWarning"
)


def likeness(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


def coverage(model, truth):
    return np.mean(np.abs(model.coef_ - truth) <= 1.96 * model.coef_std_)


def respond(kernels, n_times, noise, seed=0, memory=0.8):
    """Return white features, and their response through kernels from lag 0 on, in AR(1) noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_times, kernels.shape[1]))
    y = [sum(lfilter(k, 1, f) for k, f in zip(own, x.T, strict=True)) for own in kernels]
    white = rng.normal(size=(n_times, len(kernels)))
    return x, np.transpose(y) + noise * lfilter([1], [1, -memory], white, axis=0)


def bump(n_lags, centre, width):
    return np.exp(-(((np.arange(n_lags) - centre) / width) ** 2) / 2)


def test_kernels_are_truer_than_ridges():
    data = make_trf(n_features=4, n_outputs=8, snr=0.02, random_state=0)
    kinds = BayesianTRF, RidgeTRFCV
    ours, ridge = (
        likeness(kind(0, 0.4, 100).fit(data.X, data.y).coef_, data.coef) for kind in kinds
    )
    assert ours > 0.85 and ours > ridge + 0.1


@pytest.mark.parametrize("snr", [0.01, 1, 100])
def test_intervals_cover_the_truth_and_are_not_much_wider_than_the_errors(snr):
    data = make_trf(n_features=2, n_outputs=16, snr=snr, random_state=1)
    model = BayesianTRF(0, 0.4, 100).fit(data.X, data.y)
    assert coverage(model, data.coef) > 0.9
    assert 0.7 < np.linalg.norm(model.coef_ - data.coef) / np.linalg.norm(model.coef_std_) < 1.2
    # The noise is AR(1) with a coefficient of 0.8, however strong the response is.
    assert_allclose(
        model.noise_filter_, np.r_[1, -0.8, np.zeros(15)][: len(model.noise_filter_)], atol=0.03
    )


def test_no_response_gives_no_effect_even_when_the_channels_share_their_noise():
    excluded = []
    for seed in range(10):
        x, y = respond(np.zeros((3, 1, 1)), 1500, 1, seed, memory=0.95)
        y = y @ np.random.default_rng(seed).normal(size=(3, 40))
        excluded.append(1 - coverage(BayesianTRF(0, 0.3, 100).fit(x, y), 0))
    assert np.mean(excluded) < 0.02


@pytest.mark.parametrize("cutoff", [8, 20])
def test_a_low_passed_recording_gives_the_low_passed_kernel(cutoff):
    kernels = np.linspace(-1, 1, 12)[:, None, None] * (bump(50, 15, 3) - bump(50, 25, 4))
    x, y = respond(kernels, 10_000, 10)
    low_pass = butter(8, cutoff, fs=100, output="sos")
    model = BayesianTRF(0, 0.49, 100).fit(x, sosfiltfilt(low_pass, y, axis=0))
    truth = sosfiltfilt(low_pass, kernels, padtype="constant")
    assert likeness(model.coef_, truth) > 0.9 and coverage(model, truth) > 0.9


def test_empty_stop_bands_are_no_evidence_against_a_weak_response(monkeypatch):
    kernels = np.linspace(-1, 1, 12)[:, None, None] * (bump(50, 15, 2) - bump(50, 22, 2))
    x, y = respond(kernels, 6000, 16)
    band_pass = butter(8, [2, 10], "bandpass", fs=100, output="sos")
    y = sosfiltfilt(band_pass, y, axis=0)
    model = BayesianTRF(0, 0.49, 100).fit(x, y)
    monkeypatch.setattr(colour, "STOP_BAND", 0)
    unaware = BayesianTRF(0, 0.49, 100).fit(x, y)
    assert model.log_evidence_ > unaware.log_evidence_
    assert model.coef_.std() > 1.5 * unaware.coef_.std()


@pytest.mark.parametrize(("centre", "width"), [(15, 2), (45, 6), (70, 2)])
def test_smoothness_and_extent_follow_the_response(centre, width):
    kernels = np.linspace(-1, 1, 8)[:, None, None] * bump(81, centre, width)
    model = BayesianTRF(0, 0.8, 100).fit(*respond(kernels, 6000, 2))
    assert likeness(model.coef_, kernels) > 0.98
    start, stop = model.extent_[0] * 100
    assert centre - 4 * width < start < centre < stop < centre + 4 * width
    assert 0.7 * width < model.smoothness_[0] * 100 < 6 * width


def test_a_fast_oscillation_in_a_long_window_is_found():
    kernels = (np.cos(np.arange(300) * 2.0) * bump(300, 100, 40))[None, None]
    model = BayesianTRF(0, 0.0299, 10_000).fit(*respond(kernels, 20_000, 20))
    assert likeness(model.coef_, kernels) > 0.9


def test_a_useless_band_shrinks_to_nothing_whatever_the_order_of_the_bands():
    kernels = np.zeros((8, 6, 30))
    kernels[:, :2] = np.random.default_rng(0).normal(size=(8, 2, 1)) * bump(30, 10, 3)
    x, y = respond(kernels, 4000, 5)
    bands = {"useful": [0, 1], "useless": slice(2, 6)}
    model = BayesianTRF(0, 0.29, 100, bands=bands).fit(x, y)
    together = BayesianTRF(0, 0.29, 100).fit(x, y)
    assert model.coef_[:, 2:].std() < 0.4 * together.coef_[:, 2:].std()
    assert model.coef_[:, 2:].std() < 0.05 * model.coef_[:, :2].std()
    assert model.log_evidence_ > together.log_evidence_ + 20
    reverse = BayesianTRF(0, 0.29, 100, bands=dict(reversed(bands.items()))).fit(x, y)
    assert_allclose(reverse.coef_, model.coef_, atol=1e-12)


def test_features_are_smoothed_together_only_if_their_kernels_are_alike():
    rng = np.random.default_rng(0)
    ordered = rng.normal(size=(8, 1, 1)) * bump(12, 5, 3)[:, None] * bump(20, 8, 2)
    unordered = rng.normal(size=(8, 12, 1)) * bump(20, 8, 2)
    fits = [BayesianTRF(0, 0.19, 100).fit(*respond(k, 3000, 3)) for k in (ordered, unordered)]
    assert fits[0].feature_smoothness_[0] > 1.5 and fits[1].feature_smoothness_[0] < 0.3


def test_the_units_of_features_channels_and_time_do_not_matter():
    X, y = plain.random_trials([300, 200], n_features=3)
    model = BayesianTRF(0, 0.1, 100).fit(X, y)
    of_x, of_y = np.array([1e-7, 1, 1e5]), np.array([1e-13, 1e4, 1])
    other = BayesianTRF(0, 20, 0.5).fit([x * of_x for x in X], [trial * of_y for trial in y])
    for name in ("coef_", "coef_std_"):
        rescaled = getattr(other, name) * of_x[:, None] / of_y[:, None, None]
        assert_allclose(rescaled, getattr(model, name), atol=1e-9)
    assert_allclose(other.smoothness_, model.smoothness_ * 200)


def test_a_decoders_prior_mirrors_an_encoders():
    x, y = respond(bump(20, 5, 2)[None, None], 800, 3)
    forward = BayesianTRF(-0.05, 0.3, 100, noise_order=0).fit(x, y)
    backward = BayesianTRF(-0.3, 0.05, 100, noise_order=0).fit(x[::-1], y[::-1])
    assert_allclose(backward.coef_[..., ::-1], forward.coef_, atol=1e-8)


def test_a_response_at_the_very_start_of_short_trials_is_kept():
    X = np.zeros((200, 30, 1))
    X[:, 0] = 1
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(200, 130)))[:, 100:]
    model = BayesianTRF(0, 0.1, 100, padding="zero", noise_order=8)
    model.fit(X, 3 * bump(30, 3, 1.5) + noise)
    assert_allclose(model.coef_[0, 0], 3 * bump(11, 3, 1.5), atol=0.4)


def test_a_noiseless_channel_is_fitted_exactly_beside_one_of_pure_noise():
    kernels = np.random.default_rng(0).normal(size=(1, 2, 10))
    x, y = respond(kernels, 1000, 0)
    y = np.column_stack([y, np.random.default_rng(1).normal(size=1000)])
    model = BayesianTRF(0, 0.09, 100, padding="zero").fit(x, y)
    assert_allclose(model.coef_[:1], kernels, atol=1e-6)
    assert np.abs(model.coef_[1]).max() < 0.1


def test_flat_duplicated_and_unmeasured_columns_give_finite_results():
    x, y = respond(bump(10, 4, 2) * np.ones((2, 1, 1)), 600, 1)
    x, y = (
        np.column_stack([x, x, np.ones(600)]),
        np.column_stack([y, np.full((600, 2), [7, np.nan])]),
    )
    model = BayesianTRF(0, 0.09, 100).fit(x, y)
    assert likeness(model.coef_[0, :2].sum(axis=0), bump(10, 4, 2)) > 0.99
    assert model.coef_std_[:2, :2].all() and model.intercept_[2] == 7
    assert not model.coef_std_[2:].any() and not model.coef_std_[:, 2].any()
    assert np.isnan(model.smoothness_[2]) and np.isfinite(model.log_evidence_)
    blank = BayesianTRF(0, 0.09, 100).fit(x[:, 2:], y)
    assert not blank.coef_.any()
    assert_allclose(blank.intercept_[:3], y[:, :3].mean(axis=0))


def test_channels_that_share_no_samples_are_all_fitted():
    kernels = bump(15, 6, 2) * np.ones((6, 1, 1))
    x, y = respond(kernels, 3000, 1)
    y[np.arange(3000)[:, None] // 500 != np.arange(6)] = np.nan
    model = BayesianTRF(0, 0.14, 100).fit(x, y)
    assert_allclose(model.coef_, kernels, atol=0.25)


@pytest.mark.parametrize(("difference", "shares"), [(0.1, (0.85, 1)), (10, (0, 0.2))])
def test_subjects_share_a_kernel_as_far_as_they_are_alike(difference, shares, tmp_path):
    rng = np.random.default_rng(0)
    peaks = np.array([bump(25, centre, 2) for centre in (5, 10, 16)])
    sizes = np.tile(rng.normal(size=(4, 1, 3)), (8, 1, 1)) + difference * rng.normal(
        size=(32, 1, 3)
    )
    kernels = sizes @ peaks / np.hypot(1, difference)
    x, y = respond(kernels, 1500, 8)
    y[:700, :4] = y[:, 5] = np.nan
    y = pd.DataFrame(y).add_prefix("channel")
    model = BayesianTRF(0, 0.24, 100, sensors=np.tile(list("abcd"), 8)).fit(x, y)
    alone = BayesianTRF(0, 0.24, 100).fit(x, y)
    assert shares[0] < model.group_share_ < shares[1] and not hasattr(alone, "group_coef_")
    errors = [np.linalg.norm(np.delete(m.coef_ - kernels, 5, axis=0)) for m in (model, alone)]
    assert errors[0] < errors[1] * (0.7 if difference < 1 else 1.03)
    assert not model.coef_[5].any() and coverage(model, kernels) > 0.87
    save_trf(model, tmp_path / "model")
    assert list(load_trf(tmp_path / "model").sensors_) == list("abcd")


@pytest.fixture(scope="module")
def voxels():
    """Wide features, and channels of which half have no response."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4, 70, 60)).astype(np.float32)
    weights = rng.normal(size=(60, 1, 800)) * bump(4, 1, 1)[:, None] * (np.arange(800) % 2)
    y = plain.stacked_lags(X, np.arange(1, 5)) @ weights.reshape(240, -1) / 10
    y = (y + rng.normal(size=y.shape) + 1e3).astype(np.float32).reshape(4, 70, -1)
    return X, y, BayesianTRF(2, 8, 0.5).fit(X[:3], y[:3])


def test_each_voxel_gets_a_scale_of_its_own(voxels):
    X, y, model = voxels
    assert np.median(model.channel_scales_[::2]) < np.median(model.channel_scales_[1::2]) / 2
    assert model.coef_.dtype == model.coef_std_.dtype == np.float32
    wide = BayesianTRF(2, 8, 0.5).fit(X[:3].astype(float), y[:3].astype(float))
    assert likeness(model.coef_, wide.coef_) > 0.9999
    ridge = RidgeTRF(2, 8, 0.5, alpha=200).fit(X[:3], y[:3])
    assert model.score(X[3:], y[3:]) > ridge.score(X[3:], y[3:])


def test_pytorch_gives_numpys_result(voxels):
    pytest.importorskip("torch")
    X, y, expected = voxels
    model = BayesianTRF(2, 8, 0.5, device="cpu").fit(X[:3], y[:3])
    assert likeness(model.coef_, expected.coef_) > 0.99999
    assert likeness(model.coef_std_, expected.coef_std_) > 0.9999


def test_a_memory_mapped_y_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(channels, "_BATCH_VALUES", 2**16)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)), rng.standard_normal((600, 20_000), dtype=np.float32)
    y += X[:, :1]
    y[100:120, 7] = np.nan
    np.save(tmp_path / "y.npy", y)
    tracemalloc.start()
    model = BayesianTRF(0, 1, 1).fit(X, np.load(tmp_path / "y.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 2
    assert_allclose(model.coef_[:, 0, 0], 1, atol=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_order": -1}, "noise_order must be an integer"),
        ({"noise_order": 100}, "needs longer trials"),
        ({"bands": {"a": [0]}}, "in 0 bands"),
        ({"sensors": ["Cz"] * 2}, "one label for each of the 3 outputs"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        BayesianTRF(0, 3, 1, **options).fit(*plain.random_trials([50, 60]))


def test_sensors_that_form_no_group_are_reported():
    with pytest.warns(FitWarning, match="No label in sensors occurs twice"):
        BayesianTRF(0, 3, 1, sensors=list("abc")).fit(*plain.random_trials([50, 60]))
