import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from skstrf._formats import ArrayFile, MissingRate, audio_duration, read_array, read_audio

VALUES = np.arange(20.0).reshape(10, 2)


def save(path, content):
    if path.suffix == ".mat":
        return savemat(path, content)
    with h5py.File(path, "w") as file:
        for name, value in content.items():
            file[name] = value


@pytest.mark.parametrize("suffix", [".mat", ".hdf5"])
@pytest.mark.parametrize("stored", [VALUES, VALUES.T])
def test_the_only_array_and_its_rate_need_no_name(tmp_path, suffix, stored):
    save(path := tmp_path / f"a{suffix}", {"x": stored, "Fs": 5, "gain": 2.0})
    values, sfreq = read_array(path)
    assert_array_equal(values, VALUES)
    assert (sfreq, audio_duration(path), audio_duration(ArrayFile(path, sfreq=10))) == (5, 2, 1)


def test_one_of_several_arrays_is_asked_for_and_has_its_own_rate(tmp_path):
    content = {"audio": {"x": VALUES, "fs": 8000}, "envelope": VALUES[:, 0], "fs": 64}
    save(path := tmp_path / "a.mat", content)
    with pytest.raises(ValueError, match=r"audio/x.*envelope.*variable"):
        read_array(path)
    assert read_array(ArrayFile(path, "audio.x"))[1] == 8000
    assert read_array(ArrayFile(path, "envelope"))[1] == 64


def test_a_sound_needs_a_rate_and_integers_get_their_scale(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([0, 16384, -32768], np.int16))
    with pytest.raises(MissingRate, match="sound_sfreq"):
        read_audio(path)
    assert_allclose(read_audio(ArrayFile(path, sfreq=100))[0], [0, 0.5, -1])


@pytest.mark.parametrize("suffix", [".mat", ".hdf5", ".npy"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_bytes(b"not an array")
    with pytest.raises(ValueError, match=f"a{suffix} is truncated"):
        read_array(path)
