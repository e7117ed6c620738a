"""What `read(schema=...)` gives: a table for each type of SBE message."""

import os
from array import array
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Sequence, ValuesView
from dataclasses import dataclass
from typing import NoReturn

from longeron import _native
from longeron._address import Address, PathLike
from longeron._errors import ArgumentError
from longeron._query import Query
from longeron._table import COLUMNS, Table, free_names, pick

_UNKNOWN_TYPE = -1


class _Schema:
    """An open schema. Another process opens its file again."""

    def __init__(self, path: bytes, expected: list[list[str]] | None = None) -> None:
        self.handle, self.types = _native.open_schema(path)
        self._path = os.path.abspath(path)
        if expected not in (None, self.types):
            raise ArgumentError(f"{os.fsdecode(path)} has changed; call read() again")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._path, self.types)


@dataclass(frozen=True)
class _Decoder:
    schema: _Schema
    type: int
    names: Sequence[str]

    def compile(self, picked: Sequence[int]) -> object:
        return _native.schema_decoder(self.schema.handle, self.type, array("i", picked).tobytes())


# It is no Mapping, whose values Polars would take for columns, in silence.
class Tables:
    """A `Table` for each type of message in an SBE schema, by its name, in the schema's order.

        trades = polars.DataFrame(tables["Trade"])

    Each table reads the recordings for itself, and has the rows of its own type. With `columns=`,
    it has those of them that its type has, and a type that has none has no table.

    Attributes:
        unknown: The messages, with their payloads, of types that a later version of the schema has
            added. The other tables give a SchemaWarning when they go past one.
    """

    def __init__(
        self,
        address: Address,
        query: Query,
        columns: str | Iterable[str] | None,
        path: PathLike,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or os.fspath(path).lstrip().startswith("<"):
            raise ArgumentError("schema is not a path; save the XML to a file, and name that")
        schema = _Schema(os.fsencode(os.path.expanduser(path)))
        types = schema.types
        offered = {name: [*COLUMNS, *free_names(fields)] for name, *fields in types}
        if columns is not None:
            every = dict.fromkeys(column for each in offered.values() for column in each)
            columns = pick(columns, list(every))
        self._tables: dict[str, Table] = {}
        for index, (name, *fields) in enumerate(types):
            own = None if columns is None else [each for each in columns if each in offered[name]]
            if own != []:
                self._tables[name] = Table(address, query, own, _Decoder(schema, index, fields))
        self.unknown = Table(address, query, COLUMNS, _Decoder(schema, _UNKNOWN_TYPE, ()))

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables:
            raise KeyError(f"there is no table {name!r}; pick from {', '.join(self)}")
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def keys(self) -> KeysView[str]:
        """The types' names."""
        return self._tables.keys()

    def values(self) -> ValuesView[Table]:
        """Their tables."""
        return self._tables.values()

    def items(self) -> ItemsView[str, Table]:
        """Each name with its table."""
        return self._tables.items()

    def __arrow_c_stream__(self, *arguments: object, **options: object) -> NoReturn:
        """Fails with the remedy, where a consumer would make a table of the names."""
        raise ArgumentError(
            f"these are several tables; pick one, as in tables[{next(iter(self))!r}]"
        )

    __array__ = __arrow_c_stream__  # For pandas.

    def __repr__(self) -> str:
        return f"<longeron.Tables: {', '.join(self)}>"
