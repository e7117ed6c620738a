"""What an archive directory should hold, and what Longeron's commands read from its files."""

import hashlib
import json
import re
import struct
import tarfile

import pytest

from harness import REPOSITORY, longeron, stock

FIXTURES = REPOSITORY.parent / "shared" / "fixtures"
CRC_32C = {"aeron.archive.record.checksum": "CRC-32C", "aeron.archive.replay.checksum": "CRC-32C"}
CRC_32 = {"aeron.archive.record.checksum": "CRC-32", "aeron.archive.replay.checksum": "CRC-32"}

_ROW = re.compile(
    r"^\| (\d+) \| (\d+) \| (\d+) \| (-?\d+) \| (\d+) \| `(.*)` \| (\d+) \| `([0-9a-f]{64})` \|$",
    re.MULTILINE,
)


def tick(index):
    """The same rule as Ticks.message in Java."""
    tail = bytes((index + k) % 251 for k in range(8, 16 + index * 131 % 3000))
    return struct.pack("<q", index) + tail


def summary(messages):
    return {"messages": len(messages), "sha256": hashlib.sha256(b"".join(messages)).hexdigest()}


def ticks(first, end):
    return summary([tick(index) for index in range(first, end)])


def summaries(contents):
    return {r["id"]: {"messages": r["messages"], "sha256": r["sha256"]} for r in contents}


def to_binary(messages):
    return b"".join(struct.pack("<I", len(message)) + message for message in messages)


def from_binary(data):
    messages, offset = [], 0
    while offset < len(data):
        (length,) = struct.unpack_from("<I", data, offset)
        offset += 4 + length
        assert offset <= len(data), "the last message is cut short"
        messages.append(data[offset - length : offset])
    return messages


def unpack_fixture(name, into):
    """Returns a copy of the fixture's directory, and the contents that its README lists."""
    if not FIXTURES.is_dir():
        pytest.skip(f"{FIXTURES} is not there")
    with tarfile.open(FIXTURES / f"{name}.tar.gz") as tarball:
        tarball.extractall(into)
    section = (FIXTURES / "README.md").read_text().split(f"## {name}.tar.gz")[1].split("\n## ")[0]
    numbers = ("id", "start", "stop", "session", "stream")
    contents = [
        dict(zip(numbers, map(int, row[:5]), strict=True))
        | {"channel": row[5].replace("\\|", "|"), "messages": int(row[6]), "sha256": row[7]}
        for row in _ROW.findall(section)
    ]
    assert contents, f"the README lists nothing for {name}"
    return into / name, contents


def file_contents(processes, archive_dir):
    """Every recording, as `list` and `replay` read it from the files."""

    def run(*arguments):
        return processes.run(longeron(*arguments, "--archive-dir", archive_dir)).output

    return [
        {
            "id": listed["id"],
            "start": listed["start_position"],
            "stop": listed["stop_position"],
            "session": listed["session_id"],
            "stream": listed["stream_id"],
            "channel": listed["channel"],
            **summary(from_binary(run("replay", listed["id"], "--format", "binary"))),
        }
        for listed in json.loads(run("list", "--json"))
    ]


def file_digests(directory):
    """What changes if any file of the directory does."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def expect_stock_to_verify(processes, archive_dir, ids, *options):
    """ArchiveTool mends what it finds wrong and still says OK, so the catalog is compared too."""
    catalog = (archive_dir / "archive.catalog").read_bytes()
    command = stock.java(stock.ARCHIVE_TOOL, archive_dir, "verify", "-a", *options)
    # It asks whether to cut off a last frame that spans pages, even in a clean recording.
    report = processes.run(command, input="n\n" * len(ids)).stdout
    assert [int(found) for found in re.findall(r"\(recordingId=(\d+)\) OK", report)] == list(ids)
    assert (archive_dir / "archive.catalog").read_bytes() == catalog
