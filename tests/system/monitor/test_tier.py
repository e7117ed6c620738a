"""What `stat`, `doctor`, the metrics and the page show of compression, the tier and the hold."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for
from system.cli.support import record
from system.monitor.situations import HTTP, await_finding, diagnose, fetch

TIER_COUNTERS = range(0x4C4700A0, 0x4C4700B0)


def samples(server):
    found = re.findall(r"^longeron_(\w+)\S*.* (\d+)$", fetch(server, "/metrics")[1], re.M)
    return {name: int(value) for name, value in found}


def await_tier(server, **wanted):
    def look():
        tiers = server.json("stat")["tiers"]
        return tiers[0] if tiers and wanted.items() <= tiers[0].items() else None

    return wait_for(look, f"a tier with {wanted}")


@pytest.fixture
def bucket(scratch):
    (scratch / "<b>cold").mkdir()
    return scratch / "<b>cold"


@pytest.fixture(scope="module")
def hang(module_serve, module_scratch):
    """What first shows of a request that hangs. The other tests run in the five seconds."""
    (module_scratch / "hanging").mkdir()
    server = module_serve("--tier", f"file://{module_scratch}/hanging")
    record(server, 1, "first\n")
    server.process.wait_for_output("writes to")
    server.stop()
    # Opening a pipe waits for ever. The server will write this snapshot again, and compare the two.
    newest = min((module_scratch / "hanging/catalog").glob("7*"))
    newest.unlink()
    os.mkfifo(newest)
    server.start()
    with ThreadPoolExecutor() as watcher:
        yield watcher.submit(
            lambda: (await_tier(server, held_up=True), await_finding(server, "tier-upload"))
        )


def test_a_server_that_uses_neither_shows_nothing_of_them_and_has_the_holds_metric(serve):
    server = serve(*HTTP, "--hold", "2h")
    assert [c for c in server.counters() if c["type_id"] in TIER_COUNTERS] == []
    assert server.json("stat")["tiers"] == []
    assert "Segments" not in server.run("stat").stdout
    assert not re.search("longeron_(tier|segments|compression)", fetch(server, "/metrics")[1])
    assert samples(server)["archive_hold_seconds"] == 7200


@pytest.mark.usefixtures("hang")
def test_an_outage_shows_its_backlog_and_cause_until_it_ends(serve, bucket, scratch):
    url = f"file://{bucket}"
    server = serve(*HTTP, "--tier", url, "--tier-after", "0", "--retain-age", "1d")
    record(server, 1, "first\n")
    await_tier(server, url=url, remote_segments=1, backlog_segments=0, held_up=False)

    bucket.rename(scratch / "away")
    record(server, 1, "second\n")
    assert url in await_tier(server, backlog_segments=1, held_up=True)["upload_problem"]
    finding = await_finding(server, "tier-upload", beside="tier-retention")
    assert "1 segment waits for upload" in finding and "nothing unsent is deleted" in finding
    assert "Retention waits" in await_finding(server, "tier-retention", beside="tier-upload")
    assert "HELD UP" in server.run("stat").stdout
    assert fetch(server, "/healthz")[0] == 200
    wait_for(lambda: samples(server)["tier_backlog_still_seconds"] > 0)
    held_up = {"tier_held_up": 1, "tier_problem": 1, "tier_backlog_segments": 1}
    assert held_up.items() <= samples(server).items()
    assert json.loads(fetch(server, "/state.json")[1])["tier"]["heldUp"]

    (scratch / "away").rename(bucket)
    await_tier(server, remote_segments=2, held_up=False, upload_problem=None)
    assert diagnose(server.processes, "--dir", server.dir) == []


def test_another_archives_bucket_and_a_damaged_segment(serve, bucket):
    owner = serve("--tier", f"file://{bucket}")
    record(owner, 1, "first\n")
    intruder = serve()
    record(intruder, 1, "damaged\n")
    intruder.stop()
    segment = intruder.archive_dir / "0-0.rec"
    segment.write_bytes(segment.read_bytes().replace(b"damaged", b"DAMAGED"))
    owner.process.wait_for_output("writes to")
    intruder.arguments = ["--tier", f"file://{bucket}"]
    await_tier(intruder.start(), damaged_segments=1, held_up=True)
    found = {f["kind"]: f["problem"] for f in diagnose(owner.processes, "--dir", intruder.dir)}
    assert "holds another archive" in found["tier-owner"]
    assert "1 segment is damaged" in found["damaged-segment"]


def test_a_request_that_hangs_shows_before_it_times_out(hang):
    tier, finding = hang.result()
    assert tier["upload_problem"] is None
    assert "made no progress for 5 s" in finding
