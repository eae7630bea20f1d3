"""Take trials out of MNE's Raw, Epochs and source estimates."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils import check_positive
from .marks import (
    blank,
    find_cuts,
    is_bad,
    is_cut,
    is_mark,
    is_never_trial,
    sample_after,
    stretches,
)
from .trials import LENGTH_TOLERANCE

if TYPE_CHECKING:
    from mne import BaseEpochs, SourceEstimate
    from mne.io import BaseRaw

Span = tuple[int, int]


def channel_names(instance: "BaseRaw | BaseEpochs", picks: Any) -> list[str]:
    """List the channels that ``instance.pick(picks)`` would keep.

    MEG's reference sensors record the room, so "data" and "meg" leave them out.
    """
    import mne

    info = instance.info
    kept = mne.io.RawArray(np.zeros((info["nchan"], 1)), info, verbose="error").pick(picks)
    asked = {pick for pick in np.ravel(picks).tolist() if isinstance(pick, str)}
    is_broad = bool(asked & {"data", "data_or_ica", "meg"}) and "ref_meg" not in asked
    kinds = zip(kept.ch_names, kept.get_channel_types(), strict=True)
    return [name for name, kind in kinds if not (is_broad and kind == "ref_meg")]


def projected(instance: "BaseRaw | BaseEpochs") -> "BaseRaw | BaseEpochs":
    """Apply the pending projectors, such as an average reference, in a copy."""
    if all(projector["active"] for projector in instance.info["projs"]):
        return instance
    return instance.copy().apply_proj(verbose="warning")


def blank_bad(raw: "BaseRaw", trial: np.ndarray, names: list[str], start: int) -> None:
    """Set bad channels and spans to NaN in a trial that begins at the sample ``start``."""
    trial[:, np.isin(names, raw.info["bads"])] = np.nan
    marks, sfreq = raw.annotations, raw.info["sfreq"]
    firsts, lengths = (
        np.rint((marks.onset - raw.first_time) * sfreq) - start,
        marks.duration * sfreq,
    )
    for index in np.flatnonzero((firsts < len(trial)) & (firsts + lengths > 0)):
        if is_bad(marks.description[index]):
            blank(trial, firsts[index], lengths[index], marks.ch_names[index], names)


def check_span(raw: "BaseRaw", span: Span, cuts: dict[int, str], where: str, remedy: str) -> Span:
    """Refuse a trial that crosses a cut or the end; crop one that rounding made overshoot."""
    start, stop = span
    end = min([cut for cut in cuts if cut > start], default=int(raw.n_times))
    if start < 0:
        raise ValueError(f"{where}, which begins before its recording. Correct its onset.")
    if stop > end + LENGTH_TOLERANCE:
        cause = f", where {cuts[end]!r} marks a break" if end in cuts else ""
        raise ValueError(
            f"{where}, which runs past the end of its recording at {end / raw.info['sfreq']:g} s"
            f"{cause}. {remedy}"
        )
    return start, min(stop, end)


def raw_spans(
    raw: "BaseRaw", annotations: str | Sequence[str] | None, durations: Any
) -> list[Span]:
    """Find the first and the past-the-end sample of each trial."""
    sfreq = raw.info["sfreq"]
    known = list(dict.fromkeys(map(str, raw.annotations.description)))
    if annotations is None:
        named = isinstance(durations, Mapping)
        annotations = list(durations) if named else [name for name in known if not is_mark(name)]
    annotations = [annotations] if isinstance(annotations, str) else list(annotations)
    if missing := [name for name in annotations if name not in known]:
        raise ValueError(f"The Raw has no annotation named {missing}. It has {known}.")
    if marks := list(filter(is_never_trial, annotations)):
        raise ValueError(
            f"{marks} mark(s) a break or bad data, not a trial. Name other annotations, or pass "
            "annotations=[] to take each continuous stretch."
        )
    if not annotations:
        return stretches(raw)
    spans, cuts = [], find_cuts(raw, annotations)
    for mark in raw.annotations:
        if (name := str(mark["description"])) not in annotations:
            continue
        seconds = durations.get(name) if isinstance(durations, Mapping) else durations
        seconds = mark["duration"] if seconds is None else check_positive(seconds, "durations")
        start = round((mark["onset"] - raw.first_time) * sfreq)
        stop = start + round(np.nan_to_num(seconds) * sfreq)
        where = f"The annotation {name!r} at {start / sfreq:g} s"
        if stop - start < 2:
            raise ValueError(
                f"{where} marks an instant, not a trial. Give the trials' lengths in seconds as "
                "durations=, name the annotations that are trials with annotations=, or pass "
                "annotations=[] to take the whole recording."
            )
        remedy = "Shorten it with durations=, or leave it out with annotations=."
        where = f"{where} starts a trial of {seconds:g} s"
        spans.append(check_span(raw, (start, stop), cuts, where, remedy))
    return spans


def from_raw(raw: "BaseRaw", names: list[str], spans: list[Span]) -> list[np.ndarray]:
    """Return each span as (n_times, n_channels)."""
    trials = []
    for start, stop in spans:
        trials.append(raw.get_data(names, start, stop, verbose="warning").T.copy())
        blank_bad(raw, trials[-1], names, start)
    return trials


def from_epochs(epochs: "BaseEpochs", names: list[str]) -> list[np.ndarray]:
    """Return each epoch as (n_times, n_channels). What a cut parts from its event is NaN."""
    import mne

    trials = list(epochs.get_data(names, copy=True, verbose="error").transpose(0, 2, 1))
    for trial in trials:
        trial[:, np.isin(names, epochs.info["bads"])] = np.nan
    marks = () if epochs.annotations is None else epochs.annotations
    marks = [mark for mark in marks if is_mark(mark["description"])]
    if not marks:
        return trials
    # MNE lists an epoch's spans without their channels, so a copy gets their numbers as names.
    onsets = [mark["onset"] for mark in marks]
    durations = [0 if is_cut(mark) else mark["duration"] for mark in marks]
    numbered = mne.Annotations(onsets, durations, [str(index) for index in range(len(marks))])
    per_epoch = copy(epochs).set_annotations(numbered).get_annotations_per_epoch()
    sfreq = epochs.info["sfreq"]
    event = np.clip(round(-epochs.tmin * sfreq), 0, len(epochs.times) - 1)
    for trial, spans in zip(trials, per_epoch, strict=True):
        for onset, duration, number, *_ in spans:
            mark, first = marks[int(number)], (onset - epochs.tmin) * sfreq
            if not is_cut(mark):
                blank(trial, first, duration * sfreq, mark.get("ch_names", ()), names)
            elif (cut := max(sample_after(first), 0)) > event:
                trial[cut:] = np.nan
            else:
                trial[:cut] = np.nan
    return trials


def from_sources(estimates: "list[SourceEstimate]") -> tuple[list[np.ndarray], list[str]]:
    """Return each source estimate as (n_times, n_sources), and the sources' names."""
    first = estimates[0]
    for index, estimate in enumerate(estimates):
        if estimate.data.ndim != 2 or np.iscomplexobj(estimate.data):
            raise ValueError(
                f"Source estimate {index} holds vectors or complex values. Make one real value "
                "for each source first, as with stc.project('normal', src) or stc.magnitude()."
            )
        same = map(np.array_equal, estimate.vertices, first.vertices)
        if len(estimate.data) != len(first.data) or not all(same):
            raise ValueError(f"Source estimate {index} has other vertices than 0. Morph it first.")
        if not np.isclose(estimate.sfreq, first.sfreq):
            raise ValueError(
                f"Source estimate {index} is at {estimate.sfreq:g} Hz, but 0 is at "
                f"{first.sfreq:g} Hz. Resample them to one rate."
            )
    surfaces = [] if "Vol" in type(first).__name__ else ["lh", "rh"]
    spaces = surfaces + [f"vol{index}" for index in range(len(first.vertices) - len(surfaces))]
    names = [f"{space}_{v}" for space, own in zip(spaces, first.vertices, strict=True) for v in own]
    return [estimate.data.T for estimate in estimates], names
