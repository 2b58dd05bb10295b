"""Times and durations, which the host counts in whole milliseconds."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_PART = re.compile(r"([0-9]{1,15}) *(ms|s|m|h|d) *")


def to_millis(time: datetime) -> int:
    if time.tzinfo is None:
        raise ValueError(f"the time {time} has no zone")
    return (time - _EPOCH) // MILLISECOND


_FIRST, _LAST = (to_millis(end.replace(tzinfo=UTC)) for end in (datetime.min, datetime.max))


def from_millis(millis: int) -> datetime:
    """An event can claim any date, so this stops at the years 1 and 9999."""
    return _EPOCH + min(max(millis, _FIRST), _LAST) * MILLISECOND


def parse_duration(text: str) -> timedelta:
    if not text or _PART.sub("", text):
        raise ValueError(f'"{text}" is not a duration: write it like "500ms", "30m" or "24h"')
    return sum(int(count) * _UNITS[unit] for count, unit in _PART.findall(text)) * MILLISECOND
