"""What a handler can ask and do."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

from ._host import Capability, Host, Level
from ._json import Mismatch, codec, encode, parse
from ._service import Method, Reply, Request
from ._sql import Row, Value, Where, cells, conditions, plain
from ._state import read_state
from ._stop import Retry
from ._time import MILLISECOND, from_millis, to_millis

T = TypeVar("T")
_MOST_AGE = 2**32 - 1


class Init:
    """What a plugin can ask of the host as it starts."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def require(self, capability: Capability, name: str) -> None:
        """Refuses the deploy if the grant is missing, with the config line that adds it."""
        self._host.require(capability, name)

    def granted(self, capability: Capability, name: str) -> bool:
        """For a grant that the plugin can do without."""
        return self._host.granted(capability, name)

    def log(self, level: Level, message: str) -> None:
        self._host.log(level, message)


class Context:
    """The event in hand, and the world around it.

    When the host must fetch an answer it ends the run, and runs the handler again from the start. So keep nothing in
    globals.
    """

    __slots__ = ("_host", "_occurred_at", "_timers", "schema_version")

    def __init__(
        self, host: Host, occurred_at: int, schema_version: int | None, timers: Collection[str] | None
    ) -> None:
        self._host = host
        self._occurred_at = occurred_at
        self._timers = timers
        self.schema_version = schema_version
        """A timer has none."""

    @property
    def key(self) -> str:
        return self._host.key()

    @property
    def event_id(self) -> str:
        return self._host.event_id()

    @property
    def occurred_at(self) -> datetime:
        """The event's `occurredAt`, or the time that the timer was set for."""
        return from_millis(self._occurred_at)

    @property
    def now(self) -> datetime:
        """When this attempt began. Under a backlog that is long after `occurred_at`."""
        return from_millis(self._host.now())

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return self._host.attempt()

    def header(self, name: str) -> bytes | None:
        """The last Kafka header of that name."""
        return self._host.header(name)

    def log(self, level: Level, message: str) -> None:
        self._host.log(level, message)

    def set_timer(self, name: str, due_at: datetime) -> None:
        """Has the handler called with `Timer(name)`, for this key, at that time. Setting it again moves it."""
        if self._timers is not None and name not in self._timers:
            raise ValueError(f"the handler takes no timer {name!r}; it needs `Timer` as an event, and that in `timers`")
        self._host.set_timer(name, to_millis(due_at))

    def cancel_timer(self, name: str) -> None:
        """Does nothing if the timer is not set."""
        self._host.cancel_timer(name)

    def emit(self, topic: str, event_type: str, payload: object, *, key: str | None = None) -> None:
        """Sends an event to Kafka after the commit, by default under the key in hand."""
        self._host.emit(topic, key, event_type, encode(payload))

    def get(self, key: str, kind: type[T]) -> T | None:
        """The state of another key of this pipeline. The key in hand cannot be named."""
        stored = self._host.get(key)
        return None if stored is None else read_state(kind, stored)

    def put(self, key: str, state: object) -> None:
        """Sets another key's state, in the same commit as the key in hand."""
        if state is None:
            raise TypeError("None is not a state; `delete` removes one")
        self._host.put(key, encode(state))

    def delete(self, key: str) -> None:
        """Deletes another key's state, in the same commit as the key in hand."""
        self._host.put(key, None)

    def call(
        self,
        service: str,
        method: Method = "POST",
        path: str = "",
        *,
        json: object = None,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
        label: str | None = None,
    ) -> Reply:
        """Calls an HTTP service at least once, under an `Idempotency-Key` that is stable for the event and the label.

        Raises `Unavailable` on a failure, a timeout, an open breaker, or 401, 403, 408, 429 or 5xx.
        """
        headers = dict(headers or {})
        if json is not None:
            body = encode(json).encode()
            if not any(name.lower() == "content-type" for name in headers):
                headers["content-type"] = "application/json"
        return self._host.call(service, Request(method, path, headers, body, service if label is None else label))

    def listed(self, name: str, value: str) -> bool:
        """Whether a list that operators keep holds the value."""
        return self._host.listed(name, value)

    def lookup(
        self, name: str, arguments: Sequence[Value], row: type[T], *, max_age: timedelta | None = None
    ) -> list[T]:
        """The rows of a named query from the config. With `max_age`, no older cached answer is used."""
        if isinstance(arguments, str):
            raise TypeError("a lookup's arguments are a list")
        age = None if max_age is None else min(max(max_age // MILLISECOND, 0), _MOST_AGE)
        rows = self._host.lookup(name, [plain(argument) for argument in arguments], age)
        try:
            return [codec(row).read(found) for found in parse(rows)]
        except Mismatch as error:
            raise Retry(f'the rows of lookup "{name}": {error}') from None

    def insert_row(self, table: str, row: Row) -> None:
        """Writes in the event's transaction. A row that the database refuses makes the event a dead letter."""
        self._host.insert(table, cells(row))

    def upsert_row(self, table: str, key: Row, rest: Row) -> None:
        """The columns of `key` must have a unique index."""
        self._host.upsert(table, cells(key), cells(rest))

    def update_rows(
        self, table: str, where: Where, *, set: Row | None = None, add: Row | None = None, expect: int
    ) -> None:
        """Assigns `set` and increments by `add`. Unless just `expect` rows match, the event is a dead letter."""
        self._host.update(table, cells(set), cells(add), conditions(where), expect)

    def delete_rows(self, table: str, where: Where, *, expect: int | None = None) -> None:
        """Deletes exactly `expect` rows, or however many there are."""
        self._host.delete(table, conditions(where), expect)
