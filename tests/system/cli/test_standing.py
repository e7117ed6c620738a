"""A standing recording lasts, and heals what it can, with nobody's help."""

import datetime
import json
import shutil
import signal
import socket
import time

import pytest

from harness import Server, free_port, longeron, udp_channel, wait_for
from harness.small_disk import SmallDisk
from system.cli.support import IPC, await_recorded, numbered_lines, recordings
from system.monitor.situations import HTTP, PATIENT
from system.monitor.test_http import metric

FRAME = 64  # What each of the numbered lines takes.
SUB_POS, PUB_POS = 4, 12
QUICK_TIMEOUTS = {
    "aeron.image.liveness.timeout": "1s",
    "aeron.publication.connection.timeout": "1s",
}


def standing(server):
    return server.json("record", "--list")


def await_state(server, state):
    return wait_for(lambda: [s for s in standing(server) if s["state"] == state], state)[0]


def replayed(server, stream):
    return "".join(server.run("replay", r["id"]).stdout for r in recordings(server, stream))


def await_stopped(server, stream, count):
    def stopped():
        found = recordings(server, stream)
        return len(found) == count and all(r["state"] == "stopped" for r in found) and found

    return wait_for(stopped, f"{count} stopped recordings")


def gaps(server):
    done = server.run("gaps", "--json", status=None)
    found = json.loads(done.stdout)
    assert done.returncode == (1 if found else 0)
    return found


def findings(server):
    done = server.run("doctor", "--json", status=None)
    return {finding["kind"]: finding["problem"] for finding in json.loads(done.stdout)}


# ---- Lasting ----


@pytest.mark.parametrize("end", [Server.stop, Server.kill])
def test_it_lasts_until_it_is_stopped(server, end):
    server.run("record", IPC, 1)
    server.run("record", IPC, 1)
    assert [(s["state"], s["last_data_time"]) for s in standing(server)] == [("waiting", None)]
    server.run("pub", IPC, 1, input=numbered_lines(10))
    await_stopped(server, 1, 1)
    assert standing(server)[0]["last_data_time"]

    end(server)
    server.start()
    assert standing(server)[0]["last_data_time"]
    server.run("pub", IPC, 1, input=numbered_lines(10, first=10))
    await_stopped(server, 1, 2)
    assert replayed(server, 1) == numbered_lines(20)
    assert gaps(server) == []

    server.run("record", IPC, 1, "--stop")
    end(server)
    server.start()
    assert standing(server) == []
    assert "is not being recorded" in server.run("record", IPC, 1, "--stop", status=1).stderr


def test_a_crash_that_takes_shared_memory_too_leaves_a_possible_gap(server):
    server.run("record", IPC, 1)
    server.kill()
    shutil.rmtree(server.dir)
    server.start()
    assert [(gap["cause"], gap["known"]) for gap in gaps(server)] == [("not-listening", False)]


def test_an_archive_that_stood_still_was_not_listening_meanwhile(serve):
    driver = serve("--only", "driver", settings={"aeron.client.liveness.timeout": "3s"})
    archive = serve("--only", "archive", "--record", f"{IPC} 1", dir=driver.dir)
    archive.process.signal(signal.SIGSTOP)
    wait_for(lambda: "has been silent" in driver.process.stderr)
    missed = datetime.datetime.now(datetime.UTC)
    wait_for(lambda: time.time() > missed.timestamp() + 0.01, "a later millisecond")
    archive.process.signal(signal.SIGCONT)
    archive.process.wait(status=1)
    archive.start()
    assert "not-listening" in driver.run("gaps", "--until", missed.isoformat(), status=1).stdout


def test_a_stream_that_nothing_records_is_not_called_complete(server):
    server.run("record", IPC, 1)
    server.run("gaps", "--stream", 1)
    assert "has no recording" in server.run("gaps", "--stream", 2, status=1).stderr


def test_the_other_side_of_a_stream_is_refused(server):
    channel = udp_channel()
    server.run("record", channel, 1, "--remote")
    assert "stop that first" in server.run("record", channel, 1, status=1).stderr
    assert [s["remote"] for s in standing(server)] == [True]


def test_a_request_that_cannot_be_met_leaves_nothing_behind(server):
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", port := free_port()))
        server.run("record", f"aeron:udp?endpoint=127.0.0.1:{port}", 1, "--remote", status=1)
    assert standing(server) == []
    assert gaps(server) == []


def test_a_damaged_file_is_named_and_costs_no_other(server):
    server.run("record", IPC, 1)
    server.run("record", IPC, 2)
    server.stop()
    [file] = server.archive_dir.glob("longeron/standing/1_*")
    file.write_text(file.read_text().replace(" 1\n", " 3\n"))
    server.start()
    assert f"{file.name} is damaged" in server.process.stderr
    assert [s["stream_id"] for s in standing(server)] == [2]
    assert "standing-file" in findings(server)


# ---- Settings ----


def test_the_settings_declare_them(serve, scratch):
    channel = udp_channel()
    file = scratch / "longeron.properties"
    file.write_text(f"longeron.record.ticks = {channel}  1 remote\r\n")
    server = serve(
        file, "--record", f"{IPC} 2", "--record", f"{IPC} 3", env={"LONGERON_RECORD_A": f"{IPC} 4"}
    )
    assert {s["stream_id"]: (s["setting"], s["remote"]) for s in standing(server)} == {
        1: ("longeron.record.ticks", True),
        2: ("--record", False),
        3: ("--record", False),
        4: ("LONGERON_RECORD_A", False),
    }
    server.run("record", channel, 1, "--remote")
    assert "longeron.record.ticks" in server.run("record", channel, 1, "--stop", status=1).stderr

    server.stop()
    file.write_text("")
    server.start()
    assert sorted(s["stream_id"] for s in standing(server)) == [2, 3, 4]
    assert len(list(server.archive_dir.glob("longeron/standing/*"))) == 3
    assert all(gap["until"] for gap in gaps(server))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (IPC, "lacks a channel or a stream id"),
        (f"{IPC} one", "not a stream id"),
        (f"{IPC} 1 remot", "not a stream id"),
        (f"{IPC} 4294967296", "not a stream id"),
        (f'"{IPC}" 1', "quotes"),
        ("udp://host:1 1", "udp://host:1"),
        ("aeron:udp 1 remote", "needs an address"),
        ("aeron:udp?endpoint=localhost 1 remote", "endpoint"),
        ("aeron:udp?endpoint=localhost:1|gtag=high 1 remote", "gtag"),
        ("", "lacks a channel"),
    ],
)
def test_a_bad_one_stops_the_start_and_is_named(processes, shm, scratch, value, words):
    command = longeron("serve", "--dir", shm, "--archive-dir", scratch / "archive")
    said = processes.run([*command, f"-Dlongeron.record.ticks={value}"], status=2).stderr
    assert "longeron.record.ticks" in said
    assert words in said


def test_one_whose_port_is_taken_is_tried_until_it_is_free(serve):
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", port := free_port()))
        channel = f"aeron:udp?endpoint=127.0.0.1:{port}"
        server = serve(*HTTP, "--record", f"{channel} 1 remote")
        assert str(port) in await_state(server, "retrying")["problem"]
        assert str(port) in findings(server)["not-listening"]
        assert metric(server, "standing_state", 'state="retrying"') == [1]
    await_state(server, "waiting")
    server.run("pub", channel, 1, input=numbered_lines(5))
    await_recorded(server, 1, 5 * FRAME)
    assert [gap["cause"] for gap in gaps(server)] == ["not-listening"]


# ---- Beside a client's request ----


def test_a_request_for_its_stream_shares_its_recording(server):
    server.run("record", IPC, 1)
    server.run("pub", IPC, 1, "--record", input=numbered_lines(1000))
    await_stopped(server, 1, 1)
    assert replayed(server, 1) == numbered_lines(1000)
    assert gaps(server) == []


def test_a_request_that_shared_it_goes_on_after_its_stop(server):
    server.run("record", IPC, 1)
    sharing, other = server.spawn("pub", IPC, 1, "--record"), server.spawn("pub", IPC, 1)
    sharing.write("shared\n")
    other.write("one\ntwo\n")

    def ends():
        return sorted((r["recorded_position"] // FRAME, r["state"]) for r in recordings(server, 1))

    wait_for(lambda: ends() == [(1, "active"), (2, "active")])
    server.run("record", IPC, 1, "--stop")
    assert standing(server) == []
    assert "not being recorded" in server.run("record", IPC, 1, "--stop", status=1).stderr
    other.write(numbered_lines(20_000))  # It is not held back.
    sharing.write(numbered_lines(20_000))
    wait_for(lambda: ends() == [(2, "stopped"), (20_001, "active")])
    wait_for(lambda: sum(c["value"] > 20_000 * FRAME for c in server.counters(SUB_POS)) == 2)

    server.run("record", IPC, 1)
    for publisher in sharing, other:
        publisher.write("last\n")
        publisher.close_input()
        publisher.wait()
    wait_for(lambda: ends() == [(2, "stopped"), (20_002, "stopped"), (20_003, "stopped")])
    assert [(g["cause"], g["from_position"]) for g in gaps(server)] == [
        ("not-listening", 2 * FRAME)
    ]


def test_it_leaves_a_session_to_the_request_that_had_it_first(server):
    publisher = server.spawn("pub", IPC, 1, "--record")
    publisher.write(numbered_lines(10))
    await_recorded(server, 1, 10 * FRAME)
    server.run("record", IPC, 1)
    publisher.write(numbered_lines(20_000, first=10))
    publisher.close_input()
    publisher.wait()
    await_state(server, "waiting")
    assert replayed(server, 1) == numbered_lines(20_010)


# ---- A full disk ----


@pytest.fixture
def disk(processes):
    return SmallDisk(processes)


def on_small_disk(serve, disk, *flags, **options):
    settings = {**PATIENT, "aeron.archive.low.storage.space.threshold": 0}
    options.update(archive_dir=disk.path / "archive", prefix=disk.prefix, settings=settings)
    return serve(*flags, **options)


@pytest.mark.parametrize("sync", ["interval", "always"])
def test_a_full_disk_pauses_it_and_costs_nothing(serve, disk, sync):
    server = on_small_disk(serve, disk, *HTTP, "--sync", sync, "--record", f"{IPC} 1")
    server.run("pub", IPC, 1, input=numbered_lines(1))
    await_stopped(server, 1, 1)
    publisher = server.spawn("pub", IPC, 1)
    publisher.write(numbered_lines(1, first=1))
    wait_for(lambda: [r["recorded_position"] for r in recordings(server, 1)] == [FRAME] * 2)
    disk.fill()
    publisher.write(numbered_lines(3998, first=2))
    publisher.close_input()
    late = server.spawn("pub", IPC, 1, "--record", input="late\n")

    assert "No space" in await_state(server, "disk-full")["problem"]
    wait_for(lambda: "No space" in findings(server).get("paused-recording", ""))
    assert metric(server, "standing_state", 'state="disk-full"') == [1]
    assert "holds its publisher back" in server.process.stderr

    disk.make_room()
    publisher.wait()
    late.wait()
    await_stopped(server, 1, 3)
    assert replayed(server, 1) == numbered_lines(4000) + "late\n"
    assert await_state(server, "waiting")["problem"] is None
    assert gaps(server) == []


def test_a_setting_prefers_a_gap_to_a_held_publisher(serve, disk):
    server = on_small_disk(serve, disk, "--when-disk-full", "drop", "--record", f"{IPC} 1")
    publisher = server.spawn("pub", IPC, 1)
    publisher.write(numbered_lines(1))
    await_recorded(server, 1, FRAME)
    disk.fill()
    publisher.write(numbered_lines(49_999, first=1))  # Far more than its log and its pipe hold.
    await_state(server, "disk-full")
    disk.make_room()
    await_state(server, "recording")
    publisher.write(numbered_lines(1, first=50_000))
    publisher.close_input()
    publisher.wait()

    before, after = await_stopped(server, 1, 2)
    kept, resumed = before["stop_position"] // FRAME, after["start_position"] // FRAME
    assert replayed(server, 1) == numbered_lines(kept) + numbered_lines(50_001 - resumed, resumed)
    assert [(g["cause"], g["from_position"], g["to_position"]) for g in gaps(server)] == [
        ("disk", kept * FRAME, resumed * FRAME)
    ]


def losses(server):
    return [(g["cause"], g["known"], g["from_position"], g["to_position"]) for g in gaps(server)]


def test_sessions_that_never_get_a_recording_are_gaps(serve, disk):
    server = on_small_disk(serve, disk, "--when-disk-full", "drop", "--record", f"{IPC} 1")
    idle = server.spawn("pub", IPC, 1)
    idle.write("idle\n")
    await_recorded(server, 1, FRAME)
    disk.fill()
    for count in 1, 2:
        server.run("pub", IPC, 1, input=numbered_lines(count))
    lost = [("disk", True, 0, FRAME), ("disk", True, 0, 2 * FRAME)]
    wait_for(lambda: losses(server) == lost)
    late = server.spawn("pub", IPC, 1)
    late.write(numbered_lines(3))
    wait_for(lambda: len(losses(server)) == 3)
    disk.make_room()
    await_state(server, "recording")
    for publisher in idle, late:
        publisher.write("last\n")
        publisher.close_input()
        publisher.wait()
    await_stopped(server, 1, 2)

    server.stop()
    server.start()
    assert losses(server) == [*lost, ("disk", True, 0, 3 * FRAME)]
    assert server.run("replay", "--stream", 1, status=1).stdout == "idle\n"
    assert server.run("sub", IPC, 1, "--from-start", status=1).stdout == "idle\n"
    skipping = server.run("replay", "--stream", 1, "--skip-gaps")
    assert skipping.stdout == "idle\nlast\nlast\n"
    assert skipping.stderr.count("which had no recording") == 3


def test_a_session_that_gets_no_recording_stops_readers_of_the_others(serve, disk, scratch):
    server = on_small_disk(serve, disk, "--when-disk-full", "drop", "--record", f"{IPC} 1")
    other = server.spawn("pub", IPC, 1)
    other.write("before\n")
    follow = ["replay", "--stream", 1, "--follow"]
    ways = [["sub", IPC, 1, "--from-start"], follow, [*follow, "--archive-dir", server.archive_dir]]
    readers = [server.spawn(*way) for way in ways]
    skippers = [server.spawn(*way, "--skip-gaps") for way in ways]
    for reader in readers + skippers:
        reader.wait_for_output("before")
    disk.fill()
    server.run("pub", IPC, 1, input="lost\n")
    wait_for(lambda: losses(server) == [("disk", True, 0, FRAME)])
    disk.make_room()
    await_state(server, "recording")
    other.write("after\n")
    await_recorded(server, 1, 2 * FRAME)

    for reader in readers:
        reader.wait(1)
        assert "which had no recording" in reader.stderr
    for reader in skippers:
        reader.wait_for_output("after")
        wait_for(lambda reader=reader: reader.stderr.count("which had no recording") == 1)
    resuming = ["sub", IPC, 1, "--cursor", scratch / "cursor", "--count", 2]
    assert [server.run(*resuming, status=1).stdout for _ in range(2)] == ["before\n", ""]
    assert server.run(*resuming[:-1], 1, "--skip-gaps").stdout == "after\n"


@pytest.fixture
def holding(serve, disk):
    """A server whose disk has no room for the recordings of its last four publishers."""
    server = on_small_disk(serve, disk)
    server.run("record", IPC, 1)
    for first in range(0, 15, 3):
        server.run("pub", IPC, 1, input=numbered_lines(3, first))
        if first == 0:
            await_stopped(server, 1, 1)
            disk.fill()
    wait_for(lambda: len(gaps(server)) == 4)
    yield server
    disk.make_room()


def test_publishers_that_had_to_wait_are_recorded_in_their_order(holding, disk):
    disk.make_room()
    await_stopped(holding, 1, 5)
    assert holding.run("replay", "--stream", 1).stdout == numbered_lines(15)
    wait_for(lambda: gaps(holding) == [])


def test_a_stop_puts_on_record_what_was_waiting_for_its_first_recording(holding):
    holding.run("record", IPC, 1, "--stop", status=1)
    lost = ("disk", True, 0, 3 * FRAME)
    wait_for(lambda: losses(holding).count(lost) == 4)


@pytest.mark.parametrize("reboots", [False, True])
def test_what_was_waiting_at_a_restart_is_rescued_or_on_record(holding, disk, reboots):
    holding.stop()
    if reboots:
        shutil.rmtree(holding.dir)
    disk.make_room()
    holding.start()
    assert holding.run("replay", "--stream", 1).stdout == numbered_lines(3 if reboots else 15)
    assert len(gaps(holding)) == (4 if reboots else 0)


def test_a_rescue_goes_by_when_messages_came_not_by_when_their_logs_were_kept(holding, disk):
    holding.stop()
    logs = sorted(holding.dir.glob("longeron-kept-*"), key=lambda log: log.name.split("-")[3])
    assert len(logs) == 4
    for age, log in enumerate(logs):
        parts = log.name.split("-")
        parts[2] = str(int(parts[2]) - age * 10**9)
        log.rename(log.with_name("-".join(parts)))
    disk.make_room()
    assert holding.start().run("replay", "--stream", 1).stdout == numbered_lines(15)


def test_it_waits_for_a_rescue_that_the_disk_has_put_off(serve, disk):
    driver = serve("--only", "driver")
    archive = on_small_disk(
        serve, disk, "--only", "archive", "--record", f"{IPC} 1", dir=driver.dir
    )
    publisher = driver.spawn("pub", IPC, 1)
    publisher.write(numbered_lines(1))
    await_recorded(driver, 1, FRAME)
    reader = driver.spawn("sub", IPC, 1, "--from-start", "--count", 5000)
    disk.fill()
    publisher.write(numbered_lines(4999, first=1))
    await_state(driver, "disk-full")
    wait_for(lambda: any(c["value"] >= 2000 * FRAME for c in driver.counters(PUB_POS)), "a window")
    archive.process.stop(status=None)  # Its last write may fail too.
    disk.fill()
    archive.start()
    await_state(driver, "disk-full")
    disk.make_room()
    reader.wait()
    assert reader.stdout == numbered_lines(5000)
    assert len(recordings(driver, 1)) == 1


def test_a_remote_recording_is_extended_after_a_full_disk(serve, disk):
    channel = udp_channel()
    server = on_small_disk(serve, disk, "--record", f"{channel} 1 remote")
    publisher = serve().spawn("pub", channel, 1)
    publisher.write(numbered_lines(1))
    await_recorded(server, 1, FRAME)
    disk.fill()
    publisher.write(numbered_lines(3999, first=1))
    await_state(server, "disk-full")
    disk.make_room()
    await_recorded(server, 1, 4000 * FRAME)
    assert len(recordings(server, 1)) == 1


def test_it_can_be_stopped_on_a_full_disk(serve, disk):
    server = on_small_disk(serve, disk)
    server.run("record", IPC, 1)
    publisher = server.spawn("pub", IPC, 1)
    publisher.write(numbered_lines(1))
    await_recorded(server, 1, FRAME)
    disk.fill()
    publisher.write(numbered_lines(3999, first=1))
    await_state(server, "disk-full")
    wait_for(lambda: any(c["value"] >= 2000 * FRAME for c in server.counters(PUB_POS)), "a window")
    disk.fill()
    assert "may be lost" in server.run("record", IPC, 1, "--stop", status=1).stderr
    assert standing(server) == []
    assert wait_for(lambda: [gap["cause"] for gap in gaps(server) if gap["known"]]) == ["disk"]
    disk.make_room()


# ---- Rejoining ----


@pytest.mark.parametrize("has_subscriber", [False, True])
def test_a_sender_does_not_wait_for_one_that_was_stopped(serve, has_subscriber):
    channel = udp_channel()
    server, sender = serve(), serve("--record", f"{channel} 1")
    server.run("record", channel, 1, "--remote")
    publisher = sender.spawn("pub", f"{channel}|ssc=true", 1)
    publisher.write(numbered_lines(1))
    await_recorded(server, 1, FRAME)
    if has_subscriber:
        server.spawn("sub", channel, 1)
        wait_for(lambda: sum(channel in c["label"] for c in server.counters(SUB_POS)) == 2)
    server.run("record", channel, 1, "--stop")
    publisher.write(numbered_lines(10))
    publisher.close_input()
    publisher.wait()


def test_a_publisher_that_uses_its_ids_again_is_taken_from_its_start(serve):
    channel = udp_channel()
    fixed = f"{channel}|ssc=true|session-id=5|init-term-id=0|term-id=0|term-offset=0"
    server, sender = serve("--record", f"{channel} 1 remote"), serve("--record", f"{channel} 1")
    sender.run("pub", fixed, 1, input="a\nb\n")
    await_stopped(server, 1, 1)
    wait_for(lambda: not any(channel in c["label"] for c in sender.counters(PUB_POS)))
    server.stop()
    publisher = sender.spawn("pub", fixed, 1)
    publisher.write("c\nd\ne\n")
    wait_for(lambda: [r["recorded_position"] for r in recordings(sender, 1)][1:] == [3 * FRAME])
    server.start()
    await_recorded(server, 1, 3 * FRAME)
    assert server.run("replay", "--stream", 1).stdout == "a\nb\nc\nd\ne\n"


@pytest.mark.parametrize("outage", ["restart", "crash", "pause"])
def test_it_rejoins_its_sender_in_the_same_recording(serve, outage):
    channel = udp_channel()
    server = serve("--no-rejoin", "--record", f"{channel} 1 remote", settings=QUICK_TIMEOUTS)
    sender = serve("--record", f"{channel} 1", settings=QUICK_TIMEOUTS)
    publisher = sender.spawn("pub", f"{channel}|ssc=true", 1)
    publisher.write(numbered_lines(100))
    await_recorded(server, 1, 100 * FRAME)

    if outage == "pause":
        sender.process.signal(signal.SIGSTOP)
        await_stopped(server, 1, 1)
        sender.process.signal(signal.SIGCONT)
    else:
        (server.stop if outage == "restart" else server.kill)()
    publisher.write(numbered_lines(4900, first=100))  # More than a term.
    await_recorded(sender, 1, 5000 * FRAME)
    publisher.close_input()
    if outage != "pause":
        server.start()
    publisher.wait()

    await_recorded(server, 1, 5000 * FRAME)
    await_stopped(server, 1, 1)
    assert replayed(server, 1) == numbered_lines(5000)
    assert gaps(server) == []
