"""Run a study file: predictors, fits, group tests and the report."""

import json
import os
import warnings
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from ... import __version__
from ..._trf import RidgeTRF
from ..._utils import progress_bar
from ...exceptions import DataWarning, InferenceWarning, SkstrfWarning
from ...features import TrialScaler
from ...stats import Comparison, with_warnings
from .._report import write_results
from .._work import Piece, Work
from ._fits import make_piece
from ._group import analyze, summarize, tabulate_kernels
from ._methods import describe_methods
from ._plan import Plan, read_plan
from ._predictors import compute, join_frames
from ._quality import BETWEEN_FLAGS, check_alignment, measure_subject, tabulate_quality
from ._run import REFIT, REPORTED, SCORED, fit_subjects, open_store


def run_study_file(
    path: str | os.PathLike[str],
    *,
    report: bool = True,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Bunch:
    """Do what ``skstrf run`` does: check a study file, fit its models, test them and report.

    See :doc:`/tutorials/own_study` for the workflow, and :doc:`/reference/study_file` for the
    file's keys and the output. A repeated call fits only what is new or has changed.

    Parameters
    ----------
    path : str or Path
        The study file, in TOML.
    report : bool, default=True
        Whether to draw the figures and write ``report.html``. The tables are always written.
    n_jobs : int, optional
        Fits to run at once, also on a :doc:`cluster </topics/dask>`. The results do not depend
        on it.
    progress : bool, default=True
        Whether long work shows progress bars.

    Returns
    -------
    results : sklearn.utils.Bunch
        The fields of :func:`run_study`, and these.

        quality, summary, tests, clusters, peaks : DataFrame
            The tables, as written to the output folder.
        flags : list of str
            What the checks of quality found.
        methods : str
            The methods paragraph.
        folder : Path
            The output folder.

    Raises
    ------
    ValueError
        Before any fit, with every problem of the file and of the data's headers.

    Warns
    -----
    DataWarning
        For each subject who is left out, or is flagged by a check of quality.
    """
    plan = read_plan(path, progress=progress)
    results = run_plan(plan, report=report, n_jobs=n_jobs, progress=progress)
    left_out = [f"{subject} is left out: {why}" for subject, why in results.failed.items()]
    for message in left_out + results.flags:
        warnings.warn(message, DataWarning, stacklevel=2)
    return results


def run_plan(plan: Plan, *, report: bool, n_jobs: int | None, progress: bool) -> Bunch:
    """Run a study that has passed its checks. Warnings of the fits also go into the report."""
    measured: dict[str, Bunch] = {}
    results, caught = with_warnings(_fit, plan, measured, n_jobs, progress)
    distinct = {str(warning): warning for warning in caught}
    for warning in distinct.values():
        warnings.warn(warning, stacklevel=3)
    notes = [text for text, warning in distinct.items() if isinstance(warning, SkstrfWarning)]

    # The report has its own words for few subjects and for outlying ones.
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        group = analyze(plan, results, n_jobs, progress)
        measured = {subject: measured[subject] for subject in group.subjects}
        group.alignment = check_alignment(measured, group.layout.shared)
        first = next(iter(group.scores.values())).mean(axis=1)
        delays = plan.recordings.delays
        quality = tabulate_quality(measured, group.alignment, first, group.outliers, delays)
        quality["amplitude"] *= group.layout.scale
        tables = {"scores": results.scores, "quality": quality, "summary": summarize(group)}
        tables |= {"tests": group.tests.table(), "clusters": group.tests.clusters()}
        tables["peaks"] = group.peaks
        results.update(tables, folder=plan.folder, flags=_list_flags(quality, group))
        results.methods = describe_methods(plan, group, quality, results.failed)
        settings = {"format_version": 1, "skstrf_version": __version__, **plan.study}
        text, page = json.dumps(settings, indent=2, ensure_ascii=False, default=str) + "\n", None
        if report:
            from ._report import make_report

            page = make_report(plan, results, group, notes)
    files = {"settings.json": text.encode(), "methods.txt": f"{results.methods}\n".encode()}
    write_results(plan.folder, tables | {"kernels": tabulate_kernels(group)}, page, files, REPORTED)
    return results


def _list_flags(quality: pd.DataFrame, group: Bunch) -> list[str]:
    flags = [
        f"{row.subject}: {flag}"
        for row in quality.itertuples()
        for flag in filter(None, row.flags.split(BETWEEN_FLAGS))
    ]
    if group.alignment.group_off:
        flags.append(
            f"All subjects: The mean response peaks at {1000 * group.alignment.group:.0f} ms, "
            "where none is expected. If all triggers are off, set trigger_delay in [data]."
        )
    return flags


def _make_predictors(plan: Plan, n_jobs: int | None, progress: bool) -> None:
    """Compute and store what is slow. A language model takes all cores, and much memory."""
    for predictor in plan.predictors.values():
        try:
            pieces = list(predictor.pieces())
            with progress_bar(desc=predictor.name, total=len(pieces), enabled=progress) as bar:
                jobs = None if predictor.kind.source == "words" else n_jobs
                work = Work(open_store(plan.folder), bar, jobs, keep=lambda key, result: {})
                work.compute(compute, work.missing(pieces))
            predictor.prepare()
        except (ValueError, OSError) as error:
            raise ValueError(f"{plan.path}: [predictors] {predictor.name}: {error}") from error


def _fit(plan: Plan, measured: dict[str, Bunch], n_jobs: int | None, progress: bool) -> Bunch:
    """Fit all subjects, and put what the checks of quality need in ``measured``."""
    _make_predictors(plan, n_jobs, progress)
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
        options |= {"baseline": spec.baseline, "control": control, "only_nested": True}
        stimuli = {"": slot()}
        comparisons = [Comparison(models, stimuli[""], recorded, **options)]

    def pieces_of(subject: str) -> list[Piece]:
        if subject in plan.faults:
            raise plan.faults[subject]
        y, trials = plan.recordings.load(subject), plan.recordings.trials(subject)
        X = [join_frames(plan.used, *pair) for pair in zip(trials, map(len, y), strict=True)]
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
            make_piece((subject, SCORED, name), unit, backward=plan.backward)
            for name, unit in units.items()
        ]
        for name in plan.refits:
            model = _kernel_estimator(plan, name, sum(map(len, y))), plan.columns(name)
            unit = replace(units[name], model=model, control=None)
            pieces.append(make_piece((subject, REFIT, name), unit, scored=False))
        return pieces

    n_pieces = len(study.models) + len(plan.refits)
    return fit_subjects(comparisons, pieces_of, n_pieces, plan.folder, n_jobs, progress)


def _kernel_estimator(plan: Plan, model: str, n_times: int) -> Any:
    """Build a ridge model that shrinks every subject's kernel alike, and little.

    The penalty that predicts one subject best blurs peaks that the mean of many could show, and
    blurs them more in noisier subjects, which would pass for a difference between groups.
    """
    options = {k: v for k, v in plan.study.estimator.options.items() if k in ("basis", "padding")}
    alpha = float(plan.study.kernels.alpha * n_times)
    tmin, tmax = plan.window(model)
    trf = RidgeTRF(tmin, tmax, plan.recordings.sfreq, alpha=alpha, **options)
    return make_pipeline(TrialScaler(), trf)
