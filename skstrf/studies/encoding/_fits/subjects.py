"""A comparison of any models that resumes, and keeps what it fitted."""

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from ...._storage import fingerprint
from ....exceptions import DataWarning
from ....stats import Comparison
from ..._output import OutputFolder
from ..._work import Piece
from .pieces import fit_unit
from .results import SCORED, fit_subjects, model_files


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
    n_blocks: int | None = None,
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
    baseline, cv, groups, scoring, n_blocks, n_jobs, progress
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
    options = {"baseline": baseline, "cv": cv, "groups": groups, "scoring": scoring}
    comparison = Comparison(models, X, y, n_blocks=n_blocks, **options)

    def pieces_of(subject: str) -> Iterator[Piece]:
        for name, unit in comparison.units(subject).items():
            settings = {"inputs": fingerprint(unit.inputs())}
            yield Piece((subject, SCORED, name), settings, (fit_unit, unit, True, False))

    names, subjects = ["scores.csv", *model_files(models)], comparison.subjects
    with OutputFolder(
        Path(output_dir).expanduser(), study="encoding", identity=None, names=names
    ) as folder:
        fits = fit_subjects(
            subjects, pieces_of, len(subjects) * len(models), folder, n_jobs, progress
        )
        results = fits.summarize(models)
        results.scores = comparison.table({key[::2]: own for key, own in fits.results.items()})
        folder.write("scores.csv", results.scores)
        folder.finish(None)
    for subject, message in results.failed.items():
        warnings.warn(f"Subject {subject!r} is left out: {message}", DataWarning, stacklevel=2)
    return results
