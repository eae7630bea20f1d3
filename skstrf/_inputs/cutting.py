"""Cut MNE objects and long arrays into trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import GeneratorType
from typing import Any

import numpy as np

from .._utils import check_count, check_flag
from . import mne_objects
from .aliases import Selection
from .trials import LENGTH_TOLERANCE, TIME_FIRST, is_mne, is_source, object_array, split_trials


@dataclass(frozen=True)
class _Input:
    """One argument's trials. Those of a Raw come with their spans among its ``n_times``."""

    trials: list[Any]
    sfreq: float | None = None
    spans: Sequence[mne_objects.Span] = ()
    n_times: int = 0


def _read(
    data: Any,
    picks: Selection | None,
    annotations: str | Sequence[str] | None,
    durations: float | Mapping[str, float] | None,
    as_frame: bool,
    proj: bool,
) -> _Input:
    if is_source(data):
        data = [data]
    elif isinstance(data, GeneratorType):
        data = list(data)
    spans: list[mne_objects.Span] = []
    if isinstance(data, list | tuple) and data and all(map(is_source, data)):
        sfreq = data[0].sfreq
        trials, names = mne_objects.from_sources(list(data))
    elif is_mne(data):
        import mne

        if not isinstance(data, mne.io.BaseRaw | mne.BaseEpochs):
            raise TypeError(
                "as_trials takes Raw, Epochs, source estimates or arrays, not "
                f"{type(data).__name__}."
            )
        data = mne_objects.projected(data) if proj else data
        sfreq, names = data.info["sfreq"], mne_objects.channel_names(data, picks)
        if isinstance(data, mne.BaseEpochs):
            trials = mne_objects.from_epochs(data, names)
        else:
            spans = mne_objects.raw_spans(data, annotations, durations)
            trials = mne_objects.from_raw(data, names, spans)
    else:
        items = split_trials(data, "data")[0]
        return _Input([item if hasattr(item, "iloc") else np.asanyarray(item) for item in items])
    if as_frame:
        import pandas as pd

        trials = [pd.DataFrame(trial, columns=names, copy=False) for trial in trials]
    return _Input(trials, sfreq, spans, int(data.n_times) if spans else 0)


def _pair(inputs: list[_Input]) -> list[list[Any]]:
    """Give all inputs the same trials: an array that runs beside a whole Raw is cut as that is."""
    rates = [each.sfreq for each in inputs if each.sfreq]
    if rates and not np.allclose(rates, rates[0]):
        raise ValueError(f"The inputs are sampled at {rates} Hz. Resample them to one rate.")
    raw = max(inputs, key=lambda each: len(each.spans))
    paired = []
    for trials in (each.trials for each in inputs):
        beside = raw.spans and len(trials) == 1 and trials is not raw.trials
        if beside and abs(_length(trials[0]) - raw.n_times) <= LENGTH_TOLERANCE:
            trials = [_cut(trials[0], start, stop) for start, stop in raw.spans]
        paired.append(trials)
    if len({len(trials) for trials in paired}) > 1:
        raise ValueError(f"The inputs have {[len(t) for t in paired]} trials. Pair them up first.")
    return paired


def _length(trial: Any) -> int:
    if not trial.ndim:
        raise TypeError(f"as_trials cuts arrays, not {type(trial.item()).__name__} objects.")
    return trial.shape[trial.ndim == 3]


def _cut(trial: Any, start: int, stop: int) -> Any:
    if trial.ndim == 3:
        return trial[:, start:stop]
    return getattr(trial, "iloc", trial)[start:stop]


def _borders(
    index: int, trials: Sequence[Any], n_blocks: int | None, lengths: Sequence[int] | None
) -> list[int]:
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
    picks: Selection | None = "data",
    annotations: str | Sequence[str] | None = None,
    durations: float | Mapping[str, float] | None = None,
    as_frame: bool = False,
    proj: bool = True,
) -> Any:
    """Turn ``mne.Epochs``, an ``mne.io.Raw``, source estimates or a long array into trials.

    No trial crosses a break in a recording, as the readers of MNE mark them: see :ref:`breaks`.

    Parameters
    ----------
    *data : Epochs, Raw, source estimates, array of shape (n_times, n_columns), or trials
        Pass a stimulus and its response together to have them cut at the same samples. In MNE
        objects, ``info["bads"]`` and spans annotated ``BAD_*`` become NaN. MNE does not move
        annotations with ``epochs.shift_time``, so shift the lag window instead. An array as long
        as a Raw is cut where the Raw is. Each source estimate is one trial.
    n_blocks : int, optional
        Cut each trial into this many contiguous blocks; the last takes the remainder. Block
        ``j`` of trial ``i`` becomes trial ``i * n_blocks + j``.
    lengths : sequence of int, optional
        Instead, cut into pieces of these numbers of samples.
    picks : str or sequence, default="data"
        Channels of an MNE object, as for ``raw.pick``. Bad channels keep their column.
    annotations : str or sequence of str, optional
        For a Raw, the descriptions that mark trials; trials come in order of time. By default
        all but ``BAD_*`` and the marks of breaks. With none, each continuous stretch is one trial.
    durations : float or dict, optional
        For a Raw, each trial's length in seconds, or a length for each description. By default
        the annotations' own durations.
    as_frame : bool, default=False
        Whether the trials of an MNE object are DataFrames with its channel names, which then
        reach fitted models, tables of scores and figures.
    proj : bool, default=True
        Whether pending projectors, such as an average reference, are applied, as ``mne.Epochs``
        does by default. The object itself is not changed.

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
    check_flag(proj, "proj")
    inputs = _pair([_read(item, picks, annotations, durations, as_frame, proj) for item in data])
    results: list[list[Any]] = [[] for _ in inputs]
    for index, trials in enumerate(zip(*inputs, strict=True)):
        for start, stop in pairwise(_borders(index, trials, n_blocks, lengths)):
            for result, trial in zip(results, trials, strict=True):
                result.append(_cut(trial, start, stop))
    packed = tuple(object_array(result) for result in results)
    return packed if len(data) > 1 else packed[0]
