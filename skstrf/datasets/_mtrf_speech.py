"""The speech EEG sample of the mTRF-Toolbox."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ._download import RemoteFile, data_folder, fetch_archive

if TYPE_CHECKING:
    import mne

URL = "https://osf.io/download/h85s2?version=1"
CHECKSUM = "md5:273a390ebbc48da2c3184b01a82e4636"
_MEMBER = "mTRF_1.5/speech_data.mat"
_FIELDS = ("EEG", "envelope", "spectrogram", "Fs")
_DESCRIPTION = """\
Two minutes of 128-channel EEG from one person listening to speech, with the speech's envelope and
16-band spectrogram, as distributed with the mTRF-Toolbox 1.5.

Cite Lalor & Foxe 2010 and Crosse, Di Liberto, Bednar & Lalor 2016 (doi:10.3389/fnhum.2016.00604).
"""


class SpeechEEG(Bunch):
    """The fields that `fetch_mtrf_speech` returns."""

    X: np.ndarray
    y: np.ndarray
    envelope: np.ndarray
    sfreq: float
    channels: pd.DataFrame
    info: mne.Info
    DESCR: str


def fetch_mtrf_speech(
    *,
    data_home: str | os.PathLike[str] | None = None,
    download: bool = True,
    progress: bool = True,
) -> SpeechEEG:
    """Load the mTRF-Toolbox's sample: two minutes of 128-channel EEG recorded during speech.

    The source is the MATLAB file that MNE also uses, so nothing is unpickled. The values are
    those of the file, unscaled. See :ref:`downloads`.

    Parameters
    ----------
    data_home : path or None
        The data set's folder. By default ``mtrf_speech`` under ``$SKSTRF_DATA``, or else under
        the user's cache. MNE's ``mTRF_1.5`` folder, or its parent, works too.
    download : bool
        If False, never use the network, and raise an error that names what is missing.
    progress : bool
        Whether to show progress.

    Returns
    -------
    data : sklearn.utils.Bunch
        X : ndarray of shape (n_times, 16)
            The spectrogram. `skstrf.as_trials` cuts it into blocks for cross-validation.
        y : ndarray of shape (n_times, 128)
            The EEG.
        envelope : ndarray of shape (n_times, 1)
            The speech envelope.
        sfreq : float
            Their sampling rate in Hz.
        channels : DataFrame
            ``name`` and position ``x``, ``y``, ``z`` in metres. The file has neither: they are
            those of the BioSemi 128 cap, in its standard order.
        info : mne.Info
            The same channels, for MNE's plots.
        DESCR : str
            A description, with what to cite.
    """
    import mne
    from scipy.io import loadmat

    path = fetch_mtrf_speech_file(data_home=data_home, download=download, progress=progress)
    advice = "Delete the file to have it downloaded again."
    try:
        content = loadmat(path, variable_names=_FIELDS)
    except Exception as error:  # SciPy's errors for a damaged file are of many types.
        raise OSError(f"{path} is not a readable MATLAB file ({error}). {advice}") from error
    if missing := [name for name in _FIELDS if name not in content]:
        raise ValueError(f"{path} lacks the variables {missing}. {advice}")
    eeg, envelope, spectrogram = (
        np.ascontiguousarray(array if len(array) >= array.shape[1] else array.T, dtype=float)
        for array in map(content.get, _FIELDS[:3])
    )
    if eeg.shape[1] != 128 or not len(eeg) == len(envelope) == len(spectrogram):
        raise ValueError(
            f"{path} should hold 128 channels and signals of one length, but EEG, envelope and "
            f"spectrogram have shapes {eeg.shape}, {envelope.shape}, {spectrogram.shape}. {advice}"
        )
    sfreq = float(content["Fs"].item())
    montage = mne.channels.make_standard_montage("biosemi128")
    info = mne.create_info(montage.ch_names, sfreq, "eeg").set_montage(montage, verbose="error")
    x, y, z = np.array([channel["loc"][:3] for channel in info["chs"]]).T
    return SpeechEEG(
        X=spectrogram,
        y=eeg,
        envelope=envelope,
        sfreq=sfreq,
        channels=pd.DataFrame({"name": info["ch_names"], "x": x, "y": y, "z": z}),
        info=info,
        DESCR=_DESCRIPTION,
    )


def fetch_mtrf_speech_file(
    *,
    data_home: str | os.PathLike[str] | None = None,
    download: bool = True,
    progress: bool = True,
) -> Path:
    """Locate ``speech_data.mat``, downloading it if need be."""
    folder = data_folder("mtrf_speech", data_home)
    if (path := folder / Path(_MEMBER).name).is_file():
        return path
    archive = RemoteFile(URL, "mTRF_1.5.zip", CHECKSUM)
    return fetch_archive(
        archive, folder, members=[_MEMBER], download=download, progress=progress, max_bytes=2**30
    )[0]
