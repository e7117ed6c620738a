"""The tier through crashes, a full disk and lost files, and who may write to its prefix."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import longeron, wait_for
from harness.pair import await_same_archive, messages, start_standby
from harness.small_disk import SmallDisk
from harness.tier import (
    AT_ONCE,
    FRAME,
    SMALL_SEGMENTS,
    await_equal,
    await_forms,
    file_url,
    files_in,
    forms,
    lines,
    publish,
    restart,
    run_of,
    segments_of,
)
from system.cli.support import BINARY, await_recorded, framed


@pytest.fixture
def bucket(scratch):
    return scratch / "bucket"


@pytest.fixture
def tiered(serve, bucket):
    def start(*flags, **options):
        flags = "--tier", file_url(bucket), *AT_ONCE, *flags
        return serve(*flags, settings=SMALL_SEGMENTS | options.pop("settings", {}), **options)

    return start


def objects(bucket):
    return segments_of(files_in(bucket))


def identities(directory):
    """What changes if a file is written again, even with the same bytes."""
    return {path: path.stat().st_mtime_ns for path in files_in(directory)}


@pytest.mark.parametrize("sync", ["never", "always"])
def test_a_kill_at_any_stage_loses_nothing_and_leaves_nothing_over(tiered, processes, bucket, sync):
    server, count, segments = tiered("--sync", sync), 30_000, 30
    publisher = server.spawn("pub", "aeron:ipc", 1, "--record")
    publisher.write(lines(count))
    await_recorded(server, 1, count * FRAME)

    def progress():
        local = forms(server, 0, segments)
        return segments - local.count("r"), len(objects(bucket)), local.count("-")

    for stage in range(3):
        goal = min(progress()[stage] + 1, segments)
        wait_for(lambda stage=stage, goal=goal: progress()[stage] >= goal)
        server.kill()
        server.start()

    await_equal(lambda: list(server.archive_dir.glob("*.rec*")), [])
    await_equal(lambda: objects(bucket), run_of(0, segments))
    assert len(identities(bucket / "segments")) == segments
    assert server.run("replay", 0).stdout == lines(count)
    assert messages(server, "--archive-dir", file_url(bucket)) == messages(server)
    processes.run(longeron("verify", "--archive-dir", server.archive_dir))


def test_a_reader_of_the_files_goes_on_when_they_move_to_the_bucket(serve, processes, bucket):
    server = serve(settings=SMALL_SEGMENTS | {"aeron.archive.segment.file.length": "1m"})
    text = lines(150_000)
    publish(server, 1, text)
    command = longeron("replay", 0, "--archive-dir", server.archive_dir)
    reader = processes.start(command, stdout=subprocess.PIPE)
    first = reader.popen.stdout.readline()
    restart(server, "--tier", file_url(bucket), *AT_ONCE)
    wait_for(lambda: not any(server.archive_dir.glob("*.rec*")), "every segment to be remote")
    read = first + reader.popen.stdout.read()
    reader.wait()
    assert read == text.encode()


def test_a_disk_that_is_full_of_plain_segments_is_relieved(tiered, processes):
    disk = SmallDisk(processes, "8m")
    settings = {"aeron.archive.low.storage.space.threshold": 0}
    place = {"archive_dir": disk.path / "archive", "prefix": disk.prefix, "settings": settings}
    server = tiered("--compress-after", "1s", **place)
    noise = [random.Random(number).randbytes(992) for number in range(500)]
    server.run("record", "aeron:ipc", 1)
    publisher = server.spawn("pub", "aeron:ipc", 1, *BINARY)
    publisher.write(framed(noise[:400]))
    await_recorded(server, 1, 400 * 1024)
    server.process.wait_for_output("it writes to")
    wait_for(Path(f"/proc/{server.process.pid}/root{server.archive_dir}/longeron/reserve").exists)

    disk.fill()
    publisher.write(framed(noise[400:]))
    await_recorded(server, 1, 500 * 1024)
    assert server.run("replay", "--stream", 1, *BINARY).output == framed(noise)


@pytest.mark.parametrize("is_copy", [False, True], ids=["another archive", "a copy"])
def test_a_second_directory_is_kept_off_the_prefix(tiered, bucket, scratch, is_copy):
    owner = tiered()
    publish(owner, 1, lines(1500))
    await_forms(owner, 0, "--")
    owner.stop()
    before = identities(bucket)
    if is_copy:
        shutil.copytree(owner.archive_dir, scratch / "second")

    second = tiered("--retain-bytes", "64k", archive_dir=scratch / "second")
    publish(second, 2, lines(2500))
    refusal = "belongs to another copy of this archive" if is_copy else "holds another archive"
    second.process.wait_for_output(refusal)
    await_forms(second, int(is_copy), "zzz")
    assert second.run("replay", "--stream", 2).stdout == lines(2500)
    second.stop()
    assert identities(bucket) == before
    assert owner.start().run("replay", 0).stdout == lines(1500)


def test_after_a_failover_only_the_new_primary_writes_and_sends_nothing_twice(
    tiered, serve, bucket
):
    primary = tiered()
    flags = "--tier", file_url(bucket), *AT_ONCE
    standby = start_standby(serve, primary, *flags, settings=SMALL_SEGMENTS)
    publish(primary, 1, lines(2500), "--await", "replicated")
    await_forms(primary, 0, "---")
    await_forms(standby, 0, "---")
    await_same_archive(primary, standby)
    sent = identities(bucket / "segments")
    assert objects(bucket) == run_of(0, 3)

    primary.stop()
    standby.run("promote", "--yes")
    publish(standby, 2, lines(1500))
    await_forms(standby, 1, "--")
    assert objects(bucket) == run_of(0, 3) + run_of(1, 2)
    assert sent.items() < identities(bucket / "segments").items()
    assert messages(standby, "--archive-dir", file_url(bucket)) == messages(standby)

    standby.stop()
    before = identities(bucket)
    primary.start().process.wait_for_output("belongs to another copy of this archive, at epoch 2")
    assert primary.run("replay", 0).stdout == lines(2500)
    assert identities(bucket) == before


def test_a_lost_tier_file_is_made_anew_from_the_bucket(tiered, bucket):
    server = tiered()
    publish(server, 1, lines(2500))
    await_forms(server, 0, "---")
    before, sent = messages(server), identities(bucket / "segments")
    server.stop()
    (server.archive_dir / "longeron" / "tier").write_bytes(b"torn")
    assert messages(server.start()) == before

    server.stop()
    for name in "tier", "tier.copy":
        (server.archive_dir / "longeron" / name).unlink()
    assert messages(server.start()) == before
    assert server.json("gaps") == []
    publish(restart(server, *AT_ONCE), 1, "more\n")
    await_forms(server, 1, "-")
    assert forms(server, 0, 3) == "---"
    assert sent.items() < identities(bucket / "segments").items()
