"""What an archive tells: its recordings, its gaps and its messages."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# In the order of enum lgn_gap_cause, by the names that `longeron gaps --json` gives.
_CAUSES = (
    "unknown",
    "late-join",
    "rejoin",
    "no-end",
    "unreliable",
    "power-cut",
    "damage",
    "not-listening",
    "disk",
    "purged",
    "not-copied",
)

PURGED = _CAUSES.index("purged")

RecordingFields = tuple[int, int, int, str, str, int, int, int, int, int]
GapFields = tuple[int, int, int, int, int, int, int, int, int, int, str, str]


class Message(NamedTuple):
    """A whole message, with where and when it was recorded."""

    time_ns: int | None
    """When the recorder took it, since the Unix epoch. None if stock Aeron recorded it."""
    stream_id: int
    session_id: int
    recording_id: int
    position: int
    """Just past the message."""
    reserved_value: int
    payload: bytes

    @property
    def time(self) -> datetime | None:
        """`time_ns` in UTC, cut to microseconds."""
        if self.time_ns is None:
            return None
        return EPOCH + timedelta(microseconds=self.time_ns // 1000)


@dataclass(frozen=True, slots=True)
class Recording:
    """One publisher's run of a stream. Its stop position and time are None while it goes on."""

    recording_id: int
    stream_id: int
    session_id: int
    channel: str
    source: str
    start_position: int
    stop_position: int | None
    recorded_position: int
    start_time: datetime | None
    stop_time: datetime | None


@dataclass(frozen=True, slots=True)
class Gap:
    """A part of a stream that the archive lacks, or may lack. What is not known is None."""

    known: bool
    """Whether something is certainly missing."""
    cause: str
    stream_id: int | None
    session_id: int | None
    recording_id: int | None
    """The recording that it lies in, or follows."""
    next_recording_id: int | None
    from_position: int | None
    to_position: int | None
    since: datetime | None
    until: datetime | None
    channel: str
    description: str

    def __str__(self) -> str:
        return self.description


def _number(value: int) -> int | None:
    return value if value >= 0 else None


def _time(epoch_ms: int) -> datetime | None:
    try:
        return EPOCH + timedelta(milliseconds=epoch_ms) if epoch_ms >= 0 else None
    except OverflowError:  # A damaged entry must not hide the others.
        return None


def recording_of(fields: RecordingFields) -> Recording:
    """A recording from the extension's tuple."""
    id, stream_id, session_id, channel, source, start, stop, end, start_ms, stop_ms = fields
    stop_time = _time(stop_ms) if stop >= 0 else None
    return Recording(
        id,
        stream_id,
        session_id,
        channel,
        source,
        start,
        _number(stop),
        end,
        _time(start_ms),
        stop_time,
    )


def gap_of(fields: GapFields) -> Gap:
    """A gap from the extension's tuple."""
    code, known, stream_id, session_id, id, next_id, start, end, since, until, *texts = fields
    cause = _CAUSES[code if 0 <= code < len(_CAUSES) else 0]
    return Gap(
        known=bool(known),
        cause=cause,
        stream_id=None if cause == "damage" and id < 0 else stream_id,
        session_id=session_id if max(id, next_id, start) >= 0 else None,
        recording_id=_number(id),
        next_recording_id=_number(next_id),
        from_position=_number(start),
        to_position=_number(end),
        since=_time(since),
        until=_time(until),
        channel=texts[0],
        description=texts[1],
    )
