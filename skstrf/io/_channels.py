"""Tell the channels that hold brain signal from those that only share its amplifier."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import mne

# Most formats store no types, and MNE then calls every channel EEG. These names say otherwise:
# EDF+ labels, which start with the type and a space, and the makers' names of auxiliary inputs.
# "Temp1" is left alone, because it may be a contact on the temporal lobe.
_TYPE_BY_NAME = {
    "eog": r"([hvlrb]|hor|ver|left|right)?[ _-]?eog.*",
    "ecg": r"e[ck]g.*",
    "emg": r"(chin[ _-]?)?emg.*",
    "gsr": r"(gsr|eda)([\d _-].*)?",
    "resp": r"resp(iration)?([\d _-].*)?",
    "temperature": r"temp( \D.*)?|temperature",
    "bio": r"(pleth?|pulse|ppg|s[ap]o2)([\d _-].*)?",
    "misc": r"(exg|erg|ana|aux|mcg|light|sound|audio|stimtrak|photo|photodiode|event|marker|misc"
    r"|trig|trigger|stim|status|bio)([ _-].*)?|(exg|erg|aux|audio|misc)\d+(-\d+)?",
    "ecog": r"ecog .+",
    "seeg": r"seeg .+",
    "dbs": r"dbs .+",
}
#: The types of electrodes that record the brain.
ELECTRODES = ("eeg", "ecog", "seeg", "dbs")
#: In metres: MNE's default head, for positions that have no unit.
HEAD_RADIUS = 0.095


def type_by_name(name: str) -> str:
    """Return MNE's type for a channel that was stored with none."""
    # Clinical exporters put one prefix before every label, as in "EEG EKG1" and "POL EOG".
    label = re.sub(r"^(pol |eeg (?=e[ckmo]g|resp))", "", name.strip().lower())
    return next((kind for kind, form in _TYPE_BY_NAME.items() if re.fullmatch(form, label)), "eeg")


def is_spare_electrode(name: str) -> bool:
    """Tell whether a channel is one of BioSemi's loose electrodes, which may be on the scalp."""
    return bool(re.fullmatch(r"exg ?\d+", name, re.IGNORECASE))


def set_types(info: "mne.Info", types: Mapping[str, str]) -> None:
    """Change the types of channels. Only the label of their unit follows, and not their values."""
    present = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
    changes = {name: kind for name, kind in types.items() if present[name] != kind}
    # MNE refuses for a channel that a projector names, even one that was applied long ago.
    projectors = [*info["projs"]]
    info["projs"].clear()
    info.set_channel_types(changes, on_unit_change="ignore", verbose="warning")
    info["projs"].extend(projectors)
