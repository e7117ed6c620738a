import json
import os
import signal
import subprocess

import pytest

from harness import longeron, udp_channel, wait_for
from system.cli.support import BINARY, IPC, Terminal, framed, numbered_lines, random_messages


def echo(server, stream, data, count, pub=(), sub=(), channel=IPC):
    reader = server.spawn("sub", channel, stream, "--count", count, *sub)
    writer = server.run("pub", channel, stream, *pub, input=data)
    reader.wait()
    assert writer.stdout == writer.stderr == reader.stderr == ""
    return reader.output


@pytest.mark.parametrize("udp", [False, True])
@pytest.mark.parametrize("kind", [[], ["--concurrent"]])
def test_many_lines_arrive_in_order(shared, stream, udp, kind):
    lines = numbered_lines(100_000)
    channel = udp_channel() if udp else IPC
    assert echo(shared, stream, lines, 100_000, pub=kind, channel=channel) == lines.encode()


def test_fragmented_binary_messages_arrive_whole(shared, stream):
    data = framed([b"", *random_messages(200, 32768), b"\n" * 32768])
    assert echo(shared, stream, data, 202, BINARY, BINARY, udp_channel()) == data


def test_messages_longer_than_the_buffers_of_both_commands(shared, stream):
    lines = "".join(letter * 500_000 + "\n" for letter in "abc")
    assert echo(shared, stream, lines, 3, channel="aeron:ipc?term-length=4m") == lines.encode()


def test_lines_keep_every_byte_but_the_newline(shared, stream):
    expected = framed([b"\xef\xbb\xbfa\r", b"", b"\0\xff", b"last"])
    assert echo(shared, stream, b"\xef\xbb\xbfa\r\n\n\0\xff\nlast", 4, sub=BINARY) == expected


def test_raw_and_json_output(shared, stream):
    data = framed(['"é"\n\0'.encode(), b"\xff\xfe"])
    assert (
        echo(shared, stream, data, 2, BINARY, ["--format", "raw"])
        == '"é"\n\0'.encode() + b"\xff\xfe"
    )
    output = echo(shared, -stream, data, 2, BINARY, ["--format", "json"])
    text, binary = map(json.loads, output.splitlines())
    assert (text["text"], text["length"], text["position"]) == ('"é"\n\0', 6, 64)
    assert (binary["base64"], binary["stream_id"], binary["position"]) == ("//4=", -stream, 128)


def test_each_line_is_delivered_as_soon_as_it_is_written(shared, stream):
    reader, writer = shared.spawn("sub", IPC, stream), shared.spawn("pub", IPC, stream)
    for line in "first", "second":
        writer.write(f"{line}\n")
        reader.wait_for_output(f"^{line}$")
    reader.signal(signal.SIGINT)
    reader.wait(0)
    writer.signal(signal.SIGINT)
    writer.wait(-signal.SIGINT)


def test_count_stops_exactly(shared, stream):
    reader = shared.spawn("sub", IPC, stream, "--count", 3)
    writer = shared.spawn("pub", IPC, stream, input=numbered_lines(50))
    reader.wait()
    writer.kill()
    assert reader.stdout == numbered_lines(3)


def test_pub_waits_for_a_subscriber_and_says_so_on_a_terminal(processes, shared, stream):
    with Terminal(processes, shared.command("pub", IPC, stream), "stderr", input="early\n") as pub:
        pub.await_text("Waiting for a subscriber")
        assert shared.run("sub", IPC, stream, "--count", 1).stdout == "early\n"
        pub.process.wait()


def test_messages_cannot_steer_a_terminal(processes, shared, stream):
    with Terminal(processes, shared.command("sub", IPC, stream, "--count", 1), "stdout") as sub:
        shared.run("pub", IPC, stream, input="\x1b[2J\té\n")
        sub.await_text("\\x1b[2J\té")


@pytest.mark.parametrize("lines", [1, 100_000])
def test_sub_ends_quietly_when_its_reader_does(shared, stream, lines):
    reader = shared.spawn("sub", IPC, stream, stdout=subprocess.PIPE)
    writer = shared.spawn("pub", IPC, stream, input=numbered_lines(lines))
    assert reader.popen.stdout.readline() == b"message 0\n"
    reader.popen.stdout.close()
    reader.wait(0)
    writer.kill()
    assert reader.stderr == ""


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--count", 2], -signal.SIGINT)])
def test_ctrl_c_ends_a_sub_whose_reader_has_stalled(shared, stream, flags, status):
    reader = shared.spawn("sub", IPC, stream, *flags, stdout=subprocess.PIPE)
    more_than_a_pipe_holds = "x" * 400_000
    writer = shared.spawn("pub", "aeron:ipc?term-length=4m", stream, input=more_than_a_pipe_holds)
    assert reader.popen.stdout.read(1)
    reader.signal(signal.SIGINT)
    reader.wait(status)
    reader.popen.stdout.close()
    writer.kill()


def embedded_directory(process):
    def mapped():
        with open(f"/proc/{process.pid}/maps") as maps:
            paths = [line.split()[-1] for line in maps if line.endswith("/cnc.dat\n")]
        return os.path.dirname(paths[0]) if paths else None

    return wait_for(mapped, "an embedded driver")


def test_an_embedded_driver_delivers_everything_through_loss_and_cleans_up(
    processes, serve, shm, stream
):
    receiver = serve("--only", "driver", "--loss-rate", 0.05, "--loss-seed", 3)
    channel, lines = udp_channel("term-length=256k"), numbered_lines(30_000)
    writer = processes.start(longeron("pub", channel, stream, "--embed", "--dir", shm), input=lines)
    directory = embedded_directory(writer)
    reader = receiver.spawn("sub", channel, stream, "--count", 30_000)
    writer.wait()
    reader.wait()
    assert reader.stdout == lines
    assert not os.path.exists(directory)


def test_ipc_is_refused_through_an_embedded_driver(processes, shm):
    command = longeron("sub", IPC, 1, "--embed", "--dir", shm)
    assert "use a UDP channel" in processes.run(command, status=1).stderr
