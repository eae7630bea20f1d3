"""A study file that has passed its checks, and what follows from it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline

from .... import _trf
from ...._storage import fingerprint
from ....features import TrialScaler
from .._data import INTRACRANIAL, Recordings
from .._predictors import Predictor, join_frames
from .._scaling import BalancedScaler
from .._study_file import ESTIMATORS, Study
from .._words import describe_error
from .questions import Questions
from .summary import describe_plan

if TYPE_CHECKING:
    from mne import Info

# With fewer, holding one out leaves no two stimuli between which to choose a penalty.
_FEWEST_STIMULI = 3

#: A condition: a level of each factor that varies within subjects.
Cell = tuple[str, ...]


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
    labels, lengths : dict
        For each subject, a name for each trial's stimulus that holds across subjects; and by that
        name, its number of samples.
    levels, trial_cells : dict
        The levels of each factor that varies within subjects, and each subject's trials' levels.
    is_test : dict
        For each subject, which trials are test trials. Empty without ``[validation] test``.
    digest : callable
        Digests a file, once.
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
    labels: dict[str, list[str]] = field(default_factory=dict)
    lengths: dict[str, int] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    trial_cells: dict[str, list[Cell]] = field(default_factory=dict)
    is_test: dict[str, np.ndarray] = field(default_factory=dict)
    digest: Callable[[Path], str] = fingerprint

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
    def intracranial(self) -> bool:
        """Whether all channels are electrodes in or on the brain."""
        return all(set(info.get_channel_types()) <= INTRACRANIAL for info in self.infos.values())

    @property
    def is_fmri(self) -> bool:
        """Whether the recordings are fMRIPrep's."""
        return self.study.data.format == "fmriprep"

    @property
    def voxelwise(self) -> bool:
        """Whether the channels are voxels or vertices, whose results are maps and no tables."""
        return self.is_fmri and not self.study.data.atlas

    @property
    def used(self) -> list[Predictor]:
        """The predictors that a model or the decoding names."""
        named = {*chain(*self.study.models.values()), *self.study.decoding.attention}
        return [predictor for name, predictor in self.predictors.items() if name in named]

    def of_model(self, model: str) -> list[Predictor]:
        """Return a model's predictors, in the order of their columns."""
        return [predictor for predictor in self.used if predictor.name in self.study.models[model]]

    def holds_out_time(self, n_stimuli: int) -> bool:
        """Tell whether blocks of time are held out of so many stimuli, and not whole ones."""
        hold_out = self.study.validation.hold_out
        if self.study.validation.test:
            return False
        return hold_out == "time" or (hold_out == "auto" and n_stimuli < _FEWEST_STIMULI)

    def count_stimuli(self, subject: str) -> int:
        """Count a subject's different stimuli in the condition that has the fewest."""
        heard = set(zip(self.trial_cells[subject], self.stimuli[subject], strict=True))
        counts = Counter(cell for cell, _ in heard if cell in (self.cells or [()]))
        return min(counts.values(), default=0)

    def in_time(self, subject: str) -> bool:
        """Tell whether a subject's folds are blocks of time. Nobody else has a say in that."""
        return self.holds_out_time(self.count_stimuli(subject))

    @property
    def within(self) -> list[str]:
        """The factors that vary within subjects."""
        return list(self.levels)

    @property
    def cells(self) -> list[Cell]:
        """The conditions: each combination of those factors' levels."""
        return list(product(*self.levels.values())) if self.levels else []

    @property
    def within_effects(self) -> list[str]:
        """Each of those factors, and their interaction."""
        return [*self.within, *[":".join(self.within)] * (len(self.within) > 1)]

    @property
    def effects(self) -> list[str]:
        """All that is tested on scores, kernels and peaks. A colon marks an interaction."""
        groups = [name for name in self.design if name in self.study.statistics.groups]
        mixed = [f"{effect}:{group}" for group in groups for effect in self.within_effects]
        return [*self.design, *self.within_effects, *mixed]

    @cached_property
    def conditions_differ(self) -> bool:
        """Whether any subject had other stimuli in one condition than in another."""
        for subject, cells in self.trial_cells.items() if self.within else ():
            heard: dict[Cell, set[tuple[str, ...]]] = {}
            for cell, trial in zip(cells, self.recordings.trials(subject), strict=True):
                heard.setdefault(cell, set()).add(
                    tuple(p.digest(p.record(trial)) for p in self.used)
                )
            if len({frozenset(heard[cell]) for cell in self.cells if cell in heard}) > 1:
                return True
        return False

    def extends(self, model: str, other: str) -> bool:
        """Tell whether a model has all of another's predictors, and more."""
        return set(self.study.models[model]) > set(self.study.models[other])

    @property
    def baselines(self) -> dict[str, str]:
        """The model from which each one's gain is measured. Backward models have no gain."""
        given, names = self.study.validation.baseline, list(self.study.models)
        if self.backward or isinstance(given, dict):
            return given if isinstance(given, dict) and not self.backward else {}
        if given:
            return {name: given for name in names if name != given}
        return dict(zip(names[1:], names, strict=False))

    @property
    def largest(self) -> list[str]:
        """The models that no other extends."""
        models = self.study.models
        return [name for name in models if not any(self.extends(other, name) for other in models)]

    @property
    def shown(self) -> list[str]:
        """The models whose kernels are reported."""
        return self.study.kernels.models or self.largest

    @property
    def pairs(self) -> list[tuple[str, str, str]]:
        """Each model and two of its predictors whose kernels are compared."""
        attention = self.study.decoding.attention
        pairs = self.study.kernels.contrasts or [[attention[0], name] for name in attention[1:]]
        models = self.study.models
        return [(m, a, b) for m in self.shown for a, b in pairs if {a, b} <= set(models[m])]

    @property
    def layered(self) -> list[tuple[str, Predictor]]:
        """Each model that is shown, with each of its predictors that has several layers."""
        return [(model, p) for model in self.shown for p in self.of_model(model) if p.layers]

    @cached_property
    def questions(self) -> Questions:
        """The tests of predictors."""
        return Questions(self)

    def channels_of(self, predictor: str) -> list[str]:
        """Return the channels that the file names for a predictor. A region stands for its own."""
        given = self.study.kernels.channels or []
        names = given.get(predictor, []) if isinstance(given, dict) else given
        return [c for n in np.atleast_1d(names).tolist() for c in self.study.regions.get(n, [n])]

    def peaks_of(self, predictor: str) -> dict[str, list[Any]]:
        """Return a predictor's own windows, or else those for all."""
        given = self.study.kernels.peaks or {}
        common = {name: window for name, window in given.items() if isinstance(window, list)}
        return own if isinstance(own := given.get(predictor), dict) else common

    @property
    def refits(self) -> list[str]:
        """The models whose kernels come from one penalty for all subjects."""
        searched = self.study.estimator.kind in ("ridge", "banded") and not self.backward
        searched &= not self.voxelwise
        searched &= not self.study.validation.pool
        return self.shown if searched and self.study.kernels.alpha != "own" else []

    def owners(self) -> list[Predictor]:
        """Return the predictor of each column of ``X``."""
        return [predictor for predictor in self.used for _ in predictor.columns]

    def columns(self, model: str) -> list[int]:
        """Return a model's columns of ``X``."""
        return [
            i for i, owner in enumerate(self.owners()) if owner.name in self.study.models[model]
        ]

    def ends(self) -> list[np.ndarray]:
        """Return ``tmin`` and ``tmax`` for each column of ``X``."""
        specs = [(owner.spec, self.study.estimator) for owner in self.owners()]
        return [
            np.array(
                [next(v for s in pair if (v := getattr(s, key)) is not None) for pair in specs],
                float,
            )
            for key in ("tmin", "tmax")
        ]

    def window(self, model: str) -> list[Any]:
        """Return ``tmin`` and ``tmax``: numbers, or one for each column of ``X``."""
        distinct = [(each, set(each[self.columns(model)].tolist())) for each in self.ends()]
        return [own.pop() if len(own) == 1 else each for each, own in distinct]

    def count_weights(self, model: str) -> np.ndarray:
        """Count each subject's weights for one channel, or for one decoded column."""
        tmin, tmax = (
            np.rint(ends[self.columns(model)] * self.recordings.sfreq) for ends in self.ends()
        )
        n_lags, channels = tmax - tmin + 1, self.headers["channels"].to_numpy()
        return n_lags[0] * channels if self.backward else np.full(len(channels), n_lags.sum())

    def load(
        self, subject: str, predictors: list[Predictor]
    ) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
        """Return ``X`` and ``y`` for each of a subject's trials."""
        y, trials = self.recordings.load(subject), self.recordings.trials(subject)
        X = [join_frames(predictors, *pair) for pair in zip(trials, map(len, y), strict=True)]
        # Weights and predictions take the type of X.
        return [x.astype(np.float32) for x in X] if self.voxelwise else X, y

    def scaler(self, model: str) -> TrialScaler:
        """Build the step that standardises a model's columns."""
        if not self.study.estimator.balance:
            return TrialScaler()
        # Numbered within the model, so that its stored fit holds when other models change.
        names = np.array([owner.name for owner in self.owners()])[self.columns(model)]
        return BalancedScaler(np.unique(names, return_inverse=True)[1].tolist())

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
        options = ({"search": "fast"} if spec.kind in ("ridge", "banded") else {}) | spec.options
        if self.voxelwise and spec.kind == "ridge":
            options.setdefault("alpha_per_target", True)
        if self.backward:
            tmin, tmax, options["nan_policy"] = -tmax, -tmin, "omit"
        elif spec.kind in ("banded", "bayesian"):
            options["bands"] = bands
        trf = getattr(_trf, ESTIMATORS[spec.kind])(tmin, tmax, self.recordings.sfreq, **options)
        return make_pipeline(self.scaler(model), trf)

    def kernel_estimator(self, model: str, n_times: int) -> Pipeline:
        """Build a ridge model that shrinks every subject's kernel alike, and little.

        The penalty that predicts one subject best blurs peaks that the mean of many could show,
        and blurs them more in noisier subjects, which would pass for a difference between groups.
        """
        given = self.study.estimator.options
        options = {name: given[name] for name in ("basis", "padding") if name in given}
        alpha = float(self.study.kernels.alpha) * n_times
        tmin, tmax = self.window(model)
        trf = _trf.RidgeTRF(tmin, tmax, self.recordings.sfreq, alpha=alpha, **options)
        return make_pipeline(self.scaler(model), trf)

    def decoder(self) -> Pipeline:
        """Build the backward model that tells the attended talker."""
        spec, sfreq = self.study.estimator, self.recordings.sfreq
        trf = _trf.RidgeTRFCV(-spec.tmax, -max(spec.tmin, 0), sfreq, nan_policy="omit")
        return make_pipeline(TrialScaler(), trf)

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
