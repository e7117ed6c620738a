"""--hold: what it refuses, what retention makes of it, and how it outlasts restarts and copies."""

import json
import re
import time
from datetime import datetime

import pytest

from harness import longeron, wait_for
from harness.pair import await_same_catalog, start_standby
from harness.wall_clock import WallClock
from system.cli.support import SEGMENT, numbered_lines, record

DAY = 86400
HOLD = "longeron/hold"
HOLD_SECONDS = 0x4C470070
TWO_SEGMENTS = numbered_lines(SEGMENT // 64 + 10)
WAITING = "the minimum hold keeps retention from its limits"


def restart(server, *arguments):
    server.stop()
    server.arguments = list(arguments)
    return server.start()


def seconds_until(text):
    return datetime.fromisoformat(re.search(r"20\S+Z", text)[0]).timestamp() - time.time()


def held_for(server, *request):
    """The request must be refused. Returns the seconds until the date that the refusal names."""
    return seconds_until(server.run(*request, "--yes", status=1).stderr.split("held until")[1])


def about(seconds):
    return pytest.approx(seconds, abs=120)


def ids(server):
    return [entry["id"] for entry in server.json("list")]


def test_no_request_restart_or_step_of_the_clock_frees_what_is_held(serve, processes, scratch):
    clock = WallClock(scratch)
    server = serve("--hold", "7y", env=clock.env)
    before = record(server, 1, TWO_SEGMENTS)
    for request in ("purge", 0), ("purge", 0, "--before", SEGMENT), ("truncate", 0, 64):
        assert held_for(server, *request) == about(2557 * DAY)
    server.process.wait_for_output("truncation of recording 0, .* asked by .*: refused")

    restart(server)
    assert "Minimum hold: 7y\n" in server.run("stat").stdout
    assert [c["value"] for c in server.counters(HOLD_SECONDS)] == [2557 * DAY]
    clock.put_out_by(3000 * DAY)
    server.process.wait_for_output("the clock stepped")
    assert held_for(server, "purge", 0) == about(5557 * DAY)
    clock.put_out_by(0)

    server.stop()
    erasing = processes.run([*server.serve_command(), "--delete-archive-on-start=true"], status=1)
    assert "held until" in erasing.stderr
    assert server.start().json("list") == [before]


def test_a_shorter_hold_frees_only_later_data_and_retention_waits_for_each(serve, processes):
    server = serve("--hold", "1d")
    for _ in range(3):
        record(server, 1, "kept\n")
    restart(server, "--hold", "1s", "--min-free", "1000t")
    server.run("pub", "aeron:ipc", 1, "--record", input="goes\n")
    server.process.wait_for_output(r"purge of recording 3, .* retention \(--min-free\)")
    assert ids(server) == [0, 1, 2]
    assert held_for(server, "purge", 2) == about(DAY)
    assert server.process.stderr.count(WAITING) == 1
    assert server.json("errors") == []

    dry_run = longeron(
        "purge", "--dry-run", "--archive-dir", server.archive_dir, "--min-free=1000t"
    )
    assert "0 is kept from position 0 on by the minimum hold" in processes.run(dry_run).stderr
    for flags, seconds in ((), DAY), (("--hold", "2d"), 2 * DAY):
        rows = json.loads(processes.run([*dry_run, *flags, "--json"]).stdout)
        assert [seconds_until(row["held_until"]) for row in rows] == [about(seconds)] * 3
        assert not any(row["whole"] or row["to_position"] for row in rows)


def test_a_damaged_file_holds_everything_until_it_is_deleted(serve):
    server = serve("--hold", "1d")
    record(server, 1, "kept\n")
    path = server.archive_dir / HOLD
    path.write_bytes(b"")
    restart(server, "--hold", "0", "--min-free", "1000t")
    server.process.wait_for_output("longeron/hold is damaged, so nothing will be deleted")
    server.process.wait_for_output(WAITING)
    assert "longeron/hold is damaged" in server.run("purge", 0, "--yes", status=1).stderr
    path.unlink()
    restart(server).run("purge", 0, "--yes")


def test_a_standby_repeats_a_deletion_whatever_its_own_hold(serve):
    primary = serve("--sync", "always")
    standby = start_standby(serve, primary, "--sync", "always", "--hold", "1h")
    record(primary, 1, "goes\n", "--await", "replicated")
    primary.run("purge", 0, "--yes")
    assert await_same_catalog(primary, standby) == []


def test_a_standby_has_the_hold_after_a_failover(serve):
    primary = serve("--hold", "1d")
    record(primary, 1, "kept\n")
    standby = start_standby(serve, primary, "--hold", "1h")
    primary.stop()
    standby.run("promote", "--yes")
    assert held_for(standby, "purge", 0) == about(DAY)
    assert (standby.archive_dir / HOLD).read_bytes() == (primary.archive_dir / HOLD).read_bytes()


def test_a_backup_prunes_nothing_that_is_held_and_is_restored_with_it(serve, scratch):
    server, backup = serve(), scratch / "backup"
    record(server, 1, "purged\n")
    record(server, 1, TWO_SEGMENTS)
    record(server, 1, "first\ntruncated\n")
    server.run("backup", backup)
    server.run("purge", 0, "--yes")
    server.run("purge", 1, "--before", SEGMENT, "--yes")
    server.run("truncate", 2, 64, "--yes")
    pruning = restart(server, "--hold", "1d").run("backup", backup, "--prune")
    assert pruning.stderr.count("the minimum hold keeps") == 1
    (set_aside,) = (backup / "longeron" / "set-aside").iterdir()
    assert b"truncated" in set_aside.read_bytes()

    restored = serve(archive_dir=backup)
    assert [entry["start_position"] for entry in restored.json("list")] == [0, 0, 0]
    assert held_for(restored, "purge", 0) == about(DAY)


def test_what_has_come_of_age_is_pruned_and_erased_but_the_hold_stays(serve, scratch):
    server, backup = serve("--hold", "1s"), scratch / "backup"
    record(server, 1, TWO_SEGMENTS)
    record(server, 1, "goes\n")
    server.run("backup", backup, "--archive-dir", server.archive_dir)
    assert (backup / HOLD).read_bytes() == (server.archive_dir / HOLD).read_bytes()
    wait_for(lambda: "held until" not in server.run("purge", 1, "--yes", status=None).stderr)
    server.run("purge", 0, "--before", SEGMENT, "--yes")
    server.run("backup", backup, "--prune")
    assert [e["start_position"] for e in server.json("list", "--archive-dir", backup)] == [SEGMENT]
    assert ids(restart(server, "--delete-archive-on-start=true")) == []
    assert "Minimum hold: 1s\n" in restart(server).run("stat").stdout


@pytest.mark.parametrize(("age", "complaint"), [("7", "an age such as"), ("101y", "at most 100y")])
def test_an_age_that_could_be_a_slip_is_wrong_usage(processes, age, complaint):
    assert complaint in processes.run(longeron("serve", "--hold", age), status=2).stderr
