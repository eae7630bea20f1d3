"""The warnings that skstrf gives, so that each kind can be filtered or made an error.

>>> import warnings
>>> with warnings.catch_warnings():
...     warnings.simplefilter("error", LeakageWarning)
...     warnings.simplefilter("ignore", AlphaEdgeWarning)
"""

__all__ = [
    "AlphaEdgeWarning",
    "DataWarning",
    "FitWarning",
    "InferenceWarning",
    "LeakageWarning",
    "SkstrfWarning",
    "StorageWarning",
]


class SkstrfWarning(UserWarning):
    """The base of every warning that skstrf gives."""


class DataWarning(SkstrfWarning):
    """The input is ambiguous or incomplete, or may not be what was meant."""


class LeakageWarning(SkstrfWarning):
    """Training and test data share noise or a stimulus, or the folds were changed to stop that."""


class FitWarning(SkstrfWarning):
    """A model was fitted, but may be a poor one."""


class AlphaEdgeWarning(FitWarning):
    """A search chose the first or last of its penalties, so a better one may lie beyond.

    ``ends`` holds "smallest", "largest" or both.
    """

    def __init__(self, message: str = "", ends: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.ends = ends


class InferenceWarning(SkstrfWarning):
    """A p-value, interval, peak or ceiling should not be taken at face value."""


class StorageWarning(SkstrfWarning):
    """Something could not be stored, or what was stored could not be used."""
