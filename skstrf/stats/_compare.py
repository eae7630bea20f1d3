"""Compare models by their held-out scores, and partition the variance they explain."""

import warnings
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .._engine import column_means
from .._inputs import find_features, split_trials
from .._utils import run_tasks
from ..exceptions import AlphaEdgeWarning
from ..metrics import fve
from ._held_out import Metric, Splits, SubjectData, held_out_scores, make_splits, read_metric
from ._subsets import describe_features, restrict

# The number of fits doubles with each band.
_MAX_BANDS = 5

Model = tuple[Any, Any]
Subjects = dict[Any, tuple[SubjectData, Splits]]


def _read_subjects(X: Any, y: Any, cv: Any, groups: Any, *, keep_repeats: bool = False) -> Subjects:
    responses = y if isinstance(y, Mapping) else {0: y}
    if not responses:
        raise ValueError("y is an empty dict: it needs at least one subject.")
    for name, value in [("X", X), ("groups", groups)]:
        if isinstance(value, Mapping) and (responses is not y or set(value) != set(y)):
            raise ValueError(
                f"{name} is a dict with the keys {list(value)}, so y must be a dict with the same "
                "subjects. A record is one trial: pass a list of records."
            )
    # A generator of folds would be used up by the first subject.
    cv = list(cv) if hasattr(cv, "__next__") else cv
    subjects = {}
    for subject, response in responses.items():
        own_X, own_groups = (v[subject] if isinstance(v, Mapping) else v for v in (X, groups))
        try:
            data = SubjectData.read(own_X, response, keep_repeats=keep_repeats)
            subjects[subject] = data, make_splits(data, cv, own_groups)
        except (TypeError, ValueError) as error:
            error.add_note(
                f"This happened for subject {subject!r}."
                if responses is y
                else 'y was read as one subject. For several, pass a dict: {"S01": y_1, ...}.'
            )
            raise
    numbered = [data.y.n_columns for data, _ in subjects.values() if data.y.names is None]
    if numbered and (len(numbered) < len(subjects) or len(set(numbered)) > 1):
        raise ValueError(
            "The subjects' channels cannot be matched. Give all the same columns, with NaN for "
            "those a subject lacks, or give all DataFrames with channel names."
        )
    return subjects


def _score_one(
    where: str, model: Model, data: SubjectData, splits: Splits, metric: Metric
) -> tuple[np.ndarray, list[Warning | str]]:
    """Return the scores, and the warnings of the fits."""
    estimator, features = model
    try:
        if features is not None:
            estimator, data = restrict(estimator, data, features)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AlphaEdgeWarning)
            scores = held_out_scores(estimator, data, splits, metric)
        return scores, [warning.message for warning in caught]
    except (TypeError, ValueError) as error:
        error.add_note(f"This happened for {where}.")
        raise


def _warn_once(caught: list[Warning | str]) -> None:
    """Give each distinct warning once, and one for all searches that ended on an edge."""
    edges = [warning for warning in caught if isinstance(warning, AlphaEdgeWarning)]
    for warning in {str(warning): warning for warning in caught}.values():
        if not isinstance(warning, AlphaEdgeWarning):
            warnings.warn(warning, stacklevel=4)
    if edges:
        low, high = (sum(end in edge.ends for edge in edges) for end in ("smallest", "largest"))
        warnings.warn(
            f"The best alpha is on the edge of the grid: the smallest in {low} fit(s), and the "
            f"largest in {high}. If that is many of them, extend alphas that way. The largest also "
            "wins where there is little or nothing to predict.",
            AlphaEdgeWarning,
            stacklevel=4,
        )


def _score_all(
    models: dict[Any, Model], subjects: Subjects, metric: Metric, n_jobs: int | None, progress: bool
) -> dict[Any, dict[Any, np.ndarray]]:
    """Return the scores of each subject under each model."""
    tasks = [
        (f"subject {subject!r} and model {name!r}", model, data, splits, metric)
        for subject, (data, splits) in subjects.items()
        for name, model in models.items()
    ]
    # A selection that names no column is refused before the first fit.
    for _, (_, features), data, _, _ in tasks:
        if features is not None:
            find_features(features, *describe_features(data))
    # Threads share the state of the warnings module, and may restore it in the wrong order.
    with warnings.catch_warnings(record=True) as stray:
        results = list(
            run_tasks(_score_one, tasks, desc="Models", n_jobs=n_jobs, progress=progress)
        )
    _warn_once([w.message for w in stray] + [w for _, caught in results for w in caught])
    scores = (score for score, _ in results)
    return {subject: {name: next(scores) for name in models} for subject in subjects}


def _tabulate(blocks: list[tuple[Any, SubjectData, dict[str, Any]]]) -> pd.DataFrame:
    frames = [
        pd.DataFrame(
            {"subject": [subject] * len(data.channels), "channel": data.channels} | columns
        )
        for subject, data, columns in blocks
    ]
    table = pd.concat(frames, ignore_index=True)
    # These labels sort and pivot in the order of the recording.
    return table.assign(channel=pd.Categorical(table["channel"], table["channel"].unique()))


def _read_models(models: Any) -> dict[Any, Model]:
    if not isinstance(models, Mapping) or not models:
        raise TypeError('models must be a dict, such as {"reduced": (trf, [0]), "full": trf}.')
    pairs = {name: m if isinstance(m, tuple) else (m, None) for name, m in models.items()}
    for name, pair in pairs.items():
        if not isinstance(name, str) or len(pair) != 2 or not hasattr(pair[0], "fit"):
            raise TypeError(
                f"The model {name!r} must be an estimator or a tuple (estimator, features), under "
                f"a name that is a string; got {models[name]!r}."
            )
    return pairs


def compare_models(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    baseline: str | None = None,
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = "corrcoef",
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Score models on identical folds, and find the held-out gain for each subject and channel.

    Let each model choose its own penalty, as :class:`~skstrf.RidgeTRFCV` does: under a fixed
    one, even a copy of a feature can gain, by weakening it. Test the gains with
    :func:`group_test` and ``alternative="greater"``.

    Parameters
    ----------
    models : dict
        From names to estimators or pipelines, the smallest model first. A tuple
        ``(estimator, features)`` sees only those columns of ``X``, given as indices, names or
        the starts of names; its per-feature lag windows and bands are narrowed to match.
    X : array, trials, or dict of them by subject
        The input, shared by all subjects unless it is a dict.
    y : array, trials, or dict of them by subject
        The response. The columns of DataFrames name the channels. NaN is "not measured".
    baseline : str, optional
        The model that every gain is measured from; by default each model's predecessor.
    cv : int, splitter or list of (train, test) index pairs, default=5
        A count gives contiguous blocks of trials, or of the time points of 2-D input, or whole
        groups. Without ``groups``, trials that are copies of one stimulus form a group.
    groups : array of shape (n_samples,), or dict of them by subject, optional
        Labels of the samples to hold out together. An estimator's inner search gets them too.
    scoring : {"corrcoef", "fve"} or callable, default="corrcoef"
        A callable takes ``(y_true, y_pred)`` and returns one score for each channel, as those of
        :mod:`skstrf.metrics` do.
    n_jobs : int, optional
        Parallel jobs, each being one model for one subject.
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
    pairs, metric = _read_models(models), read_metric(scoring)
    names = list(pairs)
    if baseline is None:
        baselines = dict(zip(names[1:], names, strict=False))
    elif baseline in names:
        baselines = {name: baseline for name in names if name != baseline}
    else:
        raise ValueError(f"baseline={baseline!r} is not one of the models, {names}.")
    subjects = _read_subjects(X, y, cv, groups, keep_repeats=callable(scoring))
    blocks = []
    for subject, scores in _score_all(pairs, subjects, metric, n_jobs, progress).items():
        for name, score in scores.items():
            other = baselines.get(name)
            gain = score - scores.get(other, np.nan)
            columns = {"model": name, "baseline": other, "score": score, "gain": gain}
            blocks.append((subject, subjects[subject][0], columns))
    return _tabulate(blocks)


class _TrainingMean(BaseEstimator):
    """The model with no features. It is given ``y`` as ``X``, to know the test data's shape."""

    def fit(self, X: Any, y: Any) -> Self:
        self.mean_ = column_means([t.reshape(len(t), -1) for t in split_trials(X)[0]])
        return self

    def predict(self, X: Any) -> Any:
        trials, layout = split_trials(X)
        predictions = [np.broadcast_to(self.mean_, trial.shape) for trial in trials]
        return predictions[0] if layout == "single" else predictions


def _band_columns(bands: Any, subjects: Subjects) -> dict[str, list[int]]:
    layouts: list[tuple[Any, int]] = [describe_features(data) for data, _ in subjects.values()]
    names, count = layouts[0]
    if any(n != count or not np.array_equal(own, names) for own, n in layouts):
        raise ValueError("X must have the same columns in the same order for every subject.")
    columns = {
        band: sorted(set(find_features(wanted, names, count))) for band, wanted in bands.items()
    }
    for first, second in combinations(columns, 2):
        if common := sorted(set(columns[first]) & set(columns[second])):
            raise ValueError(
                f"The bands {first!r} and {second!r} both hold the features {common}. Put each "
                "feature in one band at most."
            )
    return columns


def partition_variance(
    estimator: Any | Callable[[tuple[str, ...]], Any],
    X: Any,
    y: Any,
    *,
    bands: Any,
    cv: Any = 5,
    groups: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Split the held-out R² into parts unique to each band of features, and parts they share.

    Every combination of bands is fitted on the same folds. A band's unique part is what the full
    model loses without it. The parts sum to the full model's R², less that of predicting the
    training mean. Noise, or one band suppressing another, can make a part negative; none is
    clipped. R² depends on the size of the prediction, so tune with ``scoring="fve"``.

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
    cv, groups, n_jobs, progress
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
    subjects = _read_subjects(X, y, cv, groups)
    models: dict[Any, Model]
    if not hasattr(estimator, "fit"):
        models = {chosen: (estimator(chosen), None) for chosen in sets}
    elif isinstance(bands, Mapping):
        columns = _band_columns(bands, subjects)
        models = {chosen: (estimator, [c for b in chosen for c in columns[b]]) for chosen in sets}
    else:
        raise TypeError("bands must be a dict from each name to its columns of X.")
    blocks = []
    for subject, scores in _score_all(models, subjects, fve, n_jobs, progress).items():
        data, splits = subjects[subject]
        blank = SubjectData(data.y.arrays, "single" if data.layout == "single" else "list", data.y)
        scores[()] = held_out_scores(_TrainingMean(), blank, splits, fve)
        for part in sets:
            # Inclusion and exclusion over the members of the part, with all other bands present.
            variance = sum(
                (-1) ** (size + 1) * scores[tuple(b for b in bands if b in kept or b not in part)]
                for size in range(len(part) + 1)
                for kept in combinations(part, size)
            )
            label = " & ".join(map(str, part))
            blocks.append(
                (subject, data, {"part": label, "n_bands": len(part), "variance": variance})
            )
    return _tabulate(blocks)
