"""Test each channel's prediction of a separate test set, without fitting again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, sparse
from scipy.stats import false_discovery_control

from ..._engine import agreement, column_means
from ..._inputs import TrialsLike, same_stimulus
from ..._utils import (
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_positive,
    mean_of_scored,
    permutation_pvalue,
    progress_bar,
)
from ...metrics import read_pair

# Values in the largest array of a batch of channels: 32 MB.
_BATCH_VALUES = 2**22
# Five blocks have 120 orders, and four too few for a p-value below 0.04.
_MIN_BLOCKS = 5
# Beyond this, the products of all pairs of blocks of one channel no longer fit a batch.
_MAX_BLOCKS = 2000
# If the true variance of r is this many times the null's, 9 % of channels pass for 5 %.
_MOST_INFLATION = 1.5


@dataclass(frozen=True)
class PredictionResult:
    """The outcome of :func:`prediction_test`. A flat or unmeasured channel is NaN.

    Attributes
    ----------
    statistic : ndarray of shape (n_channels,)
        Pearson r between the response and its prediction, with trials pooled.
    pvalue : ndarray of shape (n_channels,)
        **Not corrected**, unlike the ``pvalue`` of :class:`GroupResult`: for each channel on its
        own, and at least ``1 / (1 + n_permutations)``.
    corrected_pvalue : ndarray of shape (n_channels,)
        Corrected for the number of channels.
    significant : ndarray of bool, of shape (n_channels,)
        Whether ``corrected_pvalue`` is at most ``alpha``.
    ch_names : list of str or None
        The columns of ``y_true``, if it has names.
    """

    statistic: np.ndarray
    pvalue: np.ndarray
    corrected_pvalue: np.ndarray
    significant: np.ndarray
    ch_names: list[str] | None


def _blocks(trials: list[np.ndarray], columns: slice, size: int) -> np.ndarray:
    """Return (n_channels, n_blocks, size), centred in each trial, of norm 1, and 0 for NaN."""
    parts = [trial[: len(trial) // size * size, columns] for trial in trials if len(trial) >= size]
    joined = np.nan_to_num(np.concatenate([part - column_means([part]) for part in parts]))
    norms = np.linalg.norm(joined, axis=0)
    return (joined / np.where(norms > 0, norms, 1)).T.reshape(joined.shape[1], -1, size)


def _merge_repeats(trials: list[np.ndarray], stimuli: np.ndarray) -> list[np.ndarray]:
    """Average the trials of each stimulus, whose blocks are not independent."""
    merged = []
    for stimulus in range(stimuli.max() + 1):
        own = [trials[index] for index in np.flatnonzero(stimuli == stimulus)]
        if len(own) > 1:
            padded = np.full((len(own), max(map(len, own)), own[0].shape[1]), np.nan)
            for row, trial in zip(padded, own, strict=True):
                row[: len(trial)] = trial
            own = [mean_of_scored(padded, axis=0)]
        merged += own
    return merged


def _inflation(sides: list[list[np.ndarray]], size: int) -> float:
    """Return the typical channel's variance of r by chance, over that among permuted blocks."""
    columns = slice(None, None, sides[0][0].shape[1] // 64 + 1)
    products = 1.0
    for trials in sides:
        joined = _blocks(trials, columns, size)
        joined = joined.reshape(len(joined), -1)
        power = np.abs(fft.rfft(joined, 2 * joined.shape[1])) ** 2
        products = products * fft.irfft(power)[:, 1 : joined.shape[1] // 4]
    # Bartlett's sum, up to where it first stops growing. Blocks keep only a share of each lag.
    terms = products * np.logical_and.accumulate(products > 0, axis=1)
    kept = np.maximum(1 - np.arange(1, terms.shape[1] + 1) / size, 0)
    ratios = ((1 + 2 * terms.sum(axis=1)) / (1 + 2 * terms @ kept))[terms.any(axis=1)]
    return float(np.median(ratios)) if len(ratios) else 1.0


def _draw_pairings(n_blocks: int, n_permutations: int, rng: np.random.Generator) -> Any:
    """Return a matrix that sums, for each order, the products of the blocks that it pairs."""
    own = np.arange(n_blocks)
    orders = np.vstack([own, rng.permuted(np.tile(own, (n_permutations, 1)), axis=1)])
    cells, starts = (own * n_blocks + orders).ravel(), np.arange(len(orders) + 1) * n_blocks
    return sparse.csr_array((np.ones(cells.size), cells, starts), (len(orders), n_blocks**2))


def prediction_test(
    y_true: TrialsLike,
    y_pred: TrialsLike,
    *,
    sfreq: float,
    block: float,
    n_permutations: int = 9999,
    correction: str | None = "fdr",
    alpha: float = 0.05,
    random_state: RandomState = None,
    progress: bool = True,
) -> PredictionResult:
    """Test whether each channel is predicted better than chance, by permuting blocks of time.

    Nothing is fitted again, so this is affordable for every voxel of a brain. It is valid for a
    test set that played no part in the fit. Predictions pooled over folds are not one, since each
    was trained on the others' responses: use :func:`permutation_test` for cross-validation.

    Parameters
    ----------
    y_true : array of shape (n_times, n_channels), or trials of that shape
        The test set's response, with slow drifts removed. NaN marks samples that were not
        measured. Trials with the same prediction are repeats, and are tested as their mean.
    y_pred : array or trials
        Its prediction.
    sfreq : float
        The sampling rate in Hz.
    block : float
        The length of the blocks in seconds. It must be several times as long as the response
        stays correlated with itself, such as 40 s for fMRI; one that is clearly too short
        is an error. The end of a trial that does not fill a block is not tested.
    n_permutations : int, default=9999
        The number of random orders of the blocks, which are the same for all channels.
    correction : {"fdr", "max", None}, default="fdr"
        Control the share of false discoveries (Benjamini and Hochberg), the chance of any (by the
        largest standardised r), or neither.
    alpha : float, default=0.05
        The level for ``significant``.
    random_state : int or generator, optional
        Seeds the orders.
    progress : bool, default=True
        Whether to show a progress bar for long work.

    Returns
    -------
    PredictionResult
        One value per channel, so a nilearn masker's ``inverse_transform`` makes an image of each.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> predicted = rng.normal(size=(300, 3))
    >>> measured = predicted * [0.5, 0, 0] + rng.normal(size=(300, 3))
    >>> prediction_test(measured, predicted, sfreq=0.5, block=40, random_state=0).significant
    array([ True, False, False])
    """
    size = max(round(check_positive(block, "block") * check_positive(sfreq, "sfreq")), 1)
    check_count(n_permutations, "n_permutations")
    check_choice(correction, "correction", ("fdr", "max", None))
    if check_positive(alpha, "alpha") >= 1:
        raise ValueError(f"alpha is a probability, such as 0.05; got {alpha!r}.")
    true, pred = read_pair(y_true, y_pred)
    stimuli = same_stimulus(pred.arrays)
    tested = [_merge_repeats(side.arrays, stimuli) for side in (true, pred)]
    n_blocks = sum(len(trial) // size for trial in tested[0])
    if not _MIN_BLOCKS <= n_blocks <= _MAX_BLOCKS:
        raise ValueError(
            f"Blocks of {block:g} s at {sfreq:g} Hz cut the test set into {n_blocks}, but the test "
            f"takes {_MIN_BLOCKS} to {_MAX_BLOCKS:,}. Change block, which is in seconds."
        )
    if _inflation(tested, size) > _MOST_INFLATION:
        raise ValueError(
            "The response and its prediction stay correlated with themselves for longer than "
            f"block={block:g} s, so p-values would be too small. Lengthen block, or remove drifts."
        )
    pairings = _draw_pairings(n_blocks, n_permutations, as_generator(random_state))
    statistic, pvalue, standard = np.full((3, true.n_columns), np.nan)
    maxima = np.full(n_permutations + 1, -np.inf)
    step = max(_BATCH_VALUES // max(*pairings.shape, n_blocks * size), 1)
    for start in progress_bar(range(0, true.n_columns, step), desc="Channels", enabled=progress):
        own = slice(start, start + step)
        sides = [[trial[:, own] for trial in side.arrays] for side in (true, pred)]
        if all(np.isnan(a + b).all() for a, b in zip(*sides, strict=True)):
            continue
        statistic[own] = agreement(*sides).score("corrcoef")
        a, b = (_blocks(side, own, size) for side in tested)
        null = pairings @ (a @ b.transpose(0, 2, 1)).reshape(len(a), -1).T
        pvalue[own] = permutation_pvalue(null)
        if correction == "max":
            spread = null.std(axis=0)
            null = (null - null.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
            standard[own], maxima = null[0], np.maximum(maxima, null.max(axis=1))
    if not (scored := ~np.isnan(statistic)).any():
        raise ValueError("Nothing can be tested: every channel is flat or NaN.")
    pvalue[~scored] = np.nan
    corrected = pvalue.copy()
    if correction == "fdr":
        corrected[scored] = false_discovery_control(pvalue[scored])
    elif correction == "max":
        corrected = np.maximum(permutation_pvalue(maxima, standard), pvalue)
    names = None if true.names is None else list(true.names)
    return PredictionResult(statistic, pvalue, corrected, corrected <= alpha, names)
