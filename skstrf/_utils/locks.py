"""Keep other processes off a file or folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .progress import progress_bar

_NO_FLOCK = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for the lock file ``path``. The system releases it if its holder is killed.

    The thread that holds it may take it again.
    """
    from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

    lock: BaseFileLock = FileLock(path, is_singleton=True)
    with progress_bar(desc="", bar_format="{desc}: {elapsed}") as waiting:
        while True:
            try:
                lock.acquire(timeout=1)
                break
            except Timeout:
                waiting.desc = f"Waiting for the process that holds {lock.lock_file}"
                waiting.update()
            except OSError as error:
                if error.errno not in _NO_FLOCK or isinstance(lock, SoftFileLock):
                    raise
                lock = SoftFileLock(path.with_suffix(".soft"), is_singleton=True)
    try:
        yield
    finally:
        lock.release()
