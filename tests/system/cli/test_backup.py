"""`longeron backup` makes an ordinary archive directory, and keeps it up to date."""

import json
import shutil
import signal
import tarfile

import pytest

from harness import REPOSITORY, longeron, wait_for
from harness.pair import await_same_archive, messages, start_standby
from harness.small_disk import SmallDisk
from system.cli.support import (
    BINARY,
    FRAME,
    IPC,
    SEGMENT,
    THREE_SEGMENTS,
    Terminal,
    await_recorded,
    extend,
    framed,
    numbered_lines,
    random_messages,
    record,
)


def back_up(server, target, *flags, **options):
    return json.loads(server.run("backup", target, "--json", *flags, **options).stdout)


def listed(server, directory):
    return server.json("list", "--archive-dir", directory)


def verify(processes, directory):
    processes.run(longeron("verify", "--archive-dir", directory))


def assert_same(server, target):
    assert listed(server, target) == server.json("list")
    assert messages(server, "--archive-dir", target) == messages(server)
    verify(server.processes, target)


def flags_for(way, server):
    return {
        "local": [],
        "remote": ["--archive", server.control_endpoint],
        "files": ["--archive-dir", server.archive_dir],
    }[way]


@pytest.mark.parametrize("way", ["local", "remote", "files"])
def test_it_has_the_same_ids_times_and_gaps_and_later_copies_only_what_is_new(server, scratch, way):
    record(server, 1, "gone\n")
    record(server, 2, framed(random_messages(300, 20_000)), *BINARY)
    record(server, 3, numbered_lines(100))
    record(server, 4, "gone too\n")
    server.run("purge", 0)
    server.run("purge", 3)
    server.run("truncate", 2, 50 * FRAME)
    flags = flags_for(way, server)

    assert back_up(server, scratch, *flags)["recordings"] == 2
    assert_same(server, scratch)
    assert back_up(server, scratch, *flags)["copied_bytes"] == 0

    extend(server, 2, numbered_lines(7))
    assert record(server, 5, numbered_lines(10))["id"] == 4
    assert back_up(server, scratch, *flags)["copied_bytes"] == 17 * FRAME
    assert_same(server, scratch)


@pytest.mark.parametrize("way", ["local", "files"])
def test_an_active_recording_is_copied_as_far_as_it_has_got(server, scratch, way):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(10))
    await_recorded(server, 1, 10 * FRAME)
    back_up(server, scratch, *flags_for(way, server))
    [entry] = listed(server, scratch)
    assert entry["stop_position"] == 10 * FRAME
    assert [(gap["cause"], gap["from_position"]) for gap in entry["gaps"]] == [("not-copied", 640)]
    verify(server.processes, scratch)

    writer.write(numbered_lines(5, first=10))
    writer.close_input()
    writer.wait()
    assert back_up(server, scratch, *flags_for(way, server))["copied_bytes"] == 5 * FRAME
    assert_same(server, scratch)


def test_it_is_of_one_moment_while_recording_goes_on(server, processes, scratch):
    lines = processes.start(["yes", "tick"], stdout=-1)
    writer = server.spawn("pub", IPC, 1, "--record", stdin=lines.popen.stdout)
    await_recorded(server, 1, SEGMENT)
    done = back_up(server, scratch)
    lines.kill()
    lines.popen.stdout.close()
    writer.wait()
    [entry] = listed(server, scratch)
    last = server.run("replay", 0, "--last", 1, "--format", "json", "--archive-dir", scratch,
                      status=None)  # fmt: skip
    assert json.loads(last.stdout)["position"] == entry["stop_position"]
    assert json.loads(last.stdout)["time"][:23] <= done["time"][:23]
    verify(processes, scratch)


def test_restoring_is_starting_a_server_on_it(serve, server, scratch):
    record(server, 1, numbered_lines(10))
    record(server, 1, "purged\n")
    server.run("purge", 1)
    server.run("record", IPC, 2)
    done = back_up(server, scratch / "backup")
    restored = serve(archive_dir=scratch / "backup")
    assert "restored from the backup of" in restored.process.stderr
    assert messages(restored) == messages(server)
    assert [s["stream_id"] for s in restored.json("record", "--list")] == [2]
    assert record(restored, 1, "new\n")["id"] == 2
    gaps = json.loads(restored.run("gaps", "--stream", 1, "--json", status=1).stdout)
    assert [(gap["cause"], gap["since"]) for gap in gaps] == [("not-copied", done["time"])]

    restored.stop()
    refusal = server.run("backup", scratch / "backup", status=1).stderr
    assert "a server has run on" in refusal


def test_a_standby_begins_from_a_backup(serve, server, scratch):
    record(server, 1, numbered_lines(THREE_SEGMENTS))
    back_up(server, scratch)
    record(server, 1, numbered_lines(10))
    standby = start_standby(serve, server, archive_dir=scratch)
    assert "having copied 640 B" in standby.process.stderr
    await_same_archive(server, standby)


def test_a_standby_can_be_backed_up_and_then_its_primary(serve, server, scratch):
    record(server, 1, numbered_lines(10))
    back_up(start_standby(serve, server), scratch)
    assert_same(server, scratch)
    assert back_up(server, scratch)["copied_bytes"] == 0


def test_it_deletes_only_when_asked(server, scratch):
    record(server, 1, numbered_lines(THREE_SEGMENTS))
    record(server, 2, "old\n")
    back_up(server, scratch)
    before = messages(server)
    server.run("purge", 0, "--before", SEGMENT)
    server.run("purge", 1)

    back_up(server, scratch)
    assert messages(server, "--archive-dir", scratch) == before

    assert back_up(server, scratch, "--prune")["deleted_recordings"] == 1
    assert_same(server, scratch)


def test_what_was_truncated_is_set_aside(server, scratch):
    record(server, 1, numbered_lines(100))
    back_up(server, scratch)
    server.run("truncate", 0, 50 * FRAME)
    extend(server, 0, "other\n" * 60)
    assert back_up(server, scratch)["set_aside_bytes"] == 50 * FRAME
    assert_same(server, scratch)
    kept = b"".join(path.read_bytes() for path in (scratch / "longeron/set-aside").rglob("*.rec*"))
    assert b"message 50" in kept
    assert b"message 99" in kept


def test_what_the_archive_dropped_between_two_runs_is_a_gap(server, scratch):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(10))
    await_recorded(server, 1, 10 * FRAME)
    back_up(server, scratch)
    writer.write(numbered_lines(THREE_SEGMENTS))
    writer.close_input()
    writer.wait()
    server.run("purge", 0, "--before", 2 * SEGMENT)

    assert "new gaps" in server.run("backup", scratch, status=1).stderr
    [gap] = listed(server, scratch)[0]["gaps"]
    assert (gap["known"], gap["from_position"], gap["to_position"]) == (True, 640, 2 * SEGMENT)
    cut_short = server.run("replay", 0, "--archive-dir", scratch, status=1)
    assert cut_short.stdout == numbered_lines(10)
    back_up(server, scratch)


def test_damage_is_not_copied_as_good(server, scratch):
    record(server, 1, numbered_lines(THREE_SEGMENTS))
    with (server.archive_dir / f"0-{SEGMENT}.rec").open("r+b") as segment:
        segment.seek(100_000 * 64 % SEGMENT + 33)
        segment.write(b"XXXX")
    assert "new gaps" in server.run("backup", scratch, status=1).stderr
    done = server.run("replay", 0, "--skip-gaps", "--archive-dir", scratch, status=None)
    assert "XXXX" not in done.stdout
    assert done.stdout.endswith(numbered_lines(1000, first=THREE_SEGMENTS - 1000))
    assert listed(server, scratch)[0]["gaps"][0]["known"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_one_that_is_cut_off_leaves_the_last_one_usable(server, scratch, how):
    record(server, 1, numbered_lines(100))
    back_up(server, scratch)
    before = messages(server)
    record(server, 2, framed([bytes(30_000)] * 2000), *BINARY)

    cut_off = server.spawn("backup", scratch)
    wait_for(lambda: (scratch / f"1-{SEGMENT}.rec").exists(), "a second segment")
    cut_off.signal(how)
    cut_off.wait(status=None)
    assert server.run("replay", 0, "--format", "json", "--archive-dir", scratch).stdout == before[0]

    back_up(server, scratch)
    assert listed(server, scratch) == server.json("list")
    verify(server.processes, scratch)


def test_a_full_disk_is_told_and_the_last_backup_stays(server, processes):
    disk = SmallDisk(processes, "16m")

    def run(*arguments, **options):
        return processes.run([*disk.prefix, *server.command(*arguments)], **options)

    record(server, 1, numbered_lines(100))
    run("backup", disk.path / "backup")
    record(server, 2, numbered_lines(THREE_SEGMENTS))
    disk.fill()
    assert "room" in run("backup", disk.path / "backup", status=1).stderr
    assert run("replay", 0, "--archive-dir", disk.path / "backup").stdout == numbered_lines(100)
    disk.make_room()
    run("backup", disk.path / "backup")
    assert run("replay", 1, "--archive-dir", disk.path / "backup").stdout.count("\n") == 40_000


def test_it_refuses_a_directory_that_holds_another_archive(serve, server, scratch):
    other = serve()
    record(server, 1, "mine\n")
    record(other, 1, "theirs\n")
    back_up(other, scratch)
    assert "another archive" in server.run("backup", scratch, status=1).stderr
    assert_same(other, scratch)
    assert "is using" in server.run("backup", other.archive_dir, status=1).stderr
    assert "is using" in server.run("backup", server.archive_dir, status=1).stderr


def test_a_copy_of_a_backup_is_a_backup(server, scratch):
    record(server, 1, numbered_lines(10))
    back_up(server, scratch / "first")
    shutil.copytree(scratch / "first", scratch / "second")
    record(server, 1, numbered_lines(5))
    assert back_up(server, scratch / "second")["copied_bytes"] == 5 * FRAME
    assert_same(server, scratch / "second")


def test_what_a_release_stored_is_backed_up_with_or_without_a_server(serve, server, scratch):
    with tarfile.open(REPOSITORY / "tests" / "released" / "version-1.tar.gz") as archive:
        archive.extractall(scratch)
    back_up(server, scratch / "backup", "--archive-dir", scratch / "served")
    upgraded = serve(archive_dir=scratch / "served")
    assert back_up(upgraded, scratch / "backup")["copied_bytes"] == 0
    assert_same(upgraded, scratch / "backup")


def test_it_shows_progress_on_a_terminal(server, processes, scratch):
    record(server, 1, numbered_lines(THREE_SEGMENTS))
    with Terminal(processes, server.command("backup", scratch), "stdout", "stderr") as terminal:
        terminal.await_text("Copying")
        terminal.await_text("has 1 recording, as of")
        terminal.process.wait()
