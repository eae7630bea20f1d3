"""What ``skstrf run --check`` prints."""

from typing import TYPE_CHECKING

import pandas as pd

from ...._utils import brief
from .._words import counted, listed

if TYPE_CHECKING:
    from .plan import Plan

# A longer study shows the subjects with the fewest and the most minutes.
_MOST_SUBJECTS = 40
# Few studies have more tests of one effect.
_MANY_TESTS = 50


def _data(plan: "Plan", table: pd.DataFrame) -> list[tuple[str, str]]:
    headers, data = plan.headers, plan.recordings.data
    each = [counted(headers[f"{noun}s"], noun) for noun in ("minute", "trial", "channel")]
    each.insert(2, counted(headers["stimuli"], "stimulus", "different stimuli"))
    rate = plan.recordings.sfreq
    lines = [("Subjects", f"{len(headers)}, each with {listed(each)} at {rate:g} Hz")]
    for name in [name for name in ("task", "session") if name in table]:
        if levels := sorted(map(str, table[name].dropna().unique())):
            is_pooled = (
                table.groupby("subject")[name].nunique().max() > 1 and name not in plan.within
            )
            lines.append((f"{name.title()}s", listed(levels) + ", pooled" * int(is_pooled)))
    sounds = list(table["sound"].dropna().unique())
    lines.append(("Sounds", f"{len(sounds)}: {brief(sounds, 4)}" if sounds else "none"))
    first = table.iloc[0]
    played = f", plays {first['sound']}" if pd.notna(first["sound"]) else ""
    span = f"{first['duration']:g} s from {first['onset']:g} s"
    lines.append(("First trial", f"{first['recording']}, {span}{played}"))
    if sounds and (marks := sorted(data.unused_marks)):
        lines.append(("Other marks", f"{brief(marks, 10)}, which start no trial"))
    return lines


def describe_folds(plan: "Plan") -> str:
    """Say what is held out, and for whom if the subjects differ in that."""
    if test := plan.study.validation.test:
        return f"the test {'stimuli' if test[1:] else 'stimulus'} {listed(map(str, test))}"
    cv, subjects = plan.study.validation.cv, list(plan.headers.index)
    in_time = [subject for subject in subjects if plan.in_time(subject)]
    blocks = f"blocks of time, in {cv} folds"
    if not (counts := [min(cv, plan.count_stimuli(s)) for s in subjects if s not in in_time]):
        return blocks
    others = f"; for {listed(in_time)}, who heard few, {blocks}" if in_time else ""
    return f"whole stimuli, in {counted(counts, 'fold')}{others}"


def _work(plan: "Plan") -> list[tuple[str, str]]:
    study, headers, lines = plan.study, plan.headers, []
    for predictor in plan.used:
        made = counted(len(predictor.records), "time")
        columns = counted(len(predictor.columns), "column")
        lines.append(("Predictor", f"{predictor.name}: {columns}, made {made}"))
    for name in study.models:
        weights = plan.count_weights(name)
        output = "column" if plan.backward else "channel"
        lines.append(("Model", f"{name}: {counted(weights, 'weight')} for each {output}"))
    lines.append(("Held out", describe_folds(plan)))
    lines += [("Conditions", f"{name}: {listed(levels)}") for name, levels in plan.levels.items()]
    lines += [("Region", f"{name}: {brief(names)}") for name, names in study.regions.items()]
    lines += [("Effects", listed(plan.effects))] if plan.effects else []
    if plan.within and (most := int(0.05 * 2.0 ** min(len(headers) - 1, 20))) < _MANY_TESTS:
        room = f"{len(headers)} subjects can show a condition's effect among {most} tests at most"
        lines.append(("Note", f"{room}. Each model, region, kernel and peak adds some."))
    kind = f"{study.estimator.direction} {study.estimator.kind} model"
    total = counted(len(headers) * len(study.models) * (len(plan.cells) or 1), kind)
    return [*lines, ("To fit", f"{total}, less any that are stored in {plan.folder}")]


def describe_plan(plan: "Plan") -> str:
    """Give a line for each fact of the study, and a row for each subject."""
    table = plan.table
    by_subject = table.groupby("subject", sort=False)
    names = [name for name in ("session", "recording", "trial", "sound") if name in table]
    counts = by_subject[names].nunique().add_suffix("s").assign(trials=by_subject.size())
    counts = counts.assign(minutes=plan.headers["minutes"].round(1)).reset_index()
    if len(counts) > _MOST_SUBJECTS:
        counts = counts.sort_values("minutes", kind="stable")
    lines = [f"{label:<12}{text}" for label, text in [*_data(plan, table), *_work(plan)]]
    return "\n".join([*lines, "", counts.to_string(index=False, max_rows=_MOST_SUBJECTS)])
