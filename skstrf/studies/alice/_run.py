"""Run the ladder of models over subjects, keeping each fit as it finishes."""

import json
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ... import __version__
from ..._inputs import lag_windows
from ..._storage import ResultStore, fingerprint
from ..._utils import check_count, progress_bar
from ...datasets import (
    AliceFiles,
    AliceRecording,
    Subjects,
    check_preprocessing,
    check_segments,
    fetch_alice,
    fetch_alice_files,
    read_stimuli,
)
from .._report import write_results
from .._work import Piece, Work
from ._fit import cross_validate_model, event_related_average, make_estimator
from ._group import TABLES, analyze
from ._ladder import check_models, features_of
from ._predictors import PASS_BAND, check_sfreq, make_predictors


def run_study(
    subjects: Subjects = None,
    *,
    output_dir: str | os.PathLike[str],
    estimator: Any = "boosting",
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
        Receives the CSV tables, ``report.html``, ``settings.json``, and the saved fits in
        ``store``.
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
    check_count(n_permutations, "n_permutations")
    random_state = check_count(random_state, "random_state", minimum=0)
    if isinstance(estimator, str):
        lag_windows(tmin, tmax, sfreq, n_features=1)
        window = float(tmin), float(tmax), float(sfreq)
        shown = progress and n_jobs in (None, 1)
        estimator = make_estimator(estimator, window, cv, random_state, shown)
    elif not hasattr(estimator, "get_params") or isinstance(estimator, type):
        raise ValueError(f"estimator must be a name or a scikit-learn estimator; got {estimator}.")
    elif getattr(estimator, "sfreq", sfreq) != sfreq:
        raise ValueError(f"The estimator has sfreq={estimator.sfreq}, but the study has {sfreq}.")
    folder = Path(output_dir).expanduser()
    folder.mkdir(parents=True, exist_ok=True)

    files = fetch_alice_files(subjects, data_home=data_home, download=download, progress=progress)
    for subject, path in files.eeg.items():
        if (count := len(AliceRecording(subject, path).onsets.keys() & numbers)) < cv:
            raise ValueError(
                f"{subject} has {count} of the chosen segments, too few for cv={cv} folds. Lower "
                "cv, choose more segments, or leave the subject out."
            )
    store = ResultStore(folder / "store", "alice")
    predictors = _stored_predictors(store, files, numbers, sfreq, n_jobs, progress)
    total, shared = len(files.eeg) * len(models), Bunch(estimator=estimator, cv=cv, sfreq=sfreq)
    infos: list[Any] = []
    with progress_bar(desc="Subjects x models", total=total, enabled=progress) as bar:
        work = Work(store, bar, n_jobs)
        pieces_of = partial(_pieces, files.folder, models, predictors, shared, infos)
        work.run_subjects(files.eeg, pieces_of, _fit_one)
    for subject, error in work.failed.items():
        error.add_note(f"This happened for {subject}. The other subjects' fits are stored.")
        raise error
    fits = {model: [work.results[subject, model] for subject in files.eeg] for model in models}
    options = {"n_permutations": n_permutations, "n_jobs": n_jobs, "progress": progress}
    results, curves = analyze(fits, list(files.eeg), infos[-1], random_state, options)
    results.update(n_fitted=len(work.computed), n_reused=total - len(work.computed))
    settings = {
        "format_version": 1,
        "skstrf_version": __version__,
        "subjects": results.subjects,
        "segments": numbers,
        "models": models,
        "estimator": type(estimator).__name__,
        "parameters": {name: repr(value) for name, value in estimator.get_params().items()},
        "sfreq": float(sfreq),
        "cv": cv,
        "n_permutations": int(n_permutations),
        "random_state": random_state,
    }
    text, page = json.dumps(settings, indent=2) + "\n", None
    if report:
        from ._report import make_report

        page = make_report(results, curves, text)
    tables = {name: results[name] for name in TABLES}
    write_results(folder, tables, page, {"settings.json": text.encode()})
    return results


def _stored_predictors(
    store: ResultStore,
    files: AliceFiles,
    numbers: list[int],
    sfreq: float,
    n_jobs: int | None,
    progress: bool,
) -> dict[int, pd.DataFrame]:
    records, audio_sfreq = read_stimuli(files, numbers)
    settings = {"stimuli": fingerprint(records), "audio_sfreq": audio_sfreq, "sfreq": sfreq}
    if (result := store.load("predictors", settings)) is None:
        tables = make_predictors(
            list(records.values()), audio_sfreq, sfreq, n_jobs=n_jobs, progress=progress
        )
        result = {"segments": dict(zip(records, tables, strict=True))}
        store.save("predictors", settings, result)
    return {number: result["segments"][number] for number in numbers}


def _pieces(
    folder: Path,
    models: list[str],
    predictors: dict[int, pd.DataFrame],
    shared: Bunch,
    infos: list[Any],
    subject: str,
) -> Iterator[Piece]:
    """Read one subject, add its ``mne.Info`` to ``infos``, and yield its models."""
    data = fetch_alice(
        subject,
        sfreq=shared.sfreq,
        segments=list(predictors),
        l_freq=PASS_BAND[0],
        h_freq=PASS_BAND[1],
        bad_channels="interpolate",
        data_home=folder,
        download=False,
        progress=False,
    )
    infos.append(data.info)
    y, tables = data.y, [predictors[number] for number in data.segments["segment"]]
    del data
    settings = shared | {"eeg": fingerprint(y)}
    for model in models:
        X = [table[features_of(model)].to_numpy() for table in tables]
        own = settings | {"predictors": fingerprint(X)}
        yield Piece((subject, model), own, (shared, model, X, y))


def _fit_one(shared: Bunch, model: str, X: list[np.ndarray], y: list[np.ndarray]) -> dict[str, Any]:
    result = cross_validate_model(shared.estimator, model, X, y, shared.cv)
    if "word" in (features := features_of(model)):
        impulses = [x[:, features.index("word")] for x in X]
        lags = np.rint(result["times"] * shared.sfreq).astype(int)
        result["word_erp"] = event_related_average(impulses, y, lags)
    return result
