"""The BrainAlign study's cells of ds002236, and each child's patterns."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.utils import Bunch

from ... import fmri
from ..._inputs import FilePath
from ..._storage import ResultStore
from ..._utils import check_choice, import_optional, progress_bar
from ...datasets import AGE_BINS, fetch_ds002236, select_runs
from ...exceptions import DataWarning
from ...fmri import framewise_displacement
from .._output import OutputFolder
from .._work import Piece, Work
from ._measure import ESTIMATORS

Subjects = int | str | Iterable[int | str] | None

_STUDY_NAMES = {"AudRhyme": "Phon", "AudSem": "Sem"}
_ORIGINAL_FWHM = 6.0


def ds002236_cells(
    subjects: Subjects = None,
    tasks: str | Iterable[str] = ("AudRhyme", "AudSem"),
    *,
    data_home: FilePath | None = None,
    download: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """List the study's cells of ds002236, from the tables alone.

    A cell is a task and an age bin, which the study calls a session. It holds the children who
    did both runs of the task.

    Parameters
    ----------
    subjects : int, str or list of them, default=None
        As for :func:`skstrf.datasets.fetch_ds002236`. By default, all.
    tasks : str or list of str, default=("AudRhyme", "AudSem")
        The data set's tasks. The study calls these two ``"Phon"`` and ``"Sem"``, as the result
        does; either name may be given.
    data_home : path-like, default=None
        The data set's folder.
    download : bool, default=True
        If False, a missing file is an error.
    progress : bool, default=True
        Whether to show progress bars.

    Returns
    -------
    DataFrame
        ``task``, ``session``, ``n_stim``, ``n_subjects`` and the tuple ``subjects``.
    """
    options = {"data_home": data_home, "download": download, "progress": progress}
    rows = []
    for task, data in _fetch(subjects, tasks, images=False, **options).items():
        for session, members in _by_age(data.participants):
            rows.append((task, session, len(data.stimuli), len(members), tuple(members)))
    return pd.DataFrame(rows, columns=["task", "session", "n_stim", "n_subjects", "subjects"])


def prepare_ds002236(
    subjects: Subjects = None,
    tasks: str | Iterable[str] = ("AudRhyme", "AudSem"),
    *,
    output_dir: FilePath,
    estimator: str = "whitened",
    fmriprep: FilePath | None = None,
    space: str | None = None,
    realign: bool = True,
    roi: FilePath | None = None,
    smoothing_fwhm: float | None = None,
    data_home: FilePath | None = None,
    download: bool = True,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Bunch:
    """Fetch ds002236 and estimate each child's response to each word pair.

    Each child's result is stored when it is done, so a stopped run resumes. The default tasks
    are a download of 5.9 GB. Needs the ``fmri`` extra.

    Parameters
    ----------
    subjects, tasks : as for :func:`ds002236_cells`
        The children and tasks.
    output_dir : path-like
        Where to write ``patterns.csv``, ``stimuli.csv`` and the folder ``patterns``.
    estimator : {"whitened", "original"}, default="whitened"
        ``"whitened"`` realigns the runs, uses one mask per child and task, and models motion,
        the control and null trials, and the shape of the response that trials share.
        ``"original"`` does none of that: as in the BrainAlign study, each run has its own mask,
        and the runs' voxels are cut to the shorter list, so they may not correspond.
        Pass the same name to :func:`run_study`.
    fmriprep : path-like, default=None
        A folder of fMRIPrep derivatives to use instead of the raw images.
    space : str, default=None
        fMRIPrep's output space, if it wrote several.
    realign : bool, default=True
        Whether to realign raw images. Turn it off only for images that are aligned already.
    roi : path-like, default=None
        A binary NIfTI region in the space of the images. Raw images are in each child's own, so
        the path must then hold ``{subject}``, which becomes ``sub-01`` and so on. It may also hold
        ``{task}``, which becomes the data set's name of the task.
    smoothing_fwhm : float, default=None
        Smoothing in mm. By default none, or 6 for the original estimator.
    data_home : path-like, default=None
        The data set's folder.
    download : bool, default=True
        If False, a missing table or image is an error. Without the stimulus files, the controls
        that need them are not run.
    n_jobs : int, default=None
        The number of children to work on at once.
    progress : bool, default=True
        Whether to show progress bars.

    Returns
    -------
    Bunch
        The DataFrames ``patterns`` and ``stimuli``, for :func:`run_study`. The first also has
        ``n_voxels`` and the mean framewise displacement ``mean_fd`` in mm.
    """
    check_choice(estimator, "estimator", ESTIMATORS)
    import_optional("nilearn", extra="fmri")
    if estimator == "original" and fmriprep is not None:
        raise ValueError("The original estimator works on raw images. Leave out fmriprep.")
    if space is not None and fmriprep is None:
        raise ValueError("space chooses among fMRIPrep's outputs, so it needs fmriprep.")
    if roi is not None and fmriprep is None and "{subject}" not in os.fspath(roi):
        raise ValueError(
            "Raw images are in each child's own space, so one ROI cannot fit all. Put {subject} "
            "in its path, or use fMRIPrep derivatives in a template space."
        )
    if smoothing_fwhm is None and estimator == "original":
        smoothing_fwhm = _ORIGINAL_FWHM
    folder = Path(output_dir).expanduser().resolve()
    output = OutputFolder(folder, study="ds002236", names=["patterns.csv", "stimuli.csv"])
    output.check()
    folder.mkdir(parents=True, exist_ok=True)
    options = {"data_home": data_home, "download": download, "progress": progress}
    fetched = _fetch(subjects, tasks, images=fmriprep is None, stimulus_files=download, **options)

    rows, pieces = [], []
    for task, data in fetched.items():
        for session, members in _by_age(data.participants):
            for subject in members:
                rows.append({"subject": subject, "task": task, "session": session})
                inputs = _find_inputs(data, subject, estimator, fmriprep, space, realign, roi)
                pieces.append(Piece((subject, task), inputs | {"smoothing_fwhm": smoothing_fwhm}))
    store = ResultStore(folder / "cache", "alignment")
    with progress_bar(desc="Patterns", total=len(pieces), enabled=progress) as bar:
        work = Work(store, bar, n_jobs)
        missing = work.missing(pieces, lambda summary: (folder / summary["file"]).is_file())
        work.compute(_save_patterns, (_with_file(piece, store, folder) for piece in missing))
    patterns = pd.DataFrame(rows).join(pd.DataFrame(work.results[piece.key] for piece in pieces))
    stimuli = pd.concat(
        [stimulus_table(task, data) for task, data in fetched.items()], ignore_index=True
    )
    with output:
        output.write("patterns.csv", patterns)
        output.write("stimuli.csv", stimuli)
        output.finish()
    patterns["file"] = [str(folder / name) for name in patterns["file"]]
    return Bunch(patterns=patterns, stimuli=stimuli)


def glm_options(events: pd.DataFrame, estimator: str) -> dict[str, Any]:
    """Turn one child's events of one task into the estimator's arguments for the GLM."""
    labels, options = events["stimulus"], dict[str, Any](noise_model="ar1")
    if estimator == "whitened":
        # Null trials call for a button press, so they are no baseline.
        others = sorted(set(events["condition"][labels.isna()]))
        labels, options = (
            labels.fillna(events["condition"]),
            {"nuisance": others, "flexible_hrf": True},
        )
    table = events[["run", "onset", "duration"]].assign(trial_type=labels).dropna()
    return options | {"events": [run.drop(columns="run") for _, run in table.groupby("run")]}


def _fetch(subjects: Subjects, tasks: str | Iterable[str], **options: Any) -> dict[str, Bunch]:
    """Fetch each task's children with both runs, under the study's name of the task."""
    originals = {name.lower(): task for task, name in _STUDY_NAMES.items()}
    tasks = [tasks] if isinstance(tasks, str) else tasks
    runs = select_runs(subjects, [originals.get(str(task).lower(), task) for task in tasks])
    complete = runs[runs.groupby(["task", "subject"])["run"].transform("size") == 2]
    if complete.empty:
        raise ValueError("None of these subjects did both runs of any of these tasks.")
    return {
        _STUDY_NAMES.get(task, task): fetch_ds002236(rows["subject"].unique(), task, **options)
        for task, rows in complete.groupby("task")
    }


def _by_age(participants: pd.DataFrame) -> list[tuple[str, list[str]]]:
    if len(unknown := participants["subject"][participants["age_bin"].isna()]):
        warnings.warn(
            f"Left out for want of an age from 8 years: {unknown.tolist()}.",
            DataWarning,
            stacklevel=3,
        )
    bins = participants.groupby("age_bin")["subject"].agg(list)
    return [(name, bins[name]) for name in AGE_BINS if name in bins.index]


def stimulus_table(task: str, data: Bunch) -> pd.DataFrame:
    """Turn the fetched stimuli of one task into the table that the study reads."""
    table = data.stimuli
    return table[["task", "stimulus", "text", "condition", "stim1_file", "stim2_file"]].assign(
        task=task,
        # Some words have a count of 0.
        frequency=(np.log1p(table["P_WF"]) + np.log1p(table["T_WF"])) / 2,
        association=table["ASS"],
    )


def _find_inputs(
    data: Bunch,
    subject: str,
    estimator: str,
    fmriprep: FilePath | None,
    space: str | None,
    realign: bool,
    roi: FilePath | None,
) -> dict[str, Any]:
    """Gather all that one child's patterns depend on. Paths count by their content."""
    runs = data.runs[data.runs["subject"] == subject]
    task = runs["task"].iloc[0]
    options = glm_options(data.events[data.events["subject"] == subject], estimator)
    if roi is not None:
        roi = Path(os.fspath(roi).replace("{subject}", subject).replace("{task}", task))
        if not (roi := roi.expanduser()).is_file():
            raise FileNotFoundError(f"The ROI {roi} does not exist.")
    inputs = options | {"estimator": estimator, "roi": roi}
    if fmriprep is None:
        if runs["t_r"].nunique() > 1:
            raise ValueError(f"The {task} runs of {subject} differ in RepetitionTime.")
        return inputs | {
            "images": [Path(path) for path in runs["bold"]],
            "realign": realign and estimator == "whitened",
            "t_r": float(runs["t_r"].iloc[0]),
            "slice_time_ref": 0.5 if estimator == "whitened" else 0.0,
        }
    found = fmri.load_fmriprep(fmriprep, subject, task, space=space)
    if found.runs != runs["run"].tolist():
        raise ValueError(f"{fmriprep} has the {task} runs {found.runs} of {subject}, not 1 and 2.")
    kept = {name: found[name] for name in ("images", "confounds", "t_r", "slice_time_ref")}
    return inputs | kept | {"mask": found.masks, "realign": False}


def _with_file(piece: Piece, store: ResultStore, folder: Path) -> Piece:
    name = store.path(piece.name, piece.settings).name.removeprefix("alignment-")
    return piece._replace(arguments=(piece.settings, folder, f"patterns/{name}"))


def _save_patterns(inputs: dict[str, Any], folder: Path, file: str) -> dict[str, Any]:
    patterns, mean_fd = _estimate(**inputs)
    patterns.save(folder / file)
    return {"file": file, "n_voxels": patterns.values.shape[1], "mean_fd": mean_fd}


def _estimate(
    estimator: str, images: list[Any], events: list[pd.DataFrame], realign: bool, **options: Any
) -> tuple[fmri.Patterns, float]:
    if estimator == "original":
        runs = [
            fmri.estimate_patterns(image, table, **options)
            for image, table in zip(images, events, strict=True)
        ]
        return _cut_and_join(runs), np.nan
    if realign:
        realigned = fmri.realign(images, progress=False)
        images, options["confounds"] = realigned.images, realigned.motion
    moves = [framewise_displacement(motion) for motion in options.get("confounds", [])]
    mean_fd = float(np.concatenate(moves).mean()) if moves else np.nan
    return fmri.estimate_patterns(images, events, **options), mean_fd


def _cut_and_join(runs: list[fmri.Patterns]) -> fmri.Patterns:
    n_voxels = min(run.values.shape[1] for run in runs)
    return fmri.Patterns(
        np.vstack([run.values[:, :n_voxels] for run in runs]),
        np.concatenate([run.stimuli for run in runs]),
        runs=np.repeat(np.arange(len(runs)) + 1, [len(run.values) for run in runs]),
        covariance=linalg.block_diag(*(run.covariance for run in runs)),
        n_effective_voxels=float(np.mean([run.n_effective_voxels or n_voxels for run in runs])),
    )
