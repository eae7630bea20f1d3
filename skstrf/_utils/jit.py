"""How loops are compiled. Numba is slow to load: import modules that use this on first use."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def compiled(*fastmath: str) -> Decorator:
    """Compile on first call, with LLVM's ``fastmath`` flags, and cache on disk if possible."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            # Neither the package's folder nor the user's cache can be written to.
            return numba.njit(**options)(function)

    return decorate


def helper(*fastmath: str) -> Decorator:
    """Let compiled functions call this one. Having no entry from Python, it compiles sooner."""
    return register_jitable(error_model="numpy", fastmath=set(fastmath))
