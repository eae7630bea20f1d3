"""Propose the parts of a study file that do not concern its trials."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from ...._formats import ARRAY_SUFFIXES, EVENT_SUFFIXES, read_array, textgrid_tiers
from .._words import toml_key
from .folder import Folder
from .lines import data_line, key_line, line

if TYPE_CHECKING:
    import mne

# A recording above this rate in Hz is taken for a raw one, to be filtered and resampled.
_HIGHEST_RATE = 128
# What it is resampled to: the first if that divides its rate.
RATES = (64, 100)
# An array below this rate in Hz holds features, such as an envelope, and no waveform.
_LOWEST_AUDIO_RATE = 2000
_GROUP_COLUMNS = ("group", "diagnosis")
# More levels than this make a column of the participants' table no group.
_MOST_GROUPS = 4
_PEAKS = {
    "P1": [0.02, 0.08, "positive"],
    "N1": [0.06, 0.16, "negative"],
    "P2": [0.12, 0.26, "positive"],
}


class Predictors(NamedTuple):
    """The lines of ``[predictors]``, the names that the models add in turn, and keys they need."""

    lines: list[str]
    names: list[str]
    data: tuple[str, ...] = ()


def signal_lines(infos: list["mne.Info"], *, is_cnd: bool, has_rate: bool = False) -> list[str]:
    """Propose the channels, the rate and the filter, from a header of each subject."""
    kinds, native = Counter(infos[0].get_channel_types()), infos[0]["sfreq"]
    kind, lines = kinds.most_common(1)[0][0], []
    is_scalp = is_cnd or kind not in ("ecog", "seeg", "dbs")
    if len(kinds) > 1 and is_scalp and not is_cnd and set(kinds) != {"mag", "grad"}:
        lines.append(data_line("channels", kind, f"the recordings have {', '.join(kinds)}"))
    rates = sorted({info["sfreq"] for info in infos})
    is_raw = native > _HIGHEST_RATE
    sfreq = RATES[native % RATES[0] != 0] if is_raw else round(native, 6)
    if not has_rate:
        seen = f"resample; the recordings have {', '.join(f'{rate:g}' for rate in rates)} Hz"
        sfreq = sfreq if sfreq % 1 else int(sfreq)
        lines.append(data_line("sfreq", sfreq, seen, active=is_raw or len(rates) > 1))
    if not is_scalp and rates[0] >= 400:
        lines.append(data_line("amplitude", [70, 150]))
    else:
        lines.append(data_line("band", [0.5, min(20, round(0.4 * sfreq, 1))], active=is_raw))
    return [*lines, data_line("reference", "average", active=False)]


def cnd_predictors(sets: dict[str, list[str]]) -> Predictors:
    """Use a CND folder's feature sets."""
    listed = ", ".join(f"{toml_key(name)} ({len(columns)})" for name, columns in sets.items())
    edges = {"kind": "edges", "of": next(iter(sets)), "saturation": "none"}
    lines = [
        f"# The folder's feature sets (and their columns) are predictors already: {listed}.",
        line("edges", edges, "rises in level, from another predictor", active=False),
    ]
    return Predictors(lines, list(sets))


def event_predictors(folder: Folder) -> Predictors:
    """Put an impulse at each event, with a column for each kind if all have one."""
    events: dict[str, object] = {"kind": "events"}
    if len(folder.events) and set(folder.events["mark_column"]) == {"trial_type"}:
        events |= {"columns": ["trial_type"], "categories": {"trial_type": "none"}}
    return Predictors([line("events", events, "an impulse at each event")], ["events"])


def _array_keys(path: Path) -> tuple[bool, tuple[str, ...]]:
    """Tell whether an array file holds features, and offer the key that it lacks."""
    try:
        _, rate = read_array(path)
    except (ValueError, OSError):
        return False, (data_line("sound_variable", "audio", active=False),)
    if rate is None:
        seen = f"{path.name} does not state its rate"
        return True, (data_line("sound_sfreq", 64, seen, active=False),)
    return rate < _LOWEST_AUDIO_RATE, ()


def _words_of(path: Path) -> dict[str, str]:
    tiers = textgrid_tiers(path) if path.suffix.lower() == ".textgrid" else []
    tier = next((tier for tier in tiers if "word" in tier.lower()), tiers[0] if tiers else None)
    return {"kind": "events"} | ({"tier": tier} if tier else {})


def sound_predictors(folder: Folder) -> Predictors:
    """Propose what can be made of the stimuli: sounds, arrays, or tables of words."""
    stimuli = [folder.stimuli / name for name in folder.played or folder.media]
    suffix = stimuli[0].suffix.lower() if stimuli else ""
    is_features, data = _array_keys(stimuli[0]) if suffix in ARRAY_SUFFIXES else (False, ())
    if is_features:
        comment = 'the array as it is; for a waveform, write kind = "envelope"'
        return Predictors([line("stimulus", {"kind": "array"}, comment)], ["stimulus"], data)
    lines, names = [], []
    if suffix not in EVENT_SUFFIXES:
        names = ["envelope", "onsets"]
        lines = [
            line("envelope", {"kind": "envelope", "compression": "power"}),
            line("onsets", {"kind": "onsets"}, "rises in level"),
            line("spectrogram", {"kind": "spectrogram", "n_bands": 8}, active=False),
        ]
    tables = [
        next(filter(Path.is_file, map(path.with_suffix, EVENT_SUFFIXES)), None) for path in stimuli
    ]
    words = {"kind": "events", "tier": "words"}
    if tables and tables[0] and all(tables):
        words = _words_of(tables[0])
        names.append("words")
    else:
        lines.append("# Words need a TextGrid or a table for each sound, named like it.")
    surprisal = words | {"kind": "surprisal", "model": "distilbert/distilgpt2"}
    lines += [
        line("words", words, "an impulse at each word's onset", active="words" in names),
        line("surprisal", surprisal, "needs the extra lm", active=False),
    ]
    return Predictors(lines, names, data)


def _statistics(table: pd.DataFrame) -> list[str]:
    """Offer the participants' columns. Only one that is plainly the study's group is tested."""
    levels = table.nunique()
    groups = [name for name in table if 1 < levels[name] <= _MOST_GROUPS]
    covariates = [name for name in table.select_dtypes("number") if levels[name] > _MOST_GROUPS]
    chosen = [
        n for n in groups if n.lower() in _GROUP_COLUMNS and table[n].value_counts().min() > 1
    ]
    return [
        key_line("statistics", "groups", chosen[:1] or groups or ["group"], active=bool(chosen)),
        key_line("statistics", "covariates", covariates or ["age"], active=False),
    ]


def model_sections(
    predictors: Predictors, channels: list[str], participants: pd.DataFrame
) -> dict[str, list[str]]:
    """Return the lines under each heading after ``[data]``."""
    names = predictors.names
    has_centre = "cz" in map(str.lower, channels) and "events" not in names
    return {
        "[predictors]": predictors.lines,
        "[models]  # each is compared with the one before it": [
            line(f"with_{name}" if i else name, names[: i + 1]) for i, name in enumerate(names)
        ],
        "[estimator]": [
            key_line("estimator", "kind", "ridge"),
            key_line("estimator", "tmin", -0.1),
            key_line("estimator", "tmax", 0.5),
            key_line("estimator", "direction", "backward", active=False),
        ],
        "[statistics]": _statistics(participants),
        "[kernels]": [key_line("kernels", "channels", channels[:1], active=False)],
        f"[kernels.peaks.{toml_key(names[0])}]  # windows in seconds": [
            line(name, window, active=has_centre) for name, window in _PEAKS.items()
        ],
    }
