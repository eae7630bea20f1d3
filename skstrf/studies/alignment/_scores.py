"""Each checkpoint's alignment with each cell, and its spread over subjects and stimuli."""

import numpy as np
import pandas as pd
from scipy import stats

from ... import rsa
from ..._utils import progress_bar
from ._gate import alternative
from ._measure import Cell
from ._models import ModelRdms

_BATCH = 100  # resampled group RDMs held at once


def score_checkpoints(
    cells: list[Cell],
    models: ModelRdms,
    estimator: str,
    n_permutations: int,
    n_resamples: int,
    rng: np.random.Generator,
    progress: bool,
) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """Give one row per cell, checkpoint and layer; their draws; and single subjects' scores.

    The draws of ``rsa`` have shape (n_resamples, n_rows). The subjects' scores are indexed by
    ``cell`` and ``subject``, with a column for each row of the models' table.

    Cells of one task share their draws of stimuli, and a subject has one weight in all cells,
    so any summary of the rows keeps their dependence.
    """
    subjects = sorted({subject for cell in cells for subject in cell.subjects})
    # Continuous weights (the Bayesian bootstrap) never leave a small cell empty.
    weights = pd.DataFrame(rng.exponential(size=(n_resamples, len(subjects))), columns=subjects)
    seeds = {task: int(rng.integers(2**31)) for task in models.rdms}
    tables, draws, singles = [], [], []
    for cell in progress_bar(cells, desc="Alignment", enabled=progress):
        rdms, group = models.rdms[cell.task], cell.group_rdm
        test = rsa.permutation_test(
            group,
            rdms,
            n_permutations=n_permutations,
            blocks=cell.blocks,
            alternative=alternative(estimator),
            random_state=rng,
            progress=progress,
        )
        deviations = _deviations(
            cell, rdms, weights[cell.subjects].to_numpy(), seeds[cell.task], progress
        )
        draws.append(test.statistic + deviations)
        low, high = interval(test.statistic, draws[-1])
        singles.append(pd.DataFrame(rsa.compare_rdms(cell.rdms, rdms), cell.subjects))
        tables.append(
            models.table.assign(
                task=cell.task,
                session=cell.session,
                n_stim=len(cell.stimuli),
                rsa=test.statistic,
                rsa_pearson=rsa.compare_rdms(group, rdms, method="corr"),
                rsa_kendall=rsa.compare_rdms(group, rdms, method="kendall"),
                rsa_subject_mean=singles[-1].to_numpy().mean(axis=0),
                token_count_rho=models.token_count_rho[cell.task],
                rsa_ci_low=low,
                rsa_ci_high=high,
                p_perm=test.pvalue,
            )
        )
    by_subject = pd.concat(singles, keys=range(len(cells)), names=["cell", "subject"])
    return pd.concat(tables, ignore_index=True), np.hstack(draws), by_subject


def interval(estimate: np.ndarray | float, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the 95% normal interval of a correlation, from its spread over the draws."""
    margin = stats.norm.ppf(0.975) * draws.std(axis=0, ddof=1)
    return np.maximum(estimate - margin, -1), np.minimum(estimate + margin, 1)


def _deviations(
    cell: Cell, models: np.ndarray, weights: np.ndarray, seed: int, progress: bool
) -> np.ndarray:
    """Add what redrawing the stimuli and what reweighting the subjects do to the scores.

    Uneven weights make the group RDM noisier, which pulls every score toward 0. Drawing both at
    once would shrink the spread over stimuli with it, so each is drawn alone and centred.
    """
    over_stimuli = rsa.bootstrap_test(
        cell.group_rdm,
        models,
        resample="stimuli",
        n_resamples=len(weights),
        blocks=cell.blocks,
        random_state=seed,
        progress=progress,
    ).bootstrap_distribution
    over_subjects = np.vstack(
        [
            rsa.compare_rdms(weights[start : start + _BATCH] @ cell.rdms, models)
            for start in range(0, len(weights), _BATCH)
        ]
    )
    total = over_stimuli + over_subjects
    return total - total.mean(axis=0)
