"""Open one recording, so that nothing is lost in silence and MNE's doubts reach the user."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._inputs import channel_names
from .._utils import brief
from ..exceptions import DataWarning
from ._channels import ELECTRODES, is_spare_electrode, set_types, type_by_name
from ._edf import EDF_SUFFIXES, mark_breaks, slow_channels
from ._edf import recorded_time as recorded_time
from ._links import check_fetched
from ._sidecars import apply_channels, apply_electrodes
from ._sources import SOURCE_TYPE, hemispheres, is_estimate

if TYPE_CHECKING:
    import mne

#: Those found in BIDS folders that MNE opens without being told more. Some name a folder.
RECORDING_SUFFIXES = (
    ".vhdr",
    ".edf",
    ".bdf",
    ".set",
    ".fif",
    ".ds",
    ".con",
    ".sqd",
    ".mefd",
    ".cdt",
)
# What belongs to a recording that is spread over several files, beside the one that MNE opens.
_COMPANIONS = {
    ".vhdr": (".vmrk", ".eeg", ".dat"),
    ".set": (".fdt",),
    ".cdt": (".cdt.dpa", ".cdt.dpo", ".cdt.cef", ".cdt.ceo"),
}
_SPLIT = re.compile(r"_split-(\d+)(?=_)")
# Errors for an intact file of another kind.
_NO_RAW = re.compile(r"Unsupported file type|No raw data in|It must be 1 for raw files")
# Warnings after which the signal, its timing or its breaks may be wrong.
_FATAL = re.compile(
    r"Invalid tag|tag directory missing|buffer could not be read|incorrect for record length"
    r"|MarkerFile .* not found; (?!using)"
)
# Warnings of what is dealt with here, or is never used: names, dates and the header's filters.
_SETTLED = re.compile(
    r"does not conform to MNE naming|contains 'boundary' events|Limited \d+ annotation"
    r"|Invalid measurement date|Invalid patient information|Not setting positions? of"
    r"|contain different \w+ filters|Highpass cutoff frequency|Online software filter"
)


@contextmanager
def _passing_on_doubts(path: Path) -> Iterator[list[str]]:
    """Turn MNE's warnings into errors or warnings that name the file.

    The caller may add to the list the start of a message that no longer holds.
    """
    outdated: list[str] = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield outdated
    for doubt in caught:
        text = " ".join(str(doubt.message).split())
        if _FATAL.search(text):
            raise ValueError(
                f"{path} is truncated or damaged, or lacks one of its files (MNE: {text}). Copy it "
                "again; otherwise leave the recording out."
            )
        if not issubclass(doubt.category, RuntimeWarning | UserWarning):
            warnings.warn_explicit(doubt.message, doubt.category, doubt.filename, doubt.lineno)
        elif not _SETTLED.search(text) and not text.startswith(tuple(outdated)):
            warnings.warn(f"{path}: MNE warns: {text}", DataWarning, stacklevel=4)


def _split_parts(path: Path) -> list[Path]:
    """List, in order, the files whose names differ from this one only in BIDS's ``split``."""
    if not _SPLIT.search(path.name):
        return []
    whole = _SPLIT.sub("_split", path.name)
    return sorted(own for own in path.parent.iterdir() if _SPLIT.sub("_split", own.name) == whole)


def _split_number(path: Path) -> int:
    return int(match[1]) if (match := _SPLIT.search(path.name)) else 1


def _companions(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(own for own in path.rglob("*") if not own.is_dir())
    named = [*map(path.with_suffix, _COMPANIONS.get(path.suffix.lower(), ())), *hemispheres(path)]
    return [own for own in named if own.is_symlink() or own.exists()]


def is_later_part(path: Path) -> bool:
    """Tell whether a file continues another, and so is no recording of its own.

    A part whose first file is missing does not count, so that it cannot vanish unnoticed.
    """
    import mne

    if _split_number(path) > 1:
        return any(_split_number(part) == 1 for part in _split_parts(path))
    first = path.with_name(re.sub(r"-\d+\.fif$", ".fif", path.name))
    if first == path or not (first.exists() or first.is_symlink()):
        return False
    # "ann-1.fif" may as well be another recording: only "ann.fif" can tell.
    try:
        raw = mne.io.read_raw_fif(first, allow_maxshield="yes", verbose="error")
    except Exception:  # Opening it as a recording reports the fault, whatever its kind.
        return False
    return path.name in [Path(name).name for name in raw.filenames]


def _read(path: Path) -> "mne.io.BaseRaw":
    import mne

    for file in (path, *_companions(path), *_split_parts(path)):
        check_fetched(file)
    if _split_number(path) > 1:
        raise ValueError(f"{path} is a later part of a split recording. Give its first, split-01.")
    if is_estimate(path):
        from ._source_raw import RawSources

        return RawSources(path)
    try:
        raw = mne.io.read_raw(path, verbose="warning")
        # MNE measures an EDF file, but believes most other headers.
        if path.suffix.lower() not in EDF_SUFFIXES:
            raw.get_data(start=raw.n_times - 1, verbose="warning")
    except Exception as error:  # MNE's readers raise many kinds for a damaged file.
        if "allow_maxshield" in str(error):
            raise ValueError(
                f"{path} was recorded with active shielding (MaxShield), which distorts the signal "
                "until MaxFilter or mne.preprocessing.maxwell_filter has run. Give the processed "
                "files."
            ) from error
        if _NO_RAW.search(str(error)):
            raise ValueError(
                f"{path} is neither a continuous recording nor a source estimate (MNE: "
                f"{str(error).splitlines()[0]}). Give the recordings, or in Python pass epochs and "
                "arrays to skstrf.as_trials."
            ) from error
        raise ValueError(
            f"{path} cannot be read ({type(error).__name__}: {error}). If it is truncated or lacks "
            "one of its files, copy it again; otherwise leave the subject out."
        ) from error
    opened = [Path(name).name for name in raw.filenames]
    if apart := [part.name for part in _split_parts(path) if part.name not in [path.name, *opened]]:
        raise ValueError(
            f"{path} does not lead on to {brief(apart)}. If they are recordings of their own, name "
            "them with run- in place of split-; otherwise join them with MNE and save them again."
        )
    return raw


def _apply_projectors(raw: "mne.io.BaseRaw", demoted: set[str], path: Path) -> None:
    """Apply the pending projectors, unless one would mix what is no electrode into the others."""
    pending = [projector for projector in raw.info["projs"] if not projector["active"]]
    for projector in pending:
        mixed = demoted.intersection(projector["data"]["col_names"]).difference(raw.info["bads"])
        if names := sorted(name for name in mixed if not is_spare_electrode(name)):
            raise ValueError(
                f"{path} has the projector {projector['desc']!r}, which would mix {brief(names)} "
                "into the brain signal. Set their types with MNE, and make the projector again."
            )
    if pending:
        raw.apply_proj(verbose="warning")


def open_recording(
    path: Path, channels: Path | None = None, electrodes: Path | None = None
) -> "mne.io.BaseRaw":
    """Read a recording's headers, and leave its signal on disk.

    Parameters
    ----------
    path : Path
        Any file or folder that ``mne.io.read_raw`` opens.
    channels : Path, optional
        A BIDS ``channels.tsv``, for the channels' types and which are bad.
    electrodes : Path, optional
        A BIDS ``electrodes.tsv``, with its ``coordsystem.json`` beside or above it.

    Returns
    -------
    raw : mne.io.Raw
        With all its channels, typed; with gaps and pauses annotated as cuts; and with its pending
        projectors applied.
    """
    with _passing_on_doubts(path) as outdated:
        raw = _read(path)
        if path.suffix.lower() in EDF_SUFFIXES and mark_breaks(raw, path):
            outdated.append("Omitted")  # the annotations, which have been read again
        if channels:
            outdated.append("No coordinate information")  # from which MNE guesses the types
    if is_estimate(path):
        return raw
    kinds = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    untyped = {name for name, kind in kinds.items() if kind == "eeg"}
    set_types(raw.info, {name: type_by_name(name) for name in untyped})
    if channels:
        apply_channels(raw.info, channels, path)
    if electrodes:
        apply_electrodes(raw.info, electrodes)
    kinds = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    demoted = {name for name in untyped if kinds[name] not in ELECTRODES}
    with _passing_on_doubts(path):
        _apply_projectors(raw, demoted, path)
    return raw


def brain_channels(raw: "mne.io.BaseRaw", picks: str | Sequence[str] = "data") -> list[str]:
    """Name the channels to analyse. ``picks`` is as for ``raw.pick``; "data" is brain signal.

    Types and names may be mixed, as in ``["data", "EXG1"]``. If one of the channels is stored at
    a lower rate than others, the signal is loaded: MNE can resample it rightly only as a whole.
    """
    # MNE takes names or types, but not both.
    asked = np.ravel(picks).tolist()
    if "data" in asked and set(raw.get_channel_types()) == {SOURCE_TYPE}:
        return list(raw.ch_names)  # MNE does not count sources as data.
    named = [pick for pick in asked if pick in raw.ch_names]
    others = [pick for pick in asked if pick not in named]
    try:
        if named and others:
            typed = [name for pick in others for name in channel_names(raw, pick)]
            names = list(dict.fromkeys(typed + named))
        else:
            names = channel_names(raw, picks)
    except ValueError as error:
        kinds = zip(raw.ch_names, raw.get_channel_types(), strict=True)
        raise ValueError(
            f"{error} It has {brief([f'{name} ({kind})' for name, kind in kinds])}. Any of those "
            "can be chosen by name."
        ) from error
    path = Path(raw.filenames[0] or "")
    is_edf = path.suffix.lower() in EDF_SUFFIXES
    if is_edf and not raw.preload and set(names).intersection(slow_channels(raw, path)):
        raw.load_data(verbose="warning")
    return names


def read_samples(raw: "mne.io.BaseRaw", names: list[str], start: int, stop: int) -> np.ndarray:
    """Read (n_channels, n_times). A damaged block, which MNE fills with zeros, is an error."""
    with _passing_on_doubts(Path(raw.filenames[0] or "The recording")):
        return raw.get_data(names, start, stop, verbose="warning")


def stimulus_onset(raw: "mne.io.BaseRaw", path: Path) -> float:
    """Return when a trial that fills its file starts: at once, or at a source estimate's 0 s."""
    start = getattr(raw, "start_time", 0.0) if is_estimate(path) else 0.0
    if (samples := round(start * raw.info["sfreq"])) > 0:
        raise ValueError(
            f"The times of {path} start at {start:g} s, so its trial may have begun then or at "
            "0 s. Give a table of trials, with each onset in seconds from the file's first sample."
        )
    return -samples / raw.info["sfreq"]


def recording_files(raw: "mne.io.BaseRaw", path: Path) -> list[Path]:
    """List the files that a recording consists of."""
    found = {path, *_companions(path), *(Path(name) for name in raw.filenames if name)}
    return sorted(filter(Path.is_file, found))
