"""Find the files that describe a BIDS recording, and apply those about its channels."""

import json
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._formats import read_table, read_text
from .._utils import brief
from ..exceptions import DataWarning
from ._channels import ELECTRODES, HEAD_RADIUS, is_spare_electrode, set_types, type_by_name
from ._links import check_fetched

if TYPE_CHECKING:
    import mne

_ENTITY = re.compile(r"([a-zA-Z]+)-(.+)")
# BIDS's types of channels, as MNE's. Any other is "misc".
_TYPES = {kind.upper(): kind for kind in (*ELECTRODES, "eog", "ecg", "emg", "resp", "gsr")}
_TYPES |= {"VEOG": "eog", "HEOG": "eog", "TEMP": "temperature", "TRIG": "stim"}
_UNSTATED = ("", "NA", "N/A", "#N/A", "NAN")
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
# Systems whose x points to the nose and y to the left. In the others of BIDS, as in MNE, x points
# to the right and y to the nose.
_NOSE_FIRST = ("CTF", "4DBTI", "KITYOKOGAWA", "EEGLAB", "EEGLAB-HJ")


def parse_entities(name: str) -> dict[str, str]:
    """Return the entities in a file's name as they are spelled, such as ``{"sub": "01"}``."""
    matches = map(_ENTITY.fullmatch, name.partition(".")[0].split("_"))
    return {match[1]: match[2] for match in matches if match}


def _entities(name: str) -> set[tuple[str, str]]:
    """Return the entities so that run-1 equals run-01."""
    pairs = parse_entities(name).items()
    return {(key, own.lstrip("0") if key in ("run", "split") else own) for key, own in pairs}


def find_sidecar(recording: Path, root: Path, suffix: str, extension: str) -> Path | None:
    """Find the file, such as ``("events", ".tsv")``, that applies to a recording.

    By BIDS's rule of inheritance, it is in the nearest folder up to ``root``, and has no entity
    that the recording lacks. Electrodes may be given in several spaces: the file that names none
    is taken, or else the first by name. A link whose content is not fetched raises an error.
    """
    own, ending = _entities(recording.name), f"{suffix}{extension}"
    is_spatial = suffix in ("electrodes", "coordsystem") and "space" not in dict(own)
    for folder in (folder for folder in recording.parents if folder.is_relative_to(root)):
        found = {}
        for path in sorted(folder.glob(f"*{ending}"), key=lambda p: ("_space-" in p.name, p.name)):
            *parts, last = path.name.split("_")
            named = {pair for pair in _entities(path.name) if not is_spatial or pair[0] != "space"}
            if last == ending and all(map(_ENTITY.fullmatch, parts)) and named <= own:
                found[path] = named
        if found:
            best = max(found, key=lambda path: len(found[path]))
            if rivals := [path.name for path in found if not found[path] <= found[best]]:
                raise ValueError(
                    f"Both {best} and {rivals[0]} apply to {recording.name}. Remove one, or name "
                    "the right one like the recording."
                )
            return check_fetched(best)
    return None


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)


def _by_channel(table: pd.DataFrame, info: "mne.Info", path: Path) -> pd.DataFrame:
    """Index a table by the recording's names for its channels."""
    # Writers differ in the space of "MEG 0111", and in CTF's serial number after "MLC11".
    spellings = {re.sub(r" |-\d{3,4}$", "", name): name for name in info.ch_names}
    spellings = spellings if len(spellings) == len(info.ch_names) else {}
    names = pd.Index(
        [n if n in info.ch_names else spellings.get(n.replace(" ", ""), n) for n in table["name"]]
    )
    if names.has_duplicates:
        raise ValueError(
            f"{path} has several rows for {names[names.duplicated()][0]!r}. Keep one for each."
        )
    return table.set_axis(names)


def _words(table: pd.DataFrame, column: str) -> pd.Series:
    """Return a column in capitals, without the cells that state nothing."""
    words = (
        table.get(column, pd.Series(dtype=object))
        .dropna()
        .astype(str)
        .str.normalize("NFKC")
        .str.upper()
    )
    return words[~words.isin(_UNSTATED)]


def _stated_types(words: pd.Series, present: dict[str, str], path: Path) -> dict[str, str]:
    types, doubted, unknown = {}, [], []
    for name, word in words.items():
        if word.startswith("MEGREF") and present[name] in ("mag", "grad"):
            types[name] = "ref_meg"
        elif word.startswith(("MEG", "NIRS")) or word == "HLU":
            continue  # The recording knows more: the kind of coil, or the wavelength.
        elif (
            word == "EEG" and type_by_name(name) not in ELECTRODES and not is_spare_electrode(name)
        ):
            # Converters write EEG for every channel whose type they were not told.
            doubted.append(name)
        else:
            types[name] = _TYPES.get(word, "misc")
            unknown += [name] * (word not in _TYPES and bool(re.search("EEG|ECOG|MAG|GRAD", word)))
    if doubted:
        _warn(
            f"{path} gives {brief(doubted)} the type EEG, but by their names they are not brain "
            "signal, so they are left out. Correct their type, or choose them by name."
        )
    if unknown:
        _warn(
            f"{path} gives {brief(unknown)} a type that BIDS does not know, {words[unknown[0]]!r}, "
            "so they are left out. For brain signal, write EEG, ECOG, SEEG or DBS."
        )
    return types


def apply_channels(info: "mne.Info", path: Path, recording: Path) -> None:
    """Give the channels the types of a ``channels.tsv``, and add those that it calls bad."""
    text = ["name", "type", "status"]
    table = read_table(check_fetched(path), required=text[:1], text=text, complete=text[:1])
    table = _by_channel(table, info, path)
    present = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
    extra = [n for n in table.index if n not in present and not n.endswith("DF Annotations")]
    brain = [name for name, kind in present.items() if kind in (*ELECTRODES, "mag", "grad")]
    if missing := [name for name in brain if name not in table.index]:
        raise ValueError(
            f"{path} has no row for {brief(missing)} of {recording.name}"
            + (f", and lists {brief(extra)}, which that lacks" if extra else "")
            + ". Give each channel a row, with its name as the recording spells it."
        )
    if extra:
        _warn(f"{path} lists {brief(extra)}, which {recording.name} lacks. Remove those rows.")
    table = table[table.index.isin(info.ch_names)]
    status = _words(table, "status")
    if len(odd := status[~status.isin(["GOOD", "BAD"])]):
        raise ValueError(
            f"{path}: the status of {odd.index[0]!r} is {table['status'][odd.index[0]]!r}. Write "
            "good, bad or n/a."
        )
    if disputed := [name for name in info["bads"] if status.get(name) == "GOOD"]:
        _warn(
            f"{path} calls {brief(disputed)} good, but {recording.name} marks them as bad, so they "
            "stay bad. Correct one of the two."
        )
    set_types(info, _stated_types(_words(table, "type"), present, path))
    info["bads"] = [n for n in info.ch_names if n in info["bads"] or status.get(n) == "BAD"]


def _read_system(electrodes: Path) -> tuple[str, str]:
    """Return the name of the electrodes' coordinate system in capitals, and its unit."""
    # At most the folders of the datatype, the session and the subject lie below the root.
    root = next((p.parent for p in electrodes.parents[:3] if p.name.startswith("sub-")), None)
    path = find_sidecar(electrodes, root or electrodes.parent, "coordsystem", ".json")
    if path is None:
        return "OTHER", "n/a"
    try:
        fields = dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a JSON object ({error}). Correct it.") from error
    kind = "iEEG" if "iEEGCoordinateSystem" in fields else "EEG"
    system = str(fields.get(f"{kind}CoordinateSystem", "Other")).upper()
    # EEGLAB's exporter names its system only in the description.
    if system == "OTHER" and fields.get(f"{kind}CoordinateSystemDescription") == "EEGLAB":
        system = "EEGLAB"
    return system, str(fields.get(f"{kind}CoordinateUnits"))


def apply_electrodes(info: "mne.Info", path: Path) -> None:
    """Give the electrodes the positions of an ``electrodes.tsv``, in metres and MNE's axes."""
    import mne

    kinds = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
    if {"mag", "grad"} & set(kinds.values()):
        return  # An MEG file has its own positions, to which its sensors are aligned.
    axes = ["x", "y", "z"]
    options = {"required": ["name", *axes[:2]], "text": ["name"], "complete": ["name"]}
    table = read_table(check_fetched(path), numeric=axes, allow_empty=True, **options)
    if not len(table := table.reindex(columns=["name", *axes]).dropna()):
        return
    names = [name for name, kind in kinds.items() if kind in ELECTRODES]
    table = _by_channel(table, info, path)[axes].reindex(names).dropna()
    table = table[table.any(axis=1)]  # Some writers put the origin for "unknown".
    places, (system, unit) = table.to_numpy(float), _read_system(path)
    is_scalp = all(kinds[name] == "eeg" for name in table.index)
    if not len(table) or (system in ("OTHER", "N/A") if is_scalp else unit not in _METRES):
        cause = "its coordsystem.json does not state their axes and unit"
        cause = cause if len(table) else "it names none of the recording's electrodes"
        _warn(f"The positions in {path} are not used, because {cause}. Correct it.")
        return
    places = places * _METRES.get(unit, 1)
    if system in _NOSE_FIRST:
        places = places[:, [1, 0, 2]] * [-1, 1, 1]
    # Caps are often given on a sphere of radius 1, whatever unit is stated.
    if is_scalp and not 0.03 < (radius := np.median(np.linalg.norm(places, axis=1))) < 0.2:
        places *= HEAD_RADIUS / radius
    if unplaced := [n for n in names if n not in table.index and n not in info["bads"]]:
        _warn(f"{path} has no position for {brief(unplaced)}. Add them, or mark them as bad.")
    positions = dict(zip(table.index, places, strict=True))
    montage = mne.channels.make_dig_montage(positions, coord_frame="head")
    info.set_montage(montage, on_missing="ignore", verbose="warning")
