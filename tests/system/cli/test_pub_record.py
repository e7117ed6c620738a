"""What `pub --record` says when it cannot simply record everything."""

import signal

import pytest

from harness import udp_channel, wait_for
from system.cli.support import BINARY, IPC, await_recorded, framed, numbered_lines


def test_a_shared_session_has_one_recording_publisher(shared, stream):
    first = shared.spawn("pub", IPC, stream, "--record", "--concurrent")
    first.write("one\n")
    await_recorded(shared, stream, 64)
    second = shared.run("pub", IPC, stream, "--record", "--concurrent", input="no\n", status=1)
    assert "another publisher of this shared session" in second.stderr
    assert "`longeron record`" in second.stderr

    first.write("two\n")
    first.close_input()
    first.wait()
    assert shared.run("replay", await_recorded(shared, stream, 128)["id"]).stdout == "one\ntwo\n"


@pytest.mark.parametrize("count", [0, 20_000])
def test_a_recording_that_is_stopped_midway_names_the_line_to_resend(shared, stream, count):
    writer = shared.spawn("pub", IPC, stream, "--record")
    writer.write(numbered_lines(count))
    recording = await_recorded(shared, stream, count * 64)
    # Paused, so that it finds more input and the stopped recording together.
    writer.signal(signal.SIGSTOP)
    shared.run("record", recording["channel"], stream, "--stop")
    writer.write(numbered_lines(100, first=count))
    writer.signal(signal.SIGCONT)
    writer.wait(1)
    assert writer.stderr.endswith(
        f"Recording {recording['id']} holds {count} lines of this input; "
        f"send again from line {count + 1}.\n"
    )


@pytest.mark.parametrize(("sync_interval", "kept"), [("10ms", 10), ("1h", 0)])
def test_after_a_crash_the_line_to_resend_follows_what_is_durable(serve, sync_interval, kept):
    driver = serve("--only", "driver")
    archive = serve("--only", "archive", "--sync-interval", sync_interval, dir=driver.dir)
    writer = driver.spawn("pub", IPC, 1, "--record")
    writer.write(numbered_lines(10))
    await_recorded(driver, 1, 640)
    wait_for(
        lambda: driver.json("stat")["recordings"][0]["durable_position"] == kept * 64, "a sync"
    )
    archive.kill()
    writer.write(numbered_lines(5, first=10))
    wait_for(lambda: any(s["position"] == 960 for s in driver.json("stat")["streams"]), "15 lines")
    driver.kill()
    writer.wait(1)
    assert f"holds {kept} lines of this input; send again from line {kept + 1}." in writer.stderr
    assert "later ones too: see `longeron replay 0 --last 1`" in writer.stderr


def test_binary_input_is_counted_in_messages(shared, stream):
    cut = framed([b"a", b"b", b"cut short"])[:-1]
    result = shared.run("pub", IPC, stream, "--record", *BINARY, input=cut, status=1)
    assert "holds 2 messages of this input; send again from message 3." in result.stderr


def test_with_ssc_false_it_says_why_it_waits_for_a_subscriber(shared, stream):
    channel = udp_channel()
    writer = shared.spawn("pub", f"{channel}|ssc=false", stream, "--record", input="late\n")
    writer.wait_for_output("Waiting for a subscriber .* with ssc=false .* Remove ssc", timeout=10)
    assert shared.run("sub", channel, stream, "--count", 1).stdout == "late\n"
    writer.wait()
    assert shared.run("replay", await_recorded(shared, stream, 64)["id"]).stdout == "late\n"
