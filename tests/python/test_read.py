"""`read`, through each consumer."""

import ctypes
import json
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from datetime import time as time_of_day
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pytest

import longeron
from harness import wait_for
from harness.wall_clock import WallClock
from python.support import (
    IPC,
    arrow,
    as_stock_wrote_it,
    each_consumer,
    numbered,
    payloads,
    record,
)

MIXED = [b"%d" % number for number in range(20)]  # Even ones on stream 1, odd ones on stream 2.
MANY = 150_000
COLUMNS = ["time", "stream_id", "session_id", "recording_id", "position", "reserved_value"]


@pytest.fixture(scope="module")
def recorded(module_serve):
    server = module_serve()
    with longeron.open(dir=server.dir) as archive:
        publications = [archive.publish(f"{IPC}?alias=s{s}", s, record=True) for s in (1, 2)]
        for number, message in enumerate(MIXED):
            publications[number % 2].send(message, reserved_value=-number)
            publications[number % 2].wait()
    record(server, 3, numbered(MANY))
    return server


@pytest.fixture
def archive(recorded):
    return longeron.open(recorded.archive_dir)


@pytest.fixture
def times(archive):
    return arrow(archive.read([1, 2]))["time"].cast("int64").to_pylist()


@each_consumer
def test_streams_come_merged_by_arrival_as_often_as_asked(archive, consume):
    table = archive.read(streams=[1, 2])

    assert consume(table) == consume(table) == MIXED


@each_consumer
def test_many_batches_come_whole_and_in_order(archive, consume):
    assert consume(archive.read(3)) == numbered(MANY)


@each_consumer
def test_an_empty_range_is_an_empty_table(archive, consume):
    assert consume(archive.read([1, 2], until="2001-01-01")) == []


def test_columns_hold_what_the_command_prints(recorded, archive):
    lines = recorded.run("replay", "--stream", 1, "--stream", 2, "--format", "json").stdout
    printed = [json.loads(line) for line in lines.splitlines()]
    table = archive.read([1, 2])

    rows = arrow(table).to_pylist()

    for name in COLUMNS[1:]:
        assert [row[name] for row in rows] == [row[name] for row in printed]
    assert [row["time"] for row in rows] == [pandas.Timestamp(row["time"]) for row in printed]
    assert [row["reserved_value"] for row in rows] == [-number for number in range(20)]
    types = [pyarrow.timestamp("ns", "UTC"), "int32", "int32", "int64", "int64", "int64", "binary"]
    assert pyarrow.schema(table) == pyarrow.schema(zip(table.columns, types, strict=True))
    assert table.columns == [*COLUMNS, "payload"]
    assert polars.DataFrame(table).schema["time"] == polars.Datetime("ns", "UTC")


def test_columns_are_picked_in_any_order(archive):
    picked = ["payload", "stream_id"]

    assert arrow(archive.read(1, columns=picked)) == arrow(archive.read(1)).select(picked)
    assert arrow(archive.read(1, columns="time")).column_names == ["time"]


def test_messages_are_chosen_by_recording_channel_and_count(archive):
    assert payloads(archive.read(recordings=[1])) == MIXED[1::2]
    assert payloads(archive.read(channel="alias=s1")) == MIXED[::2]
    assert payloads(archive.read(numpy.array([1, 2]), last=3)) == MIXED[-3:]
    assert payloads(archive.read([1, 2], last=0)) == []
    assert payloads(archive.read([1, 2], in_turn=True)) == MIXED[::2] + MIXED[1::2]
    assert len(arrow(archive.read())) == len(MIXED) + MANY


@pytest.fixture
def local_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda zone: (patch.setenv("TZ", zone), time.tzset())
    time.tzset()


@pytest.fixture
def in_tokyo(local_zone):
    local_zone("JST-9")
    return timezone(timedelta(hours=9))


def test_a_range_holds_both_its_ends_to_the_nanosecond(archive, times, in_tokyo):
    forms = [
        int,
        lambda ns: numpy.datetime64(ns, "ns"),
        lambda ns: pandas.Timestamp(ns, tz="America/Chicago"),
        lambda ns: pandas.Timestamp(ns, tz=in_tokyo).tz_localize(None),
        lambda ns: pandas.Timestamp(ns, tz=UTC).isoformat(),
    ]
    for form in forms:
        assert (
            payloads(archive.read([1, 2], since=form(times[5]), until=form(times[9])))
            == MIXED[5:10]
        )
        inside = archive.read([1, 2], since=form(times[5] + 1), until=form(times[9] - 1))
        assert payloads(inside) == MIXED[6:9]


def test_naive_times_are_local_and_far_ones_are_no_bound(archive, times, in_tokyo):
    local = datetime.fromtimestamp(times[5] // 1000 / 1e6, in_tokyo).replace(tzinfo=None)
    after = local + timedelta(microseconds=1)

    assert payloads(archive.read([1, 2], since=local)) == MIXED[5:]
    assert payloads(archive.read([1, 2], since=local, until=after.time())) == [MIXED[5]]
    assert payloads(archive.read([1, 2], since=datetime.min, until=date.max)) == MIXED
    assert payloads(archive.read([1, 2], until=numpy.datetime64("9999"))) == MIXED
    assert payloads(archive.read([1, 2], until=datetime(1970, 1, 1, tzinfo=UTC))) == []
    assert payloads(archive.read([1, 2], since=timedelta(hours=1))) == MIXED
    assert payloads(archive.read([1, 2], since=numpy.timedelta64(1, "h"))) == MIXED


def test_an_age_counts_from_the_call(server):
    record(server, 1, [b"early"])
    archive = longeron.open(server.archive_dir)
    before = datetime.now(UTC)

    since, until = range_of(archive.read(1, since="1h", until=timedelta(0)))

    assert before <= since + timedelta(hours=1, microseconds=1)
    assert before <= until + timedelta(microseconds=1) <= datetime.now(UTC)


@pytest.mark.parametrize("source", ["archive_dir", "control_endpoint"])
def test_every_pass_has_what_was_recorded_at_the_call(server, source):
    archive = longeron.open(getattr(server, source))
    with longeron.open(dir=server.dir).publish(IPC, 1, record=True) as publication:
        publication.wait(publication.send(b"early"))
        tables = [archive.read(1), archive.read(last=1), archive.read(1, since="1h")]
        publication.send(b"late")
    record(server, 1, [b"later"])

    assert [payloads(table) for table in tables] == [[b"early"]] * 3
    assert payloads(archive.read(1)) == [b"early", b"late", b"later"]


def test_a_step_of_the_clock_after_the_call_adds_nothing_to_a_range(serve, scratch):
    clock = WallClock(scratch)
    server = serve(env=clock.env)
    archive = longeron.open(dir=server.dir)
    with archive.publish(IPC, 1, record=True) as publication:
        publication.wait(publication.send(b"early"))
        until = time.time_ns()
        publication.wait(publication.send(b"late"))
        table = archive.read(1, until=until)

        clock.put_out_by(-3600)
        publication.wait(publication.send(b"later"))

        assert payloads(archive.read(1, until=until)) == [b"early", b"late", b"later"]
        assert payloads(table) == [b"early"]


def test_an_archive_and_a_table_can_go_to_another_process(archive):
    table = archive.read([1, 2], last=2, columns=["text"], dtype=[("text", "S2")])

    assert arrow(pickle.loads(pickle.dumps(table)))["text"].to_pylist() == MIXED[-2:]
    assert payloads(pickle.loads(pickle.dumps(archive)).read([1, 2])) == MIXED


def test_what_takes_no_arrow_stream_is_told_what_does(archive):
    with pytest.raises(TypeError, match="pandas.DataFrame.from_arrow"):
        pandas.DataFrame(archive.read(1))


def range_of(table):
    return tuple(datetime.fromtimestamp(ns / 1e9, UTC) for ns in table._query[3:5])


@pytest.mark.parametrize("hour", [0, 8, 20, 23])
@pytest.mark.parametrize("zone", ["JST-9", "EST5"])
def test_a_bare_until_is_on_the_day_of_a_datetime(archive, local_zone, zone, hour):
    local_zone(zone)
    start = datetime(2026, 1, 15, hour, 30)

    for since in start, round(start.timestamp()) * 10**9:
        since, until = range_of(archive.read(1, since=since, until=f"{hour:02}:31"))
        assert until - since == timedelta(minutes=1)


def test_a_time_of_day_keeps_its_zone_whose_offset_depends_on_the_day(archive):
    chicago = ZoneInfo("America/Chicago")
    opening = time_of_day(8, 30, tzinfo=chicago)

    since, _ = range_of(archive.read(1, since=opening, until=date(2200, 1, 1)))

    assert since.astimezone(chicago).timetz() == opening
    for day, hour in (date(2026, 1, 15), 14), (date(2026, 7, 15), 13):
        for start in day, str(day):
            _, until = range_of(archive.read(1, since=start, until=opening))
            assert until == datetime.combine(day, time_of_day(hour, 30), UTC)


def test_a_day_whose_midnight_the_clocks_skip_begins_after_it(archive, local_zone):
    local_zone("CST5CDT,M3.2.0/0,M11.1.0/1")  # As in Havana.

    since, _ = range_of(archive.read(1, since=date(2026, 3, 8)))

    assert since == datetime(2026, 3, 8, 5, tzinfo=UTC)


def test_a_snapshot_that_is_not_the_librarys_is_refused(archive):
    table = archive.read(1)
    whole = table._query.snapshot

    for snapshot in whole[:-1], whole[:8], bytes(len(whole)), whole[:24] + b"\xff" * 64:
        table._query = table._query._replace(snapshot=snapshot)
        with pytest.raises(OSError, match="the snapshot is not this release's"):
            payloads(table)


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"streams": [1, 99]}, longeron.NotFoundError, "99"),
        ({"recordings": 99}, longeron.NotFoundError, "99"),
        ({"streams": []}, ValueError, "streams is empty"),
        ({"streams": "12"}, TypeError, "streams takes integers"),
        ({"streams": 2**31}, ValueError, "streams is 2147483648"),
        ({"last": -1}, ValueError, "last is -1"),
        ({"skip_gaps": "no"}, TypeError, "give True or False"),
        ({"channel": 7}, TypeError, "channel is 7"),
        ({"since": "half past"}, longeron.ArgumentError, "half past"),
        ({"since": 1_700_000_000}, ValueError, "not in nanoseconds"),
        ({"since": 1.7e9}, TypeError, "since is a float"),
        ({"since": pandas.NaT}, ValueError, "NaT"),
        ({"until": numpy.datetime64("NaT", "ns")}, ValueError, "NaT"),
        ({"since": date(2021, 1, 1), "until": date(2020, 1, 1)}, ValueError, "is before since"),
        ({"columns": ["time", "price"]}, ValueError, "no column 'price'; pick from time, "),
        ({"columns": ["time", "time"]}, ValueError, "twice"),
        ({"columns": []}, ValueError, "columns is empty"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(archive, arguments, kind, words):
    with pytest.raises(kind, match=words):
        archive.read(**arguments)


def test_recordings_without_times_have_nulls_and_cannot_be_merged(recorded, scratch):
    archive = longeron.open(as_stock_wrote_it(recorded.archive_dir, scratch / "stock"))

    assert arrow(archive.read(3))["time"].null_count == MANY
    assert payloads(archive.read([1, 2], in_turn=True)) == MIXED[::2] + MIXED[1::2]
    with pytest.raises(longeron.ArgumentError, match="times.*in_turn=True"):
        archive.read([1, 2])
    with pytest.raises(longeron.ArgumentError, match="times"):
        archive.read(1, since="1h")


def test_duckdb_joins_a_table_with_itself(archive):
    ticks = archive.read(3)  # noqa: F841  DuckDB finds it by its name.

    query = "select count(*) from ticks a join ticks b using (position)"

    assert duckdb.connect(config={"threads": 4}).sql(query).fetchall() == [(MANY,)]


def batch_sizes(table):
    return [(len(batch), batch.nbytes) for batch in pyarrow.RecordBatchReader.from_stream(table)]


def test_batches_are_bounded_in_rows_and_in_bytes(archive, server):
    messages = [bytes([number]) * 1_000_000 for number in range(40)] + [b""]
    record(server, 1, messages, f"{IPC}?term-length=8m")
    large = longeron.open(server.archive_dir).read(1)

    assert [rows for rows, _ in batch_sizes(archive.read(3))] == [65536, 65536, MANY - 131072]
    assert max(size for _, size in batch_sizes(large)) < 18_000_000
    assert payloads(large) == messages


def test_a_column_that_repeats_itself_takes_the_memory_of_one_batch(archive):
    table = arrow(archive.read(3))

    def addresses(name):
        return {chunk.buffers()[1].address for chunk in table[name].chunks}

    assert (len(addresses("recording_id")), len(addresses("position"))) == (1, 3)
    assert table["recording_id"].to_pylist() == [2] * MANY


def test_memory_is_given_back(archive):
    def resident():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    table = archive.read(3)
    arrow(table)
    before, descriptors = resident(), len(os.listdir("/proc/self/fd"))

    for _ in range(10):
        pyarrow.table(table)
        pyarrow.RecordBatchReader.from_stream(table).read_next_batch()  # And no further.
        table.__arrow_c_stream__()

    assert resident() - before < 10_000_000  # One table is 8 MB.
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_other_threads_run_even_if_the_consumer_holds_the_gil(server):
    record(server, 1, [b"late"])
    table = longeron.open(dir=server.dir).read(1)
    server.process.signal(signal.SIGSTOP)
    capsule = table.__arrow_c_stream__()
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    stream = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_array_stream")
    holding_the_gil = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    get_next = holding_the_gil((ctypes.c_void_p * 2).from_address(stream)[1])
    array = (ctypes.c_int64 * 10)()
    has_returned = threading.Event()

    def is_attached():
        return str(server.dir) in Path("/proc/self/maps").read_text()

    def let_the_server_answer():
        wait_for(lambda: is_attached() or has_returned.is_set())
        server.process.signal(signal.SIGCONT)

    assert not is_attached()
    with ThreadPoolExecutor() as pool:
        pool.submit(let_the_server_answer)
        result = get_next(stream, array)
        has_returned.set()

    assert (result, array[0]) == (0, 1)
