"""Run tasks through joblib, with a progress bar."""

from collections.abc import Callable, Iterable
from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from .progress import progress_bar


def run_tasks(
    function: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    *,
    total: int,
    desc: str,
    n_jobs: int | None,
    progress: bool,
) -> list[Any]:
    """Return ``function(*task)`` for each task, in order."""
    calls = (delayed(function)(*task) for task in tasks)
    try:
        parallel = Parallel(n_jobs, return_as="generator")
    except ValueError:
        # Some backends, such as "multiprocessing", can only return everything at the end.
        return Parallel(n_jobs)(calls)
    return list(progress_bar(parallel(calls), desc=desc, total=total, enabled=progress))
