"""Find, parse and pair the files of the Continuous-event Neural Data (CND) format.

::

    paths = find_subjects(folder)                   # {"Sub1": path, ...}, in numerical order
    stimuli = read_stimuli(stimulus_file(paths["Sub1"]))
    subject = read_subject(paths["Sub1"], external=False)
    table = pair_trials(subject, stimuli)           # a row for each trial that was recorded

A row's index ``i`` selects ``stimuli.trials[i]`` and ``subject.trials[i]``, whose sound starts at
the sample ``subject.padding[i]``. The two may differ in rate. A caller who cannot resample should
say so before `pair_trials`, which would blame a wrong ``fs`` on the lengths.
"""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._utils import brief
from ..exceptions import DataWarning
from ._channels import ELECTRODES
from ._matlab import as_list, as_signal, cell_rows, eeglab_info, read_struct, struct_list

if TYPE_CHECKING:
    import mne

# A recording may stop this many seconds before its stimulus does. It has run on if it is longer by
# both so many seconds and so large a share.
_MOST_SHORTER, _MOST_LONGER, _LONGER_SHARE = 0.1, 5.0, 0.1
# The format's own scripts save what they have preprocessed under the prefix.
_SUBJECT = re.compile(r"(?P<prefix>pre_)?data(?P<subject>Sub(?P<number>\d+))\.mat")
_VARIABLES = ["eeg", "neural", "meg", "ieeg", "ecog"]


@dataclass(frozen=True)
class Stimuli:
    """A stimulus file.

    ``trials`` are (n_times, n_features), and empty if not played. ``features`` names each feature
    set's columns. ``labels`` has a row for each trial, with ``stimulus`` and ``condition`` if the
    file states them.
    """

    path: Path
    trials: list[np.ndarray]
    features: dict[str, list[str]]
    labels: pd.DataFrame
    sfreq: float


@dataclass(frozen=True)
class Subject:
    """A subject's file.

    ``trials`` are (n_times, n_channels), and empty if not recorded. ``padding`` counts each one's
    samples before its stimulus. ``positions`` is ``origTrialPosition``, or empty.
    """

    path: Path
    trials: list[np.ndarray]
    padding: np.ndarray
    positions: np.ndarray
    info: "mne.Info"


def find_subjects(folder: Path) -> dict[str, Path]:
    """Map "Sub1" and so on to their files, which are in a folder or in its ``dataCND``.

    ``pre_dataSub<N>.mat`` is read only where there is no ``dataSub<N>.mat`` at all, so that
    preprocessed subjects are never mixed with others.
    """
    for place in (folder, folder / "dataCND"):
        names = sorted(path.name for path in place.glob("*dataSub*.mat") if path.name[0] != ".")
        matches = [match for name in names if (match := _SUBJECT.fullmatch(name))]
        if matches:
            break
    else:
        raise FileNotFoundError(
            f"{folder} has no file such as dataSub1.mat or pre_dataSub1.mat. Give the folder that "
            "holds them."
        )
    chosen = [match for match in matches if not match["prefix"]] or matches
    chosen.sort(key=lambda match: int(match["number"]))
    found = {match["subject"]: place / match[0] for match in chosen}
    known = {match[0] for match in matches if match["subject"] in found}
    if others := [name for name in names if name not in known]:
        warnings.warn(
            f"{place}: {brief(others)} are left out, because they are not named like "
            f"{chosen[0][0]}. Rename those that are subjects, and move the others away.",
            DataWarning,
            stacklevel=2,
        )
    return found


def stimulus_file(path: Path) -> Path:
    """Return the file of a subject's stimuli: their own, or else the one that all share."""
    number = path.stem.rpartition("Sub")[2]
    own, shared = (path.with_name(f"dataStim{n}.mat") for n in (number, ""))
    for candidate in (own, path.with_name(f"dataStim{int(number)}.mat"), shared):
        if candidate.is_symlink() or candidate.is_file():
            return candidate
    raise FileNotFoundError(f"{path} has no stimuli: put {shared.name} or {own.name} beside it.")


def _feature_cells(stim: dict[str, Any], n_sets: int, path: Path) -> list[list[Any]]:
    """Return the cells as [trial][feature set]."""
    cells = as_list(stim["data"])
    if cells and isinstance(cells[0], list):
        cells = [cell for trial in zip(*cells, strict=True) for cell in trial]
        n_rows = len(stim["data"])
    else:
        # A version 7.3 file, or a single row or column, comes flat: trial after trial.
        n_rows = cell_rows(path, "stim/data") or n_sets
    if not cells or n_rows != n_sets or len(cells) % n_sets:
        raise ValueError(
            f"{path}: stim.data must have a row for each of the {n_sets} entries of stim.names, "
            "and a column for each trial."
        )
    return [cells[first : first + n_sets] for first in range(0, len(cells), n_sets)]


def _labels(stim: dict[str, Any], n_trials: int, path: Path) -> pd.DataFrame:
    labels = pd.DataFrame(index=pd.RangeIndex(n_trials))
    for column, field in {"stimulus": "stimIdxs", "condition": "condIdxs"}.items():
        if (values := np.ravel(stim.get(field, []))).size not in (0, n_trials):
            raise ValueError(
                f"{path}: stim.{field} has {values.size} values, but stim.data has {n_trials} "
                "trials. Give one for each."
            )
        if values.dtype.kind == "U":
            labels[column] = values.tolist()
        elif values.dtype.kind not in "biuf" or (np.rint(values) != values).any():
            raise ValueError(f"{path}: stim.{field} must be whole numbers; got {brief(values)}.")
        elif values.size:
            labels[column] = values.astype(np.int64)
    if "condition" in labels:
        names = dict(enumerate(as_list(stim.get("condNames", [])), start=1))
        labels["condition"] = [str(names.get(index, index)) for index in labels["condition"]]
    return labels


def read_stimuli(path: Path) -> Stimuli:
    """Read a ``dataStim`` file."""
    stim = read_struct(path, ["stim"], ["data", "names", "fs"])
    names = [str(name).strip() for name in as_list(stim["names"])]
    if len(set(names)) < len(names) or not names:
        raise ValueError(f"{path}: stim.names is {names}. Give each feature set its own name.")
    trials, widths = [], None
    for number, cells in enumerate(_feature_cells(stim, len(names), path), start=1):
        parts = [as_signal(cell, f"{path}: trial {number} of stim.data") for cell in cells]
        if not any(lengths := [len(part) for part in parts]):
            trials.append(parts[0])  # it was not played
            continue
        widths = widths or [part.shape[1] for part in parts]
        uneven = np.ptp(lengths) > max(2, _MOST_SHORTER * stim["fs"]) or not min(lengths)
        if uneven or widths != [part.shape[1] for part in parts]:
            raise ValueError(
                f"{path}: in trial {number}, {names} have the shapes {[p.shape for p in parts]}. "
                "Each must be (time, columns), with one length in a trial and the same columns in "
                "all trials."
            )
        trials.append(np.hstack([part[: min(lengths)] for part in parts]))
    if widths is None:
        raise ValueError(f"{path}: every cell of stim.data is empty. Fill in the features.")
    features = {
        name: [name] if width == 1 else [f"{name}_{index}" for index in range(width)]
        for name, width in zip(names, widths, strict=True)
    }
    return Stimuli(path, trials, features, _labels(stim, len(trials), path), stim["fs"])


def _padding(eeg: dict[str, Any], n_trials: int, path: Path) -> np.ndarray:
    """Count the samples that still precede each trial's stimulus."""
    padding = np.ravel(eeg.get("paddingStartSample", []))
    is_count = padding.dtype.kind in "iuf" and (np.isfinite(padding) & (padding >= 0)).all()
    if padding.size not in (0, 1, n_trials) or not is_count:
        raise ValueError(f"{path}: paddingStartSample must be a count of samples; got {padding}.")
    # The format's scripts cut the padding and leave paddingStartSample as it was. Only the later
    # ones log that step.
    steps = " ".join(map(str, as_list(eeg.get("processingPipeline", []))))
    if not padding.any() or re.search(r"padding ?remov|remov\w* ?padding", steps, re.IGNORECASE):
        return np.zeros(n_trials, int)
    if path.name.startswith("pre_"):
        raise ValueError(
            f"{path} is preprocessed and has a paddingStartSample, but its processingPipeline does "
            "not say whether the padding was cut. If it was, set paddingStartSample to 0. If not, "
            "put the files in a folder of their own, without pre_ in their names."
        )
    return np.broadcast_to(np.rint(padding), n_trials).astype(int)


def read_subject(path: Path, external: bool = False) -> Subject:
    """Read a ``dataSub`` file.

    Channels that are not brain signal, in ``extChan`` or by their ``chanlocs``, follow the others
    if ``external``, and are left out if not.
    """
    import mne

    eeg = read_struct(path, _VARIABLES, ["data", "fs"])

    def signals(struct: dict[str, Any]) -> list[np.ndarray]:
        cells = enumerate(as_list(struct.get("data", [])), start=1)
        return [as_signal(cell, f"{path}: trial {number}") for number, cell in cells]

    trials = signals(eeg)
    if len(widths := {trial.shape[1] for trial in trials if trial.size}) != 1:
        raise ValueError(
            f"{path} has trials of {sorted(widths)} columns. Each must be (time, channels), with "
            "the same channels."
        )
    extra: list[str] = []
    for index, group in enumerate(struct_list(eeg.get("extChan"), "description") * external):
        others = signals(group)
        if [len(other) for other in others] != [len(trial) for trial in trials]:
            raise ValueError(f"{path}: extChan's trials differ from the data's. Leave it out.")
        trials = [np.hstack(pair) for pair in zip(trials, others, strict=True)]
        name = group.get("description", f"external{index}")
        extra += [f"{name}_{k}" for k in range(max(other.shape[1] for other in others))]
    info = eeglab_info(eeg, widths.pop(), extra, path)
    is_other = np.isin(info.get_channel_types(), ELECTRODES, invert=True)
    order = np.argsort(is_other, kind="stable")[: None if external else (~is_other).sum()]
    if not is_other.all() and not np.array_equal(order, range(len(is_other))):
        info = mne.pick_info(info, order)
        trials = [trial[:, order] if trial.size else trial for trial in trials]
    positions = np.ravel(eeg.get("origTrialPosition", []))
    return Subject(path, trials, _padding(eeg, len(trials), path), positions, info)


def pair_trials(subject: Subject, stimuli: Stimuli) -> pd.DataFrame:
    """Tabulate the trials that were recorded, indexed by their place in the files, from 0.

    The columns are those of ``stimuli.labels``, ``duration`` in seconds and, if the file has one
    for each trial, ``origTrialPosition``. That only records the order of presentation: the format
    has both files sorted alike.
    """
    if len(subject.trials) != len(stimuli.trials):
        raise ValueError(
            f"{subject.path} has {len(subject.trials)} trials, but {stimuli.path} has "
            f"{len(stimuli.trials)}. Keep an empty cell for a trial that was not recorded."
        )
    native = subject.info["sfreq"]
    heard = np.array([len(trial) for trial in stimuli.trials]) / stimuli.sfreq
    present = np.array([trial.size > 0 for trial in subject.trials])
    recorded = (np.array([len(trial) for trial in subject.trials]) - subject.padding) / native
    surplus = recorded - heard
    wrong = present & ((surplus < -max(_MOST_SHORTER, 2 / native)) | (heard == 0))
    # A recorder may run on. If it seems to in every trial, and not by one fixed time whatever the
    # stimulus's length, then a rate is more likely wrong.
    ran_on = surplus > np.maximum(_MOST_LONGER, _LONGER_SHARE * heard) + subject.padding / native
    is_fixed = np.ptp(surplus[present]) < _LONGER_SHARE * np.ptp(heard[present]) - 2 / native
    if ran_on[present].all() and not is_fixed:
        wrong = present
    if wrong.any():
        trial = int(wrong.argmax())
        raise ValueError(
            f"Trial {trial + 1} lasts {recorded[trial]:.2f} s in {subject.path}, but "
            f"{heard[trial]:.2f} s in {stimuli.path}. Check paddingStartSample and each fs, and "
            "that both have the trials in the same order, with time down the rows. If all that is "
            "right, crop the longer to the shorter."
        )
    table = stimuli.labels.assign(duration=np.minimum(heard, recorded))
    if len(subject.positions) == len(table):
        table["origTrialPosition"] = subject.positions
    return table[present]
