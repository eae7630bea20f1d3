"""Draw how well models fit RDMs: side by side, and over time."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control

from .._utils import check_choice
from ..rsa import as_floats
from ._common import get_axes, plain, read_mask
from ._curves import check_tested_times, draw_band, mark_stretches, mean_and_margin, time_axis

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from ..rsa import BootstrapResult
    from ..stats import GroupResult

_MEASURES = {
    "spearman": "Spearman's ρ",
    "corr": "Pearson's r",
    "rho-a": "ρ-a",
    "tau-a": "Kendall's τ-a",
    "tau-b": "Kendall's τ-b",
    "kendall": "Kendall's τ-b",
    "cosine": "Cosine",
    "cosine_cov": "Whitened cosine",
    "corr_cov": "Whitened Pearson's r",
}
_CORRECTIONS = {"fdr": "FDR", "bonferroni": "Bonferroni", None: "uncorrected"}
_LEGEND: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
    "title_fontsize": "small",
}
_ROW = 0.055  # the height of a row of marks, as a share of the scores' range


def plot_rsa_comparison(
    result: "BootstrapResult",
    *,
    names: Sequence[Hashable] | None = None,
    sort: bool = False,
    alpha: float = 0.05,
    correction: str | None = "fdr",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each model's score and interval, the noise ceiling, and the tests between models.

    A star marks a score above zero (one-sided). Above the bars, a line runs from a dot over a
    model to a tick over each model that it beats (two-sided).

    Parameters
    ----------
    result : BootstrapResult
        From :func:`skstrf.rsa.bootstrap_test`.
    names : sequence of str, default=None
        The models' names; by default the keys of the dictionary that they were given in.
    sort : bool, default=False
        Put the best model first.
    alpha : float, default=0.05
        The level of the tests.
    correction : {"fdr", "bonferroni", None}, default="fdr"
        For the number of models, and apart from that for the number of pairs. ``"fdr"`` is
        Benjamini and Hochberg's.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> from skstrf.rsa import bootstrap_test
    >>> rng = np.random.default_rng(0)
    >>> models = {"shape": rng.normal(size=190), "colour": rng.normal(size=190)}
    >>> rdms = models["shape"] + rng.normal(size=(8, 190))
    >>> ax = plot_rsa_comparison(bootstrap_test(rdms, models, n_resamples=100, random_state=0))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['shape', 'colour']
    """
    if not hasattr(result, "contrast"):
        raise TypeError(f"result must come from rsa.bootstrap_test; got {type(result).__name__}.")
    check_choice(correction, "correction", _CORRECTIONS)
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1; got {alpha!r}.")
    scores, low, high, pvalues = np.atleast_1d(
        result.statistic, *result.confidence_interval, result.pvalue
    )
    labels = _model_names(result.names if names is None else names, len(scores))
    pairs, differ = np.triu_indices(len(scores), 1), np.zeros((len(scores),) * 2, bool)
    differ[pairs] = _corrected(result.pairwise_pvalue[pairs], correction) <= alpha
    beats = (differ | differ.T) & (scores[:, None] > scores)
    ranking = np.argsort(-scores, kind="stable")
    x = np.argsort(ranking) if sort else np.arange(len(scores))

    ax = get_axes(ax, figsize=(3.8 + 0.5 * len(scores), 4.2))
    bars = ax.bar(x, scores, 0.7, color="C0", alpha=0.75)
    interval = ax.errorbar(x, scores, [scores - low, high - scores], fmt="none", color="black")
    handles: list[Artist | tuple[Artist, ...]] = [interval]
    texts = [f"{100 * result.confidence_level:g}% interval"]
    ax.axhline(0, color="0.3", linewidth=0.6)
    if result.noise_ceiling is not None:
        handles.append(ax.axhspan(*result.noise_ceiling, color="0.85", lw=0, zorder=0))
        texts.append("Noise ceiling")
    reached = np.r_[0, low, high, result.noise_ceiling or ()]
    bottom, top = np.nanmin(reached), np.nanmax(reached)
    row = _ROW * (top - bottom or 1)
    if (positive := _corrected(pvalues, correction) <= alpha).any():
        handles += ax.plot(x[positive], np.full(positive.sum(), bottom - row), "k*")
        texts.append("Above zero")
    winners = [model for model in ranking[::-1] if beats[model].any()]
    for level, model in enumerate(winners, 1):
        y, beaten = top + level * row, x[beats[model]]
        ax.hlines(y, min(*beaten, x[model]), max(*beaten, x[model]), color="black", linewidth=0.9)
        ax.vlines(beaten, y - 0.45 * row, y, color="black", linewidth=0.9)
        dot = ax.plot(x[model], y, "ko-", markersize=4, linewidth=0.9)
    if winners:
        handles, texts = [*handles, *dot], [*texts, "Beats those ticked"]
    ax.set_ylim(bottom - 2 * row, top + (len(winners) + 1) * row)
    ax.set_yticks([y for y in ax.get_yticks() if bottom - row <= y <= top + row / 2])
    crowded = max(map(len, labels)) > 7 and len(bars) > 1
    ax.set_xticks(x)
    ax.set_xticklabels(labels, fontdict={"rotation": 35, "ha": "right"} if crowded else None)
    ax.set(xlim=(-0.6, len(x) - 0.4), ylabel=_MEASURES[result.method])
    ax.spines[["top", "right"]].set_visible(False)
    title = f"p ≤ {alpha:g}, {_CORRECTIONS[correction]}"
    ax.legend(handles, texts, title=title, **_LEGEND)
    return ax


def plot_rsa_time_course(
    scores: ArrayLike,
    times: ArrayLike,
    *,
    names: Sequence[Hashable] | None = None,
    significant: "GroupResult | ArrayLike | None" = None,
    band: str | None = "se",
    time_unit: str = "s",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each model's mean score over time, with a bar under its significant stretches.

    Parameters
    ----------
    scores : array-like of shape (n_subjects, n_models, n_times) or (n_subjects, n_times)
        The subjects' results of :func:`skstrf.rsa.time_resolved`. Put one subject's in a list.
    times : array-like of shape (n_times,)
        In seconds, such as ``epochs.times``.
    names : sequence of str, default=None
        The models' names.
    significant : GroupResult or boolean array, default=None
        :func:`skstrf.stats.group_test` of the same scores, or a mask shaped like one subject's. A
        significant cluster does not show where exactly an effect starts or ends.
    band : {"se", "ci", None}, default="se"
        Shade the standard error over subjects, or the 95% t interval.
    time_unit : {"s", "ms"}, default="s"
        The unit of the time axis.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> scores = np.random.default_rng(0).normal(size=(10, 2, 50))
    >>> ax = plot_rsa_time_course(scores, np.arange(50) / 100, names=["shape", "meaning"])
    >>> ax.get_legend().get_title().get_text()
    'Mean of 10 subjects ± SE'
    """
    values, (x, unit) = as_floats(scores, "scores"), time_axis(times, time_unit)
    if values.ndim not in (2, 3) or values.shape[-1:] != x.shape:
        raise ValueError(
            f"scores must have shape (n_subjects, n_models, {x.size}) or (n_subjects, {x.size}) "
            f"for these times; got {values.shape}. Put one subject in a list, and pick or average "
            "channels first."
        )
    check_tested_times(significant, times)
    masks = read_mask(significant, values.shape[1:]).reshape(-1, len(x))
    values = values.reshape(len(values), -1, len(x))
    labels = _model_names(names, values.shape[1])

    ax = get_axes(ax, figsize=(7.5, 3.6))
    ax.axhline(0, color="0.3", linewidth=0.6)
    if x.min() < 0 < x.max():
        ax.axvline(0, color="0.3", linewidth=0.6)
    lines, n_rows = [], 0
    for curves, mask, label in zip(values.swapaxes(0, 1), masks, labels, strict=True):
        lines.append(draw_band(ax, x, *mean_and_margin(curves, band), label=label))
        n_rows += bool(mark_stretches(ax, x, mask, lines[-1].get_color(), n_rows))
    low, high = ax.get_ylim()
    ax.set_ylim(low - _ROW / 2 * n_rows * (high - low), high)  # room for the bars
    ax.margins(x=0)
    ax.set(xlabel=f"Time ({unit})", ylabel="Similarity of RDMs")
    spread = {"se": " ± SE", "ci": ", 95% interval", None: ""}[band]
    title = f"Mean of {len(values)} subjects{spread}" if len(values) > 1 else None
    ax.legend(lines, labels, title=title, **_LEGEND)
    return ax


def _model_names(names: Sequence[Hashable] | None, n_models: int) -> list[str]:
    if names is None:
        return [f"Model {index}" for index in range(n_models)]
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != n_models:
        raise ValueError(f"There are {len(names)} names for the scores of {n_models} model(s).")
    return [plain(name) for name in names]


def _corrected(pvalues: np.ndarray, correction: str | None) -> np.ndarray:
    pvalues = np.nan_to_num(pvalues, nan=1)
    if correction == "fdr" and len(pvalues) > 1:
        return false_discovery_control(pvalues)
    return pvalues * len(pvalues) if correction else pvalues
