"""Notice labels that were probably meant to be the same."""

import unicodedata
import warnings

import pandas as pd

from ..exceptions import DataWarning


def warn_if_alike(labels: pd.Series, origin: str) -> None:
    """Warn of two labels that differ only in case, character width or a final full stop."""
    seen: dict[str, str] = {}
    for label in map(str, labels.dropna().unique()):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if seen.setdefault(key, label) != label:
            warnings.warn(
                f"{origin}: {seen[key]!r} and {label!r} count as two values of {labels.name!r}. "
                "If they are one, spell them alike.",
                DataWarning,
                stacklevel=2,
            )
            return
