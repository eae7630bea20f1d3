"""Pair measured and predicted responses, and average scores over channels."""

import warnings

import numpy as np

from .._inputs import Trials, TrialsLike, match_lengths, read_responses, split_trials
from ..exceptions import DataWarning

# Fewer rows than this may be trials. With more, a wide array is a test run of many voxels.
_FEW_ROWS = 100


def read_pair(
    y_true: TrialsLike, y_pred: TrialsLike, *, keep_repeats: bool = False
) -> tuple[Trials, Trials]:
    """Read both arguments of a metric as trials of equal shapes."""
    (true, true_layout), (pred, pred_layout) = split_trials(y_true), split_trials(y_pred)
    if (true_layout, pred_layout) == ("stacked", "single") and np.shape(pred[0]) in [
        np.shape(true[0]),
        np.shape(true[0])[:1],
    ]:
        # One prediction for several responses: they are repeats of one trial.
        y_true, y_pred = [y_true], [pred[0] if hasattr(pred[0], "ndim") else np.array(pred[0])]
    in_trials = (true_layout, pred_layout) != ("single", "single")
    measured = read_responses(y_true, in_trials=in_trials, name="y_true", keep_repeats=keep_repeats)
    predicted = read_responses(y_pred, in_trials=in_trials, name="y_pred")
    n_rows = measured.lengths[0]
    if not in_trials and n_rows < _FEW_ROWS and measured.n_columns > 10 * n_rows:
        warnings.warn(
            f"y_true has shape {measured.arrays[0].shape} and is read as (n_times, n_channels). "
            "If its rows are trials, pass list(y_true) and list(y_pred). If they are time "
            "points, pass [y_true] and [y_pred].",
            DataWarning,
            stacklevel=3,
        )
    if measured.n_columns != predicted.n_columns:
        raise ValueError(
            f"y_true has {measured.n_columns} channels but y_pred has {predicted.n_columns}. "
            "Both must be (n_times, n_channels) for each trial."
        )
    if not (measured.names is None or predicted.names is None) and (
        list(measured.names) != list(predicted.names)
    ):
        raise ValueError(
            f"y_true has the columns {list(measured.names)} but y_pred has "
            f"{list(predicted.names)}. Give both the same columns in the same order."
        )
    if not np.array_equal(measured.lengths, predicted.lengths):
        return match_lengths(measured, predicted, names=("y_true", "y_pred"))
    return measured, predicted
