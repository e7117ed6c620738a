"""A standby has all that its primary has, whatever happens to either."""

import json
import shutil
import signal

import pytest

from harness import Server, longeron, udp_channel, wait_for
from harness.pair import (
    await_caught_up,
    await_same_archive,
    await_same_catalog,
    follow,
    start_standby,
)
from harness.small_disk import SmallDisk
from harness.wall_clock import WallClock
from system.cli.support import (
    BINARY,
    FRAME,
    IPC,
    SEGMENT,
    THREE_SEGMENTS,
    await_recorded,
    extend,
    framed,
    numbered_lines,
    random_messages,
    record,
)


@pytest.fixture
def standby(serve, server):
    return start_standby(serve, server)


def test_it_gets_old_recordings_new_ones_and_every_change(serve, server):
    record(server, 1, "purged\n")
    record(server, 2, framed(random_messages(300, 20_000)), *BINARY)
    server.run("purge", 0)
    standby = start_standby(serve, server)
    await_same_archive(server, standby)

    record(server, 3, numbered_lines(THREE_SEGMENTS))
    record(server, 4, numbered_lines(100))
    await_same_catalog(server, standby)
    server.run("truncate", 3, 50 * FRAME)
    extend(server, 3, "other\n" * 60)
    server.run("purge", 2, "--before", SEGMENT)
    server.run("purge", 1)
    assert [entry["id"] for entry in await_same_archive(server, standby)] == [2, 3]
    assert not (standby.archive_dir / "longeron/set-aside").exists()
    standby.stop()
    standby.processes.run(longeron("verify", "--archive-dir", standby.archive_dir))


def test_a_reader_follows_a_live_recording_there(server, standby):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(1))
    await_recorded(standby, 1, FRAME)
    reader = standby.spawn("replay", 0, "--follow")
    reader.wait_for_output("message 0")
    writer.write(numbered_lines(THREE_SEGMENTS, first=1))
    writer.close_input()
    reader.wait()
    assert reader.stdout == numbered_lines(THREE_SEGMENTS + 1)


def test_it_refuses_changes_and_names_the_primary(server, standby):
    record(server, 1, numbered_lines(10))
    await_same_catalog(server, standby)
    for command in (
        ["pub", IPC, 1, "--record"],
        ["record", IPC, 1],
        ["truncate", 0, FRAME],
        ["purge", 0],
        ["replicate", 0, "--source", server.control_endpoint],
    ):
        refusal = standby.run(*command, input="x\n", status=1).stderr
        assert f"use its primary, at {server.control_endpoint}" in refusal
    await_same_archive(server, standby)


@pytest.mark.parametrize("end", [Server.stop, Server.kill])
def test_it_resumes_after_its_own_restart(server, standby, end):
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(THREE_SEGMENTS))
    await_recorded(standby, 1, THREE_SEGMENTS * FRAME)
    end(standby)
    writer.write(numbered_lines(10))
    await_recorded(server, 1, (THREE_SEGMENTS + 10) * FRAME)
    record(server, 2, numbered_lines(5))
    assert await_caught_up(standby.start()) == 15 * FRAME
    writer.write(numbered_lines(10))
    writer.close_input()
    writer.wait()
    assert [entry["gaps"] for entry in await_same_archive(server, standby)] == [[], []]


@pytest.mark.parametrize("end", [Server.stop, Server.kill])
def test_it_resumes_after_the_primarys_restart(server, standby, end):
    server.run("record", IPC, 1)
    writer = server.spawn("pub", IPC, 1)
    writer.write(numbered_lines(100))
    await_recorded(standby, 1, 100 * FRAME)
    end(server)
    writer.kill()
    server.start()
    server.run("pub", IPC, 1, input=numbered_lines(10))
    wait_for(lambda: [entry["state"] for entry in server.json("list")] == ["stopped"] * 2)
    await_same_archive(server, standby)

    def gaps(of):
        return of.run("gaps", "--json", status=None).stdout

    wait_for(lambda: gaps(standby) == gaps(server), "the same gaps")


def test_its_directory_stays_a_standbys_without_the_flag(server, standby):
    standby.stop()
    del standby.settings["longeron.standby.of"]
    record(server, 1, numbered_lines(10))
    await_caught_up(standby.start())
    assert "is a standby" in standby.run("record", IPC, 1, status=1).stderr


def test_publishers_go_on_while_it_stands_still(server, standby):
    standby.process.signal(signal.SIGSTOP)
    record(server, 1, framed([bytes(30_000)] * 1000), *BINARY)
    standby.process.signal(signal.SIGCONT)
    assert await_same_catalog(server, standby)[0]["stop_position"] > 30_000_000


def test_it_follows_a_stream_from_the_network_with_its_times(serve, server, standby, scratch):
    clock = WallClock(scratch)
    clock.put_out_by(-3600)
    standby.stop()
    standby.env = clock.env
    await_caught_up(standby.start())
    channel = udp_channel()
    server.run("record", channel, 1, "--remote")
    serve("--only", "driver").run("pub", channel, 1, input=numbered_lines(1000))
    wait_for(lambda: [entry["state"] for entry in server.json("list")] == ["stopped"])
    await_same_archive(server, standby)
    last = json.loads(server.run("replay", 0, "--last", 1, "--format", "json").stdout)
    seek = ["replay", "--stream", 1, "--since", last["time"]]
    assert standby.run(*seek, status=None).stdout == server.run(*seek, status=None).stdout != ""


def test_it_logs_in_like_any_client(serve, processes, scratch):
    users, login = scratch / "users", scratch / "login"
    for role in "read", "admin":
        add = longeron("add-user", role, "--role", role, "--credentials-file", users)
        processes.run(add, input="horse battery\n")
    primary = serve("--credentials-file", users)
    settings = {"longeron.standby.of": primary.control_endpoint}
    standby = serve(settings=settings)
    standby.process.wait_for_output("give this server --login-file")
    standby.stop()

    standby.arguments = ["--login-file", login]
    login.write_text("read:horse battery\n")
    standby.start().process.wait_for_output("the role admin")
    standby.stop()
    login.write_bytes(b"\xef\xbb\xbfadmin:horse battery\r\n")
    await_caught_up(standby.start())
    assert "horse" not in standby.process.stderr + primary.process.stderr


def test_it_refuses_to_follow_with_another_archives_directory(serve, server):
    record(server, 1, "mine\n")
    other = serve()
    record(other, 1, "theirs\n")
    other.stop()
    follow(other, server).start().process.wait_for_output("holds another archive")
    assert other.run("replay", 0).stdout == "theirs\n"

    other.stop()
    del other.settings["longeron.standby.of"]
    assert record(other.start(), 1, "more\n")["id"] == 1


def test_it_begins_from_a_copy_of_the_primarys_directory(serve, server, scratch):
    record(server, 1, numbered_lines(THREE_SEGMENTS))
    server.stop()
    shutil.copytree(server.archive_dir, scratch / "copy")
    record(server.start(), 1, numbered_lines(10))
    standby = start_standby(serve, server, archive_dir=scratch / "copy")
    assert await_caught_up(standby) == 10 * FRAME
    await_same_archive(server, standby)


def test_a_primary_that_has_lost_its_disk_does_not_empty_it(server, standby):
    record(server, 1, numbered_lines(10))
    await_same_catalog(server, standby)
    server.stop()
    shutil.rmtree(server.archive_dir)
    server.start()
    standby.process.wait_for_output("holds another archive")
    assert standby.run("replay", 0).stdout == numbered_lines(10)


def test_a_second_standby_is_refused(serve, server, standby):
    second = serve(settings={"longeron.standby.of": server.control_endpoint})
    second.process.wait_for_output("an archive has one standby")
    record(server, 1, numbered_lines(10))
    await_same_archive(server, standby)
    standby.stop()
    await_caught_up(second)


def test_it_goes_on_once_its_disk_has_room_again(serve, processes, server):
    disk = SmallDisk(processes)
    standby = start_standby(serve, server, archive_dir=disk.path / "archive", prefix=disk.prefix)
    writer = server.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(10))
    await_recorded(standby, 1, 10 * FRAME)
    disk.fill()
    writer.write(numbered_lines(THREE_SEGMENTS))
    record(server, 2, numbered_lines(10))
    standby.process.wait_for_output("cannot copy recording")
    disk.make_room()
    writer.close_input()
    writer.wait()
    assert [entry["gaps"] for entry in await_same_archive(server, standby)] == [[], []]


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--standby-of", "no port"], "--standby-of"),
        (["--standby-of", "localhost:1", "--sync", "never"], "another --sync"),
        (["--standby-of", "localhost:1", "--login-file", "/no/such/file"], "the login file"),
    ],
)
def test_bad_settings_are_refused_at_the_start(processes, shm, flags, remedy):
    assert remedy in processes.run(Server(processes, shm, *flags).serve_command(), status=1).stderr
