"""Alignment by layer, and each checkpoint's best layer scored on subjects who did not choose it."""

import numpy as np
import pandas as pd

from ._scores import interval

_CHECKPOINT = ["family", "step"]
_MEANS = """rsa_subject_mean frac_of_ceiling_subject_mean frac_of_upper_ceiling
    token_count_rho""".split()  # noqa: SIM905
LAYER_COLUMNS = [
    *("family", "model_ref", "step", "layer", "recipe", "rsa_mean", "rsa_ci_low", "rsa_ci_high"),
    *(*_MEANS, "estimator", "gate_passed"),
]
BEST_COLUMNS = """family model_ref step recipe n_layers best_layer share_choosing_best rsa_held_out
    rsa_held_out_sem rsa_in_sample frac_of_ceiling_held_out n_subjects estimator
    gate_passed""".split()  # noqa: SIM905


def by_layer(checkpoints: pd.DataFrame, draws: np.ndarray) -> pd.DataFrame:
    """Average each layer of each checkpoint over the cells."""
    groups = checkpoints.groupby([*_CHECKPOINT, "layer"], sort=False, dropna=False)
    table = groups.head(1).assign(
        rsa_mean=groups["rsa"].transform("mean"), **groups[_MEANS].transform("mean")
    )
    members = groups.ngroup().to_numpy()[:, None] == groups.ngroup()[table.index].to_numpy()
    low, high = interval(table["rsa_mean"].to_numpy(), draws @ (members / members.sum(axis=0)))
    return table.assign(rsa_ci_low=low, rsa_ci_high=high)[LAYER_COLUMNS].reset_index(drop=True)


def best_layers(
    layers: pd.DataFrame, by_subject: pd.DataFrame, ceilings: pd.DataFrame
) -> pd.DataFrame:
    """Score each subject at the layer that is best for the others, for checkpoints with several.

    ``by_subject`` has a row for each ``cell`` and ``subject``, and a column for each row of
    ``layers``. A subject is left out of all cells at once.
    """

    def over_cells(scores: pd.DataFrame) -> np.ndarray:
        return scores.groupby("cell").mean().mean().to_numpy()

    codes, subjects = pd.factorize(by_subject.index.get_level_values("subject"))
    others = np.array([over_cells(by_subject[codes != code]) for code in range(len(subjects))])
    everyone, rows = over_cells(by_subject), []
    usable = ceilings["ceiling_lower"].where(ceilings["beats_noise"])
    for _, own in layers.groupby(_CHECKPOINT, sort=False, dropna=False):
        if len(own) < 2:
            continue
        best = own.index[everyone[own.index].argmax()]
        chosen = own.index.to_numpy()[others[:, own.index].argmax(axis=1)]
        scores = by_subject.to_numpy()[np.arange(len(codes)), chosen[codes]]
        alone = np.nan if len(subjects) < 2 else 1.0  # nobody else could have chosen
        held_out = alone * pd.Series(scores, by_subject.index)
        cell_means = held_out.groupby("cell").mean()
        rows.append(
            layers.loc[best].to_dict()
            | {
                "n_layers": len(own),
                "best_layer": layers["layer"][best],
                "share_choosing_best": alone * np.mean(chosen == best),
                "rsa_held_out": cell_means.mean(),
                "rsa_held_out_sem": held_out.groupby("subject").mean().sem(),
                "rsa_in_sample": everyone[best],
                "frac_of_ceiling_held_out": (cell_means / usable).mean(),
                "n_subjects": len(subjects),
            }
        )
    return pd.DataFrame(rows, columns=BEST_COLUMNS).astype({"step": layers["step"].dtype})
