"""`thaw`, `restore`, and a tier's URL in the place of a directory."""

import json
import os
import shutil
import signal
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import longeron, wait_for
from harness.pair import await_caught_up, await_same_archive
from harness.small_disk import SmallDisk
from system.cli.support import SEGMENT, numbered_lines, record

LONG, SHORT = numbered_lines(2 * SEGMENT // 64 + 10), numbered_lines(5)
EVICTING = ("--tier-after", "0")
STOCK_VERSION = 3


def local(directory, suffix=".rec*"):
    return sorted(path.name for path in directory.glob(f"*{suffix}"))


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def catalog_version(directory):
    return struct.unpack("<i", (directory / "archive.catalog").read_bytes()[:4])[0] >> 16


@pytest.fixture(scope="module")
def original(module_serve, module_scratch):
    """Two recordings that only the bucket has, and their plain files as they were."""
    bucket = module_scratch / "bucket"
    bucket.mkdir()
    server = module_serve()
    record(server, 1, LONG)
    record(server, 2, SHORT)
    listed = server.json("list")
    server.stop()
    plain = {}
    for path in server.archive_dir.glob("*.rec"):
        os.utime(path, (1.7e9, 1.7e9))
        plain[path.name] = path.read_bytes()
    server.arguments = ["--tier", f"file://{bucket}", *EVICTING]
    server.start()
    wait_for(lambda: not local(server.archive_dir), "the local copies to go")
    server.stop()
    return SimpleNamespace(
        dir=server.archive_dir, bucket=bucket, url=f"file://{bucket}", plain=plain, listed=listed
    )


@pytest.fixture
def run(processes):
    return lambda *words, **options: processes.run(longeron(*words), **options)


@pytest.fixture
def own(original, scratch, run):
    """A bucket that the test may change, and a directory restored from it."""
    bucket = shutil.copytree(original.bucket, scratch / "bucket")
    made = SimpleNamespace(bucket=bucket, url=f"file://{bucket}", dir=scratch / "restored")
    made.output = run("restore", made.url, "--archive-dir", made.dir).stdout
    return made


def test_a_thaw_gives_back_the_very_files_with_their_ages(original, scratch, run):
    directory = shutil.copytree(original.dir, scratch / "copy")
    objects = contents(original.bucket)
    run("thaw", 7, "--archive-dir", directory, status=1)
    assert "stock Aeron cannot" in run("thaw", 1, "--archive-dir", directory).stdout
    assert local(directory) == ["1-0.rec"]
    assert catalog_version(directory) != STOCK_VERSION

    assert f"{original.url} are left" in run("thaw", "--archive-dir", directory).stdout
    assert {name: (directory / name).read_bytes() for name in local(directory)} == original.plain
    assert {path.stat().st_mtime for path in directory.glob("*.rec")} == {1.7e9}
    assert catalog_version(directory) == STOCK_VERSION
    assert not list(directory.glob("longeron/tier*"))
    assert contents(original.bucket) == objects
    run("verify", "--archive-dir", directory)
    again = json.loads(run("thaw", "--archive-dir", directory, "--json").stdout)
    assert again == {"thawed_segments": 0, "failed_segments": 0, "all_plain": True, "tier": None}


def test_a_thaw_passes_what_it_cannot_get_and_a_second_finishes(own, scratch, run):
    away = own.bucket.rename(scratch / "away")
    assert "4 segments could not" in run("thaw", "--archive-dir", own.dir, status=1).stderr
    away.rename(own.bucket)

    (damaged,) = own.bucket.glob(f"segments/*/*{SEGMENT}.recz")
    sound = damaged.read_bytes()
    damaged.write_bytes(sound[:500] + bytes(100) + sound[600:])
    failed = run("thaw", "--archive-dir", own.dir, status=1)
    assert f"The segment at {SEGMENT} of recording 0 stays" in failed.stderr
    assert local(own.dir) == ["0-0.rec", f"0-{2 * SEGMENT}.rec", "1-0.rec"]
    assert catalog_version(own.dir) != STOCK_VERSION

    damaged.write_bytes(sound)
    assert "Thawed 1 segment." in run("thaw", "--archive-dir", own.dir).stdout
    assert run("replay", 0, "--archive-dir", own.dir).stdout == LONG


def test_a_thaw_refuses_a_disk_that_is_too_small_and_what_is_no_archive(
    original, processes, scratch, run
):
    assert "has no archive.catalog" in run("thaw", "--archive-dir", scratch, status=1).stderr
    assert not (scratch / "archive.catalog").exists()
    disk = SmallDisk(processes, "2m")
    processes.run([*disk.prefix, *longeron("restore", original.url, "--archive-dir", disk.path)])
    thaw = [*disk.prefix, *longeron("thaw", "--archive-dir", disk.path)]
    assert "thawing needs 2.0 MiB" in processes.run(thaw, status=1).stderr
    processes.run([*thaw, 1])


def test_a_restored_server_writes_only_once_it_takes_over_and_seeds_a_standby(
    original, own, serve, scratch, run
):
    assert "2 recordings" in own.output and "--tier-take-over" in own.output
    before = contents(own.bucket)
    server = serve(*EVICTING, archive_dir=own.dir)
    assert server.json("list") == original.listed
    assert server.run("replay", 0).stdout == LONG
    record(server, 3, SHORT)
    server.process.wait_for_output("start once with --tier-take-over")
    assert "is running" in run("thaw", "--archive-dir", own.dir, status=1).stderr
    server.stop()
    assert contents(own.bucket) == before

    server.arguments.append("--tier-take-over")
    server.start()
    wait_for(lambda: not local(own.dir), "the new recording's upload")
    assert run("replay", 2, "--archive-dir", own.url).stdout == SHORT

    run("restore", own.url, "--archive-dir", scratch / "seed")
    standby = serve("--standby-of", server.control_endpoint, archive_dir=scratch / "seed")
    assert await_caught_up(standby) == 0
    await_same_archive(server, standby)
    assert not local(standby.archive_dir)


def test_a_restore_that_is_cut_off_is_no_archive_and_can_be_run_again(own, serve, processes, run):
    assert "holds an archive" in run("restore", own.url, "--archive-dir", own.dir, status=1).stderr
    (own.dir / "archive.catalog").unlink()
    assert "holds an archive" in run("restore", own.url, "--archive-dir", own.dir, status=1).stderr
    shutil.rmtree(own.dir)

    # Opening a pipe in an object's place waits, as a store that hangs does.
    (stuck,) = own.bucket.glob(f"segments/*/*{SEGMENT}.recz")
    kept = stuck.rename(own.bucket.parent / "kept")
    os.mkfifo(stuck)
    restore = processes.start(longeron("restore", own.url, "--archive-dir", own.dir))
    wait_for(Path(own.dir / "longeron/0.index").exists, "the first index")
    restore.signal(signal.SIGKILL)
    restore.wait(status=None)
    kept.rename(stuck)
    for command in ["list"], ["thaw"], ["verify", "--repair"], ["serve", "--dir", own.dir / "d"]:
        assert "run `longeron restore` again" in (
            run(*command, "--archive-dir", own.dir, status=1).stderr
        )
    run("restore", own.url, "--archive-dir", own.dir)
    run("verify", "--archive-dir", own.dir)
    assert run("replay", 0, "--archive-dir", own.dir).stdout == LONG


def test_every_reader_takes_a_url(original, run, scratch):
    def read(*words, **options):
        return run(*words, "--archive-dir", original.url, **options)

    assert json.loads(read("list", "--json").stdout) == original.listed
    assert read("replay", 0, "--last", 2).stdout.splitlines() == LONG.splitlines()[-2:]
    assert read("replay", 1, "--follow").stdout == SHORT
    both = ("--stream", 1, "--stream", 2)
    assert read("replay", *both, "--since", "1 hour ago").stdout == LONG + SHORT
    assert read("replay", *both, "--last", 5).stdout == SHORT
    assert "follow its server" in read("replay", *both, "--follow", status=1).stderr
    read("verify")
    read("backup", scratch / "backup")
    assert run("replay", 0, "--archive-dir", scratch / "backup").stdout == LONG


def test_what_needs_a_directory_refuses_a_url(original, run, scratch):
    url = original.url
    for words in (
        ["thaw", "--archive-dir", url],
        ["restore", url, "--archive-dir", url],
        ["verify", "--repair", "--archive-dir", url],
        ["backup", url, "--archive-dir", original.dir],
        ["purge", "--dry-run", "--retain-age", "1s", "--archive-dir", url],
        ["errors", "--archive-dir", url],
        ["doctor", "--archive-dir", url],
    ):
        refused = run(*words, status=None, cwd=scratch)
        assert refused.returncode != 0 and "needs a directory" in refused.stderr, words
    assert not list(scratch.glob("file:*"))
    assert "give s3://" in run("restore", original.bucket, status=2, cwd=scratch).stderr
    unclear = {"LONGERON_TIER_METADATA_CREDENTIALS": "perhaps"}
    assert "not true or false" in run("list", "--archive-dir", url, env=unclear, status=1).stderr
