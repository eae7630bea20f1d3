"""The RDM of each checkpoint and layer for each task, and checks that it measures the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

from ... import rsa
from ..._utils import brief, progress_bar
from ._inputs import read_features

# On ds002236's word pairs, all of distilgpt2's layers lie above this with the original recipe, and
# below it with a start token and standardising.
HIGH_TOKEN_COUNT_RHO = 0.5
# Of an RDM's range. One set of weights gives RDMs that differ by float32's rounding, about 1e-6.
_SAME_RDM = 1e-5
_HOW_TO_TRUST = (
    " In the study, that takes yes in the table's column 'trust_remote_code', and the option "
    "--trust-remote-code (trust_remote_code=True)."
)

Features = dict[str, list[np.ndarray]]  # by task, then by layer


@dataclass(frozen=True)
class ModelRdms:
    """A row of ``table`` for each checkpoint and layer, and the same rows in each task's arrays."""

    table: pd.DataFrame
    rdms: dict[str, np.ndarray]
    token_count_rho: dict[str, np.ndarray]


def check_trust(models: pd.DataFrame, trust_remote_code: bool) -> None:
    """Refuse a table that asks to run a repository's code, unless the caller agrees."""
    if len(asking := models[models["trust_remote_code"]]) and not trust_remote_code:
        raise ValueError(
            f"The list of models asks to run the code of {brief(asking['model'].unique(), 5)}, but "
            "a table alone cannot allow that. If you trust that code, pass trust_remote_code=True "
            "(--trust-remote-code) as well."
        )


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
    models: pd.DataFrame, stimuli: Mapping[str, pd.DataFrame], *, progress: bool, **options: Any
) -> ModelRdms:
    """Describe the checkpoints' layers for the tables, and stack their RDMs (1 - r) by task.

    ``options`` go to each `LanguageModelEmbedder`.
    """
    rows = []
    rdms: dict[str, list[np.ndarray]] = {task: [] for task in stimuli}
    rhos: dict[str, list[float]] = {task: [] for task in stimuli}
    for row in progress_bar(
        models.itertuples(), total=len(models), desc="Models", enabled=progress
    ):
        name = row.features.name if pd.isna(row.model) else row.model
        reference = name if pd.isna(row.revision) else f"{name}@{row.revision}"
        try:
            if pd.isna(row.model):
                features, facts = _look_up(row, stimuli)
            else:
                features, facts = _embed(row, stimuli, progress=progress, **options)
            for task, layers in features.items():
                stack = [_rdm(values, stimuli[task].index) for values in layers]
                rdms[task] += stack
                counts = facts.get("token_counts", {}).get(task)
                if counts is None:
                    rhos[task] += [np.nan] * len(stack)
                else:
                    rhos[task] += list(rsa.compare_rdms(np.array(stack), rsa.scalar_rdm(counts)))
        except (ValueError, OSError) as error:
            kind = OSError if isinstance(error, OSError) else ValueError
            advice = _HOW_TO_TRUST if "trust_remote_code" in str(error) else ""
            raise kind(f"Family {row.family!r}, {reference}: {error}{advice}") from error
        rows += [
            {
                "family": row.family,
                "model_ref": reference,
                "step": row.step,
                "tokens": row.tokens,
                "repo": name,
                "commit": facts.get("commit"),
                "layer": layer,
                "recipe": _recipe(row),
                "params": facts.get("params", np.nan) if pd.isna(row.params) else row.params,
                "ladder": row.ladder,
                "seed_group": row.seed_group,
            }
            for layer in facts["layers"]
        ]
    table = pd.DataFrame(rows)
    for name in ("step", "tokens", "layer", "params"):
        if (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64")
    if len(twice := table[table.duplicated(["family", "step", "layer"])]):
        family, layer = twice[["family", "layer"]].iloc[0]
        raise ValueError(f"Family {family!r} names layer {layer} of one checkpoint twice.")
    stacks = {task: np.array(stack) for task, stack in rdms.items()}
    table["same_rdm_as_step"] = _same_rdm_as(table, stacks)
    return ModelRdms(table, stacks, {task: np.array(values) for task, values in rhos.items()})


def model_warnings(checkpoints: pd.DataFrame) -> list[str]:
    """Say which families' RDMs measure something other than the model that they are meant to."""
    notes = []
    for family, rows in checkpoints.groupby("family", sort=False):
        if rows["token_count_rho"].abs().max() > HIGH_TOKEN_COUNT_RHO:
            worst = rows.loc[rows["token_count_rho"].abs().idxmax()]
            rho = worst["token_count_rho"]
            corrected = worst["recipe"].startswith("start token, standardised, damped")
            advice = (
                "Use texts with equally many tokens, or another pooling."
                if corrected
                else "Leave recipe, start_token and standardize out of the list of models."
            )
            notes.append(
                f"{family}: its RDM correlates up to {rho:.2f} (layer {worst['layer']}) with the "
                f"difference in token count, so it largely measures the texts' length. {advice}"
            )
        for first, copies in rows.groupby("same_rdm_as_step")["step"]:
            steps = ", ".join(map(str, [first, *sorted(set(copies))]))
            notes.append(
                f"{family}: steps {steps} give the same RDM, so they probably hold the same "
                "weights. Check their revisions before you read a trend over training."
            )
    return notes


def _same_rdm_as(table: pd.DataFrame, rdms: Mapping[str, np.ndarray]) -> pd.Series:
    """Find the earliest step of its family that each checkpoint equals in all layers and tasks."""
    same = pd.Series(np.nan, table.index).astype(table["step"].dtype)
    for _, family in table.groupby("family"):
        seen: dict[Any, np.ndarray] = {}
        for step, rows in family.sort_values("layer").groupby("step"):
            cells = np.hstack([stack[rows.index] for stack in rdms.values()])
            for earlier, other in seen.items():
                alike = other.shape == cells.shape
                if (
                    alike
                    and (
                        np.abs(other - cells).max(axis=1) <= _SAME_RDM * np.ptp(cells, axis=1)
                    ).all()
                ):
                    same[rows.index] = earlier
                    break
            else:
                seen[step] = cells
    return same


def _recipe(row: Any) -> str:
    """Name how a row's features were made. "original" is the BrainAlign study's way."""
    steps = ["standardised"] * row.standardize
    if pd.isna(row.model):
        return ", ".join(["given features", *steps])
    steps = ["start token"] * row.start_token + steps + ["damped"] * row.damp_token_count
    return ", ".join([*steps, row.pooling]) if steps or row.pooling != "mean" else "original"


def _rdm(features: np.ndarray, names: pd.Index) -> np.ndarray:
    if features.shape[1] < 3:
        raise ValueError(
            f"A correlation distance needs at least 3 features, not {features.shape[1]}. "
            "A single property can be a control_* column of the stimulus table."
        )
    # Equal texts must tie exactly, or their rounding errors would be ranked.
    rdm = rsa.compute_rdm(features, labels=names.to_numpy(str)).round(14)
    if np.ptp(rdm) == 0:
        raise ValueError("All pairs of stimuli are equally far apart. Leave out that layer.")
    return rdm


def _look_up(row: Any, stimuli: Mapping[str, pd.DataFrame]) -> tuple[Features, dict[str, Any]]:
    features, found = read_features(row.features), {}
    for task, table in stimuli.items():
        if len(missing := table.index.difference(features.index)):
            raise ValueError(f"{row.features} has no row for {missing[0]!r} of task {task!r}.")
        values = features.loc[table.index].to_numpy()
        found[task] = [scale(values) if row.standardize else values]
    return found, {"layers": [float(row.layer)]}


def _embed(
    row: Any, stimuli: Mapping[str, pd.DataFrame], **options: Any
) -> tuple[Features, dict[str, Any]]:
    from ...features import LanguageModelEmbedder

    layers = "-1" if pd.isna(row.layer) else row.layer
    embedder = LanguageModelEmbedder(
        row.model,
        revision=None if pd.isna(row.revision) else str(row.revision),
        layer=layers if layers == "all" else [int(layer) for layer in layers.split()],
        pooling=row.pooling,
        final_norm=False,
        start_token=row.start_token,
        standardize=row.standardize,
        damp_token_count=row.damp_token_count,
        trust_remote_code=row.trust_remote_code,
        **options,
    )
    features, counts = {}, {}
    for task, table in stimuli.items():
        texts = table["text"].astype(str)
        states = embedder.fit(texts).hidden_states(texts)
        features[task] = [states[layer] for layer in embedder.layers_]
        counts[task] = embedder.count_tokens(texts)
    return features, {
        "commit": embedder.revision_,
        "layers": embedder.layers_,
        "params": embedder.n_parameters_,
        "token_counts": counts,
    }
