"""The figures of the data: predictors, alignment and electrodes."""

import re
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.utils import Bunch

from ....viz import plain
from .._plan import Plan
from .._predictors import join_frames
from .._quality import CLEAR, USUAL_SHIFT
from .._statistics import Group
from .canvas import new_figure, new_row

# The seconds of the first trial that are drawn, and the most from which correlations are taken.
_SHOWN, _SAMPLED = 8, 600
_TEMPLATES = re.compile(r"space-(MNI|ICBM|IXI|fsaverage|Talairach).*_electrodes")


def draw_predictors(plan: Plan, subject: str) -> Figure:
    """Draw the start of a subject's first trial, and the predictors' correlations."""
    sfreq, trials, used = plan.recordings.sfreq, plan.recordings.trials(subject), plan.used
    count = np.searchsorted(np.cumsum([trial.duration for trial in trials]), _SAMPLED) + 1
    X = [join_frames(used, trial, int(trial.duration * sfreq)) for trial in trials[:count]]
    figure = new_figure(max(0.8 + 0.6 * len(used), 2.6))
    left, right = figure.subfigures(1, 2, width_ratios=[1.8, 1], squeeze=False)[0]
    first = X[0][: max(round(_SHOWN * sfreq), 100 * plan.is_fmri)]
    axes = left.subplots(len(used), squeeze=False, sharex=True)[:, 0]
    for ax, predictor in zip(axes, used, strict=True):
        values = first[predictor.columns].to_numpy()
        if values.shape[1] > 2:
            extent = 0, len(first) / sfreq, 0, 1
            ax.imshow(values.T, aspect="auto", origin="lower", extent=extent, cmap="magma")
        else:
            ax.plot(np.arange(len(first)) / sfreq, values, linewidth=0.8)
        ax.set_yticks([])
        ax.set_ylabel(plain(predictor.name), rotation=0, ha="right", va="center")
    axes[-1].set_xlabel("Time in the trial (s)")
    if len(used) > 1:
        frames = pd.concat(X)
        pairs = pd.DataFrame(np.cov(frames.to_numpy().T), frames.columns, frames.columns)
        spread = np.sqrt(np.diag(pairs))
        pairs /= np.outer(*[np.where(spread > 0, spread, np.inf)] * 2)
        blocks = [[pairs.loc[a.columns, b.columns].to_numpy() for b in used] for a in used]
        largest = np.array([[r.flat[np.abs(r).argmax()] for r in row] for row in blocks])
        ax, names = right.subplots(), [plain(predictor.name) for predictor in used]
        ax.imshow(largest, cmap="RdBu_r", vmin=-1, vmax=1)
        for (row, column), r in np.ndenumerate(largest):
            colour = "w" if abs(r) > 0.6 else "k"
            ax.text(column, row, f"{r:.2f}", ha="center", va="center", color=colour, size="small")
        ax.set_xticks(range(len(used)), names, rotation=35, ha="right")
        ax.set_yticks(range(len(used)), names)
    return figure


def draw_alignment(alignment: Bunch) -> Figure:
    """Draw how clearly each subject's response shows at each shift."""
    subjects, lags = list(alignment.curves), 1000 * alignment.lags
    figure = new_figure(1.4 + 0.17 * len(subjects))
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


def draw_electrodes(plan: Plan, group: Group, subject: str) -> Figure | None:
    """Draw a patient's electrodes, on a brain if they are in a template's space."""
    table = group.electrodes
    table = table[(table["subject"] == subject) & (table["measure"] == "response")]
    if not len(table := table.dropna(subset=["x", "y", "z", "effect_size"])):
        return None
    places, passed = 1000 * table[["x", "y", "z"]].to_numpy(), table["pvalue"].to_numpy() <= 0.05
    sizes, values = np.where(passed, 50, 12), table["effect_size"].to_numpy()
    figure, top = new_figure(3), max(values.max(), 1e-6)
    files = plan.recordings.data.files[subject]
    if any(_TEMPLATES.search(file.name) for file in files) and find_spec("nilearn"):
        from nilearn.plotting import plot_markers

        figure.set_layout_engine("none")
        options = {"node_cmap": "plasma", "node_vmin": 0, "node_vmax": top, "figure": figure}
        plot_markers(values, places, sizes, display_mode="lzr", **options)
        return figure
    axes = new_row(figure, 3, 3)
    for ax, (a, b) in zip(axes, [(1, 2), (0, 2), (0, 1)], strict=True):
        dots = ax.scatter(
            places[:, a], places[:, b], sizes, values, cmap="plasma", vmin=0, vmax=top
        )
        ax.set(xlabel=f"{'xyz'[a]} (mm)", ylabel=f"{'xyz'[b]} (mm)")
        ax.set_aspect("equal", "datalim")
    figure.colorbar(dots, ax=axes, label="Effect size")
    return figure
