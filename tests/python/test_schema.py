"""`read(schema=...)`. tests/interop/sbe checks the values against real encoders'."""

import gc
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import longeron
from system.cli.sbe import group, header, schema_text
from system.cli.support import BINARY, framed, record

SCHEMA = schema_text(
    """<field name="Time" type="uint64"/><field name="side" type="Side"/>
    <field name="marks" type="Marks"/><field name="price" type="Price"/>
    <group name="fills"><field name="size" type="int16"/></group><data name="note" type="text"/>
    </sbe:message><sbe:message name="Halt" id="2"><field name="side" type="Side"/>
    </sbe:message><sbe:message name="Ping" id="3"><group name="empty"/>""",
    """<enum name="Side" encodingType="char"><validValue name="Buy">B</validValue></enum>
    <set name="Marks" encodingType="uint8"><choice name="last">0</choice></set>
    <composite name="Price"><type name="mantissa" primitiveType="int8" presence="optional"/>
      <type name="exponent" primitiveType="int8" presence="constant">-2</type></composite>""",
)
USUAL = ["time", "stream_id", "session_id", "recording_id", "position", "reserved_value"]
FIELDS = ["payload_Time", "side", "marks", "price", "fills", "note"]
HALT = header(1, template=2) + b"B"


def order(time=0, side=b"B", marks=0, price=-128, sizes=(), note=b""):
    fills = group(2, len(sizes)) + struct.pack(f"<{len(sizes)}h", *sizes)
    block = struct.pack("<QcBb", time, side, marks, price)
    return header(11) + block + fills + bytes([len(note)]) + note


@pytest.fixture
def read(server, scratch):
    """Records the messages, and reads them by the schema."""
    (scratch / "orders.xml").write_text(SCHEMA)

    def run(*messages, **options):
        record(server, 1, framed(messages), *BINARY)
        return longeron.open(server.archive_dir).read(1, schema=scratch / "orders.xml", **options)

    return run


def by_duckdb(table):
    with duckdb.connect() as connection:
        return pyarrow.table(connection.from_arrow(table))


@pytest.mark.parametrize("consumer", [polars.DataFrame, pandas.DataFrame, pyarrow.table])
def test_a_consumer_is_told_to_pick_one_table(read, consumer):
    with pytest.raises(longeron.ArgumentError, match=r"pick one, as in tables\['Order'\]"):
        consumer(read(HALT))


def test_tables_can_go_to_another_process(read, scratch):
    saved = pickle.dumps(read(HALT, order()))

    rows = {name: len(pyarrow.table(table)) for name, table in pickle.loads(saved).items()}

    assert rows == {"Order": 1, "Halt": 1, "Ping": 0}
    (scratch / "orders.xml").write_text(SCHEMA.replace("Halt", "Pause"))
    with pytest.raises(longeron.ArgumentError, match="orders.xml has changed"):
        pickle.loads(saved)


def test_every_consumer_takes_every_kind_of_column(read, scratch):
    first = order(2**64 - 1, b"B", 5, 99, (1, -2), "é".encode())
    tables = read(first, HALT, order(side=b"\0"), header(0, template=3) + group(0, 2))
    price, fills = {"mantissa": 99, "exponent": -2}, [{"size": 1}, {"size": -2}]
    rows = [
        [2**64 - 1, "Buy", ["last", "unknown(2)"], price, fills, "é"],
        [0, None, [], None, [], ""],
    ]
    expected = [dict(zip(FIELDS, row, strict=True)) for row in rows]

    orders = pyarrow.table(tables["Order"])
    orders.validate(full=True)
    pyarrow.parquet.write_table(orders, scratch / "orders.parquet")
    frame = pandas.DataFrame.from_arrow(tables["Order"])

    assert list(tables) == ["Order", "Halt", "Ping"]
    assert orders.column_names == USUAL + FIELDS
    assert orders["position"].to_pylist() == [64, 192]
    assert orders.select(FIELDS).to_pylist() == expected
    assert pyarrow.parquet.read_table(scratch / "orders.parquet") == orders
    assert polars.DataFrame(tables["Order"]).select(FIELDS).to_dicts() == expected
    assert by_duckdb(tables["Order"]).select(FIELDS).to_pylist() == expected
    assert (frame["price"][0], list(frame["fills"][0])) == (price, fills)
    assert polars.DataFrame(tables["Ping"])["empty"].to_list() == [[None, None]]
    assert by_duckdb(tables["Ping"])["empty"].to_pylist() == [[None, None]]


def test_a_type_without_messages_has_its_columns(read):
    frame = polars.DataFrame(read(HALT)["Order"])

    assert (frame.columns, len(frame)) == (USUAL + FIELDS, 0)


def test_each_table_has_those_of_the_picked_columns_that_its_type_has(read):
    tables = read(order(note=b"a"), HALT, columns=["note", "side"])

    assert {name: pyarrow.table(table).to_pydict() for name, table in tables.items()} == {
        "Order": {"note": ["a"], "side": ["Buy"]},
        "Halt": {"side": ["Buy"]},
    }
    with pytest.raises(KeyError, match="pick from Order, Halt"):
        tables["Ping"]


def test_the_usual_columns_can_be_picked_alone(read):
    tables = read(order(), HALT, columns="payload")

    assert pyarrow.table(tables["Halt"]).to_pydict() == {"payload": [HALT]}


def test_a_table_is_read_in_batches_by_many_at_once_and_outlasts_the_others(read):
    count = 70_000
    orders = (order(n, price=-128 if n % 7 else 1, sizes=[1] * (n % 3)) for n in range(count))
    table = read(*(message for each in orders for message in (each, HALT)))["Order"]
    gc.collect()

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(pyarrow.table, [table, table])

    first.validate(full=True)
    assert first == second and first["price"].num_chunks > 1
    assert first["payload_Time"].to_pylist() == list(range(count))
    assert first["price"].is_valid().to_pylist() == [n % 7 == 0 for n in range(count)]
    assert list(map(len, first["fills"].to_pylist())) == [n % 3 for n in range(count)]


@pytest.mark.parametrize("misfit", [order(note=b"\xff"), order()[:-1], b"?"])
def test_a_message_that_does_not_fit_is_named_after_the_rows_before_it(read, misfit):
    batches = pyarrow.RecordBatchReader.from_stream(read(order(1), HALT, misfit, order())["Order"])

    assert batches.read_next_batch()["payload_Time"].to_pylist() == [1]
    with pytest.raises(OSError, match="position 192 of recording 0 does not fit"):
        batches.read_next_batch()


@pytest.mark.parametrize("consume", [pyarrow.table, polars.DataFrame, by_duckdb])
def test_a_later_version_s_template_is_warned_of_and_kept(read, consume):
    added = header(0, template=9, version=2)
    tables = read(added, order(), added)

    with pytest.warns(longeron.SchemaWarning, match="template 9 of version 2"):
        assert len(consume(tables["Order"])) == 1
    assert pyarrow.table(tables.unknown)["payload"].to_pylist() == [added, added]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"schema": "absent.xml"}, "cannot open absent.xml"),
        ({"schema": __file__}, "test_schema.py, line 1"),
        ({"schema": SCHEMA}, "not a path"),
        ({"dtype": [("a", "u1")]}, "give one"),
        ({"columns": ["prize"]}, "no column 'prize'"),
    ],
)
def test_wrong_arguments_fail_at_once(server, scratch, options, cause):
    (scratch / "orders.xml").write_text(SCHEMA)

    with pytest.raises(longeron.ArgumentError, match=cause):
        longeron.open(server.archive_dir).read(**{"schema": scratch / "orders.xml", **options})


def test_the_tables_are_not_taken_for_one(read):
    with pytest.raises(longeron.ArgumentError, match=r"pick one, as in tables\['Order'\]"):
        pyarrow.table(read(HALT))
