"""Agreement between a response and its prediction, per channel."""

import numpy as np

from .._engine import agreement, paired_chunks, paired_means
from .._inputs import TrialsLike
from .._utils import check_choice
from ._inputs import read_pair


def corrcoef(y_true: TrialsLike, y_pred: TrialsLike) -> np.ndarray:
    """Pearson correlation for each channel, with trials pooled.

    Parameters
    ----------
    y_true : array of shape (n_times,) or (n_times, n_channels), or trials of those shapes
        The response. NaN marks samples that were not measured. A trial of shape
        (n_repeats, n_times, n_channels) stands for its mean over repeats.
    y_pred : array or trials
        The prediction, shaped like ``y_true`` but without repeats. Samples where it is NaN are
        left out too.

    Returns
    -------
    ndarray of shape (n_channels,)
        NaN for a flat or unmeasured channel, and 0 for a constant prediction of a varying one.

    Examples
    --------
    >>> corrcoef([1.0, 2.0, float("nan"), 4.0], [2.0, 4.0, 0.0, 8.0]).round(3)
    array([1.])
    """
    true, pred = read_pair(y_true, y_pred)
    return agreement(true.arrays, pred.arrays).score("corrcoef")


def fve(y_true: TrialsLike, y_pred: TrialsLike) -> np.ndarray:
    """Fraction of variance explained (R²) for each channel, with trials pooled.

    Unlike r², it punishes a wrong scale or offset, and can be negative.

    Parameters
    ----------
    y_true, y_pred : array or trials
        As for :func:`corrcoef`.

    Returns
    -------
    ndarray of shape (n_channels,)
        ``1 - sum((y - pred)**2) / sum((y - mean(y))**2)``; NaN for a flat or unmeasured channel.
    """
    true, pred = read_pair(y_true, y_pred)
    return agreement(true.arrays, pred.arrays).score("fve")


def proportion_explained(
    y_true: TrialsLike, y_pred: TrialsLike, *, error: str = "l2"
) -> np.ndarray:
    """Proportion of the l1 or l2 error around the mean that a prediction removes.

    Parameters
    ----------
    y_true, y_pred : array or trials
        As for :func:`corrcoef`.
    error : {"l2", "l1"}, default="l2"
        ``"l2"`` is :func:`fve`. ``"l1"`` is ``1 - sum(|y - pred|) / sum(|y - mean(y)|)``, the
        Alice paper's measure, which is about r²/2 for weak correlations.

    Returns
    -------
    ndarray of shape (n_channels,)
        A proportion, not a percentage; NaN for a flat or unmeasured channel.
    """
    check_choice(error, "error", ("l1", "l2"))
    true, pred = read_pair(y_true, y_pred)
    scores = agreement(true.arrays, pred.arrays).score("fve")
    if error == "l2":
        return scores
    mean = paired_means(true.arrays, pred.arrays)[1][0]
    residual, total = np.zeros((2, true.n_columns))
    for y, p, measured in paired_chunks(true.arrays, pred.arrays):
        residual += np.abs(y - p).sum(axis=0)
        total += (np.abs(y - mean) * measured).sum(axis=0)
    return 1 - residual / np.where(np.isnan(scores), np.nan, total)
