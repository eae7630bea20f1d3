"""The study file's pretrained models, their layers and controls, and cohorts."""

import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from skstrf import features
from skstrf.studies.encoding import read_plan, run_study_file
from skstrf.studies.encoding._fits.planned import store_predictors
from tests.features.audio.tiny import save_tiny_speech
from tests.features.words.tiny import save_tiny

HEARD = {"ann": ["elk", "hen"], "bob": ["owl", "yak"]}
SFREQ, SECONDS = 25, 2
SPEECH = 'kind = "speech_model", model = "speech", context = 0.4, n_components = 2'
WORDS = 'model = "words", context = 8, file = "{stimulus}.csv"'


def write_sound(root, name, rate=16000):
    rng = np.random.default_rng(list(name.encode()))
    soundfile.write(root / f"stimuli/{name}.wav", 0.1 * rng.normal(size=(SECONDS * rate, 2)), rate)


@pytest.fixture
def root(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "stimuli").mkdir()
    for subject, names in HEARD.items():
        for name in names:
            write_sound(tmp_path, name)
            words = {"onset": np.arange(10) / 5, "word": rng.choice(list("abcdefgh"), 10)}
            pd.DataFrame(words).to_csv(tmp_path / f"{name}.csv", index=False)
            signal = 1e-5 * rng.normal(size=(2, SECONDS * SFREQ))
            raw = mne.io.RawArray(signal, mne.create_info(2, SFREQ, "eeg"))
            raw.save(tmp_path / f"{subject}_{name}_raw.fif")
    return tmp_path


@pytest.fixture
def models(root):
    pytest.importorskip("transformers")
    save_tiny(root / "words")
    save_tiny_speech(root / "speech")
    return root


def write(root, keys, data=""):
    (root / "study.toml").write_text(
        '[data]\nformat = "files"\nrecordings = "{subject}_{stimulus}_raw.fif"\n'
        f'{data}\n[predictors]\nx = {{ {keys} }}\n[models]\nm = ["x"]\n'
        "[estimator]\ntmin = 0\ntmax = 0.1\n"
    )
    return root / "study.toml"


def prepared(root, keys, data=""):
    """Return the predictor, and a function that joins its frames, or a layer's, for Ann."""
    plan = read_plan(write(root, keys, data), progress=False)
    store_predictors(plan, None, False)
    made, trials = plan.predictors["x"], plan.recordings.trials("ann")
    return made, lambda own=made: np.vstack([own.frames_of(trial) for trial in trials])


def assert_same_but_for_signs(actual, expected):
    assert_allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=1e-4)


@pytest.mark.parametrize(("key", "rate"), [("", 10), (", sfreq = 4", 4), (", sfreq = 99", SFREQ)])
def test_a_sample_gets_the_latest_speech_frame_that_has_ended(models, key, rate):
    made, frames = prepared(models, f"{SPEECH}, layer = 1, channel = 1{key}")
    step = features.SpeechModelEmbedder(
        None, models / "speech", layer=1, sfreq_out=rate, context=0.4, channel=1
    )
    states = step.fit_transform([models / f"stimuli/{name}.wav" for name in HEARD["ann"]])
    expected = []
    for own in np.split(PCA(2).fit_transform(np.vstack(states)), 2):
        for sample in range(SECONDS * SFREQ):
            ended = [i for i in range(len(own)) if (i + 1) * SFREQ <= (sample + 1) * rate]
            expected.append(own[ended[-1]] if ended else [0, 0])
    assert_same_but_for_signs(frames(), np.array(expected))
    assert made.columns == ["x[0]", "x[1]"] and not made.layers and made.version


@pytest.mark.parametrize("keys", [SPEECH, f'kind = "embedding", n_components = 2, {WORDS}'])
def test_each_layer_equals_that_layer_alone(models, keys):
    made, frames = prepared(models, f'{keys}, layer = "all"')
    assert list(made.layers) == [0, 1, 2]
    for number, layer in made.layers.items():
        assert layer.columns == made.columns and not layer.layers
        assert_allclose(
            frames(layer), prepared(models, f"{keys}, layer = {number}")[1](), atol=1e-4
        )
    assert_allclose(frames(), frames(made.layers[2]))
    assert list(prepared(models, f"{keys}, layer = [-1, 0]")[0].layers) == [0, 2]


def test_a_study_compares_a_speech_models_layers(models):
    run_study_file(write(models, f'{SPEECH}, layer = "all"'), report=False, progress=False)
    layers = pd.read_csv(next(models.rglob("layers.csv")))
    assert layers["layer"].tolist() == [0, 1, 2] * 2 and layers["score"].nunique() == 6


def test_too_many_components_are_refused(models):
    with pytest.raises(ValueError, match=r"x: .* 16 units\. Lower n_components to 16"):
        prepared(models, SPEECH.replace("= 2", "= 17"))


def test_the_controls_of_a_language_model(models):
    position = prepared(models, f'kind = "position", {WORDS}')[1]()
    assert_allclose(position[::5, 0], np.tile(np.arange(10), 2))
    static = prepared(models, f'kind = "static", n_components = 2, {WORDS}')[1]()[::5]
    words = pd.concat(pd.read_csv(models / f"{name}.csv") for name in HEARD["ann"])["word"]
    by_word = pd.DataFrame(static).groupby(words.to_numpy())
    assert_allclose(by_word.transform("mean"), static, atol=1e-6)
    assert by_word.mean()[0].nunique() == words.nunique()
    trained, first, second = (
        prepared(models, f'kind = "surprisal", {WORDS}{keys}')[1]()
        for keys in ("", *(f", untrained = true, random_state = {seed}" for seed in (1, 2)))
    )
    assert not np.allclose(trained, first) and not np.allclose(first, second)


def test_pieces_of_words_keep_their_spaces_in_a_table_of_all_stimuli(models):
    rows = [f"{onset},{word}" for onset, word in [(0, " a"), (0.4, "b"), (0.8, " c"), (1, " d")]]
    names = [name for own in HEARD.values() for name in own]
    lines = [f"{name},{row}" for name in names for row in [*rows, f"1.5, {name}"]]
    (models / "all.csv").write_text("\n".join(["story,onset,Word", *lines]))
    keys = 'kind = "surprisal", model = "words", context = 8, file = "all.csv"'
    made, _ = prepared(models, f'{keys}, stimulus_column = "story"')
    for name, record in zip(names, made.records.values(), strict=True):
        assert record["events"]["Word"].tolist() == [" a", "b", " c", " d", f" {name}"]


def test_a_cohort_follows_its_lexicon(root):
    for name in [name for own in HEARD.values() for name in own]:
        (root / f"{name}.csv").write_text("onset,phone,word\n0,K,cat\n0.2,AE1,cat\n0.4,T,cat\n")
    keys = 'kind = "cohort", file = "{stimulus}.csv", columns = "surprisal"'
    with pytest.raises(ValueError, match=r'x.*lexicon = "lexicon\.csv"'):
        prepared(root, keys)
    path = write(root, keys := f'{keys}, lexicon = "lexicon.csv"')
    with pytest.raises(ValueError, match=r"no file .*lexicon\.csv"):
        read_plan(path)
    scores = []
    for cap, dog, bits in [(1, 2, [1, 0, 1]), (3, 0, [0, 0, 2])]:
        rows = f"pronunciation,frequency\nK AE T,1\nK AE P,{cap}\nD AO G,{dog}\n"
        (root / "lexicon.csv").write_text(rows)
        assert_allclose(prepared(root, keys)[1]()[:15:5, 0], bits, atol=1e-9)
        scores.append(run_study_file(path, report=False, progress=False).scores["score"])
    assert not np.allclose(*scores)


@pytest.mark.parametrize(
    ("keys", "is_comparable"),
    [
        ('kind = "envelope", band = [0, 8]', True),
        ('kind = "spectrogram", n_bands = 2, n_filters = 4', False),
        ('kind = "spectrogram", n_bands = 2, n_filters = 4, fmax = 3000', True),
        ('kind = "mylab:ERBSpectrogram", n_bands = 2', False),
    ],
)
def test_another_subjects_slower_sound_changes_nothing(root, keys, is_comparable):
    (root / "mylab.py").write_text("from skstrf.features import ERBSpectrogram")
    alone = prepared(root, keys, 'exclude = "bob"')[1]()
    write_sound(root, "yak", 8000)
    made, together = prepared(root, keys)
    assert_allclose(together(), alone)
    assert made.is_comparable is is_comparable
