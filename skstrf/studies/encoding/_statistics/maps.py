"""Scores, ceilings and corrected p-values as maps of the brain, and their files."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from .... import io
from ...._utils import mean_of_scored
from ..._output import OutputFolder
from .._fits import CEILING, Case, Fits, file_name
from .._plan import Plan
from .layout import cells_of
from .tests import Labels, holm

if TYPE_CHECKING:
    from ....fmri import Places
    from .group import Group

#: What takes a subject's place in the name of a map of all subjects.
GROUP = "group"


class Map(NamedTuple):
    """A value for each of ``places``. A ceiling has no ``model``."""

    model: str
    case: Case
    measure: str
    values: np.ndarray
    places: "Places"


def correct_voxels(plan: Plan, pvalues: np.ndarray) -> np.ndarray:
    """Correct one subject's p-values for the false discovery rate, or else for any error."""
    if plan.study.statistics.correction != "fdr":
        return holm(pvalues)
    corrected, is_tested = pvalues.copy(), ~np.isnan(pvalues)
    corrected[is_tested] = false_discovery_control(pvalues[is_tested])
    return corrected


def describe_voxels(plan: Plan, fits: Fits, case: Case, model: str) -> dict[str, float]:
    """Give the columns of ``scores.csv`` that sum up a map."""
    result = fits.scored(case, model)
    scores, pvalues = result["map"], correct_voxels(plan, result["pvalues"])
    columns = {"n_voxels": np.isfinite(scores).sum(), "n_significant": (pvalues <= 0.05).sum()}
    if (ceiling := fits.get(case, CEILING).get("ceiling")) is not None:
        own = pd.DataFrame({"score_reliable": scores, "ceiling": ceiling}).dropna()
        columns |= {"n_reliable": len(own), **own.mean()}
    return columns


def _subject_maps(plan: Plan, fits: Fits, case: Case) -> Iterator[Map]:
    places, name = plan.infos[case[0]], "map" if plan.voxelwise else "scores"
    if ceiling := fits.get(case, CEILING):
        yield Map("", case, "ceiling", ceiling["ceiling"], places)
    for model in plan.study.models:
        result = fits.scored(case, model)
        yield Map(model, case, "score", result[name], places)
        if baseline := plan.baselines.get(model):
            yield Map(model, case, "gain", result[name] - fits.scored(case, baseline)[name], places)
        if plan.voxelwise:
            yield Map(model, case, "score_pvalue", correct_voxels(plan, result["pvalues"]), places)


def _group_maps(plan: Plan, group: "Group", places: "Places") -> Iterator[Map]:
    tests = group.tests
    own = slice(None) if plan.voxelwise else group.layout.find(places.ch_names)
    for measure, by_model in {"score": group.scores, "gain": group.gains}.items():
        for model, scores in by_model.items():
            mean = mean_of_scored(tests.by_subject(scores.channels), axis=0)
            yield Map(model, (GROUP,), measure, mean[own], places)
            for effect in ["", *plan.effects]:
                if (labels := Labels(measure, model, effect=effect)) not in tests.maps:
                    continue
                name, result = "_".join(filter(None, [measure, effect])), tests.maps[labels]
                # A map is no finding unless its test is.
                least = np.nan_to_num(tests.rows[labels]["pvalue_corrected"], nan=1)
                pvalues = np.maximum(result.pvalue, least)[own]
                yield Map(model, (GROUP,), f"{name}_pvalue", pvalues, places)
                if effect:
                    statistic = np.asarray(result.statistic)[own]
                    yield Map(model, (GROUP,), f"{name}_statistic", statistic, places)


def _layer_maps(plan: Plan, best: pd.DataFrame) -> Iterator[Map]:
    for (model, name, *case), rows in best.groupby(["model", "predictor", "subject", *plan.within]):
        places = plan.infos[case[0]]
        rows = rows.set_index("channel").reindex(places.ch_names)
        for measure, column in {"layer": "layer", "layer_score": "score"}.items():
            yield Map(model, tuple(case), f"{name}_{measure}", rows[column].to_numpy(), places)


def make_maps(plan: Plan, fits: Fits, group: "Group", layers: pd.DataFrame | None) -> list[Map]:
    """Return the maps of an fMRI study. ``layers`` has each channel's best layer."""
    if not plan.is_fmri or plan.backward:
        return []
    maps = [own for case in fits.cases for own in _subject_maps(plan, fits, case)]
    maps += [] if layers is None else _layer_maps(plan, layers)
    return maps + list(_group_maps(plan, group, group.layout.places) if group.layout.places else ())


def _stem(model: str, case: Case, measure: str) -> str:
    return "/".join(["maps", *[file_name(model)] * bool(model), file_name(*case)]) + (
        f"_{file_name(measure)}"
    )


def write_maps(folder: OutputFolder, maps: list[Map]) -> None:
    """Write each map as NIfTI or GIFTI."""
    for own in maps:
        for ending, image in own.places.to_images(own.values).items():
            folder.write_with(_stem(*own[:3]) + ending, image.to_filename)


def _source_maps(
    plan: Plan, fits: Fits, group: "Group"
) -> Iterator[tuple[str, np.ndarray, list[str], np.ndarray | None]]:
    for case in fits.cases:
        for model in plan.study.models:
            result = fits.scored(case, model)
            yield _stem(model, case, "score"), result["scores"], result["channels"], None
        if ceiling := fits.get(case, CEILING):
            yield _stem("", case, "ceiling"), ceiling["ceiling"], result["channels"], None
    for levels, rows in cells_of(plan, group.cases):
        case, names = (GROUP, *levels.values()), group.layout.names
        for model, scores in group.scores.items():
            mean = mean_of_scored(scores.channels[rows], axis=0)
            yield _stem(model, case, "score"), mean, names, None
        for curve in group.curves:
            mean = mean_of_scored(curve.values[rows], axis=0)
            yield _stem(curve.model, case, f"kernel_{curve.name}"), mean, names, curve.times


def write_sources(folder: OutputFolder, plan: Plan, fits: Fits, group: "Group") -> None:
    """Write the scores and the mean kernels of source estimates in MNE's formats."""
    if plan.backward or not group.layout.are_sources or not io.are_sources(group.layout.names):
        return
    for stem, values, names, times in _source_maps(plan, fits, group):
        estimate = io.as_source_estimate(values, names, times=times)
        # MNE chooses the endings, and may write two files.
        with tempfile.TemporaryDirectory() as temporary:
            is_surface = type(estimate).__name__ == "SourceEstimate"
            kind = "stc" if is_surface or len(estimate.vertices) == 1 else "h5"
            estimate.save(Path(temporary, "map"), ftype=kind, verbose="error")
            for path in sorted(Path(temporary).iterdir()):
                folder.write(stem + path.name.removeprefix("map"), path.read_bytes())
