"""Publishing: back pressure, the archive's promises, and what a close waits for."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest

import longeron
from harness import udp_channel, wait_for
from python.support import IPC, arrow, numbered, payloads, start_program

CONTROL_SESSIONS = 102


@pytest.fixture
def archive(server):
    with longeron.open(dir=server.dir) as archive:
        yield archive


def test_objects_are_refused_since_their_bytes_are_addresses(archive):
    rows = numpy.array([(1, "ESH4")], [("size", "i4"), ("symbol", "O")])
    publication = archive.publish(IPC, 1, record=True)

    for message in rows, rows[0]:
        with pytest.raises(longeron.ArgumentError, match="field of objects"):
            publication.send(message)


def test_a_worker_of_multiprocessing_delivers_all_and_leaves_no_driver(serve, processes):
    channel = udp_channel()
    server = serve("--record", f"{channel} 1 remote")
    code = """
        import longeron, multiprocessing, sys
        def work():
            global publication
            publication = longeron.open(sys.argv[1]).publish(sys.argv[2], 1)
            print(longeron._driver.directory().decode())
            for number in range(3000):
                publication.send(b"message %d" % number)
        multiprocessing.get_context("fork").Process(target=work).start()
    """

    program = start_program(processes, code, server.control_endpoint, channel)

    program.wait(status=0)
    assert not Path(program.stdout.strip()).exists()
    assert payloads(longeron.open(server.archive_dir).read(1)) == numbered(3000)


def test_what_was_called_durable_survives_a_kill(server):
    archive = longeron.open(dir=server.dir)
    publication = archive.publish(IPC, 1, record=True)
    messages = [b"", bytearray(b"ab"), numpy.arange(3000), numpy.ones(1, "u2,f4")[0]]
    positions = [publication.send(message) for message in messages]
    publication.wait(durable=True)
    assert server.json("stat")["recordings"][0]["durable_position"] == positions[-1]

    server.kill()
    with pytest.raises(longeron.DisconnectedError):
        while True:
            publication.send(b"unconfirmed")
    with pytest.raises(longeron.DisconnectedError):
        publication.close()
    server.start()

    table = arrow(archive.read(recordings=publication.recording_id))[:4]
    assert table["payload"].to_pylist() == [memoryview(each).tobytes() for each in messages]
    assert table["position"].to_pylist() == positions
    assert table["session_id"].unique().to_pylist() == [publication.session_id]


def test_sending_waits_for_a_subscriber_and_for_a_slow_one(server, archive):
    publication = archive.publish(IPC, 1)
    with pytest.raises(longeron.TimedOutError, match="has no subscriber"):
        publication.send(b"dropped", timeout=0)
    subscriber = server.spawn("sub", IPC, 1)
    sent = [b"first"]
    publication.send(sent[0])

    subscriber.signal(signal.SIGSTOP)
    with pytest.raises(TimeoutError, match="held up by a subscriber"):
        for message in numbered(100_000):
            publication.send(message, timeout=0.05)
            sent.append(message)
    subscriber.signal(signal.SIGCONT)
    publication.send(b"last")

    subscriber.wait_for_output("last")
    assert subscriber.output.splitlines() == [*sent, b"last"]


def test_threads_share_a_publication(archive):
    messages = numbered(20_000)
    with archive.publish(IPC, 1, record=True) as publication, ThreadPoolExecutor(4) as pool:
        positions = list(pool.map(publication.send, messages))

    assert payloads(archive.read(1)) == [
        m for _, m in sorted(zip(positions, messages, strict=True))
    ]


def test_closing_the_archive_frees_a_thread_that_waits_to_send(archive):
    publication = archive.publish(IPC, 1)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(publication.send, b"never")
        wait_for(sending.running)
        archive.close()

        with pytest.raises(longeron.ArgumentError, match="closed"):
            sending.result()


def test_what_cannot_work_is_refused(serve, server, archive):
    recorded, unrecorded = archive.publish(IPC, 1, record=True), archive.publish(IPC, 2)
    never_syncs = longeron.open(dir=serve("--sync", "never").dir).publish(IPC, 1, record=True)
    refusals = {
        "term-length": lambda: recorded.send(bytes(recorded.max_message_length + 1)),
        "has not been sent": lambda: recorded.wait(64),
        "record=True": unrecorded.wait,
        "sync": lambda: never_syncs.wait(never_syncs.send(b"x"), durable=True),
        "carries the archive's": lambda: archive.publish(IPC, 10),
        "nonsense": lambda: archive.publish("nonsense", 1),
        "open its server": lambda: longeron.open(server.archive_dir).publish(IPC, 1),
        "use a UDP channel": lambda: longeron.open(server.control_endpoint).publish(IPC, 1),
    }
    for words, call in refusals.items():
        with pytest.raises(longeron.ArgumentError, match=words):
            call()
    with pytest.raises(TypeError, match="bytes-like"):
        recorded.send("text")
    never_syncs.close()


def test_a_recording_that_is_stopped_fails_its_publisher(server, archive):
    publication = archive.publish(IPC, 1, record=True)
    publication.wait(publication.send(b"kept"))

    server.run("record", f"{IPC}?session-id={publication.session_id}", 1, "--stop")

    with pytest.raises(longeron.Error, match="stopped at position 64"):
        while True:
            publication.send(b"lost")
    with contextlib.suppress(longeron.Error):  # If any was sent before the news came.
        publication.close()


def test_an_idle_publication_keeps_its_session(serve, monkeypatch):
    server = serve("--ping-interval", "1ms", "--connect-timeout", "1s")
    archive = longeron.open(dir=server.dir)
    monkeypatch.setattr(longeron._publication, "_KEEP_ALIVE_SECONDS", 0.05)
    idle = archive.publish(IPC, 1, record=True)
    unread = longeron._native.add_publication(archive._address.fields(), IPC, 2, True)[0]

    wait_for(lambda: server.counters(CONTROL_SESSIONS)[0]["value"] < 2, "the unread one to end")

    with pytest.raises(longeron.DisconnectedError):
        wait_for(lambda: not longeron._native.check_publication(unread))
    idle.send(b"hours later")
    idle.close()
    assert payloads(archive.read(1)) == [b"hours later"]


def test_a_driver_with_no_archive_takes_messages_and_no_questions(serve):
    server = serve("--only", "driver")
    subscriber = server.spawn("sub", IPC, 1)

    with longeron.open(dir=server.dir) as archive:
        archive.publish(IPC, 1).send(b"hello")
        with pytest.raises(longeron.DisconnectedError, match="no archive uses"):
            archive.recordings()

    subscriber.wait_for_output("hello")


@pytest.mark.parametrize("how", ["local", "remote"])
def test_a_udp_stream_is_recorded_with_no_subscriber(server, archive, how):
    through = archive if how == "local" else longeron.open(server.control_endpoint)

    with through.publish(udp_channel("term-length=64k"), 1, record=True) as publication:
        for message in numbered(5000):
            publication.send(message)

    assert payloads(archive.read(1)) == numbered(5000)
    assert archive.recordings()[0].stop_position == publication.position
    assert archive.gaps() == []


@pytest.mark.parametrize("receiver", ["sub", "record"])
def test_a_program_that_just_ends_delivers_all_through_its_own_driver(server, processes, receiver):
    channel = udp_channel("term-length=4m")
    if receiver == "sub":
        subscriber = server.spawn("sub", channel, 1)
    else:
        server.run("record", channel, 1, "--remote")
    code = """
        import longeron, sys
        publication = longeron.open(sys.argv[1]).publish(sys.argv[2], 1)
        publication.send(b"message 0")
        input("connected")
        for number in range(1, 10_000):
            publication.send(b"message %d" % number)
        print("ending")
    """
    program = start_program(processes, code, server.control_endpoint, channel)
    program.wait_for_output("connected")

    def has_ended_or_waits():
        return not program.running or "nanosleep" in Path(f"/proc/{program.pid}/wchan").read_text()

    server.process.signal(signal.SIGSTOP)  # So that most of it is still unsent at the end.
    try:
        program.write("\n")
        program.wait_for_output("ending")
        wait_for(has_ended_or_waits)
    finally:
        server.process.signal(signal.SIGCONT)
    program.wait()

    assert program.stderr == ""
    if receiver == "sub":
        subscriber.wait_for_output("message 9999")
        assert subscriber.output.splitlines() == numbered(10_000)
    else:
        assert payloads(longeron.open(dir=server.dir).read(1)) == numbered(10_000)
