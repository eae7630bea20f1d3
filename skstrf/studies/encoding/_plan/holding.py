"""Check the test stimuli, and the keys that make no sense for single voxels."""

from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from ...._utils import brief
from .._data import Trial
from .._study_file import Problems
from .plan import Plan


def _names(trial: Trial) -> set[str]:
    """Return the names by which ``test`` may call a trial's stimulus."""
    if trial.sound:
        return {trial.sound, str(PurePosixPath(trial.sound).with_suffix(""))}
    return set() if pd.isna(stimulus := trial.row.get("stimulus")) else {str(stimulus)}


def check_test(plan: Plan, problems: Problems) -> None:
    """Find each subject's test trials. Whatever shares a sound with one is a test trial too."""
    if not (wanted := set(map(str, plan.study.validation.test))):
        return
    known, lacking = set[str](), []
    for subject in plan.headers.index:
        names, stimuli = list(map(_names, plan.recordings.trials(subject))), plan.stimuli[subject]
        known.update(max(own, key=len) for own in names if own)
        known.update(wanted & set().union(*names))
        is_test = np.isin(stimuli, stimuli[[bool(own & wanted) for own in names]])
        plan.is_test[subject] = is_test
        sides = set(zip(plan.trial_cells[subject], is_test.tolist(), strict=True))
        if any(
            (cell, not side) not in sides for cell, side in sides if cell in (plan.cells or [()])
        ):
            lacking.append(subject)
    if unknown := sorted(wanted - known):
        problems.append(
            f"[validation] test: no trial has the stimulus {brief(unknown)}. The stimuli are "
            f"{brief(sorted(known), 30)}."
        )
    elif lacking:
        problems.append(
            f"[validation] test: {brief(lacking)} must have heard a test stimulus and another one"
            f"{' in each condition' * bool(plan.within)}. Name other stimuli, or exclude them."
        )
    if plan.study.decoding.attention or plan.study.validation.hold_out == "time":
        problems.append('[validation] test goes with neither [decoding] nor hold_out = "time".')


def check_voxelwise(plan: Plan, problems: Problems) -> None:
    """Refuse what needs a few named channels."""
    study = plan.study
    asked = {
        "[regions]": study.regions,
        "[kernels] channels": study.kernels.channels,
        "[kernels] peaks": study.kernels.peaks,
        "[kernels] contrasts": study.kernels.contrasts,
        "[decoding]": study.decoding.attention,
        "[estimator] A backward model": plan.backward,
        "[validation] pool": study.validation.pool,
    }
    for key in [key for key, value in asked.items() if value and plan.voxelwise]:
        problems.append(f"{key} is not for single voxels. Remove it, or give an atlas in [data].")
