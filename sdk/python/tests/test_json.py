"""What is read from JSON, what is refused, and what is written."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal

import pytest
from onceward._json import Mismatch, codec, encode, parse


class Side(Enum):
    BUY = "buy"


@dataclass
class Line:
    unit_price: Decimal
    note: str | None
    parts: list["Line"] = field(default_factory=list)
    sku: str = field(default="", metadata={"json": "SKU"})


def read(kind: Any, text: str | bytes) -> Any:
    return codec(kind).read(parse(text))


def test_numbers_pass_through_with_every_digit() -> None:
    rng = random.Random(1)
    for _ in range(2_000):
        whole = rng.choice([0, rng.randrange(10 ** rng.randrange(1, 40))])
        fraction = "." + "".join(rng.choices("0000123456789", k=rng.randrange(1, 40)))
        text = f'{{"n":[{rng.choice(["", "-"])}{whole}{fraction},{whole}]}}'
        assert encode(parse(text)) == text


def test_a_record_is_camel_case_and_ignores_other_fields() -> None:
    line = read(Line, '{"unitPrice":"12.50","other":1,"SKU":"a","parts":[{"unit_price":3,"note":"é"}]}')
    assert line == Line(Decimal("12.50"), None, [Line(Decimal(3), "é")], "a")
    part = '{"unitPrice":3,"note":"é","parts":[],"SKU":""}'
    assert encode(line) == f'{{"unitPrice":12.50,"note":null,"parts":[{part}],"SKU":"a"}}'


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (datetime, '"2027-01-02t10:00:00.1234+01:00"', datetime(2027, 1, 2, 9, 0, 0, 123_000, UTC)),
        (datetime, "-1", datetime(1969, 12, 31, 23, 59, 59, 999_000, UTC)),
        (datetime, str(2**63), datetime(9999, 12, 31, 23, 59, 59, 999_000, UTC)),
        (timedelta, '"1h 30m5ms"', timedelta(minutes=90, milliseconds=5)),
        (float, "0.1", 0.1),
        (dict[str, Side], '{"a":"buy"}', {"a": Side.BUY}),
        (list[int | str | None], '[1,"1",null]', [1, "1", None]),
    ],
)
def test_each_type_reads_what_it_writes(kind: Any, text: str, value: object) -> None:
    assert read(kind, text) == value
    assert read(kind, codec(kind).write(value)) == value


@pytest.mark.parametrize(
    ("kind", "text", "why"),
    [
        (int, "1.0", "expected a whole number"),
        (int, "true", "expected a whole number"),
        (Decimal, '"1,5"', "expected a decimal"),
        (Decimal, "NaN", "not JSON"),
        (float, "1e999", "expected a finite number"),
        (str, r'"\ud800"', "Unicode"),
        (str, b'"\xff"', "not JSON"),
        (datetime, '"2027-01-02T09:00:00"', "has no zone"),
        (timedelta, '"30"', "not a duration"),
        (Literal["a", "b"], '"A"', 'one of "a", "b"'),
        (Line, "[1]", "expected an object"),
        (Line, '{"unitPrice":1,"parts":[{}]}', r"`parts\[0\]`: missing field `unitPrice`"),
        (dict[str, list[int]], '{"a":[1,null]}', r"`a\[1\]`: expected a whole number, and found null"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(kind: Any, text: str | bytes, why: str) -> None:
    with pytest.raises(Mismatch, match=why):
        read(kind, text)


def test_a_float_is_not_written_as_a_decimal() -> None:
    with pytest.raises(Mismatch, match="`unitPrice`: expected a decimal"):
        encode(Line(0.1 + 0.2, None))  # type: ignore[arg-type]


def test_a_union_is_read_in_the_order_of_its_own_spelling() -> None:
    assert read(list[float | Decimal], "[0.1]") == [0.1]
    assert read(list[Decimal | float], "[0.1]") == [Decimal("0.1")]


@dataclass
class Held:
    amount: int
    kind: Literal["held"] = "held"


@dataclass
class Captured:
    amount: int
    kind: Literal["captured"] = "captured"


@dataclass
class Either:
    kind: Literal["held", "captured"]


def test_dataclasses_in_a_union_need_a_tag() -> None:
    assert read(Held | Captured | None, encode(Captured(5))) == Captured(5)
    for kind in (Held | Line, list[Held | Captured | Either]):
        with pytest.raises(TypeError, match=r"cannot be told apart.*Literal"):
            codec(kind)
