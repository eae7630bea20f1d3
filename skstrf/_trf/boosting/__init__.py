"""Temporal response functions by boosting. Numba is imported by the first fit."""
