"""Decide which of several competing streams a listener attends to."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from ..._inputs import (
    CV,
    Groups,
    TrialsLike,
    encode_groups,
    match_lengths,
    read_responses,
    same_stimulus,
)
from ..._trf import RidgeTRF, RidgeTRFCV
from ..._utils import (
    RandomState,
    as_generator,
    check_count,
    mean_of_scored,
    run_tasks,
)
from ...exceptions import AlphaEdgeWarning, InferenceWarning
from ...features import TrialScaler
from .decisions import accuracy_table, column_weights, from_x, from_y, read_windows
from .held_out import Splits, SubjectData, fit_on, make_splits
from .pairings import distinct_draws
from .windows import read_sfreq, read_stimulus_side

# The columns that one ridge fit decodes. More would take much memory, and save little time.
_MOST_OUTPUTS = 200


def window_correlations(
    decoded: np.ndarray,
    streams: np.ndarray,
    size: int,
    step: int,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Correlate (n_times, n_bands) with each of (n_streams, n_times, n_bands) in windows.

    Returns (n_windows, n_streams), averaged over bands or multiplied by their ``weights``. Windows
    that hold a NaN are left out, and a silent stream has r = 0.
    """
    signals = np.concatenate([decoded[None], streams], dtype=float)
    lost = np.isnan(signals).any(axis=(0, 2))
    signals = np.nan_to_num(signals - mean_of_scored(signals, axis=1)[:, None])
    starts = np.arange(0, signals.shape[1] - size + 1, step)
    n_lost = np.r_[0, lost.cumsum()]
    starts = starts[n_lost[starts + size] == n_lost[starts]]

    def sums(values: np.ndarray) -> np.ndarray:
        running = np.concatenate([np.zeros_like(values[:, :1]), values.cumsum(axis=1)], axis=1)
        return running[:, starts + size] - running[:, starts]

    totals, squares = sums(signals), signals**2
    spreads = sums(squares) - totals**2 / size
    # Differences of running sums carry the rounding error of the whole trial.
    spreads[spreads <= 1e-11 * squares.sum(axis=1, keepdims=True)] = np.inf
    products = sums(signals[0] * signals[1:]) - totals[0] * totals[1:] / size
    r = (products / np.sqrt(spreads[0] * spreads[1:])).swapaxes(0, 1)
    return r.mean(axis=2) if weights is None else r @ weights


@dataclass(frozen=True)
class _Task:
    """Everything but the choice of which stream counts as attended."""

    decoder: BaseEstimator
    data: SubjectData
    streams: list[np.ndarray]
    splits: Splits | None
    windows: list[tuple[int, int]]

    def fits(self, choices: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        """Return each fold's decoder and its test trials. Each choice gets outputs of its own."""
        if self.splits is None:
            return [(self.decoder, np.arange(len(self.streams)))]
        targets = [np.hstack(s[own]) for s, own in zip(self.streams, choices.T, strict=True)]
        data = replace(self.data, y=read_responses(targets, in_trials=True))
        groups, pairs = self.splits.groups, self.splits.pairs
        return [(fit_on(self.decoder, data, train, groups), test) for train, test in pairs]

    def wins(self, choices: np.ndarray) -> np.ndarray:
        """Count the windows that each stream wins, for choices of shape (n_choices, n_trials).

        Returns (n_choices, n_trials, n_lengths, n_streams).
        """
        wins = np.zeros((*choices.shape, len(self.windows), len(self.streams[0])))
        for model, test in self.fits(choices):
            for trial, decoded in zip(test, from_x(model, self.data.take(test)[0]), strict=True):
                streams = np.stack(from_y(model, self.streams[trial]))
                pair = (replace(self.data.y, arrays=[array]) for array in (decoded, streams))
                (decoded,), (streams,) = (t.arrays for t in match_lengths(*pair))
                if decoded.shape[1] != streams.shape[2] * len(choices):
                    raise ValueError(
                        f"The decoder predicts {decoded.shape[1]} columns, but the streams have "
                        f"{streams.shape[2]}. It must map the recording in X to the stimulus."
                    )
                for rows, own in zip(wins[:, trial], np.hsplit(decoded, len(choices)), strict=True):
                    for row, (size, step) in zip(rows, self.windows, strict=True):
                        r = window_correlations(own, streams, size, step, column_weights(model))
                        best = r >= r.max(axis=1, keepdims=True) - 1e-12
                        row += (best / best.sum(axis=1, keepdims=True)).sum(axis=0)
        return wins

    def in_batches(self, choices: np.ndarray) -> list[tuple["_Task", np.ndarray]]:
        """Divide the choices among fits. Ridge fits many at once, since its outputs are apart."""
        decoder = clone(self.decoder)
        *before, last = [step for _, step in getattr(decoder, "steps", [("", decoder)])]
        size, n_bands = 1, self.streams[0].shape[2]
        is_search = type(last) is RidgeTRFCV and (n_bands == 1 or last.alpha_per_target)
        if (is_search or type(last) is RidgeTRF) and {type(s) for s in before} <= {TrialScaler}:
            size = max(1, _MOST_OUTPUTS // n_bands)
            last.set_params(**{"alpha_per_target": True} if is_search else {})
        task = replace(self, decoder=decoder)
        return [(task, choices[first : first + size]) for first in range(0, len(choices), size)]


def _null_wins(task: _Task, choices: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AlphaEdgeWarning)
        return task.wins(choices)


def _read_streams(data: SubjectData, ignored: tuple[TrialsLike, ...]) -> list[np.ndarray]:
    """Stack each trial's streams as (n_streams, n_times, n_bands), the attended one first."""
    if not ignored:
        raise ValueError("Pass the competing stream after the attended one.")
    if data.layout == "single":
        raise ValueError(
            "Attention is decoded from trials, each with one attended stream. Pass lists, or cut "
            "a recording with skstrf.as_trials(..., n_blocks=)."
        )
    every = [data.y]
    for stream in ignored:
        other = read_responses(stream, in_trials=True, name="ignored")
        if other.n_columns != data.y.n_columns:
            raise ValueError(
                f"attended has {data.y.n_columns} columns but ignored has {other.n_columns}. Pass "
                "each competing stream as an argument of its own, with the same features."
            )
        every.append(match_lengths(data.y, other, names=("attended", "ignored"))[1])
    lengths = np.min([stream.lengths for stream in every], axis=0)
    return [np.stack([s.arrays[i][:n] for s in every]) for i, n in enumerate(lengths)]


def _relabellings(
    n_streams: int, units: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to ``count`` other choices of the attended stream, as (n_choices, n_trials)."""
    n_units = int(units.max()) + 1
    every = product(range(n_streams), repeat=n_units) if n_streams**n_units - 1 <= count else None
    rows = distinct_draws(lambda: rng.integers(n_streams, size=n_units), count, any, every)
    return rows.reshape(-1, n_units)[:, units]


def decode_attention(
    decoder: BaseEstimator,
    X: TrialsLike,
    attended: TrialsLike,
    *ignored: Any,
    windows: float | Sequence[float] = (1, 2, 5, 10),
    overlap: float = 0.0,
    cv: CV | Literal["prefit"] = 5,
    groups: Groups | None = None,
    sfreq: float | None = None,
    n_permutations: int = 199,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Measure how often a backward model picks the attended stream, for each window length.

    The decoder is trained on the attended stream. In each window of a held-out trial, the stream
    that correlates best with the reconstruction wins, and a tie is shared.

    Windows are not independent, even without overlap: they share a trial's talkers, and folds
    train on each other. So significance comes not from a binomial law but from drawing anew
    which stream counts as attended in each trial, and repeating the analysis.

    Parameters
    ----------
    decoder : estimator or pipeline
        A backward model, such as ``RidgeTRF(-0.25, 0, sfreq)``, or a :class:`~skstrf.LaggedCCA`.
        Its components are weighted by their squared correlations in training.
    X : trials of shape (n_times, n_channels)
        The recording.
    attended : trials of shape (n_times,) or (n_times, n_bands)
        The attended stream of each trial. Correlations are averaged over bands.
    *ignored : trials
        One or more competing streams, each shaped like ``attended``.
    windows : list of float, default=(1, 2, 5, 10)
        Lengths of the decision window in seconds. Windows never span trials, and those that
        hold a NaN are left out.
    overlap : float, default=0
        The fraction of a window that the next one shares, below 1.
    cv : int, splitter, list of (train, test) index pairs, or "prefit", default=5
        As for :func:`compare_models`. ``"prefit"`` uses the decoder as it is, which must have
        been fitted on other trials; then nothing is refitted.
    groups : array of shape (n_trials,), optional
        Trials that are held out together and relabelled together, such as pieces of one longer
        trial. By default, those that share their attended stream.
    sfreq : float, optional
        The sampling rate in Hz, if the decoder has none.
    n_permutations : int, default=199
        The number of relabellings, or fewer if there are no more. 0 skips the test.
    n_jobs : int, optional
        Parallel jobs, which share the relabellings.
    random_state : int, Generator or RandomState, optional
        Seeds the relabellings.
    progress : bool, default=True
        Whether long work shows a progress bar.

    Returns
    -------
    DataFrame
        One row for each ``window`` (seconds), with ``n_windows``, ``accuracy``, ``chance`` (one
        over the number of streams), the ``threshold`` that accuracy must exceed for p <= 0.05,
        and ``pvalue``, which is not corrected for the number of window lengths.

    Examples
    --------
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> data, other = (make_trf(n_trials=4, random_state=seed) for seed in (0, 1))
    >>> decoder = RidgeTRF(-0.3, 0, data.sfreq, alpha=1e4)
    >>> table = decode_attention(decoder, data.y, data.X, other.X, windows=[5], n_permutations=0)
    >>> table[["window", "n_windows", "accuracy", "chance"]]
       window  n_windows  accuracy  chance
    0     5.0          8       1.0     0.5
    """
    count = check_count(n_permutations, "n_permutations", minimum=0)
    sfreq = read_sfreq(decoder, sfreq)
    read_stimulus_side(decoder, "y")
    steps, data = read_windows(windows, overlap, sfreq), SubjectData.read(X, attended)
    streams, seconds = _read_streams(data, ignored), np.array(steps)[:, 0] / sfreq
    if seconds.max() > (longest := max(trial.shape[1] for trial in streams) / sfreq):
        raise ValueError(
            f"windows must be in seconds, up to the longest trial ({longest:g} s); got {windows!r}."
        )
    stimuli = same_stimulus(data.y.arrays)
    units = stimuli if groups is None else encode_groups(groups)[:, -1]
    if len(units) != len(streams):
        raise ValueError(f"groups has {len(units)} labels, but X has {len(streams)} trials.")
    prefit = isinstance(cv, str) and cv == "prefit"
    splits = None if prefit else make_splits(data, cv, groups, stimuli)
    task = _Task(decoder, data, streams, splits, steps)
    true = np.zeros(len(streams), dtype=int)
    (wins,) = task.wins(true[None])
    n_windows, n_streams = wins.sum(axis=(0, 2)).round().astype(int), len(streams[0])
    if not n_windows.all():
        raise ValueError(
            f"No window of {seconds[n_windows.argmin()]:g} s fits in a test trial without "
            "holding a NaN. Use shorter windows."
        )
    others = _relabellings(n_streams, units, count, as_generator(random_state))
    null_wins: Any = [wins] * len(others)
    if not prefit:
        tasks = task.in_batches(others)
        batches = run_tasks(_null_wins, tasks, desc="Null", n_jobs=n_jobs, progress=progress)
        null_wins = [own for batch in batches for own in batch]
    accuracy, *null = (
        each[np.arange(len(true)), :, labels].sum(axis=0) / each.sum(axis=(0, 2))
        for each, labels in zip([wins, *null_wins], [true, *others], strict=True)
    )
    if len(others) < min(count, 19):
        warnings.warn(
            f"{units.max() + 1} independent trial(s) allow only {len(others)} relabelling(s), so "
            "no accuracy can be significant.",
            InferenceWarning,
            stacklevel=2,
        )
    return accuracy_table(seconds, n_windows, accuracy, 1 / n_streams, null)
