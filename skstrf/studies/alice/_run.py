"""Run the paper's study file, and add the paper's own measures."""

import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from ... import __version__
from ..._inputs import lag_windows
from ..._trf import BoostingTRF
from ..._utils import check_choice, check_count, import_optional, progress_bar
from ...datasets import Subjects, check_preprocessing, check_segments, fetch_alice_files
from ...exceptions import DataWarning
from .._output import OutputFolder
from ..encoding import Plan, run_plan
from ._group import TABLES, analyze
from ._ladder import check_models
from ._measures import CHANNELS, measure_subject
from ._predictors import PASS_BAND, check_sfreq
from ._study import PLAN_FILES, Choices, make_plan

_ESTIMATORS = ("boosting", "ridge", "statenet", "bayesian")


def run_study(
    subjects: Subjects = None,
    *,
    output_dir: str | os.PathLike[str],
    estimator: str | BaseEstimator = "boosting",
    models: str | Iterable[str] | None = None,
    tmin: float = -0.1,
    tmax: float = 1.0,
    sfreq: float = 100,
    segments: Iterable[int] | None = None,
    cv: int = 5,
    n_permutations: int = 10_000,
    report: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    data_home: str | os.PathLike[str] | None = None,
    download: bool = True,
    progress: bool = True,
) -> Bunch:
    """Fit the Alice paper's models to each subject, test them over subjects, and write a report.

    Every fit is saved as it finishes, so a repeated call computes only what is missing. A saved
    fit is reused only if its EEG, predictors, estimator and folds are the same. See :ref:`alice`.

    Parameters
    ----------
    subjects : str, int, sequence of them, or None
        As for :func:`~skstrf.datasets.fetch_alice`. Group tests need two or more.
    output_dir : path
        Receives the CSV tables, ``report.html``, ``settings.json``, and the folder
        ``alice_study``, with the study file, the output of ``skstrf run`` and the saved fits.
    estimator : {"boosting", "ridge", "statenet", "bayesian"} or estimator, default="boosting"
        ``"boosting"`` has the paper's settings. An estimator of your own gets scaled
        predictors and EEG in volts, and must set ``coef_`` and ``times_``.
    models : str or sequence of str, optional
        Keys of :data:`MODELS`; by default all.
    tmin, tmax : float, default=-0.1 and 1.0
        The lag window in seconds of a named estimator, both ends included.
    sfreq : float, default=100
        Rate of EEG and predictors in Hz, above 40.
    segments : sequence of int, optional
        The segments to use, from 1 to 12; by default all.
    cv : int, default=5
        Number of folds, each a block of whole segments. A named estimator needs 3 or more.
    n_permutations : int, default=10000
        Sign flips for each group test.
    report : bool, default=True
        Whether to write ``report.html``.
    n_jobs : int, optional
        Fits to run at once, through joblib. The results do not depend on it.
    random_state : int, default=0
        Seeds the sign flips, the bootstrap and StateNet.
    data_home, download, progress
        As for :func:`~skstrf.datasets.fetch_alice`.

    Returns
    -------
    results : sklearn.utils.Bunch
        With these fields.

        scores, summary, comparisons, kernel_tests, clusters, peaks, kernels, word_erp : DataFrame
            The tables, as written to ``output_dir``.
        coef : dict of ndarray of shape (n_subjects, 61, n_features, n_lags)
            Each model's kernels, in volts per unit of the predictor.
        features : dict of list of str
            The names along each model's feature axis.
        times : ndarray of shape (n_lags,)
            The lags in seconds.
        tests : dict of skstrf.stats.GroupResult
            Each group test in full, by its name in the tables.
        subjects : list of str
            In the order of the first axis of ``coef``.
        info : mne.Info
            The channels and their positions.
        n_fitted, n_reused : int
            How many fits this call computed, and how many it found saved.

    Examples
    --------
    ::

        results = run_study(["S01", "S03"], output_dir="alice_results", estimator="ridge")
        print(results.summary)
    """
    models, numbers = check_models(models), check_segments(segments)
    check_sfreq(sfreq)
    check_preprocessing(sfreq, *PASS_BAND, "interpolate", "nan")
    cv = check_count(cv, "cv", minimum=3 if isinstance(estimator, str) else 2)
    n_permutations = check_count(n_permutations, "n_permutations")
    random_state = check_count(random_state, "random_state", minimum=0)
    if isinstance(estimator, str):
        check_choice(estimator, "estimator", _ESTIMATORS)
        lag_windows(tmin, tmax, sfreq, n_features=1)
    if estimator == "statenet":
        import_optional("torch", extra="torch")
        from ...nn import StateNetRegressor

        estimator = StateNetRegressor(
            sfreq, tmin=tmin, tmax=tmax, scoring="fve", progress=False, random_state=random_state
        )
    trf, kind, note = None, str(estimator), ""
    if not isinstance(estimator, str):
        if not hasattr(estimator, "get_params") or isinstance(estimator, type):
            raise ValueError(f"estimator must be a name or a scikit-learn estimator; got {kind}.")
        if (rate := getattr(estimator, "sfreq", sfreq)) != sfreq:
            raise ValueError(f"The estimator has sfreq={rate}, but the study has {sfreq}.")
        trf, kind = estimator, "boosting" if isinstance(estimator, BoostingTRF) else "ridge"
        tmin, tmax = np.min(getattr(trf, "tmin", tmin)), np.max(getattr(trf, "tmax", tmax))
        note = f"\n# This run used a {type(trf).__name__} in place of the kind in [estimator]."

    folder = Path(output_dir).expanduser()
    written = ["settings.json", *(f"{name}.csv" for name in TABLES), *PLAN_FILES]
    output = OutputFolder(folder, study="alice", names=written)
    output.check()
    files = fetch_alice_files(subjects, data_home=data_home, download=download, progress=progress)
    window = float(tmin), float(tmax), float(sfreq)
    choices = Choices(models, numbers, kind, *window, cv, n_permutations, random_state)
    with output:
        plan = make_plan(files, choices, output, note, progress)
        plan.trf = trf
        return _run(plan, choices, list(files.eeg), output, report, n_jobs, progress)


def _run(
    plan: Plan,
    choices: Choices,
    names: list[str],
    output: OutputFolder,
    report: bool,
    n_jobs: int | None,
    progress: bool,
) -> Bunch:
    """Run the study file, and add the paper's own measures."""
    import mne

    models, random_state = choices.models, choices.random_state
    study = run_plan(plan, report=report, n_jobs=n_jobs, progress=progress)
    for subject, why in study.failed.items():
        raise ValueError(f"{why}\nThis happened for {subject}. The others' fits are stored.")
    for flag in study.flags:
        warnings.warn(flag, DataWarning, stacklevel=2)

    bar = progress_bar(names, desc="The paper's measures", enabled=progress)
    measured = [measure_subject(plan, study, subject) for subject in bar]
    fits = {model: [own[model] for own in measured] for model in models}
    info = plan.infos[names[-1]]
    info = mne.pick_info(info, [info.ch_names.index(name) for name in CHANNELS], verbose="error")
    info["bads"] = []
    options = {"n_permutations": choices.n_permutations, "n_jobs": n_jobs, "progress": progress}
    results, contrasts = analyze(fits, names, info, random_state, options)
    results.update(n_fitted=study.n_fitted, n_reused=study.n_reused)
    fitted = plan.estimator(models[-1])[-1]
    settings = {
        "format_version": 1,
        "skstrf_version": __version__,
        "subjects": results.subjects,
        "segments": choices.segments,
        "models": models,
        "estimator": type(fitted).__name__,
        "parameters": {name: repr(value) for name, value in fitted.get_params().items()},
        "sfreq": choices.sfreq,
        "cv": choices.cv,
        "n_permutations": choices.n_permutations,
        "random_state": random_state,
    }
    text, page = json.dumps(settings, indent=2) + "\n", None
    if report:
        from ._report import make_report

        page = make_report(results, contrasts, study.report)
    tables = {name: results[name] for name in TABLES}
    for name, table in tables.items():
        output.write(f"{name}.csv", table)
    output.write("settings.json", text.encode())
    output.finish(page)
    return results
