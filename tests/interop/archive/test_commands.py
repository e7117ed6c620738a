"""Longeron's commands as clients of stock's ArchivingMediaDriver."""

import pytest

from harness import longeron, udp_channel, wait_for
from interop.archive.contents import from_binary, summaries, summary, tick, to_binary
from interop.archive.servers import SETTINGS, StockServer, served_contents

MESSAGES = [tick(index) for index in range(500)]
BINARY = ("--format", "binary")
SEGMENT_LENGTH = 128 * 1024


@pytest.fixture(scope="module")
def theirs(module_processes, module_shm):
    return StockServer(module_processes, module_shm, settings=SETTINGS).start()


def recordings_of(server, stream):
    return [listed for listed in server.json("list") if listed["stream_id"] == stream]


def replay(server, recording_id, *options):
    return from_binary(server.run("replay", recording_id, *BINARY, *options).output)


def test_pub_records_what_a_live_subscriber_gets_and_the_replay_matches(theirs):
    channel = udp_channel()
    live = theirs.spawn("sub", f"aeron-spy:{channel}", 1, "--count", len(MESSAGES), *BINARY)
    publisher = theirs.spawn("pub", channel, 1, "--record", *BINARY)
    wait_for(
        lambda: (
            sum("sub-pos" in c["label"] and channel in c["label"] for c in theirs.counters()) == 2
        )
    )
    publisher.write(to_binary(MESSAGES))
    publisher.close_input()
    publisher.wait()
    live.wait()
    assert from_binary(live.output) == MESSAGES

    (listed,) = recordings_of(theirs, 1)
    assert replay(theirs, listed["id"]) == MESSAGES
    (seen_by_stock,) = [r for r in served_contents(theirs) if r["id"] == listed["id"]]
    assert summaries([seen_by_stock]) == {listed["id"]: summary(MESSAGES)}
    assert (listed["stop_position"], listed["session_id"], listed["channel"]) == (
        seen_by_stock["stop"],
        seen_by_stock["session"],
        seen_by_stock["channel"],
    )


@pytest.mark.parametrize("stream, source", [(2, []), (3, ["--remote"])], ids=["spy", "remote"])
def test_record_keeps_each_exclusive_publication_apart(theirs, stream, source):
    channel = udp_channel() if source else udp_channel("ssc=true")
    theirs.run("record", channel, stream, *source)
    batches = [MESSAGES[:200], MESSAGES[200:]]
    for batch in batches:
        theirs.run("pub", channel, stream, *BINARY, input=to_binary(batch))
    wait_for(
        lambda: [bool(r["stop_position"]) for r in recordings_of(theirs, stream)] == [True] * 2
    )
    theirs.run("record", channel, stream, "--stop")

    assert [replay(theirs, listed["id"]) for listed in recordings_of(theirs, stream)] == batches
    theirs.run("record", channel, stream, "--stop", status=1)


def test_replay_follows_a_growing_recording(theirs):
    publisher = theirs.spawn("pub", "aeron:ipc", 4, "--record")
    publisher.write("first\n")
    (listed,) = wait_for(lambda: recordings_of(theirs, 4))
    assert listed["stop_position"] is None
    follower = theirs.spawn("replay", listed["id"], "--follow")
    follower.wait_for_output("^first$")
    publisher.write("second\n")
    publisher.close_input()
    publisher.wait()
    follower.wait()
    assert follower.stdout == "first\nsecond\n"


def test_a_remote_archive_is_reached_through_an_embedded_driver(theirs, processes, shm):
    theirs.run("pub", "aeron:ipc", 5, "--record", *BINARY, input=to_binary(MESSAGES))
    (listed,) = recordings_of(theirs, 5)
    remote = ("--dir", shm / "none", "--archive", theirs.control_endpoint)
    replayed = processes.run(longeron("replay", listed["id"], *remote, *BINARY))
    assert from_binary(replayed.output) == MESSAGES


def test_an_unknown_recording_is_named(theirs):
    assert "123456" in theirs.run("replay", 123456, status=1).stderr


def test_truncate_and_purge(theirs):
    theirs.run("pub", "aeron:ipc", 6, "--record", *BINARY, input=to_binary(MESSAGES))
    (listed,) = recordings_of(theirs, 6)
    theirs.run("truncate", listed["id"], 2 * SEGMENT_LENGTH, "--yes")
    assert replay(theirs, listed["id"]) == MESSAGES[:169]
    theirs.run("purge", listed["id"], "--before", SEGMENT_LENGTH, "--yes")
    assert replay(theirs, listed["id"]) == MESSAGES[87:169]
    theirs.run("purge", listed["id"], "--yes")
    assert recordings_of(theirs, 6) == []


def test_replicate_copies_in_both_directions(theirs, serve_ours):
    ours = serve_ours()
    theirs.run("pub", "aeron:ipc", 7, "--record", *BINARY, input=to_binary(MESSAGES))
    (original,) = recordings_of(theirs, 7)
    ours.run("replicate", original["id"], "--source", theirs.control_endpoint)
    (copy,) = recordings_of(ours, 7)
    theirs.run("purge", original["id"], "--yes")
    theirs.run("replicate", copy["id"], "--source", ours.control_endpoint)
    (second_copy,) = recordings_of(theirs, 7)
    assert replay(theirs, second_copy["id"]) == MESSAGES
