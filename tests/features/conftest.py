import pytest
from scipy.io import wavfile


@pytest.fixture(scope="session")
def alice_audio(test_data):
    """Segment 12 of the Alice story: int16 samples at 44.1 kHz."""
    sfreq, audio = wavfile.read(test_data / "trf" / "alice" / "12.wav")
    assert sfreq == 44100
    audio.flags.writeable = False
    return audio
