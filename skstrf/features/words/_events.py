"""Predictors from a table of words or other events."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from ..._inputs import Record, Records
from ..._utils import brief, check_choice, check_positive
from .._base import read_names
from .._records import naming_trial
from ._base import EventTransformer
from ._columns import Categories, Column, Numbers, learn_categories, learn_column
from ._tables import find_column, origin, refuse_missing
from ._tiers import Tier

_CLASSES = {"content": 1, "function": 0}
#: The argument that names the column of each built-in predictor, and Alice's name for it.
_SOURCES = {
    "surprisal": ("surprisal_column", "NGRAM"),
    "frequency": ("frequency_column", "LogFreq"),
} | dict.fromkeys(_CLASSES, ("class_column", "IsLexical"))


class EventImpulses(EventTransformer):
    """Impulses at the onsets of words, or of any events, from a table.

    Each trial is a record ``{"events": table, "duration": seconds}``, with one row per event and
    onsets in seconds from the trial's start. The table is a DataFrame, the path of a CSV file or a
    TextGrid, ``mne.Annotations`` or a Raw; see :ref:`records` for these and for the other fields.

    By default each impulse goes to the frame whose start is nearest, and impulses in one frame add
    up. There are as many frames as :class:`GammatoneSpectrogram` gives for a sound of that
    duration. See :ref:`events`.

    Parameters
    ----------
    sfreq_out : float, default=100
        Rate of the frames, in Hz.
    predictors : str or sequence of str, default=("onset",)
        The output features, named for the height of their impulses:

        - "onset": 1 for every event.
        - "surprisal": the value in ``surprisal_column``.
        - "frequency": ``frequency_ceiling`` less the value in ``frequency_column``, so that rare
          words get large impulses.
        - "content", "function": 1 where ``class_column`` is 1, or 0. A word without a value there
          is in neither class.
        - any other name: the value in that column. A column of vectors gives the features
          ``name_0``, ``name_1``, ..., and a column of text gives ``name_level`` for each level.

        Unless its argument names a column, a built-in predictor takes the column of its own name
        as it is. Without one it takes ``lm_surprisal``, and then the Alice word table's column.
    tier : str, int or sequence of them, optional
        The tier to read, if the TextGrid or table has several: its name, or its position from 0
        in a TextGrid.
    categories : mapping of str to sequence or None, optional
        The levels of categorical predictors, such as ``{"label": ["square", "rt"]}``. Each gets
        a feature, the same in every fold, and events at other levels get none. Otherwise, or
        with None for a list, the levels are those seen in ``fit``, sorted. Naming a column of
        numbers here makes them codes of categories. Levels that differ only in letter case are
        an error, unless all are listed here.
    shape : {"impulse", "step"}, default="impulse"
        A step keeps its height from the event's onset to its offset, for at least one frame.
    position : {"onset", "midpoint", "offset"}, default="onset"
        Where in its event an impulse is.
    interpolation : {"nearest", "lanczos"}, default="nearest"
        "lanczos" spreads each event over three frames on either side, with a low-pass filter at
        half of ``sfreq_out``. Use it where a frame holds several events, as in fMRI.
    sample_at : float, default=0
        The moment in each frame that its value stands for, as a share of the frame: 0.5 is the
        middle of an fMRI volume.
    onset_column : str, default="onset"
        The column of onsets. Columns are found whatever their case.
    duration_column, offset_column : str, default="duration" and "offset"
        The columns of durations and of end times, in seconds. Steps, midpoints and offsets need
        one of them.
    surprisal_column : str, optional
        The column of surprisals. Alice's is ``NGRAM``.
    frequency_column : str, optional
        The column of log corpus frequencies. Alice's is ``LogFreq``.
    frequency_ceiling : float, default=17
        What log frequencies are subtracted from.
    class_column : str, optional
        The column that is 1 for content words and 0 for function words. Alice's is ``IsLexical``.
    nan_policy : {"raise", "omit"}, default="raise"
        Whether a missing value, other than a class, is an error or gives no impulse in that
        feature. A missing onset is always an error.

    Attributes
    ----------
    predictors_ : list of str
        Names of the output features.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrf.features import EventImpulses
    >>> words = pd.DataFrame({"onset": [0.1, 0.32], "IsLexical": [0, 1], "NGRAM": [0.9, 4.4]})
    >>> impulses = EventImpulses(10, predictors=["onset", "content", "surprisal"])
    >>> impulses.fit_transform([{"events": words, "duration": 0.5}])[0]
    array([[0. , 0. , 0. ],
           [1. , 0. , 0.9],
           [0. , 0. , 0. ],
           [1. , 1. , 4.4],
           [0. , 0. , 0. ]])
    """

    def __init__(
        self,
        sfreq_out: float = 100,
        *,
        predictors: str | Sequence[str] = ("onset",),
        tier: Tier = None,
        categories: Mapping[str, Sequence[Hashable] | None] | None = None,
        shape: str = "impulse",
        position: str = "onset",
        interpolation: str = "nearest",
        sample_at: float = 0,
        onset_column: str = "onset",
        duration_column: str = "duration",
        offset_column: str = "offset",
        surprisal_column: str | None = None,
        frequency_column: str | None = None,
        frequency_ceiling: float = 17,
        class_column: str | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self.sfreq_out = sfreq_out
        self.predictors = predictors
        self.tier = tier
        self.categories = categories
        self.shape = shape
        self.position = position
        self.interpolation = interpolation
        self.sample_at = sample_at
        self.onset_column = onset_column
        self.duration_column = duration_column
        self.offset_column = offset_column
        self.surprisal_column = surprisal_column
        self.frequency_column = frequency_column
        self.frequency_ceiling = frequency_ceiling
        self.class_column = class_column
        self.nan_policy = nan_policy

    def fit(self, X: Records, y: object = None) -> Self:
        """Check the parameters, and learn each column's kind and levels.

        Parameters
        ----------
        X : list of mappings
            One record per trial.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        check_positive(self.frequency_ceiling, "frequency_ceiling", allow_zero=True)
        check_choice(self.nan_policy, "nan_policy", ("raise", "omit"))
        predictors = read_names(self.predictors, "predictors")
        own = [name for name in predictors if name != "onset" and name not in _SOURCES]
        categories = {} if self.categories is None else self.categories
        if not isinstance(categories, Mapping) or categories.keys() - set(own):
            raise ValueError(
                "categories must map columns that are among the predictors to their levels, such "
                f"as {{'label': ['square', 'rt']}}; got {brief(categories)} for {predictors}."
            )
        optional = [column for name in predictors for column in self._candidates(name)]
        records, tables = self._check(X), []
        for index, record in enumerate(records if own or optional else []):
            with naming_trial(index):
                text = [*optional, *categories]
                tables.append(self._read_events(record, required=own, text=text))

        columns: dict[str, Column] = {}
        for name in predictors:
            if name in categories:
                columns[name] = learn_categories(name, [t[name] for t in tables], categories[name])
            elif name in own:
                columns[name] = learn_column(name, [table[name] for table in tables])
            elif name in _SOURCES:
                columns[name] = Numbers(self._source(name, tables, records))
            else:
                columns[name] = Numbers(self.onset_column)
        names = [feature for name, column in columns.items() for feature in column.names(name)]
        self._columns, self._names = columns, read_names(names, "The output features")
        self.predictors_ = self._names
        return self

    def _candidates(self, name: str) -> list[str]:
        """List the columns that a built-in predictor may come from, the preferred one first."""
        if name not in _SOURCES:
            return []
        argument, alices = _SOURCES[name]
        if (column := getattr(self, argument)) is not None:
            return [column]
        return [name, *["lm_surprisal"] * (name == "surprisal"), alices]

    def _source(self, name: str, tables: list[pd.DataFrame], records: list[Record]) -> str:
        """Find a built-in predictor's column, which all trials must then have."""
        candidates = self._candidates(name)
        if found := [column for column in candidates if any(column in table for table in tables)]:
            return found[0]
        with naming_trial(0):
            return find_column(tables[0], candidates, origin(records[0]), f"{_SOURCES[name][0]}=")

    def _heights(self, record: Record) -> tuple[pd.DataFrame, np.ndarray]:
        columns = self._columns.values()
        table = self._read_events(
            record,
            required=[each.column for each in columns],
            numeric=[each.column for each in columns if isinstance(each, Numbers)],
            text=[each.column for each in columns if isinstance(each, Categories)],
        )
        parts = []
        for name, each in self._columns.items():
            values = each.heights(table[each.column])
            if self.nan_policy == "raise" and name not in _CLASSES:
                gaps = table.assign(**{each.column: values.sum(axis=1)})
                advice = "Fill them in, remove the rows, or pass nan_policy='omit'."
                refuse_missing(gaps, each.column, self.onset_column, record, advice)
            parts.append(self._convert(name, each.column, values))
        return table, np.nan_to_num(np.hstack(parts))

    def _convert(self, name: str, column: str, values: np.ndarray) -> np.ndarray:
        """Turn a column's values into the heights of a built-in predictor."""
        if name == "onset":
            return np.ones_like(values)
        if name not in _SOURCES or (column == name and getattr(self, _SOURCES[name][0]) is None):
            return values
        if name in _CLASSES:
            if len(other := np.setdiff1d(values[~np.isnan(values)], [0, 1])):
                raise ValueError(
                    f"The column {column!r} must be 1 for content words, 0 for function words, or "
                    f"empty; it holds {other[0]:g}."
                )
            return (values == _CLASSES[name]).astype(float)
        if name == "frequency":
            if (values > self.frequency_ceiling).any():
                raise ValueError(
                    f"The column {column!r} reaches {np.nanmax(values):g}, above "
                    f"frequency_ceiling={self.frequency_ceiling:g}. Give log frequencies and not "
                    "counts, or raise the ceiling."
                )
            return self.frequency_ceiling - values
        return values
