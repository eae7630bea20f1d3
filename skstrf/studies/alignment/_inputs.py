"""Read and check the study's inputs: the patterns, the stimuli and the list of models."""

import os
import re
import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ..._formats import read_table
from ..._inputs import FilePath
from ...exceptions import DataWarning
from ...fmri import Patterns, warn_if_alike

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Table: TypeAlias = FilePath | pd.DataFrame
PatternsBySubject: TypeAlias = Mapping[str, Patterns | FilePath]

SCALAR_COLUMNS = ("duration", "intensity", "frequency", "association")
_FILE_COLUMNS = ("file", *(f"stim{index}_file" for index in ("", *range(1, 10))))
_MODEL_TEXT = (
    "family",
    "model",
    "revision",
    "features",
    "ladder",
    "seed_group",
    "layer",
    "pooling",
    "recipe",
)
_MODEL_NUMBERS = ("step", "tokens", "params")
_MODEL_FLAGS = ("start_token", "standardize", "damp_token_count", "trust_remote_code")
_RECIPES = ("corrected", "original")
_POOLINGS = ("mean", "last", "first")
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
# What pandas, R and people call a column of row numbers.
_PANDAS_INDEX = re.compile(r"index|level_\d+")
_ROW_NUMBER = re.compile(r"(?i)x(\.\d+)?|\.\.\.\d+|#|id|idx|index|nr?|no\.?|row.*")


def read_patterns(
    source: Table | PatternsBySubject | Mapping[tuple[str, str], PatternsBySubject],
) -> pd.DataFrame:
    """List ``subject``, ``task``, ``session`` and ``file``, which is a path or `Patterns`."""
    if isinstance(source, Mapping):
        source = _from_mapping(source)
    names = ("subject", "task", "session", "file")
    table = read_table(source, required=("subject", "file"), text=names, complete=names)
    for name in names[:3]:
        table[name] = table[name].astype(str) if name in table else "all"
        warn_if_alike(table[name], _origin(source))
    if (repeated := table.duplicated(list(names[:3]))).any():
        subject, task, session = table.loc[repeated, list(names[:3])].iloc[0]
        raise ValueError(
            f"{_origin(source)} lists subject {subject!r} twice for task {task!r} and session "
            f"{session!r}. Put all of a subject's runs in one file."
        )
    files = [f if isinstance(f, Patterns) else _existing(f, source) for f in table["file"]]
    if len(set(files)) < len(files):
        repeated = next(file for file in files if files.count(file) > 1)
        raise ValueError(
            f"{_origin(source)} lists {repeated} twice. A copy of a subject would agree with "
            "itself and raise the noise ceiling."
        )
    return table[list(names[:3])].assign(file=pd.Series(files, table.index, dtype=object))


def _from_mapping(mapping: Mapping[Any, Any]) -> pd.DataFrame:
    if not any(isinstance(value, Mapping) for value in mapping.values()):
        mapping = {("all", "all"): mapping}
    rows = []
    for cell, subjects in mapping.items():
        if not (isinstance(cell, tuple) and len(cell) == 2 and isinstance(subjects, Mapping)):
            raise ValueError(
                "patterns must be {subject: Patterns} or {(task, session): {subject: Patterns}}, "
                f"but it has the key {cell!r}."
            )
        rows += [(subject, *cell, patterns) for subject, patterns in subjects.items()]
    return pd.DataFrame(rows, columns=["subject", "task", "session", "file"])


def read_stimuli(source: Table) -> pd.DataFrame:
    """Read the stimulus table. Its file columns become one, ``files``, of tuples of paths."""
    table = read_table(
        source,
        required=("stimulus",),
        numeric=SCALAR_COLUMNS,
        text=("stimulus", "task", "text", "condition", *_FILE_COLUMNS),
        complete=("stimulus", "task"),
    )
    if custom := [name for name in table if re.match(r"(?i)control[_ -].", str(name))]:
        table[custom] = read_table(source, numeric=custom)[custom].to_numpy(float)
        table = table.rename(columns={name: f"control_{name[8:].lower()}" for name in custom})
    if table.columns.has_duplicates:
        raise ValueError(f"{_origin(source)} has control columns that differ only in spelling.")
    if "condition" in table:
        warn_if_alike(table["condition"], _origin(source))
    keys = [name for name in ("task", "stimulus") if name in table]
    table[keys] = table[keys].astype(str)
    if (repeated := table.duplicated(keys)).any():
        raise ValueError(
            f"{_origin(source)} lists the stimulus {table['stimulus'][repeated].iloc[0]!r} twice. "
            "Give each stimulus one row, or one per task with a 'task' column."
        )
    columns = [name for name in _FILE_COLUMNS if name in table]
    files = [
        tuple(_resolve(path, source) for path in row if pd.notna(path))
        for row in table[columns].to_numpy()
    ]
    return table.drop(columns=columns).assign(files=files)


def stimuli_of_task(stimuli: pd.DataFrame, task: str, names: Any) -> pd.DataFrame:
    """Give the rows of a task's stimuli, in the order of ``names`` and indexed by them."""
    table = stimuli[stimuli["task"] == task] if "task" in stimuli else stimuli
    if table.empty:
        raise ValueError(
            f"The patterns have the task {task!r}, but the stimulus table has only "
            f"{sorted(set(stimuli['task']))}. Name the tasks alike, or drop its 'task' column."
        )
    table = table.set_index("stimulus")
    if missing := [str(name) for name in names if name not in table.index]:
        raise ValueError(
            f"The stimulus table lacks {len(missing)} stimuli of task {task!r}, such as "
            f"{missing[0]!r}. Its first ones for that task are {table.index[:3].tolist()}."
        )
    return table.loc[names]


def read_models(source: Table) -> pd.DataFrame:
    """Read the list of models, one row per checkpoint, and fill in the absent columns."""
    origin, text = _origin(source), (*_MODEL_TEXT, *_MODEL_FLAGS)
    table = read_table(
        source, required=("family",), text=text, numeric=_MODEL_NUMBERS, complete=("family",)
    )
    columns = [*text, *_MODEL_NUMBERS]
    if unknown := [name for name in table if name not in columns]:
        absent = [name for name in columns if name not in table]
        for name in unknown:
            for close in get_close_matches(str(name).lower(), absent, 1, 0.8):
                raise ValueError(
                    f"{origin}: the column {name!r} would be ignored. Did you mean {close!r}? If "
                    "not, give it a name that is less alike."
                )
        warnings.warn(
            f"{origin}: ignoring {unknown}. The known columns: {columns}.",
            DataWarning,
            stacklevel=2,
        )
    table = table.reindex(columns=columns).reset_index(drop=True)
    table = table.astype(dict.fromkeys(text, object) | dict.fromkeys(_MODEL_NUMBERS, float))
    table["family"] = table["family"].astype(str)
    for name in ("family", "ladder", "seed_group"):
        warn_if_alike(table[name], origin)

    def refuse(rows: pd.Series, problem: str) -> None:
        if rows.any():
            raise ValueError(f"{origin}: family {table['family'][rows].iloc[0]!r} {problem}")

    refuse(
        table["model"].isna() == table["features"].isna(),
        "needs either a 'model' (a Hugging Face name or folder) or 'features' (a table) in a row.",
    )
    table["recipe"] = table["recipe"].fillna("corrected").map(_word)
    refuse(~table["recipe"].isin(_RECIPES), f"must have a 'recipe' among {_RECIPES}.")
    is_corrected = table["model"].notna() & table["recipe"].eq("corrected")
    defaults = dict.fromkeys(["start_token", "standardize"], is_corrected)
    defaults["damp_token_count"] = is_corrected & table["standardize"].isna()
    for name in _MODEL_FLAGS:
        answers = table[name].map(lambda value: _ANSWERS.get(_word(value)), "ignore")
        refuse(answers.isna() & table[name].notna(), f"must have yes or no for {name!r}.")
        table[name] = answers.eq(True) | (answers.isna() & defaults.get(name, False))
    table["pooling"] = table["pooling"].fillna("mean").map(_word)
    refuse(~table["pooling"].isin(_POOLINGS), f"must have a 'pooling' among {_POOLINGS}.")
    layers = [_layer_list(value) for value in table["layer"]]
    table["layer"] = pd.Series([" ".join(words) or np.nan for words in layers], dtype=object)
    refuse(
        ~table["layer"]
        .map(lambda words: re.fullmatch(r"all|nan|(-?\d+( |$))+", str(words)))
        .astype(bool),
        "has a 'layer' that is not a whole number, several with spaces between, or 'all'.",
    )
    refuse(
        table["features"].notna() & table["layer"].map(str).str.contains("all| "),
        "names several layers for one table of 'features'. Give each layer a row and a table.",
    )
    refuse((table[["step", "tokens", "params"]] < 0).any(axis=1), "has a negative count.")
    checkpoint = table.groupby(["family", "step"], dropna=False)
    other_weights = checkpoint[["model", "revision"]].transform("nunique", dropna=False) > 1
    refuse(
        table.duplicated(["family", "step", "layer"])
        | (table.duplicated(["family", "step"], keep=False) & table["layer"].isna())
        | other_weights.any(axis=1),
        "has two rows with the same 'step', or without one, that are not two layers of one model. "
        "A family is one training run: give other models and seeds a family of their own.",
    )
    weights = table.groupby(["family", "model", "revision", "features"], dropna=False)
    refuse(
        weights["step"].transform("nunique", dropna=False) > 1,
        "names the same weights for two steps. Give each step its 'revision', such as step1000.",
    )
    for name in ("params", "ladder", "seed_group", "pooling", *defaults):
        differs = table.groupby("family")[name].transform("nunique", dropna=False) > 1
        refuse(differs, f"has different values of {name!r} in its rows.")
    refuse(
        table["ladder"].notna() & table["params"].isna() & table["model"].isna(),
        "is on a ladder, so it needs 'params'.",
    )
    features = [np.nan if pd.isna(path) else _existing(path, source) for path in table["features"]]
    table["features"] = pd.Series(features, dtype=object)
    table["model"] = [_local_or_name(model, source) for model in table["model"]]
    return table


def _word(value: object) -> str:
    """Spell a cell in lower case, and a whole number without the ".0" that spreadsheets add."""
    return re.sub(r"(?<=\d)\.0*$", "", str(value).strip().lower())


def _layer_list(value: Any) -> list[str]:
    if np.ndim(value) == 0 and pd.isna(value):
        return []
    return [_word(word) for word in re.findall(r"[^\s,;()\[\]]+", str(value))]


def read_features(path: Path) -> pd.DataFrame:
    """Read a table of one model's features, indexed by ``stimulus``."""
    keys = ("stimulus",)
    table = read_table(path, required=keys, text=keys, complete=keys)
    names = [name for name in table if name != "stimulus" and not name.startswith("Unnamed: ")]
    table = read_table(path, required=keys, text=keys, numeric=names, complete=names)
    if not names or table["stimulus"].duplicated().any():
        raise ValueError(f"{path} must have one row per stimulus and one column per feature.")
    features = table.set_index("stimulus")[names].astype(float)
    return features.drop(columns=_row_numbers(features, path))


def _row_numbers(features: pd.DataFrame, path: Path) -> list[str]:
    """Find columns of row numbers. Being large, one of them would rule a correlation distance."""
    found = []
    for name, column in features.loc[:, (features % 1 == 0).all()].items():
        rising, counted = (np.diff(column) > 0).all(), (np.diff(np.sort(column)) == 1).all()
        if _PANDAS_INDEX.fullmatch(name) or (_ROW_NUMBER.fullmatch(name) and column.is_unique):
            found.append(name)
        elif (counted or (rising and name == features.columns[0])) and "feature" not in name:
            # Row numbers, of a sorted or filtered table too, cannot be told from ranks.
            raise ValueError(
                f"{path}: the column {name!r} looks like row numbers. If it is, call it 'index' or "
                f"delete it. If it is a feature, call it 'feature_{name}'."
            )
    return found


def _origin(source: Table) -> str:
    return "The table" if isinstance(source, pd.DataFrame) else str(source)


def _resolve(path: FilePath, source: Table) -> Path:
    """Find a path that a table names: relative ones start at the table's own folder."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(
            f"Expected a path or skstrf.fmri.Patterns, not {type(path).__name__}. "
            "Wrap an array as Patterns(values, stimuli, runs=runs)."
        )
    base = Path() if isinstance(source, pd.DataFrame) else Path(source).expanduser().parent
    return (base / Path(os.fspath(path).replace("\\", "/")).expanduser()).resolve()


def _existing(path: FilePath, source: Table) -> Path:
    if not (resolved := _resolve(path, source)).is_file():
        raise FileNotFoundError(f"{_origin(source)} names {path}, but {resolved} does not exist.")
    return resolved


def _local_or_name(model: "BaseEstimator", source: Table) -> Any:
    if pd.isna(model):
        return model
    return str(folder) if (folder := _resolve(model, source)).is_dir() else str(model)
