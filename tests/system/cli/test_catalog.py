"""Every byte of the catalog is checked, and its cost follows what is live."""

import json
import struct
import sys

import pytest

from harness import longeron, wait_for
from system.cli.support import IPC, SEGMENT, numbered_lines, record

HEADER, NEXT_ID = 32, 8
STATE, CHECKSUM, ID, START_POSITION, STOP_POSITION, SESSION_ID = 4, 8, 48, 72, 80, 104


def catalog_of(server):
    return server.archive_dir / "archive.catalog"


def entries(catalog):
    offset = HEADER
    while offset < len(catalog) and (length := struct.unpack_from("<i", catalog, offset)[0]):
        yield offset, 32 + length
        offset += 32 + length


def multiply_last_entry(server, count):
    """Follows it with copies, as stock would write them with checksums off."""
    catalog = bytearray(catalog_of(server).read_bytes())
    offset, size = list(entries(catalog))[-1]
    entry, (first,) = catalog[offset : offset + size], struct.unpack_from("<q", catalog, NEXT_ID)
    struct.pack_into("<i", entry, CHECKSUM, 0)
    struct.pack_into("<q", catalog, NEXT_ID, first + count)
    with open(catalog_of(server), "wb") as file:
        file.write(catalog[: offset + size])
        for id in range(first, first + count):
            struct.pack_into("<q", entry, ID, id)
            struct.pack_into("<i", entry, SESSION_ID, id)
            file.write(entry)
        file.write(bytes(32))


@pytest.mark.parametrize("offset", [STATE, ID, START_POSITION + 2, STOP_POSITION + 1, 108, 124])
def test_a_flipped_bit_never_skips_a_message(processes, server, offset):
    for first in range(0, 60_000, 20_000):
        record(server, 1, numbered_lines(20_000, first))
    server.stop()
    catalog = bytearray(catalog_of(server).read_bytes())
    catalog[list(entries(catalog))[1][0] + offset] ^= 1
    catalog_of(server).write_bytes(catalog)

    verify = longeron("verify", "--archive-dir", server.archive_dir)
    assert "archive.catalog" in processes.run(verify, status=1).stdout
    server.process = processes.start(server.serve_command())
    if server.process.wait_for_output("is ready|verify --repair$")[0] != "is ready":
        server.process.wait(1)
        processes.run([*verify, "--repair"])
        server.start()
    sub = server.run("sub", IPC, 1, "--from-start", "--count", 60_000)
    assert sub.output == numbered_lines(60_000).encode()


def test_purged_entries_leave_the_file_and_a_reader_still_hears_of_them(server, scratch):
    sub = ["sub", IPC, 1, "--cursor", scratch / "cursor", "--count", 1]
    record(server, 1, "read\n")
    server.run(*sub)
    record(server, 1, "missed\n")
    server.run("purge", 1)
    record(server, 1, "")
    server.run("purge", 2)
    server.stop()
    multiply_last_entry(server, 300_000)
    before = catalog_of(server).stat().st_size

    server.start()
    assert catalog_of(server).stat().st_size < before / 4
    assert record(server, 1, "new\n")["id"] == 300_003
    assert "recordings 1 to 1 have been purged" in server.run(*sub, status=1).stderr
    assert server.run(*sub, "--skip-purged").stdout == "new\n"


PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def test_a_long_catalog_is_listed_and_read_through_in_little_memory(processes, server, scratch):
    def peak_kib(command):
        measure = [sys.executable, "-c", PEAK, scratch / "output", *command]
        return int(processes.run(measure, env={"ASAN_OPTIONS": "quarantine_size_mb=1"}).stdout)

    record(server, 1, "")
    commands = [
        server.command("list", "--json"),
        server.command("list"),
        longeron("list", "--json", "--archive-dir", server.archive_dir),
    ]
    short = [peak_kib(command) for command in commands]
    server.stop()
    multiply_last_entry(server, 30_000)
    record(server.start(), 2, "another stream\n")
    for command, baseline in zip(commands, short, strict=True):
        assert peak_kib(command) < baseline + 16 * 1024
    assert len(json.loads((scratch / "output").read_text())) == 30_002

    server.run("pub", IPC, 1, "--record", input="last\n")
    assert server.run("sub", IPC, 1, "--from-start", "--count", 1).stdout == "last\n"


def test_verify_is_right_beside_a_server_that_records_and_deletes(processes, serve):
    server = serve("--retain-bytes", 4 * SEGMENT)
    feed = 'yes "$0" | "$@"'
    processes.start(["sh", "-c", feed, "x" * 1000, *server.command("pub", IPC, 1, "--record")])
    verify = longeron("verify", "--archive-dir", server.archive_dir)
    runs = []

    def has_seen_enough():
        runs.append(processes.run(verify))
        return len(runs) >= 20 and server.process.stderr.count("deletion of recording 0") >= 3

    wait_for(has_seen_enough, "deletions")
