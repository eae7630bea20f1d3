"""The channels of all subjects: their types, units and neighbours."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from ...._inputs import check_positions, read_adjacency, read_info
from .._data import INTRACRANIAL, SCALES
from .._fits import WHOLE
from .._plan import Plan

if TYPE_CHECKING:
    from mne import Info

    from ....fmri import Places

#: What stands for all of a patient's electrodes: the mean of those that respond.
RESPONSIVE = "responsive electrodes"


@dataclass(frozen=True)
class Layout:
    """The channels of all subjects.

    Attributes
    ----------
    channels : DataFrame
        By name, each one's ``type``, and the ``scale`` that turns its values into ``unit``.
    intracranial : bool
        Whether they are electrodes, whose names mean other places in each patient.
    scalps : dict
        For each type whose channels can be drawn on a head, their ``mne.Info``.
    places : Places or None
        The voxels or regions that several subjects all have, in a template's space.
    """

    channels: pd.DataFrame
    intracranial: bool
    scalps: dict[str, "Info"]
    places: "Places | None" = None

    @property
    def names(self) -> list[str]:
        """The channels, in the order of every array."""
        return list(self.channels.index)

    @property
    def are_sources(self) -> bool:
        """Whether the channels are those of source estimates."""
        return set(self.channels["type"]) == {"dipole"}

    def find(self, names: Iterable[str]) -> list[int]:
        """Return the positions of those channels that exist."""
        return [int(i) for i in self.channels.index.get_indexer(list(names)) if i >= 0]

    def of_one_type(self, names: Iterable[str]) -> list[str]:
        """Keep the channels of the commonest unit, since only those can be averaged."""
        units = self.channels["unit"].iloc[self.find(names)]
        return list(units.index[units == units.mode().iloc[0]]) if len(units) else []

    def unit(self, names: Iterable[str] = ()) -> str:
        """Name the unit of the first of these channels, or of the first of all."""
        return str(self.channels["unit"].iloc[[*self.find(names), 0][0]])

    @cached_property
    def adjacency(self) -> sparse.coo_array | None:
        """Which channels are neighbours, if all have positions. Two types never are."""
        if self.scalps.keys() != set(self.channels["type"]):
            return None
        matrix = np.zeros((len(self.names),) * 2, bool)
        for info in self.scalps.values():
            own = self.find(info.ch_names)
            matrix[np.ix_(own, own)] = read_adjacency(info, len(own), info.ch_names)[0].toarray()
        return sparse.coo_array(matrix)


def cells_of(plan: Plan, cases: pd.DataFrame) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    """Yield each condition's levels, and which cases are in it."""
    for cell in plan.cells or [()]:
        rows = (cases[plan.within].astype(object) == list(cell)).all(axis=1).to_numpy()
        yield dict(zip(plan.within, cell, strict=True)), rows


def _common_places(every: list["Places"]) -> "Places | None":
    first, *others = every
    if not others or not first.is_template:
        return None
    for own in others:
        if own.columns.shape != first.columns.shape or (
            own.affine is not None and not np.allclose(own.affine - first.affine, 0, atol=1e-3)
        ):
            return None
    if first.regions:
        return first
    inside = np.logical_and.reduce([own.columns >= 0 for own in every])
    columns = np.where(inside, inside.cumsum().reshape(inside.shape) - 1, -1)
    return replace(first, columns=columns) if inside.any() else None


def find_layout(plan: Plan, subjects: list[str]) -> Layout:
    """Join the subjects' channels."""
    infos = [plan.infos[subject] for subject in subjects]
    types = {WHOLE: "bold"}
    if not plan.voxelwise:
        types = {
            n: t for i in infos for n, t in zip(i.ch_names, i.get_channel_types(), strict=True)
        }
    # CND files do not state their unit.
    known = {} if plan.study.data.format == "cnd" else SCALES
    rows = [(kind, *known.get(kind, ("recording's unit", 1.0))) for kind in types.values()]
    channels = pd.DataFrame(rows, list(types), ["type", "unit", "scale"])
    scalps = {
        kind: info
        for kind, own in channels.groupby("type", sort=False)
        if kind in ("eeg", "mag", "grad") and (info := _scalp(infos, kind, list(own.index)))
    }
    return Layout(
        channels,
        set(types.values()) <= INTRACRANIAL,
        scalps,
        _common_places(infos) if plan.is_fmri else None,
    )


def _scalp(infos: list["Info"], kind: str, names: list[str]) -> "Info | None":
    import mne

    whole = [info for info in infos if set(names) <= set(info.ch_names)][:1]
    candidates = [
        mne.pick_info(i, mne.pick_channels(i.ch_names, names), verbose="error") for i in whole
    ]
    if kind == "eeg":
        places = {ch["ch_name"]: ch["loc"][:3] for info in infos for ch in info["chs"]}
        places = {name: places[name] for name in names if np.nan_to_num(places[name]).any()}
        if len(places) == len(names):
            montage = mne.channels.make_dig_montage(places, coord_frame="head")
            joined = mne.create_info(names, 1, "eeg").set_montage(montage, verbose="error")
            candidates.append(joined)
        candidates.append(names)
    # A triangulation needs four points.
    for candidate in candidates if len(names) >= 4 else ():
        with suppress(ValueError):
            check_positions(info := read_info(candidate, len(names), names))
            return mne.Info({**info, "bads": [], "sfreq": 1.0, "lowpass": 0.5, "highpass": 0.0})
    return None
