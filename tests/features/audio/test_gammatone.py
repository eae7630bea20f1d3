import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import sosfilt, sosfreqz
from sklearn.pipeline import make_pipeline

from skstrf.features import GammatoneSpectrogram, OnsetDetector
from skstrf.features.audio._filterbank import filter_amplitudes, frame_starts


def noise(n, seed=0):
    return 0.1 * np.random.default_rng(seed).normal(size=n)


def plain_amplitude(audio, sfreq, centre, starts, width):
    radius = np.exp(-2 * np.pi * 1.019 * (24.7 + centre / 9.26449) / sfreq)
    cos, sin = np.cos(2 * np.pi * centre / sfreq), np.sin(2 * np.pi * centre / sfreq)
    slopes = [sign * (2**0.5 + one) for sign in (1, -1) for one in (1, -1)]
    sos = [[1, -radius * (cos + s * sin), 0, 1, -2 * radius * cos, radius**2] for s in slopes]
    output = sosfilt(sos, audio) / abs(sosfreqz(sos, [centre], fs=sfreq)[1][0])
    return [np.sqrt(np.sum(output[start : start + width] ** 2) / width) for start in starts]


@given(st.integers(1, 700), st.integers(1, 20), st.sampled_from([8000, 3000, 1000, 30]))
def test_filterbank_equals_plain_filtering(n, n_filters, rate):
    audio, centres = noise(n), np.linspace(100, 3700, n_filters)
    starts = frame_starts(n * rate // 8000 + 1, 8000, rate)
    widths = np.ceil(16000 / centres).astype(int)
    ours = filter_amplitudes(audio, 8000, centres, starts, 2 / centres)
    for row, centre, width in zip(ours, centres, widths, strict=True):
        assert_allclose(row, plain_amplitude(audio, 8000, centre, starts, width), atol=1e-12)


def test_a_quiet_passage_after_a_loud_one_keeps_its_precision():
    audio = np.concatenate([noise(8000), np.zeros(8000), 1e-9 * noise(800)])
    starts = frame_starts(2100, 8000, 1000)
    (ours,) = filter_amplitudes(audio, 8000, np.array([2000.0]), starts, np.array([0.001]))
    assert_allclose(ours[-100:], plain_amplitude(audio, 8000, 2000, starts[-100:], 8), rtol=1e-9)
    assert not ours[1500:1900].any()


def test_frames_do_not_drift_in_an_hour_of_audio():
    starts = frame_starts(3_600_000, 44100, 1000)
    assert np.abs(starts - np.arange(len(starts)) * 44.1).max() < 1


def test_centres_are_the_published_ones():
    small = GammatoneSpectrogram(44100, n_filters=8, fmax=8000).fit([noise(9)])
    expected = [80, 236.7, 472.8, 828.8, 1365.3, 2174.1, 3393.1, 5230.5]
    assert_allclose(small.frequencies_, expected, atol=0.05)
    top = GammatoneSpectrogram(44100).fit([noise(9)]).filter_frequencies_[-1]
    assert top == pytest.approx(14543.2, abs=0.05)


def test_published_check_values(alice_audio):
    (frames,) = GammatoneSpectrogram(44100, output="both").fit_transform([alice_audio[:88200]])
    spectrogram = [72.498, 84.202, 73.656, 63.485, 46.672, 42.521, 38.435, 23.822]
    onsets = [0.00439, 0.00564, 0.00720, 0.00735, 0.00638, 0.00627, 0.00566, 0.00433]
    assert_allclose(frames[:, :8].mean(axis=0), spectrogram, rtol=0, atol=5.1e-4)
    assert_allclose(frames[:, 8:].mean(axis=0), onsets, rtol=0, atol=5.1e-6)


@pytest.mark.parametrize(("n_samples", "n_filters"), [(66_500, 128), (None, 8)])
def test_spectrogram_and_onsets_equal_eelbrain(alice_audio, n_samples, n_filters):
    eelbrain = pytest.importorskip("eelbrain")
    audio = alice_audio[:n_samples]
    wav = eelbrain.NDVar(audio.astype(float), eelbrain.UTS(0, 1 / 44100, len(audio)))
    level = (eelbrain.gammatone_bank(wav, 80, 15000, n_filters, 0.001, location="left") + 1).log()
    theirs = [
        x.bin(nbins=8, func="sum", dim="frequency").bin(0.01, label="start")
        for x in (level, eelbrain.edge_detector(level, c=30))
    ]
    expected = np.hstack([x.get_data(("time", "frequency")) for x in theirs])
    ours = GammatoneSpectrogram(44100, n_filters=n_filters, output="both").fit_transform([audio])
    assert_allclose(ours[0], expected, rtol=1e-8, atol=1e-11)


def test_fixed_windows_equal_the_gammatone_package(alice_audio):
    gtgram = pytest.importorskip("gammatone.gtgram")
    audio = alice_audio[:88200] / 32768
    ours = GammatoneSpectrogram(
        44100, n_filters=8, fmax=8000, window=0.025, sfreq_analysis=100, compression=None
    ).fit_transform([audio])[0][:198]
    expected = [-7.397, -5.775, -5.033, -5.933, -6.276, -7.304, -7.043, -8.327]
    assert_allclose(np.log(ours / 32768 + 1e-8).mean(axis=0), expected, rtol=0, atol=5.1e-4)
    assert_allclose(ours.T / 32768, gtgram.gtgram(audio, 44100, 0.025, 0.01, 8, 80, 8000), 1e-8)


def test_each_filter_is_compressed_before_summing_and_averaging():
    X, shared = [noise(1600)], {"n_filters": 6}
    (raw,) = GammatoneSpectrogram(
        8000, 1000, n_bands=None, compression=None, **shared
    ).fit_transform(X)
    for compression, level in [("log", np.log1p(raw)), ("power", raw**0.6), (None, raw)]:
        model = GammatoneSpectrogram(8000, 100, n_bands=2, compression=compression, **shared)
        assert_allclose(model.fit_transform(X)[0], level.reshape(20, 10, 2, 3).sum(3).mean(1))


def test_built_in_onsets_equal_the_two_steps():
    X = [noise(2400) * np.repeat([0.01, 1, 0.1], 800)]
    steps = make_pipeline(
        GammatoneSpectrogram(8000, 1000, n_filters=12, n_bands=None),
        OnsetDetector(1000, 64, n_bands=3),
    )
    direct = GammatoneSpectrogram(8000, 64, n_filters=12, n_bands=3, output="onsets")
    assert_allclose(direct.fit_transform(X)[0], steps.fit_transform(X)[0])


def test_feature_names_follow_the_output():
    model = GammatoneSpectrogram(8000, n_bands=2, output="both").set_output(transform="pandas")
    (frame,) = model.fit_transform([noise(400)])
    assert_array_equal(frame.columns, ["spectrogram0", "spectrogram1", "onsets0", "onsets1"])


def test_memory_does_not_grow_with_the_filters():
    X, peaks = [noise(88200)], []
    for n_filters in (16, 16, 256):
        model = GammatoneSpectrogram(44100, n_filters=n_filters, output="both").fit(X)
        tracemalloc.start()
        model.transform(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1] < 4 * X[0].nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fmax": 5000}, "fmax <= sfreq / 2"),
        ({"sfreq": 100}, "sfreq is the rate of the audio"),
        ({"sfreq": 100, "sfreq_out": 8000}, "swapped"),
        ({"n_filters": 4}, "n_bands=None"),
        ({"window": 25}, "milliseconds"),
        ({"output": "onset"}, "output must be one of"),
        ({"compression": "ln"}, "compression must be one of"),
        ({"saturation": 0}, "saturation"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GammatoneSpectrogram(**{"sfreq": 8000} | options).fit([noise(100)])
