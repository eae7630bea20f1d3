"""The figures of scores, gains and decoding."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .... import viz
from ...._utils import mean_of_scored
from ....viz import plain
from .._plan import Plan
from .._statistics import Group, Labels, Scores
from .canvas import new_figure, new_grid
from .findings import format_p


def _verdict(group: Group, labels: Labels) -> str:
    return format_p(group.tests.rows.get(labels, {}).get("pvalue_corrected", np.nan))


def _panels(group: Group) -> list[tuple[Labels, Scores]]:
    kinds = {"score": group.scores, "gain": group.gains}
    return [(Labels(kind, model), own) for kind in kinds for model, own in kinds[kind].items()]


def draw_scores(plan: Plan, group: Group, label: str) -> Figure:
    """Draw each subject's scores and, beside them, the gains."""
    panels = {"score": group.scores} | ({"gain": group.gains} if group.gains else {})
    widths = [1.5 + 1.2 * len(models) for models in panels.values()]
    figure = new_figure(3.6, sum(widths))
    axes = figure.subplots(1, len(panels), width_ratios=widths, squeeze=False)[0]
    for ax, (measure, models) in zip(axes, panels.items(), strict=True):
        means = {model: group.tests.by_subject(own.means()) for model, own in models.items()}
        viz.plot_comparison(means, ax=ax)
        names = [f"{m}\nover {plan.baselines[m]}" if measure == "gain" else m for m in models]
        ax.set_xticks(range(len(names)), map(plain, names), rotation=0, ha="center")
        ax.axhline(0, color="0.3", linewidth=0.6)
        ax.set_ylabel(f"Held-out {label}" if measure == "score" else f"Gain in {label}")
    return figure


def draw_maps(plan: Plan, group: Group, effect: str = "") -> Figure | None:
    """Draw the scores and gains on the scalp, or the statistic of an effect on them."""
    tests, layout = group.tests, group.layout
    panels = [(labels._replace(effect=effect), scores) for labels, scores in _panels(group)]
    panels = [panel for panel in panels if not effect or panel[0] in tests.maps]
    if not layout.scalps or plan.backward or not panels:
        return None
    figure, axes = new_grid(len(panels) * len(layout.scalps), 2.5)
    means = [mean_of_scored(tests.by_subject(own.channels), axis=0) for _, own in panels]
    largest = max(np.nanmax(np.abs(mean)) for mean in means)
    for kind, info in layout.scalps.items():
        own = layout.find(info.ch_names)
        for (labels, _), values in zip(panels, means, strict=True):
            title, label = f"{labels.measure.capitalize()} of {labels.model}", None
            if effect:
                values = np.asarray(tests.maps[labels].statistic)
                label = "F" if tests.maps[labels].estimate is None else "t"
                title = f"{label} of {effect} on the\n{labels.measure} of {labels.model}"
            mask, ax = tests.significant(labels), axes.pop(0)
            top = largest if labels.measure == "score" and not effect else None
            marked = None if mask is None else mask[own]
            viz.plot_topomap(values[own], info, significant=marked, vmax=top, label=label, ax=ax)
            ax.set_title(plain(title + f" ({kind})" * (len(layout.scalps) > 1)), fontsize="medium")
    return figure


def _draw_levels(ax: Axes, values: pd.Series, factors: pd.DataFrame, subjects: pd.Series) -> None:
    """Draw a dot for each subject in each combination of levels, and join a subject's dots."""
    cells = factors.groupby(list(factors), observed=True)
    table = pd.DataFrame({"place": cells.ngroup(), "value": values, "subject": subjects})
    table = table[table["place"] >= 0].groupby(["subject", "place"], as_index=False)["value"].mean()
    offsets = np.linspace(-0.15, 0.15, table["subject"].nunique() + 2)[1:]
    for offset, (_, own) in zip(offsets, table.groupby("subject"), strict=False):
        ax.plot(own["place"] + offset, own["value"], color="0.8", linewidth=0.6, zorder=1)
        colours = [f"C{place:.0f}" for place in own["place"]]
        ax.scatter(own["place"] + offset, own["value"], 14, colours, alpha=0.8, zorder=2)
    means = table.groupby("place")["value"].mean()
    ax.hlines(means, means.index - 0.3, means.index + 0.3, color="black")
    names = ["\n".join(map(str, np.atleast_1d(cell))) for cell in cells.size().index]
    ax.set_xticks(range(len(names)), map(plain, names))


def draw_effect(plan: Plan, group: Group, effect: str) -> Figure:
    """Draw each subject's scores and gains by group or condition, or against a covariate."""
    panels, subjects = _panels(group), group.cases["subject"]
    factors = group.cases.join(plan.design, on="subject")[
        effect.split(":") if effect not in plan.design else [effect]
    ]
    figure, axes = new_grid(len(panels), 2.8)
    for ax, (labels, scores) in zip(axes, panels, strict=True):
        values = pd.Series(scores.means())
        if effect in plan.study.statistics.covariates:
            means = pd.concat([factors, values], axis=1).groupby(subjects).mean()
            ax.plot(*means.to_numpy().T, "o", markersize=4)
        else:
            _draw_levels(ax, values, factors, subjects)
        ax.set(
            xlabel=plain(effect), ylabel=plain(f"{labels.measure.capitalize()} of {labels.model}")
        )
        ax.set_title(_verdict(group, labels._replace(effect=effect)), fontsize="medium")
    return figure


def draw_decoding(plan: Plan, group: Group) -> Figure:
    """Draw each subject's accuracy by the length of the window."""
    figure, table = new_figure(3.2, 5.5), group.decoding
    ax = figure.subplots()
    cells = table.groupby(plan.within) if plan.within else [((), table)]
    for index, (cell, rows) in enumerate(cells):
        wide = 100 * rows.pivot(index="window", columns="subject", values="accuracy")
        ax.plot(wide, color=f"C{index}", alpha=0.25, linewidth=0.8)
        ax.plot(wide.mean(axis=1), "o-", color=f"C{index}", label=plain(", ".join(cell) or "Mean"))
    ax.axhline(100 * table["chance"].iloc[0], color="0.3", linestyle="--", label="Chance")
    windows = sorted(set(table["window"]))
    ax.set(xscale="log", xlabel="Decision window (s)", ylabel="Accuracy (%)")
    ax.set_xticks(windows, [f"{window:g}" for window in windows])
    ax.minorticks_off()
    ax.legend(frameon=False)
    return figure


def draw_layers(curve: pd.DataFrame, best: pd.DataFrame, label: str) -> Figure:
    """Draw the score of each layer, and how many channels each predicts best."""
    figure = new_figure(3, 8)
    left, right = figure.subplots(1, 2)
    scores = curve.pivot_table(index="layer", columns="subject", values="score")
    left.errorbar(scores.index, scores.mean(axis=1), scores.sem(axis=1), marker="o", capsize=3)
    chosen = best.groupby("subject")["score"].mean().mean()
    left.axhline(chosen, color="0.3", linestyle="--", label="Each channel's, chosen in training")
    left.set(xlabel="Layer", ylabel=f"Held-out {label}")
    left.legend(frameon=False, fontsize="small")
    shares = 100 * best["layer"].value_counts(normalize=True)
    right.bar(shares.index, shares)
    right.set(xlabel="Best layer", ylabel="Channels (%)")
    for ax in (left, right):
        ax.locator_params(axis="x", integer=True)
    return figure
