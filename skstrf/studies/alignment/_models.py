"""The RDM of each checkpoint for each task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ... import rsa
from ..._utils import progress_bar
from ._inputs import read_features


def check_texts(models: pd.DataFrame, stimuli: Mapping[str, pd.DataFrame]) -> None:
    """Refuse to start if a language model would have nothing to read."""
    if models["model"].isna().all():
        return
    for task, table in stimuli.items():
        missing = table.index[table["text"].isna()] if "text" in table else table.index
        if len(missing):
            raise ValueError(
                f"Language models need the 'text' of every stimulus, but the stimulus table has "
                f"none for {missing[0]!r} of task {task!r}."
            )


def compute_model_rdms(
    models: pd.DataFrame,
    stimuli: Mapping[str, pd.DataFrame],
    *,
    progress: bool,
    **options: Any,
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Describe the checkpoints for the tables, and stack their RDMs (1 - r) by task.

    ``options`` go to each `LanguageModelEmbedder`.
    """
    rows = []
    rdms: dict[str, list[np.ndarray]] = {task: [] for task in stimuli}
    for row in progress_bar(
        models.itertuples(), total=len(models), desc="Models", enabled=progress
    ):
        name = row.features.name if pd.isna(row.model) else row.model
        reference = name if pd.isna(row.revision) else f"{name}@{row.revision}"
        facts: dict[str, Any] = {}
        try:
            if pd.isna(row.model):
                features = _look_up(row.features, stimuli)
            else:
                features, facts = _embed(row, stimuli, progress=progress, **options)
            for task, values in features.items():
                rdms[task].append(_rdm(values, stimuli[task].index))
        except (ValueError, OSError) as error:
            kind = OSError if isinstance(error, OSError) else ValueError
            raise kind(f"Family {row.family!r}, {reference}: {error}") from error
        rows.append(
            {
                "family": row.family,
                "model_ref": reference,
                "step": row.step,
                "tokens": row.tokens,
                "repo": name,
                "commit": facts.get("commit"),
                "layer": facts.get("layer", np.nan),
                "params": facts.get("params", np.nan) if pd.isna(row.params) else row.params,
                "ladder": row.ladder,
                "seed_group": row.seed_group,
            }
        )
    table = pd.DataFrame(rows)
    for name in ("step", "tokens", "layer", "params"):
        if (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64")
    return table, {task: np.array(stack) for task, stack in rdms.items()}


def _rdm(features: np.ndarray, names: pd.Index) -> np.ndarray:
    if features.shape[1] < 3:
        raise ValueError(
            f"A correlation distance needs at least 3 features, not {features.shape[1]}. "
            "A single property can be a control_* column of the stimulus table."
        )
    # Equal texts must tie exactly, or their rounding errors would be ranked.
    rdm = rsa.compute_rdm(features, labels=names.to_numpy(str)).round(14)
    if np.ptp(rdm) == 0:
        raise ValueError("All pairs of stimuli are equally far apart. Choose another layer.")
    return rdm


def _look_up(path: Path, stimuli: Mapping[str, pd.DataFrame]) -> dict[str, np.ndarray]:
    features = read_features(path)
    for task, table in stimuli.items():
        if len(missing := table.index.difference(features.index)):
            raise ValueError(f"{path} has no row for {missing[0]!r} of task {task!r}.")
    return {task: features.loc[table.index].to_numpy() for task, table in stimuli.items()}


def _embed(
    row: Any, stimuli: Mapping[str, pd.DataFrame], **options: Any
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    from ...features import LanguageModelEmbedder

    embedder = LanguageModelEmbedder(
        row.model,
        revision=None if pd.isna(row.revision) else str(row.revision),
        layer=-1 if pd.isna(row.layer) else int(row.layer),
        final_norm=False,
        **options,
    ).fit()
    features = {
        task: embedder.transform(table["text"].astype(str)) for task, table in stimuli.items()
    }
    facts = {
        "commit": embedder.revision_,
        "layer": embedder.layers_[0],
        "params": embedder.n_parameters_,
    }
    return features, facts
