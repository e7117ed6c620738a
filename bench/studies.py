"""How Longeron's cost grows, with our own client: each study varies one thing."""

import resource
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.rig import Figures, Settings, figures_of, fresh_rig, memory_mb
from bench.rows import MEDIAN, P99, P999
from harness import udp_channel


@dataclass(frozen=True)
class Case:
    workload: str
    amount: int = 0
    settings: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    name: str
    channel: str  # "udp" stands for a unicast channel on a free port.
    cases: Mapping[str, Case]  # Each is compared with the first.


def _by_amount(workload: str, unit: str, *amounts: int, sync: str = "never") -> dict[str, Case]:
    return {
        f"{amount:,} {unit}": Case(workload, amount, {"longeron.sync": sync}) for amount in amounts
    }


# Each takes two descriptors, and the server needs some of its own.
_MOST_RECORDINGS = resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2 - 128
_SMALL_BUFFERS = {"aeron.socket.so_rcvbuf": "128k", "aeron.socket.so_sndbuf": "128k"}

# Most do not sync, so that they show the server and not the disk. The long recordings must, or only
# the longer would outgrow the kernel's allowance of unwritten pages.
STUDIES = (
    Study("idle-streams-ipc", "aeron:ipc", _by_amount("stream", "idle streams", 0, 1000)),
    Study("idle-streams-udp", "udp", _by_amount("stream", "idle streams", 0, 1000)),
    Study("slow-streams", "udp", _by_amount("stream-in-crowd", "slow streams", 0, 2000)),
    Study(
        "recordings",
        "aeron:ipc?term-length=512k",
        _by_amount("recordings", "at once", 1, 100, 1000),
    ),
    Study(
        "many-recordings",
        "aeron:ipc?term-length=128k",
        _by_amount("recordings", "at once", 1, min(10_000, _MOST_RECORDINGS)),
    ),
    Study("catalog", "aeron:ipc", _by_amount("look-up", "recordings", 1000, 100_000)),
    Study("length", "aeron:ipc", _by_amount("length", "GiB", 1, 10, sync="always")),
    Study(
        "stalled-reader", "aeron:ipc?term-length=16m", _by_amount("stalled-reader", "stalled", 0, 1)
    ),
    Study(
        "beside-replays",
        "udp",
        {
            "no replays": Case("paced", 100_000),
            "4 replays": Case(
                "paced-with-replays", 100_000, {"aeron.archive.segment.file.length": "16m"}
            ),
        },
    ),
    Study(
        "network-fallbacks",
        "udp",
        {
            "defaults": Case("stream"),
            "no offload": Case("stream", 0, {"longeron.udp.offload": False}),
            "128 KiB socket buffers": Case("stream", 0, _SMALL_BUFFERS),
        },
    ),
)


def write_catalog(directory: Path, count: int, length: int = 0) -> None:
    """Stopped recordings of that length, in Aeron's own format, and none of their segments."""
    texts = b"".join(struct.pack("<i", 9) + b"aeron:ipc" for _ in range(3))
    shape = struct.pack("<6i", 0, 128 << 20, 64 << 10, 1408, 1, 1001)
    directory.mkdir()
    with (directory / "archive.catalog").open("wb") as catalog:
        catalog.write(struct.pack("<iiqi12x", 0x030100, 32, count, 64))
        for recording in range(count):
            entry = struct.pack("<ii24x7q", 192 - 32, 1, 0, 0, recording, 1, 1, 0, length)
            catalog.write((entry + shape + texts).ljust(192, b"\0"))


def measure_case(study: Study, case: Case, disk: Path) -> Figures:
    with fresh_rig(disk) as rig:
        if case.workload == "look-up":
            write_catalog(rig.archive, case.amount)
        server = rig.serve(True, case.settings)
        channel = udp_channel() if study.channel == "udp" else study.channel
        figures = figures_of(
            rig.processes.start(rig.our_client(case.workload, channel, case.amount))
        )
        if case.workload.startswith("paced"):
            return {name: figures[name] for name in (MEDIAN, P99, P999)}
        if case.workload == "look-up":
            figures["start ms"] = rig.start_ms
        if case.workload in ("length", "recordings"):
            figures["private MB"] = memory_mb(server, "RssAnon")
        return figures
