"""Following a stream from its history into what is recorded from now on."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

from longeron import _native
from longeron._address import Address
from longeron._errors import Error, GapError, warn_of
from longeron._query import Query
from longeron._records import Message, gap_of
from longeron._waiting import Owner, naps


class Follower(Iterator[Message]):
    """A stream's messages, from `Archive.follow`. Any thread may use it.

    Each recorded message comes once, and each publisher's in order. Iterating ends only when it is
    closed. After Ctrl-C it can go on where it was. Any other failure is final, and comes after all
    the messages before it.
    """

    def __init__(self, address: Address, stream: int, query: Query) -> None:
        self._address = address
        self._stream = stream
        self._owner = Owner("follower")
        self._is_closed = False
        self._failure: Exception | None = None
        self._queue: deque[Any] = deque()  # A message's fields, a gap's, or the text of a purge.
        _native.check_archive(address.fields())  # Whose failure would otherwise come later.
        self._handle = _native.open_follower(address.fields(), query)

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
            if isinstance(item, str):  # A known gap, of which there is only the text.
                warn_of((0, 1, self._stream, 0, -1, -1, -1, -1, -1, -1, "", item))
            elif len(item) == len(Message._fields):
                return Message._make(item)
            else:
                warn_of(item)
        return None

    def _fill(self, timeout_ns: int) -> None:
        if not self._failure:
            try:
                _native.poll_follower(self._handle, self._queue.append, timeout_ns)
            except (Error, MemoryError) as failure:
                self._failure = failure
                _native.close_follower(self._handle)
                if isinstance(failure, GapError) and not failure.gap:
                    self._find_gap(failure)
        if self._failure and not self._queue:
            raise self._failure

    def _find_gap(self, failure: GapError) -> None:
        """A catch-up subscription gives only its text."""
        with contextlib.suppress(Error):
            gaps = map(gap_of, _native.list_gaps(self._address.fields(), self._stream, 0, 0))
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
                self._queue.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<longeron.Follower of stream {self._stream} in {self._address}>"
