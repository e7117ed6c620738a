"""Recordings of small segments, and the forms that those have on disk and in a bucket."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from harness.server import BUILD_DIR, Server
from harness.waiting import wait_for

SEGMENT = 64 * 1024
FRAME = 64  # Of each of `lines`.
LINES_PER_SEGMENT = SEGMENT // FRAME
SMALL_SEGMENTS = {
    "aeron.ipc.term.buffer.length": SEGMENT,
    "aeron.archive.segment.file.length": SEGMENT,
    "longeron.tier.delete.delay": "0s",
}
AT_ONCE = ("--tier-after", "0")
ALL_THREE = "--zzrrr"  # The forms that `serve_all_three` gives recording 0.
ALL_THREE_LINES = 6500


def lines(end: int, first: int = 0) -> str:
    return "".join(f"message {number}\n" for number in range(first, end))


def publish(server: Server, stream: int, text: str, *flags: object) -> None:
    server.run("pub", "aeron:ipc", stream, "--record", *flags, input=text)


def extend(server: Server, recording: int, text: str) -> None:
    server.processes.run([BUILD_DIR / "tests" / "extend_peer", server.dir, recording], input=text)


def restart(server: Server, *arguments: object) -> Server:
    server.stop()
    server.arguments = list(arguments)
    return server.start()


def file_url(directory: Path) -> str:
    directory.mkdir(exist_ok=True)
    return f"file://{directory}"


def forms(server: Server, recording: int, count: int) -> str:
    """A letter for each of the first segments: r for .rec, z for .recz, and - for no file."""
    names = {path.name for path in server.archive_dir.iterdir()}
    plain = [f"{recording}-{number * SEGMENT}.rec" for number in range(count)]
    return "".join("r" if name in names else "z" if f"{name}z" in names else "-" for name in plain)


def await_forms(server: Server, recording: int, expected: str) -> None:
    await_equal(lambda: forms(server, recording, len(expected)), expected)


def await_equal(look: Callable[[], object], expected: object) -> None:
    try:
        wait_for(lambda: look() == expected, repr(expected))
    except AssertionError as timeout:
        raise AssertionError(f"{timeout}; it is {look()!r}") from None


def segments_of(keys: Iterable[object]) -> list[tuple[int, int]]:
    """The recording and the segment's number for each object. A segment sent twice is in twice."""
    found = (re.search(r"segments/(\d+)-\w+/(\d+)\.recz$", str(key)) for key in keys)
    return sorted((int(match[1]), int(match[2]) // SEGMENT) for match in found if match)


def files_in(directory: Path) -> list[Path]:
    """Unlike a glob, it outlasts the removal of a folder meanwhile."""
    return [Path(folder, name) for folder, _, names in os.walk(directory) for name in names]


def run_of(recording: int, end: int, first: int = 0) -> list[tuple[int, int]]:
    return [(recording, number) for number in range(first, end)]


def flip_a_bit(path: Path, offset: int) -> None:
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def serve_all_three(serve: Callable[..., Server], url: str, **options: Any) -> Server:
    """Recording 0, on stream 1, has remote, compressed and plain segments, and keeps them so.
    Recordings 1 to 3, on stream 2, have one line each, which came after each of those parts."""
    server = serve("--tier", url, *AT_ONCE, settings=SMALL_SEGMENTS, **options)
    publish(server, 1, lines(2500))
    publish(server, 2, "remote\n")
    await_forms(server, 0, "---")
    await_forms(server, 1, "-")
    extend(restart(server), 0, lines(4500, 2500))
    publish(server, 2, "compressed\n")
    await_forms(server, 0, "--zzz")
    await_forms(server, 2, "z")
    extend(restart(server, "--compress-after", "1d"), 0, lines(ALL_THREE_LINES, 4500))
    publish(server, 2, "plain\n")
    assert forms(server, 0, len(ALL_THREE)) == ALL_THREE
    return server
