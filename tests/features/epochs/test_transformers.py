import pickle

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from skstrf.features import BandPower, LaplacianReference, RegionPooler, STFTSpectrogram
from skstrf.studies.neuroprobe._scaler import FlatScaler
from tests.estimator_cases.epochs import ON_ARRAYS

each_transformer = pytest.mark.parametrize(
    "transformer", [case.estimator for case in ON_ARRAYS], ids=lambda t: type(t).__name__
)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@each_transformer
def test_scikit_learn_conventions(transformer):
    name = type(transformer).__name__
    for check in ("no_attributes_set_in_init", "get_params_invariance", "set_params"):
        getattr(estimator_checks, f"check_{check}")(name, transformer)
    X = noise(5, 3, 64)
    X.flags.writeable = False
    fitted = clone(transformer).fit(X)
    result = fitted.transform(X)
    assert_allclose(clone(transformer).transform(X), result, atol=1e-12)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).transform(X.tolist()), result, atol=1e-12)
    assert_allclose(fitted.transform(X[[3, 1]]), result[[3, 1]])
    single = fitted.transform(X.astype(np.float32))
    assert single.dtype == np.float32
    assert_allclose(single, result, atol=1e-4)
    epochs = mne.EpochsArray(X, mne.create_info(3, 64, "seeg"), verbose=False)
    assert_allclose(fitted.transform(epochs), result, atol=1e-12)


@each_transformer
def test_bad_epochs_are_refused(transformer):
    fitted = clone(transformer).fit(noise(2, 3, 64))
    with pytest.raises(ValueError, match=r"n_epochs, n_channels, n_times.*\(3, 64\)"):
        fitted.transform(noise(3, 64))
    with pytest.raises(ValueError, match="4 channels"):
        fitted.transform(noise(2, 4, 64))
    with pytest.raises(ValueError, match="infinity"):
        fitted.transform(np.full((2, 3, 64), np.inf))


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (LaplacianReference(["A1", "A2"]), "2 entries but X has 3"),
        (LaplacianReference("A12"), "one entry per channel"),
        (LaplacianReference([1, 2, 3]), "strings"),
        (LaplacianReference(["A1", "A01", "B1"]), "more than once"),
        (RegionPooler(["a", "b", "a"], keep=["c"]), r"No channel lies in \['c'\]"),
        (RegionPooler(["a", "b", "a"], keep=[]), "no region to keep"),
        (RegionPooler(["a", "b", "a"], keep="a"), "list of regions"),
        (STFTSpectrogram(64, window=16), "in seconds"),
        (STFTSpectrogram(64, hop=0.001), "less than one sample"),
        (STFTSpectrogram(np.nan), "sfreq must be a finite number, above 0"),
        (BandPower(64), "half the sampling rate"),
        (BandPower(64, bands=[(5, 7)]), "4 Hz apart"),
        (BandPower(64, bands=(4, 8)), "pairs"),
        (BandPower(64, bands=[(4, 8)], n_bins=17), "from 1 to 16"),
    ],
)
def test_bad_parameters_are_refused(transformer, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit(noise(2, 3, 64))


@given(
    st.lists(st.tuples(st.sampled_from(["A", "T1b", "s/A"]), st.integers(8, 12)), unique=True),
    st.sets(st.integers(0, 14)),
)
def test_laplacian_equals_a_plain_loop(contacts, absent):
    contacts = [*contacts, ("REF", "")]
    X = noise(2, len(contacts), 5)
    X[1, [k for k in absent if k < len(contacts)]] = np.nan
    wanted = X.copy()
    for epoch, out in zip(X, wanted, strict=True):
        for k, (probe, number) in enumerate(contacts[:-1]):
            near = [(probe, number - 1), (probe, number + 1)]
            rows = [r for c, r in zip(contacts, epoch, strict=True) if c in near and r[0] == r[0]]
            out[k] -= np.mean(rows, axis=0) if rows else 0
    names = [f"{probe}{number}" for probe, number in contacts]
    assert_allclose(LaplacianReference(names).fit_transform(X), wanted, atol=1e-12)


def test_pooling_skips_absent_channels_but_not_missing_samples():
    X = noise(3, 5, 4, 2)
    X[1, [0, 1]] = np.nan
    X[2, 0, 0, 0] = np.nan
    pooler = RegionPooler(["b", "a", "b", None, ""], keep=["b", "a"])
    wanted = np.stack([X[:, [0, 2]].mean(axis=1), X[:, 1]], axis=1)
    wanted[1, 0] = X[1, 2]
    assert_allclose(pooler.fit_transform(X), wanted)
    assert pooler.regions_ == ["b", "a"]
    assert RegionPooler(["b", "a", "b", np.nan, ""]).fit(X).regions_ == ["a", "b"]


def plain_stft(X, n_fft, hop):
    padded = np.pad(X, [(0, 0), (0, 0), (n_fft // 2, n_fft // 2)], mode="reflect")
    window = signal.get_window("hann", n_fft)
    starts = range(0, padded.shape[2] - n_fft + 1, hop)
    return np.stack([abs(np.fft.rfft(padded[..., t : t + n_fft] * window)) for t in starts], axis=2)


@given(
    st.sampled_from([(512, 128), (256, 256), (240, 30), (255, 85), (100, 33), (2, 1)]),
    st.integers(0, 300),
    st.sampled_from([1, 20, 40, 700, None]),
)
def test_spectrogram_equals_a_plain_fft(sizes, extra, fmax):
    (n_fft, hop), sfreq = sizes, 1000
    X = 5 + noise(2, 2, n_fft + extra)
    wanted = plain_stft(X, n_fft, hop)[..., np.fft.rfftfreq(n_fft, 1 / sfreq) <= (fmax or sfreq)]
    transformer = STFTSpectrogram(sfreq, window=n_fft / sfreq, hop=hop / sfreq, fmax=fmax)
    assert_allclose(transformer.fit_transform(X), wanted, atol=1e-9)
    assert_allclose(transformer.transform(X.astype(np.float32)), wanted, atol=2e-3)


@pytest.mark.parametrize("transformer", [STFTSpectrogram(2048), BandPower(2048)], ids=str)
def test_an_absent_channel_stays_absent_and_changes_no_other(transformer):
    X = noise(2, 3, 2048)
    wanted = transformer.transform(X)
    X[0, 1] = wanted[0, 1] = np.nan
    assert_allclose(transformer.transform(X), wanted, atol=1e-10)
    assert np.isnan(transformer.transform(X * np.nan)).all()


def test_band_power_finds_a_burst_in_its_band_and_bin():
    X, times = np.zeros((1, 2, 2048)), np.arange(2048) / 2048
    X[0, 0] = 3 * np.sin(2 * np.pi * 48 * times) * (times >= 0.5)
    bands = {"beta": (13, 30), "gamma": (30, 70)}
    power = 10 ** BandPower(2048, bands=bands).fit_transform(X + 100)[0]
    assert_allclose(power[0, 5:7, 1], 3**2 / 2, rtol=0.01)
    assert power[0, :2].max() < 1e-10
    assert power[0, 5, 0] < 1e-10
    assert np.all((power[1] > 0) & (power[1] < 1e-300))


def test_band_power_of_white_noise_in_any_unit():
    X = noise(40, 4, 2048).astype(np.float32)
    transformer = BandPower(2048, bands=[(100, 612)], n_bins=1)
    power = transformer.fit_transform(X)
    assert np.mean(10**power) == pytest.approx(0.5, rel=0.02)
    assert_allclose(transformer.transform(X * np.float32(1e-6)), power - 12, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_baselines_scaler_equals_standard_scaler(dtype):
    X = (1000 + noise(50, 3, 4)).astype(dtype)
    X[:, 0, 0] = 0.1
    original, flat = X.copy(), X.reshape(50, -1)
    wanted = StandardScaler().fit(flat[:30])
    scaler = FlatScaler()
    assert_allclose(scaler.fit_transform(X[:30]), wanted.transform(flat[:30]), atol=1e-4)
    assert_allclose(scaler.transform(X[30:]), wanted.transform(flat[30:]), atol=1e-4)
    assert_allclose(scaler.scale_, wanted.scale_, rtol=1e-6)
    assert_array_equal(X, original)
    with pytest.raises(ValueError, match="RegionPooler"):
        scaler.fit(X * np.nan)
