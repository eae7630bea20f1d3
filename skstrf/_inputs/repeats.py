"""Find trials that share a stimulus."""

import os
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
import pandas as pd

from .._utils import BoundedCache, digest_arrays
from .aliases import Record
from .copies import as_signal, components, label_copies
from .trials import LENGTH_TOLERANCE

# Of a wider signal, this many columns are searched at each end, and as many in between.
_N_COLUMNS = 16
# A column or field that is the same in more than this share of the trials tells none apart.
_COMMON = 0.8
# A record's array with fewer rows is a label, such as a condition, and not a signal.
_MIN_SAMPLES = 32
# Of a y that is wider than X, and so hardly a stimulus, only this many columns are searched.
_N_RESPONSE_COLUMNS = 2
# Every subject of a study, and every fit of a search, asks about the same stimuli.
_FOUND = BoundedCache(2**22)


def _is_numeric(value: object) -> bool:
    return not isinstance(value, Mapping) and np.asarray(value).dtype.kind in "biuf"


def _key(value: object) -> str:
    if isinstance(value, Mapping):
        return joblib.hash({name: _key(item) for name, item in value.items()})
    if isinstance(value, np.ndarray):
        return joblib.hash(np.ascontiguousarray(value))
    return joblib.hash(value.to_dict("list") if isinstance(value, pd.DataFrame) else value)


def _identical(values: list[Any]) -> np.ndarray:
    return pd.factorize(np.array([_key(value) for value in values]))[0]


def _identical_signals(signals: list[np.ndarray]) -> np.ndarray:
    """Label equal signals, which may be too plain to pass for copies. Silence is no stimulus."""
    keys = [
        (signal.shape, hash(signal.tobytes())) if (signal != signal[:1]).any() else index
        for index, signal in enumerate(signals)
    ]
    return pd.factorize(pd.Series(keys, dtype=object))[0]


def _join(labellings: list[np.ndarray], count: int) -> np.ndarray:
    """Put together the trials that any of the labellings does."""
    pairs = [np.zeros((2, 0), dtype=int)]
    for labels in labellings:
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        pairs.append(np.array([np.arange(count), first[inverse]]))
    return components(np.hstack(pairs), count)


def _combine(parts: list[np.ndarray], whole: np.ndarray) -> np.ndarray:
    """Join the labels from each column or field with those of the whole trials."""
    count = len(whole)
    telling = [own for own in parts if 1 < np.bincount(own).max() <= _COMMON * count]
    return _join([*(telling or parts), whole], count)


def _label_field(values: list[Any], max_delay: int) -> np.ndarray | None:
    """Label one field of the records, if it is of a kind that holds a stimulus."""
    if all(isinstance(value, pd.DataFrame) for value in values):
        # A column with one value for the whole trial, such as its number, hides nothing.
        tables = [table.astype(str) for table in values]
        tables = [table.loc[:, table.nunique().to_numpy() > 1] for table in tables]
        return _identical([table if table.size else i for i, table in enumerate(tables)])
    if all(isinstance(value, str | os.PathLike) and os.path.isfile(value) for value in values):
        return _identical([os.path.realpath(value) for value in values])
    # A sound may come with its rate.
    values = [v[0] if isinstance(v, tuple) and len(v) == 2 else v for v in values]
    if all(isinstance(v, np.ndarray) and v.ndim and len(v) >= _MIN_SAMPLES for v in values):
        # Excerpts share one long array, which is read once.
        _, first, inverse = np.unique([*map(id, values)], return_index=True, return_inverse=True)
        return same_stimulus([values[i] for i in first], max_delay=max_delay)[inverse]
    return None


def _same_stretch(labels: np.ndarray, records: list[Record]) -> np.ndarray:
    """Part the records that take different stretches of one table or sound."""
    segments = _identical([record.get("segment") for record in records])
    sources = labels * len(records) + segments
    spans = [(0, np.inf) if (own := r.get("excerpt")) is None else own for r in records]
    if any(np.shape(span) != (2,) for span in spans):
        return labels  # The transformer that reads the excerpt says what is wrong.
    starts, stops = np.array(spans, dtype=float).T
    result, last = np.arange(len(records)), None
    for index in np.lexsort((starts, sources)):
        if last is not None and sources[index] == sources[last]:
            # Excerpts that only share a margin would chain a whole story into one stimulus.
            overlap = min(stops[index], stops[last]) - starts[index]
            if overlap >= min(stops[[index, last]] - starts[[index, last]]) / 2:
                result[index] = result[last]
                if stops[index] <= stops[last]:
                    continue
        last = index
    return result


def same_stimulus(
    trials: list[Any], *, max_delay: int = LENGTH_TOLERANCE, plain: bool = True
) -> np.ndarray:
    """Label the trials, from 0 in order of appearance, so that copies share a number.

    One copied column, or one field of a record, is enough. A copy may have another scale, end
    early, and start up to ``max_delay`` samples later. Without ``plain``, signals with too little
    detail to be memorised, such as one impulse or a metronome, are no copies even if equal.
    """
    if len(trials) == 1:
        return np.zeros(1, dtype=int)
    if all(isinstance(trial, Mapping) for trial in trials):
        fields = (_label_field([t.get(name) for t in trials], max_delay) for name in trials[0])
        parts = [_same_stretch(own, trials) for own in fields if own is not None]
        return _combine(parts, _identical(trials))
    if not all(map(_is_numeric, trials)):
        return _identical(trials)
    signals = [as_signal(trial) for trial in trials]
    columns = np.arange(min(signal.shape[1] for signal in signals))
    spread = np.linspace(0, len(columns), _N_COLUMNS + 2).astype(int)[1:-1]
    columns = np.unique(np.r_[columns[:_N_COLUMNS], spread, columns[-_N_COLUMNS:]])
    every = len(columns) == max(signal.shape[1] for signal in signals)
    searched = signals if every else [signal[:, columns] for signal in signals]
    parts = _FOUND.get(
        (digest_arrays(searched), max_delay),
        lambda: [
            label_copies([s[:, c] for s in signals], max_delay, len(columns)) for c in columns
        ],
    )
    return _combine(parts, _identical_signals(signals) if plain else np.arange(len(signals)))


def find_repeats(
    x: list[Any], y: list[np.ndarray], *, plain: bool = True
) -> tuple[np.ndarray, bool]:
    """Label the trials by stimulus, and tell whether that is in ``x``; a decoder's is in ``y``."""
    in_x = same_stimulus(x, plain=plain)
    if 0 < in_x.max() < len(x) - 1:
        return in_x, True
    if not in_x.any():
        # A recording may have one channel that is the same in all trials, but not their sum.
        numeric = all(map(_is_numeric, x))
        if not (numeric and same_stimulus([np.nansum(as_signal(t), axis=1) for t in x]).any()):
            return in_x, True
    n_channels = y[0].shape[-1]
    if not _is_numeric(x[0]) or n_channels > np.prod(np.shape(x[0])[1:]):
        some = np.unique(np.linspace(0, n_channels, _N_RESPONSE_COLUMNS + 2).astype(int)[1:-1])
        y = [trial[..., some] for trial in y]
    in_y = same_stimulus(y, plain=plain)
    if 0 < in_y.max() < len(y) - 1 or in_y.max() < in_x.max():
        return in_y, False
    return in_x, True
