"""Find one subject's preprocessed runs among fMRIPrep's derivatives."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._formats import read_table
from .._inputs import FilePath
from ._realign import MOTION_COLUMNS

_SPATIAL_ENTITIES = ("space", "cohort", "res")


def load_fmriprep(
    folder: FilePath,
    subject: str,
    task: str,
    *,
    space: str | None = None,
    session: str | None = None,
    confounds: Sequence[str] = tuple(MOTION_COLUMNS),
) -> Bunch:
    """Collect what :func:`estimate_patterns` needs from fMRIPrep's output.

    Parameters
    ----------
    folder : path-like
        The derivatives folder, which holds the ``sub-*`` folders.
    subject : str
        The subject, as ``"01"`` or ``"sub-01"``.
    task : str
        The task's label.
    space : str, default=None
        The output space, such as ``"T1w"`` or ``"MNI152NLin2009cAsym_res-2"``. It may be left
        out if there is only one. Images without a space are in each run's own, and are not used.
    session : str, default=None
        The session's label. It may be left out if there is only one.
    confounds : sequence of str, default: the six motion parameters
        Columns of the confound tables. A gap in the first row, as derivatives have, becomes 0.

    Returns
    -------
    Bunch
        images, masks : list of Path
            The preprocessed runs and their brain masks, by run number.
        runs : list of int
            The run numbers.
        confounds : list of DataFrame
            The chosen columns, per run.
        t_r : float
            Seconds between scans.
        slice_time_ref : float
            The time that slices were corrected to, as a fraction of ``t_r``. Without that
            correction, the middle of the acquisition: 0.5, or less if the scanner pauses
            between volumes (``DelayTime``).
    """
    subject = "sub-" + str(subject).removeprefix("sub-")
    root = Path(folder) / subject
    found = [
        path
        for pattern in ("func", "ses-*/func")
        for path in root.glob(f"{pattern}/{subject}_*desc-preproc_bold.nii*")
        if _entities(path).get("task") == task and "space" in _entities(path)
    ]
    if not found:
        raise FileNotFoundError(
            f"{root} has no func/{subject}_task-{task}_*space-*_desc-preproc_bold.nii.gz. Give "
            "the folder that holds the sub-* folders, from fMRIPrep run with a volume space such "
            "as --output-spaces T1w."
        )
    session = None if session is None else str(session).removeprefix("ses-")
    found = _choose(found, "session", session, [_entities(path).get("ses", "") for path in found])
    found = _choose(found, "space", space, [_space(path) for path in found])
    found.sort(key=_run)
    runs = [_run(path) for path in found]
    if len(set(runs)) < len(runs):
        raise ValueError(
            f"Several images share a run number: {[path.name for path in found]}. "
            "Pass the ones you want to estimate_patterns yourself."
        )
    timings = {_timing(_sibling(path, "desc-preproc_bold.json")) for path in found}
    if len(timings) > 1:
        raise ValueError(f"The runs in {root} differ in (t_r, slice_time_ref): {sorted(timings)}.")
    t_r, slice_time_ref = timings.pop()
    return Bunch(
        images=found,
        masks=[_sibling(path, "desc-brain_mask.nii.gz", "desc-brain_mask.nii") for path in found],
        runs=runs,
        confounds=[_read_confounds(path, list(confounds)) for path in found],
        t_r=t_r,
        slice_time_ref=slice_time_ref,
    )


def _entities(path: Path) -> dict[str, str]:
    return dict(re.findall(r"([a-z]+)-([^_]+)_", path.name))


def _run(path: Path) -> int:
    return int(_entities(path).get("run", 1))


def _space(path: Path) -> str:
    entities = _entities(path)
    parts = [f"{key}-{entities[key]}" for key in _SPATIAL_ENTITIES if key in entities]
    return "_".join(parts).removeprefix("space-")


def _choose(paths: list[Path], name: str, wanted: str | None, values: list[str]) -> list[Path]:
    present = sorted(set(values))
    matching = [value for value in present if wanted is None or value.startswith(f"{wanted}_")]
    if wanted in present:
        matching = [wanted]
    if len(matching) != 1:
        raise ValueError(
            f"For {paths[0].name.split('_')[0]}, {name} must be one of {present}, not {wanted!r}."
        )
    return [path for path, value in zip(paths, values, strict=True) if value == matching[0]]


def _sibling(image: Path, *endings: str, spatial: bool = True) -> Path:
    stem = image.name[: image.name.index("desc-preproc_bold")]
    if not spatial:
        stem = re.sub(rf"(?<=_)({'|'.join(_SPATIAL_ENTITIES)})-[^_]+_", "", stem)
    for ending in endings:
        if (path := image.with_name(stem + ending)).is_file():
            return path
    raise FileNotFoundError(f"{image.with_name(stem + endings[0])} is missing.")


def _timing(path: Path) -> tuple[float, float]:
    """Return the seconds between volumes, and the fraction of them at which a volume stands."""
    try:
        sidecar: dict[str, Any] = json.loads(path.read_bytes())
        t_r = float(sidecar["RepetitionTime"])
        if sidecar.get("SliceTimingCorrected") and "StartTime" in sidecar:
            time = float(sidecar["StartTime"])
        elif "DelayTime" in sidecar or "AcquisitionDuration" not in sidecar:
            # A sparse run is silent for DelayTime after each volume.
            time = (t_r - float(sidecar.get("DelayTime") or 0)) / 2
        else:
            # Some converters give the duration of the whole run under this name.
            time = min(float(sidecar["AcquisitionDuration"]), t_r) / 2
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} must be JSON with a RepetitionTime, and times in seconds ({error!r}). Runs "
            "with uneven VolumeTiming are not supported."
        ) from error
    if not 0 <= time < t_r:
        raise ValueError(
            f"By the StartTime or DelayTime in {path}, a volume is acquired {time:g} s into a "
            f"RepetitionTime of {t_r:g} s. All three must be in seconds."
        )
    return t_r, time / t_r


def _read_confounds(image: Path, columns: list[str]) -> pd.DataFrame | None:
    if not columns:
        return None
    endings = "desc-confounds_timeseries.tsv", "desc-confounds_regressors.tsv"
    path = _sibling(image, *endings, spatial=False)
    values = read_table(path, required=columns, numeric=columns)[columns].to_numpy(float, copy=True)
    values[:1] = np.nan_to_num(values[:1])
    return pd.DataFrame(values, columns=columns)
