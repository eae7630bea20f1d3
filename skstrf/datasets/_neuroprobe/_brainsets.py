"""The windows and channel table stored in a file from ``brainsets prepare``."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...model_selection import neuroprobe_protocol as protocol

if TYPE_CHECKING:
    import h5py

_WITHIN = [("within_session", fold, part) for fold in (0, 1) for part in ("val", "test")]
_ACROSS = [("cross_x", 0, "val"), ("cross_x", 0, "test")]


def stored_windows(
    file: h5py.File, task: str, tier: str, label_mode: str, regime: str
) -> pd.DataFrame | None:
    """Return a task's ``start`` and ``label``, or None if the file does not hold them.

    The held-out parts tile the session in order. Joining the regime's own parts gives the same
    split back, even from a file that has each part sorted by time.
    """
    for parts in [_WITHIN] if regime == "within-session" else [_ACROSS, _WITHIN]:
        keys = [
            f"splits/{tier}${label_mode}${setting}${task}$fold{fold}${part}"
            for setting, fold, part in parts
        ]
        if all(key in file for key in keys):
            seconds = np.concatenate([file[key]["start"][:] for key in keys])
            labels = np.concatenate([file[key]["label"][:] for key in keys])
            starts = np.rint(seconds * protocol.NOMINAL_SFREQ).astype(np.int64)
            return pd.DataFrame({"start": starts, "label": labels.astype(np.int64)})
    return None


def stored_channels(file: h5py.File) -> pd.DataFrame:
    """Return every channel's label, whether it is usable, and its anatomy, in file order."""
    group = file["channels"]
    table = pd.DataFrame({"electrode": _strings(group["name"]), "usable": group["included"][:]})
    if "localization_DesikanKilliany" in group:
        table["region"] = [name or None for name in _strings(group["localization_DesikanKilliany"])]
    for axis in "LIP":
        if f"localization_{axis}" in group:
            table[axis] = group[f"localization_{axis}"][:].astype(float)
    return table


def _strings(dataset: h5py.Dataset) -> list[str]:
    return [value.decode() for value in dataset[:]]
