"""One directory, served in turn by stock and by Longeron."""

import pytest

from harness import Server, longeron
from interop.archive.contents import (
    CRC_32,
    CRC_32C,
    expect_stock_to_verify,
    file_contents,
    from_binary,
    summaries,
    summary,
    tick,
    ticks,
)
from interop.archive.servers import StockServer, run_scenarios, served_contents

FILLED = {recording_id: ticks(0, 400) for recording_id in range(6)}
# After Directory.change. Tick 169 is the first in a recording's third segment.
CHANGED = {
    0: ticks(0, 600),
    1: ticks(0, 150),
    3: ticks(169, 400),
    4: ticks(0, 130),
    5: ticks(0, 400),
    6: ticks(0, 250),
}


def take_turn(start, directory, step, settings=None):
    """Serves the directory for one step of Directory.java. Returns what it then holds."""
    server = start(archive_dir=directory, settings=settings)
    run_scenarios(server, "Directory", step)
    contents = served_contents(server)
    server.stop()
    return contents


@pytest.mark.parametrize("checksum", [{}, CRC_32C], ids=["defaults", "crc32c"])
def test_from_stock_to_longeron_and_back(processes, scratch, serve_ours, serve_stock, checksum):
    assert summaries(take_turn(serve_stock, scratch, "fill", checksum)) == FILLED
    changed = take_turn(serve_ours, scratch, "change", checksum)
    assert summaries(changed) == CHANGED

    options = ["-checksum", "CRC-32C"] if checksum else []
    expect_stock_to_verify(processes, scratch, list(CHANGED), *options)
    back = serve_stock(archive_dir=scratch, settings=checksum)
    assert served_contents(back) == changed
    run_scenarios(back, "Directory", "extendTheFirst")
    assert summaries(served_contents(back)) == CHANGED | {0: ticks(0, 700)}


def test_from_longeron_to_stock_and_back(processes, scratch, serve_ours, serve_stock):
    """Stock's changes make the index stale, and its frames have no checksum beside ours."""
    assert summaries(take_turn(serve_ours, scratch, "fill")) == FILLED
    changed = take_turn(serve_stock, scratch, "change")
    assert summaries(changed) == CHANGED

    assert file_contents(processes, scratch) == changed
    extended = take_turn(serve_ours, scratch, "extendTheFirst")
    assert summaries(extended) == CHANGED | {0: ticks(0, 700)}
    processes.run(longeron("verify", "--archive-dir", scratch))


def test_stocks_crc_32_is_understood(processes, scratch, serve_ours, serve_stock):
    written = take_turn(serve_stock, scratch, "fill", CRC_32)
    assert summaries(written) == FILLED
    assert file_contents(processes, scratch) == written
    assert summaries(take_turn(serve_ours, scratch, "extendTheFirst"))[0] == ticks(0, 500)

    # Only a reader that checks the sums can notice this.
    segment = scratch / "1-131072.rec"
    data = bytearray(segment.read_bytes())
    data[data.index(tick(120)) + 100] ^= 1
    segment.write_bytes(data)
    replay = longeron("replay", 1, "--archive-dir", scratch, "--format", "binary")
    refusal = processes.run(replay, status=1)
    assert "checksum" in refusal.stderr
    delivered = from_binary(refusal.output)
    assert len(delivered) <= 120
    assert summary(delivered) == ticks(0, len(delivered))


def test_the_directory_of_a_live_stock_archive_is_refused(processes, shm, serve_stock):
    theirs = serve_stock()
    run_scenarios(theirs, "Directory", "fill")
    ours = Server(processes, shm, archive_dir=theirs.archive_dir)
    refusal = processes.run(ours.serve_command(), status=1).stderr
    assert str(theirs.archive_dir) in refusal
    assert "in use" in refusal
    assert summaries(served_contents(theirs)) == FILLED


def test_stock_refuses_the_directory_of_a_live_longeron(processes, shm, serve_ours):
    ours = serve_ours()
    theirs = StockServer(processes, shm, archive_dir=ours.archive_dir)
    assert "active" in processes.run(theirs.serve_command(), status=1).stderr
    run_scenarios(ours, "Directory", "fill")
