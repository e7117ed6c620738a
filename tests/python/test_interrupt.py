"""Ctrl-C is a KeyboardInterrupt, wherever the program waits."""

import re
import signal
from pathlib import Path

import pytest

from harness import free_port, wait_for
from python.support import numbered, record, start_program

PROGRAM = """
import longeron, sys
{set_up}
print("ready")
sys.stdin.readline()
try:
    {call}
except KeyboardInterrupt:
    print("interrupted; tracing:", sys.gettrace())
"""
OPEN = "archive = longeron.open(dir=sys.argv[1], timeout=600)"


def interrupt(program):
    def is_asleep_in_the_call():
        return re.search("nanosleep|futex|poll", Path(f"/proc/{program.pid}/wchan").read_text())

    program.write("go\n")
    wait_for(is_asleep_in_the_call, "the call to wait")
    program.signal(signal.SIGINT)
    program.wait(timeout=20)
    assert program.stdout.endswith("interrupted; tracing: None\n")


@pytest.mark.parametrize(
    "call",
    [
        "list(archive.follow(1))",
        "archive.publish('aeron:ipc', 2).send(b'nobody listens')",
        "longeron.open(sys.argv[2], timeout=600)",
    ],
)
def test_a_wait_is_interrupted(server, processes, call):
    code = PROGRAM.format(set_up=OPEN, call=call)
    program = start_program(processes, code, server.dir, f"localhost:{free_port()}")
    program.wait_for_output("ready")

    interrupt(program)


@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("pyarrow", "pyarrow.table(ticks)"),
        ("polars", "polars.DataFrame(ticks)"),
        ("pandas", "pandas.DataFrame.from_arrow(ticks)"),
        ("duckdb", "duckdb.connect(config={'threads': 1}).sql('from ticks').fetchall()"),
    ],
)
def test_a_read_is_interrupted_inside_its_consumer(server, processes, module, call):
    record(server, 1, numbered(10))
    code = PROGRAM.format(set_up=f"import {module}; {OPEN}; ticks = archive.read(1)", call=call)
    program = start_program(processes, code, server.dir)
    program.wait_for_output("ready")

    server.process.signal(signal.SIGSTOP)
    try:
        interrupt(program)
    finally:
        server.process.signal(signal.SIGCONT)


def test_a_read_that_never_waits_is_interrupted_between_batches(server, processes):
    record(server, 1, numbered(10))
    code = """
        import ctypes, functools, longeron, operator, pyarrow, signal, sys
        batches = pyarrow.RecordBatchReader.from_stream(longeron.open(sys.argv[1]).read(1))
        press = functools.partial(ctypes.CDLL(None)["raise"], signal.SIGINT)
        try:
            list(map(operator.call, [press, batches.read_all]))  # No Python runs between the two.
        except KeyboardInterrupt:
            print("interrupted")
            batches.read_all()
    """
    program = start_program(processes, code, server.archive_dir)

    program.wait(status=1)
    assert program.stdout == "interrupted\n"
    assert "the read was stopped by KeyboardInterrupt" in program.stderr
