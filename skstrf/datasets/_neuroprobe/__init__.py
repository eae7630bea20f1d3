"""The Neuroprobe benchmark on BrainTreebank's intracranial recordings."""

from ...model_selection import neuroprobe_protocol as protocol

NEUROPROBE_SESSIONS = protocol.SESSIONS
NEUROPROBE_TASKS = protocol.TASKS
