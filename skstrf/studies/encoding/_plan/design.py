"""Check the design against the data: groups, covariates, conditions, regions and talkers."""

import numpy as np
import pandas as pd

from .... import io
from ...._formats import read_table
from ...._utils import brief
from ....stats import read_design
from .._study_file import Problems, suggest
from .plan import Plan

# With more, the interactions are past reading, and the cells have little data.
_MOST_FACTORS = 2
# The columns of the tables to which a factor adds its own.
_TAKEN = {"accuracy", "amplitude", "baseline", "ceiling", "chance", "channel", "gain", "latency"}
_TAKEN |= {"layer", "mean", "mode", "model", "peak", "predictor", "pvalue", "region", "score"}
_TAKEN |= {"sem", "threshold", "time", "unit", "window"}


def _as_label(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def check_design(plan: Plan, problems: Problems) -> None:
    """Take groups and covariates from the participants' table, and see that they can be tested."""
    spec, table = plan.study.statistics, plan.recordings.participants
    design = pd.DataFrame(index=table.index)
    effects = [(key, name) for key in ("groups", "covariates") for name in getattr(spec, key)]
    for key, name in effects:
        with problems.caught(f"[statistics] {key}: "):
            if not len(table.columns):
                raise ValueError(
                    f"there is no table of participants in {plan.recordings.root}. Name one in "
                    f"[data] as participants, with the columns participant_id and {name}."
                )
            if name not in table or name in design:
                advice = "Give it once." if name in design else suggest(name, table.columns)
                if name not in design and name in plan.table:
                    advice = "It is a column of the trials, so name it in within."
                raise ValueError(
                    f"the participants' table has no further column {name!r}. {advice}"
                )
            if key == "covariates":
                design[name] = read_table(table[[name]], numeric=[name])[name]
            else:
                design[name] = table[name].map(_as_label, "ignore").astype(object)
    complete = design.loc[plan.headers.index].dropna()
    for name in design:
        with problems.caught(f"[statistics] {name} cannot be tested: "):
            if not len(complete):
                raise ValueError("no subject has all the values. Check the table's participant_id.")
            read_design(complete.reset_index(drop=True), name, None, len(complete), one_sided=False)
    plan.design = design


def _read_levels(
    plan: Plan, table: pd.DataFrame, factor: str, wanted: list[str | int]
) -> list[str]:
    if factor not in table or factor == "subject":
        is_between = factor in plan.recordings.participants
        advice = (
            "Name it in groups, since it is the participants'."
            if is_between
            else suggest(factor, table.columns)
        )
        raise ValueError(f"the table of trials has no column {factor!r}. {advice}")
    if factor in _TAKEN:
        raise ValueError(
            f"the results have a column {factor!r} of their own. Rename yours, or copy it with "
            "columns in [data]."
        )
    found = sorted(set(table[factor].dropna().map(_as_label)), key=io.natural_order)
    levels = [
        next((f for f in found if f.lstrip("0") == str(w).lstrip("0")), str(w)) for w in wanted
    ]
    for level in [level for level in levels if level not in found]:
        raise ValueError(f"nobody has {factor} = {level!r}. Choose from {brief(found, 20)}.")
    if not wanted and (lacking := table[table[factor].isna()].to_dict("records")):
        raise ValueError(
            f"trial {lacking[0]['trial']} of {lacking[0]['subject']} has no {factor}. Give it one, "
            f"or list the levels to use, as in within = {{ {factor} = {brief(found)} }}."
        )
    if len(levels := list(dict.fromkeys(levels)) or found) < 2:
        raise ValueError(f"{factor} has only the level {brief(levels)}, so there is no contrast.")
    return levels


def check_conditions(plan: Plan, problems: Problems) -> None:
    """Find the levels of the factors that vary within subjects, and each trial's."""
    given, table = plan.study.statistics.within, plan.table
    factors = given if isinstance(given, dict) else {factor: [] for factor in given}
    levels = {}
    for factor, wanted in factors.items():
        with problems.caught("[statistics] within: "):
            if ":" in factor or factor in plan.design or len(factors) > _MOST_FACTORS:
                raise ValueError(
                    f"give at most {_MOST_FACTORS} factors, with no colon or group among them."
                )
            levels[factor] = _read_levels(plan, table, factor, wanted)
    plan.levels = levels if len(levels) == len(factors) else {}
    for subject, rows in table.groupby("subject"):
        plan.trial_cells[subject] = [
            tuple(map(_as_label, row)) for row in rows[plan.within].to_numpy(object)
        ]
    had = [set(cells) for cells in plan.trial_cells.values()]
    if absent := [cell for cell in plan.cells if not any(cell in own for own in had)]:
        cell = " and ".join(
            f"{f} = {level!r}" for f, level in zip(plan.within, absent[0], strict=True)
        )
        problems.append(
            f"[statistics] within: nobody has {cell}. Name one factor, or fewer levels."
        )
    elif not any(own >= set(plan.cells) for own in had):
        problems.append(
            "[statistics] within: no subject has every level. If subjects differ in it, put it in "
            "the participants' table, and name it in groups."
        )


def check_channels(plan: Plan, problems: Problems) -> None:
    """See that the channels, regions and predictors that the file names exist."""
    study, used = plan.study, [predictor.name for predictor in plan.used]
    channels = list(dict.fromkeys(name for info in plan.infos.values() for name in info.ch_names))
    named = {f"[regions] {region}": names for region, names in study.regions.items()}
    for predictor in used:
        named[
            f"[kernels] channels of {predictor}"
            if isinstance(study.kernels.channels, dict)
            else "[kernels] channels"
        ] = plan.channels_of(predictor)
    for where, names in named.items():
        for name in [name for name in names if name not in channels]:
            problems.append(f"{where}: no subject has {name!r}. {suggest(name, channels)}")
    own_peaks = [
        name for name, value in (study.kernels.peaks or {}).items() if isinstance(value, dict)
    ]
    own_channels = study.kernels.channels if isinstance(study.kernels.channels, dict) else {}
    for name in [
        name for name in [*own_peaks, *own_channels] if name not in {*used, *study.predictors}
    ]:
        problems.append(f"[kernels] names no predictor {name!r}. {suggest(name, used)}")
    if plan.backward and study.regions:
        problems.append("[regions] A backward model has no score by channel. Remove the regions.")


def check_talkers(plan: Plan, problems: Problems) -> None:
    """See that the predictors which are set against each other are alike."""
    study, attention = plan.study, plan.study.decoding.attention
    if len(attention) == 1 or len(set(attention)) < len(attention):
        problems.append(
            "[decoding] attention must name the attended predictor, and then each ignored one."
        )
    groups = [("[decoding] attention", attention)] * bool(attention)
    for where, names in groups + [
        ("[kernels] contrasts", pair) for pair in study.kernels.contrasts
    ]:
        if any(name not in plan.predictors for name in names):
            problems.append(f"{where} names {names}, of which a model has not each.")
        elif len({(len(p.columns), p.n_curves) for p in map(plan.predictors.get, names) if p}) > 1:
            problems.append(f"{where}: {names} differ in their columns. Give them one kind.")
    for pair in study.kernels.contrasts:
        if not any([a, b] == pair for _, a, b in plan.pairs):
            problems.append(
                f"[kernels] contrasts: no model whose kernels are shown has both of {pair}."
            )
    longest = plan.headers["longest"] / [
        study.validation.cv if plan.in_time(s) else 1 for s in plan.headers.index
    ]
    if attention and np.max(study.decoding.windows) > longest.min():
        problems.append(
            f"[decoding] windows must fit in what is held out, which lasts {longest.min():.3g} s. "
            "Give shorter ones, in seconds."
        )
