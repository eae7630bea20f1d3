"""Draw scores against penalties and decision windows."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._inputs import Selection, find
from .._trf import final_step
from .._utils import mean_of_scored
from ._common import get_axes, plain
from ._curves import draw_band, mean_and_margin, update_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from sklearn.base import BaseEstimator

_SCORE_NAMES = {"corrcoef": "r", "fve": "R²"}


def plot_alpha_curve(
    model: "BaseEstimator", *, channels: Selection | None = None, ax: "Axes | None" = None
) -> "Line2D":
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
    mean, error = mean_and_margin(folds, "se")

    ax = get_axes(ax)
    line = draw_band(ax, alphas, mean, error, marker=".")
    chosen = np.unique(np.broadcast_to(model.alpha_, count)[picks])
    heights = mean[np.searchsorted(alphas, chosen)]
    label = f"Chosen: {chosen[0]:.3g}" if len(chosen) == 1 else "Chosen for a channel"
    ax.plot(chosen, heights, "o", color="k", markerfacecolor="none", markersize=10, label=label)
    if alphas[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=1.0))
    ax.set(xlabel="alpha", ylabel=f"Held-out {_SCORE_NAMES[model.scoring or 'fve']}")
    ax.legend(frameon=False, fontsize="small")
    return line


def _by_window(table: Any) -> pd.DataFrame:
    """Return accuracy, chance and threshold in per cent, as subjects by (measure, window)."""
    if isinstance(table, list | tuple | Mapping):
        tables = dict(table if isinstance(table, Mapping) else enumerate(table))
        if tables and all(isinstance(own, pd.DataFrame) for own in tables.values()):
            table = pd.concat([own.assign(subject=k) for k, own in enumerate(tables.values())])
    measures = ["accuracy", "chance", "threshold"]
    if missing := {"window", *measures}.difference(getattr(table, "columns", ())):
        raise ValueError(f"table lacks {sorted(missing)}. Pass the result of decode_attention.")
    table = table if "subject" in table else table.assign(subject=0)
    if table.duplicated(["subject", "window"]).any():
        raise ValueError(
            "table lists a window twice. For a group, add a 'subject' column or pass a dict of "
            "tables. Draw models one at a time, with label=."
        )
    return 100 * table.pivot(index="subject", columns="window", values=measures).astype(float)


def plot_attention(
    table: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame],
    *,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Line2D":
    """Draw the accuracy of decoding against the length of the decision window.

    One subject is drawn with the accuracies that are not significant. A group is drawn as thin
    lines, with their mean and its 95 % t interval.

    Parameters
    ----------
    table : DataFrame, or list or dict of them
        The result of :func:`~skstrf.stats.decode_attention` or
        :func:`~skstrf.stats.match_mismatch`. For a group, one for each subject, or one with a
        ``subject`` column.
    label : str, optional
        The name in the legend, for drawing several models into one ``ax``.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.lines.Line2D
        The accuracy or its mean, in per cent.
    """
    wide = _by_window(table)
    windows, accuracy = wide["accuracy"].columns.to_numpy(float), wide["accuracy"].to_numpy()
    chance, top = (wide[name].mean().to_numpy() for name in ("chance", "threshold"))
    name = plain("Accuracy" if label is None else label)

    ax = get_axes(ax)
    name = f"{name} (n = {len(wide)})" if len(wide) > 1 else name
    mean, margin = mean_and_margin(accuracy, "ci")
    line = draw_band(ax, windows, mean, margin, ceiling=100, marker="o", label=name)
    ax.plot(windows, chance, "--", color="0.3", label="Chance")
    if len(wide) > 1:
        ax.plot(windows, accuracy.T, color=line.get_color(), lw=0.5, alpha=0.35, zorder=1)
    elif not np.isnan(top).all():
        ax.fill_between(windows, chance, top, color="0.88", lw=0, label="Not significant")
    ax.set(xscale="log", xlabel="Decision window (s)", ylabel="Correct decisions (%)")
    ax.set_xticks(windows, [f"{window:.3g}" for window in windows])
    ax.set_xticks([], minor=True)
    update_legend(ax, frameon=False)
    return line
