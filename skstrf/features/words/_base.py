"""What the transformers of events share: reading records, and placing events in frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._engine import n_frames
from ..._inputs import Names, Record, Records
from ..._utils import check_choice, check_positive, require_memory
from .._base import TrialTransformer
from .._records import naming_trial, read_excerpt, sound_duration
from . import _placing
from ._tables import (
    find_column,
    first_source,
    is_raw,
    origin,
    read_events,
    read_records,
    refuse_missing,
)
from ._tiers import Tier

#: Each position as a share of the event's duration.
_POSITIONS = {"onset": 0.0, "midpoint": 0.5, "offset": 1.0}
# Seconds. A recording may stop within its last word, but durations in ms overshoot by far more.
_OVERSHOOT = 1.0


class RecordTransformer(TrialTransformer):
    """A step whose trials are records."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.three_d_array = False
        tags.input_tags.dict = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class EventTransformer(RecordTransformer):
    """Turns each record's events into frames.

    A subclass implements ``_heights``, and a ``fit`` that sets ``_names``.
    """

    sfreq_out: float
    tier: Tier
    shape: str
    position: str
    interpolation: str
    sample_at: float
    onset_column: str
    duration_column: str
    offset_column: str
    _names: list[str]
    _usual_tier: str | None = None

    def _heights(self, record: Record) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the events, and their heights of shape (n_events, n_features_out)."""
        raise NotImplementedError

    def _check(self, X: Records) -> list[Record]:
        """Check the parameters that place events, and list the records."""
        check_positive(self.sfreq_out, "sfreq_out")
        check_choice(self.shape, "shape", ("impulse", "step"))
        check_choice(self.position, "position", _POSITIONS)
        check_choice(self.interpolation, "interpolation", ("nearest", "lanczos"))
        if check_positive(self.sample_at, "sample_at", allow_zero=True) > 1:
            raise ValueError(f"sample_at is a share of a frame, 0 to 1; got {self.sample_at!r}.")
        if self.shape == "step" and self.position != "onset":
            raise ValueError("A step lasts from onset to offset. Leave position= out.")
        records = read_records(X, self)
        for index, record in enumerate(records):
            with naming_trial(index):
                self._span(record)
        return records

    @property
    def _needs_ends(self) -> bool:
        return self.shape == "step" or self.position != "onset"

    def _read_events(
        self, record: Record, *, numeric: Sequence[str] = (), **columns: Any
    ) -> pd.DataFrame:
        ends = [self.duration_column, self.offset_column] * self._needs_ends
        onset, usual = self.onset_column, self._usual_tier
        return read_events(
            record, onset, self.tier, usual_tier=usual, numeric=[*numeric, *ends], **columns
        )

    def _span(self, record: Record) -> tuple[float, float]:
        """Return the trial's start on the clock of its events, and its length, in seconds."""
        if excerpt := read_excerpt(record):
            return excerpt
        if "duration" in record:
            return 0.0, check_positive(record["duration"], "duration")
        if is_raw(raw := first_source(record)):
            return 0.0, raw.n_times / raw.info["sfreq"]
        if (duration := sound_duration(record)) is None:
            raise ValueError(
                f"It has the fields {list(record)}, but a table does not say when its trial ends. "
                f'{type(self).__name__} needs a list of records with "duration" in seconds, or '
                'with the path of their "audio".'
            )
        return 0.0, duration

    def _ends(self, table: pd.DataFrame, record: Record, limit: float) -> np.ndarray:
        where = origin(record)
        candidates = [self.duration_column, self.offset_column]
        if self.offset_column != "offset":  # the one that the user named comes first
            candidates.reverse()
        column = find_column(table, candidates, where, "duration_column= or offset_column=")
        refuse_missing(table, column, self.onset_column, record, "Fill them in or remove the rows.")
        onsets, values = (table[name].to_numpy(dtype=float) for name in (self.onset_column, column))
        ends = onsets + values if column == self.duration_column else values
        if (wrong := (ends < onsets) | (ends > limit)).any():
            row = wrong.argmax()
            raise ValueError(
                f"{where}: by {column!r}, the event at {onsets[row]:g} s ends at {ends[row]:g} s, "
                "before it starts or after its trial. Give durations and offsets in seconds."
            )
        if self.shape == "step" and len(ends) and (ends == onsets).all():
            raise ValueError(f"{where}: no event has a duration. Use shape='impulse'.")
        return ends

    def _frames(self, record: Record) -> np.ndarray:
        start, duration = self._span(record)
        table, heights = self._heights(record)
        is_whole, where = read_excerpt(record) is None, origin(record)
        begins = table[self.onset_column].to_numpy(dtype=float)
        if is_whole and ((begins < 0) | (begins > duration)).any():
            raise ValueError(
                f"{where} has onsets from {begins.min():g} to {begins.max():g}, but the trial "
                f"lasts {duration:g} s. Give onsets in seconds from the start of their own trial, "
                'or say which stretch the trial is with "excerpt": (start, stop).'
            )
        ends = None
        if self._needs_ends:
            ends = self._ends(table, record, duration + _OVERSHOOT if is_whole else np.inf)
            if self.shape == "impulse":
                begins, ends = begins + _POSITIONS[self.position] * (ends - begins), None

        rate, n_out = self.sfreq_out, n_frames(duration, 1, self.sfreq_out)
        require_memory(
            n_out * heights.shape[1] * heights.itemsize,
            what=f"A trial of {n_out:,} frames x {heights.shape[1]:,} features",
            remedy="Is its duration in seconds? If so, lower sfreq_out or take fewer features.",
        )
        if self.interpolation == "lanczos":
            zero = start * rate + self.sample_at
            stops = None if ends is None else ends * rate - zero
            weights = _placing.lanczos_weights(begins * rate - zero, stops, n_out)
        else:
            first = stop = _placing.nearest_frames(begins, start, rate, self.sample_at)
            if ends is not None:
                rise, fall = (
                    _placing.step_frames(times, start, rate, self.sample_at)
                    for times in (begins, ends)
                )
                first, stop = np.where(fall > rise, [rise, fall], first)
            first = np.clip(first, 0, n_out - 1) if is_whole else first  # no event is lost
            weights = _placing.nearest_weights(first, np.maximum(stop, first + 1), n_out)
        return weights.astype(heights.dtype) @ heights

    def transform(self, X: Records) -> np.ndarray:
        """Turn each trial's events into frames.

        Parameters
        ----------
        X : list of mappings
            One record per trial.

        Returns
        -------
        ndarray of object
            For each trial, ``ceil(duration * sfreq_out)`` frames by the output features.
        """
        check_is_fitted(self)
        results = []
        for index, record in enumerate(read_records(X, self)):
            with naming_trial(index):
                results.append(self._frames(record))
        return self._pack(results, "list")

    def get_feature_names_out(self, input_features: Names | None = None) -> np.ndarray:
        """Name the output features.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            One name per output feature.
        """
        check_is_fitted(self)
        return np.array(self._names, dtype=object)
