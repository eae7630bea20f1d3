import numpy as np
import pytest
from numpy.testing import assert_allclose

from skstrf.features import Pitch
from skstrf.features.audio import _pitch

pytest.importorskip("librosa")


def voice(f0, sfreq=16000, harmonics=range(1, 8)):
    """Harmonics of an F0 that is given for each sample."""
    phase = 2 * np.pi * np.cumsum(f0) / sfreq
    return sum(np.sin(k * phase) / k for k in harmonics) / 4


@pytest.mark.parametrize("sfreq", [8000, 44100])
@pytest.mark.parametrize("harmonics", [[1], range(1, 8), range(2, 8)], ids=["pure", "all", "no-f0"])
def test_steady_voices_are_within_two_percent(sfreq, harmonics):
    pitches = [65, 110, 203, 347, 480]
    noise = np.random.default_rng(0).normal(0, 0.005, sfreq // 4)
    X = [voice(np.full(len(noise), f0), sfreq, harmonics) + noise for f0 in pitches]
    for f0, result in zip(pitches, Pitch(sfreq).fit_transform(X), strict=True):
        assert_allclose(np.exp(result[3:-3, 0]), f0, rtol=0.02)
        assert result[3:-3, 2].all()


@pytest.mark.parametrize("sfreq_out", [64, 100])
def test_a_glide_has_its_slope_and_no_delay(sfreq_out):
    (result,) = Pitch(16000, sfreq_out).fit_transform(
        [voice(100 * np.exp(np.arange(16000) / 16000))]
    )
    middles = (np.arange(sfreq_out) + 0.5) / sfreq_out
    assert_allclose(result[3:-3, 0], np.log(100) + middles[3:-3], atol=0.002)
    assert_allclose(result[4:-4, 1], 1, atol=0.1)


def test_unvoiced_stretches_are_filled():
    noise = np.random.default_rng(0).normal(0, 0.1, 3200)
    low, high = voice(np.full(4800, 100)), voice(np.full(4800, 200))
    X = [np.concatenate([low, noise, np.zeros(3200), high]), np.zeros(800), np.zeros(1)]
    speech, silence, instant = Pitch(16000).fit_transform(X)
    assert not speech[34:66, 1:].any()
    assert (np.diff(speech[34:66, 0]) > 0).all()
    assert_allclose(np.vstack([silence, instant]), [[np.log(60 * 500) / 2, 0, 0]] * 6)
    (relative,) = Pitch(16000, outputs="log_f0", unvoiced="mean", relative=True).fit_transform(
        X[:1]
    )
    assert_allclose(relative[[15, 50, 85], 0], np.log([2**-0.5, 1, 2**0.5]), atol=0.02)


def test_chunks_join_without_a_seam(monkeypatch):
    X = [voice(150 + 30 * np.sin(np.arange(20001) / 2000))]
    whole = Pitch(16000).fit_transform(X)[0]
    monkeypatch.setattr(_pitch, "_CHUNK", 40)
    monkeypatch.setattr(_pitch, "_MARGIN", 10)
    assert_allclose(Pitch(16000).fit_transform(X)[0], whole)


def test_a_high_range_has_windows_shorter_than_a_frame():
    (result,) = Pitch(16000, fmin=400, fmax=1600).fit_transform([voice(np.full(3200, 700))])
    assert_allclose(np.exp(result[1:-1, 0]), 700, rtol=0.02)


def test_real_speech_agrees_with_praat(alice_audio):
    parselmouth = pytest.importorskip("parselmouth")
    (result,) = Pitch(44100).fit_transform([alice_audio])
    praat = parselmouth.Sound(alice_audio / 32768, 44100).to_pitch(0.01, 60, 500)
    theirs = np.array([praat.get_value_at_time((i + 0.5) / 100) for i in range(len(result))])
    voiced = ~np.isnan(theirs)
    both = voiced & (result[:, 2] > 0)
    errors = np.abs(np.exp(result[both, 0]) / theirs[both] - 1)
    assert (errors < 0.02).sum() > 0.8 * voiced.sum()
    assert (errors > 0.2).mean() < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fmin": 300}, "an octave apart"),
        ({"fmax": 5000}, "within 20 to 2000 Hz"),
        ({"outputs": ["f0"]}, "must be one of 'log_f0'"),
        ({"unvoiced": "nan"}, "unvoiced must be"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Pitch(16000, **options).fit([np.zeros(100)])
