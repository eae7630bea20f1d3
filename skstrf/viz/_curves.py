"""Draw curves over time, with error bands and significant stretches."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from .._utils import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.patches import Rectangle
    from matplotlib.typing import ColorType

_PER_SECOND = {"s": 1, "ms": 1000}
# The upper tail outside a 95 % interval.
_TAIL = 0.025
# The height of one row of bars, as a share of the axes.
_ROW = 0.022


def time_axis(times: ArrayLike | None, time_unit: str) -> tuple[np.ndarray, str]:
    """Convert seconds to ``time_unit``, and return that too."""
    unit = check_choice(time_unit, "time_unit", _PER_SECOND)
    return np.asarray(times, dtype=float) * _PER_SECOND[unit], unit


def check_tested_times(significant: Any, times: Any) -> None:
    """Refuse a test's result that would mark the wrong stretches of ``times``."""
    tested = getattr(significant, "times", None)
    if tested is not None and not (len(tested) == len(times) and np.allclose(tested, times)):
        raise ValueError("significant was tested at other times than these.")


def mean_and_margin(values: np.ndarray, band: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over rows, and its standard error or half its 95 % t interval.

    NaN is skipped. The margin is NaN without a ``band``, or for fewer than two values.
    """
    check_choice(band, "band", ("se", "ci", None))
    table = pd.DataFrame(values)
    reach = stats.t.isf(_TAIL, table.count() - 1) if band == "ci" else 1 if band else np.nan
    return table.mean().to_numpy(), table.sem().to_numpy() * reach


def posterior_margin(std: np.ndarray, band: str | None) -> np.ndarray:
    """Return the same margin for a normal posterior."""
    return std * (stats.norm.isf(_TAIL) if band == "ci" else 1 if band else np.nan)


def draw_band(
    ax: "Axes",
    x: np.ndarray,
    mean: np.ndarray,
    margin: np.ndarray | None,
    *,
    ceiling: float = np.inf,
    **style: Any,
) -> "Line2D":
    """Draw a line, in a band of its colour that reaches ``margin`` each way. Returns the line."""
    (line,) = ax.plot(x, mean, **style)
    if margin is not None and np.isfinite(margin).any():
        top = np.minimum(mean + margin, ceiling)
        ax.fill_between(x, mean - margin, top, color=line.get_color(), alpha=0.2, lw=0)
    return line


def mark_stretches(
    ax: "Axes", x: np.ndarray, mask: np.ndarray, color: "ColorType | None" = None, row: int = 0
) -> "list[Rectangle]":
    """Mark each run of ``mask``: in grey behind everything, or as a bar of ``color`` in ``row``."""
    borders = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
    runs = np.flatnonzero(np.diff(np.r_[0, mask, 0])).reshape(-1, 2)
    style: dict[str, Any] = {"color": "0.9", "zorder": 0}
    if color is not None:
        style = {"color": color, "ymin": _ROW * (row + 0.4), "ymax": _ROW * (row + 1.1)}
    spans = [ax.axvspan(*borders[run], lw=0, **style) for run in runs]
    if spans and color is None:
        spans[0].set_label("Significant")
    return spans


def update_legend(ax: "Axes", **options: Any) -> None:
    """List what is labelled in ``ax``, each label once however often it was drawn."""
    handles, labels = ax.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        ax.legend(entries.values(), entries.keys(), fontsize="small", **options)
