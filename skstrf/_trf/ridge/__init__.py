"""Temporal response functions by ridge regression."""
