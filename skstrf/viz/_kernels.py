"""Draw kernels over lags."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._inputs import find, find_features
from .._trf import global_field_power, read_kernels
from .._utils import mean_of_scored
from ._common import colour_limits, get_axes, plain, read_mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh
    from matplotlib.lines import Line2D

_MAX_LEGEND = 10
_MAX_TICKS = 16


def plot_kernel(
    kernel: Any,
    *,
    times: Any = None,
    feature: Any = None,
    ch_names: Any = None,
    gfp: bool = True,
    significant: Any = None,
    ax: "Axes | None" = None,
) -> "list[Line2D]":
    """Draw every channel's kernel over lags (a butterfly plot), with the global field power.

    Parameters
    ----------
    kernel : fitted model, list of them, or array
        Anything with ``coef_`` and ``times_``, or a pipeline that ends in it. A
        :class:`~skstrf.PopulationTRF` gives its group kernel. An array is (n_lags,),
        (n_channels, n_lags), (n_channels, n_features, n_lags), or a stack of the last over
        subjects. Lists of models and stacks are averaged, skipping NaN.
    times : array of shape (n_lags,), optional
        The lags in seconds. Needed for arrays.
    feature : int, str or list of them, optional
        Whose kernel to draw, if there are several. A list is summed.
    ch_names : list of str or mne.Info, optional
        Labels of the lines; by default the model's. Up to 10 get colours and a legend.
    gfp : bool, default=True
        Add the standard deviation over channels, if there are two or more.
    significant : GroupResult or boolean array of shape (n_channels, n_lags), optional
        Shade the lags at which any channel is significant.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    list of matplotlib.lines.Line2D
        One line for each channel, then that of the global field power.

    Examples
    --------
    >>> lines = plot_kernel([[0, 2, 1], [0, -1, 0]], times=[0, 0.1, 0.2], ch_names=["Fz", "Oz"])
    >>> [line.get_label() for line in lines]
    ['Fz', 'Oz', 'GFP']
    """
    kernels = read_kernels(kernel, times, subjects_first=False)
    values, lags = mean_of_scored(kernels.of_feature(feature), axis=0), kernels.times
    names = kernels.ch_names if ch_names is None else list(getattr(ch_names, "ch_names", ch_names))
    if names is not None and len(names) != len(values):
        raise ValueError(f"ch_names has {len(names)} names for {len(values)} channels.")
    shaded = read_mask(significant, values.shape).any(axis=0)

    ax = get_axes(ax)
    few = len(values) <= _MAX_LEGEND
    style: dict[str, Any] = {"lw": 1.2} if few else {"lw": 0.6, "color": "C0", "alpha": 0.5}
    ax.axhline(0, color="0.7", lw=0.8, zorder=1)
    if lags[0] < 0 < lags[-1]:
        ax.axvline(0, color="0.7", lw=0.8, zorder=1)
    lines = ax.plot(lags, values.T, **style)
    for line, name in zip(lines, names or (), strict=False):
        line.set_label(plain(name))
    listed: list[Any] = list(lines) if few and names else []
    if gfp and len(values) > 1:
        lines += ax.plot(lags, global_field_power(values), color="k", lw=2, label="GFP")
        listed.append(lines[-1])
    borders = np.r_[lags[0], (lags[1:] + lags[:-1]) / 2, lags[-1]]
    runs = np.flatnonzero(np.diff(np.r_[0, shaded, 0])).reshape(-1, 2)
    spans = [ax.axvspan(*borders[run], color="0.9", lw=0, zorder=0) for run in runs]
    if spans:
        spans[0].set_label("Significant")
        listed.append(spans[0])
    if listed:
        ax.legend(handles=listed, fontsize="small", ncols=1 + len(listed) // 6)
    ax.set(xlabel="Lag (s)", ylabel="Kernel weight")
    ax.margins(x=0)
    return lines


def plot_strf(
    kernel: Any,
    *,
    times: Any = None,
    channels: Any = None,
    features: Any = None,
    frequencies: Any = None,
    cmap: Any = "RdBu_r",
    vmin: float | None = None,
    vmax: float | None = None,
    colorbar: bool = True,
    ax: "Axes | None" = None,
) -> "QuadMesh":
    """Draw a spectro-temporal receptive field: features by lags, as an image.

    Parameters
    ----------
    kernel : fitted model, list of them, or array
        As for :func:`plot_kernel`, except that a 2-D array is (n_features, n_lags).
    times : array of shape (n_lags,), optional
        The lags in seconds. Needed for arrays.
    channels : int, str or list of them, optional
        The channel to draw, or several to average. Needed if there is more than one.
    features : list of int or of str, optional
        The features to draw, from the bottom up; by default all.
    frequencies : array of shape (n_features,), optional
        The centre in Hz of each feature drawn, to label the rows.
    cmap : str or Colormap, default="RdBu_r"
        The colour map.
    vmin, vmax : float, optional
        The ends of the colour scale; by default symmetric about zero.
    colorbar : bool, default=True
        Add a colour bar, which is then the image's ``colorbar`` attribute.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.collections.QuadMesh
        The image, with each cell centred on its lag.

    Examples
    --------
    >>> plot_strf(np.eye(2, 3), times=[0, 0.1, 0.2], frequencies=[250, 1000]).get_array().shape
    (2, 3)
    """
    if times is not None and np.ndim(kernel) == 2:
        kernel = np.asarray(kernel)[None]
    kernels = read_kernels(kernel, times, subjects_first=False)
    values = mean_of_scored(kernels.values, axis=0)
    if channels is None and len(values) > 1:
        raise ValueError(
            f"The kernels have {len(values)} channels. Choose with channels=: an index or a name, "
            "or a list of them to average."
        )
    picks = find(0 if channels is None else channels, kernels.ch_names, len(values), "channel")
    names, count = kernels.feature_names, values.shape[1]
    rows = find_features(range(count) if features is None else features, names, count)
    values = mean_of_scored(values[picks], axis=0)[rows]
    if frequencies is None:
        labels = [plain(row if names is None else names[row]) for row in rows]
    elif np.shape(frequencies) == (len(rows),):
        labels = [f"{f:.0f}" if f >= 100 else f"{f:.3g}" for f in frequencies]
    else:
        raise ValueError(f"frequencies has shape {np.shape(frequencies)} for {len(rows)} features.")

    ax = get_axes(ax)
    vmin, vmax = colour_limits(values, vmin, vmax)
    lags, places = kernels.times, np.arange(len(rows))
    half = np.diff(lags) / 2 if len(lags) > 1 else np.array([0.005])
    borders = np.r_[lags[0] - half[0], lags[:-1] + half[: len(lags) - 1], lags[-1] + half[-1]]
    mesh = ax.pcolormesh(
        borders, np.arange(len(rows) + 1) - 0.5, values, cmap=cmap, vmin=vmin, vmax=vmax
    )
    step = -(-len(rows) // _MAX_TICKS)
    ax.set_yticks(places[::step], labels[::step])
    ax.set(xlabel="Lag (s)", ylabel="Feature" if frequencies is None else "Frequency (Hz)")
    if colorbar:
        ax.figure.colorbar(mesh, ax=ax, label="Kernel weight")
    return mesh
