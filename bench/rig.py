"""What one measurement runs on: scratch directories, servers and, if need be, two hosts."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harness import BUILD_DIR, TIMEOUT, Process, Processes, stock, udp_channel

Settings = Mapping[str, object]
Figures = dict[str, float]

HOST_ADDRESSES = ("192.0.2.1", "192.0.2.2")  # A range reserved for documentation.
_CLIENT_TIMEOUT = 300


class Rig:
    def __init__(self, processes: Processes, memory: Path, build: Path):
        self.processes = processes
        self.build = build
        self.aeron = memory / "aeron"
        self.far_aeron = memory / "far"
        self.archive = processes.directory / "archive"
        self.start_ms = 0.0

    def serve(self, is_ours: bool, settings: Settings, prefix: Sequence[object] = ()) -> Process:
        """Starts a driver and archive, and returns once a client has had an answer from them."""
        properties = {
            "aeron.dir": self.aeron,
            "aeron.archive.dir": self.archive,
            "aeron.archive.control.channel": udp_channel(),
            "aeron.archive.replication.channel": "aeron:udp?endpoint=localhost:0",
            **settings,
        }
        command: Sequence[object] = (
            [self.build / "longeron", "serve", *stock.define(properties)]
            if is_ours
            else stock.java(stock.ARCHIVING_MEDIA_DRIVER, properties=properties, jvm=())
        )
        # A native client starts in about a millisecond, which a JVM would drown.
        probe = [str(word) for word in self.our_client("connect", "aeron:ipc")]
        began = time.monotonic()
        server = self.processes.start([*prefix, *command])
        while (answer := subprocess.run(probe, capture_output=True, check=False)).returncode != 0:
            assert server.running, f"the server ended:\n{server}"
            assert time.monotonic() - began < TIMEOUT, f"no answer: {answer.stderr!r}"
            time.sleep(0.002)
        self.start_ms = 1000 * (time.monotonic() - began)
        return server

    def serve_far(self, is_ours: bool, settings: Settings, prefix: Sequence[object]) -> None:
        properties = {"aeron.dir": self.far_aeron, **settings}
        command: Sequence[object] = (
            [self.build / "longeron", "serve", "--only", "driver", *stock.define(properties)]
            if is_ours
            else stock.java(stock.MEDIA_DRIVER, properties=properties, jvm=())
        )
        stock.wait_for_driver(self.processes.start([*prefix, *command]), self.far_aeron)

    def our_client(self, workload: str, channel: str, amount: int = 0) -> list[object]:
        program = self.build / "bench_client"
        places = f"AERON_DIR={self.aeron}", f"AERON_ARCHIVE_DIR={self.archive}"
        return ["env", *places, program, workload, channel, amount]

    def two_hosts(self) -> list[list[object]]:
        """Two network namespaces joined by a veth pair: the commands that enter each."""
        holders = [
            self.processes.start(["unshare", "--net", "sh", "-c", "echo inside; exec cat"])
            for _ in HOST_ADDRESSES
        ]
        for holder in holders:
            holder.wait_for_output("^inside$")
        hosts: list[list[object]] = [["nsenter", f"--target={h.pid}", "--net"] for h in holders]
        link = f"link add eth0 type veth peer name eth0 netns {holders[1].pid}"
        self.processes.run([*hosts[0], "ip", *link.split()])
        for host, address in zip(hosts, HOST_ADDRESSES, strict=True):
            script = f"address add {address}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
            self.processes.run([*host, "ip", "-batch", "-"], input=script)
        return hosts


def can_make_hosts() -> bool:
    probe = ["unshare", "--net", "true"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


@contextlib.contextmanager
def fresh_rig(disk: Path, build: Path = BUILD_DIR) -> Iterator[Rig]:
    os.sync()  # An earlier run's writing back must not be charged to this one.
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm", prefix="longeron-bench-") as memory,
        tempfile.TemporaryDirectory(dir=disk, prefix="longeron-bench-") as scratch,
        Processes(Path(scratch)) as processes,
    ):
        yield Rig(processes, Path(memory), build)


def figures_of(client: Process) -> Figures:
    client.close_input()
    client.wait(timeout=_CLIENT_TIMEOUT)
    return dict(json.loads(client.stdout.splitlines()[-1]))


def cpu_seconds(process: Process) -> float:
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def memory_mb(process: Process, field: str) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6
