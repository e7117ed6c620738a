"""--compress-after: which segments are compressed and when, and that they read as before."""

import json
import random
import struct
import tarfile
import time

import pytest

from harness import REPOSITORY, longeron, wait_for
from harness.pair import messages
from harness.tier import (
    FRAME,
    LINES_PER_SEGMENT,
    SEGMENT,
    SMALL_SEGMENTS,
    await_forms,
    flip_a_bit,
    forms,
    lines,
    publish,
    restart,
)
from system.cli.support import BINARY, framed

AT_ONCE = ("--compress-after", "0")


def test_finished_segments_are_compressed_and_the_last_once_its_recording_stops(serve):
    server = serve(*AT_ONCE, settings=SMALL_SEGMENTS)
    noise = framed([random.Random(number).randbytes(992) for number in range(128)])
    publish(server, 1, noise, *BINARY)
    publisher = server.spawn("pub", "aeron:ipc", 2, "--record")
    publisher.write(lines(2500))
    await_forms(server, 1, "zzr")
    assert server.run("replay", 1, "--last", 1).stdout == lines(2500, 2499)
    publisher.close_input()
    publisher.wait()
    await_forms(server, 1, "zzz")

    assert server.run("replay", 1).stdout == lines(2500)
    assert server.run("replay", 0, *BINARY).output == noise
    assert (server.archive_dir / "0-0.recz").stat().st_size < SEGMENT * 1.01
    assert (server.archive_dir / "1-0.recz").stat().st_size < SEGMENT / 6
    assert restart(server).run("replay", 1).stdout == lines(2500)


def test_a_segment_waits_until_its_last_message_is_that_old(serve):
    server = serve("--compress-after", "1s", settings=SMALL_SEGMENTS)
    began = time.monotonic()
    publish(server, 1, lines(1500))
    wait_for(lambda: "z" in forms(server, 0, 2))
    assert time.monotonic() - began > 0.99
    await_forms(server, 0, "zz")


def test_a_damaged_segment_is_left_as_it_is_and_reported(serve):
    server = serve(settings=SMALL_SEGMENTS)
    publish(server, 1, lines(2500))
    damaged = server.archive_dir / f"0-{SEGMENT}.rec"
    flip_a_bit(damaged, 10 * FRAME + 40)
    before = damaged.read_bytes()
    restart(server, *AT_ONCE)
    server.process.wait_for_output(f"the segment at {SEGMENT} of recording 0 is left as it is")
    await_forms(server, 0, "zrz")
    assert damaged.read_bytes() == before
    gaps = wait_for(lambda: json.loads(server.run("gaps", "--json", status=None).stdout))
    assert [(g["cause"], g["from_position"]) for g in gaps] == [("damage", SEGMENT + 10 * FRAME)]


@pytest.mark.parametrize("place", ["head", "chunk"])
def test_damage_in_a_compressed_segment_is_never_delivered(serve, processes, place):
    server = serve(*AT_ONCE, settings=SMALL_SEGMENTS)
    publish(server, 1, lines(2500))
    await_forms(server, 0, "zzz")
    flip_a_bit(server.archive_dir / f"0-{SEGMENT}.recz", {"head": 20, "chunk": 200}[place])

    before, after = lines(LINES_PER_SEGMENT), lines(2500, 2 * LINES_PER_SEGMENT)
    for source in ("--archive-dir", server.archive_dir), ():
        assert server.run("replay", 0, *source, status=1).stdout == before
        assert server.run("replay", 0, "--skip-gaps", *source, status=None).stdout == before + after
    verify = longeron("verify", "--json", "--archive-dir", server.archive_dir)
    findings = json.loads(processes.run(verify, status=1).stdout)["findings"]
    ranges = [(f["from_position"], f["to_position"]) for f in findings if f["kind"] == "data"]
    assert ranges == [(SEGMENT, 2 * SEGMENT)]


def test_a_recording_can_be_truncated_before_damage_in_the_same_compressed_segment(serve):
    server = serve(*AT_ONCE, settings=SMALL_SEGMENTS | {"aeron.archive.segment.file.length": "1m"})
    publish(server, 1, lines(10000))
    await_forms(server, 0, "z")
    path = server.archive_dir / "0-0.recz"
    (second_chunk,) = struct.unpack_from("<q", path.read_bytes(), 96 + 16)
    flip_a_bit(path, second_chunk + 10)
    assert "cannot be thawed" in server.run("truncate", 0, 9000 * FRAME, "--yes", status=1).stderr
    server.run("truncate", 0, 4000 * FRAME, "--yes")
    assert server.run("replay", 0).stdout == lines(4000)


@pytest.mark.parametrize("name", ["served", "store"])
def test_what_was_released_compresses_and_reads_back_the_same(serve, processes, scratch, name):
    with tarfile.open(REPOSITORY / "tests" / "released" / "version-1.tar.gz") as archive:
        archive.extractall(scratch)
    server = serve(archive_dir=scratch / name)
    before = messages(server)
    assert any(before.values())
    restart(server, *AT_ONCE)
    wait_for(lambda: not any(server.archive_dir.glob("*.rec")), "every segment to be compressed")
    assert messages(server) == messages(server, "--archive-dir", server.archive_dir) == before
    processes.run(longeron("verify", "--archive-dir", server.archive_dir))
