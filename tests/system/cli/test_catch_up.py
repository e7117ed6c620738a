"""sub --from-start and --cursor."""

import json
import shutil
import signal
import time
from operator import itemgetter

import pytest

from harness import longeron, udp_channel, wait_for
from system.cli.support import (
    IPC,
    await_recorded,
    interrupt_with_a_full_pipe,
    numbered_lines,
    record,
    recorded_total,
)


@pytest.mark.parametrize("udp", [False, True])
@pytest.mark.parametrize("flags", [[], ["--replay-only"]])
def test_history_then_live_then_the_next_publisher(shared, stream, udp, flags):
    channel = udp_channel() if udp else IPC
    writer = shared.spawn("pub", channel, stream, "--record")
    writer.write(numbered_lines(10_000))
    await_recorded(shared, stream, 640_000)
    reader = shared.spawn("sub", channel, stream, "--from-start", "--count", 30_000, *flags)
    reader.wait_for_output("^message 9999$")
    writer.write(numbered_lines(10_000, first=10_000))
    writer.close_input()
    writer.wait()
    shared.run("pub", channel, stream, "--record", input=numbered_lines(10_000, first=20_000))
    reader.wait()
    assert reader.output == numbered_lines(30_000).encode()
    assert reader.stderr == ""


def test_a_remote_archive_with_no_driver_here(processes, shared, shm, stream):
    record(shared, stream, numbered_lines(10))
    remote = ["--dir", shm, "--archive", shared.control_endpoint]
    command = longeron("sub", IPC, stream, "--from-start", "--count", 10, *remote)
    assert processes.run(command).stdout == numbered_lines(10)


def test_a_cursor_resumes_exactly_whatever_start_is_given(shared, scratch, stream):
    record(shared, stream, numbered_lines(10))
    record(shared, stream, numbered_lines(10, first=10))
    sub = ["sub", IPC, stream, "--cursor", scratch / "cursor"]
    assert shared.run(*sub, "--count", 4).stdout == numbered_lines(4)
    assert shared.run(*sub, "--count", 6, "--from-start").stdout == numbered_lines(6, first=4)
    assert shared.run(*sub, "--count", 3, "--since", "now").stdout == numbered_lines(3, first=10)

    reader = shared.spawn(*sub)
    reader.wait_for_output("^message 19$")
    assert "another reader" in shared.run(*sub, status=1).stderr
    reader.signal(signal.SIGINT)
    reader.wait(0)
    record(shared, stream, "new\n")
    assert shared.run(*sub, "--count", 1).stdout == "new\n"


def test_after_a_crash_there_are_repeats_but_no_gap(shared, scratch, stream):
    cursor = scratch / "cursor"
    writer = shared.spawn("pub", IPC, stream, "--record")
    writer.write(numbered_lines(1000))
    crashing = shared.spawn("sub", IPC, stream, "--cursor", cursor, "--replay-only")
    wait_for(lambda: cursor.exists() and "\n0000" in cursor.read_text(), "a saved place")
    writer.write(numbered_lines(100_000, first=1000))
    crashing.kill()
    writer.write("end\n")

    resumed = shared.spawn("sub", IPC, stream, "--cursor", cursor)
    resumed.wait_for_output("^end$")
    first = 101_000 - (resumed.stdout.count("\n") - 1)
    assert 0 < first <= crashing.stdout.count("\n")
    assert resumed.output == (numbered_lines(101_000 - first, first) + "end\n").encode()


def test_ctrl_c_with_a_stalled_reader_still_resumes_exactly(processes, shared, scratch, stream):
    lines = numbered_lines(100_000) + "end\n"
    record(shared, stream, lines)
    sub = ["sub", IPC, stream, "--cursor", scratch / "cursor"]
    stalled, written = interrupt_with_a_full_pipe(processes, shared.command(*sub))
    assert (stalled.returncode, stalled.stderr) == (0, "")

    resumed = shared.spawn(*sub)
    resumed.wait_for_output("^end$")
    assert written + resumed.output == lines.encode()


def test_a_reader_outlasts_its_server(server):
    record(server, 1, "before\n")
    reader = server.spawn("sub", IPC, 1, "--from-start", "--count", 2)
    reader.wait_for_output("before")
    server.kill()
    server.start()
    record(server, 1, "after\n")
    reader.wait()
    assert reader.stdout == "before\nafter\n"


def test_purged_data_is_never_skipped_silently(shared, scratch, stream):
    recording = record(shared, stream, numbered_lines(40_000))
    sub = ["sub", IPC, stream, "--cursor", scratch / "cursor", "--count", 1]
    shared.run(*sub)
    shared.run("purge", recording["id"], "--before", recording["stop_position"])
    assert "--skip-purged" in shared.run(*sub, status=1).stderr
    skipping = shared.run(*sub, "--skip-purged")
    assert "Going on past a gap: positions 64 to" in skipping.stderr
    number = int(skipping.stdout.split()[1])
    assert number > 1
    resumed = shared.run(*sub)
    assert (resumed.stdout, resumed.stderr) == (numbered_lines(1, first=number + 1), "")


@pytest.mark.parametrize("start", [[], ["--since", "1m"]])
def test_a_cursor_is_owed_what_came_before_its_first_message(shared, scratch, stream, start):
    cursor = scratch / "cursor"
    sub = ["sub", IPC, stream, "--cursor", cursor, *start]
    reader = shared.spawn(*sub)
    wait_for(lambda: cursor.exists() and cursor.read_text(), "the cursor to be written")
    reader.stop(0)
    lost = record(shared, stream, "lost\n")
    record(shared, stream, "kept\n")
    shared.run("purge", lost["id"])
    assert "have been purged" in shared.run(*sub, "--count", 1, status=1).stderr


def test_a_lost_index_does_not_hide_a_purged_beginning(server, scratch):
    sub = ["sub", IPC, 1, "--cursor", scratch / "cursor", "--count", 1]
    record(server, 1, "read\n")
    server.run(*sub)
    second = record(server, 1, numbered_lines(40_000))
    server.run("purge", 1, "--before", second["stop_position"])
    server.stop()
    (server.archive_dir / "longeron" / "1.index").unlink()
    server.start()
    assert "recording 1 may have been purged" in server.run(*sub, status=1).stderr


def test_a_cursor_of_another_archive_is_refused(server, scratch):
    sub = ["sub", IPC, 1, "--cursor", scratch / "cursor", "--count", 1]
    record(server, 1, numbered_lines(10))
    server.run(*sub)
    server.stop()
    shutil.rmtree(server.archive_dir)
    server.start()
    record(server, 1, numbered_lines(10))
    assert "not in this archive" in server.run(*sub, status=1).stderr


def test_a_cursor_keeps_its_start_time_until_there_is_a_message(shared, scratch, stream):
    record(shared, stream, "too old\n")
    stopped_at = time.time()
    wait_for(lambda: time.time() > stopped_at + 0.002, "the next millisecond")
    cursor = scratch / "cursor"
    sub = ["sub", IPC, stream, "--cursor", cursor, "--since", "now"]
    reader = shared.spawn(*sub)
    wait_for(lambda: cursor.exists() and cursor.read_text(), "the cursor to be written")
    reader.stop(0)
    record(shared, stream, "while away\n")
    assert shared.run(*sub, "--count", 1).stdout == "while away\n"


def test_a_file_that_is_not_this_stream_s_cursor_is_left_alone(shared, scratch, stream):
    record(shared, stream, "x\n")
    cursor, notes = scratch / "cursor", scratch / "notes"
    shared.run("sub", IPC, stream, "--cursor", cursor, "--count", 1)
    notes.write_text("precious")
    assert (
        "another channel or stream"
        in shared.run("sub", IPC, 1, "--cursor", cursor, status=1).stderr
    )
    assert "not a cursor" in shared.run("sub", IPC, 1, "--cursor", notes, status=1).stderr
    assert notes.read_text() == "precious"


def take_turns(server, stream, writers, turns):
    """Has each of the writers that `turns` names send a line, once the one before is recorded."""
    lines = ""
    for number, turn in enumerate(turns):
        before = recorded_total(server, stream)
        lines += f"{turn}{number}\n"
        writers[turn].write(f"{turn}{number}\n")
        wait_for(lambda before=before: recorded_total(server, stream) > before, "the line")
    return lines


def test_a_cursor_keeps_a_place_for_every_publisher(shared, scratch, stream):
    writers = {name: shared.spawn("pub", IPC, stream, "--record") for name in "abc"}
    lines = take_turns(shared, stream, writers, "cabbcab")
    cursor = scratch / "cursor"
    sub = ["sub", IPC, stream, "--cursor", cursor]
    assert "".join(shared.run(*sub, "--count", count).stdout for count in (1, 2, 3, 1)) == lines
    size = cursor.stat().st_size

    reader = shared.spawn(*sub)
    for name, writer in writers.items():
        writer.write(name * 3 + "\n")
        reader.wait_for_output(name * 3)
    for first in range(0, 3000, 1000):
        for writer in writers.values():
            writer.write(numbered_lines(1000, first))
    wait_for(lambda: reader.stdout.count("\n") == 9003, "every line")
    reader.stop(0)
    writers["a"].write("last\n")
    assert shared.run(*sub, "--count", 1).stdout == "last\n"
    assert cursor.stat().st_size <= size + 128


def test_json_has_the_times_and_ids_that_a_replay_has(shared, stream):
    writers = {name: shared.spawn("pub", IPC, stream, "--record") for name in "ab"}
    take_turns(shared, stream, writers, "bab")
    reader = shared.spawn("sub", IPC, stream, "--from-start", "--format", "json", "--count", 5)
    wait_for(lambda: reader.stdout.count("\n") == 3, "the history")
    take_turns(shared, stream, writers, "ab")
    reader.wait()
    printed = [json.loads(line) for line in reader.stdout.splitlines()]
    replayed = [
        json.loads(line)
        for recording in {message["recording_id"] for message in printed}
        for line in shared.run("replay", recording, "--format", "json").stdout.splitlines()
    ]
    fields = itemgetter("time", "recording_id", "position")
    assert list(map(fields, printed)) == sorted(map(fields, replayed))
