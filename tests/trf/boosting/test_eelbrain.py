"""The kernels and held-out scores equal Eelbrain's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skstrf import BoostingTRF

from .peer import eelbrain_boosting
from .simulate import simulate

LENGTHS = [200, 230, 181, 250, 210]
errors = pytest.mark.parametrize("error", ["l2", "l1"])


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    pytest.importorskip("eelbrain").configure(n_workers=1)


@pytest.fixture(scope="module")
def simulated():
    return *simulate(LENGTHS, noise=6), -0.02, 0.07, 100


@pytest.fixture(scope="module")
def speech(test_data):
    with np.load(test_data / "trf/dtu_speech_s07.npz") as data:
        channels = [list(data["ch_names"]).index(name) for name in ("FC6", "Cz")]
        eeg, envelope = data["eeg"][:, :, channels].astype(float), data["envelope"].astype(float)
    x = np.column_stack([envelope, np.maximum(np.diff(envelope, prepend=0), 0)])
    spans = [slice(400 * trial, 400 * trial + 1200 + 7 * trial) for trial in range(5)]
    return [x[s] for s in spans], [eeg[i, s] for i, s in enumerate(spans)], -1 / 64, 0.25, 64


def silence_margins(X):
    return [np.pad(x[3:-3], ((3, 3), (0, 0))) for x in X]


def assert_equals_eelbrain(X, y, tmin, tmax, sfreq, **options):
    ours = BoostingTRF(tmin, tmax, sfreq, padding="zero", **options).fit(X, y)
    theirs = eelbrain_boosting(X, y, tmin, tmax, sfreq, **options)
    assert ours.coef_.any(axis=(1, 2)).all()
    assert_allclose(ours.times_, theirs.times, atol=1e-12)
    assert_allclose(ours.coef_, theirs.coef, rtol=0, atol=1e-10 * np.abs(theirs.coef).max())
    normalised = ours.coef_ * ours.x_scale_[:, None] / ours.y_scale_[:, None, None]
    assert_allclose(normalised, theirs.normalised, rtol=0, atol=1e-12)
    if ours.test:
        assert_allclose(ours.test_corrcoef_, theirs.corrcoef, atol=1e-12)
        assert_allclose(ours.test_proportion_explained_, theirs.proportion_explained, atol=1e-12)


@errors
@pytest.mark.parametrize("basis", [None, 0.05])
@pytest.mark.parametrize("patience", [0, 1, 2])
@pytest.mark.parametrize("test", [False, True])
@pytest.mark.parametrize("layout", ["series", "trials"])
@pytest.mark.parametrize("source", ["simulated", "speech"])
def test_every_setting(request, source, layout, test, patience, basis, error):
    X, y, *window = request.getfixturevalue(source)
    if layout == "series":
        X, y = np.vstack(X), np.vstack(y)
    elif basis:
        X = silence_margins(X)
    options = {"error": error, "basis": basis, "selective_stopping": patience, "test": test}
    assert_equals_eelbrain(X, y, *window, partitions=4, **options)


@errors
@pytest.mark.parametrize("window", [([-0.03, 0, 0.04], [0.02, 0.09, 0.06]), (0.02, 0.08)])
def test_windows_per_feature_with_an_even_basis(window, error):
    (x,), (y,) = simulate([1003])
    assert_equals_eelbrain(x, y, *window, 100, error=error, basis=0.04, test=True)


def test_the_kernel_of_each_test_partition():
    X, y = simulate(LENGTHS)
    ours = BoostingTRF(0, 0.07, 100, test=True, padding="zero").fit(X, y)
    theirs = eelbrain_boosting(X, y, 0, 0.07, 100, test=True, partition_results=True)
    assert_allclose(ours.partition_coef_, theirs.partition_coef, atol=1e-10)


@errors
def test_a_decoder(error):
    X, y = simulate(LENGTHS)
    assert_equals_eelbrain(y, X, -0.08, -0.01, 100, error=error, selective_stopping=3)


@errors
def test_fewer_trials_than_partitions(error):
    X, y = simulate([301, 257])
    assert_equals_eelbrain(X, y, -0.02, 0.07, 100, error=error, partitions=4, test=True)


@errors
@pytest.mark.parametrize("kind", ["skewed", "impulses"])
def test_features_with_outliers(kind, error):
    X, y = simulate([400, 450, 430, 380, 410], kind=kind, noise=10)
    assert_equals_eelbrain(X, y, -0.02, 0.07, 100, error=error, selective_stopping=1, test=True)


@errors
def test_a_shrinking_step(error):
    X, y = simulate(LENGTHS, n_channels=12)
    assert_equals_eelbrain(X, y, -0.02, 0.07, 100, error=error, delta=0.2, mindelta=0.002)


def test_only_eelbrains_basis_crosses_trial_borders():
    X, y = simulate(LENGTHS)
    ours = BoostingTRF(0, 0.07, 100, basis=0.05, padding="zero").fit(X, y)
    assert np.abs(ours.coef_ - eelbrain_boosting(X, y, 0, 0.07, 100, basis=0.05).coef).max() > 1e-4
    smooth = [np.convolve(x[:, 0], np.hamming(5) / np.hamming(5).sum(), "same") for x in X]
    assert_allclose(ours.x_scale_[0], np.concatenate(smooth).std())
