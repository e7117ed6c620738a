"""The faults that users of other tiered stores report, each against a real S3 server."""

import random
import re
import subprocess
import urllib.request

import pytest

from harness import TIMEOUT, free_port, longeron, wait_for
from harness.s3 import KEY_ID, SECRET
from harness.s3_proxy import Answer
from harness.tier import (
    AT_ONCE,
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
)

pytestmark = pytest.mark.usefixtures("no_secret_is_shown")

UPLOADS = {"method": "PUT", "match": r"\.recz"}
HELD_UP = "the tier is held up: "


@pytest.fixture
def bucket(minio):
    return minio.bucket()


@pytest.fixture
def tiered(serve, minio, proxy, bucket):
    def start(*flags, env=None, settings=None):
        http = f"127.0.0.1:{free_port()}"
        settings = SMALL_SEGMENTS | {"longeron.http": http} | (settings or {})
        env = minio.environment(proxy) | (env or {})
        return serve("--tier", bucket.url, *AT_ONCE, *flags, settings=settings, env=env)

    return start


def backlog(server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{server.settings['longeron.http']}/metrics", None, TIMEOUT) as page:
        found = re.search(r"^longeron_\w*tier_backlog_segments (\d+)$", page.read().decode(), re.M)
    return found and int(found[1])


def await_doctor(server, words):
    wait_for(lambda: words in server.run("doctor", "--for", "50ms", status=None).stdout, words)


def test_an_upload_that_hangs_is_given_up_and_sent_again(tiered, proxy, bucket):
    server, fault = tiered(), proxy.hang(**UPLOADS, times=1)
    publish(server, 1, lines(2500))
    wait_for(lambda: fault.hits)
    await_equal(lambda: backlog(server), 3)
    assert forms(server, 0, 3) == "zzz"
    await_forms(server, 0, "---")
    assert segments_of(bucket.keys()) == run_of(0, 3)


def test_a_stalled_remote_replay_holds_up_no_other_replay_and_no_recording(tiered, proxy):
    server = tiered()
    publish(server, 1, lines(1500))
    publish(server, 2, lines(1600))
    await_forms(server, 0, "--")
    await_forms(server, 1, "--")
    restart(server, "--compress-after", "1d")
    fault = proxy.stall(method="GET", match=rf"segments/0-\w+/{SEGMENT}\.recz")
    stalled = [server.spawn("replay", 0, "--timeout", "60s") for _ in range(8)]
    wait_for(lambda: fault.hits)

    publish(server, 3, lines(1700), "--await", "durable")
    assert server.run("replay", 2).stdout == lines(1700)
    assert server.run("replay", 1).stdout == lines(1600)
    assert fault.hits <= 2, "they went on only once the stalled request had been given up"
    assert all(replay.running for replay in stalled)
    proxy.heal()
    for replay in stalled:
        replay.wait()
        assert replay.stdout == lines(1500)


def test_credentials_that_expire_are_reported_and_read_again(tiered, minio, proxy, scratch):
    session = minio.session("s3:*")
    file = scratch / "credentials"
    file.write_text("[default]\n" + "".join(f"{k.lower()} = {v}\n" for k, v in session.items()))
    server = tiered(env=dict.fromkeys(session, "") | {"AWS_SHARED_CREDENTIALS_FILE": file})
    publish(server, 1, "before\n")
    await_forms(server, 0, "-")

    def expire(request, forward):
        if session["AWS_ACCESS_KEY_ID"] in request.headers["authorization"]:
            return Answer(400, {}, b"<Error><Code>ExpiredToken</Code></Error>")
        return forward(request)

    proxy.rewrite(expire)
    publish(server, 1, "after\n")
    server.process.wait_for_output(f"{HELD_UP}.*expired")
    await_doctor(server, "expired")
    await_forms(server, 1, "z")

    file.write_text(f"[default]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n")
    await_forms(server, 1, "-")
    server.process.wait_for_output("the tier goes on")
    for name in "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
        assert session[name] not in server.process.stderr


def test_retention_never_counts_a_failed_upload_as_sent(tiered, proxy):
    server = tiered()
    publish(server, 1, lines(1500))
    await_forms(server, 0, "--")
    proxy.answer(403, "AccessDenied", **UPLOADS)
    publish(server, 1, lines(2500))
    server.process.wait_for_output(f"{HELD_UP}.*denied")

    restart(server, "--retain-bytes", "64k")
    await_equal(lambda: [entry["id"] for entry in server.json("list")], [1])
    server.process.wait_for_output(HELD_UP)
    assert server.run("replay", 1).stdout == lines(2500)
    proxy.heal()
    await_equal(lambda: server.json("list")[0]["start_position"], 2 * SEGMENT)


def test_no_local_copy_goes_beyond_the_last_confirmed_upload(tiered, proxy, bucket):
    server = tiered("--min-free", "1000t")
    garbled = proxy.corrupt(method="PUT", match=r"/0\.recz", times=1)
    proxy.answer(403, "AccessDenied", method="PUT", match=rf"/{SEGMENT}\.recz")
    publish(server, 1, lines(2500))
    server.process.wait_for_output(f"{HELD_UP}.*denied")
    await_forms(server, 0, "-zz")
    assert (garbled.hits, segments_of(bucket.keys())) == (1, [(0, 0)])
    assert server.run("replay", 0).stdout == lines(2500)
    proxy.heal()
    await_forms(server, 0, "---")


def test_a_deletion_does_not_break_a_reader_midway(tiered, minio, processes, bucket):
    settings = {"longeron.tier.delete.delay": None, "aeron.archive.segment.file.length": "8m"}
    server, noise = tiered(settings=settings), random.Random(1).randbytes
    text = "".join(f"{noise(2500).hex()}\n" for _ in range(6000))  # More than is read ahead.
    publish(server, 1, text)
    wait_for(lambda: not any(server.archive_dir.glob("*.rec*")))
    command = longeron("replay", 0, "--archive-dir", bucket.url)
    reader = processes.start(command, env=minio.environment(), stdout=subprocess.PIPE)
    first = reader.popen.stdout.readline()

    server.run("purge", 0, "--yes")
    listing = longeron("list", "--json", "--archive-dir", bucket.url)
    await_equal(lambda: processes.run(listing, env=minio.environment()).stdout.strip(), "[]")
    publish(server, 2, "The uploader has done a whole round since.\n")
    await_forms(server, 1, "-")
    read = first + reader.popen.stdout.read()
    reader.wait()
    assert read == text.encode()

    restart(server, "--tier-delete-delay", "0s")
    await_equal(lambda: segments_of(bucket.keys()), [(1, 0)])


def test_what_a_crash_leaves_in_the_bucket_is_deleted(tiered, proxy, bucket):
    server = tiered()
    proxy.lose_answer(**UPLOADS)
    publish(server, 1, lines(1500))
    (orphan,) = wait_for(lambda: bucket.keys("segments/"))
    bucket.write("segments/notes.txt", b"not the archive's")
    server.kill()
    proxy.heal()

    await_forms(server.start(), 0, "--")
    await_equal(lambda: segments_of(bucket.keys()), run_of(0, 2))
    assert orphan not in bucket.sizes()
    assert bucket.read("segments/notes.txt") == b"not the archive's"
    assert server.run("replay", 0).stdout == lines(1500)


def test_while_the_store_is_down_recording_goes_on_and_the_backlog_shows(tiered, proxy):
    server = tiered("--min-free", "1000t")
    publish(server, 1, "before\n")
    await_forms(server, 0, "-")
    await_equal(lambda: backlog(server), 0)
    proxy.go_down()
    publish(server, 1, lines(2500), "--await", "durable")
    await_equal(lambda: backlog(server), 3)
    await_doctor(server, "3 segments")
    assert forms(server, 1, 3) == "zzz"
    assert server.run("replay", 1).stdout == lines(2500)

    proxy.heal()
    await_forms(server, 1, "---")
    await_equal(lambda: backlog(server), 0)
