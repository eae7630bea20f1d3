"""Means of the scores, and a figure beside the published ones."""

import json
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ..._formats import read_table
from ..._inputs import FilePath
from ..._utils import check_choice
from ...model_selection import neuroprobe_protocol as protocol
from ...viz import get_axes, plain
from .._output import OutputFolder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Scores: TypeAlias = pd.DataFrame | FilePath

_SETTINGS = ["protocol", "tier", "label_mode"]
KEYS = ["regime", "task", "subject", "session", "fold"]


def read_scores(scores: Scores) -> pd.DataFrame:
    """Check that a table holds one model's scores under one setting, each fold once."""
    required = [*_SETTINGS, *KEYS, "test_roc_auc"]
    numeric = ["subject", "session", "fold", "test_roc_auc", "test_accuracy"]
    table = read_table(scores, required=required, numeric=numeric, complete=required)
    for column, choices in (("task", protocol.TASKS), ("regime", protocol.REGIMES)):
        for value in table[column].unique():
            check_choice(value, column, choices)
    for column in _SETTINGS:
        if table[column].nunique() > 1:
            raise ValueError(
                f"The scores mix the {column} values {table[column].unique().tolist()}, which "
                "cannot be averaged. Pass the rows of one at a time."
            )
    if (repeated := table.duplicated(KEYS)).any():
        raise ValueError(
            f"The scores hold a fold more than once: {table[KEYS][repeated].iloc[0].to_dict()}. "
            "Pass one model's scores at a time."
        )
    if not table["test_roc_auc"].between(0, 1).all():
        raise ValueError("Every test_roc_auc must lie between 0 and 1.")
    return table


def leaderboard_obstacle(table: pd.DataFrame) -> str | None:
    """Say why checked scores are not comparable with the leaderboard's, or return None."""
    for column, wanted in zip(_SETTINGS, (protocol.PROTOCOL, "lite", "binary"), strict=True):
        if table[column].iloc[0] != wanted:
            return f"the {column} is {table[column].iloc[0]!r}, not {wanted!r}"
    for regime, rows in table.groupby("regime", observed=True):
        needed = {
            (task, subject, session, fold)
            for task in protocol.TASKS
            for subject, session in protocol.scored_sessions(regime, "lite")
            for fold in range(2 if regime == "within-session" else 1)
        }
        found = set(rows[KEYS[1:]].itertuples(index=False, name=None))
        example = "task {!r}, subject {:g}, session {:g}, fold {:g}"
        if missing := needed - found:
            return (
                f"{regime} lacks {len(missing)} of its {len(needed)} folds, such as "
                + example.format(*min(missing))
            )
        if extra := found - needed:
            return f"{regime} has a fold that the benchmark lacks: " + example.format(*min(extra))
    return None


def published_scores(*, leading: bool = False) -> pd.DataFrame:
    """Return the leaderboard's scores of the three official linear baselines.

    These are the entries of May 2026: Lite tier, binary labels, ``test`` part. Those of
    September 2025 also scored ``val``, and are not comparable.

    Parameters
    ----------
    leading : bool, default=False
        Return instead the overall scores of the leading entries, as of September 2026.

    Returns
    -------
    published : DataFrame
        The columns ``baseline``, ``regime``, ``task`` (or "overall") and ``roc_auc``.

    Examples
    --------
    >>> from skstrf.studies.neuroprobe import published_scores
    >>> table = published_scores().set_index(["baseline", "regime", "task"])
    >>> float(table.loc[("laplacian-spectrogram", "cross-session", "overall"), "roc_auc"])
    0.651
    """
    path = files("skstrf.datasets") / "data" / "neuroprobe_published.json"
    content = json.loads(path.read_text("utf-8"))
    rows = [
        (baseline, regime, task, values[i][j])
        for j, baseline in enumerate(content["baselines"])
        for i, regime in enumerate(content["regimes"])
        for task, values in content["test_roc_auc"].items()
    ]
    if leading:
        rows = [
            (name, regime, "overall", value)
            for name, values in content["leading"].items()
            for regime, value in zip(content["regimes"], values, strict=True)
            if value is not None
        ]
    return pd.DataFrame(rows, columns=["baseline", "regime", "task", "roc_auc"])


def summarize(scores: Scores) -> pd.DataFrame:
    """Average test AUROC as the leaderboard does: over folds, then sessions, then tasks.

    Parameters
    ----------
    scores : DataFrame or path
        The result of :func:`run_study`, or its ``scores.csv``.

    Returns
    -------
    summary : DataFrame
        For each regime, a row per task and then one whose ``task`` is "overall". The columns are
        ``regime``, ``task``, ``roc_auc``, ``sem`` (the standard error over sessions, NaN for one
        session), ``n_sessions`` and ``n_tasks``.
    """
    table = read_scores(scores)
    rows: list[tuple[Any, ...]] = []
    for regime in protocol.REGIMES:
        folds = table[table["regime"] == regime]
        if not len(folds):
            continue
        means = folds.pivot_table(
            "test_roc_auc", index=["subject", "session"], columns="task", observed=True
        )
        for task in protocol.TASKS:
            if task in means:
                values = means[task]
                rows.append((regime, task, values.mean(), values.sem(), values.count(), 1))
        overall, sem = means.mean().mean(), means.mean(axis=1).sem()
        rows.append((regime, "overall", overall, sem, *means.shape))
    return pd.DataFrame(rows, columns=["regime", "task", "roc_auc", "sem", "n_sessions", "n_tasks"])


def plot_scores(
    scores: Scores, *, regime: str | None = None, label: str = "this run", ax: "Axes | None" = None
) -> "Axes":
    """Draw each task's mean AUROC beside the published linear baselines, above the leading entries.

    The title says so if the run's settings or sessions differ from the leaderboard's. The
    baselines' overall means are drawn only if all 15 tasks were run.

    Parameters
    ----------
    scores : DataFrame or path
        The result of :func:`run_study`, or its ``scores.csv``.
    regime : str, default=None
        The regime to draw, needed if ``scores`` has several.
    label : str, default="this run"
        The model's name in the legend.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes drawn on.
    """
    table = read_scores(scores)
    present = table["regime"].unique().tolist()
    if regime is None and len(present) == 1:
        regime = present[0]
    if regime is None or (regime := protocol.check_regime(regime)) not in present:
        raise ValueError(f"Pass as regime one of those that were scored: {present}.")
    table = table[table["regime"] == regime]
    summary = summarize(table)
    ax = get_axes(ax, figsize=(7.5, 3.9 + 0.28 * len(summary)))
    rows = np.arange(len(summary))
    ax.barh(rows, summary["roc_auc"] - 0.5, left=0.5, xerr=summary["sem"], color="#9ecae1")
    ax.containers[-1].set_label(f"{plain(label)} (± s.e. over sessions)")
    published = published_scores()
    published = published[published["regime"] == regime]
    if len(summary) <= len(protocol.TASKS):
        published = published[published["task"] != "overall"]
    styles = [("D", "#d55e00"), ("o", "#009e73"), ("x", "#555555")]
    baselines = published.groupby("baseline", sort=False)
    for (name, entries), (marker, color) in zip(baselines, styles, strict=True):
        values = entries.set_index("task")["roc_auc"].reindex(summary["task"])
        ax.plot(values, rows, marker, color=color, markersize=5, label=f"published {name}")
    leading = published_scores(leading=True)
    leading = leading[leading["regime"] == regime].sort_values("roc_auc", ascending=False)
    below, best = len(rows) + 0.5 + np.arange(len(leading)), leading["roc_auc"]
    ax.axhline(len(rows) - 0.25, color="gray", linewidth=0.8)
    ax.hlines(below, 0.5, best, color="#7b3294", linewidth=1)
    ax.plot(best, below, "*", color="#7b3294", label="leading entries, mean of all 15 tasks")
    ax.axvline(0.5, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    names = [f"{name}: {value:.3f}" for name, value in zip(leading["baseline"], best, strict=True)]
    tasks = summary["task"].tolist()[:-1]
    overall = (
        "overall" if len(tasks) == len(protocol.TASKS) else f"mean of {len(tasks)} task(s) only"
    )
    ax.set_yticks([*rows, *below], [*tasks, overall, *names])
    ax.get_yticklabels()[rows[-1]].set_fontweight("bold")
    ax.set_ylim(below[-1] + 0.6, -0.6)
    ax.set_xlabel("Test AUROC")
    tier, label_mode = table[["tier", "label_mode"]].iloc[0]
    changes = table["protocol"].iloc[0].split("+")[1:]
    caveat = "\nnot the leaderboard's full setting" if leaderboard_obstacle(table) else ""
    n_sessions = summary["n_sessions"].iloc[-1]
    title = f"{regime}: {tier}, {label_mode}, {n_sessions} session(s)"
    ax.set_title("\n".join([title, *changes]) + caveat, fontsize="medium")
    ax.legend(
        loc="upper right", bbox_to_anchor=(1.1, 0), borderaxespad=4.5, ncols=2, fontsize="small"
    )
    return ax


def output_folder(path: FilePath) -> OutputFolder:
    """Return the folder for `write_report`, having checked that the files can be written."""
    names = ["scores.csv", "summary.csv", "scores.png"]
    folder = OutputFolder(path, study="neuroprobe", names=names)
    folder.check()
    return folder


def write_report(scores: pd.DataFrame, folder: OutputFolder) -> None:
    """Write the scores, their means and their figure."""
    from matplotlib.figure import Figure

    regimes = scores["regime"].unique()
    size = (7.5 * len(regimes), 4.2 + 0.28 * scores["task"].nunique())
    figure = Figure(figsize=size, layout="constrained")
    for regime, ax in zip(regimes, figure.subplots(1, len(regimes), squeeze=False)[0], strict=True):
        plot_scores(scores, regime=regime, ax=ax)
    # Only this part is locked, so that several jobs can fill one folder with folds.
    with folder:
        folder.write("scores.csv", scores)
        folder.write("summary.csv", summarize(scores))
        folder.write_with("scores.png", lambda path: figure.savefig(path, dpi=150))
        folder.finish()
