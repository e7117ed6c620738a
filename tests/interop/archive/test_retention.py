"""Stock accepts a directory that retention has been trimming."""

from harness import wait_for
from interop.archive.contents import expect_stock_to_verify

LIMIT = 512 * 1024
FRAME = 64


def test_stock_verifies_what_retention_has_left(processes, serve):
    server = serve("--retain-bytes", LIMIT, settings={"aeron.archive.segment.file.length": "128k"})
    lines = "".join(f"{number:020}\n" for number in range(10 * LIMIT // FRAME + 7))
    for text in ("gone by the end\n", lines):
        server.run("pub", "aeron:ipc?term-length=64k", 1001, "--record", input=text)

    def sizes():
        return [r["stop_position"] - r["start_position"] for r in server.json("list")]

    wait_for(lambda: sum(sizes()) <= LIMIT, "the rule to take effect")
    kept = server.run("replay", 1).stdout
    assert len(kept) > len(lines) // 20
    assert lines.endswith(kept)
    server.stop()
    expect_stock_to_verify(processes, server.archive_dir, [1], "-checksum", "CRC-32C")
