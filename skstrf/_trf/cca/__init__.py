"""Canonical correlation between a lagged recording and a lagged stimulus."""
