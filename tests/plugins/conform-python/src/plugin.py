"""conform-rust, in Python."""

import itertools
import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from onceward import (
    DELETE,
    Context,
    Delete,
    Init,
    Is,
    NotYet,
    RawEvent,
    Reject,
    Retry,
    Skip,
    Timer,
    Unavailable,
    event_type,
    handler,
    state_version,
)

adds = itertools.count(1)


@dataclass
class Add:
    amount: int


@dataclass
class End:
    how: str


@event_type("look.around")
@dataclass
class Look:
    pass


@dataclass
class Money:
    units: int
    price: Decimal
    rest: Any


@dataclass
class Forget:
    pass


@dataclass
class Arm:
    name: str
    at: datetime


@dataclass
class Disarm:
    name: str


@dataclass
class Transfer:
    to: str
    amount: int


@dataclass
class Evict:
    other_key: str


@dataclass
class Call:
    path: str


@dataclass
class Listed:
    list: str
    value: str


@dataclass
class Lookup:
    id: str


@dataclass
class Stock:
    id: str
    units: int
    price: Decimal


@dataclass
class Take:
    id: str
    units: int


@dataclass
class Remove:
    id: str


@dataclass
class NotesV1:
    hundreds: int


@state_version(2, earlier=NotesV1, upgrade=lambda old: Notes(old.hundreds * 100))
@dataclass
class Notes:
    total: int
    seen: Any = None


@dataclass
class Settings:
    topic: str
    grace_period: timedelta = timedelta()

    def init(self, host: Init) -> None:
        if not self.topic:
            raise ValueError("the topic is empty")
        host.require("emit", self.topic)
        self.granted = [host.granted("service", name) for name in ("bank", "absent")]


OfOneKey = Add | End | Look | Money | Forget | Arm | Disarm | Timer | RawEvent
OfTheWorld = Transfer | Evict | Call | Listed | Lookup | Stock | Take | Remove


@handler
def conform(cx: Context, step: OfOneKey | OfTheWorld, state: Notes | None, settings: Settings) -> Notes | Delete:
    notes = Notes(state.total if state else 0)
    match step:
        case Add(amount):
            notes.total += amount
            notes.seen = next(adds)
        case End(how):
            cx.emit(settings.topic, "Ended", how)
            cx.set_timer("later", cx.now + timedelta(hours=1))
            cx.put(f"{cx.key}-other", Notes(0))
            end(cx, how, notes)
            notes.seen = cx.attempt
        case Look():
            cx.log("warn", "looking at 日本")
            print('printed {"n":1}')
            notes.seen = {
                "key": cx.key,
                "eventId": cx.event_id,
                "schemaVersion": cx.schema_version,
                "occurredAt": cx.occurred_at,
                "now": cx.now,
                "granted": settings.granted,
                "graceEnds": cx.occurred_at + settings.grace_period,
                "headers": [value and list(value) for value in map(cx.header, ["trace", "absent"])],
            }
        case Money(units):
            notes = Notes(notes.total + units, step)
            cx.emit(settings.topic, "Money", step, key="till")
        case Forget():
            return DELETE
        case Arm(name, at):
            cx.set_timer(name, at)
        case Disarm(name):
            cx.cancel_timer(name)
        case Timer(name):
            notes.seen = [name, cx.occurred_at, cx.schema_version]
        case Transfer(to, amount):
            payee = cx.get(to, Notes) or Notes(0)
            notes.total -= amount
            payee.total += amount
            cx.put(to, payee)
        case Evict(other_key):
            cx.delete(other_key)
        case Call(path):
            nonce = {"nonce": random.random()}
            try:
                notes.seen = cx.call(
                    "bank", "PUT", path, json=nonce, headers={"x-from": "plugin"}, label="first"
                ).json()
            except Unavailable as unavailable:
                notes.seen = str(unavailable)
        case Listed(name, value):
            notes.seen = cx.listed(name, value)
        case Lookup(id):
            notes.seen = cx.lookup("stock", [id], dict, max_age=timedelta())
        case Stock(id, units, price):
            cx.insert_row("stock", {"id": id, "units": 0, "note": None, "ratio": 0.5, "is_sold": False})
            cx.upsert_row("stock", {"id": id}, {"units": units, "price": price, "since": cx.occurred_at})
        case Take(id, units):
            enough = Is(">=", units)
            cx.update_rows("stock", {"id": id, "units": enough}, set={"is_sold": True}, add={"units": -units}, expect=1)
        case Remove(id):
            half = [Is(">", 0), Is("<", 1), Is("<=", 0.5), Is("!=", 0.25)]
            cx.delete_rows("stock", {"id": id, "ratio": half}, expect=1)
        case RawEvent(kind, version):
            notes.seen = [kind, version, step.json()]
    return notes


def end(cx: Context, how: str, notes: Notes) -> None:
    if how == "skip":
        raise Skip
    if how == "retry" or (how == "retry-once" and cx.attempt == 1):
        raise Retry("not now")
    if how == "not-yet" and not notes.total:
        raise NotYet("no total")
    if how == "reject":
        raise Reject("asked-to", "it said so")
    if how == "crash":
        raise ArithmeticError("bad amount")
    if how == "hog":
        bytes(1 << 28)
    if how == "recurse":
        end(cx, how, notes)
    while how == "spin":
        pass
