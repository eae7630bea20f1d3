"""Find the EEG, MEG or iEEG recordings of one task in a BIDS folder."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from .._inputs import is_mark
from .._utils import check_choice
from ._recordings import Run, SidecarError, read_recordings
from ._subjects import select_subjects

_DATATYPES = ("eeg", "meg", "ieeg")
_EXTENSIONS = (".vhdr", ".edf", ".bdf", ".set", ".fif", ".ds", ".con", ".sqd", ".mefd", ".cdt")


def _read_raw(path: Any) -> Any:
    import mne
    from mne_bids import read_raw_bids

    # BIDS holds MEGIN's files as they were recorded, and MNE-BIDS opens them so too.
    options = {"allow_maxshield": "yes"} if path.extension == ".fif" else {}
    own = mne.io.read_raw(path.fpath, verbose="error", **options).annotations
    try:
        raw = read_raw_bids(path, verbose="error")
    except Exception as error:  # MNE-BIDS lets through whatever its parsing raises.
        raise SidecarError(
            f"{path.fpath} is readable, but MNE-BIDS cannot use a .tsv or .json file that goes "
            f"with it ({type(error).__name__}: {error}). events.tsv needs tabs, the columns onset "
            "and duration in lower case, and n/a in empty cells. channels.tsv must list the "
            "recording's channels."
        ) from error
    # The table of events has replaced the file's own annotations, and with them its breaks.
    for mark in own:
        if is_mark(mark["description"]):
            fields = (mark[key] for key in ("onset", "duration", "description"))
            raw.annotations.append(*fields, ch_names=[mark.get("ch_names", ())])
    return raw


def _find(root: Path, task: str, datatype: str | None, entities: Mapping[str, Any]) -> list[Any]:
    from mne_bids import find_matching_paths

    kinds = _DATATYPES if datatype is None else [check_choice(datatype, "datatype", _DATATYPES)]
    options = {"datatypes": kinds, "suffixes": kinds, "extensions": _EXTENSIONS}
    found = find_matching_paths(root, ignore_nosub=True, **options)
    # MNE follows the first part of a split FIF file to the others.
    found = [path for path in found if int(path.split or 1) == 1 and path.subject != "emptyroom"]
    if not found:
        raise FileNotFoundError(
            f"{root} has no {' or '.join(kinds)} recording such as sub-01/eeg/sub-01_task-{task}"
            "_eeg.vhdr. Give the folder that holds the sub-* folders."
        )
    for entity, wanted in {"task": task, **entities}.items():
        check_choice(entity, "Each key of entities", list(found[0].entities))
        wanted = [str(value) for value in ([wanted] if isinstance(wanted, str | int) else wanted)]
        present = sorted({str(path.entities[entity]) for path in found})
        if missing := [value for value in wanted if value not in present]:
            raise ValueError(f"{root} has no {entity} {missing[0]!r}. Choose from {present}.")
        found = [path for path in found if path.entities[entity] in wanted]
    if len(present := sorted({path.datatype for path in found})) > 1:
        raise ValueError(f"{root} has the task {task!r} in {present}. Choose one with datatype.")
    seen: dict[Any, Any] = {}
    for path in found:
        other = seen.setdefault((path.subject, path.session, path.acquisition, path.run), path)
        if other is not path:
            raise ValueError(
                f"{other.fpath} and {path.fpath.name} are two versions of one recording. Remove "
                'one, or choose with entities, as in {"processing": "clean"}.'
            )
    return sorted(found, key=lambda p: (p.subject, p.session or "", int(p.run or 0), p.basename))


def read_bids(
    root: str | os.PathLike[str],
    *,
    task: str,
    subjects: Any = None,
    sessions: Any = None,
    datatype: str | None = None,
    entities: Mapping[str, Any] | None = None,
    trial_types: Any = None,
    picks: Any = "data",
    sfreq: float | None = None,
    band: Sequence[float | None] | None = None,
    stimuli: str | os.PathLike[str] | None = None,
) -> Bunch:
    """Read one task of a BIDS folder of EEG, MEG or iEEG, one subject at a time.

    Each row of ``events.tsv`` whose ``stim_file`` is a sound starts a trial that lasts as long as
    the sound. Without that column, so does a ``trial_type`` that is the name of a sound. If no row
    has one, each continuous stretch is a trial. See :doc:`/topics/files`.

    Parameters
    ----------
    root : str or Path
        The folder that holds ``sub-*``.
    task : str
        The task, without ``task-``.
    subjects : str or sequence of str, optional
        Such as ``"sub-01"`` or ``"01"``. By default all who have the task.
    sessions : str or sequence of str, optional
        Without ``ses-``. By default all; a subject's sessions and runs follow each other.
    datatype : {"eeg", "meg", "ieeg"}, optional
        Needed only if the task has several.
    entities : dict, optional
        Further parts of the files' names to select by, such as ``{"run": ["01", "02"]}``.
    trial_types : str or sequence of str, optional
        Keep only the sounds of these values of ``trial_type``.
    picks : str or sequence, default="data"
        Channels, as for ``raw.pick``.
    sfreq : float, optional
        Resample to this rate in Hz.
    band : (low, high), optional
        Filter to this band in Hz, with MNE's zero-phase FIR filter. Either edge may be None.
    stimuli : str or Path, optional
        The folder of sounds, by default ``stimuli`` in ``root``.

    Returns
    -------
    Bunch
        The first six are mappings from subjects such as ``"sub-01"``. They read a subject's files
        when asked, and a fault in those is raised then. Only ``y`` reads the signal.

        X
            A record for each trial: ``audio`` (a path), ``duration`` in seconds, and ``events``.
            Those are the TextGrid or table named like the sound. If no sound has one, they are
            the other rows of ``events.tsv``, timed from the trial's start.
        y
            A DataFrame (n_times, n_channels) for each trial, in MNE's units, such as volts. Bad
            channels and spans are NaN.
        groups
            Each trial's sound, as its path within ``stimuli``, or None.
        trials
            A table with each trial's row of ``events.tsv``, its ``stimulus`` and its ``file``.
        infos
            The ``mne.Info`` of the columns of ``y``.
        files
            The paths on which the subject's data depend.
        sfreq : float
            The rate of ``y`` in Hz.
        info : mne.Info
            That of the first subject.
        participants : DataFrame
            ``participants.tsv``, indexed by subject.
    """
    root = Path(root).expanduser().absolute()
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {root}. Give the one that holds sub-*.")
    chosen = {**(entities or {}), **({} if sessions is None else {"session": sessions})}
    paths: dict[str, list[Any]] = {}
    for path in _find(root, task, datatype, chosen):
        paths.setdefault(f"sub-{path.subject}", []).append(path)
    runs: dict[str, list[Run]] = {}
    sidecars: dict[str, list[Path]] = {}
    for subject in select_subjects(subjects, list(paths), f"The task {task!r} in {root}"):
        for path in paths[subject]:
            events, channels = (
                path.find_matching_sidecar(suffix, ".tsv", on_error="ignore")
                for suffix in ("events", "channels")
            )
            runs.setdefault(subject, []).append((partial(_read_raw, path), events, path.fpath))
            sidecars.setdefault(subject, []).extend([Path(channels)] if channels else [])
    participants = root / "participants.tsv"
    return read_recordings(
        runs,
        stimuli=root / "stimuli" if stimuli is None else Path(stimuli).expanduser().absolute(),
        picks=picks,
        trial_types=trial_types,
        sfreq=sfreq,
        band=band,
        participants=participants if participants.is_file() else None,
        sidecars=sidecars,
    )
