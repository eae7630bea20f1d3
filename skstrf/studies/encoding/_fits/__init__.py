"""Fit every model to every subject, keeping each fit as it finishes."""

from .planned import fit_plan, store_predictors
from .results import (
    CEILING,
    CHOICE,
    DECODING,
    LAYER,
    SUMMARY,
    Case,
    Fits,
    file_name,
    model_files,
    open_store,
)
from .subjects import run_study
from .voxels import N_COMPONENTS, WHOLE

__all__ = [
    "CEILING",
    "CHOICE",
    "DECODING",
    "LAYER",
    "N_COMPONENTS",
    "SUMMARY",
    "WHOLE",
    "Case",
    "Fits",
    "file_name",
    "fit_plan",
    "model_files",
    "open_store",
    "run_study",
    "store_predictors",
]
