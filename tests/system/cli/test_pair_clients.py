"""The commands' side of a pair: promoting, waiting until replicated, finding the primary, and
readers across a failover."""

import os
import pty
import re
import signal
from datetime import datetime

import pytest

from harness.pair import await_same_catalog, follow, start_standby
from harness.ports import free_port
from harness.waiting import wait_for

IPC, STREAM = "aeron:ipc", 1001
REPLICATED = ("--record", "--await", "replicated")
# A client takes a server for gone once it has been silent for this long.
SETTINGS = {"aeron.image.liveness.timeout": "2s"}


def lines(name, count):
    return "".join(f"{name}{number}\n" for number in range(count))


class Pair:
    def __init__(self, serve):
        self.a = serve(settings=SETTINGS)
        self.b = start_standby(serve, self.a, settings=SETTINGS)
        self.both = ("--archive", f"{self.a.control_endpoint},{self.b.control_endpoint}")

    def cut_off_standby(self):
        """Leaves the standby running, with what it has now and no way to get more."""
        await_same_catalog(self.a, self.b)
        self.b.stop()
        self.b.settings["longeron.standby.of"] = f"localhost:{free_port()}"
        self.b.start()

    def fail_over(self):
        self.a.kill()
        self.b.run("promote", "--yes")


@pytest.fixture
def pair(serve):
    return Pair(serve)


def record(server, text, *flags, stream=STREAM):
    server.run("pub", IPC, stream, "--record", *flags, input=text)


def await_position(server, position, recording=0):
    def has_it():
        found = [each for each in server.json("list") if each["id"] == recording]
        return found and found[0]["recorded_position"] >= position

    wait_for(has_it, f"position {position} of recording {recording}")


def sub(server, cursor, *flags, **options):
    return server.run("sub", IPC, STREAM, "--cursor", cursor, *flags, **options)


def as_version_1(server, cursor):
    """It has one place, with the recording's start time for a fingerprint."""
    _, place, owner = cursor.read_text().split("\n")[:3]
    recording, position, _ = place.split()
    began = datetime.fromisoformat(server.json("list")[int(recording)]["start_time"])
    copy = cursor.with_suffix(".1")
    place = f"{recording} {position} {round(began.timestamp() * 1000):019}"
    copy.write_text(f"longeron-cursor 1\n{place}\n{owner}\n")
    return copy


def test_a_handover_needs_no_flag_and_both_addresses_find_the_new_primary(pair):
    a, b = pair.a, pair.b
    record(a, lines("m", 3), "--await", "replicated")
    role = b.json("role", *pair.both)
    assert (role["role"], role["epoch"], role["connected"]) == ("primary", 1, True)
    assert role["server"] == a.control_channel
    assert re.search(
        r"Role: +standby\nEpoch: +1\nPrimary: .*, connected\nLag: ", b.run("role").stdout
    )
    assert "use its primary" in b.run("pub", IPC, 1, "--record", input="x\n", status=1).stderr
    assert "the one server" in b.run("promote", *pair.both, status=2).stderr

    assert "handed over, so nothing is lost" in b.run("promote").stdout
    assert b.json("promote") == {
        "role": "primary",
        "epoch": 2,
        "promoted": False,
        "handed_over": False,
    }
    channels = f"{a.control_channel}|tags=1,2, {b.control_channel}"
    assert a.json("role", "--archive", channels)["server"] == b.control_channel
    assert a.json("role", "--archive", f"{a.control_channel}|tags=3,4")["role"] == "standby"
    a.run("truncate", 0, 64, "--yes", *pair.both)
    assert b.run("replay", 0).stdout == "m0\n"
    assert "is no address" in a.run("list", "--archive", "a:1,", status=2).stderr


def test_without_a_primary_readers_get_the_standby_and_promotion_asks(pair):
    a, b = pair.a, pair.b
    record(a, lines("m", 3), "--await", "replicated")
    a.kill()
    replay = b.spawn("replay", 0, *pair.both)
    purge = b.spawn("purge", 0, "--yes", "--timeout", "1s", *pair.both)
    assert "--yes" in b.run("promote", input="y\n", status=1).stderr
    replay.wait()
    assert replay.stdout == lines("m", 3)
    assert "from the standby" in replay.stderr
    purge.wait(status=1)
    assert re.search("no primary: .* does not answer; .* is a standby; .*promote", purge.stderr)

    waiting = b.spawn("record", IPC, 7, *pair.both)
    ours, theirs = pty.openpty()
    asked = b.spawn("promote", stdin=theirs)
    asked.wait_for_output(r"\[y/N\]")
    os.write(ours, b"y\n")
    asked.wait()
    os.close(ours)
    os.close(theirs)
    assert "without a handover" in asked.stdout
    waiting.wait()
    assert [each["stream_id"] for each in b.json("record", "--list")] == [7]

    assert b.json("drop-standby")["dropped"]
    assert "has no standby" in b.run("pub", IPC, 1, *REPLICATED, input="x\n", status=1).stderr
    assert "has no standby" in b.run("replay", 0, "--replicated", status=1).stderr
    assert len(b.json("list")) == 1


def test_pub_says_what_is_replicated_and_readers_of_that_wait_for_the_standby(pair, scratch):
    a, b = pair.a, pair.b
    catch_up = a.spawn("sub", IPC, STREAM, "--from-start", "--replicated")
    merged = a.spawn("replay", "--stream", STREAM, "--follow", "--replicated")
    pub = a.spawn("pub", IPC, STREAM, *REPLICATED, "--timeout", "500ms")
    pub.write(lines("m", 3))
    catch_up.wait_for_output("m2\n")
    one = a.spawn("replay", 0, "--follow", "--replicated")
    one.wait_for_output("m2\n")
    b.kill()
    pub.write(lines("n", 2))
    pub.close_input()
    pub.wait(status=1)
    assert "holds 3 lines of this input as replicated, up to position 192" in pub.stderr
    assert "send again from line 4" in pub.stderr

    assert a.run("replay", 0).stdout == lines("m", 3) + lines("n", 2)
    assert a.run("replay", 0, "--replicated").stdout == lines("m", 3)
    assert a.run("replay", "--stream", STREAM, "--last", 1, "--replicated").stdout == "m2\n"
    assert [each.stdout for each in (catch_up, merged, one)] == [lines("m", 3)] * 3
    assert one.running
    files = ("--archive-dir", a.archive_dir)
    assert "only a server" in a.run("replay", 0, "--replicated", *files, status=2).stderr

    b.start()
    one.wait()
    for reader in catch_up, merged, one:
        reader.wait_for_output("n1\n")
        assert reader.stdout == lines("m", 3) + lines("n", 2)
    on_standby = sub(b, scratch / "cursor", "--replicated", "--count", 5)
    assert on_standby.stdout == lines("m", 3) + lines("n", 2)


def test_pub_is_told_of_a_primary_that_steps_down_and_the_higher_epoch_is_preferred(pair):
    a, b = pair.a, pair.b
    pub = a.spawn("pub", IPC, STREAM, *REPLICATED, "--timeout", "60s")
    pub.write(lines("m", 3))
    wait_for(lambda: a.run("replay", 0, "--replicated", status=None).stdout == lines("m", 3), "m2")
    b.stop()
    pub.write(lines("n", 2))
    pub.close_input()
    await_position(a, 320)
    a.process.signal(signal.SIGSTOP)
    b.start().run("promote", "--yes")
    a.process.signal(signal.SIGCONT)
    assert b.json("role", *pair.both)["epoch"] == 2
    pub.wait(status=1)
    assert "no longer the primary" in pub.stderr
    assert "holds 3 lines of this input as replicated" in pub.stderr


def test_a_handover_confirms_all_that_it_has_recorded(pair):
    pub = pair.a.spawn("pub", IPC, STREAM, *REPLICATED)
    pub.write(lines("m", 3))
    await_position(pair.a, 192)
    pair.b.run("promote")
    pub.wait(status=1)
    assert "holds 3 lines of this input as replicated" in pub.stderr
    assert pair.b.run("replay", 0).stdout == lines("m", 3)


def test_a_reader_follows_the_stream_to_the_new_primary(pair, serve):
    a, b = pair.a, pair.b
    host = serve("--only", "driver", settings=SETTINGS)
    reader = host.spawn("sub", IPC, STREAM, "--from-start", "--timeout", "1s", *pair.both)
    record(a, lines("m", 3), "--await", "replicated")
    reader.wait_for_output("m2\n")
    pair.cut_off_standby()
    # The reader has seen these ids, which the new primary gives to recordings of its stream.
    record(a, "other\n", stream=7)
    record(a, "other\n", stream=7)
    idle = a.spawn("pub", IPC, STREAM, "--record")
    wait_for(lambda: len(a.json("list")) == 4, "the idle recording")
    a.run("sub", IPC, STREAM, "--from-start", "--count", 3)
    pair.fail_over()
    idle.kill()
    for name in "xyz":
        record(b, lines(name, 1))
    reader.wait_for_output("z0\n")
    assert reader.stdout == lines("m", 3) + "x0\ny0\nz0\n"
    assert "failover" not in reader.stderr


def test_a_cursor_ahead_of_the_standby_waits_and_ahead_of_a_failover_is_told(pair, scratch):
    a, b = pair.a, pair.b
    behind, ahead = scratch / "behind", scratch / "ahead"
    pub = a.spawn("pub", IPC, STREAM, "--record")
    pub.write(lines("m", 3))
    await_position(b, 192)
    assert sub(a, behind, "--count", 2).stdout == lines("m", 2)
    pair.cut_off_standby()
    pub.write(lines("n", 2))
    assert sub(a, ahead, "--count", 4).stdout == lines("m", 3) + "n0\n"

    assert sub(b, as_version_1(a, behind), "--count", 1).stdout == "m2\n"
    old = as_version_1(a, ahead)
    waiting = b.spawn("sub", IPC, STREAM, "--cursor", ahead)
    waiting.wait_for_output("ahead of the standby")
    pair.fail_over()
    told = (
        "ahead of a failover: it has read recording 0 to position 256, and this server has it "
        "only up to position 192"
    )
    waiting.wait(status=1)
    assert re.search(f"{told}; .*--skip-purged", waiting.stderr)
    assert told in sub(b, old, status=1).stderr

    record(b, "x\n")
    going_on = sub(b, ahead, "--skip-purged", "--count", 1)
    assert (going_on.stdout, going_on.stderr.count(told)) == ("x\n", 1)
    record(b, "y\n")
    assert sub(b, ahead, "--count", 1).stdout == "y\n"
    assert sub(b, behind, "--count", 3).stdout == "m2\nx\ny\n"


def test_a_cursor_ahead_of_a_lagging_standby_goes_on_once_that_catches_up(pair, scratch):
    a, b, cursor = pair.a, pair.b, scratch / "cursor"
    record(a, "m\n")
    pair.cut_off_standby()
    record(a, lines("n", 2))
    assert sub(a, cursor, "--count", 2).stdout == "m\nn0\n"
    remote = ("--archive", b.control_endpoint, "--timeout", "1s")
    waiting = a.spawn("sub", IPC, STREAM, "--cursor", cursor, "--count", 1, *remote)
    waiting.wait_for_output("ahead of the standby")
    b.stop()
    follow(b, a).start()
    waiting.wait()
    assert (waiting.stdout, "failover" in waiting.stderr) == ("n1\n", False)


def test_a_cursor_in_a_recording_whose_id_has_gone_to_another_skips_nothing(pair, scratch):
    a, b, cursor = pair.a, pair.b, scratch / "cursor"
    record(a, "m\n")
    pair.cut_off_standby()
    record(a, "other\n", stream=7)
    record(a, "lost\n")
    record(a, "lost too\n")
    assert sub(a, cursor, "--count", 3).stdout == "m\nlost\nlost too\n"
    old = as_version_1(a, cursor)
    pair.fail_over()
    record(b, "x\n")
    record(b, "other\n", stream=7)
    told = "ahead of a failover.* has read recording 2 to position 64, and this server never had"
    assert re.search(f"{told}.*--skip-purged", sub(b, cursor, status=1).stderr)

    record(b, "y\n")
    record(b, "z\n")
    going_on = sub(b, cursor, "--skip-purged", "--count", 2)
    assert going_on.stdout == "x\ny\n"
    assert len(re.findall(told, going_on.stderr)) == 1
    assert sub(b, cursor, "--count", 1).stdout == "z\n"

    assert "from the stream's start" in sub(b, old, status=1).stderr
    assert sub(b, old, "--skip-purged", "--count", 4).stdout == "m\nx\ny\nz\n"
