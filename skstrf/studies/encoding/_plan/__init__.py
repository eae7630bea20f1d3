"""Check a study file against its data without fitting, and say what running it takes."""

from .checks import read_plan
from .plan import Plan

__all__ = ["Plan", "read_plan"]
