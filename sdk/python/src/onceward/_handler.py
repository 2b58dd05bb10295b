"""From the host's bytes to a typed call and back. Wasm and native tests both run this code."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from decimal import localcontext
from enum import Enum
from types import NoneType
from typing import Any, Final, Generic, Protocol, TypeVar, get_type_hints, overload

from ._context import Context, Init
from ._host import Host
from ._json import Mismatch, codec, members, parse, record
from ._state import Stored, read_state, version_of
from ._stop import Reject, Skip

# Python's own 28 digits would round a large amount with 18 places. A division needs some limit.
_DECIMAL_DIGITS = 200

E = TypeVar("E")
S = TypeVar("S")
T = TypeVar("T")


class Delete(Enum):
    """The type of `DELETE`, which a handler returns to delete its key's state."""

    DELETE = "delete"


DELETE: Final = Delete.DELETE


@dataclass(frozen=True)
class Timer:
    """Among a handler's events, this stands for the timers that it sets."""

    name: str


@dataclass(frozen=True)
class RawEvent:
    """An event as its producer wrote it. Among a handler's events, this stands for all other schema versions."""

    event_type: str
    schema_version: int
    payload: bytes

    @overload
    def json(self) -> Any: ...
    @overload
    def json(self, kind: type[T]) -> T: ...
    def json(self, kind: Any = Any) -> Any:
        """Reads the payload, or rejects the event as `invalid-payload`."""
        try:
            return codec(kind).read(parse(self.payload))
        except Mismatch as error:
            raise Reject("invalid-payload", f"the payload of {self.event_type}: {error}") from None


@dataclass
class _NoSettings:
    pass


_event_types: dict[type, str] = {}


def event_type(name: str) -> Callable[[type[T]], type[T]]:
    """For an event whose `eventType` is not the name of its class."""

    def mark(kind: type[T]) -> type[T]:
        _event_types[kind] = name
        return kind

    return mark


def event_type_of(kind: type) -> str:
    return _event_types.get(kind, kind.__name__)


class Handler(Generic[E, S]):
    """A function that `@handler` has marked, with the types that its annotations name."""

    def __init__(
        self, function: Callable[..., Any], schema_versions: Sequence[int], timers: Collection[str] | None
    ) -> None:
        hints = get_type_hints(function)
        parameters = list(inspect.signature(function).parameters)[1:]
        if (
            len(parameters) not in (2, 3)
            or not hints.keys() >= set(parameters)
            or inspect.iscoroutinefunction(function)
        ):
            raise TypeError("a handler is `def f(cx, event: A | B, state: S | None)`, with `settings: C` if it has any")
        events, states, *settings = (members(hints[parameter]) for parameter in parameters)
        if NoneType not in states or len(states) > 2:
            raise TypeError("a handler's state is one type or None, as in `state: Balance | None`")

        self.schema_versions = list(schema_versions)
        self.has_fallback = RawEvent in events
        self.state_type: Any = next((kind for kind in states if kind is not NoneType), NoneType)
        self.state_version = version_of(self.state_type)
        self._function = function
        self._timers = timers if Timer in events else ()
        self._write_state = codec(self.state_type).write
        self._takes_settings = bool(settings)
        self._read_settings = record(settings[0][0] if settings else _NoSettings, is_settings=True).read
        self._events: dict[str, tuple[Any, bool]] = {}
        for kind in events:
            if kind not in (Timer, RawEvent):
                record(kind)  # A field that has no JSON form fails the build.
                if event_type_of(kind) in self._events:
                    raise TypeError(f"two events have the type {event_type_of(kind)}")
                self._events[event_type_of(kind)] = kind, bool(fields(kind))

    def start(self, host: Host, settings: str) -> tuple[Any, ...]:
        """Gives the arguments that follow the state. An exception refuses the deploy."""
        try:
            read = self._read_settings(parse(settings))
        except Mismatch as error:
            raise ValueError(f"bad settings: {error}") from None
        if hasattr(read, "init"):
            read.init(Init(host))
        return (read,) if self._takes_settings else ()

    def run(
        self, host: Host, trigger: RawEvent | Timer, at: int, stored: Stored | None, settings: tuple[Any, ...]
    ) -> str | Delete | None:
        """Gives the new state's JSON, or None to keep the old."""
        with localcontext(prec=_DECIMAL_DIGITS):
            event, version = self._decode(trigger)
            state = None if stored is None else read_state(self.state_type, stored)
            returned = self._function(Context(host, at, version, self._timers), event, state, *settings)
        if returned is DELETE:
            return DELETE if stored else None
        # A branch that forgets its `return` must not wipe out a balance.
        state = state if returned is None else returned
        if state is None:
            return None
        try:
            json = self._write_state(state)
        except Mismatch as error:
            raise TypeError(f"the new state: {error}") from None
        return None if stored == (self.state_version, json) else json

    def _decode(self, trigger: RawEvent | Timer) -> tuple[Any, int | None]:
        if isinstance(trigger, Timer):
            # An earlier version set it. Skipping would hide a deadline that was lost by renaming a timer.
            if self._timers is not None and trigger.name not in self._timers:
                raise Reject("unknown-timer", f'the plugin has no timer named "{trigger.name}"')
            return trigger, None
        version = trigger.schema_version
        if version not in self.schema_versions:
            if not self.has_fallback:
                raise Reject("unknown-version", f"the plugin does not read schema version {version}")
            return trigger, version
        if trigger.event_type not in self._events:
            raise Skip
        kind, has_fields = self._events[trigger.event_type]
        return trigger.json(kind) if has_fields else kind(), version


_Plain = Callable[[Context, E, S | None], S | Delete | None]
_WithSettings = Callable[[Context, E, S | None, Any], S | Delete | None]


class _Mark(Protocol):
    def __call__(self, function: _Plain[E, S] | _WithSettings[E, S], /) -> Handler[E, S]: ...


@overload
def handler(function: _Plain[E, S] | _WithSettings[E, S], /) -> Handler[E, S]: ...
@overload
def handler(*, schema_versions: Sequence[int] = (1,), timers: Collection[str] | None = None) -> _Mark: ...
def handler(
    function: Any = None, /, *, schema_versions: Sequence[int] = (1,), timers: Collection[str] | None = None
) -> Any:
    """Marks the plugin's one function: `def f(cx: Context, event: A | B, state: S | None, settings: C) -> S`.

    It returns the new state, or `DELETE`. If it returns None, the state that it was given stays, with any changes
    made to it. With `timers`, only those names can be set, and a stored timer of another name is rejected.
    """

    def mark(function: Any) -> Handler[Any, Any]:
        return Handler(function, schema_versions, timers)

    return mark if function is None else mark(function)
