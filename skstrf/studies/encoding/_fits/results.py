"""The loop over subjects, and what it leaves."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sklearn.utils import Bunch

from ...._storage import ResultStore
from ...._utils import progress_bar
from ..._output import OutputFolder
from ..._work import Key, Piece, Result, Work
from .._words import describe_error
from .pieces import compute_piece, repeat_warnings

#: A subject, and then the level of each factor that varies within subjects.
Case = tuple[str, ...]
#: The second part of a piece's key, (subject, kind, model, *levels).
SCORED, REFIT, CHOICE, DECODING, SUMMARY = "model", "kernels", "electrodes", "decoding", "sums"
LAYER, CEILING = "layer", "ceiling"


@dataclass
class Fits:
    """The pieces of the subjects who did not fail, and the messages of those who did."""

    subjects: list[str]
    results: dict[Key, Result]
    failed: dict[str, str]
    n_fitted: int
    #: For each case, the columns of ``X`` that never change in it.
    constant: dict[Case, list[str]] = field(default_factory=dict)

    @property
    def cases(self) -> list[Case]:
        """Each subject's conditions, in order."""
        found = {(key[0], *key[3:]) for key in self.results if key[1] == SCORED}
        place = {subject: index for index, subject in enumerate(self.subjects)}
        return sorted(found, key=lambda case: (place[case[0]], case[1:]))

    def get(self, case: Case, kind: str, model: str = "") -> Result:
        """Return a piece, which is empty if there is none."""
        return self.results.get((case[0], kind, model, *case[1:]), {})

    def scored(self, case: Case, model: str) -> Result:
        """Return a model's ``channels``, ``scores`` and ``folds``."""
        return self.get(case, SCORED, model)

    def kernel(self, case: Case, model: str) -> Bunch:
        """Return a model's kernel, which is empty if it has none."""
        return Bunch(**(self.get(case, REFIT, model) or self.scored(case, model)).get("kernel", {}))

    def summarize(self, models: Iterable[str]) -> Bunch:
        """Give the fields that `run_study` returns, but for the scores."""
        kernels = {
            model: {c if c[1:] else c[0]: k for c in self.cases if (k := self.kernel(c, model))}
            for model in models
        }
        n_reused = sum(key[1] == SCORED for key in self.results) - self.n_fitted
        return Bunch(kernels=kernels, failed=self.failed, n_fitted=self.n_fitted, n_reused=n_reused)


def open_store(folder: Path) -> ResultStore:
    """Return the store of an output folder."""
    return ResultStore(folder / "store", "encoding")


def file_name(*parts: Hashable) -> str:
    """Join names into that of a file. Letters of any script stay, and no two names become one."""
    escape = lambda match: quote(match[0], safe="").replace(".", "%2E")  # noqa: E731
    return ",".join(re.sub(r"[^\w +~-]", escape, str(part)) for part in parts)


def model_files(models: Iterable[str]) -> list[str]:
    """Return the patterns of the files in which these models are saved."""
    return [f"models/{file_name(model)}/*.trf.npz" for model in models]


def fit_subjects(
    subjects: Sequence[Any],
    pieces_of: Callable[[str], Iterable[Piece]],
    n_pieces: int,
    folder: OutputFolder,
    n_jobs: int | None,
    progress: bool,
) -> Fits:
    """Compute the pieces that are not stored, and save each model."""

    def save_model(key: Key, result: Result) -> Result:
        if "model" in result:
            name = saved[key] = f"models/{file_name(key[2])}/{file_name(key[0], *key[3:])}.trf.npz"
            folder.write(name, result.pop("model").tobytes())
        return result

    saved: dict[Key, str] = {}
    with progress_bar(desc="Fits", total=n_pieces, enabled=progress) as bar:
        work = Work(open_store(folder.path), bar, n_jobs, save_model)
        work.run_subjects(subjects, pieces_of, compute_piece)
    if len(work.failed) == len(subjects):
        raise work.failed[subjects[0]]
    done = {key: result for key, result in work.results.items() if key[0] not in work.failed}
    for key in saved.keys() - done.keys():
        folder.withdraw(saved[key])
    repeat_warnings(done.values())
    return Fits(
        [subject for subject in subjects if subject not in work.failed],
        done,
        {s: describe_error(work.failed[s]) for s in subjects if s in work.failed},
        sum(key in done and key[1] == SCORED for key in work.computed),
    )
