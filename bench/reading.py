"""Reading recordings as data, on one core from the page cache, beside a bare loop and a peer."""

import contextlib
import os
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.rig import Figures, Rig, figures_of, fresh_rig
from harness import BUILD_DIR, REPOSITORY

RATE, TIME = "M msg/s", "ms"
_RECORD = 56
_MESSAGES, _MESSAGES_IN_BURSTS = 10_000_000, 2_000_000
_LONG_GIB = 10
_PACKAGES = "databento==0.88.0", "pyarrow"

Cases = dict[str, Callable[[], Figures]]


@dataclass(frozen=True)
class _Bench:
    disk: Path
    python: Path
    header: bytes
    records: bytes

    @contextlib.contextmanager
    def captured(self, workload: str, *amounts: int) -> Iterator[tuple[Rig, Figures]]:
        """A directory that a server on its defaults has recorded, and left."""
        with fresh_rig(self.disk) as rig:
            records = rig.processes.directory / "records"
            records.write_bytes(self.records)
            server = rig.serve(True, {})
            command = ["env", f"AERON_DIR={rig.aeron}", BUILD_DIR / "bench_reading", workload]
            sent = figures_of(rig.processes.start([*command, records, *amounts]))
            server.stop()
            os.sync()
            yield rig, sent


def _on_one_core(rig: Rig, *command: object) -> Figures:
    core = max(os.sched_getaffinity(0))
    return figures_of(rig.processes.start(["taskset", "--cpu-list", core, *command]))


def _rate(rig: Rig, sent: Figures, *command: object) -> Callable[[], Figures]:
    def measure() -> Figures:
        got = _on_one_core(rig, *command)
        for name in got.keys() & sent.keys():
            assert got[name] == sent[name], f"{name}: read {got[name]}, sent {sent[name]}"
        return {RATE: sent["messages"] / got["ms"] / 1000}

    return measure


def _reader(rig: Rig, sent: Figures, workload: str = "read") -> Callable[[], Figures]:
    return _rate(rig, sent, BUILD_DIR / "bench_reading", workload, rig.archive)


@contextlib.contextmanager
def _c_reader(bench: _Bench) -> Iterator[Cases]:
    with bench.captured("capture", 1, _MESSAGES, _MESSAGES) as (rig, sent):
        yield {"a bare loop": _reader(rig, sent, "bare"), "the reader": _reader(rig, sent)}


@contextlib.contextmanager
def _arrow(bench: _Bench) -> Iterator[Cases]:
    with bench.captured("capture", 1, _MESSAGES, _MESSAGES) as (rig, sent):
        dbn = rig.processes.directory / "records.dbn"
        laps = _MESSAGES * _RECORD // len(bench.records) + 1
        dbn.write_bytes(bench.header + (bench.records * laps)[: _MESSAGES * _RECORD])
        os.sync()
        script = bench.python, Path(__file__).with_name("frames.py")
        yield {
            "databento, raw columns": _rate(rig, sent, *script, "databento-raw", dbn),
            "databento, defaults": _rate(rig, sent, *script, "databento", dbn),
            "databento, NumPy rows": _rate(rig, sent, *script, "databento-array", dbn),
            "`dtype=`": _rate(rig, sent, *script, "longeron", rig.archive),
        }


@contextlib.contextmanager
def _merged(bench: _Bench, count: int, burst_each: int) -> Iterator[Cases]:
    with (
        bench.captured("capture", 1, count, burst_each) as one,
        bench.captured("capture", 16, count, 16 * burst_each) as many,
    ):
        yield {"1 stream": _reader(*one), "16 streams": _reader(*many)}


@contextlib.contextmanager
def _one_second(bench: _Bench) -> Iterator[Cases]:
    with bench.captured("capture-long", _LONG_GIB) as (rig, sent):
        since_ns = int(sent["since ms"]) * 10**6
        command = BUILD_DIR / "bench_reading", "read", rig.archive, since_ns, since_ns + 10**9 - 1

        def measure() -> Figures:
            got = _on_one_core(rig, *command)
            assert got["messages"] > 90_000, f"that second has only {got['messages']} messages"
            return {TIME: got["ms"]}

        yield {f"100,000 messages of {_LONG_GIB} GiB": measure}


_STUDIES: dict[str, Callable[[_Bench], contextlib.AbstractContextManager[Cases]]] = {
    "read-c": _c_reader,
    "read-arrow": _arrow,
    "read-merged": lambda bench: _merged(bench, _MESSAGES, _MESSAGES),
    "read-merged-singly": lambda bench: _merged(bench, _MESSAGES_IN_BURSTS, 1),
    "read-one-second": _one_second,
}
NAMES = tuple(_STUDIES)


def _install() -> Path:
    """The package is built as a user's pip builds it."""
    python = BUILD_DIR / "bench-environment" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*map(str, pip), *_PACKAGES, str(REPOSITORY)], check=True, stdout=sys.stderr)
    return python


def unpack(path: Path) -> tuple[bytes, bytes]:
    """The header, and up to 2^20 records."""
    content = subprocess.check_output(["zstd", "--decompress", "--stdout", path])
    length = 8 + struct.unpack_from("<I", content, 4)[0]
    if content[:3] != b"DBN" or len(content) == length or (len(content) - length) % _RECORD:
        sys.exit(f"{path} is not a .dbn.zst file of the MBO schema")
    return content[:length], content[length:][: _RECORD << 20]


def studies(names: Sequence[str], records: Path, disk: Path) -> Iterator[tuple[str, Cases]]:
    """A study's cases can be run until the next is asked for. The first is the yardstick."""
    bench = _Bench(disk, _install(), *unpack(records))
    for name in names:
        with _STUDIES[name](bench) as cases:
            for warm_up in cases.values():
                warm_up()
            yield name, cases
