"""Open the data set that ``[data]`` describes, and prepare one subject's signal at a time."""

import inspect
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ... import features, io
from ..._inputs import check_positions
from ..._utils import brief, mean_of_scored
from ._study_file import DataKeys, suggest

if TYPE_CHECKING:
    from mne import Info

#: The types of channel whose names mean other places in each subject.
INTRACRANIAL = {"ecog", "seeg", "dbs"}
#: For each type of channel, its customary unit, and the factor from MNE's.
SCALES = {"mag": ("fT", 1e15), "grad": ("fT/cm", 1e13)}
SCALES["bold"] = "s.d.", 1.0
SCALES |= dict.fromkeys(["eeg", *INTRACRANIAL], ("µV", 1e6))


class Trial(NamedTuple):
    """What is known of a trial without its signal.

    ``row`` is its row of the table. ``record`` may have ``audio`` and ``events``. ``frames`` are a
    CND folder's features.
    """

    row: Mapping[str, Any]
    record: Mapping[str, Any]
    frames: pd.DataFrame | None = None

    @property
    def duration(self) -> float:
        """Its length in seconds."""
        return float(self.row["duration"])

    @property
    def sound(self) -> str | None:
        """The name of what was played."""
        return None if pd.isna(name := self.row.get("sound")) else str(name)


class Recordings:
    """The recordings of the table ``[data]``, whose paths are relative to ``base``."""

    def __init__(self, spec: DataKeys, base: Path) -> None:
        self.spec, self.root = spec, base / Path(spec.path).expanduser()
        if not self.root.is_dir():
            raise FileNotFoundError(f"There is no folder {self.root}. Correct path.")
        if spec.amplitude and (spec.band or not spec.sfreq):
            raise ValueError("amplitude takes the place of band, and needs sfreq for its output.")
        #: The channels whose mean is the reference. They need not be analysed themselves.
        self.references = [] if spec.reference == ["average"] else spec.reference or []
        self.data, self.excluded = self._open(base), list[str]()
        if spec.exclude:
            everyone = self.data.subjects
            self.excluded = io.select_subjects(spec.exclude, everyone, "exclude: the study")
            if not (rest := [subject for subject in everyone if subject not in self.excluded]):
                raise ValueError("exclude leaves no subject. Shorten it.")
            self.data = self.data.select(rest)
        self.subjects, self.stimuli = self.data.subjects, self.data.stimuli
        self.sfreq = float(spec.sfreq or self.data.sfreq)
        self.participants, self._trials = self.data.participants, dict[str, list[Trial]]()
        self.bad = {s: np.atleast_1d(v).tolist() for s, v in self._own("bad_channels", []).items()}
        self.delays: dict[str, float] = self._own("trigger_delay", 0.0)

    def _open(self, base: Path) -> io.Dataset:
        """Pass the reader each key that it has an argument for."""
        spec = self.spec
        # An average reference is that of the whole cap, however few channels are analysed.
        others = ["data"] if spec.reference == ["average"] else self.references
        picks = list(dict.fromkeys([*(spec.channels or ["data"]), *others]))
        options: dict[str, Any] = vars(spec) | {"picks": picks, "external": bool(self.references)}
        for name in ("stimuli", "participants", "trials", "mask", "atlas"):
            options[name] = options[name] and base / Path(options[name]).expanduser()
        if spec.amplitude:
            options["sfreq"] = None
        reader = getattr(io, f"read_{spec.format}")
        known = inspect.signature(reader).parameters
        return reader(self.root, **{name: options[name] for name in options if name in known})

    def _own(self, key: str, default: object) -> dict[str, Any]:
        """Return each subject's value of a key, which is one for all or a table by subject."""
        given, known = getattr(self.spec, key), [*self.subjects, *self.excluded]
        if not isinstance(given, dict):
            return dict.fromkeys(self.subjects, given)
        named = {io.select_subjects(k, known, f"{key}: the study")[0]: v for k, v in given.items()}
        return dict.fromkeys(self.subjects, default) | named

    def trials(self, subject: str) -> list[Trial]:
        """Read a subject's headers."""
        if subject in self._trials:
            return self._trials[subject]
        trials = []
        for row, x in zip(
            self.data.trials[subject].to_dict("records"), self.data.X[subject], strict=True
        ):
            trial = Trial(row, {}, x) if isinstance(x, pd.DataFrame) else Trial(row, x)
            if trial.frames is not None and trial.sound:
                trial = trial._replace(record={"audio": self.data.find_sound(trial.sound)})
            trials.append(trial)
        # A CND folder's features are too large to keep for everyone.
        if self.spec.format != "cnd":
            self._trials[subject] = trials
        return trials

    def info(self, subject: str) -> "Info":
        """Describe the channels that are analysed."""
        if self.spec.format == "fmriprep":
            return self.data.infos[subject]
        import mne

        info, spec = self.data.infos[subject].copy(), self.spec
        where = f"The recording of {subject}"
        kinds = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
        # The other readers have chosen the channels already, by name or by type.
        named = [name for name in spec.channels or [] if name in kinds or spec.format == "cnd"]
        # A bad channel that is not among those chosen was not read, and does no harm.
        lowered = {name.lower() for name in kinds}
        bad = [name for name in self.bad[subject] if not spec.channels or name.lower() in lowered]
        for name in [n for n in (*self.references, *named, *bad) if n not in kinds]:
            raise ValueError(f"{where} has no channel {name!r}. {suggest(name, kinds)}")
        # CND's external channels come last, and serve only as a reference.
        own = list(kinds)[:1] if spec.format == "cnd" else kinds.keys() - self.references
        analysed = {kinds[name] for name in named or own}
        analysed = analysed & set(spec.channels or ()) or analysed
        chosen = named or [name for name in kinds if kinds[name] in analysed]
        is_mixed = len(analysed) > 1 and not analysed <= INTRACRANIAL and spec.format != "cnd"
        if is_mixed and (spec.reference or not analysed <= {"mag", "grad", "eeg"}):
            raise ValueError(
                f"{where} has channels of the types {sorted(analysed)}, which share no reference "
                f'or test. Choose one in [data], as in channels = "{kinds[chosen[0]]}".'
            )
        info = mne.pick_info(info, mne.pick_channels(info.ch_names, chosen), verbose="error")
        if spec.montage:
            try:
                info.set_montage(spec.montage, match_case=False, verbose="error")
            except ValueError as error:
                raise ValueError(f"{where} does not fit montage: {brief(str(error))}") from error
        if spec.interpolate:
            try:
                check_positions(info)
            except ValueError as error:
                raise ValueError(f"{where} lacks positions to interpolate. Set montage.") from error
        return info

    def load(self, subject: str) -> list[pd.DataFrame]:
        """Read a subject's trials: referenced, at the study's rate, and aligned with the sound."""
        if self.spec.format == "fmriprep":
            return list(self.data.y[subject])
        spec, info, trials = self.spec, self.info(subject), []
        names, weights = info.ch_names, cache(partial(_interpolation_weights, info))
        read, kinds = self.data.infos[subject], set(info.get_channel_types())
        alike = zip(read.ch_names, read.get_channel_types(), strict=True)
        unanalysed = [name for name, kind in alike if kind in kinds and name not in names]
        delay = round(self.delays[subject] * self.sfreq)
        for trial in self.data.y[subject]:
            trial.loc[:, trial.columns.isin(self.bad[subject])] = np.nan
            signal = trial[names].to_numpy(copy=True)
            if spec.interpolate and 0 < (bad := np.isnan(signal).all(axis=0)).sum() < len(names):
                signal[:, bad] = signal[:, ~bad] @ weights(tuple(np.flatnonzero(bad)))[:, ~bad].T
            if spec.reference == ["average"]:
                every = np.hstack([signal, trial[unanalysed].to_numpy()])
                signal -= mean_of_scored(every, axis=1)[:, None]
            elif self.references:
                signal -= trial[self.references].to_numpy().mean(axis=1, keepdims=True)
            if spec.amplitude:
                band = spec.amplitude[0], spec.amplitude[1]
                step = features.BandEnvelope(self.data.sfreq, self.sfreq, band=band)
                signal = step.fit_transform(signal)
            frame = pd.DataFrame(signal, columns=names, copy=False)
            trials.append(frame.shift(delay) if delay else frame)
        return trials


def _interpolation_weights(info: "Info", bad: tuple[int, ...]) -> np.ndarray:
    """Return the weights (n_bad, n_channels) by which MNE fills in bad channels."""
    import mne

    identity = mne.io.RawArray(np.eye(len(info.ch_names)), info.copy(), verbose="error")
    identity.info["bads"] = [info.ch_names[index] for index in bad]
    return identity.interpolate_bads(verbose="error").get_data(list(bad))
