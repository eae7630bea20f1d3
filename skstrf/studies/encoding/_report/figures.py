"""The figures of a study file's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.utils import Bunch

from .... import viz
from ...._utils import mean_of_scored
from ....viz import plain
from .._quality import CLEAR, USUAL_SHIFT
from .._statistics import RMS

_WIDTH = 9.5
# Panels in a row.
_COLUMNS = 4
_MAPS = 3


def _new(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def _grid(count: int, height: float) -> tuple[Figure, list[Any]]:
    """Make a figure with ``count`` panels of one size, however few they are."""
    n_rows = -(-count // _COLUMNS)
    n_columns = -(-count // n_rows)
    size = min(_WIDTH, 3.2 * n_columns), height * n_rows
    figure = Figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(count)]


def _p(pvalue: float) -> str:
    return "" if np.isnan(pvalue) else "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.2g}"


def draw_alignment(alignment: Bunch) -> Figure:
    """Draw how clearly each subject's response shows at each shift."""
    subjects, lags = list(alignment.curves), 1000 * alignment.lags
    figure = _new(1.4 + 0.17 * len(subjects))
    ax, rows = figure.subplots(), np.arange(len(subjects))
    step = (lags[1] - lags[0]) / 2
    extent = lags[0] - step, lags[-1] + step, len(rows) - 0.5, -0.5
    curves = np.array(list(alignment.curves.values()))
    limits: dict[str, Any] = {"vmin": 0, "vmax": max(1.5 * CLEAR, np.median(curves.max(axis=1)))}
    image = ax.imshow(
        curves, cmap="Blues", aspect="auto", extent=extent, interpolation="none", **limits
    )
    figure.colorbar(image, label="Clarity", pad=0.01)
    ax.set_yticks(rows, map(plain, subjects), fontsize="small")
    for label, subject in zip(ax.get_yticklabels(), subjects, strict=True):
        if alignment.table.loc[subject, "alignment"] == "shifted":
            label.set(color="firebrick", fontweight="bold")
    for line in [-1000 * USUAL_SHIFT, 1000 * USUAL_SHIFT] if alignment.relative else [0]:
        ax.axvline(line, color="0.3", linewidth=0.8, linestyle="--")
    ax.set_xlabel("Shift against the others' response (ms)" if alignment.relative else "Lag (ms)")
    return figure


def draw_scores(group: Bunch, tests: pd.DataFrame, label: str) -> Figure:
    """Draw each subject's scores and, beside them, the gains with their p-values."""
    panels = {"score": group.scores} | ({"gain": group.gains} if group.gains else {})
    widths = [1.5 + 1.2 * len(tables) for tables in panels.values()]
    figure = Figure(figsize=(sum(widths), 3.6), layout="constrained")
    axes = figure.subplots(1, len(panels), width_ratios=widths, squeeze=False)[0]
    pvalues = tests[tests["effect"] == ""].set_index(["measure", "model"])["pvalue"].to_dict()
    for ax, (measure, tables) in zip(axes, panels.items(), strict=True):
        viz.plot_comparison({m: t.mean(axis=1).to_numpy() for m, t in tables.items()}, ax=ax)
        over = {m: f"\nover {group.baselines[m]}" if measure == "gain" else "" for m in tables}
        names = [plain(f"{m}{over[m]}\n{_p(pvalues[measure, m])}") for m in tables]
        ax.set_xticks(range(len(names)), names, rotation=0, ha="center")
        ax.axhline(0, color="0.3", linewidth=0.6)
        ax.set_ylabel(f"Held-out {label}" if measure == "score" else f"Gain in {label}")
    return figure


def _panels(group: Bunch) -> list[tuple[str, str, pd.DataFrame]]:
    tables = {"score": group.scores, "gain": group.gains}
    return [
        (measure, model, table) for measure in tables for model, table in tables[measure].items()
    ]


def draw_maps(group: Bunch, effect: str = "") -> Figure | None:
    """Draw the scores and gains on the scalp, or the statistic of an effect on them."""
    panels = [p for p in _panels(group) if not effect or (*p[:2], "", effect) in group.tests.maps]
    if group.layout.info is None or group.backward or not panels:
        return None
    figure, axes = _grid(len(panels), 2.5)
    largest = max(table.mean().abs().max() for table in group.scores.values())
    for ax, (measure, model, table) in zip(axes, panels, strict=True):
        test = group.tests.maps.get((measure, model, "", effect))
        values = test.statistic if effect else table.mean().to_numpy()
        label = ("F" if test.estimate is None else "t") if effect else None
        top = largest if measure == "score" and not effect else None
        viz.plot_topomap(values, group.layout.info, significant=test, vmax=top, label=label, ax=ax)
        verdict = "" if test is None else _p(np.nanmin(test.pvalue))
        ax.set_title(plain(f"{measure.capitalize()} of {model}\n{verdict}"), fontsize="medium")
    return figure


def draw_effect(group: Bunch, column: pd.Series, tests: pd.DataFrame) -> Figure:
    """Draw each subject's scores and gains by group, or against a covariate."""
    panels, column = _panels(group), column.loc[group.subjects].dropna()
    figure, axes = _grid(len(panels), 2.8)
    pvalues = (
        tests[tests["effect"] == column.name].set_index(["measure", "model"])["pvalue"].to_dict()
    )
    for ax, (measure, model, table) in zip(axes, panels, strict=True):
        values = table.mean(axis=1).loc[column.index]
        if column.dtype == object:
            levels = sorted(set(column))
            for place, level in enumerate(levels):
                own = values[column == level]
                spread = np.linspace(-0.15, 0.15, len(own) + 2)[1:-1]
                ax.plot(place + spread, own, "o", color=f"C{place}", markersize=4, alpha=0.7)
                ax.hlines(own.mean(), place - 0.3, place + 0.3, color="black")
            ax.set_xticks(range(len(levels)), map(plain, levels))
        else:
            ax.plot(column, values, "o", markersize=4)
        ax.set(xlabel=plain(column.name), ylabel=plain(f"{measure.capitalize()} of {model}"))
        ax.set_title(_p(pvalues[measure, model]), fontsize="medium")
    return figure


def _latencies(mean: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Find the largest peaks of the global field power after lag 0."""
    from scipy.signal import find_peaks

    power = np.nanstd(mean, axis=0)
    peaks = [peak for peak in find_peaks(power)[0] if times[peak] > 0] or [power.argmax()]
    return times[sorted(sorted(peaks, key=lambda peak: -power[peak])[:_MAPS])]


def draw_kernel(group: Bunch, response: Bunch, name: str, design: pd.DataFrame) -> Figure:
    """Draw one curve: at the chosen channels, at all, on the scalp, and for each group."""
    layout, curve, times = group.layout, response.curves[name], response.times
    names = layout.names if layout.shared else [RMS]
    tests = {e: group.tests.maps.get(("kernel", response.model, name, e)) for e in ["", *design]}
    factors = [effect for effect in design if design[effect].dtype == object]
    has_maps = layout.info is not None
    heights = [2.8, *[1.7] * has_maps, *[2.8] * -(-len(factors) // 2)]
    figure = _new(sum(heights))
    rows = iter(figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0])
    options: dict[str, Any] = {"times": times, "ch_names": names, "time_unit": "ms"}

    def draw_band(ax: Any, kept: Any, effect: str, title: str, **more: Any) -> None:
        mask = None if tests[effect] is None else tests[effect].significant
        viz.plot_group_kernel(
            curve[kept], channels=group.channels, significant=mask, ax=ax, **options, **more
        )
        ax.set_title(plain(title), fontsize="medium")
        ax.set_ylabel(f"Kernel ({layout.unit})")

    (left, right), mean = next(rows).subplots(1, 2), mean_of_scored(curve, axis=0)
    draw_band(left, slice(None), "", f"{name} at {', '.join(group.channels[:6])}")
    right.set_visible(len(names) > 1)
    viz.plot_kernel(mean, ax=right, **options)
    right.set_title("All channels", fontsize="medium")
    right.set_ylabel("")
    if has_maps:
        latencies = _latencies(mean, times)
        axes = next(rows).subplots(1, _MAPS + 2)
        for ax in np.delete(axes, np.arange(len(latencies)) + 1):
            ax.set_visible(False)
        mask = None if tests[""] is None else tests[""].significant
        options_of_maps = {"latencies": latencies, "times": times, "time_unit": "ms"}
        viz.plot_kernel_topomap(
            mean, layout.info, significant=mask, ax=axes[1 : len(latencies) + 1], **options_of_maps
        )
    axes = [ax for row in rows for ax in row.subplots(1, 2)]
    for ax in axes[len(factors) :]:
        ax.set_visible(False)
    for ax, effect in zip(axes, factors, strict=False):
        labels = design[effect].loc[group.subjects]
        kept = labels.notna().to_numpy()
        draw_band(ax, kept, effect, f"By {effect}", groups=labels[kept].tolist())
    return figure


def draw_columns(group: Bunch, response: Bunch) -> Figure:
    """Draw a predictor's columns by lags, at the chosen channels."""
    names = group.layout.names if group.layout.shared else [RMS]
    columns = [
        column[len(response.predictor.name) + 1 : -1] for column in response.predictor.columns
    ]
    figure = Figure(figsize=(0.7 * _WIDTH, min(2 + 0.13 * len(columns), 7)), layout="constrained")
    ax, channels = figure.subplots(), [names.index(name) for name in group.channels]
    mean = mean_of_scored(response["values"], axis=0)
    image: Any = viz.plot_strf(mean, times=response.times, channels=channels, time_unit="ms", ax=ax)
    image.colorbar.set_label(f"Kernel ({group.layout.unit})")
    every = -(-len(columns) // 40)
    ax.set_yticks(range(0, len(columns), every), map(plain, columns[::every]), fontsize="small")
    ax.set_ylabel(plain(response.predictor.name))
    return figure
