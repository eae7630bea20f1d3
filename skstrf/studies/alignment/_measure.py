"""From patterns to each cell's RDMs, and their noise ceiling beside that of pure noise."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ... import rsa
from ..._inputs import FilePath
from ..._utils import progress_bar
from ...fmri import Patterns, effective_voxels

ESTIMATORS = ("whitened", "original")
MIN_STIMULI = 8
_MAX_VARIANCE_RATIO = 10


@dataclass(frozen=True, eq=False)
class Noise:
    """What it takes to draw one subject's patterns as they would be with no signal."""

    root: np.ndarray  # of the covariance, after any whitening
    stimuli: np.ndarray
    runs: np.ndarray
    n_voxels: int

    def draw(self, rng: np.random.Generator) -> Patterns:
        """Draw the patterns."""
        values = self.root @ rng.standard_normal((len(self.root), self.n_voxels))
        return Patterns(values, self.stimuli, runs=self.runs)


@dataclass(frozen=True, eq=False)
class Cell:
    """The subjects of one task and session. Stimuli are sorted, and the same throughout a task."""

    task: str
    session: str
    subjects: list[str]
    stimuli: np.ndarray
    blocks: np.ndarray | None  # within which stimuli may be exchanged
    rdms: np.ndarray  # (n_subjects, n_pairs)
    noise: list[Noise] | None  # None if a subject's design is unknown

    @property
    def group_rdm(self) -> np.ndarray:
        """The mean of the subjects' RDMs."""
        return self.rdms.mean(axis=0)


def cell_name(*parts: str) -> str:
    """Name a task, or a task and session, without the "all" that stands in for an absent column."""
    return " ".join(part for part in parts if part != "all") or "All data"


def measure_cells(
    table: pd.DataFrame, estimator: str, progress: bool = False
) -> tuple[list[Cell], list[str]]:
    """Compute the RDMs of each task and session. Also say what was left out, and why."""
    cells = []
    notes: list[str] = []
    for task, rows in table.groupby("task", sort=False):
        # Files are read twice, so that only one subject's voxels are in memory at a time.
        stimuli, blocks = _choose_stimuli(task, map(_load, rows["file"]), estimator, notes)
        for session, members in rows.groupby("session", sort=False):
            rdms, noise = [], []
            for row in progress_bar(
                members.itertuples(), total=len(members), desc=f"RDMs {task}", enabled=progress
            ):
                try:
                    patterns = _load(row.file).select(stimuli)
                    if estimator == "whitened" and patterns.covariance is not None:
                        patterns = patterns.whiten()
                    rdms.append(subject_rdm(patterns, estimator))
                except ValueError as error:
                    raise ValueError(f"Subject {row.subject}, task {task}: {error}") from error
                if patterns.covariance is not None:
                    noise.append(_describe_noise(patterns))
            known = noise if len(noise) == len(rdms) else None
            if known is None:
                notes.append(
                    f"{cell_name(task, session)}: {len(rdms) - len(noise)} of {len(rdms)} "
                    "subjects' patterns came without a covariance. They were not whitened, and the "
                    "ceiling has no pure-noise value to beat. If subjects shared a trial order, it "
                    "is too high. See skstrf.fmri.design_covariance."
                )
            subjects = members["subject"].tolist()
            cells.append(Cell(task, session, subjects, stimuli, blocks, np.array(rdms), known))
    return cells, notes


def subject_rdm(patterns: Patterns, estimator: str) -> np.ndarray:
    """Z-score within runs and take 1 - r. Our estimator then levels the runs' blocks of pairs."""
    if patterns.values.shape[1] < 3:
        raise ValueError("A correlation distance needs at least 3 voxels.")
    rdm = rsa.compute_rdm(patterns.zscore().values, labels=patterns.stimuli)
    if estimator == "original":
        return rdm
    # Centring a run of n stimuli makes them correlate at -1 / (n - 1), so each run needs its own
    # term.
    member = _membership(patterns).astype(float)
    member /= np.sqrt(member.sum(axis=1, keepdims=True))
    first, second = np.triu_indices(len(member), 1)
    same_run = member[first] * member[second]
    same_run -= same_run.mean(axis=0)
    same_run = same_run[:, np.ptp(same_run, axis=0) > 0]
    if not same_run.size:
        return rdm
    return rdm - same_run @ np.linalg.lstsq(same_run, rdm, rcond=1e-10)[0]


def ceiling_row(
    cell: Cell, estimator: str, n_simulations: int, rng: np.random.Generator, progress: bool = False
) -> dict[str, object]:
    """Give a cell's ceiling, what pure noise gives in its design, and whether it beats that."""
    row: dict[str, Any] = {
        "task": cell.task,
        "session": cell.session,
        "within_run_normalized": True,
        "n_stim": len(cell.stimuli),
        "n_subjects_rdm": len(cell.rdms),
        **dict.fromkeys(["ceiling_lower", "ceiling_upper", "ceiling_lower_sem"], np.nan),
        "ceiling_n": 0,
        **dict.fromkeys(["noise_lower", "noise_upper", "noise_threshold"], np.nan),
        "n_effective_voxels": np.median([n.n_voxels for n in cell.noise]) if cell.noise else np.nan,
        "beats_noise": False,
    }
    if len(cell.rdms) < 3:
        return row
    pooling = "raw" if estimator == "original" else "normalized"
    lower, upper = rsa.noise_ceiling(cell.rdms, pooling=pooling, per_subject=True)
    row |= {
        "ceiling_lower": lower.mean(),
        "ceiling_upper": upper.mean(),
        "ceiling_lower_sem": stats.sem(lower),
        "ceiling_n": len(lower),
    }
    if cell.noise is None:
        return row
    draws = np.array(
        [
            rsa.noise_ceiling(
                [subject_rdm(noise.draw(rng), estimator) for noise in cell.noise], pooling=pooling
            )
            for _ in progress_bar(range(n_simulations), desc="Pure noise", enabled=progress)
        ]
    )
    # The bound that 95% of further draws stay under. The simulation's own parameters are
    # estimates, so the observed ceiling's standard error is added to the spread.
    spread = np.sqrt(draws[:, 0].var(ddof=1) * (1 + 1 / len(draws)) + stats.sem(lower) ** 2)
    threshold = max(draws[:, 0].mean(), 0) + stats.t.ppf(0.95, len(draws) - 1) * spread
    return row | {
        "noise_lower": draws[:, 0].mean(),
        "noise_upper": draws[:, 1].mean(),
        "noise_threshold": threshold,
        "beats_noise": bool(lower.mean() > threshold),
    }


def dimensionality_row(cell: Cell) -> dict[str, object]:
    """Give the effective ranks of a cell's RDMs."""
    ranks = rsa.effective_rank(cell.rdms)
    return {
        "task": cell.task,
        "session": cell.session,
        "n_stim": len(cell.stimuli),
        "group_rdm_effective_rank": int(rsa.effective_rank(cell.group_rdm)),
        "subject_rdm_rank_median": np.median(ranks),
        "subject_rdm_rank_min": ranks.min(),
        "subject_rdm_rank_max": ranks.max(),
    }


def _load(file: Patterns | FilePath) -> Patterns:
    return file if isinstance(file, Patterns) else Patterns.load(file)


def _membership(patterns: Patterns) -> np.ndarray:
    """Say which runs (columns) each sorted stimulus (row) was in."""
    stimuli, runs = (
        np.unique(x, return_inverse=True)[1] for x in (patterns.stimuli, patterns.runs)
    )
    member = np.zeros((stimuli.max() + 1, runs.max() + 1), bool)
    member[stimuli, runs] = True
    return member


def _choose_stimuli(
    task: str, subjects: Iterable[Patterns], estimator: str, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Find the stimuli that every subject measured well, and the blocks that runs make of them."""
    runs, ratios = [], []
    for patterns in subjects:
        names = np.unique(patterns.stimuli)
        runs.append(pd.Series([row.tobytes() for row in _membership(patterns)], names))
        if patterns.covariance is not None:
            # Noise that is common to a run's estimates goes with the run's mean.
            same_run = patterns.runs[:, None] == patterns.runs
            centring = np.eye(len(same_run)) - same_run / same_run.sum(axis=0)
            variance = pd.Series(np.diag(centring @ patterns.covariance @ centring))
            ratio = variance / variance.groupby(patterns.runs).transform("median")
            ratios.append(ratio.groupby(patterns.stimuli).min())
    table = pd.concat(runs, axis=1).sort_index()
    if len(partial := table.index[table.isna().any(axis=1)]):
        notes.append(
            f"{cell_name(task)}: left out {len(partial)} of {len(table)} stimuli that some "
            f"subjects lack, such as {partial[0]!r}."
        )
    table = table.dropna()
    if estimator == "whitened" and ratios:
        typical = pd.concat(ratios, axis=1).median(axis=1).reindex(table.index)
        for name, value in typical[typical > _MAX_VARIANCE_RATIO].items():
            notes.append(
                f"{cell_name(task)}: left out {name!r}, whose estimate has {value:.0f} times the "
                "usual variance. That happens to a trial at the very end of a scan."
            )
        table = table[~(typical > _MAX_VARIANCE_RATIO)]
    if len(table) < MIN_STIMULI:
        raise ValueError(
            f"The subjects of task {task!r} share {len(table)} usable stimuli, and RSA needs at "
            f"least {MIN_STIMULI}. Subjects who saw other stimuli need a task name of their own."
        )
    stimuli = table.index.to_numpy(str)
    if estimator == "original":
        return stimuli, None
    blocks = pd.factorize(pd.Series(map(tuple, table.to_numpy())))[0]
    # If subjects met the stimuli in different runs, runs do not group the stimuli.
    shared = blocks.max() + 1 == table.nunique().max() or blocks.max() < len(blocks) / 4
    return stimuli, blocks if shared and np.bincount(blocks).max() > 1 else None


def _describe_noise(patterns: Patterns) -> Noise:
    n_voxels = patterns.n_effective_voxels
    if n_voxels is None:
        # With no residuals to go by, the patterns stand in for noise. Signal lowers the count.
        white = patterns.whiten()
        variances, axes = np.linalg.eigh(white.covariance)
        n_voxels = effective_voxels(axes[:, variances > 0.5].T @ white.values)
    variances, axes = np.linalg.eigh(patterns.covariance)
    root = axes * np.sqrt(np.maximum(variances, 0))
    return Noise(root, patterns.stimuli, patterns.runs, max(round(n_voxels), 3))
