"""JSON to annotated types and back. No number passes through a float unless its field says `float`."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import combinations
from json.encoder import encode_basestring, encode_basestring_ascii
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin, get_type_hints

from ._time import MILLISECOND, from_millis, parse_duration, to_millis


class Mismatch(ValueError):
    """A value is not of its type. Each container adds its step to the path as this passes through."""

    path = ""

    def under(self, step: str) -> "Mismatch":
        self.path = step + self.path
        return self

    def __str__(self) -> str:
        return f"`{self.path.removeprefix('.')}`: {self.args[0]}" if self.path else str(self.args[0])


class Codec(NamedTuple):
    read: Callable[[Any], Any]
    """From what `parse` gives."""
    write: Callable[[Any], str]


def _refuse(expected: str, found: object) -> NoReturn:
    raise Mismatch(f"expected {expected}, and found {'null' if found is None else repr(found)[:80]}")


_decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda word: _refuse("JSON", word))


def parse(text: str | bytes) -> Any:
    """A number with a fraction or an exponent becomes a `Decimal`."""
    try:
        return _decoder.decode(text if isinstance(text, str) else text.decode())
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise Mismatch(f"it is not JSON: {error}") from None


def encode(value: object) -> str:
    """Writes any value by its own type."""
    return codec(type(value)).write(value)


def decimal_text(value: Decimal) -> str:
    if not value.is_finite():
        _refuse("a finite number", value)
    # `str` would write 0.00000001 as 1E-8.
    return format(value, "f") if -1000 < value.adjusted() < 0 else str(value)


def _exactly(kind: type, expected: str) -> Callable[[Any], Any]:
    return lambda value: value if type(value) is kind else _refuse(expected, value)


_int, _bool, _str = _exactly(int, "a whole number"), _exactly(bool, "true or false"), _exactly(str, "a string")
_none = _exactly(NoneType, "null")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def _read_text(value: Any) -> Any:
    return value if _str(value).isascii() or not _SURROGATE.search(value) else _refuse("Unicode text", value)


def _write_text(value: Any) -> str:
    if not isinstance(value, str):
        _refuse("a string", value)
    # Half a surrogate pair has no UTF-8 form, but it has an escape.
    return (
        encode_basestring(value) if value.isascii() or not _SURROGATE.search(value) else encode_basestring_ascii(value)
    )


def _float(value: Any) -> float:
    number = float(Decimal(value)) if type(value) in (int, float, Decimal) else math.nan
    return number if math.isfinite(number) else _refuse("a finite number", value)


def _decimal(value: Any) -> Decimal:
    is_exact = type(value) in (Decimal, int) or (type(value) is str and _DECIMAL.fullmatch(value))
    return Decimal(value) if is_exact else _refuse("a decimal number", value)


def _explained(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def explained(value: Any) -> Any:
        try:
            return convert(value)
        except (ValueError, OverflowError) as error:
            raise Mismatch(str(error)) from None

    return explained


def _read_time(value: Any) -> datetime:
    if type(value) is str:
        value = to_millis(datetime.fromisoformat(value.upper()))
    return from_millis(value) if type(value) is int else _refuse("an RFC 3339 time or epoch milliseconds", value)


def _write_time(value: Any) -> str:
    return str(to_millis(value)) if isinstance(value, datetime) else _refuse("a datetime", value)


def _read_duration(value: Any) -> timedelta:
    return parse_duration(value) if type(value) is str else _refuse('a duration like "30m"', value)


def _write_duration(value: Any) -> str:
    is_duration = isinstance(value, timedelta) and value.days >= 0
    return f'"{value // MILLISECOND}ms"' if is_duration else _refuse("a timedelta of zero or more", value)


_PLAIN: dict[Any, Codec] = {
    Any: Codec(lambda value: value, encode),
    NoneType: Codec(_none, lambda value: _none(value) or "null"),
    bool: Codec(_bool, lambda value: "true" if _bool(value) else "false"),
    int: Codec(_int, lambda value: str(_int(value))),
    float: Codec(_float, lambda value: repr(_float(value))),
    Decimal: Codec(_decimal, lambda value: decimal_text(_decimal(value))),
    str: Codec(_read_text, _write_text),
    datetime: Codec(_explained(_read_time), _explained(_write_time)),
    timedelta: Codec(_explained(_read_duration), _write_duration),
}
_unfinished: set[type] = set()


def members(kind: Any) -> tuple[Any, ...]:
    """The types of a union, or the one type."""
    kind = getattr(kind, "__value__", kind)  # What a `type` statement names.
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def codec(kind: Any) -> Codec:
    # `Decimal | float` equals `float | Decimal`, but their order decides how a number is read.
    return _PLAIN.get(kind) or _composite(kind, repr(kind))


@cache
def _composite(kind: Any, _spelling: str) -> Codec:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if members(kind) != (kind,):
        _require_tags([inner for member in members(kind) for inner in members(member) if is_dataclass(inner)])
        return _union([codec(member) for member in members(kind) if member is not NoneType], NoneType in members(kind))
    if origin is list or kind is tuple:
        return _list(codec(arguments[0] if arguments else Any))
    if (origin is dict and arguments[:1] in ((), (str,))) or kind in (defaultdict, Counter):
        return _dict(codec(arguments[1] if arguments else Any))
    if origin is Literal:
        return _choice({encode(choice): choice for choice in arguments})
    if isinstance(kind, type) and issubclass(kind, Enum):
        return _choice({encode(choice.value): choice for choice in kind})
    if kind in _unfinished:
        # A class that holds itself.
        return Codec(lambda value: record(kind).read(value), lambda value: record(kind).write(value))
    if isinstance(kind, type) and is_dataclass(kind):
        return record(kind)
    if hasattr(kind, "__supertype__"):  # A `NewType`.
        return codec(kind.__supertype__)
    raise TypeError(
        f"{kind} has no JSON form; use a dataclass, bool, int, Decimal, float, str, datetime, timedelta, Enum, "
        "Literal or Any, or a list, a dict with str keys or a union of those"
    )


def _require_tags(kinds: list[Any]) -> None:
    """No class's name is written, so without a tag one would be read back as another."""
    for one, other in combinations(kinds, 2):
        ours, theirs = _tags(one), _tags(other)
        if not any(ours[name].isdisjoint(theirs[name]) for name in ours.keys() & theirs.keys()):
            raise TypeError(
                f"{one.__name__} and {other.__name__} cannot be told apart in JSON; give both a field with a value "
                f'of its own, such as `kind: Literal["{one.__name__}"] = "{one.__name__}"`'
            )


def _tags(kind: Any) -> dict[str, set[str]]:
    hints = get_type_hints(kind)
    return {
        field.metadata.get("json", _camel_case(field.name)): set(map(encode, get_args(hints[field.name])))
        for field in fields(kind)
        if field.init and get_origin(hints[field.name]) is Literal
    }


def _union(choices: list[Codec], is_optional: bool) -> Codec:
    def first(value: Any, ways: list[Callable[[Any], Any]]) -> Any:
        for way in ways[:-1]:
            try:
                return way(value)
            except Mismatch:
                continue
        return ways[-1](value)

    reads, writes = [choice.read for choice in choices], [choice.write for choice in choices]
    return Codec(
        lambda value: None if value is None and is_optional else first(value, reads),
        lambda value: "null" if value is None and is_optional else first(value, writes),
    )


def _choice(by_json: dict[str, Any]) -> Codec:
    expected, by_value = "one of " + ", ".join(by_json), {choice: text for text, choice in by_json.items()}

    def read(value: Any) -> Any:
        text = encode(value)
        return by_json[text] if text in by_json else _refuse(expected, value)

    return Codec(read, lambda value: by_value.get(value) or _refuse(expected, value))


def _each(convert: Callable[[Any], Any], values: Any) -> list[Any]:
    if not isinstance(values, list | tuple):
        _refuse("a list", values)
    done: list[Any] = []
    try:
        for value in values:
            done.append(convert(value))
    except Mismatch as error:
        raise error.under(f"[{len(done)}]") from None
    return done


def _list(item: Codec) -> Codec:
    return Codec(lambda values: _each(item.read, values), lambda values: f"[{','.join(_each(item.write, values))}]")


def _dict(item: Codec) -> Codec:
    def each(convert: Callable[[Any], Any], values: Any) -> dict[Any, Any]:
        if not isinstance(values, dict):
            _refuse("an object", values)
        done = {}
        try:
            for name, value in values.items():
                done[name] = convert(value)
        except Mismatch as error:
            raise error.under(f".{name}") from None
        return done

    def write(values: Any) -> str:
        return "{" + ",".join(f"{_write_text(name)}:{text}" for name, text in each(item.write, values).items()) + "}"

    return Codec(lambda values: each(item.read, values), write)


def _camel_case(name: str) -> str:
    first, *rest = name.strip("_").split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


@cache
def record(kind: Any, *, is_settings: bool = False) -> Codec:
    """A dataclass. Its fields are written in camelCase, and read in that or as they are named. Others are ignored.

    Settings are read only as they are named, and refuse others.
    """
    if not is_dataclass(kind):
        raise TypeError(f"{kind} must be a dataclass")
    hints, parts = get_type_hints(kind), []
    _unfinished.add(kind)  # type: ignore[arg-type]
    try:
        for field in fields(kind):
            if field.init:
                name = field.metadata.get("json", field.name if is_settings else _camel_case(field.name))
                has_default = field.default is not MISSING or field.default_factory is not MISSING
                is_optional = NoneType in members(hints[field.name])
                parts.append(
                    (field.name, name, _write_text(name) + ":", has_default, is_optional, codec(hints[field.name]))
                )
    finally:
        _unfinished.discard(kind)
    names = [part[1] for part in parts]
    make: Any = kind

    def read(value: Any) -> Any:
        if type(value) is not dict:
            _refuse("an object", value)
        if is_settings and (unknown := [name for name in value if name not in names]):
            raise Mismatch(f"unknown field `{unknown[0]}`; the fields are: {', '.join(names) or 'none'}")
        found = {}
        for attribute, name, _, has_default, is_optional, part in parts:
            if (spelled := name if name in value else attribute) in value:
                try:
                    found[attribute] = part.read(value[spelled])
                except Mismatch as error:
                    raise error.under(f".{spelled}") from None
            elif not has_default:
                if not is_optional:
                    raise Mismatch(f"missing field `{name}`")
                found[attribute] = None
        try:
            return make(**found)
        except ValueError as error:  # From `__post_init__`.
            raise Mismatch(str(error)) from None

    def write(value: Any) -> str:
        # A subclass would lose its own fields.
        if type(value) is not kind:
            _refuse(f"a {make.__name__}", value)
        written = []
        try:
            for attribute, name, label, _, _, part in parts:  # noqa: B007
                written.append(label + part.write(getattr(value, attribute)))
        except Mismatch as error:
            raise error.under(f".{name}") from None
        return "{" + ",".join(written) + "}"

    return Codec(read, write)
