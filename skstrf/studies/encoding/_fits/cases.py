"""Divide a subject's trials into conditions and folds."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from .._plan import Cell, Plan


@dataclass(frozen=True)
class Trials:
    """Trials with their stimuli's ``labels``. Equal numbers in ``groups`` are held out together.

    The last ``n_test`` trials are scored, and never trained on.
    """

    X: list[pd.DataFrame]
    y: list[pd.DataFrame]
    labels: list[str]
    groups: np.ndarray
    rows: np.ndarray
    n_test: int = 0

    def take(self, indices: np.ndarray | list[int]) -> "Trials":
        """Keep some trials. ``rows`` says where in the subject's table they stand."""
        X, y, labels = ([own[i] for i in indices] for own in (self.X, self.y, self.labels))
        return Trials(X, y, labels, self.groups[indices], self.rows[indices])

    def measured(self) -> list[np.ndarray]:
        """Tell at which samples of each trial any channel was measured."""
        return [~np.isnan(trial.to_numpy()).all(axis=1) for trial in self.y]


def _first_samples(trials: Trials, count: int, shortest: int, n_stimuli: int = 1) -> Trials:
    """Keep ``count`` measured samples: whole trials, and the start of one more.

    The order is that of the stimuli, and then of their repeats, so subjects who heard the same
    keep the same and get the same folds. If that left too few stimuli for ``n_stimuli`` folds, the
    start of as many is kept.
    """
    repeat = pd.Series(trials.labels).groupby(trials.labels).cumcount()
    trials = trials.take(np.lexsort((trials.labels, repeat)))
    measured = trials.measured()
    before = np.cumsum([0, *map(np.count_nonzero, measured)])
    last = min(int(np.searchsorted(before, count)), len(measured)) - 1
    counts = np.diff(np.minimum(before[: last + 2], count))
    if last and counts[-1] < min(shortest, before[last + 1] - before[last]):
        counts = counts[:-1]
    if len(counts) < (
        needed := np.sort(np.unique(trials.groups, return_index=True)[1])[n_stimuli - 1] + 1
    ):
        counts = np.diff(before[: needed + 1] * min(count, before[needed]) // before[needed]).clip(
            1
        )
    stops = [np.flatnonzero(own)[n - 1] + 1 for own, n in zip(measured, counts, strict=False)]
    kept = trials.take(np.arange(len(stops)))
    X, y = (
        [trial[:stop] for trial, stop in zip(own, stops, strict=True)] for own in (kept.X, kept.y)
    )
    return replace(kept, X=X, y=y)


def split_conditions(plan: "Plan", subject: str, trials: Trials) -> dict["Cell", Trials]:
    """Give each condition of a subject equally much data.

    A model that was trained on more predicts better and is shrunk less, and its peaks are found
    more surely. That must not pass for an effect of the condition.
    """
    if not plan.within:
        return {(): trials}
    cells = [plan.trial_cells[subject][row] for row in trials.rows]
    parts = {
        cell: trials.take([index for index, own in enumerate(cells) if own == cell])
        for cell in plan.cells
        if cell in cells
    }
    if not parts:
        raise ValueError("No trial is at a level of within. Correct the levels, or exclude it.")
    least = min(sum(map(np.count_nonzero, part.measured())) for part in parts.values())
    tmin, tmax = plan.ends()
    shortest = round(
        plan.study.validation.cv * 2 * (tmax.max() - tmin.min()) * plan.recordings.sfreq
    )
    fewest = min(len(set(part.groups)) for part in parts.values())
    # Two folds still need the stimuli that make hold_out = "auto" take whole ones.
    folds = 1 if plan.holds_out_time(fewest) else min(fewest, max(plan.study.validation.cv, 3))
    return {cell: _first_samples(part, least, shortest, folds) for cell, part in parts.items()}


def choose_folds(plan: "Plan", trials: Trials, n_stimuli: int) -> dict[str, Any]:
    """Return the arguments of a comparison. ``n_stimuli`` is the least in any condition."""
    cv = plan.study.validation.cv
    if trials.n_test:
        train, test = np.split(np.arange(len(trials.y)), [-trials.n_test])
        return {"cv": [(train, test)], "groups": trials.groups}
    if plan.holds_out_time(n_stimuli):
        # Blocks of time keep a stimulus's repeats together by themselves.
        return {"cv": cv, "n_blocks": cv}
    has_repeats = len(set(trials.groups)) < len(trials.groups)
    return {"cv": min(cv, n_stimuli), "groups": trials.groups if has_repeats else None}
