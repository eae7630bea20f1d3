"""The Neuroprobe benchmark on BrainTreebank's intracranial recordings."""

from ..._inputs import neuroprobe_protocol as protocol

NEUROPROBE_SESSIONS = protocol.SESSIONS
NEUROPROBE_TASKS = protocol.TASKS
