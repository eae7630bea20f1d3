"""Find recordings that follow no standard, by a pattern of their paths."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ._bids import bids_cells
from ._continuous import Picks, Recording, as_dataset
from ._dataset import Dataset
from ._keys import RESERVED, Columns, Duration, Keys, NewColumns, Sound, Start
from ._listed import Trials, read_listed
from ._raw import is_later_part
from ._resampling import Resampler
from ._sources import hemispheres, without_hemisphere
from ._stimuli import Stimuli, name_within
from ._subjects import Subjects, plain, select_subjects
from ._templates import natural_order, spell

_PLACEHOLDER = re.compile(r"(\{[^\W\d]\w*\}|\*)")


def _translate(pattern: str) -> tuple[str, re.Pattern[str]]:
    """Turn a pattern into wildcards that find its files, and an expression that reads them."""
    if "{subject}" not in pattern or Path(pattern).is_absolute():
        raise ValueError(
            "recordings must lie within path, and say where the subject's name is, as in "
            f'"eeg/{{subject}}.fif"; got {pattern!r}.'
        )
    wildcards, form = "", ""
    for part in _PLACEHOLDER.split(spell(Path(pattern.replace("\\", "/")).as_posix())):
        if not _PLACEHOLDER.fullmatch(part):
            # A file system may spell an accent with two code points.
            wildcards += re.sub(r"[^\x00-\x7f]+", "*", glob.escape(part))
            form += re.escape(part)
            continue
        if (name := part.strip("{}")) in RESERVED and name not in ("subject", "stimulus"):
            raise ValueError(
                f"recordings cannot have {part}, since the table has its own {name}. Give it "
                "another name, such as {run}, or {stimulus} for the sound's."
            )
        group = f"(?P={name})" if f"<{name}>" in form else f"(?P<{name}>[^/]+?)"
        wildcards, form = f"{wildcards}*", form + ("[^/]*" if part == "*" else group)
    return re.sub(r"\*+", "*", wildcards), re.compile(form)


def _match(form: re.Pattern[str], name: str) -> re.Match[str] | None:
    """Read a path's cells. The "-lh" of a source estimate is part of none."""
    return form.fullmatch(without_hemisphere(name)) or form.fullmatch(name)


def _right_halves(paths: Iterable[Path]) -> set[Path]:
    """Find the right hemispheres whose left ones are there too, and stand for both."""
    paths = set(paths)
    return {pair[1] for pair in map(hemispheres, paths) if pair and paths.issuperset(pair)}


def _scan(root: Path, pattern: str) -> list[Recording]:
    """List the files that fit a pattern, each with the cells that its path names."""
    (wildcards, form), found = _translate(pattern), []
    for name in glob.glob(wildcards, root_dir=root):
        match = _match(form, spell(Path(name).as_posix()))
        if match and not is_later_part(root / name):
            found.append(Recording(root / name, match.groupdict()))
    twins = _right_halves(recording.path for recording in found)
    found = [recording for recording in found if recording.path not in twins]
    if not found:
        raise FileNotFoundError(
            f"No file in {root} fits recordings = {pattern!r}. Write one file's path from there, "
            "with {subject} in place of the subject's name."
        )
    return found


def _listed(root: Path, trials: Trials, pattern: str | None) -> list[Recording]:
    """List the recordings of the user's table, once for each subject whom they are of."""
    (tables, origin), found = read_listed(trials, root), []
    form = _translate(pattern)[1] if pattern else None
    for twin in sorted(_right_halves(tables)):
        raise ValueError(
            f"{origin}, row {tables[twin].index[0] + 1}: {twin.name} is read with its left "
            "hemisphere, which the table names too. Name only one of the two."
        )
    for path, rows in tables.items():
        match = _match(form, name_within(path, [root])) if form else None
        cells = bids_cells(path) if path.name.startswith("sub-") else {}
        cells = match.groupdict() if match else cells
        rows = rows if "subject" in rows else rows.assign(subject=None)
        # A spreadsheet turns the subject 01 into 1.
        own = cells.get("subject")
        subjects = [own if plain(cell) in ("", plain(own)) else cell for cell in rows["subject"]]
        if len(names := list(dict.fromkeys(subjects))) > 1 or None in names:
            problem = "no subject" if None in names else f"the subjects {names}"
            row = rows.index[subjects.index(None if None in names else names[1])] + 1
            raise ValueError(
                f"{origin}, row {row}: {path.name} has {problem}. Name its one subject in each "
                "of its rows, in a column subject."
            )
        cells["subject"] = str(names[0])
        found.append(Recording(path, cells, rows.drop(columns="subject"), origin))
    return found


def read_files(
    root: str | os.PathLike[str],
    *,
    recordings: str | None = None,
    subjects: Subjects = None,
    sounds: Mapping[str, str] | Mapping[int, str] | None = None,
    ignore_marks: str | int | Sequence[str | int] = (),
    start: Start = None,
    sound: Sound = None,
    trials: Trials = None,
    duration: Duration = None,
    overlapping: str = "error",
    columns: Columns = None,
    sound_variable: str | None = None,
    sound_sfreq: float | None = None,
    picks: Picks = "data",
    sfreq: float | None = None,
    band: Sequence[float | None] | None = None,
    stimuli: str | os.PathLike[str] | None = None,
    participants: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Read a folder of recordings in any format that MNE opens, one subject at a time.

    A recording's *marks* are its annotations and, if none of those starts a trial, the codes of its
    trigger channel. A mark that is named after a sound starts a trial that lasts as long as the
    sound. If none is, each continuous stretch is a trial. Source estimates (``-lh.stc`` with
    ``-rh.stc``, ``-vl.stc`` and ``-stc.h5``) are recordings without marks. See
    :doc:`/topics/files` and :doc:`/topics/trials`.

    Parameters
    ----------
    root : str or Path
        The folder.
    recordings : str, optional
        The files' path within ``root``, such as ``"eeg/{subject}_{session}_run*.vhdr"``. ``*``
        stands for any part of a name, and each ``{name}`` becomes a column. A file whose path has
        ``{stimulus}`` starts with that sound. Needed unless ``trials`` is given.
    subjects : str or sequence of str, optional
        By default all.
    sounds : dict, optional
        Which mark starts which sound, as in ``{11: "fox.wav", "Stimulus/S 12": "crow.wav"}``.
    ignore_marks : sequence, default=()
        Marks that start no trial, though they look as if their sound were missing: ``story3``
        beside ``story1``, say. Without this they are an error.
    start : dict or "recording", optional
        The marks that start a trial, as in ``{"trial_type": [11, 12]}``. With ``"recording"``, a
        trial starts with its recording.
    sound : str or False, optional
        As for :func:`read_bids`. The mark is ``{trial_type}``.
    trials : str, Path or DataFrame, optional
        As for :func:`read_bids`. It needs ``subject``, unless ``recordings`` or a BIDS name tells.
    duration : float, "sound" or "events", optional
        As for :func:`read_bids`.
    overlapping : {"error", "ignore"}, default="error"
        As for :func:`read_bids`.
    columns : dict, optional
        As for :func:`read_bids`.
    sound_variable : str, optional
        As for :func:`read_bids`.
    sound_sfreq : float, optional
        As for :func:`read_bids`.
    picks : str or sequence, default="data"
        Channels, as for ``raw.pick``. ``"data"`` is all brain signal.
    sfreq : float, optional
        Resample to this rate in Hz.
    band : (low, high), optional
        Filter to this band in Hz, with MNE's zero-phase FIR filter. Either edge may be None.
    stimuli : str or Path, optional
        The folder of sounds, by default ``stimuli`` in ``root``.
    participants : str or Path, optional
        A table with the column ``participant_id``, by default ``participants.tsv`` or
        ``participants.csv`` in ``root``.

    Returns
    -------
    Dataset
        Its table has a column for each name in ``recordings``, and the mark as ``trial_type``.
    """
    root = Path(root).expanduser().absolute()
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {root}. Give the one of the recordings.")
    keys = Keys(start, sound, duration, overlapping, NewColumns(columns), None, ignore_marks or ())
    if trials is not None:
        found = _listed(root, trials, recordings)
    elif recordings is not None:
        found = _scan(root, recordings)
    else:
        raise ValueError('Give recordings, such as "eeg/{subject}.fif", or a table as trials.')
    found.sort(key=lambda recording: natural_order(name_within(recording.path, [root])))
    names = list(dict.fromkeys(recording.cells["subject"] for recording in found))
    names = select_subjects(subjects, names, found[0].origin or str(root))
    folder = Stimuli(root, stimuli, sounds, sound_variable, sound_sfreq)
    resampler = Resampler.of(sfreq, band)
    return as_dataset(found, names, keys, picks, folder, resampler, participants, is_bids=False)
