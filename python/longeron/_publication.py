"""Publishing, with back pressure, and with the archive's word that messages are kept."""

import atexit
import contextlib
import threading
import time
import weakref
from typing import TYPE_CHECKING, Self

from longeron import _native
from longeron._address import Address
from longeron._driver import at_worker_exit
from longeron._errors import ArgumentError, DisconnectedError, Error, TimedOutError
from longeron._query import flag, integer, stream_id
from longeron._waiting import Owner, naps

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_NO_SUBSCRIBER = -2  # From _native.offer().
_SENT, _RECORDED_REMOTELY = 2, 0x4C470010  # The type ids of the driver's counters of a publication.
_RECORDED, _DURABLE, _REPLICATED = 1, 2, 3  # enum lgn_promise.
_CONTROL_STREAM, _RESPONSE_STREAM = 10, 20
_KEEP_ALIVE_SECONDS = 10
_LAST_WAIT_SECONDS = 5  # For a close that nobody asked for, or that follows an exception.


def _channel_for(address: Address, channel: str, stream: int, record: bool) -> str:
    if not isinstance(channel, str):
        raise TypeError(
            f'channel is {channel!r}; give one such as "aeron:ipc", and then the stream'
        )
    if address.directory:
        raise ArgumentError("a directory cannot be published to; open its server")
    media, _, parameters = channel.partition("?")
    if media == "aeron:ipc" and (address.has_own_driver or (address.control_channel and record)):
        raise ArgumentError("aeron:ipc does not reach a remote server; use a UDP channel to it")
    if media == "aeron:ipc" and stream in (
        address.control_stream or _CONTROL_STREAM,
        _RESPONSE_STREAM,
    ):
        raise ArgumentError(
            f"stream {stream} on aeron:ipc carries the archive's requests or answers, so your "
            "messages would be dropped; use another stream id, such as 1001"
        )
    has_ssc = any(each.startswith("ssc=") for each in parameters.split("|"))
    if record and media == "aeron:udp" and parameters and not has_ssc:
        return channel + "|ssc=true"  # The recording then counts as a subscriber.
    return channel


class Publication:
    """One publisher's session of a stream, from `Archive.publish`. Any thread may use it.

    It ends with its server: calls then raise DisconnectedError, and only what `wait` has confirmed
    is known to be kept.

    Attributes:
        session_id: As readers see it.
        recording_id: With `record=True`, and otherwise None.
        max_message_length: In bytes. It is an eighth of the channel's term-length.
        position: Just past the last message sent, or 0.
    """

    def __init__(self, address: Address, channel: str, stream: int, record: bool) -> None:
        self._handle: object = None
        self._owner = Owner("publication")
        self._closed = threading.Event()
        self._has_own_driver = address.has_own_driver
        self._name = f"stream {stream} on {channel}"
        channel = _channel_for(address, channel, stream, flag("record", record))
        stream = stream_id("stream", stream)
        self._handle, self.session_id, recording_id, self.max_message_length = (
            _native.add_publication(address.fields(), channel, stream, record)
        )
        self.recording_id = recording_id if record else None
        self.position = 0
        _unclosed.add(self)
        at_worker_exit(_close_all, priority=1)
        if record:
            arguments = (weakref.ref(self), self._closed)
            threading.Thread(target=_keep_alive, args=arguments, daemon=True).start()

    def _open_handle(self) -> object:
        if self._handle is None or self._closed.is_set():
            raise ArgumentError(f"the publication of {self._name} is closed; publish again")
        return self._handle

    def send(
        self, message: "ReadableBuffer", *, reserved_value: int = 0, timeout: float | None = None
    ) -> int:
        """Publishes one message. It waits for a subscriber, and for slow ones, so none is dropped.

        Args:
            message: Bytes, or anything that has a buffer, such as one record of a NumPy array.
            reserved_value: A signed 64-bit number that travels beside it.
            timeout: Seconds to wait for room; 0 only tries. Default: for ever.

        Returns:
            The position just past the message, for `wait`.

        Raises:
            TimedOutError: There was no room in time, and the message was not sent.
        """
        if getattr(getattr(message, "dtype", None), "hasobject", False):
            raise ArgumentError(
                "the message has a field of objects, whose bytes are only addresses; use S for "
                "bytes or U for text"
            )
        if (position := self._offer(message, reserved_value)) >= 0:
            return position
        for nap_ns in naps(timeout):
            with self._owner.lock:
                _native.await_room(self._open_handle(), nap_ns)
            if (position := self._offer(message, reserved_value)) >= 0:
                return position
            time.sleep(0)  # Another thread may be waiting for the lock, to close.
        cause = "has no subscriber" if position == _NO_SUBSCRIBER else "is held up by a subscriber"
        raise TimedOutError(f"{self._name} {cause}, so the message was not sent; send it again")

    def _offer(self, message: "ReadableBuffer", reserved_value: int) -> int:
        with self._owner.lock:
            position = _native.offer(self._open_handle(), message, reserved_value)
            if position >= 0:
                self.position = position
            return position

    def wait(
        self,
        position: int | None = None,
        *,
        durable: bool = False,
        replicated: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Waits until the messages are recorded, and so would survive a crash of the server.

        Args:
            position: From `send`. It covers all earlier messages. Default: the last one sent.
            durable: Wait until they would survive a power cut too.
            replicated: Wait until the standby has them durably too.
            timeout: In seconds. Default: for ever.

        Raises:
            TimedOutError: Not yet.
            NoStandbyError: With `replicated`: the archive has none.
            NotPrimaryError, DisconnectedError: Likewise: another server has taken over.
            Error: The recording has stopped short of it, as on a full disk.
        """
        if self.recording_id is None:
            raise ArgumentError("only a recording can be waited for; publish with record=True")
        position = self.position if position is None else position
        if integer("position", position, 0, 2**63 - 1) > self.position:
            raise ArgumentError(f"position {position} has not been sent; give one from send()")
        promise, state = (_DURABLE, "durable") if durable else (_RECORDED, "recorded")
        if flag("replicated", replicated):
            promise, state = _REPLICATED, "replicated"
        for nap_ns in naps(timeout):
            with self._owner.lock:
                handle = self._open_handle()
                if position == 0 or _native.await_recorded(handle, position, promise, nap_ns):
                    return
            time.sleep(0)
        raise TimedOutError(self._not_yet(state, position))

    def _not_yet(self, state: str, position: int) -> str:
        return f"{self._name} is not yet {state} up to position {position}; wait longer"

    def close(self, timeout: float | None = None) -> None:
        """Ends the stream, once all that was sent is recorded, or has left this process's driver.

        It is closed even if this raises, which means that the last messages may be lost.
        """
        if self._owner.is_inherited:
            return
        self._closed.set()  # First, so that a thread that waits for room lets go.
        with self._owner.lock:
            handle, self._handle = self._handle, None
            if handle is None:
                return
            try:
                if self.recording_id is not None:
                    self._finish_recording(handle, timeout)
                elif self._has_own_driver and self.position > 0:
                    self._finish_sending(handle, timeout)
                else:
                    _native.check_publication(handle)
            finally:
                _native.disconnect_publication(handle)

    def _finish_recording(self, handle: object, timeout: float | None) -> None:
        if self.position > 0 and not any(
            _native.await_recorded(handle, self.position, _RECORDED, nap_ns)
            for nap_ns in naps(timeout)
        ):
            raise TimedOutError(self._not_yet("recorded", self.position))
        _native.end_publication(handle)

    def _finish_sending(self, handle: object, timeout: float | None) -> None:
        """The driver ends with this process. It keeps a closed publication, and its counters, until
        the receivers have seen its end or cannot be waited for any longer."""
        has_ended = False
        for _ in naps(timeout):
            is_connected = _native.check_publication(handle)
            sent = _native.publication_counter(handle, _SENT)
            recorded = _native.publication_counter(handle, _RECORDED_REMOTELY)
            if sent is None:
                return
            if not has_ended and min(sent, sent if recorded is None else recorded) >= self.position:
                _native.end_publication(handle)
                has_ended = True
            elif not has_ended and not is_connected and recorded is None:
                unsent = self.position - sent
                raise DisconnectedError(f"the subscriber left with the last {unsent} bytes unsent")
            time.sleep(0.002)
        raise TimedOutError(self._not_yet("delivered", self.position))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None:
            self.close()
            return
        with contextlib.suppress(Error):  # The first exception says more.
            self.close(1 if kind is KeyboardInterrupt else _LAST_WAIT_SECONDS)

    def __del__(self) -> None:
        if self._handle is not None:
            self.close(_LAST_WAIT_SECONDS)

    def __repr__(self) -> str:
        return f"<longeron.Publication of {self._name}>"


def _keep_alive(reference: "weakref.ref[Publication]", closed: threading.Event) -> None:
    """An archive ends a session whose messages go unread for some minutes."""
    while not closed.wait(_KEEP_ALIVE_SECONDS) and (publication := reference()):
        with publication._owner.lock, contextlib.suppress(Error):  # The next call will raise it.
            _native.check_publication(publication._open_handle())
        del publication


_unclosed: "weakref.WeakSet[Publication]" = weakref.WeakSet()


@atexit.register  # After _driver.py's, so it runs before the driver stops.
def _close_all() -> None:
    with contextlib.ExitStack() as closing:
        for publication in list(_unclosed):
            closing.callback(publication.close, _LAST_WAIT_SECONDS)
