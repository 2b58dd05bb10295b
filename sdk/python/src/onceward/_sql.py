"""Values for lookups, and writes to the user's tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from ._json import decimal_text
from ._time import from_millis, to_millis

Plain = bool | int | float | str | None
Value = Plain | Decimal | datetime
"""The column's type converts it."""
Row = Mapping[str, Value]
Comparison = Literal["=", "!=", "<", "<=", ">", ">="]


@dataclass(frozen=True)
class Is:
    """A condition other than equality, as in `where={"on_hand": Is(">=", 3)}`."""

    comparison: Comparison
    value: Value


Where = Mapping[str, Value | Is | list[Is]]
Cells = dict[str, Plain]


class Condition(NamedTuple):
    column: str
    comparison: Comparison
    value: Plain


def plain(value: Value) -> Plain:
    """What the host has no exact type for goes as text."""
    if isinstance(value, Decimal):
        return decimal_text(value)
    if isinstance(value, datetime):
        return from_millis(to_millis(value)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)
    if not isinstance(value, Plain):
        raise TypeError(f"{value!r} cannot be a value in SQL")
    return value


def cells(row: Row | None) -> Cells:
    return {column: plain(value) for column, value in (row or {}).items()}


def conditions(where: Where) -> list[Condition]:
    for column, tests in where.items():
        # A condition that fell away would widen the write.
        if tests == []:
            raise ValueError(f"expected a value or a comparison for {column}, and found an empty list")
    return [
        Condition(column, test.comparison, plain(test.value))
        for column, tests in where.items()
        for test in (tests if isinstance(tests, list) else [tests if isinstance(tests, Is) else Is("=", tests)])
    ]
