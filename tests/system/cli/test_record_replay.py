import json
import re
import signal
import subprocess

import pytest

from harness import longeron, udp_channel, wait_for
from system.cli.support import (
    BINARY,
    IPC,
    Terminal,
    await_recorded,
    framed,
    interrupt_with_a_full_pipe,
    numbered_lines,
    random_messages,
    record,
    recordings,
)
from system.monitor.situations import PATIENT, streams

MIXED = framed(random_messages(400, 20_000))  # Several terms and segments, and many fragments.


def test_a_recording_lists_and_replays_the_same_from_every_source(
    processes, shared, source, stream
):
    recording = record(shared, stream, MIXED, *BINARY)
    assert recording["state"] == "stopped"
    assert recording["start_position"] == 0
    assert recording["stop_position"] > len(MIXED)

    listed = processes.run(longeron("list", "--json", "--stream", stream, *source))
    assert json.loads(listed.stdout) == [recording]
    replayed = processes.run(longeron("replay", recording["id"], *BINARY, *source))
    assert replayed.output == MIXED
    assert replayed.stderr == ""


def test_replay_resumes_from_the_position_that_json_shows(processes, shared, source, stream):
    recording = record(shared, stream, numbered_lines(10))

    def replay(*flags, status=0):
        return processes.run(longeron("replay", recording["id"], *flags, *source), status)

    shown = [json.loads(line) for line in replay("--format", "json").stdout.splitlines()]
    assert {message["session_id"] for message in shown} == {recording["session_id"]}
    assert replay("--from", shown[6]["position"]).stdout == numbered_lines(3, first=7)
    assert replay("--from", shown[-1]["position"]).stdout == ""
    assert "outside recording" in replay("--from", 64_000, status=1).stderr
    assert "no message begins" in replay("--from", 7, status=1).stderr
    assert replay("--from", 32, status=1).stdout == ""


def test_follow_goes_on_until_the_recording_stops(processes, shared, source, stream):
    writer = shared.spawn("pub", IPC, stream, "--record")
    writer.write("one\n")
    active = await_recorded(shared, stream, 64)
    assert (active["state"], active["stop_position"]) == ("active", None)
    assert processes.run(longeron("replay", active["id"], *source)).stdout == "one\n"

    follow = longeron("replay", active["id"], "--follow", *source)
    patient, impatient = processes.start(follow), processes.start(follow)
    writer.write("two\n")
    patient.wait_for_output("^two$")
    impatient.wait_for_output("^two$")
    impatient.signal(signal.SIGINT)
    impatient.wait(0)
    writer.write("three")
    writer.close_input()
    patient.wait()
    assert patient.stdout == "one\ntwo\nthree\n"


def test_replay_to_a_channel(processes, shared, source, stream):
    recording, channel = record(shared, stream, MIXED, *BINARY), udp_channel()
    replay = processes.start(longeron("replay", recording["id"], "--to", channel, 7, *source))
    assert shared.run("sub", channel, 7, "--count", 400, *BINARY).output == MIXED
    replay.wait()


def test_replay_ends_quietly_when_its_reader_does(processes, shared, source, stream):
    recording = record(shared, stream, MIXED, *BINARY)
    replay = processes.start(longeron("replay", recording["id"], *source), stdout=subprocess.PIPE)
    assert replay.popen.stdout.read(1)
    replay.popen.stdout.close()
    replay.wait(0)
    assert replay.stderr == ""


@pytest.mark.parametrize(("flags", "status"), [([], -signal.SIGINT), (["--follow"], 0)])
def test_ctrl_c_ends_a_replay_whose_reader_has_stalled(
    processes, shared, source, stream, flags, status
):
    recording = record(shared, stream, MIXED, *BINARY)
    command = longeron("replay", recording["id"], *BINARY, *flags, *source)
    replay, written = interrupt_with_a_full_pipe(processes, command)
    assert (replay.returncode, replay.stderr) == (status, "")
    assert 0 < len(written) < len(MIXED)
    assert MIXED.startswith(written)


def test_an_empty_input_makes_an_empty_recording(processes, shared, source, stream):
    recording = record(shared, stream, "")
    assert recording["stop_position"] == 0
    assert processes.run(longeron("replay", recording["id"], *source)).stdout == ""


def test_an_empty_input_is_recorded_from_any_position(shared, stream):
    channel = "aeron:ipc?term-length=64k|init-term-id=0|term-id=0|term-offset=1024"
    shared.run("pub", channel, stream, "--record", input="")
    (recording,) = recordings(shared, stream)
    assert recording["start_position"] == recording["stop_position"] == 1024


def test_pub_records_udp_with_no_subscriber(shared, stream):
    shared.run("pub", udp_channel(), stream, "--record", *BINARY, input=MIXED)
    assert shared.run("replay", recordings(shared, stream)[0]["id"], *BINARY).output == MIXED


def test_a_waiting_subscriber_misses_nothing_of_a_recorded_stream(processes, shared, stream):
    channel = udp_channel()
    command = shared.command("sub", channel, stream, "--count", 400, *BINARY)
    with Terminal(processes, command, "stderr") as sub:
        sub.await_text("Listening")
        shared.run("pub", channel, stream, "--record", *BINARY, input=MIXED)
        sub.process.wait()
    assert sub.process.output == MIXED


def test_pub_records_on_a_remote_archive_with_no_driver_here(processes, shared, shm, stream):
    remote = ["--dir", shm, "--archive", shared.control_endpoint]
    channel = udp_channel("term-length=256k")
    processes.run(longeron("pub", channel, stream, "--record", *BINARY, *remote), input=MIXED)
    (recording,) = recordings(shared, stream)
    assert recording["state"] == "stopped"
    assert shared.run("replay", recording["id"], *BINARY).output == MIXED


def test_ctrl_c_keeps_what_pub_has_sent(shared, stream):
    writer = shared.spawn("pub", IPC, stream, "--record")
    writer.write("kept\n")
    await_recorded(shared, stream, 64)
    writer.signal(signal.SIGINT)
    writer.wait(-signal.SIGINT)
    assert recordings(shared, stream)[0]["stop_position"] == 64


@pytest.mark.parametrize("remote", [False, True])
def test_record_makes_one_recording_for_each_publisher_until_stopped(shared, stream, remote):
    channel = udp_channel() if remote else IPC
    for _ in range(2):
        shared.run("record", channel, stream, *(["--remote"] if remote else []))
    shared.run("pub", channel, stream, input="first\n")
    wait_for(lambda: [r for r in recordings(shared, stream) if r["stop_position"] == 64])
    staying = shared.spawn("pub", channel, stream)
    staying.write("second\nthird\n")
    await_recorded(shared, stream, 128)

    shared.run("record", channel, stream, "--stop")
    found = recordings(shared, stream)
    assert [r["stop_position"] for r in found] == [64, 128]
    assert [shared.run("replay", r["id"]).stdout for r in found] == ["first\n", "second\nthird\n"]
    assert "not being recorded" in shared.run("record", channel, stream, "--stop", status=1).stderr


def test_stop_first_lets_the_recorder_catch_up_with_what_was_published(serve):
    driver = serve("--only", "driver")
    archive = serve("--only", "archive", "--sync", "always", dir=driver.dir)
    channel = "aeron:ipc?term-length=64m"
    driver.run("record", channel, 1)
    writer = driver.spawn("pub", channel, 1)
    await_recorded(driver, 1, 0)

    archive.process.signal(signal.SIGSTOP)
    writer.write("x\n" * 500_000)
    writer.close_input()
    writer.wait()
    stopping = driver.spawn("record", channel, 1, "--stop")
    archive.process.signal(signal.SIGCONT)
    stopping.wait()
    assert [r["stop_position"] for r in recordings(driver, 1)] == [500_000 * 64]


def test_stop_gives_up_on_a_stalled_recorder_and_says_what_may_be_lost(serve):
    server = serve(settings=PATIENT | {"aeron.rcv.initial.window.length": "16k"})
    channel = udp_channel()
    server.run("record", channel, 1, "--remote")
    neighbour, writer = server.spawn("sub", channel, 1), server.spawn("pub", channel, 1)

    def has_joined():
        writer.write("hello\n")  # The recorder is enough for `pub`, so `sub` can miss some.
        return neighbour.stdout

    wait_for(has_joined, "the subscriber to join")
    await_recorded(server, 1, 64)
    # It shares the recorder's image, so the recorder stalls a window later. The archive answers on.
    neighbour.signal(signal.SIGSTOP)
    stalled_at = max(s["position"] for s in streams(server, 1))
    writer.write(numbered_lines(1000))
    published = stalled_at + 64_000
    wait_for(lambda: any(s["position"] >= published for s in streams(server, 1)), "the messages")

    stopping = server.run("record", channel, 1, "--stop", "--timeout", "2s", status=1)
    assert re.search(r"stalled \d.* behind the publishers, and that may be lost", stopping.stderr)
    (recording,) = wait_for(
        lambda: [r for r in recordings(server, 1) if r["state"] == "stopped"], "the stop"
    )
    assert 0 < recording["stop_position"] < published


def test_the_table_shows_a_hostile_alias_as_text(shared, stream):
    shared.run("pub", 'aeron:ipc?alias=<b>"\x1b[2J', stream, "--record", input="x\n")
    heading, row = shared.run("list", "--stream", stream).stdout.splitlines()
    assert heading.split()[:2] == ["ID", "STATE"]
    assert 'alias=<b>"\\x1b[2J' in row
    assert 'alias=<b>"\x1b[2J' in recordings(shared, stream)[0]["channel"]
