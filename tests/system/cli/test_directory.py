"""Other programs, and other servers, get at the archive directory while it is in use."""

import os
import resource
import shutil
import signal
import struct
import threading
import time
from pathlib import Path

import pytest

from harness import longeron, wait_for
from system.cli.support import IPC, await_recorded, numbered_lines, record
from system.monitor.situations import HTTP, fetch

FRAME = 64  # What each of the numbered lines takes.


def start_recording(server, count=100):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(count))
    await_recorded(server, 1, count * FRAME)
    return writer


def verify(processes, directory, status=0):
    return processes.run(longeron("verify", "--archive-dir", directory), status)


def assert_streams_flow(server):
    reader = server.spawn("sub", IPC, 9, "--count", 1)
    server.run("pub", IPC, 9, input="live\n")
    reader.wait()
    assert reader.stdout == "live\n"


def replace_with_a_copy(path):
    shutil.copy(path, f"{path}.copy")
    os.rename(f"{path}.copy", path)


# ---- Files that go ----


@pytest.mark.parametrize("sync", ["interval", "always", "never"])
@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_segment_that_goes_is_reported_then_and_ever_after(processes, serve, sync, harm):
    server = serve("--sync", sync, "--sync-interval", "1s")
    writer = start_recording(server)
    harm(server.archive_dir / "0-0.rec")
    writer.write(numbered_lines(1))
    server.process.wait_for_output(r"0-0\.rec: it has been deleted, renamed, replaced or cut")
    writer.close_input()
    writer.wait(1)

    replay = server.run("replay", 0, status=None)
    if sync == "always" and replay.stderr == "":  # The journal still had them.
        assert replay.stdout == numbered_lines(100) + numbered_lines(1)
        return
    replay.wait(1)
    assert "damaged" in replay.stderr
    assert record(server, 2, "more\n")["id"] == 1
    server.stop()
    assert "0-0.rec" in verify(processes, server.archive_dir, status=1).stdout
    assert "recording 0" in server.start().process.stderr


def test_writes_to_a_segment_that_has_been_replaced_are_not_taken_for_kept(server):
    writer = start_recording(server)
    replace_with_a_copy(server.archive_dir / "0-0.rec")
    writer.write(numbered_lines(100, first=100))
    writer.close_input()
    writer.wait(1)
    assert server.run("replay", 0, status=1).stdout == numbered_lines(100)


def test_a_segment_that_is_put_back_has_lost_nothing(processes, server):
    writer = start_recording(server)
    os.rename(server.archive_dir / "0-0.rec", server.archive_dir / "aside")
    writer.close_input()
    writer.wait(None)
    server.process.wait_for_output("it has been deleted, renamed")
    server.stop()
    os.rename(server.archive_dir / "aside", server.archive_dir / "0-0.rec")
    verify(processes, server.archive_dir)
    assert server.start().run("replay", 0).stdout == numbered_lines(100)


@pytest.mark.parametrize("name", ["longeron/0.index", "longeron"])
def test_our_own_files_take_no_message_with_them(serve, name):
    server = serve("--sync-interval", "1s")
    writer = start_recording(server)
    path = server.archive_dir / name
    (shutil.rmtree if path.is_dir() else os.unlink)(path)
    writer.close_input()
    writer.wait(None)
    assert server.run("replay", 0).stdout == numbered_lines(100)
    again = record(server, 2, "more\n")
    server.kill()
    assert server.start().run("replay", again["id"]).stdout == "more\n"
    assert server.run("replay", 0).stdout == numbered_lines(100)


@pytest.mark.parametrize("name", ["archive.catalog", ""])
def test_nothing_is_recorded_until_what_was_moved_is_back(serve, name):
    server = serve(*HTTP)
    record(server, 1, "kept\n")
    path, aside = server.archive_dir / name, server.archive_dir.parent / "aside"
    path.rename(aside)
    wait_for(lambda: fetch(server, "/healthz")[0] == 503, "the server to notice")
    assert "taken away" in server.run("doctor", "--for", "100ms", status=1).stdout
    server.run("pub", IPC, 2, "--record", input="refused\n", status=1)
    assert_streams_flow(server)

    aside.rename(path)
    wait_for(lambda: "archive-dir" not in fetch(server, "/healthz")[1], "the server to notice")
    assert server.run("replay", record(server, 3, "more\n")["id"]).stdout == "more\n"
    wait_for(lambda: fetch(server, "/healthz")[0] == 200, "the server to recover")
    assert server.run("replay", 0).stdout == "kept\n"


def test_a_directory_that_is_deleted_stops_only_recording(serve):
    server = serve(*HTTP)
    writer = start_recording(server)
    shutil.rmtree(server.archive_dir)
    writer.write(numbered_lines(1))
    writer.close_input()
    writer.wait(1)
    wait_for(lambda: fetch(server, "/healthz")[0] == 503, "the server to notice")
    assert_streams_flow(server)
    server.process.stop()
    assert not server.archive_dir.exists()


# ---- A disk that refuses ----


def heartbeat_ms(server):
    try:
        header = (server.archive_dir / "archive-mark.dat").read_bytes()[16:24]
    except FileNotFoundError:
        return 0
    return struct.unpack("<q", header.ljust(8, b"\0"))[0]


def test_no_file_of_the_archive_is_mapped(serve):
    server = serve(*HTTP, "--sync", "always")
    start_recording(server)
    server.run("replay", 0, "--last", 1)
    assert fetch(server, "/")[0] == fetch(server, "/metrics")[0] == 200
    assert str(server.archive_dir) not in Path(f"/proc/{server.process.pid}/maps").read_text()


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 0)])
def test_the_mark_file_is_made_again(server, harm):
    harm(server.archive_dir / "archive-mark.dat")
    wait_for(lambda: heartbeat_ms(server) > 0, "a heartbeat")
    assert server.run("replay", record(server, 1, "kept\n")["id"]).stdout == "kept\n"


def test_a_disk_that_takes_no_write_stops_only_recording(server):
    writer = start_recording(server)
    reader = server.spawn("sub", IPC, 9)
    live = server.spawn("pub", IPC, 9)
    live.write("before\n")
    reader.wait_for_output("before")

    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, before[1]))
    writer.write(numbered_lines(1))
    writer.close_input()
    writer.wait(1)
    live.write("after\n")
    reader.wait_for_output("after")

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
    assert server.run("replay", 0).stdout == numbered_lines(100)
    record(server, 2, "x" * 1000 + "\n")


# ---- Other servers ----


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def occupied(server):
    """A directory in use on another host, whose locks do not reach this one."""
    record(server, 1, "kept\n")
    server.stop()
    owner = server.archive_dir / "longeron/owners/1-shared-7-7-7=42@elsewhere"
    owner.parent.mkdir(exist_ok=True)
    owner.touch()
    done = threading.Event()

    def beat():
        while not done.wait(0.05):
            os.utime(owner)

    thread = threading.Thread(target=beat)
    thread.start()
    yield server
    done.set()
    thread.join()


def test_a_server_on_another_host_keeps_out_whatever_would_change_anything(processes, occupied):
    before = contents(occupied.archive_dir)
    for command in (
        occupied.serve_command(),
        [*occupied.serve_command(), "--delete-archive-on-start", "true"],
        longeron("verify", "--repair", "--archive-dir", occupied.archive_dir),
    ):
        assert "42@elsewhere" in processes.run(command, 1).stderr
        assert contents(occupied.archive_dir) == before
    verify(processes, occupied.archive_dir)


def test_deleting_the_archive_at_the_start_keeps_the_lease(serve):
    server = serve("--delete-archive-on-start", "true")
    assert len(list((server.archive_dir / "longeron/owners").iterdir())) == 1


def test_a_restart_after_a_crash_waits_for_no_lease(server):
    server.kill()
    assert "fallen silent" not in server.start().process.stderr


def test_a_server_changes_nothing_once_stock_has_taken_its_directory(processes, serve):
    server = serve(*HTTP)
    writer = start_recording(server)
    wait_for(lambda: server.json("stat")["recordings"][0]["durable_position"] == 100 * FRAME)
    server.process.signal(signal.SIGSTOP)
    with open(server.archive_dir / "archive-mark.dat", "r+b") as mark:
        mark.seek(16)  # The heartbeat, the start time and the process id.
        mark.write(struct.pack("<qqq", int(time.time() * 1000), 1, 42))
    server.process.signal(signal.SIGCONT)
    server.process.wait_for_output("no longer this server's: an Aeron archive has started")
    before = contents(server.archive_dir)

    writer.write(numbered_lines(1))
    writer.close_input()
    writer.wait(1)
    server.run("purge", 0, "--yes", status=1)
    wait_for(lambda: fetch(server, "/healthz")[0] == 503)
    assert_streams_flow(server)
    server.process.stop()
    after = contents(server.archive_dir)
    assert after == {path: kept for path, kept in before.items() if path.parent.name != "owners"}
