"""Put a study file together, with a table of trials to complete if the folder leaves them open."""

import textwrap
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ...._formats import write_table
from ...._utils import atomic_path, brief
from .._data import Recordings
from .._study_file import read_data_table
from .._words import counted
from .fmriprep import find_derivatives, fmri_lines, fmri_sections, read_runs
from .folder import Folder, read_folder, relative
from .guesses import candidate_starts, likely_keys, likely_remedies, table_to_complete
from .lines import data_line, line
from .sections import (
    RATES,
    cnd_predictors,
    event_predictors,
    model_sections,
    signal_lines,
    sound_predictors,
)


class Draft(NamedTuple):
    """What a person must know of a new study file.

    ``notes`` are lines on what is pooled or left out. ``to_do`` is empty unless the folder does
    not state which sound played when; the file then does not run until it is completed.
    """

    notes: list[str]
    to_do: str


def _comment(text: str) -> list[str]:
    return textwrap.wrap(
        text, 98, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
    )


def _cnd_sections(root: Path, base: Path) -> dict[str, list[str]]:
    keys: dict[str, object] = {"format": "cnd", "path": relative(root, base)}
    lines = [data_line(key, value) for key, value in keys.items()]
    try:
        recordings = Recordings(read_data_table(keys), base)
    except ValueError:
        # The stimuli and the recordings may have different rates.
        keys["sfreq"] = RATES[0]
        lines.append(data_line("sfreq", RATES[0], "the files' rates differ"))
        recordings = Recordings(read_data_table(keys), base)
    data, infos = recordings.data, []
    for subject in recordings.subjects:
        # A run names the subjects who cannot be read.
        with suppress(ValueError, OSError):
            infos.append(data.infos[subject])
    lines += signal_lines(infos or [data.info], is_cnd=True, has_rate="sfreq" in keys)
    lines.append(data_line("exclude", recordings.subjects[:1], active=False))
    predictors = cnd_predictors(data.features)
    return {"[data]": lines} | model_sections(
        predictors, data.info.ch_names, recordings.participants
    )


def _write_beside(table: pd.DataFrame, base: Path) -> Path:
    """Write a table under a free name, since one that exists may hold a person's work."""
    paths = (base / ("trials.csv" if n == 1 else f"trials_{n}.csv") for n in count(1))
    return write_table(table, next(p for p in paths if not p.exists() and not p.is_symlink()))


def _ask_for_trials(folder: Folder, path: Path) -> tuple[list[str], str]:
    """Write the table to complete. Return the lines of ``[data]`` for it, and the request."""
    starts = candidate_starts(folder)
    keys = likely_keys(folder, starts)
    table = table_to_complete(folder, starts)
    written = _write_beside(table, path.parent)
    has = f"{folder.stimuli} has {counted(len(folder.media), 'file')} that may be stimuli, but no"
    reason = (
        f"{has} stim_file or mark names one." if folder.media else f"{folder.root} has no sounds."
    )
    if named := sorted(set(folder.events["named"]) - {""}):
        what = "only short cues" if named[0] in folder.seconds else "no file of a known format"
        reason = f"The events name {what}: {brief(named, 3)}."
    rows = "an event that might start a trial" if len(starts) else "a recording"
    to_do = (
        f"Cannot tell which sound played when. {reason} Each row of {written} is {rows}: fill in "
        "its sound, check its onset in seconds, and delete the rows that start nothing. Or, in "
        f"{path}, replace the key trials by start and sound; likely values are there as comments. "
        'The manual\'s page "Describing your trials" has recipes. For a study of the events alone, '
        "with no sound, run skstrf init again with --events-only --overwrite."
    )
    lines = [
        "",
        f"# TO DO: say which sound played when. Either complete {written.name},",
        data_line("trials", written.name),
        "# or remove that line, and use keys like these. They are guesses: check them.",
        *keys,
        "",
    ]
    return lines, to_do


def write_study_file(
    folder: Path, path: Path, *, overwrite: bool = False, events_only: bool = False
) -> Draft:
    """Write a study file for the data in a folder. No signal is read, but for CND's.

    Parameters
    ----------
    folder : Path
        BIDS, also with fMRIPrep's derivatives, CND, or plain recordings and sounds.
    path : Path
        The study file. If the folder does not state which sound played when, a ``trials.csv`` to
        complete is written beside it.
    overwrite : bool, default=False
        Whether to replace the study file. A table of trials is never replaced.
    events_only : bool, default=False
        Model the response to the events, and use no sound.

    Returns
    -------
    Draft
        ``notes`` on what is pooled or left out, and ``to_do``, which is empty unless the trials
        have yet to be described.
    """
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Give the one with the recordings.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Name another with --output, or add --overwrite.")
    base, notes, to_do = path.parent, [], ""
    base.mkdir(parents=True, exist_ok=True)
    if any(folder.glob("dataSub*.mat")) or any(folder.glob("dataCND/dataSub*.mat")):
        if events_only:
            raise ValueError(f"{folder} is CND, which has no events. Leave out --events-only.")
        sections = _cnd_sections(folder, base)
    else:
        if fmri := find_derivatives(folder):
            found = read_runs(*fmri, base, events_only=events_only)
        else:
            found = read_folder(folder, base, events_only=events_only)
        notes = found.notes
        predictors = event_predictors(found) if events_only else sound_predictors(found)
        if fmri:
            models, signal = fmri_sections(found, predictors), fmri_lines()
        else:
            models = model_sections(predictors, found.infos[0].ch_names, found.participants)
            signal = signal_lines(found.infos, is_cnd=False)
        if events_only:
            trials = [data_line("sound", False, "a study of the events alone")]
        elif found.played:
            trials = likely_remedies(found)
        else:
            trials, to_do = _ask_for_trials(found, path)
        lines = [
            *(data_line(key, value) for key, value in found.keys.items()),
            *trials,
            *predictors.data,
            *signal,
            data_line("exclude", list(found.recordings["subject"][:1]), active=False),
        ]
        sections = {"[data]": lines} | models
    head = [
        "# Paths start from this file. A line that starts with # is ignored.",
        '# The manual\'s page "Study file" has every key.',
        *(text for label, note in notes for text in _comment(f"{label}: {note}")),
        line("output", "results" if path.stem == "study" else f"{path.stem}_results"),
    ]
    text = "\n\n".join(["\n".join(head), *("\n".join([k, *v]) for k, v in sections.items())])
    with atomic_path(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")
    return Draft([f"{label:<12}{note}" for label, note in notes], to_do)
