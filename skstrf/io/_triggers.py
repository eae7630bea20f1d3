"""List a recording's marks: its annotations, and the codes on its trigger channel."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby, islice, pairwise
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
    """A level has two readings. The arguments are it and the code of the other reading."""


class _Decoder:
    """Read one channel's levels. ``wanted``, if given, tells the codes that start a trial."""

    def __init__(self, levels: list[_Level], wanted: Callable[[int], bool] | None) -> None:
        self.levels = levels
        self.is_wanted = wanted or (lambda code: False)
        self.may_matter = wanted or (lambda code: True)

    def triples(self) -> Iterator[tuple[int, _Level, int]]:
        """Yield each level between the values before and after it."""
        values = [0, *(level.value for level in self.levels), 0]
        return zip(values, self.levels, values[2:], strict=False)

    def pulses(self) -> list[_Level]:
        """List the codes that are alone, with the port at rest on either side."""
        return [own for before, own, after in self.triples() if own.value and not before | after]

    def settle(self, instant: int) -> None:
        """Drop the values that a port passes through for an instant, as its lines switch."""
        lengths = [pulse.length for pulse in self.pulses()]
        alone = {pulse.value for pulse in self.pulses()}
        codes_are_brief = bool(lengths) and np.median(lengths) <= instant

        def is_brief(level: _Level) -> bool:
            return level.value > 0 and level.length <= instant

        def is_sum(whole: int, part: int) -> bool:
            """Tell whether a value is no code, but a wanted one on top of another that occurs."""
            pair = part, whole & ~part
            has_both = any(self.is_wanted(a) and b in alone for a, b in (pair, pair[::-1]))
            return has_both and not (whole in alone or self.is_wanted(whole))

        groups = [[*own] for _, own in groupby(self.levels, is_brief)]
        kept = groups[0]
        for group, following in pairwise(groups[1:]):
            before, first, after = kept[-1].value, group[0], following[0]
            common, either = before & after.value, before | after.value
            is_between = all(not common & ~x.value and not x.value & ~either for x in group)
            if not (is_brief(first) and is_between):
                kept += group
            elif codes_are_brief and self.may_matter(first.value):
                raise _AmbiguousError(first, after.value or before)
            elif is_sum(either, first.value):
                raise _AmbiguousError(first, either & ~first.value)
            else:
                length = after.start + after.length - first.start
                following[0] = _Level(first.start, length, after.value)
        self.levels = kept + (groups[-1] if len(groups) > 1 else [])

    def codes(self) -> Iterator[tuple[int, int]]:
        """Yield the first sample and the code of each trigger after the first level.

        A step between two values is either a code that replaces another, or the start or end of
        one that overlaps another, so that their bits add up. Only the rest of the channel, and
        which codes the user wants, can tell.
        """
        alone = {pulse.value for pulse in self.pulses()}
        # A port that never pulses, and raises some lines as it lowers others, is written whole.
        values = [level.value for level in self.levels]
        is_held = not alone and any(a & ~b and b & ~a for a, b in pairwise(values))

        def is_known(code: int) -> bool:
            return code in alone or self.is_wanted(code)

        # The codes that are up, and whether the last came by replacing another.
        up, replaced = {values[0]}, False
        for before, level, after in islice(self.triples(), 1, None):
            value = level.value
            raised, lowered = value & ~before, before & ~value
            if lowered and not raised and len(up) > 1 and value == sum(c for c in up if c & value):
                up = {own for own in up if own & value}
                continue
            if before and raised and not lowered:
                ends_apart, is_whole = after in (before, raised), is_held or replaced
                if ends_apart and not is_known(value) and not is_whole:
                    up.add(raised)
                    yield level.start, raised
                    continue
                is_certain = is_known(value) and (is_whole or not ends_apart)
                if self.may_matter(raised) and not is_certain:
                    raise _AmbiguousError(level, raised)
            elif value and lowered and not raised and not is_held and not is_known(before):
                # Two codes may have begun at once.
                are_codes = is_known(value) and is_known(lowered)
                if self.is_wanted(lowered) or (are_codes and self.may_matter(value)):
                    raise _AmbiguousError(level, before)
            up, replaced = {value}, bool(before and value)
            if value:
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

    def is_wanted(code: int) -> bool:
        return wanted is not None and (wanted(str(code)) or wanted(f"{name}:{code}"))

    # Lines that are not connected stay high. Codes keep those bits, as MNE shows them.
    always = int(np.bitwise_and.reduce(values))
    rest = 0 if is_wanted(always) else always
    starts = np.flatnonzero(np.diff(values, prepend=values[0] - 1))
    columns = starts, np.diff(starts, append=len(values)), values[starts] & ~rest
    levels = [_Level(*row) for row in np.column_stack(columns).tolist()]
    decoder = _Decoder(levels, None if wanted is None else lambda code: is_wanted(code | rest))
    try:
        decoder.settle(max(1, int(_SETTLING * sfreq)))
        found = list(decoder.codes())
    except _AmbiguousError as error:
        level, other = error.args
        raise ValueError(
            f"{path}: at {level.start / sfreq:g} s, the trigger channel {name!r} shows "
            f"{level.value | rest} for {level.length} sample(s), right beside another code. That "
            f"may be a code of its own, or come from an overlap with {other | rest}. {_WAY_OUT}"
        ) from None
    if first := levels[0].value:
        # A pulse as long as the others began with the recording, and not before it.
        lengths = [level.length for level in decoder.levels[1:] if level.value]
        if lengths and levels[0].length == np.median(lengths):
            found.insert(0, (0, first))
        elif decoder.may_matter(first):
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
            label = f"{name}:{code}" if n_channels[code] > 1 else str(code)
            if wanted is not None and wanted(str(code)) and label != str(code):
                raise ValueError(
                    f"{raw.filenames[0]} has the code {code} on several of the trigger channels "
                    f"{names}. Say which starts the trial, as in {label!r}."
                )
            rows.append((start / raw.info["sfreq"], 0, label))
    table = pd.DataFrame(rows, columns=["onset", "duration", "trial_type"])
    table = table.astype({"onset": float, "duration": float, "trial_type": str})
    return table.sort_values("onset", kind="stable", ignore_index=True)
