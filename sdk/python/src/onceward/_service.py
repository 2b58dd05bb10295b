"""Requests to HTTP services, and their replies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, overload

from ._json import Mismatch, codec, encode, parse
from ._stop import Retry

T = TypeVar("T")
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


class Unavailable(Retry):
    """A service gave no usable answer. Catch it to fall back, or let it pass to retry."""

    def __str__(self) -> str:
        return f"the service gave no usable answer: {self.args[0]}"


@dataclass(frozen=True)
class Request:
    method: Method
    path: str
    headers: Mapping[str, str]
    body: bytes
    label: str


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""

    @staticmethod
    def ok(body: object) -> "Reply":
        """A 200 with this JSON, for a fake service to answer with."""
        return Reply(200, encode(body).encode())

    @overload
    def json(self) -> Any: ...
    @overload
    def json(self, kind: type[T]) -> T: ...
    def json(self, kind: Any = Any) -> Any:
        """The body of a 2xx response. Raises `Unavailable` for any other, and for a body that is not of the type."""
        if not 200 <= self.status < 300:
            raise Unavailable(f"status {self.status}")
        try:
            return codec(kind).read(parse(self.body))
        except Mismatch as error:
            raise Unavailable(f"its reply: {error}") from None
