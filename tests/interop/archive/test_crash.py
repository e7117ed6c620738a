"""A server is killed in the middle of a recording, and the other one takes the directory."""

import pytest

from harness import longeron, wait_for
from interop.archive.contents import expect_stock_to_verify, summaries, ticks
from interop.archive.servers import run_scenarios, served_contents, start_java

COUNT = 300
SEGMENT = 128 * 1024


def crash_while_recording(server):
    client = start_java(server, "Scenarios", "Directory", "recordAndHold")
    client.wait_for_output(f"^recorded {COUNT}$")
    server.kill()
    client.kill()


@pytest.mark.parametrize("mend", ["restart", "repair"])
def test_stock_opens_what_longeron_mended(processes, serve_ours, serve_stock, mend):
    ours = serve_ours()
    crash_while_recording(ours)
    if mend == "restart":
        ours.start().stop()
    else:
        processes.run(longeron("verify", "--repair", "--archive-dir", ours.archive_dir))

    expect_stock_to_verify(processes, ours.archive_dir, [0], "-checksum", "CRC-32C")
    theirs = serve_stock(archive_dir=ours.archive_dir)
    assert summaries(served_contents(theirs)) == {0: ticks(0, COUNT)}


def test_a_stock_client_is_told_of_a_damaged_end(serve_ours):
    ours = serve_ours()
    client = start_java(ours, "Scenarios", "Directory", "recordAndHold")
    client.wait_for_output(f"^recorded {COUNT}$")
    end = ours.json("list")[0]["recorded_position"]
    wait_for(lambda: ours.json("stat")["recordings"][0]["durable_position"] == end, "a sync")
    ours.kill()
    client.kill()
    with open(ours.archive_dir / f"0-{end - end % SEGMENT}.rec", "r+b") as last:
        last.seek(end % SEGMENT - 32)
        last.write(b"?" * 32)

    told = run_scenarios(ours.start(), "Directory", "replayToDamage")
    assert told.startswith(f"{COUNT - 1} messages, then: ")
    assert "recording 0 is damaged at position" in told
