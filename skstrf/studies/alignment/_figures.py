"""The study's figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ._measure import cell_name
from ._models import HIGH_TOKEN_COUNT_RHO
from ._summaries import CELL

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PANELS = 24


def draw_figures(result: Bunch) -> "dict[str, Figure]":
    """Draw the figures that the result has data for, by name."""
    figures = dict(_figures(result))
    for name, figure in figures.items():
        if not result.gate_passed and name not in ("gate", "ceilings"):
            figure.supxlabel(
                "The gate failed: these scores are not evidence about the models.",
                color="firebrick",
                fontweight="bold",
            )
    return figures


def _figures(result: Bunch) -> "Iterator[tuple[str, Figure]]":
    yield "gate", _gate(result.controls)
    yield "ceilings", _ceilings(result.ceilings)
    if len(result.by_family):
        yield "families", _families(result.by_family, result.settings["equivalence_bound"])
    if len(result.best_layer):
        yield "layers", _layers(result.by_layer, last_steps(result.best_layer))
    if result.by_checkpoint["step"].nunique() > 1:
        yield "checkpoints", _checkpoints(result.by_checkpoint)
    if len(result.scale_ladder):
        yield "scale", _scale(result.scale_ladder)


def last_steps(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each family's latest checkpoint."""
    return table.sort_values("step", kind="stable").groupby("family").tail(1).sort_index()


def _new(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _cell_names(table: pd.DataFrame) -> pd.Series:
    return pd.Series(map(cell_name, table["task"], table["session"]))


def _gate(controls: pd.DataFrame) -> "Figure":
    rows, names = pd.factorize(controls["control"])
    columns, cells = pd.factorize(_cell_names(controls))
    z = np.full((len(names), len(cells)), np.nan)
    z[rows, columns] = controls["z"]
    figure = _new(3.5 + 0.8 * len(cells), 1.5 + 0.3 * len(names))
    ax = figure.subplots()
    limit = np.nanmax(np.abs(z), initial=4)
    image = ax.imshow(z, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    for row, column, test in zip(rows, columns, controls.itertuples(), strict=True):
        label = f"{test.rsa:.3f}{'*' * test.significant}" if test.status == "run" else "not run"
        colour = "white" if abs(test.z) > 0.6 * limit else "black"
        ax.text(column, row, label, ha="center", va="center", color=colour, fontsize=8)
    ax.set_xticks(range(len(cells)), cells, rotation=30, ha="right")
    ax.set_yticks(range(len(names)), names)
    ax.set_title("Positive controls: Spearman's ρ\n(* p < 0.05 after Holm's correction)")
    figure.colorbar(image, label="z against the permutations")
    return figure


def _ceilings(ceilings: pd.DataFrame) -> "Figure":
    figure = _new(max(3.5 + 0.7 * len(ceilings), 5.6), 3.4)
    ax, x = figure.subplots(), np.arange(len(ceilings))
    ax.bar(x - 0.2, ceilings["ceiling_lower"], 0.4, label="Measured")
    ax.bar(x + 0.2, ceilings["noise_lower"], 0.4, color="0.65", label="Pure noise, same design")
    ax.hlines(ceilings["noise_threshold"], x - 0.4, x + 0.4, color="black", label="Value to beat")
    ax.axhline(0, color="0.3", linewidth=0.6)
    for place in x[ceilings["ceiling_lower"].isna().to_numpy()]:
        ax.text(
            place,
            0.5,
            "no ceiling",
            rotation=90,
            ha="center",
            va="center",
            transform=ax.get_xaxis_transform(),
        )
    ax.set_xlim(-0.6, len(x) - 0.4)
    ax.set_xticks(x, _cell_names(ceilings), rotation=30, ha="right")
    ax.set(ylabel="Lower noise ceiling (Spearman's ρ)", title="Agreement between subjects")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _errors(table: pd.DataFrame) -> np.ndarray:
    return np.abs(table[["rsa_ci_low", "rsa_ci_high"]].to_numpy().T - table["rsa_mean"].to_numpy())


def _families(families: pd.DataFrame, bound: float) -> "Figure":
    figure = _new(7, 1.8 + 0.25 * len(families))
    ax, y = figure.subplots(), np.arange(len(families))
    ax.axvspan(-bound, bound, color="0.9", label=f"Within ±{bound:g} of zero")
    ax.axvline(0, color="0.3", linewidth=0.6)
    ax.errorbar(
        families["rsa_mean"], y, xerr=_errors(families), fmt="o", label="95% bootstrap interval"
    )
    ax.set_yticks(y, families["family"])
    ax.set(ylim=(len(y) - 0.5, -0.5), xlabel="Mean alignment (Spearman's ρ)")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _style(index: int) -> dict[str, Any]:
    return {"color": f"C{index}", "marker": "os^v"[index // 10 % 4], "markersize": 3}


def _layers(layers: pd.DataFrame, best: pd.DataFrame) -> "Figure":
    has_tokens = layers["token_count_rho"].notna().any()
    figure = _new(8, max(3.4 + 1.6 * has_tokens, 0.8 + 0.22 * len(best)))
    ratios = [2, 1][: 1 + has_tokens]
    axes = figure.subplots(len(ratios), sharex=True, height_ratios=ratios, squeeze=False)[:, 0]
    lines = {}
    for index, choice in enumerate(best.itertuples()):
        same_step = layers["step"].isna() if pd.isna(choice.step) else layers["step"] == choice.step
        rows = layers[(layers["family"] == choice.family) & same_step].sort_values("layer")
        x, style = rows["layer"].to_numpy(int), _style(index)
        (lines[choice.family],) = axes[0].plot(x, rows["rsa_mean"], **style)
        band = {"color": style["color"], "alpha": 0.15, "lw": 0}
        axes[0].fill_between(x, rows["rsa_ci_low"], rows["rsa_ci_high"], **band)
        peak = rows["rsa_mean"][x == choice.best_layer]
        axes[0].plot(choice.best_layer, peak, "*", color=style["color"], markersize=12)
        if has_tokens:
            axes[1].plot(x, rows["token_count_rho"], **style)
    axes[0].axhline(0, color="0.3", linewidth=0.6)
    axes[0].set_title(
        "Alignment by layer, with 95% bootstrap intervals (★ best for single subjects)"
    )
    axes[0].set_ylabel("Mean alignment (Spearman's ρ)")
    if has_tokens:
        axes[1].axhline(HIGH_TOKEN_COUNT_RHO, color="firebrick", linestyle=":", linewidth=0.9)
        axes[1].set(ylabel="ρ with token count", ylim=(min(axes[1].get_ylim()[0], 0), 1))
    axes[-1].set_xlabel("Layer")
    axes[-1].locator_params(axis="x", integer=True)
    figure.legend(list(lines.values()), list(lines), loc="outside right upper", frameon=False)
    return figure


def _checkpoints(checkpoints: pd.DataFrame) -> "Figure":
    from matplotlib.ticker import EngFormatter

    table = checkpoints.dropna(subset="step").astype({"step": float})
    cells = list(table.groupby(CELL, sort=False))[:_MAX_PANELS]
    n_columns = min(len(cells), 3)
    n_rows = -(-len(cells) // n_columns)
    figure = _new(3 + 2.7 * n_columns, 0.8 + 2.3 * n_rows)
    axes = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False).ravel()
    lines = {}
    for ax, (cell, rows) in zip(axes, cells, strict=False):
        ax.axhline(0, color="0.3", linewidth=0.6)
        for index, (family, run) in enumerate(rows.groupby("family", sort=False)):
            (lines[family],) = ax.plot(run.groupby("step")["rsa"].mean(), **_style(index))
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.set(title=cell_name(*cell), xlabel="Training step", ylabel="Spearman's ρ")
        ax.label_outer()
    for ax in axes[len(cells) :]:
        ax.set_visible(False)
    figure.legend(list(lines.values()), list(lines), loc="outside right upper", frameon=False)
    return figure


def _scale(ladders: pd.DataFrame) -> "Figure":
    from matplotlib.ticker import EngFormatter, NullFormatter

    figure = _new(7, 3.6)
    ax = figure.subplots()
    ax.axhline(0, color="0.3", linewidth=0.6)
    lines = {
        name: ax.errorbar(rows["params"].astype(float), rows["rsa_mean"], _errors(rows), fmt="o-")
        for name, rows in ladders.groupby("ladder", sort=False)
    }
    ax.set(xscale="log", xlabel="Parameters", ylabel="Mean alignment (Spearman's ρ)")
    ax.set_title("Alignment by size, with 95% bootstrap intervals")
    ax.set_xticks(np.unique(ladders["params"].astype(float)))
    ax.xaxis.set_major_formatter(EngFormatter(sep="", places=0))
    ax.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(list(lines.values()), list(lines), loc="outside right upper", frameon=False)
    return figure
