"""The public loaders."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._inputs import LazyEpochs
from ..._utils import check_choice, progress_bar
from ...exceptions import DataWarning
from ...model_selection import NeuroprobeSplit
from ...model_selection import neuroprobe_protocol as protocol
from ._brainsets import stored_windows
from ._channels import channel_tables
from ._files import DataHome, NeuroprobeFiles
from ._labels import windows_from_tables
from ._recording import RecordingWindows, is_prepared, open_recording
from ._task import NeuroprobeTask

if TYPE_CHECKING:
    import mne


def neuroprobe_windows(
    task: str,
    *,
    subject: int,
    session: int,
    tier: str = "lite",
    label_mode: str = "binary",
    data_home: DataHome = None,
    download: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """List the windows and labels of one Neuroprobe task, without the recording.

    Parameters
    ----------
    task : str
        One of ``NEUROPROBE_TASKS``.
    subject, session : int
        A pair from ``NEUROPROBE_SESSIONS[tier]``. BrainTreebank calls a session a trial.
    tier : {"lite", "full", "nano"}, default="lite"
        Lite has at most 3,500 windows, Nano 1,000 and Full no limit.
    label_mode : {"binary", "multiclass"}, default="binary"
        The leaderboard uses binary labels.
    data_home : path, default=None
        The data folder, as in :func:`fetch_neuroprobe`.
    download : bool, default=True
        If False, a missing file is an error.
    progress : bool, default=True
        Whether to show the progress of downloads.

    Returns
    -------
    windows : DataFrame
        In the benchmark's order, which is not that of time: ``start``, the first of the window's
        2,048 samples, and ``label``, from 0 up. The classes are equally large.

    Examples
    --------
    ::

        windows = neuroprobe_windows("speech", subject=1, session=1)
    """
    recording = _check_request(task, subject, session, tier, label_mode)
    files = NeuroprobeFiles(data_home, download=download, progress=progress)
    # The recording is only a shortcut here, so a damaged one is no obstacle.
    with suppress(OSError, ValueError):
        if path := files.find_recording(recording):
            with open_recording(path) as file:
                stored = stored_windows(file, task, tier, label_mode, "within-session")
            if stored is not None:
                return stored
    return windows_from_tables(files, recording, task, tier, label_mode)


def fetch_neuroprobe(
    task: str,
    *,
    subject: int,
    session: int,
    regime: str = "cross-session",
    tier: str = "lite",
    label_mode: str = "binary",
    window: tuple[float, float] = protocol.WINDOW,
    data_home: DataHome = None,
    download: bool = True,
    progress: bool = True,
) -> NeuroprobeTask:
    """Load one task of the Neuroprobe iEEG benchmark, ready for cross-validation.

    Only the recordings needed are downloaded: the one tested and, across sessions or subjects,
    the one that trains for it. Each takes several gigabytes.

    Parameters
    ----------
    task : str
        One of ``NEUROPROBE_TASKS``.
    subject, session : int
        The recording to test, from ``NEUROPROBE_SESSIONS[tier]``.
    regime : {"within-session", "cross-session", "cross-subject"}, default="cross-session"
        Also spelled "SS-SM", "SS-DM" and "DS-DM".
    tier : {"lite", "full", "nano"}, default="lite"
        The benchmark's selection of sessions, electrodes and windows. The leaderboard uses Lite.
    label_mode : {"binary", "multiclass"}, default="binary"
        The leaderboard uses binary labels.
    window : (float, float), default=(0.0, 1.0)
        Where each window starts and stops, in the benchmark's seconds of 2,048 samples from the
        word's onset. The labels and folds stay the same. The leaderboard takes only the default.
    data_home : path, default=None
        The data folder, which may be an existing BrainTreebank root or the output of
        ``brainsets prepare``. By default ``$SKSTRF_DATA/neuroprobe``, else
        ``$ROOT_DIR_BRAINTREEBANK``, else a folder in the user's cache.
    download : bool, default=True
        If False, a missing file is an error.
    progress : bool, default=True
        Whether to show the progress of downloads.

    Returns
    -------
    data : Bunch
        With these fields:

        X : lazy array of shape (n_epochs, n_channels, n_times)
            Microvolts as float32, the training recording's windows first. Selecting epochs reads
            nothing; ``np.asarray(X)`` loads them. Across subjects, the channels are the training
            subject's and then the test subject's, NaN in the other's windows.
        y : ndarray of shape (n_epochs,)
            Labels, from 0 up.
        groups : DataFrame
            Each window's ``subject``, ``session``, ``role`` ("train", "val" or "test"; "both"
            within a session), ``start`` (a sample) and ``position`` in the benchmark's order.
            With another ``window``, also ``stop``, the sample after its last.
        cv : NeuroprobeSplit
            The regime's splitter.
        recording : ndarray of shape (n_epochs,)
            Each window's recording by name, as ``groups`` for scikit-learn's own splitters.
        channels : DataFrame
            One row per channel of ``X``: ``name`` (across subjects, prefixed as in
            ``"sub_2/LT3d1"``), ``subject``, ``electrode``, ``column`` (its number in the file),
            ``included``, ``region`` (Desikan-Killiany), ``L``, ``I``, ``P`` (subject space) and
            ``X``, ``Y``, ``Z`` (on a standard cortex). What the folder does not tell is NaN.
        all_channels : DataFrame
            The same for every recorded channel, in file order. ``included`` marks those in ``X``.
        shared_regions : list of str
            The regions in which every subject in ``X`` has a channel, sorted.
        sfreq : float
            The tested recording's rate in Hz: 2048, but 1024 for subject 9.
        task, regime, tier, label_mode : str
            What was fetched.

    Warns
    -----
    UserWarning
        For subject 9, whose windows last 2 s because the benchmark takes its rate to be 2048 Hz.

    Examples
    --------
    ::

        data = fetch_neuroprobe("speech", subject=1, session=1, regime="cross-session")
        cross_val_score(pipeline, data.X, data.y, groups=data.groups, cv=data.cv, scoring="roc_auc")
    """
    test = _check_request(task, subject, session, tier, label_mode)
    regime = protocol.check_regime(regime)
    shift, n_samples = protocol.check_window(window)
    recordings = list(dict.fromkeys([protocol.training_session(test, regime, tier), test]))
    sfreq = protocol.true_sfreq(test[0])
    if sfreq != protocol.NOMINAL_SFREQ:
        warnings.warn(
            f"Subject {subject} was recorded at {sfreq:g} Hz, but Neuroprobe treats every "
            "recording as 2048 Hz. Its windows have the benchmark's 2048 samples and so last 2 s; "
            "data.sfreq is the true rate.",
            DataWarning,
            stacklevel=2,
        )
    files = NeuroprobeFiles(data_home, download=download, progress=progress)
    paths = [files.recording(recording) for recording in recordings]
    tables = []
    for recording, path in zip(recordings, paths, strict=True):
        with open_recording(path) as file:
            table = stored_windows(file, task, tier, label_mode, regime)
        if table is None:
            table = windows_from_tables(files, recording, task, tier, label_mode)
        tables.append(table)
    all_channels, channels, sources = _channel_axis(files, recordings, paths, tier, n_samples)
    for source, table in zip(sources, tables, strict=True):
        n_times = source.check_windows(table["start"].to_numpy(), protocol.WINDOW_SAMPLES)
        before, after = table["start"].min(), n_times - table["start"].max()
        if shift < -before or shift + n_samples > after:
            raise ValueError(
                f"window={window!r} reaches outside {source.path}. For the {task!r} task it must "
                f"lie between {-before / protocol.NOMINAL_SFREQ:.4f} and "
                f"{after / protocol.NOMINAL_SFREQ:.4f} s."
            )

    groups = _groups(recordings, tables)
    if (shift, n_samples) != protocol.check_window(protocol.WINDOW):
        groups = groups.assign(start=groups["start"] + shift, stop=lambda g: g["start"] + n_samples)
    source_index = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    shape = (len(channels), n_samples)
    regions = [set(rows["region"].dropna()) for _, rows in channels.groupby("subject")]
    return NeuroprobeTask(
        X=LazyEpochs(
            sources, source_index, groups["start"].to_numpy(copy=True), shape, groups.copy()
        ),
        y=np.concatenate([table["label"] for table in tables]),
        groups=groups,
        cv=NeuroprobeSplit(regime),
        recording=np.array([protocol.recording_name(pair) for pair in recordings])[source_index],
        channels=channels,
        all_channels=all_channels,
        shared_regions=sorted(set.intersection(*regions)),
        sfreq=sfreq,
        task=task,
        regime=regime,
        tier=tier,
        label_mode=label_mode,
    )


def fetch_neuroprobe_raw(
    *,
    subject: int,
    session: int,
    tier: str | None = "full",
    data_home: DataHome = None,
    download: bool = True,
    progress: bool = True,
) -> mne.io.BaseRaw:
    """Open a whole BrainTreebank recording as an unloaded :class:`mne.io.Raw`.

    The leaderboard forbids pretraining on the sessions in ``NEUROPROBE_SESSIONS["lite"]``.

    Parameters
    ----------
    subject, session : int
        A pair from ``NEUROPROBE_SESSIONS[tier]``.
    tier : {"full", "lite", "nano"} or None, default="full"
        Whose electrodes to keep, in the order of :func:`fetch_neuroprobe`. None keeps every
        channel, with triggers as "misc" and unusable electrodes in ``info["bads"]``.
    data_home : path, default=None
        The data folder, as in :func:`fetch_neuroprobe`.
    download : bool, default=True
        If False, a missing file is an error.
    progress : bool, default=True
        Whether to show the progress of downloads.

    Returns
    -------
    raw : mne.io.Raw
        In volts, at the recording's true rate. A window's ``start`` is a sample of it.

    Examples
    --------
    ::

        raw = fetch_neuroprobe_raw(subject=1, session=0)
        first_minute = raw.get_data(tmax=60)
    """
    from ._raw import RawBrainTreebank

    recording = protocol.check_session(subject, session, "full" if tier is None else tier)
    files = NeuroprobeFiles(data_home, download=download, progress=progress)
    path = files.recording(recording)
    every, chosen = channel_tables(files, path, recording[0], tier or "full")
    return RawBrainTreebank(path, chosen if tier else every, protocol.true_sfreq(recording[0]))


def prefetch_neuroprobe(
    *,
    tier: str = "lite",
    subjects: Iterable[int | str] | None = None,
    data_home: DataHome = None,
    progress: bool = True,
) -> Path:
    """Download what every task needs in a tier's sessions, and return the data folder.

    With ``subjects``, only their sessions are fetched; the cross-subject regime needs subject 2.
    """
    sessions = protocol.SESSIONS[check_choice(tier, "tier", protocol.SESSIONS)]
    if subjects is not None:
        known = list(dict.fromkeys(str(subject) for subject, _ in sessions))
        chosen = [check_choice(str(subject), f"{tier} subject", known) for subject in subjects]
        sessions = tuple(pair for pair in sessions if str(pair[0]) in chosen)
    files = NeuroprobeFiles(data_home, download=True, progress=progress)
    for recording in progress_bar(sessions, desc="Recordings", enabled=progress):
        path = files.recording(recording)
        channel_tables(files, path, recording[0], tier, need_regions=False)
        with open_recording(path) as file:
            complete = is_prepared(file) and all(
                stored_windows(file, task, tier, "binary", "within-session") is not None
                for task in protocol.TASKS
            )
        if not complete:
            for fetch in (files.words, files.nonverbal, files.pitch, files.transcript):
                fetch(recording)
    return files.folders[0]


def _check_request(
    task: str, subject: int, session: int, tier: str, label_mode: str
) -> protocol.Session:
    check_choice(task, "task", protocol.TASKS)
    check_choice(label_mode, "label_mode", protocol.LABEL_MODES)
    return protocol.check_session(subject, session, tier)


def _channel_axis(
    files: NeuroprobeFiles,
    recordings: list[protocol.Session],
    paths: list[Path],
    tier: str,
    n_samples: int,
) -> tuple[pd.DataFrame, pd.DataFrame, tuple[RecordingWindows, ...]]:
    """Return all channels, those of ``X``, and where each recording's lie among the latter."""
    across = recordings[0][0] != recordings[-1][0]
    tables = [
        channel_tables(files, path, subject, tier, need_regions=across)
        for (subject, _), path in zip(recordings, paths, strict=True)
    ]
    first, last = (tables[index][1]["name"].tolist() for index in (0, -1))
    if not across and first != last:
        raise ValueError(
            f"{paths[0]} and {paths[-1]} are of one subject but differ in their electrodes: "
            f"{sorted(set(first) ^ set(last)) or 'the order differs'}."
        )
    every, channels = (
        pd.concat(parts, ignore_index=True) for parts in zip(*tables[: 1 + across], strict=True)
    )
    if across:
        for table in (every, channels):
            table["name"] = "sub_" + table["subject"].astype(str) + "/" + table["electrode"]
    offsets = [0, len(first) if across else 0]
    sources = tuple(
        RecordingWindows(
            path, tuple(own["column"]), tuple(own["name"]), offset, len(channels), n_samples
        )
        for path, (_, own), offset in zip(paths, tables, offsets, strict=False)
    )
    return every, channels, sources


def _groups(recordings: list[protocol.Session], tables: list[pd.DataFrame]) -> pd.DataFrame:
    n_tested = len(tables[-1])
    held_out = np.where(np.arange(n_tested) < n_tested // 2, "val", "test")
    roles = ["both"] if len(recordings) == 1 else ["train", held_out]
    parts = [
        pd.DataFrame(
            {"subject": subject, "session": session, "role": role, "start": table["start"]}
        ).assign(position=table.index)
        for (subject, session), table, role in zip(recordings, tables, roles, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)
