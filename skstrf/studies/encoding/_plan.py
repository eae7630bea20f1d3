"""Check a study file against its data without fitting, and say what running it takes."""

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from ... import _trf
from ..._formats import read_table
from ..._inputs import lag_windows
from ..._storage import fingerprint
from ..._utils import brief, progress_bar
from ...exceptions import SkstrfWarning
from ...features import TrialScaler
from ...stats import read_design
from ._file import ESTIMATORS, Problems, read_study_file, suggest
from ._kinds import KINDS
from ._predictors import Predictor, make_predictors
from ._recordings import Recordings, Trial
from ._run import describe_error, open_store
from ._words import counted, listed

# The most problems to list for one predictor. More are rarely of another kind.
_MOST_LISTED = 8
# With fewer, holding one out leaves no two stimuli between which to choose a penalty.
_FEWEST_STIMULI = 3


@dataclass
class Plan:
    """A study file that has passed its checks.

    Attributes
    ----------
    study : Bunch
        The file's tables, with their defaults.
    predictors : dict
        Those that a model needs. The columns of ``X`` are those of ``used``, in its order.
    headers : DataFrame
        For each subject who can be read, the counts of trials, stimuli, minutes and channels, and
        the seconds of the longest trial.
    faults : dict
        The error of each subject who cannot.
    """

    path: Path
    study: Bunch
    recordings: Recordings
    predictors: dict[str, Predictor] = field(default_factory=dict)
    headers: pd.DataFrame = field(default_factory=pd.DataFrame)
    infos: dict[str, Any] = field(default_factory=dict)
    faults: dict[str, Exception] = field(default_factory=dict)
    design: pd.DataFrame = field(default_factory=pd.DataFrame)
    stimuli: dict[str, np.ndarray] = field(default_factory=dict)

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
            own = [owner.spec[key] for owner in self.owners()]
            each = np.array([self.study.estimator[key] if v is None else v for v in own], float)
            distinct = set(each[self.columns(model)].tolist())
            ends.append(distinct.pop() if len(distinct) == 1 else each)
        return ends

    def estimator(self, model: str) -> Any:
        """Build a model's estimator, for all columns of ``X``."""
        spec, (tmin, tmax) = self.study.estimator, self.window(model)
        options = dict(spec.options)
        if spec.kind in ("ridge", "banded"):
            # Pearson r would leave the size of the kernels to chance.
            options.setdefault("scoring", "fve")
        if self.backward:
            tmin, tmax, options["nan_policy"] = -tmax, -tmin, "omit"
        elif spec.kind in ("banded", "bayesian"):
            owners = np.array([owner.name for owner in self.owners()])
            options["bands"] = {
                p.name: np.flatnonzero(owners == p.name).tolist() for p in self.used
            }
        trf = getattr(_trf, ESTIMATORS[spec.kind])(tmin, tmax, self.recordings.sfreq, **options)
        return make_pipeline(TrialScaler(), trf)

    def describe(self) -> str:
        """State the work ahead."""
        study, headers, sfreq = self.study, self.headers, self.recordings.sfreq
        each = [counted(headers[f"{noun}s"], noun) for noun in ("minute", "trial", "channel")]
        each.insert(2, counted(headers["stimuli"], "stimulus", "different stimuli"))
        lines = [("Subjects", f"{len(headers)}, each with {listed(each)} at {sfreq:g} Hz")]
        if self.recordings.sounds and (marks := sorted(self.recordings.unused_marks)):
            lines.append(("Other marks", f"{brief(marks, 10)}, which start no trial"))
        for predictor in self.used:
            made = f", made {counted(len(predictor.records), 'time')}" * bool(predictor.records)
            columns = counted(len(predictor.columns), "column")
            lines.append(("Predictor", f"{predictor.name}: {columns}{made}"))
        for name in study.models:
            tmin, tmax = (np.rint(end * sfreq) for end in self.window(name))
            n_lags = np.broadcast_to(tmax - tmin + 1, len(self.owners()))[self.columns(name)]
            weights = n_lags[0] * headers["channels"] if self.backward else n_lags.sum()
            output = "column" if self.backward else "channel"
            lines.append(("Model", f"{name}: {counted(weights, 'weight')} for each {output}"))
        held_out = "blocks of time" if self.in_time else "whole stimuli"
        lines.append(("Held out", f"{held_out}, in {self.folds}"))
        lines += [("Effects", listed(self.design))] if len(self.design.columns) else []
        kind = f"{study.estimator.direction} {study.estimator.kind} model"
        total = counted(len(headers) * len(study.models), kind)
        lines.append(("To fit", f"{total}, less any that are stored in {self.folder}"))
        return "\n".join(f"{label:<12}{text}" for label, text in lines)

    def describe_faults(self) -> list[str]:
        """Name the subjects who will be left out, with the reasons."""
        return [f"Left out    {line}" for line in _group_faults(self.faults)]


def _group_faults(faults: dict[str, Any]) -> list[str]:
    """Give each distinct fault once, with the subjects who have it."""
    subjects: dict[str, list[str]] = {}
    for subject, error in faults.items():
        subjects.setdefault(describe_error(error), []).append(subject)
    return [f"{', '.join(names)}: {message}" for message, names in subjects.items()]


def read_plan(path: str | os.PathLike[str], *, progress: bool = True) -> Plan:
    """Read a study file and every header that it leads to. Raise one error for all problems.

    A subject who cannot be read is a problem only if most cannot: the others can still be run.
    """
    path, problems = Path(path).expanduser(), Problems()
    study, plan = read_study_file(path, problems), None
    data = study.data
    if data.format and all(data.get(key, True) for key in ("task", "recordings")):
        with problems.caught("[data] "):
            plan = Plan(path, study, Recordings(data, path.parent))
    specs = _needed_predictors(study, plan, problems)
    if plan is None:
        problems.raise_any(path)
    assert plan is not None
    plan.predictors, context = make_predictors(
        specs, plan.recordings, path.parent, open_store(plan.folder)
    )
    _read_headers(plan, context, problems, progress)
    if len(plan.headers):
        _check_design(plan, problems)
        _check_settings(plan, problems)
    if not problems:
        with problems.caught("[estimator] "):
            _check_estimator(plan, problems)
    if problems or 2 * len(plan.faults) > len(plan.recordings.subjects):
        problems += _group_faults(plan.faults)
    problems.raise_any(path)
    return plan


def _needed_predictors(study: Bunch, plan: Plan | None, problems: Problems) -> dict[str, Bunch]:
    """Return those that models need and that can be made, each after the one it derives from."""
    sets = {} if plan is None else plan.recordings.data.get("features", {})
    known = {name: Bunch(kind="cnd", name=name, tmin=None, tmax=None, options={}) for name in sets}
    known |= study.predictors
    needed: dict[str, Bunch] = {}

    def add(name: str, where: str, within: tuple[str, ...] = ()) -> bool:
        if name in within:
            problems.append(f"{where} is made from itself. Name another predictor with of.")
        elif name not in known:
            if plan is not None or study.data.format != "cnd":
                advice = suggest(name, known) if known else ""
                problems.append(f"{where} names {name!r}, which is not in [predictors]. {advice}")
        elif (spec := known[name]).kind:
            complete = all(spec[key] for key, must in KINDS[spec.kind].keys.items() if must)
            if complete and (
                "of" not in spec or add(spec.of, f"[predictors] {name}", (*within, name))
            ):
                needed[name] = spec
        return name in needed

    for model, names in study.models.items():
        for name in names:
            add(name, f"[models] {model}")
    return needed


def _label_stimuli(trials: list[Trial], digest_of: Any) -> np.ndarray:
    """Give one number to the trials that have one stimulus, by its name or by its content."""
    names = [trial.stimulus or f"trial {trial.number}" for trial in trials]
    contents = list(names)
    for index, trial in enumerate(trials):
        if trial.frames is not None:
            contents[index] = fingerprint(trial.frames.to_numpy())
        elif "audio" in trial.record:
            # Sounds in different folders may have one name.
            contents[index] = names[index] = digest_of(trial.record["audio"])
    return min((pd.factorize(np.array(labels))[0] for labels in (contents, names)), key=np.max)


def _read_headers(plan: Plan, context: Bunch, problems: Problems, progress: bool) -> None:
    rows, found = {}, {name: Problems() for name in plan.predictors}
    for subject in progress_bar(plan.recordings.subjects, desc="Headers", enabled=progress):
        try:
            trials, info = plan.recordings.trials(subject), plan.recordings.info(subject)
            stimuli = _label_stimuli(trials, context.digest_of)
        except (ValueError, OSError) as error:
            plan.faults[subject] = ValueError(str(error))
            continue
        plan.infos[subject], plan.stimuli[subject] = info, stimuli
        seconds = [trial.duration for trial in trials]
        rows[subject] = (
            len(trials),
            stimuli.max() + 1,
            sum(seconds) / 60,
            max(seconds),
            len(info.ch_names),
        )
        context.n_stimuli = len({trial.stimulus for trial in trials})
        for name, predictor in plan.predictors.items():
            for trial in trials:
                with found[name].caught():
                    predictor.register(trial)
    columns = ["trials", "stimuli", "minutes", "longest", "channels"]
    plan.headers = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    for name, predictor in plan.predictors.items() if rows else ():
        if predictor.records or not found[name]:
            with found[name].caught():
                predictor.check(found[name])
        distinct = list(dict.fromkeys(found[name]))
        problems += [f"[predictors] {name}: {message}" for message in distinct[:_MOST_LISTED]]
        if more := distinct[_MOST_LISTED:]:
            problems.append(f"[predictors] {name}: and {len(more)} more such problems.")


def _check_design(plan: Plan, problems: Problems) -> None:
    """Take groups and covariates from the participants' table, and see that they can be tested."""
    spec, table = plan.study.statistics, plan.recordings.participants
    design = pd.DataFrame(index=table.index)
    effects = [(key, name) for key in ("groups", "covariates") for name in spec[key]]
    for key, name in effects:
        with problems.caught(f"[statistics] {key}: "):
            if not len(table.columns):
                raise ValueError(
                    f"there is no table of participants in {plan.recordings.root}. Name one in "
                    f"[data] as participants, with the columns participant_id and {name}."
                )
            if name not in table or name in design:
                advice = "Give it once." if name in design else suggest(name, table.columns)
                raise ValueError(
                    f"the participants' table has no further column {name!r}. {advice}"
                )
            if key == "covariates":
                design[name] = read_table(table[[name]], numeric=[name])[name]
            else:
                labels = table[name].map(
                    lambda v: f"{v:g}" if isinstance(v, float) else str(v), "ignore"
                )
                design[name] = labels.astype(object)
    complete = design.loc[plan.headers.index].dropna()
    for name in design:
        with problems.caught(f"[statistics] {name} cannot be tested: "):
            if not len(complete):
                raise ValueError("no subject has all the values. Check the table's participant_id.")
            read_design(complete.reset_index(drop=True), name, None, len(complete), one_sided=False)
    plan.design = design


def _check_settings(plan: Plan, problems: Problems) -> None:
    study, spec = plan.study, plan.study.estimator
    channels = list(dict.fromkeys(name for info in plan.infos.values() for name in info.ch_names))
    for name in [name for name in study.kernels.channels or [] if name not in channels]:
        problems.append(f"[kernels] channels: no subject has {name!r}. {suggest(name, channels)}")
    few = plan.headers.index[plan.headers["stimuli"] < 2]
    if study.validation.hold_out == "stimuli" and len(few):
        problems.append(
            f"[validation] {brief(few, 4)} heard only one stimulus, so none can be held out. Write "
            'hold_out = "time".'
        )
    if plan.folder.exists() and not plan.folder.is_dir():
        problems.append(f"output must be a folder, but {plan.folder} is a file.")
    if spec.tmin is None or spec.tmax is None:
        return
    with problems.caught("[estimator] "):
        lag_windows(spec.tmin, spec.tmax, plan.recordings.sfreq, n_features=1)
    if spec.tmax <= 0 or spec.tmax < -spec.tmin:
        problems.append(
            f"[estimator] The lags {spec.tmin:g} to {spec.tmax:g} s mostly precede the stimulus. "
            "In a study file a lag is the time by which the recording follows the stimulus, in a "
            f"backward model too. Did you mean tmin = {0 - spec.tmax:g} and tmax = {-spec.tmin:g}?"
        )
    if plan.backward and spec.kind == "banded":
        problems.append('[estimator] A backward model has no bands. Write kind = "ridge".')
    if plan.backward and any(
        p.spec[key] is not None for p in plan.used for key in ("tmin", "tmax")
    ):
        problems.append(
            "[predictors] A backward model has one window. Give it in [estimator] only."
        )


def _check_estimator(plan: Plan, problems: Problems) -> None:
    sfreq = plan.recordings.sfreq
    for model in plan.study.models:
        tmin, tmax = plan.window(model)
        lag_windows(tmin, tmax, sfreq, n_features=len(plan.owners()))
        cut = plan.study.validation.cv if plan.in_time else 1
        if (longest := plan.headers["longest"].max() / cut) <= np.max(tmax) - np.min(tmin):
            problems.append(
                f"[estimator] The lags span {np.max(tmax) - np.min(tmin):g} s, but the longest "
                f"{'block of time' if plan.in_time else 'trial'} lasts {longest:.3g} s. Shorten "
                f"the window{', or lower cv in [validation]' * plan.in_time}."
            )
        for name, (start, end, *_) in (plan.study.kernels.peaks or {}).items():
            if model in plan.shown and not np.min(tmin) <= start < end <= np.max(tmax):
                problems.append(
                    f"[kernels] peaks: {name} must lie within the lags, {np.min(tmin):g} to "
                    f"{np.max(tmax):g} s; got {start:g} to {end:g} s."
                )
    if plan.study.estimator.options:
        # An estimator checks its arguments only when it is fitted.
        trf = clone(plan.estimator(model)[-1]).set_params(tmin=0, tmax=2 / sfreq, progress=False)
        noise = np.random.default_rng(0).standard_normal((10, 200, len(plan.owners())))
        with warnings.catch_warnings(action="ignore", category=SkstrfWarning):
            trf.fit(noise, noise[..., :1])
