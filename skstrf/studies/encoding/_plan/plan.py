"""A study file that has passed its checks, and what follows from it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline

from .... import _trf
from ....features import TrialScaler
from .._data import Recordings
from .._predictors import Predictor, join_frames
from .._scaling import BalancedScaler
from .._study_file import ESTIMATORS, Study
from .._words import counted, describe_error
from .summary import describe_plan

if TYPE_CHECKING:
    from mne import Info

# With fewer, holding one out leaves no two stimuli between which to choose a penalty.
_FEWEST_STIMULI = 3


@dataclass
class Plan:
    """A study file that has passed its checks.

    Attributes
    ----------
    study : Study
        The file's tables, with their defaults.
    predictors : dict
        Those that a model needs. The columns of ``X`` are those of ``used``, in its order.
    headers : DataFrame
        For each subject who can be read, the counts of trials, stimuli, minutes and channels, and
        the seconds of the longest trial.
    faults : dict
        The error of each subject who cannot.
    stimuli : dict
        For each subject, a number for each trial. Trials that share any sound have the same.
    notes : list of str
        What the readers warned of.
    trf : estimator or None
        If a program sets one, it takes the place of the kind in ``[estimator]``.
    """

    path: Path
    study: Study
    recordings: Recordings
    predictors: dict[str, Predictor] = field(default_factory=dict)
    headers: pd.DataFrame = field(default_factory=pd.DataFrame)
    infos: dict[str, "Info"] = field(default_factory=dict)
    faults: dict[str, Exception] = field(default_factory=dict)
    design: pd.DataFrame = field(default_factory=pd.DataFrame)
    stimuli: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    trf: BaseEstimator | None = None

    @property
    def table(self) -> pd.DataFrame:
        """The trials of the subjects who can be read."""
        return self.recordings.data.select(list(self.headers.index)).table

    @property
    def folder(self) -> Path:
        """The output folder."""
        return self.path.parent / Path(self.study.output).expanduser()

    @property
    def backward(self) -> bool:
        """Whether the predictors are decoded from the recording."""
        return self.study.estimator.direction == "backward"

    @property
    def used(self) -> list[Predictor]:
        """The predictors that a model names."""
        named = {name for names in self.study.models.values() for name in names}
        return [predictor for name, predictor in self.predictors.items() if name in named]

    @property
    def in_time(self) -> bool:
        """Whether blocks of time are held out, and not whole stimuli."""
        spec = self.study.validation
        too_few = self.headers["stimuli"].min() < _FEWEST_STIMULI
        return spec.hold_out == "time" or (spec.hold_out == "auto" and bool(too_few))

    @property
    def folds(self) -> str:
        """The number of folds, in words. With few stimuli, each is one."""
        cv = self.study.validation.cv
        return counted(cv if self.in_time else self.headers["stimuli"].clip(upper=cv), "fold")

    @property
    def shown(self) -> list[str]:
        """The models whose kernels are reported: by default those that no other extends."""
        models = {name: set(names) for name, names in self.study.models.items()}
        largest = [
            name for name, own in models.items() if not any(own < m for m in models.values())
        ]
        return self.study.kernels.models or largest

    @property
    def refits(self) -> list[str]:
        """The models whose kernels come from one penalty for all subjects."""
        searched = self.study.estimator.kind in ("ridge", "banded") and not self.backward
        return self.shown if searched and self.study.kernels.alpha != "own" else []

    def owners(self) -> list[Predictor]:
        """Return the predictor of each column of ``X``."""
        return [predictor for predictor in self.used for _ in predictor.columns]

    def columns(self, model: str) -> list[int]:
        """Return a model's columns of ``X``."""
        return [
            i for i, owner in enumerate(self.owners()) if owner.name in self.study.models[model]
        ]

    def window(self, model: str) -> list[Any]:
        """Return ``tmin`` and ``tmax``: numbers, or one for each column of ``X``."""
        ends = []
        for key in ("tmin", "tmax"):
            own = [getattr(owner.spec, key) for owner in self.owners()]
            usual = getattr(self.study.estimator, key)
            each = np.array([usual if v is None else v for v in own], float)
            distinct = set(each[self.columns(model)].tolist())
            ends.append(distinct.pop() if len(distinct) == 1 else each)
        return ends

    def load(
        self, subject: str, predictors: list[Predictor]
    ) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
        """Return ``X`` and ``y`` for each of a subject's trials."""
        y, trials = self.recordings.load(subject), self.recordings.trials(subject)
        return [join_frames(predictors, *pair) for pair in zip(trials, map(len, y), strict=True)], y

    def scaler(self, model: str) -> TrialScaler:
        """Build the step that standardises a model's columns."""
        if not self.study.estimator.balance:
            return TrialScaler()
        return BalancedScaler([len(self.owners()[i].columns) for i in self.columns(model)])

    def estimator(self, model: str) -> Pipeline:
        """Build a model's estimator, for all columns of ``X``."""
        owners = np.array([owner.name for owner in self.owners()])
        bands = {p.name: np.flatnonzero(owners == p.name).tolist() for p in self.used}
        if self.trf is not None:
            own = clone(self.trf)
            if isinstance(own, _trf.BayesianTRF) and own.bands is None:
                own.set_params(bands=bands)
            return make_pipeline(self.scaler(model), own)
        spec, (tmin, tmax) = self.study.estimator, self.window(model)
        options = dict(spec.options)
        if spec.kind in ("ridge", "banded"):
            # Pearson r would leave the size of the kernels to chance.
            options.setdefault("scoring", "fve")
        if self.backward:
            tmin, tmax, options["nan_policy"] = -tmax, -tmin, "omit"
        elif spec.kind in ("banded", "bayesian"):
            options["bands"] = bands
        trf = getattr(_trf, ESTIMATORS[spec.kind])(tmin, tmax, self.recordings.sfreq, **options)
        return make_pipeline(self.scaler(model), trf)

    def describe(self) -> str:
        """State the data and the work ahead, so that a person can verify them."""
        return describe_plan(self)

    def list_faults(self) -> list[str]:
        """Give each distinct fault once, with the subjects who have it."""
        subjects: dict[str, list[str]] = {}
        for subject, error in self.faults.items():
            subjects.setdefault(describe_error(error), []).append(subject)
        return [f"{', '.join(names)}: {message}" for message, names in subjects.items()]

    def describe_faults(self) -> list[str]:
        """Name the subjects who will be left out, with the reasons."""
        return [f"Left out    {line}" for line in self.list_faults()]
