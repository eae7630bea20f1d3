"""The group's results as the tables of the output folder."""

import numpy as np
import pandas as pd

from ...._utils import mean_of_scored
from .._fits import CEILING, Fits
from .._plan import Plan
from .group import Group
from .kernels import Response
from .layers import tabulate_layers
from .layout import RESPONSIVE, cells_of
from .maps import describe_voxels
from .tests import Labels


def _scores(plan: Plan, fits: Fits) -> pd.DataFrame:
    """Give a row for each subject, condition, model and channel."""
    tables = []
    for case in fits.cases:
        for model in plan.study.models:
            result, baseline = fits.scored(case, model), plan.baselines.get(model)
            gain = result["scores"] - fits.scored(case, baseline)["scores"] if baseline else np.nan
            columns: dict[str, object] = dict(zip(["subject", *plan.within], case, strict=True))
            columns |= {
                "channel": result["channels"].tolist(),
                "model": model,
                "baseline": baseline,
            }
            columns |= {"score": result["scores"], "gain": gain, **result.get("pooled", {})}
            if plan.voxelwise:
                columns |= describe_voxels(plan, fits, case, model)
            elif ceiling := fits.get(case, CEILING):
                columns["ceiling"] = ceiling["ceiling"]
            tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    # These labels sort and pivot in the order of the recording.
    return table.assign(channel=pd.Categorical(table["channel"], table["channel"].unique()))


def _summary(plan: Plan, group: Group) -> pd.DataFrame:
    """Average each model's score and gain over channels, and then over subjects."""
    rows = []
    for model, scores in group.scores.items():
        for region in scores.folds:
            for levels, own in cells_of(plan, group.cases):
                score = pd.Series(scores.means(region)[own])
                gain = pd.Series(
                    group.gains[model].means(region)[own] if model in group.gains else np.nan
                )
                row = {"model": model, "region": region, **levels, "n_subjects": score.count()}
                row |= {"score": score.mean(), "score_sem": score.sem()}
                row |= {"baseline": plan.baselines.get(model), "gain": gain.mean()}
                rows.append(row | {"gain_sem": gain.sem()})
    return pd.DataFrame(rows)


def _clusters(plan: Plan, group: Group) -> pd.DataFrame:
    rows = []
    for labels, result in () if plan.voxelwise else group.tests.maps.items():
        names = group.layout.names
        if labels.region or group.layout.intracranial:
            names = [labels.region or RESPONSIVE]
        for row in result.clusters.to_dict("records"):
            rows.append(
                labels._asdict() | row | {"channels": " ".join(names[c] for c in row["channels"])}
            )
    columns = [*Labels._fields, "pvalue", "mass", "tmin", "tmax", "n_channels", "channels"]
    return pd.DataFrame(rows, columns=columns)


def _mean_kernel(response: Response, values: np.ndarray, names: list[str]) -> pd.DataFrame:
    axes = {"channel": names, "predictor": response.predictor.columns, "time": response.times}
    table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    flat = pd.DataFrame(values.reshape(len(values), len(table)))
    return table.assign(model=response.model, mean=flat.mean(), sem=flat.sem())


def _kernels(plan: Plan, group: Group) -> pd.DataFrame:
    """Give the mean kernel and its standard error, and each patient's own electrodes."""
    layout, tables = group.layout, []
    for response in group.responses:
        for levels, rows in cells_of(plan, group.cases):
            values = response.values[rows]
            if not layout.intracranial:
                tables.append(_mean_kernel(response, values, layout.names).assign(**levels))
                continue
            chosen = np.where(group.responsive[rows][..., None, None], values, np.nan)
            mean = mean_of_scored(chosen, axis=1)
            tables.append(_mean_kernel(response, mean, [RESPONSIVE]).assign(subject="", **levels))
            for subject, own in zip(group.cases["subject"][rows], values, strict=True):
                table = _mean_kernel(response, own[None], layout.names).dropna(subset="mean")
                tables.append(table.assign(subject=subject, **levels))
    keys = [*["subject"] * layout.intracranial, *plan.within]
    columns = ["model", "predictor", *keys, "channel", "time", "mean", "sem"]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
    units = table["channel"].map(layout.channels["unit"]).fillna(layout.unit())
    return table[columns].assign(unit=units)


def make_tables(plan: Plan, fits: Fits, group: Group) -> dict[str, pd.DataFrame]:
    """Return the tables, by the names of their files."""
    tables = {
        "scores": _scores(plan, fits),
        "summary": _summary(plan, group),
        "tests": group.tests.table(),
    }
    tables |= {
        "clusters": _clusters(plan, group),
        "peaks": group.peaks,
        "kernels": _kernels(plan, group),
    }
    if group.layout.intracranial:
        tables["electrodes"] = group.electrodes
    elif not plan.voxelwise:
        tables["channels"] = group.answers.by_channel()
    tables |= tabulate_layers(plan, fits)
    return tables | ({"decoding": group.decoding} if len(group.decoding) else {})
