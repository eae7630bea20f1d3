"""The sentences on fMRI, for the findings and the methods."""

import pandas as pd

from ....fmri import CONFOUNDS
from .._fits import N_COMPONENTS
from .._plan import Plan
from .._words import counted, listed


def voxel_findings(plan: Plan, scores: pd.DataFrame) -> list[str]:
    """Count the voxels that each largest model predicts."""
    tables = {m: scores[scores["model"] == m] for m in plan.largest if plan.voxelwise}
    return [
        f"The model {model} predicts {counted(rows['n_significant'], 'voxel')} of "
        f"{rows['n_voxels'].median():,.0f}, corrected within each subject."
        for model, rows in tables.items()
    ]


def fmri_methods(plan: Plan) -> list[str]:
    """Say how the runs became trials."""
    spec, places = plan.study.data, next(iter(plan.infos.values()))
    confounds = listed(CONFOUNDS if spec.confounds is None else spec.confounds)
    what = f"the means of the regions of {spec.atlas}" if spec.atlas else f"single {places.noun}"
    return [
        f"The channels were {what} in fMRIPrep's space {places.space}"
        f"{f', within {spec.mask}' * bool(spec.mask)}. Volumes before the steady state were left "
        f"out. nilearn removed a linear trend{f' and the confounds {confounds}' * bool(confounds)} "
        "from each run, and z-scored it.",
        "Runs were interpolated from their slice-time reference to a grid that starts with each "
        f"stimulus and ends up to {spec.tail:g} s after it. Predictors, followed by silence, were "
        "low-pass filtered to that grid (Lanczos, three lobes).",
    ]


def voxel_methods(plan: Plan) -> list[str]:
    """Say how voxels were tested."""
    is_fdr = plan.study.statistics.correction == "fdr"
    how = "the false discovery rate (Benjamini and Hochberg, 1995)" if is_fdr else "Holm's method"
    return [
        f"Predictors were tested on each subject's first {N_COMPONENTS} principal components.",
        "In each subject, a voxel's held-out response was tested against its prediction by a "
        "one-sided t test that allows for the autocorrelation of both"
        f"{'' if plan.study.validation.test else ' and for the dependence of folds'}, corrected "
        f"over voxels by {how}.",
    ]
