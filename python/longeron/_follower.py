"""Following streams from their history into what is recorded from now on.

One stream on a server is followed by a catch-up subscription, which is the quickest, and connects
again by itself. Anything else takes a reader, which is opened again from its snapshot.
"""

import contextlib
import re
import threading
import time
from array import array
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any, Self

from longeron import _native
from longeron._address import Address
from longeron._errors import (
    DisconnectedError,
    Error,
    GapError,
    PurgedError,
    TimedOutError,
    warn_of,
)
from longeron._query import Query
from longeron._records import PURGED, GapFields, Message, gap_of
from longeron._waiting import Owner, naps

_RETRY_SECONDS = 0.2


def _open_later(address: Address, query: Query) -> Future[object]:
    """On a thread of its own, since a server that is away takes longer than a poll may."""
    opening: Future[object] = Future()

    def open_reader() -> None:
        try:
            if opening.set_running_or_notify_cancel():
                opening.set_result(_native.open_follower(address.fields(), query, False))
        except Exception as failure:
            opening.set_exception(failure)

    thread = threading.Timer(0 if address.directory else _RETRY_SECONDS, open_reader)
    thread.daemon = True
    thread.start()
    return opening


class Follower(Iterator[Message]):
    """Streams' messages, from `Archive.follow`. Any thread may use it.

    Each recorded message comes once, and each publisher's in order. Iterating ends only when it is
    closed. After Ctrl-C it can go on where it was. Any other failure is final, and comes after all
    the messages before it.
    """

    def __init__(self, address: Address, query: Query) -> None:
        self._address = address
        self._query = query
        self._streams = array("i", query.stream_ids).tolist()
        self._catches_up = (
            not address.directory
            and len(self._streams) == 1
            and (query.channel is None or query.channel.startswith("aeron:"))
            and not query.in_turn
        )
        self._owner = Owner("follower")
        self._is_closed = False
        self._failure: Exception | None = None
        self._queue: deque[Any] = deque()  # A message's fields, a gap's, or the text of a purge.
        self._told: set[GapFields] = set()  # A reader that is opened again may repeat them.
        self._opening: Future[object] | None = None
        if self._catches_up:
            _native.check_archive(address.fields())  # Whose failure would otherwise come later.
        self._handle = _native.open_follower(address.fields(), query, self._catches_up)

    def poll(self, timeout: float | None = 0) -> Message | None:
        """The next message; or None after `timeout` seconds, or once it is closed.

        Raises:
            MissingDataError: What comes next is a known gap, is damaged or has been purged.
        """
        with self._owner.lock:
            if message := self._take():
                return message
        for nap_ns in naps(timeout):
            with self._owner.lock:
                if self._is_closed:
                    break
                if not self._queue:
                    self._fill(nap_ns)
                if message := self._take():
                    return message
            time.sleep(0)  # Another thread may be waiting for the lock.
        return None

    def _take(self) -> Message | None:
        while self._queue and not self._is_closed:
            item = self._queue.popleft()
            if isinstance(item, str):  # A subscription gives only the text.
                purged = PURGED, 1, self._streams[0], 0, -1, -1, -1, -1, -1, -1
                warn_of((*purged, "", item))
            elif len(item) == len(Message._fields):
                return Message._make(item)
            elif item not in self._told:
                self._told.add(item)
                warn_of(item)
        return None

    def _fill(self, timeout_ns: int) -> None:
        if not self._failure:
            try:
                if self._opening:
                    self._await_opening(self._opening, timeout_ns)
                else:
                    _native.poll_follower(self._handle, self._queue.append, timeout_ns)
            except (Error, MemoryError) as failure:
                self._recover(failure)
        if self._failure and not self._queue:
            raise self._failure

    def _await_opening(self, opening: Future[object], timeout_ns: int) -> None:
        if wait([opening], timeout_ns / 1e9).done:
            self._handle, self._opening = opening.result(), None

    def _recover(self, failure: Exception) -> None:
        """Ctrl-C may cut it short anywhere: the same failure then comes again."""
        snapshot = _native.follower_snapshot(self._handle)
        is_away = isinstance(failure, DisconnectedError | TimedOutError)
        # Opening tells of a purge, and refuses a truncation or a fork.
        is_skipped = (
            isinstance(failure, PurgedError)
            and self._query.skip_gaps
            and not re.search("truncated|failover", str(failure))
            and snapshot not in (None, self._query.snapshot)
        )
        if not self._catches_up and (is_away or is_skipped):
            self._query = self._query._replace(snapshot=snapshot or self._query.snapshot)
            self._opening = _open_later(self._address, self._query)
        else:
            self._failure = failure
        _native.close_follower(self._handle)
        if self._catches_up and isinstance(failure, GapError):
            self._find_gap(failure)

    def _find_gap(self, failure: GapError) -> None:
        """A catch-up subscription gives only its text."""
        with contextlib.suppress(Error):
            gaps = map(gap_of, _native.list_gaps(self._address.fields(), self._streams[0], 0, 0))
            failure.gap = next((gap for gap in gaps if gap.description in str(failure)), None)

    def __next__(self) -> Message:
        if message := self.poll(None):
            return message
        raise StopIteration

    def close(self) -> None:
        """Ends it, and any thread's iterating."""
        self._is_closed = True  # First, so that a thread that waits lets go.
        if not self._owner.is_inherited:
            with self._owner.lock:
                _native.close_follower(self._handle)
                if self._opening:
                    self._opening.cancel()
                self._opening = None
                self._queue.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<longeron.Follower of streams {self._streams or 'all'} in {self._address}>"
