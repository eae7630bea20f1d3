"""Import optional dependencies on first use."""

from importlib import import_module
from typing import Any


def import_optional(name: str, *, extra: str) -> Any:
    """Import the module ``name``, or raise an error that names the extra providing it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"This feature needs {name!r}, which could not be imported ({error}). It comes with "
            f"the {extra!r} extra: in the skstrf folder, run pip install '.[{extra}]'."
        ) from error
