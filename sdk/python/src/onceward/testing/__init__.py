"""Native tests of a handler: no Wasm, broker or store."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, Self, TypeVar

from .._handler import Handler, RawEvent, Timer, event_type_of
from .._host import Capability, Level
from .._json import encode, parse
from .._service import Reply, Request
from .._sql import Cells
from .._state import Stored, read_state
from .._time import from_millis, to_millis
from ._host import Emitted, FakeHost
from ._pipeline import DeadLetter, Item, Outcome, Pipeline
from ._table import Table

__all__ = ["DeadLetter", "Emitted", "Outcome", "TestKey"]

E = TypeVar("E")
S = TypeVar("S")


class TestKey(Generic[E, S]):
    """Runs a handler as the host does, for the key "key" or, with `on`, for several.

    Events and states pass through JSON, and only an applied event leaves effects. A not-yet event runs again when its
    key's state changes. A retry holds its key, and runs again at each `advance`; neither is ever given up. Any other
    exception, which the host would retry, fails the test. The clock starts at 2027-01-01T00:00:00Z.

    Every topic is granted; a service, list, lookup or table is granted by giving it a fake. A lookup's fake is called
    with its arguments, and returns the rows. A table is given by the columns of its primary key.
    """

    __test__ = False  # Or pytest would collect it.

    def __init__(
        self,
        handler: Handler[E, S],
        *,
        settings: Mapping[str, object] | None = None,
        services: Mapping[str, Callable[[Request], Reply]] | None = None,
        lists: Mapping[str, Collection[str]] | None = None,
        lookups: Mapping[str, Callable[..., object]] | None = None,
        tables: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        empty = {name: Table(name, primary_key) for name, primary_key in (tables or {}).items()}
        self._handler = handler
        self._host = FakeHost(handler.state_version, services or {}, lists or {}, lookups or {}, empty)
        self._pipeline = Pipeline(handler, self._host, encode(dict(settings or {})))
        self._key = "key"

    def init(self) -> list[tuple[Capability, str]]:
        """Starts the plugin, which the first event does otherwise. Gives the grants that it requires."""
        _ = self._pipeline.started
        return self._host.required

    def on(self, key: str) -> Self:
        """Turns to another key, for this call and all later ones."""
        self._key = key
        return self

    def send(
        self, event: E | RawEvent, *, at: datetime | None = None, headers: Mapping[str, bytes] | None = None
    ) -> Outcome:
        """Sends an event that occurred `at`, or now, in the last of the plugin's schema versions unless it is raw."""
        assert not isinstance(event, Timer), "a timer fires through `advance`"
        raw = event if isinstance(event, RawEvent) else self._raw(event_type_of(type(event)), event)
        return self._pipeline.deliver(Item(self._key, raw, to_millis(at or self.now), headers or {}))

    def send_json(self, event_type: str, payload: object) -> Outcome:
        """Sends a payload as a producer would write it."""
        return self.send(self._raw(event_type, payload))

    def advance(self, by: timedelta) -> None:
        """Moves the clock. Each retry runs once more, and then timers fire, each at its time."""
        self._pipeline.advance(to_millis(self.now + by))

    def import_state(self, state: object, *, version: int = 1) -> None:
        """Stores a state, as an import or another version of the plugin would have."""
        self._host.states[self._key] = Stored(version, encode(state))
        self._pipeline.wake(self._key)
        self._pipeline.settle()

    @property
    def now(self) -> datetime:
        return from_millis(self._host.clock)

    @property
    def state(self) -> S | None:
        stored = self._host.states.get(self._key)
        return None if stored is None else read_state(self._handler.state_type, stored)

    @property
    def state_json(self) -> Any:
        """The state as operators see it."""
        stored = self._host.states.get(self._key)
        return None if stored is None else parse(stored.json)

    @property
    def timers(self) -> dict[str, datetime]:
        return {name: from_millis(at) for (key, name), at in self._host.timers.items() if key == self._key}

    @property
    def waiting(self) -> int:
        """How many of the key's events are unfinished."""
        return sum(item.key == self._key for item in self._pipeline.inbox)

    @property
    def dead_letters(self) -> list[DeadLetter]:
        """From all keys, including the events that were rejected after a wait."""
        return self._pipeline.dead_letters

    @property
    def logs(self) -> list[tuple[Level, str]]:
        """From all runs, applied or not."""
        return self._host.logs

    def emitted(self, topic: str) -> list[Emitted]:
        """From all keys, in order."""
        return self._host.emitted[topic]

    def calls(self, service: str) -> list[Request]:
        return self._host.calls[service]

    def rows(self, table: str) -> list[Cells]:
        """In the order of their insertion, with decimals and times as text."""
        return self._host.tables[table].rows

    def _raw(self, event_type: str, payload: object) -> RawEvent:
        return RawEvent(event_type, self._handler.schema_versions[-1], encode(payload).encode())
