import io

import numpy as np
import pytest
from scipy.io import savemat

from skstrf._cli import main
from skstrf.datasets import _mtrf_speech, fetch_mtrf_speech
from tests.loopback import checksum, zip_bytes

rng = np.random.default_rng(0)
SIMULATED = {
    "EEG": rng.normal(size=(300, 128)),
    "envelope": rng.random((300, 1)),
    "spectrogram": rng.random((300, 16)),
    "Fs": np.uint8(128),
}


@pytest.fixture(autouse=True)
def _host(server, monkeypatch):
    buffer = io.BytesIO()
    savemat(buffer, SIMULATED)
    server.files["h85s2"] = zip_bytes({"mTRF_1.5/speech_data.mat": buffer.getvalue()})
    monkeypatch.setattr(_mtrf_speech, "URL", server.url + "h85s2?version=1")
    monkeypatch.setattr(_mtrf_speech, "CHECKSUM", checksum(server.files["h85s2"], "md5"))


def test_the_sample_is_fetched_once_and_read_from_either_folder(server, tmp_path):
    assert main(["fetch", "mtrf-speech", "--data-home", str(tmp_path)]) == 0
    for folder in (tmp_path, tmp_path / "mTRF_1.5"):
        data = fetch_mtrf_speech(data_home=folder)
        np.testing.assert_array_equal(data.X, SIMULATED["spectrogram"])
        np.testing.assert_array_equal(data.y, SIMULATED["EEG"])
        np.testing.assert_array_equal(data.envelope, SIMULATED["envelope"])
    assert (data.sfreq, data.info["sfreq"], data.channels["name"][84]) == (128, 128, "C21")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"stim": 1}, "lacks the variables"),
        (SIMULATED | {"envelope": np.ones((299, 1))}, "signals of one length"),
    ],
)
def test_another_file_of_that_name_is_refused(tmp_path, content, message):
    savemat(tmp_path / "speech_data.mat", content)
    with pytest.raises(ValueError, match=message):
        fetch_mtrf_speech(data_home=tmp_path)
