"""Reading and changing an archive that has remote, compressed and plain segments."""

import json
import shutil
from pathlib import Path

import pytest

from harness import BUILD_DIR, longeron, wait_for
from harness.pair import await_same_archive, messages, start_standby
from harness.tier import (
    ALL_THREE,
    ALL_THREE_LINES,
    AT_ONCE,
    FRAME,
    LINES_PER_SEGMENT,
    SEGMENT,
    SMALL_SEGMENTS,
    await_equal,
    await_forms,
    extend,
    file_url,
    files_in,
    flip_a_bit,
    forms,
    lines,
    publish,
    restart,
    run_of,
    segments_of,
    serve_all_three,
)

EVERY_LINE = lines(ALL_THREE_LINES)


@pytest.fixture(scope="module")
def bucket(module_scratch):
    return module_scratch / "bucket"


@pytest.fixture(scope="module")
def shared(module_serve, bucket):
    server = serve_all_three(module_serve, file_url(bucket))
    await_equal(lambda: objects_of(0, bucket), run_of(0, 4))
    return server


@pytest.fixture
def moved(shared, bucket, serve, scratch):
    """Serves a copy of the shared archive, with a copy of its bucket at scratch/bucket."""

    def start(*flags):
        shared.stop()
        shutil.copytree(shared.archive_dir, scratch / "archive")
        shutil.copytree(bucket, scratch / "bucket")
        shared.start()
        flags = "--tier", file_url(scratch / "bucket"), "--tier-take-over", *flags
        server = serve(*flags, archive_dir=scratch / "archive", settings=SMALL_SEGMENTS)
        server.process.wait_for_output("it has taken over")
        return server

    return start


def objects_of(recording, bucket):
    return [each for each in segments_of(files_in(bucket)) if each[0] == recording]


def ask(server, *request):
    return int(
        server.processes.run([BUILD_DIR / "tests/segments_peer", server.dir, *request]).stdout
    )


def verify(server, place=None):
    command = longeron("verify", "--json", "--archive-dir", place or server.archive_dir)
    return json.loads(server.processes.run(command).stdout)


def await_in_bucket(server, bucket, recording, expected):
    source = "--archive-dir", file_url(bucket)
    await_equal(lambda: server.run("replay", recording, *source, status=None).stdout, expected)


def test_replays_seeks_and_merged_reads_go_across_all_three(shared, source):
    def replay(*flags):
        return shared.run("replay", *flags, *source).stdout

    everything = [json.loads(line) for line in replay(0, "--format", "json").splitlines()]
    assert "".join(f"{each['text']}\n" for each in everything) == EVERY_LINE
    assert replay(0, "--from", 1500 * FRAME) == lines(ALL_THREE_LINES, 1500)
    assert replay(0, "--last", 6000) == lines(ALL_THREE_LINES, 500)
    for first, last in (1500, 3500), (3500, 5500):
        since, until = everything[first]["time"], everything[last]["time"]
        expected = "".join(f"{m['text']}\n" for m in everything if since <= m["time"] <= until)
        assert replay("--stream", 1, "--since", since, "--until", until) == expected
    assert replay("--stream", "1,2") == (
        f"{lines(2500)}remote\n{lines(4500, 2500)}compressed\n{lines(6500, 4500)}plain\n"
    )
    assert forms(shared, 0, 7) == ALL_THREE


def test_verify_and_a_backup_take_in_all_three(shared, scratch):
    assert verify(shared)["bytes"] == (ALL_THREE_LINES + 3) * FRAME
    for name, source in ("served", ()), ("files", ("--archive-dir", shared.archive_dir)):
        shared.run("backup", scratch / name, *source)
        assert len(list((scratch / name).glob("*.rec"))) == 10
        assert not (scratch / name / "longeron" / "tier").exists()
        assert messages(shared, "--archive-dir", scratch / name) == messages(shared)


def test_the_bucket_alone_has_what_was_sent_with_its_times_and_owns_up_to_the_rest(shared, bucket):
    source = "--archive-dir", file_url(bucket)
    sent = shared.run("replay", 0, "--format", "json", *source, status=None).stdout.splitlines()
    assert sent == messages(shared)[0].splitlines()[: 4 * LINES_PER_SEGMENT]
    gaps = json.loads(shared.run("gaps", "--json", "--stream", 1, *source, status=1).stdout)
    known = [(gap["cause"], gap["from_position"]) for gap in gaps if gap["known"]]
    assert known == [("not-copied", 4 * SEGMENT)]
    assert verify(shared, file_url(bucket))["sound"]


def test_a_standby_without_a_tier_gets_all_three(shared, serve):
    standby = start_standby(serve, shared, settings=SMALL_SEGMENTS)
    await_same_archive(shared, standby)
    assert forms(standby, 0, 7) == "rrrrrrr"
    standby.stop()
    wait_for(lambda: shared.run("drop-standby", status=None).returncode == 0)


def test_a_subscriber_catches_up_through_all_three_into_the_live_stream(moved):
    server = moved("--compress-after", "1d")
    reader = server.spawn("sub", "aeron:ipc", 1, "--from-start", "--count", ALL_THREE_LINES + 1)
    reader.wait_for_output(f"message {ALL_THREE_LINES - 1}$")
    publish(server, 1, "live\n")
    reader.wait()
    assert reader.stdout == f"{EVERY_LINE}live\n"


def test_a_recording_is_truncated_and_extended_in_each_form(moved, scratch):
    server = moved("--compress-after", "1d")
    for count, left in (5500, "--zzrr-"), (3500, "--zr---"), (1500, "-r-----"):
        server.run("truncate", 0, count * FRAME, "--yes")
        assert forms(server, 0, 7) == left
        extend(server, 0, "again\n")
        assert server.run("replay", 0).stdout == f"{lines(count)}again\n"
    restart(server, *AT_ONCE)
    await_in_bucket(server, scratch / "bucket", 0, f"{lines(1500)}again\n")
    await_equal(lambda: objects_of(0, scratch / "bucket"), run_of(0, 2))
    assert verify(server)["sound"]


def test_the_bucket_keeps_what_it_had_of_a_segment_that_is_extended(serve, processes, scratch):
    bucket = scratch / "bucket"
    source = "--archive-dir", file_url(bucket)
    server = serve("--tier", file_url(bucket), *AT_ONCE, settings=SMALL_SEGMENTS)
    publish(server, 1, lines(1500))
    await_forms(server, 0, "--")
    extend(restart(server, "--compress-after", "1d"), 0, lines(1700, 1500))
    extend(restart(server, "--compress-after", "1d"), 0, lines(2500, 1700))

    def known_gaps():
        gaps = json.loads(server.run("gaps", "--json", *source, status=None).stdout)
        return [(gap["from_position"], gap["to_position"]) for gap in gaps if gap["known"]]

    restart(server, "--compress-after", "1d")
    await_equal(known_gaps, [(1500 * FRAME, 2500 * FRAME)])
    assert server.run("replay", 0, *source, status=None).stdout == lines(1500)
    processes.run(longeron("restore", file_url(bucket), "--archive-dir", scratch / "restored"))
    restored = serve(archive_dir=scratch / "restored", settings=SMALL_SEGMENTS)
    extend(restored, 0, "other\n")
    assert restored.run("replay", 0).stdout == f"{lines(1500)}other\n"

    restart(server, *AT_ONCE)
    await_in_bucket(server, bucket, 0, lines(2500))
    await_equal(lambda: objects_of(0, bucket), run_of(0, 3))


def test_the_bucket_gives_up_an_extended_segment_once_that_is_truncated(serve, scratch):
    bucket = scratch / "bucket"
    server = serve("--tier", file_url(bucket), *AT_ONCE, settings=SMALL_SEGMENTS)
    publish(server, 1, lines(1500))
    await_forms(server, 0, "--")
    extend(restart(server, "--compress-after", "1d"), 0, lines(1700, 1500))
    server.run("truncate", 0, 1200 * FRAME, "--yes")
    extend(server, 0, lines(9700, 9000))
    await_in_bucket(server, bucket, 0, lines(LINES_PER_SEGMENT))
    await_equal(lambda: objects_of(0, bucket), run_of(0, 1))


def test_segments_are_detached_attached_and_deleted_in_each_form(moved, scratch):
    server = moved("--compress-after", "1d")
    ask(server, "detach", 0, 5 * SEGMENT)
    assert server.run("replay", 0).stdout == lines(ALL_THREE_LINES, 5 * LINES_PER_SEGMENT)
    restart(server, "--compress-after", "1d").process.wait_for_output("it writes to")
    assert ask(server, "attach", 0) == 5
    assert server.run("replay", 0).stdout == EVERY_LINE

    ask(server, "detach", 0, 3 * SEGMENT)
    assert ask(server, "delete-detached", 0) == 3
    assert ask(server, "attach", 0) == 0
    await_equal(lambda: objects_of(0, scratch / "bucket"), [(0, 3)])
    server.run("purge", 0, "--yes")
    await_equal(lambda: objects_of(0, scratch / "bucket"), [])
    assert not any(server.archive_dir.glob("0-*"))


@pytest.mark.parametrize(("giver", "taker"), [(0, 1), (1, 0)], ids=["to the front", "to the end"])
def test_remote_segments_migrate(serve, scratch, giver, taker):
    server = serve("--tier", file_url(scratch / "bucket"), *AT_ONCE, settings=SMALL_SEGMENTS)
    seam = 2 * LINES_PER_SEGMENT
    for term, text in (0, lines(seam)), (2, lines(3500, seam)):
        channel = f"aeron:ipc?term-length=64k|init-term-id=0|term-id={term}|term-offset=0"
        server.run("pub", channel, 1, "--record", input=text)
    wait_for(lambda: not any(server.archive_dir.glob("*.rec*")), "every segment to be remote")
    assert ask(server, "migrate", giver, taker) == 2
    assert server.run("replay", taker).stdout == lines(3500)
    server.run("purge", giver, "--yes")
    source = "--archive-dir", file_url(scratch / "bucket")
    await_equal(lambda: messages(server, *source), messages(server))
    assert verify(server)["sound"]


def test_retention_counts_and_deletes_every_form_but_nothing_unsent(moved, scratch):
    server = moved("--compress-after", "1d", "--retain-bytes", "64k")
    await_equal(lambda: server.json("list")[0]["start_position"], 4 * SEGMENT)
    await_equal(lambda: segments_of(files_in(scratch / "bucket")), [])
    assert server.run("replay", 0).stdout == lines(ALL_THREE_LINES, 4 * LINES_PER_SEGMENT)
    restart(server, "--retain-bytes", "64k")
    await_equal(lambda: server.json("list")[0]["start_position"], 6 * SEGMENT)


def test_min_free_takes_local_copies_and_no_message(moved):
    server = moved("--min-free", "1000t")
    await_forms(server, 0, "-------")
    await_forms(server, 3, "-")
    assert server.run("replay", 0).stdout == EVERY_LINE
    assert len(server.json("list")) == 4


@pytest.mark.parametrize("harm", [lambda path: flip_a_bit(path, 200), lambda path: path.unlink()])
def test_an_object_that_is_damaged_or_missing_is_never_delivered(moved, scratch, harm):
    server = moved("--compress-after", "1d")
    harm(*scratch.glob(f"bucket/segments/0-*/{SEGMENT}.recz"))
    before, after = lines(LINES_PER_SEGMENT), lines(ALL_THREE_LINES, 2 * LINES_PER_SEGMENT)
    for source in ("--archive-dir", server.archive_dir), ():
        assert server.run("replay", 0, *source, status=1).stdout == before
        assert server.run("replay", 0, "--skip-gaps", *source, status=None).stdout == before + after
    alone = "--archive-dir", file_url(scratch / "bucket")
    assert server.run("replay", 0, *alone, status=1).stdout == before
    server.processes.run(longeron("verify", "--archive-dir", server.archive_dir), status=1)


def test_verify_says_when_the_bucket_can_stand_in_for_a_damaged_file(moved):
    server = moved("--compress-after", "1d")
    damaged = server.archive_dir / f"0-{2 * SEGMENT}.recz"
    flip_a_bit(damaged, 200)
    assert server.run("replay", 0, status=1).stdout == lines(2 * LINES_PER_SEGMENT)
    command = longeron("verify", "--archive-dir", server.archive_dir)
    assert "move that away" in server.processes.run(command, status=1).stdout
    damaged.unlink()
    assert server.run("replay", 0).stdout == EVERY_LINE
    assert verify(server)["sound"]
    note = restart(server).process.wait_for_output(r"once longeron verify passes it, delete (\S+)")
    Path(note[1]).unlink()
    assert restart(server).json("gaps", "--stream", 1) == []
