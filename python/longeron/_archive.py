"""An archive, in a directory or behind a server."""

import contextlib
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, overload

from longeron import _native
from longeron._address import Address, PathLike, address_of
from longeron._errors import ArgumentError, DriverOnlyError
from longeron._follower import Follower
from longeron._pair import Backup, Promotion, Role, back_up, promote, role_of, server_fields
from longeron._publication import Publication
from longeron._query import Recordings, Streams, query_of, stream_ids
from longeron._records import Gap, Recording, gap_of, recording_of
from longeron._schema import Tables
from longeron._table import Decoder, Table
from longeron._times import Time, time_range

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Archive:
    """What `longeron.open` gives. Any thread may use it, and another process, by fork or pickle.

    It holds no connection: each call makes its own. So it can lie idle for any time, and outlasts
    a restart of its server.
    """

    def __init__(self, address: Address) -> None:
        self._open_address: Address | None = address
        self._name = str(address)
        self._children: weakref.WeakSet[Follower | Publication] = weakref.WeakSet()

    @property
    def _address(self) -> Address:
        if self._open_address is None:
            raise ArgumentError(f"the archive is closed; open {self._name} again")
        return self._open_address

    @overload
    def read(
        self,
        streams: Streams | None = None,
        *,
        recordings: Recordings | None = None,
        channel: str | None = None,
        since: "Time | None" = None,
        until: "Time | None" = None,
        last: int | None = None,
        columns: str | Iterable[str] | None = None,
        dtype: "DTypeLike | None" = None,
        schema: None = None,
        skip_gaps: bool = False,
        in_turn: bool = False,
        replicated: bool = False,
    ) -> Table: ...

    @overload
    def read(
        self,
        streams: Streams | None = None,
        *,
        recordings: Recordings | None = None,
        channel: str | None = None,
        since: "Time | None" = None,
        until: "Time | None" = None,
        last: int | None = None,
        columns: str | Iterable[str] | None = None,
        schema: PathLike,
        skip_gaps: bool = False,
        in_turn: bool = False,
        replicated: bool = False,
    ) -> Tables: ...

    def read(
        self,
        streams: Streams | None = None,
        *,
        recordings: Recordings | None = None,
        channel: str | None = None,
        since: "Time | None" = None,
        until: "Time | None" = None,
        last: int | None = None,
        columns: str | Iterable[str] | None = None,
        dtype: "DTypeLike | None" = None,
        schema: PathLike | None = None,
        skip_gaps: bool = False,
        in_turn: bool = False,
        replicated: bool = False,
    ) -> Table | Tables:
        """Chooses messages, in order of arrival, for pyarrow, Polars, DuckDB or pandas to read.

        They are those recorded by now, however late or often the result is consumed.

        Args:
            streams: A stream id, or several. Default: every stream.
            recordings: Only these, as ids or from `recordings()`.
            channel: Only recordings of this channel, or whose channel has this text.
            since, until: The range of arrival times, with both ends. Text is read as on the
                command line ("09:30", "2026-01-31T09:30Z", "10m"). A naive datetime is local time,
                a numpy.datetime64 is UTC, a timedelta is an age, and an int is nanoseconds since
                the Unix epoch. An age is measured from this call.
            last: Only so many messages, at the range's end.
            columns: Which to give, in this order, of time, stream_id, session_id, recording_id,
                position, reserved_value, payload and the dtype's fields.
            dtype: A NumPy structured type of the payloads' exact size. Its fields take the place
                of `payload`. One that is named like a column above gets the prefix "payload_".
            schema: An SBE schema's XML file. The result is then `Tables`, one for each type of
                message, whose fields take the place of `payload` as a dtype's do.
            skip_gaps: Go past gaps and damage, with a GapWarning for each, rather than fail.
            in_turn: Give one recording after another, which needs no times.
            replicated: Only what the standby has too, which no failover takes back.

        Raises:
            NotFoundError: A stream or a recording that was named is not there.
            ArgumentError: An argument is wrong, or needs times that a recording lacks.
        """
        address = self._address.seeing(replicated)
        query = query_of(
            streams, recordings, channel, since, until, last, skip_gaps=skip_gaps, in_turn=in_turn
        )
        decoder: Decoder | None = None
        if dtype is not None:
            if schema is not None:
                raise ArgumentError("dtype and schema are two ways to decode; give one")
            from longeron._dtype import DtypeDecoder  # It imports NumPy.

            decoder = DtypeDecoder(dtype)
        # To find the last messages is work, which each consumer does.
        snapshot = _native.take_snapshot(address.fields(), query._replace(last=-1))
        query = query._replace(snapshot=snapshot)
        if schema is None:
            return Table(address, query, columns, decoder)
        return Tables(address, query, columns, schema)

    def recordings(self, streams: Streams | None = None) -> list[Recording]:
        """Lists the recordings of some streams, or of all, by rising id."""
        ids = stream_ids(streams)
        rows = _native.list_recordings(self._address.fields(), ids[0] if len(ids) == 1 else 0)
        return [each for each in map(recording_of, rows) if not ids or each.stream_id in ids]

    def gaps(
        self,
        streams: Streams | None = None,
        *,
        since: "Time | None" = None,
        until: "Time | None" = None,
    ) -> list[Gap]:
        """Lists what the archive lacks, or may lack, of some streams in a range, oldest first."""
        ids = stream_ids(streams)
        since_ns, until_ns = time_range(since, until)
        rows = _native.list_gaps(
            self._address.fields(),
            ids[0] if len(ids) == 1 else 0,
            since_ns // 10**6,
            max(until_ns // 10**6, 1) if until_ns else 0,
        )
        return [gap for gap in map(gap_of, rows) if not ids or gap.stream_id in (*ids, None)]

    def follow(
        self,
        streams: Streams | None = None,
        *,
        channel: str | None = None,
        since: "Time | None" = None,
        skip_gaps: bool = False,
        in_turn: bool = False,
        replicated: bool = False,
    ) -> Follower:
        """Iterates over streams, from all publishers: their history, and then as they are recorded.

        It waits for a stream that has no recording yet, and through a restart of the server
        or a failover.

        Args:
            streams: A stream id, or several, which come in order of arrival. Default: every stream.
            channel: Only recordings of this channel, or whose channel has this text.
            since: Where to begin, as for `read`; "now" leaves out the history. Default: the start.
            skip_gaps: Go past gaps, damage and purges, with a GapWarning for each.
            in_turn: Let the recordings take turns, for streams that have no times to merge by.
            replicated: Only what the standby has too, which no failover takes back.
        """
        query = query_of(
            streams,
            None,
            channel,
            since,
            None,
            None,
            skip_gaps=skip_gaps,
            in_turn=in_turn,
            follow=True,
        )
        follower = Follower(self._address.seeing(replicated), query)
        self._children.add(follower)
        return follower

    def publish(self, channel: str, stream: int, *, record: bool = False) -> Publication:
        """Begins a new session of a stream, through the server's driver or this process's own.

        Args:
            channel: Such as "aeron:ipc" or "aeron:udp?endpoint=HOST:PORT".
            stream: Its id.
            record: Have the archive record it, from the first message on. For a remote archive,
                the channel's endpoint must be on that host.
        """
        publication = Publication(self._address, channel, stream, record)
        self._children.add(publication)
        return publication

    def role(self) -> Role:
        """Whether the server is a primary or a standby. Of two, it asks the primary if it can."""
        return role_of(self._address)

    def promote(self, *, without_handover: bool = False, force: bool = False) -> Promotion:
        """Makes this standby the primary. A primary that can be reached hands over, losing nothing.

        Args:
            without_handover: Go ahead if it cannot. What only that one has is then left behind.
            force: Likewise, even if this standby may lack what was confirmed as replicated.

        Raises:
            DisconnectedError: The primary does not hand over.
            Error: The standby has not caught up.
        """
        return promote(self._address, without_handover, force)

    def drop_standby(self) -> None:
        """Has a primary forget a standby that has stopped for good."""
        _native.drop_standby(server_fields(self._address))

    def backup(self, directory: PathLike, *, prune: bool = False) -> Backup:
        """Copies the whole archive, as of one moment. Run again, it copies only what has changed.

        Args:
            directory: It becomes an ordinary archive directory, with the same ids, times and gaps.
            prune: Delete from it what the archive has dropped.

        Raises:
            MissingDataError: It is made, with new gaps: parts that the archive no longer had.
        """
        return back_up(self._address, directory, prune)

    def close(self) -> None:
        """Closes its publications and followers, and refuses more calls. Tables stay readable."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._open_address = None
        with contextlib.ExitStack() as closing:
            for child in list(self._children):
                closing.callback(child.__exit__, *exception)

    def __reduce__(self) -> tuple[type[Self], tuple[Address]]:
        return type(self), (self._address,)

    def __repr__(self) -> str:
        return f"<longeron.Archive {self._name}>"


def open(
    source: PathLike | None = None,
    *,
    dir: PathLike | None = None,
    credentials: str | bytes | None = None,
    response_channel: str | None = None,
    control_stream: int | None = None,
    timeout: float = 10,
) -> Archive:
    """Opens an archive, Longeron's or stock Aeron's, and checks that it is there.

        longeron.open("aeron-archive")  # Its files. No server is needed, though one may be at work.
        longeron.open()                 # This host's server.
        longeron.open("capture:8010")   # A remote one. No driver is needed here.
        longeron.open("a:8010,b:8010")  # Whichever of a pair is the primary, at each call.

    Args:
        source: A directory, or a cold tier's URL ("s3://BUCKET/PREFIX" or "file://PATH"); or
            HOST:PORT or a control channel ("aeron:udp?endpoint=..."), or a pair's two with a comma
            between them.
        dir: The directory of the media driver to go through. Default: $AERON_DIR, or else
            /dev/shm/aeron-<user>; for a remote server, a driver inside this process.
        credentials: "user:secret". A second line answers a stock archive's challenge.
            Default: $LONGERON_LOGIN.
        response_channel: Where a remote server is to answer, as from behind NAT.
        control_stream: The server's control stream id, if it is not 10.
        timeout: Seconds to wait for each of a server's answers.

    Raises:
        NoArchiveError: The directory holds no archive.
        DisconnectedError, TimedOutError: The server is not there, or does not answer.
        AccessError: It refused the credentials.
    """
    address = address_of(source, dir, credentials, response_channel, control_stream, timeout)
    with contextlib.suppress(DriverOnlyError):  # It can still publish.
        _native.check_archive(address.fields())
    return Archive(address)
