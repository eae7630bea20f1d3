"""Draw the subjects' scores under several models, with their tests."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._inputs import Selection, find
from ._common import get_axes, plain
from ._curves import mean_and_margin

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.container import ErrorbarContainer

    from ..stats import GroupResult


def _like(first: Any, values: Any) -> np.ndarray:
    """Return an array, in the order of ``first`` along each axis where both have its labels."""
    array = np.asarray(values)
    axes = (getattr(table, "axes", []) for table in (first, values))
    for axis, (wanted, given) in enumerate(zip(*axes, strict=False)):
        if given.is_unique and set(given) == set(wanted):
            array = array.take(given.get_indexer(wanted), axis)
    return array


def _by_subject(scores: Any, column: str | None, channels: Any) -> tuple[pd.DataFrame, str]:
    """Return subjects by models, averaged over channels, and the name of the values."""
    if isinstance(scores, Mapping):
        shapes = {np.shape(values) for values in scores.values()}
        if len(shapes) != 1 or len(next(iter(shapes))) not in (1, 2):
            raise ValueError(
                "Each model needs scores of one shape, (n_subjects,) or (n_subjects, n_channels); "
                f"got {sorted(shapes)}."
            )
        first = next(iter(scores.values()))
        parts = {name: pd.DataFrame(_like(first, own)).stack() for name, own in scores.items()}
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


def _pvalue_text(result: Any, channels: Selection | None) -> str:
    """State a test's p-value, or the smallest among the channels drawn."""
    pvalues = np.atleast_1d(np.asarray(getattr(result, "pvalue", result), dtype=float))
    name = "p" if pvalues.size == 1 else "smallest p"
    if pvalues.size > 1:
        name = name if getattr(result, "correction", None) else "smallest uncorrected p"
        if channels is not None:
            names = getattr(result, "ch_names", None)
            pvalues = pvalues[find(channels, names, len(pvalues), "channel")]
    smallest = np.fmin.reduce(pvalues, axis=None)
    if not 0 <= smallest <= 1:
        raise ValueError(f"significant must hold tests' results or p-values; got {smallest}.")
    return f"{name} < 0.001" if smallest < 0.001 else f"{name} = {smallest:.3f}"


def _read_tests(
    significant: Any, scores: Any, models: list[Hashable], column: str, channels: Selection | None
) -> list[tuple[int, int, str]]:
    """Return the places of the baseline and model of each test, and its text.

    A test of one column alone has the same place twice.
    """
    baselines = {}
    if isinstance(scores, pd.DataFrame) and {"model", "baseline"} <= set(scores.columns):
        baselines = dict(scores[["model", "baseline"]].dropna().to_numpy())
    if not isinstance(significant, Mapping):
        candidates = [model for model in models if model in baselines] or models
        if len(candidates) > 1:
            raise ValueError(f"significant must be a dict from some of {models} to their tests.")
        significant = {candidates[0]: significant}
    tests = []
    for key, result in significant.items():
        other = baselines.get(key) if column == "score" else None
        pair = key if isinstance(key, tuple) else (other if other in models else key, key)
        if len(pair) != 2 or any(name not in models for name in pair):
            raise ValueError(f"significant has {key!r}, but the models drawn are {models}.")
        left, right = sorted(models.index(name) for name in pair)
        tests.append((left, right, _pvalue_text(result, channels)))
    return tests


def _draw_tests(ax: "Axes", tests: list[tuple[int, int, str]]) -> None:
    """Write each p-value above the data, on a bracket if it compares two models."""
    low, high = ax.get_ylim()
    step = 0.09 * (high - low)
    taken: list[tuple[int, int, int]] = []
    for left, right, text in sorted(tests, key=lambda test: test[1] - test[0]):
        level = 1 + max((at for a, b, at in taken if a <= right and left <= b), default=-1)
        taken.append((left, right, level))
        height = high + step * level
        if left < right:
            ends = height - step * np.array([0.25, 0, 0, 0.25])
            ax.plot([left, left, right, right], ends, color="0.2", lw=0.8)
        ax.text((left + right) / 2, height, text, ha="center", va="bottom", fontsize="small")
    ax.set_ylim(low, high + step * (1 + max(level for *_, level in taken)))


def plot_comparison(
    scores: pd.DataFrame | Mapping[str, ArrayLike],
    *,
    column: str | None = None,
    channels: Selection | None = None,
    significant: "Mapping[Any, GroupResult | float] | None" = None,
    ax: "Axes | None" = None,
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
    significant : dict, optional
        From a model or part to the :func:`~skstrf.stats.group_test` of its gain, or to a p-value.
        That is written on a bracket from its baseline, or between a key ``(baseline, model)``. A
        test over channels gives its smallest p-value among ``channels``.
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
    models = list(table.columns)
    tests = (
        [] if significant is None else _read_tests(significant, scores, models, column, channels)
    )

    ax = get_axes(ax)
    if column != "score":
        ax.axhline(0, color="0.3", lw=0.8)
    spread = np.linspace(-0.08, 0.08, len(values) + 2)[1:-1]
    ax.plot(places[:, None] + spread, values.T, ".-", color="0.65", lw=0.6, markersize=5)
    mean, margin = mean_and_margin(values, "ci")
    bars = ax.errorbar(places, mean, margin, fmt="o", color="C3", capsize=5, zorder=3)
    if tests:
        _draw_tests(ax, tests)
    labels = [plain(name) for name in table.columns]
    crowded = max(map(len, labels)) * len(labels) > 40
    ax.set_xticks(places, labels, rotation=25 * crowded, ha="right" if crowded else "center")
    ax.set(xlim=(-0.5, len(places) - 0.5), ylabel=f"Held-out {plain(column)}")
    return bars
