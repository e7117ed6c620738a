"""Want of descriptors delays a recording, and takes nothing from it."""

import contextlib
import os
import resource
import socket

import pytest

from harness import longeron, wait_for
from system.cli.support import IPC, SEGMENT, await_recorded, numbered_lines
from system.monitor.test_http import HTTP, port_of

FRAME = 64  # What each of the numbered lines takes.
THREE_SEGMENTS = 3 * SEGMENT // FRAME


@contextlib.contextmanager
def without_descriptors(server):
    before = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    # Not none at all: poll() refuses to watch more descriptors than the limit.
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, before)


def start_recording(server):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(1))
    await_recorded(server, 1, FRAME)
    return writer


@pytest.mark.parametrize("sync", ["interval", "always", "never"])
def test_a_recording_waits_for_its_next_segment(processes, serve, sync):
    server = serve("--sync", sync)
    writer = start_recording(server)
    count = SEGMENT // FRAME + 100
    with without_descriptors(server):
        writer.write(numbered_lines(count - 1, first=1))
        server.process.wait_for_output("recording 0 is waiting.*raise ulimit -n")
    writer.close_input()
    writer.wait()
    assert server.run("replay", 0).stdout == numbered_lines(count)


def test_a_stop_that_could_not_be_written_is_written_later(processes, server):
    writer = start_recording(server)
    with without_descriptors(server):
        writer.close_input()
        server.process.wait_for_output("archive: .*raise ulimit -n")

    def on_disk():
        return processes.run(longeron("list", "--archive-dir", server.archive_dir)).stdout

    wait_for(lambda: "stopped" in on_disk(), "the stop to reach the catalog")
    assert server.run("replay", 0).stdout == numbered_lines(1)


def test_http_clients_leave_the_recorder_its_descriptors(serve):
    server = serve(*HTTP, prefix=["prlimit", "--nofile=128:128"])
    with contextlib.ExitStack() as sockets:
        for _ in range(200):
            sockets.enter_context(socket.create_connection(("127.0.0.1", port_of(server))))
        server.run("pub", IPC, 1, "--record", input=numbered_lines(THREE_SEGMENTS))
        assert len(os.listdir(f"/proc/{server.process.pid}/fd")) < 96
        assert server.run("replay", 0).stdout == numbered_lines(THREE_SEGMENTS)
    assert server.json("errors") == []
