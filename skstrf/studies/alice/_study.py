"""Write the paper's study file with the user's choices, and check it."""

import tomllib
from typing import Any, NamedTuple

import pandas as pd

from ...datasets import AliceFiles, AliceRecording, read_stimuli
from .._output import OutputFolder
from ..encoding import Plan, read_plan, toml, toml_key
from ._ladder import STUDY

#: The predictor that stands for content and function words, except in boosting.
CONTRAST = "class_contrast"
#: The study file and its table of trials, within the output folder.
PLAN_FILES = "alice_study/study.toml", "alice_study/segments.csv"
_HEADER = "# Each `skstrf alice` writes this file anew. Copy it to change it, and run `skstrf run`."


class Choices(NamedTuple):
    """What `run_study` changes in the study file. ``kind`` is that of ``[estimator]``."""

    models: list[str]
    segments: list[int]
    kind: str
    tmin: float
    tmax: float
    sfreq: float
    cv: int
    n_permutations: int
    random_state: int


def make_plan(
    files: AliceFiles, choices: Choices, output: OutputFolder, note: str, progress: bool
) -> Plan:
    """Write ``study.toml``, which starts with ``note``, and its table of trials."""
    study = tomllib.loads(STUDY)
    study.update(output=".", random_state=choices.random_state)
    trials, bad = _list_trials(files, choices)
    del study["data"]["recordings"]
    study["data"] |= {"path": files.folder.absolute().as_posix(), "trials": "segments.csv"}
    study["data"] |= {"sfreq": choices.sfreq, "bad_channels": bad}
    for name in ("word", "content", "function"):
        study["predictors"][name]["file"] = files.words.absolute().as_posix()
    study["models"] = {name: study["models"][name] for name in choices.models}
    pairs = study["validation"]["baseline"].items()
    baselines = {model: other for model, other in pairs if {model, other} <= set(choices.models)}
    study["validation"] |= {"cv": choices.cv, "baseline": baselines}
    study["statistics"]["n_permutations"] = max(choices.n_permutations, 20)
    if choices.kind == "boosting":
        study["estimator"]["partitions"] = max(choices.cv - 1, 2)
    else:
        study["estimator"] = {"kind": choices.kind, "balance": True}
        study["estimator"] |= {"cv": max(choices.cv - 1, 2)} if choices.kind == "ridge" else {}
        _contrast_classes(study, files, choices.segments)
    study["estimator"] |= {"tmin": choices.tmin, "tmax": choices.tmax}

    tables = {name: study.pop(name) for name in list(study) if isinstance(study[name], dict)}
    lines = [_HEADER + note]
    for name, table in {"": study, **tables}.items():
        lines += [f"\n[{name}]"] * bool(name)
        lines += [f"{toml_key(key)} = {toml(value)}" for key, value in table.items()]
    path = output.write(PLAN_FILES[0], ("\n".join(lines) + "\n").encode())
    output.write(PLAN_FILES[1], trials)
    return read_plan(path, progress=progress)


def _list_trials(files: AliceFiles, choices: Choices) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return the chosen segments, and each subject's bad channels as the fetcher has them."""
    rows, bad = [], {}
    for subject, path in files.eeg.items():
        recording = AliceRecording(subject, path)
        if len(own := [n for n in choices.segments if n in recording.onsets]) < choices.cv:
            raise ValueError(
                f"{subject} has {len(own)} of the chosen segments, too few for cv={choices.cv} "
                "folds. Lower cv, choose more segments, or leave the subject out."
            )
        name, bad[subject] = path.relative_to(files.folder).as_posix(), list(recording.info["bads"])
        rows += [(subject, name, recording.onsets[n], files.audio[n].name) for n in own]
    return pd.DataFrame(rows, columns=["subject", "recording", "onset", "sound"]), bad


def _contrast_classes(study: dict[str, Any], files: AliceFiles, segments: list[int]) -> None:
    """Let the word classes enter as one contrast, orthogonal to all words.

    Content plus function words are all words again. Under a shared penalty, adding both would
    improve the fit with no difference between the classes at all.
    """
    predictors, records = study["predictors"], read_stimuli(files, segments)[0].values()
    words = pd.concat([record["events"] for record in records])
    share = float(words["IsLexical"].mean()) if "IsLexical" in words else 0.5
    predictors["classes"] = predictors.pop("content") | {"columns": ["content", "function"]}
    predictors[CONTRAST] = {"kind": "sum", "of": "classes", "weights": [1 - share, -share]}
    del predictors["function"]
    for names in study["models"].values():
        if "function" in names:
            names[-2:] = [CONTRAST]
