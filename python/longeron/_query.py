"""Which messages to read, checked and fixed."""

import operator
from array import array
from collections.abc import Iterable
from typing import NamedTuple, SupportsIndex, TypeAlias

from longeron._errors import ArgumentError
from longeron._records import Recording
from longeron._times import Time, time_range

Streams: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Recordings: TypeAlias = SupportsIndex | Recording | Iterable[SupportsIndex | Recording]


class Query(NamedTuple):
    """As native/scan.c reads it. The ids are C arrays, empty for all."""

    stream_ids: bytes
    recording_ids: bytes
    channel: str | None
    since_ns: int
    until_ns: int
    last: int
    """-1 for all."""
    skip_gaps: bool
    in_turn: bool
    follow: bool
    snapshot: bytes = b""
    """Where the recordings stood, or where a follower had got to."""


def integer(name: str, value: object, least: int, most: int) -> int:
    """Checks an argument that C is to hold."""
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} takes integers, not {value!r}")
    number = operator.index(value)
    if not least <= number <= most:
        raise ArgumentError(f"{name} is {number}; give {least} to {most}")
    return number


def flag(name: str, value: object) -> bool:
    """Checks a switch, since "no" would be true."""
    if value not in (False, True):
        raise TypeError(f"{name} is {value!r}; give True or False")
    return bool(value)


def stream_id(name: str, value: object) -> int:
    return integer(name, value, -(2**31), 2**31 - 1)


def _each(name: str, values: object) -> list[object]:
    if values is None:
        return []
    is_one = isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0
    found = list(values) if isinstance(values, Iterable) and not is_one else [values]
    if not found:
        raise ArgumentError(f"{name} is empty, which chooses nothing; give None for all")
    return found


def stream_ids(streams: Streams | None) -> list[int]:
    """Each once, and none for all."""
    return sorted({stream_id("streams", each) for each in _each("streams", streams)})


def query_of(
    streams: Streams | None,
    recordings: Recordings | None,
    channel: str | None,
    since: "Time | None",
    until: "Time | None",
    last: int | None,
    *,
    skip_gaps: bool,
    in_turn: bool = False,
    follow: bool = False,
) -> Query:
    """Checks the arguments that `read` and `follow` share."""
    ids = {
        each.recording_id
        if isinstance(each, Recording)
        else integer("recordings", each, 0, 2**63 - 1)
        for each in _each("recordings", recordings)
    }
    if channel is not None and (not isinstance(channel, str) or "\0" in channel):
        raise TypeError(f"channel is {channel!r}; give a channel, or a part of its text")
    return Query(
        array("i", stream_ids(streams)).tobytes(),
        array("q", sorted(ids)).tobytes(),
        channel,
        *time_range(since, until),
        -1 if last is None else integer("last", last, 0, 2**63 - 1),
        flag("skip_gaps", skip_gaps),
        flag("in_turn", in_turn),
        follow,
    )
