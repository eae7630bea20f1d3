"""The figures of kernels."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from .... import viz
from ...._utils import mean_of_scored
from ....viz import plain
from .._plan import Plan
from .._statistics import RESPONSIVE, Curve, Group, Labels, Response, choose_channels
from .canvas import WIDTH, new_figure, new_row

_MAPS = 3
# More electrodes than this are drawn without their names.
_MOST_NAMED = 25


def _latencies(mean: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Find the largest peaks of the global field power after lag 0."""
    from scipy.signal import find_peaks

    power = np.nanstd(mean, axis=0)
    peaks = [peak for peak in find_peaks(power)[0] if times[peak] > 0] or [power.argmax()]
    return times[sorted(sorted(peaks, key=lambda peak: -power[peak])[:_MAPS])]


def _draw_band(ax: Axes, plan: Plan, group: Group, curve: Curve, effect: str, region: str) -> None:
    """Draw the mean over subjects with its error, for each level of an effect."""
    layout, tests, values = group.layout, group.tests, curve.means[region]
    mask = tests.significant(Labels("kernel", curve.model, curve.name, effect, region))
    if mask is not None:
        mask = np.asarray(mask[[0] if len(mask) == 1 else layout.find(curve.channels)].any(axis=0))
    place = region or ", ".join(curve.channels[:6]) + " …" * (len(curve.channels) > 6)
    lines = {"": tests.by_subject(values)}
    if effect:
        factors = [effect] if effect in plan.design else effect.split(":")
        table, lines = group.cases.join(plan.design, on="subject"), {}
        for cell, rows in table.groupby(factors, observed=True):
            own = pd.DataFrame(values[rows.index]).groupby(rows["subject"].to_numpy()).mean()
            lines[", ".join(map(str, cell))] = own.to_numpy()
    lines = {name: own[~np.isnan(own).all(axis=1)] for name, own in lines.items()}
    if lines := {name: own for name, own in lines.items() if len(own)}:
        drawn = lines if effect else lines[""]
        viz.plot_group_kernel(drawn, significant=mask, times=curve.times, time_unit="ms", ax=ax)
    title = f"By {effect}" + f", {region}" * bool(region) if effect else f"{curve.name} at {place}"
    ax.set_title(plain(title), fontsize="medium")
    ax.set_ylabel(f"Kernel ({layout.unit(plan.study.regions.get(region, curve.channels))})")


def _draw_electrodes(ax: Axes, group: Group, curve: Curve) -> None:
    """Draw each responsive electrode's own kernel, with its sign."""
    values = group.tests.by_subject(curve.values)
    subjects, channels = np.nonzero(group.tests.by_subject(group.responsive.astype(float)))
    ax.set_visible(bool(len(subjects)))
    if len(subjects):
        rows, times = values[subjects, channels], 1000 * curve.times
        top = np.nanmax(np.abs(rows))
        image = ax.pcolormesh(
            times, np.arange(len(rows)), rows, cmap="RdBu_r", vmin=-top, vmax=top, rasterized=True
        )
        ax.figure.colorbar(image, label=f"Kernel ({group.layout.unit()})", pad=0.01)
        names = [
            f"{group.subjects[s]} {group.layout.names[c]}"
            for s, c in zip(subjects, channels, strict=True)
        ]
        named = names if len(names) <= _MOST_NAMED else []
        ax.set_yticks(range(len(named)), map(plain, named), fontsize="x-small")
        ax.set_xlabel("Lag (ms)")
        ax.set_title("Each responsive electrode", fontsize="medium")


def _draw_maps(row: FigureBase, group: Group, curve: Curve, mean: np.ndarray, kind: str) -> None:
    info = group.layout.scalps[kind]
    own, mask = (
        group.layout.find(info.ch_names),
        group.tests.significant(Labels("kernel", curve.model, curve.name)),
    )
    latencies = _latencies(mean[own], curve.times)
    axes = [row.add_subplot(1, _MAPS + 2, place + 2) for place in range(len(latencies))]
    options: dict[str, Any] = {"latencies": latencies, "times": curve.times, "time_unit": "ms"}
    viz.plot_kernel_topomap(
        mean[own], info, significant=None if mask is None else mask[own], ax=axes, **options
    )
    if len(group.layout.scalps) > 1:
        row.text(0.1, 0.5, f"{kind} ({group.layout.unit(info.ch_names)})", ha="center")


def draw_kernel(plan: Plan, group: Group, curve: Curve) -> Figure:
    """Draw one curve: at its channels, at all, on the scalp, and by region, group and condition."""
    layout = group.layout
    effects = [effect for effect in plan.effects if effect not in plan.study.statistics.covariates]
    panels = [(effect, region) for region in curve.means for effect in ["", *effects]][1:]
    heights = [2.8, *[1.7] * len(layout.scalps), *[2.6] * -(-len(panels) // 2)]
    figure = new_figure(sum(heights))
    rows = iter(figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0])
    left, right = new_row(next(rows), 2, 2)
    _draw_band(left, plan, group, curve, "", "")
    mean = mean_of_scored(group.tests.by_subject(curve.values), axis=0)
    if layout.intracranial:
        _draw_electrodes(right, group, curve)
    else:
        alike = layout.channels["unit"] == layout.unit(curve.channels)
        viz.plot_kernel(
            mean[alike],
            times=curve.times,
            ch_names=list(alike.index[alike]),
            time_unit="ms",
            ax=right,
        )
        right.set(visible=alike.sum() > 1, ylabel="")
        right.set_title("All channels" + " of that type" * (not alike.all()), fontsize="medium")
    for kind in layout.scalps:
        _draw_maps(next(rows), group, curve, mean, kind)
    for row, start in zip(rows, range(0, len(panels), 2), strict=True):
        own = panels[start : start + 2]
        for ax, panel in zip(new_row(row, len(own), 2), own, strict=True):
            _draw_band(ax, plan, group, curve, *panel)
    return figure


def draw_columns(plan: Plan, group: Group, response: Response) -> tuple[Figure, list[str]]:
    """Draw a predictor's columns by lags. Return also the channels whose mean that is."""
    name, layout = response.predictor.name, group.layout
    channels = choose_channels(plan, layout, name, response.values)[0]
    values = response.values[:, layout.find(channels)]
    if channels == [RESPONSIVE]:
        values = np.where(group.responsive[..., None, None], response.values, np.nan)
    mean = mean_of_scored(group.tests.by_subject(mean_of_scored(values, axis=1)), axis=0)
    columns = [column[len(name) + 1 : -1] for column in response.predictor.columns]
    figure = new_figure(min(2 + 0.13 * len(columns), 7), 0.7 * WIDTH)
    ax = figure.subplots()
    image: Any = viz.plot_strf(
        np.nan_to_num(mean)[None], times=response.times, time_unit="ms", ax=ax
    )
    image.colorbar.set_label(f"Kernel ({layout.unit(channels)})")
    every = -(-len(columns) // 40)
    ax.set_yticks(range(0, len(columns), every), map(plain, columns[::every]), fontsize="small")
    ax.set_ylabel(plain(name))
    return figure, channels
