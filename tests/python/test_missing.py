"""Gaps, damage and a server that goes: no consumer gets a short table in silence."""

import dataclasses
import json
import pickle
import signal
import warnings
from datetime import datetime

import pyarrow.dataset
import pytest

import longeron
from harness import udp_channel
from python.support import (
    IPC,
    as_stock_wrote_it,
    each_consumer,
    numbered,
    payloads,
    record,
    record_with_a_hole,
)

HOLED, DAMAGED, LATE = 7, 8, 9
COUNT, BROKEN = 70_000, 68_000  # The damage lies in the second batch.


@pytest.fixture(scope="module")
def recorded(module_serve):
    server = module_serve()
    record_with_a_hole(server, HOLED)
    record(
        server, LATE, [b"late"], f"{IPC}?term-length=64k|init-term-id=1|term-id=1|term-offset=64"
    )
    damaged = record(server, DAMAGED, numbered(COUNT))
    server.stop()
    for path in server.archive_dir.glob(f"{damaged}-*.rec"):
        path.write_bytes(path.read_bytes().replace(b"message %d" % BROKEN, b"massage %d" % BROKEN))
    return server.start()


@pytest.fixture(params=["files", "server"])
def archive(recorded, request):
    if request.param == "files":
        return longeron.open(recorded.archive_dir)
    return longeron.open(dir=recorded.dir)


def test_gaps_are_those_that_the_command_lists(recorded, archive):
    listed = recorded.run("gaps", "--json", "--stream", HOLED, status=1).stdout
    (expected,) = json.loads(listed)

    (gap,) = archive.gaps(HOLED)

    times = {name: datetime.fromisoformat(expected[name]) for name in ("since", "until")}
    assert dataclasses.asdict(gap) == expected | times
    assert archive.gaps([HOLED, 99], since=gap.until) == [gap]
    assert archive.gaps(until="2001-01-01") == archive.gaps(since="2200-01-01") == []


@each_consumer
def test_a_gap_fails_the_consumer_and_says_what_is_missing(archive, consume):
    with pytest.raises(Exception, match="positions 64 to 640.*skip_gaps=True"):
        consume(archive.read(HOLED))


@each_consumer
def test_damage_fails_the_consumer_and_says_where(archive, consume):
    with pytest.raises(Exception, match=r"(?i)recording 3\b.*\d{7}"):
        consume(archive.read(DAMAGED))


def test_the_rows_before_a_failure_come_first_and_it_comes_for_good(archive):
    batches = pyarrow.RecordBatchReader.from_stream(archive.read(HOLED))

    assert batches.read_next_batch()["payload"].to_pylist() == [b"before"]
    for _ in range(2):
        with pytest.raises(OSError, match="positions 64 to 640"):
            batches.read_next_batch()


@each_consumer
def test_a_skipped_gap_is_a_warning(archive, consume):
    with pytest.warns(longeron.GapWarning, match="positions 64 to 640") as caught:
        assert consume(archive.read(HOLED, skip_gaps=True)) == [b"before", b"after"]

    assert [(each.message.gap.from_position, each.message.gap.known) for each in caught] == [
        (64, True)
    ]


def test_a_warning_reaches_python_from_a_thread_that_it_does_not_know(archive):
    scanner = pyarrow.dataset.Scanner.from_batches(archive.read(HOLED, skip_gaps=True))

    with pytest.warns(longeron.GapWarning, match="positions 64 to 640"):
        assert len(scanner.to_table()) == 2


def test_skipped_damage_takes_only_what_the_warning_names(archive):
    with pytest.warns(longeron.GapWarning) as caught:
        found = payloads(archive.read(DAMAGED, skip_gaps=True))

    ((gap),) = [each.message.gap for each in caught]
    expected = numbered(COUNT)
    del expected[gap.from_position // 64 : gap.to_position // 64]
    assert found == expected
    assert gap.cause == "damage"


def test_a_possible_gap_is_a_warning_which_can_be_made_an_error(recorded, scratch):
    archive = longeron.open(as_stock_wrote_it(recorded.archive_dir, scratch / "stock"))

    with pytest.warns(longeron.GapWarning, match="may lack") as caught:
        assert payloads(archive.read(LATE)) == [b"late"]
    assert caught[0].filename.endswith("support.py")

    with warnings.catch_warnings(action="error"), pytest.raises(longeron.GapWarning):
        payloads(archive.read(LATE))


def test_following_raises_our_own_exceptions(archive):
    with archive.follow(HOLED) as messages:
        assert next(messages).payload == b"before"
        with pytest.raises(longeron.GapError, match="positions 64 to 640") as caught:
            next(messages)
    assert pickle.loads(pickle.dumps(caught.value)).gap.to_position == 640

    with archive.follow(DAMAGED) as messages, pytest.raises(longeron.DamageError):
        list(messages)


def test_what_has_gone_since_the_call_is_told(server):
    channel = f"{IPC}?term-length=64k"
    first, second, third = (record(server, 1, numbered(n), channel) for n in (1, 20_000, 2))
    archive = longeron.open(server.archive_dir)
    strict = [archive.read(recordings=each) for each in (first, second, third)]
    skipping = archive.read(recordings=[first, second], skip_gaps=True)

    server.run("purge", first)
    server.run("purge", second, "--before", 1 << 20)
    server.run("truncate", third, 64)

    for table, words in zip(strict, ["purged", "purged", "truncated"], strict=True):
        with pytest.raises(OSError, match=words + r".*read\(\)"):
            payloads(table)
    with pytest.warns(longeron.GapWarning, match="purged") as caught:
        assert payloads(skipping) == numbered(20_000)[(1 << 20) // 64 :]
    gaps = [each.message.gap for each in caught]
    assert {(gap.cause, gap.recording_id, gap.to_position) for gap in gaps} == {
        ("purged", first, 64),
        ("purged", second, 1 << 20),
    }


@pytest.mark.filterwarnings("error")
def test_an_outage_after_the_call_is_no_gap_of_its_table(serve):
    server = serve("--record", f"{udp_channel()} 1 remote")
    record(server, 1, [b"early"])
    archive = longeron.open(server.archive_dir)
    table = archive.read(1)

    server.kill()
    server.start()

    assert archive.gaps(1)
    assert payloads(table) == [b"early"]


def test_a_server_that_freezes_under_a_read_fails_it_after_the_timeout(server):
    record(server, 1, numbered(200_000))
    table = longeron.open(dir=server.dir, timeout=1).read(1)
    batches = pyarrow.RecordBatchReader.from_stream(table)
    batches.read_next_batch()

    server.process.signal(signal.SIGSTOP)
    try:
        with pytest.raises(OSError, match="within 1 s"):
            batches.read_all()
    finally:
        server.process.signal(signal.SIGCONT)


def test_a_server_that_dies_under_a_read_fails_it(server):
    record(server, 1, numbered(200_000))
    batches = pyarrow.RecordBatchReader.from_stream(longeron.open(dir=server.dir).read(1))
    batches.read_next_batch()

    server.kill()

    with pytest.raises(OSError, match="driver|archive"):
        batches.read_all()
