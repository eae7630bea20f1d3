"""Read the tables and sidecars of ds002236, and put its irregularities right."""

import warnings
from datetime import date
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd

from ..._formats import read_table
from ...exceptions import DataWarning
from .._download import read_json

STIMULUS_TABLE = "stimuli/Stimulus_Charactersitics.tsv"  # sic
AGE_BINS = {"ses-9": 8, "ses-11": 10, "ses-11+": 12}  # the lowest age of each, in years

# By trial_type. Code 4 is a word pair in the first and a control in the second.
_FORM_CONDITIONS = ("fixation", "O+P+", "O-P+", "O+P-", "O-P-", "simple", "complex")
_MEANING_CONDITIONS = ("fixation", "high", "low", "unrelated", "simple", "complex")
_NOT_IN_TABLE = ["low|vow", "zone|flown"]  # the table has low/sow and shone/flown
_WORD_PROPERTIES = ("WF", "SF", "G_A", "G_C", "Friend", "P_Enemy", "O_Enemy")
_PROPERTIES = ["ASS", *(f"{word}_{name}" for word in "PT" for name in _WORD_PROPERTIES)]


def read_participants(path: Path) -> pd.DataFrame:
    """Read ``participants.tsv``, decode it and add the age bins."""
    table = read_table(
        path,
        required=("participant_id", "age", "shifted_birthdate", "sex", "handedness"),
        numeric=("age", "sex", "handedness", "ethnicity"),
        text=("participant_id", "shifted_birthdate", "race"),
        complete=("participant_id",),
    ).rename(columns={"participant_id": "subject"})
    if table["subject"].duplicated().any():
        repeated = table["subject"][table["subject"].duplicated()].iloc[0]
        raise ValueError(f"{path} lists {repeated} twice. Delete it to have it fetched again.")
    bins = pd.cut(table["age"], [*AGE_BINS.values(), np.inf], right=False, labels=list(AGE_BINS))
    table.insert(table.columns.get_loc("age") + 1, "age_bin", bins.astype(object))
    table["sex"] = table["sex"].map({1: "male", 2: "female"})
    table["handedness"] = table["handedness"].map({1: "left", 2: "right"})
    return table


def read_events(runs: pd.DataFrame) -> pd.DataFrame:
    """Join the runs' event tables, and say what each trial is."""
    tables, numeric = [], ("onset", "duration", "trial_type", "accuracy", "response_time")
    for run in runs.itertuples():
        table = read_table(
            run.events,
            required=(*numeric, "stim1_file", "stim2_file"),
            numeric=numeric,
            text=("stim1_file", "stim2_file"),
            complete=("onset", "duration", "trial_type", "stim1_file", "stim2_file"),
        )
        names = _MEANING_CONDITIONS if run.task.endswith("Sem") else _FORM_CONDITIONS
        condition = table["trial_type"].map(dict(enumerate(names)))
        if condition.isna().any():
            raise ValueError(
                f"{run.events} has trial_type {table['trial_type'][condition.isna()].iloc[0]}, "
                f"but {run.task} uses 0 to {len(names) - 1}. Delete it to have it fetched again."
            )
        labels = pd.DataFrame(
            {"subject": run.subject, "task": run.task, "run": run.run}, table.index
        )
        tables.append(pd.concat([labels, table, condition.rename("condition")], axis=1))
    events = pd.concat(tables, ignore_index=True).astype({"trial_type": int, "accuracy": float})
    events["is_null"] = events["condition"] == "fixation"
    events["is_control"] = events["condition"].isin(["simple", "complex"])
    events["is_word"] = ~(events["is_null"] | events["is_control"])
    for index in "12":
        stems = events[f"stim{index}_file"].str.replace(r"^.*/|\.\w+$", "", regex=True)
        # Pictures of words carry a digit that is no part of the word.
        events[f"word{index}"] = stems.str.rstrip("0123456789").str.lower().where(events["is_word"])
    events["stimulus"] = events["word1"] + "|" + events["word2"]
    return events


def read_stimuli(events: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """List each task's word pairs, with their rows of the stimulus table."""
    keys = ["TASK", "MODE", "PRIME", "TARGET"]
    table = read_table(
        folder / STIMULUS_TABLE, required=keys + _PROPERTIES, numeric=_PROPERTIES, text=keys
    )
    table[_PROPERTIES] = table[_PROPERTIES].astype(float).replace(-1, np.nan)
    if table.duplicated(keys).any():
        raise ValueError(
            f"{folder / STIMULUS_TABLE} lists a pair twice. Delete it to have it fetched again."
        )
    columns = ["task", "stimulus", "run", "condition", "word1", "word2", "stim1_file", "stim2_file"]
    stimuli = events.loc[events["is_word"], columns].drop_duplicates(["task", "stimulus"])
    kind = stimuli["task"].str[3:].str.lower().replace("sem", "semantic")
    mode = stimuli["task"].str[:3].str.lower().where(kind == "semantic", "both")
    stimuli = stimuli.assign(
        text=stimuli["word1"] + " " + stimuli["word2"],
        TASK=kind,
        MODE=mode,
        PRIME=stimuli["word1"],
        TARGET=stimuli["word2"],
    ).merge(table[keys + _PROPERTIES], on=keys, how="left", indicator="in_table")
    stimuli["in_table"] = stimuli["in_table"] == "both"
    if len(
        lost := stimuli["stimulus"][~stimuli["in_table"] & ~stimuli["stimulus"].isin(_NOT_IN_TABLE)]
    ):
        warnings.warn(
            f"{folder / STIMULUS_TABLE} has no row for {len(lost)} pairs, such as "
            f"{lost.iloc[0]!r}, so their properties are NaN. Delete it to have it fetched again.",
            DataWarning,
            stacklevel=3,
        )
    for name in ("stim1_file", "stim2_file"):
        stimuli[name] = [str(folder / "stimuli" / path) for path in stimuli[name]]
    return stimuli.drop(columns=keys).sort_values(["task", "stimulus"], ignore_index=True)


def join_properties(events: pd.DataFrame, stimuli: pd.DataFrame) -> pd.DataFrame:
    """Add the stimulus table's columns to the word trials."""
    keys = ["task", "stimulus"]
    return events.merge(stimuli[keys + _PROPERTIES], on=keys, how="left")


class _Sidecar(TypedDict, total=False):
    RepetitionTime: float
    EchoTime: float
    SliceTiming: list[float]
    ShiftedAcquisitionDate: str


def describe_runs(
    runs: pd.DataFrame, events: pd.DataFrame, participants: pd.DataFrame, folder: Path
) -> pd.DataFrame:
    """Add each run's acquisition parameters, the child's age that day, and its performance."""
    births = dict(zip(participants["subject"], participants["shifted_birthdate"], strict=True))
    if unlisted := sorted(set(runs["subject"]) - set(births)):
        raise ValueError(
            f"{folder / 'participants.tsv'} lacks {unlisted[0]}. Delete it to have it fetched "
            "again."
        )
    rows = []
    for run in runs.itertuples():
        path = folder / f"{run.stem}_bold.json"
        sidecar = read_json(folder / f"task-{run.task}_bold.json", _Sidecar)
        sidecar |= read_json(path, _Sidecar)
        if missing := {"RepetitionTime", "SliceTiming"} - set(sidecar):
            raise ValueError(f"{path} lacks {sorted(missing)}. Delete it to have it fetched again.")
        t_r = float(sidecar["RepetitionTime"])
        rows.append(
            {
                "t_r": t_r,
                "echo_time": sidecar.get("EchoTime", np.nan),
                "slice_timing": tuple(sidecar["SliceTiming"]),
                "n_slices": len(sidecar["SliceTiming"]),
                "age_at_scan": _age(births[run.subject], sidecar.get("ShiftedAcquisitionDate")),
            }
        )
    performance = (
        events.assign(missed=events["response_time"].isna())
        .groupby(["subject", "task", "run"], as_index=False)[["accuracy", "missed"]]
        .mean()
    )
    runs = runs.drop(columns="stem").join(pd.DataFrame(rows)).merge(performance)
    return runs.assign(poor_performance=(runs["accuracy"] < 0.45) | (runs["missed"] > 0.4))


def _age(birth: str | float, scan: str | None) -> float:
    if not (isinstance(birth, str) and isinstance(scan, str)):
        return np.nan
    try:
        years = (date.fromisoformat(scan) - date.fromisoformat(birth)).days / 365.25
    except ValueError as error:
        raise ValueError(
            f"The birth date {birth!r} and scan date {scan!r} must be written as YYYY-MM-DD. "
            "If a spreadsheet rewrote participants.tsv, delete it to have it fetched again."
        ) from error
    # Two children's scan dates were shifted by a century less than their birth dates.
    return years % 100
