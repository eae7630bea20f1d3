"""Lay out a study file's report: the findings first, and the methods last."""

import re

import pandas as pd
from matplotlib.figure import Figure
from sklearn.utils import Bunch

from ...._formats import read_text
from ..._report import Report
from .._plan import Plan
from .._quality import USUAL_SHIFT, VISIBLE
from .._statistics import Group, Labels, Map
from .._words import counted, listed
from . import brains, data_figures, kernel_figures, score_figures
from .methods import SCORES
from .references import list_references

# With fewer subjects a two-sided test cannot reach p < 0.05, and with fewer in a group it is rough.
_ENOUGH, _ENOUGH_IN_A_GROUP = 6, 4
# A column of the participants with no more values than this is counted, and not averaged.
_MOST_LEVELS = 4
_HEADINGS = {
    "n_subjects": "n",
    "pvalue": "p",
    "pvalue_channels": "p over channels",
    "pvalue_stimuli": "p over stimuli",
    "pvalue_subjects": "p over subjects",
    "pvalue_corrected": "corrected p",
    "dof_numerator": "df1",
    "dof": "df",
    "ci_low": "95 % from",
    "ci_high": "to",
    "statistic": "t or F",
    "nan_percent": "NaN (%)",
    "score_sem": "± s.e.",
    "gain_sem": "± s.e.",
}


class _Page(Report):
    """A report whose figures are numbered, and whose tables are made to be read."""

    def figure(self, figure: Figure | None, title: str, caption: str) -> None:
        if figure is not None:
            name = (
                f"figure-{len(self.files) + 1:02}-{re.sub('[^a-z0-9]+', '-', title.lower())[:60]}"
            )
            self.add_figure(
                figure, title, f"Figure {len(self.files) + 1}. {title}. {caption}", name
            )

    def tests(self, rows: pd.DataFrame, *without: str) -> None:
        """Add rows of ``tests.csv``, if there are any."""
        rows = rows.drop(columns=["family", "left_out", "pvalue_subjects", *without])
        rows["dof_numerator"] = rows["dof_numerator"].where(rows["dof_numerator"] > 1)
        if len(rows):
            self.table(rows)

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


def make_report(
    plan: Plan, results: Bunch, group: Group, alignment: Bunch, notes: list[str], maps: list[Map]
) -> Report:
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
    page.add("h2", "Findings")
    page.add_list(results.findings)
    page.add(
        "p",
        "A finding has p ≤ 0.05 after correction within its family of tests: the predictors, or "
        "one effect. What is not shown may still exist.",
    )
    _add_participants(page, plan, group)
    _add_quality(page, plan, results, group, alignment, notes)
    _add_predictors(page, plan, results, group)
    _add_scores(page, plan, results, group)
    brains.add_ceiling(page, plan, results.scores)
    brains.add_maps(page, plan, results.scores, maps, SCORES[study.validation.scoring])
    _add_layers(page, plan, results)
    _add_effects(page, plan, results, group)
    if not plan.voxelwise:
        _add_kernels(page, plan, results, group)
    _add_peaks(page, plan, results, group)
    _add_decoding(page, plan, results, group)
    page.add("h2", "Methods")
    page.add("p", results.methods)
    page.add("h3", "References")
    page.add_list(list_references(results.methods))
    page.add("h2", "Study file")
    page.add("p", "The tables are CSV files beside this report, and the figures are in figures/.")
    page.add("pre", read_text(plan.path))
    return page


def _add_participants(page: _Page, plan: Plan, group: Group) -> None:
    table, lines = plan.recordings.participants.loc[group.subjects].dropna(axis=1, how="all"), []
    for name, column in table.items():
        if name in plan.study.statistics.groups or column.nunique() <= _MOST_LEVELS:
            counts = column.value_counts(sort=False).items()
            lines.append(f"{name}: {listed(f'{level} ({count})' for level, count in counts)}")
        elif column.dtype.kind in "if":
            span = f"{column.min():g} to {column.max():g}"
            lines.append(f"{name}: mean {column.mean():.3g}, s.d. {column.std():.3g}, {span}")
    page.add("h2", "Participants")
    page.add_list([counted(len(table), "subject"), *lines])
    for name in [name for name in ("task", "session") if name not in plan.within]:
        if name in (trials := plan.table) and trials.groupby("subject")[name].nunique().max() > 1:
            levels = listed(sorted(map(str, trials[name].dropna().unique())))
            page.add(
                "p",
                f"The {name}s {levels} are pooled. To compare them, write "
                f'within = "{name}" in [statistics].',
            )


def _add_quality(
    page: _Page, plan: Plan, results: Bunch, group: Group, alignment: Bunch, notes: list[str]
) -> None:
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
    for predictor in (p for p in plan.used if not p.is_comparable):
        notes.append(
            f"The columns of {predictor.name} differ by subject, so it has no mean kernel."
        )
    if plan.within:
        kept = results.quality["minutes_in_conditions"].sum() / results.quality["minutes"].sum()
        notes += [
            f"To give each condition equally much, their fits use {kept:.0%} of the data."
        ] * int(kept < 0.95)
    for effect, column in design.items():
        if column.isna().any():
            absent = ", ".join(design.index[column.isna()])
            notes.append(f"No {effect} is given for {absent}, who are in no test of an effect.")
        if column.dtype == object and column.value_counts().min() < _ENOUGH_IN_A_GROUP:
            notes.append(f"A group of {effect} is so small that its p-values are rough.")
    if not plan.is_fmri and not group.layout.scalps and not group.layout.intracranial:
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
    lag = "shift" if alignment.relative else "peak"
    table = results.quality.drop(columns="flags").assign(**{lag: 1000 * results.quality[lag]})
    page.table(table, amplitude=f"amplitude ({group.layout.unit()})", **{lag: f"{lag} (ms)"})
    if plan.is_fmri:
        return
    if not alignment.curves:
        page.add(
            "p", "Alignment was not checked: the trials are too short, or the predictor is flat."
        )
        return
    probe = plan.used[0].name
    caption = f"The power of each subject's response to {probe}, which should peak just after 0."
    if alignment.relative:
        caption = (
            f"Each subject's response to {probe} is slid along the mean of the others'. The best "
            f"match should lie within {1000 * USUAL_SHIFT:g} ms, between the dashed lines. "
            f"Its clarity is in standard deviations of the noise; below {VISIBLE:g} the response "
            "is too weak to judge."
        )
    page.figure(data_figures.draw_alignment(alignment), "Alignment of sound and recording", caption)


def _add_predictors(page: _Page, plan: Plan, results: Bunch, group: Group) -> None:
    page.add("h2", "Predictors")
    caption = (
        "Left: the start of a trial. Right: for each pair, the largest correlation between their "
        "columns."
    )
    page.figure(data_figures.draw_predictors(plan, group.subjects[0]), "The predictors", caption)
    page.add(
        "p",
        "Does a predictor matter? The rows named added test each step up the models, and those "
        "named unique each predictor beside all others. A test must pass over stimuli and over "
        "subjects. It asks for a linear contribution at these lags, so a nonlinear function of "
        "another predictor counts as one.",
    )
    page.tests(results.tests[results.tests["measure"].isin(["added", "unique"])], "estimate")
    if len(group.electrodes):
        rows = group.electrodes[group.electrodes["measure"] == "response"]
        rows = rows.assign(responsive=rows["pvalue"] <= 0.05).groupby("subject", as_index=False)
        page.add("h3", "Electrodes")
        page.add(
            "p",
            "Each patient is tested alone, with a correction over electrodes. electrodes.csv has "
            "each one's tests.",
        )
        page.table(rows.agg(electrodes=("channel", "size"), responsive=("responsive", "sum")))
        for subject in group.subjects:
            figure = data_figures.draw_electrodes(plan, group, subject)
            caption = "Colour: the effect size of all predictors. Large dots: responsive."
            page.figure(figure, f"Electrodes of {subject}", caption)


def _add_scores(page: _Page, plan: Plan, results: Bunch, group: Group) -> None:
    label, tests = SCORES[plan.study.validation.scoring], results.tests
    outputs = "the decoded columns" if plan.backward else "channels"
    if group.layout.intracranial and not plan.backward:
        outputs = "the electrodes that respond in the training data"
    page.add("h2", "Scores and gains" if group.gains else "Scores")
    text = f"A score is the {label} of held-out data and their prediction, averaged over {outputs}."
    if group.gains:
        text += (
            " A gain is a model's score less its baseline's. It pays for the added weights, so a "
            "predictor that matters can still have none."
        )
    page.add("p", text)
    page.table(results.summary)
    caption = "Grey: each subject. Red: the mean and its 95 % interval."
    page.figure(score_figures.draw_scores(plan, group, label), "Held-out scores", caption)
    page.add(
        "p",
        "One-sided tests against zero, which count only if the predictors have passed. The "
        "effect size is Cohen's d.",
    )
    page.tests(
        tests[tests["measure"].isin(["score", "gain"]) & (tests["effect"] == "")], "contrast"
    )
    caption = "Means over subjects. White dots: channels with a corrected p ≤ 0.05."
    page.figure(score_figures.draw_maps(plan, group), "Scalp maps", caption)


def _add_layers(page: _Page, plan: Plan, results: Bunch) -> None:
    page.add("h2", *["Layers"] * bool(plan.layered))
    for model, predictor in plan.layered:
        curve, best = (
            table[(table["model"] == model) & (table["predictor"] == predictor.name)]
            for table in (results.layers, results.best_layers)
        )
        caption = (
            "Means over channels, with one standard error over subjects each way. The highest "
            "point was chosen on the data that it is scored on, so report the dashed line. All "
            f"other results are those of layer {max(predictor.layers)}."
        )
        figure = score_figures.draw_layers(curve, best, SCORES[plan.study.validation.scoring])
        page.figure(figure, f"Layers of {predictor.name} in {model}", caption)


def _add_effects(page: _Page, plan: Plan, results: Bunch, group: Group) -> None:
    tests = results.tests
    for effect in plan.effects:
        page.add("h2", f"Effect of {effect}")
        others = [name for name in plan.design if name != effect] * (effect in plan.design)
        adjusted = f", adjusted for {listed(others)}" if others else ""
        page.add(
            "p",
            f"Two-sided tests{adjusted}. Latencies are in seconds. The effect size is Cohen's d, "
            "or partial η² for F. A peak's mean amplitude is that of its window, which noise does "
            "not inflate. tests.csv names who is not in each test.",
        )
        page.tests(tests[tests["effect"] == effect], "effect")
        caption = "A dot for each subject, not adjusted. The p-values are corrected."
        page.figure(score_figures.draw_effect(plan, group, effect), f"Scores by {effect}", caption)
        figure, caption = (
            score_figures.draw_maps(plan, group, effect),
            "White dots: channels with a corrected p ≤ 0.05.",
        )
        page.figure(figure, f"Effect of {effect} on the scalp", caption)


def _add_kernels(page: _Page, plan: Plan, results: Bunch, group: Group) -> None:
    page.add("h2", "Patterns" if plan.backward else "Kernels")
    text = "A kernel is the response to one unit of a predictor, at each lag after it."
    if plan.backward:
        text = "A decoder's weights are no response, so these are the patterns that they imply."
    page.add(
        "p",
        f"{text} Subjects who heard one story share what fits it by chance, so a kernel is drawn "
        "as significant only if its predictor has passed the test over stimuli. A cluster shows "
        "that there is an effect, and not where it starts or ends.",
    )
    tests, clusters = results.tests, results.clusters
    page.tests(
        tests[(tests["measure"] == "kernel") & (tests["effect"] == "")],
        "measure",
        "contrast",
        "pvalue_channels",
    )
    found = tests.loc[
        (tests["pvalue_corrected"] <= 0.05) & (tests["measure"] == "kernel"), list(Labels._fields)
    ]
    if len(clusters := clusters[clusters["pvalue"] <= 0.05].merge(found)):
        clusters = clusters.assign(tmin=1000 * clusters["tmin"], tmax=1000 * clusters["tmax"])
        page.table(
            clusters.drop(columns=["measure", "channels"]),
            tmin="from (ms)",
            tmax="to (ms)",
            n_channels="channels",
        )
    for model in plan.shown:
        within = f" in the model {model}" * (len(plan.study.models) > 1)
        for curve in (curve for curve in group.curves if curve.model == model):
            predictor = plan.predictors.get(curve.predictor)
            summed = " Bands are summed." * bool(
                predictor and predictor.n_curves < len(predictor.columns)
            )
            caption = (
                f"Top left: {curve.why}. Lines are means over subjects, and bands one standard "
                f"error each way. Shaded lags and white dots have a corrected p ≤ 0.05.{summed}"
            )
            page.figure(
                kernel_figures.draw_kernel(plan, group, curve),
                f"Response to {curve.name}{within}",
                caption,
            )
        for response in (response for response in group.responses if response.model == model):
            if len(response.predictor.columns) > response.predictor.n_curves:
                figure, channels = kernel_figures.draw_columns(plan, group, response)
                title = f"Response to each column of {response.predictor.name}{within}"
                page.figure(figure, title, f"Means over subjects, at {listed(channels)}.")


def _add_peaks(page: _Page, plan: Plan, results: Bunch, group: Group) -> None:
    if not len(group.peaks):
        return
    page.add("h2", "Peaks")
    page.add(
        "p",
        "Means and standard deviations over the subjects who have such a peak in its window. A "
        "signed peak is that of a region, or of the channels in its figure; gfp is the global "
        "field power, the standard deviation over all channels. Noise has peaks too, so read only "
        "those of a kernel that shows a response. peaks.csv has each subject's values.",
    )
    peaks = group.peaks.assign(latency=1000 * group.peaks["latency"])
    keys = ["model", "predictor", "region", "peak", "mode", "unit", *plan.within]
    table = peaks.groupby(keys, sort=False, observed=True).agg(
        n_subjects=("latency", "count"),
        latency=("latency", "mean"),
        latency_sd=("latency", "std"),
        amplitude=("amplitude", "mean"),
        amplitude_sd=("amplitude", "std"),
    )
    page.table(
        table.reset_index(), latency="latency (ms)", latency_sd="± s.d.", amplitude_sd="± s.d."
    )


def _add_decoding(page: _Page, plan: Plan, results: Bunch, group: Group) -> None:
    if not len(group.decoding):
        return
    page.add("h2", "Decoding attention")
    caption = "Thin lines: each subject. decoding.csv has each one's accuracy and test."
    page.figure(score_figures.draw_decoding(plan, group), "Accuracy by window", caption)
    page.tests(results.tests[results.tests["family"] == "decoding"])
