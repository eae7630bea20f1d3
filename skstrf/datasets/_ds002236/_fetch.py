"""Download the wanted files of ds002236 and describe them."""

import os
from pathlib import Path

import pandas as pd
from sklearn.utils import Bunch

from .._download import data_folder, fetch_files
from . import _metadata
from ._registry import Subjects, Tasks, read_registry, remote_file, select_runs


class Ds002236(Bunch):
    """The fields that `fetch_ds002236` returns."""

    events: pd.DataFrame
    stimuli: pd.DataFrame
    participants: pd.DataFrame
    runs: pd.DataFrame
    folder: Path


def fetch_ds002236(
    subjects: Subjects = None,
    tasks: Tasks = None,
    *,
    images: bool = True,
    stimulus_files: bool | None = None,
    anatomy: bool = False,
    data_home: str | os.PathLike[str] | None = None,
    download: bool = True,
    progress: bool = True,
) -> Ds002236:
    """Fetch OpenNeuro ds002236: fMRI of 91 children who judge pairs of words.

    Files are downloaded one by one into a BIDS folder, and checked against the MD5 sums of
    version 1.1.1. A run is 17 to 30 MB, and all 846 are 19.8 GB. The data are CC0; please cite
    Lytle, Bitan & Booth (2020), Data in Brief 28:105091.

    Parameters
    ----------
    subjects : int, str or list of them, default=None
        Such as ``1``, ``"01"`` or ``"sub-01"``. By default, all. Not every child did every
        task, and ``runs`` lists what there is.
    tasks : str or list of str, default=None
        Among ``"AudRhyme"``, ``"AudSem"``, ``"AudSpell"``, ``"VisRhyme"``, ``"VisSem"`` and
        ``"VisSpell"``. By default, all.
    images : bool, default=True
        Whether to fetch the BOLD images. The tables alone are 7 MB.
    stimulus_files : bool, default=None
        Whether to fetch the sounds and pictures of the tasks. By default, as ``images``.
    anatomy : bool, default=False
        Whether to fetch the T1-weighted images too, which fMRIPrep needs.
    data_home : path-like, default=None
        The data set's own folder. By default ``ds002236`` under ``$SKSTRF_DATA``, else under the
        user's cache. Files already there are used as they are.
    download : bool, default=True
        If False, a missing file is an error.
    progress : bool, default=True
        Whether to show progress bars.

    Returns
    -------
    Bunch
        events : DataFrame
            One row per trial: ``subject``, ``task``, ``run``, the columns of the BIDS file,
            ``condition``, ``is_word``, ``is_control`` and ``is_null``. Word trials also have
            ``word1``, ``word2``, ``stimulus`` (``"word1|word2"``) and the stimulus properties.
        stimuli : DataFrame
            One row per task and word pair: ``stimulus``, ``text``, ``run``, ``condition``, the
            paths ``stim1_file`` and ``stim2_file``, the properties, and ``in_table``, which is
            false for the two pairs that the data set's stimulus table lacks.
        participants : DataFrame
            One row per subject with a run, with ``age`` in years at the testing visit and
            ``age_bin``: ``"ses-9"`` (under 10), ``"ses-11"`` (under 12) or ``"ses-11+"``.
            With ``anatomy``, the path ``t1w``.
        runs : DataFrame
            One row per run: the paths ``bold`` (None without ``images``) and ``events``;
            ``t_r``, ``echo_time`` and ``slice_timing`` in seconds; ``n_slices``;
            ``age_at_scan``; the shares ``accuracy`` and ``missed``; and ``poor_performance``.
        folder : Path
            The BIDS folder.
    """
    runs = select_runs(subjects, tasks)
    folder = data_folder("ds002236", data_home)
    registry = read_registry()

    def fetch(paths: list[str]) -> list[Path]:
        return fetch_files(map(remote_file, paths), folder, download=download, progress=progress)

    tables = ["dataset_description.json", "participants.tsv", _metadata.STIMULUS_TABLE]
    tables += [f"task-{task}_bold.json" for task in runs["task"].unique()]
    tables += [f"{stem}_{end}" for stem in runs["stem"] for end in ("events.tsv", "bold.json")]
    fetch(tables)
    runs["events"] = [str(folder / f"{stem}_events.tsv") for stem in runs["stem"]]
    participants = _metadata.read_participants(folder / "participants.tsv")
    participants = participants[participants["subject"].isin(runs["subject"])]
    events = _metadata.read_events(runs)
    stimuli = _metadata.read_stimuli(events, folder)
    bold = [f"{stem}_bold.nii.gz" for stem in runs["stem"]]
    runs = _metadata.describe_runs(runs, events, participants, folder)

    runs.insert(3, "bold", [str(path) for path in fetch(bold)] if images else None)
    if images if stimulus_files is None else stimulus_files:
        named = {f"stimuli/{name}" for name in {*events["stim1_file"], *events["stim2_file"]}}
        if unknown := sorted(named - set(registry)):
            raise ValueError(f"The events in {folder} name {unknown[0]}, which ds002236 lacks.")
        fetch(sorted(named))
    if anatomy:
        # One child's T1w is not compressed, so the registry gives the names.
        scans = {path[:6]: path for path in registry if "_T1w.nii" in path}
        wanted = {s: scans[s] for s in participants["subject"] if s in scans}
        sidecars = [path.split(".")[0] + ".json" for path in wanted.values()]
        fetch([*wanted.values(), *(path for path in sidecars if path in registry)])
        t1w = {subject: str(folder / path) for subject, path in wanted.items()}
        participants = participants.assign(t1w=participants["subject"].map(t1w))
    return Ds002236(
        events=_metadata.join_properties(events, stimuli),
        stimuli=stimuli,
        participants=participants.reset_index(drop=True),
        runs=runs,
        folder=folder,
    )
