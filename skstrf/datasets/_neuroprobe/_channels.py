"""A subject's electrodes: which ones a tier uses, in what order, and where they lie."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..._formats import read_table
from ...exceptions import DataWarning
from .._download import read_json
from ._brainsets import stored_channels
from ._files import NeuroprobeFiles, constants
from ._recording import is_prepared, open_recording

_COLUMNS = ["name", "subject", "electrode", "column", "included", "region", *"LIPXYZ"]


def channel_tables(
    files: NeuroprobeFiles, path: Path, subject: int, tier: str, *, need_regions: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return all of a recording's channels in file order, and the tier's in the benchmark's."""
    with open_recording(path) as file:
        prepared = stored_channels(file) if is_prepared(file) else None
        n_stored = len(file["data"]) if prepared is None else file["seeg_data/data"].shape[1]
    if prepared is None:
        origin = files.electrode_labels(subject)
        table = _listed_channels(origin, files.corrupted(), subject)
        table = _add_anatomy(table, files.anatomy(subject, required=need_regions))
    else:
        origin, table = path, prepared
    if n_stored > len(table):
        raise ValueError(
            f"{path} has {n_stored} channels but {origin} names {len(table)}. They are matched by "
            "position, so a name that was removed would shift all later ones. Delete the list to "
            'have it downloaded again. If the last channels have no name, add "DC" ones for them.'
        )
    table = _add_cortex(table, files.find("localization/elec_coords_full.csv"), subject)
    rows = _select(table, subject, tier, origin)
    table = table.assign(
        name=table["electrode"],
        subject=subject,
        column=table.index,
        included=table.index.isin(rows),
    ).reindex(columns=_COLUMNS)
    chosen = table.loc[rows].reset_index(drop=True)
    if need_regions and chosen["region"].isna().any():
        raise ValueError(
            f"The cross-subject regime needs each electrode's DesikanKilliany region, but there is "
            f"none for subject {subject}'s {chosen['name'][chosen['region'].isna()].tolist()}. "
            f"Check localization/sub_{subject}/depth-wm.csv."
        )
    return table, chosen


def _clean(labels: Iterable[object]) -> list[str]:
    return [str(label).replace("*", "").replace("#", "") for label in labels]


def _is_label_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(label, str) for label in value)


def _listed_channels(labels_path: Path, corrupted_path: Path, subject: int) -> pd.DataFrame:
    labels: list[str] = read_json(labels_path)
    corrupted: dict[str, list[str]] = read_json(corrupted_path)
    advice = "Delete it to have it downloaded again."
    if not labels or not _is_label_list(labels):
        raise ValueError(f"{labels_path} must be a list of electrode names. {advice}")
    if not isinstance(corrupted, dict) or not _is_label_list(corrupted.get(f"sub_{subject}")):
        raise ValueError(f"{corrupted_path} has no list of names under 'sub_{subject}'. {advice}")
    dropped = _clean(corrupted[f"sub_{subject}"]) + constants()["missing_coordinates"][str(subject)]
    names = _clean(labels)
    usable = [name not in dropped and not is_trigger(name) for name in names]
    return pd.DataFrame({"electrode": names, "usable": usable})


def is_trigger(name: str) -> bool:
    """Tell whether a channel carries triggers rather than brain signal."""
    return name.upper().startswith(("DC", "TRIG"))


def _join(table: pd.DataFrame, other: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    other = other.assign(electrode=_clean(other["Electrode"])).drop_duplicates("electrode")
    return table.merge(other[["electrode", *columns]], on="electrode", how="left")


def _add_anatomy(table: pd.DataFrame, path: Path | None) -> pd.DataFrame:
    if path is None:
        return table
    text = ["Electrode", "DesikanKilliany"]
    anatomy = read_table(path, required=[*text, *"LIP"], numeric=[*"LIP"], text=text)
    return _join(table, anatomy.assign(region=anatomy["DesikanKilliany"]), ["region", *"LIP"])


def _add_cortex(table: pd.DataFrame, path: Path | None, subject: int) -> pd.DataFrame:
    if path is None:
        return table
    text = ["Subject", "Electrode"]
    cortex = read_table(path, required=[*text, *"XYZ"], numeric=[*"XYZ"], text=text)
    return _join(table, cortex[cortex["Subject"] == f"sub_{subject}"], [*"XYZ"])


def _select(table: pd.DataFrame, subject: int, tier: str, origin: Path) -> np.ndarray:
    """Return the rows of the tier's electrodes, in the benchmark's order."""
    usable = table.loc[table["usable"], "electrode"]
    if not len(usable) or not usable.is_unique:
        problem = f"repeats {sorted(set(usable[usable.duplicated()]))}" if len(usable) else "none"
        raise ValueError(f"Of subject {subject}'s usable electrodes, {origin} lists {problem}.")
    if tier == "full":
        return usable.index.to_numpy()
    lists = constants()["lite"] if tier == "lite" else constants()["nano"]
    wanted, known = lists[str(subject)], set(table["electrode"])
    if missing := [name for name in wanted if name not in known]:
        raise ValueError(
            f"{origin} lacks the electrode(s) {missing}, which the {tier} tier needs for subject "
            f"{subject}. Delete it to have it downloaded again."
        )
    row_of = dict(zip(usable, usable.index, strict=True))
    if corrupted := [name for name in wanted if name not in row_of]:
        warnings.warn(
            f"Subject {subject}'s {tier} electrode(s) {corrupted} are marked as corrupted and are "
            f"left out, as neuroprobe does. The published results used {len(wanted)} electrodes.",
            DataWarning,
            stacklevel=4,
        )
    return np.array([row_of[name] for name in wanted if name in row_of], dtype=int)
