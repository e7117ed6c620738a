"""Each test causes one trouble, and checks that `longeron doctor` names the culprit."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Server, free_port, longeron, udp_channel, wait_for
from system.monitor.situations import (
    AWKWARD_ALIAS,
    MORE_THAN_A_WINDOW,
    PATIENT,
    SHOWN_ALIAS,
    await_finding,
    diagnose,
    open_stream,
    stall_a_subscriber,
    streams,
)


def test_a_healthy_server_with_streams_opening_and_closing_gets_no_complaint(serve):
    events = {
        "aeron.archive.recording.events.enabled": "true",
        "aeron.archive.recording.events.channel": "aeron:ipc",
        "aeron.publication.linger.timeout": "5s",
    }
    server = serve(settings=events)
    doctor = server.spawn("doctor")
    rounds = 0
    while doctor.running or rounds == 0:
        for channel in "aeron:ipc", udp_channel():
            subscriber = server.spawn("sub", channel, 1, "--count", 2000)
            server.run("pub", channel, 1, input=MORE_THAN_A_WINDOW)
            subscriber.wait()
        server.run("pub", udp_channel(), 2, "--record", input=MORE_THAN_A_WINDOW)
        rounds += 1
    doctor.wait(status=0)
    assert "Nothing is wrong" in doctor.stdout
    # What is left is lingering, with no subscribers.
    assert diagnose(server.processes, "--dir", server.dir) == []


@pytest.mark.parametrize("media", ["ipc", "udp"])
def test_the_slow_subscriber_is_named_and_not_the_quick_one(server, media):
    channel = "aeron:ipc" if media == "ipc" else udp_channel()
    quick = server.spawn("sub", channel, 7)
    slow = stall_a_subscriber(server, channel, 7)

    words = await_finding(server, "slow-subscriber")
    assert f"Stream 7 on {channel} " in words
    assert re.search(r"It is 1[0-3]\d\.\d KiB behind and is not reading", words)
    assert re.search(rf'"longeron sub" \(process {slow.pid}\)', words)
    assert f"process {quick.pid}" not in words

    slow.signal(signal.SIGCONT)
    wait_for(lambda: not diagnose(server.processes, "--dir", server.dir), "a clean bill")


@pytest.mark.parametrize("route", ["ipc", "udp", "another driver"])
def test_a_replay_that_its_reader_holds_back_is_no_trouble(serve, route):
    server = serve()
    server.run("pub", "aeron:ipc", 7, "--record", input=MORE_THAN_A_WINDOW)
    near = serve("--only", "driver") if route == "another driver" else server
    flags = [] if route == "ipc" else ["--archive", server.control_endpoint]
    replay = near.spawn("replay", 0, *flags, stdout=subprocess.PIPE)
    with replay.popen.stdout as pipe:
        first = pipe.readline()
        for driver in server, near:
            assert diagnose(server.processes, "--dir", driver.dir, "--for", "1s") == []
        assert first + pipe.read() == MORE_THAN_A_WINDOW.encode()
    replay.wait()


def test_a_stalled_recorder_is_told_from_a_subscriber(serve):
    driver = serve("--only", "driver", settings=PATIENT)
    archive = serve("--only", "archive", dir=driver.dir)
    driver.run("record", "aeron:ipc", 7)
    publisher = open_stream(driver, "aeron:ipc", 7)
    wait_for(lambda: driver.json("stat")["recordings"])
    archive.process.signal(signal.SIGSTOP)
    publisher.write(MORE_THAN_A_WINDOW[:150_000])

    def look():
        findings = {
            f["kind"]: f["problem"] for f in diagnose(driver.processes, "--dir", driver.dir)
        }
        return findings if "slow-recorder" in findings else None

    findings = wait_for(look, "doctor to find the recorder")
    archive.process.signal(signal.SIGCONT)
    assert findings.keys() == {"slow-recorder", "stuck-archive"}
    assert f"(process {archive.process.pid})" in findings["slow-recorder"]


def test_a_slow_subscriber_on_another_driver_is_traced_to_the_network(serve):
    sending, receiving = (serve("--only", "driver", settings=PATIENT) for _ in range(2))
    channel = udp_channel()
    subscriber = receiving.spawn("sub", channel, 7)
    sending.run("pub", channel, 7, input="first\n")
    subscriber.wait_for_output("first")
    subscriber.signal(signal.SIGSTOP)
    sending.spawn("pub", channel, 7, input=MORE_THAN_A_WINDOW)

    assert "receiving host" in await_finding(sending, "slow-receiver")
    assert f"(process {subscriber.pid})" in await_finding(receiving, "slow-subscriber")


def test_a_publication_with_no_subscriber(server):
    server.spawn("sub", udp_channel(), 8)
    publisher = open_stream(server, udp_channel(), 7)
    words = await_finding(server, "no-subscriber", beside="no-answer")
    assert f"(process {publisher.pid})" in words
    assert "Start a subscriber" in words


@pytest.mark.parametrize("media", ["ipc", "udp"])
def test_a_near_miss_in_the_stream_id(server, media):
    channel = "aeron:ipc" if media == "ipc" else udp_channel()
    server.spawn("sub", channel, 5000)
    subscriber = server.spawn("sub", channel, 1002)
    open_stream(server, channel.replace("localhost", "127.0.0.1"), 1001)
    wait_for(lambda: "stream 1002" in await_finding(server, "no-subscriber"))
    words = await_finding(server, "no-subscriber")
    assert "Correct the stream id" in words
    assert f"(process {subscriber.pid}) subscribes to stream 1002" in words


@pytest.mark.parametrize("difference", ["endpoint", "session id"])
def test_a_near_miss_in_the_channel(server, difference):
    channel = udp_channel()
    other = udp_channel() if difference == "endpoint" else f"{channel}|session-id=5"
    server.spawn("sub", other, 7)
    open_stream(server, channel, 7)
    wait_for(lambda: f"stream 7 on {other}" in await_finding(server, "no-subscriber"))
    assert f"Correct the {difference}" in await_finding(server, "no-subscriber")


def test_packet_loss(serve):
    server = serve("--loss-rate", "0.05")
    channel = udp_channel()
    subscriber = server.spawn("sub", channel, 7, "--count", 2000)
    server.run("pub", channel, 7, input=MORE_THAN_A_WINDOW)
    subscriber.wait()
    words = await_finding(server, "loss")
    assert re.search(rf"Stream 7 on {re.escape(channel)} is losing packets from 127.0.0.1:", words)


@pytest.mark.parametrize("key, values", [("mtu", (1408, 4096)), ("term-length", (65536, 131072))])
def test_publishers_that_disagree(server, key, values):
    server.spawn("sub", "aeron:ipc", 7)
    first, second = (f"aeron:ipc?{key}={value}" for value in values)
    open_stream(server, first, 7, "--concurrent")
    server.run("pub", second, 7, "--concurrent", status=1)
    words = await_finding(server, key)
    assert all(str(value) in words for value in values)


def test_an_mtu_that_the_receiver_cannot_take(serve):
    sending, receiving = serve("--only", "driver"), serve("--only", "driver")
    channel = udp_channel()
    receiving.spawn("sub", f"{channel}|rcv-wnd=4k", 7)
    open_stream(sending, f"{channel}|mtu=8k", 7)
    assert "8192" in await_finding(receiving, "mtu")


@pytest.mark.parametrize("key, limit", [("so-rcvbuf", "rmem_max"), ("so-sndbuf", "wmem_max")])
def test_a_socket_buffer_that_the_kernel_caps(server, key, limit):
    wish = 2 * int(Path("/proc/sys/net/core", limit).read_text())
    endpoint = f"aeron:udp?endpoint=localhost:{free_port()}"
    server.spawn("sub", f"{endpoint}|{key}={wish}" if key == "so-rcvbuf" else endpoint, 7)
    if key == "so-sndbuf":
        open_stream(server, f"{endpoint}|{key}={wish}", 7)
    assert f"sysctl -w net.core.{limit}={wish}" in await_finding(server, "socket-buffer")


def test_a_capped_socket_buffer_that_a_setting_asks_for(serve):
    wish = 2 * int(Path("/proc/sys/net/core/rmem_max").read_text())
    server = serve(settings={"aeron.socket.so_rcvbuf": wish})
    channel = udp_channel()
    server.spawn("sub", channel, 7)
    open_stream(server, channel, 7).write("first\n")
    wait_for(lambda: len(streams(server, 7)) == 2, "the image")
    assert f"net.core.rmem_max={wish}" in await_finding(server, "socket-buffer")


def test_a_filling_disk(processes, shm, scratch, small_mount):
    elsewhere = "--mark-file-dir", shm / "marks"
    server = Server(
        processes, shm, *elsewhere, archive_dir=scratch / "archive", prefix=small_mount
    ).start()
    report = server.run("doctor", "--for", "50ms", status=1).stdout
    assert re.search(rf"The disk that holds {scratch}/archive .* of 64.0 MiB is free", report)


def test_filling_shared_memory(processes, shm, scratch, small_mount):
    server = Server(processes, shm, dir=scratch / "aeron", prefix=small_mount).start()
    server.run("doctor", "--for", "50ms")
    filler = server.json("stat")["free_bytes"] - 2**20
    processes.run([*small_mount, "fallocate", "--length", filler, scratch / "filler"])
    report = server.run("doctor", "--for", "50ms", status=1).stdout
    assert f"The shared memory that holds {scratch}/aeron is nearly full: 1.0 MiB" in report


@pytest.mark.parametrize("apart", [False, True], ids=["one process", "two"])
def test_the_errors_of_the_archive_are_found_through_its_driver(serve, apart):
    driver = serve("--only", "driver") if apart else serve()
    archive = serve("--only", "archive", dir=driver.dir) if apart else driver
    driver.run("pub", "aeron:ipc", 7, "--record", input="intact\n")
    with open(archive.archive_dir / "0-0.rec", "r+b") as segment:
        segment.seek(32)
        segment.write(b"M")
    driver.run("replay", 0, status=1)
    archive.process.wait_for_output("is damaged")

    (error,) = driver.json("errors")
    assert error["origin"] == "archive"
    assert "recording 0 is damaged" in error["text"]
    findings = {f["kind"]: f["problem"] for f in diagnose(driver.processes, "--dir", driver.dir)}
    assert findings.keys() == {"damage", "archive-error"}
    assert error["text"] in findings["archive-error"]

    for server in archive, driver:
        server.kill()
    assert "1 error; give --archive-dir" in driver.run("errors", status=1).stderr


def test_a_dead_server(server):
    server.kill()
    assert f"process {server.process.pid}, has stopped or died" in await_finding(
        server, "dead-server"
    )


def test_no_server(processes, scratch):
    (finding,) = diagnose(processes, "--dir", scratch)
    assert finding["kind"] == "dead-server"
    assert str(scratch) in finding["problem"]


def test_an_alias_stays_text(server):
    open_stream(server, f"aeron:ipc?alias={AWKWARD_ALIAS}", 7)
    report = server.run("doctor", "--for", "50ms", status=1).stdout
    assert SHOWN_ALIAS in report
    assert "\x1b" not in report


def test_bad_options_are_named(processes, scratch):
    assert "--for" in processes.run(longeron("doctor", "--for", "soon"), status=2).stderr
    missing = scratch / "missing"
    assert (
        str(missing) in processes.run(longeron("doctor", "--archive-dir", missing), status=1).stderr
    )


def test_what_spoils_latency_is_named_and_fails_only_when_asked_about(processes, scratch):
    if subprocess.check_output(["stat", "-fc", "%T", scratch], text=True).strip() == "tmpfs":
        pytest.skip("the scratch directory is in memory")
    server = Server(processes, scratch)
    server.start()
    report = server.run("doctor", "--for", "100ms").stdout
    assert "Nothing is wrong" in report
    assert f"Latency: The log buffers in {server.dir} are written to a disk" in report
    assert diagnose(processes, "--dir", server.dir) == []

    def kinds(directory):
        doctor = processes.run(longeron("doctor", "--latency", "--json", "--dir", directory), None)
        findings = json.loads(doctor.stdout)
        assert doctor.returncode == bool(findings)
        return {finding["kind"] for finding in findings}

    assert kinds(server.dir) - kinds(scratch / "none") - {"cpu-quota"} == {"logs-on-disk"}
