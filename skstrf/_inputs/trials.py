"""Turn user input into trials, and results back into the user's layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from .aliases import TrialsLike, TrialsOut

Layout = Literal["single", "list", "stacked"]

#: Resampling two signals separately can leave their lengths this many samples apart.
LENGTH_TOLERANCE = 2

FILL_OR_OMIT = 'Fill it in, or pass nan_policy="omit" to leave out the samples it affects.'

_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}
TIME_FIRST = (
    "Time must come first: a trial is (n_times, n_channels). If yours are channels-first, as "
    "MNE's (n_epochs, n_channels, n_times) is, transpose each trial or use skstrf.as_trials."
)


@dataclass(frozen=True)
class Trials:
    """Validated trials, with what is needed to answer in the layout they came in.

    Attributes
    ----------
    arrays : list of ndarray of shape (n_times, n_columns)
        Views of the input where possible: never write to them. Responses that keep their
        repeats are (n_repeats, n_times, n_columns).
    layout : {"single", "list", "stacked"}
        One 2-D array, a collection of trials, or one 3-D array.
    names : ndarray of str or None
        Column names, if the trials were DataFrames.
    one_dimensional : bool
        Whether every trial came without a column axis.
    """

    arrays: list[np.ndarray]
    layout: Layout
    names: np.ndarray | None = None
    one_dimensional: bool = False

    @property
    def n_columns(self) -> int:
        """Number of features or channels."""
        return self.arrays[0].shape[-1]

    @property
    def lengths(self) -> np.ndarray:
        """Samples in each trial."""
        return np.array([array.shape[-2] for array in self.arrays])

    @property
    def dtype(self) -> type:
        """The type of results: float32 only if every trial is."""
        return np.float32 if all(a.dtype == np.float32 for a in self.arrays) else np.float64

    def label(self, column: int) -> str:
        """Name a column for an error message."""
        return str(column) if self.names is None else f"{column} ({self.names[column]!r})"


def object_array(items: Sequence[object]) -> np.ndarray:
    """Make a 1-D object array, even from items of equal shape."""
    result = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        result[index] = item
    return result


def pack(items: Sequence[Any], layout: Layout) -> TrialsOut:
    """Return one result per trial in the given layout."""
    if layout == "single":
        return items[0]
    return np.stack(items) if layout == "stacked" else object_array(items)


def _is_trial(item: object) -> bool:
    if isinstance(item, list | tuple):
        return len(item) > 0 and np.ndim(item[0]) > 0
    return isinstance(item, Mapping) or getattr(item, "ndim", 0) > 0 or hasattr(item, "columns")


def is_mne(data: object) -> bool:
    """Tell Raw, Epochs and the like, without importing MNE."""
    return hasattr(data, "get_data") and hasattr(data, "info")


def is_source(data: object) -> bool:
    """Tell an MNE source estimate, without importing MNE."""
    return hasattr(data, "vertices") and hasattr(data, "tstep")


def _from_cells(cells: np.ndarray, name: str) -> np.ndarray:
    """List the trials of a MATLAB cell array, which ``loadmat`` gives two axes."""
    if 1 not in cells.shape:
        raise ValueError(
            f"{name} is a {cells.shape[0]} × {cells.shape[1]} cell array. Pass one row or column "
            "of trials. For a CND folder, use skstrf.io.read_cnd."
        )
    return cells.ravel()


def split_trials(data: Any, name: str = "X") -> tuple[list[Any], Layout]:
    """Find the layout of ``data`` and list its trials, without looking inside them."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    if is_mne(first) or is_source(first):
        each = " Convert each Raw or Epochs of a list on its own." * (first is not data)
        raise TypeError(
            f"{name} is an MNE {type(first).__name__}. Convert it with skstrf.as_trials({name})."
            + each * is_mne(first)
        )
    if issparse(data):
        raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
    if isinstance(data, Mapping):
        raise TypeError(f"{name} is a mapping. A record is one trial: pass a list of records.")
    if isinstance(data, list | tuple):
        if not data:
            raise ValueError(f"{name} is empty: it needs at least one trial.")
        if _is_trial(data[0]):
            return list(data), "list"
        if isinstance(data[0], list | tuple) and len({np.shape(row) for row in data}) > 1:
            raise ValueError(
                f"{name} is a nested list of numbers, which is read as one 2-D array, but its "
                "rows differ in length. To pass trials, make each one a NumPy array."
            )
        return [data], "single"
    if hasattr(data, "columns"):
        return [data], "single"
    if not hasattr(data, "ndim"):
        data = np.asarray(data)
    if data.ndim == 2 and data.dtype == object and data.size and getattr(data[0, 0], "ndim", 0):
        data = _from_cells(data, name)
    if data.ndim == 1 and data.dtype == object and len(data) and _is_trial(next(iter(data))):
        return list(data), "list"
    if data.ndim >= 3:
        if not len(data):
            raise ValueError(f"{name} is empty: it needs at least one trial.")
        return list(data), "stacked"
    return [data], "single"


def _is_repeats(item: object) -> bool:
    """Tell whether a trial is a list of arrays or DataFrames, one for each repeat."""
    return isinstance(item, list | tuple) and len(item) > 0 and getattr(item[0], "ndim", 0) == 2


def _fill_missing(item: Any) -> Any:
    """Turn masked values and ``pandas.NA`` into NaN, in a copy."""
    if isinstance(item, list | tuple) and any(map(np.ma.isMaskedArray, item)):
        item = np.ma.stack(item)
    if np.ma.isMaskedArray(item):
        return np.ma.filled(item if item.dtype == np.float32 else item.astype(float), np.nan)
    dtypes = (
        getattr(item, "dtypes", ()) if hasattr(item, "columns") else [getattr(item, "dtype", None)]
    )
    if any(isinstance(dtype, np.dtype) and dtype.kind == "O" for dtype in dtypes):
        import pandas as pd

        values = np.asarray(item)
        return np.where(pd.isna(values), np.nan, values)
    return item


def _column_names(item: Any) -> np.ndarray | None:
    if _is_repeats(item):
        return _column_names(item[0])
    columns = list(getattr(item, "columns", ()))
    if columns and all(isinstance(column, str) for column in columns):
        return np.array(columns, dtype=object)
    return None


def _to_array(item: Any, where: str, *, keep_integers: bool) -> np.ndarray:
    if isinstance(item, Mapping):
        raise TypeError(
            f"{where} is a record with the fields {list(item)}, but this step needs arrays. "
            "Pick a field with TrialUnion([(name, transformer, field), ...])."
        )
    if _is_repeats(item):
        if len({tuple(repeat.columns) for repeat in item if hasattr(repeat, "columns")}) > 1:
            raise ValueError(
                f"{where} has repeats with different columns. Give every repeat the same columns "
                "in the same order."
            )
        item = [_to_array(repeat, where, keep_integers=False) for repeat in item]
        if len(shapes := {repeat.shape for repeat in item}) > 1:
            raise ValueError(
                f"{where} has repeats of the shapes {sorted(shapes)}. Pad them with NaN to one."
            )
        return np.stack(item)
    # scikit-learn's check of a table's columns takes far longer than a short trial's fit.
    is_table = hasattr(item, "iloc") and item.ndim == 2 and set(item.dtypes) <= _FLOATS
    item = np.asarray(item) if is_table or isinstance(item, np.memmap) else _fill_missing(item)
    if type(item) is np.ndarray and (
        item.dtype in (np.float64, np.float32) or (keep_integers and item.dtype.kind in "iu")
    ):
        return item
    try:
        return check_array(
            item,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_2d=False,
            allow_nd=True,
            ensure_min_samples=0,
            ensure_min_features=0,
        )
    except ValueError as error:
        raise ValueError(f"{where} cannot be read as an array of real numbers: {error}") from error


def _check_values(trials: Trials, name: str, column: str, nan_remedy: str | None) -> None:
    for index, array in enumerate(trials.arrays):
        with np.errstate(over="ignore", invalid="ignore"):
            if np.isfinite(array.sum()):
                continue
        # Reductions, since a mask of a memory-mapped array may not fit in memory.
        extremes = [reduce(array, axis=None) for reduce in (np.fmin.reduce, np.fmax.reduce)]
        if nan_remedy is None and not np.isinf(extremes).any():
            continue
        bad, what, remedy = np.isinf(array), "an infinite value", "Replace it; log(0) gives -inf."
        if nan_remedy is not None and not bad.any():
            bad, what, remedy = np.isnan(array), "NaN", nan_remedy
        if bad.any():
            *_, sample, place = np.unravel_index(bad.argmax(), bad.shape)
            raise ValueError(
                f"Trial {index} of {name} has {what} in {column} {trials.label(int(place))} at "
                f"sample {sample}. {remedy}"
            )


def _collect(
    items: list[Any], layout: Layout, name: str, *, max_ndim: int, keep_integers: bool = False
) -> Trials:
    arrays: list[np.ndarray] = []
    flat, names = True, _column_names(items[0])
    for index, item in enumerate(items):
        where = f"Trial {index} of {name}"
        array = _to_array(item, where, keep_integers=keep_integers)
        if not 1 <= array.ndim <= max_ndim:
            raise ValueError(f"{where} has shape {array.shape}, not (n_times, n_columns).")
        flat &= array.ndim == 1
        array = array[:, None] if array.ndim == 1 else array
        if not array.shape[-1]:
            raise ValueError(
                f"{where} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        if not array.size:
            raise ValueError(f"{where} is empty (shape={array.shape}). Remove it from X and y.")
        if arrays and array.shape[-1] != (expected := arrays[0].shape[-1]):
            hint = TIME_FIRST if len(array) == len(arrays[0]) else "Give all the same columns."
            raise ValueError(
                f"{where} has {array.shape[-1]} columns but trial 0 has {expected}. {hint}"
            )
        own = _column_names(item)
        if own is not None and names is not None and list(own) != list(names):
            raise ValueError(
                f"{where} has the columns {list(own)} but an earlier trial has {list(names)}. "
                "Give every trial the same columns in the same order."
            )
        names = own if names is None else names
        arrays.append(array)
    return Trials(arrays, layout, names, flat)


def read_features(
    X: TrialsLike,
    *,
    nan_remedy: str | None = "Fill it in or leave the trial out.",
    keep_integers: bool = False,
) -> Trials:
    """Read ``X`` as trials of shape (n_times, n_features).

    NaN raises an error that ends in ``nan_remedy``, or is allowed if that is None.
    """
    items, layout = split_trials(X)
    trials = _collect(items, layout, "X", max_ndim=2, keep_integers=keep_integers)
    if layout == "single" and trials.one_dimensional:
        raise ValueError(
            f"X is 1-D, with {trials.lengths[0]} values. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or pass [X] as a list of one trial."
        )
    _check_values(trials, "X", "feature", nan_remedy)
    return trials


def check_consecutive(X: Any) -> None:
    """Raise if a DataFrame's index shows that its rows were shuffled or drawn at random."""
    is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object)
    for trial in X if is_list else [X]:
        if not (hasattr(trial, "columns") and hasattr(trial, "iloc")):
            continue
        if (kind := trial.index.dtype.kind) not in "iufmM" or len(trial) < 2:
            continue
        steps = np.diff(trial.index.to_numpy(float) if kind in "iuf" else trial.index.asi8)
        # An index of rounded milliseconds has steps of two sizes, so small changes are no jumps.
        usual = max(np.quantile(np.abs(steps), 0.5), kind != "f")
        jumps = np.count_nonzero((steps < 0) | (steps > 1.99 * usual)) if usual else 0
        if jumps > max(10, len(steps) / 20):
            raise ValueError(
                f"The index of X jumps at {jumps} of its {len(trial)} rows, as after shuffling, "
                "but lags need consecutive time points. Split with ContiguousBlockSplit, or "
                "shuffle whole trials from skstrf.as_trials. If they are in order, drop the index."
            )


def mean_over_repeats(array: np.ndarray) -> np.ndarray:
    """Average (n_repeats, n_times, n_channels) over the measured repeats; pass 2-D through."""
    if array.ndim == 2:
        return array
    total, count = np.zeros(array.shape[1:]), np.zeros(array.shape[1:])
    for repeat in array:
        measured = ~np.isnan(repeat)
        np.add(total, repeat, out=total, where=measured)
        count += measured
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)


def read_responses(
    y: TrialsLike, *, in_trials: bool, name: str = "y", keep_repeats: bool = False
) -> Trials:
    """Read ``y`` as trials of shape (n_times, n_channels), in which NaN is allowed.

    ``in_trials`` says whether its partner (``X`` or the prediction) came as trials, which
    decides what a 2-D array means. Repeats are averaged unless ``keep_repeats``.
    """
    if in_trials and isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple):
        y = [t if _is_repeats(t) else np.asarray(_fill_missing(t)) for t in y]
    items, layout = split_trials(y, name)
    if in_trials and layout == "single":
        table = _to_array(items[0], name, keep_integers=False)
        if table.ndim != 2:
            raise ValueError(
                f"{name} has shape {table.shape}, but trial input needs one time series per "
                f"trial, not one value. {TIME_FIRST}"
            )
        items, layout = list(table), "stacked"
    elif not in_trials and layout != "single":
        raise ValueError(
            f"{name} holds {len(items)} trials but X is one 2-D array. Pass X as trials too: a "
            f"list with one array for each. For repeats of a single trial, pass [X] and [{name}]. "
            f"If each row of X has an epoch, as each word may, pass {name}.reshape(len(X), -1)."
        )
    trials = _collect(items, layout, name, max_ndim=3)
    _check_values(trials, name, "channel", None)
    if keep_repeats:
        return trials
    return replace(trials, arrays=[mean_over_repeats(array) for array in trials.arrays])
