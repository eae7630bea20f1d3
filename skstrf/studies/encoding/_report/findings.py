"""The findings in a few sentences. Only a result that survives its family's correction is one."""

from typing import Any

import numpy as np
import pandas as pd

from .._plan import Plan
from .._statistics import Group, Labels
from .._words import counted, listed

#: The corrected p-value up to which a result is a finding.
LEVEL = 0.05
# With fewer subjects, no pattern of their signs is rare enough for a two-sided test at that level.
_ENOUGH_SUBJECTS = 6


def format_p(pvalue: float) -> str:
    """Write a p-value as a paper does."""
    return "" if np.isnan(pvalue) else "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.2g}"


def _evidence(row: Any, scale: float = 1, unit: str = "") -> str:
    parts = []
    if not np.isnan(row.estimate):
        parts.append(f"{row.contrast}: " * bool(row.effect) + f"{scale * row.estimate:.3g}{unit}")
    if not np.isnan(row.ci_low):
        parts.append(f"95 % CI {scale * row.ci_low:.3g} to {scale * row.ci_high:.3g}")
    if not np.isnan(row.statistic):
        name = f"F({row.dof_numerator:g}, " if row.dof_numerator > 1 else "t("
        parts.append(f"{name}{row.dof:.3g}) = {row.statistic:.3g}")
    return ", ".join([*parts, f"corrected {format_p(row.pvalue_corrected)}"])


def _extent(group: Group, row: Any) -> str:
    """Describe the strongest cluster of a kernel's test."""
    result = group.tests.maps[Labels(*(getattr(row, name) for name in Labels._fields))]
    if not len(result.clusters):
        return ""
    best = result.clusters.iloc[0]
    channels = f" in {counted(best['n_channels'], 'channel')}" * (np.shape(result.pvalue)[0] > 1)
    return f"largest cluster {1000 * best['tmin']:.0f} to {1000 * best['tmax']:.0f} ms{channels}, "


def _best(rows: pd.DataFrame) -> tuple[Any, str]:
    """Take the test of all channels or else the best region's, and name the regions that pass."""
    row = next(rows.assign(part=rows["region"] != "").sort_values(["part", "pvalue"]).itertuples())
    regions = [region for region in rows["region"] if region]
    if not regions:
        return row, ""
    return row, f"{'' if row.region else ', overall and'} in the {listed(regions)} channels"


def _predictors(tests: pd.DataFrame) -> list[str]:
    sentences, lacking = [], []
    asked = tests[tests["measure"].isin(["added", "unique"]) & tests["pvalue"].notna()]
    # What holds beside all other predictors needs no sentence for a step up to it.
    unique = asked[asked["measure"] == "unique"]
    settled = unique.loc[unique["pvalue_corrected"] <= LEVEL, "predictor"]
    is_open = [not set(names.split(" + ")) & set(settled) for names in asked["predictor"]]
    asked = asked[(asked["measure"] == "unique") | np.array(is_open, bool)]
    for (name, words), rows in asked.groupby(["predictor", "contrast"], sort=False):
        beside = "" if words == "alone" else f" {words}"
        if not len(passed := rows[rows["pvalue_corrected"] <= LEVEL].drop_duplicates("region")):
            lacking.append(f"{name}{beside}")
            continue
        row, where = _best(passed)
        sentences.append(
            f"The recording follows {name}{beside}{where} (effect size {_evidence(row)})."
        )
    return sentences + [f"No contribution was shown for {'; '.join(lacking)}."] * bool(lacking)


def _sentence(group: Group, row: Any, where: str) -> str:
    if row.measure == "kernel":
        evidence = f"({_extent(group, row)}corrected {format_p(row.pvalue_corrected)})"
        if not row.effect:
            return (
                f"The kernels of {row.predictor.replace(' - ', ' and ')} differ{where} {evidence}."
            )
        return f"The kernel of {row.predictor} depends on {_effect(row.effect)}{where} {evidence}."
    evidence = _evidence(row, 1000, " ms") if row.measure.endswith("latency") else _evidence(row)
    if row.effect:
        of = f" of {row.predictor or row.model}" * bool(row.model)
        measure = row.measure.replace("_", " ")
        return f"The {measure}{of} depends on {_effect(row.effect)}{where} ({evidence})."
    if row.family == "decoding":
        return f"The {row.measure} of decoding attention is above chance (by {evidence})."
    return f"The model {row.model} predicts better than its baseline{where} (gain {evidence})."


def _effect(effect: str) -> str:
    return f"the interaction of {listed(effect.split(':'))}" if ":" in effect else effect


def _out_of_reach(plan: Plan, family: str, rows: pd.DataFrame) -> str:
    """Say so if no test of an effect could have passed its family's correction."""
    if family not in plan.effects:
        return ""
    tests, count = counted(len(rows), "test"), plan.study.statistics.n_permutations
    flips = 2.0 ** (rows["n_subjects"].max() - 1) if family in plan.within_effects else np.inf
    if len(rows) / flips > LEVEL:
        return (
            f"There are too few subjects to show an effect of {_effect(family)} among {tests}. "
            "Each model, region and peak adds tests, so name only those that you need."
        )
    if len(rows) / (count + 1) > LEVEL:
        return (
            f"There are too few permutations to show an effect of {_effect(family)} among {tests}. "
            f"Raise n_permutations to {100 * len(rows)} or more."
        )
    return ""


def state_findings(plan: Plan, group: Group, tests: pd.DataFrame) -> list[str]:
    """Say what was found, and what was tested and not found."""
    sentences = _predictors(tests)
    if len(electrodes := group.electrodes):
        total = (electrodes["measure"] == "response").sum()
        count = group.tests.by_subject(group.responsive.astype(float)).sum()
        sentences.append(
            f"{count:.0f} of {counted(total, 'electrode')} respond, corrected within each patient."
        )
    rest, lacking = tests[(tests["family"] != "predictors") & tests["pvalue_corrected"].notna()], []
    for family, rows in rest.groupby("family", sort=False):
        passed = rows[rows["pvalue_corrected"] <= LEVEL]
        if not len(passed) and (obstacle := _out_of_reach(plan, family, rows)):
            sentences.append(obstacle)
        elif not len(passed):
            words = {
                "models": "a better model among rivals",
                "contrasts": "a difference between the kernels",
                "decoding": "decoding above chance",
            }
            lacking.append(
                f"an effect of {_effect(family)}" if family in plan.effects else words[family]
            )
        for _, own in passed.groupby(["measure", "model", "predictor"], sort=False):
            sentences.append(_sentence(group, *_best(own)))
    if lacking:
        sentences.append(f"The data do not show {', nor '.join(lacking)}.")
    count, asked = tests["n_subjects"].max(), tests["measure"].isin(["added", "unique"])
    unshown = lacking or (tests.loc[asked, "pvalue_corrected"] > LEVEL).any()
    if unshown and 1 < count < _ENOUGH_SUBJECTS:
        sentences.append(
            f"With {count:.0f} subjects, even a strong effect can miss the test over subjects. "
            "The column pvalue_stimuli of tests.csv says what holds for these listeners."
        )
    return sentences or ["The data support no test. The notes in tests.csv say why."]
