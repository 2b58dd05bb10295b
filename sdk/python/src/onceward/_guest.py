"""The plugin's side of the WIT: its exports, and the real host behind its imports. Only a component imports this."""

# A component has no files, so it holds only what was imported as it was built. The library loads these on first use.
import _strptime  # type: ignore[import-not-found]  # noqa: F401
import encodings.ascii
import encodings.latin_1
import encodings.utf_8_sig
import encodings.utf_16  # noqa: F401
import os
import random
from collections.abc import Callable
from traceback import walk_tb
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err
from wit.exports.onceward import plugin_v0_1 as exports
from wit.exports.onceward.plugin_v0_1 import handler as wit
from wit.imports.onceward.plugin_v0_1 import (
    context,
    emits,
    grants,
    keys,
    lists,
    log,
    lookups,
    services,
    tables,
    timers,
    types,
)

from ._handler import DELETE, Handler, RawEvent, Timer
from ._host import Capability, Host, Level
from ._service import Reply, Request, Unavailable
from ._sql import Cells, Condition, Plain
from ._state import Stored
from ._stop import NotYet, Reject, Retry, Skip

P = ParamSpec("P")
T = TypeVar("T")

_COMPARISONS = {
    "=": tables.Comparison.EQUAL,
    "!=": tables.Comparison.NOT_EQUAL,
    "<": tables.Comparison.LESS,
    "<=": tables.Comparison.AT_MOST,
    ">": tables.Comparison.GREATER,
    ">=": tables.Comparison.AT_LEAST,
}


class _Halted(BaseException):
    """The host has ended the run, and ignores its outcome. A handler's `except Exception` lets this pass."""


def _halting(function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    try:
        return function(*arguments, **named)
    except Err:
        raise _Halted from None


def _value(value: Plain) -> types.Value:
    match value:
        case None:
            return types.Value_Null()
        case bool():
            return types.Value_Boolean(value)
        case int():
            return types.Value_Integer(value)
        case float():
            return types.Value_Float(value)
        case str():
            return types.Value_Text(value)


def _cells(row: Cells) -> list[tables.Cell]:
    return [tables.Cell(column, _value(value)) for column, value in row.items()]


def _guard(where: list[Condition]) -> list[tables.Condition]:
    return [tables.Condition(column, _COMPARISONS[comparison], _value(value)) for column, comparison, value in where]


class _RealHost(Host):
    def key(self) -> str:
        return context.key()

    def event_id(self) -> str:
        return context.event_id()

    def header(self, name: str) -> bytes | None:
        return context.header(name)

    def now(self) -> int:
        return context.now()

    def attempt(self) -> int:
        return context.attempt()

    def granted(self, capability: Capability, name: str) -> bool:
        return grants.granted(grants.Capability[capability.upper()], name)

    def require(self, capability: Capability, name: str) -> None:
        grants.require(grants.Capability[capability.upper()], name)

    def log(self, level: Level, message: str) -> None:
        log.log(log.Level[level.upper()], _text(message))

    def set_timer(self, name: str, due_at: int) -> None:
        timers.set(name, due_at)

    def cancel_timer(self, name: str) -> None:
        timers.cancel(name)

    def emit(self, topic: str, key: str | None, event_type: str, payload: str) -> None:
        _halting(emits.emit, topic, key, event_type, payload)

    def get(self, key: str) -> Stored | None:
        state = _halting(keys.get, key)
        return None if state is None else Stored(state.version, state.json)

    def put(self, key: str, json: str | None) -> None:
        _halting(keys.put, key, json)

    def call(self, service: str, request: Request) -> Reply:
        method = services.Method[request.method.upper()]
        sent = services.Request(method, request.path, list(request.headers.items()), request.body)
        reply = _halting(services.call, service, request.label, sent)
        if isinstance(reply, services.Reply_Unavailable):
            raise Unavailable(reply.value)
        return Reply(reply.value.status, reply.value.body)

    def listed(self, name: str, value: str) -> bool:
        return _halting(lists.contains, name, value)

    def lookup(self, name: str, arguments: list[Plain], max_age: int | None) -> str:
        return _halting(lookups.get, name, [_value(argument) for argument in arguments], max_age)

    def insert(self, table: str, row: Cells) -> None:
        _halting(tables.insert, table, _cells(row))

    def upsert(self, table: str, key: Cells, rest: Cells) -> None:
        _halting(tables.upsert, table, _cells(key), _cells(rest))

    def update(self, table: str, assign: Cells, add: Cells, where: list[Condition], expect: int) -> None:
        _halting(tables.update, table, _cells(assign), _cells(add), _guard(where), expect)

    def delete(self, table: str, where: list[Condition], expect: int | None) -> None:
        _halting(tables.delete, table, _guard(where), expect)


def _text(value: object) -> str:
    """The bindings trap on anything but a string with a UTF-8 form."""
    return str(value).encode(errors="backslashreplace").decode()


def _explain(error: Exception) -> str:
    """The error, and the innermost places outside this package."""
    places = [
        f"{frame.f_code.co_name} ({os.path.basename(frame.f_code.co_filename)}:{line})"
        for frame, line in walk_tb(error.__traceback__)
        if frame.f_globals.get("__package__") != __package__
    ]
    return _text(", in ".join([f"{type(error).__name__}: {error}", *places[:-6:-1]]))


def export(module: ModuleType, name: str, version: str) -> type[exports.Handler]:
    """The class that componentize-py calls, for the one handler in the module."""
    found = {value for value in vars(module).values() if isinstance(value, Handler)}
    if len(found) != 1:
        raise TypeError(f"{module.__name__} must have one function marked @handler, and has {len(found)}")
    handler, host = found.pop(), _RealHost()
    settings: tuple[Any, ...] = ()

    @wit.guest
    class Exports(exports.Handler):
        def describe(self) -> wit.Description:
            return wit.Description(name, version, handler.state_version, handler.schema_versions, handler.has_fallback)

        def init(self, text: str) -> None:
            nonlocal settings
            try:
                settings = handler.start(host, text)
            except Exception as error:
                raise Err(_text(error) if isinstance(error, ValueError) else _explain(error)) from None

        def handle(self, trigger: wit.Trigger, state: types.State | None) -> wit.Outcome:
            # The host draws the same bytes in each run of one attempt, so a rerun makes the same request.
            random.seed(int.from_bytes(os.urandom(16)))
            event: RawEvent | Timer
            if isinstance(trigger, wit.Trigger_Event):
                raw = trigger.value
                event, at = RawEvent(raw.event_type, raw.schema_version, raw.payload), raw.occurred_at
            else:
                event, at = Timer(trigger.value.name), trigger.value.due_at
            try:
                stored = None if state is None else Stored(state.version, state.json)
                change = handler.run(host, event, at, stored, settings)
            except (Skip, _Halted):
                return wit.Outcome_Skipped()
            except NotYet as stop:
                return wit.Outcome_NotYet(_text(stop))
            except Reject as stop:
                return wit.Outcome_Rejected(wit.Rejection(_text(stop.code), _text(stop.reason)))
            except Retry as stop:
                return wit.Outcome_Retry(_text(stop))
            except Exception as error:
                return wit.Outcome_Retry(_explain(error))
            if change is None:
                return wit.Outcome_Applied(wit.StateChange_Keep())
            return wit.Outcome_Applied(wit.StateChange_Delete() if change is DELETE else wit.StateChange_Set(change))

    return Exports
