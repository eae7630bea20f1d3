"""Read sound files at their true scale."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .arrays import ARRAY_SUFFIXES, MissingRate, read_array

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64")
if TYPE_CHECKING:
    from soundfile import SoundFile

# libsndfile reads what is left of a WAV or AIFF file, and only notes the loss in its log.
_SHORT_CHUNK = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
# Programs that stream a WAV file write a size near 2 or 4 GB in place of the true one.
_UNKNOWN_SIZE = 0x7FFF0000


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator["SoundFile"]:
    import soundfile

    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no sound file {path}. Put it there, or fix the path.")
    remedy = "Copy the file again, or export it as WAV or FLAC."
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            short = _SHORT_CHUNK.search(sound.extra_info)
            if short and int(short[2]) < int(short[1]) < _UNKNOWN_SIZE:
                raise ValueError(
                    f"{path} is truncated: it holds {int(short[2]):,} of its {int(short[1]):,} "
                    f"bytes of sound. {remedy}"
                )
            if not sound.frames:
                raise ValueError(f"{path} holds no samples. {remedy}")
            yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"{path} is truncated, or is not a sound file ({error.error_string}). {remedy}"
        ) from error


def _from_array(path: str | os.PathLike[str]) -> tuple[np.ndarray, float] | None:
    """Read a sound that is saved as an array, with its integers at their type's full scale."""
    if Path(path).suffix.lower() not in ARRAY_SUFFIXES:
        return None
    values, sfreq = read_array(path)
    if sfreq is None:
        raise MissingRate(
            f"{path} does not state one rate for its array. Give it as sound_sfreq, or save it in "
            "the file as fs."
        )
    if values.dtype.kind in "iu":
        scale = 2.0 ** (8 * values.dtype.itemsize - 1)
        return values / scale - (values.dtype.kind == "u"), sfreq
    return values.astype(np.float64), sfreq


def audio_shape(path: str | os.PathLike[str]) -> tuple[int, int, float]:
    """Return a sound's numbers of samples and of channels, and its rate in Hz."""
    if array := _from_array(path):
        return len(array[0]), array[0].shape[1], array[1]
    with _opened(path) as sound:
        return sound.frames, sound.channels, float(sound.samplerate)


def audio_duration(path: str | os.PathLike[str]) -> float:
    """Return a sound's length in seconds."""
    n_samples, _, sfreq = audio_shape(path)
    return n_samples / sfreq


def read_audio(path: str | os.PathLike[str]) -> tuple[np.ndarray, float]:
    """Read a WAV or FLAC file, or any other that libsndfile reads.

    A MATLAB or HDF5 file will do too, if it holds one array and its rate, named like ``fs``.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    waveform : ndarray of shape (n_samples,) or (n_samples, n_channels)
        In float64, with full scale at 1 whatever the file's bit depth. Nothing is normalised, so
        sounds keep their levels relative to each other.
    sfreq : float
        The sampling rate in Hz.

    Raises
    ------
    ValueError
        If the file is truncated or holds no sound.
    """
    if array := _from_array(path):
        return (array[0][:, 0], array[1]) if array[0].shape[1] == 1 else array
    with _opened(path) as sound:
        waveform = sound.read(dtype="float64")
        if len(waveform) < sound.frames and sound.format == "FLAC":
            raise ValueError(
                f"{path} is truncated: it holds {len(waveform):,} of its {sound.frames:,} samples. "
                "Copy the file again."
            )
        return waveform, float(sound.samplerate)
