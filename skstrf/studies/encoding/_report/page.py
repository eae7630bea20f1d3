"""Lay out a study file's report: the data's quality first, and the methods last."""

import re
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from ...._formats import read_text
from ..._report import Report
from .._plan import Plan
from .._quality import USUAL_SHIFT, VISIBLE
from .._words import counted, listed
from . import figures
from .methods import SCORES

# With fewer subjects a two-sided test cannot reach p < 0.05, and with fewer in a group it is rough.
_ENOUGH, _ENOUGH_IN_A_GROUP = 6, 4
_HEADINGS = {
    "n_subjects": "n",
    "pvalue": "p",
    "pvalue_channels": "p over channels",
    "statistic": "t or F",
    "nan_percent": "NaN (%)",
    "score_sem": "± s.e.",
    "gain_sem": "± s.e.",
}


class _Page(Report):
    """A report whose figures are numbered, and whose tables are made to be read."""

    def figure(self, figure: Any, title: str, caption: str) -> None:
        if figure is not None:
            name = (
                f"figure-{len(self.files) + 1:02}-{re.sub('[^a-z0-9]+', '-', title.lower())[:60]}"
            )
            self.add_figure(
                figure, title, f"Figure {len(self.files) + 1}. {title}. {caption}", name
            )

    def table(self, table: pd.DataFrame, **headings: str) -> None:
        """Add a table without its empty columns, with numbers to three digits."""
        table = table.loc[:, (table.notna() & (table != "")).any()]
        floats = {
            name: table[name].map(lambda v: float(f"{v:.3g}"))
            for name in table.select_dtypes(float)
        }
        table, headings = table.assign(**floats), _HEADINGS | headings
        self.add_table(
            table.rename(columns=lambda name: headings.get(name, name.replace("_", " ")))
        )


def make_report(plan: Plan, results: Bunch, group: Bunch, notes: list[str]) -> Report:
    """Draw the figures, and put them on one page with the tables."""
    study, total = plan.study, len(plan.recordings.subjects)
    summary = (
        f"{counted(len(group.subjects), 'subject')} and {counted(len(study.models), 'model')}."
    )
    if results.failed:
        summary = (
            f"Incomplete: {len(results.failed)} of {total} subjects could not be analysed, and are "
            f"in no test, table or figure: {listed(results.failed)}."
        )
    if results.flags:
        summary += f" The checks of quality raised {counted(len(results.flags), 'flag')}."
    title = study.title or f"Study of {plan.recordings.root.resolve().name}"
    page = _Page(title, summary, state="failed" if results.failed else "", formats=["svg"])
    _add_quality(page, plan, results, group, notes)
    _add_scores(page, plan, results, group)
    _add_effects(page, plan, results, group)
    _add_kernels(page, plan, results, group)
    _add_peaks(page, results, group)
    page.add("h2", "Methods")
    page.add("p", results.methods)
    page.add("h2", "Study file")
    page.add("p", "The tables are CSV files beside this report, and the figures are in figures/.")
    page.add("pre", read_text(plan.path))
    return page


def _add_quality(page: _Page, plan: Plan, results: Bunch, group: Bunch, notes: list[str]) -> None:
    page.add("h2", "Data quality")
    if results.failed:
        page.add("h3", "Left out")
        page.add_list(f"{subject}: {message}" for subject, message in results.failed.items())
    if results.flags:
        page.add("h3", "Flags")
        page.add_list(results.flags)
        page.add(
            "p", "A flagged subject stays in every test, unless you name it in [data] exclude."
        )
    else:
        page.add("p", "No subject is flagged.")
    design, notes = plan.design.loc[group.subjects], list(notes)
    if plan.recordings.excluded:
        notes.append(f"The study file excludes {listed(plan.recordings.excluded)}.")
    if len(group.subjects) < _ENOUGH:
        notes.append(f"With fewer than {_ENOUGH} subjects, a p-value may be unable to reach 0.05.")
    for effect, column in design.items():
        if column.isna().any():
            absent = ", ".join(design.index[column.isna()])
            notes.append(f"No {effect} is given for {absent}, who are in no test of an effect.")
        if column.dtype == object and column.value_counts().min() < _ENOUGH_IN_A_GROUP:
            notes.append(f"A group of {effect} is so small that its p-values are rough.")
    if group.layout.info is None and group.layout.shared:
        notes.append("There are no scalp maps, for want of positions. For EEG, set [data] montage.")
    if notes:
        page.add("h3", "Notes")
        page.add_list(notes)

    page.add("h3", "Subjects")
    page.add(
        "p",
        "Minutes are those that were used. NaN is the share of the good channels' samples that is "
        "missing or marked as bad. Amplitude is the median channel's standard deviation, and score "
        "that of the first model.",
    )
    lag = "shift" if group.alignment.relative else "peak"
    table = results.quality.drop(columns="flags").assign(**{lag: 1000 * results.quality[lag]})
    page.table(table, amplitude=f"amplitude ({group.layout.unit})", **{lag: f"{lag} (ms)"})
    if not group.alignment.curves:
        page.add(
            "p", "Alignment was not checked: the trials are too short, or the predictor is flat."
        )
        return
    probe = plan.used[0].name
    caption = f"The power of each subject's response to {probe}, which should peak just after 0."
    if group.alignment.relative:
        caption = (
            f"Each subject's response to {probe} is slid along the mean of the others'. The best "
            f"match should lie within {1000 * USUAL_SHIFT:g} ms, between the dashed lines. "
            f"Its clarity is in standard deviations of the noise; below {VISIBLE:g} the response "
            "is too weak to judge."
        )
    page.figure(
        figures.draw_alignment(group.alignment), "Alignment of sound and recording", caption
    )


def _add_scores(page: _Page, plan: Plan, results: Bunch, group: Bunch) -> None:
    label, tests = SCORES[plan.study.validation.scoring], results.tests
    outputs = "the decoded columns" if plan.backward else "channels"
    page.add("h2", "Scores and gains" if group.gains else "Scores")
    text = f"A score is the {label} of held-out data and their prediction, averaged over {outputs}."
    if group.gains:
        text += (
            " A gain is what a model adds to its baseline. A controlled gain counts only what the "
            "added predictors know beyond the baseline's, less a margin for chance, so it is "
            "usually smaller than the difference of the two scores."
        )
    page.add("p", text)
    page.table(results.summary)
    caption = "Grey: each subject. Red: the mean and its 95 % interval."
    page.figure(figures.draw_scores(group, tests, label), "Held-out scores", caption)
    page.add(
        "p",
        f"One-sided tests against zero. p is for the mean over {outputs}. p over channels is the "
        "smallest after correcting for their number, and can find an effect that only some have.",
    )
    rows = tests[tests["measure"].isin(["score", "gain"]) & (tests["effect"] == "")]
    page.table(rows.drop(columns="contrast"))
    caption = "Means over subjects. White dots: channels with a corrected p ≤ 0.05."
    page.figure(figures.draw_maps(group), "Scalp maps", caption)


def _add_effects(page: _Page, plan: Plan, results: Bunch, group: Bunch) -> None:
    tests = results.tests
    for effect, column in plan.design.items():
        page.add("h2", f"Effect of {effect}")
        others = [name for name in plan.design if name != effect]
        adjusted = f", adjusted for {', '.join(others)}" if others else ""
        page.add("p", f"Two-sided tests{adjusted}. Those of kernels and peaks follow below.")
        rows = tests[tests["measure"].isin(["score", "gain"]) & (tests["effect"] == effect)]
        page.table(rows.drop(columns="effect"))
        caption = "A dot for each subject, not adjusted."
        page.figure(figures.draw_effect(group, column, tests), f"Scores by {effect}", caption)
        caption = "White dots: channels with a corrected p ≤ 0.05."
        page.figure(figures.draw_maps(group, effect), f"Effect of {effect} on the scalp", caption)


def _add_kernels(page: _Page, plan: Plan, results: Bunch, group: Bunch) -> None:
    page.add("h2", "Patterns" if plan.backward else "Kernels")
    text = "A kernel is the response to one unit of a predictor, at each lag after it."
    if plan.backward:
        text = "A decoder's weights are no response, so these are the patterns that they imply."
    page.add(
        "p",
        f"{text} It is drawn for {listed(group.channels)}: {group.channels_why}. Correlated "
        "predictors share their weights, so a kernel does not show that a predictor is needed. "
        "Only a gain does. Nor does a significant cluster show where an effect starts or ends.",
    )
    rows = results.tests[results.tests["measure"] == "kernel"].drop(columns="measure")
    if len(rows):
        page.table(rows, pvalue_channels="p over channels and lags")
    for response in group.responses:
        within = f" in the model {response.model}" * (len(plan.study.models) > 1)
        for name in response.curves:
            summed = " Bands are summed." * (len(response.curves) < len(response.predictor.columns))
            caption = (
                "Lines are means over subjects, and bands one standard error each way. Shaded lags "
                f"and white dots have a corrected p ≤ 0.05.{summed}"
            )
            figure = figures.draw_kernel(group, response, name, plan.design)
            page.figure(figure, f"Response to {name}{within}", caption)
        if len(response.predictor.columns) > len(response.curves):
            title = f"Response to each column of {response.predictor.name}{within}"
            page.figure(figures.draw_columns(group, response), title, "Means over subjects.")


def _add_peaks(page: _Page, results: Bunch, group: Bunch) -> None:
    if not len(group.peaks):
        return
    page.add("h2", "Peaks")
    page.add(
        "p",
        "Means and standard deviations over the subjects who have such a peak in its window. A "
        f"signed peak is that of {listed(group.channels)}; gfp is the global field power, the "
        "standard deviation over all channels. Noise has peaks too, so read only those of a "
        "kernel that shows a response. peaks.csv has each subject's values.",
    )
    peaks = group.peaks.assign(latency=1000 * group.peaks["latency"])
    table = peaks.groupby(["model", "predictor", "peak", "mode"], sort=False, observed=True).agg(
        n_subjects=("latency", "count"),
        latency=("latency", "mean"),
        latency_sd=("latency", "std"),
        amplitude=("amplitude", "mean"),
        amplitude_sd=("amplitude", "std"),
    )
    headings = {"latency": "latency (ms)", "amplitude": f"amplitude ({group.layout.unit})"}
    page.table(table.reset_index(), latency_sd="± s.d.", amplitude_sd="± s.d.", **headings)
    rows = results.tests[~results.tests["measure"].isin(["score", "gain", "kernel"])]
    if len(rows):
        page.add(
            "p",
            "Two-sided tests of the effects on each peak's latency in seconds, and on its window's "
            "mean amplitude, which noise does not inflate. tests.csv names who is not in each.",
        )
        page.table(rows.drop(columns=["effect", "left_out"]))
