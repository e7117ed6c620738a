"""One measurement of a row: a fresh server, one client, and the figures that they give."""

import time
from pathlib import Path

from bench.rig import (
    HOST_ADDRESSES,
    Figures,
    Rig,
    Settings,
    cpu_seconds,
    figures_of,
    fresh_rig,
    memory_mb,
)
from bench.rows import CPU, MEMORY, START, TUNINGS, Row
from harness import BUILD_DIR, Process, stock, udp_channel

LONGERON = "longeron"  # Beside the names of stock's tunings.

_SETTLING_SECONDS, _IDLE_SECONDS = 2, 3
_CLIENT_JVM = ("-XX:MaxDirectMemorySize=4g", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8")


def _settings(row: Row, contender: str) -> Settings:
    equal = {
        "aeron.archive.record.checksum": "CRC-32C",
        "aeron.archive.replay.checksum": "CRC-32C",
        "aeron.archive.file.sync.level": int(row.synced),
        "aeron.archive.catalog.file.sync.level": int(row.synced),
        **row.both,
    }
    if contender != LONGERON:
        return {**equal, **TUNINGS[contender]}
    # At level 0 Longeron would still sync in the background, which stock does not.
    return {**equal, "longeron.sync": "always" if row.synced else "never", **row.ours}


def _stock_client(rig: Rig, row: Row, channel: str, publisher: Path, subscriber: Path) -> list[str]:
    properties = {
        "aeron.dir": publisher,
        "agrona.disable.bounds.checks": True,
        "bench.subscriber.dir": subscriber,
        "bench.scratch": rig.processes.directory,
        "bench.channel": channel,
        "bench.other.channel": udp_channel(),
        "bench.length": row.length,
        **row.client,
    }
    classes = [stock.compile_java(Path(__file__).with_name("java"))]
    return stock.java(
        "Bench", row.workload, properties=properties, classes=classes, jvm=_CLIENT_JVM
    )


def _idle_figures(server: Process, client: Process) -> Figures:
    client.wait_for_output("^quiet$")
    time.sleep(_SETTLING_SECONDS)
    before = cpu_seconds(server)
    time.sleep(_IDLE_SECONDS)
    busy = (cpu_seconds(server) - before) / _IDLE_SECONDS
    return {CPU: 100 * busy, MEMORY: memory_mb(server, "VmRSS")}


def _between_hosts(rig: Rig, row: Row, contender: str) -> Figures:
    near, far = rig.two_hosts()
    rig.serve(contender == LONGERON, _settings(row, contender), near)
    if row.far_end == "same":
        rig.serve_far(contender == LONGERON, TUNINGS.get(contender, {}), far)
    else:
        rig.serve_far(False, TUNINGS["shared"], far)

    ends = list(zip((rig.aeron, rig.far_aeron), HOST_ADDRESSES, strict=True))
    (publisher, _), (subscriber, address) = ends[::-1] if row.far_end == "stock sends" else ends
    command = _stock_client(rig, row, f"aeron:udp?endpoint={address}:20121", publisher, subscriber)
    return figures_of(rig.processes.start(command))


def measure_floor(row: Row, loop: str, disk: Path) -> Figures:
    seconds, rate = row.client.get("bench.seconds", 2), row.client.get("bench.rate", 0)
    idling = "spin" if row.client.get("bench.spins") else "yield"
    with fresh_rig(disk) as rig:
        arguments = loop, rig.processes.directory, seconds, rate, idling
        return figures_of(rig.processes.start([BUILD_DIR / "bench_floor", *arguments]))


def measure(row: Row, contender: str, disk: Path, build: Path = BUILD_DIR) -> Figures:
    with fresh_rig(disk, build) as rig:
        if row.far_end:
            return _between_hosts(rig, row, contender)
        server = rig.serve(contender == LONGERON, _settings(row, contender))
        if row.workload == "start":
            return {START: rig.start_ms}

        channel = udp_channel() if row.channel == "udp" else row.channel
        client = rig.processes.start(
            rig.our_client(row.our_client, channel)
            if contender == LONGERON and row.our_client
            else _stock_client(rig, row, channel, rig.aeron, rig.aeron)
        )
        figures = _idle_figures(server, client) if row.workload == "idle" else {}
        return figures | figures_of(client)
