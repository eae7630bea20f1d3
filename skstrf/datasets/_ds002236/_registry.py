"""Which files ds002236 has, with their sizes and checksums."""

import gzip
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from urllib.parse import quote

import numpy as np
import pandas as pd

from .._download import RemoteFile

# The version that the checksums belong to. OpenNeuro's server takes ":" for "/" in a file's path.
SNAPSHOT_URL = "https://openneuro.org/crn/datasets/ds002236/snapshots/1.1.1/files/"
# The newest version. The bucket's name has a dot, so this address's virtual-host form fails TLS.
BUCKET_URL = "https://s3.amazonaws.com/openneuro.org/ds002236/"
TASKS = ("AudRhyme", "AudSem", "AudSpell", "VisRhyme", "VisSem", "VisSpell")

Subjects = int | str | Iterable[int | str] | None
Tasks = str | Iterable[str] | None


@cache
def read_registry() -> dict[str, tuple[int, str]]:
    """Give the size and MD5 of each file of version 1.1.1, by path."""
    packed = (files("skstrf.datasets") / "data" / "ds002236_registry.tsv.gz").read_bytes()
    rows = (line.split("\t") for line in gzip.decompress(packed).decode().splitlines()[1:])
    return {path: (int(size), md5) for path, size, md5 in rows}


def remote_file(path: str) -> RemoteFile:
    """Describe one file for the download layer."""
    size, md5 = read_registry()[path]
    url = SNAPSHOT_URL + quote(path).replace("/", ":")
    return RemoteFile(url, path, f"md5:{md5}", size, mirror=BUCKET_URL + quote(path))


def list_runs() -> pd.DataFrame:
    """List all 846 runs as ``subject``, ``task``, ``run`` and the ``stem`` of their paths."""
    pattern = re.compile(r"((sub-\d+)/func/\2_task-(\w+)_run-(\d+))_events\.tsv")
    matches = filter(None, map(pattern.fullmatch, sorted(read_registry())))
    return pd.DataFrame(
        [(match[2], match[3], int(match[4]), match[1]) for match in matches],
        columns=["subject", "task", "run", "stem"],
    )


def select_runs(subjects: Subjects, tasks: Tasks) -> pd.DataFrame:
    """Narrow `list_runs` to some subjects and tasks, as users spell them."""
    runs = list_runs()
    if tasks is not None:
        spellings = {task.lower(): task for task in TASKS}
        tasks = [tasks] if isinstance(tasks, str) else list(tasks)
        if not tasks or any(str(task).lower() not in spellings for task in tasks):
            raise ValueError(f"tasks must be among {', '.join(TASKS)}, not {tasks}.")
        runs = runs[runs["task"].isin([spellings[task.lower()] for task in tasks])]
    if subjects is not None:
        subjects = [subjects] if isinstance(subjects, str | int | np.integer) else list(subjects)
        runs = runs[runs["subject"].isin([_subject_id(subject) for subject in subjects])]
    if runs.empty:
        raise ValueError(
            f"ds002236 has no run for subjects={subjects} and tasks={tasks}. "
            "Not every child did every task."
        )
    return runs.reset_index(drop=True)


def _subject_id(subject: int | str) -> str:
    match = re.fullmatch(r"(?:sub-)?(\d+)", str(subject).strip())
    if not match or not 1 <= int(match[1]) <= 91:
        raise ValueError(f"ds002236 has the subjects 'sub-01' to 'sub-91', not {subject!r}.")
    return f"sub-{int(match[1]):02d}"
