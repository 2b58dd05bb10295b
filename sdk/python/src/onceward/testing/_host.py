"""The fake host: its answers to a handler, and the commit of what the handler did."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .._host import Capability, Host, Level
from .._json import encode, parse
from .._service import Reply, Request, Unavailable
from .._sql import Cells, Condition, Plain
from .._state import Stored
from .._stop import Reject
from ._table import Table

T = TypeVar("T")
_START_OF_2027 = 1_798_761_600_000


@dataclass(frozen=True)
class Emitted:
    key: str
    event_type: str
    payload: Any


@dataclass
class Run:
    """The attempt in hand, and its effects so far."""

    key: str = ""
    event_id: str = ""
    headers: Mapping[str, bytes] = field(default_factory=dict)
    attempt: int = 0
    states: dict[str, Stored | None] = field(default_factory=dict)
    timers: dict[str, int | None] = field(default_factory=dict)
    emits: list[tuple[str, Emitted]] = field(default_factory=list)
    writes: list[tuple[str, Callable[[Table], None]]] = field(default_factory=list)


def _require_condition(table: str, where: list[Condition]) -> None:
    if not where:
        raise Reject("invalid-effect", f'a write to "{table}" has no condition')


def _fake(fakes: Mapping[str, T], kind: str, name: str) -> T:
    if name not in fakes:
        raise AssertionError(f'the test has no {kind} "{name}": give TestKey one in `{kind}s`')
    return fakes[name]


@dataclass
class FakeHost(Host):
    state_version: int
    services: Mapping[str, Callable[[Request], Reply]]
    lists: Mapping[str, Collection[str]]
    lookups: Mapping[str, Callable[..., object]]
    tables: dict[str, Table]

    def __post_init__(self) -> None:
        self.clock = _START_OF_2027
        self.run = Run()
        self.states: dict[str, Stored | None] = {}
        self.timers: dict[tuple[str, str], int] = {}
        self.emitted: defaultdict[str, list[Emitted]] = defaultdict(list)
        self.calls: defaultdict[str, list[Request]] = defaultdict(list)
        self.logs: list[tuple[Level, str]] = []
        self.required: list[tuple[Capability, str]] = []

    def commit(self) -> list[str]:
        """Keeps all of the run's effects or none. Gives the keys whose state changed."""
        run = self.run
        written = {name: deepcopy(self.tables[name]) for name in dict(run.writes)}
        for name, write in run.writes:
            write(written[name])
        self.tables.update(written)
        for name, due_at in run.timers.items():
            if due_at is None:
                self.timers.pop((run.key, name), None)
            else:
                self.timers[run.key, name] = due_at
        for topic, event in run.emits:
            self.emitted[topic].append(event)
        changed = [key for key, state in run.states.items() if self.states.get(key) != state]
        self.states.update(run.states)
        return changed

    def stage(self, key: str, json: str | None) -> None:
        self.run.states[key] = None if json is None else Stored(self.state_version, json)

    def key(self) -> str:
        return self.run.key

    def event_id(self) -> str:
        return self.run.event_id

    def header(self, name: str) -> bytes | None:
        return self.run.headers.get(name)

    def now(self) -> int:
        return self.clock

    def attempt(self) -> int:
        return self.run.attempt

    def granted(self, capability: Capability, name: str) -> bool:
        return capability == "emit" or name in getattr(self, f"{capability}s")

    def require(self, capability: Capability, name: str) -> None:
        self.required.append((capability, name))

    def log(self, level: Level, message: str) -> None:
        self.logs.append((level, message))

    def set_timer(self, name: str, due_at: int) -> None:
        self.run.timers[name] = due_at

    def cancel_timer(self, name: str) -> None:
        self.run.timers[name] = None

    def emit(self, topic: str, key: str | None, event_type: str, payload: str) -> None:
        self.run.emits.append((topic, Emitted(self.run.key if key is None else key, event_type, parse(payload))))

    def get(self, key: str) -> Stored | None:
        return self.run.states.get(self._other(key), self.states.get(key))

    def put(self, key: str, json: str | None) -> None:
        self.stage(self._other(key), json)

    def call(self, service: str, request: Request) -> Reply:
        answer = _fake(self.services, "service", service)
        self.calls[service].append(request)
        reply = answer(request)
        if reply.status in (401, 403, 408, 429) or reply.status >= 500:
            raise Unavailable(f"status {reply.status}")
        return reply

    def listed(self, name: str, value: str) -> bool:
        return value in _fake(self.lists, "list", name)

    def lookup(self, name: str, arguments: list[Plain], max_age: int | None) -> str:
        return encode(_fake(self.lookups, "lookup", name)(*arguments))

    def insert(self, table: str, row: Cells) -> None:
        self._write(table, lambda it: it.insert(row))

    def upsert(self, table: str, key: Cells, rest: Cells) -> None:
        self._write(table, lambda it: it.upsert(key, rest))

    def update(self, table: str, assign: Cells, add: Cells, where: list[Condition], expect: int) -> None:
        _require_condition(table, where)
        self._write(table, lambda it: it.update(assign, add, where, expect))

    def delete(self, table: str, where: list[Condition], expect: int | None) -> None:
        _require_condition(table, where)
        self._write(table, lambda it: it.delete(where, expect))

    def _write(self, table: str, write: Callable[[Table], None]) -> None:
        _fake(self.tables, "table", table)
        self.run.writes.append((table, write))

    def _other(self, key: str) -> str:
        if key == self.run.key:
            raise Reject("invalid-effect", "the key in hand is reached through the handler's `state`")
        return key
