"""The Neuroprobe benchmark on BrainTreebank's intracranial recordings."""

from ..._inputs import neuroprobe_protocol as protocol
from ._fetch import fetch_neuroprobe, fetch_neuroprobe_raw, neuroprobe_windows, prefetch_neuroprobe

NEUROPROBE_SESSIONS = protocol.SESSIONS
NEUROPROBE_TASKS = protocol.TASKS

__all__ = [
    "NEUROPROBE_SESSIONS",
    "NEUROPROBE_TASKS",
    "fetch_neuroprobe",
    "fetch_neuroprobe_raw",
    "neuroprobe_windows",
    "prefetch_neuroprobe",
]
