"""The extension, built from python/native. Handles and decoders are capsules."""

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

# listing.c
def check_archive(address: Fields, /) -> object: ...
def list_recordings(address: Fields, stream_id: int, /) -> list[RecordingFields]: ...
def list_gaps(
    address: Fields, stream_id: int, since_ms: int, until_ms: int, /
) -> list[GapFields]: ...
def parse_range(since: str | None, until: str | None, /) -> tuple[int, int]: ...

# schema.c
def open_schema(path: bytes, /) -> tuple[object, list[list[str]]]:
    """The schema, and for each type of message its name and then its fields' names."""

def schema_decoder(schema: object, type: int, fields: bytes, /) -> object: ...

# stream.c
def check_query(address: Fields, query: Query, /) -> None:
    """Raises what opening a reader would."""

def arrow_schema(columns: tuple[tuple[str, int], ...], decoder: object, /) -> object: ...
def arrow_stream(
    address: Fields, query: Query, columns: tuple[tuple[str, int], ...], decoder: object, /
) -> object: ...
