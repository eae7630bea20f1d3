"""The work that a study file asks for, one subject at a time."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from operator import call
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ...._storage import fingerprint
from ...._utils import progress_bar
from ....stats import Comparison, Unit
from ..._output import OutputFolder
from ..._work import Key, Piece, Result, Work
from .._predictors import join_frames
from .._quality import measure_subject
from .cases import Trials, choose_folds, split_conditions
from .pieces import fit_unit
from .pooled import fit_pooled
from .questions import choose_electrodes, decode, score_layer, summarize
from .repeats import estimate_ceiling, repeated, with_test
from .results import (
    CEILING,
    CHOICE,
    DECODING,
    LAYER,
    REFIT,
    SCORED,
    SUMMARY,
    Case,
    Fits,
    fit_subjects,
    open_store,
)
from .voxels import fit_voxels, principal_components

if TYPE_CHECKING:
    from .._plan import Plan


def store_predictors(plan: "Plan", n_jobs: int | None, progress: bool) -> None:
    """Compute and store what is slow. A language model takes all cores, and much memory."""
    for predictor in plan.predictors.values():
        try:
            pieces = list(predictor.pieces())
            with progress_bar(desc=predictor.name, total=len(pieces), enabled=progress) as bar:
                jobs = None if predictor.kind.is_pretrained else n_jobs
                work = Work(open_store(plan.folder), bar, jobs, keep=lambda key, result: {})
                work.compute(call, work.missing(pieces))
            predictor.prepare()
        except (ValueError, OSError) as error:
            raise ValueError(f"{plan.path}: [predictors] {predictor.name}: {error}") from error


def _piece(key: Key, inputs: object, function: Callable[..., Result], *arguments: object) -> Piece:
    return Piece(key, {"inputs": fingerprint(inputs)}, (function, *arguments))


def _units(plan: "Plan", subject: str, trials: Trials, folds: dict[str, Any]) -> dict[str, Unit]:
    models = plan.study.models
    options: dict[str, Any] = folds | {"scoring": plan.study.validation.scoring}
    if not plan.backward:
        pairs = {name: (plan.estimator(name), plan.columns(name)) for name in models}
        return Comparison(pairs, trials.X, {subject: trials.y}, **options).units(subject)
    units: dict[str, Unit] = {}
    for name in models:
        decoded = {subject: [x.iloc[:, plan.columns(name)] for x in trials.X]}
        units |= Comparison({name: plan.estimator(name)}, trials.y, decoded, **options).units(
            subject
        )
    return units


def _case_pieces(plan: "Plan", case: Case, trials: Trials, n_stimuli: int) -> Iterator[Piece]:
    """Yield the fits of one subject in one condition."""
    study, (subject, *cell) = plan.study, case
    folds = choose_folds(plan, trials, n_stimuli)
    units, shared = _units(plan, subject, trials, folds), [plan.backward, study.validation.pool]
    # The recording is by far the largest input, and all of these pieces have it.
    signal, has_test = fingerprint(trials.y), bool(trials.n_test)

    def inputs(unit: Unit) -> dict[str, Any]:
        return unit.inputs() | {"X" if plan.backward else "y": signal, "how": shared}

    for name, unit in units.items():
        work: tuple[Any, ...] = fit_unit, unit, True, plan.backward, has_test
        if plan.voxelwise or study.validation.pool:
            work = fit_voxels if plan.voxelwise else fit_pooled, unit
        yield _piece((subject, SCORED, name, *cell), inputs(unit), *work)
    for name in plan.refits:
        training = trials.measured()[: len(trials.y) - trials.n_test]
        model = plan.kernel_estimator(name, sum(map(np.count_nonzero, training)))
        unit = replace(units[name], model=(model, plan.columns(name)))
        yield _piece(
            (subject, REFIT, name, *cell), inputs(unit), fit_unit, unit, False, False, has_test
        )
    for model, predictor in plan.layered:
        heard = [plan.recordings.trials(subject)[row] for row in trials.rows]
        for number, layer in predictor.layers.items():
            used = [layer if own is predictor else own for own in plan.used]
            X = [join_frames(used, *pair) for pair in zip(heard, map(len, trials.y), strict=True)]
            unit = _units(plan, subject, replace(trials, X=X), folds)[model]
            key = subject, LAYER, f"{model} {predictor.name} {number}", *cell
            yield _piece(key, inputs(unit), score_layer, unit)
    seeded = {"random_state": study.random_state, "progress": False}
    if plan.intracranial and not plan.backward:
        unit, question = next(iter(units.values())), plan.questions.find("response", "")
        columns = list(question.added if question else ())
        tmin, tmax = (ends[columns] for ends in plan.ends())
        options = seeded | {"tmin": tmin, "tmax": tmax, "sfreq": plan.recordings.sfreq}
        key, own = (subject, CHOICE, "", *cell), [inputs(unit), trials.X, columns, options]
        yield _piece(key, own, choose_electrodes, unit, columns, options)
    if study.decoding.attention:
        streams = [plan.predictors[name].columns for name in study.decoding.attention]
        options = seeded | {"cv": folds["cv"], "windows": study.decoding.windows}
        arguments = streams, folds.get("n_blocks", 1), options
        own = [plan.decoder(), signal, trials.X, trials.groups, arguments]
        yield _piece(
            (subject, DECODING, "", *cell), own, decode, plan.decoder(), trials, *arguments
        )


def _constant_columns(X: list[pd.DataFrame]) -> list[str]:
    bounds = [bound(x.to_numpy(), axis=0) for x in X for bound in (np.min, np.max)]
    return list(X[0].columns[np.ptp(bounds, axis=0) == 0])


def _subject_pieces(plan: "Plan", subject: str, trials: Trials, measured: Bunch) -> Iterator[Piece]:
    """Yield the fits and the noise ceiling of each condition."""
    is_test = plan.is_test[subject][trials.rows] if plan.is_test else np.zeros(len(trials.y), bool)
    if is_test.all():
        raise ValueError("Its training trials are bad throughout. Exclude it.")
    parts = split_conditions(plan, subject, trials.take(np.flatnonzero(~is_test)))
    n_stimuli, used = min(len(set(part.groups)) for part in parts.values()), 0
    measured.constant = {cell: _constant_columns(part.X) for cell, part in parts.items()}
    for cell, part in parts.items():
        in_cell = np.array([plan.trial_cells[subject][row] == cell for row in trials.rows])
        test = trials.take(np.flatnonzero(is_test & in_cell))
        used += sum(map(np.count_nonzero, [*part.measured(), *test.measured()]))
        whole = with_test(part, test) if plan.is_test else part
        yield from _case_pieces(plan, (subject, *cell), whole, n_stimuli)
        sets = repeated(test, True) if plan.is_test else repeated(part, False)
        if sets and not plan.backward:
            own = sets, "mean" if plan.is_test else "single", plan.study.validation.scoring
            yield _piece((subject, CEILING, "", *cell), own, estimate_ceiling, *own)
    if plan.within:
        measured.row["minutes_in_conditions"] = used / plan.recordings.sfreq / 60


def _read_subject(plan: "Plan", subject: str) -> tuple[Bunch, list[Piece]]:
    """Load a subject. Return what the checks of quality need, and the pieces."""
    X, y = plan.load(subject, plan.used)
    probe = [x[plan.used[0].columns].to_numpy() for x in X]
    measured = measure_subject(
        None if plan.is_fmri else probe, y, plan.recordings.sfreq, plan.infos[subject]
    )
    constant = set(_constant_columns(X))
    measured.flat = [p.name for p in plan.used if constant.issuperset(p.columns)]
    trials = Trials(X, y, plan.labels[subject], plan.stimuli[subject], np.arange(len(y)))
    # A trial that is bad throughout would make an empty fold.
    trials = trials.take(np.flatnonzero([own.any() for own in trials.measured()]))
    pieces = list(_subject_pieces(plan, subject, trials, measured))
    cells = [plan.trial_cells[subject][row] for row in trials.rows]
    X = [plan.questions.extend(x.to_numpy(), c) for x, c in zip(trials.X, cells, strict=True)]
    y = principal_components(trials.y) if plan.voxelwise else trials.y
    tests, arguments = plan.questions.tests, (X, y, trials.labels)
    summary = _piece(
        (subject, SUMMARY, ""), [tests.settings, arguments], summarize, tests, *arguments
    )
    return measured, [*pieces, summary]


def fit_plan(
    plan: "Plan", folder: OutputFolder, n_jobs: int | None, progress: bool
) -> tuple[Fits, dict[str, Bunch]]:
    """Fit all subjects. Return also what the checks of quality need of each.

    The store lists each subject's pieces under a digest of its files, its predictors and the study.
    While that holds, the recording need not be read and filtered to find them.
    """
    store_predictors(plan, n_jobs, progress)
    store, measured = open_store(plan.folder), {}
    keys = asdict(plan.study) | {"title": None}
    study = fingerprint([keys, plan.trf, plan.questions.tests.settings, plan.levels])

    def pieces_of(subject: str) -> list[Piece]:
        if subject in plan.faults:
            raise plan.faults[subject]
        data, trials = plan.recordings.data, plan.recordings.trials(subject)
        every = [own for p in plan.used for own in (p, *p.layers.values())]
        frames = [fingerprint([p.columns, *map(p.frames_of, trials)]) for p in every]
        files = [plan.digest(file) for file in data.files[subject]]
        inputs = {
            "inputs": fingerprint(
                [study, files, data.trials[subject], frames, plan.labels[subject]]
            )
        }
        if known := store.load(f"{subject}-list", inputs):
            pieces = [Piece(*piece) for piece in known["pieces"]]
            if all(store.load(piece.name, piece.settings) for piece in pieces):
                measured[subject] = Bunch(**known["measured"])
                return pieces
        measured[subject], pieces = _read_subject(plan, subject)
        listed = {"pieces": [piece[:2] for piece in pieces], "measured": dict(measured[subject])}
        store.save(f"{subject}-list", inputs, listed)
        return pieces

    per_case = len(plan.study.models) + len(plan.refits) + bool(plan.study.decoding.attention)
    per_case += plan.intracranial and not plan.backward
    per_case += sum(len(predictor.layers) for _, predictor in plan.layered)
    cells = [set(own) & set(plan.cells or [()]) for own in plan.trial_cells.values()]
    n_pieces = sum(1 + per_case * len(own) for own in cells)
    n_pieces += int((plan.headers["stimuli"] < plan.headers["trials"]).sum()) * (not plan.backward)
    fits = fit_subjects(plan.recordings.subjects, pieces_of, n_pieces, folder, n_jobs, progress)
    for subject, own in measured.items():
        fits.constant |= {(subject, *cell): names for cell, names in own.constant.items()}
    return fits, measured
