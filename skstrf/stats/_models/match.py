"""Tell the stretch of stimulus that matches a stretch of recording from impostors."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator

from ..._inputs import CV, Groups, Stimuli, TrialsLike, as_signal
from ..._utils import RandomState, as_generator, check_count, mean_of_scored, run_tasks
from ...exceptions import AlphaEdgeWarning
from .blocks import split_data
from .decisions import accuracy_table, column_weights, from_x, from_y, read_windows
from .held_out import Splits, SubjectData, fit_on
from .permutation import features_of, shift_margin, shift_pairings, warn_if_few
from .windows import check_leads, read_sfreq, read_stimulus_side

# Windows compared with all of their impostors at once, which bounds the memory.
_WINDOWS_AT_ONCE = 512


def _unit_windows(
    recording: np.ndarray, stimulus: np.ndarray, size: int, step: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the starts of the usable windows, and both sides as (n_windows, n_columns, size).

    Products of the two sum to r. A column of the recording that is flat or holds a NaN is 0, so
    it counts alike for a window's match and for its impostors.
    """
    live = ~np.isnan(stimulus).all(axis=0)
    if len(stimulus) < size:
        empty = np.zeros((0, len(live), size))
        return np.zeros(0, dtype=int), empty, empty
    sides, lost = [], []
    for signal in (recording, stimulus):
        windows = sliding_window_view(signal.astype(float), size, axis=0)[::step]
        centred = windows - windows.mean(axis=2, keepdims=True)
        norms = np.linalg.norm(centred, axis=2, keepdims=True)
        # Predictions come from FFTs, which spread their rounding error over silent stretches.
        floor = 1e-9 * np.sqrt(size) * np.fmax.reduce(np.abs(signal))[:, None]
        sides.append(np.divide(centred, norms, out=np.zeros_like(centred), where=norms > floor))
        lost.append(np.isnan(norms[:, live, 0]))
    usable = np.flatnonzero(~lost[0].all(axis=1) & ~lost[1].any(axis=1))
    return usable * step, sides[0][usable], sides[1][usable]


def window_wins(
    recording: np.ndarray, stimulus: np.ndarray, weights: np.ndarray | None, size: int, step: int
) -> np.ndarray:
    """Return, for each window that has impostors, the share of them that its match beats."""
    starts, own, candidates = _unit_windows(recording, stimulus, size, step)
    weights = np.ones(own.shape[1]) if weights is None else weights
    own = own * (weights / (np.abs(weights).sum() or 1))[:, None]
    shares = [np.zeros(0)]
    for first in range(0, len(starts), _WINDOWS_AT_ONCE):
        some = slice(first, first + _WINDOWS_AT_ONCE)
        similarity = np.tensordot(own[some], candidates, ((1, 2), (1, 2)))
        lead = np.diagonal(similarity, first)[:, None] - similarity
        won = np.where(np.abs(lead) < 1e-9, 0.5, lead > 0)
        apart = np.abs(starts[some, None] - starts) >= size
        shares.append(mean_of_scored(np.where(apart, won, np.nan), axis=1)[apart.any(axis=1)])
    return np.concatenate(shares)


@dataclass(frozen=True)
class _Task:
    """Everything but the shift between stimulus and recording."""

    model: BaseEstimator
    data: SubjectData
    splits: Splits
    side: str
    windows: list[tuple[int, int]]

    def accuracy(self, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the accuracy and the number of windows for each length, with ``y`` delayed."""
        data = self.data.shifted(shifts)
        totals, counts = np.zeros((2, len(self.windows)))
        for train, test in self.splits.pairs:
            model = fit_on(self.model, data, train, self.splits.groups)
            sides = (
                from_x(model, data.take(test)[0]),
                from_y(model, [data.y.arrays[i] for i in test]),
            )
            for pair in zip(*(sides if self.side == "y" else sides[::-1]), strict=True):
                recording, stimulus = (signal[: min(map(len, pair))] for signal in pair)
                for index, window in enumerate(self.windows):
                    wins = window_wins(recording, stimulus, column_weights(model), *window)
                    totals[index] += wins.sum()
                    counts[index] += len(wins)
        return totals / np.where(counts, counts, np.nan), counts.astype(int)


def _null_accuracy(task: _Task, shifts: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AlphaEdgeWarning)
        return task.accuracy(shifts)[0]


def match_mismatch(
    model: BaseEstimator,
    X: Stimuli,
    y: TrialsLike,
    *,
    windows: float | Sequence[float] = (1, 2, 5, 10),
    overlap: float = 0.0,
    cv: CV = 5,
    groups: Groups | None = None,
    n_blocks: int | None = None,
    sfreq: float | None = None,
    stimulus_in: str | None = None,
    n_permutations: int = 199,
    min_shift: float | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Measure how often a model tells the matching stimulus from an impostor, by window length.

    Each window of a held-out recording is correlated with its own stretch of the stimulus, and
    with its *impostors*: the other windows of that trial which do not overlap it. The match wins
    against an impostor if it correlates better, and a tie is shared. Correlations are averaged
    over columns; CCA's components are weighted by their squared correlations in the training folds.

    Windows are not independent, so significance comes not from a binomial law but from shifting
    the stimulus in time and repeating the analysis, as :func:`permutation_test` does.

    Parameters
    ----------
    model : estimator or pipeline
        A forward model, a decoder or a :class:`~skstrf.LaggedCCA`.
    X, y : array or trials
        One subject's data, as ``model.fit`` takes them. One recording is cut into ``cv`` blocks.
    windows : list of float, default=(1, 2, 5, 10)
        Lengths of the decision window in seconds. Only a trial of twice that length has
        impostors. Windows whose stimulus, or every channel, holds a NaN are left out.
    overlap : float, default=0
        The fraction of a window that the next one shares, below 1.
    cv, groups, n_blocks
        As for :func:`compare_models`.
    sfreq, stimulus_in, min_shift
        As for :func:`permutation_test`.
    n_permutations : int, default=199
        The number of shifts, each of which costs a whole cross-validation, or two for few or short
        stimuli. 0 skips the test.
    n_jobs : int, optional
        Parallel jobs, each being one shift.
    random_state : int, Generator or RandomState, optional
        Seeds the shifts.
    progress : bool, default=True
        Whether long work shows a progress bar.

    Returns
    -------
    DataFrame
        One row for each ``window`` (seconds), with ``n_windows``, ``accuracy`` (the share of its
        impostors that a window beats, on average; NaN without windows), ``chance`` (0.5), the
        ``threshold`` that accuracy must exceed for p <= 0.05, and ``pvalue``, which is not
        corrected for the number of window lengths.

    Examples
    --------
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_trials=4, random_state=0)
    >>> decoder = RidgeTRF(-0.3, 0, data.sfreq, alpha=1e4)
    >>> table = match_mismatch(decoder, data.y, data.X, windows=[5], n_permutations=0)
    >>> table[["window", "n_windows", "accuracy", "chance"]]
       window  n_windows  accuracy  chance
    0     5.0          8       1.0     0.5
    """
    count = check_count(n_permutations, "n_permutations", minimum=0)
    sfreq, side = read_sfreq(model, sfreq), read_stimulus_side(model, stimulus_in)
    data = SubjectData.read(X, y)
    if stimulus_in is None and side == "X" and data.at_rate_of_y(data.x):
        check_leads(model, [as_signal(trial) for trial in data.x], data.y.arrays, sfreq)
    steps = read_windows(windows, overlap, sfreq)
    if data.layout == "single" and n_blocks is None:
        if not isinstance(cv, Integral) or groups is not None:
            raise ValueError(
                "Impostors come from a window's own trial, but X is one recording. Pass a count "
                "as cv and no groups, or cut it into trials with skstrf.as_trials."
            )
        n_blocks = check_count(cv, "cv", minimum=2)
    data, splits = split_data(data, cv, groups, n_blocks)
    task = _Task(model, data, splits, side, steps)
    accuracy, n_windows = task.accuracy(np.zeros(len(data.x), dtype=int))
    if not n_windows.any():
        raise ValueError(
            f"No window has an impostor: that takes two windows without NaN in one test trial, and "
            f"the longest has {data.y.lengths.max() / sfreq:g} s. windows is in seconds; got "
            f"{windows!r}."
        )
    nulls = []
    if count:
        signals = data.y.arrays if side == "y" else features_of(model, data)
        margin, rng = shift_margin(min_shift, model, sfreq), as_generator(random_state)
        wrong, free = shift_pairings(signals, data.y.lengths, splits.stimuli, margin, count, rng)
        warn_if_few(len(wrong), count)
        tasks = [(task, shifts) for shifts in [*wrong, *free]]
        null = list(run_tasks(_null_accuracy, tasks, desc="Null", n_jobs=n_jobs, progress=progress))
        nulls = [null[: len(wrong)], null[len(wrong) :]]
    seconds = np.array([size for size, _ in steps]) / sfreq
    return accuracy_table(seconds, n_windows, accuracy, 0.5, *nulls)
