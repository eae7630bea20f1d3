import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import wavfile
from scipy.spatial.distance import squareform

from skstrf.studies.alignment._controls import build_controls
from skstrf.studies.alignment._inputs import read_stimuli
from skstrf.studies.alignment._media import describe_sound

TEXTS = ["tone known", "Banana", "don't", "cat", "ocean", "strength", "idea", "egg", "zzyzxq"]


def controls(**columns):
    table = read_stimuli(pd.DataFrame({"stimulus": range(9)} | columns))
    return {control.name: control for control in build_controls(table)}


def from_first(control):
    return squareform(control.rdm)[0].tolist()


def tone(path, frequency=500, seconds=0.5, amplitude=0.5):
    times = np.arange(round(16000 * seconds)) / 16000
    wavfile.write(path, 16000, amplitude * np.sin(2 * np.pi * frequency * times))
    return path


def test_words_are_counted_by_cmudict_and_unknown_ones_left_out():
    found = controls(text=TEXTS, control_rating=np.arange(9))
    assert from_first(found["length"])[:4] == [0, 3, 5, 6]
    assert from_first(found["phonemes"])[:4] == [0, 0, 2, 3]
    assert from_first(found["syllables"])[:4] == [0, 1, 1, 1]
    assert (found["length"].n_stimuli, found["phonemes"].n_stimuli) == (9, 8)
    assert from_first(found["control_rating"]) == list(range(9))


def test_a_control_that_cannot_run_says_why(tmp_path):
    found = controls(frequency=[1] + [np.nan] * 8, duration=0.5, file=tmp_path / "none.wav")
    assert "same amount" in found["duration"].reason
    assert "only 0 of 9" in found["frequency"].reason
    assert "none.wav does not exist" in found["spectrum"].reason
    assert "no 'text'" in found["phonemes"].reason
    assert all(control.rdm is None for control in found.values())
    (tmp_path / "none.wav").write_text("<html>")
    assert "not a WAV" in controls(file=tmp_path / "none.wav")["intensity"].reason


def test_sounds(tmp_path):
    files = [tone(tmp_path / "0.WAV"), tone(tmp_path / "1.WAV", 520, 0.7, 0.05)]
    files += [tone(tmp_path / f"{index}.wav", 1000 * index) for index in range(2, 8)]
    found = controls(file=[*files, files[0]])
    assert from_first(found["duration"])[1] == pytest.approx(0.2)
    assert from_first(found["intensity"])[1] == pytest.approx(20, abs=0.01)
    spectrum = from_first(found["spectrum"])
    assert spectrum[8] == 0 and spectrum[1] < min(spectrum[2:8])
    assert found["image"].rdm is None


@pytest.mark.parametrize("dtype, scale, offset", [("u1", 128, 128), ("i2", 2**15, 0), ("f4", 1, 0)])
def test_intensity_does_not_depend_on_the_sample_format(tmp_path, dtype, scale, offset):
    wave = np.tile([[0.5, 0.5], [-0.5, -0.5]], (400, 1))
    wavfile.write(tmp_path / "a.wav", 8000, (scale * wave + offset).astype(dtype))
    assert describe_sound(tmp_path / "a.wav")["intensity"] == pytest.approx(20 * np.log10(0.5))


def test_pictures_are_averaged_over_a_pair(tmp_path):
    files = []
    for width in range(1, 10):
        files.append(tmp_path / f"{width}.bmp")
        Image.fromarray(np.tile(np.arange(10) < width, (10, 1))).save(files[-1])
    found = controls(stim1_file=files, stim2_file=files[0])
    assert from_first(found["intensity"]) == pytest.approx(0.05 * np.arange(9))
    assert np.all(np.diff(from_first(found["image"])[:5]) > 0)
    assert found["duration"].rdm is None
    assert "mix" in controls(stim1_file=files, stim2_file=tone(tmp_path / "a.wav"))["image"].reason
