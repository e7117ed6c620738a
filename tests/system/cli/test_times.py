"""Replay and purge by time, by count and at the original pace."""

import shutil
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from harness import longeron, wait_for
from system.cli.support import (
    BINARY,
    IPC,
    SEGMENT,
    await_recorded,
    framed,
    numbered_lines,
    random_messages,
    record,
)

GAP = 0.15


def moment_between_bursts():
    """A time with nothing arriving just before or after it."""

    def let_pass(seconds):
        until = time.time() + seconds
        wait_for(lambda: time.time() > until)

    let_pass(GAP / 2)
    moment = datetime.now(UTC).isoformat()
    let_pass(GAP / 2)
    return moment


def record_bursts(server, stream, size):
    """Records three bursts of `size` lines, and gives the times around them."""
    writer = server.spawn("pub", IPC, stream, "--record")
    times = [moment_between_bursts()]
    for burst in range(3):
        writer.write(numbered_lines(size, first=burst * size))
        recording = await_recorded(server, stream, (burst + 1) * size * 64)
        times.append(moment_between_bursts())
    writer.close_input()
    writer.wait()
    return SimpleNamespace(id=recording["id"], times=times)


@pytest.fixture(scope="module")
def bursts(shared):
    return record_bursts(shared, 1, 10)


def test_ranges_of_time_and_count(processes, source, bursts):
    def replay(*flags):
        return processes.run(longeron("replay", bursts.id, *flags, *source)).stdout

    before, second, third, after = bursts.times
    assert replay("--since", second) == numbered_lines(20, first=10)
    assert replay("--until", second) == numbered_lines(10)
    assert replay("--since", second, "--until", third) == numbered_lines(10, first=10)
    assert replay("--since", after) == replay("--until", before) == replay("--last", 0) == ""
    assert replay("--since", "1h ago", "--until", "now") == numbered_lines(30)
    assert replay("--last", 3) == numbered_lines(3, first=27)
    assert replay("--last", 3, "--until", third) == numbered_lines(3, first=17)
    assert replay("--last", 99, "--since", third) == numbered_lines(10, first=20)
    assert replay("--from", 25 * 64, "--since", second) == numbered_lines(5, first=25)


def test_a_bare_until_is_on_the_day_of_since(processes, source, bursts):
    replay = longeron("replay", bursts.id, *source, "--since")
    assert processes.run([*replay, "2020-01-31 09:30", "--until", "23:59:59.999"]).stdout == ""
    refused = processes.run([*replay, "yesterday 22:00", "--until", "02:00"], status=2)
    assert '"today 02:00"' in refused.stderr


def test_last_counts_whole_messages(processes, shared, source, stream):
    messages = random_messages(300, 20_000)
    recording = record(shared, stream, framed(messages), *BINARY)
    replay = longeron("replay", recording["id"], "--last", 200, *BINARY, *source)
    assert processes.run(replay).output == framed(messages[-200:])


def test_speed_keeps_the_gaps_between_messages(processes, source, bursts):
    began = time.monotonic()
    paced = processes.run(longeron("replay", bursts.id, "--speed", 0.5, *source))
    assert time.monotonic() - began > 2 * GAP / 0.5
    assert paced.stdout == numbered_lines(30)

    # What is due is printed before the wait for the next, which here would last for hours.
    crawling = processes.start(longeron("replay", bursts.id, "--speed", 0.00001, *source))
    crawling.wait_for_output("^message 0$")
    crawling.stop(-15)
    assert "message 10" not in crawling.stdout


def test_sub_since(shared, bursts):
    reader = shared.run("sub", IPC, 1, "--since", bursts.times[2], "--count", 10)
    assert reader.stdout == numbered_lines(10, first=20)


def test_purge_before_a_time(shared, stream):
    size = SEGMENT // 64 + 10
    recorded = record_bursts(shared, stream, size)
    assert shared.json("purge", recorded.id, "--before", "1 day ago")["files_deleted"] == 0
    purged = shared.json("purge", recorded.id, "--before", recorded.times[2])
    assert purged["to_position"] == 2 * SEGMENT
    kept = shared.run("replay", recorded.id, "--since", recorded.times[2])
    assert kept.output == numbered_lines(size, first=2 * size).encode()


@pytest.mark.parametrize("flags", [["--since", "1h"], ["--until", "now"], ["--speed", 1]])
def test_a_recording_with_no_index_says_so(processes, server, flags):
    record(server, 1, numbered_lines(10))
    server.stop()
    shutil.rmtree(server.archive_dir / "longeron")
    replay = longeron("replay", 0, "--archive-dir", server.archive_dir)
    assert "arrival times" in processes.run([*replay, *flags], status=1).stderr
    assert processes.run([*replay, "--last", 1]).stdout == "message 9\n"
    server.start()
    assert "arrival times" in server.run("replay", 0, *flags, status=1).stderr
