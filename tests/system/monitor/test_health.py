"""`doctor` and /healthz never call a server healthy that cannot take a client or record."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import resource
import shutil
import signal
import struct
from pathlib import Path

import pytest

from harness import Server, longeron, wait_for
from system.monitor.situations import (
    HTTP,
    PATIENT,
    diagnose,
    fetch,
    open_recorded_stream,
)

IPC = "aeron:ipc"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, ALL_CHILDREN = 17, 0x4206, 0x4207, 0x40000000


@pytest.fixture
def server(serve):
    return serve(*HTTP, settings=PATIENT)


def kinds(server, *options):
    return {f["kind"] for f in diagnose(server.processes, "--dir", server.dir, *options)}


def expect_outage(server, kind):
    wait_for(lambda: fetch(server, "/healthz")[1].startswith(f"{kind}:"), f"/healthz to say {kind}")
    assert fetch(server, "/healthz")[0] == 503
    assert kind in kinds(server)


def expect_recovery(server):
    wait_for(lambda: fetch(server, "/healthz") == (200, "ok\n"), "/healthz to say ok")


@contextlib.contextmanager
def frozen(server, prefix):
    """Holds still the threads whose names begin so, and lets the others run."""
    ptrace = ctypes.CDLL(None).ptrace
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    threads = [int(t.name) for t in tasks if (t / "comm").read_text().startswith(prefix)]
    assert threads
    for thread in threads:
        if ptrace(PTRACE_SEIZE, thread, None, None) != 0:
            pytest.skip("threads cannot be traced here")
        ptrace(PTRACE_INTERRUPT, thread, None, None)
        os.waitpid(thread, ALL_CHILDREN)
    try:
        yield
    finally:
        for thread in threads:
            ptrace(PTRACE_DETACH, thread, None, None)


def test_a_server_that_has_only_just_been_stopped(server):
    server.process.signal(signal.SIGSTOP)
    assert kinds(server) == {"stuck-driver"}
    server.process.signal(signal.SIGCONT)
    assert kinds(server) == set()
    assert fetch(server, "/healthz")[0] == 200


@pytest.mark.parametrize(
    "thread, kind",
    [("archive\n", "stuck-archive"), ("recorder", "stuck-archive"), ("lgn-disk", "stuck-disk")],
    ids=["conductor", "recorder", "store"],
)
def test_a_stuck_thread(server, thread, kind):
    with frozen(server, thread):
        expect_outage(server, kind)
    expect_recovery(server)


def test_an_archive_that_hung_until_its_driver_let_it_go(serve):
    server = serve(*HTTP, settings={"aeron.client.liveness.timeout": "1s"})
    with frozen(server, "archive\n"):
        expect_outage(server, "dead-archive")


def test_an_archive_that_is_still_opening(processes, server):
    server.stop()
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(server.archive_dir / "archive.catalog") as catalog:
        fcntl.fcntl(catalog, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        server.process = processes.start(server.serve_command())
        wait_for(lambda: fcntl.fcntl(catalog, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the opening")
        assert kinds(server) == {"starting"}
    signal.signal(signal.SIGIO, previous)


def test_a_directory_that_has_vanished(server):
    server.process.signal(signal.SIGSTOP)  # It would make files as they are being deleted.
    wait_for(lambda: shutil.rmtree(server.archive_dir, True) or not server.archive_dir.exists())
    server.process.signal(signal.SIGCONT)
    expect_outage(server, "archive-dir")


def test_a_disk_that_turns_read_only(processes, shm, scratch, small_mount):
    low = {"aeron.archive.low.storage.space.threshold": "1m"}
    archive = scratch / "archive"
    server = Server(processes, shm, *HTTP, settings=low, archive_dir=archive, prefix=small_mount)
    server.start()
    assert fetch(server, "/healthz")[0] == 200
    # A file system with open files cannot be made read-only, but it can be covered by one that is.
    processes.run([*small_mount, "mount", "--bind", "-o", "ro", archive, archive])
    expect_outage(server, "archive-dir")
    processes.run([*small_mount, "umount", archive])
    expect_recovery(server)


def test_a_disk_too_full_to_record_on(serve):
    server = serve(*HTTP, settings={"aeron.archive.low.storage.space.threshold": 2**60})
    expect_outage(server, "disk-full")


def test_full_shared_memory(processes, shm, scratch, small_mount):
    server = Server(processes, shm, *HTTP, dir=scratch / "aeron", prefix=small_mount).start()
    filler = server.json("stat")["free_bytes"]
    processes.run([*small_mount, "fallocate", "--length", filler, scratch / "filler"])
    wait_for(lambda: fetch(server, "/healthz")[1].startswith("memory-full"))
    processes.run([*small_mount, "rm", scratch / "filler"])
    expect_recovery(server)


def test_a_failed_recording_counts_until_another_has_begun(server):
    publisher = open_recorded_stream(server, IPC, 7)
    (server.archive_dir / "0-1048576.rec").mkdir()
    publisher.write(("x" * 992 + "\n") * 1040)
    expect_outage(server, "failed-recording")
    publisher.stop()
    server.run("pub", IPC, 8, "--record", input="again\n")
    expect_recovery(server)


def test_damage_counts_until_it_is_purged(server):
    server.run("pub", IPC, 7, "--record", input="intact\n")
    with open(server.archive_dir / "0-0.rec", "r+b") as segment:
        segment.seek(32)
        segment.write(b"M")
    server.run("replay", 0, status=1)
    expect_outage(server, "damage")
    server.run("purge", 0)
    expect_recovery(server)
    assert "damage" not in kinds(server)


@pytest.mark.parametrize(
    "limit", ["longeron.max.control.sessions", "aeron.archive.max.concurrent.recordings"]
)
def test_a_limit_that_has_been_reached(serve, limit):
    server = serve(*HTTP, settings={limit: 1})
    publisher = open_recorded_stream(server, IPC, 7)
    expect_outage(server, "limit")
    publisher.stop()
    expect_recovery(server)


def test_a_credentials_file_that_has_gone(processes, serve, scratch):
    users = scratch / "users"
    processes.run(longeron("add-user", "ann", "--credentials-file", users), input="secret\n")
    server = serve(*HTTP, "--credentials-file", users)
    users.rename(scratch / "aside")
    expect_outage(server, "credentials")
    (scratch / "aside").rename(users)
    expect_recovery(server)


@pytest.mark.parametrize("part", [(), ("--only", "driver")], ids=["both", "driver"])
def test_no_descriptors_left(serve, part):
    server = serve(*part)
    soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, hard))
    assert "descriptors" in kinds(server)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (soft, hard))


@contextlib.contextmanager
def cnc_of(server):
    with open(server.dir / "cnc.dat", "r+b") as file, mmap.mmap(file.fileno(), 0) as cnc:
        yield cnc


def test_a_command_that_its_client_never_finished(server):
    with cnc_of(server) as cnc:
        (ring_length,) = struct.unpack_from("<i", cnc, 4)
        tail = 128 + ring_length - 768 + 128
        struct.pack_into("<q", cnc, tail, struct.unpack_from("<q", cnc, tail)[0] + 64)
    assert fetch(server, "/healthz")[1].startswith("jammed-commands")
    assert kinds(server) == {"jammed-commands"}


def test_no_counters_left(server):
    with cnc_of(server) as cnc:
        ring, broadcast, metadata = struct.unpack_from("<iii", cnc, 4)
        first = 128 + ring + broadcast
        for slot in range(first, first + metadata, 512):
            if cnc[slot] != 1:
                struct.pack_into("<ii", cnc, slot, 1, 1001)
    expect_outage(server, "counters-full")


@pytest.mark.parametrize("name", ["cnc.dat", "publications", "."])
def test_a_directory_that_this_user_cannot_use(processes, server, name):
    (server.dir / name).chmod(0o400)
    unprivileged = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []
    doctor = processes.run([*unprivileged, *server.command("doctor", "--for", "50ms")], status=1)
    (server.dir / name).chmod(0o700)
    assert "This user cannot use" in doctor.stdout
