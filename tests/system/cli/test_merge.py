"""replay with several streams and publishers, in order of arrival."""

import json
import signal
import struct
import tarfile
import time
from datetime import UTC, datetime

import pytest

from harness import BUILD_DIR, REPOSITORY, longeron, udp_channel, wait_for
from harness.wall_clock import WallClock
from interop.archive.contents import unpack_fixture
from system.cli.support import BINARY, IPC, framed, numbered_lines, record, recordings

HOUR = 3600


class Writers:
    """A publisher for each stream given. Each line is recorded before the next is sent."""

    def __init__(self, server, *streams):
        self.server = server
        self.all = [server.spawn("pub", IPC, stream, "--record") for stream in streams]

    def recorded(self):
        return sum(found["recorded_position"] for found in self.server.json("list"))

    def take_turns(self, letters):
        for turn, letter in enumerate(letters):
            before = self.recorded()
            self.all[turn % len(self.all)].write(f"{letter}\n")
            wait_for(lambda before=before: self.recorded() > before, f"{letter} to be recorded")

    def close(self):
        for writer in self.all:
            writer.close_input()
            writer.wait()


def letters(process):
    return "".join(process.stdout.split())


def rows(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def both_ways(server, *flags, status=0):
    """Checks that a server and its files give the same."""
    served = server.run("replay", *flags, status=status)
    read = server.run("replay", *flags, "--archive-dir", server.archive_dir, status=status)
    assert served.output == read.output
    return read


@pytest.fixture(scope="module")
def mixed(module_serve):
    server = module_serve()
    writers = Writers(server, 1, 2, 1, 3)
    writers.take_turns("abcdefgh")
    writers.close()
    server.run("pub", udp_channel("ssc=true"), 2, "--record", input="i\n")
    return server


def test_streams_and_publishers_come_in_order_of_arrival(mixed):
    assert letters(both_ways(mixed, "--stream", 1)) == "aceg"
    assert letters(both_ways(mixed, "--stream", 2, "--stream", 1)) == "abcefgi"
    assert letters(both_ways(mixed, "--stream", "3,1", "--stream=2,1")) == "abcdefghi"
    assert letters(both_ways(mixed, "--stream", "1,2", "--last", 3)) == "fgi"
    assert letters(both_ways(mixed, "--stream", "1,2", "--speed", 100)) == "abcefgi"
    assert letters(both_ways(mixed, "--stream", "1,2", "--channel", IPC)) == "abcefg"
    assert letters(both_ways(mixed, "--stream", 2, "--channel", "udp")) == "i"
    in_turn = [mixed.run("replay", found["id"]) for found in mixed.json("list")]
    assert letters(both_ways(mixed, "--stream", "1,2,3", "--in-turn")) == "".join(
        map(letters, in_turn)
    )


def test_the_times_that_are_printed_bound_a_range_exactly(mixed):
    every = ["--stream", "1,2,3"]
    times = [row["time"] for row in rows(both_ways(mixed, *every, "--format", "json"))]
    assert letters(both_ways(mixed, *every, "--since", times[2], "--until", times[5])) == "cdef"
    assert letters(both_ways(mixed, *every, "--until", times[5], "--last", 2)) == "ef"


def test_a_merge_is_published_again(mixed):
    listener = mixed.spawn("sub", IPC, 9, "--count", 7)
    mixed.run("replay", "--stream", "1,2", "--to", IPC, 9)
    listener.wait()
    assert letters(listener) == "abcefgi"


def test_what_is_wrong_is_said(mixed):
    assert "stream 4 has no" in both_ways(mixed, "--stream", "1,4", status=1).stderr
    assert "channel" in both_ways(mixed, "--stream", 1, "--channel", "udp", status=1).stderr
    for ids in "1,", "1,x", "1 2":
        assert "stream id" in mixed.run("replay", "--stream", ids, status=2).stderr
    assert "goes with --stream" in mixed.run("replay", 0, "--in-turn", status=2).stderr


def test_feeds_that_were_running_before_the_recorder_are_merged_from_where_it_joined(serve):
    server = serve()
    channels = [(udp_channel("ssc=true"), stream) for stream in (1, 2)]
    listeners = [server.spawn("sub", *channel) for channel in channels]
    writers = [server.spawn("pub", *channel) for channel in channels]
    for channel, listener, writer in zip(channels, listeners, writers, strict=True):
        writer.write("missed\n")
        listener.wait_for_output("missed")
        server.run("record", *channel)
        writer.write(f"{channel[1]}\n")
        wait_for(
            lambda stream=channel[1]: [
                found
                for found in recordings(server, stream)
                if found["recorded_position"] > found["start_position"]
            ]
        )
    read = both_ways(server, "--stream", "1,2")
    assert letters(read) == "12"
    assert read.stderr.count("Going on past") == 2


def test_a_follower_of_files_takes_in_new_streams_and_outlasts_the_server(serve):
    server = serve()
    record(server, 1, "a\n")
    flags = ["--stream", "1,2", "--follow", "--archive-dir", server.archive_dir]
    reader = server.spawn("replay", *flags)
    writers = Writers(server, 2, 1)
    writers.take_turns("bcd")
    reader.wait_for_output("^d$")
    server.kill()
    server.start()
    Writers(server, 1, 2).take_turns("efg")
    reader.wait_for_output("^g$")
    reader.signal(signal.SIGINT)
    reader.wait(0)
    assert letters(reader) == "abcdefg"


@pytest.mark.parametrize(("at_first", "error"), [(0, HOUR), (0, -HOUR), (2 * HOUR, HOUR)])
def test_steps_of_the_clock_change_neither_order_nor_range(serve, scratch, at_first, error):
    clock = WallClock(scratch)
    clock.put_out_by(at_first)
    server = serve(env=clock.env)

    def step(to):
        steps = server.process.stderr.count("the clock stepped")
        clock.put_out_by(to)
        wait_for(lambda: server.process.stderr.count("the clock stepped") > steps)

    def moment():
        """With a margin on both sides, since a step is measured in milliseconds."""
        due = time.time() + 0.05
        wait_for(lambda: time.time() > due + 0.05)
        return datetime.fromtimestamp(due, UTC).isoformat()

    early = Writers(server, 1, 2)
    early.take_turns("ab")
    step(error)
    since = moment()
    Writers(server, 2).take_turns("c")
    early.take_turns("de")
    until = moment()
    step(0)
    early.take_turns("fg")
    Writers(server, 1).take_turns("h")
    streams = ["--stream", "1,2"]
    assert letters(both_ways(server, *streams)) == "abcdefgh"
    assert letters(both_ways(server, *streams, "--last", 5)) == "defgh"
    assert letters(both_ways(server, *streams, "--speed", 50)) == "abcdefgh"
    assert letters(both_ways(server, *streams, "--since", since, "--until", until)) == "cde"


def test_a_recording_with_no_times_is_read_whole_and_refuses_a_merge(serve):
    server = serve()
    writers = Writers(server, 1, 1, 2)
    writers.take_turns("abcdef")
    writers.close()
    record(server, 1, "g\n")
    record(server, 2, "h\n")
    later = rows(server.run("replay", "--stream", 1, "--format", "json"))[-1]["time"]
    untimed = rows(server.run("replay", "--stream", 1, "--format", "json"))[1]["recording_id"]
    server.stop()
    (server.archive_dir / "longeron" / f"{untimed}.index").unlink()
    server.start()

    refused = both_ways(server, "--stream", "1,2", status=1)
    assert refused.stdout == ""
    for words in f"recording {untimed}", "no arrival times", "--in-turn":
        assert words in refused.stderr
    assert letters(both_ways(server, "--stream", 1)) in ("beadg", "abedg")
    assert sorted(letters(both_ways(server, "--stream", "1,2", "--in-turn"))) == list("abcdefgh")
    assert letters(both_ways(server, "--stream", "1,2", "--since", later)) == "gh"
    assert "no arrival times" in both_ways(server, "--stream", 1, "--speed", 9, status=1).stderr


def test_what_stock_recorded_is_read_in_turn(processes, scratch):
    directory, contents = unpack_fixture("java-archive-clean", scratch)

    def replay(*flags, status=0):
        command = longeron("replay", *flags, *BINARY, "--archive-dir", directory)
        return processes.run(command, status=status)

    streams = ",".join(sorted({str(found["stream"]) for found in contents}))
    assert "--in-turn" in replay("--stream", streams, status=1).stderr
    whole = b"".join(replay(found["id"]).output for found in contents)
    assert replay("--stream", streams, "--in-turn", "--skip-gaps").output == whole


def test_what_a_release_recorded_is_merged_with_what_is_new(serve, scratch):
    with tarfile.open(REPOSITORY / "tests" / "released" / "version-1.tar.gz") as archive:
        archive.extractall(scratch)
    server = serve(archive_dir=scratch / "served")
    record(server, 8, numbered_lines(2))
    merged = rows(both_ways(server, "--stream", "8,7", "--format", "json"))
    assert sorted(row["stream_id"] for row in merged) == [7] * 10 + [8] * 2
    assert [row["time"] for row in merged] == sorted(row["time"] for row in merged)


def test_the_example_prints_the_spread_between_two_streams(serve, processes):
    server = serve()
    for stream, price in (1, 105), (2, 100), (1, 107), (2, 100), (2, 110):
        record(server, stream, framed([struct.pack("qq8s", 0, price, b"ACME")]), *BINARY)
    server.stop()
    spread = [BUILD_DIR / "examples" / "spread", server.archive_dir, 1]
    printed = processes.run([*spread, 2, "1h ago"]).stdout.splitlines()
    assert [line.split()[1] for line in printed] == ["5", "7", "-3"]
    assert "stream 3 has no recording" in processes.run([*spread, 3], status=1).stderr
