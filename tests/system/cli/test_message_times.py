"""Each message's arrival time, as JSON output gives it."""

import json
import os
import re
import select
import shutil
import signal
import tarfile
import time
from datetime import UTC, datetime

import pytest

from harness import REPOSITORY, is_ready, longeron, wait_for
from system.cli.support import (
    BINARY,
    IPC,
    await_recorded,
    extend,
    framed,
    numbered_lines,
    random_messages,
    record,
)

JSON = ("--format", "json")
MS = 1_000_000
SENDER_POSITION, REPLAY_SESSIONS = 2, 112


def ns_of(text):
    date, digits = re.fullmatch(r"(.{19})\.(\d{9})Z", text).groups()
    return int(datetime.fromisoformat(f"{date}Z").timestamp()) * 10**9 + int(digits)


def text_of(ms):
    return f"{datetime.fromtimestamp(ms // 1000, UTC):%FT%T}.{ms % 1000:03}Z"


def parse(output):
    return [json.loads(line) for line in output.splitlines()]


def replay(server, recording, *flags):
    """What the server gives, which must be what its files do."""
    command = ["replay", recording, *JSON, *flags]
    output = server.run(*command).stdout
    files = longeron(*command, "--archive-dir", server.archive_dir)
    assert server.processes.run(files).stdout == output
    return parse(output)


def trickle(writer, count, first=0):
    """Writes lines one by one, so that they make many passes."""
    for i in range(first, first + count):
        writer.write(f"message {i}\n")
        os.sched_yield()


def test_a_time_lies_between_the_offer_and_the_recording(processes, shared, source, stream):
    writer = shared.spawn("pub", IPC, stream, "--record")
    limits = []
    for count in 1, 2, 3:
        offered = time.time_ns()
        writer.write("tick\n")
        recording = await_recorded(shared, stream, 64 * count)
        limits.append((offered, time.time_ns()))
    messages = parse(processes.run(longeron("replay", recording["id"], *JSON, *source)).stdout)

    assert [(m["recording_id"], m["reserved_value"]) for m in messages] == [
        (recording["id"], 0)
    ] * 3
    times = [ns_of(message["time"]) for message in messages]
    assert all(low < at < high for at, (low, high) in zip(times, limits, strict=True))
    assert any(at % MS for at in times)


def test_a_live_message_has_no_time_or_recording(shared, stream):
    reader = shared.spawn("sub", IPC, stream, "--count", 1, *JSON)
    shared.run("pub", IPC, stream, input="tick\n")
    reader.wait()
    (message,) = parse(reader.stdout)
    assert (message["time"], message["recording_id"], message["reserved_value"]) == (None, None, 0)


def test_times_that_are_followed_are_those_read_later(processes, shared, source, stream):
    writer = shared.spawn("pub", IPC, stream, "--record")
    trickle(writer, 1)
    recording = await_recorded(shared, stream, 64)["id"]
    follower = processes.start(longeron("replay", recording, "--follow", *JSON, *source))
    follower.wait_for_output("message 0")
    trickle(writer, 5000, first=1)
    follower.wait_for_output("message 5000")
    writer.close_input()
    follower.wait()

    messages = replay(shared, recording)
    assert parse(follower.stdout) == messages
    times = [ns_of(message["time"]) for message in messages]
    assert times == sorted(times)


def test_a_range_holds_just_the_messages_whose_times_are_in_it(server):
    writer = server.spawn("pub", IPC, 1, "--record", *BINARY)
    writer.write(framed([b"first"]))
    await_recorded(server, 1, 64)
    for message in random_messages(200, 20_000):
        writer.write(framed([message]))
        time.sleep(len(message) % 3 / 2000)  # Spreads them out. Nothing waits on it.
    writer.close_input()
    writer.wait()
    times = {message["position"]: ns_of(message["time"]) // MS for message in replay(server, 0)}
    stamps = sorted(set(times.values()))
    if any(later - earlier > 150 for earlier, later in zip(stamps, stamps[1:], strict=False)):
        pytest.skip("the machine stood still, so the recorder may have counted a stall")
    for since in stamps[:: len(stamps) // 5 + 1]:
        found = replay(server, 0, "--since", text_of(since), "--until", text_of(since + 3))
        expected = [position for position, ms in times.items() if since <= ms <= since + 3]
        assert [message["position"] for message in found] == expected


def test_what_has_no_time_is_null_also_in_a_copy(serve):
    server, standby = serve(), serve()
    record(server, 1, "before\n")
    server.stop()
    shutil.rmtree(server.archive_dir / "longeron")
    server.start()
    assert [message["time"] for message in replay(server, 0)] == [None]

    extend(server, 0, "after\n")
    before, after = replay(server, 0)
    assert before["time"] is None
    assert ns_of(after["time"]) > 0
    standby.run("replicate", 0, "--source", server.control_endpoint)
    assert replay(standby, 0) == [before, after]


def test_a_released_recording_keeps_its_milliseconds_when_it_is_extended(serve, scratch):
    with tarfile.open(REPOSITORY / "tests" / "released" / "version-1.tar.gz") as archive:
        archive.extractall(scratch)
    server = serve(archive_dir=scratch / "served")
    old = replay(server, 0)
    assert {ns_of(message["time"]) % MS for message in old} == {0}

    began = time.time_ns()
    extend(server, 0, "new\n")
    *kept, new = replay(server, 0)
    assert [message["time"] for message in kept] == [message["time"] for message in old]
    assert began < ns_of(new["time"]) < time.time_ns()


def test_a_copy_of_an_active_recording_has_the_same_times(serve):
    server, standby = serve(), serve()
    writer = server.spawn("pub", IPC, 1, "--record")
    trickle(writer, 3000)
    await_recorded(server, 1, 64 * 3000)
    standby.spawn("replicate", 0, "--source", server.control_endpoint, "--follow")
    await_recorded(standby, 1, 64 * 3000)
    trickle(writer, 3000, first=3000)
    await_recorded(standby, 1, 64 * 6000)
    assert replay(standby, 0) == replay(server, 0)


def test_a_copy_keeps_what_has_reached_it_when_its_source_stands_still(serve):
    server, standby = serve(), serve()
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(10))
    await_recorded(server, 1, 640)
    standby.spawn("replicate", 0, "--source", server.control_endpoint, "--follow")
    await_recorded(standby, 1, 640)
    standby.process.signal(signal.SIGSTOP)
    writer.write("last\n")
    wait_for(lambda: [c for c in server.counters(SENDER_POSITION) if c["value"] == 704], "sending")
    server.process.signal(signal.SIGSTOP)
    standby.process.signal(signal.SIGCONT)
    try:
        await_recorded(standby, 1, 704)
    finally:
        server.process.signal(signal.SIGCONT)


def test_a_reader_that_pauses_for_long_still_gets_times(serve):
    server = serve(
        settings={
            "aeron.archive.session.liveness.check.interval": "1ms",
            "aeron.archive.connect.timeout": "1s",
        }
    )
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write("first\n")
    await_recorded(server, 1, 64)
    timed, untimed = (server.spawn("replay", 0, "--follow", *flags) for flags in (JSON, []))
    for reader in timed, untimed:
        reader.wait_for_output("first")
    for reader in timed, untimed:
        reader.signal(signal.SIGSTOP)
    server.process.wait_for_output("stopped reading responses")
    writer.write("second\n")
    for reader in timed, untimed:
        reader.signal(signal.SIGCONT)
        reader.wait_for_output("second")


@pytest.mark.parametrize("deletion", [["purge", 0], ["truncate", 0, 64 * 3001]])
def test_a_time_that_was_deleted_during_the_read_is_an_error(processes, server, deletion):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(3001))
    await_recorded(server, 1, 64 * 3001)
    reading, writing = os.pipe()
    command = longeron("replay", 0, "--follow", *JSON, "--dir", server.dir)
    with open(reading) as pipe:
        with open(writing, "w") as inlet:
            reader = processes.start(command, stdout=inlet)
            wait_for(lambda: not is_ready(inlet, select.POLLOUT), "a full pipe")
        writer.write("late\n")
        writer.close_input()
        writer.wait()
        wait_for(lambda: server.counters(REPLAY_SESSIONS)[0]["value"] == 0, "all to be sent")
        server.run(*deletion)
        assert all(message["time"] for message in parse(pipe.read()))
    reader.wait(1)
    assert "was purged or truncated" in reader.stderr
