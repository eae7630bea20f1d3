"""The windows and channel table stored in a file from ``brainsets prepare``."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...model_selection import neuroprobe_protocol as protocol

if TYPE_CHECKING:
    import h5py

_WITHIN = [("within_session", fold, part) for fold in (0, 1) for part in ("val", "test")]
_ACROSS = [("cross_x", 0, "val"), ("cross_x", 0, "test")]
# brainsets calls neuroprobe 0.1.7, whose windows are those of 0.1.8.
_VERSIONS = ("0.1.7", "0.1.8")


def stored_windows(
    file: h5py.File, task: str, tier: str, label_mode: str, regime: str
) -> pd.DataFrame | None:
    """Return a task's ``start`` and ``label``, or None if the file does not hold them.

    The held-out parts tile the session in order. Joining the regime's own parts gives the same
    split back, even from a file that has each part sorted by time. Parts that were cut by other
    rules would not come back, and are refused.
    """
    for parts in [_WITHIN] if regime == "within-session" else [_ACROSS, _WITHIN]:
        keys = [
            f"splits/{tier}${label_mode}${setting}${task}$fold{fold}${part}"
            for setting, fold, part in parts
        ]
        if all(key in file for key in keys):
            if fault := _stated_protocol(file) or _other_cuts(file, keys):
                raise ValueError(
                    f"{file.filename} holds {task!r} folds of another protocol than Neuroprobe's "
                    f"version {_VERSIONS[-1]}, which skstrf runs: {fault}. For that version's own "
                    "folds, give as data_home BrainTreebank's raw files, or the output of "
                    "`brainsets prepare` with --no_splits."
                )
            seconds = np.concatenate([file[key]["start"][:] for key in keys])
            labels = np.concatenate([file[key]["label"][:] for key in keys])
            starts = np.rint(seconds * protocol.NOMINAL_SFREQ).astype(np.int64)
            return pd.DataFrame({"start": starts, "label": labels.astype(np.int64)})
    return None


def _stated_protocol(file: h5py.File) -> str | None:
    if "temporal_splits_json" in file.attrs:
        return "it states temporal splits"
    origin = file["brainset"].attrs.get("origin_version") if "brainset" in file else None
    version = re.search(r"neuroprobe=(\d[\w.]*)", str(origin))
    if version and version[1] not in _VERSIONS:
        return f"it was made with neuroprobe {version[1]}"
    return None


def _other_cuts(file: h5py.File, keys: list[str]) -> str | None:
    """Say how the held-out parts, or the training parts beside them, differ from the protocol's."""
    starts = [file[key]["start"][:] for key in keys]
    sizes, n_folds = [len(part) for part in starts], len(keys) // 2
    folds = [len(fold) for fold in np.array_split(range(sum(sizes)), n_folds)]
    if sizes != (due := [size for n in folds for size in (n // 2, n - n // 2)]):
        return f"its val and test parts have {sizes} windows, not {due}"
    for fold, key in enumerate(keys[::2]):
        # Across sessions, a file's training part is all of it.
        others = starts[2 - 2 * fold :][:2] if n_folds == 2 else starts
        train = file.get(key.removesuffix("val") + "train")
        if train and not np.array_equal(np.sort(train["start"]), np.sort(np.concatenate(others))):
            return f"fold {fold} trains on other windows"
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
