"""Recognise a folder with fMRIPrep's output, and propose the settings that suit fMRI."""

import os
from collections import Counter
from pathlib import Path

from .... import fmri, io
from ...._utils import brief
from .folder import Folder, read_folder
from .lines import data_line, key_line, line
from .sections import Predictors, model_sections

_USUAL = "derivatives/fmriprep"
# The haemodynamic response is large between these lags, in seconds.
_LAGS = 2, 8


class _Runs(io.Survey):
    """fMRIPrep's runs, named as if they lay in the raw folder, beside their events."""

    def info(self, recording: str) -> None:
        return None


def find_derivatives(folder: Path) -> tuple[Path, Path] | None:
    """Return the raw folder and fMRIPrep's, given either. EEG, MEG or iEEG goes first."""
    kinds = {p.name for pattern in ("sub-*/*/", "sub-*/ses-*/*/") for p in folder.glob(pattern)}
    if kinds & {"eeg", "meg", "ieeg"}:
        return None
    if fmri.find_runs(folder):
        folder = folder.resolve()
        return next(
            (p.parent for p in (folder, folder.parent) if p.name == "derivatives"), folder
        ), folder
    others = [folder / _USUAL, folder / "derivatives", *sorted(folder.glob("derivatives/*/"))]
    if found := next(filter(fmri.find_runs, others), None):
        return folder, found
    if "func" in kinds:
        raise FileNotFoundError(
            f"{folder} has fMRI, but {folder / 'derivatives'} has no output of fMRIPrep. Run that "
            "first, or put a link to its output folder there."
        )
    return None


def read_runs(root: Path, derivatives: Path, base: Path, *, events_only: bool) -> Folder:
    """Read the names and the events of the runs in one space."""
    runs = fmri.find_runs(derivatives)
    counts = Counter(map(fmri.space_of, runs))
    # A template allows maps of the group.
    space = max(sorted(counts), key=lambda own: (counts[own], own.startswith("MNI")))
    names = [p.relative_to(derivatives).as_posix() for p in runs if fmri.space_of(p) == space]
    files = [p.relative_to(root).as_posix() for p in sorted(root.glob("stimuli/**/*.*"))]
    folder = read_folder(root, base, events_only=events_only, found=_Runs(root, True, names, files))
    prefix = Path(os.path.relpath(derivatives, root)).as_posix()
    folder.keys |= {"format": "fmriprep", "derivatives": prefix, "space": space}
    folder.recordings, folder.events = (
        table.assign(recording=f"{prefix}/" + table["recording"].astype(str))
        for table in (folder.recordings, folder.events)
    )
    if others := sorted(set(counts) - {space}):
        folder.notes.append(("Left out", f"the spaces {brief(others)}; see space"))
    return folder


def fmri_lines() -> list[str]:
    """Offer the further keys of ``[data]``."""
    return [
        data_line("confounds", list(fmri.CONFOUNDS)),
        data_line("mask", "cortex.nii.gz", active=False),
        data_line("atlas", "atlas.nii.gz", active=False),
    ]


def _test_line(folder: Folder) -> str:
    """Propose the stories that everyone heard again, if everyone heard others too."""
    rows = folder.events[folder.events["named"].isin(folder.played)]
    rows = rows[["recording", "named"]].merge(
        folder.recordings[["recording", "subject"]], on="recording"
    )
    counts = rows.groupby(["subject", "named"]).size().unstack(fill_value=0)
    again = [name for name in counts if (counts[name] > 1).all()]
    if again and counts.drop(columns=again).any(axis=1).all():
        return key_line("validation", "test", again)
    return key_line("validation", "test", folder.played[-1:] or ["story.wav"], active=False)


def fmri_sections(folder: Folder, predictors: Predictors) -> dict[str, list[str]]:
    """Return the lines under each heading after ``[data]``."""
    # Over seconds, acoustic onsets say little that the envelope does not.
    names = [name for name in predictors.names if name != "onsets"]
    lines = [own for own in predictors.lines if not own.startswith("onsets")]
    sections = model_sections(Predictors(lines, names), [], folder.participants)
    sections = {name: own for name, own in sections.items() if not name.startswith("[kernels")}
    sections["[estimator]"] = [
        key_line("estimator", "kind", "ridge"),
        key_line("estimator", "tmin", _LAGS[0]),
        key_line("estimator", "tmax", _LAGS[1]),
        line("alpha_per_target", True, "each voxel gets its own penalty"),
    ]
    sections["[statistics]"].append(
        key_line("statistics", "correction", "fdr", "over each subject's voxels")
    )
    return sections | {"[validation]": [_test_line(folder)]}
