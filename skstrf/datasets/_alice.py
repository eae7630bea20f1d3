"""The Alice EEG data set: 33 people listening to a chapter of *Alice in Wonderland*."""

import os
import warnings
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._engine import n_frames
from .._formats import read_table
from .._utils import check_choice, progress_bar
from ..exceptions import DataWarning
from ._alice_files import SEGMENTS, AliceFiles, Subjects, fetch_alice_files
from ._alice_recording import CHANNELS, AliceRecording

_EEG_SFREQ = 500
_NUMERIC_COLUMNS = (
    *("Segment", "onset", "offset", "Order", "LogFreq", "LogFreq_Prev", "LogFreq_Next"),
    *("SndPower", "Length", "Position", "Sentence", "IsLexical", "NGRAM", "RNN", "CFG"),
)
_DESCRIPTION = """\
Alice EEG: 33 adults listened to the first chapter of Alice's Adventures in Wonderland, in 12
segments (12.06 min, 2129 words), while 61-channel EEG was recorded at 500 Hz.

Licence: CC BY 4.0. Deposit: doi:10.13016/pulf-lndn; original data: doi:10.7302/Z29C6VNH.
Cite Bhattasali et al. 2020 (LREC, 120-125), Brennan & Hale 2019 (PLoS ONE 14:e0207741) and
Brodbeck et al. 2023 (eLife 12:e85012).
"""


def fetch_alice(
    subjects: Subjects = None,
    *,
    sfreq: float = 100,
    treat_subjects_as: str = "neurons",
    segments: Iterable[int] | None = None,
    l_freq: float | None = 0.5,
    h_freq: float | None = 20.0,
    bad_channels: str = "nan",
    bad_spans: str = "nan",
    data_home: str | os.PathLike[str] | None = None,
    download: bool = True,
    progress: bool = True,
) -> Bunch:
    """Load the Alice EEG data set: speech audio, word times, and the EEG of up to 33 listeners.

    A trial is one of the story's 12 segments. Frame ``i`` of its EEG is the voltage ``i / sfreq``
    seconds after the audio starts, and a trial has as many frames as the transformers in
    `skstrf.features` give for its audio with ``sfreq_out=sfreq``. Only the archives that hold the
    chosen subjects are downloaded: about 0.9 GB for every 11 subjects. See :ref:`alice`.

    Parameters
    ----------
    subjects : str, int, sequence of them, or None
        Such as ``"S01"``, ``1`` or ``["S01", "S03"]``, in the order wanted. None gives all 33.
    sfreq : float
        Rate of the returned EEG in Hz, at most 500.
    treat_subjects_as : {"neurons", "repeats"}
        ``"neurons"`` makes every (subject, channel) pair an output. ``"repeats"`` makes the 61
        channels the outputs and the subjects their repeats, for the inter-subject noise ceiling.
    segments : sequence of int, or None
        Segment numbers from 1 to 12, or None for all. A segment that none of the subjects has is
        left out: S26, S34, S35 and S36 lack segment 1.
    l_freq, h_freq : float or None
        Pass band in Hz of MNE's default zero-phase FIR filter, applied to the whole recording.
        None leaves that side open, except for a low-pass at ``0.4 * sfreq`` against aliasing.
    bad_channels : {"nan", "interpolate", "keep"}
        What becomes of the channels that a file marks as bad. ``"interpolate"`` uses spherical
        splines, as the paper does.
    bad_spans : {"nan", "interpolate"}
        What becomes of spans annotated ``BAD*``. Either way a straight line replaces them before
        filtering, so that they do not spread; ``"interpolate"`` keeps the filtered line.
    data_home : path or None
        The data set's folder, in Eelbrain's or deepSTRF's layout. By default ``alice`` under
        ``$SKSTRF_DATA``, or else under the user's cache.
    download : bool
        If False, never use the network, and raise an error that names what is missing.
    progress : bool
        Whether to show progress.

    Returns
    -------
    data : sklearn.utils.Bunch
        X : list of ndarray of shape (n_samples,)
            The waveforms, as the 16-bit integers in the files.
        y : list of float32 ndarray
            EEG in volts, NaN where not measured. Each trial has shape
            (n_frames, n_subjects * 61) for ``"neurons"``, subject by subject, or
            (n_subjects, n_frames, 61) for ``"repeats"``.
        records : list of dict
            For each trial its ``audio``, ``events`` (its rows of ``words``) and ``duration`` in
            seconds. Use it in place of ``X`` to combine acoustic and word predictors.
        sfreq, audio_sfreq : float
            Rates of ``y`` and ``X`` in Hz.
        subjects : list of str
            The subjects, in the order of ``y``.
        segments : DataFrame
            A row per trial: ``segment``, ``duration``, ``n_frames``, ``n_words``, and
            ``n_subjects`` who have it.
        channels : DataFrame
            A row per subject and channel, which is a row per output for ``"neurons"``:
            ``subject``, ``name``, the position ``x``, ``y``, ``z`` in metres, and ``bad``.
        words : DataFrame
            The data set's word table for these segments, with its own column names. ``onset`` is
            in seconds from the start of the word's ``Segment``.
        info : mne.Info
            The 61 channels and their positions. ``bads`` lists those that are NaN, or kept as
            bad, in every subject.
        DESCR : str
            A description, with the licence and what to cite.

    Examples
    --------
    A cross-validated model of one listener::

        data = fetch_alice("S01")
        model = make_pipeline(
            GammatoneSpectrogram(data.audio_sfreq, sfreq_out=data.sfreq),
            TrialScaler(),
            RidgeTRFCV(-0.1, 1.0, data.sfreq),
        )
        scores = cross_val_score(model, data.X, data.y)
    """
    preprocessing = sfreq, l_freq, h_freq, bad_channels, bad_spans
    check_preprocessing(*preprocessing)
    check_choice(treat_subjects_as, "treat_subjects_as", ("neurons", "repeats"))
    wanted = check_segments(segments)
    files = fetch_alice_files(subjects, data_home=data_home, download=download, progress=progress)
    recordings = [AliceRecording(subject, path) for subject, path in files.eeg.items()]
    numbers = [n for n in wanted if any(n in recording.onsets for recording in recordings)]
    if not numbers:
        raise ValueError(f"None of the subjects {list(files.eeg)} has any of segments {wanted}.")
    records, audio_sfreq = read_stimuli(files, numbers)
    lengths = {n: n_frames(len(records[n]["audio"]), audio_sfreq, sfreq) for n in numbers}

    # Both layouts are filled through a view of shape (n_subjects, n_frames, 61).
    y, by_subject, count = [], {}, len(recordings)
    for number, length in lengths.items():
        shape = (count, length) if treat_subjects_as == "repeats" else (length, count)
        trial = np.full((*shape, len(CHANNELS)), np.nan, dtype=np.float32)
        by_subject[number] = trial if treat_subjects_as == "repeats" else trial.swapaxes(0, 1)
        y.append(trial if treat_subjects_as == "repeats" else trial.reshape(length, -1))
    for index, recording in enumerate(progress_bar(recordings, desc="EEG", enabled=progress)):
        short = _cut_short(recording, records)
        for number, frames in recording.segments(lengths, *preprocessing):
            by_subject[number][index] = np.nan if number in short else frames

    return Bunch(
        X=[record["audio"] for record in records.values()],
        y=y,
        records=list(records.values()),
        sfreq=float(sfreq),
        audio_sfreq=audio_sfreq,
        subjects=list(files.eeg),
        segments=pd.DataFrame(
            {
                "segment": numbers,
                "duration": [record["duration"] for record in records.values()],
                "n_frames": list(lengths.values()),
                "n_words": [len(record["events"]) for record in records.values()],
                "n_subjects": [sum(n in each.onsets for each in recordings) for n in numbers],
            }
        ),
        channels=pd.concat(map(_channel_table, files.eeg, recordings), ignore_index=True),
        words=pd.concat([record["events"] for record in records.values()], ignore_index=True),
        info=_make_info(recordings, sfreq, bad_channels),
        DESCR=_DESCRIPTION,
    )


def check_preprocessing(
    sfreq: float, l_freq: float | None, h_freq: float | None, bad_channels: str, bad_spans: str
) -> None:
    """Refuse impossible settings, before anything is downloaded."""
    if not isinstance(sfreq, Real) or not 0 < sfreq <= _EEG_SFREQ:
        raise ValueError(f"sfreq is the EEG's rate in Hz, up to {_EEG_SFREQ}; got {sfreq!r}.")
    for name, edge in (("l_freq", l_freq), ("h_freq", h_freq)):
        if edge is not None and not (isinstance(edge, Real) and 0 < edge < sfreq / 2):
            raise ValueError(
                f"{name} must be None, or lie between 0 and sfreq / 2 = {sfreq / 2:g} Hz; got "
                f"{edge!r}."
            )
    top = 0.4 * sfreq if h_freq is None else h_freq
    if l_freq is not None and l_freq >= top:
        raise ValueError(f"l_freq ({l_freq:g} Hz) must be below the low-pass at {top:g} Hz.")
    check_choice(bad_channels, "bad_channels", ("nan", "interpolate", "keep"))
    check_choice(bad_spans, "bad_spans", ("nan", "interpolate"))


def check_segments(segments: Iterable[int] | None) -> list[int]:
    """Return the segment numbers as a list, in the order given."""
    if segments is None:
        return list(SEGMENTS)
    numbers = list(segments) if isinstance(segments, Iterable) else [segments]
    if not numbers or not set(numbers) <= set(SEGMENTS) or len(set(numbers)) < len(numbers):
        raise ValueError(f"segments must be different numbers from 1 to 12; got {segments!r}.")
    return [int(number) for number in numbers]


def read_stimuli(files: AliceFiles, numbers: list[int]) -> tuple[dict[int, dict[str, Any]], float]:
    """Return a record for each segment, and the audio's sampling rate."""
    words = _read_words(files.words)
    records, rates = {}, {}
    for number in numbers:
        rates[number], audio = _read_audio(files.audio[number])
        duration = len(audio) / rates[number]
        events = words[words["Segment"] == number].reset_index(drop=True)
        if not len(events):
            raise ValueError(
                f"{files.words} has no word of segment {number}. Delete the file to have the "
                "original downloaded."
            )
        if not events["onset"].between(0, duration).all():
            raise ValueError(
                f"{files.words} has words of segment {number} from {events['onset'].min():g} to "
                f"{events['onset'].max():g} s, but {files.audio[number]} lasts {duration:g} s. "
                "Delete both files to have the originals downloaded."
            )
        records[number] = {"audio": audio, "events": events, "duration": duration}
    if len(set(rates.values())) > 1:
        raise ValueError(f"The audio files in {files.folder} differ in sampling rate: {rates}.")
    return records, float(rates[numbers[0]])


def _read_words(path: Path) -> pd.DataFrame:
    words = read_table(
        path,
        required=["Word", "Segment", "onset"],
        numeric=_NUMERIC_COLUMNS,
        text=["Word"],
        complete=["Word", "Segment", "onset"],
    )
    if not (known := words["Segment"].isin(SEGMENTS)).all():
        raise ValueError(f"{path} has a word in segment {words['Segment'][~known].iloc[0]}.")
    # Four clitics have the control character SUB where their apostrophe was.
    return words.assign(
        Word=words["Word"].str.replace("\x1a", "'"), Segment=words["Segment"].astype(int)
    )


def _read_audio(path: Path) -> tuple[int, np.ndarray]:
    from scipy.io import wavfile

    advice = "Delete the file to have the original downloaded."
    try:
        # Mapping fails on a truncated file, where plain reading would return what is there.
        rate, mapped = wavfile.read(path, mmap=True)
    except Exception as error:
        raise OSError(f"{path} is not a complete WAV file ({error}). {advice}") from error
    if mapped.ndim != 1 or mapped.dtype != np.int16:
        raise ValueError(
            f"{path} holds {mapped.dtype} audio of shape {mapped.shape}, not mono 16-bit. {advice}"
        )
    return rate, np.array(mapped)


def _cut_short(recording: AliceRecording, records: dict[int, dict[str, Any]]) -> list[int]:
    """List the segments that the next one interrupts, and warn of them."""
    numbers = []
    for number, record in records.items():
        gap = recording.onsets.get(number + 1, np.inf) - recording.onsets.get(number, -np.inf)
        if gap < record["duration"] - 0.1:
            warnings.warn(
                f"In {recording.path}, segment {number + 1} starts {gap:.2f} s after segment "
                f"{number}, whose audio lasts {record['duration']:.2f} s. EEG and audio cannot "
                f"line up throughout, so segment {number} is NaN for this subject.",
                DataWarning,
                stacklevel=3,
            )
            numbers.append(number)
    return numbers


def _channel_table(subject: str, recording: AliceRecording) -> pd.DataFrame:
    x, y, z = np.array([channel["loc"][:3] for channel in recording.info["chs"]]).T
    bad = np.isin(CHANNELS, recording.info["bads"])
    return pd.DataFrame({"subject": subject, "name": CHANNELS, "x": x, "y": y, "z": z, "bad": bad})


def _make_info(recordings: list[AliceRecording], sfreq: float, bad_channels: str) -> Any:
    import mne

    info = mne.create_info(CHANNELS, sfreq, "eeg")
    positions = {channel["ch_name"]: channel["loc"][:3] for channel in recordings[0].info["chs"]}
    info.set_montage(mne.channels.make_dig_montage(positions, coord_frame="head"), verbose="error")
    if bad_channels != "interpolate":
        info["bads"] = [
            name for name in CHANNELS if all(name in each.info["bads"] for each in recordings)
        ]
    return info
