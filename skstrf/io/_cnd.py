"""Read a folder in the Continuous-event Neural Data (CND) format."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._engine import n_frames
from .._inputs import object_array
from .._utils import brief, check_flag
from ._matlab import as_list, as_signal, cell_rows, eeglab_info, read_struct, struct_list
from ._resampling import Resampler
from ._subjects import Reader, as_dataset, select_subjects

# A recording may stop this many seconds before its stimulus does. It may run on for the larger of
# so many seconds and so large a share. Anything more means that the two do not belong together.
_MOST_SHORTER, _MOST_LONGER, _LONGER_SHARE = 0.1, 5.0, 0.1


@dataclass(frozen=True)
class _Stimuli:
    """A stimulus file: the trials' features, each feature set's columns, and the trials' labels."""

    trials: list[np.ndarray]
    features: dict[str, list[str]]
    labels: pd.DataFrame
    sfreq: float


@dataclass(frozen=True)
class _Subject:
    """A subject's file. A trial that was not recorded is empty."""

    trials: list[np.ndarray]
    padding: np.ndarray
    info: Any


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


def _read_stimuli(path: Path) -> _Stimuli:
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
    return _Stimuli(trials, features, _labels(stim, len(trials), path), stim["fs"])


def _read_subject(path: Path, external: bool) -> _Subject:
    eeg = read_struct(path, ["eeg", "neural"], ["data", "fs"])

    def signals(struct: dict[str, Any]) -> list[np.ndarray]:
        cells = enumerate(as_list(struct["data"]), start=1)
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
    padding = np.ravel(eeg.get("paddingStartSample", []))
    if padding.size not in (0, 1, len(trials)) or (padding < 0).any():
        raise ValueError(f"{path}: paddingStartSample must be a count of samples; got {padding}.")
    padding = np.broadcast_to(np.rint(padding) if padding.size else 0, len(trials)).astype(int)
    return _Subject(trials, padding, eeglab_info(eeg, widths.pop(), extra, path))


class _Folder(Reader):
    def __init__(self, paths: dict[str, Path], resampler: Resampler, external: bool) -> None:
        super().__init__(paths, resampler.sfreq)
        self.paths, self.resampler, self.external = paths, resampler, external

    def files(self, subject: str) -> list[Path]:
        path = self.paths[subject]
        own, shared = (path.with_name(f"dataStim{n}.mat") for n in (subject[3:], ""))
        if not (own.is_file() or shared.is_file()):
            raise FileNotFoundError(
                f"{path} has no stimuli: put {shared.name} or {own.name} beside it."
            )
        return [path, own if own.is_file() else shared]

    def stimuli(self, subject: str) -> _Stimuli:
        return self.remember("stimuli", self.files(subject)[1], _read_stimuli)

    def _pair(self, subject: str) -> tuple[_Subject, pd.DataFrame]:
        """Read a subject, and tabulate the trials that were recorded."""
        stimuli, (path, stimulus_path) = self.stimuli(subject), self.files(subject)
        data = _read_subject(path, self.external)
        if len(data.trials) != len(stimuli.trials):
            raise ValueError(
                f"{path} has {len(data.trials)} trials, but {stimulus_path} has "
                f"{len(stimuli.trials)}. Keep an empty cell for a trial that was not recorded."
            )
        native = data.info["sfreq"]
        rates = {native, stimuli.sfreq, self.sfreq or native}
        if not self.resampler.sfreq and len(rates) > 1:
            raise ValueError(
                f"{path} is sampled at {native:g} Hz, but {stimulus_path.name} or the first "
                f"subject at {max(rates - {native}):g} Hz. Correct fs, or give sfreq to resample."
            )
        heard = np.array([len(trial) for trial in stimuli.trials]) / stimuli.sfreq
        present = np.array([trial.size > 0 for trial in data.trials])
        recorded = (np.array([len(trial) for trial in data.trials]) - data.padding) / native
        longest = heard + np.maximum(_MOST_LONGER, _LONGER_SHARE * heard) + data.padding / native
        shortest = heard - max(_MOST_SHORTER, 2 / native)
        if (wrong := present & ((recorded < shortest) | (recorded > longest) | (heard == 0))).any():
            trial = int(wrong.argmax())
            raise ValueError(
                f"Trial {trial + 1} lasts {recorded[trial]:.2f} s in {path}, but "
                f"{heard[trial]:.2f} s in {stimulus_path}. Check paddingStartSample and each fs, "
                "and that both have the trials in the same order, with time down the rows."
            )
        table = stimuli.labels.assign(duration=np.minimum(heard, recorded), file=str(path))
        return data, table[present]

    def _subject(self, subject: str) -> tuple[_Subject, pd.DataFrame]:
        return self.remember("subject", subject, self._pair)

    def _frames(
        self, subject: str, trials: Any, starts: Any, native: float, names: Any, how: Resampler
    ) -> np.ndarray:
        frames = []
        for index, duration in self._subject(subject)[1]["duration"].items():
            n_times = n_frames(duration, 1, how.rate(native))
            signal = how(trials[index], native, starts[index], n_times)
            frames.append(pd.DataFrame(signal, columns=names, copy=True))
        return object_array(frames)

    def X(self, subject: str) -> np.ndarray:
        stimuli, unfiltered = self.stimuli(subject), replace(self.resampler, low=None, high=None)
        names = [name for columns in stimuli.features.values() for name in columns]
        starts = [0] * len(stimuli.trials)
        return self._frames(subject, stimuli.trials, starts, stimuli.sfreq, names, unfiltered)

    def y(self, subject: str) -> np.ndarray:
        data = self._subject(subject)[0]
        native, names = data.info["sfreq"], data.info.ch_names
        return self._frames(subject, data.trials, data.padding, native, names, self.resampler)

    def trials(self, subject: str) -> pd.DataFrame:
        table = self._subject(subject)[1]
        return table.assign(trial=table.index + 1).reset_index(drop=True)

    def groups(self, subject: str) -> np.ndarray | None:
        trials = self.trials(subject)
        return trials["stimulus"].to_numpy() if "stimulus" in trials else None

    def infos(self, subject: str) -> Any:
        return self.resampler.info(self._subject(subject)[0].info)


def read_cnd(
    folder: str | os.PathLike[str],
    *,
    subjects: Any = None,
    sfreq: float | None = None,
    band: Sequence[float | None] | None = None,
    external: bool = False,
) -> Bunch:
    """Read a CND folder of MATLAB files, version 7 or 7.3, one subject at a time.

    Each recording loses its padding and is cropped to its stimulus. A trial whose cell is empty is
    left out. See :doc:`/topics/files`.

    Parameters
    ----------
    folder : str or Path
        It holds ``dataSub<N>.mat``, and ``dataStim.mat`` or a ``dataStim<N>.mat`` for each. They
        may be in a folder ``dataCND`` inside it.
    subjects : sequence of str or int, optional
        Such as ``"Sub1"`` or ``1``. By default all.
    sfreq : float, optional
        Resample the recordings and the features to this rate in Hz.
    band : (low, high), optional
        Filter the recordings to this band in Hz, with MNE's zero-phase FIR filter. Either edge may
        be None.
    external : bool, default=False
        Whether external channels, such as the mastoids, follow the others in ``y``.

    Returns
    -------
    Bunch
        The first six are mappings from subjects such as ``"Sub1"``. They read a subject's files
        when asked, and a fault in those is raised then.

        X
            A DataFrame (n_times, n_features) for each trial. A feature set of several columns
            gives ``name_0``, ``name_1`` and so on.
        y
            A DataFrame (n_times, n_channels) for each trial, in the file's units.
        groups
            Each trial's ``stimIdxs``, or None.
        trials
            A table of each trial's ``stimulus``, ``condition``, ``duration`` in seconds, ``file``
            and number there, ``trial``.
        infos
            The ``mne.Info`` of the columns of ``y``, with the positions of ``chanlocs``.
        files
            The paths of the subject's two files.
        sfreq : float
            The rate of ``X`` and ``y`` in Hz.
        info : mne.Info
            That of the first subject.
        participants : DataFrame
            Indexed by subject, with the columns of a ``participants.tsv`` in the folder.
        features : dict
            The columns of each feature set.
    """
    check_flag(external, "external")
    root = Path(folder).expanduser().absolute()
    paths = [*root.glob("dataSub*.mat")] or [*root.glob("dataCND/dataSub*.mat")]
    paths = [path for path in paths if re.fullmatch(r"dataSub\d+", path.stem)]
    if not paths:
        raise FileNotFoundError(
            f"{root} has no file such as dataSub1.mat. Give the folder that holds them."
        )
    found = {path.stem[4:]: path for path in sorted(paths, key=lambda path: int(path.stem[7:]))}
    chosen = {name: found[name] for name in select_subjects(subjects, list(found), str(root))}
    reader = _Folder(chosen, Resampler.of(sfreq, band), external)
    tables = [place / "participants.tsv" for place in (paths[0].parent, root)]
    data = as_dataset(reader, next(filter(Path.is_file, tables), None))
    data.features = reader.latest("stimuli").features
    return data
