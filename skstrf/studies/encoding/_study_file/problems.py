"""Gather what is wrong with a study, so that a user sees all of it at once."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from ...._utils import brief
from .._words import describe_error


class Problems(list[str]):
    """Messages, each of which names a cause and a way out."""

    @contextmanager
    def caught(self, where: str = "") -> Iterator[None]:
        """Turn an error into a message that starts with ``where``."""
        try:
            yield
        except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
            self.append(f"{where}{describe_error(error)}")

    def raise_any(self, origin: Path | str) -> None:
        """Raise one error that lists them."""
        if distinct := list(dict.fromkeys(self)):
            count = "a problem" if len(distinct) == 1 else f"{len(distinct)} problems"
            raise ValueError("\n  - ".join([f"{origin} has {count}:", *distinct]))


def suggest(word: object, choices: Collection[str]) -> str:
    """Name the choice that ``word`` is nearest to, or else all of them."""
    close = get_close_matches(str(word), list(choices), 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {brief(list(choices), 40)}."
