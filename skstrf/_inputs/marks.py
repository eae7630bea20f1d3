"""What the annotations of a recording say about its signal: bad spans, cuts and pauses."""

import math
import re
import warnings
from collections.abc import Collection
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils import brief
from ..exceptions import DataWarning

if TYPE_CHECKING:
    from mne.io import BaseRaw

# At a cut, the samples on either side were not recorded one after the other. Its duration, if it
# has one, is that of the part removed.
_CUT = re.compile(
    r"edge.*|bad boundary"  # MNE's own joins, and Nihon Kohden's blocks
    r"|boundary|-99"  # EEGLAB, with text or numbers for its event types
    r"|(new segment|dc correction)(/.*)?"  # BrainVision
    r"|impedance|amplifier (dis|re)connected"  # ANT
    r"|32766",  # GDF's "start of a new segment"
    re.IGNORECASE,
)
# A pause is filled with made-up samples, so that the clock runs on: by the readers of FIF, EGI,
# Neuralynx, Blackrock, MEF and EyeLink files, and by ANT's.
_PAUSE = re.compile(r"bad_acq_skip|bad_disconnection", re.IGNORECASE)
# Of the marks, those that a user may also have chosen for trials: trigger codes, and "edge_tone".
_MAYBE_TRIAL = re.compile(r"-?\d+|edge(?!( boundary)?$).*", re.IGNORECASE)
# More different plain words than this are a transcript, and not the names of conditions.
_MOST_CONDITIONS = 20


def is_bad(description: str) -> bool:
    """Tell whether an annotation marks samples that are not to be used."""
    return description.lower().startswith("bad")


def is_cut(mark: Any) -> bool:
    """Tell whether the clock jumps at an annotation. A pause that was not filled is a cut."""
    name = mark["description"]
    return bool(_CUT.fullmatch(name) or (_PAUSE.fullmatch(name) and not mark["duration"] > 0))


def is_mark(description: str) -> bool:
    """Tell whether an annotation describes the signal, rather than an event in the experiment."""
    return is_bad(description) or bool(_CUT.fullmatch(description))


def is_never_trial(description: str) -> bool:
    """Tell whether an annotation is a mark even if the user asks for it as a trial."""
    return is_mark(description) and not _MAYBE_TRIAL.fullmatch(description)


def warn_of_words(descriptions: Collection[str], where: str) -> None:
    """Raise if words of a transcript, such as "badly" and "edge", would pass for marks."""
    words = {description for description in descriptions if description.isalpha()}
    if len(words) > _MOST_CONDITIONS and (marks := sorted(filter(is_mark, words))):
        message = (
            f"{where}: {brief(marks)} count as marks of bad or broken signal, as in MNE, and not "
            "as events. If they are words, keep the words in a table, in a column of their own; "
            "if not, lengthen the marks, as in 'BAD_signal' or 'EDGE boundary'."
        )
        # EEGLAB writes its own "boundary" into nearly every file.
        if marks != ["boundary"]:
            raise ValueError(message)
        warnings.warn(message, DataWarning, stacklevel=2)


def sample_after(position: float) -> int:
    """Return the first sample after a cut, which is marked on that sample or half a one before."""
    return math.floor(position + 0.75)


def find_cuts(raw: "BaseRaw", events: Collection[str] = ()) -> dict[int, str]:
    """Map the first sample after each cut to its mark. Those named in ``events`` are none."""
    sfreq = raw.info["sfreq"]
    return {
        sample_after((mark["onset"] - raw.first_time) * sfreq): str(mark["description"])
        for mark in raw.annotations
        if is_cut(mark) and mark["description"] not in events
    }


def stretches(raw: "BaseRaw") -> list[tuple[int, int]]:
    """Return the first and the past-the-end sample of each part that was recorded in one go."""
    sfreq, n_times = raw.info["sfreq"], int(raw.n_times)
    pauses = [
        [round((mark["onset"] - raw.first_time + t) * sfreq) for t in (0, mark["duration"])]
        for mark in raw.annotations
        if _PAUSE.fullmatch(mark["description"]) and not is_cut(mark)
    ]
    borders = {0, n_times, *find_cuts(raw), *(end for pause in pauses for end in pause)}
    spans = pairwise(sorted(border for border in borders if 0 <= border <= n_times))
    # Readers place a mark at the very start or end up to one sample inside.
    return [(a, b) for a, b in spans if b - a > 1 and not any(p <= a < q for p, q in pauses)]


def blank(trial: np.ndarray, start: float, length: float, only: Any, names: list[str]) -> None:
    """Set a span, given in samples, to NaN: in the channels ``only``, or in all if it is empty."""
    rows = slice(max(round(start), 0), max(round(start + np.nan_to_num(length)), 0))
    trial[rows, np.isin(names, list(only)) | (not len(only))] = np.nan
