"""The gate: whether the measured RDMs reflect any plain property of the stimuli."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ... import rsa
from ..._utils import progress_bar
from ._controls import Control
from ._measure import Cell

ALPHA = 0.05
_RESULTS = ["rsa", "p_perm", "null_mean", "null_sd", "z"]


def run_gate(
    cells: list[Cell],
    controls: Mapping[str, list[Control]],
    estimator: str,
    n_permutations: int,
    rng: np.random.Generator,
    progress: bool = False,
) -> pd.DataFrame:
    """Test each task's controls against each of its cells, with Holm's correction over all."""
    n_tests = sum(control.rdm is not None for cell in cells for control in controls[cell.task])
    if n_tests / (n_permutations + 1) >= ALPHA:
        raise ValueError(
            f"With {n_tests} tests, {n_permutations} permutations cannot give a corrected p below "
            f"{ALPHA}, so the gate could never pass. Use at least {round(2 * n_tests / ALPHA)}."
        )
    rows = []
    for cell in progress_bar(cells, desc="Gate", enabled=progress):
        results = _test_controls(cell, controls[cell.task], estimator, n_permutations, rng)
        rows += [
            {
                "variant": estimator,
                "task": cell.task,
                "session": cell.session,
                "control": control.name,
                "n_stim": control.n_stimuli,
                "within_run_normalized": True,
                **dict(zip(_RESULTS, results.get(control, [np.nan] * 5), strict=True)),
                "kind": control.kind,
                "status": "run" if control in results else "not run",
                "reason": control.reason,
            }
            for control in controls[cell.task]
        ]
    table = pd.DataFrame(rows)
    table["p_holm"] = holm(table["p_perm"].to_numpy())
    table["significant"] = table["p_holm"] < ALPHA
    return table


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjust p-values by Holm's method. A NaN is no test, and does not count.

    Examples
    --------
    >>> holm(np.array([0.04, 0.01, np.nan, 0.03]))
    array([0.06, 0.03,  nan, 0.06])
    """
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def alternative(estimator: str) -> str:
    """Say which side counts. The original study lets a negative correlation pass too."""
    return "two-sided" if estimator == "original" else "greater"


def _test_controls(
    cell: Cell,
    controls: list[Control],
    estimator: str,
    n_permutations: int,
    rng: np.random.Generator,
) -> dict[Control, list[float]]:
    # Controls that know the same stimuli share their permutations.
    groups: dict[bytes, list[Control]] = {}
    for control in controls:
        if control.rdm is not None:
            groups.setdefault(np.isnan(control.rdm).tobytes(), []).append(control)
    results: dict[Control, list[float]] = {}
    for group in groups.values():
        test = rsa.permutation_test(
            cell.group_rdm,
            np.array([control.rdm for control in group]),
            n_permutations=n_permutations,
            blocks=cell.blocks,
            alternative=alternative(estimator),
            nan_policy="omit",
            random_state=rng,
            progress=False,
        )
        mean, spread = test.null_distribution.mean(axis=0), test.null_distribution.std(axis=0)
        z = (test.statistic - mean) / np.where(spread > 1e-12, spread, np.nan)
        columns = np.column_stack([test.statistic, test.pvalue, mean, spread, z])
        results |= dict(zip(group, columns.tolist(), strict=True))
    return results
