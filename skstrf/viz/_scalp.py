"""Draw scores and kernels on the scalp, and hand kernels to MNE."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._inputs import Selection, Sensors, check_positions, check_rate, read_info, read_values
from .._trf import KernelsLike, global_field_power, is_pooled, read_kernels
from .._utils import check_positive, mean_of_scored
from ._common import colour_limits, get_axes, read_mask
from ._curves import check_tested_times, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.image import AxesImage
    from mne import Evoked, Info

    from ..stats import GroupResult
    from ._common import ChannelResult

_MARKER = {"marker": "o", "markerfacecolor": "w", "markeredgecolor": "k"}


def _merge_pairs(
    values: np.ndarray, mask: np.ndarray, info: "Info", *, rms: bool
) -> "tuple[np.ndarray, np.ndarray, Info]":
    """Give each pair of planar gradiometers one value: their mean, or root mean square.

    MNE would merge them itself, but always by the latter, which makes a negative score positive,
    and only if no channel is missing. So it is given the pairs as magnetometers.
    """
    import mne

    if set(info.get_channel_types()) != {"grad"}:
        return values, mask, info
    sites: dict[Any, list[int]] = {}
    for index, channel in enumerate(info["chs"]):
        name = channel["ch_name"]
        is_vectorview = re.fullmatch(r"MEG ?\d{3}[23]", name)
        site = name[:-1] if is_vectorview else tuple(channel["loc"][:3].round(4))
        sites.setdefault(site, []).append(index)
    pairs = list(sites.values())
    merged = np.array([mean_of_scored(values[pair] ** (1 + rms), axis=0) for pair in pairs])
    info = mne.pick_info(info, [pair[0] for pair in pairs], verbose="error")
    info.set_channel_types(dict.fromkeys(info.ch_names, "mag"), on_unit_change="ignore")
    return merged**0.5 if rms else merged, np.array([mask[p].any(axis=0) for p in pairs]), info


def _draw(
    values: np.ndarray,
    info: "Info",
    mask: np.ndarray,
    cmap: "str | Colormap",
    limits: tuple[float, float],
    ax: "Axes",
) -> "AxesImage":
    """Draw one map. A channel that is NaN is left out, not drawn as zero."""
    import mne

    kept = np.flatnonzero(~np.isnan(values))
    if len(kept) < 3:
        raise ValueError(f"A scalp map needs 3 or more measured channels; got {len(kept)}.")
    info = mne.pick_info(info, kept, verbose="error")
    info["bads"] = []
    check_positions(info)
    # Between and beyond a few electrodes, cubic interpolation invents peaks of either sign.
    sparse = len(kept) < 16
    with mne.use_log_level("error"):
        image, _ = mne.viz.plot_topomap(
            values[kept],
            info,
            mask=mask[kept],
            # Many large dots would hide the map.
            mask_params=_MARKER
            | {"markersize": min(4, 24 / len(mask) ** 0.5), "markeredgewidth": 0.4},
            cmap=cmap,
            vlim=limits,
            contours=0,
            res=128,
            extrapolate="local" if sparse else "auto",
            image_interp="linear" if sparse else "cubic",
            axes=ax,
            show=False,
        )
    return image


def plot_topomap(
    values: "ArrayLike | ChannelResult",
    info: Sensors,
    *,
    significant: "ArrayLike | ChannelResult | None" = None,
    label: str | None = None,
    cmap: "str | Colormap" = "RdBu_r",
    vmin: float | None = None,
    vmax: float | None = None,
    colorbar: bool = True,
    ax: "Axes | None" = None,
) -> "AxesImage":
    """Draw one score for each channel on the scalp, and mark the significant channels.

    Parameters
    ----------
    values : array, Series, DataFrame or the result of a test
        Shape (n_channels,), or (n_subjects, n_channels) to average. Channels that are NaN are
        left out. A table from :func:`~skstrf.stats.compare_models` stands for its gains. The
        result of :func:`~skstrf.stats.group_test` or :func:`~skstrf.stats.permutation_test`
        gives its estimate, F or score, and ``significant`` too. Gradiometers are drawn as the mean
        of each pair.
    info : mne.Info or list of str
        The channels with their positions, or their 10-05 names. Named values are matched by
        name; others must be in this order.
    significant : the result of a test, or boolean array of shape (n_channels,), optional
        The channels to mark with a white dot.
    label : str, optional
        The label of the colour bar.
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
    matplotlib.image.AxesImage
        The map.

    Examples
    --------
    >>> image = plot_topomap([0.1, 0.2, 0.0, 0.05], ["Fz", "C3", "C4", "Oz"], label="r")
    >>> [float(limit) for limit in image.get_clim()]
    [-0.2, 0.2]
    """
    if hasattr(values, "pvalue") and hasattr(values, "statistic") and hasattr(values, "ch_names"):
        significant = values if significant is None else significant
        estimate = getattr(values, "estimate", None)
        scores = np.asarray(values.statistic if estimate is None else estimate)
        names = values.ch_names
        if scores.ndim == 2:
            raise ValueError("This test is over lags too. Draw it with plot_kernel_topomap.")
    else:
        scores, names = read_values(
            values.to_frame().T if isinstance(values, pd.Series) else values
        )
    if scores.ndim not in (1, 2):
        raise ValueError(
            f"values has shape {scores.shape}, not (n_channels,) or (n_subjects, n_channels)."
        )
    scores = mean_of_scored(np.atleast_2d(scores), axis=0)
    info = read_info(info, len(scores), names)
    mask = read_mask(significant, scores.shape, info.ch_names)
    scores, mask, info = _merge_pairs(scores, mask, info, rms=False)
    ax = get_axes(ax, figsize=(4, 3.2))
    image = _draw(scores, info, mask, cmap, colour_limits(scores, vmin, vmax), ax)
    if colorbar:
        ax.figure.colorbar(image, ax=ax, label=label, shrink=0.7)
    return image


def plot_kernel_topomap(
    kernel: KernelsLike,
    info: Sensors,
    *,
    latencies: float | Sequence[float] | None = None,
    times: ArrayLike | None = None,
    feature: Selection | None = None,
    significant: "GroupResult | ArrayLike | None" = None,
    time_unit: str = "s",
    cmap: "str | Colormap" = "RdBu_r",
    vmin: float | None = None,
    vmax: float | None = None,
    colorbar: bool = True,
    ax: "Axes | Sequence[Axes] | None" = None,
) -> "list[AxesImage]":
    """Draw a kernel on the scalp at chosen lags, on one colour scale.

    Planar gradiometers are drawn as the root mean square of each pair, as in MNE.

    Parameters
    ----------
    kernel : fitted model, list of them, or array
        As for :func:`plot_kernel`.
    info : mne.Info or list of str
        As for :func:`plot_topomap`.
    latencies : float or list of float, optional
        The lags to draw in seconds, each rounded to the nearest sample; by default the peak of
        the global field power.
    times : array of shape (n_lags,), optional
        All lags in seconds. Needed for arrays.
    feature : int, str or list of them, optional
        Whose kernel to draw, if there are several. A list is summed.
    significant : GroupResult or boolean array of shape (n_channels, n_lags), optional
        Mark the channels that are significant at each lag.
    time_unit : {"s", "ms"}, default="s"
        The unit of the titles. ``latencies`` are in seconds either way.
    cmap, vmin, vmax, colorbar
        As for :func:`plot_topomap`.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        One for each latency; by default a row in a new figure.

    Returns
    -------
    list of matplotlib.image.AxesImage
        One map for each latency.
    """
    kernels = read_kernels(kernel, times, subjects_first=False)
    values, lags = mean_of_scored(kernels.of_feature(feature), axis=0), kernels.times
    check_rate(info, lags)
    check_tested_times(significant, lags)
    info, (shown, unit) = read_info(info, len(values), kernels.ch_names), time_axis(lags, time_unit)
    mask = read_mask(significant, values.shape, info.ch_names)
    if latencies is None:
        latencies = lags[np.nanargmax(global_field_power(values))]
    wanted = np.ravel(latencies).astype(float)
    distances = np.abs(wanted[:, None] - lags)
    reach = np.diff(lags).max(initial=1e-9) / 2 + 1e-9
    if not (wanted.size and (distances.min(axis=1) <= reach).all()):
        raise ValueError(
            f"latencies must be seconds from {lags[0]:g} to {lags[-1]:g}; got {wanted.tolist()}."
        )
    columns = distances.argmin(axis=1)
    values, mask, info = _merge_pairs(values, mask, info, rms=True)
    if ax is None:
        import matplotlib.pyplot as plt

        size = (2 * len(columns) + 1.2, 2.4)
        ax = plt.subplots(ncols=len(columns), figsize=size, layout="constrained")[1]
    axes = np.asarray(ax).ravel()
    if len(axes) != len(columns):
        raise ValueError(f"ax has {len(axes)} axes for {len(columns)} latencies.")
    limits, images = colour_limits(values[:, columns], vmin, vmax), []
    for panel, column in zip(axes, columns, strict=True):
        images.append(_draw(values[:, column], info, mask[:, column], cmap, limits, panel))
        panel.set_title(f"{round(shown[column], 4 if unit == 's' else 0):g} {unit}")
    if colorbar:
        axes[-1].figure.colorbar(images[-1], ax=list(axes), label="Kernel weight", shrink=0.7)
    return images


def to_evoked(
    kernel: KernelsLike,
    info: Sensors,
    *,
    times: ArrayLike | None = None,
    feature: Selection | None = None,
    scale: float = 1.0,
) -> "Evoked":
    """Convert one feature's kernel to an :class:`mne.Evoked`, whose times are the lags.

    Parameters
    ----------
    kernel : fitted model, list of them, or array
        As for :func:`plot_kernel`. The number of subjects becomes ``nave``.
    info : mne.Info or list of str
        The channels, or their 10-05 names. Types and positions are kept, and for one subject's
        kernel the bad channels too. The sampling rate is the kernel's; another in ``info`` gives a
        warning, unless it is at least twice as high. Channels that are NaN become zero and bad.
    times : array of shape (n_lags,), optional
        The lags in seconds. Needed for arrays.
    feature : int, str or list of them, optional
        Whose kernel to convert, if there are several. A list is summed.
    scale : float, default=1.0
        Multiplies the kernel. MNE expects volts, so pass 1e-6 if ``y`` was in microvolts.

    Returns
    -------
    mne.EvokedArray
        A copy of the kernel.

    Examples
    --------
    >>> evoked = to_evoked([[0, 2, 1], [0, -1, 0]], ["Fz", "Oz"], times=[-0.01, 0, 0.01])
    >>> evoked.info["sfreq"], evoked.times.tolist()
    (100.0, [-0.01, 0.0, 0.01])
    """
    import mne

    kernels = read_kernels(kernel, times, subjects_first=False)
    values = mean_of_scored(kernels.of_feature(feature), axis=0) * check_positive(scale, "scale")
    check_rate(info, kernels.times)
    info, lags = read_info(info, len(values), kernels.ch_names), kernels.times
    sfreq = float(f"{(len(lags) - 1) / np.ptp(lags):.12g}") if len(lags) > 1 else info["sfreq"]
    if not np.allclose(lags * sfreq, round(lags[0] * sfreq) + np.arange(len(lags)), atol=1e-3):
        raise ValueError("MNE needs times that are successive multiples of one sampling interval.")
    # An Info's sampling rate cannot be set, so the channels move to a new one.
    fresh = mne.create_info(info.ch_names, sfreq, info.get_channel_types())
    if (montage := info.get_montage()) is not None:
        fresh.set_montage(montage, on_missing="ignore", verbose="error")
    for new, old in zip(fresh["chs"], info["chs"], strict=True):
        new.update(old)
    fresh["dev_head_t"] = info["dev_head_t"]
    lost = np.isnan(values).any(axis=1)
    # An Info comes from one recording, whose bad channels are not those of a group.
    marked = [] if len(kernels.values) > 1 or is_pooled(kernel) else info["bads"]
    fresh["bads"] = [n for n, bad in zip(info.ch_names, lost, strict=True) if bad or n in marked]
    return mne.EvokedArray(
        np.nan_to_num(values),
        fresh,
        tmin=lags[0],
        comment="TRF" if feature is None else f"TRF {feature}",
        nave=len(kernels.values),
        verbose="error",
    )
