"""Predictors from a table of words or other events."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._engine import n_frames
from ..._inputs import read_table, split_trials
from ..._utils import check_choice, check_positive
from .._base import TrialTransformer

_SEGMENT = "Segment"
_CLASSES = {"content": 1, "function": 0}


def _select_segment(table: pd.DataFrame, onset: str, segment: Any) -> pd.DataFrame:
    """Keep one sound's rows, and never lay the events of several sounds over one another."""
    if segment is not None:
        # A spreadsheet may have saved segment 3 as "03" or "3.0".
        numbers = pd.to_numeric(table[_SEGMENT].astype(object), errors="coerce")
        chosen = table[_SEGMENT].astype(str).eq(str(segment))
        chosen |= numbers.eq(pd.to_numeric(segment, errors="coerce"))
        if not chosen.any():
            raise ValueError(
                f"No row has the segment {segment!r}. The table has "
                f"{table[_SEGMENT].unique().tolist()}."
            )
        return table[chosen]
    if _SEGMENT in table:
        spans = table.groupby(_SEGMENT, observed=True)[onset].agg(["min", "max"]).sort_values("min")
        if (spans["min"].to_numpy()[1:] < spans["max"].to_numpy()[:-1]).any():
            raise ValueError(
                f"The table holds {len(spans)} segments whose onsets overlap. Pass the rows of "
                f'one, or add "segment": {spans.index.tolist()[0]!r} to the record.'
            )
    return table


class EventImpulses(TrialTransformer):
    """Impulses at the onsets of words, or of any events, from a table.

    Each trial is a record ``{"events": table, "duration": seconds}``. The table is a DataFrame or
    the path of a CSV file, with one row per event and onsets in seconds from the trial's start.
    If it covers several sounds, the record's ``"segment"`` picks rows by their ``Segment`` column.

    Each impulse goes to the frame whose start is nearest, and impulses in one frame add up. There
    are as many frames as :class:`GammatoneSpectrogram` gives for a sound of that duration. The
    default column names are those of the Alice word table. See :ref:`features`.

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
        - any other name: the value in that column.
    onset_column : str, default="onset"
        The column of onsets. Columns are found whatever their case.
    surprisal_column : str, default="NGRAM"
        The column of surprisals.
    frequency_column : str, default="LogFreq"
        The column of log corpus frequencies.
    frequency_ceiling : float, default=17
        What log frequencies are subtracted from.
    class_column : str, default="IsLexical"
        The column that is 1 for content words and 0 for function words.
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
        onset_column: str = "onset",
        surprisal_column: str = "NGRAM",
        frequency_column: str = "LogFreq",
        frequency_ceiling: float = 17,
        class_column: str = "IsLexical",
        nan_policy: str = "raise",
    ) -> None:
        self.sfreq_out = sfreq_out
        self.predictors = predictors
        self.onset_column = onset_column
        self.surprisal_column = surprisal_column
        self.frequency_column = frequency_column
        self.frequency_ceiling = frequency_ceiling
        self.class_column = class_column
        self.nan_policy = nan_policy

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters. Nothing is learned from the data.

        Parameters
        ----------
        X : list of mappings
            One record per trial, with ``events`` and ``duration``.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        check_positive(self.sfreq_out, "sfreq_out")
        check_positive(self.frequency_ceiling, "frequency_ceiling", allow_zero=True)
        check_choice(self.nan_policy, "nan_policy", ("raise", "omit"))
        names = np.atleast_1d(np.array(self.predictors, dtype=object)).tolist()
        if not (names and all(isinstance(n, str) for n in names) and len(set(names)) == len(names)):
            raise ValueError(
                "predictors must be a list of distinct names, such as ['onset', 'surprisal']; "
                f"got {self.predictors!r}."
            )
        self._records(X)
        self.predictors_ = names
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Turn each trial's table into impulses.

        Parameters
        ----------
        X : list of mappings
            One record per trial, with ``events`` and ``duration``.

        Returns
        -------
        ndarray of object
            For each trial, ``ceil(duration * sfreq_out)`` frames by the predictors.
        """
        check_is_fitted(self)
        results = []
        for index, record in enumerate(self._records(X)):
            try:
                results.append(self._impulses(record))
            except ValueError as error:
                raise ValueError(f"Trial {index} of X: {error}") from error
        return self._pack(results, "list")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output features.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            The predictors.
        """
        check_is_fitted(self)
        return np.array(self.predictors_, dtype=object)

    @staticmethod
    def _records(X: Any) -> list[Mapping[str, Any]]:
        records, _ = split_trials(X)
        for index, record in enumerate(records):
            is_record = isinstance(record, Mapping)
            if not (is_record and "events" in record and "duration" in record):
                found = f"has the fields {list(record)}" if is_record else "is not a record"
                raise ValueError(
                    f"Trial {index} of X {found}. EventImpulses needs a list of records "
                    '{"events": table or path, "duration": seconds}, because a table does not '
                    "say when its trial ends. In a TrialUnion, give it the field None."
                )
        return records

    def _impulses(self, record: Mapping[str, Any]) -> np.ndarray:
        duration = check_positive(record["duration"], "duration")
        sources = {
            "onset": self.onset_column,
            "surprisal": self.surprisal_column,
            "frequency": self.frequency_column,
        } | dict.fromkeys(_CLASSES, self.class_column)
        columns = {name: sources.get(name, name) for name in self.predictors_}
        numeric, segment = [self.onset_column, *columns.values()], record.get("segment")
        keys = [] if segment is None else [_SEGMENT]
        complete = [self.onset_column, *keys]
        if self.nan_policy == "raise":
            complete += [column for name, column in columns.items() if name not in _CLASSES]
        table = read_table(
            record["events"],
            required=numeric + keys,
            numeric=numeric,
            text=[_SEGMENT],
            complete=complete,
            allow_empty=True,
        )
        table = _select_segment(table, self.onset_column, segment)

        onsets = table[self.onset_column].to_numpy(dtype=float)
        if ((onsets < 0) | (onsets > duration)).any():
            raise ValueError(
                f"The onsets run from {onsets.min():g} to {onsets.max():g}, but the trial lasts "
                f"{duration:g} s. Give onsets in seconds from the start of their own trial."
            )
        heights = [
            self._heights(name, table[column].to_numpy(dtype=float, na_value=np.nan))
            for name, column in columns.items()
        ]
        result = np.zeros((n_frames(duration, 1, self.sfreq_out), len(heights)))
        frames = np.minimum(np.rint(onsets * self.sfreq_out).astype(np.intp), len(result) - 1)
        np.add.at(result, frames, np.nan_to_num(np.column_stack(heights)))
        return result

    def _heights(self, name: str, values: np.ndarray) -> np.ndarray:
        if name == "onset":
            return np.ones(len(values))
        if name in _CLASSES:
            if len(other := np.setdiff1d(values[~np.isnan(values)], [0, 1])):
                raise ValueError(
                    f"The column {self.class_column!r} must be 1 for content words, 0 for "
                    f"function words, or empty; it holds {other[0]:g}."
                )
            return (values == _CLASSES[name]).astype(float)
        if name == "frequency":
            if (values > self.frequency_ceiling).any():
                raise ValueError(
                    f"The column {self.frequency_column!r} reaches {np.nanmax(values):g}, above "
                    f"frequency_ceiling={self.frequency_ceiling:g}. Give log frequencies and not "
                    "counts, or raise the ceiling."
                )
            return self.frequency_ceiling - values
        return values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.three_d_array = False
        tags.input_tags.dict = True
        tags.transformer_tags.preserves_dtype = []
        return tags
