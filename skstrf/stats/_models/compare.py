"""Compare models by their held-out scores, and partition the variance they explain."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator

from ..._engine import column_means
from ..._inputs import (
    CV,
    FeatureBands,
    Groups,
    Selection,
    Stimuli,
    TrialsLike,
    split_trials,
)
from ..._utils import run_tasks, warn_once, with_warnings
from ...metrics import fve
from .comparison import Comparison, Model, Subjects, Unit, tabulate
from .held_out import Metric, SubjectData
from .subsets import columns_of, describe_features

# The number of fits doubles with each band.
_MAX_BANDS = 5


def _score(units: Mapping[tuple[Any, Any], Unit]) -> dict[tuple[Any, Any], dict[str, np.ndarray]]:
    return {key: unit.score() for key, unit in units.items()}


def _score_all(
    units_of: Callable[[Any], Mapping[Any, Unit]],
    subjects: Subjects,
    names: list[Any],
    n_jobs: int | None,
    progress: bool,
) -> dict[tuple[Any, Any], dict[str, np.ndarray]]:
    """Return the result of each subject's unit for each of the models ``names``."""
    # A subject's models share its sums, so they stay together unless that leaves workers idle.
    together = len(subjects.names) >= effective_n_jobs(n_jobs)
    batches = [names] if together else [[name] for name in names]

    def tasks() -> Iterator[tuple[Callable[..., Any], dict[tuple[Any, Any], Unit]]]:
        # Where it costs no memory, every subject is checked before the first fit.
        ready = deque(map(units_of, subjects.names) if subjects.in_memory else [])
        for subject in subjects.names:
            units = ready.popleft() if ready else units_of(subject)
            yield from ((_score, {(subject, n): units[n] for n in batch}) for batch in batches)

    # Threads share the state of the warnings module, and may restore it in the wrong order.
    with warnings.catch_warnings(record=True) as stray:
        total = len(subjects.names) * len(batches)
        options: dict[str, Any] = {"desc": "Models", "total": total, "progress": progress}
        results = list(run_tasks(with_warnings, tasks(), n_jobs=n_jobs, **options))
    warn_once([w.message for w in stray] + [w for _, caught in results for w in caught])
    return {key: result for batch, _ in results for key, result in batch.items()}


def compare_models(
    models: Mapping[str, BaseEstimator | tuple[BaseEstimator, Selection]],
    X: Stimuli | Mapping[str, Stimuli],
    y: TrialsLike | Mapping[str, TrialsLike],
    *,
    baseline: str | None = None,
    cv: CV = 5,
    groups: Groups | Mapping[str, Groups] | None = None,
    scoring: str | Metric = "corrcoef",
    n_blocks: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Score models on identical folds, and find the held-out gain for each subject and channel.

    A gain says how much better a model predicts. To ask whether a predictor matters, use
    :func:`predictor_test`: even a copy of a feature gains, by weakening that feature's penalty,
    and a small real effect may not pay for its weights. See :doc:`/topics/comparing`.

    Parameters
    ----------
    models : dict
        From names to estimators or pipelines, the smallest model first. A tuple
        ``(estimator, features)`` sees only those columns of ``X``, given as indices, names or
        the starts of names; its per-feature lag windows and bands are narrowed to match.
    X : array, trials, or dict of them by subject
        The input, shared by all subjects unless it is a dict.
    y : array, trials, or dict of them by subject
        The response. The columns of DataFrames name the channels. NaN is "not measured". A mapping
        that loads subjects on demand is read one subject at a time.
    baseline : str, optional
        The model that every gain is measured from; by default each model's predecessor. It must
        not have all the columns of another model and more.
    cv : int, splitter or list of (train, test) index pairs, default=5
        A count gives contiguous blocks of trials, or of the time points of 2-D input, or whole
        groups. Without ``groups``, trials that are copies of one stimulus form a group, with a
        warning if that changes the folds. If all are copies of one, it is cut in time.
    groups : array of shape (n_samples,), or dict of them by subject, optional
        Labels of the samples to hold out together. An estimator's inner search gets them too.
    scoring : {"corrcoef", "fve"} or callable, default="corrcoef"
        A callable takes ``(y_true, y_pred)`` and returns one score for each channel, as those of
        :mod:`skstrf.metrics` do.
    n_blocks : int, optional
        First cut each trial into this many blocks, which ``cv`` then counts as trials. The same
        block of all copies of a stimulus is held out together.
    n_jobs : int, optional
        Parallel jobs, each being one subject, or one model if the subjects are too few.
    progress : bool, default=True
        Whether long work shows a progress bar.

    Returns
    -------
    DataFrame
        One row for each ``subject``, ``model`` and ``channel``. ``score`` is the mean over
        folds, and ``gain`` its excess over that of the model named in ``baseline``; those two
        are missing for the model that has none. A lone subject is called 0.

    Examples
    --------
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_features=2, n_times=300, random_state=0)
    >>> trf = RidgeTRF(0, 0.4, data.sfreq, alpha=100)
    >>> table = compare_models({"first": (trf, [0]), "both": trf}, data.X, data.y)
    >>> list(table.columns)
    ['subject', 'channel', 'model', 'baseline', 'score', 'gain']
    >>> bool((table.gain[table.model == "both"] > 0).all())
    True
    """
    plan = Comparison(
        models, X, y, baseline=baseline, cv=cv, groups=groups, scoring=scoring, n_blocks=n_blocks
    )
    return plan.table(_score_all(plan.units, plan.data, list(plan.models), n_jobs, progress))


class _TrainingMean(BaseEstimator):
    """The model with no features. It is given ``y`` as ``X``, to know the test data's shape."""

    def fit(self, X: Stimuli, y: TrialsLike) -> Self:
        self.mean_ = column_means([t.reshape(len(t), -1) for t in split_trials(X)[0]])
        return self

    def predict(self, X: Stimuli) -> TrialsLike:
        trials, layout = split_trials(X)
        predictions = [np.broadcast_to(self.mean_, trial.shape) for trial in trials]
        return predictions[0] if layout == "single" else predictions


def _band_columns(bands: Any, data: SubjectData) -> dict[str, list[int]]:
    columns = {band: columns_of(wanted, data) for band, wanted in bands.items()}
    for first, second in combinations(columns, 2):
        if common := sorted(set(columns[first]) & set(columns[second])):
            raise ValueError(
                f"The bands {first!r} and {second!r} both hold the features {common}. Put each "
                "feature in one band at most."
            )
    return columns


def partition_variance(
    estimator: BaseEstimator | Callable[[tuple[str, ...]], BaseEstimator],
    X: Stimuli | Mapping[str, Stimuli],
    y: TrialsLike | Mapping[str, TrialsLike],
    *,
    bands: FeatureBands | Sequence[str],
    cv: CV = 5,
    groups: Groups | Mapping[str, Groups] | None = None,
    n_blocks: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Split the held-out R² into parts unique to each band of features, and parts they share.

    Every combination of bands is fitted on the same folds. A band's unique part is what the full
    model loses without it. The parts sum to the full model's R², less that of predicting the
    training mean. Noise, or one band suppressing another, can make a part negative; none is
    clipped. To test whether a band's unique part is more than chance, use :func:`predictor_test`.

    Parameters
    ----------
    estimator : estimator, pipeline or callable
        The model. If the features are made inside a pipeline, pass a function from a tuple of
        band names to the pipeline that uses those bands.
    X, y : array, trials, or dict of them by subject
        As for :func:`compare_models`.
    bands : dict or list of str
        From each of 2 to 5 names to its columns of ``X``: indices, names or the starts of names.
        Other columns are not used. With a function as ``estimator``, just the names.
    cv, groups, n_blocks, n_jobs, progress
        As for :func:`compare_models`.

    Returns
    -------
    DataFrame
        One row for each ``subject``, ``part`` and ``channel``, with the part's ``variance`` as a
        fraction of the channel's. The part ``"a"`` is unique to band a, and ``"a & b"`` is shared
        by just those two; ``n_bands`` counts them.

    Examples
    --------
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_features=2, n_times=300, random_state=0)
    >>> trf = RidgeTRF(0, 0.4, data.sfreq, alpha=100)
    >>> table = partition_variance(trf, data.X, data.y, bands={"a": [0], "b": [1]})
    >>> list(table.part.unique())
    ['a', 'b', 'a & b']
    """
    if isinstance(bands, str) or not 2 <= len(set(bands)) == len(bands) <= _MAX_BANDS:
        raise ValueError(f"bands must have 2 to {_MAX_BANDS} different names; got {bands!r}.")
    sets = [c for size in range(1, len(bands) + 1) for c in combinations(bands, size)]
    if hasattr(estimator, "fit") and not isinstance(bands, Mapping):
        raise TypeError("bands must be a dict from each name to its columns of X.")
    subjects, layouts = Subjects(X, y, cv, groups, n_blocks, keep_repeats=False), set()

    def units_of(subject: Any) -> dict[Any, Unit]:
        data, splits = subjects.load(subject)
        models: dict[Any, Model]
        if hasattr(estimator, "fit"):
            names, count = describe_features(data)
            layouts.add((count, None if names is None else tuple(names)))
            if len(layouts) > 1:
                raise ValueError(
                    "X must have the same columns in the same order for every subject."
                )
            columns = _band_columns(bands, data)
            models = {own: (estimator, [c for b in own for c in columns[b]]) for own in sets}
        else:
            models = {own: (estimator(own), None) for own in sets}
        where = f"subject {subject!r} and the bands"
        blank = SubjectData(data.y.arrays, "single" if data.layout == "single" else "list", data.y)
        return {
            own: Unit(f"{where} {own}", model, data if own else blank, splits, fve)
            for own, model in (models | {(): (_TrainingMean(), None)}).items()
        }

    results, blocks = _score_all(units_of, subjects, [*sets, ()], n_jobs, progress), []
    for subject in subjects.names:
        scores = {own: results[subject, own]["scores"] for own in [*sets, ()]}
        for part in sets:
            # Inclusion and exclusion over the members of the part, with all other bands present.
            variance = sum(
                (-1) ** (size + 1) * scores[tuple(b for b in bands if b in kept or b not in part)]
                for size in range(len(part) + 1)
                for kept in combinations(part, size)
            )
            row = {"part": " & ".join(map(str, part)), "n_bands": len(part), "variance": variance}
            blocks.append((subject, results[subject, ()]["channels"], row))
    return tabulate(blocks)
