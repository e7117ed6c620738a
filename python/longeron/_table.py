"""What `read` gives: rows for any Arrow consumer."""

from collections.abc import Iterable, Sequence
from typing import NoReturn, Protocol

from longeron import _native
from longeron._address import Address
from longeron._errors import ArgumentError
from longeron._query import Query

# In the order of enum lgn_py_own_column.
COLUMNS = (
    "time",
    "stream_id",
    "session_id",
    "recording_id",
    "position",
    "reserved_value",
    "payload",
)


class Decoder(Protocol):
    """Turns payloads into columns. Its other half is in C: see native/decoder.h."""

    @property
    def names(self) -> Sequence[str]:
        """The columns that it offers."""

    def compile(self, picked: Sequence[int]) -> object:
        """A capsule from lgn_py_decoder_capsule() that makes just these of them, which ascend."""


def free_names(names: Sequence[str]) -> list[str]:
    """Our columns always mean the same, so a field that has one's name gets a prefix.

    That is in any letter case, since DuckDB would take "Time" for ours.
    """
    taken = {*COLUMNS, *names}

    def free(name: str) -> str:
        while name in taken:
            name = f"payload_{name}"
        taken.add(name)
        return name

    return [free(name) if name.lower() in COLUMNS else name for name in names]


def pick(columns: str | Iterable[str], offered: list[str]) -> list[str]:
    names = [columns] if isinstance(columns, str) else list(columns)
    for name in names:
        if name not in offered:
            raise ArgumentError(f"there is no column {name!r}; pick from {', '.join(offered)}")
        if names.count(name) > 1:
            raise ArgumentError(f"column {name!r} is picked twice; name it once")
    if not names:
        raise ArgumentError("columns is empty; pick some, or give None for all")
    return names


class Table:
    """Messages as rows, for anything that takes Arrow's C stream interface.

        polars.DataFrame(table)
        pyarrow.table(table)
        pandas.DataFrame.from_arrow(table)
        duckdb.sql("select count(*) from ticks")  # Where `ticks` is a variable.

    It holds no rows. Each consumer reads the same messages anew, in batches of at most 65,536 rows
    and about 16 MiB. Any number may do so at once, even after the archive is closed, or in another
    process, by pickle. A failure comes as the consumer's own exception, with our text.
    """

    def __init__(
        self,
        address: Address,
        query: Query,
        columns: str | Iterable[str] | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        fields = free_names(decoder.names) if decoder else []
        if columns is None:
            names = [*COLUMNS[:-1], *fields] if decoder else list(COLUMNS)
        else:
            names = pick(columns, [*COLUMNS, *fields])
        picked = [index for index, name in enumerate(fields) if name in names]
        numbered = [*COLUMNS, *(fields[index] for index in picked)]
        self._address = address
        self._query = query
        self._columns = tuple((name, numbered.index(name)) for name in names)
        self._arguments = (address, query, names, decoder)
        self._decoder = decoder.compile(picked) if decoder else None

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return [name for name, _ in self._columns]

    def __arrow_c_schema__(self) -> object:
        """The columns' types, as an ArrowSchema in a capsule."""
        return _native.arrow_schema(self._columns, self._decoder)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A new pass over the rows, as an ArrowArrayStream in a capsule. The types are fixed."""
        address = self._address.fields()
        return _native.arrow_stream(address, self._query, self._columns, self._decoder)

    def __iter__(self) -> NoReturn:
        """Fails with the remedy, also for pandas.DataFrame(), which takes no Arrow stream."""
        raise TypeError(
            "a Table holds no rows; give it to pandas.DataFrame.from_arrow(), polars.DataFrame() "
            "or pyarrow.table()"
        )

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments

    def __repr__(self) -> str:
        return f"<longeron.Table of {self._address}: {', '.join(self.columns)}>"
