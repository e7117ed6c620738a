"""The extension, built from python/native. Handles and decoders are capsules."""

from collections.abc import Callable
from typing import Any

from _typeshed import ReadableBuffer

from longeron._address import Fields
from longeron._dtype import Field
from longeron._query import Query
from longeron._records import GapFields, RecordingFields

version: str

# driver.c
def start_driver(dir_setting: bytes, /) -> object: ...
def stop_driver(driver: object, /) -> None: ...
def check_driver(dir: bytes, /) -> int:
    """0 if a driver runs there, and otherwise the errno value from lgn_connect()."""

# dtype.c
def dtype_decoder(length: int, fields: tuple[Field, ...], /) -> object: ...

# follower.c
def open_follower(address: Fields, query: Query, catches_up: bool, /) -> object: ...
def poll_follower(handle: object, append: Callable[[Any], None], timeout_ns: int, /) -> None:
    """Appends the fields of each Message and Gap that has come, and the text of each purge."""

def follower_snapshot(handle: object, /) -> bytes | None:
    """From which another can go on. None unless it is an open reader."""

def close_follower(handle: object, /) -> None: ...

# listing.c
def check_archive(address: Fields, /) -> object: ...
def list_recordings(address: Fields, stream_id: int, /) -> list[RecordingFields]: ...
def list_gaps(
    address: Fields, stream_id: int, since_ms: int, until_ms: int, /
) -> list[GapFields]: ...
def parse_range(since: str | None, until: str | None, /) -> tuple[int, int]: ...

# pair.c
def role(address: Fields, /) -> tuple[int, int, int, int, int, int, str, str, str]:
    """As struct lgn_archive_role, and then the control channel."""

def promote(address: Fields, flags: int, /) -> None: ...
def drop_standby(address: Fields, /) -> None: ...
def backup(
    address: Fields, directory: bytes, prune: bool, /
) -> tuple[int, int, int, int, int, int, int]:
    """The totals, in the order of Backup's fields."""

# schema.c
def open_schema(path: bytes, /) -> tuple[object, list[list[str]]]:
    """The schema, and for each type of message its name and then its fields' names."""

def schema_decoder(schema: object, type: int, fields: bytes, /) -> object: ...

# publication.c
def add_publication(
    address: Fields, channel: str, stream_id: int, record: bool, /
) -> tuple[object, int, int, int]:
    """The handle, the session id, the recording's id and the longest message."""

def offer(handle: object, message: ReadableBuffer, reserved_value: int, /) -> int:
    """The position; or -2 if there is no subscriber, and -1 for any other reason to wait."""

def await_room(handle: object, timeout_ns: int, /) -> None: ...
def await_recorded(handle: object, position: int, promise: int, timeout_ns: int, /) -> bool: ...
def check_publication(handle: object, /) -> bool:
    """Raises if its server or recording has ended. Returns whether it has a subscriber."""

def publication_counter(handle: object, type_id: int, /) -> int | None: ...
def end_publication(handle: object, /) -> None:
    """Stops the recording and ends the stream. Only checks and counters work afterwards."""

def disconnect_publication(handle: object, /) -> None: ...

# stream.c
def take_snapshot(address: Fields, query: Query, /) -> bytes:
    """Where the chosen recordings stand. Raises what opening a reader would."""

def arrow_schema(columns: tuple[tuple[str, int], ...], decoder: object, /) -> object: ...
def arrow_stream(
    address: Fields, query: Query, columns: tuple[tuple[str, int], ...], decoder: object, /
) -> object: ...
