"""Stock's Java publishers, and a standing recording that has to get by without their help."""

import signal

import pytest

from harness import udp_channel, wait_for
from interop.archive.contents import from_binary, tick
from interop.archive.servers import run_scenarios, start_java

STREAM = 7
IPC = "aeron:ipc?term-length=1m"


class Publisher:
    def __init__(self, server, channel):
        self.count = 0
        self.process = start_java(
            server, "Scenarios", "Capture", "publishOnRequest", properties={"channel": channel}
        )

    def begin(self, count):
        self.count += count
        self.process.write(f"{count}\n")

    def finish(self):
        """Returns the position reached."""
        self.process.wait_for_output(f"^published {self.count} ")
        return int(self.process.stdout.split()[-1])

    def publish(self, count):
        self.begin(count)
        return self.finish()


def await_recorded(server, position):
    wait_for(lambda: any(r["recorded_position"] == position for r in server.json("list")))


def expect_whole(server, count):
    wait_for(lambda: all(r["state"] == "stopped" for r in server.json("list")), "the end")
    replayed = server.run("replay", "--stream", STREAM, "--format", "binary").output
    assert from_binary(replayed) == [tick(index) for index in range(count)]
    assert server.json("gaps") == []


@pytest.mark.parametrize("goes_on", [False, True], ids=["waits", "goes-on"])
def test_a_stock_publisher_is_captured_across_restarts_of_the_recorder(serve, serve_stock, goes_on):
    channel = udp_channel("term-length=1m")
    recorder = serve("--record", f"{channel} {STREAM} remote")
    source = serve_stock()
    if goes_on:
        source.spawn("sub", f"aeron-spy:{channel}", STREAM, "--format", "json")
    publisher = Publisher(source, f"{channel}|ssc=true" if goes_on else channel)
    await_recorded(recorder, publisher.publish(1))
    for end in recorder.kill, recorder.stop:
        publisher.publish(500)
        end()
        publisher.begin(100)
        if goes_on:
            publisher.finish()
        recorder.start()
        await_recorded(recorder, publisher.publish(100))
    publisher.process.close_input()
    publisher.process.wait()

    expect_whole(recorder, publisher.count)
    assert len(recorder.json("list")) == 1


def test_what_a_stock_client_published_survives_a_crash_of_its_server(serve_ours):
    server = serve_ours("--record", f"{IPC} {STREAM}")
    publisher = Publisher(server, IPC)
    await_recorded(server, publisher.publish(10))
    server.process.signal(signal.SIGSTOP)
    publisher.publish(100)
    server.kill()
    publisher.process.kill()
    expect_whole(server.start(), 110)


def test_a_stock_request_shares_a_standing_recording(serve_ours):
    server = serve_ours("--record", f"{IPC} {STREAM}")
    run_scenarios(server, "Capture", "recordItToo", properties={"channel": IPC})
    wait_for(lambda: len(server.json("list")) == 2)
    expect_whole(server, 200)
    first, second = server.json("list")
    assert first["stop_position"] == second["start_position"]
