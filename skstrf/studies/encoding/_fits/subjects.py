"""The loop over subjects, for any models and data."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from sklearn.utils import Bunch

from ...._storage import ResultStore
from ...._utils import RandomState, atomic_path, progress_bar
from ....exceptions import DataWarning
from ....stats import Comparison
from ..._report import write_results
from ..._work import Key, Piece, Result, Work
from .._words import describe_error
from .pieces import fit_piece, make_piece, repeat_warnings

#: The middle of a piece's key, (subject, kind, model): a scored model, or a refit for its kernel.
SCORED, REFIT = "model", "kernels"
#: What a study file's run writes beside the scores. It must not outlive them.
REPORTED = (
    *(
        f"{name}.csv"
        for name in ("quality", "summary", "tests", "clusters", "peaks", "kernels", "trials")
    ),
    *("methods.txt", "settings.json"),
    *(f"figures/figure-*.{kind}" for kind in ("svg", "pdf")),
)


def run_study(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    output_dir: str | os.PathLike[str],
    baseline: str | None = None,
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = "corrcoef",
    control: str | None = None,
    n_blocks: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Bunch:
    """Run :func:`~skstrf.stats.compare_models` so that it resumes, and keep each fitted model.

    Subjects are loaded one at a time, so ``X`` and ``y`` may be mappings that read from disk, as
    those of :mod:`skstrf.io` do. They may differ in stimuli, trials and named channels. Each model
    of each subject is stored as it finishes, and is reused while its own columns of ``X``, its
    ``y``, its estimator and its folds stay the same.

    For group tests and a report as well, see :func:`run_study_file`.

    Parameters
    ----------
    models, X, y
        As for :func:`~skstrf.stats.compare_models`.
    output_dir : path
        Receives ``scores.csv``, the stored fits in ``store``, and
        ``models/<model>/<subject>.trf.npz`` for :func:`~skstrf.load_trf`. That is written for a
        linear TRF, alone or after a :class:`~skstrf.features.TrialScaler`, and takes unscaled
        input.
    baseline, cv, groups, scoring, control, n_blocks, random_state, n_jobs, progress
        As for :func:`~skstrf.stats.compare_models`. ``n_jobs`` can use a :doc:`cluster
        </topics/dask>`, whose workers need no access to the files.

    Returns
    -------
    results : sklearn.utils.Bunch
        With these fields.

        scores : DataFrame
            The table of :func:`~skstrf.stats.compare_models`.
        kernels : dict
            By model and then by subject, :func:`~skstrf.get_kernel` of a fit to all of the
            subject's data. Models without a kernel have no entries.
        failed : dict
            The error message of each subject who could not be read or fitted, and so is in
            neither of those.
        n_fitted, n_reused : int
            How many fits this call computed, and how many it found stored.

    Warns
    -----
    DataWarning
        If a subject failed. If all did, the first one's error is raised.

    Examples
    --------
    >>> import tempfile
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_features=2, n_times=300, random_state=0)
    >>> trf = RidgeTRF(0, 0.4, data.sfreq, alpha=100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     first = run_study({"one": (trf, [0])}, data.X, {"S01": data.y}, output_dir=folder)
    ...     models = {"one": (trf, [0]), "both": trf}
    ...     second = run_study(models, data.X, {"S01": data.y}, output_dir=folder)
    >>> second.n_reused, second.n_fitted
    (1, 1)
    """
    comparison = Comparison(
        models,
        X,
        y,
        baseline=baseline,
        cv=cv,
        groups=groups,
        scoring=scoring,
        control=control,
        n_blocks=n_blocks,
        random_state=random_state,
    )

    def pieces_of(subject: Any) -> list[Piece]:
        units = comparison.units(subject)
        return [make_piece((subject, SCORED, name), unit) for name, unit in units.items()]

    folder = Path(output_dir).expanduser()
    results = fit_subjects([comparison], pieces_of, len(models), folder, n_jobs, progress)
    write_results(folder, {"scores": results.scores}, None, stale=REPORTED)
    for subject, message in results.failed.items():
        warnings.warn(f"Subject {subject!r} is left out: {message}", DataWarning, stacklevel=2)
    return results


def fit_subjects(
    comparisons: Sequence[Comparison],
    pieces_of: Callable[[Any], Iterable[Piece]],
    n_pieces: int,
    folder: Path,
    n_jobs: int | None,
    progress: bool,
) -> Bunch:
    """Compute the ``n_pieces`` of each subject, and return what :func:`run_study` does."""

    def save_model(key: Key, result: Result) -> Result:
        if "model" in result:
            with atomic_path(_model_path(folder, key)) as temporary:
                result.pop("model").tofile(temporary)
            saved.append(key)
        return result

    subjects, saved = comparisons[0].subjects, list[Key]()
    folder.mkdir(parents=True, exist_ok=True)
    # The models beside a report must be its own.
    (folder / "report.html").unlink(missing_ok=True)
    with progress_bar(desc="Fits", total=len(subjects) * n_pieces, enabled=progress) as bar:
        work = Work(open_store(folder), bar, n_jobs, save_model)
        work.run_subjects(subjects, pieces_of, fit_piece)
    if len(work.failed) == len(subjects):
        raise work.failed[subjects[0]]
    done = {key: result for key, result in work.results.items() if key[0] not in work.failed}
    repeat_warnings(done.values())
    current = {_model_path(folder, key) for key in saved if key in done}
    for path in set(folder.glob("models/*/*.trf.npz")) - current:
        path.unlink()

    scored = {(s, name): result for (s, kind, name), result in done.items() if kind == SCORED}
    kernels: dict[str, dict[Any, Bunch]] = {name: {} for c in comparisons for name in c.models}
    for name, subject in ((name, subject) for name in kernels for subject in subjects):
        result = done.get((subject, REFIT, name)) or scored.get((subject, name), {})
        if "kernel" in result:
            kernels[name][subject] = Bunch(**result["kernel"])
    n_fitted = sum(key in done and key[1] == SCORED for key in work.computed)
    scores = pd.concat([each.table(scored) for each in comparisons], ignore_index=True)
    for key, rows in scores.groupby(["subject", "model"], sort=False).groups.items():
        for column, values in scored[key].get("pooled", {}).items():
            scores.loc[rows, column] = values
    return Bunch(
        scores=scores,
        kernels=kernels,
        failed={s: describe_error(work.failed[s]) for s in subjects if s in work.failed},
        n_fitted=n_fitted,
        n_reused=len(scored) - n_fitted,
    )


def open_store(folder: Path) -> ResultStore:
    """Return the store of an output folder."""
    return ResultStore(folder / "store", "encoding")


def _model_path(folder: Path, key: Key) -> Path:
    subject, model = (quote(str(name), safe=" +").replace(".", "%2E") for name in key[::2])
    return folder / "models" / model / f"{subject}.trf.npz"
