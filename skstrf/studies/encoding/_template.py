"""Look at a folder of recordings, and write a commented study file that runs on it."""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ... import io
from ..._formats import textgrid_tiers
from ..._utils import atomic_path, brief
from ._file import Problems, read_data_table
from ._recordings import Recordings, list_sounds, natural_order
from ._words import counted, toml, toml_key

# The files by which mne.io.read_raw opens a recording.
_RECORDINGS = (
    ".fif",
    ".vhdr",
    ".set",
    ".bdf",
    ".edf",
    ".gdf",
    ".cnt",
    ".mff",
    ".ds",
    ".con",
    ".sqd",
)
# The further parts of a split FIF file, and MNE's other products.
_NO_RECORDING = re.compile(r"((raw|eeg|meg)-\d+|[-_](epo|ave|ica|cov|fwd|inv|trans))\.fif$")
# A recording above this rate in Hz is taken for a raw one, to be filtered and resampled.
_HIGHEST_RATE = 128
# What it is resampled to: the first if that divides its rate.
_RATES = (64, 100)
_GROUP_COLUMNS = ("group", "diagnosis")
# More levels than this make a column of the participants' table no group.
_MOST_GROUPS = 4


def _line(key: str, value: Any, comment: str = "", *, active: bool = True) -> str:
    line = f"{'' if active else '# '}{toml_key(key)} = {toml(value)}"
    return f"{line:<38} # {' '.join(comment.split())}" if comment else line


def _relative(path: Path, base: Path) -> str:
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        path = Path(os.path.relpath(path.resolve(), base.resolve()))
    return path.as_posix()


def _pattern(names: list[str], stimuli: set[str]) -> str:
    """Generalise the files' paths: the first word that varies names the subject."""
    words = [re.split(r"([/_. ])", name) for name in names]
    if len(names) == 1 or len({len(own) for own in words}) > 1:
        *folders, last = names[0].split("/")
        if len({name.split("/")[0] for name in names}) > 1 and folders:
            return "{subject}" + "/*" * len(folders) + Path(last).suffix
        ending = re.findall(r"(?:[-_](?:raw|i?eeg|meg))?\.\w+$", last)[0]
        shared = all(name.endswith(ending) for name in names)
        return "/".join([*folders, "{subject}" + (ending if shared else Path(last).suffix)])
    parts, subjects = [], None
    for column in zip(*words, strict=True):
        if len(set(column)) == 1:
            parts.append(column[0])
        elif set(column) <= stimuli and "{stimulus}" not in parts and subjects is not None:
            parts.append("{stimulus}")
        else:
            subjects = subjects or column
            parts.append("{subject}" if column == subjects else "*")
    return "".join(parts)


def _find_data(folder: Path, base: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the keys of ``[data]`` that locate the recordings, and comments on them."""
    data: dict[str, Any] = {"format": "files", "path": _relative(folder, base)}
    if any(folder.glob("dataSub*.mat")) or any(folder.glob("dataCND/dataSub*.mat")):
        return data | {"format": "cnd"}, {}
    names = [path.name for path in folder.glob("sub-*/**/*_task-*")]
    forms = [re.search(r"_task-([^_]+).*_(i?eeg|meg)\.(?!json)", name) for name in names]
    if found := Counter(form.groups() for form in forms if form):
        task, datatype = found.most_common(1)[0][0]
        data |= {"format": "bids", "task": task}
        if sum(other == task for other, _ in found) > 1:
            data["datatype"] = datatype
        others = sorted({other for other, _ in found} - {task})
        return data, {"task": f"the folder also has {', '.join(others)}"} if others else {}
    files = [path for path in folder.rglob("*") if not path.name.startswith(".")]
    recordings = [path for path in files if path.suffix.lower() in _RECORDINGS]
    recordings = [path for path in recordings if not _NO_RECORDING.search(path.name)]
    if not recordings:
        raise FileNotFoundError(
            f"{folder} holds no recording: no dataSub1.mat (CND), no sub-*/ with EEG, MEG or iEEG "
            f"(BIDS), and no file that ends in {', '.join(_RECORDINGS)}. Give the data's folder."
        )
    suffix = Counter(path.suffix for path in recordings).most_common(1)[0][0]
    names = [p.relative_to(folder).as_posix() for p in recordings if p.suffix == suffix]
    homes = Counter(path.parent for path in files if path.suffix.lower() in io.SOUND_SUFFIXES)
    stimuli = homes.most_common(1)[0][0] if homes else folder
    data["recordings"] = _pattern(sorted(names, key=natural_order), set(list_sounds(stimuli)))
    if homes:
        data["stimuli"] = _relative(stimuli, base)
    return data, {"stimuli": "the folder of sounds"}


def _describe_marks(recordings: Recordings) -> str:
    """Say how to pair a recording's marks with sounds, where their names do not."""
    marks = sorted(recordings.unused_marks, key=natural_order)
    sounds = sorted(set(recordings.sounds.values()), key=natural_order) or ["story.wav"]
    return "\n".join(
        [
            f"# TO DO: say which mark starts which sound. The marks are {brief(marks)}.",
            _line("sounds", dict(zip(marks or ["1"], sounds, strict=False)), active=False),
        ]
    )


def _predictors(recordings: Recordings, trials: list[Any]) -> tuple[list[str], list[str]]:
    """Return the lines of ``[predictors]``, and the names that the models add in turn."""
    if recordings.spec.format == "cnd":
        sets = recordings.data.features
        listed = ", ".join(f"{toml_key(name)} ({len(columns)})" for name, columns in sets.items())
        edges = {"kind": "edges", "of": next(iter(sets)), "saturation": "none"}
        return [
            f"# The folder's feature sets (and their columns) are predictors already: {listed}.",
            _line("edges", edges, "rises in level, from another predictor", active=False),
        ], list(sets)
    events = [trial.record.get("events") for trial in trials]
    if not any("audio" in trial.record for trial in trials) and not recordings.sounds:
        kinds = [
            table["trial_type"].notna().all()
            for table in events
            if "trial_type" in table and len(table)
        ]
        columns = (
            {"columns": ["trial_type"], "categories": {"trial_type": "none"}}
            if kinds and all(kinds)
            else {}
        )
        return [_line("events", {"kind": "events"} | columns, "an impulse at each event")], [
            "events"
        ]
    lines = [
        _line("envelope", {"kind": "envelope", "compression": "power"}),
        _line("onsets", {"kind": "onsets"}, "rises in level"),
        _line("spectrogram", {"kind": "spectrogram", "n_bands": 8}, active=False),
    ]
    names, words = ["envelope", "onsets"], {"kind": "events", "tier": "words"}
    if all(isinstance(source, Path) for source in events):
        tiers = textgrid_tiers(events[0]) if events[0].suffix.lower() == ".textgrid" else [None]
        tier = next((t for t in tiers if t and "word" in t.lower()), tiers[0])
        words = {"kind": "events"} | ({"tier": tier} if tier else {})
        names.append("words")
    else:
        lines.append("# Words need a TextGrid or a table for each sound, named like it.")
    surprisal = words | {"kind": "surprisal", "model": "distilbert/distilgpt2"}
    return [
        *lines,
        _line("words", words, "an impulse at each word's onset", active="words" in names),
        _line("surprisal", surprisal, "needs the extra lm", active=False),
    ], names


def _statistics(table: pd.DataFrame) -> list[str]:
    """Offer the participants' columns. Only one that is plainly the study's group is tested."""
    levels = table.nunique()
    groups = [name for name in table if 1 < levels[name] <= _MOST_GROUPS]
    covariates = [name for name in table.select_dtypes("number") if levels[name] > _MOST_GROUPS]
    chosen = [
        n for n in groups if n.lower() in _GROUP_COLUMNS and table[n].value_counts().min() > 1
    ]
    return [
        _line(
            "groups",
            chosen[:1] or groups or ["group"],
            "columns of participants.tsv",
            active=bool(chosen),
        ),
        _line("covariates", covariates or ["age"], "numeric columns", active=False),
    ]


def write_study_file(folder: Path, path: Path, *, overwrite: bool = False) -> None:
    """Write a study file for the data in ``folder``. Only headers are read."""
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Give the one with the recordings.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Name another with --output, or add --overwrite.")
    base = path.parent
    base.mkdir(parents=True, exist_ok=True)
    data, comments = _find_data(folder, base)
    try:
        recordings = Recordings(read_data_table(data, Problems()), base)
    except ValueError:
        # In CND, the stimuli and the recordings may have different rates.
        data["sfreq"], comments["sfreq"] = _RATES[0], "the files' rates differ"
        recordings = Recordings(read_data_table(data, Problems()), base)
    info = recordings.data.info
    kinds, native = Counter(info.get_channel_types()), info["sfreq"]
    kind = kinds.most_common(1)[0][0]
    is_scalp = kind not in ("ecog", "seeg", "dbs")
    if len(kinds) > 1 and is_scalp and data["format"] != "cnd":
        data["channels"], comments["channels"] = kind, f"the recordings have {', '.join(kinds)}"
    # A faster rate, or one that differs between subjects, needs resampling.
    trials, mixed = list[Any](), False
    for subject in recordings.subjects:
        try:
            own = recordings.trials(subject, strict=False)
            trials = trials or own
        except (ValueError, OSError):
            mixed = True
    lines = [_line(key, value, comments.get(key, "")) for key, value in data.items()]
    unmarked = not any("audio" in trial.record for trial in trials)
    if data["format"] == "files" and recordings.sounds and unmarked:
        lines.append(_describe_marks(recordings))
    is_raw, rate = native > _HIGHEST_RATE, _RATES[native % _RATES[0] != 0]
    sfreq = rate if is_raw else round(native, 6) if native % 1 else int(native)
    if "sfreq" not in data:
        comment = f"resample; the recordings have {native:g} Hz"
        lines.append(_line("sfreq", sfreq, comment, active=is_raw or mixed))
    if not is_scalp and data["format"] != "cnd" and native >= 400:
        lines.append(_line("amplitude", [70, 150], "analyse high gamma, in Hz"))
    else:
        band = [0.5, min(20, round(0.4 * sfreq, 1))]
        lines.append(_line("band", band, "filter, in Hz", active=is_raw))
    lines += [
        _line("reference", "average", "or a list of channels", active=False),
        _line("exclude", recordings.subjects[:1], "subjects to leave out", active=False),
    ]

    predictors, names = _predictors(recordings, trials)
    models = [_line(f"with_{n}" if i else n, names[: i + 1]) for i, n in enumerate(names)]
    peaks = {"P1": [0.02, 0.08, "positive"], "N1": [0.06, 0.16, "negative"]}
    peaks["P2"] = [0.12, 0.26, "positive"]
    has_centre = "cz" in map(str.lower, info.ch_names) and "events" not in names
    sections = {
        "[data]": lines,
        "[predictors]": predictors,
        "[models]  # each is compared with the one before it": models,
        "[estimator]": [
            _line("kind", "ridge", 'or "banded", "boosting", "bayesian"'),
            _line("tmin", -0.1, "the lags, in seconds after the stimulus"),
            _line("tmax", 0.5),
            _line("direction", "backward", "decode the predictors instead", active=False),
        ],
        "[statistics]": _statistics(recordings.participants),
        "[kernels]": [
            _line("channels", info.ch_names[:1], "to draw and to measure peaks at", active=False),
        ],
        "[kernels.peaks]  # windows in seconds": [
            _line(name, window, active=has_centre) for name, window in peaks.items()
        ],
    }
    head = [
        f"# A study of {counted(len(recordings.subjects), 'subject')}. Paths start from this file.",
        '# A line that starts with # is ignored. The manual\'s page "Study file" has every key.',
        _line("output", "results" if path.stem == "study" else f"{path.stem}_results"),
    ]
    text = "\n\n".join(["\n".join(head), *("\n".join([k, *v]) for k, v in sections.items())])
    with atomic_path(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")
