"""Compression and the cold tier, on order-book records. Rates are in MB of plain segment."""

import contextlib
import http.client
import json
import os
import random
import shutil
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path

from bench.reading import RATE, TIME, Cases, unpack
from bench.rig import Figures, Rig, Settings, cpu_seconds, figures_of, fresh_rig, memory_mb
from bench.rows import BANDWIDTH
from bench.studies import write_catalog
from harness import BUILD_DIR, Process, longeron, udp_channel, wait_for
from harness.s3 import S3, Bucket
from harness.s3_proxy import Proxy

_FRAME, _SEGMENT = 96, 128 << 20
_MESSAGES, _MESSAGES_SINGLY, _MAIN_JOB_MESSAGES = 5_500_000, 300_000, 20_000_000
_RECORDINGS = 100
_COMPRESSING: Settings = {"longeron.compress.after": 0}
_ONE_CORE = "taskset", "--cpu-list", max(os.sched_getaffinity(0))


def _client(rig: Rig, *arguments: object, prefix: Sequence[object] = ()) -> Figures:
    command = "env", f"AERON_DIR={rig.aeron}", BUILD_DIR / "bench_reading", *arguments
    return figures_of(rig.processes.start([*prefix, *command]))


def _await_none(directory: Path, pattern: str) -> None:
    wait_for(lambda: not any(directory.glob(pattern)), f"the last of {pattern} to go")


def _link_segments(source: str, target: str) -> None:
    (os.link if source.endswith(".rec") else shutil.copy)(source, target)


def _leading_to(s3: S3, proxy: Proxy | None = None) -> list[object]:
    return ["env", *(f"{name}={value}" for name, value in s3.environment(proxy).items())]


class _Capture:
    """One recording of those records, and its other forms. Each is made when first asked for."""

    def __init__(self, rig: Rig, records: bytes, count: int, burst: int):
        self.rig, self.directory = rig, rig.processes.directory
        self.records = self.directory / "records"
        self.records.write_bytes(records)
        self.count, self.burst = count, burst

    def serve(self, archive: Path, settings: Settings, prefix: Sequence[object] = ()) -> Process:
        return self.rig.serve(True, {"aeron.archive.dir": archive, **settings}, prefix)

    @cached_property
    def sent(self) -> Figures:
        server = self.rig.serve(True, {})
        sent = _client(self.rig, "capture", self.records, 1, self.count, self.burst)
        server.stop()
        return sent

    @property
    def mb(self) -> float:
        return self.sent["messages"] * _FRAME / 1e6

    @property
    def plain(self) -> Path:
        assert self.sent
        return self.rig.archive

    def copy(self, name: str) -> Path:
        shutil.rmtree(self.directory / name, ignore_errors=True)
        return shutil.copytree(self.plain, self.directory / name, copy_function=_link_segments)

    @cached_property
    def compressed(self) -> Path:
        archive = self.copy("compressed")
        server = self.serve(archive, _COMPRESSING)
        _await_none(archive, "*.rec")
        server.stop()
        return archive

    @cached_property
    def bucket(self) -> Bucket:
        """With the tier under tier/, and the plain segments under plain/. Anyone may read it."""
        bucket = S3(self.rig.processes, self.directory).start().bucket()
        allowed = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        statement = allowed | {"Resource": f"arn:aws:s3:::{bucket.name}/*"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        bucket.s3.request("PUT", f"/{bucket.name}", {"policy": ""}, policy.encode())
        for path in self.plain.glob("*.rec"):
            end = self.count * _FRAME - int(path.stem.split("-")[1])
            bucket.write(f"plain/{path.name}", path.read_bytes()[:end])
        return bucket

    @cached_property
    def remote(self) -> Path:
        archive = self.copy("remote")
        settings = {"longeron.tier": f"{self.bucket.url}/tier", "longeron.tier.after": 0}
        server = self.serve(archive, settings, _leading_to(self.bucket.s3))
        _await_none(archive, "*.rec*")
        server.stop()
        os.sync()
        return archive

    def rate_of(self, got: Figures) -> Figures:
        for name in "messages", "sizes":
            assert got[name] == self.sent[name], f"{name}: read {got[name]}, sent {self.sent[name]}"
        return {BANDWIDTH: 1000 * self.mb / got["ms"]}

    def read(self, place: object, prefix: Sequence[object]) -> Figures:
        return self.rate_of(_client(self.rig, "read", place, prefix=prefix))

    def replay(self, archive: Path, prefix: Sequence[object] = ()) -> Figures:
        server = self.serve(archive, {}, prefix)
        got = _client(self.rig, "replay", 0)
        server.stop()
        return self.rate_of(got)


class _Bench:
    def __init__(self, stack: contextlib.ExitStack, records: bytes, disk: Path):
        self.stack, self.records, self.disk = stack, records, disk

    def capture(self, records: bytes, count: int, burst: int) -> _Capture:
        return _Capture(self.stack.enter_context(fresh_rig(self.disk)), records, count, burst)

    @cached_property
    def ticks(self) -> _Capture:
        return self.capture(self.records, _MESSAGES, _MESSAGES)


# ---- Compression ----


def _stored_bytes(archive: Path) -> int:
    return sum(path.stat().st_size for path in archive.glob("*.recz"))


def _growth(disk: Path) -> Figures:
    """Frames are as long as they can be, so that there is next to nothing else to compress."""
    length, count = 65536 - 64, 1024
    noise = random.Random(1).randbytes
    messages = b"".join(struct.pack("<I", length) + noise(length) for _ in range(count))
    with fresh_rig(disk) as rig:
        rig.serve(True, _COMPRESSING)
        command = "pub", "aeron:ipc?mtu=65504", 1, "--record", "--format", "binary"
        rig.processes.run(longeron(*command, "--dir", rig.aeron), input=messages)
        _await_none(rig.archive, "*.rec")
        return {"% over the payload": 100 * (_stored_bytes(rig.archive) / (length * count) - 1)}


def _size(bench: _Bench) -> Cases:
    def ratio(capture: _Capture) -> Figures:
        return {"times smaller": 1e6 * capture.mb / _stored_bytes(capture.compressed)}

    return {
        "recorded flat out": partial(ratio, bench.ticks),
        "each with its own time": partial(ratio, bench.capture(bench.records, _MESSAGES_SINGLY, 1)),
        "random bytes": partial(_growth, bench.disk),
    }


def _compress(bench: _Bench) -> Cases:
    """The whole server is on one core, from its start until the last plain segment has gone."""

    def measure() -> Figures:
        archive = bench.ticks.copy("compressing")
        server = bench.ticks.serve(archive, _COMPRESSING, _ONE_CORE)
        wait_for(lambda: any(archive.glob("*.recz*")))
        began = time.monotonic()
        while any(archive.glob("*.rec")):
            assert server.running, str(server)
            time.sleep(0.005)
        seconds, cpu = time.monotonic() - began, cpu_seconds(server)
        server.stop()
        return {BANDWIDTH: bench.ticks.mb / seconds, "MB a CPU second": bench.ticks.mb / cpu}

    return {"checked, compressed and compared": measure}


def _replay(bench: _Bench) -> Cases:
    ticks = bench.ticks
    return {
        "plain, through the server": partial(ticks.replay, ticks.plain),
        "compressed, through the server": partial(ticks.replay, ticks.compressed),
        "plain, the reader": partial(ticks.read, ticks.plain, _ONE_CORE),
        "compressed, the reader": partial(ticks.read, ticks.compressed, _ONE_CORE),
    }


# ---- The tier ----


def _download(capture: _Capture, prefix: str) -> Figures:
    """One request for each object, in turn, into a buffer that stays in the cache."""
    bucket, buffer = capture.bucket, bytearray(256 << 10)
    sizes = bucket.sizes(prefix)
    began = time.monotonic()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", bucket.s3.port)) as connection:
        for key, size in sizes.items():
            connection.request("GET", f"/{bucket.name}/{key}")
            assert sum(iter(partial(connection.getresponse().readinto, buffer), 0)) == size
    return {BANDWIDTH: capture.mb / (time.monotonic() - began)}


def _cold(bench: _Bench) -> Cases:
    ticks = bench.ticks
    env = _leading_to(ticks.bucket.s3)
    return {
        "downloading the plain segments": partial(_download, ticks, "plain/"),
        "downloading the same objects": partial(_download, ticks, "tier/segments/"),
        "a replay through the server": partial(ticks.replay, ticks.remote, env),
        "the reader, of the bucket alone": partial(ticks.read, f"{ticks.bucket.url}/tier", env),
    }


def _seek(bench: _Bench) -> Cases:
    ticks, chance = bench.ticks, random.Random(1)
    listing = longeron("list", "--json", "--archive-dir", ticks.remote)
    (entry,) = json.loads(ticks.rig.processes.run(listing).stdout)
    first, last = (datetime.fromisoformat(entry[f"{end}_time"]) for end in ("start", "stop"))

    def measure() -> Figures:
        since = first + (last - first) * chance.uniform(0.2, 0.8)
        with ticks.bucket.s3.proxy() as proxy:
            server = ticks.serve(ticks.remote, {}, _leading_to(ticks.bucket.s3, proxy))
            server.wait_for_output("it writes to")
            proxy.requests.clear()
            got = _client(ticks.rig, "replay", 0, int(1000 * since.timestamp()))
            server.stop()
            assert got["messages"] == 1
            return {"requests": proxy.count(match=r"\.recz")}

    return {"by time, on a new server": measure}


def _warm_free_memory(directory: Path, length: int) -> None:
    """As the client of the other studies does, and for its reason."""
    path, block = directory / "warm", bytes(1_000_000)
    with path.open("wb") as file:
        for _ in range(length // len(block)):
            file.write(block)
    path.unlink()


def _main_job(bench: _Bench, has_tier: bool) -> Figures:
    length = _MAIN_JOB_MESSAGES * _FRAME
    with fresh_rig(bench.disk) as rig:
        bucket = rig.processes.directory / "bucket"
        bucket.mkdir()
        tier = {"longeron.tier": f"file://{bucket}", "longeron.tier.after": 0}
        rig.serve(True, tier if has_tier else {})
        _warm_free_memory(bucket.parent, length * 5 // 4)
        got = _client(rig, "main-job", bench.ticks.records, _MAIN_JOB_MESSAGES, udp_channel())
        figures = {RATE: _MAIN_JOB_MESSAGES / got["ms"] / 1000}
        if has_tier:
            began, left = time.monotonic(), len(list(rig.archive.glob("*.rec")))
            figures["% of it left to compress"] = min(100, 100 * left / -(-length // _SEGMENT))
            _await_none(rig.archive, "*.rec*")
            figures["s until all is sent"] = time.monotonic() - began
        return figures


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def _start(disk: Path, segments: int) -> Figures:
    """A catalog and a tier file as docs/storage.md has them. The bucket is empty."""
    length = segments // _RECORDINGS * _SEGMENT
    with fresh_rig(disk) as rig:
        write_catalog(rig.archive, _RECORDINGS, length)
        url = f"file://{rig.processes.directory}".encode()
        table = struct.pack("<i8sQq2I1024s", 1, b"LGNTIERS", 1, 1, _RECORDINGS, 0, url)
        for id in range(_RECORDINGS):
            table += struct.pack("<7qi4x", id, 0, length, id + 1, id, 0, 0, _SEGMENT)
        (rig.archive / "longeron").mkdir()
        for name in "tier", "tier.copy":
            (rig.archive / "longeron" / name).write_bytes(struct.pack("<I", _crc32c(table)) + table)
        rig.serve(True, {}).stop()
        server = rig.serve(True, {})

        def remote_segments() -> int:
            stat = rig.processes.run(longeron("stat", "--json", "--dir", rig.aeron)).stdout
            return sum(tier["remote_segments"] for tier in json.loads(stat)["tiers"])

        assert wait_for(remote_segments) == segments
        assert "damage" not in server.stderr, server.stderr
        return {TIME: rig.start_ms, "private MB": memory_mb(server, "RssAnon")}


_STUDIES: dict[str, Callable[[_Bench], Cases]] = {
    "tier-size": _size,
    "tier-compress": _compress,
    "tier-replay": _replay,
    "tier-cold": _cold,
    "tier-seek": _seek,
    "tier-main-job": lambda bench: {
        "no tier": partial(_main_job, bench, has_tier=False),
        "with a tier": partial(_main_job, bench, has_tier=True),
    },
    "tier-start": lambda bench: {
        f"{count:,} remote segments": partial(_start, bench.disk, count) for count in (1000, 10**6)
    },
}
NAMES = tuple(_STUDIES)


def studies(names: Sequence[str], records: Path, disk: Path) -> Iterator[tuple[str, Cases]]:
    with contextlib.ExitStack() as stack:
        bench = _Bench(stack, unpack(records)[1], disk)
        for name in names:
            yield name, _STUDIES[name](bench)
