"""A server is killed in the middle of a recording, and the other one takes the directory."""

import pytest

from harness import longeron
from interop.archive.contents import expect_stock_to_verify, summaries, ticks
from interop.archive.servers import served_contents, start_java

COUNT = 300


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
