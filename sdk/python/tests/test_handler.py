"""Handlers under `TestKey`. The same capabilities meet the real host in tests/e2e/languages."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pytest
from onceward import DELETE, Context, Delete, Init, Is, NotYet, RawEvent, Reject, Reply, Timer, handler, state_version
from onceward.testing import Emitted, Outcome, TestKey


@dataclass
class Open:
    pass


@dataclass
class Pay:
    to: str
    amount: Decimal


@dataclass
class Rate:
    per_cent: int


@dataclass
class Cents:
    cents: int


@state_version(2, earlier=Cents, upgrade=lambda old: Account(Decimal(old.cents) / 100))
@dataclass
class Account:
    balance: Decimal


@dataclass
class Settings:
    idle_for: timedelta = timedelta(hours=1)

    def init(self, host: Init) -> None:
        host.require("emit", "payments")


@handler(timers=["idle"])
def bank(
    cx: Context, event: Open | Pay | Timer, account: Account | None, settings: Settings
) -> Account | Delete | None:
    if isinstance(event, Timer):
        return DELETE
    cx.set_timer("idle", cx.occurred_at + settings.idle_for)
    if isinstance(event, Open):
        cx.insert_row("accounts", {"id": cx.key, "balance": Decimal("10.00")})
        return Account(Decimal("10.00"))
    if not account:
        raise NotYet("not open")
    cx.emit("payments", "Paid", event)
    if cx.listed("blocked", event.to):
        raise Reject("blocked")
    cx.call("fraud", json=event).json(bool)
    cost = event.amount * (100 + cx.lookup("fees", [cx.key], Rate)[0].per_cent) / 100
    cx.update_rows("accounts", {"id": cx.key, "balance": Is(">=", cost)}, add={"balance": -cost}, expect=1)
    cx.put(event.to, Account((cx.get(event.to, Account) or Account(Decimal())).balance + event.amount))
    account.balance -= cost
    return None


def rig(*replies: Reply) -> TestKey[Open | Pay | Timer, Account]:
    queue = list(replies)
    return TestKey(
        bank,
        services={"fraud": lambda _: queue.pop(0) if queue else Reply.ok(True)},
        lists={"blocked": ["thief"]},
        lookups={"fees": lambda _: [{"per_cent": 10}]},
        tables={"accounts": ["id"]},
    )


def test_an_early_event_applies_once_its_state_is_there() -> None:
    key = rig()
    assert key.send(Pay("shop", Decimal("2.50"))) == Outcome("not-yet", reason="not open")
    assert (key.waiting, key.timers) == (1, {})
    assert key.send(Open()).status == "applied"
    assert (key.waiting, key.state) == (0, Account(Decimal("7.25")))
    assert key.rows("accounts") == [{"id": "key", "balance": "7.25"}]
    assert key.emitted("payments") == [Emitted("key", "Paid", {"to": "shop", "amount": Decimal("2.50")})]
    assert key.calls("fraud")[0].body == b'{"to":"shop","amount":2.50}'
    assert key.on("shop").state_json == {"balance": Decimal("2.50")}


def test_only_an_applied_event_leaves_effects() -> None:
    key = rig()
    key.send(Open())
    for event in Pay("thief", Decimal(1)), Pay("shop", Decimal(10)), Pay("key", Decimal(1)), Open():
        assert key.send(event).status == "rejected"
    assert [letter.code for letter in key.dead_letters] == ["blocked", "row-refused", "invalid-effect", "row-refused"]
    assert (key.state, key.emitted("payments"), key.on("shop").state) == (Account(Decimal(10)), [], None)
    assert key.rows("accounts") == [{"id": "key", "balance": "10.00"}]


def test_an_update_or_a_delete_needs_a_condition() -> None:
    @handler
    def sweep(cx: Context, event: Open | Pay, account: Account | None) -> None:
        if isinstance(event, Open):
            cx.update_rows("accounts", {}, set={"balance": 0}, expect=0)
        else:
            cx.delete_rows("accounts", {})

    key = TestKey(sweep, tables={"accounts": ["id"]})
    key.send(Open())
    key.send(Pay("shop", Decimal(1)))
    assert [letter.code for letter in key.dead_letters] == ["invalid-effect"] * 2


def test_a_retry_holds_its_key_and_its_timers() -> None:
    key = rig(Reply(503), Reply(404))
    key.send(Open())
    assert key.send(Pay("a", Decimal(1))) == Outcome("retry", reason="the service gave no usable answer: status 503")
    assert key.send(Pay("b", Decimal(1))).status == "behind"
    key.advance(timedelta(hours=2))
    assert (key.waiting, key.state) == (2, Account(Decimal(10)))
    key.advance(timedelta())
    assert [event.payload["to"] for event in key.emitted("payments")] == ["a", "b"]
    assert (key.state, key.timers) == (None, {})


def test_events_that_the_handler_cannot_read() -> None:
    key = rig()
    assert key.send_json("pay", {}).status == "skipped"
    assert key.send(RawEvent("Pay", 2, b"{}")).code == "unknown-version"
    assert key.send_json("Pay", {"to": "a"}).reason == "the payload of Pay: missing field `amount`"
    assert key.send(RawEvent("Open", 1, b"\xff")).status == "applied"


def test_an_older_state_is_upgraded_and_a_broken_one_is_never_taken_for_none() -> None:
    key = rig()
    key.import_state({"cents": 150})
    assert key.state == Account(Decimal("1.5"))
    key.import_state({"cents": 150}, version=2)
    assert "the stored state is not a Account: missing field `balance`" in key.send(Open()).reason


def test_settings_are_strict() -> None:
    assert TestKey(bank, settings={"idle_for": "5m"}).init() == [("emit", "payments")]
    with pytest.raises(ValueError, match="unknown field `idleFor`; the fields are: idle_for"):
        TestKey(bank, settings={"idleFor": "5m"}).init()


def test_a_mistake_in_the_handler_fails_the_test() -> None:
    @handler
    def halve(cx: Context, event: Cents, state: Cents | None) -> Any:
        return Cents(event.cents / 2) if event.cents else cx.set_timer("later", cx.now)  # type: ignore[arg-type]

    with pytest.raises(TypeError, match="the new state: `cents`: expected a whole number"):
        TestKey(halve).send(Cents(3))
    with pytest.raises(ValueError, match="takes no timer 'later'"):
        TestKey(halve).send(Cents(0))

    @handler
    def wide(cx: Context, event: Open, state: Cents | None) -> None:
        cx.delete_rows("accounts", {"bank": "b", "id": []})

    with pytest.raises(ValueError, match="a value or a comparison for id"):
        TestKey(wide, tables={"accounts": ["id"]}).send(Open())


def test_a_function_that_is_no_handler_is_told_why() -> None:
    def always(cx: Context, event: Open, state: Cents) -> None: ...
    def odd(cx: Context, event: int, state: None) -> None: ...

    for function, why in (
        (always, "one type or None"),
        (odd, "must be a dataclass"),
        (lambda a, b, c: 0, "a handler is"),
    ):
        with pytest.raises(TypeError, match=why):
            handler(function)  # type: ignore[arg-type, misc]


def test_decimal_arithmetic_keeps_200_digits() -> None:
    @handler
    def add(cx: Context, event: Pay, account: Account | None) -> Account:
        return Account(event.amount + Decimal("0.01"))

    key = TestKey(add)
    key.send(Pay("a", Decimal("9" * 198)))
    assert key.state == Account(Decimal("9" * 198 + ".01"))
