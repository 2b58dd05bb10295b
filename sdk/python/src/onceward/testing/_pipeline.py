"""Which event runs when, in a test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from .._handler import DELETE, Handler, RawEvent, Timer
from .._stop import NotYet, Reject, Retry, Skip
from ._host import FakeHost, Run

_MOST_TIMERS_AT_ONCE = 100_000
"""Turns a timer that sets itself again for the same moment into a failure, where it would hang the test."""


@dataclass(frozen=True)
class Outcome:
    """What became of an event. It is `behind` if an earlier event of its key awaits a retry."""

    status: Literal["applied", "skipped", "retry", "not-yet", "rejected", "behind"]
    code: str = ""
    reason: str = ""


@dataclass(frozen=True)
class DeadLetter:
    key: str
    code: str
    reason: str


@dataclass(eq=False)
class Item:
    key: str
    trigger: RawEvent | Timer
    at: int
    headers: Mapping[str, bytes] = field(default_factory=dict)
    event_id: str = ""
    attempts: int = 0
    wait: Literal["retry", "not-yet"] | None = None


class Pipeline:
    def __init__(self, handler: Handler[Any, Any], host: FakeHost, settings: str) -> None:
        self.handler = handler
        self.host = host
        self.inbox: list[Item] = []
        """The unfinished items of all keys, in the order of their arrival."""
        self.dead_letters: list[DeadLetter] = []
        self._settings = settings
        self._delivered = 0

    @cached_property
    def started(self) -> tuple[Any, ...]:
        return self.handler.start(self.host, self._settings)

    def deliver(self, item: Item) -> Outcome:
        self._delivered += 1
        item.event_id = f"event-{self._delivered}"
        is_held = item.key in self._held()
        self.inbox.append(item)
        outcome = Outcome("behind") if is_held else self._run(item)
        self.settle()
        return outcome

    def advance(self, to: int) -> None:
        host = self.host
        began, host.clock = host.clock, to
        for item in self.inbox:
            item.wait = None if item.wait == "retry" else item.wait
        self.settle()

        host.clock, at_once = began, 0
        while timer := self._next_timer(to):
            at, key, name = timer
            at_once = 0 if at > host.clock else at_once + 1
            assert at_once < _MOST_TIMERS_AT_ONCE, f'timer "{name}" keeps being set for a time that has come'
            host.clock = max(host.clock, at)
            del host.timers[key, name]
            self.deliver(Item(key, Timer(name), at))
        host.clock = to

    def wake(self, key: str) -> None:
        for item in self.inbox:
            if item.key == key and item.wait == "not-yet":
                item.wait = None

    def settle(self) -> None:
        while item := self._next_item():
            self._run(item)

    def _held(self) -> set[str]:
        return {item.key for item in self.inbox if item.wait == "retry"}

    def _next_item(self) -> Item | None:
        held = set()
        for item in self.inbox:
            if item.wait is None and item.key not in held:
                return item
            if item.wait == "retry":
                held.add(item.key)
        return None

    def _next_timer(self, until: int) -> tuple[int, str, str] | None:
        # A held key's timers stay set, since the event that holds it may yet cancel them.
        held = self._held()
        due = ((at, key, name) for (key, name), at in self.host.timers.items() if at <= until and key not in held)
        return min(due, default=None)

    def _run(self, item: Item) -> Outcome:
        host, settings = self.host, self.started
        item.attempts, item.wait = item.attempts + 1, None
        host.run = Run(item.key, item.event_id, item.headers, item.attempts)
        try:
            change = self.handler.run(host, item.trigger, item.at, host.states.get(item.key), settings)
            if change is not None:
                host.stage(item.key, None if change is DELETE else change)
            for key in host.commit():
                self.wake(key)
            return Outcome("applied")
        except Skip:
            return Outcome("skipped")
        except Reject as stop:
            self.dead_letters.append(DeadLetter(item.key, stop.code, stop.reason))
            return Outcome("rejected", stop.code, stop.reason)
        except (Retry, NotYet) as stop:
            item.wait = "retry" if isinstance(stop, Retry) else "not-yet"
            return Outcome(item.wait, reason=str(stop))
        finally:
            if item.wait is None:
                self.inbox.remove(item)
