"""Tests that need the recordings: they fit models, or work on their predictions."""
