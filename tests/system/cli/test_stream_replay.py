"""replay --stream, and what the commands that read do at a gap."""

import json
import signal
import time

import pytest

from harness import longeron, udp_channel, wait_for
from system.cli.support import IPC, await_recorded, extend, numbered_lines, record, recordings


@pytest.fixture
def replay(processes, source, stream):
    def run(*flags, status=0):
        return processes.run(longeron("replay", "--stream", stream, *flags, *source), status=status)

    return run


def with_a_hole(server, stream):
    """Records messages 0 to 9 and 20 to 29 of one session, while a subscriber keeps it flowing."""
    listener = server.spawn("sub", IPC, stream)
    server.run("record", IPC, stream)
    writer = server.spawn("pub", IPC, stream)
    writer.write(numbered_lines(10))
    await_recorded(server, stream, 640)
    server.run("record", IPC, stream, "--stop")
    writer.write(numbered_lines(10, first=10))
    listener.wait_for_output("^message 19$")
    server.run("record", IPC, stream)
    wait_for(lambda: len(recordings(server, stream)) == 2, "a second recording")
    writer.write(numbered_lines(10, first=20))
    await_recorded(server, stream, 1920)
    writer.close_input()
    writer.wait()
    server.run("record", IPC, stream, "--stop")
    listener.kill()


AROUND_THE_HOLE = numbered_lines(10) + numbered_lines(10, first=20)


def test_a_streams_recordings_come_in_order(shared, stream, replay):
    for first in 0, 10, 20:
        record(shared, stream, numbered_lines(10, first))
        record(shared, stream + 10_000, "of another stream\n")
    whole = replay()
    assert (whole.stdout, whole.stderr) == (numbered_lines(30), "")
    for count in 0, 3, 10, 25, 31:
        assert replay("--last", count).stdout == numbered_lines(min(count, 30), max(30 - count, 0))
    one_by_one = [
        shared.run("replay", found["id"], "--format", "json").stdout
        for found in recordings(shared, stream)
    ]
    assert replay("--format", "json").stdout == "".join(one_by_one)
    assert json.loads(one_by_one[0].splitlines()[0])["stream_id"] == stream


def test_times_and_pace_span_the_recordings(shared, stream, replay):
    times = []
    for first in 0, 10, 20:
        if times:
            wait_for(lambda: time.time() > times[-1][1] + 0.2, "a pause")
        began = time.time()
        record(shared, stream, numbered_lines(10, first))
        times.append((began, time.time()))

    def moment(seconds):
        return time.strftime("%FT%T", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}Z"

    since, until = moment(times[1][0] - 0.05), moment(times[1][1] + 0.05)
    assert replay("--since", since).stdout == numbered_lines(20, first=10)
    assert replay("--until", until).stdout == numbered_lines(20)
    assert replay("--since", since, "--until", until, "--last", 15).stdout == numbered_lines(10, 10)
    assert replay("--until", until, "--last", 12).stdout == numbered_lines(12, first=8)
    began = time.monotonic()
    assert replay("--speed", 1).stdout == numbered_lines(30)
    assert time.monotonic() - began > 0.4


def test_following_goes_on_through_stops_extensions_and_other_publishers(
    processes, shared, stream, source
):
    reader = processes.start(longeron("replay", "--stream", stream, "--follow", *source))
    first = record(shared, stream, "a\n")
    reader.wait_for_output("^a$")
    extend(shared, first["id"], "b\n")
    reader.wait_for_output("^b$")
    writers = [shared.spawn("pub", IPC, stream, "--record") for _ in range(2)]
    for turn, letter in enumerate("cdef"):
        writers[turn % 2].write(f"{letter}\n")
        reader.wait_for_output(f"^{letter}$")
    reader.signal(signal.SIGINT)
    reader.wait(0)
    assert reader.stdout.split() == list("abcdef")


def test_a_stream_is_published_again(shared, stream):
    record(shared, stream, numbered_lines(10))
    record(shared, stream, numbered_lines(10, first=10))
    listener = shared.spawn("sub", IPC, stream + 20_000, "--count", 20)
    shared.run("replay", "--stream", stream, "--to", IPC, stream + 20_000)
    listener.wait()
    assert listener.stdout == numbered_lines(20)


def test_wrong_usage_and_an_unknown_stream_say_what_to_do(shared, stream):
    assert "ID or --stream" in shared.run("replay", status=2).stderr
    assert "not both" in shared.run("replay", 0, "--stream", 1, status=2).stderr
    assert "needs an ID" in shared.run("replay", "--stream", 1, "--from", 0, status=2).stderr
    assert "--from-start" in shared.run("sub", IPC, 1, "--skip-gaps", status=2).stderr
    assert "no recording" in shared.run("replay", "--stream", stream, status=1).stderr


def test_a_replay_fails_at_a_hole_unless_it_skips(shared, stream, replay):
    with_a_hole(shared, stream)
    for flags in [], ["--follow"]:
        failed = replay(*flags, status=1)
        assert failed.stdout == numbered_lines(10)
        for words in "640", "1280", "--skip-gaps", "longeron gaps":
            assert words in failed.stderr
    skipped = replay("--skip-gaps")
    assert skipped.stdout == AROUND_THE_HOLE
    assert skipped.stderr.count("Going on past a gap") == 1
    for found in recordings(shared, stream):
        assert shared.run("replay", found["id"]).stderr == ""


def test_sub_fails_at_a_hole_until_its_cursor_has_skipped_it(shared, scratch, stream):
    with_a_hole(shared, stream)
    cursor = ["--cursor", scratch / "cursor"]
    for start in ["--from-start"], ["--since", "1h"], cursor:
        failed = shared.run("sub", IPC, stream, *start, status=1)
        assert failed.stdout == numbered_lines(10)
        assert "1280" in failed.stderr and "--skip-gaps" in failed.stderr
    assert shared.run("sub", IPC, stream, *cursor, status=1).stdout == ""
    skipped = shared.run("sub", IPC, stream, *cursor, "--skip-gaps", "--count", 1)
    assert skipped.stdout == "message 20\n"
    assert "Going on past a gap" in skipped.stderr
    rest = shared.run("sub", IPC, stream, *cursor, "--count", 9)
    assert (rest.stdout, rest.stderr) == (numbered_lines(9, first=21), "")


@pytest.mark.parametrize("files", [False, True])
def test_followers_of_a_standing_recording_come_through_outages(serve, files):
    quick = {"aeron.image.liveness.timeout": "1s", "aeron.publication.connection.timeout": "1s"}
    recorder, sender = serve(settings=quick), serve(settings=quick)
    channel = udp_channel()
    recorder.run("record", channel, 1, "--remote")
    if files:
        reader = recorder.spawn(
            "replay", "--stream", 1, "--follow", "--archive-dir", recorder.archive_dir
        )
    else:
        reader = recorder.spawn("sub", channel, 1, "--from-start")
    writer = sender.spawn("pub", channel, 1)
    writer.write(numbered_lines(100))
    reader.wait_for_output("^message 99$")

    def pause():
        sender.process.signal(signal.SIGSTOP)
        wait_for(lambda: recordings(recorder, 1)[0]["state"] == "stopped", "the image's timeout")

    outages = [
        (recorder.kill, recorder.start),
        (pause, lambda: sender.process.signal(signal.SIGCONT)),
        (recorder.stop, recorder.start),
    ]
    for turn, (begin, end) in enumerate(outages, 1):
        begin()
        writer.write(numbered_lines(100, first=100 * turn))
        end()
        reader.wait_for_output(f"^message {100 * turn + 99}$")
    reader.signal(signal.SIGINT)
    reader.wait(0)
    assert reader.stdout == numbered_lines(400)
    assert reader.stderr == ""


def test_a_possible_gap_is_mentioned_and_fails_no_reader(serve, scratch):
    recorder, sender = serve(), serve()
    channel = udp_channel()
    recorder.run("record", channel, 1, "--remote")

    def publish(text, count):
        sender.run("pub", channel, 1, input=text)
        wait_for(lambda: [r["state"] for r in recordings(recorder, 1)] == ["stopped"] * count)

    publish("a\n", 1)
    recorder.stop()
    recorder.start()
    publish("b\nc\n", 2)
    cursor = ["sub", channel, 1, "--cursor", scratch / "cursor"]
    for read in recorder.run("replay", "--stream", 1), recorder.run(*cursor, "--count", 2):
        assert read.stdout.startswith("a\nb\n")
        assert read.stderr.count("Going on past a possible gap") == 1
    rest = recorder.run(*cursor, "--count", 1)
    assert (rest.stdout, rest.stderr) == ("c\n", "")
