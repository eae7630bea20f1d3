"""Run tasks through joblib, with a progress bar."""

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .progress import progress_bar

# A back end without generators gets this many tasks for each worker at a time.
_TASKS_PER_WORKER = 4


def run_tasks(
    function: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    desc: str | None = None,
    total: int | None = None,
    progress: bool = True,
    ordered: bool = True,
    **options: Any,
) -> Iterator[Any]:
    """Yield ``function(*task)`` for each task as it finishes, on any joblib back end.

    Tasks are drawn only as workers need them. With ``desc``, a bar counts the results.
    ``options``, such as ``prefer="threads"``, go to :class:`joblib.Parallel`.
    """
    calls = (delayed(function)(*task) for task in tasks)
    try:
        kind = "generator" if ordered else "generator_unordered"
        results = Parallel(n_jobs, return_as=kind, **options)(calls)
    except ValueError as error:
        if "return_as" not in str(error):
            raise
        results = _in_rounds(calls, n_jobs, options)
    if desc is None:
        return results
    total = len(tasks) if isinstance(tasks, Sized) else total
    return iter(progress_bar(results, desc=desc, total=total, enabled=progress))


def _in_rounds(calls: Iterator[Any], n_jobs: int | None, options: dict[str, Any]) -> Iterator[Any]:
    """Serve back ends, such as "multiprocessing", that return everything at the end."""
    size = _TASKS_PER_WORKER * effective_n_jobs(n_jobs)
    with Parallel(n_jobs, **options) as parallel:
        while batch := list(islice(calls, size)):
            yield from parallel(batch)
