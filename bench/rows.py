"""What is measured, and the ways in which stock is tuned for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bench.rig import Settings

_TUNED: Settings = {
    "aeron.socket.so_rcvbuf": "2m",
    "aeron.socket.so_sndbuf": "2m",
    "aeron.rcv.initial.window.length": "2m",
    "aeron.term.buffer.sparse.file": False,
    "agrona.disable.bounds.checks": True,
    "aeron.archive.threading.mode": "SHARED",
}
_SPIN: Settings = {"aeron.threading.mode": "SHARED", "aeron.shared.idle.strategy": "spin"}

TUNINGS: Mapping[str, Settings] = {
    "default": {},
    "shared": {**_TUNED, "aeron.threading.mode": "SHARED"},
    "shared-network": {**_TUNED, "aeron.threading.mode": "SHARED_NETWORK"},
    "dedicated": {**_TUNED, "aeron.threading.mode": "DEDICATED"},
    "spin": {**_TUNED, **_SPIN},
    "yield": {
        **_TUNED,
        "aeron.threading.mode": "SHARED",
        "aeron.shared.idle.strategy": "yield",
        "aeron.archive.idle.strategy": "yield",
    },
    "driver-yields": {
        **_TUNED,
        "aeron.threading.mode": "SHARED",
        "aeron.shared.idle.strategy": "yield",
    },
    "archive-yields": {
        **_TUNED,
        "aeron.threading.mode": "SHARED",
        "aeron.archive.idle.strategy": "yield",
    },
    "big-writes": {
        **_TUNED,
        "aeron.threading.mode": "SHARED",
        "aeron.archive.file.io.max.length": "16m",
    },
}

_UNTUNED = ("default",)
_FOR_IPC = ("default", "shared")
_FOR_UDP = ("shared", "shared-network", "dedicated")
_FOR_HOSTS = ("shared",)  # Two drivers and a client already want more than two cores.
_FOR_TAIL = ("yield", "driver-yields", "shared")
_FOR_SYNC = ("default", "archive-yields")
_ONE_PERCENT_LOSS: Settings = {
    "aeron.ReceiveChannelEndpoint.supplier": (
        "io.aeron.driver.ext.DebugReceiveChannelEndpointSupplier"
    ),
    "aeron.debug.receive.data.loss.rate": 0.01,
    "aeron.debug.receive.data.loss.seed": 1,
}

RATE, BANDWIDTH, MEDIAN, P99, P999 = "M msg/s", "MB/s", "median µs", "p99 µs", "p99.9 µs"
CPU, MEMORY, START = "% of a core", "MB resident", "ms"
HIGHER_IS_BETTER = {RATE, BANDWIDTH, "msg/s"}


@dataclass(frozen=True)
class Row:
    name: str
    workload: str
    channel: str  # "udp" stands for a unicast channel on a free port.
    figures: tuple[str, ...]
    tunings: tuple[str, ...]  # Stock is measured with each, and keeps its best.
    length: int | str = 256
    synced: bool = False
    our_client: str | None = None  # The workload for our own client to run on Longeron.
    client: Settings = field(default_factory=dict)
    both: Settings = field(default_factory=dict)  # For both servers.
    ours: Settings = field(default_factory=dict)
    # A second driver on another host: the "same" kind, or "stock receives" or "stock sends".
    far_end: str | None = None
    floor: str | None = None  # The bare loop of bench_floor that stands beside it.
    rounds: int = 5

    @property
    def limit(self) -> str | None:
        """Which of the figures from `longeron bench --limits` bounds this row, if any does."""
        if self.workload not in ("stream", "record", "replay"):
            return None
        if self.channel == "udp":
            return "udp_mb_s"
        disk_write = "synced_write_mb_s" if self.synced else "page_cache_write_mb_s"
        return {"record": disk_write, "replay": "page_cache_read_mb_s"}.get(self.workload)


_IPC = "aeron:ipc"
_SMALL_IPC = "aeron:ipc?term-length=1m"


def _paced(name: str, rate: int, sync: str | None = None) -> Row:
    """With no sync mode, it is not recorded. Stock never syncs."""
    return Row(
        name,
        "paced",
        "udp",
        (P99, MEDIAN, P999),
        _FOR_TAIL,
        client={"bench.rate": rate, "bench.seconds": 4, "bench.recorded": sync is not None},
        ours={"longeron.sync": sync or "never"},
        floor={None: "paced", "never": "paced-writing", "interval": "paced-syncing"}[sync],
        rounds=9 if rate < 1_000_000 else 3,
    )


def _spinning(row: Row) -> Row:
    client = {**row.client, "bench.spins": True}
    return replace(row, tunings=("spin",), client=client, ours=_SPIN, rounds=5)


ROWS = (
    Row("main-job", "record", "udp", (RATE,), _FOR_UDP),
    Row("main-job-mixed", "record", "udp", (BANDWIDTH,), _FOR_UDP, "mixed"),
    _paced("paced-recorded", 100_000, "never"),
    _paced("paced-synced", 100_000, "interval"),
    _paced("paced", 100_000),
    _spinning(_paced("paced-spin", 100_000)),
    _paced("paced-1m-recorded", 1_000_000, "never"),
    _paced("paced-1m", 1_000_000),
    Row("ipc-32", "stream", _IPC, (RATE,), _FOR_IPC, 32),
    Row("ipc-mixed", "stream", _IPC, (BANDWIDTH,), _FOR_IPC, "mixed"),
    Row("udp-32", "stream", "udp", (RATE,), _FOR_UDP, 32),
    Row("udp-1k", "stream", "udp", (BANDWIDTH,), _FOR_UDP, 1024),
    Row("udp-mixed", "stream", "udp", (BANDWIDTH,), _FOR_UDP, "mixed"),
    Row("udp-1k-loss", "stream", "udp", (BANDWIDTH,), _FOR_UDP, 1024, both=_ONE_PERCENT_LOSS),
    Row("hosts-1k", "stream", "udp", (BANDWIDTH,), _FOR_HOSTS, 1024, far_end="same"),
    Row("to-stock-1k", "stream", "udp", (BANDWIDTH,), _FOR_HOSTS, 1024, far_end="stock receives"),
    Row("from-stock-1k", "stream", "udp", (BANDWIDTH,), _FOR_HOSTS, 1024, far_end="stock sends"),
    Row("record-1k", "record", _IPC, (BANDWIDTH,), _FOR_IPC, 1024, rounds=9),
    Row("record-mixed", "record", _IPC, (BANDWIDTH,), _FOR_IPC, "mixed"),
    Row("record-synced", "record", _IPC, (BANDWIDTH,), ("default", "big-writes"), 1024, True),
    Row("replay-ipc-1k", "replay", _IPC, (BANDWIDTH,), _FOR_IPC, 1024, rounds=9),
    Row("replay-ipc-mixed", "replay", _IPC, (BANDWIDTH,), _FOR_IPC, "mixed"),
    Row("replay-udp-1k", "replay", "udp", (BANDWIDTH,), _FOR_UDP, 1024),
    Row("replay-udp-mixed", "replay", "udp", (BANDWIDTH,), _FOR_UDP, "mixed"),
    Row(
        "durable-1",
        "durable",
        _SMALL_IPC,
        (MEDIAN, P99),
        _FOR_SYNC,
        256,
        True,
        client={"bench.publishers": 1},
        floor="durable",
        rounds=9,
    ),
    Row(
        "durable-16",
        "durable",
        _SMALL_IPC,
        ("msg/s",),
        _FOR_SYNC,
        256,
        True,
        client={"bench.publishers": 16},
    ),
    Row("round-trip", "round-trip", "udp", (MEDIAN, P99), _UNTUNED, 32, floor="round-trip"),
    Row(
        "round-trip-spin",
        "round-trip",
        "udp",
        (MEDIAN, P99),
        ("spin",),
        32,
        ours=_SPIN,
        floor="round-trip",
    ),
    Row("wake", "wake", "udp", (MEDIAN,), _UNTUNED, 32, floor="wake"),
    Row("idle", "idle", "udp", (CPU, MEMORY), _UNTUNED),
    Row("start", "start", _IPC, (START,), _UNTUNED),
    Row("our-ipc-32", "stream", _IPC, (RATE,), _FOR_IPC, 32, our_client="stream"),
    Row(
        "our-ipc-32-concurrent",
        "stream",
        _IPC,
        (RATE,),
        _FOR_IPC,
        32,
        our_client="stream-concurrent",
        client={"bench.concurrent": True},
    ),
    Row("our-wake", "wake", "udp", (MEDIAN,), _UNTUNED, 32, our_client="wake", floor="wake"),
    Row("our-idle", "idle", "udp", (CPU,), _UNTUNED, our_client="idle"),
)
