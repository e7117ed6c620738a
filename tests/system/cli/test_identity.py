"""A position is not an identity: copies and cursors find out when other messages lie there."""

import shutil
import signal
from datetime import datetime

import pytest

from harness import wait_for
from system.cli.support import IPC, extend, numbered_lines, record

FRAME = 64  # What each of the numbered lines takes.
each_length = pytest.mark.parametrize("added", [20, 50, 80], ids=["shorter", "as long", "longer"])


def other_lines(count):
    return numbered_lines(count, first=50).replace("message", "another")


def rewrite(server, lines):
    """Gives recording 0 these lines after its first 50."""
    wait_for(lambda: server.run("truncate", 0, 50 * FRAME, status=None).returncode == 0)
    extend(server, 0, lines)


# ---- Copies ----


@each_length
@pytest.mark.parametrize("rewritten", ["source", "copy"])
def test_a_copy_that_has_parted_from_its_source_is_not_continued(serve, added, rewritten):
    source, standby = serve(), serve()
    replicate = ["replicate", 0, "--source", source.control_endpoint]
    record(source, 1, numbered_lines(100))
    standby.run(*replicate)
    rewrite(source if rewritten == "source" else standby, other_lines(added))
    before = standby.run("replay", 0).stdout

    assert "truncate" in standby.run(*replicate, status=1).stderr
    assert standby.run("replay", 0).stdout == before
    standby.run("truncate", 0, 50 * FRAME)
    standby.run(*replicate)
    assert standby.run("replay", 0).stdout == source.run("replay", 0).stdout


def test_a_following_copy_says_where_its_source_was_rewritten(serve):
    source, standby = serve(), serve()
    record(source, 1, numbered_lines(100))
    follower = standby.spawn("replicate", 0, "--source", source.control_endpoint, "--follow")
    wait_for(lambda: [r["stop_position"] for r in standby.json("list")] == [100 * FRAME])
    follower.signal(signal.SIGSTOP)
    rewrite(source, other_lines(80))
    follower.signal(signal.SIGCONT)
    follower.wait(1)
    assert f"from position {50 * FRAME} on" in follower.stderr
    assert standby.run("replay", 0).stdout == numbered_lines(100)


def test_a_source_that_was_cut_and_given_the_same_messages_is_followed(serve):
    source, standby = serve(), serve()
    replicate = ["replicate", 0, "--source", source.control_endpoint]
    record(source, 1, numbered_lines(100))
    standby.run(*replicate)
    rewrite(source, numbered_lines(80, first=50))
    standby.run(*replicate)
    assert standby.run("replay", 0).stdout == numbered_lines(130)


@pytest.mark.parametrize("is_rewritten", [False, True], ids=["same run", "rewritten"])
def test_a_copy_of_what_its_source_has_purged_goes_on_only_by_its_run(serve, is_rewritten):
    segment = 1 << 20
    count = segment // FRAME + 10
    source, standby = serve(), serve()
    replicate = ["replicate", 0, "--source", source.control_endpoint]
    record(source, 1, numbered_lines(count))
    standby.run(*replicate)
    standby.run("truncate", 0, segment)
    if is_rewritten:
        rewrite(source, other_lines(count))
    wait_for(lambda: source.run("purge", 0, "--before", segment, status=None).returncode == 0)

    result = standby.run(*replicate, status=int(is_rewritten))
    assert ("new recording" in result.stderr) == is_rewritten
    assert standby.run("replay", 0).stdout == numbered_lines(count - 10 * is_rewritten)


# ---- Cursors ----


@pytest.fixture
def sub(scratch):
    return ["sub", IPC, 1, "--cursor", scratch / "cursor"]


@each_length
def test_a_cursor_finds_that_its_messages_were_replaced(server, sub, added):
    record(server, 1, numbered_lines(100))
    server.run(*sub, "--count", 100)
    rewrite(server, other_lines(added))
    refused = server.run(*sub, status=1)
    assert refused.stdout == ""
    assert f"has other messages from position {50 * FRAME} on" in refused.stderr
    assert server.run(*sub, "--skip-purged", "--count", added).stdout == other_lines(added)


def test_though_all_that_it_read_has_been_purged_since(server, sub):
    segment = 1 << 20
    count = segment // FRAME
    record(server, 1, numbered_lines(count))
    server.run(*sub, "--count", count)
    rewrite(server, other_lines(count))
    wait_for(lambda: server.run("purge", 0, "--before", segment, status=None).returncode == 0)
    assert "cut back" in server.run(*sub, "--count", 1, status=1).stderr


def test_though_the_last_of_them_is_the_same(server, sub):
    record(server, 1, numbered_lines(100))
    server.run(*sub, "--count", 100)
    rewrite(server, other_lines(49) + numbered_lines(5, first=99))
    assert "cut back" in server.run(*sub, status=1).stderr


def test_or_the_index_has_gone(server, sub):
    record(server, 1, numbered_lines(100))
    server.run(*sub, "--count", 90)
    shutil.copy(sub[-1], f"{sub[-1]}.kept")
    server.stop()
    (server.archive_dir / "longeron/0.index").unlink()
    assert server.start().run(*sub, "--count", 1).stdout == numbered_lines(1, first=90)

    shutil.copy(f"{sub[-1]}.kept", sub[-1])
    rewrite(server, other_lines(80))
    server.stop()
    (server.archive_dir / "longeron/0.index").unlink()
    assert "cut back" in server.start().run(*sub, status=1).stderr


def test_a_cursor_below_the_cut_reads_on(server, sub):
    record(server, 1, numbered_lines(100))
    server.run(*sub, "--count", 50)
    rewrite(server, other_lines(5))
    assert server.run(*sub, "--count", 5).stdout == other_lines(5)


@each_length
@pytest.mark.parametrize("later", [0, 1], ids=["its last", "an earlier one"])
def test_a_running_reader_finds_that_a_recording_was_rewritten(server, added, later):
    record(server, 1, numbered_lines(100))
    for _ in range(later):
        record(server, 1, "later\n")
    reader = server.spawn("sub", IPC, 1, "--from-start")
    reader.wait_for_output("^later$" if later else "^message 99$")
    rewrite(server, other_lines(added))
    reader.wait(1)
    assert "another" not in reader.stdout
    assert "cut back" in reader.stderr


def test_a_cursor_sees_earlier_recordings_grow_and_repeats_nothing(server, sub):
    for lines in "a1\n", "", "c1\n":
        record(server, 1, lines)
    assert server.run(*sub, "--count", 2).stdout == "a1\nc1\n"
    extend(server, 0, "a2\n")
    extend(server, 1, "b1\n")
    assert server.run(*sub, "--count", 1).stdout == "a2\n"
    assert server.run(*sub, "--count", 1).stdout == "b1\n"
    extend(server, 0, "a3\n")
    assert server.run(*sub, "--count", 1).stdout == "a3\n"
    record(server, 1, "d1\n")
    assert server.run(*sub, "--count", 1).stdout == "d1\n"


def test_so_does_a_cursor_of_version_1(server, sub):
    record(server, 1, "a1\n")
    began = datetime.fromisoformat(record(server, 1, "b1\n")["start_time"])
    server.run(*sub, "--count", 2)
    owner = sub[-1].read_text().splitlines()[2]
    place = f"{1:019} {FRAME:019} {round(began.timestamp() * 1000):019}"
    sub[-1].write_text(f"longeron-cursor 1\n{place}\n{owner}\n")
    extend(server, 0, "a2\n")
    assert server.run(*sub, "--count", 1).stdout == "a2\n"
    record(server, 1, "c1\n")
    assert server.run(*sub, "--count", 1).stdout == "c1\n"


def test_what_grew_and_was_purged_while_the_reader_was_away_is_a_gap(server, sub):
    record(server, 1, "a1\n")
    record(server, 1, "b1\n")
    server.run(*sub, "--count", 2)
    extend(server, 0, "a2\n")
    server.run("purge", 0)
    assert "positions 64 to 128 of recording 0" in server.run(*sub, status=1).stderr
