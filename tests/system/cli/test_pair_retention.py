"""Retention waits for a standby up to a bound, and past it the hole is a reported gap."""

import json
import signal

import pytest

from harness import longeron, wait_for
from harness.pair import await_caught_up, await_same_archive, start_standby
from harness.small_disk import SmallDisk
from system.cli.support import BINARY, IPC, SEGMENT, await_recorded, framed, record

LIMIT = ("--retain-bytes", SEGMENT)
NO_WAIT = ("--standby-extra-bytes", 0)
FRAME = 1024
LINE = "x" * (FRAME - 32) + "\n"


def lines(segments):
    return LINE * int(segments * SEGMENT // FRAME)


def starts(server):
    return {entry["id"]: entry["start_position"] for entry in server.json("list")}


def role(server):
    return server.json("stat")["archives"][0]


def not_copied(server):
    gaps = json.loads(server.run("gaps", "--json", status=None).stdout)
    return [
        (gap["recording_id"], gap["from_position"], gap["to_position"])
        for gap in gaps
        if gap["cause"] == "not-copied" and gap["known"]
    ]


def await_waiting(server, expected):
    wait_for(
        lambda: starts(server) == expected and role(server)["retention_waits"],
        f"retention to wait at {expected}",
    )


def await_replicated(primary):
    """The figures are worked out at intervals, so the first that are seen may be old."""
    before = role(primary)["peer_heard_time"]

    def is_replicated():
        now = role(primary)
        return now["peer_heard_time"] != before and now["lag_bytes"] == 0

    wait_for(is_replicated, "all to be replicated")


def test_it_waits_for_an_absent_standby_which_then_misses_nothing(serve, processes):
    primary = serve(*LIMIT)
    standby = start_standby(serve, primary)
    record(primary, 1, LINE, "--await", "replicated")
    standby.stop()
    record(primary, 2, lines(3.5))
    await_waiting(primary, {1: 0})
    primary.process.wait_for_output(
        "waits for the standby, which lacks recording 1 from position 0"
    )

    dry_run = longeron("purge", "--dry-run", "--archive-dir", primary.archive_dir, *LIMIT)
    assert "Recording 1 is kept from position 0 on" in processes.run(dry_run).stderr
    for flags, foretold in ((), (0, True)), (NO_WAIT, (3 * SEGMENT, False)):
        (row,) = json.loads(processes.run([*dry_run, *flags, "--json"]).stdout)
        assert (row["to_position"], row["waits_for_standby"]) == foretold

    standby.start()
    wait_for(lambda: starts(primary) == {1: 3 * SEGMENT}, "retention to go on")
    await_same_archive(primary, standby)
    assert primary.json("gaps") == standby.json("gaps") == []


def test_it_waits_across_a_restart_and_until_the_standby_is_dropped(serve):
    primary = serve("--retain-age", "1s")
    start_standby(serve, primary).stop()
    for _ in range(10):  # More than a round looks at.
        primary.run("pub", IPC, 1, "--record", input=LINE)
    primary.kill()
    await_waiting(primary.start(), dict.fromkeys(range(10), 0))
    primary.run("drop-standby")
    wait_for(lambda: starts(primary) == {}, "retention to go on")
    assert primary.json("gaps") == []


def test_past_the_bound_the_hole_is_a_gap_on_both_and_after_a_promotion(serve):
    primary = serve(*LIMIT, "--standby-extra-bytes", SEGMENT)
    standby = start_standby(serve, primary)
    record(primary, 1, LINE)  # The standby has all of this,
    begun = primary.spawn("pub", IPC, 2, "--record")  # the start of this,
    begun.write(LINE)
    await_recorded(primary, 2, FRAME)
    await_replicated(primary)
    standby.stop()
    begun.write(LINE)
    begun.close_input()
    begun.wait()
    record(primary, 3, LINE)  # and none of this or the next.
    writer = primary.spawn("pub", IPC, 4, "--record")
    for start in SEGMENT, 2 * SEGMENT:
        writer.write(lines(2.5 if start == SEGMENT else 1))
        await_waiting(primary, {3: start})

    holes = [(1, FRAME, 2 * FRAME), (2, 0, FRAME), (3, 0, 2 * SEGMENT)]
    assert not_copied(primary) == holes
    assert role(primary)["not_copied_bytes"] == 2 * FRAME + 2 * SEGMENT
    assert (
        "retention (--retain-bytes) overtakes the standby, which will never have positions "
        f"{FRAME} to {2 * FRAME} of recording 1: it is further behind than --standby-extra-bytes"
    ) in primary.process.stderr

    await_caught_up(standby.start())
    writer.close_input()
    writer.wait()
    wait_for(lambda: starts(primary) == {3: 3 * SEGMENT}, "retention to go on")
    await_same_archive(primary, standby)
    assert not_copied(standby) == holes
    primary.kill()
    standby.run("promote", "--yes")
    standby.kill()
    assert not_copied(standby.start()) == holes


@pytest.mark.parametrize("deleter", ["retention", "user"])
def test_what_was_never_copied_is_never_confirmed(serve, deleter):
    primary = serve(*LIMIT, *NO_WAIT) if deleter == "retention" else serve()
    standby = start_standby(serve, primary)
    standby.stop()
    writer = primary.spawn("pub", IPC, 1, "--record", "--await", "replicated")
    writer.write(lines(1) + LINE)  # The deletion ends the writer, so only the last line causes it.
    await_recorded(primary, 1, SEGMENT + FRAME)
    if deleter == "retention":
        wait_for(lambda: starts(primary) == {0: SEGMENT}, "retention")
        await_caught_up(standby.start())  # So that the last message is replicated.
    else:
        primary.run("purge", 0, "--before", SEGMENT)
    writer.close_input()
    writer.wait(status=1)
    assert f"positions 0 to {SEGMENT} of recording 0 were gone before" in writer.stderr


def test_a_dead_standby_does_not_fill_the_disk(serve, processes):
    disk = SmallDisk(processes, "24m")
    primary = serve(
        *LIMIT,
        prefix=disk.prefix,
        archive_dir=disk.path / "archive",
        settings={"aeron.archive.low.storage.space.threshold": "12m"},
    )
    start_standby(serve, primary).stop()
    record(primary, 1, lines(30))
    primary.process.wait_for_output("overtakes the standby.*: the disk is short of room")
    wait_for(lambda: role(primary)["retention_waits"], "the rest to be kept")

    def has_settled():
        """A later round may yet delete for the room that the last messages took."""
        (kept,) = primary.json("list")
        is_within = 4 * SEGMENT <= kept["stop_position"] - kept["start_position"] <= 10 * SEGMENT
        return is_within and not_copied(primary) == [(0, 0, kept["start_position"])]

    wait_for(has_settled, "a part to be kept, and the rest to be a gap")


def test_a_standby_applies_its_own_rules_only_once_it_is_promoted(serve, processes):
    first = serve()
    second = start_standby(serve, first, *LIMIT)
    record(first, 1, lines(2.5), "--await", "replicated")
    record(first, 2, LINE, "--await", "replicated")
    await_same_archive(first, second)
    dry_run = longeron("purge", "--dry-run", "--archive-dir", second.archive_dir, *LIMIT)
    assert "only what its primary does" in processes.run(dry_run).stderr
    assert starts(second) == {0: 0, 1: 0}

    second.run("promote")
    wait_for(lambda: starts(second) == {0: 2 * SEGMENT, 1: 0}, "its own rules")
    await_same_archive(second, first)
    assert second.json("gaps") == []


def test_rules_reach_a_recording_whose_id_the_server_once_gave_to_another(serve):
    first = serve(*LIMIT)
    second = start_standby(serve, first)
    second.stop()
    record(first, 1, lines(1.5))  # Only it has this recording 0.
    await_waiting(first, {0: 0})
    first.process.signal(signal.SIGSTOP)
    second.start().run("promote", "--force")
    record(second, 2, lines(2.5))
    first.process.signal(signal.SIGCONT)
    first.process.wait_for_output("has caught up")
    await_same_archive(second, first)
    assert not role(first)["retention_waits"]
    first.run("promote")
    wait_for(lambda: starts(first) == {0: 2 * SEGMENT}, "its rules")


def test_a_backup_that_stands_still_neither_holds_a_recording_nor_breaks(serve, scratch):
    primary = serve("--retain-bytes", 80 * SEGMENT)
    writer = primary.spawn("pub", IPC, 1, "--record", *BINARY)
    writer.write(framed([bytes(30_000)] * 2000))
    await_recorded(primary, 1, 50 * SEGMENT)
    backup = primary.spawn("backup", scratch)
    wait_for(lambda: (scratch / "0-0.rec").exists(), "the backup to begin")
    backup.signal(signal.SIGSTOP)
    writer.close_input()
    writer.wait()
    record(primary, 2, framed([bytes(30_000)] * 2800), *BINARY)
    wait_for(lambda: list(starts(primary)) == [1], "the first recording to go")
    backup.signal(signal.SIGCONT)
    backup.wait()
    primary.processes.run(longeron("verify", "--archive-dir", scratch))


def test_a_standby_that_is_overtaken_while_it_is_connected_goes_on(serve):
    primary = serve(*LIMIT, *NO_WAIT)
    standby = start_standby(serve, primary)
    writer = primary.spawn("pub", IPC, 1, "--record")
    writer.write(LINE)
    await_recorded(standby, 1, FRAME)
    standby.process.signal(signal.SIGSTOP)
    writer.close_input()
    writer.wait()
    record(primary, 2, lines(1.5))
    wait_for(lambda: starts(primary) == {1: SEGMENT}, "the first recording to go")
    standby.process.signal(signal.SIGCONT)
    await_same_archive(primary, standby)
    wait_for(lambda: (1, 0, SEGMENT) in not_copied(standby), "the gap")
