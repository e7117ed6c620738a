"""`dtype=`, against what NumPy makes of the same bytes."""

import itertools
import random
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy
import pandas
import polars
import pytest

import longeron
from python.support import arrow, each_consumer, record

NUMBERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)] + ["f2", "f4", "f8"]
streams = itertools.count(1000)


@pytest.fixture(scope="module")
def read(module_serve):
    """Records an array's rows, and reads them back by a dtype: its own, unless one is given."""
    server = module_serve()

    def read(rows, **options):
        record(
            server,
            stream := next(streams),
            [row.tobytes() for row in rows.view(f"V{rows.itemsize}")],
        )
        return longeron.open(server.archive_dir).read(stream, **{"dtype": rows.dtype, **options})

    return read


def random_type(chance, depth=0):
    kind = chance.randrange(10 if depth < 3 else 7)
    if kind < 5:
        return numpy.dtype(chance.choice("<>") + chance.choice(NUMBERS))
    if kind < 7:
        return numpy.dtype(chance.choice(["?", "S1", "S2", "S5", "V3", "V8", "<c8", ">c16"]))
    if kind < 9:
        shape = tuple(chance.randint(1, 3) for _ in range(chance.randint(1, 2)))
        return numpy.dtype((random_type(chance, depth + 1), shape))
    return random_record(chance, depth + 1)


def random_record(chance, depth=0):
    """Its fields lie anywhere: apart, out of order, or over each other."""
    types = [random_type(chance, depth) for _ in range(chance.randint(1, 6 - depth))]
    size = sum(each.itemsize for each in types) + chance.randrange(4)
    offsets = [chance.randint(0, size - each.itemsize) for each in types]
    names = [f"f{index}" for index in range(len(types))]
    return numpy.dtype({"names": names, "formats": types, "offsets": offsets, "itemsize": size})


def plain(value):
    """As Arrow gives it to Python."""
    if isinstance(value, numpy.ndarray):
        return [plain(each) for each in value]
    if value.dtype.names:
        return {name: plain(value[name]) for name in value.dtype.names}
    if value.dtype.kind == "c":
        return {"real": value.real.item(), "imag": value.imag.item()}
    return value.item()


@pytest.mark.parametrize("seed", range(25))
def test_any_layout_gives_what_numpy_reads(read, seed):
    chance = random.Random(seed)
    dtype = random_record(chance)
    content = bytes(chance.choice([0, chance.randrange(256)]) for _ in range(150 * dtype.itemsize))
    rows = numpy.frombuffer(content, dtype)

    table = arrow(read(rows, columns=dtype.names))

    assert repr(table.to_pylist()) == repr(plain(rows))  # In which one NaN is like another.


def test_fields_follow_our_columns_through_many_batches(read):
    rows = numpy.zeros(70_000, [("price", "<i8"), ("side", "S1"), ("odd", "?"), ("at", "<M8[ns]")])
    rows["price"] = numpy.arange(len(rows))
    rows["side"][::3], rows["odd"][1::2], rows["at"][7::1000] = b"B", True, "NaT"
    table = read(rows)

    frame = polars.DataFrame(table)

    assert frame.columns[4:] == ["position", "reserved_value", "price", "side", "odd", "at"]
    assert all(frame[name].to_list() == rows[name].tolist() for name in ("price", "side", "odd"))
    assert (frame["at"].is_null().to_numpy() == numpy.isnat(rows["at"])).all()
    assert pandas.DataFrame.from_arrow(table)["price"].sum() == rows["price"].sum()
    assert duckdb.sql('select count("at"), count_if(odd) from "table"').fetchall() == [
        (69_930, 35_000)
    ]


@pytest.mark.parametrize("order", "<>")
def test_times_and_text_keep_their_meaning(read, order):
    moment = datetime(2024, 2, 29, 9, 30, tzinfo=UTC)
    fields = {
        **{f"M8[{unit}]": ("2024-02-29T09:30", moment) for unit in ("m", "s", "ms", "10us", "ns")},
        **{f"m8[{unit}]": (numpy.timedelta64(-7, "D"), timedelta(-7)) for unit in "WDhs"},
        "M8[D]": ("2024-02-29", date(2024, 2, 29)),
    }
    rows = numpy.zeros(2, [*((name, order + name) for name in fields), ("text", order + "U6")])
    rows[0] = (*(value for value, _ in fields.values()), "aé€😀\0b")
    rows[1] = (*["NaT"] * len(fields), "")

    first, second = arrow(read(rows, columns=rows.dtype.names)).to_pylist()

    assert list(first.values()) == [*(value for _, value in fields.values()), "aé€😀\0b"]
    assert list(second.values()) == [*[None] * len(fields), ""]


def test_a_field_named_like_a_column_of_ours_gets_a_prefix(read):
    rows = numpy.array([(1, 2, 3)], [("time", "u1"), ("position", "u1"), ("payload_time", "u1")])
    picked = ["payload_time", "position", "payload", "payload_position", "payload_payload_time"]

    (row,) = arrow(read(rows, columns=picked)).to_pylist()

    assert row == dict(zip(picked, [3, 64, b"\1\2\3", 2, 1], strict=True))


@each_consumer
@pytest.mark.parametrize("size", [7, 9])
def test_a_payload_of_another_length_is_named(read, consume, size):
    table = read(numpy.zeros(3, "i8"), dtype=[("a", f"V{size}")], columns="payload")

    with pytest.raises(Exception, match=rf"recording \d+, .* position 64: .* 8 bytes, .* {size};"):
        consume(table)


@pytest.mark.parametrize(("field", "words"), [("U2", "no character"), ("M8[W]", "out of .* range")])
def test_a_value_that_arrow_cannot_hold_is_named(read, field, words):
    table = read(numpy.array([0, 2**62]), dtype=[("odd", field)])

    with pytest.raises(OSError, match=f"position 128: field odd .*{words}"):
        arrow(table)


@pytest.mark.parametrize(
    ("dtype", "words"),
    [
        ("<i8", "has no fields"),
        ([("a", "O")], "objects"),
        ([("a", "S")], "field a has no bytes"),
        ([("a", [("b", "M8[Y]")])], "field a.b is datetime64.Y.; give it one of the units"),
        ([("a", numpy.longdouble)], "Arrow cannot hold; use V16"),
    ],
)
def test_a_type_with_no_meaning_in_arrow_is_refused(read, dtype, words):
    with pytest.raises(longeron.ArgumentError, match=words):
        read(numpy.zeros(1), dtype=dtype)
