"""An archive's life with a real S3 server, and what stock Aeron makes of each stage."""

import json
import random
import shutil
import time
from datetime import datetime

import pytest

from harness import longeron, stock, wait_for
from harness.pair import messages
from harness.tier import (
    ALL_THREE,
    ALL_THREE_LINES,
    AT_ONCE,
    FRAME,
    SEGMENT,
    SMALL_SEGMENTS,
    await_equal,
    await_forms,
    forms,
    lines,
    publish,
    restart,
    run_of,
    segments_of,
    serve_all_three,
)
from interop.archive.contents import (
    file_contents,
    file_digests,
    summaries,
    summary,
    to_binary,
    unpack_fixture,
)
from interop.archive.servers import SETTINGS, StockServer, served_contents

pytestmark = pytest.mark.usefixtures("no_secret_is_shown")

DAY = 86400
TEXTS = lines(ALL_THREE_LINES), "remote\n", "compressed\n", "plain\n"


def await_all_remote(server):
    wait_for(lambda: not any(server.archive_dir.glob("*.rec*")), "every segment to be remote")


def expect_stock_to_replay(server, texts):
    expected = {id: summary(text.encode().splitlines()) for id, text in enumerate(texts)}
    assert summaries(served_contents(server)) == expected


def test_from_the_first_message_to_a_lost_machine_and_back_to_stock(
    minio, serve, processes, scratch, shm
):
    url, env = f"{minio.bucket().url}/ticks", minio.environment()
    server = serve_all_three(serve, url, env=env)
    expect_stock_to_replay(server, TEXTS)
    assert forms(server, 0, len(ALL_THREE)) == ALL_THREE
    listed, everything = server.json("list"), messages(server)

    await_all_remote(restart(server, *AT_ONCE))
    server.kill()
    shutil.rmtree(server.archive_dir)

    def alone(*words):
        return processes.run(longeron(*words, "--archive-dir", url), env=env).stdout

    for entry, kept in zip(listed, json.loads(alone("list", "--json")), strict=True):
        assert {**entry, "gaps": []} == {**kept, "gaps": []}
        assert alone("replay", entry["id"], "--format", "json") == everything[entry["id"]]

    place = {"archive_dir": scratch / "restored"}
    processes.run(longeron("restore", url, "--archive-dir", scratch / "restored"), env=env)
    restored = serve("--tier-take-over", *AT_ONCE, settings=SMALL_SEGMENTS, env=env, **place)
    assert messages(restored) == everything
    publish(restored, 2, "restored\n")
    await_all_remote(restored)
    assert alone("replay", 4) == "restored\n"
    restored.stop()

    processes.run(longeron("thaw", "--archive-dir", restored.archive_dir), env=env)
    theirs = StockServer(processes, shm, settings=SETTINGS, **place).start()
    expect_stock_to_replay(theirs, [*TEXTS, "restored\n"])


def test_stock_refuses_a_compressed_directory_and_harms_nothing(serve, processes, shm):
    server = serve("--compress-after", "0", settings=SMALL_SEGMENTS)
    publish(server, 1, lines(2500))
    await_forms(server, 0, "zzz")
    server.stop()

    def data():
        """Stock's server pads the catalog with zeros before it reads the version."""
        catalog, digests = server.archive_dir / "archive.catalog", file_digests(server.archive_dir)
        del digests[server.archive_dir / "archive-mark.dat"]
        return digests | {catalog: catalog.read_bytes().rstrip(b"\0")}

    before = data()
    theirs = StockServer(processes, shm, settings=SETTINGS, archive_dir=server.archive_dir)
    tool = stock.ARCHIVE_TOOL, server.archive_dir
    for command in (
        stock.java(*tool, "verify"),
        stock.java(*tool, "compact"),
        theirs.serve_command(),
    ):
        refused = processes.run(command, status=None, input="y\n" * 3)
        assert refused.returncode != 0
        assert "version 8.1.0" in refused.stderr
        assert data() == before
    assert server.start().run("replay", 0).stdout == lines(2500)


@pytest.mark.parametrize("name", ["clean", "crc32c", "killed"])
def test_what_stock_wrote_compresses_and_reads_back_the_same(serve, processes, scratch, name):
    directory, expected = unpack_fixture(f"java-archive-{name}", scratch)
    server = serve("--compress-after", "0", archive_dir=directory)
    wait_for(lambda: not any(directory.glob("*.rec")), "every segment to be compressed")
    assert file_contents(processes, directory) == expected
    assert "damage" not in server.process.stderr


def test_a_hold_locks_each_object_for_as_long(minio, serve):
    bucket = minio.bucket(locked=True)
    flags = "--tier", bucket.url, *AT_ONCE, "--hold", "30d"
    server = serve(*flags, settings=SMALL_SEGMENTS, env=minio.environment())
    publish(server, 1, lines(1500))
    await_all_remote(server)
    assert segments_of(bucket.keys()) == run_of(0, 2)
    for key in bucket.keys("segments/"):
        headers = bucket.headers(key)
        until = datetime.fromisoformat(headers["x-amz-object-lock-retain-until-date"])
        assert until.timestamp() - time.time() == pytest.approx(30 * DAY, abs=120)
        version = {"versionId": headers["x-amz-version-id"]}
        minio.request("DELETE", f"/{bucket.name}/{key}", version, status=(400, 403))
    assert "held until" in server.run("purge", 0, "--yes", status=1).stderr
    assert server.run("replay", 0).stdout == lines(1500)


def test_a_versioned_bucket_keeps_no_version_of_what_has_gone(minio, serve):
    bucket = minio.bucket(versioned=True)
    flags = "--tier", bucket.url, *AT_ONCE
    server = serve(*flags, settings=SMALL_SEGMENTS, env=minio.environment())
    publish(server, 1, lines(3500))
    await_all_remote(server)
    server.run("purge", 0, "--before", SEGMENT, "--yes")
    server.run("truncate", 0, 2500 * FRAME, "--yes")
    await_all_remote(server)
    await_equal(lambda: segments_of(bucket.versions()), run_of(0, 3, first=1))
    await_equal(lambda: len(bucket.versions()), 2 + 2)  # With the last two snapshots.
    assert server.run("replay", 0).stdout == lines(2500, SEGMENT // FRAME)


def test_a_cold_seek_takes_at_most_three_requests(minio, proxy, serve):
    flags = "--tier", minio.bucket().url, *AT_ONCE
    settings = SMALL_SEGMENTS | {"aeron.archive.segment.file.length": "8m"}
    server = serve(
        *flags, "--compress-after", "1d", settings=settings, env=minio.environment(proxy)
    )
    noise = [random.Random(number).randbytes(992) for number in range(12_000)]
    publish(server, 1, to_binary(noise), "--format", "binary")
    wanted = json.loads(messages(server)[0].splitlines()[6000])["time"]
    seek = "replay", "--stream", 1, "--since", wanted, "--until", wanted, "--format", "binary"
    expected = server.run(*seek).output
    assert noise[6000] in expected
    await_all_remote(restart(server, *flags))

    restart(server).process.wait_for_output("it writes to")
    proxy.requests.clear()
    assert server.run(*seek).output == expected
    assert 1 <= proxy.count(match=r"\.recz") <= 3
