"""Carry warnings back from workers, and give each one once."""

import warnings
from collections.abc import Callable
from typing import TypeVar

from ..exceptions import AlphaEdgeWarning

T = TypeVar("T")


def with_warnings(function: Callable[..., T], *args: object) -> tuple[T, list[Warning | str]]:
    """Return the result of a call and its warnings, which a worker could not show."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AlphaEdgeWarning)
        return function(*args), [warning.message for warning in caught]


def warn_once(caught: list[Warning | str]) -> None:
    """Give each distinct warning once, and one for all searches that ended on an edge."""
    edges = [warning for warning in caught if isinstance(warning, AlphaEdgeWarning)]
    for warning in {str(warning): warning for warning in caught}.values():
        if not isinstance(warning, AlphaEdgeWarning):
            warnings.warn(warning, stacklevel=4)
    if edges:
        low, high = (sum(end in edge.ends for edge in edges) for end in ("smallest", "largest"))
        warnings.warn(
            f"The best alpha is on the edge of the grid: the smallest in {low} fit(s), and the "
            f"largest in {high}. Extend alphas that way.",
            AlphaEdgeWarning,
            stacklevel=4,
        )
