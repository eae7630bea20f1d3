"""The loop of every study: take each piece from the store, or compute it and add it."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from .._storage import ResultStore
from .._utils import run_tasks

Key = tuple[Any, ...]
Result = dict[str, Any]


class Piece(NamedTuple):
    """One unit of work, such as one model of one subject.

    ``settings`` holds all that its result depends on, and ``arguments`` what computing it takes.
    """

    key: Key
    settings: Any
    arguments: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        """The name under which the result is stored."""
        return "-".join(map(str, self.key))


class Work:
    """Gathers a study's ``results`` by key, and counts them on a progress bar.

    Pieces are drawn one by one, so a generator of them can load one subject at a time. Only this
    process writes to the store: workers need not share its disk. ``keep`` gets each key and result,
    stored or new, and returns what is to stay in memory.
    """

    def __init__(
        self,
        store: ResultStore | None,
        bar: Any,
        n_jobs: int | None,
        keep: Callable[[Key, Result], Result] = lambda key, result: result,
    ) -> None:
        self.store, self.bar, self.n_jobs, self.keep = store, bar, n_jobs, keep
        self.results: dict[Key, Result] = {}
        self.computed: list[Key] = []
        self.failed: dict[Any, Exception] = {}

    def missing(
        self, pieces: Iterable[Piece], usable: Callable[[Result], bool] = bool
    ) -> Iterator[Piece]:
        """Take the stored results that are ``usable``, and yield the other pieces."""
        for piece in pieces:
            result = self.store and self.store.load(piece.name, piece.settings)
            if result and usable(result):
                self.results[piece.key] = self.keep(piece.key, result)
                self.bar.update()
            else:
                yield piece

    def compute(self, function: Callable[..., Result], pieces: Iterable[Piece]) -> None:
        """Call ``function`` with each piece's arguments, and store each result as it finishes."""
        running = {}

        def tasks() -> Iterator[tuple[Any, ...]]:
            for piece in pieces:
                running[piece.key] = piece._replace(arguments=())
                yield function, piece._replace(settings=None)

        finished = run_tasks(_compute, tasks(), n_jobs=self.n_jobs, ordered=False, batch_size=1)
        for key, result in finished:
            piece = running.pop(key)
            if isinstance(result, Exception):
                self.failed.setdefault(key[0], result)
                continue
            if self.store is not None:
                self.store.save(piece.name, piece.settings, result)
            self.results[key] = self.keep(key, result)
            self.computed.append(key)
            self.bar.update()

    def run_subjects(
        self,
        subjects: Iterable[Any],
        pieces_of: Callable[[Any], Iterable[Piece]],
        function: Callable[..., Result],
    ) -> None:
        """Load one subject after another, and compute those of its pieces that are missing.

        A piece's key starts with its subject. One who cannot be read or fitted is put in
        ``failed`` with the error, and costs the others nothing.
        """

        def pieces() -> Iterator[Piece]:
            for subject in subjects:
                try:
                    yield from pieces_of(subject)
                except Exception as error:  # Readers raise many kinds for a damaged file.
                    self.failed[subject] = _without_frames(error)

        self.compute(partial(_attempt, function), self.missing(pieces()))


def _compute(function: Callable[..., Result], piece: Piece) -> tuple[Key, Result]:
    try:
        return piece.key, function(*piece.arguments)
    except ValueError as error:
        error.add_note(f"This happened for {piece.name}.")
        raise


def _attempt(function: Callable[..., Result], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (ValueError, MemoryError) as error:
        return _without_frames(error)


def _without_frames(error: Exception) -> Exception:
    """Let go of the subject's data, which the frames of a traceback hold."""
    traceback.clear_frames(error.__traceback__)
    return error
