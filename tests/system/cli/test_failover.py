"""`longeron promote`, and the old primary's way back."""

import json
import signal

import pytest

from harness import BUILD_DIR, Server, longeron, udp_channel, wait_for
from harness.pair import (
    await_caught_up,
    await_same_archive,
    follow,
    start_standby,
)
from harness.small_disk import SmallDisk
from system.cli.support import IPC, await_recorded, extend, numbered_lines, record, recordings

FRAME = 64  # What each of the numbered lines takes.
HISTORY = 40_000
REPLICATED = ("--await", "replicated")


@pytest.fixture
def standby(serve, server):
    return start_standby(serve, server)


def role(server):
    found = server.json("role")
    return found["role"], found["epoch"]


def set_aside(server):
    paths = (server.archive_dir / "longeron/set-aside").rglob("*")
    return b"".join(path.read_bytes() for path in paths if path.is_file())


def gaps(server):
    return json.loads(server.run("gaps", "--json", status=None).stdout)


def await_stopped(server):
    wait_for(lambda: all(entry["state"] == "stopped" for entry in server.json("list")), "a stop")


def test_a_handover_loses_nothing_and_can_be_made_back(server, standby):
    server.run("record", IPC, 1)
    writer = server.spawn("pub", IPC, 1)
    writer.write(numbered_lines(HISTORY))
    await_recorded(server, 1, HISTORY * FRAME)
    standby.run("promote")
    assert standby.run("replay", 0).stdout == numbered_lines(HISTORY)
    await_caught_up(server)
    assert (role(standby), role(server)) == (("primary", 2), ("standby", 2))
    assert standby.control_endpoint in server.run("record", IPC, 2, status=1).stderr

    standby.run("pub", IPC, 1, input="on the second\n")
    await_stopped(standby)
    server.run("promote")
    writer.close_input()
    writer.wait()
    assert role(server) == ("primary", 3)
    assert server.run("replay", 1).stdout == "on the second\n"
    record(server, 3, "both\n", *REPLICATED)
    await_stopped(server)
    await_same_archive(server, standby)
    assert set_aside(server) == set_aside(standby) == b""


def test_a_feed_from_the_network_goes_on_across_a_handover(serve, server, standby):
    channel = udp_channel("control-mode=dynamic").replace("endpoint", "control")
    server.run("record", channel.replace("control-mode=dynamic", "endpoint=localhost:0"), 1,
               "--remote")  # fmt: skip
    writer = serve("--only", "driver").spawn("pub", channel, 1)
    writer.write(numbered_lines(1000))
    await_recorded(server, 1, 1000 * FRAME)
    standby.run("promote")
    writer.write(numbered_lines(1000, first=1000))
    await_recorded(standby, 1, 2000 * FRAME)
    assert standby.run("replay", "--stream", 1).stdout == numbered_lines(2000)
    assert gaps(standby) == []


def test_with_no_handover_it_needs_a_yes(server, standby):
    record(server, 1, numbered_lines(10), *REPLICATED)
    server.kill()
    assert "--yes" in standby.run("promote", status=1).stderr
    assert role(standby) == ("standby", 1)
    standby.run("promote", "--yes")
    standby.run("promote")
    assert role(standby) == ("primary", 2)
    assert record(standby, 1, "new\n")["id"] == 1

    standby.kill()
    assert role(standby.start()) == ("primary", 2)
    assert [(gap["cause"], gap["stream_id"]) for gap in gaps(standby)] == [("not-copied", None)]


@pytest.mark.parametrize("settings", ["--standby-of", "its old ones"])
def test_the_old_primary_sets_its_tail_aside_and_copies_only_what_is_new(server, standby, settings):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(HISTORY))
    await_recorded(standby, 1, HISTORY * FRAME)
    standby.stop()
    writer.write("lost tail\n")
    await_recorded(server, 1, (HISTORY + 1) * FRAME)
    record(server, 2, "lost whole\n")
    server.kill()
    writer.kill()

    standby.start().run("promote", "--yes")
    assert [(gap["cause"], gap["from_position"]) for gap in recordings(standby, 1)[0]["gaps"]] == [
        ("not-copied", HISTORY * FRAME)
    ]
    extend(standby, 0, numbered_lines(3))
    assert record(standby, 3, numbered_lines(5))["id"] == 1

    if settings == "--standby-of":
        follow(server, standby)
    assert await_caught_up(server.start()) == 8 * FRAME
    assert f"parts from its source at position {HISTORY * FRAME}" in server.process.stderr
    assert b"lost tail" in set_aside(server)
    assert b"lost whole" in set_aside(server)
    await_same_archive(standby, server)
    record(standby, 4, "both\n", *REPLICATED)
    server.stop()
    server.processes.run(longeron("verify", "--archive-dir", server.archive_dir))


@pytest.mark.parametrize("is_purged", [False, True])
def test_the_old_primary_sets_aside_what_it_alone_put_in_front(server, standby, is_purged):
    def record_from(term, lines, *flags):
        channel = f"{IPC}?term-length=256k|init-term-id=0|term-id={term}|term-offset=0"
        server.run("pub", channel, 1, "--record", *flags, input=lines)

    record_from(4, numbered_lines(10), *REPLICATED)
    standby.stop()
    record_from(0, "lost head\n" * (1024 * 1024 // FRAME))
    server.processes.run([BUILD_DIR / "tests/migrate_peer", server.dir, 1, 0])
    server.kill()

    standby.start().run("promote", "--yes")
    if is_purged:
        standby.run("purge", 0)
    await_caught_up(follow(server, standby).start())
    await_same_archive(standby, server)
    assert set_aside(server).count(b"lost head") == 1024 * 1024 // FRAME


def test_a_primary_that_wakes_after_a_promotion_confirms_nothing_and_follows(server, standby):
    record(server, 1, numbered_lines(10), *REPLICATED)
    writer = server.spawn("pub", IPC, 2, "--record", *REPLICATED)
    writer.write("before\n")
    await_recorded(standby, 2, FRAME)
    server.process.signal(signal.SIGSTOP)
    writer.write("too late\n")
    writer.close_input()
    standby.run("promote", "--yes")
    server.process.signal(signal.SIGCONT)
    writer.wait(status=1)
    await_caught_up(server)
    await_same_archive(standby, server)
    assert standby.run("replay", 1, status=None).stdout == "before\n"


def test_a_standby_does_not_follow_a_primary_that_has_been_replaced(
    serve, server, standby, scratch
):
    record(server, 1, numbered_lines(10), *REPLICATED)
    server.stop()
    standby.run("promote", "--yes")
    standby.run("backup", scratch)
    standby.stop()
    third = serve(archive_dir=scratch, settings={"longeron.standby.of": server.control_endpoint})
    server.start()
    third.process.wait_for_output("another server has taken over from it")
    server.run("pub", IPC, 1, "--record", *REPLICATED, "--timeout", "1s", input="x\n", status=1)


def test_a_standby_that_has_never_caught_up_is_not_promoted(serve, processes, shm, server):
    never = serve(settings={"longeron.standby.of": Server(processes, shm).control_endpoint})
    assert "never reached its primary" in never.run("promote", "--yes", status=1).stderr

    record(server, 1, numbered_lines(10 * HISTORY))
    disk = SmallDisk(processes, "16m")
    settings = {"longeron.standby.of": server.control_endpoint}
    short = serve(archive_dir=disk.path / "archive", prefix=disk.prefix, settings=settings)
    short.process.wait_for_output("cannot copy recording")
    assert "cannot catch up" in short.run("promote", status=1).stderr
    server.stop()
    assert "--force" in short.run("promote", "--yes", status=1).stderr
    short.run("promote", "--force")
    assert role(short) == ("primary", 2)
    gap = recordings(short, 1)[0]["gaps"][0]
    assert (gap["cause"], gap["to_position"]) == ("not-copied", 10 * HISTORY * FRAME)


def test_a_primary_restored_from_an_old_backup_does_not_undo_its_standby(
    serve, server, standby, scratch
):
    record(server, 1, numbered_lines(10), *REPLICATED)
    server.run("backup", scratch)
    record(server, 2, numbered_lines(10), *REPLICATED)
    server.stop()
    server.settings["aeron.archive.dir"] = scratch
    server.start()
    standby.process.wait_for_output("confirmed as replicated and are here")
    assert standby.run("replay", 1).stdout == numbered_lines(10)
    server.stop()
    standby.run("promote", "--yes")
    assert standby.run("replay", 1).stdout == numbered_lines(10)
