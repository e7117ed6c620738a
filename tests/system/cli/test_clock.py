"""Ranges of time, pacing and retention, under a clock that steps and a server that stalls."""

import json
import os
import signal
import time
from datetime import UTC, datetime

import pytest

from harness import free_port, longeron, wait_for
from harness.wall_clock import WallClock
from system.cli.support import IPC, SEGMENT, await_recorded, numbered_lines, record, recordings

HOUR = 3600
YEAR = 365 * 24 * HOUR
ERRORS = {"ahead": YEAR, "behind": -HOUR, "1970": -time.time() + HOUR}
each_error = pytest.mark.parametrize("error", ERRORS.values(), ids=list(ERRORS))
TWO_SEGMENTS = numbered_lines(SEGMENT // 64 + 10)


@pytest.fixture
def clock(scratch):
    return WallClock(scratch)


def now(error=0):
    return datetime.fromtimestamp(time.time() + error, UTC).isoformat()


def let_pass(seconds):
    until = time.monotonic() + seconds
    wait_for(lambda: time.monotonic() > until)


def step(server, clock, error):
    steps = server.process.stderr.count("the clock stepped")
    clock.put_out_by(error)
    wait_for(lambda: server.process.stderr.count("the clock stepped") > steps, "word of the step")


class Writer:
    """Records one line at a time, and notes the true times around each."""

    def __init__(self, server, channel=IPC):
        self.server = server
        self.process = server.spawn("pub", channel, 1, "--record")
        self.ranges = {}

    def write(self, line):
        since = now()
        self.process.write(f"{line}\n")
        await_recorded(self.server, 1, 64 * (len(self.ranges) + 1))
        self.ranges[line] = ["--since", since, "--until", now()]

    def close(self):
        self.process.close_input()
        self.process.wait()


def replay(server, *flags):
    """The lines that the server gives, which must be those that its files do."""
    lines = server.run("replay", 0, *flags).stdout.split()
    from_files = longeron("replay", 0, "--archive-dir", server.archive_dir, *flags)
    assert server.processes.run(from_files).stdout.split() == lines
    return lines


@each_error
def test_a_clock_that_was_briefly_wrong_hides_nothing_here_or_in_a_copy(serve, clock, error):
    server, standby = serve(env=clock.env), serve()
    writer = Writer(server)
    writer.write("before")
    step(server, clock, error)
    stamped_since = now(error)
    writer.write("during")
    stamped = ["--since", stamped_since, "--until", now(error)]
    step(server, clock, 0)
    writer.write("after")
    writer.close()
    standby.run("replicate", 0, "--source", server.control_endpoint)

    for archive in (server, standby):
        for line, times in writer.ranges.items():
            assert line in replay(archive, *times)
        assert "during" in replay(archive, *stamped)
        assert replay(archive, "--since", "10m", "--until", "5m") == []
        assert replay(archive, "--speed", 1) == ["before", "during", "after"]


@each_error
@pytest.mark.parametrize("restarts", [False, True], ids=["running", "between_runs"])
def test_what_was_all_recorded_by_a_wrong_clock_is_found_once_it_is_right(
    serve, clock, error, restarts
):
    clock.put_out_by(error)
    server = serve(env=clock.env)
    record(server, 1, "only\n")
    if restarts:
        server.kill()
        clock.put_out_by(0)
        server.start()
    else:
        step(server, clock, 0)
    assert replay(server, "--since", "1m", "--until", "now") == ["only"]
    assert replay(server, "--since", "10m", "--until", "5m") == []


def test_what_came_while_the_server_stood_still_is_in_that_range(server):
    writer = Writer(server)
    writer.write("before")
    server.process.signal(signal.SIGSTOP)
    let_pass(0.1)
    since = now()
    writer.process.write("during\n")
    let_pass(0.3)
    until = now()
    let_pass(0.1)
    server.process.signal(signal.SIGCONT)
    writer.close()
    assert replay(server, "--since", since, "--until", until) == ["during"]


def test_so_is_what_waited_in_its_socket(serve):
    server, sender = serve(), serve()
    channel = f"aeron:udp?endpoint=localhost:{free_port()}"
    server.run("record", channel, 1, "--remote")
    writer = sender.spawn("pub", channel, 1)
    writer.write("before\n")
    await_recorded(server, 1, 64)
    server.process.signal(signal.SIGSTOP)
    let_pass(0.1)
    since = now()
    writer.write("during\n")
    let_pass(0.3)
    until = now()
    let_pass(0.1)
    server.process.signal(signal.SIGCONT)
    await_recorded(server, 1, 128)
    assert replay(server, "--since", since, "--until", until) == ["during"]


def test_purge_before_is_not_held_up_by_a_stamp_from_the_future(serve, clock):
    server = serve(env=clock.env)
    writer = Writer(server)
    step(server, clock, YEAR)
    writer.write("early")
    step(server, clock, 0)
    writer.process.write(TWO_SEGMENTS)
    await_recorded(server, 1, SEGMENT + 64 * 11)
    let_pass(0.1)
    before = now()
    writer.process.write("recent\n")
    writer.close()
    assert server.json("purge", 0, "--before", "1h ago")["files_deleted"] == 0
    assert server.json("purge", 0, "--before", before)["to_position"] == SEGMENT


def dry_run(server, age, env=None):
    command = longeron("purge", "--dry-run", "--json", "--archive-dir", server.archive_dir)
    going = json.loads(server.processes.run([*command, "--retain-age", age], env=env).stdout)
    return [row["id"] for row in going]


def await_a_round(server):
    """Stream 9 has no room, so each of its recordings goes in the next round."""
    server.run("pub", IPC, 9, "--record", input=TWO_SEGMENTS)
    wait_for(lambda: all(r["start_position"] > 0 for r in recordings(server, 9)), "a round")


RULES = ["--retain-age", "30d", "--retain-streams", "9:bytes=64k"]


@pytest.mark.parametrize(("then", "later"), [(0, YEAR), (ERRORS["1970"], 0)], ids=["ahead", "1970"])
@pytest.mark.parametrize("restarts", [False, True], ids=["running", "between_runs"])
def test_a_step_forward_deletes_nothing(serve, clock, then, later, restarts):
    clock.put_out_by(then)
    server = serve(*([] if restarts else RULES), env=clock.env)
    kept = record(server, 1, TWO_SEGMENTS)
    if restarts:
        server.stop()
        clock.put_out_by(later)
        server.arguments += RULES
        server.start().process.wait_for_output("stepped forward by .* since this archive was last")
    else:
        step(server, clock, later)
    await_a_round(server)
    assert recordings(server, 1) == [kept]
    assert dry_run(server, "30d", clock.env) == []


def test_what_was_stamped_in_the_future_ages_out_after_a_restart(serve, clock):
    clock.put_out_by(YEAR)
    server = serve(env=clock.env)
    record(server, 1, TWO_SEGMENTS)
    server.stop()
    for segment in server.archive_dir.glob("*.rec"):
        os.utime(segment, (time.time() + YEAR,) * 2)
    clock.put_out_by(0)
    server.arguments += ["--retain-age", "1s"]
    server.start()
    wait_for(lambda: server.json("list") == [], "the rule to take effect")


def test_the_times_of_files_do_not_change_an_age(server):
    record(server, 1, TWO_SEGMENTS)
    server.stop()
    wait_for(lambda: dry_run(server, "1s") == [0], "a second to pass")
    for modified in (time.time(), time.time() - YEAR, time.time() + YEAR, 0):
        for segment in server.archive_dir.glob("*.rec"):
            os.utime(segment, (modified, modified))
        assert (dry_run(server, "1s"), dry_run(server, "1h")) == ([0], [])


def test_a_copy_of_old_history_counts_as_written_when_it_was_copied(serve, clock):
    clock.put_out_by(-YEAR)
    source, standby = serve(env=clock.env), serve(*RULES)
    record(source, 1, TWO_SEGMENTS)
    standby.run("replicate", 0, "--source", source.control_endpoint)
    await_a_round(standby)
    assert standby.run("replay", 0).stdout == TWO_SEGMENTS


def test_a_stamp_from_a_clock_that_was_briefly_ahead_is_not_recent_for_a_year(serve, clock):
    server = serve(env=clock.env)
    writer = Writer(server)
    step(server, clock, YEAR)
    writer.write("early")
    step(server, clock, 0)
    writer.write("old")
    let_pass(0.2)
    writer.write("new")
    writer.close()
    assert replay(server, *writer.ranges["new"][:2]) == ["new"]
    assert replay(server, *writer.ranges["early"][:2]) == ["early", "old", "new"]


def test_a_copy_finds_what_its_source_stamped_in_the_future(serve, clock):
    clock.put_out_by(YEAR)
    source, standby = serve(env=clock.env), serve()
    record(source, 1, "only\n")
    standby.run("replicate", 0, "--source", source.control_endpoint)
    assert replay(standby, "--since", "1m", "--until", "now") == ["only"]
