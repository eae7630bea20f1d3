"""Refuse work that cannot fit in memory, before allocating for it."""

import math
import os
from contextlib import suppress
from pathlib import Path

_GROUP_ROOT = Path("/sys/fs/cgroup")


def _group_limit_files() -> list[Path]:
    """List where containers and cluster schedulers state this process's limit."""
    files = [_GROUP_ROOT / "memory.max", _GROUP_ROOT / "memory/memory.limit_in_bytes"]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            if name:
                path = Path(group.lstrip("/"))
                files += [_GROUP_ROOT / controller / p / name for p in (path, *path.parents)]
    return files


def memory_limit() -> float:
    """Return the bytes this process could use at most; infinite where the system does not say."""
    limit = math.inf
    with suppress(AttributeError, ValueError, OSError):
        limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for file in _group_limit_files():
        with suppress(OSError, ValueError):
            limit = min(limit, int(file.read_text()))
    return limit


def require_memory(n_bytes: float, *, what: str, remedy: str) -> None:
    """Raise ``MemoryError``, with both sizes, if ``n_bytes`` cannot fit."""
    if n_bytes > 1e8 and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, but the limit here is "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )
