"""Scores over the layers of a model."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._inputs import Labels
from .._utils import mean_of_scored
from ._common import colour_limits, get_axes, plain
from ._curves import time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh


def plot_lag_layer(
    scores: ArrayLike,
    times: ArrayLike | None,
    *,
    layers: Labels | None = None,
    label: str = "Held-out r",
    time_unit: str = "s",
    vmax: float | None = None,
    ax: "Axes | None" = None,
) -> "QuadMesh":
    """Draw how well each layer of a model predicts each lag around a word, with its best lag.

    Parameters
    ----------
    scores : array of shape (n_layers, n_lags) or (n_layers, n_channels, n_lags)
        Channels are averaged, without those that are NaN.
    times : array of shape (n_lags,)
        The lags in seconds from the word's onset, ascending.
    layers : sequence, optional
        The layers' names. By default their numbers from 0.
    label : str, default="Held-out r"
        What the colours show.
    time_unit : {"s", "ms"}, default="s"
        The unit of the time axis.
    vmax : float, optional
        The end of the colour scale, which has 0 in its middle.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.collections.QuadMesh
        The image. A dot marks each layer's largest score, if that is above 0.

    Examples
    --------
    >>> times = np.linspace(-1, 1, 21)
    >>> mesh = plot_lag_layer(np.exp(-((times - [[0.1], [0.2], [0.3]]) ** 2) / 0.1), times)
    """
    values, times = np.asarray(scores, dtype=float), np.asarray(times, dtype=float)
    if values.ndim not in (2, 3) or times.shape != values.shape[-1:] or any(np.diff(times) <= 0):
        raise ValueError(
            "scores must be (n_layers, n_lags) or (n_layers, n_channels, n_lags), and times must "
            f"ascend with one value for each lag; got the shapes {values.shape} and {times.shape}."
        )
    rows = np.arange(len(values))
    if len(layers := rows if layers is None else list(layers)) != len(rows):
        raise ValueError(f"layers has {len(layers)} names, but scores has {len(rows)} layers.")
    values = mean_of_scored(values, axis=1) if values.ndim == 3 else values
    times, unit = time_axis(times, time_unit)
    ax, (low, high) = get_axes(ax), colour_limits(values, None, vmax)
    mesh = ax.pcolormesh(times, rows, values, vmin=low, vmax=high, cmap="RdBu_r", rasterized=True)
    filled = np.nan_to_num(values)
    peaked = filled.max(axis=1) > 0
    ax.plot(times[filled.argmax(axis=1)][peaked], rows[peaked], "o", color="white", mec="black")
    ax.axvline(0, color="black", linewidth=0.8)
    every = -(-len(rows) // 16)
    ax.set_yticks(rows[::every], [plain(layer) for layer in layers[::every]])
    ax.set(xlabel=f"Time from word onset ({unit})", ylabel="Layer")
    ax.figure.colorbar(mesh, ax=ax, label=plain(label))
    return mesh
