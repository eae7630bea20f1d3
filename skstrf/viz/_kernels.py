"""Draw kernels over lags."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._inputs import Labels, Selection, Sensors, find_features, split_subjects
from .._trf import Kernels, KernelsLike, final_step, global_field_power, holds_models, read_kernels
from .._utils import mean_of_scored
from ._common import colour_limits, get_axes, plain, read_mask
from ._curves import (
    check_tested_times,
    draw_band,
    mark_stretches,
    mean_and_margin,
    posterior_margin,
    time_axis,
    update_legend,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh
    from matplotlib.colors import Colormap
    from matplotlib.lines import Line2D

    from ..stats import GroupResult

#: What is significant: the result of a test, or a boolean mask.
Marks: TypeAlias = "GroupResult | ArrayLike"

_MAX_LEGEND = 10
_MAX_TICKS = 16


def _lag_axes(ax: "Axes | None", lags: np.ndarray, unit: str) -> "Axes":
    """Return labelled axes with lines through zero."""
    ax = get_axes(ax)
    ax.axhline(0, color="0.7", lw=0.8, zorder=1)
    if lags[0] < 0 < lags[-1]:
        ax.axvline(0, color="0.7", lw=0.8, zorder=1)
    ax.set(xlabel=f"Lag ({unit})", ylabel="Kernel weight")
    ax.margins(x=0)
    return ax


def _significant_lags(significant: Any, kernels: Kernels, picks: list[int]) -> Any:
    """Return the lags at which a picked channel is significant, or a single tested curve is."""
    check_tested_times(significant, kernels.times)
    n_channels, n_lags = kernels.values.shape[1], len(kernels.times)
    single = np.shape(getattr(significant, "significant", significant)) in [(n_lags,), (1, n_lags)]
    if single and getattr(significant, "ch_names", None) is None:
        return read_mask(np.ravel(getattr(significant, "significant", significant)), (n_lags,))
    return read_mask(significant, (n_channels, n_lags), kernels.ch_names, picks).any(axis=0)


def plot_kernel(
    kernel: KernelsLike,
    *,
    times: ArrayLike | None = None,
    feature: Selection | None = None,
    channels: Selection | None = None,
    ch_names: Sensors | None = None,
    gfp: bool = True,
    significant: "Marks | None" = None,
    time_unit: str = "s",
    ax: "Axes | None" = None,
) -> "list[Line2D]":
    """Draw every channel's kernel over lags (a butterfly plot), with the global field power.

    If a model has ``coef_std_``, up to 10 channels get its 95 % interval as a band. For the band
    of a mean over subjects, use :func:`plot_group_kernel`.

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
    channels : int, str or list of them, optional
        The channels to draw; by default all.
    ch_names : list of str or mne.Info, optional
        Labels of the lines; by default the model's. Up to 10 get colours and a legend.
    gfp : bool, default=True
        Add the standard deviation over the channels drawn, if there are two or more. The
        components of a CCA get none.
    significant : GroupResult or boolean array of shape (n_channels, n_lags), optional
        Shade the lags at which any channel that is drawn is significant.
    time_unit : {"s", "ms"}, default="s"
        The unit of the axis.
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
    kernels = read_kernels(kernel, times, subjects_first=False, ch_names=ch_names)
    picks, (lags, unit) = kernels.find_channels(channels), time_axis(kernels.times, time_unit)
    values = mean_of_scored(kernels.of_feature(feature), axis=0)[picks]
    std, shaded = kernels.std_of_feature(feature), _significant_lags(significant, kernels, picks)

    ax, lines = _lag_axes(ax, lags, unit), []
    few = len(values) <= _MAX_LEGEND
    style: dict[str, Any] = {"lw": 1.2} if few else {"lw": 0.6, "color": "C0", "alpha": 0.5}
    for pick, curve in zip(picks, values, strict=True):
        margin = posterior_margin(std[0, pick], "ci") if few and std is not None else None
        label = plain(kernels.ch_names[pick]) if kernels.ch_names else None
        lines.append(draw_band(ax, lags, curve, margin, label=label, **style))
    if few and std is not None:
        ax.set_ylabel("Kernel weight (± 95 % interval)")
    listed: list[Any] = list(lines) if few and kernels.ch_names else []
    if gfp and len(values) > 1 and not hasattr(final_step(kernel), "responses_"):
        lines += ax.plot(lags, global_field_power(values), color="k", lw=2, label="GFP")
        listed.append(lines[-1])
    if listed := listed + mark_stretches(ax, lags, shaded)[:1]:
        ax.legend(handles=listed, fontsize="small", ncols=1 + len(listed) // 6)
    return lines


def plot_group_kernel(
    kernels: KernelsLike | Mapping[str, KernelsLike],
    *,
    channels: Selection | None = None,
    feature: Selection | None = None,
    groups: Labels | Mapping[Any, Hashable] | None = None,
    band: str | None = "se",
    significant: "Marks | Mapping[Any, Marks] | None" = None,
    label: str | None = None,
    times: ArrayLike | None = None,
    ch_names: Sensors | None = None,
    time_unit: str = "s",
    ax: "Axes | None" = None,
) -> "list[Line2D]":
    """Draw the mean kernel over subjects with its error band, for one or several conditions.

    The bands of two conditions in the same subjects may overlap though every subject differs
    alike. To show where they differ, pass the paired test as ``significant``.

    Parameters
    ----------
    kernels : list or dict of fitted models, array, or dict of those by condition
        One model for each subject. An array is (n_subjects, n_lags), (n_subjects, n_channels,
        n_lags) or a stack of ``coef_``. A single model gets a band if it has ``coef_std_``.
    channels : int, str or list of them, optional
        The channels to average within each subject. Needed if there is more than one.
    feature : int, str or list of them, optional
        Whose kernel to draw, if there are several. A list is summed.
    groups : Series, dict or list, optional
        A label for each subject, matched as a design is in :func:`~skstrf.stats.group_test`.
        Each group gets a line.
    band : {"se", "ci", None}, default="se"
        One standard error over subjects each way, the 95 % t interval, or no band.
    significant : GroupResult, boolean array, or dict of them, optional
        Shade the lags at which any of ``channels`` is significant. An array is (n_channels,
        n_lags) or (n_lags,). A dict by condition or group gives a bar in the colour of each line.
    label : str, optional
        The name in the legend, for drawing several features into one ``ax``.
    times : array of shape (n_lags,), optional
        The lags in seconds. Needed for arrays.
    ch_names : list of str or mne.Info, optional
        The names of the channels, if the kernels have none.
    time_unit : {"s", "ms"}, default="s"
        The unit of the axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    list of matplotlib.lines.Line2D
        One line for each condition and group.

    Examples
    --------
    >>> kernels = {"attended": [[0, 2, 1], [0, 4, 1]], "ignored": [[0, 1, 0], [0, 1, 1]]}
    >>> lines = plot_group_kernel(kernels, times=[0, 0.1, 0.2], time_unit="ms")
    >>> lines[0].get_label(), lines[0].get_xydata().tolist()
    ('attended (n = 2)', [[0.0, 0.0], [100.0, 3.0], [200.0, 1.0]])
    """
    curves = {}
    conditions: Mapping = {None: kernels}
    # A dict of models is by subject; any other dict is by condition.
    if isinstance(kernels, Mapping) and not holds_models(kernels):
        conditions = kernels
    for condition, source in conditions.items():
        read = read_kernels(source, times, subjects_first=True, ch_names=ch_names)
        picks, std = _chosen_channels(read, channels), read.std_of_feature(feature)
        values = mean_of_scored(read.of_feature(feature)[:, picks], axis=1)
        members: dict[Any, Any] = {None: slice(None)}
        if groups is not None:
            members = split_subjects(groups, read.subjects, len(values))
        for group, rows in members.items():
            mean, margin = mean_and_margin(values[rows], band)
            if std is not None:
                margin = posterior_margin(std[0, picks].mean(axis=0), band)
            count = np.sum(~np.isnan(values[rows]).all(axis=1))
            name = ", ".join(plain(n) for n in (label, condition, group) if n is not None)
            name = f"{name or 'Mean'} (n = {count})" if len(values) > 1 else name
            key = group if condition is None else condition if group is None else (condition, group)
            marks = significant.get(key) if isinstance(significant, Mapping) else None
            bar = _significant_lags(marks, read, picks)
            curves[key] = (time_axis(read.times, time_unit)[0], mean, margin, name, bar)
    if not curves:
        raise ValueError("kernels is an empty dict: there is nothing to draw.")
    if isinstance(significant, Mapping) and (
        unknown := [k for k in significant if k not in curves]
    ):
        raise ValueError(f"significant has {unknown}, but the lines are {list(curves)}.")
    shaded = _significant_lags(
        None if isinstance(significant, Mapping) else significant, read, picks
    )

    lags, unit = time_axis(read.times, time_unit)
    ax, lines = _lag_axes(ax, lags, unit), []
    for own_lags, mean, margin, name, bar in curves.values():
        row = sum(not str(line.get_label()).startswith("_") for line in ax.lines)
        lines.append(draw_band(ax, own_lags, mean, margin, label=name or None))
        mark_stretches(ax, own_lags, bar, color=lines[-1].get_color(), row=row)
    mark_stretches(ax, lags, shaded)
    if band and any(np.isfinite(curve[2]).any() for curve in curves.values()):
        spread = "SE" if std is None else "SD"
        ax.set_ylabel(f"Kernel weight (± {spread if band == 'se' else '95 % interval'})")
    update_legend(ax)
    return lines


def _chosen_channels(kernels: Kernels, channels: Selection | None) -> list[int]:
    """Return the channels to average, which must be named if there are several."""
    if channels is None and (count := kernels.values.shape[1]) > 1:
        raise ValueError(
            f"The kernels have {count} channels. Choose with channels=: an index or a name, or a "
            "list of them to average."
        )
    return kernels.find_channels(channels)


def plot_strf(
    kernel: KernelsLike,
    *,
    times: ArrayLike | None = None,
    channels: Selection | None = None,
    features: Selection | None = None,
    frequencies: Sequence[float] | np.ndarray | None = None,
    time_unit: str = "s",
    cmap: "str | Colormap" = "RdBu_r",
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
    time_unit : {"s", "ms"}, default="s"
        The unit of the axis.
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
    if times is not None and np.asarray(kernel).ndim == 2:
        kernel = np.asarray(kernel)[None]
    kernels = read_kernels(kernel, times, subjects_first=False)
    values = mean_of_scored(kernels.values, axis=0)
    picks, (lags, unit) = _chosen_channels(kernels, channels), time_axis(kernels.times, time_unit)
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
    places = np.arange(len(rows))
    half = np.diff(lags) / 2 if len(lags) > 1 else np.array([0.005])
    borders = np.r_[lags[0] - half[0], lags[:-1] + half[: len(lags) - 1], lags[-1] + half[-1]]
    mesh = ax.pcolormesh(
        borders, np.arange(len(rows) + 1) - 0.5, values, cmap=cmap, vmin=vmin, vmax=vmax
    )
    step = -(-len(rows) // _MAX_TICKS)
    ax.set_yticks(places[::step], labels[::step])
    ax.set(xlabel=f"Lag ({unit})", ylabel="Feature" if frequencies is None else "Frequency (Hz)")
    if colorbar:
        ax.figure.colorbar(mesh, ax=ax, label="Kernel weight")
    return mesh
