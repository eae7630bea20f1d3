"""Cut MNE objects and long arrays into trials."""

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from .._utils import check_count, check_positive
from .trials import LENGTH_TOLERANCE, TIME_FIRST, object_array, split_trials


def _channel_names(instance: Any, picks: Any) -> list[str]:
    import mne

    info = instance.info
    return mne.io.RawArray(np.zeros((info["nchan"], 1)), info, verbose="error").pick(picks).ch_names


def _blank(trial: np.ndarray, start: float, length: float, only: Any, names: list[str]) -> None:
    """Set a span, given in samples, to NaN: in the channels ``only``, or in all if it is empty."""
    rows = slice(max(round(start), 0), max(round(start + length), 0))
    trial[rows, np.isin(names, list(only)) | (not len(only))] = np.nan


def _is_bad(description: str) -> bool:
    return description.lower().startswith("bad")


def _from_epochs(epochs: Any, names: list[str]) -> list[np.ndarray]:
    import mne

    trials = list(epochs.get_data(names, copy=True, verbose="error").transpose(0, 2, 1))
    if epochs.annotations is None:
        return trials
    sfreq = epochs.info["sfreq"]
    marks = [mark for mark in epochs.annotations if _is_bad(mark["description"])]
    if not marks:
        return trials
    # MNE lists an epoch's spans without their channels, so a copy gets their numbers as names.
    onsets, durations = ([mark[key] for mark in marks] for key in ("onset", "duration"))
    numbered = mne.Annotations(onsets, durations, [str(index) for index in range(len(marks))])
    per_epoch = copy(epochs).set_annotations(numbered).get_annotations_per_epoch()
    for trial, spans in zip(trials, per_epoch, strict=True):
        for onset, duration, number, *_ in spans:
            only = marks[int(number)].get("ch_names", ())
            _blank(trial, (onset - epochs.tmin) * sfreq, duration * sfreq, only, names)
    return trials


def _raw_spans(raw: Any, annotations: Any, durations: Any) -> list[tuple[int, int]]:
    """Find the first and the past-the-end sample of each trial."""
    sfreq, marks = raw.info["sfreq"], list(raw.annotations)
    known = list(dict.fromkeys(str(mark["description"]) for mark in marks))
    if annotations is None:
        annotations = list(durations) if isinstance(durations, Mapping) else None
    if annotations is None:
        annotations = [name for name in known if not name.lower().startswith(("bad", "edge"))]
    annotations = [annotations] if isinstance(annotations, str) else list(annotations)
    if missing := [name for name in annotations if name not in known]:
        raise ValueError(f"The Raw has no annotation named {missing}. It has {known}.")
    starts = [round((mark["onset"] - raw.first_time) * sfreq) for mark in marks]
    # Where files were joined, the signal is not continuous.
    joins = {s for s, m in zip(starts, marks, strict=True) if m["description"] == "EDGE boundary"}
    if not annotations:
        return list(pairwise(sorted({0, int(raw.n_times)} | joins)))
    spans = []
    for start, mark in zip(starts, marks, strict=True):
        if (name := str(mark["description"])) not in annotations:
            continue
        seconds = durations.get(name) if isinstance(durations, Mapping) else durations
        seconds = mark["duration"] if seconds is None else check_positive(seconds, "durations")
        stop = start + round(seconds * sfreq)
        where = f"The annotation {name!r} at {start / sfreq:g} s"
        if stop - start < 2:
            raise ValueError(
                f"{where} marks an instant, not a trial. Give the trials' lengths in seconds as "
                "durations=, name the annotations that are trials with annotations=, or pass "
                "annotations=[] to take the whole recording."
            )
        if stop > raw.n_times + LENGTH_TOLERANCE or any(start < join < stop for join in joins):
            raise ValueError(
                f"{where} starts a trial of {seconds:g} s, which runs past the end of its "
                "recording. Shorten it with durations=, or leave it out with annotations=."
            )
        spans.append((start, min(stop, raw.n_times)))
    return spans


def _from_raw(raw: Any, names: list[str], annotations: Any, durations: Any) -> list[np.ndarray]:
    sfreq, trials = raw.info["sfreq"], []
    for start, stop in _raw_spans(raw, annotations, durations):
        trials.append(raw.get_data(names, start, stop, verbose="error").T.copy())
        for mark in raw.annotations:
            if _is_bad(mark["description"]):
                first = round((mark["onset"] - raw.first_time) * sfreq) - start
                _blank(trials[-1], first, mark["duration"] * sfreq, mark.get("ch_names", ()), names)
    return trials


def _read(data: Any, picks: Any, annotations: Any, durations: Any, as_frame: bool) -> list[Any]:
    if not (hasattr(data, "get_data") and hasattr(data, "info")):
        items = split_trials(data, "data")[0]
        return [item if hasattr(item, "iloc") else np.asanyarray(item) for item in items]
    import mne
    import pandas as pd

    names = _channel_names(data, picks)
    if isinstance(data, mne.io.BaseRaw):
        trials = _from_raw(data, names, annotations, durations)
    elif isinstance(data, mne.BaseEpochs):
        trials = _from_epochs(data, names)
    else:
        raise TypeError(f"as_trials takes Raw, Epochs or arrays, not {type(data).__name__}.")
    for trial in trials:
        trial[:, np.isin(names, data.info["bads"])] = np.nan
    return [pd.DataFrame(t, columns=names, copy=False) for t in trials] if as_frame else trials


def _length(trial: Any) -> int:
    if not trial.ndim:
        raise TypeError(f"as_trials cuts arrays, not {type(trial.item()).__name__} objects.")
    return trial.shape[trial.ndim == 3]


def _cut(trial: Any, start: int, stop: int) -> Any:
    if trial.ndim == 3:
        return trial[:, start:stop]
    return getattr(trial, "iloc", trial)[start:stop]


def _borders(index: int, trials: Sequence[Any], n_blocks: Any, lengths: Any) -> list[int]:
    """Find where to cut one trial, in all inputs alike."""
    sizes = [_length(trial) for trial in trials]
    n_times = min(sizes)
    if max(sizes) - n_times > LENGTH_TOLERANCE:
        raise ValueError(
            f"Trial {index} has {sizes} samples in the {len(sizes)} inputs. Resample them to the "
            f"same rate, then crop them to the same length. {TIME_FIRST}"
        )
    if lengths is not None:
        borders = np.cumsum([0, *(check_count(n, "Each of lengths") for n in lengths)]).tolist()
        if borders[-1] != n_times:
            raise ValueError(f"lengths add up to {borders[-1]}, but there are {n_times} samples.")
        return borders
    n_blocks = 1 if n_blocks is None else check_count(n_blocks, "n_blocks")
    if n_blocks > n_times:
        raise ValueError(
            f"Trial {index} has {n_times} samples, too few for {n_blocks} blocks. {TIME_FIRST}"
        )
    return [*[*range(0, n_times, n_times // n_blocks)][:n_blocks], n_times]


def as_trials(
    *data: Any,
    n_blocks: int | None = None,
    lengths: Sequence[int] | None = None,
    picks: Any = "data",
    annotations: str | Sequence[str] | None = None,
    durations: float | Mapping[str, float] | None = None,
    as_frame: bool = False,
) -> Any:
    """Turn ``mne.Epochs``, an ``mne.io.Raw`` or a long array into trials.

    Parameters
    ----------
    *data : Epochs, Raw, array of shape (n_times, n_columns), or trials
        Pass a stimulus and its response together to have them cut at the same samples. In MNE
        objects, ``info["bads"]`` and spans annotated ``BAD_*`` become NaN. MNE does not move
        annotations with ``epochs.shift_time``, so shift the lag window instead.
    n_blocks : int, optional
        Cut each trial into this many contiguous blocks; the last takes the remainder. Block
        ``j`` of trial ``i`` becomes trial ``i * n_blocks + j``.
    lengths : sequence of int, optional
        Instead, cut into pieces of these numbers of samples.
    picks : str or sequence, default="data"
        Channels of an MNE object, as for ``raw.pick``. Bad channels keep their column.
    annotations : str or sequence of str, optional
        For a Raw, the descriptions that mark trials; trials come in order of time. By default
        all but ``BAD_*`` and ``EDGE*``. With none, each continuous stretch is one trial.
    durations : float or dict, optional
        For a Raw, each trial's length in seconds, or a length for each description. By default
        the annotations' own durations.
    as_frame : bool, default=False
        Whether the trials of an MNE object are DataFrames with its channel names, which then
        reach fitted models, tables of scores and figures.

    Returns
    -------
    ndarray of shape (n_trials,) and dtype object, or a tuple with one for each input
        Each trial is (n_times, n_columns). Those cut from arrays are views.

    Examples
    --------
    >>> X, y = as_trials(np.zeros((1000, 2)), np.zeros((1001, 8)), n_blocks=4)
    >>> len(y), y[0].shape
    (4, (250, 8))
    """
    if not data:
        raise TypeError("as_trials needs something to cut: a Raw, Epochs or an array.")
    if n_blocks is not None and lengths is not None:
        raise ValueError("Give n_blocks or lengths, not both.")
    inputs = [_read(item, picks, annotations, durations, as_frame) for item in data]
    if len({len(trials) for trials in inputs}) > 1:
        raise ValueError(f"The inputs have {[len(t) for t in inputs]} trials. Pair them up first.")
    results: list[list[Any]] = [[] for _ in inputs]
    for index, trials in enumerate(zip(*inputs, strict=True)):
        for start, stop in pairwise(_borders(index, trials, n_blocks, lengths)):
            for result, trial in zip(results, trials, strict=True):
                result.append(_cut(trial, start, stop))
    packed = tuple(object_array(result) for result in results)
    return packed if len(data) > 1 else packed[0]
