"""Read the user's data for one test, and find out which trials share a stimulus."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...._inputs import (
    Groups,
    Seconds,
    Selection,
    TrialsLike,
    find_features,
    group_table,
    lag_windows,
    read_features,
    recurrences,
    same_stimulus,
)
from ...._utils import (
    RandomState,
    as_generator,
    check_count,
    check_flag,
    digest_arrays,
    progress_bar,
)
from .contrasts import PredictorTests
from .flips import PredictorResult

# Two passes of a loop correlate at 1 less this, or more.
_LOOP = 0.05


def _of(source: Any, subject: Hashable) -> Any:
    return source[subject] if isinstance(source, Mapping) else source


@contextmanager
def _naming(subject: Hashable, several: bool) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(
            f"This happened for subject {subject!r}."
            if several
            else 'y was read as one subject. For several, pass a dict: {"S01": y_1, ...}.'
        )
        raise


def _period(added: np.ndarray, n_lags: int) -> int:
    """Return the samples after which a trial's added columns play again, or else its length.

    A chance fit comes back with each pass of a loop, so the passes must be flipped alike. A rhythm
    that is quicker than a segment is no such loop.
    """
    changes = np.diff(added / np.maximum(np.ptp(added, axis=0), 1e-30), axis=0)
    if len(added) < 4 * n_lags or not changes.any():
        return len(added)
    for lag in recurrences(added[:, np.flatnonzero(changes.any(axis=0))[:4]])[1:]:
        early, late = changes[:-lag], changes[lag:]
        if np.sum((early - late) ** 2) < _LOOP * np.sum(early**2 + late**2):
            return int(lag) if lag >= 2 * n_lags else len(added)
    return len(added)


class _Stimuli:
    """The distinct trials of ``X`` in a study, and the labels that the user gave them."""

    def __init__(self) -> None:
        self.names: np.ndarray | None = None
        self.trials: list[np.ndarray] = []
        self._numbers: dict[bytes, int] = {}
        self._first_of_group: dict[Hashable, int] = {}
        self._links = [(0, 0)]

    def add(self, X: TrialsLike, groups: Groups | None) -> list[int]:
        """Return the number of each of one subject's trials."""
        x, numbers = read_features(X), []
        if not self.trials:
            self.names = x.names
        elif x.n_columns != self.trials[0].shape[1] or np.any(x.names != self.names):
            raise ValueError("X must have the same columns in the same order for every subject.")
        for trial in x.arrays:
            key = digest_arrays([trial])
            numbers.append(self._numbers.setdefault(key, len(self.trials)))
            if numbers[-1] == len(self.trials):
                self.trials.append(trial)
        if groups is not None:
            table = group_table(groups)
            if len(table) != len(numbers):
                raise ValueError(
                    f"groups has {len(table)} labels, but needs one for each of the "
                    f"{len(numbers)} trial(s), to name its stimulus. Cut a recording that holds "
                    "several stimuli into trials first, for example with skstrf.as_trials."
                )
            for label, number in zip(map(tuple, table.tolist()), numbers, strict=True):
                self._links.append((self._first_of_group.setdefault(label, number), number))
        return numbers

    def labels(self) -> list[str]:
        """Label the trials alike if they are copies or in one group. Joining is always safe."""
        copies = same_stimulus(self.trials)
        firsts = np.unique(copies, return_index=True)[1][copies]
        links = np.hstack([np.transpose(self._links), [np.arange(len(copies)), firsts]])
        graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(copies),) * 2)
        return [f"{label:09d}" for label in connected_components(graph, directed=False)[1]]


def predictor_test(
    X: TrialsLike | Mapping[str, TrialsLike],
    y: TrialsLike | Mapping[str, TrialsLike],
    *,
    added: Selection,
    tmin: Seconds,
    tmax: Seconds,
    sfreq: float,
    baseline: Selection | None = None,
    groups: Groups | Mapping[str, Groups] | None = None,
    shared_channels: bool = True,
    n_permutations: int = 999,
    random_state: RandomState = None,
    progress: bool = True,
) -> PredictorResult:
    """Test whether some columns of ``X`` explain anything in ``y`` that the others do not.

    What is tested is a linear contribution beyond this baseline and these lags. A nonlinear
    function of the baseline, such as its onsets, does count as adding something. No penalty is
    chosen and nothing is held out. See :doc:`/topics/comparing`, and for the method
    :doc:`/reference/model_tests`.

    Parameters
    ----------
    X : array, trials, or dict of them by subject
        The features, at the rate of ``y``; shared by all subjects unless it is a dict.
    y : array, trials, or dict of them by subject
        The response. The columns of DataFrames name the channels. NaN is "not measured". A mapping
        that loads subjects on demand is read one subject at a time.
    added : indices, names or starts of names
        The columns to test, all together.
    tmin, tmax : float, sequence or dict
        The lag window in seconds: for all columns, for each, or by the starts of their names.
    sfreq : float
        The sampling rate in Hz.
    baseline : indices, names or starts of names, optional
        The columns to control for; by default all others. With ``[]`` the question is whether
        there is any response to ``added``.
    groups : array of shape (n_trials,), or dict of them by subject, optional
        Each trial's stimulus, by labels that mean the same in all subjects. Copies in ``X`` are
        found without it; give it where the trials of one stimulus have different features.
    shared_channels : bool, default=True
        Whether a channel's name means the same place in all subjects. Pass False for intracranial
        electrodes: each is then tested on its own, and no kernels are averaged over subjects.
    n_permutations : int, default=999
        The number of random patterns of signs.
    random_state : int, Generator or RandomState, optional
        Seeds those patterns.
    progress : bool, default=True
        Whether long work shows a progress bar.

    Returns
    -------
    PredictorResult
        With ``pvalue``, ``effect_size``, and a table of both by channel. Added columns that are a
        linear function of the lagged baseline get p = 1.

    Raises
    ------
    ValueError
        If no subject's data can support the test. It needs two samples of distinct stimuli for
        each weight, and added columns that vary in six separate stimuli, or stretches of two lag
        windows. If only some subjects fall short, the result names them in ``left_out``.

    Examples
    --------
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_features=2, random_state=0)
    >>> window = {"tmin": 0, "tmax": 0.4, "sfreq": data.sfreq}
    >>> predictor_test(data.X, data.y, added=[1], random_state=0, **window).pvalue
    0.001
    """
    several = isinstance(y, Mapping)
    subjects: list[Hashable] = [*y] if isinstance(y, Mapping) else [0]
    if not subjects:
        raise ValueError("y is an empty dict: it needs at least one subject.")
    for name, value in [("X", X), ("groups", groups)]:
        if isinstance(value, Mapping) and not (several and set(value) == set(subjects)):
            raise ValueError(
                f"{name} is a dict with the keys {list(value)}, so y must be a dict with the same "
                "subjects. Extract the features of records first, and pass those as X."
            )
    check_count(n_permutations, "n_permutations")
    check_flag(shared_channels, "shared_channels")
    rng, stimuli = as_generator(random_state), _Stimuli()
    numbers: dict[Hashable, list[int]] = {}
    for subject in subjects:
        with _naming(subject, several):
            if numbers and not isinstance(X, Mapping) and not isinstance(groups, Mapping):
                numbers[subject] = numbers[subjects[0]]
            else:
                numbers[subject] = stimuli.add(_of(X, subject), _of(groups, subject))

    names, count = stimuli.names, stimuli.trials[0].shape[1]
    tested = find_features(added, names, count)
    known = [column for column in range(count) if column not in tested]
    if baseline is not None:
        known = find_features(baseline, names, count) if np.size(baseline) else []
        if both := sorted(set(known) & set(tested)):
            raise ValueError(f"The columns {both} are in both added and baseline. Choose one.")
    windows = lag_windows(tmin, tmax, sfreq, n_features=count, names=names)
    labels = stimuli.labels()
    longest = dict(sorted(zip(labels, stimuli.trials, strict=True), key=lambda pair: len(pair[1])))
    lengths = {label: _period(x[:, tested], len(windows.lags)) for label, x in longest.items()}
    window = windows.first / sfreq, windows.last / sfreq
    tests, summaries = PredictorTests({0: (known, tested)}, *window, sfreq, lengths), {}
    for subject in progress_bar(subjects, desc="Subjects", enabled=progress):
        with _naming(subject, several):
            own = [labels[number] for number in numbers[subject]]
            summaries[subject] = tests.summarize(_of(X, subject), _of(y, subject), own)
    layouts = {
        None if own["channels"].dtype.kind == "U" else len(own["channels"])
        for own in summaries.values()
    }
    if shared_channels and len(layouts) > 1:
        raise ValueError(
            "The subjects' channels cannot be matched. Give all the same columns, with NaN for "
            "those a subject lacks, or give all DataFrames with channel names. If each subject has "
            "electrodes in other places, pass shared_channels=False."
        )
    return tests.combine(summaries, 0, None, shared_channels, n_permutations, rng)
