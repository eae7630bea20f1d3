"""The fits that a study file asks for."""

from dataclasses import replace
from operator import call
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from ...._trf import RidgeTRF
from ...._utils import progress_bar
from ....stats import Comparison
from ..._work import Piece, Work
from .._quality import measure_subject
from .pieces import make_piece
from .subjects import REFIT, SCORED, fit_subjects, open_store

if TYPE_CHECKING:
    from .._plan import Plan


def store_predictors(plan: "Plan", n_jobs: int | None, progress: bool) -> None:
    """Compute and store what is slow. A language model takes all cores, and much memory."""
    for predictor in plan.predictors.values():
        try:
            pieces = list(predictor.pieces())
            with progress_bar(desc=predictor.name, total=len(pieces), enabled=progress) as bar:
                jobs = None if predictor.kind.source == "words" else n_jobs
                work = Work(open_store(plan.folder), bar, jobs, keep=lambda key, result: {})
                work.compute(call, work.missing(pieces))
            predictor.prepare()
        except (ValueError, OSError) as error:
            raise ValueError(f"{plan.path}: [predictors] {predictor.name}: {error}") from error


def fit_plan(plan: "Plan", measured: dict[str, Bunch], n_jobs: int | None, progress: bool) -> Bunch:
    """Fit all subjects, and put what the checks of quality need in ``measured``."""
    store_predictors(plan, n_jobs, progress)
    study, spec, sfreq = plan.study, plan.study.validation, plan.recordings.sfreq

    def slot() -> dict[str, Any]:
        """Make a mapping that holds a subject's data only while its units are being made."""
        return dict.fromkeys(plan.recordings.subjects)

    groups = slot()
    options: dict[str, Any] = {"cv": spec.cv, "groups": groups, "scoring": spec.scoring}
    options |= {"n_blocks": spec.cv if plan.in_time else None, "random_state": study.random_state}
    recorded, stimuli = slot(), {name: slot() for name in study.models}
    if plan.backward:
        # Each model decodes other columns, so their scores cannot be subtracted.
        comparisons = [
            Comparison({name: plan.estimator(name)}, recorded, stimuli[name], **options)
            for name in study.models
        ]
    else:
        models = {name: (plan.estimator(name), plan.columns(name)) for name in study.models}
        control = None if spec.control == "none" else spec.control
        baseline = spec.baseline if isinstance(spec.baseline, str) else None
        options |= {"baseline": baseline, "control": control, "only_nested": True}
        stimuli = {"": slot()}
        comparisons = [Comparison(models, stimuli[""], recorded, **options)]
        if isinstance(spec.baseline, dict):
            comparisons[0].baselines = spec.baseline

    def pieces_of(subject: str) -> list[Piece]:
        if subject in plan.faults:
            raise plan.faults[subject]
        X, y = plan.load(subject, plan.used)
        probe = [x[plan.used[0].columns].to_numpy() for x in X]
        measured[subject] = measure_subject(probe, y, sfreq)
        varies = pd.concat(X).pipe(lambda frames: frames.max() > frames.min())
        measured[subject].flat = [p.name for p in plan.used if not varies[p.columns].any()]
        # A trial that is bad throughout would make an empty fold.
        kept = [index for index, trial in enumerate(y) if trial.notna().any(axis=None)]
        X, y, labels = [X[i] for i in kept], [y[i] for i in kept], plan.stimuli[subject][kept]
        # Repeats of a stimulus are held out together. Blocks of time see to that by themselves.
        if not plan.in_time and len(set(labels)) < len(labels):
            groups[subject] = labels
        try:
            recorded[subject] = y
            for name, held in stimuli.items():
                held[subject] = [x.iloc[:, plan.columns(name)] for x in X] if plan.backward else X
            units = {name: unit for c in comparisons for name, unit in c.units(subject).items()}
        finally:
            for held in (recorded, *stimuli.values()):
                held[subject] = None
        pieces = [
            make_piece((subject, SCORED, name), unit, backward=plan.backward, pool=spec.pool)
            for name, unit in units.items()
        ]
        for name in plan.refits:
            model = _kernel_estimator(plan, name, sum(map(len, y))), plan.columns(name)
            unit = replace(units[name], model=model, control=None)
            pieces.append(make_piece((subject, REFIT, name), unit, scored=False))
        return pieces

    n_pieces = len(study.models) + len(plan.refits)
    return fit_subjects(comparisons, pieces_of, n_pieces, plan.folder, n_jobs, progress)


def _kernel_estimator(plan: "Plan", model: str, n_times: int) -> Any:
    """Build a ridge model that shrinks every subject's kernel alike, and little.

    The penalty that predicts one subject best blurs peaks that the mean of many could show, and
    blurs them more in noisier subjects, which would pass for a difference between groups.
    """
    options = {k: v for k, v in plan.study.estimator.options.items() if k in ("basis", "padding")}
    alpha = float(plan.study.kernels.alpha * n_times)
    tmin, tmax = plan.window(model)
    trf = RidgeTRF(tmin, tmax, plan.recordings.sfreq, alpha=alpha, **options)
    return make_pipeline(plan.scaler(model), trf)
