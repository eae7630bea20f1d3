"""Make the table of a folder in the Continuous-event Neural Data (CND) format."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._engine import n_frames
from .._inputs import object_array
from .._utils import check_flag
from ..exceptions import DataWarning
from . import _cnd_files
from ._dataset import Dataset, Described, Source
from ._keys import Columns, NewColumns
from ._resampling import Resampler
from ._stimuli import Stimuli, name_within
from ._subjects import Subjects, find_participants, read_participants, select_subjects
from ._table import as_table
from ._templates import Row, spell


def _frames(
    trials: list[np.ndarray], native: float, rows: pd.DataFrame, names: list[str], how: Resampler
) -> np.ndarray:
    frames = []
    for number, onset, duration in zip(rows["trial"], rows["onset"], rows["duration"], strict=True):
        n_times = n_frames(duration, 1, how.rate(native))
        signal = how(trials[number - 1], native, round(onset * native), n_times)
        frames.append(pd.DataFrame(signal, columns=names, copy=True))
    return object_array(frames)


class _Folder(Source):
    def __init__(
        self,
        paths: Mapping[str, Path],
        external: bool,
        columns: NewColumns,
        stimuli: Stimuli,
        resampler: Resampler,
        participants: pd.DataFrame,
    ) -> None:
        super().__init__(stimuli, resampler, participants)
        self.paths, self.external, self.columns = paths, external, columns

    def _features(self, subject: str) -> _cnd_files.Stimuli:
        path = _cnd_files.stimulus_file(self.paths[subject])
        return self.latest("features", path, _cnd_files.read_stimuli)

    def _signal(self, subject: str) -> _cnd_files.Subject:
        path = self.paths[subject]
        return self.latest("signal", path, lambda own: _cnd_files.read_subject(own, self.external))

    def describe(self, subject: str) -> Described:
        features, data = self._features(subject), self._signal(subject)
        native = data.info["sfreq"]
        if not self.resampler.sfreq and native != features.sfreq:
            raise ValueError(
                f"{data.path} is sampled at {native:g} Hz, but {features.path.name} at "
                f"{features.sfreq:g} Hz. Correct fs, or give sfreq to resample."
            )
        shared = {"subject": subject, "recording": name_within(data.path, [self.stimuli.root])}
        rows = []
        for index, own in _cnd_files.pair_trials(data, features).to_dict("index").items():
            row = shared | {"onset": data.padding[index] / native, "trial": index + 1} | own
            row["sound"] = self.stimuli.named_by(spell(self.stimulus(row)))
            try:
                rows.append(row | self.columns({**self.participant(subject), **row}))
            except ValueError as error:
                raise ValueError(f"{data.path}, trial {index + 1}: {error}") from error
        if not self.features:
            self.features.update(features.features)
        return Described(as_table(rows), self.resampler.info(data.info), [data.path, features.path])

    def X(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        own, unfiltered = self._features(subject), replace(self.resampler, low=None, high=None)
        names = [name for columns in own.features.values() for name in columns]
        return _frames(own.trials, own.sfreq, rows.assign(onset=0.0), names, unfiltered)

    def y(self, subject: str, rows: pd.DataFrame) -> np.ndarray:
        # The warnings were given when the subject was described.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            own = self._signal(subject)
        return _frames(own.trials, own.info["sfreq"], rows, own.info.ch_names, self.resampler)

    def stimulus(self, row: Row) -> object:
        return row.get("stimulus", row.get("trial"))

    def labels(self, rows: pd.DataFrame) -> pd.Series | None:
        return rows.get("stimulus")

    def groups(self, rows: pd.DataFrame) -> np.ndarray | None:
        sounds = list(self.stimuli.marks.values())
        if len(set(sounds)) == len(sounds):
            return rows["stimulus"].to_numpy() if "stimulus" in rows else None
        # Two of the format's stimuli are one sound.
        numbers = rows.get("stimulus", rows["trial"]).map(spell)
        return rows["sound"].fillna(numbers).to_numpy(object)


def read_cnd(
    folder: str | os.PathLike[str],
    *,
    subjects: Subjects = None,
    sfreq: float | None = None,
    band: Sequence[float | None] | None = None,
    external: bool = False,
    sounds: Mapping[str, str] | Mapping[int, str] | None = None,
    stimuli: str | os.PathLike[str] | None = None,
    participants: str | os.PathLike[str] | None = None,
    columns: Columns = None,
) -> Dataset:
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
    sounds : dict, optional
        The sound for each of ``stimIdxs``, as in ``{1: "fox.wav"}``. One that is named after its
        number needs no entry.
    stimuli : str or Path, optional
        The folder of sounds, by default ``stimuli`` in ``folder``.
    participants : str or Path, optional
        A table with the column ``participant_id``, by default ``participants.tsv`` in the folder.
    columns : dict, optional
        Further columns of the table, as for :func:`read_bids`.

    Returns
    -------
    Dataset
        A trial of ``X`` is a DataFrame (n_times, n_features), in which a feature set of several
        columns gives ``name_0``, ``name_1`` and so on. In the table, ``trial`` is the number in the
        file, ``onset`` the padding, ``stimulus`` is ``stimIdxs`` and ``condition`` the name that
        ``condIdxs`` points to.
    """
    check_flag(external, "external")
    root = Path(folder).expanduser().absolute()
    found = _cnd_files.find_subjects(root)
    names = select_subjects(subjects, list(found), str(root))
    people = read_participants(find_participants(participants, found[names[0]].parent, root), names)
    options = NewColumns(columns), Stimuli(root, stimuli, sounds), Resampler.of(sfreq, band)
    return Dataset(_Folder(found, external, *options, people), names)
