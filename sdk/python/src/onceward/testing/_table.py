"""A fake SQL table."""

import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from .._sql import Cells, Condition, Plain
from .._stop import Reject

_COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _number(value: Plain) -> Any:
    """Decimals come as text, which a real column would convert."""
    return Decimal(value) if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", value) else value


def _meets(row: Cells, where: list[Condition]) -> bool:
    def holds(left: Plain, comparison: str, right: Plain) -> bool:
        numbers = _number(left), _number(right)
        pair = (left, right) if any(isinstance(it, str) for it in numbers) else numbers
        # As in SQL, nothing compares to null.
        return None not in pair and _COMPARE[comparison](*pair)

    return all(holds(row.get(column), comparison, value) for column, comparison, value in where)


def _sum(left: Plain, right: Plain) -> Any:
    total = None if left is None or right is None else _number(left) + _number(right)
    return str(total) if isinstance(total, Decimal) else total


class Table:
    """A refusal leaves it half written, so write to a copy."""

    def __init__(self, name: str, primary_key: Sequence[str]) -> None:
        self.name = name
        self.primary_key = primary_key
        self.rows: list[Cells] = []

    def insert(self, row: Cells) -> None:
        self.rows.append(row)
        self._check_unique()

    def upsert(self, key: Cells, rest: Cells) -> None:
        if found := self._pick([Condition(column, "=", value) for column, value in key.items()], None):
            found[0].update(rest)
        else:
            self.insert(key | rest)

    def update(self, assign: Cells, add: Cells, where: list[Condition], expect: int) -> None:
        for row in self._pick(where, expect):
            row.update({column: _sum(row.get(column), by) for column, by in add.items()} | assign)
        self._check_unique()

    def delete(self, where: list[Condition], expect: int | None) -> None:
        for row in self._pick(where, expect):
            self.rows.remove(row)

    def _pick(self, where: list[Condition], expect: int | None) -> list[Cells]:
        picked = [row for row in self.rows if _meets(row, where)]
        if expect not in (None, len(picked)):
            raise self._refusal(f"expected {expect} rows, and found {len(picked)}")
        return picked

    def _check_unique(self) -> None:
        keys = {tuple(row.get(column) for column in self.primary_key) for row in self.rows}
        if self.primary_key and len(keys) < len(self.rows):
            raise self._refusal(f"another row has the same {' and '.join(self.primary_key)}")

    def _refusal(self, why: str) -> Reject:
        return Reject("row-refused", f'table "{self.name}": {why}')
