"""Check a study file against its data without fitting, and say what running it takes."""

from .checks import open_output, read_plan
from .plan import Cell, Plan
from .questions import Question
from .summary import describe_folds

__all__ = ["Cell", "Plan", "Question", "describe_folds", "open_output", "read_plan"]
