"""Look at a folder of recordings, and write a commented study file for it.

Only what the files state about sounds becomes an active key. What is merely likely is a comment.
"""

from .write import write_study_file

__all__ = ["write_study_file"]
