"""Write an Onceward plugin in Python, and test it natively with `onceward.testing`.

A handler is a function of an event and its key's state. What it does takes effect only if it returns.
"""

from ._context import Context, Init
from ._handler import DELETE, Delete, Handler, RawEvent, Timer, event_type, handler
from ._host import Capability, Level
from ._service import Method, Reply, Request, Unavailable
from ._sql import Comparison, Is, Row, Value
from ._state import state_version
from ._stop import NotYet, Reject, Retry, Skip

__all__ = [
    "DELETE",
    "Capability",
    "Comparison",
    "Context",
    "Delete",
    "Handler",
    "Init",
    "Is",
    "Level",
    "Method",
    "NotYet",
    "RawEvent",
    "Reject",
    "Reply",
    "Request",
    "Retry",
    "Row",
    "Skip",
    "Timer",
    "Unavailable",
    "Value",
    "event_type",
    "handler",
    "state_version",
]
