"""Ways to make recordings, to consume a table, and to run a program of a user's."""

import shutil
import sys
import textwrap

import duckdb
import pandas
import polars
import pyarrow
import pytest

import longeron
from harness import BUILD_DIR

IPC = "aeron:ipc"


def through_duckdb(table):
    with duckdb.connect() as connection:
        return [payload for (payload,) in connection.sql('select payload from "table"').fetchall()]


# Each gives a table's payloads.
CONSUMERS = {
    "pyarrow": lambda table: pyarrow.table(table)["payload"].to_pylist(),
    "polars": lambda table: polars.DataFrame(table)["payload"].to_list(),
    "duckdb": through_duckdb,
    "pandas": lambda table: list(pandas.DataFrame.from_arrow(table)["payload"]),
}
each_consumer = pytest.mark.parametrize("consume", CONSUMERS.values(), ids=CONSUMERS)


def arrow(table):
    result = pyarrow.table(table)
    result.validate(full=True)
    return result


def payloads(table):
    return arrow(table)["payload"].to_pylist()


def numbered(count, first=0):
    return [b"message %d" % number for number in range(first, first + count)]


def record(server, stream, messages, channel=IPC):
    """Returns the recording's id."""
    with longeron.open(dir=server.dir).publish(channel, stream, record=True) as publication:
        for message in messages:
            publication.send(message)
    return publication.recording_id


def record_with_a_hole(server, stream):
    """One session, which lacks positions 64 to 640."""
    for offset, message in (0, b"before"), (640, b"after"):
        place = f"session-id=5|term-length=64k|init-term-id=1|term-id=1|term-offset={offset}"
        record(server, stream, [message], f"{IPC}?{place}")
        server.stop()
        server.start()


def as_stock_wrote_it(directory, copy):
    shutil.copytree(directory, copy, ignore=shutil.ignore_patterns("longeron"))
    return copy


def start_program(processes, code, *arguments, **options):
    environment = {
        "PYTHONPATH": BUILD_DIR / "python",
        "PYTHONUNBUFFERED": 1,
        "AERON_DIR": processes.directory / "no-driver",
        **options.pop("env", {}),
    }
    command = [sys.executable, "-c", textwrap.dedent(code), *arguments]
    return processes.start(command, env=environment, **options)
