"""List a recording's marks: its annotations, and the codes on its trigger channel."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ..exceptions import DataWarning

if TYPE_CHECKING:
    import mne

# MEGIN's and MNE's names for the channel that sums up the single lines.
_SUMS = ("STI101", "STI 014")
# The lines of a port settle within so many seconds, or within one sample.
_SETTLING = 0.001
_WAY_OUT = "List the trials in a table of your own, and give that as trials."


class _Level(NamedTuple):
    """A stretch of samples with one value, which is 0 at rest."""

    start: int
    length: int
    value: int


class _AmbiguousError(Exception):
    """The step from one level to the next has two readings."""


def _settled(levels: list[_Level], longest: int) -> list[_Level]:
    """Drop the values that a port passes through, as its lines switch one after the other."""
    groups = [[*own] for _, own in groupby(levels, lambda x: x.value > 0 and x.length <= longest)]
    kept: list[_Level] = []
    for index, group in enumerate(groups):
        if 0 < index < len(groups) - 1 and group[0].value and group[0].length <= longest:
            before, after = kept[-1].value, groups[index + 1][0]
            common, either = before & after.value, before | after.value
            if all(x.value & common == common and x.value | either == either for x in group):
                early = after.start - group[0].start
                groups[index + 1][0] = _Level(group[0].start, after.length + early, after.value)
                continue
        kept += group
    return kept


def _codes(
    levels: list[_Level], is_wanted: Callable[[int], bool] | None
) -> Iterator[tuple[int, int]]:
    """Yield the first sample and the code of each trigger after the first level.

    A step between two values is either a code that replaces another, or the start or end of one
    that overlaps another, so that their bits add up. Only the rest of the channel, and which
    codes the user wants, can tell.
    """
    values = [0, *(level.value for level in levels), 0]
    triples = list(zip(values, values[1:], values[2:], strict=False))
    alone = {value for before, value, after in triples if not before and not after} - {0}
    # A port that never rests, and raises some lines as it lowers others, is written as a whole.
    is_held = not alone and any(a & ~b and b & ~a for a, b in pairwise(values))
    wanted = is_wanted or (lambda code: False)
    may_matter = is_wanted or (lambda code: True)

    def is_known(code: int) -> bool:
        return code in alone or wanted(code)

    overlapping = False
    for level, (before, value, after) in zip(levels[1:], triples[1:], strict=True):
        raised, lowered = value & ~before, before & ~value
        if not value:
            overlapping = False
        elif not before or is_held or (raised and lowered):
            overlapping = False
            yield level.start, value
        elif lowered and not overlapping:
            could_be_two = not is_known(before) and is_known(value) and is_known(lowered)
            if could_be_two and (may_matter(value) or may_matter(lowered)):
                raise _AmbiguousError(level.start, before, value, lowered)
            yield level.start, value
        elif raised:
            ends_apart = after in (before, raised)
            if ends_apart and not is_known(value):
                overlapping = True
                yield level.start, raised
                continue
            if may_matter(raised) and (ends_apart or not is_known(value)):
                raise _AmbiguousError(level.start, before, value, raised)
            # A return to the earlier value may be its end as well as a new start.
            if after == before and may_matter(before):
                raise _AmbiguousError(level.start, before, value, raised)
            overlapping = after == before
            yield level.start, value


def _read_channel(
    raw: "mne.io.BaseRaw", name: str, wanted: Callable[[str], bool] | None
) -> list[tuple[int, int]]:
    """Return the first sample and the code of each trigger on one channel."""
    path, sfreq = Path(raw.filenames[0] or "The recording"), raw.info["sfreq"]
    signal = np.nan_to_num(raw.get_data([name], verbose="warning")[0])
    values = np.rint(signal).astype(np.int64)
    if not np.allclose(signal, values, rtol=0, atol=0.01):
        raise ValueError(
            f"{path}: the trigger channel {name!r} does not hold whole numbers, so it is analogue "
            f"or was filtered. {_WAY_OUT}"
        )
    # BioSemi keeps its status above the sixteenth bit, and MEGIN stores that bit as a sign.
    if path.suffix.lower() == ".bdf" or -(2**15) <= values.min() < 0:
        values &= 0xFFFF
    # Lines that are not connected stay high. Codes keep those bits, as MNE shows them.
    rest = int(np.bitwise_and.reduce(values))
    starts = np.flatnonzero(np.diff(values, prepend=values[0] - 1))
    columns = starts, np.diff(starts, append=len(values)), values[starts] & ~rest
    levels = [_Level(*row) for row in np.column_stack(columns).tolist()]
    levels = _settled(levels, max(1, int(_SETTLING * sfreq)))
    is_wanted = None if wanted is None else lambda code: wanted(str(code | rest))
    try:
        found = list(_codes(levels, is_wanted))
    except _AmbiguousError as error:
        start, before, value, part = error.args
        raise ValueError(
            f"{path}: at {start / sfreq:g} s, the trigger channel {name!r} goes from "
            f"{before | rest} straight to {value | rest}. That may be a code of its own, or an "
            f"overlap with the code {part | rest}. {_WAY_OUT}"
        ) from None
    if first := levels[0].value:
        # A pulse as long as the others began with the recording, and not before it.
        lengths = [level.length for level in levels[1:] if level.value]
        if lengths and levels[0].length == np.median(lengths):
            found.insert(0, (0, first))
        elif is_wanted is None or is_wanted(first):
            warnings.warn(
                f"{path} starts with the code {first | rest} already on {name!r}. Its onset is "
                "unknown, so it starts no trial. If it should, give a table of trials.",
                DataWarning,
                stacklevel=3,
            )
    return [(start, code | rest) for start, code in found]


def read_marks(
    raw: "mne.io.BaseRaw", *, triggers: bool, wanted: Callable[[str], bool] | None = None
) -> pd.DataFrame:
    """Tabulate a recording's marks in the order of time.

    Parameters
    ----------
    raw : mne.io.Raw
        The recording.
    triggers : bool
        Whether to add the codes of its trigger channels, which reads those from disk.
    wanted : callable, optional
        Tells whether a code, as text, starts a trial. Codes that overlap or follow one another
        are refused if they have two readings; with this, only if a wanted code is at stake.

    Returns
    -------
    marks : DataFrame
        ``onset`` in seconds from the first sample, ``duration``, which is 0 for a trigger, and
        ``trial_type`` as text. A code that several channels share is spelled "channel:code".
    """
    marks = raw.annotations
    rows = [*zip(marks.onset - raw.first_time, marks.duration, marks.description, strict=True)]
    kinds = zip(raw.ch_names, raw.get_channel_types(), strict=True)
    names = [name for name, kind in kinds if triggers and kind == "stim"]
    names = [name for name in _SUMS if name in names][:1] or names
    found = {name: _read_channel(raw, name, wanted) for name in names}
    n_channels = Counter(code for own in found.values() for code in {code for _, code in own})
    for name, own in found.items():
        for start, code in own:
            label = f"{name}:{code}" if n_channels[code] > 1 else code
            rows.append((start / raw.info["sfreq"], 0, label))
    table = pd.DataFrame(rows, columns=["onset", "duration", "trial_type"])
    table = table.astype({"onset": float, "duration": float, "trial_type": str})
    return table.sort_values("onset", kind="stable", ignore_index=True)
