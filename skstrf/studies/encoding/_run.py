"""Run a study file: predictors, fits, group tests and the report."""

import json
import os
import warnings
from dataclasses import asdict

import pandas as pd
from sklearn.utils import Bunch

from ... import __version__
from ..._utils import with_warnings
from ...exceptions import DataWarning, InferenceWarning, SkstrfWarning
from ._fits import fit_plan
from ._plan import Plan, open_output, read_plan
from ._quality import BETWEEN_FLAGS, check_alignment, tabulate_quality
from ._report import describe_methods, state_findings, voxel_findings
from ._statistics import analyze, make_maps, make_tables, write_maps, write_sources

# With single voxels these are empty, or are written as maps.
_NOT_FOR_VOXELS = ("clusters", "peaks", "kernels", "best_layers")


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
        The fields of :func:`run_study`, and these. With ``within``, the keys of ``kernels`` are
        tuples of a subject and its levels.

        trials, quality, summary, tests, clusters, peaks : DataFrame
            The tables, as written to the output folder.
        channels, electrodes, decoding, layers, best_layers : DataFrame
            Likewise, if the study has them.
        findings : list of str
            The sentences with which the report opens.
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
    del results["report"]
    left_out = [f"{subject} is left out: {why}" for subject, why in results.failed.items()]
    for message in left_out + results.flags:
        warnings.warn(message, DataWarning, stacklevel=2)
    return results


def run_plan(plan: Plan, *, report: bool, n_jobs: int | None, progress: bool) -> Bunch:
    """Run a study that has passed its checks. Warnings of the fits also go into the report.

    The results are those of `run_study_file`, and the ``report`` if there is one.
    """
    with open_output(plan) as folder:
        (fits, measured), caught = with_warnings(fit_plan, plan, folder, n_jobs, progress)
        distinct = {str(warning): warning for warning in caught}
        for warning in distinct.values():
            warnings.warn(warning, stacklevel=3)
        notes = [text for text, warning in distinct.items() if isinstance(warning, SkstrfWarning)]
        results = fits.summarize(plan.study.models)
        # The report has its own words for few subjects and for outlying ones.
        with warnings.catch_warnings(action="ignore", category=InferenceWarning):
            group = analyze(plan, fits, n_jobs, progress)
            measured = {subject: measured[subject] for subject in group.subjects}
            alignment = check_alignment(measured, not group.layout.intracranial)
            first = group.tests.by_subject(next(iter(group.scores.values())).means())
            scores, delays = pd.Series(first, group.subjects), plan.recordings.delays
            quality = tabulate_quality(measured, alignment, scores, group.outliers, delays)
            quality["amplitude"] *= group.layout.channels["scale"].iloc[0]
            tables = make_tables(plan, fits, group) | {"quality": quality, "trials": plan.table}
            results.update({name: table for name, table in tables.items() if name != "kernels"})
            results.update(folder=plan.folder, flags=_list_flags(quality, alignment), report=None)
            maps = make_maps(plan, fits, group, tables.get("best_layers"))
            results.methods = describe_methods(
                plan, group, quality, results.failed, "ceiling" in results.scores
            )
            results.findings = state_findings(plan, group, results.tests)
            results.findings += voxel_findings(plan, results.scores)
            if report:
                from ._report.page import make_report

                results.report = make_report(
                    plan, results, group, alignment, plan.notes + notes, maps
                )
        for name, table in tables.items():
            if not plan.voxelwise or name not in _NOT_FOR_VOXELS:
                folder.write(f"{name}.csv", table)
        write_maps(folder, maps)
        write_sources(folder, plan, fits, group)
        settings = {"format_version": 1, "skstrf_version": __version__, **asdict(plan.study)}
        text = json.dumps(settings, indent=2, ensure_ascii=False, default=str)
        folder.write("settings.json", f"{text}\n".encode())
        folder.write("methods.txt", f"{results.methods}\n".encode())
        folder.finish(results.report)
    return results


def _list_flags(quality: pd.DataFrame, alignment: Bunch) -> list[str]:
    flags = [
        f"{row.subject}: {flag}"
        for row in quality.itertuples()
        for flag in filter(None, row.flags.split(BETWEEN_FLAGS))
    ]
    if alignment.group_off:
        flags.append(
            f"All subjects: The mean response peaks at {1000 * alignment.group:.0f} ms, "
            "where none is expected. If all triggers are off, set trigger_delay in [data]."
        )
    return flags
