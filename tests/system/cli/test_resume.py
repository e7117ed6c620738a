"""`pub`, and its driver, when a remote recorder goes away. `sub` stands in for the recorder."""

import pytest

from harness import udp_channel, wait_for
from system.cli.support import numbered_lines

SND_RECORDED = 0x4C470010
FRAME = 64  # What each of the numbered lines takes.
FIXED = "session-id=5|init-term-id=9|term-id=9|term-offset=0"
DRIVER = ("--only", "driver")


def resuming(channel, points="none"):
    return f"{channel}|longeron-record=true|longeron-resume={points}"


def recorded(sender):
    return [counter["value"] for counter in sender.counters(SND_RECORDED)]


def lose_the_recorder(sender, receiver, channel, options=FIXED):
    """Returns a `pub` whose first 10 lines were consumed, and whose last 100 went nowhere."""
    reader = receiver.spawn("sub", resuming(channel), 1)
    writer = sender.spawn("pub", f"{channel}|{options}", 1)
    writer.write(numbered_lines(10))
    wait_for(lambda: recorded(sender) == [10 * FRAME], "the recorder's position")
    receiver.kill()
    reader.kill()
    writer.write(numbered_lines(100, first=10))
    writer.close_input()
    return writer


@pytest.fixture
def patient():
    """Settings under which `pub` still takes its input for a while after the recorder has gone."""
    return {"aeron.publication.connection.timeout": "60s"}


def test_pub_waits_until_its_recorder_is_back_and_has_everything(serve, patient):
    sender, receiver, channel = serve(*DRIVER, settings=patient), serve(*DRIVER), udp_channel()
    writer = lose_the_recorder(sender, receiver, channel)
    writer.wait_for_output("Waiting for the remote recording to confirm the last 6400 bytes")

    receiver.start()
    reader = receiver.spawn("sub", resuming(channel, f"5:9:{10 * FRAME}"), 1)

    writer.wait()
    reader.wait_for_output("message 109\n")
    assert reader.stdout == numbered_lines(100, first=10)
    assert "unknown" not in receiver.process.stderr


def test_pub_fails_if_its_recorder_does_not_come_back(serve, patient):
    sender = serve(*DRIVER, "--recorder-timeout", "100ms", settings=patient)
    writer = lose_the_recorder(sender, serve(*DRIVER), udp_channel())

    writer.wait(status=1)

    assert "has not confirmed the last 6400 bytes" in writer.stderr
    sender.process.wait_for_output("last 6400 bytes, since .* raise longeron.recorder.timeout")


def test_a_kept_publication_gives_up_its_memory_only_to_a_log_that_then_fits(
    serve, patient, small_mount, scratch
):
    sender = serve(*DRIVER, settings=patient, dir=scratch / "aeron", prefix=small_mount)
    big = "term-length=16m|sparse=false"
    writer = lose_the_recorder(sender, serve(*DRIVER), udp_channel(), f"{big}|linger=0")
    writer.wait_for_output("Waiting for the remote recording")

    sender.run("pub", "aeron:ipc?term-length=64m|sparse=false", 2, input="a\n", status=1)
    assert recorded(sender) == [10 * FRAME]

    reader = sender.spawn("sub", "aeron:ipc", 2, "--count", 1)
    sender.run("pub", f"aeron:ipc?{big}", 2, input="a\n")
    reader.wait()
    writer.wait(status=1)
    sender.process.wait_for_output("since its memory is needed")
