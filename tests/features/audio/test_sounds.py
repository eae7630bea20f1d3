"""Sounds as people have them: files, mixed rates, channels and bit depths."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy.io import wavfile
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF
from skstrf.features import Envelope, ERBSpectrogram, EventImpulses, TrialUnion

from .test_waveforms import each_transformer

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")


def sound(sfreq, seconds=0.5):
    times = np.arange(round(seconds * sfreq)) / sfreq
    return (0.4 + 0.3 * np.sin(2 * np.pi * 7 * times)) * np.sin(2 * np.pi * 517 * times)


@each_transformer
def test_mono_and_stereo_share_a_list(model):
    mono = sound(8000)
    first, second = clone(model).fit([mono]).transform([np.column_stack([mono, mono]), mono])
    assert_allclose(first, second, atol=1e-12)


@each_transformer
def test_channels_that_cancel_are_reported_and_can_be_chosen(model):
    left = sound(8000)
    X = [left, np.column_stack([left, 0.2 - 0.8 * left])]
    with pytest.raises(ValueError, match=r"Trial 1 of X have opposite polarity.*channel=0"):
        clone(model).fit_transform(X)
    assert_allclose(*clone(model).set_params(channel=0).fit_transform(X), atol=1e-12)
    with pytest.raises(ValueError, match="has channels 0 to 1"):
        clone(model).set_params(channel=2).fit_transform(X)


def test_unrelated_or_silent_channels_do_not_cancel():
    noise = np.random.default_rng(0).uniform(-1, 1, (4000, 16))
    X = [noise, noise[:, :2] * [1, 0], np.zeros((4000, 2))]
    assert [len(trial) for trial in Envelope(8000).fit_transform(X)] == [50] * 3


@pytest.mark.parametrize("subtype", ["PCM_24", "PCM_32", "FLOAT"])
def test_a_quiet_file_keeps_its_level(tmp_path, subtype):
    quiet, path = sound(8000) / 500, tmp_path / "quiet.wav"
    soundfile.write(path, quiet, 8000, subtype)
    expected = Envelope(8000).fit_transform([quiet])[0]
    assert_allclose(Envelope(8000, full_scale=32768).fit_transform([path])[0], expected, rtol=1e-3)
    samples, model = soundfile.read(path, dtype="int32")[0], Envelope(8000)
    if subtype == "PCM_32":
        with pytest.raises(ValueError, match=r"2\*\*23 for 24-bit.*2\*\*31") as error:
            model.fit([samples])
        assert "32768" not in str(error.value)
    elif subtype == "PCM_24":
        assert_allclose(model.fit_transform([wavfile.read(path)[1]])[0], expected, rtol=1e-3)


def test_a_list_may_mix_rates_and_forms(tmp_path):
    soundfile.write(tmp_path / "a.flac", sound(22050), 22050, "PCM_24")
    soundfile.write(tmp_path / "b.wav", sound(48000), 48000)
    X = [
        str(tmp_path / "a.flac"),
        {"audio": tmp_path / "b.wav"},
        (sound(8000), 8000),
        wavfile.read(tmp_path / "b.wav"),
        sound(16000),
    ]
    *results, expected = Envelope(16000).fit_transform(X)
    for result in results:
        assert_allclose(result[1:-1], expected[1:-1], rtol=3e-3)
    assert ERBSpectrogram(None).fit(X[:4]).sfreq_ == 8000
    with pytest.raises(ValueError, match="Trial 4 of X is an array, which does not say its rate"):
        Envelope(None).fit(X)


def test_resampling_adds_no_frame():
    lengths = range(1372, 1380)  # 1378.125 samples are four frames
    results = Envelope(8000, 128).fit_transform([(np.ones(n), 44100) for n in lengths])
    assert [len(result) for result in results] == [4] * 7 + [5]


def test_paths_go_through_cross_validation(tmp_path):
    paths = [tmp_path / f"{sfreq}.wav" for sfreq in (8000, 11025, 16000)]
    for path in paths:
        soundfile.write(path, sound(int(path.stem)), int(path.stem))
    y = [np.sin(2 * np.pi * 7 * (np.arange(50) + 0.5) / 100)] * 3
    model = make_pipeline(Envelope(8000), RidgeTRF(0, 0, 100))
    for X in (paths, np.array(paths, dtype=str), pd.Series(paths)):
        assert cross_val_score(model, X, y, cv=3).min() > 0.99


@pytest.mark.parametrize("field", ["audio", None])
def test_an_excerpt_cuts_the_sound_and_the_events_alike(field):
    click = np.zeros(8000)
    click[4040] = 1
    record = {"audio": click, "events": pd.DataFrame({"onset": [0.1, 0.5]}), "excerpt": (0.3, 0.9)}
    union = TrialUnion([("sound", Envelope(8000), field), ("words", EventImpulses())])
    (result,) = union.fit_transform([record])
    assert (len(result), *result.argmax(axis=0)) == (60, 20, 20)
    with pytest.raises(ValueError, match=r"lasts 1 s, but its excerpt ends at 1\.5 s"):
        union.transform([record | {"excerpt": (0.5, 1.5)}])


def test_a_sound_that_disagrees_with_its_trial_is_named(tmp_path):
    soundfile.write(path := tmp_path / "short.wav", sound(8000), 8000)
    union = TrialUnion([("sound", Envelope(8000)), ("words", EventImpulses())])
    with pytest.raises(ValueError, match=r"duration of .*short\.wav"):
        union.fit_transform(
            [{"audio": path, "events": pd.DataFrame({"onset": [0]}), "duration": 1}]
        )


def test_errors_name_the_trial_and_the_file(tmp_path):
    (tmp_path / "notes.wav").write_text("not a sound")
    with pytest.raises(ValueError, match=r"Trial 1 of X.*notes\.wav"):
        Envelope(8000).fit([sound(8000), tmp_path / "notes.wav"])
    with pytest.raises(FileNotFoundError, match=r"absent\.wav"):
        Envelope(8000).fit([tmp_path / "absent.wav"])
    with pytest.raises(ValueError, match="Trial 1 of X has NaN"):
        Envelope(8000).fit([sound(8000), sound(8000) * np.nan])
    for X in (tmp_path / "notes.wav", (sound(8000), 8000)):
        with pytest.raises(ValueError, match="one sound"):
            Envelope(8000).fit(X)


def test_a_union_takes_every_form_of_sound(tmp_path):
    mono = np.random.default_rng(0).uniform(-0.5, 0.5, 800)
    soundfile.write(path := tmp_path / "a.wav", mono, 8000, subtype="DOUBLE")
    union = TrialUnion([("mean", Envelope(8000)), ("rms", Envelope(8000, method="rms"))])
    (expected,) = union.fit_transform([mono])
    stereo = np.column_stack([mono, mono])
    for sounds in ([path, str(path)], [(mono, 8000)], [mono, stereo], [mono, path]):
        for result in clone(union).fit(sounds).transform(sounds):
            assert_allclose(result, expected)


@pytest.mark.parametrize("sfreq", [100, 2048])
def test_a_sound_is_not_resampled_to_the_rate_of_a_recording(sfreq):
    with pytest.raises(ValueError, match=f"sfreq_out={sfreq}"):
        Envelope(sfreq).fit_transform([(sound(8000), 8000)])
