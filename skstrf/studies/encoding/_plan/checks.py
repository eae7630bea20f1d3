"""Read a study file and every header that it leads to, and find all problems at once."""

import os
import warnings
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...._engine import n_frames
from ...._storage import fingerprint
from ...._utils import progress_bar, with_warnings
from ....exceptions import SkstrfWarning
from ..._output import OutputFolder
from .._data import Recordings, Trial
from .._fits import model_files, open_store
from .._predictors import Predictor, Sources, make_predictors
from .._study_file import Kind, PredictorKeys, Problems, Study, read_study_file, suggest
from .._volumes import at_fine_rate, at_volumes
from .design import check_channels, check_conditions, check_design, check_talkers
from .holding import check_test, check_voxelwise
from .plan import Plan
from .settings import check_estimator, check_settings

# The most problems to list for one predictor. More are rarely of another kind.
_MOST_LISTED = 8
_TABLES = "scores summary tests clusters channels electrodes kernels peaks decoding quality trials"
_OUTPUTS = [f"{name}.csv" for name in [*_TABLES.split(), "layers", "best_layers"]]
_MAPS = ["nii.gz", "func.gii", "stc", "h5"]
_OUTPUTS += [f"maps/*_ceiling*.{kind}" for kind in _MAPS]
_OUTPUTS += [f"maps/*/*_{name}*.{kind}" for name in ("score", "gain") for kind in _MAPS]
_OUTPUTS += ["methods.txt", "settings.json", "figures/figure-[0-9][0-9]-*.svg"]


def read_plan(path: str | os.PathLike[str], *, progress: bool = True) -> Plan:
    """Read a study file and every header that it leads to. Raise one error for all problems.

    A subject who cannot be read is a problem only if most cannot: the others can still be run.
    """
    plan, caught = with_warnings(_read_plan, Path(path).expanduser(), progress)
    for text, warning in {str(warning): warning for warning in caught}.items():
        warnings.warn(warning, stacklevel=2)
        plan.notes += [text] * isinstance(warning, SkstrfWarning)
    return plan


def open_output(plan: Plan) -> OutputFolder:
    """Describe the output folder: what a run may write there, and what it reads."""
    data, spec = plan.recordings.data, plan.study.data
    inputs = [plan.path, *(file for subject in plan.headers.index for file in data.files[subject])]
    inputs += [plan.path.parent / name for name in (spec.trials, spec.participants) if name]
    for predictor in plan.predictors.values():
        values = [value for record in predictor.records.values() for value in record.values()]
        inputs += [Path(value) for value in values if isinstance(value, os.PathLike)]
        inputs += [plan.path.parent / predictor.spec.file] if predictor.spec.file else []
    return OutputFolder(
        plan.folder,
        study="encoding",
        identity=plan.path,
        names=[*_OUTPUTS, *model_files(plan.study.models)],
        inputs=inputs,
    )


def _read_plan(path: Path, progress: bool) -> Plan:
    study, plan = read_study_file(path, problems := Problems()), None
    data = study.data
    if data.format == "cnd" or (data.format and (data.task or data.recordings or data.trials)):
        with problems.caught("[data] "):
            plan = Plan(path, study, Recordings(data, path.parent))
    specs = _needed_predictors(study, plan, problems)
    if plan is None:
        problems.raise_any(path)
    assert plan is not None
    recordings = at_fine_rate(plan.recordings) if plan.is_fmri else plan.recordings
    sources = Sources(recordings, path.parent, open_store(plan.folder))
    plan.predictors, plan.digest = make_predictors(specs, sources), sources.digest
    if plan.is_fmri:
        plan.predictors = at_volumes(plan.predictors, plan.recordings)
    _read_headers(plan, sources, problems, progress)
    if len(plan.headers):
        check_design(plan, problems)
        check_conditions(plan, problems)
        check_channels(plan, problems)
        check_settings(plan, problems)
        check_test(plan, problems)
        check_voxelwise(plan, problems)
    if not problems:
        check_talkers(plan, problems)
        with problems.caught("[estimator] "):
            check_estimator(plan, problems)
        with problems.caught("output: "):
            open_output(plan).check()
    if problems or 2 * len(plan.faults) > len(plan.recordings.subjects):
        problems += plan.list_faults()
    problems.raise_any(path)
    return plan


def _needed_predictors(
    study: Study, plan: Plan | None, problems: Problems
) -> dict[str, PredictorKeys]:
    """Return those that models need and that can be made, each after the one it derives from."""
    is_cnd = study.data.format == "cnd"
    sets = plan.recordings.data.features if plan and is_cnd else {}
    known = {name: PredictorKeys(kind="cnd", name=name) for name in sets} | study.predictors
    needed: dict[str, PredictorKeys] = {}

    def add(name: str, where: str, within: tuple[str, ...] = ()) -> bool:
        if name in within:
            problems.append(f"{where} is made from itself. Name another predictor with of.")
        elif name not in known:
            if plan is not None or not is_cnd:
                advice = suggest(name, known) if known else ""
                problems.append(f"{where} names {name!r}, which is not in [predictors]. {advice}")
        elif kind := Kind.named((spec := known[name]).kind):
            complete = all(getattr(spec, key) for key, must in kind.keys.items() if must)
            if complete and (not spec.of or add(spec.of, f"[predictors] {name}", (*within, name))):
                needed[name] = spec
        return name in needed

    for model, names in study.models.items():
        for name in names:
            add(name, f"[models] {model}")
    for name in study.decoding.attention:
        add(name, "[decoding] attention")
    return needed


def _heard(trial: Trial, predictors: list[Predictor], sources: Sources) -> set[str]:
    """Name all that a trial has in common with others that had the same stimulus."""
    names = set()
    if trial.frames is not None:
        names.add(fingerprint(trial.frames.to_numpy()))
    # Sounds in different folders may have one name, so only a trial without one goes by name.
    if trial.sound:
        names.add(sources.digest(sources.recordings.data.find_sound(trial.sound)))
    elif pd.notna(stimulus := trial.row.get("stimulus")):
        names.add(f"stimulus {stimulus}")
    for predictor in predictors:
        # A missing file is reported as that predictor's problem.
        with Problems().caught():
            if predictor.spec.sound and (sound := predictor.sound(trial)):
                names.add(sources.digest(sound))
            # One file for all of a subject's trials holds the rows of many stimuli.
            if "{" in (predictor.spec.file or "") and not predictor.spec.stimulus_column:
                names.add(f"file {predictor.file(trial)}")
    return names


def _label_stimuli(heard: list[set[str]]) -> np.ndarray:
    """Give one number to the trials that are linked by what they share."""
    trials = np.repeat(np.arange(len(heard)), list(map(len, heard)))
    codes, names = pd.factorize(np.array([name for own in heard for name in own], object))
    size = len(heard) + len(names)
    links = coo_array((np.ones(len(trials)), (trials, len(heard) + codes)), (size, size))
    return pd.factorize(connected_components(links, directed=False)[1][: len(heard)])[0]


def _name_stimuli(
    plan: Plan, heard: dict[str, list[set[str]]], durations: dict[str, list[float]]
) -> None:
    """Give one name to the trials, of any subjects, that are linked by what they share."""
    trials = [(s, own or {f"{s} {n:06}"}) for s in heard for n, own in enumerate(heard[s])]
    codes = _label_stimuli([own for _, own in trials])
    names = pd.Series([min(own) for _, own in trials], dtype=object).groupby(codes).transform("min")
    for (subject, _), name, seconds in zip(trials, names, chain(*durations.values()), strict=True):
        plan.labels.setdefault(subject, []).append(name)
        length = n_frames(seconds, 1, plan.recordings.sfreq)
        plan.lengths[name] = max(plan.lengths.get(name, 0), length)


def _tail(plan: Plan, trial: Trial) -> float:
    return trial.row["tail"] if plan.is_fmri else 0


def _read_headers(plan: Plan, sources: Sources, problems: Problems, progress: bool) -> None:
    rows, found = {}, {name: Problems() for name in plan.predictors}
    predictors, heard, durations = list(plan.predictors.values()), {}, {}
    for subject in progress_bar(plan.recordings.subjects, desc="Headers", enabled=progress):
        try:
            trials, info = plan.recordings.trials(subject), plan.recordings.info(subject)
            heard[subject] = [_heard(trial, predictors, sources) for trial in trials]
        except (ValueError, OSError) as error:
            plan.faults[subject] = ValueError(str(error))
            continue
        stimuli = _label_stimuli(heard[subject])
        plan.infos[subject], plan.stimuli[subject] = info, stimuli
        seconds = durations[subject] = [trial.duration + _tail(plan, trial) for trial in trials]
        rows[subject] = (
            len(trials),
            stimuli.max() + 1,
            sum(seconds) / 60,
            max(seconds),
            len(info.ch_names),
        )
        for predictor in predictors:
            for trial in trials:
                with found[predictor.name].caught():
                    predictor.register(trial)
    _name_stimuli(plan, heard, durations)
    columns = ["trials", "stimuli", "minutes", "longest", "channels"]
    plan.headers = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    for name, predictor in plan.predictors.items() if rows else ():
        if predictor.other and found[predictor.other.name]:
            found[name] = found[predictor.other.name]
            continue
        if predictor.records:
            with found[name].caught():
                predictor.check(found[name])
        distinct = list(dict.fromkeys(found[name]))
        problems += [f"[predictors] {name}: {message}" for message in distinct[:_MOST_LISTED]]
        if more := distinct[_MOST_LISTED:]:
            problems.append(f"[predictors] {name}: and {len(more)} more such problems.")
