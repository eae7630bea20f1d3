from functools import cache
from tempfile import TemporaryDirectory

from skstrf.features import SpeechModelEmbedder
from tests.features.audio.tiny import save_tiny_speech

from . import TIME_ORDER, Case


@cache
def _folder():
    save_tiny_speech((folder := TemporaryDirectory()).name)
    return folder


class TinyModel:
    """The path of a model that is made when a check first asks for it."""

    def __fspath__(self):
        return _folder().name


# The checks expect one row out for each row in, and their numbers are not scaled like audio.
OPTIONS = {"sfreq_out": 16000, "full_scale": 100, "context": 0.1, "batch_size": 256}

CASES = [Case(SpeechModelEmbedder(16000, TinyModel(), **OPTIONS), TIME_ORDER, "transformers")]
