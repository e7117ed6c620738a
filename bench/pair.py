"""A primary and its standby on two hosts, and backups. Each study is a set of cases to time."""

import json
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from bench.rig import HOST_ADDRESSES, Figures, Rig, Settings, figures_of, fresh_rig
from bench.rows import BANDWIDTH, MEDIAN, RATE
from bench.slow_disk import slow_disk
from harness import BUILD_DIR, Process, longeron, udp_channel, wait_for
from harness.etcd import Etcd

Cases = Mapping[str, Callable[[Path], Figures]]

_PRIMARY, _STANDBY = (f"{address}:8010" for address in HOST_ADDRESSES)
_SMALL_IPC = "aeron:ipc?term-length=1m"
_ALWAYS: Settings = {"longeron.sync": "always"}
_FOLLOWING: Settings = {"longeron.standby.of": _PRIMARY}
_FRAME_BYTES = 288  # Of one of the main job's messages.


def _listening(endpoint: str) -> Settings:
    return {
        "aeron.archive.control.channel": f"aeron:udp?endpoint={endpoint}",
        "aeron.archive.replication.channel": f"aeron:udp?endpoint={endpoint.split(':')[0]}:0",
    }


def _serve_standby(
    rig: Rig, host: Sequence[object], settings: Settings, disk: Path | None = None
) -> Process:
    archive = (disk or rig.processes.directory) / "standby"
    places = {"aeron.dir": rig.far_aeron, "aeron.archive.dir": archive}
    defines = [f"-D{k}={v}" for k, v in {**places, **_listening(_STANDBY), **settings}.items()]
    standby = rig.processes.start([*host, *longeron("serve", *defines)])
    standby.wait_for_output("has caught up")
    return standby


def _with_pair(
    disk: Path,
    far_disk: Path | None = None,
    *,
    workload: str,
    channel: str,
    settings: Settings,
    standby: str = "running",
) -> Figures:
    with fresh_rig(disk) as rig:
        near, far = rig.two_hosts()
        rig.serve(True, {**_listening(_PRIMARY), **settings}, near)
        if standby != "none":
            process = _serve_standby(rig, far, {**_FOLLOWING, **settings}, far_disk)
        if standby == "stopped":
            process.signal(signal.SIGSTOP)
        client = rig.our_client(workload, udp_channel() if channel == "udp" else channel)
        return figures_of(rig.processes.start(client))


def _catch_up(disk: Path) -> Figures:
    """From the standby's start until it has all durably, with no publisher on the cores."""
    with fresh_rig(disk) as rig:
        near, far = rig.two_hosts()
        rig.serve(True, _listening(_PRIMARY), near)
        recorded = figures_of(rig.processes.start(rig.our_client("history", "aeron:ipc")))
        began = time.monotonic()
        _serve_standby(rig, far, _FOLLOWING)
        return {RATE: recorded["MB"] / _FRAME_BYTES / (time.monotonic() - began)}


def _on_slow_disks(disk: Path, case: Callable[[Path, Path], Figures]) -> Figures:
    with slow_disk(disk) as near, slow_disk(disk) as far:
        return case(near, far)


def _round_trip_and_flush(disk: Path, _far_disk: Path | None = None) -> Figures:
    with fresh_rig(disk) as rig:
        floor = BUILD_DIR / "bench_floor"
        loops = [
            figures_of(rig.processes.start([floor, loop, rig.processes.directory, 2, 0, "yield"]))
            for loop in ("round-trip", "durable")
        ]
        return {MEDIAN: sum(figures[MEDIAN] for figures in loops)}


def _failover(disk: Path, fault: int) -> Figures:
    """From the fault until the other server has recorded a message, on the default lease."""
    with fresh_rig(disk) as rig:
        near, far = rig.two_hosts()
        etcd = Etcd(rig.processes, rig.processes.directory, address=HOST_ADDRESSES[1], prefix=far)
        settings = {"longeron.etcd": etcd.start().url}
        primary = rig.serve(True, {**_listening(_PRIMARY), **settings}, near)
        _serve_standby(rig, far, settings)

        def on_standby(*command: object, input: str = "") -> Process:
            return rig.processes.run(longeron(*command, "--dir", rig.far_aeron), None, input=input)

        wait_for(lambda: json.loads(on_standby("role", "--json").stdout)["can_fail_over"])
        began = time.monotonic()
        primary.signal(fault)
        wait_for(lambda: on_standby("pub", _SMALL_IPC, 1, "--record", input="x\n").returncode == 0)
        return {"s": time.monotonic() - began}


def _copy(disk: Path, way: str) -> Figures:
    """Until the copy is durable. The source is in the page cache."""
    with fresh_rig(disk) as rig:
        near, far = rig.two_hosts()
        rig.serve(True, _listening(_PRIMARY), near)
        recorded = figures_of(rig.processes.start(rig.our_client("history", "aeron:ipc")))
        target = rig.processes.directory / "copy"
        commands: Mapping[str, list[object]] = {
            "cp": ["sh", "-c", 'cp -r "$0" "$1" && sync -f "$1"', rig.archive, target],
            "server": longeron("backup", target, "--dir", rig.aeron),
            "files": longeron("backup", target, "--archive-dir", rig.archive),
            "host": [
                *far,
                *longeron("backup", target, "--dir", rig.far_aeron, "--archive", _PRIMARY),
            ],
        }
        os.sync()
        began = time.monotonic()
        copier = rig.processes.start(commands[way])
        assert copier.popen.wait() == 0, str(copier)
        return {BANDWIDTH: recorded["MB"] / (time.monotonic() - began)}


_main_job = partial(_with_pair, channel="udp", settings={})
_wait = partial(_with_pair, channel=_SMALL_IPC, settings=_ALWAYS)
_WAITS: Mapping[str, Callable[..., Figures]] = {
    "a bare round trip and flush": _round_trip_and_flush,
    "until durable, no standby": partial(_wait, workload="wait-durable", standby="none"),
    "until replicated": partial(_wait, workload="wait-replicated"),
}

STUDIES: Mapping[str, Cases] = {
    "standby-rate": {
        "no standby": partial(_main_job, workload="main-job", standby="none"),
        "until replicated": partial(_main_job, workload="main-job-replicated"),
        "a standby that catches up": _catch_up,
        "a standby that stands still": partial(_main_job, workload="main-job", standby="stopped"),
    },
    "standby-wait": _WAITS,
    "standby-wait-2ms": {label: partial(_on_slow_disks, case=c) for label, c in _WAITS.items()},
    "failover": {
        "killed": partial(_failover, fault=signal.SIGKILL),
        "paused": partial(_failover, fault=signal.SIGSTOP),
        "stopped": partial(_failover, fault=signal.SIGTERM),
    },
    "backup": {
        "`cp` and `sync`": partial(_copy, way="cp"),
        "from the server": partial(_copy, way="server"),
        "from its files": partial(_copy, way="files"),
        "from another host": partial(_copy, way="host"),
    },
}
