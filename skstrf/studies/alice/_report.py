"""The paper's measures, as the first sections of the report."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.utils import Bunch

from ... import viz
from ..._utils import mean_of_scored
from ...stats import GroupResult
from .._report import Report
from ._group import ENOUGH_SUBJECTS, SCORES
from ._ladder import COMPARISONS, FRONTOCENTRAL_SENSOR

_SCORES_NOTE = (
    "Means over channels and subjects, all held out. r is the Pearson correlation. "
    "percent_explained_l1 is the paper's measure, 100·(1 − Σ|y−ŷ| / Σ|y−ȳ|), which is about 50·r² "
    "and not 100·r²."
)
_TESTS_NOTE = (
    "One-tailed cluster-mass tests of % explained (l1) over subjects. Each p-value is that of "
    "the best cluster, corrected over sensors but not over tests. The last two columns refer to "
    "Brodbeck et al. (2023, eLife 12:e85012), with 33 subjects."
)
_KERNELS_NOTE = (
    "Two-tailed cluster-mass tests over sensors and lags. Correlated predictors share their "
    "weights alike in all subjects, so a difference between kernels does not show that a "
    "predictor is needed. The model comparisons test that."
)
_STUDY_NOTE = (
    "The sections below are those of every study file. They test each fold's own r, and not the "
    "paper's measure. Their tables and figures are in the folder alice_study."
)
_CREDIT = (
    "The Alice EEG data set (doi:10.13016/pulf-lndn, CC BY 4.0) is by Bhattasali et al. (2020) "
    "and Brennan & Hale (2019)."
)


def make_report(results: Bunch, contrasts: dict[str, Bunch], study: Report) -> Report:
    """Lay out the paper's scores and tests, followed by the runner's report ``study``."""
    count = len(results.subjects)
    few = f" With {count} subject(s), there are too few for group tests."
    report = Report("Alice EEG", _CREDIT + few * (count < ENOUGH_SUBJECTS))
    report.add("h2", "The paper's scores")
    report.add("p", _SCORES_NOTE)
    report.add_table(results.summary)
    if len(results.comparisons):
        report.add("h2", "The paper's comparisons")
        report.add("p", _TESTS_NOTE)
        report.add_table(results.comparisons)
        caption = "White dots: sensors of clusters with p ≤ 0.05."
        report.add_figure(_draw_gains(results), "Gains on the scalp", caption)

    report.add("h2", "Peaks of the mean kernels")
    report.add("p", "Peaks of the mean's global field power in s, with 95 % bootstrap intervals.")
    report.add_table(results.peaks)

    if contrasts:
        report.add("h2", "Words")
        report.add("p", _KERNELS_NOTE)
        report.add_table(results.kernel_tests)
    for name, contrast in contrasts.items():
        caption = "Means over subjects. Shaded: lags of clusters with p ≤ 0.05."
        report.add("h3", name)
        report.add_figure(_draw_contrast(contrast, results.tests.get(name), results), name, caption)
    report.add("p", _STUDY_NOTE)
    report.extend(study)
    return report


def _scores_of(results: Bunch, model: str, column: str) -> np.ndarray:
    values = results.scores.loc[results.scores["model"] == model, column]
    return values.to_numpy().reshape(len(results.subjects), -1)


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
        viz.plot_topomap(gain, results.info, significant=test, label="% explained (l1)", ax=ax)
        verdict = "" if test is None else f"\np = {pvalues[pair.name]:.2g}"
        ax.set_title(f"{pair.model}\n> {pair.baseline or 0}{verdict}", fontsize="medium")
    return figure


def _draw_contrast(contrast: Bunch, test: GroupResult | None, results: Bunch) -> Figure:
    times, sensor = results.times, results.info["ch_names"].index(FRONTOCENTRAL_SENSOR)
    means = np.array([mean_of_scored(x, axis=0) for x in (contrast.first, contrast.second)])
    shaded = np.zeros(means[0].shape, dtype=bool) if test is None else np.array(test.significant)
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
