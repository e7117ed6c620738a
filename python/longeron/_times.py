"""The ends of a range, in nanoseconds since the Unix epoch."""

import numbers
import re
import sys
import time
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from longeron import _native
from longeron._errors import ArgumentError

if TYPE_CHECKING:
    import numpy

Time: TypeAlias = (
    "str | date | time_of_day | timedelta | int | numpy.datetime64 | numpy.timedelta64"
)

_LATEST = 2**63 - 1
_LEAST_NUMBER = 10**17  # In 1973. A count of seconds, milliseconds or microseconds is far smaller.


def _nanoseconds(span: timedelta) -> int:
    return ((span.days * 86400 + span.seconds) * 10**6 + span.microseconds) * 1000


def _of_datetime(name: str, value: datetime) -> int:
    if value != value:
        raise ArgumentError(f"{name} is not a time (NaT); give None for no bound")
    # A pandas.Timestamp has nanoseconds too, and unlike datetime takes a naive time for UTC.
    plain = datetime.combine(value.date(), value.time(), value.tzinfo)
    if not 1969 <= plain.year <= 2263:
        return 0 if plain.year < 1969 else _LATEST
    seconds = int(plain.replace(microsecond=0).timestamp())  # A float holds these exactly.
    return seconds * 10**9 + plain.microsecond * 1000 + int(getattr(value, "nanosecond", 0))


def _of_numpy(name: str, value: Any) -> int:
    if value != value:
        raise ArgumentError(f"{name} is not a time (NaT); give None for no bound")
    seconds = value.astype("datetime64[s]")  # Nanoseconds overflow, in silence, after 2262.
    rest = (value - seconds).astype("timedelta64[ns]")
    return int(seconds.astype("int64")) * 10**9 + int(rest.astype("int64"))


def _of_object(name: str, value: object) -> int:
    numpy = sys.modules.get("numpy")
    if isinstance(value, datetime):
        return _of_datetime(name, value)
    if isinstance(value, date):
        return _of_datetime(name, datetime(value.year, value.month, value.day))
    if isinstance(value, timedelta):
        if value < timedelta(0):
            raise ArgumentError(f"{name} is a negative age; timedelta(hours=1) is an hour ago")
        return time.time_ns() - _nanoseconds(value)
    if numpy and isinstance(value, numpy.timedelta64):
        age = value.astype("timedelta64[us]").item()
        if not isinstance(age, timedelta):
            raise ArgumentError(f"{name} is not an age ({value}); give None for no bound")
        return _of_object(name, age)
    if numpy and isinstance(value, numpy.datetime64):
        return _of_numpy(name, value)
    if isinstance(value, numbers.Integral):
        if int(value) < _LEAST_NUMBER:
            raise ArgumentError(f"{name}={value} is not in nanoseconds; give a datetime instead")
        return int(value)
    raise TypeError(f'{name} is a {type(value).__name__}; give a datetime, or text such as "09:30"')


def _text(value: "Time | None") -> str | None:
    """What the commands' parser is to read."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, time_of_day):
        return value.isoformat()
    return None


def _day_of(since: "Time | None", since_ns: int) -> date:
    """The day that it names, whatever its zone, or else the local one."""
    if isinstance(since, date) and 0 < since_ns < _LATEST:
        return date(since.year, since.month, since.day)
    if isinstance(since, str) and (typed := re.match(r"\s*(\d{4}-\d\d-\d\d|\d{8}(?=T))", since)):
        return date.fromisoformat(typed[1])
    return date.fromtimestamp(since_ns // 10**9)


def _has_zone(value: object) -> TypeGuard[time_of_day]:
    """A zone's offset depends on the day, so such a time has no text of its own."""
    return isinstance(value, time_of_day) and value.tzinfo is not None


def _with_days(since: "Time | None", until: "Time | None") -> tuple["Time | None", "Time | None"]:
    """Puts a time of day in a zone on that zone's today, or for `until` on the day of `since`."""
    if _has_zone(since):
        since = datetime.combine(datetime.now(since.tzinfo).date(), since)
    if _has_zone(until):
        start = datetime.now(until.tzinfo) if since is None else since
        until = datetime.combine(_day_of(start, time_range(start, None)[0]), until)
    return since, until


def time_range(since: "Time | None", until: "Time | None") -> tuple[int, int]:
    """Both ends, with 0 for no bound. An age, such as "10m", is measured from now."""
    since, until = _with_days(since, until)
    since_text, until_text = _text(since), _text(until)
    since_ns = until_ns = None
    if since is not None and since_text is None:
        since_ns = min(max(_of_object("since", since), 0), _LATEST)
        if since_ns > 0 and until_text is not None:  # A bare time of day is on this day.
            # Its earliest moment in any zone, since the parser refuses an end before that.
            since_text = f"{_day_of(since, since_ns)}T00:00+14:00"
    if until is not None and until_text is None:
        until_ns = min(max(_of_object("until", until), 1), _LATEST)

    parsed = _native.parse_range(since_text, until_text)
    since_ns = parsed[0] if since_ns is None else since_ns
    until_ns = parsed[1] if until_ns is None else until_ns
    if 0 < until_ns < since_ns:
        raise ArgumentError(
            f"until ({until}) is before since ({since}); swap them, or name a later day"
        )
    return since_ns, until_ns
