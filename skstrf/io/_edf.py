"""Read what MNE skips in EDF and BDF files: gaps, pauses, and the channels' own rates."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._inputs import is_mark

if TYPE_CHECKING:
    import mne

EDF_SUFFIXES = (".edf", ".bdf")
# Both are cuts. The duration of a gap is the time that was not recorded; a pause's is unknown.
_GAP, _PAUSE = "EDGE gap in the recording", "EDGE pause in the recording"
_NOTES = ("EDF Annotations", "BDF Annotations")
# A time-stamped annotation list: the onset, perhaps a duration, and texts that each end with 0x14.
_LIST = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\0]*)\0?")


@dataclass(frozen=True)
class _Layout:
    """Where each signal lies in a file's records, which all have one length."""

    path: Path
    labels: list[str]
    n_samples: list[int]
    is_unscaled: list[bool]
    width: int
    record_seconds: float
    n_stated: int
    may_have_gaps: bool

    @property
    def n_records(self) -> int:
        size = self.path.stat().st_size - 256 * (len(self.labels) + 1)
        return size // (self.width * sum(self.n_samples))

    def records(self, signal: int) -> Iterator[bytes]:
        """Yield one signal's bytes in each record, without reading the others."""
        first = 256 * (len(self.labels) + 1) + self.width * sum(self.n_samples[:signal])
        step = self.width * sum(self.n_samples)
        with self.path.open("rb", buffering=0) as file:
            for record in range(self.n_records):
                file.seek(first + record * step)
                yield file.read(self.width * self.n_samples[signal])


def _read_layout(path: Path) -> _Layout:
    def text(field: bytes) -> str:
        return field.decode("latin-1").partition("\0")[0].strip()

    with path.open("rb") as file:
        head = file.read(256)
        count = int(text(head[252:]))
        labels, sensors, _, low, high, digital_low, digital_high, _, n_samples = (
            [text(file.read(size)) for _ in range(count)] for size in (16, 80, 8, 8, 8, 8, 8, 80, 8)
        )
    return _Layout(
        path,
        labels,
        n_samples=list(map(int, n_samples)),
        is_unscaled=[
            sensors[k] == "Triggers and Status"
            or (low[k], high[k]) == (digital_low[k], digital_high[k])
            for k in range(count)
        ],
        width=3 if path.suffix.lower() == ".bdf" else 2,
        record_seconds=float(text(head[244:252])),
        n_stated=int(text(head[236:244])),
        may_have_gaps=head[195:197] == b"+D",
    )


def slow_channels(raw: "mne.io.BaseRaw", path: Path) -> list[str]:
    """Name the channels that are stored at a lower rate than the recording's."""
    layout = _read_layout(path)
    counts = [
        n for n, own in zip(layout.n_samples, layout.labels, strict=True) if own not in _NOTES
    ]
    full = round(raw.info["sfreq"] * layout.record_seconds)
    return [name for name, count in zip(raw.ch_names, counts, strict=False) if count < full]


def recorded_time(raw: "mne.io.BaseRaw", seconds: ArrayLike) -> np.ndarray:
    """Map times on the clock to times in the stored samples, both in seconds from the first.

    They differ only after a gap in an EDF+ or BDF+ file. A time within a gap maps to the last
    sample before it, so that a trial which starts there is refused for crossing a break.
    """
    times, marks = np.array(seconds, dtype=float), raw.annotations
    for index in np.flatnonzero(marks.description == _GAP):
        start, length = marks.onset[index] - raw.first_time, marks.duration[index]
        sample = 1 / raw.info["sfreq"]
        is_after = times >= start + length - sample / 2
        times = np.where(is_after, times - length, np.minimum(times, start - sample))
    return times


def _close_gaps(raw: "mne.io.BaseRaw", layout: _Layout) -> bool:
    """Mark each gap, and move the annotations, which MNE leaves on the clock, to their samples."""
    starts, notes = [], []
    signals = [index for index, label in enumerate(layout.labels) if label in _NOTES]
    for signal in signals:
        for record in layout.records(signal):
            lists = _LIST.findall(record)
            if signal == signals[0]:
                starts.append(float(lists[0][0]) if lists else np.nan)
            for onset, length, texts in lists:
                labels = filter(None, texts.decode(errors="replace").split("\x14"))
                notes += [(float(onset), float(length or 0), label) for label in labels]
    skipped, tolerance = np.diff(starts) - layout.record_seconds, 0.5 / raw.info["sfreq"]
    if not starts or not (skipped > -tolerance).all():
        raise ValueError(
            f"{layout.path} may have gaps (EDF+D), but its records' times are missing or out of "
            "order. Export it again, as one continuous recording (EDF+C)."
        )
    if not (gaps := np.flatnonzero(skipped > tolerance)).size:
        return False
    marks = raw.set_annotations(None).annotations
    marks.append((gaps + 1) * layout.record_seconds, skipped[gaps], [_GAP] * len(gaps))
    if notes:
        onsets, lengths, names = map(np.array, zip(*notes, strict=True))
        first, last = (recorded_time(raw, onsets - starts[0] + own) for own in (0, lengths))
        marks.append(first, np.where([*map(is_mark, names)], last - first, lengths), names)
    return True


def _mark_pauses(raw: "mne.io.BaseRaw", layout: _Layout) -> None:
    """Mark where saving was resumed: BioSemi then raises bit 16 of the channel Status."""
    signal = layout.labels.index("Status")
    if layout.is_unscaled[signal]:
        bits = np.frombuffer(b"".join(own[2::3] for own in layout.records(signal)), np.uint8) & 1
        resumed = np.flatnonzero(bits[1:] > bits[:-1]) + 1
        seconds = resumed * layout.record_seconds / layout.n_samples[signal]
        raw.annotations.append(seconds, np.zeros(len(seconds)), [_PAUSE] * len(seconds))


def mark_breaks(raw: "mne.io.BaseRaw", path: Path) -> bool:
    """Refuse a truncated file, and annotate gaps and pauses. Tell whether there was a gap."""
    layout = _read_layout(path)
    if layout.n_records < layout.n_stated:
        raise ValueError(
            f"{path} is truncated: it holds {layout.n_records} of the {layout.n_stated} records "
            "that its header states. Copy it again. If no more exists, save it as FIF with MNE."
        )
    has_gaps = layout.may_have_gaps and _close_gaps(raw, layout)
    if layout.width == 3 and "Status" in layout.labels:
        _mark_pauses(raw, layout)
    return has_gaps
