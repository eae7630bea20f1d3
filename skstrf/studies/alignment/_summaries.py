"""The study's tables by checkpoint, cell and family, and its scale trend."""

import numpy as np
import pandas as pd
from scipy import stats

from ...stats import equivalence_test
from ._gate import ALPHA
from ._measure import cell_name
from ._scores import interval

CELL = ["task", "session"]
_N_NULL_MAXIMA = 400
_CELLS_AS_INDEPENDENT = "BrainAlign's method: treats dependent cells as independent"

# The BrainAlign study's columns, in its order, and then ours.
CHECKPOINT_COLUMNS = """dataset family model_ref step tokens task session n_stim rsa rsa_pearson
    rsa_kendall repo ceiling_lower ceiling_upper ceiling_n_stim ceiling_n_subjects frac_of_ceiling
    seed_null_sd params
    rsa_ci_low rsa_ci_high p_perm rsa_subject_mean frac_of_ceiling_subject_mean noise_lower
    noise_upper beats_noise commit layer ladder seed_group estimator cell_gate_passed
    gate_passed recipe token_count_rho same_rdm_as_step frac_of_upper_ceiling""".split()  # noqa: SIM905
CELL_COLUMNS = """family task session n_checkpoints rsa_mean rsa_sd rsa_min rsa_max ceiling
    seed_null_sd frac_of_ceiling_max mean_in_seed_sd
    rsa_ci_low rsa_ci_high noise_lower beats_noise estimator cell_gate_passed
    gate_passed""".split()  # noqa: SIM905
FAMILY_COLUMNS = """family params n_checkpoints n_rows n_cells rsa_mean rsa_sd rsa_sd_all_rows
    rsa_abs_max best_rsa best_cell best_step frac_of_ceiling_mean frac_of_ceiling_abs_max
    seed_null_sd null_max_p50 null_max_p95 best_percentile_vs_null beats_null_max
    p_equivalence_tost equivalent_to_zero mean_in_seed_sd
    tost_method rsa_ci_low rsa_ci_high equivalent_by_bootstrap n_cells_beating_noise ladder
    estimator gate_passed n_layers recipe token_count_rho frac_of_ceiling_subject_mean
    frac_of_upper_ceiling""".split()  # noqa: SIM905
LADDER_COLUMNS = [
    *FAMILY_COLUMNS,
    *("scale_trend_rho", "scale_trend_p", "scale_trend_n", "scale_trend_method"),
    *("scale_trend_ci_low", "scale_trend_ci_high"),
]


def by_checkpoint(scores: pd.DataFrame, ceilings: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """Put each score beside its cell's ceiling, gate and spread over initialisations."""
    names = {"n_stim": "ceiling_n_stim", "n_subjects_rdm": "ceiling_n_subjects"}
    table = scores.merge(ceilings.rename(columns=names), on=CELL, how="left", validate="m:1")
    ceiling = table["ceiling_lower"].where(table["beats_noise"])
    table["frac_of_ceiling"] = table["rsa"] / ceiling
    table["frac_of_ceiling_subject_mean"] = table["rsa_subject_mean"] / ceiling
    upper = table["ceiling_upper"].where(table["beats_noise"])
    table["frac_of_upper_ceiling"] = table["rsa_subject_mean"] / upper
    seeded = table.dropna(subset="seed_group")
    keys = [*CELL, "seed_group", "step"]
    means = seeded.groupby([*keys, "family"], dropna=False)["rsa"].mean()  # over layers
    spreads = means.groupby(keys, dropna=False).std().dropna()
    typical = spreads.groupby(CELL).median().to_dict()
    cells = zip(table["task"], table["session"], strict=True)
    table["seed_null_sd"] = [typical.get(cell, np.nan) for cell in cells]
    return table.assign(dataset=dataset)[CHECKPOINT_COLUMNS]


def by_cell(checkpoints: pd.DataFrame, draws: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Summarise each family's checkpoints and layers in each cell, and their draws likewise."""
    rows, means = [], []
    for _, group in checkpoints.groupby(["family", *CELL], sort=False):
        scores, first = group["rsa"], group.iloc[0]
        means.append(draws[:, group.index].mean(axis=1))
        low, high = interval(scores.mean(), means[-1])
        rows.append(
            first.to_dict()
            | {
                "n_checkpoints": group["step"].nunique(dropna=False),
                "rsa_mean": scores.mean(),
                "rsa_sd": scores.std(),
                "rsa_min": scores.min(),
                "rsa_max": scores.max(),
                "ceiling": first["ceiling_lower"],
                "frac_of_ceiling_max": group["frac_of_ceiling"].max(),
                "mean_in_seed_sd": _ratio(scores.mean(), first["seed_null_sd"]),
                "rsa_ci_low": float(low),
                "rsa_ci_high": float(high),
            }
        )
    return pd.DataFrame(rows)[CELL_COLUMNS], np.column_stack(means)


def by_family(
    checkpoints: pd.DataFrame,
    cells: pd.DataFrame,
    cell_draws: np.ndarray,
    bound: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Summarise each family over its cells, and test it against zero and the seeds' spread."""
    seeded = checkpoints[checkpoints.groupby("seed_group")["family"].transform("nunique") > 1]
    null_runs = [group.abs().to_numpy() for _, group in seeded.groupby("family")["rsa"]]
    rows = []
    for family, group in checkpoints.groupby("family", sort=False):
        own = cells[cells["family"] == family]
        means, best = own["rsa_mean"], group.loc[group["rsa"].idxmax()]
        low, high = interval(means.mean(), cell_draws[:, own.index].mean(axis=1))
        pvalue = equivalence_test(means, bound=bound).pvalue if len(own) > 1 else np.nan
        seed_sd = own["seed_null_sd"].mean()
        rows.append(
            best[["family", "params", "ladder", "recipe", "estimator", "gate_passed"]].to_dict()
            | {
                "n_checkpoints": group["step"].nunique(dropna=False),
                "n_layers": group.groupby([*CELL, "step"], dropna=False).size().max(),
                "token_count_rho": max(group["token_count_rho"], key=abs),
                "frac_of_ceiling_subject_mean": group["frac_of_ceiling_subject_mean"].mean(),
                "frac_of_upper_ceiling": group["frac_of_upper_ceiling"].mean(),
                "n_rows": len(group),
                "n_cells": len(own),
                "rsa_mean": means.mean(),
                "rsa_sd": means.std(),
                "rsa_sd_all_rows": group["rsa"].std(),
                "rsa_abs_max": group["rsa"].abs().max(),
                "best_rsa": best["rsa"],
                "best_cell": cell_name(best["task"], best["session"]),
                "best_step": best["step"],
                "frac_of_ceiling_mean": group["frac_of_ceiling"].mean(),
                "frac_of_ceiling_abs_max": group["frac_of_ceiling"].abs().max(),
                "seed_null_sd": seed_sd,
                **_against_null_maxima(group["rsa"].abs().max(), len(group), null_runs, rng),
                "p_equivalence_tost": float(pvalue),
                "equivalent_to_zero": None if np.isnan(pvalue) else bool(pvalue < ALPHA),
                "mean_in_seed_sd": _ratio(means.mean(), seed_sd),
                "tost_method": _CELLS_AS_INDEPENDENT,
                "rsa_ci_low": float(low),
                "rsa_ci_high": float(high),
                "equivalent_by_bootstrap": bool(-bound < low and high < bound),
                "n_cells_beating_noise": int(own["beats_noise"].sum()),
            }
        )
    table = pd.DataFrame(rows, dtype=object)[FAMILY_COLUMNS]
    types = {"params": checkpoints["params"].dtype, "best_step": checkpoints["step"].dtype}
    types |= dict.fromkeys(["beats_null_max", "equivalent_to_zero"], "boolean")
    return table.astype(types).infer_objects()


def scale_ladder(
    families: pd.DataFrame, cells: pd.DataFrame, cell_draws: np.ndarray
) -> pd.DataFrame:
    """Correlate size with the cell means, within each ladder of three or more sizes."""
    tables = []
    for _, ladder in families.dropna(subset="ladder").groupby("ladder", sort=False):
        own = cells[cells["family"].isin(ladder["family"])]
        sizes = own["family"].map(ladder.set_index("family")["params"]).to_numpy(float)
        rho = pvalue = low = high = np.nan
        if len(set(sizes)) > 2 and own["rsa_mean"].nunique() > 1:
            rho, pvalue = stats.spearmanr(sizes, own["rsa_mean"])
            ranks = stats.zscore(stats.rankdata(cell_draws[:, own.index], axis=1), axis=1)
            redrawn = ranks @ stats.zscore(stats.rankdata(sizes)) / len(sizes)
            low, high = map(float, interval(rho, redrawn))
        tables.append(
            ladder.sort_values("params").assign(
                scale_trend_rho=rho,
                scale_trend_p=pvalue,
                scale_trend_n=len(own),
                scale_trend_method=_CELLS_AS_INDEPENDENT,
                scale_trend_ci_low=low,
                scale_trend_ci_high=high,
            )
        )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=LADDER_COLUMNS)


def _against_null_maxima(
    largest: float, n_rows: int, null_runs: list[np.ndarray], rng: np.random.Generator
) -> dict[str, object]:
    """Compare a family's largest score with the largest of as many from one seed's run."""
    if not null_runs:
        names = ["null_max_p50", "null_max_p95", "best_percentile_vs_null"]
        return {**dict.fromkeys(names, np.nan), "beats_null_max": None}
    picks = rng.integers(len(null_runs), size=_N_NULL_MAXIMA)
    maxima = np.array([rng.choice(null_runs[pick], n_rows).max() for pick in picks])
    return {
        "null_max_p50": np.median(maxima),
        "null_max_p95": np.percentile(maxima, 95),
        "best_percentile_vs_null": 100 * np.mean(maxima < largest),
        "beats_null_max": bool(largest > np.percentile(maxima, 95)),
    }


def _ratio(value: float, scale: float) -> float:
    return value / scale if scale > 0 else np.nan
