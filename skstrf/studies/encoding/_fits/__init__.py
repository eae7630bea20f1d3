"""Fit every model to every subject, keeping each fit as it finishes."""

from .planned import fit_plan, store_predictors
from .subjects import REPORTED, open_store, run_study

__all__ = ["REPORTED", "fit_plan", "open_store", "run_study", "store_predictors"]
