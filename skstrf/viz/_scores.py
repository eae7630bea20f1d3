"""Draw scores against penalties, models and decision windows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from .._inputs import find
from .._trf import final_step
from .._utils import mean_of_scored
from ._common import get_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.container import ErrorbarContainer
    from matplotlib.lines import Line2D

_SCORE_NAMES = {"corrcoef": "r", "fve": "R²"}


def plot_alpha_curve(model: Any, *, channels: Any = None, ax: "Axes | None" = None) -> "Line2D":
    """Draw the held-out score against the penalty, and mark the chosen one.

    The band spans one standard error over folds each way. With one alpha for each channel,
    every chosen value is marked.

    Parameters
    ----------
    model : fitted RidgeTRFCV, or a pipeline that ends in one
        The search to draw.
    channels : int, str or list of them, optional
        The channels to average; by default all.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.lines.Line2D
        The curve.
    """
    model = final_step(model)
    scores, alphas = getattr(model, "cv_scores_", None), getattr(model, "alphas_", None)
    if scores is None or alphas is None or scores.shape[1:-1] != (np.size(alphas),):
        raise ValueError(
            f"This {type(model).__name__} holds no search over a single penalty. Pass a fitted "
            "RidgeTRFCV, or draw its cv_scores_ yourself."
        )
    count, names = scores.shape[2], getattr(model, "output_names_", None)
    wanted = range(count) if channels is None else channels
    picks = find(wanted, None if names is None else list(names), count, "channel")
    order = np.argsort(alphas)
    alphas, folds = alphas[order], mean_of_scored(scores[:, order][..., picks], axis=2)
    mean, error = mean_of_scored(folds, axis=0), pd.DataFrame(folds).sem().to_numpy()

    ax = get_axes(ax)
    (line,) = ax.plot(alphas, mean, marker=".")
    ax.fill_between(alphas, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)
    chosen = np.unique(np.broadcast_to(model.alpha_, count)[picks])
    heights = mean[np.searchsorted(alphas, chosen)]
    label = f"Chosen: {chosen[0]:.3g}" if len(chosen) == 1 else "Chosen for a channel"
    ax.plot(chosen, heights, "o", color="k", markerfacecolor="none", markersize=10, label=label)
    if alphas[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=1.0))
    ax.set(xlabel="alpha", ylabel=f"Held-out {_SCORE_NAMES[model.scoring]}")
    ax.legend(frameon=False, fontsize="small")
    return line


def _by_subject(scores: Any, column: str | None, channels: Any) -> tuple[pd.DataFrame, str]:
    """Return subjects by models, averaged over channels, and the name of the values."""
    if isinstance(scores, Mapping):
        shapes = {np.shape(values) for values in scores.values()}
        if len(shapes) != 1 or len(next(iter(shapes))) not in (1, 2):
            raise ValueError(
                "Each model needs scores of one shape, (n_subjects,) or (n_subjects, n_channels); "
                f"got {sorted(shapes)}."
            )
        parts = {name: pd.DataFrame(np.asarray(values)).stack() for name, values in scores.items()}
        column = column or "score"
        scores = pd.concat(parts, names=["model", "subject", "channel"]).reset_index(name=column)
    if not isinstance(scores, pd.DataFrame):
        raise TypeError("scores must be a table from compare_models, or a dict of arrays by model.")
    key = "part" if "part" in scores else "model"
    column = column or ("variance" if key == "part" else "score")
    if missing := {"subject", key, column} - set(scores.columns):
        raise ValueError(f"The table lacks the columns {sorted(missing)}.")
    if channels is not None:
        known = list(scores["channel"].unique())
        wanted = [channels] if np.ndim(channels) == 0 else list(channels)
        if unknown := [channel for channel in wanted if channel not in known]:
            raise ValueError(f"The table has no channels {unknown}; it has {known}.")
        scores = scores[scores["channel"].isin(wanted)]
    means = scores.groupby(["subject", key], observed=True)[column].mean().unstack(key)
    return means[list(scores[key].unique())].dropna(axis=1, how="all"), column


def plot_comparison(
    scores: Any, *, column: str | None = None, channels: Any = None, ax: "Axes | None" = None
) -> "ErrorbarContainer":
    """Draw each subject's score under each model, with the mean and its 95 % t interval.

    The intervals of two scores may overlap though every subject gains: draw ``column="gain"``
    to see the paired difference.

    Parameters
    ----------
    scores : DataFrame or dict
        A table from :func:`~skstrf.stats.compare_models` or
        :func:`~skstrf.stats.partition_variance`, or a dict from model names to arrays of shape
        (n_subjects,) or (n_subjects, n_channels).
    column : str, optional
        What to draw: by default ``"score"``, or ``"variance"`` for a partition.
    channels : label or list of labels, optional
        The channels to average; by default all.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.container.ErrorbarContainer
        The means and their intervals.

    Examples
    --------
    >>> bars = plot_comparison({"envelope": [1.0, 2.0, 3.0], "+ onsets": [2.0, 3.0, 7.0]})
    >>> bars.lines[0].get_ydata().tolist()
    [2.0, 4.0]
    """
    table, column = _by_subject(scores, column, channels)
    if table.empty:
        raise ValueError(f"There is nothing to draw: every {column} is NaN.")
    values, places = table.to_numpy(float), np.arange(table.shape[1])
    margin = table.sem().to_numpy() * stats.t.isf(0.025, table.count() - 1)

    ax = get_axes(ax)
    if column != "score":
        ax.axhline(0, color="0.3", lw=0.8)
    spread = np.linspace(-0.08, 0.08, len(values) + 2)[1:-1]
    ax.plot(places[:, None] + spread, values.T, ".-", color="0.65", lw=0.6, markersize=5)
    bars = ax.errorbar(
        places, mean_of_scored(values, axis=0), margin, fmt="o", color="C3", capsize=5, zorder=3
    )
    labels = [plain(name) for name in table.columns]
    crowded = max(map(len, labels)) * len(labels) > 40
    ax.set_xticks(places, labels, rotation=25 * crowded, ha="right" if crowded else "center")
    ax.set(xlim=(-0.5, len(places) - 0.5), ylabel=f"Held-out {plain(column)}")
    return bars


def plot_attention(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Line2D":
    """Draw the accuracy of attention decoding against the length of the decision window.

    Parameters
    ----------
    table : DataFrame
        The result of :func:`~skstrf.stats.decode_attention`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.lines.Line2D
        The accuracy, in per cent. Below it are chance and the band that is not significant.
    """
    needed = {"window", "accuracy", "chance", "threshold"}
    if missing := needed.difference(getattr(table, "columns", ())):
        raise ValueError(f"table lacks {sorted(missing)}. Pass the result of decode_attention.")
    if table["window"].duplicated().any():
        raise ValueError("table lists a window twice. Draw one subject at a time.")
    table = table.sort_values("window")
    windows, chance = table["window"].to_numpy(), 100 * table["chance"].to_numpy()

    ax = get_axes(ax)
    (line,) = ax.plot(windows, 100 * table["accuracy"].to_numpy(), "o-", label="Accuracy")
    ax.plot(windows, chance, "--", color="0.3", label="Chance")
    if table["threshold"].notna().any():
        top = 100 * table["threshold"].to_numpy()
        ax.fill_between(windows, chance, top, color="0.88", lw=0, label="Not significant")
    ax.set(xscale="log", xlabel="Decision window (s)", ylabel="Correct decisions (%)")
    ax.set_xticks(windows, [f"{window:.3g}" for window in windows])
    ax.set_xticks([], minor=True)
    ax.legend(frameon=False, fontsize="small")
    return line
