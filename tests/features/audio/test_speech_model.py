"""Speech models' frames equal plain passes, and hear nothing after their end."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import wavfile
from scipy.signal import resample_poly

from skstrf.features import SpeechModelEmbedder
from skstrf.features.pretrained import _cache, _weights
from tests.features.audio.tiny import save_tiny_speech

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

KINDS = {
    "whisper": ("Whisper", {}),
    "wav2vec2": ("Wav2Vec2", {}),
    "large": ("Wav2Vec2", {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}),
    "hubert": ("Hubert", {}),
    "wavlm": ("WavLM", {}),
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {
        name: save_tiny_speech(tmp_path_factory.mktemp(name), kind, **settings)
        for name, (kind, settings) in KINDS.items()
    }


def noise(seconds, rate=16000):
    n = round(seconds * rate)
    return 0.02 * np.random.default_rng(0).normal(size=n) * (1.1 + np.sin(np.arange(n) / rate * 17))


def embed(model, sound, rate=16000, **options):
    options = {"layer": "all", "context": 0.4} | options
    return SpeechModelEmbedder(rate, model, **options).fit_transform([sound])[0]


def plain(model, sound, ends, context=0.4):
    """Give the states of the windows that end at these samples, with the layers side by side."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(model)
    network = transformers.AutoModel.from_pretrained(model).eval()
    is_whisper = network.config.model_type == "whisper"
    size = round(context * 16000) + (-160 if is_whisper else 80)
    results = []
    for end in ends:
        window = np.r_[np.zeros(size), sound, np.zeros(16000)][end : end + size]
        inputs = extractor(window, sampling_rate=16000, return_tensors="pt")
        with torch.no_grad():
            out = (network.encoder if is_whisper else network)(**inputs, output_hidden_states=True)
        states = [*out.hidden_states[:-1], out.last_hidden_state]
        results.append(torch.cat(states, dim=2)[0, : round(context * 50)].numpy())
    return np.array(results)


@pytest.mark.parametrize("name", KINDS)
def test_frames_equal_plain_passes(tiny, name):
    sound = noise(0.65)
    expected = plain(tiny[name], sound, 1600 * np.arange(1, 8))[:, -5:].mean(axis=1)
    assert_allclose(embed(tiny[name], sound), expected, atol=1e-4)
    _cache._MEMORY.clear()
    some = embed(tiny[name], sound, layer=[1, 0], batch_size=3)
    assert_allclose(some, expected[:, np.r_[16:32, :16]], atol=1e-4)


def test_a_frame_is_the_mean_over_its_whole_interval(tiny):
    model, sound = tiny["wav2vec2"], noise(1.2)
    steps = plain(model, sound, 3200 * np.arange(1, 7))[:, -10:]
    slow = embed(model, sound, sfreq_out=1 / 0.6)
    assert_allclose(slow, steps.reshape(2, 30, -1).mean(axis=1), atol=1e-4)
    # 25 ms hold one state and a quarter of the one before, and 10 ms a part of one.
    (states,) = plain(model, sound, [1600])
    quick = [embed(model, sound[:1600], sfreq_out=rate)[-1] for rate in (40, 100)]
    assert_allclose(quick, [0.8 * states[-1] + 0.2 * states[-2], states[-1]], atol=1e-4)


@pytest.mark.parametrize("name", ["whisper", "wav2vec2"])
@pytest.mark.parametrize(("rate", "sfreq_out"), [(16000, 10), (44100, 7), (8000, 1 / 0.7)])
def test_an_edit_changes_nothing_before_it(tiny, name, rate, sfreq_out):
    sound = noise(4 / sfreq_out, rate) / 100
    edited, start = sound.copy(), round(2 * rate / sfreq_out)
    edited[start:] = 1  # so loud that any filter or normalisation would carry it back
    before, after, cut = (
        embed(tiny[name], own, rate, sfreq_out=sfreq_out) for own in (sound, edited, sound[:start])
    )
    assert len(before) == 4
    assert_allclose(after[:2], before[:2], atol=1e-5)
    assert_allclose(cut, before[:2], atol=1e-5)
    assert np.abs(after[2] - before[2]).max() > 0.05


def test_a_file_at_another_rate_gives_the_same_frames(tiny, tmp_path):
    sound = resample_poly(noise(0.5, 8000), 2, 1)
    stereo = np.column_stack([0 * sound, sound])
    wavfile.write(tmp_path / "a.wav", 48000, resample_poly(stereo, 3, 1))
    frames = embed(tiny["wav2vec2"], tmp_path / "a.wav", None, channel=1)
    assert_allclose(frames, embed(tiny["wav2vec2"], sound), atol=0.02)


def test_the_cache_answers_without_the_model_and_tells_settings_apart(tiny, tmp_path):
    model, sound = tiny["wav2vec2"], noise(0.3)
    first = embed(model, sound, cache_dir=tmp_path)
    _weights._LOADED.clear()
    _cache._MEMORY.clear()
    step = SpeechModelEmbedder(16000, model, layer=1, context=0.4, cache_dir=tmp_path)
    (frames,) = step.set_output(transform="pandas").fit_transform([sound])
    assert not _weights._LOADED
    assert_allclose(frames, first[:, 16:32])
    assert frames.columns[-1] == "layer1_15"
    changes = [{"context": 0.2}, {"rate": 16001}, {"untrained": True, "random_state": 1}]
    for change in [*changes, {"sfreq_out": 9}, {"dtype": "bfloat16"}]:
        assert np.abs(embed(model, sound, cache_dir=tmp_path, **change) - first).max() > 1e-4
    with pytest.raises(ValueError, match="changed since fit"):
        step.set_params(context=0.2).transform([sound])


def test_bad_settings_are_named(tiny, tmp_path):
    for options, message in [
        ({"layer": 3}, "layers 0 to 2"),
        ({"context": 2}, "at most 1 s"),
        ({"context": 0.01}, "at least 0.1 s"),
    ]:
        with pytest.raises(ValueError, match=message):
            embed(tiny["whisper"], noise(0.1), **options)
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"'gpt2'.*whisper, wav2vec2, hubert, wavlm"):
        embed(tmp_path, noise(0.1))
    shutil.copy(tiny["hubert"] / "config.json", tmp_path)
    with pytest.raises(ValueError, match="Save its feature extractor"):
        embed(tmp_path, noise(0.1))


@pytest.mark.parametrize("model", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_published_models_equal_a_plain_pass_that_ends_with_the_frame(model, alice_audio):
    sound = resample_poly(alice_audio[44100 : 2 * 44100] / 32768, 160, 441)
    frames = embed(model, sound, sfreq_out=2, context=1)
    expected = plain(model, sound[:8000], [8000], context=1)[0, -25:].mean(axis=0)
    assert_allclose(frames[0], expected, atol=2e-3)
