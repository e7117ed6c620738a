"""`follow`: from history into what is recorded later, whatever happens meanwhile."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import longeron
from harness import TIMEOUT, udp_channel, wait_for
from python.support import IPC, arrow, numbered, record, record_with_a_hole


@pytest.fixture(params=["files", "local", "remote"])
def archive(server, request):
    source = {"files": server.archive_dir, "remote": server.control_endpoint}.get(request.param)
    with longeron.open(source) if source else longeron.open(dir=server.dir) as archive:
        yield archive


def take(follower, count):
    return [follower.poll(TIMEOUT) for _ in range(count)]


def payloads(follower, count):
    return [message.payload for message in take(follower, count)]


def test_history_is_followed_by_each_publisher_as_it_comes(server, archive):
    record(server, 1, numbered(3000))
    record(server, 2, [b"another stream"])
    follower = archive.follow(1)
    messages = list(itertools.islice(follower, 3000))
    assert follower.poll() is None

    with longeron.open(dir=server.dir) as local:
        publications = [local.publish(each, 1, record=True) for each in (IPC, udp_channel())]
        for number in range(6):
            publications[number % 2].send(b"live %d" % number, reserved_value=number)
            messages += take(follower, 1)

    table = arrow(archive.read(1))
    rows = table.set_column(0, "time_ns", table["time"].cast("int64")).to_pylist()
    assert [message._asdict() for message in messages] == rows
    assert len(rows) == 3006
    assert messages[0].time == table["time"][0].as_py().floor("us")


def test_it_begins_at_a_time_on_one_channel(server, archive):
    channel = udp_channel()
    with longeron.open(dir=server.dir).publish(channel, 1, record=True) as publication:
        for message in numbered(10):
            publication.wait(publication.send(message))
    record(server, 1, [b"another channel"])
    since = arrow(archive.read(1))["time"][5].value

    follower = archive.follow(1, channel=channel, since=since)

    assert payloads(follower, 5) == numbered(5, first=5)
    assert follower.poll() is None


@pytest.mark.filterwarnings("ignore:.*may lack")
def test_it_waits_for_a_first_recording_and_goes_on_after_a_crash(server, archive):
    follower = archive.follow(1)
    record(server, 1, numbered(30_000))
    assert payloads(follower, 10) == numbered(10)

    server.kill()
    server.start()
    record(server, 1, numbered(10, first=30_000))

    assert payloads(follower, 30_000) == numbered(30_000, first=10)


def test_streams_come_merged_and_go_on_after_a_crash(server, archive):
    def send_in_turns(messages):
        with longeron.open(dir=server.dir) as local:
            publications = [local.publish(IPC, stream, record=True) for stream in (1, 2)]
            for number, message in enumerate(messages):
                publications[number % 2].wait(publications[number % 2].send(message))

    send_in_turns(numbered(6))
    record(server, 3, [b"another stream"])
    record(server, 2, numbered(30_000, first=6))
    follower = archive.follow(streams=[1, 2])
    assert payloads(follower, 10) == numbered(10)

    server.kill()
    server.start()
    send_in_turns(numbered(6, first=30_006))

    assert payloads(follower, 30_002) == numbered(30_002, first=10)
    assert follower.poll() is None


def test_a_part_of_a_channel_chooses_as_in_a_read(server, archive):
    record(server, 1, [b"by udp"], udp_channel())
    record(server, 1, [b"by ipc"])

    assert payloads(archive.follow(1, channel="ipc"), 1) == [b"by ipc"]


def test_a_skipped_gap_is_warned_of_in_its_place(server):
    record_with_a_hole(server, 1)
    for archive in longeron.open(server.archive_dir), longeron.open(dir=server.dir):
        follower = archive.follow(1, skip_gaps=True)
        assert payloads(follower, 1) == [b"before"]

        with pytest.warns(longeron.GapWarning, match="positions 64 to 640") as caught:
            assert payloads(follower, 1) == [b"after"]
        assert caught[0].filename == __file__


@pytest.mark.parametrize("streams", [1, [1, 2]])
@pytest.mark.parametrize("skips", [False, True])
def test_what_is_purged_before_it_is_read_is_told(server, skips, streams):
    first = record(server, 1, numbered(100_000))
    second = record(server, 1, [b"purged"])
    record(server, 1, [b"kept"])
    follower = longeron.open(dir=server.dir).follow(streams, skip_gaps=skips)
    assert next(follower).recording_id == first

    server.run("purge", second)

    if skips:
        with pytest.warns(longeron.GapWarning, match=f"recording {second}.* purged"):
            assert payloads(follower, 100_000)[-2:] == [b"message 99999", b"kept"]
    else:
        take(follower, 99_999)
        with pytest.raises(longeron.PurgedError, match=f"recording {second}.* purged"):
            next(follower)


def test_closing_ends_another_threads_iterating(server, archive):
    follower = archive.follow(1)
    with ThreadPoolExecutor() as pool:
        iterating = pool.submit(list, follower)
        wait_for(iterating.running)

        archive.close()

        assert iterating.result() == []


def test_interrupts_lose_no_message_of_a_batch(server):
    record(server, 1, numbered(1000))
    follower = longeron.open(server.archive_dir).follow(1)
    poll = longeron._native.poll_follower

    def poll_and_press_ctrl_c(*arguments):
        poll(*arguments)
        signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(longeron._native, "poll_follower", poll_and_press_ctrl_c)
        next(follower)

    assert payloads(follower, 1000) == numbered(1000)
