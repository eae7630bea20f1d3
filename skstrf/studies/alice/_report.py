"""The study's figures and tables as one HTML file."""

import base64
import html
import io
import json
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.utils import Bunch

from ... import viz
from ..._utils import atomic_path, mean_of_scored
from ._group import ENOUGH_SUBJECTS, SCORES
from ._ladder import AUDITORY_SENSORS, COMPARISONS, FRONTOCENTRAL_SENSOR

_LABELS = {"r": "Pearson r", "percent_explained_l1": "% explained (l1)"}
# The lags, in seconds, at which the paper maps the envelope's kernel.
_LATENCIES = (0.05, 0.1, 0.15, 0.4)
_WORD_LATENCIES = (0.1, 0.2, 0.3, 0.4)
_SCORES_NOTE = (
    "All scores are held out. <code>r</code> is the Pearson correlation. "
    "<code>percent_explained_l1</code> is the paper's measure, "
    "100·(1 − Σ|y−ŷ| / Σ|y−ȳ|), which is about 50·r² and not 100·r²."
)
_TESTS_NOTE = (
    "One-tailed cluster-mass tests of % explained (l1) over subjects. Each p-value is that of "
    "the best cluster, corrected over sensors but not over tests. <code>figure</code> and "
    "<code>published</code> refer to Brodbeck et al. (2023, eLife 12:e85012), with 33 subjects."
)
_KERNELS_NOTE = (
    "Two-tailed cluster-mass tests over sensors and lags. Correlated predictors share their "
    "weights alike in all subjects, so a difference between kernels does not show that a "
    "predictor is needed. The model comparisons test that."
)
_CREDIT = (
    "The Alice EEG data set (doi:10.13016/pulf-lndn, CC BY 4.0) is by Bhattasali et al. (2020) "
    "and Brennan &amp; Hale (2019)."
)


def write_report(results: Bunch, curves: Bunch, settings: dict[str, Any], path: Path) -> None:
    """Write an ``mne.Report`` that needs no other file and no network."""
    report = mne.Report(title="Alice EEG", verbose="error")

    def add_table(table: pd.DataFrame, note: str, title: str, section: str) -> None:
        body = table.to_html(
            index=False, na_rep="", float_format="{:.4g}".format, classes="table", justify="left"
        )
        report.add_html(f"<p>{note}</p>{body}", title=title, section=section)

    def add_figure(figure: Figure, caption: str, title: str, section: str) -> None:
        # MNE's own rendering shears a figure whose width is not a whole number of pixels.
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
        image = f'<img class="img-fluid" alt="{html.escape(title)}" src="{source}">'
        body = f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
        report.add_html(body, title=title, section=section)

    count = len(results.subjects)
    few = f" <b>With {count} subject(s), there are too few for group tests.</b>"
    few = few if count < ENOUGH_SUBJECTS else ""
    add_table(results.summary, _SCORES_NOTE, "Means over channels and subjects", "Scores")
    caption = "Grey: each subject's mean over channels. Red: the mean and its 95 % interval."
    add_figure(_draw_scores(results), caption, "The ladder of models", "Scores")
    if len(results.comparisons):
        add_table(results.comparisons, _TESTS_NOTE + few, "Tests", "Model comparisons")
        caption = "White dots: sensors of clusters with p ≤ 0.05."
        add_figure(_draw_gains(results), caption, "Gains on the scalp", "Model comparisons")

    note = "The peak of the grand average's global field power, with a 95 % bootstrap interval."
    add_table(results.peaks, note, "Peak latencies in seconds", "Kernels")
    for model, kernels in curves.kernels.items():
        caption = (
            "Normalised kernels, averaged over subjects. Left: each channel, with bands summed. "
            "Right: maps, or each band averaged over the paper's 14 auditory sensors."
        )
        add_figure(_draw_kernels(kernels, results), caption, model, "Kernels")

    if curves.contrasts:
        add_table(results.kernel_tests, _KERNELS_NOTE + few, "Tests of kernels", "Words")
    for name, contrast in curves.contrasts.items():
        caption = "Means over subjects. Shaded: lags of clusters with p ≤ 0.05."
        add_figure(
            _draw_contrast(contrast, results.tests.get(name), results), caption, name, "Words"
        )

    text = html.escape(json.dumps(settings, indent=2))
    report.add_html(f"<p>{_CREDIT}</p><pre>{text}</pre>", title="Settings and credit")
    with atomic_path(path) as temporary:
        report.save(temporary, open_browser=False, verbose="error")


def _scores_of(results: Bunch, model: str, column: str) -> np.ndarray:
    values = results.scores.loc[results.scores["model"] == model, column]
    return values.to_numpy().reshape(len(results.subjects), -1)


def _draw_scores(results: Bunch) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    for ax, column in zip(figure.subplots(1, 2), SCORES, strict=True):
        viz.plot_comparison({m: _scores_of(results, m, column) for m in results.coef}, ax=ax)
        ax.set_ylabel(f"Held-out {_LABELS[column]}")
    return figure


def _draw_gains(results: Bunch) -> Figure:
    pvalues = results.comparisons.set_index("test")["pvalue"]
    pairs = [pair for pair in COMPARISONS if pair.name in pvalues]
    n_columns = min(len(pairs), 3)
    n_rows = -(-len(pairs) // n_columns)
    figure = Figure(figsize=(3.4 * n_columns, 2.9 * n_rows), layout="constrained")
    column = SCORES[1]
    for index, pair in enumerate(pairs):
        gain = _scores_of(results, pair.model, column)
        if pair.baseline is not None:
            gain = gain - _scores_of(results, pair.baseline, column)
        ax = figure.add_subplot(n_rows, n_columns, index + 1)
        test = results.tests.get(pair.name)
        viz.plot_topomap(gain, results.info, significant=test, label=_LABELS[column], ax=ax)
        verdict = "" if test is None else f"\np = {pvalues[pair.name]:.2g}"
        ax.set_title(f"{pair.model}\n> {pair.baseline or 0}{verdict}", fontsize="medium")
    return figure


def _draw_kernels(kernels: dict[str, np.ndarray], results: Bunch) -> Figure:
    times, names = results.times, results.info["ch_names"]
    figure = Figure(figsize=(10, 2.3 * len(kernels)), layout="constrained")
    panels = figure.subfigures(len(kernels), 2, squeeze=False, width_ratios=[2, 3])
    for (left, right), (predictor, bands) in zip(panels, kernels.items(), strict=True):
        mean, ax = mean_of_scored(bands, axis=0), left.subplots()
        viz.plot_kernel(mean.sum(axis=1), times=times, ax=ax)
        ax.set_title(predictor)
        if mean.shape[1] == 1:
            usual = _LATENCIES if "envelope" in predictor else _WORD_LATENCIES
            latencies = [lag for lag in usual if times[0] <= lag <= times[-1]] or [times[0]]
            axes = right.subplots(1, len(latencies))
            viz.plot_kernel_topomap(mean, results.info, times=times, latencies=latencies, ax=axes)
        else:
            sensors, ax = [names.index(name) for name in AUDITORY_SENSORS], right.subplots()
            viz.plot_strf(mean, times=times, channels=sensors, ax=ax)
            ax.set_ylabel("Band, low to high")
    return figure


def _draw_contrast(contrast: Bunch, test: Any, results: Bunch) -> Figure:
    times, sensor = results.times, results.info["ch_names"].index(FRONTOCENTRAL_SENSOR)
    means = np.array([mean_of_scored(x, axis=0) for x in (contrast.first, contrast.second)])
    shaded = np.zeros(means[0].shape, dtype=bool) if test is None else test.significant
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    (one, difference), both = figure.subplots(2, 2, sharex=True)
    viz.plot_kernel(
        means[:, sensor],
        times=times,
        ch_names=contrast.labels,
        gfp=False,
        significant=shaded[[sensor, sensor]],
        ax=one,
    )
    one.set_title(f"Sensor {FRONTOCENTRAL_SENSOR} (fronto-central)")
    viz.plot_kernel(means[0] - means[1], times=times, significant=shaded, ax=difference)
    difference.set_title("Difference, all sensors")
    for ax, mean, label in zip(both, means, contrast.labels, strict=True):
        viz.plot_kernel(mean, times=times, ax=ax)
        ax.set_title(f"{label}, all sensors")
    both[1].sharey(both[0])
    both[0].autoscale(axis="y")
    for ax in figure.axes:
        ax.set_ylabel(contrast.unit)
    return figure
