"""A server outlasts a slow start and a log that nobody reads."""

import fcntl
import os
import re
import select
import signal

import pytest

from harness import Server, wait_for
from system.cli.support import IPC

CLIENT_HEARTBEAT = 11


@pytest.fixture
def hold_up():
    """Makes whoever opens a file wait, until the descriptor that this returns is closed."""
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)

    def lease(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("this file system has no leases")
        return descriptor

    yield lease
    signal.signal(signal.SIGIO, previous)


def test_a_start_that_outlasts_the_client_timeout_succeeds(processes, serve, hold_up):
    server = serve(settings={"aeron.client.liveness.timeout": "1s"})
    server.run("pub", IPC, 1, "--record", input="kept\n")
    server.stop()
    lease = hold_up(server.archive_dir / "archive.catalog")
    server.process = processes.start(server.serve_command())
    wait_for(lambda: fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the recovery")

    def heartbeat_ms():
        (archive,) = [c for c in server.counters(CLIENT_HEARTBEAT) if "name=archive" in c["label"]]
        return archive["value"]

    began_ms = heartbeat_ms()
    wait_for(lambda: heartbeat_ms() > began_ms + 1500, "heartbeats beyond the timeout")
    os.close(lease)
    server.process.wait_for_output("is ready")
    assert server.run("replay", 0).stdout == "kept\n"
    server.stop()


@pytest.fixture
def unread(processes, shm):
    """A server whose standard error is a full pipe, and that pipe's other end."""
    server = Server(processes, shm)
    reading, writing = os.pipe()
    server.process = processes.start(server.serve_command(), stderr=writing)
    wait_for(lambda: select.select([reading], [], [], 0)[0], "the first line")
    assert b"is ready" in os.read(reading, 4096)
    os.write(writing, b"\n" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    os.close(writing)
    with open(reading) as log:
        yield server, log


def test_a_full_log_stops_nothing_and_loses_nothing(unread):
    server, log = unread
    for stream in 1, 2, 3:
        server.run("pub", f"aeron:ipc?mtu={stream}00001", stream, input="", status=1)
    server.run("pub", IPC, 1, "--record", input="kept\n")
    assert server.run("replay", 0).stdout == "kept\n"

    server.process.signal(signal.SIGTERM)
    assert re.search(r"(?s)100001.*200001.*300001.*stopping: a signal came\n$", log.read())
    server.process.wait(0)


def test_a_log_that_is_never_read_does_not_keep_the_server_alive(unread):
    server, _ = unread
    server.stop()
