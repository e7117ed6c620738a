"""The decoder for `dtype=`: a NumPy structured type, as Arrow types and byte offsets."""

from array import array
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from longeron import _native
from longeron._errors import ArgumentError

try:
    import numpy
except ImportError as error:
    raise ImportError("dtype= needs NumPy: pip install numpy") from error

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_MESSAGE_MAX = 16 << 20

_NUMBERS = {
    **{"i1": "c", "i2": "s", "i4": "i", "i8": "l", "u1": "C", "u2": "S", "u4": "I", "u8": "L"},
    **{"f2": "e", "f4": "f", "f8": "g"},
}
# NumPy's unit: Arrow's, and how many of those it is.
_UNITS = {
    **{"W": ("s", 604800), "D": ("s", 86400), "h": ("s", 3600), "m": ("s", 60)},
    **{"s": ("s", 1), "ms": ("m", 1), "us": ("u", 1), "ns": ("n", 1)},
}


class Conversion(IntEnum):
    """As enum conversion in native/dtype.c."""

    NESTED = 0
    COPY = 1
    BOOL = 2
    TIME = 3
    BYTES = 4
    TEXT = 5


class Field(NamedTuple):
    """As native/dtype.c reads it. It has `repeat` adjacent values at each offset in a payload."""

    name: str
    format: str
    conversion: Conversion
    offsets: bytes
    repeat: int
    width: int
    is_swapped: bool = False
    scale: int = 1
    children: tuple["Field", ...] = ()


def _time_format(path: str, dtype: numpy.dtype[Any]) -> tuple[str, int]:
    unit, count = numpy.datetime_data(dtype)
    if unit not in _UNITS:
        raise ArgumentError(
            f"field {path} is {dtype}; give it one of the units {', '.join(_UNITS)}"
        )
    letter, scale = _UNITS[unit]
    if dtype.kind == "m":
        return f"tD{letter}", scale * count
    if unit in ("W", "D"):
        return "tdD", scale * count // 86400
    return f"ts{letter}:UTC", scale * count


def _scalar(path: str, dtype: numpy.dtype[Any]) -> tuple[str, Conversion, int]:
    """Its Arrow format, how its bytes become that, and by what they are multiplied."""
    if number := _NUMBERS.get(f"{dtype.kind}{dtype.itemsize}"):
        return number, Conversion.COPY, 1
    if dtype.kind in "Mm":
        format, scale = _time_format(path, dtype)
        return format, Conversion.TIME, scale
    others = {
        "b": ("b", Conversion.BOOL),
        "S": ("z", Conversion.BYTES),
        "U": ("u", Conversion.TEXT),
        "V": (f"w:{dtype.itemsize}", Conversion.COPY),
    }
    if dtype.kind not in others:
        raise ArgumentError(
            f"field {path} is {dtype}, which Arrow cannot hold; use V{dtype.itemsize} for its bytes"
        )
    return *others[dtype.kind], 1


def _members(path: str, dtype: numpy.dtype[Any], offsets: list[int]) -> tuple[Field, ...]:
    members = []
    for name in dtype.names or ():
        assert dtype.fields
        member, offset = dtype.fields[name][:2]
        members.append(_field(name, path + name, member, [each + offset for each in offsets], 1))
    return tuple(members)


def _field(name: str, path: str, dtype: numpy.dtype[Any], offsets: list[int], repeat: int) -> Field:
    if dtype.itemsize == 0 or "\0" in name:
        raise ArgumentError(f"field {path} has no bytes, or no usable name; give a size, as in S8")
    place = (array("I", offsets).tobytes(), repeat, dtype.itemsize)
    if dtype.subdtype:
        base, (length, *rest) = dtype.subdtype
        item = _field("item", path, numpy.dtype((base, tuple(rest))), offsets, repeat * length)
        return Field(name, f"+w:{length}", Conversion.NESTED, *place, children=(item,))
    if dtype.kind == "c" and dtype.itemsize <= 16:
        part = f"{dtype.byteorder}f{dtype.itemsize // 2}"
        dtype = numpy.dtype([("real", part), ("imag", part)])
    if dtype.names:
        starts = [each + index * dtype.itemsize for each in offsets for index in range(repeat)]
        members = _members(f"{path}.", dtype, starts)
        return Field(name, "+s", Conversion.NESTED, *place, children=members)
    format, conversion, scale = _scalar(path, dtype)
    return Field(name, format, conversion, *place, not dtype.isnative, scale)


class DtypeDecoder:
    """A column for each field. A payload must have exactly the type's size."""

    def __init__(self, dtype: "DTypeLike") -> None:
        record = numpy.dtype(dtype)
        if not record.names:
            raise ArgumentError(
                f'dtype {record} has no fields; name them, as in [("price", "<i8")]'
            )
        if record.hasobject:
            raise ArgumentError("dtype has a field of objects; use S for bytes or U for text")
        if record.itemsize > _MESSAGE_MAX:
            raise ArgumentError(f"dtype has {record.itemsize} bytes; no message has over 16 MiB")
        self._length = record.itemsize
        self._fields = _members("", record, [0])
        self.names = record.names

    def compile(self, picked: Sequence[int]) -> object:
        return _native.dtype_decoder(self._length, tuple(self._fields[index] for index in picked))
