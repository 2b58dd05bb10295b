"""A key's state, and how older ones are read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ._json import Mismatch, codec, parse
from ._stop import Retry

S = TypeVar("S")


class Stored(NamedTuple):
    """A state as the host holds it."""

    version: int
    json: str


class _Step(NamedTuple):
    version: int = 1
    earlier: type | None = None
    upgrade: Callable[[Any], Any] | None = None


_steps: dict[Any, _Step] = {}
_FIRST = _Step()


def state_version(
    version: int, *, earlier: type | None = None, upgrade: Callable[[Any], Any] | None = None
) -> Callable[[type[S]], type[S]]:
    """Raise a state's version when older plugins would misread it, or drop a part of it.

    A state of a lower version is read as `earlier`, and passed through `upgrade`. Without those it is read as it is.
    """
    if (earlier is None) != (upgrade is None):
        raise TypeError("give both `earlier` and `upgrade`, or neither")
    if version <= (version_of(earlier) if earlier else 0):
        raise ValueError("a state's version must be above that of the earlier one, and 1 or more")

    def mark(kind: type[S]) -> type[S]:
        _steps[kind] = _Step(version, earlier, upgrade)
        return kind

    return mark


def version_of(kind: Any) -> int:
    return _steps.get(kind, _FIRST).version


def read_state(kind: Any, stored: Stored) -> Any:
    step = _steps.get(kind, _FIRST)
    if step.upgrade and stored.version < step.version:
        return step.upgrade(read_state(step.earlier, stored))
    try:
        return codec(kind).read(parse(stored.json))
    except Mismatch as error:
        # The fault is not the event's, so the key keeps its order until the state or the plugin is mended.
        fix = "repair the key, or deploy a plugin that reads it"
        raise Retry(f"the stored state is not a {kind.__name__}: {error}; {fix}") from None
