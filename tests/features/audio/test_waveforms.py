import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import hilbert
from sklearn.base import clone

from skstrf.features import (
    AdapTrans,
    Envelope,
    ERBSpectrogram,
    EventImpulses,
    GammatoneSpectrogram,
    OnsetDetector,
)

each_transformer = pytest.mark.parametrize(
    "model",
    [
        GammatoneSpectrogram(8000, n_filters=8, output="both"),
        ERBSpectrogram(8000, n_fft=128),
        Envelope(8000, compression="log"),
    ],
    ids=lambda model: type(model).__name__,
)
SAMPLES = np.random.default_rng(0).integers(-128, 128, 1000)


@given(
    st.integers(1, 3000),
    st.sampled_from([8000, 22050, 44100]),
    st.sampled_from([10, 62.5, 64, 100, 128, 1000, 2048]),
)
def test_all_transformers_give_the_same_number_of_frames(n, sfreq, sfreq_out):
    X = [np.sin(np.arange(n))]
    record = {"events": pd.DataFrame({"onset": [n / sfreq]}), "duration": n / sfreq}
    envelope = Envelope(sfreq, sfreq_out).fit_transform(X)
    results = [
        envelope,
        Envelope(sfreq, sfreq_out, method="rms").fit_transform(X),
        GammatoneSpectrogram(sfreq, sfreq_out, n_filters=8, output="both").fit_transform(X),
        ERBSpectrogram(sfreq, sfreq_out).fit_transform(X),
        OnsetDetector(sfreq_out).fit_transform(envelope),
        AdapTrans(sfreq_out).fit_transform(envelope),
        EventImpulses(sfreq_out).fit_transform([record]),
    ]
    assert {len(trials[0]) for trials in results} == {-(-n * sfreq_out // sfreq)}
    assert all(np.isfinite(trials[0]).all() for trials in results)


@each_transformer
def test_every_sample_type_gives_the_same_features(model):
    forms = [
        (SAMPLES + 128).astype(np.uint8),
        SAMPLES.astype(np.int8),
        (SAMPLES * 2**8).astype(np.int16),
        (SAMPLES * 2**8).astype(">i2"),
        (SAMPLES * 2**24).astype(np.int32),
        (SAMPLES / 128).astype(np.float32),
    ]
    expected, *results = clone(model).fit_transform([SAMPLES / 128, *forms])
    for result in results:
        assert_allclose(result, expected, atol=1e-12)


@each_transformer
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_cast_16_bit_samples_need_their_scale_stated(model, dtype):
    fitted, cast = clone(model).fit([SAMPLES / 128]), (SAMPLES * 256).astype(dtype)
    with pytest.raises(ValueError, match=r"Trial 1 of X is .*full_scale=32768"):
        fitted.transform([SAMPLES / 128, cast])
    stated = clone(model).set_params(full_scale=32768).fit_transform([cast])
    assert_allclose(stated[0], fitted.transform([SAMPLES / 128])[0], rtol=1e-6)


@each_transformer
def test_stereo_is_averaged_without_overflow(model):
    stereo = np.column_stack([SAMPLES * 256, SAMPLES * 128]).astype(np.int16)
    expected = clone(model).fit_transform([SAMPLES * 0.75 / 128])[0]
    assert_allclose(clone(model).fit_transform(stereo), expected)
    with pytest.raises(ValueError, match="Transpose it"):
        clone(model).fit([stereo.T])


@each_transformer
def test_trials_are_independent_and_untouched_in_parallel(model):
    X = [SAMPLES / 128, np.zeros(700), SAMPLES[:333] / 256]
    for audio in X:
        audio.flags.writeable = False
    together = clone(model).set_params(n_jobs=2).fit_transform(X)
    for audio, result in zip(X, together, strict=True):
        assert_allclose(result, clone(model).fit_transform([audio])[0], atol=1e-12)
    assert not np.ptp(together[1])


@each_transformer
def test_a_click_lands_in_its_own_frame(model):
    audio = np.zeros(4000)
    audio[2010] = 1
    (frames,) = clone(model).fit_transform([audio])
    assert frames[:, -1].argmax() == 25


def test_erb_spectrogram_equals_weighted_torch_stft(alice_audio):
    torch = pytest.importorskip("torch")
    audio = alice_audio[:200_000] / 32768
    window = torch.hann_window(1024, dtype=torch.float64)
    power = torch.stft(torch.tensor(audio), 1024, 441, window=window, return_complex=True).abs()
    erbs = np.linspace(*21.4 * np.log10(1 + 0.00437 * np.array([80, 22050])), 8)
    centres = (10 ** (erbs[:, None] / 21.4) - 1) / 0.00437
    distance = (np.arange(513) * 44100 / 1024 - centres) / (24.7 * (1 + 0.00437 * centres))
    expected = (np.exp(-(distance**2)) @ power.numpy() ** 2).T
    for compression, level in [("log", np.log(expected + 1e-8)), ("power", expected**0.3)]:
        (ours,) = ERBSpectrogram(44100, compression=compression).fit_transform([audio])
        assert_allclose(ours, level, rtol=1e-8, atol=1e-8)


def test_erb_frames_do_not_drift_when_the_hop_is_no_whole_number():
    audio = np.zeros(8000 * 20)
    audio[8000 * 19] = 1
    (frames,) = ERBSpectrogram(8000, 128, n_fft=128).fit_transform([audio])
    assert frames[:, 3].argmax() == 19 * 128


def test_an_erb_band_between_fourier_frequencies_is_refused():
    with pytest.raises(ValueError, match="Raise n_fft"):
        ERBSpectrogram(44100, n_fft=64).fit([np.zeros(100)])


def test_hilbert_envelope_equals_scipy():
    audio = SAMPLES / 128
    expected = np.abs(hilbert(audio, 2000))[:1000].reshape(-1, 10).mean(axis=1)
    assert_allclose(Envelope(1000).fit_transform([audio])[0][:, 0], 32768 * expected)


@pytest.mark.parametrize(("method", "gain"), [("hilbert", 1), ("rms", 0.5**0.5)])
def test_envelope_recovers_a_modulation(method, gain):
    times = np.arange(16000) / 16000
    level = 0.5 + 0.3 * np.sin(2 * np.pi * 2 * times)
    audio = level * np.sin(2 * np.pi * 2000 * times)
    (envelope,) = Envelope(16000, method=method, compression="power").fit_transform([audio])
    expected = (32768 * gain * level[80::160]) ** 0.6
    assert_allclose(envelope[1:-1, 0], expected[1:-1], rtol=2e-3)
