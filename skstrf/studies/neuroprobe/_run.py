"""Run an estimator over tasks, sessions and folds."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Bunch

from ..._inputs import FilePath
from ..._storage import ResultStore, fingerprint
from ..._utils import check_choice, progress_bar, temporary_path
from ...datasets import NeuroprobeFiles, fetch_neuroprobe
from ...model_selection import NeuroprobeSplit
from ...model_selection import neuroprobe_protocol as protocol
from .._work import Piece, Work
from ._baselines import BASELINES, PARAM_GRIDS, make_baseline
from ._features import FeatureCache, split_stateless
from ._folds import asks_for_val, configured, score_fold
from ._report import KEYS, output_folder, write_report

Folder = FilePath | None


def run_study(
    estimator: str | BaseEstimator | Callable[[Bunch], BaseEstimator] = "laplacian-spectrogram",
    *,
    regime: str | Sequence[str] = "cross-session",
    tasks: str | Sequence[str] | None = None,
    sessions: Sequence[protocol.Session] | None = None,
    tier: str = "lite",
    label_mode: str = "binary",
    window: tuple[float, float] = protocol.WINDOW,
    strict: bool = False,
    gap: float = 10.0,
    param_grid: Mapping[str, Sequence[object]] | Sequence[Mapping[str, object]] | None = None,
    n_stateless: int | None = None,
    output_dir: Folder = None,
    temp_folder: Folder = None,
    data_home: Folder = None,
    download: bool = True,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Score a classifier on Neuroprobe's tasks, sessions and folds.

    The leading steps of a pipeline that learn nothing run once per window, for all tasks.
    Everything after them is cloned and fitted anew in each fold, on its training part alone.
    A classifier whose ``fit`` has the arguments ``X_val`` and ``y_val`` gets the ``val`` part in
    them, for early stopping, transformed by the steps before it. scikit-learn's own do so only
    after ``set_fit_request(X_val=True, y_val=True)``.

    Parameters
    ----------
    estimator : str, estimator or callable, default="laplacian-spectrogram"
        One of ``BASELINES``; a classifier of epochs with ``predict_proba`` or
        ``decision_function``; or a function that builds one from the result of
        :func:`~skstrf.datasets.fetch_neuroprobe`, for steps that need channel names.
    regime : str or list of str, default="cross-session"
        Any of "within-session", "cross-session" and "cross-subject".
    tasks : str or list of str, default=None
        By default all 15.
    sessions : list of (int, int), default=None
        The (subject, session) pairs to test. By default all that the regime and tier define.
    tier : {"lite", "full", "nano"}, default="lite"
        The leaderboard uses Lite.
    label_mode : {"binary", "multiclass"}, default="binary"
        The leaderboard uses binary labels.
    window : (float, float), default=(0.0, 1.0)
        Where each window starts and stops, in seconds from the word's onset, for decoding over
        time. The leaderboard takes only the default.
    strict : bool, default=False
        Whether to cut within-session folds in time, as in
        :class:`~skstrf.model_selection.NeuroprobeSplit`. The leaderboard does not.
    gap : float, default=10.0
        The gap of strict folds, in seconds.
    param_grid : dict or list of dict, default=None
        Settings to try, as for ``GridSearchCV``. In each fold, the one with the best AUROC on
        ``val`` is scored, with no refit. "band-power" has a grid of its own.
    n_stateless : int, default=None
        How many of the pipeline's first steps treat each window by itself and need no ``fit``,
        such as a frozen network. By default, those that are skstrf's epoch transformers.
    output_dir : path, default=None
        Where to keep each finished fold, so that a repeated call resumes, and to write
        ``scores.csv``, ``summary.csv`` and ``scores.png``. A fold is computed again if the
        estimator's parameters or methods, the windows or a recording's file have changed.
    temp_folder : path, default=None
        Where features lie while a session is scored: about 5 GB per recording for the Lite
        spectrogram. By default ``output_dir``, else the system's temporary folder. All workers
        must be able to reach it.
    data_home : path, default=None
        The data folder, as in :func:`~skstrf.datasets.fetch_neuroprobe`.
    download : bool, default=True
        If False, a missing file is an error.
    n_jobs : int, default=None
        Number of parallel jobs, for features and then for folds.
    progress : bool, default=True
        Whether to show progress.

    Returns
    -------
    scores : DataFrame
        One row per fold: ``protocol`` (the version of the benchmark's rules, and any other
        ``window`` or strict gap), ``tier``, ``label_mode``, ``regime``, ``task``, ``subject``,
        ``session``, ``fold``, ``n_train``, ``n_test``, ``test_roc_auc``, ``test_accuracy`` (of the
        most probable class), and where ``val`` was used, ``val_roc_auc`` and the chosen ``params``
        as JSON.

    Examples
    --------
    ::

        scores = run_study("band-power", regime="cross-session", output_dir="results")
        print(summarize(scores))
    """
    regimes = _distinct("regime", regime, protocol.check_regime)
    task_names = _distinct(
        "tasks",
        protocol.TASKS if tasks is None else tasks,
        lambda task: check_choice(task, "task", protocol.TASKS),
    )
    check_choice(label_mode, "label_mode", protocol.LABEL_MODES)
    splitters = [NeuroprobeSplit(name, strict=strict, gap=gap) for name in regimes]
    plan = [(cv, pair) for cv in splitters for pair in _sessions(sessions, cv.regime, tier)]
    build = _builder(estimator)
    if param_grid is None and isinstance(estimator, str):
        param_grid = PARAM_GRIDS.get(estimator)
    candidates = list(ParameterGrid(param_grid or {}))
    folder = None if output_dir is None else output_folder(output_dir)
    store = None if output_dir is None else ResultStore(Path(output_dir) / "folds", "neuroprobe")
    version = protocol.PROTOCOL + (f"+strict-gap-{gap:g}s" if strict else "")
    if (span := protocol.check_window(window)) != protocol.check_window(protocol.WINDOW):
        start, stop = span[0] / protocol.NOMINAL_SFREQ, sum(span) / protocol.NOMINAL_SFREQ
        version += f"+window={start:.7g}..{stop:.7g}s"
    labels = {"protocol": version, "tier": tier, "label_mode": label_mode}
    options: dict[str, Any] = {"tier": tier, "label_mode": label_mode, "data_home": data_home}
    options |= {"window": window, "download": download, "progress": progress}

    if not download:
        # A missing recording should not come to light hours into the run.
        files = NeuroprobeFiles(data_home, download=False, progress=progress)
        for cv, test in plan:
            files.recording(protocol.training_session(test, cv.regime, tier))
            files.recording(test)

    parent = Path(temp_folder or output_dir or tempfile.gettempdir())
    keys, stored_as = [], None if store is None else version
    total = len(task_names) * sum(cv.get_n_splits() for cv, _ in plan)
    with (
        temporary_path(parent.expanduser().absolute(), "temporary-features") as scratch,
        progress_bar(desc="Neuroprobe", enabled=progress, total=total, unit="fold") as bar,
    ):
        scratch.mkdir(mode=0o700)
        cache = FeatureCache(scratch, n_jobs=n_jobs, progress=progress)
        work = Work(store, bar, n_jobs)
        for cv, (subject, session) in plan:
            bar.set_postfix_str(f"{cv.regime}, subject {subject}, session {session}", refresh=False)
            folds: list[Piece] = []
            for task in task_names:
                data = fetch_neuroprobe(
                    task, subject=subject, session=session, regime=cv.regime, **options
                )
                key = (cv.regime, task, subject, session)
                folds += _list_folds(key, data, cv, build(data), candidates, stored_as)
            keys += [fold.key for fold in folds]
            _score(work, work.missing(folds), candidates, n_stateless, cache)
    scores = pd.DataFrame(
        [labels | dict(zip(KEYS, key, strict=True)) | work.results[key] for key in keys]
    )
    if folder is not None:
        write_report(scores, folder)
    return scores


def _distinct(name: str, values: Any, check: Callable[[Any], Any]) -> list[Any]:
    checked = list(dict.fromkeys(map(check, [values] if isinstance(values, str) else values)))
    if not checked:
        raise ValueError(f"{name} is empty, so there is nothing to run.")
    return checked


def _sessions(
    sessions: Sequence[protocol.Session] | None, regime: str, tier: str
) -> list[protocol.Session]:
    def check(pair: Any) -> protocol.Session:
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(
                f"sessions must list (subject, session) pairs, such as [(1, 1)], got {sessions!r}."
            )
        test = protocol.check_session(pair[0], pair[1], tier)
        protocol.training_session(test, regime, tier)
        return test

    every = protocol.scored_sessions(regime, tier)
    return _distinct("sessions", every if sessions is None else sessions, check)


def _builder(
    estimator: str | BaseEstimator | Callable[[Bunch], BaseEstimator],
) -> Callable[[Bunch], BaseEstimator]:
    if isinstance(estimator, str):
        check_choice(estimator, "baseline", BASELINES)
        return lambda data: make_baseline(estimator, data)
    if hasattr(estimator, "fit") or not callable(estimator):
        _check_classifier(estimator)
        return lambda data: estimator
    return lambda data: _check_classifier(estimator(data))


def _check_classifier(
    estimator: str | BaseEstimator | Callable[[Bunch], BaseEstimator],
) -> BaseEstimator:
    usable = hasattr(estimator, "fit") and hasattr(estimator, "get_params")
    scorable = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    if isinstance(estimator, type) or not (scorable and usable):
        raise ValueError(
            "AUROC needs an instance of a scikit-learn classifier with predict_proba or "
            f"decision_function, got {estimator!r}."
        )
    return estimator


def _check_grid(estimator: BaseEstimator, candidates: list[dict[str, object]]) -> None:
    """Refuse a misnamed parameter before any feature is computed."""
    known = estimator.get_params()
    for params in candidates:
        if unknown := [name for name in params if name not in known]:
            try:
                # A candidate may swap a step, and set parameters that only the new one has.
                clone(estimator).set_params(**params)
            except ValueError as error:
                close = [
                    k for k in known if k.split("__")[-1] in {n.split("__")[-1] for n in unknown}
                ]
                raise ValueError(
                    f"The parameter grid names {unknown}, which the model lacks. "
                    + (f"Did you mean {close}?" if close else f"It has {list(known)}.")
                ) from error


def _list_folds(
    key: tuple[Any, ...],
    data: Bunch,
    cv: NeuroprobeSplit,
    estimator: BaseEstimator,
    candidates: list[dict[str, object]],
    version: str | None,
) -> list[Piece]:
    """List a task's folds. Only those that are to be stored have a ``version``, and settings."""
    _check_grid(estimator, candidates)
    # Hashing gigabytes of signal would take longer than most fits.
    files = [(source.path.stat(), source.columns) for source in data.X.sources]
    signal = [(status.st_size, status.st_mtime_ns, columns) for status, columns in files]
    # Results that were stored before estimators could ask for val are without it.
    with_val = ["val"] if any(asks_for_val(configured(estimator, c)) for c in candidates) else []
    model, folds = version and fingerprint([estimator, candidates, *with_val]), []
    for number, parts in enumerate(cv.split_with_val(data.X, data.y, data.groups)):
        windows = version and fingerprint([signal, data.X.starts, data.y, parts])
        settings = {"protocol": version, "model": model, "data": windows}
        folds.append(Piece((*key, number), settings, (estimator, data.X, data.y, parts)))
    return folds


def _score(
    work: Work,
    folds: Iterable[Piece],
    candidates: list[dict[str, object]],
    n_stateless: int | None,
    cache: FeatureCache,
) -> None:
    """Compute the features of one session's folds, and score them."""
    tuned = {name for params in candidates for name in params}
    # A function may build other features for another task.
    alike: dict[str, tuple[list[Any], list[tuple[Piece, Any]]]] = {}
    for fold in folds:
        steps, rest = split_stateless(fold.arguments[0], n_stateless, tuned)
        alike.setdefault(fingerprint(steps), (steps, []))[1].append((fold, rest))
    for steps, members in alike.values():
        features = cache.features(steps, [fold.arguments[1] for fold, _ in members])
        pieces = [
            fold._replace(arguments=(rest, candidates, X, *fold.arguments[2:]))
            for (fold, rest), X in zip(members, features, strict=True)
        ]
        work.compute(score_fold, pieces)
