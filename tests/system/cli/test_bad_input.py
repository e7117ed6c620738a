"""Each case names its cause and exits with a failure. The server goes on, and loses nothing."""

import os
import socket

import pytest

from harness import Server, free_port, longeron, udp_channel
from system.cli.support import BINARY, IPC, framed, numbered_lines, record, recordings

LONGEST = 256 * 1024 // 8
KEPT = numbered_lines(1000)


@pytest.fixture(scope="module")
def kept(shared):
    return record(shared, 1, KEPT)


@pytest.fixture
def survivor(shared, kept):
    """The shared server, which must still have its recording after the test."""
    yield shared
    assert shared.run("replay", kept["id"]).stdout == KEPT


@pytest.mark.parametrize("command", ["pub", "sub", "record"])
@pytest.mark.parametrize("channel", ["udp://localhost:1", "aeron:tcp", "aeron:udp?endpoint", ""])
def test_a_malformed_channel(survivor, command, channel):
    assert f'"{channel}"' in survivor.run(command, channel, 1, status=2).stderr


@pytest.mark.parametrize(
    ("command", "channel", "cause"),
    [
        ("pub", "aeron:ipc?term-length=1000", "term-length"),
        ("pub", "aeron:udp", "endpoint"),
        ("sub", "aeron:udp?endpoint=localhost", "port"),
        ("record", "aeron:udp?endpoint=localhost:99999", "port"),
    ],
)
def test_a_channel_that_the_driver_refuses(survivor, command, channel, cause):
    assert cause in survivor.run(command, channel, 1, status=1).stderr


@pytest.mark.parametrize(("control", "cargo"), [(10, "requests"), (20, "answers")])
def test_the_control_streams_of_the_archive_take_no_messages(survivor, kept, control, cargo):
    for words in (
        ["pub", IPC, control],
        ["pub", IPC, control, "--record"],
        ["replay", kept["id"], "--to", IPC, control],
    ):
        refusal = survivor.run(*words, input="lost\n", status=1).stderr
        assert f"stream {control} on aeron:ipc carries the archive's {cargo}" in refusal


def test_only_the_control_streams_in_use_are_refused(serve):
    def deliver(server, channel, stream):
        reader = server.spawn("sub", channel, stream, "--count", 1)
        server.run("pub", channel, stream, input="kept\n")
        reader.wait()
        assert reader.stdout == "kept\n"

    moved = serve(settings={"aeron.archive.local.control.stream.id": 77})
    moved.run("record", IPC, 10, "--control-stream", 77)
    assert "requests" in moved.run("pub", IPC, 77, input="lost\n", status=1).stderr
    moved.run("pub", IPC, 10, input="recorded\n")
    deliver(moved, udp_channel(), 77)
    driver = serve("--only", "driver")
    for stream in 10, 20:
        deliver(driver, IPC, stream)


def test_a_mistyped_channel_parameter_is_ignored_with_a_warning(survivor, kept, stream):
    mistyped = f"{IPC}?alias=known|term-lenght=1m"
    warning = '"term-lenght" is unknown and ignored; the nearest known one is "term-length"'
    reader = survivor.spawn("sub", mistyped, stream, "--count", 1001)
    writers = [
        survivor.run("pub", mistyped, stream, input="first\n"),
        survivor.run("replay", kept["id"], "--to", mistyped, stream),
    ]
    reader.wait()
    for command in reader, *writers:
        (line,) = command.stderr.splitlines()
        assert warning in line


def test_a_port_in_use(survivor):
    port = free_port()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", port))
        result = survivor.run("sub", f"aeron:udp?endpoint=localhost:{port}", 1, status=1)
    assert "in use" in result.stderr


@pytest.mark.parametrize(
    ("good", "bad", "flags", "message"),
    [
        (b"a\n" + b"x" * LONGEST + b"\n", b"y" * (LONGEST + 1) + b"\nz\n", (), "line 3 is longer"),
        (framed([b"a"]), framed([b"y" * (LONGEST + 1)]), BINARY, "message 2 is longer"),
        (framed([b"a"]), b"\xff\xff\xff\xff", BINARY, "message 2 is longer"),
        (framed([b"a"]), framed([b"cut short"])[:-1], BINARY, "middle of message 2"),
        (framed([b"a"]), b"\x01", BINARY, "middle of message 2"),
    ],
    ids=["line", "binary", "negative", "cut payload", "cut length"],
)
def test_a_bad_message_is_named_and_those_before_it_are_recorded(
    survivor, stream, good, bad, flags, message
):
    result = survivor.run("pub", IPC, stream, "--record", *flags, input=good + bad, status=1)
    assert message in result.stderr
    (recording,) = recordings(survivor, stream)
    assert recording["state"] == "stopped"
    assert survivor.run("replay", recording["id"], *flags).output == good


def test_an_endless_line_is_refused_without_being_read(survivor, stream):
    with open("/dev/zero", "rb") as zeros:
        result = survivor.run("pub", IPC, stream, stdin=zeros, status=1)
    assert f"line 1 is longer than this channel's longest message, {LONGEST} bytes" in result.stderr


@pytest.mark.parametrize("words", [["replay"], ["purge"], ["truncate", 0]])
def test_an_unknown_recording(survivor, words):
    result = survivor.run(words[0], 4242, *words[1:], status=1)
    assert "recording 4242 is unknown" in result.stderr


@pytest.mark.parametrize("command", ["replay", "verify"])
def test_an_unknown_recording_in_files(processes, survivor, command):
    result = processes.run(longeron(command, 4242, "--archive-dir", survivor.archive_dir), 1)
    assert "4242" in result.stderr


@pytest.mark.parametrize("command", ["list", "verify", "errors"])
def test_a_directory_that_holds_no_archive(processes, scratch, command):
    assert str(scratch) in processes.run(longeron(command, "--archive-dir", scratch), 1).stderr
    assert os.listdir(scratch) == []


CLIENTS: list[list] = [
    ["pub", IPC, 1],
    ["sub", IPC, 1],
    ["record", IPC, 1],
    ["list"],
    ["stat"],
    ["errors"],
]


@pytest.mark.parametrize("words", CLIENTS, ids=lambda words: words[0])
def test_a_missing_server(processes, shm, words):
    result = processes.run(longeron(*words, "--dir", shm), status=1)
    assert f"no media driver is running in {shm}" in result.stderr
    assert "longeron serve" in result.stderr


@pytest.mark.parametrize(("end", "fate"), [(Server.stop, "has stopped"), (Server.kill, "has died")])
def test_a_dead_server(server, end, fate):
    reader, writer = server.spawn("sub", IPC, 1), server.spawn("pub", IPC, 1)
    writer.write("alive\n")
    reader.wait_for_output("alive")
    end(server)
    for running in reader, writer:
        running.wait(1)
        assert fate in running.stderr
    for words in CLIENTS:
        assert fate in server.run(*words, status=1).stderr


def test_a_missing_archive(serve):
    driver = serve("--only", "driver")
    assert "no archive" in driver.run("list", "--timeout", "100ms", status=1).stderr
    remote = ["--archive", driver.control_endpoint, "--timeout", "300ms"]
    assert driver.control_endpoint in driver.run("list", *remote, status=1).stderr


def fail_to_start(processes, shm, **options):
    return processes.run(Server(processes, shm, **options).serve_command(), status=1).stderr


def test_a_driver_directory_in_use(processes, shm, survivor):
    assert str(survivor.dir) in fail_to_start(processes, shm, dir=survivor.dir)


def test_an_archive_directory_in_use(processes, shm, survivor):
    erasing = {"aeron.archive.dir.delete.on.start": "true"}
    message = fail_to_start(processes, shm, archive_dir=survivor.archive_dir, settings=erasing)
    assert str(survivor.archive_dir) in message


def test_a_control_port_in_use(processes, shm, survivor):
    taken = {"aeron.archive.control.channel": survivor.control_channel}
    assert str(survivor.control_port) in fail_to_start(processes, shm, settings=taken)


@pytest.mark.parametrize("which", ["dir", "archive_dir"])
def test_an_unwritable_directory(processes, shm, scratch, which):
    locked = scratch / "locked"
    locked.mkdir(mode=0o555)
    # Root is held to permissions only without this capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    for path in locked, locked / "below":
        message = fail_to_start(processes, shm, prefix=prefix, **{which: path})
        assert str(locked) in message
        assert "Permission denied" in message


def test_refusals_show_in_the_error_log(serve):
    driver = serve("--only", "driver")
    assert driver.json("errors") == []
    channel = udp_channel("mtu=100")
    for _ in range(2):
        driver.run("pub", channel, 1, status=1)
    (error,) = driver.json("errors")
    assert error["count"] == 2
    assert "mtu" in error["text"]
    assert "driver, 2 times since" in driver.run("errors").stdout
